//! Functions of one tensor.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, SQRT_2, TAU};
use std::fmt;

use rooflight::{DType, Device, Result, Tensor, Unary};

use super::map::{c_pow, integer_power};
use crate::array::{HostArray, compute_type, rounded};
use crate::call::{Arg, Input, Recipe, Target, TestedOp, launch};
use crate::judge::{Judge, Tolerance, Want};

#[derive(Clone, Copy)]
enum FunctionRule {
    /// Without error, for floats and for integers.
    Exact(fn(f64) -> f64, fn(i128) -> i128),
    /// Rounded once to the compute type.
    Rounded(fn(f64) -> f64, fn(i128) -> i128),
    Relative(fn(f64) -> f64),
    /// Likewise, and a zero gives itself, with its sign.
    ThroughZero(fn(f64) -> f64),
    /// With an absolute error.
    Periodic(fn(f64) -> f64),
    Powi(i32),
    /// Gives bool, of any dtype.
    Test(fn(f64) -> bool),
    Not,
    /// Of integers and bools.
    Flipped,
}

#[derive(Clone, Copy)]
pub struct Function {
    name: &'static str,
    op: Unary,
    rule: FunctionRule,
}

macro_rules! functions {
    ($($name:ident: $rule:expr,)*) => {
        [$(Function { name: stringify!($name), op: Unary::$name(), rule: $rule }),*]
    };
}

use FunctionRule::*;

pub const FUNCTIONS: [Function; Unary::all().len()] = functions! {
    negative: Exact(|x| -x, |x| -x),
    abs: Exact(f64::abs, i128::abs),
    sign: Exact(|x| if x == 0.0 { 0.0 } else { x.signum() }, i128::signum),
    square: Rounded(|x| x * x, |x| x.wrapping_mul(x)),
    floor: Exact(f64::floor, |x| x),
    ceil: Exact(f64::ceil, |x| x),
    round: Exact(f64::round_ties_even, |x| x),
    exp: Relative(f64::exp),
    exp2: Relative(f64::exp2),
    expm1: ThroughZero(f64::exp_m1),
    log: Relative(f64::ln),
    log2: Relative(f64::log2),
    log1p: ThroughZero(f64::ln_1p),
    sqrt: ThroughZero(f64::sqrt),
    rsqrt: Relative(|x| 1.0 / x.sqrt()),
    sin: Periodic(f64::sin),
    cos: Periodic(f64::cos),
    tan: ThroughZero(f64::tan),
    tanh: ThroughZero(f64::tanh),
    erf: ThroughZero(erf),
    erfc: Relative(|x| 2.0 * ndtr(-x * SQRT_2)),
    ndtr: Relative(ndtr),
    ndtri: Relative(ndtri),
    sigmoid: Relative(|x| times_sigmoid(1.0, x)),
    softplus: Relative(|x| if x > 0.0 { x + (-x).exp().ln_1p() } else { x.exp().ln_1p() }),
    silu: Relative(|x| times_sigmoid(x, x)),
    gelu: Relative(|x| times_ndtr(x, x)),
    gelu_tanh: Relative(|x| times_sigmoid(x, 2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2 * (x + 0.044715 * x * x * x))),
    logical_not: Not,
    bitwise_not: Flipped,
    isnan: Test(f64::is_nan),
    isinf: Test(f64::is_infinite),
    isfinite: Test(f64::is_finite),
};

/// The exponential comes in two factors, so that it does not underflow before the product does.
fn times_sigmoid(factor: f64, x: f64) -> f64 {
    let root = (-x.abs() / 2.0).exp();
    (if x < 0.0 { factor.max(f64::MIN) * root * root } else { factor }) / (1.0 + root * root)
}

fn density(x: f64) -> f64 {
    (-x * x / 2.0).exp() / TAU.sqrt()
}

/// The normal's tail beyond a size of 2 or more, over its density there, by Laplace's continued fraction.
fn mills_ratio(size: f64) -> f64 {
    let terms = 12 + (600.0 / (size * size)) as u32;
    1.0 / (1..terms).rev().fold(size, |below, term| size + f64::from(term) / below)
}

/// In the tail `1 + erf` would cancel, and the density comes last, so that it underflows no sooner than the product.
fn times_ndtr(factor: f64, x: f64) -> f64 {
    if x < -2.0 {
        return factor.max(f64::MIN) * mills_ratio(-x) * density(x);
    }
    factor * ((1.0 + erf(x * FRAC_1_SQRT_2)) / 2.0)
}

/// Where it is about to underflow it stays above 0, which would rule out the least subnormal as a result.
fn ndtr(x: f64) -> f64 {
    if (-38.6..-38.4).contains(&x) { times_ndtr(1.0, x).max(f64::from_bits(1)) } else { times_ndtr(1.0, x) }
}

