//! Gated linear units. The inputs are the gate and up, or one tensor whose halves they are.

use std::fmt;

use rooflight::{Activation, Binary, Device, Result, Tensor};

use super::unary::Function;
use crate::array::HostArray;
use crate::call::{Arg, Input, Recipe, Target, TestedOp, launch};
use crate::judge::{Judge, Tolerance, Want};

#[derive(Clone, Copy)]
pub struct Glu(Activation, &'static str);

pub const SWIGLU: Glu = Glu(Activation::Silu, "silu");
pub const GLUS: [Glu; 4] = [
    SWIGLU,
    Glu(Activation::Gelu, "gelu"),
    Glu(Activation::GeluTanh, "gelu_tanh"),
    Glu(Activation::Sigmoid, "sigmoid"),
];

impl Glu {
    /// The two have one shape.
    pub fn of(self, gate: Input, up: Input) -> Recipe {
        Recipe::like_input(self, vec![gate, up], None)
    }

    pub fn of_halves(self, x: Input) -> Recipe {
        let (dtype, mut shape) = (x.dtype, x.shape.clone());
        shape[x.shape.len() - 1] /= 2;
        Recipe::new(self, vec![x], dtype, shape)
    }

    fn activation(self) -> Function {
        Function::named(self.1)
    }
}

impl TestedOp for Glu {
    fn launch(&self, device: &Device, args: &[Arg<'_>], target: Target<'_>) -> Result<Vec<Tensor>> {
        let glu = Binary::glu(self.0);
        if let [gate, up] = args {
            return launch!(glu, device, target, gate.operand(), up.operand());
        }
        let (gate, up) = args[0].view().halves()?;
        launch!(glu, device, target, gate, up)
    }

    fn reference(&self, inputs: &[HostArray], judge: &mut Judge<'_>) {
        let (gates, ups, activation) = (&inputs[0], &inputs[inputs.len() - 1], self.activation());
        let half = if inputs.len() == 1 { gates.shape[gates.shape.len() - 1] / 2 } else { 0 };
        let least = if judge.flushes() { f64::from(f32::MIN_POSITIVE) } else { 0.0 };
        judge.expect_all((0..judge.shape().iter().product()).map(|index: usize| {
            let at = index + index.checked_div(half).map_or(0, |row| row * half);
            let up = ups.float(at + half);
            let Want::Near { value, error } = activation.want(gates, at) else {
                unreachable!("no activation is exact")
            };
            // A subnormal activation may be flushed before the product can lift it.
            let error = if value.abs() - error < least { error.max(value.abs()) } else { error };
            // The activation's error carries over, and the product may underflow by itself.
            Want::near(value * up, (error * up.abs()).max(Tolerance::of(ups.dtype).error((value * up).abs())))
        }));
    }
}

impl fmt::Display for Glu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "glu({})", self.1)
    }
}
