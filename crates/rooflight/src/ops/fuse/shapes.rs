//! The shape of each op's result, and what it has to do with rows.

use super::term::{Op, Slice};
use crate::error::{Result, ensure};
use crate::layout::{Shape, axis_of, broadcasts, check_size};
use crate::ops::norm::check_per_feature;
use crate::ops::softmax::check_sinks;
use crate::ops::{check_floats, check_not_fp8};
use crate::{DType, MAX_RANK};

pub type Described<'a> = (DType, &'a [usize]);

/// Checks an op against its arguments, but for the dtypes of an elementwise one. It is no tensor or target.
pub fn of(op: &Op, arguments: &[Described<'_>], requested: Option<DType>) -> Result<Shape> {
    for &(dtype, _) in arguments.iter().skip(op.only_moves().into()) {
        check_not_fp8("an argument", dtype)?;
    }
    match (op, arguments) {
        (Op::Random(random, dtype, indices), _) => {
            let indices = (**indices).as_ref().map_err(Clone::clone)?;
            random.draw(*dtype, indices)?;
            joined(&[indices.shape()])
        }
        (Op::DigitRows(table), _) => joined(&[&table.shape()]),
        (&Op::Positions(count, _), _) => joined(&[&[count]]),
        (Op::Broadcast(shape), &[(_, x)]) => check_reaches("x", x, shape).and(joined(&[shape])),
        (&Op::Slice(Slice { axis, first, count, step }), &[(_, x)]) => {
            let axis = axis_of(x, axis)?;
            let last = first as i128 + (count as i128 - 1) * step as i128;
            let fits = if count == 0 {
                first <= x[axis]
            } else {
                first < x[axis] && (0..x[axis] as i128).contains(&last)
            };
            ensure!(
                fits && step != 0,
                Argument,
                "{count} entries from {first} on, {step} apart, do not lie on axis {axis} of shape {x:?}"
            );
            joined(&[&x[..axis], &[count], &x[axis + 1..]])
        }
        (Op::Refused(error), _) => Err(error.clone()),
        (Op::Apart(op), _) => op.shape(arguments),
        (Op::Gain(_), &[(_, x)]) => joined(&[&x[..x.len() - 1], &[1]]),
        (Op::Reduce(op), &[(dtype, x)]) => {
            let reducing = op.checked(x)?;
            op.result_dtype(dtype, reducing.count, requested).map(|_| reducing.shape)
        }
        (Op::Softmax(op), &[x, ref others @ ..]) => {
            let (mask, sinks) = op.mask_and_sinks(others);
            let (_, axis) = op.checked(x, mask)?;
            sinks.map_or(Ok(()), |sinks| check_sinks(sinks, x.1, axis)).and(joined(&[x.1]))
        }
        (&Op::Grouped(size), &[(_, [outer @ .., length])]) => joined(&[outer, &[length / size, size]]),
        (Op::Ungrouped, &[(_, [outer @ .., groups, size])]) => joined(&[outer, &[groups * size]]),
        (Op::Norm { numbers, weighted }, &[(dtype, x), ref affine @ ..]) => {
            numbers.checked(dtype, x)?;
            for (name, &(dtype, shape)) in ["weight", "bias"][usize::from(!weighted)..].iter().zip(affine) {
                check_per_feature(name, dtype, shape, x)?;
            }
            joined(&[x])
        }
        (&Op::Take { axis, along, .. }, &[(_, x), indices]) => taken(x, indices, axis_of(x, axis)?, along),
        (Op::Interp { .. }, &[(_, x), (knots, xp), (values, fp)]) => {
            check_floats("xp", knots).and(check_floats("fp", values))?;
            ensure!(
                matches!(xp, &[knots] if knots > 0),
                Argument,
                "xp has shape {xp:?}, expected one axis with at least one knot"
            );
            ensure!(fp == xp, Argument, "fp has shape {fp:?}, expected {xp:?} to match xp");
            joined(&[x])
        }
        (&Op::Unsqueeze(axis), &[(_, x)]) => {
            let (before, after) = x.split_at(new_axis(x, axis)?);
            joined(&[before, &[1], after])
        }
        (&Op::Squeeze(axis), &[(_, x)]) => {
            let axis = axis_of(x, axis)?;
            ensure!(x[axis] == 1, Argument, "axis {axis} of shape {x:?} has extent {}, expected 1", x[axis]);
            joined(&[&x[..axis], &x[axis + 1..]])
        }
        _ => {
            let mut shape = Shape::new();
            arguments.iter().try_for_each(|&(_, own)| broadcast("a tensor", own, &mut shape)).map(|()| shape)
        }
    }
}

/// Checks that the argument `name` broadcasts to `shape`.
pub fn check_reaches(name: &str, own: &[usize], shape: &[usize]) -> Result<()> {
    let mut pairs = own.iter().rev().zip(shape.iter().rev());
    let fits = own.len() <= shape.len() && pairs.all(|(&own, &extent)| own == 1 || own == extent);
    ensure!(fits, Argument, "{name} has shape {own:?}, which does not broadcast to {shape:?}");
    Ok(())
}

/// Where an axis goes that is added to `shape`.
pub fn new_axis(shape: &[usize], axis: isize) -> Result<usize> {
    let rank = shape.len() as isize + 1;
    ensure!((-rank..rank).contains(&axis), Argument, "a new axis {axis} is out of range for shape {shape:?}");
    Ok(axis.rem_euclid(rank) as usize)
}

fn joined(parts: &[&[usize]]) -> Result<Shape> {
    let rank: usize = parts.iter().map(|part| part.len()).sum();
    ensure!(rank <= MAX_RANK, Unsupported, "a shape of rank {rank} is past the limit of {MAX_RANK} axes");
    let shape: Shape = parts.iter().copied().flatten().copied().collect();
    check_size(&shape).map(|()| shape)
}

/// Widens `shape` to cover that of the argument `name`.
#[inline(always)]
fn broadcast(name: &str, own: &[usize], shape: &mut Shape) -> Result<()> {
    if shape.is_empty() || own.is_empty() {
        shape.extend(own.iter().copied());
        return Ok(());
    }
    broadcasts(name, own, shape)?;
    (shape.len()..own.len()).for_each(|_| shape.insert(0, 1));
    for (extent, &own) in shape.iter_mut().rev().zip(own.iter().rev()) {
        *extent = if *extent == 1 { own } else { *extent };
    }
    check_size(shape)
}

fn taken(x: &[usize], (dtype, indices): Described<'_>, axis: usize, along: bool) -> Result<Shape> {
    ensure!(dtype.is_integer(), DType, "indices is {dtype}, expected an integer dtype");
    let shape = if along {
        let rank = x.len();
        ensure!(
            indices.len() == rank,
            Argument,
            "indices has shape {indices:?}, expected {rank} axes as x {x:?} has"
        );
        let mut others = (0..rank).filter(|&other| other != axis);
        ensure!(
            others.all(|other| x[other] == indices[other] || x[other] == 1 || indices[other] == 1),
            Argument,
            "indices has shape {indices:?}, which does not broadcast with x {x:?} outside axis {axis}"
        );
        let mut shape = joined(&[&x[..axis], &[1], &x[axis + 1..]])?;
        broadcast("indices", indices, &mut shape).map(|()| shape)?
    } else {
        joined(&[&x[..axis], indices, &x[axis + 1..]])?
    };
    ensure!(
        x[axis] > 0 || shape.contains(&0),
        Argument,
        "x has shape {x:?}, with nothing to take along axis {axis}"
    );
    Ok(shape)
}

/// How a value lies beside the rows whose statistics it depends on. It only guides the choice of a pass.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum RowUse {
    /// It has a value for each row of this length, and no axis for the row.
    Dropped(usize),
    /// As above, with a last axis of extent 1.
    Kept(usize),
    /// Its last axis is several rows of this length, end to end.
    Joined(usize),
    /// Its last axis is the row.
    Whole,
}