/// By Newton's method: on erf in the middle, and on the tail's logarithm outside. Each starts where it cannot overshoot.
pub fn ndtri(p: f64) -> f64 {
    let size = match p.min(1.0 - p) {
        0.0 => f64::INFINITY,
        0.02.. => (0..10).fold(0.0, |x, _| x + ((p - 0.5).abs() - erf(x * FRAC_1_SQRT_2) / 2.0) / density(x)),
        tail => (0..5).fold((-2.0 * tail.ln()).sqrt(), |x, _| {
            let ratio = mills_ratio(x);
            x + ratio * ((ratio / TAU.sqrt()).ln() - x * x / 2.0 - tail.ln())
        }),
    };
    size.copysign(p - 0.5)
}

/// By the series whose terms all have one sign: `2 / sqrt(pi) e^(-x^2) sum(x (2 x^2)^n / (2n + 1)!!)`.
pub fn erf(x: f64) -> f64 {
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
            Flipped => !dtype.is_float(),
            Test(_) => true,
            Exact(..) | Rounded(..) | Powi(_) => dtype != DType::Bool,
            _ => dtype.is_float(),
        }
    }

    pub fn of(self, x: Input) -> Recipe {
        Recipe::like_input(self, vec![x], matches!(self.rule, Test(_)).then_some(DType::Bool))
    }

    pub fn rounds(&self) -> bool {
        matches!(self.rule, Relative(_) | ThroughZero(_) | Periodic(_))
    }

    /// For one that rounds: its value, and what its error is measured against.
    pub fn reference_of(&self, x: f64) -> (f64, f64) {
        match self.rule {
            Relative(function) | ThroughZero(function) => {
                let value = function(x);
                (value, value.abs())
            }
            Periodic(function) => (function(x), 1.0),
            _ => unreachable!("{self} is not measured"),
        }
    }

    pub fn want(&self, array: &HostArray, index: usize) -> Want {
        let (dtype, x) = (array.dtype, array.float(index));
        let tolerance = Tolerance::of(dtype);
        match self.rule {
            Exact(function, _) if dtype.is_float() => Want::exact(dtype, function(x)),
            Rounded(function, _) if dtype.is_float() => {
                Want::exact(dtype, rounded(compute_type(dtype), function(x)))
            }
            Exact(_, function) | Rounded(_, function) => Want::integer(dtype, function(array.integer(index))),
            ThroughZero(_) if x == 0.0 => Want::exact(dtype, x),
            Relative(_) | ThroughZero(_) | Periodic(_) => {
                let (value, size) = self.reference_of(x);
                tolerance.against(value, size)
            }
            Powi(n) if dtype.is_float() => tolerance.close_to(c_pow(x, n.into())),
            Powi(n) => Want::integer(dtype, integer_power(array.integer(index), n.into())),
            Test(holds) => Want::Bits(holds(x).into()),
            Flipped if dtype != DType::Bool => Want::integer(dtype, !array.integer(index)),
            Not | Flipped => Want::Bits((x == 0.0).into()),
        }
    }
}

impl TestedOp for Function {
    fn computes(&self) -> bool {
        !matches!(self.rule, Exact(..) | Test(_))
    }

    fn launch(&self, device: &Device, args: &[Arg<'_>], target: Target<'_>) -> Result<Vec<Tensor>> {
        launch!(self.op, device, target, args[0].view())
    }

    fn reference(&self, inputs: &[HostArray], judge: &mut Judge<'_>) {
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
    use super::*;

    #[test]
    fn references_agree_with_values_worked_out_in_high_precision() {
        for (name, x, known) in [
            ("gelu", -3.0, -4.049_694_094_890_284e-3),
            ("gelu", -30.0, -1.472_014_178_144_456e-196),
            ("erf", 1e-3, 1.128_378_790_969_236_5e-3),
            ("erf", 1.0, 0.842_700_792_949_714_9),
            ("erf", -3.0, -0.999_977_909_503_001_4),
            ("erfc", 0.5, 0.479_500_122_186_953_5),
            ("ndtr", -5.5, 1.898_956_246_588_772e-8),
            ("ndtr", -30.0, 4.906_713_927_148_187e-198),
            ("ndtri", 0.5 + 2f64.powi(-24), 1.494_066_878_933_316_4e-7),
            ("ndtri", 0.975, 1.959_963_984_540_054),
            ("ndtri", 0.01, -2.326_347_874_040_841),
            ("ndtri", 1e-300, -37.047_096_299_361_2),
        ] {
            let (value, _) = Function::named(name).reference_of(x);
            assert!((value / known - 1.0).abs() < 1e-14, "{name}({x}) is {value}");
        }
    }

    #[test]
    fn each_function_of_the_library_has_a_reference_for_its_dtypes() {
        for op in Unary::all() {
            let function = Function::named(op.name());
            assert!(
                DType::ALL
                    .iter()
                    .all(|&dtype| (function.takes(dtype) && !dtype.is_fp8()) == op.domain().contains(dtype)),
                "{function}"
            );
        }
    }
}
