//! The gradients of the steps that look at one element.

use std::f64::consts::{FRAC_2_SQRT_PI, LN_2, SQRT_2};

use super::step::{Adjoint, Step};
use crate::ops::fuse::expr::Expr;
use crate::ops::fuse::term::Op;
use crate::ops::map::{Binary, BinaryForm, UnaryForm};
use crate::plan::{BinaryOp, UnaryOp};

/// The standard normal's density at 0.
const PEAK: f64 = FRAC_2_SQRT_PI / (2.0 * SQRT_2);
/// From here down, the activations' slopes are 0 in any dtype. An infinity would make them NaN.
const FLAT: f64 = -1000.0;
/// From here up they are 1. A gate that a fast division leaves an ulp short of 1 must not be stretched further.
const STRAIGHT: f64 = 45.0;
const STRAIGHT_FOR_CUBIC: f64 = 8.0;

pub fn is_elementwise(op: &Op) -> bool {
    matches!(
        op,
        Op::Unary(_)
            | Op::Binary(_)
            | Op::Select
            | Op::Cast(_)
            | Op::Narrowed(_)
            | Op::Broadcast(_)
            | Op::Derived
    )
}

/// None where it is 0 everywhere.
pub fn adjoint<'a>(step: &Step<'_, 'a>, number: usize) -> Option<Adjoint<'a>> {
    let (g, y, argument) =
        (&step.adjoint.value, step.term.wide(), |number: usize| step.arguments[number].wide());
    let value = match step.term.op() {
        Op::Unary(op) => match op.form() {
            UnaryForm::Step(op) => of_unary(op, g, &argument(0), &y)?,
            UnaryForm::Power(0) => return None,
            UnaryForm::Power(2) => g * (argument(0) * 2.0),
            UnaryForm::Power(n @ i32::MIN) => g * (y / argument(0) * f64::from(n)),
            UnaryForm::Power(n) => g * (argument(0).powi(n - 1) * f64::from(n)),
        },
        Op::Binary(op) => of_binary(op.form(), number == 0, g, [&argument(0), &argument(1)], &y)?,
        Op::Select if number == 1 => g.only(&step.arguments[0].expr),
        Op::Select => g.unless(&step.arguments[0].expr),
        _ => g.widened(step.arguments[0].dtype()),
    };
    Some(Adjoint { value, shape: step.adjoint.shape.clone() })
}

/// `g` times the slope at `x`, where the function is `y`.
fn of_unary<'a>(op: UnaryOp, g: &Expr<'a>, x: &Expr<'a>, y: &Expr<'a>) -> Option<Expr<'a>> {
    let bell = |x: &Expr<'a>| (x.square() * -0.5).exp() * PEAK;
    let bounded = x.clip(FLAT, if op == UnaryOp::GeluTanh { STRAIGHT_FOR_CUBIC } else { STRAIGHT });
    Some(match op {
        UnaryOp::Sign | UnaryOp::Floor | UnaryOp::Ceil | UnaryOp::Round => return None,
        UnaryOp::Negative => -g,
        UnaryOp::Abs => g * x.sign(),
        UnaryOp::Exp => g * y,
        UnaryOp::Exp2 => g * (y * LN_2),
        UnaryOp::Expm1 => g * x.exp(),
        UnaryOp::Log => g / x,
        UnaryOp::Log2 => g / x / LN_2,
        UnaryOp::Log1p => g / (x + 1.0),
        UnaryOp::Sqrt => g / (y * 2.0),
        UnaryOp::Rsqrt => g * y * y * (y * -0.5),
        UnaryOp::Sin => g * x.cos(),
        UnaryOp::Cos => -(g * x.sin()),
        UnaryOp::Tan => g * (y.square() + 1.0),
        UnaryOp::Tanh => g * (1.0 - y.square()),
        UnaryOp::Erf => g * ((-x.square()).exp() * FRAC_2_SQRT_PI),
        UnaryOp::Erfc => g * ((-x.square()).exp() * -FRAC_2_SQRT_PI),
        UnaryOp::Ndtr => g * bell(x),
        UnaryOp::Ndtri => g / bell(y),
        UnaryOp::Sigmoid => g * (y * (1.0 - y)),
        UnaryOp::Softplus => g * x.sigmoid(),
        UnaryOp::Silu => g * gated_slope(&bounded.sigmoid(), &bounded),
        UnaryOp::Gelu => g * (bounded.ndtr() + &bounded * bell(&bounded)),
        UnaryOp::GeluTanh => {
            // It is x * sigmoid(u), for this cubic u.
            let (linear, cubic) = (&bounded * (4.0 * PEAK), bounded.powi(3) * (4.0 * PEAK * 0.044715));
            g * gated_slope(&(&linear + &cubic).sigmoid(), &(linear + cubic * 3.0))
        }
    })
}

/// Of `x * gate`, where the gate is the sigmoid of some u, and `stretch` is x times u's slope.
fn gated_slope<'a>(gate: &Expr<'a>, stretch: &Expr<'a>) -> Expr<'a> {
    gate * (stretch * (1.0 - gate) + 1.0)
}

fn of_binary<'a>(
    form: BinaryForm,
    is_first: bool,
    g: &Expr<'a>,
    [a, b]: [&Expr<'a>; 2],
    y: &Expr<'a>,
) -> Option<Expr<'a>> {
    use BinaryOp::{Add, Atan2, Divide, Maximum, Minimum, Multiply, Pow, Remainder, Subtract};
    let (own, other) = if is_first { (a, b) } else { (b, a) };
    let op = match form {
        BinaryForm::Gated(activation) => {
            let active = a.binary(Binary::glu(activation), 1.0);
            return if is_first {
                of_unary(activation.function(), &(g * b), a, &active)
            } else {
                Some(g * active)
            };
        }
        BinaryForm::Bound(op) if b.is_loose() => {
            return Some(g.only(&if op == Maximum { a.greater(b) } else { a.less(b) }));
        }
        BinaryForm::Bound(op) | BinaryForm::Step(op) => op,
    };
    Some(match (op, is_first) {
        (Add, _) | (Subtract | Remainder, true) => g.clone(),
        (Subtract, false) => -g,
        (Multiply, _) => g * other,
        (Divide, true) => g / b,
        (Divide, false) => -(g * (y / b)),
        (Remainder, false) => -(g * a.floor_divide(b)),
        (Pow, true) => (g * (b * a.pow(b - 1.0))).unless(&b.equal(0.0)),
        (Pow, false) => (g * (y * a.log())).unless(&(a.equal(0.0) & b.greater_equal(0.0))),
        (Atan2, _) => {
            // Both are brought near 1, so that their squares stay in range.
            let size = a.abs().maximum(b.abs());
            let slope = other / &size / ((a / &size).square() + (b / &size).square()) / &size;
            (g * if is_first { slope } else { -slope }).unless(&size.equal(0.0))
        }
        (Minimum, _) => a.equal(b).select(g * 0.5, g).unless(&own.greater(other)),
        (Maximum, _) => a.equal(b).select(g * 0.5, g).unless(&own.less(other)),
        // The rest of the floats' are whole quotients.
        _ => return None,
    })
}
