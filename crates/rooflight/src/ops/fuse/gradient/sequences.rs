//! The gradients of scans, reductions of segments and rope. Each is made of the same ops, run the other way.

use super::step::{Adjoint, Step};
use crate::DType;
use crate::error::Result;
use crate::layout::axis_of;
use crate::ops::fuse::apart::Apart;
use crate::ops::fuse::expr::Expr;
use crate::ops::fuse::known::Known;
use crate::ops::{linear_scan::LinearScan, reduce::Reduce, scan::Scan};
use crate::plan::{Fold, Reduction, Running};

/// None where x has no elements, and so nothing depends on the other arguments.
pub fn adjoint<'a>(op: &Apart, step: &Step<'_, 'a>, number: usize) -> Result<Option<Adjoint<'a>>> {
    let (x, g) = (step.arguments[0], &step.adjoint.value);
    if x.shape.contains(&0) {
        return Ok(None);
    }
    let other = |number: usize| step.arguments.get(number).map(|own| own.expr.clone());
    // In x's own dtype, a gradient that is stored already goes straight to the output.
    let narrow = g.narrowed(x.dtype());
    let value = match *op {
        Apart::Scan(op) => match op.running {
            Running::Fold(Fold::Sum) => narrow.scan(op.reverse(!op.reverse).dtype(x.dtype()), other(1)),
            Running::LogSumExp => of_logarithms(op, step, other(1)),
            _ => return Err(step.refusal("for x")),
        },
        Apart::Segments(ref op) => of_segments(op, step)?,
        Apart::Linear { op, has_initial } => {
            let offsets = other(2 + usize::from(has_initial));
            return of_recurrence(op, step, number, other(2).filter(|_| has_initial), offsets).map(Some);
        }
        Apart::Rope(op) if number == 0 => narrow.rope_with(
            op.inverse(!op.inverse),
            &step.arguments[1].expr,
            &step.arguments[2].expr,
            other(3),
        ),
        Apart::Rope(_) => return Err(step.refusal("for cos or sin")),
        Apart::TopK(_) => unreachable!("it gives no floats"),
    };
    Ok(Some(step.converted(value, 0)))
}

/// `sum(g * exp(x - y))` over the results that x reaches. It is taken by logarithms, once for each sign of g.
fn of_logarithms<'a>(op: Scan, step: &Step<'_, 'a>, offsets: Option<Expr<'a>>) -> Expr<'a> {
    let (x, y, g) = (step.arguments[0].wide(), step.term.wide(), &step.adjoint.value);
    let back = op.reverse(!op.reverse).dtype(step.term.dtype().compute());
    let part = |g: Expr<'a>| {
        let logs = (g.less_equal(0.0) | y.equal(f64::NEG_INFINITY)).select(f64::NEG_INFINITY, g.log() - &y);
        (logs.scan(back, offsets.clone()) + &x).exp()
    };
    part(g.clone()) - part(-g)
}

/// A 1 for each position on an axis of x, as that one axis.
fn ones_along<'a>(x: &Known<'a>, axis: usize) -> Expr<'a> {
    Expr::from(1).cast(DType::I64).broadcast_to(&x.shape[axis..=axis])
}

fn of_segments<'a>(op: &Reduce, step: &Step<'_, 'a>) -> Result<Expr<'a>> {
    let (x, offsets, g) = (step.arguments[0], &step.arguments[1].expr, &step.adjoint.value);
    let (axis, dtype) = (op.only_axis(&x.shape)?, x.dtype().compute());
    let spread = |per_segment: Expr<'a>| {
        let (zeros, op) =
            (Expr::from(0.0).cast(dtype).broadcast_to(&x.shape), LinearScan::new(1).axis(axis as isize));
        zeros.linear_scan_with(op, 1.0, Some(per_segment), Some(offsets.clone()))
    };
    Ok(match op.reduction() {
        Reduction::Fold(Fold::Sum) => spread(g.clone()),
        Reduction::Mean => {
            let lengths = ones_along(x, axis).reduce_segments(Reduce::sum(), offsets);
            spread(g / lengths.cast(dtype).placed_on(axis, x.shape.len()))
        }
        _ => {
            let attains = x.wide().equal(spread(step.term.wide())) | x.expr.isnan();
            let ties = attains.reduce_segments(Reduce::sum().axis(axis as isize), offsets);
            spread(g / ties.cast(dtype)).only(&attains)
        }
    })
}

fn of_recurrence<'a>(
    op: LinearScan<'_>,
    step: &Step<'_, 'a>,
    number: usize,
    initial: Option<Expr<'a>>,
    offsets: Option<Expr<'a>>,
) -> Result<Adjoint<'a>> {
    let (b, factors, g) = (step.arguments[0], &step.arguments[1].expr, &step.adjoint.value);
    let (a, before) = (factors.widened(b.dtype()), op.exclusive(true).dtype(b.dtype().compute()));
    // What comes back to the state before a step: through the step, and from the result that is that state.
    let later =
        |own: &Expr<'a>| own.linear_scan_with(before.reverse(!op.reverse), factors, None, offsets.clone());
    let of_state = if op.exclusive { later(g) } else { g + later(&(&a * g)) };
    match number {
        0 => Ok(step.like_x(of_state)),
        1 => {
            Ok(step.converted(of_state * b.expr.linear_scan_with(before, factors, initial, offsets), number))
        }
        _ => {
            let (axis, rank) = (axis_of(&b.shape, op.axis)?, b.shape.len());
            let steps = Scan::sum().exclusive(true).reverse(op.reverse);
            let is_first = ones_along(b, axis).scan(steps, offsets.clone()).equal(0).placed_on(axis, rank);
            let of_start = if op.exclusive { g + a * of_state } else { a * of_state }.only(&is_first);
            let (sum, mut shape) = (Reduce::sum().axis(axis as isize), b.shape.clone());
            let value = match offsets {
                Some(offsets) => {
                    shape[axis] = step.arguments[3].shape[0] - 1;
                    of_start.reduce_segments(sum, offsets)
                }
                None => {
                    shape.remove(axis);
                    of_start.reduce(sum)
                }
            };
            Ok(Adjoint { value: value.widened(step.arguments[number].dtype()), shape })
        }
    }
}
