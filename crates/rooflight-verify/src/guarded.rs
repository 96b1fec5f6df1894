//! Runs a call on memory that shows any stray read or write: poison round each input, and in and round each output.

use rooflight::{DType, Device, Result, Tensor, View, ViewMut};

use crate::array::{HostArray, bits_of_float, bits_of_integer, range, show};
use crate::call::{Arg, Form, Output, Recipe, Target};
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

enum Backing {
    Plain(Tensor),
    Fenced(Fenced),
}

/// A buffer on a device, and what it held at first. It is kept as bytes, since reading bools would tidy them.
pub struct Guarded {
    device: Device,
    memory: Backing,
    image: HostArray,
    placement: Placement,
}

impl Guarded {
    pub fn output(site: Site<'_>, dtype: DType, placement: Placement) -> Result<Self> {
        let image = HostArray {
            dtype,
            shape: vec![placement.len],
            bytes: vec![UNWRITTEN; placement.len * dtype.size()],
        };
        Self::upload(site, image, placement)
    }

    /// Puts each of the inputs in its part of `placement`, and NaN or extreme integers everywhere else.
    fn input(site: Site<'_>, placement: Placement, inputs: &[(&HostArray, &Placement)]) -> Result<Self> {
        let dtype = inputs[0].0.dtype;
        let poison = if dtype.is_float() {
            [bits_of_float(dtype, f64::NAN); 2]
        } else {
            [range(dtype).0, range(dtype).1].map(|extreme| bits_of_integer(dtype, extreme))
        };
        let mut image = HostArray::from_bits(dtype, &[placement.len], (0..).map(|index| poison[index % 2]));
        for (values, part) in inputs {
            part.offsets().enumerate().for_each(|(index, offset)| image.set_bits(offset, values.bits(index)));
        }
        Self::upload(site, image, placement)
    }

    fn upload(Site { device, fence }: Site<'_>, image: HostArray, placement: Placement) -> Result<Self> {
        let (reach, size) = (placement.reach(), image.dtype.size());
        let memory = match fence {
            Some(fence) => {
                Backing::Fenced(Fenced::new(&image.bytes, reach.start * size..reach.end * size, fence))
            }
            None => Backing::Plain(Tensor::from_slice(device, &image.bytes, &[image.bytes.len()])?),
        };
        Ok(Self { device: device.clone(), memory, image, placement })
    }

    fn first(&self, part: &Placement) -> *const u8 {
        let start = match &self.memory {
            Backing::Plain(tensor) => tensor.view().as_ptr(),
            Backing::Fenced(pages) => pages.as_ptr(),
        };
        start.wrapping_add(part.first * self.image.dtype.size())
    }

    fn view(&self, part: &Placement) -> Result<View<'_>> {
        // SAFETY: a placement lies within its buffer, which is initialised and borrowed for as long as the view.
        unsafe { View::from_ptr(&self.device, self.first(part), self.image.dtype, part.layout()?) }
    }

    /// # Safety
    ///
    /// No other view may have elements of `part` while this one lives.
    unsafe fn part_mut(&self, part: &Placement) -> Result<ViewMut<'_>> {
        // SAFETY: as in `view`, and the caller keeps the elements to this view.
        unsafe {
            ViewMut::from_ptr(&self.device, self.first(part).cast_mut(), self.image.dtype, part.layout()?)
        }
    }

    pub fn view_mut(&mut self) -> Result<ViewMut<'_>> {
        // SAFETY: the borrow is exclusive.
        unsafe { self.part_mut(&self.placement) }
    }

    fn download(&self) -> Result<HostArray> {
        let bytes = match &self.memory {
            Backing::Plain(tensor) => tensor.to_bytes()?,
            Backing::Fenced(pages) => pages.read(&self.image.bytes),
        };
        Ok(HostArray { dtype: self.image.dtype, shape: self.image.shape.clone(), bytes })
    }

    pub fn check_untouched(&self, name: &str) -> Verdict {
        self.check_same(&self.download()?, name)
    }

    /// The elements of each part that was written, provided that nothing else has changed.
    fn read(&self, written: &[&Placement], name: &str) -> Verdict<Vec<HostArray>> {
        let mut now = self.download()?;
        let results = written.iter().map(|part| gather(&now, part)).collect();
        for offset in written.iter().flat_map(|part| part.offsets()) {
            now.set_bits(offset, self.image.bits(offset));
        }
        self.check_same(&now, name).map(|()| results)
    }

    fn check_same(&self, now: &HostArray, name: &str) -> Verdict {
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

fn gather(buffer: &HostArray, part: &Placement) -> HostArray {
    HostArray::from_bits(buffer.dtype, &part.shape, part.offsets().map(|offset| buffer.bits(offset)))
}

/// An input or an output, by its number.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Input(usize),
    Output(usize),
}

