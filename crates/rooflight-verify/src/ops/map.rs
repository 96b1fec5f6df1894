//! Elementwise ops of several operands, casts and fills.

use std::cmp::Ordering::{self, Equal, Greater, Less};
use std::fmt;

use rooflight::{Binary, Cast, Clip, DType, Device, Fill, Result, Tensor, Where};

use super::Fold;
use crate::array::{HostArray, compute_type, rounded};
use crate::call::{Arg, Input, Recipe, Target, TestedOp, launch, launch_apart, launch_fill, only, written};
use crate::judge::{Judge, Tolerance, Want};
use crate::placement::{Offsets, common_shape};

#[derive(Clone, Copy)]
enum OperatorRule {
    /// Rounded once to the compute type.
    Rounded(fn(f64, f64) -> f64, fn(i128, i128) -> i128),
    Close(fn(f64, f64) -> f64, fn(i128, i128) -> i128),
    /// The quotient in the compute type, towards zero.
    Truncated,
    /// Python's `//`.
    Floored,
    /// Python's `%`.
    Modulo,
    /// Of floats alone.
    Angle,
    /// Of integers and bools.
    Bitwise(fn(i128, i128) -> i128),
    /// Of an integer, by a count from 0 to 64.
    Shift(fn(i128, u32) -> i128),
    Extreme(Fold),
    Logical(Fold),
    Compare(fn(Option<Ordering>) -> bool),
}

#[derive(Clone, Copy)]
pub struct Operator {
    name: &'static str,
    op: Binary,
    rule: OperatorRule,
}

macro_rules! operators {
    ($($constant:ident, $name:ident: $rule:expr;)*) => {
        $(pub const $constant: Operator = Operator { name: stringify!($name), op: Binary::$name(), rule: $rule };)*
        pub const OPERATORS: &[Operator; Binary::all().len()] = &[$($constant),*];
    };
}

use OperatorRule::*;

operators! {
    ADD, add: Rounded(|a, b| a + b, |a, b| a + b);
    SUBTRACT, subtract: Rounded(|a, b| a - b, |a, b| a - b);
    MULTIPLY, multiply: Rounded(|a, b| a * b, i128::wrapping_mul);
    DIVIDE, divide: Rounded(|a, b| a / b, integer_quotient);
    TRUNC_DIVIDE, trunc_divide: Truncated;
    FLOOR_DIVIDE, floor_divide: Floored;
    REMAINDER, remainder: Modulo;
    ATAN2, atan2: Angle;
    POW, pow: Close(c_pow, integer_power);
    MINIMUM, minimum: Extreme(Fold::Min);
    MAXIMUM, maximum: Extreme(Fold::Max);
    EQUAL, equal: Compare(|order| order == Some(Equal));
    NOT_EQUAL, not_equal: Compare(|order| order != Some(Equal));
    LESS, less: Compare(|order| order == Some(Less));
    LESS_EQUAL, less_equal: Compare(|order| matches!(order, Some(Less | Equal)));
    GREATER, greater: Compare(|order| order == Some(Greater));
    GREATER_EQUAL, greater_equal: Compare(|order| matches!(order, Some(Greater | Equal)));
    LOGICAL_AND, logical_and: Logical(Fold::Min);
    LOGICAL_OR, logical_or: Logical(Fold::Max);
    BITWISE_AND, bitwise_and: Bitwise(|a, b| a & b);
    BITWISE_OR, bitwise_or: Bitwise(|a, b| a | b);
    BITWISE_XOR, bitwise_xor: Bitwise(|a, b| a ^ b);
    LEFT_SHIFT, left_shift: Shift(|a, count| a << count);
    RIGHT_SHIFT, right_shift: Shift(|a, count| a >> count);
}

fn integer_quotient(a: i128, b: i128) -> i128 {
    a.checked_div(b).unwrap_or(0)
}

/// By way of the remainder, which is exact.
fn floored_quotient(a: f64, b: f64) -> f64 {
    if b == 0.0 {
        return a / b;
    }
    let rest = a % b;
    let whole = (a / b - rest / b).round() - f64::from(rest != 0.0 && (rest < 0.0) != (b < 0.0));
    whole.copysign(a / b)
}

fn floored_rest(a: f64, b: f64) -> f64 {
    let rest = a % b;
    if rest != 0.0 && (rest < 0.0) != (b < 0.0) { rest + b } else { rest.copysign(b) }
}

/// C libraries differ on signalling NaNs, which here are NaNs like any other.
pub fn c_pow(base: f64, exponent: f64) -> f64 {
    if base == 1.0 || exponent == 0.0 { 1.0 } else { base.powf(exponent) }
}

