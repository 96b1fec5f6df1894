//! The gradients of reductions, softmax, norms and lookups.

use super::step::{Adjoint, Step};
use crate::DType;
use crate::error::Result;
use crate::layout::{Shape, axis_of};
use crate::ops::fuse::expr::Expr;
use crate::ops::fuse::shapes::new_axis;
use crate::ops::fuse::term::{Indices, Op, Slice};
use crate::ops::reduce::Reduce;
use crate::ops::softmax::Softmax;
use crate::ops::top_k::TopK;
use crate::plan::{Fold, Normalising, Reduction, counting_to};

pub fn adjoint<'a>(step: &Step<'_, 'a>, number: usize) -> Result<Adjoint<'a>> {
    let (g, x) = (&step.adjoint.value, step.arguments[0]);
    match *step.term.op() {
        Op::Reduce(ref op) => of_reduction(op, step),
        Op::Softmax(ref op) if !op.gives_sunk() => of_softmax(op, step, number),
        Op::Norm { numbers, weighted } => Ok(of_norm(numbers, weighted, step, number)),
        Op::Take { axis, along: true, .. } if step.term.shape[axis_of(&x.shape, axis)?] == 1 => {
            Ok(of_pick(step, axis_of(&x.shape, axis)?))
        }
        Op::Take { axis, indices: Indices::Distinct, .. } => Ok(of_distinct(step, axis_of(&x.shape, axis)?)),
        Op::Take { along: true, .. } => Err(step.refusal("for x where a line has several indices")),
        Op::Take { .. } => Err(step.refusal("for x")),
        Op::Interp { slope: false } if number == 0 => {
            let tables = step.arguments[1..].iter().map(|table| table.expr.clone());
            Ok(step.like_x(g * Expr::of(Op::Interp { slope: true }, [x.wide()].into_iter().chain(tables))))
        }
        Op::Interp { slope: false } => Err(step.refusal("for xp or fp")),
        Op::Slice(slice) => of_slice(slice, step),
        Op::Unsqueeze(axis) => Ok(step.like_x(g.squeeze(new_axis(&x.shape, axis)? as isize))),
        Op::Squeeze(axis) => Ok(step.like_x(g.unsqueeze(axis_of(&x.shape, axis)? as isize))),
        Op::Grouped(_) => Ok(step.like_x(Expr::of(Op::Ungrouped, [g.clone()]))),
        Op::Ungrouped => Ok(step.like_x(Expr::of(Op::Grouped(x.shape[x.shape.len() - 1]), [g.clone()]))),
        Op::Quantized(_) => Err(step.refusal("for x or its scale")),
        _ => Err(step.refusal("of its own")),
    }
}

fn of_reduction<'a>(op: &Reduce, step: &Step<'_, 'a>) -> Result<Adjoint<'a>> {
    let (x, shape) = (step.arguments[0].wide(), &step.arguments[0].shape);
    let reducing = op.checked(shape)?;
    let axes: Vec<_> =
        (0..shape.len()).filter(|&axis| reducing.reduced[axis]).map(|axis| axis as isize).collect();
    let over = |values: &Expr<'a>, op: Reduce| values.reduce(op.axes(&axes).keepdims(true));
    let dropped = if step.term.shape.len() == shape.len() { &[][..] } else { &axes };
    let restored = |values: Expr<'a>| dropped.iter().fold(values, |values, &axis| values.unsqueeze(axis));
    let (g, y) = (restored(step.adjoint.value.clone()), restored(step.term.wide()));
    Ok(step.like_x(match op.reduction() {
        Reduction::Fold(Fold::Sum) => g.broadcast_to(shape),
        Reduction::Mean => (g / reducing.count as f64).broadcast_to(shape),
        Reduction::Var => {
            // The second mean is what rounding left of the first, which may be far larger than the spread.
            let roughly = &x - over(&x, Reduce::mean());
            (&roughly - over(&roughly, Reduce::mean())) * (g * 2.0 / op.divisor(reducing.count))
        }
        Reduction::LogSumExp if axes.len() == 1 => x.softmax(Softmax::new().axis(axes[0])) * g,
        Reduction::LogSumExp if reducing.count == 0 => x,
        Reduction::LogSumExp => {
            let terms = (&x - over(&x, Reduce::max())).exp().unless(&y.equal(f64::NEG_INFINITY));
            &terms * (g / over(&terms, Reduce::sum()).maximum(1.0))
        }
        Reduction::Fold(Fold::Prod) => {
            let is_zero = x.equal(0.0);
            let factors = is_zero.select(1.0, &x);
            let others = over(&factors, Reduce::prod()) / &factors;
            (g * others).only(&over(&is_zero, Reduce::sum()).equal(is_zero.cast(DType::I64)))
        }
        _ => {
            let attains = x.equal(y) | x.isnan();
            let ties = over(&attains.cast(step.term.dtype().compute()), Reduce::sum());
            (g / ties).only(&attains)
        }
    }))
}

