//! Functions of one tensor.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, TAU};
use std::fmt;

use rooflight::{DType, Device, Result, Tensor, Unary};

use super::map::{c_pow, integer_power};
use crate::array::Array;
use crate::call::{Arg, Input, Op, Recipe, Target, launch};
use crate::judge::{Judge, Tolerance, Want};

#[derive(Clone, Copy)]
enum Rule {
    /// Without error, for floats and for integers.
    Exact(fn(f64) -> f64, fn(i128) -> i128),
    Relative(fn(f64) -> f64),
    /// With an absolute error.
    Periodic(fn(f64) -> f64),
    Powi(i32),
    Not,
}

#[derive(Clone, Copy)]
pub struct Function {
    name: &'static str,
    op: Unary,
    rule: Rule,
}

macro_rules! functions {
    ($($name:ident: $rule:expr,)*) => {
        [$(Function { name: stringify!($name), op: Unary::$name(), rule: $rule }),*]
    };
}

use Rule::*;

pub const FUNCTIONS: [Function; 20] = functions! {
    negative: Exact(|x| -x, |x| -x),
    abs: Exact(f64::abs, i128::abs),
    floor: Exact(f64::floor, |x| x),
    ceil: Exact(f64::ceil, |x| x),
    round: Exact(f64::round_ties_even, |x| x),
    exp: Relative(f64::exp),
    log: Relative(f64::ln),
    log1p: Relative(f64::ln_1p),
    sqrt: Relative(f64::sqrt),
    rsqrt: Relative(|x| 1.0 / x.sqrt()),
    sin: Periodic(f64::sin),
    cos: Periodic(f64::cos),
    tanh: Relative(f64::tanh),
    erf: Relative(erf),
    sigmoid: Relative(|x| times_sigmoid(1.0, x)),
    softplus: Relative(|x| if x > 0.0 { x + (-x).exp().ln_1p() } else { x.exp().ln_1p() }),
    silu: Relative(|x| times_sigmoid(x, x)),
    gelu: Relative(gelu),
    gelu_tanh: Relative(|x| times_sigmoid(x, 2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2 * (x + 0.044715 * x * x * x))),
    logical_not: Not,
};

/// The exponential comes in two factors, so that it does not underflow before the product does.
fn times_sigmoid(factor: f64, x: f64) -> f64 {
    let root = (-x.abs() / 2.0).exp();
    (if x < 0.0 { factor.max(f64::MIN) * root * root } else { factor }) / (1.0 + root * root)
}

/// In the tail, where `1 + erf` would cancel, by Laplace's continued fraction for the normal distribution.
fn gelu(x: f64) -> f64 {
    if x < -2.0 {
        let size = (-x).min(100.0);
        let fraction = (1..200).rev().fold(size, |below, term| size + f64::from(term) / below);
        return -size / fraction / TAU.sqrt() * (-size * size / 2.0).exp();
    }
    x * ((1.0 + erf(x * FRAC_1_SQRT_2)) / 2.0)
}

/// By the series whose terms all have one sign: `2 / sqrt(pi) e^(-x^2) sum(x (2 x^2)^n / (2n + 1)!!)`.
fn erf(x: f64) -> f64 {
    if x.abs() > 6.0 {
        return x.signum();
    }
    let (mut term, mut total, mut odd) = (x, x, 1.0);
    while term.abs() > 1e-18 * total.abs() {
        odd += 2.0;
        term *= 2.0 * x * x / odd;
        total += term;
    }
    FRAC_2_SQRT_PI * (-x * x).exp() * total
}

impl Function {
    pub fn named(name: &str) -> Self {
        FUNCTIONS.into_iter().find(|function| function.name == name).expect("there is such a function")
    }

    pub fn powi(exponent: i32) -> Self {
        Self { name: "powi", op: Unary::powi(exponent), rule: Powi(exponent) }
    }

    pub fn takes(&self, dtype: DType) -> bool {
        match self.rule {
            Not => dtype == DType::Bool,
            Exact(..) | Powi(_) => dtype != DType::Bool,
            _ => dtype.is_float(),
        }
    }

    pub fn of(self, x: Input) -> Recipe {
        Recipe::like_input(self, vec![x], None)
    }

    pub fn rounds(&self) -> bool {
        matches!(self.rule, Relative(_) | Periodic(_))
    }

    /// For one that rounds: its value, and what its error is measured against.
    pub fn reference_of(&self, x: f64) -> (f64, f64) {
        match self.rule {
            Relative(function) => {
                let value = function(x);
                (value, value.abs())
            }
            Periodic(function) => (function(x), 1.0),
            _ => unreachable!("{self} is not measured"),
        }
    }

    pub fn want(&self, array: &Array, index: usize) -> Want {
        let (dtype, x) = (array.dtype, array.float(index));
        let tolerance = Tolerance::of(dtype);
        match self.rule {
            Exact(function, _) if dtype.is_float() => Want::exact(dtype, function(x)),
            Exact(_, function) => Want::integer(dtype, function(array.integer(index))),
            Relative(_) | Periodic(_) => {
                let (value, size) = self.reference_of(x);
                tolerance.against(value, size)
            }
            Powi(n) if dtype.is_float() => tolerance.close_to(c_pow(x, n.into())),
            Powi(n) => Want::integer(dtype, integer_power(array.integer(index), n.into())),
            Not => Want::Bits((x == 0.0).into()),
        }
    }
}

impl Op for Function {
    fn computes(&self) -> bool {
        !matches!(self.rule, Exact(..))
    }

    fn launch(&self, device: &Device, args: &[Arg<'_>], target: Target<'_>) -> Result<Vec<Tensor>> {
        launch!(self.op, device, target, args[0].view())
    }

    fn reference(&self, inputs: &[Array], judge: &mut Judge<'_>) {
        judge.expect_all((0..inputs[0].len()).map(|index| self.want(&inputs[0], index)));
    }
}

impl fmt::Display for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.rule {
            Powi(exponent) => write!(f, "powi({exponent})"),
            _ => f.write_str(self.name),
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn gelu_agrees_with_its_tables_in_the_tail() {
        for (x, known) in [(-3.0, -4.049_694_094_890_284e-3), (-30.0, -1.472_014_178_144_456e-196)] {
            assert!((super::gelu(x) / known - 1.0).abs() < 1e-14, "gelu({x}) is {}", super::gelu(x));
        }
    }

    #[test]
    fn erf_agrees_with_its_tables() {
        for (x, known) in [
            (1e-3, 1.128_378_790_969_236_5e-3),
            (1.0, 0.842_700_792_949_714_9),
            (-3.0, -0.999_977_909_503_001_4),
        ] {
            assert!((super::erf(x) / known - 1.0).abs() < 1e-14, "erf({x}) is {}", super::erf(x));
        }
    }
}
