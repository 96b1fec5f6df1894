//! Runs a call on memory that shows any stray read or write: poison round each input, and in and round the output.

use rooflight::{DType, Device, Result, Tensor, View, ViewMut};

use crate::array::{Array, bits_of_float, bits_of_integer, range, show};
use crate::call::{Arg, Call, Form, Target};
use crate::failure::{Failure, Verdict};
use crate::fence::{Fence, Fenced};
use crate::placement::{Arrangement, Placement};

/// What outputs start as. It is no NaN, so that an unwritten element shows even where NaN is the right result.
const UNWRITTEN: u8 = 0x5b;

/// Where a call's buffers go.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub device: &'a Device,
    /// Only on the CPU.
    pub fence: Option<Fence>,
}

impl<'a> From<&'a Device> for Site<'a> {
    fn from(device: &'a Device) -> Self {
        Self { device, fence: None }
    }
}

enum Memory {
    Plain(Tensor),
    Fenced(Fenced),
}

/// A buffer on a device, and what it held at first. It is kept as bytes, since reading bools would tidy them.
pub struct Guarded {
    device: Device,
    memory: Memory,
    image: Array,
    placement: Placement,
}

impl Guarded {
    pub fn output(site: Site<'_>, dtype: DType, placement: Placement) -> Result<Self> {
        let image =
            Array { dtype, shape: vec![placement.len], bytes: vec![UNWRITTEN; placement.len * dtype.size()] };
        Self::upload(site, image, placement)
    }

    /// Puts `values` in the `part` of `placement` given, and NaN or extreme integers everywhere else. Where
    /// elements share an address, `values` changes to what the buffer holds.
    fn input(site: Site<'_>, values: &mut Array, placement: Placement, part: &Placement) -> Result<Self> {
        let dtype = values.dtype;
        let poison = if dtype.is_float() {
            [bits_of_float(dtype, f64::NAN); 2]
        } else {
            [range(dtype).0, range(dtype).1].map(|extreme| bits_of_integer(dtype, extreme))
        };
        let mut image = Array::from_bits(dtype, &[placement.len], (0..).map(|index| poison[index % 2]));
        part.offsets().enumerate().for_each(|(index, offset)| image.set_bits(offset, values.bits(index)));
        if part.layout()?.strides().contains(&0) {
            *values = gather(&image, part);
        }
        Self::upload(site, image, placement)
    }

    fn upload(Site { device, fence }: Site<'_>, image: Array, placement: Placement) -> Result<Self> {
        let (reach, size) = (placement.reach(), image.dtype.size());
        let memory = match fence {
            Some(fence) => {
                Memory::Fenced(Fenced::new(&image.bytes, reach.start * size..reach.end * size, fence))
            }
            None => Memory::Plain(Tensor::from_slice(device, &image.bytes, &[image.bytes.len()])?),
        };
        Ok(Self { device: device.clone(), memory, image, placement })
    }

    fn first(&self) -> *const u8 {
        let start = match &self.memory {
            Memory::Plain(tensor) => tensor.view().as_ptr(),
            Memory::Fenced(pages) => pages.as_ptr(),
        };
        start.wrapping_add(self.placement.first * self.image.dtype.size())
    }

