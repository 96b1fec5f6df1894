//! Calls whose inputs are made on the device and checked by samples, for sizes that the host is too slow for.

use rooflight::{Binary, Cast, DType, Device, Expr, Fill, Random, Result, Tensor, View};

use crate::array::HostArray;
use crate::call::{Arg, Input, Recipe, Target};
use crate::data::Data;
use crate::failure::Verdict;
use crate::placement::{Arrangement, Placement, stride};

/// About how many elements a sample covers.
const SAMPLE_ELEMENTS: usize = 1 << 16;
/// The same where sums over rows are checked, which needs a row from most of their bands.
const THINNED_ELEMENTS: usize = 1 << 20;

/// The memory of one call. Its inputs are normals, numbers in the range or of the two values that they ask for, dense offsets or integers below
/// 100, and its outputs are dense.
pub struct Resident<'a> {
    call: &'a Recipe,
    pub inputs: Vec<(Tensor, Placement)>,
    outs: Vec<Tensor>,
}

impl<'a> Resident<'a> {
    pub fn new(device: &Device, call: &'a Recipe, seed: u64) -> Result<Self> {
        let make = |(stream, input): (u64, &Input)| {
            let placement = input.arrangement.unwrap_or(Arrangement::Dense).place(&input.shape);
            let real = if input.dtype.is_float() { input.dtype } else { DType::F32 };
            let uniforms = Expr::random(Random::uniform(seed).stream(stream), real, &[placement.len]);
            let values = if let Data::Between(low, high) = input.data {
                (uniforms * (high - low) + low).cast(input.dtype).run(device)?
            } else if let Data::Mostly(usual, rare, period) = input.data {
                let is_rare = uniforms.less(1.0 / period as f64).cast(real);
                (is_rare * (rare - usual) + usual).cast(input.dtype).run(device)?
            } else if let Data::Cuts(..) = input.data {
                let (mut cuts, size) = (vec![0; placement.len * input.dtype.size()], input.dtype.size());
                let bytes = input.data.generate(input.dtype, &input.shape, seed).bytes;
                cuts[placement.first * size..][..bytes.len()].copy_from_slice(&bytes);
                Tensor::from_bytes(device, &cuts, input.dtype, &[placement.len])?
            } else if input.dtype.is_float() {
                Random::normal(seed).stream(stream).run(device, input.dtype, &[placement.len])?
            } else {
                let mut floats =
                    Random::uniform(seed).stream(stream).run(device, DType::F16, &[placement.len])?;
                Binary::multiply().run_in_place(device, &mut floats, 100)?;
                Cast::to(input.dtype).run(device, &floats)?
            };
            Ok((values, placement))
        };
        let inputs = (0..).zip(&call.inputs).map(make).collect::<Result<_>>()?;
        let outs = call.outputs.iter().map(|out| Tensor::zeros(device, out.dtype, &out.shape));
        let mut resident = Self { call, inputs, outs: outs.collect::<Result<_>>()? };
        resident.poison_outputs().map(|()| resident)
    }

    pub fn poison_outputs(&mut self) -> Result<()> {
        self.outs.iter_mut().try_for_each(|out| {
            let poison = if out.dtype().is_float() { Fill::new(f32::NAN) } else { Fill::new(1) };
            poison.run_into(&out.device().clone(), out)
        })
    }

    /// Queues the call.
    pub fn run(&mut self, device: &Device) -> Result<()> {
        let args = self.inputs.iter().map(|input| view(input).map(Arg::View)).collect::<Result<Vec<_>>>()?;
        let outs = self.outs.iter_mut().map(Tensor::view_mut).collect();
        self.call.op.launch(device, &args, Target::Into(outs)).map(drop)
    }

    /// Checks the start, the middle and the end of an axis of the first output along which results are independent, or
    /// with no such axis all of it. The arrays that have this axis line up by their last, as in broadcasting.
    pub fn verify(&self, device: &Device, sampled: Option<usize>) -> Verdict {
        let Some(axis) = sampled else { return self.verify_part(device, 0, |view| Ok(view)) };
        let shape = &self.call.outputs[0].shape;
        let (extent, from_end) = (shape[axis], shape.len() - axis);
        let elements: usize = self.call.inputs.first().map_or(shape, |x| &x.shape).iter().product();
        let len = (SAMPLE_ELEMENTS / (elements / extent)).clamp(1, extent);
        let mut starts = vec![0, (extent - len) / 2, extent - len];
        starts.dedup();
        starts.into_iter().try_for_each(|start| {
            let verdict = self.verify_part(device, start * stride(shape, axis), |view| {
                match view.shape().len().checked_sub(from_end) {
                    Some(own) if view.shape()[own] == extent => view.narrow(own as isize, start, len),
                    _ => Ok(view),
                }
            });
            verdict.map_err(|failure| failure.during(format_args!("from {start} on axis {axis}")))
        })
    }

    /// For a call on matrices whose sums over rows are linear in its last input. Zeroes all but a few of that input's
    /// rows, runs the call, and checks those rows and the sums.
    pub fn run_thinned(&mut self, device: &Device) -> Verdict {
        let step = (self.call.elements() / THINNED_ELEMENTS) as isize | 1;
        let last = self.inputs.len() - 1;
        let copy = Cast::to(self.call.inputs[last].dtype);
        let kept = copy.run(device, view(&self.inputs[last])?.step_by(0, step)?)?;
        let (memory, placement) = &mut self.inputs[last];
        Fill::new(0).run_into(device, &mut *memory)?;
        copy.run_into(
            device,
            &kept,
            memory.view_strided_mut(placement.first, placement.layout()?)?.step_by(0, step)?,
        )?;
        self.run(device)?;
        self.verify_part(
            device,
            0,
            |view| if view.shape().len() == 2 { view.step_by(0, step) } else { Ok(view) },
        )
    }

    fn verify_part(
        &self,
        device: &Device,
        start: usize,
        cut: impl Fn(View<'_>) -> Result<View<'_>>,
    ) -> Verdict {
        let [inputs, results] = self.fetch(device, cut)?;
        self.call.judge(&inputs, &results, start)
    }

    /// A part of each input, and of each result.
    pub fn fetch(
        &self,
        device: &Device,
        cut: impl Fn(View<'_>) -> Result<View<'_>>,
    ) -> Result<[Vec<HostArray>; 2]> {
        let fetch = |view| HostArray::of_view(device, cut(view)?);
        let inputs = self.inputs.iter().map(|input| fetch(view(input)?)).collect::<Result<_>>()?;
        Ok([inputs, self.outs.iter().map(|out| fetch(out.view())).collect::<Result<_>>()?])
    }
}

pub fn view((memory, placement): &(Tensor, Placement)) -> Result<View<'_>> {
    memory.view_strided(placement.first, placement.layout()?)
}
