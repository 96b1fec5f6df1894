//! Quantisation and its reverse. A second input is the scale.

use std::fmt;

use rooflight::DType::{self, F8E4M3, F8E5M2, F32, I8};
use rooflight::{Device, Result, Tensor};

use super::describe;
use crate::array::{HostArray, compute_type, exponent_of, power_of_two, rounded};
use crate::call::{Arg, Input, Output, Recipe, Target, TestedOp, each, launch_apart, written};
use crate::judge::{Judge, Want};
use crate::placement::Offsets;

pub const QUANTISED: [DType; 3] = [F8E4M3, I8, F8E5M2];

#[derive(Clone, Copy)]
pub struct Quantize {
    pub dtype: DType,
    pub group: Option<usize>,
    pub power_of_two: bool,
}

pub const fn to(dtype: DType, group: Option<usize>) -> Quantize {
    Quantize { dtype, group, power_of_two: false }
}

impl Quantize {
    pub fn of(self, x: Input) -> Recipe {
        self.with(x, None)
    }

    pub fn with(self, x: Input, scale: Option<Input>) -> Recipe {
        let outputs = [(self.dtype, x.shape.clone()), (F32, self.shape_of_scales(&x.shape))];
        let outputs = outputs.map(|(dtype, shape)| Output { dtype, shape, overwrites: None });
        Recipe::with_outputs(self, [x].into_iter().chain(scale).collect(), outputs.into())
    }

    /// With all its options but the scale.
    pub fn in_library<'a>(self) -> rooflight::Quantize<'a> {
        let op = rooflight::Quantize::to(self.dtype).power_of_two(self.power_of_two);
        self.group.map_or(op, |group| op.group(group))
    }

    pub fn shape_of_scales(self, x: &[usize]) -> Vec<usize> {
        let (length, outer) = x.split_last().expect("x has an axis");
        [outer, &[self.group.map_or(1, |group| length / group)]].concat()
    }

    pub fn top(self) -> f64 {
        match self.dtype {
            F8E4M3 => 448.0,
            F8E5M2 => 57_344.0,
            _ => 127.0,
        }
    }

    /// The scale of a group with these elements. An f64 quotient of two f32 rounds to the right f32.
    pub fn scale_of(self, group: impl Iterator<Item = f64>) -> f64 {
        let mut peak = rounded(F32, 1e-10);
        for x in group.map(|x| rounded(F32, x)) {
            if !x.is_finite() {
                return f64::NAN;
            }
            peak = peak.max(x.abs());
        }
        let scale = rounded(F32, peak / self.top());
        if self.power_of_two { power_of_two(exponent_of(scale.next_down()) + 1) } else { scale }
    }

    /// The value of q.
    pub fn level_of(self, x: f64, scale: f64) -> f64 {
        let quotient = rounded(F32, rounded(F32, x) / scale).clamp(-self.top(), self.top());
        if self.dtype == I8 { quotient.round_ties_even() } else { rounded(self.dtype, quotient) }
    }
}

impl TestedOp for Quantize {
    fn computes(&self) -> bool {
        false
    }

    fn runs_in_place(&self) -> bool {
        false
    }

    fn launch(&self, device: &Device, args: &[Arg<'_>], target: Target<'_>) -> Result<Vec<Tensor>> {
        let (op, x) = (self.in_library(), args[0].view());
        let op = args.get(1).map_or(op, |scale| op.scale(scale.operand()));
        match target {
            Target::New(_) => op.run(device, x).map(|(q, scale)| vec![q, scale]),
            Target::Into(outs) | Target::InPlace(outs) => {
                let [q, scale] = each(outs);
                op.run_into(device, x, q, scale).map(written)
            }
        }
    }

    fn reference(&self, inputs: &[HostArray], judge: &mut Judge<'_>) {
        let x = &inputs[0];
        let (shape, size) =
            (self.shape_of_scales(&x.shape), self.group.unwrap_or(x.shape[x.shape.len() - 1]));
        let scales: Vec<_> = match inputs.get(1) {
            Some(given) => {
                Offsets::broadcast(&given.shape, &shape).map(|at| rounded(F32, given.float(at))).collect()
            }
            None => (0..shape.iter().product())
                .map(|group: usize| self.scale_of((group * size..(group + 1) * size).map(|at| x.float(at))))
                .collect(),
        };
        judge.expect_all(
            (0..x.len()).map(|at| Want::exact(self.dtype, self.level_of(x.float(at), scales[at / size]))),
        );
        judge.turn_to(1);
        judge.expect_all(scales.into_iter().map(|scale| Want::exact(F32, scale)));
    }
}

impl fmt::Display for Quantize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let group = self.group.unwrap_or_default();
        let options = [
            (self.group.is_some(), format_args!("group={group}")),
            (self.power_of_two, format_args!("power_of_two")),
        ];
        describe(f, "quantize", &options)
    }
}

struct Dequantize(DType);

pub fn dequantize(q: Input, scale: Input, dtype: DType) -> Recipe {
    Recipe::like_input(Dequantize(dtype), vec![q, scale], Some(dtype))
}

impl TestedOp for Dequantize {
    fn launch(&self, device: &Device, args: &[Arg<'_>], target: Target<'_>) -> Result<Vec<Tensor>> {
        let op = rooflight::Dequantize::new(args[1].operand());
        // An output chooses its own dtype.
        let op = if let Target::New(_) = target { op.dtype(self.0) } else { op };
        launch_apart!(op, device, target, args[0].view())
    }

    fn reference(&self, inputs: &[HostArray], judge: &mut Judge<'_>) {
        let ([q, scale], dtype) = ([&inputs[0], &inputs[1]], judge.dtype());
        let (mut shape, wide) = (q.shape.clone(), compute_type(dtype));
        let groups = scale.shape.last().copied().unwrap_or(1);
        let size = std::mem::replace(&mut shape[q.shape.len() - 1], groups) / groups.max(1);
        let scales: Vec<_> =
            Offsets::broadcast(&scale.shape, &shape).map(|at| rounded(wide, scale.float(at))).collect();
        judge.expect_all((0..q.len()).map(|at| Want::equal(rounded(wide, q.float(at) * scales[at / size]))));
    }
}

impl fmt::Display for Dequantize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("dequantize")
    }
}
