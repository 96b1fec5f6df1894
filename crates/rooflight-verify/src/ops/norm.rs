//! RMS norm and layer norm.

use std::fmt;

use rooflight::{Device, LayerNorm, Result, RmsNorm, Tensor};

use super::describe;
use super::fold::{centre, rescale, sum};
use crate::array::{HostArray, bits_of_float, compute_type, rounded};
use crate::call::{Arg, Input, Recipe, Target, TestedOp, each, launch, written};
use crate::judge::{Judge, Tolerance, Want};

#[derive(Clone, Copy)]
pub struct Norm {
    pub centred: bool,
    pub eps: f64,
    pub weight_offset: f64,
}

pub const RMS_NORM: Norm = Norm { centred: false, eps: 1e-5, weight_offset: 0.0 };
pub const LAYER_NORM: Norm = Norm { centred: true, ..RMS_NORM };

/// Of a row that has been divided by `scale`, so that no square overflows.
pub struct RowMeasure {
    pub scale: f64,
    /// The root of its mean square.
    pub spread: f64,
    pub divisor: f64,
}

impl Norm {
    /// Rescales a finite row and, for layer norm, centres it.
    pub fn measure(&self, row: &mut [f64]) -> RowMeasure {
        let scale = rescale(row);
        if self.centred {
            centre(row);
        }
        let spread = (sum(row.iter().map(|value| value * value)) / row.len() as f64).sqrt();
        RowMeasure { scale, spread, divisor: spread.hypot(self.eps.sqrt() / scale) }
    }

    pub fn of(self, x: Input) -> Recipe {
        self.affine(x, None, None)
    }

    pub fn affine(self, x: Input, weight: Option<Input>, bias: Option<Input>) -> Recipe {
        self.call(vec![x], weight, bias)
    }

    /// The norm of the sum of x and a residual like it, and then that sum.
    pub fn added(self, x: Input, weight: Option<Input>, bias: Option<Input>) -> Recipe {
        self.call(vec![x.clone(), x], weight, bias)
    }

    fn call(self, terms: Vec<Input>, weight: Option<Input>, bias: Option<Input>) -> Recipe {
        let count = terms.len();
        let op = Affine { norm: self, weight: weight.is_some(), bias: bias.is_some(), added: count == 2 };
        Recipe::like_inputs(op, terms.into_iter().chain(weight).chain(bias).collect(), count)
    }
}

/// A norm, and which of a weight and a bias follow x, or x and the residual, among the inputs.
struct Affine {
    norm: Norm,
    weight: bool,
    bias: bool,
    added: bool,
}

impl TestedOp for Affine {
    fn launch(&self, device: &Device, args: &[Arg<'_>], target: Target<'_>) -> Result<Vec<Tensor>> {
        let (weight, bias) = self.weight_and_bias(args);
        macro_rules! launch_norm {
            ($norm:ident) => {{
                let op = $norm::new(self.norm.eps).weight_offset(self.norm.weight_offset);
                let op = weight.map_or(op, |weight| op.weight(weight.view()));
                let op = bias.map_or(op, |bias| op.bias(bias.view()));
                match target {
                    target if !self.added => launch!(op, device, target, args[0].view()),
                    Target::New(_) => {
                        op.run_added(device, args[0].view(), args[1].view()).map(|(out, sum)| vec![out, sum])
                    }
                    Target::Into(outs) => {
                        let [out, sum] = each(outs);
                        op.run_added_into(device, args[0].view(), args[1].view(), out, sum).map(written)
                    }
                    Target::InPlace(outs) => {
                        let [x, residual] = each(outs);
                        op.run_added_in_place(device, x, residual).map(written)
                    }
                }
            }};
        }
        if self.norm.centred { launch_norm!(LayerNorm) } else { launch_norm!(RmsNorm) }
    }

    fn reference(&self, inputs: &[HostArray], judge: &mut Judge<'_>) {
        if !self.added {
            return self.normalise(&inputs[0], inputs, judge);
        }
        let (x, residual, dtype) = (&inputs[0], &inputs[1], inputs[0].dtype);
        let sums =
            (0..x.len()).map(|index| rounded(compute_type(dtype), x.float(index) + residual.float(index)));
        let sum = HostArray::from_bits(dtype, &x.shape, sums.map(|sum| bits_of_float(dtype, sum)));
        self.normalise(&sum, inputs, judge);
        judge.turn_to(1);
        judge.expect_all((0..x.len()).map(|index| Want::exact(dtype, sum.float(index))));
    }
}

impl Affine {
    fn weight_and_bias<'a, T>(&self, inputs: &'a [T]) -> (Option<&'a T>, Option<&'a T>) {
        (inputs.get(1 + usize::from(self.added)).filter(|_| self.weight), inputs.last().filter(|_| self.bias))
    }

    fn normalise(&self, x: &HostArray, inputs: &[HostArray], judge: &mut Judge<'_>) {
        let Norm { centred, weight_offset, .. } = self.norm;
        let (weight, bias) = self.weight_and_bias(inputs);
        let (len, tolerance) = (x.shape[x.shape.len() - 1], Tolerance::of(x.dtype));
        for start in (0..x.len()).step_by(len.max(1)) {
            let mut row: Vec<f64> = (start..start + len).map(|index| x.float(index)).collect();
            if !row.iter().all(|value| value.is_finite()) {
                (start..start + len).for_each(|index| judge.expect(index, Want::equal(f64::NAN)));
                continue;
            }
            let RowMeasure { spread, divisor, .. } = self.norm.measure(&mut row);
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
        ];
        f.write_str(if self.added { "add_" } else { "" })?;
        describe(f, if centred { "layer_norm" } else { "rms_norm" }, &options)
    }
}