pub fn integer_power(base: i128, exponent: i128) -> i128 {
    if exponent < 0 && base.abs() != 1 {
        return 0;
    }
    let step = |power: i128, bit: u32| {
        power.wrapping_mul(power).wrapping_mul(if exponent.unsigned_abs() >> bit & 1 == 1 { base } else { 1 })
    };
    (0..64).rev().fold(1, step)
}

/// A call of `op` whose result has the shape that the inputs broadcast to.
fn broadcasting(op: impl TestedOp + 'static, inputs: Vec<Input>, dtype: DType) -> Recipe {
    let shape = common_shape(inputs.iter().map(|input| &input.shape));
    Recipe::new(op, inputs, dtype, shape)
}

/// Judges each element, given the index in each of up to three inputs that it comes from.
fn elementwise(inputs: &[HostArray], judge: &mut Judge<'_>, want: impl Fn([usize; 3]) -> Want) {
    let [a, b, c] = [0, 1, 2].map(|number| {
        Offsets::broadcast(inputs.get(number).map_or(&[], |input| &input.shape), judge.shape())
    });
    judge.expect_all(a.zip(b).zip(c).map(|((a, b), c)| want([a, b, c])));
}

/// An element, converted.
fn cast(x: &HostArray, index: usize, dtype: DType) -> Want {
    if x.dtype.is_float() || x.dtype.is_fp8() {
        Want::exact(dtype, x.float(index))
    } else {
        Want::integer(dtype, x.integer(index))
    }
}

impl Operator {
    pub fn takes(&self, dtype: DType) -> bool {
        match self.rule {
            Rounded(..) | Close(..) | Truncated | Floored | Modulo => dtype != DType::Bool,
            Angle => dtype.is_float(),
            Bitwise(_) => !dtype.is_float(),
            Shift(_) => dtype.is_integer(),
            Logical(_) => dtype == DType::Bool,
            Extreme(_) | Compare(_) => true,
        }
    }

    pub fn compares(&self) -> bool {
        matches!(self.rule, Compare(_))
    }

    pub fn of(self, a: Input, b: Input) -> Recipe {
        let dtype = match self.rule {
            Compare(_) => DType::Bool,
            _ if a.arrangement.is_some() => a.dtype,
            _ => b.dtype,
        };
        broadcasting(self, vec![a, b], dtype)
    }

    fn of_floats(&self, a: f64, b: f64, dtype: DType) -> Want {
        match self.rule {
            Rounded(function, _) => Want::exact(dtype, rounded(compute_type(dtype), function(a, b))),
            Close(function, _) => Tolerance::of(dtype).close_to(function(a, b)),
            Truncated => Want::exact(dtype, rounded(compute_type(dtype), a / b).trunc()),
            Floored => match (floored_quotient(a, b), Tolerance::of(dtype).ulp) {
                // The compute type no longer holds every whole number, or the reference no longer finds it.
                (whole, ulp) if whole.abs() > (2.0 / ulp).min(1e15) => {
                    Want::near(whole, 2.0 * ulp * whole.abs())
                }
                (whole, _) => Want::exact(dtype, whole),
            },
            Modulo => Want::exact(dtype, rounded(compute_type(dtype), floored_rest(a, b))),
            Angle => match a.atan2(b) {
                zero @ 0.0 => Want::exact(dtype, zero),
                angle => Tolerance::of(dtype).close_to(angle),
            },
            Bitwise(_) | Shift(_) => unreachable!("{self} takes no floats"),
            Extreme(fold) | Logical(fold) => Want::equal(fold.of_floats(a, b)),
            Compare(holds) => Want::Bits(holds(a.partial_cmp(&b)).into()),
        }
    }

    fn of_integers(&self, a: i128, b: i128) -> i128 {
        match self.rule {
            Rounded(_, function) | Close(_, function) | Bitwise(function) => function(a, b),
            Truncated => integer_quotient(a, b),
            Floored => (a * b.signum()).checked_div_euclid(b.abs()).unwrap_or(0),
            Modulo => (a * b.signum()).checked_rem_euclid(b.abs()).unwrap_or(0) * b.signum(),
            Shift(function) => function(a, if (0..64).contains(&b) { b as u32 } else { 64 }),
            Angle => unreachable!("{self} takes no integers"),
            Extreme(fold) | Logical(fold) => fold.of_integers(a, b),
            Compare(holds) => holds(a.partial_cmp(&b)).into(),
        }
    }
}

impl TestedOp for Operator {
    fn computes(&self) -> bool {
        matches!(self.rule, Rounded(..) | Close(..) | Truncated | Floored | Modulo | Angle)
    }

