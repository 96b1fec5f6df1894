//! RMS norm and layer norm.

use std::fmt;

use rooflight::{Device, LayerNorm, Result, RmsNorm, Tensor};

use super::describe;
use super::fold::{centre, rescale, sum};
use super::parts::{Parts, Two, launch_two};
use crate::array::{Array, bits_of_float, compute_type, rounded};
use crate::call::{Arg, Call, Input, Op, Target, launch};
use crate::judge::{Judge, Tolerance, Want};

#[derive(Clone, Copy)]
pub struct Norm {
    pub centred: bool,
    pub eps: f64,
    pub weight_offset: f64,
}

pub const RMS_NORM: Norm = Norm { centred: false, eps: 1e-5, weight_offset: 0.0 };
pub const LAYER_NORM: Norm = Norm { centred: true, ..RMS_NORM };

impl Norm {
    pub fn of(self, x: Input) -> Call {
        self.affine(x, None, None)
    }

    pub fn affine(self, x: Input, weight: Option<Input>, bias: Option<Input>) -> Call {
        self.call(x, weight, bias, None)
    }

    /// The norm of a sum. `terms` stacks x and the residual on a first axis, and the result the norm and the sum.
    pub fn added(self, terms: Input, weight: Option<Input>, bias: Option<Input>, apart: bool) -> Call {
        self.call(terms, weight, bias, Some(Parts { axis: 0, at: 1, apart }))
    }

    fn call(self, x: Input, weight: Option<Input>, bias: Option<Input>, added: Option<Parts>) -> Call {
        let op = Affine { norm: self, weight: weight.is_some(), bias: bias.is_some(), added };
        Call::like_input(op, [Some(x), weight, bias].into_iter().flatten().collect(), None)
    }
}

/// The two arrays along a first axis of 2.
pub fn stacked_parts(both: &Array) -> [Array; 2] {
    let parts: [&[u8]; 2] = both.bytes.split_at(both.bytes.len() / 2).into();
    parts.map(|bytes| Array { dtype: both.dtype, shape: both.shape[1..].to_vec(), bytes: bytes.to_vec() })
}

/// A norm, and which of a weight and a bias follow x among the inputs.
struct Affine {
    norm: Norm,
    weight: bool,
    bias: bool,
    added: Option<Parts>,
}

impl Op for Affine {
    fn launch(&self, device: &Device, args: &[Arg<'_>], target: Target<'_>) -> Result<Option<Tensor>> {
        let (weight, bias) = self.weight_and_bias(args);
        macro_rules! launch_norm {
            ($norm:ident) => {{
                let op = $norm::new(self.norm.eps).weight_offset(self.norm.weight_offset);
                let op = weight.map_or(op, |weight| op.weight(weight.view()));
                let op = bias.map_or(op, |bias| op.bias(bias.view()));
                match self.added {
                    None => launch!(op, device, target, args[0].view()),
                    Some(parts) => parts.launch(device, args[0], target, |two| {
                        launch_two!(op, device, two, run_added, run_added_into, run_added_in_place)
                    }),
                }
            }};
        }
        if self.norm.centred { launch_norm!(LayerNorm) } else { launch_norm!(RmsNorm) }
    }

    fn reference(&self, inputs: &[Array], judge: &mut Judge<'_>) {
        if self.added.is_none() {
            return self.normalise(&inputs[0], inputs, judge);
        }
        let ([x, residual], dtype) = (stacked_parts(&inputs[0]), inputs[0].dtype);
        let sums =
            (0..x.len()).map(|index| rounded(compute_type(dtype), x.float(index) + residual.float(index)));
        let sum = Array::from_bits(dtype, &x.shape, sums.map(|sum| bits_of_float(dtype, sum)));
        self.normalise(&sum, inputs, judge);
        (0..x.len()).for_each(|index| judge.expect(x.len() + index, Want::exact(dtype, sum.float(index))));
    }
}

impl Affine {
    fn weight_and_bias<'a, T>(&self, inputs: &'a [T]) -> (Option<&'a T>, Option<&'a T>) {
        (inputs.get(1).filter(|_| self.weight), inputs.last().filter(|_| self.bias))
    }

    fn normalise(&self, x: &Array, inputs: &[Array], judge: &mut Judge<'_>) {
        let Norm { centred, eps, weight_offset } = self.norm;
        let (weight, bias) = self.weight_and_bias(inputs);
        let (len, tolerance) = (x.shape[x.shape.len() - 1], Tolerance::of(x.dtype));
        for start in (0..x.len()).step_by(len.max(1)) {
            let mut row: Vec<f64> = (start..start + len).map(|index| x.float(index)).collect();
            if !row.iter().all(|value| value.is_finite()) {
                (start..start + len).for_each(|index| judge.expect(index, Want::equal(f64::NAN)));
                continue;
            }
            let scale = rescale(&mut row);
            if centred {
                centre(&mut row);
            }
            let spread = (sum(row.iter().map(|value| value * value)) / len as f64).sqrt();
            let divisor = spread.hypot(eps.sqrt() / scale);
            // An element may cancel against the mean, but is then still right to a share of the row's spread.
            let floor = if centred { spread } else { 0.0 };
            for (feature, value) in row.into_iter().enumerate() {
                let weight = weight.map_or(1.0, |weight| weight.float(feature));
                let bias = bias.map_or(0.0, |bias| bias.float(feature));
                let terms =
                    value.abs().max(floor) / divisor * (weight.abs() + weight_offset.abs()) + bias.abs();
                judge.expect(
                    start + feature,
                    tolerance.against(value / divisor * (weight + weight_offset) + bias, terms),
                );
            }
        }
    }
}

impl fmt::Display for Affine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Norm { centred, eps, weight_offset } = self.norm;
        let options = [
            (eps != RMS_NORM.eps, format_args!("eps={eps:?}")),
            (self.weight, format_args!("weight")),
            (weight_offset != 0.0, format_args!("weight_offset={weight_offset}")),
            (self.bias, format_args!("bias")),
            (self.added.is_some_and(|parts| parts.apart), format_args!("apart")),
        ];
        f.write_str(if self.added.is_some() { "add_" } else { "" })?;
        describe(f, if centred { "layer_norm" } else { "rms_norm" }, &options)
    }
}