    fn view(&self) -> Result<View<'_>> {
        // SAFETY: a placement lies within its buffer, which is initialised and borrowed for as long as the view.
        unsafe { View::from_ptr(&self.device, self.first(), self.image.dtype, self.placement.layout()?) }
    }

    pub fn view_mut(&mut self) -> Result<ViewMut<'_>> {
        let (first, layout) = (self.first().cast_mut(), self.placement.layout()?);
        // SAFETY: as in `view`, and the borrow is exclusive.
        unsafe { ViewMut::from_ptr(&self.device, first, self.image.dtype, layout) }
    }

    fn download(&self) -> Result<Array> {
        let bytes = match &self.memory {
            Memory::Plain(tensor) => tensor.to_bytes()?,
            Memory::Fenced(pages) => pages.read(&self.image.bytes),
        };
        Ok(Array { dtype: self.image.dtype, shape: self.image.shape.clone(), bytes })
    }

    pub fn check_untouched(&self, name: &str) -> Verdict {
        self.check_same(&self.download()?, name)
    }

    /// The elements of `written`, provided that nothing else has changed.
    fn read(&self, written: &Placement) -> Verdict<Array> {
        let mut now = self.download()?;
        let result = gather(&now, written);
        written.offsets().for_each(|offset| now.set_bits(offset, self.image.bits(offset)));
        self.check_same(&now, "the output").map(|()| result)
    }

    fn check_same(&self, now: &Array, name: &str) -> Verdict {
        if now.bytes == self.image.bytes {
            return Ok(());
        }
        let offset = (0..now.len()).take_while(|&offset| now.bits(offset) == self.image.bits(offset)).count();
        let [got, was] = [now, &self.image].map(|array| show(array.dtype, array.bits(offset)));
        let distance = offset as isize - self.placement.first as isize;
        Err(Failure::Mismatch(format!(
            "stray write at offset {distance} from {name}: got {got}, expected {was}"
        )))
    }
}

fn gather(buffer: &Array, part: &Placement) -> Array {
    Array::from_bits(buffer.dtype, &part.shape, part.offsets().map(|offset| buffer.bits(offset)))
}

/// A call that has been queued, with the memory that it uses.
pub struct Queued<'a> {
    call: &'a Call,
    /// The inputs that must not change, by number.
    read_only: Vec<(usize, Guarded)>,
    /// The buffer that the result goes to, and where in it.
    written: Option<(Guarded, Placement)>,
    allocated: Option<Tensor>,
}

impl<'a> Queued<'a> {
    /// Uploads `inputs` and makes the call. Where an input has a stride of 0, it changes to what the op saw.
    /// A call that is refused must have written nothing.
    pub fn new(site: Site<'_>, call: &'a Call, inputs: &mut [Array]) -> Verdict<Self> {
        let (mut read_only, mut written) = (Vec::new(), None);
        if let Form::Into(arrangement) = call.form {
            let placement = arrangement.place(&call.shape);
            written = Some((Guarded::output(site, call.dtype, placement.clone())?, placement));
        }
        for (number, (input, values)) in call.inputs.iter().zip(&mut *inputs).enumerate() {
            let Some(arrangement) = input.arrangement else { continue };
            if number == 0 && call.form == Form::Split {
                written = Some(side_by_side(site, values, arrangement)?);
                continue;
            }
            let placement = arrangement.place(&values.shape);
            let buffer = Guarded::input(site, values, placement.clone(), &placement)?;
            if number == 0 && call.form == Form::InPlace {
                written = Some((buffer, placement));
            } else {
                read_only.push((number, buffer));
            }
        }

        let arg = |(number, values)| match read_only.iter().find(|(own, _)| *own == number) {
            Some((_, buffer)) => buffer.view().map(Arg::View),
            None if call.inputs[number].arrangement.is_none() => Ok(Arg::scalar(values)),
            // The target holds this input.
            None => Ok(Arg::Scalar(0.into())),
        };
        let mut args = inputs.iter().enumerate().map(arg).collect::<Result<Vec<_>>>()?;
        let target = match (written.as_mut().map(|(buffer, _)| buffer.view_mut()).transpose()?, call.form) {
            (None, _) => Target::New(call.dtype, &call.shape),
            (Some(x), Form::InPlace) => Target::InPlace(x),
            (Some(rows), Form::Split) => {
                let (x, out) = rows.split_at(-1, call.shape[call.shape.len() - 1])?;
                args[0] = Arg::View(x.into());
                Target::Into(out)
            }
            (Some(out), _) => Target::Into(out),
        };
        let launched = call.op.launch(site.device, &args, target);
        if let (Err(error), Some((buffer, _))) = (&launched, &written) {
            buffer.check_untouched("the output").map_err(|failure| failure.during(error))?;
        }
        Ok(Self { call, read_only, written, allocated: launched? })
    }