/// The arrays that lie in each of a call's buffers, inputs first, and the axis along which they are joined.
fn tenants(call: &Recipe) -> Vec<(Vec<Role>, usize)> {
    let outputs = call.outputs.iter().enumerate();
    let mut buffers: Vec<(Vec<_>, _)> = Vec::new();
    if call.form == Form::Split {
        buffers.extend(outputs.clone().filter_map(|(number, out)| {
            Some((vec![Role::Input(out.overwrites?), Role::Output(number)], out.shape.len() - 1))
        }));
    }
    let has_own = |out: &Output| match call.form {
        Form::Allocating => false,
        Form::Into(_) => true,
        Form::InPlace | Form::Split => out.overwrites.is_none(),
    };
    let own = outputs.filter(|(_, out)| has_own(out)).map(|(number, _)| Role::Output(number));
    match call.joined.filter(|_| call.form != Form::Split) {
        Some(axis) => {
            let inputs = call.outputs.iter().filter_map(|out| out.overwrites).map(Role::Input);
            buffers.extend([(inputs.collect(), axis), (own.collect(), axis)]);
        }
        None => buffers.extend(own.map(|role| (vec![role], 0))),
    }
    for (number, input) in call.inputs.iter().enumerate() {
        let role = Role::Input(number);
        if input.arrangement.is_some() && !buffers.iter().any(|(roles, _)| roles.contains(&role)) {
            buffers.push((vec![role], 0));
        }
    }
    buffers.retain(|(roles, _)| !roles.is_empty());
    buffers
}

/// One of a call's buffers, and where each of its arrays lies.
struct Allotment {
    memory: Guarded,
    parts: Vec<(Role, Placement)>,
}

impl Allotment {
    /// Where elements of an input share an address, its values change to what the buffer holds.
    fn new(
        site: Site<'_>,
        call: &Recipe,
        roles: &[Role],
        axis: usize,
        inputs: &mut [HostArray],
    ) -> Result<Self> {
        let shape = |role: &Role| match *role {
            Role::Input(number) => &inputs[number].shape[..],
            Role::Output(number) => &call.outputs[number].shape[..],
        };
        let arrangement = match (roles[0], call.form) {
            (Role::Input(number), _) => call.inputs[number].arrangement.expect("a scalar has no buffer"),
            (_, Form::Into(arrangement)) => arrangement,
            _ => Arrangement::Dense,
        };
        let (whole, parts) = arrangement.place_joined(&roles.iter().map(shape).collect::<Vec<_>>(), axis);
        let parts: Vec<_> = roles.iter().copied().zip(parts).collect();
        let held = parts.iter().filter_map(|(role, part)| match *role {
            Role::Input(number) => Some((number, part)),
            Role::Output(_) => None,
        });
        let memory = match roles[0] {
            Role::Output(number) => Guarded::output(site, call.outputs[number].dtype, whole)?,
            Role::Input(_) => {
                let values: Vec<_> = held.clone().map(|(number, part)| (&inputs[number], part)).collect();
                Guarded::input(site, whole, &values)?
            }
        };
        if !arrangement.is_writable() {
            held.for_each(|(number, part)| inputs[number] = gather(&memory.image, part));
        }
        Ok(Self { memory, parts })
    }

    fn name(&self) -> String {
        match self.parts[self.parts.len() - 1].0 {
            Role::Input(number) => format!("input {number}"),
            Role::Output(number) => format!("output {number}"),
        }
    }
}

/// A call that has been queued, with the memory that it uses.
pub struct Queued<'a> {
    call: &'a Recipe,
    buffers: Vec<Allotment>,
    /// The array that each result goes to, unless they are allocated.
    written: Vec<Role>,
    allocated: Vec<Tensor>,
}