    fn launch(&self, device: &Device, args: &[Arg<'_>], target: Target<'_>) -> Result<Vec<Tensor>> {
        launch!(self.op, device, target, args[0].operand(), args[1].operand())
    }

    fn reference(&self, inputs: &[HostArray], judge: &mut Judge<'_>) {
        let (a, b, dtype) = (&inputs[0], &inputs[1], judge.dtype());
        // Only a scalar can be wider than the other operand. It is compared as the nearest half, if there is one.
        let float = |own: &HostArray, index, other: &HostArray| {
            let is_rounded = self.compares() && own.dtype.size() > other.dtype.size();
            let nearest = is_rounded.then(|| rounded(other.dtype, own.float(index)));
            nearest.filter(|nearest| nearest.is_finite()).unwrap_or(own.float(index))
        };
        elementwise(inputs, judge, |[i, j, _]| {
            if a.dtype.is_float() {
                self.of_floats(float(a, i, b), float(b, j, a), dtype)
            } else {
                Want::integer(dtype, self.of_integers(a.integer(i), b.integer(j)))
            }
        });
    }
}

impl fmt::Display for Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

/// The ops that only choose or convert values.
enum Mover {
    /// Of x, then each bound that is there.
    Clip {
        low: bool,
        high: bool,
    },
    /// Of a, b and the condition, so that the first input is the one overwritten in place.
    Where,
    Cast(DType),
    /// Of a scalar.
    Fill,
}

pub fn clip(x: Input, low: Option<Input>, high: Option<Input>) -> Recipe {
    let (op, dtype) = (Mover::Clip { low: low.is_some(), high: high.is_some() }, x.dtype);
    broadcasting(op, [Some(x), low, high].into_iter().flatten().collect(), dtype)
}

pub fn select(condition: Input, a: Input, b: Input, dtype: DType) -> Recipe {
    broadcasting(Mover::Where, vec![a, b, condition], dtype)
}

pub fn astype(x: Input, dtype: DType) -> Recipe {
    Recipe::like_input(Mover::Cast(dtype), vec![x], Some(dtype))
}

pub fn fill(value: Input, dtype: DType, shape: &[usize]) -> Recipe {
    Recipe::new(Mover::Fill, vec![value], dtype, shape.to_vec())
}

impl TestedOp for Mover {
    fn runs_in_place(&self) -> bool {
        !matches!(self, Self::Cast(_))
    }

    fn computes(&self) -> bool {
        false
    }

    fn launch(&self, device: &Device, args: &[Arg<'_>], target: Target<'_>) -> Result<Vec<Tensor>> {
        match *self {
            Self::Clip { low, high } => {
                let op = if low { Clip::new().low(args[1].operand()) } else { Clip::new() };
                let op = if high { op.high(args[args.len() - 1].operand()) } else { op };
                launch!(op, device, target, args[0].view())
            }
            Self::Where => {
                let (op, condition, b) = (Where::new(), args[2].view(), args[1].operand());
                match target {
                    Target::InPlace(a) => op.run_in_place(device, condition, only(a), b).map(written),
                    target => launch_apart!(op, device, target, condition, args[0].operand(), b),
                }
            }
            Self::Cast(dtype) => launch_apart!(Cast::to(dtype), device, target, args[0].view()),
            Self::Fill => {
                let Arg::Scalar(value) = args[0] else { unreachable!("a fill takes a scalar") };
                launch_fill!(Fill::new(value), device, target)
            }
        }
    }

    fn reference(&self, inputs: &[HostArray], judge: &mut Judge<'_>) {
        let (x, dtype) = (&inputs[0], judge.dtype());
        elementwise(inputs, judge, |at| match *self {
            Self::Clip { low, high } => {
                let bounds =
                    (1..).zip([(low, Fold::Max), (high, Fold::Min)].into_iter().filter(|bound| bound.0));
                if dtype.is_float() {
                    Want::equal(
                        bounds.fold(x.float(at[0]), |x, (n, (_, fold))| {
                            fold.of_floats(x, inputs[n].float(at[n]))
                        }),
                    )
                } else {
                    let apply =
                        |x, (n, (_, fold)): (usize, (_, Fold))| fold.of_integers(x, inputs[n].integer(at[n]));
                    Want::integer(dtype, bounds.fold(x.integer(at[0]), apply))
                }
            }
            Self::Where => {
                let chosen = usize::from(inputs[2].integer(at[2]) == 0);
                cast(&inputs[chosen], at[chosen], dtype)
            }
            Self::Cast(_) if dtype == x.dtype && dtype != DType::Bool => Want::Bits(x.bits(at[0])),
            Self::Cast(_) | Self::Fill => cast(x, at[0], dtype),
        });
    }
}

impl fmt::Display for Mover {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Clip { low, high } => {
                super::describe(f, "clip", &[(low, format_args!("low")), (high, format_args!("high"))])
            }
            Self::Where => f.write_str("where"),
            Self::Cast(_) => f.write_str("astype"),
            Self::Fill => f.write_str("fill"),
        }
    }
}