fn of_softmax<'a>(op: &Softmax<'static>, step: &Step<'_, 'a>, number: usize) -> Result<Adjoint<'a>> {
    let (x, y, g) = (step.arguments[0], step.term.wide(), &step.adjoint.value);
    let (logits, axis) = op.checked((x.dtype(), &x.shape), None)?;
    let total = |values: Expr<'a>| values.reduce(Reduce::sum().axis(axis as isize).keepdims(true));
    let (mask, sinks) = op.mask_and_sinks(&step.arguments[1..]);
    let hides = logits.causal.is_some() || mask.is_some();
    let is_hidden = y.equal(if logits.log { f64::NEG_INFINITY } else { 0.0 });
    let shown = |values: Expr<'a>| if hides { values.unless(&is_hidden) } else { values };
    if let Some(sinks) = sinks.filter(|_| number + 1 == step.arguments.len()) {
        let arguments = step.arguments.iter().map(|own| own.expr.clone());
        let sunk = Expr::of(Op::Softmax(Box::new(op.sunk())), arguments).widened(x.dtype());
        let keeps_axis = sinks.shape.len() == x.shape.len();
        let over_line = |op: Reduce| op.axis(axis as isize).keepdims(keeps_axis);
        let pull =
            (-sunk * if logits.log { g.clone() } else { shown(&y * g) }).reduce(over_line(Reduce::sum()));
        let pull = if logits.log { pull.unless(&is_hidden.reduce(over_line(Reduce::all()))) } else { pull };
        let shape = over_line(Reduce::sum()).checked(&x.shape)?.shape;
        return Ok(Adjoint { value: pull.widened(sinks.dtype()), shape });
    }
    let of_logits = if logits.log { g - y.exp() * total(g.clone()) } else { &y * (g - total(shown(&y * g))) };
    if number == 1 {
        return Ok(step.converted(shown(of_logits), number));
    }
    let capped = match logits.softcap {
        Some(cap) => of_logits * (1.0 - (x.wide() * logits.scale / cap).tanh().square()),
        None => of_logits,
    };
    Ok(step.like_x(shown(if logits.scale == 1.0 { capped } else { capped * logits.scale })))
}

