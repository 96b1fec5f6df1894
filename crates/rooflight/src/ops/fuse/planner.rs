//! Chooses the pass that computes some results.
//!
//! Any choice is right, since what does not fit a pass is stored by an earlier one. A good choice stores nothing.

use arrayvec::ArrayVec;
use foldhash::HashMap;

use super::frame::{Extents, Frame};
use super::lowering::{Lowering, Obstacle, Typed};
use super::pass::{Ending, Pass, Written};
use super::shapes::RowUse;
use super::survey::{Survey, TermId};
use super::term::Op;
use crate::ops::map::Expression;
use crate::plan::{MAX_INPUTS, Per};
use crate::view::Region;
use crate::{MAX_RANK, View};

pub struct Planner<'s> {
    pub survey: &'s Survey<'s>,
    /// By the passes so far.
    pub stored: HashMap<Typed, Region>,
    pub most_operands: usize,
}

impl Planner<'_> {
    fn lowering<'l>(&'l self, extents: &'l Extents, outputs: usize) -> Lowering<'l> {
        let most_inputs = MAX_INPUTS.min(self.most_operands.saturating_sub(outputs)).max(1);
        Lowering::new(self.survey, &self.stored, extents, most_inputs)
    }

    /// The program of a term that needs no rows, for a reduction to read.
    pub fn values(&self, id: TermId) -> Result<Box<Expression>, Obstacle> {
        let term = &self.survey[id];
        let (extents, typed) = (Extents { shape: term.shape.clone(), row: None }, (id, term.typing.or(None)));
        let mut lowering = self.lowering(&extents, 1);
        match lowering.lower(typed, Frame::leading(&term.shape)) {
            Err(Obstacle::Crowded(None)) if !term.arguments.is_empty() => Err(Obstacle::Unstored(typed)),
            lowered => lowered.map(|_| lowering.expression),
        }
    }

    /// If it is a sum of floats over all the rows of a term: that term, and whether it is their mean.
    fn column_sum(&self, typed @ (id, dtype): Typed) -> Option<(TermId, bool)> {
        let Op::Reduce(op) = self.survey[id].op else { return None };
        let x = self.survey[id].arguments[0];
        let shape = &self.survey[x].shape;
        let fits = dtype.is_float()
            && !shape.contains(&0)
            && !self.survey[x].is_long
            && !self.stored.contains_key(&typed);
        Some((
            x,
            op.sums()
                .filter(|_| fits && op.checked(shape).is_ok_and(|own| own.is_of_columns(shape.len())))?,
        ))
    }

    /// Those of the pass that suits it best, unless only a reduction or its own op can compute it.
    pub fn home(&self, typed @ (id, _): Typed) -> Option<Extents> {
        let term = &self.survey[id];
        let mut shape = term.shape.clone();
        match (term.op, term.row_use) {
            _ if self.stored.contains_key(&typed) => {}
            (Op::Apart(_), _) => return None,
            (Op::Reduce(_), None) => shape = self.survey[self.column_sum(typed)?.0].shape.clone(),
            (Op::Softmax(op), None) => {
                let row =
                    op.checked(self.survey.described(term.arguments[0]), None).ok().map(|(_, axis)| axis);
                return Some(Extents { shape, row });
            }
            (_, Some(RowUse::Kept(length))) => *shape.last_mut()? = length,
            (_, Some(RowUse::Dropped(length))) if shape.len() < MAX_RANK => shape.push(length),
            (_, Some(RowUse::Joined(length))) if shape.len() < MAX_RANK => {
                if let Some(whole) =
                    shape.last_mut().filter(|whole| **whole > length && **whole % length == 0)
                {
                    *whole /= length;
                    shape.push(length);
                }
            }
            _ => {}
        }
        Some(Extents::of_rows(shape))
    }

    /// What a pass over `extents` would store for it, if it can.
    pub fn per(&self, typed: Typed, Extents { shape, row }: &Extents) -> Option<Per> {
        let own = &self.survey[typed.0].shape;
        let rows = shape.split_last().filter(|&(&length, outer)| *row == Some(outer.len()) && length > 0);
        match (self.column_sum(typed), rows) {
            (Some((x, mean)), Some(_)) if self.survey[x].shape == *shape => Some(Per::Column { mean }),
            _ if own == shape => Some(Per::Element),
            (_, Some((&length, outer))) if own[..] == *outer || own.split_last() == Some((&1, outer)) => {
                Some(if length == 1 { Per::Element } else { Per::Row })
            }
            (_, Some(_)) if joins_rows(own, shape) => Some(Per::Element),
            _ => None,
        }
    }

    /// The memory that has a term's values.
    fn region(&self, id: TermId) -> Result<Region, Obstacle> {
        let (term, typed) = (&self.survey[id], (id, self.survey[id].typing.or(None)));
        match (self.stored.get(&typed).or(term.region), term.op) {
            (Some(region), _) => Ok(*region),
            (_, Op::Broadcast(shape)) => Ok(View::of(self.region(term.arguments[0])?).broadcast_to(shape)?.0),
            (_, Op::Slice(slice)) => Ok(slice.of(&self.region(term.arguments[0])?)?),
            _ => Err(Obstacle::Unstored(typed)),
        }
    }

    /// For results that all have a place in the first one's home.
    pub fn pass(&self, results: &[Typed]) -> Result<Pass, Obstacle> {
        let (first, home) = (&self.survey[results[0].0], self.home(results[0]));
        if let Op::DigitRows(table) = first.op {
            return Ok(Pass { values: Box::default(), ending: Ending::Upload(table.clone()) });
        }
        if let (Op::Apart(op), None) = (first.op, &home) {
            let arguments = first.arguments.iter().map(|&id| self.region(id)).collect::<Result<_, _>>()?;
            return Ok(Pass { values: Box::default(), ending: Ending::Apart(op.clone(), arguments) });
        }
        if let (Op::Reduce(op), [only]) = (first.op, results)
            && !self.stored.contains_key(only)
            && (home.is_none() || self.survey[first.arguments[0]].row_use.is_none())
        {
            return Ok(Pass {
                values: self.values(first.arguments[0])?,
                ending: Ending::Reduce((**op).clone()),
            });
        }
        let extents = home.expect("nothing joins a result that has none");
        let (mut lowering, mut written) = (self.lowering(&extents, results.len()), ArrayVec::new());
        for &typed in results {
            let (per, shape) =
                (self.per(typed, &extents).expect("it has a place"), &self.survey[typed.0].shape);
            written.push(match self.column_sum(typed).filter(|_| matches!(per, Per::Column { .. })) {
                Some((x, _)) => {
                    let node = lowering
                        .lower((x, self.survey[x].typing.or(None)), Frame::leading(&extents.shape))?;
                    Written { node, per, frame: Frame::of(shape, |_| extents.row) }
                }
                None => {
                    let frame = match joins_rows(shape, &extents.shape) {
                        true => {
                            Frame::leading(&extents.shape).ungrouped(shape).expect("both axes have several")
                        }
                        false => Frame::leading(shape),
                    };
                    Written { node: lowering.lower(typed, frame)?, per, frame }
                }
            });
        }
        let ending = Ending::Stores { written, row: extents.row, per_row: lowering.per_row };
        Ok(Pass { values: lowering.expression, ending })
    }
}

/// Whether the last axis of `shape` is the last two of a pass, as one.
fn joins_rows(shape: &[usize], pass: &[usize]) -> bool {
    matches!(pass, [outer @ .., groups @ (2..), size @ (2..)] if shape.split_last() == Some((&(groups * size), outer)))
}
