//! Reductions, softmax and the norms as steps of a program.
//!
//! One that does not rise steadily with each element has its reference taken in the middle of its argument, and is then
//! widened by as much as the rest of the argument's bounds could move it.

use rooflight::{DType, LayerNorm, RmsNorm};

use super::bounds::Bounds;
use super::quantity::Quantity;
use crate::call::Recipe;
use crate::ops::norm::{Norm, RowMeasure};
use crate::ops::reduce::Reduction::{self, All, Any, ArgMax, ArgMin, Var};
use crate::ops::reduce::{PROD, Reduce, SUM};
use crate::ops::softmax::Softmax;
use crate::placement::{Offsets, axis_of};

/// The offsets of the elements of each line along the axes that pass `along`.
fn lines(shape: &[usize], along: impl Fn(usize) -> bool) -> impl Iterator<Item = Offsets> {
    let line = Offsets::along(shape, &along);
    Offsets::along(shape, |axis| !along(axis)).map(move |start| line.from(start))
}

/// The root of a line's squared radii over `count`. No root of mean squares moves by more, centred or not.
fn unrest(x: &Bounds, line: Offsets, count: usize) -> f64 {
    match line.fold(0.0f64, |length, at| length.hypot(x.radius(at))) {
        0.0 => 0.0,
        length => length / (count as f64).sqrt(),
    }
}

fn reduced(op: &Reduce, dtype: DType, call: &Recipe, x: &Bounds) -> Bounds {
    let is_uneven = matches!(op.reduction, Var | PROD | ArgMin | ArgMax | Any | All) && dtype != DType::Bool;
    let middle = if is_uneven && dtype.is_float() { &x.middle() } else { x };
    let mut bounds = Bounds::at_corners(call, &[middle]);
    for (at, mut line) in lines(x.shape(), |axis| op.reduces(x.shape(), axis)).enumerate() {
        if line.clone().all(|from| x.is_exact(from)) {
            continue;
        }
        match op.reduction {
            _ if line.clone().any(|from| x.is_unknown(from)) => bounds.forget(at),
            Any | All if dtype != DType::Bool && line.any(|from| x.may_be_zero(from)) => bounds.forget(at),
            // They may wrap between their ends.
            SUM | PROD if dtype.is_integer() => bounds.forget(at),
            PROD if dtype.is_float() => {
                let growth: f64 = line.map(|from| (x.radius(from) / middle.size(from)).ln_1p()).sum();
                bounds.widen(at, bounds.size(at) * growth.exp_m1());
            }
            Var => {
                let unrest = unrest(x, line.clone(), line.count().saturating_sub(op.ddof));
                bounds.widen(at, unrest * (2.0 * bounds.size(at).sqrt() + unrest));
            }
            ArgMin | ArgMax => {
                // Any element that may come level with the winner may win.
                let winner = line.clone().nth(bounds.ends(at).0 as usize).expect("it is in the line");
                let (low, high) = x.ends(winner);
                for (position, from) in (0..).zip(line) {
                    let (own_low, own_high) = x.ends(from);
                    if if op.reduction == ArgMax { own_high >= low } else { own_low <= high } {
                        bounds.include(at, position);
                    }
                }
            }
            _ => {}
        }
    }
    bounds
}

/// If no logit moves by more than d, no logarithm of a result moves by more than 2d. A soft cap only shrinks a move.
fn softmaxed(op: Softmax, call: &Recipe, args: &[&Bounds]) -> Bounds {
    let (x, middles) = (args[0], args.iter().map(|arg| arg.middle()).collect::<Vec<_>>());
    let mut bounds = Bounds::at_corners(call, &middles.iter().collect::<Vec<_>>());
    let mut moves: Vec<_> = (0..x.len()).map(|at| x.radius(at) * op.scale.abs()).collect();
    if let Some(mask) = args.get(1) {
        // To hide an element or not is no small move.
        let weight = if call.inputs[1].dtype == DType::Bool { f64::INFINITY } else { 1.0 };
        for (own, at) in moves.iter_mut().zip(Offsets::broadcast(mask.shape(), x.shape())) {
            *own += if mask.is_exact(at) { 0.0 } else { weight * mask.radius(at) };
        }
    }
    for line in lines(x.shape(), |axis| axis == axis_of(x.shape(), op.axis)) {
        let reach = 2.0 * line.clone().map(|at| moves[at]).fold(0.0, f64::max);
        for at in line.filter(|_| reach > 0.0) {
            bounds.widen(at, if op.log { reach } else { bounds.size(at) * reach.exp_m1() });
        }
    }
    bounds
}