fn of_norm<'a>(numbers: Normalising, weighted: bool, step: &Step<'_, 'a>, number: usize) -> Adjoint<'a> {
    let (x, g) = (step.arguments[0], &step.adjoint.value);
    if x.shape.contains(&0) || number > usize::from(weighted) {
        return step.converted(g.clone(), number);
    }
    let plain = Normalising { weight_offset: 0.0, ..numbers };
    let unit = Expr::of(Op::Norm { numbers: plain, weighted: false }, [x.expr.clone()]).widened(x.dtype());
    if number == 1 {
        return step.converted(g * unit, number);
    }
    let weighed = match (weighted, numbers.weight_offset) {
        (true, 0.0) => g * step.arguments[1].expr.widened(x.dtype()),
        (true, offset) => g * (step.arguments[1].expr.widened(x.dtype()) + offset),
        (false, offset) => g * (1.0 + offset),
    };
    let mean = |values: &Expr<'a>| values.reduce(Reduce::mean().axis(-1).keepdims(true));
    let across = &weighed - &unit * mean(&(&weighed * &unit));
    let gain = Expr::of(Op::Gain(plain), [x.expr.clone()]);
    step.like_x(if numbers.centred { across - mean(&weighed) } else { across } * gain)
}

/// Of one element from each line along `axis`.
fn of_pick<'a>(step: &Step<'_, 'a>, axis: usize) -> Adjoint<'a> {
    let (extent, indices) = (step.arguments[0].shape[axis], step.arguments[1]);
    let mut shape: Shape = step.term.shape.clone();
    shape[axis] = extent;
    // One that is out of range must not wrap into it.
    let index = match indices.dtype() {
        DType::U64 => indices.expr.minimum(extent).cast(DType::I64),
        _ => indices.expr.cast(DType::I64).clip(-1 - extent as i64, extent),
    };
    let index = index.less(0).select(&index + extent, &index).cast(counting_to(extent));
    let positions = Expr::of(Op::Positions(extent, counting_to(extent)), []).placed_on(axis, shape.len());
    Adjoint { value: step.adjoint.value.only(&positions.equal(index)), shape }
}

/// Each position searches its line's indices, once they are sorted, so that no two threads write to one place.
fn of_distinct<'a>(step: &Step<'_, 'a>, axis: usize) -> Adjoint<'a> {
    let (x, count) = (step.arguments[0], step.term.shape[axis]);
    if count == 0 {
        return step.like_x(Expr::from(0.0).widened(x.dtype()).broadcast_to(&x.shape));
    }
    let (extent, counting) = (x.shape[axis], counting_to(x.shape[axis]));
    let at = |table: &Expr<'a>, places: &Expr<'a>| {
        table.taken(places.clone(), axis as isize, true, Indices::InRange)
    };
    let [sorted, order] = step.arguments[1].expr.top_k(TopK::new(count).axis(axis as isize).largest(false));
    let (sorted, ordered) = (sorted.cast(counting), at(&step.adjoint.value.narrowed(x.dtype()), &order));
    let positions = Expr::of(Op::Positions(extent, counting), []).placed_on(axis, x.shape.len());
    let mut found = Expr::from(0).cast(DType::I32).broadcast_to(&vec![1; x.shape.len()]);
    for bit in (0..count.next_power_of_two().ilog2()).rev() {
        let probe = (&found + (1 << bit)).minimum(count - 1);
        found = at(&sorted, &probe).less_equal(&positions).select(probe, found);
    }
    step.like_x(at(&ordered, &found).widened(x.dtype()).only(&at(&sorted, &found).equal(positions)))
}

fn of_slice<'a>(
    Slice { axis, first, count, step: spacing }: Slice,
    step: &Step<'_, 'a>,
) -> Result<Adjoint<'a>> {
    let (x, g) = (step.arguments[0], &step.adjoint.value);
    if count == 0 {
        return Ok(step.like_x(Expr::from(0.0).widened(x.dtype()).broadcast_to(&x.shape)));
    }
    let axis = axis_of(&x.shape, axis)?;
    let distances = Expr::arange(x.shape[axis]) - first;
    let entries = (&distances / spacing as i64).clip(0, count - 1);
    let is_kept = (&entries * spacing as i64).equal(distances).placed_on(axis, x.shape.len());
    Ok(step.like_x(
        g.narrowed(x.dtype())
            .taken(entries, axis as isize, false, Indices::InRange)
            .widened(x.dtype())
            .only(&is_kept),
    ))
}