    /// Waits for the result, and checks that nothing else was written.
    pub fn result(self) -> Verdict<Array> {
        for (number, buffer) in &self.read_only {
            buffer.check_untouched(&format!("input {number}"))?;
        }
        if let Some((buffer, part)) = &self.written {
            return buffer.read(part);
        }
        let got = Array::of_tensor(&self.allocated.expect("a call with no output allocates"))?;
        let Call { dtype, shape, .. } = self.call;
        if (&got.dtype, &got.shape) != (dtype, shape) {
            return Err(Failure::Mismatch(format!(
                "got {} {:?}, expected {dtype} {shape:?}",
                got.dtype, got.shape
            )));
        }
        Ok(got)
    }
}

/// A buffer of rows twice as long as `x`'s with `x` in their front halves, and where the back halves lie.
fn side_by_side(site: Site<'_>, x: &mut Array, arrangement: Arrangement) -> Result<(Guarded, Placement)> {
    let mut shape = x.shape.clone();
    shape[x.shape.len() - 1] *= 2;
    let placement = arrangement.place(&shape);
    let [front, back] = placement.halves();
    Ok((Guarded::input(site, x, placement, &front)?, back))
}

#[cfg(test)]
mod tests {
    use std::fmt;

    use super::*;
    use crate::call::{Op, given};
    use crate::judge::{Judge, Tolerance};

    const VALUES: [f64; 4] = [1.0, 2.0, f64::NAN, 4.0];

    /// A copy of f32 on the host, in which each element takes this course.
    struct Faulty(fn(index: isize, value: f32) -> Option<(isize, f32)>);

    impl fmt::Display for Faulty {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("faulty")
        }
    }

    impl Op for Faulty {
        fn launch(&self, _: &Device, _: &[Arg<'_>], target: Target<'_>) -> Result<Option<Tensor>> {
            let Target::Into(out) = target else { unreachable!("the tests give an output") };
            for (index, value) in (0..).zip(VALUES).filter_map(|(index, value)| self.0(index, value as f32)) {
                // SAFETY: the tests stray no further than the guards, which belong to the same allocation.
                unsafe { out.as_ptr().cast::<f32>().cast_mut().offset(index).write(value) };
            }
            Ok(None)
        }

        fn reference(&self, inputs: &[Array], judge: &mut Judge<'_>) {
            judge.expect_all((0..4).map(|index| Tolerance::of(DType::F32).close_to(inputs[0].float(index))));
        }
    }

    fn verdict(op: Faulty) -> String {
        let call = Call::like_input(op, vec![given(DType::F32, &VALUES)], None);
        let mut inputs = call.generate();
        let result = Queued::new((&Device::cpu()).into(), &call, &mut inputs).unwrap().result();
        result
            .and_then(|got| call.judge(&inputs, &got, 0))
            .map_or_else(|failure| failure.to_string(), |()| "ok".into())
    }

    #[test]
    fn a_right_result_passes() {
        assert_eq!(verdict(Faulty(|index, value| Some((index, value)))), "ok");
    }

    #[test]
    fn a_wrong_value_is_caught() {
        let found = verdict(Faulty(|index, value| Some((index, if index == 3 { 4.0001 } else { value }))));
        assert!(found.starts_with("at [3] got 4.0001") && found.contains("expected 4.0 "), "{found}");
    }

    #[test]
    fn a_nan_is_caught() {
        let found = verdict(Faulty(|index, value| Some((index, if index == 1 { f32::NAN } else { value }))));
        assert!(found.starts_with("at [1] got NaN"), "{found}");
    }

    #[test]
    fn an_unwritten_element_is_caught_even_where_nan_is_right() {
        let found = verdict(Faulty(|index, value| (index != 2).then_some((index, value))));
        assert!(found.starts_with("at [2] got") && found.contains("expected NaN"), "{found}");
    }

    #[test]
    fn stray_writes_are_caught_on_both_sides() {
        let after = verdict(Faulty(|index, value| Some((index + 1, value))));
        assert!(after.starts_with("stray write at offset 4 from the output"), "{after}");
        let before = verdict(Faulty(|index, value| Some((index - 1, value))));
        assert!(before.starts_with("stray write at offset -1 from the output"), "{before}");
    }
}