/// The result is linear in the weight and the bias, so their corners bound it.
fn normalised(op: Norm, weight: Option<&Bounds>, call: &Recipe, args: &[&Bounds]) -> Bounds {
    let (x, middle, last) = (args[0], args[0].middle(), args[0].shape().len() - 1);
    let (mut bounds, len) = (Bounds::at_corners(call, &[&[&middle], &args[1..]].concat()), x.shape()[last]);
    for line in lines(x.shape(), |axis| axis == last) {
        let unrest = unrest(x, line.clone(), len);
        if unrest == 0.0 {
            continue;
        }
        let mut row: Vec<_> = line.clone().map(|at| middle.ends(at).0).collect();
        let RowMeasure { scale, divisor, .. } = op.measure(&mut row);
        let (unrest, shift) = (unrest / scale, if op.centred { unrest / scale } else { 0.0 });
        let least = (divisor - unrest).max(0.0);
        for (feature, at) in line.enumerate() {
            let gain = weight.map_or(1.0, |weight| weight.size(feature)) + op.weight_offset.abs();
            let moved = x.radius(at) / scale + shift + row[feature].abs() / divisor * unrest;
            bounds.widen(at, gain * moved / least);
        }
    }
    bounds
}

impl<'a> Quantity<'a> {
    pub fn reduce(&self, op: &Reduce) -> Self {
        let library = op.dtype.iter().fold(op.with_options(), |library, &dtype| library.dtype(dtype));
        let bound = |call: &Recipe, x: &[&Bounds]| reduced(op, self.dtype, call, x[0]);
        Self::step(op.clone().of(self.input()), &[self], |x| x[0].reduce(library), bound)
    }

    /// A statistic of each row, which broadcasts along it.
    pub fn per_row(&self, reduction: Reduction) -> Self {
        self.reduce(&Reduce { keepdims: true, ..reduction.over(&[-1]) })
    }

    /// A reduction over all the axes but the last.
    pub fn over_rows(&self, reduction: Reduction) -> Self {
        self.reduce(&reduction.over(&(0..self.shape.len() as isize - 1).collect::<Vec<_>>()))
    }

    pub fn softmax(&self, op: Softmax, mask: Option<&Self>) -> Self {
        let args: Vec<_> = [self].into_iter().chain(mask).collect();
        Self::step(
            op.masked(self.input(), mask.map(Self::input)),
            &args,
            |x| match x {
                [x, mask] => x.softmax_with(op.in_library(), mask),
                _ => x[0].softmax(op.in_library()),
            },
            |call, args| softmaxed(op, call, args),
        )
    }

    pub fn norm(&self, op: Norm, weight: Option<&Self>, bias: Option<&Self>) -> Self {
        let args: Vec<_> = [self].into_iter().chain(weight).chain(bias).collect();
        Self::step(
            op.affine(self.input(), weight.map(Self::input), bias.map(Self::input)),
            &args,
            |x| {
                let (weight, bias) = (weight.map(Self::expr), bias.map(Self::expr));
                match op.centred {
                    true => x[0].layer_norm_with(
                        LayerNorm::new(op.eps).weight_offset(op.weight_offset),
                        weight,
                        bias,
                    ),
                    false => {
                        x[0].rms_norm_with(RmsNorm::new(op.eps).weight_offset(op.weight_offset), weight, bias)
                    }
                }
            },
            |call, args| normalised(op, weight.map(Self::bounds), call, args),
        )
    }
}