impl RowUse {
    /// For a valid op with a result of this `shape`, from the `uses` of its arguments.
    pub fn of(
        op: &Op,
        arguments: &[Described<'_>],
        first_is_computed: bool,
        uses: impl Iterator<Item = Self>,
        shape: &[usize],
    ) -> Option<Self> {
        let x = arguments.first()?.1;
        let is_last = |shape: &[usize], axis| axis_of(shape, axis).is_ok_and(|axis| axis + 1 == shape.len());
        let own = match *op {
            _ if x.contains(&0) => return None,
            Op::Reduce(ref op) => {
                let length = *x.last().filter(|_| op.checked(x).is_ok_and(|own| own.is_of_rows(x.len())))?;
                if shape.len() == x.len() { Self::Kept(length) } else { Self::Dropped(length) }
            }
            Op::Apart(_) | Op::Slice(_) => return None,
            Op::Gain(_) => Self::Kept(x[x.len() - 1]),
            Op::Softmax(ref op) if op.checked(arguments[0], None).ok()?.1 + 1 < x.len() => return None,
            Op::Softmax(_) | Op::Norm { .. } | Op::Grouped(_) => Self::Whole,
            Op::Ungrouped => Self::Joined(x[x.len() - 1]),
            Op::Take { axis, along: true, .. }
                if first_is_computed && is_last(x, axis) && shape.ends_with(&[1]) =>
            {
                Self::Kept(x[x.len() - 1])
            }
            _ => match (op, uses.max()?) {
                (&Op::Unsqueeze(axis), Self::Dropped(length)) if is_last(shape, axis) => Self::Kept(length),
                (&Op::Squeeze(axis), Self::Kept(length)) if is_last(x, axis) => Self::Dropped(length),
                (_, Self::Joined(_)) if arguments.iter().all(|own| own.1.last() != shape.last()) => {
                    return None;
                }
                (_, same) => same,
            },
        };
        Some(if matches!(own, Self::Kept(_)) && !shape.ends_with(&[1]) { Self::Whole } else { own })
    }
}