impl<'a> Queued<'a> {
    /// Uploads `inputs` and makes the call. Where an input has a stride of 0, it changes to what the op saw.
    /// A call that is refused must have written nothing.
    pub fn new(site: Site<'_>, call: &'a Recipe, inputs: &mut [HostArray]) -> Verdict<Self> {
        let upload = |(roles, axis): (Vec<_>, _)| Allotment::new(site, call, &roles, axis, inputs);
        let buffers = tenants(call).into_iter().map(upload).collect::<Result<Vec<_>>>()?;
        let find = |role: Role| {
            let mut parts = buffers.iter().flat_map(|own| own.parts.iter().map(|part| (&own.memory, part)));
            parts.find(|(_, part)| part.0 == role).map(|(memory, part)| (memory, &part.1))
        };
        let goes_to = |(number, out): (usize, &Output)| match (call.form, out.overwrites) {
            (Form::Allocating, _) => None,
            (Form::InPlace, Some(input)) => Some(Role::Input(input)),
            _ => Some(Role::Output(number)),
        };
        let written: Vec<_> = call.outputs.iter().enumerate().filter_map(goes_to).collect();

        let arg = |(number, values)| match find(Role::Input(number)) {
            Some(_) if written.contains(&Role::Input(number)) => Ok(Arg::Overwritten),
            Some((memory, part)) => memory.view(part).map(Arg::View),
            None => Ok(Arg::scalar(values)),
        };
        let args = inputs.iter().enumerate().map(arg).collect::<Result<Vec<_>>>()?;
        let out = |&role: &Role| {
            let (memory, part) = find(role).expect("each output has been placed");
            // SAFETY: the parts of a buffer are disjoint, and one that is written has no other view.
            unsafe { memory.part_mut(part) }
        };
        let outs = written.iter().map(out).collect::<Result<_>>()?;
        let target = match call.form {
            Form::Allocating => Target::New(&call.outputs),
            Form::InPlace => Target::InPlace(outs),
            Form::Into(_) | Form::Split => Target::Into(outs),
        };
        let launched = call.op.launch(site.device, &args, target);
        if let Err(error) = &launched {
            let untouched = buffers.iter().try_for_each(|own| own.memory.check_untouched(&own.name()));
            untouched.map_err(|failure| failure.during(error))?;
        }
        Ok(Self { call, buffers, written, allocated: launched? })
    }

    /// Waits for the results, and checks that nothing else was written.
    pub fn results(self) -> Verdict<Vec<HostArray>> {
        let mut read = Vec::new();
        for buffer in &self.buffers {
            let result = |role| self.written.iter().position(|&own| own == role);
            let (numbers, parts): (Vec<_>, Vec<_>) =
                buffer.parts.iter().filter_map(|(role, part)| Some((result(*role)?, part))).unzip();
            read.extend(numbers.into_iter().zip(buffer.memory.read(&parts, &buffer.name())?));
        }
        read.sort_by_key(|(number, _)| *number);
        let read = read.into_iter().map(|(_, result)| Ok(result));
        let results =
            read.chain(self.allocated.iter().map(HostArray::of_tensor)).collect::<Result<Vec<_>>>()?;
        let got: Vec<_> = results.iter().map(|got| (got.dtype, &got.shape)).collect();
        let wanted: Vec<_> = self.call.outputs.iter().map(|out| (out.dtype, &out.shape)).collect();
        if got != wanted {
            return Err(Failure::Mismatch(format!("got {got:?}, expected {wanted:?}")));
        }
        Ok(results)
    }
}

#[cfg(test)]
mod tests {
    use std::fmt;

    use super::*;
    use crate::call::{TestedOp, given};
    use crate::judge::{Judge, Tolerance};

    const VALUES: [f64; 4] = [1.0, 2.0, f64::NAN, 4.0];

    /// A copy of f32 on the host, in which each element takes this course.
    struct Faulty(fn(index: isize, value: f32) -> Option<(isize, f32)>);

    impl fmt::Display for Faulty {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("faulty")
        }
    }

    impl TestedOp for Faulty {
        fn launch(&self, _: &Device, _: &[Arg<'_>], target: Target<'_>) -> Result<Vec<Tensor>> {
            let Target::Into(out) = target else { unreachable!("the tests give an output") };
            for (index, value) in (0..).zip(VALUES).filter_map(|(index, value)| self.0(index, value as f32)) {
                // SAFETY: the tests stray no further than the guards, which belong to the same allocation.
                unsafe { out[0].as_ptr().cast::<f32>().cast_mut().offset(index).write(value) };
            }
            Ok(Vec::new())
        }

        fn reference(&self, inputs: &[HostArray], judge: &mut Judge<'_>) {
            judge.expect_all((0..4).map(|index| Tolerance::of(DType::F32).close_to(inputs[0].float(index))));
        }
    }

    fn verdict(op: Faulty) -> String {
        let call = Recipe::like_input(op, vec![given(DType::F32, &VALUES)], None);
        let mut inputs = call.generate();
        let result = Queued::new((&Device::cpu()).into(), &call, &mut inputs).unwrap().results();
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
        assert!(after.starts_with("stray write at offset 4 from output 0"), "{after}");
        let before = verdict(Faulty(|index, value| Some((index - 1, value))));
        assert!(before.starts_with("stray write at offset -1 from output 0"), "{before}");
    }
}
