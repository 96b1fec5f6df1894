//! Cuts an expression into passes, and runs them.
//!
//! All are planned before any runs. The main pass is the first to write to an output, and only copies follow it. So an
//! error leaves the outputs untouched, and every pass sees them as they were.

use std::cmp::Reverse;

use arrayvec::ArrayVec;
use smallvec::SmallVec;

use super::lowering::{Obstacle, Typed};
use super::pass::{Ending, Pass};
use super::pieces::{Pieces, Watcher};
use super::planner::Planner;
use super::survey::{Survey, TermId};
use super::term::{Indices, Op};
use crate::backend::Place;
use crate::error::{Result, ensure, error};
use crate::layout::axis_of;
use crate::ops::map::Expression;
use crate::ops::reduce::Reduce;
use crate::ops::{Call, check_floats};
use crate::plan::{MAX_OUTPUTS, Origin};
use crate::view::Region;
use crate::{DType, Layout, Moments, Scalar, Tensor};

const OUTS: [&str; MAX_OUTPUTS] =
    ["out[0]", "out[1]", "out[2]", "out[3]", "out[4]", "out[5]", "out[6]", "out[7]"];

/// What must come before the main pass.
enum Preparation {
    Store(Box<Pass>, Region),
    /// With the least and the greatest index of this take.
    CheckIndices(TermId, Box<[Region; 2]>),
}

pub struct Schedule<'s> {
    planner: Planner<'s>,
    pieces: Pieces<'s>,
    only_checks: bool,
    preparations: Vec<Preparation>,
    temporaries: Vec<Tensor>,
}

impl<'s> Schedule<'s> {
    pub fn new(call: &Call<'s>, survey: &'s Survey<'s>, watcher: Option<Watcher<'s>>) -> Result<Self> {
        survey.roots.iter().try_for_each(|&root| survey.check_has_array(root))?;
        let planner =
            Planner { survey, stored: Default::default(), most_operands: call.backend().most_operands() };
        let (device, only_checks) = (call.device, call.only_checks());
        let mut schedule = Self {
            planner,
            pieces: Pieces { device, watcher },
            only_checks,
            preparations: Vec::new(),
            temporaries: Vec::new(),
        };
        if device.place() == Place::Host && !only_checks {
            let takes = (0..survey.terms.len())
                .filter(|&id| matches!(survey[id].op, Op::Take { indices: Indices::Unchecked, .. }));
            takes.into_iter().try_for_each(|take| schedule.check_indices(take))?;
        }
        Ok(schedule)
    }

    /// Computes the roots into the call's outputs.
    pub fn store(mut self, call: &mut Call<'_>) -> Result<()> {
        let survey = self.planner.survey;
        let typed = |(number, &id): (usize, &TermId)| {
            (id, survey[id].typing.or(call.given().get(number).map(|out| out.dtype())))
        };
        let results: ArrayVec<Typed, MAX_OUTPUTS> = survey.roots.iter().enumerate().map(typed).collect();
        let (members, mut main) = self.main_pass(&results)?;
        for number in (0..results.len()).filter(|number| !members.contains(number)) {
            self.settle(|planner| {
                let is_stored = planner.stored.contains_key(&results[number]);
                if is_stored { Ok(()) } else { Err(Obstacle::Unstored(results[number])) }
            })?;
        }

        let may_stop = matches!(main.ending, Ending::Reduce(_)) && self.pieces.are_several(&main.values);
        let (mut outs, mut copies) = (SmallVec::<[_; 2]>::new(), Vec::new());
        outs.resize(members.len(), None);
        for (number, typed @ &(id, dtype)) in results.iter().enumerate() {
            let name = if results.len() == 1 { "out" } else { OUTS[number] };
            let Some(out) = call.named_output(name, dtype, &survey[id].shape)? else { continue };
            match members.iter().position(|&member| member == number) {
                Some(place) if !may_stop && !main.could_spoil(place, out) && !survey.may_slice(out) => {
                    outs[place] = Some(*out)
                }
                Some(place) => copies.push((*outs[place].insert(self.temporary(dtype, out.shape())?), out)),
                None => copies.push((self.planner.stored[typed], out)),
            }
        }
        if self.only_checks {
            return Ok(());
        }
        self.prepare()?;
        if let Some(outs) = outs.into_iter().collect::<Option<SmallVec<[_; 2]>>>() {
            main.run(self.pieces, &outs)?;
        }
        copies.iter().try_for_each(|(from, to)| Expression::copy(call.backend(), from, to))
    }

    /// Of each root.
    pub fn moments(mut self) -> Result<Vec<Moments>> {
        let roots = &self.planner.survey.roots;
        let lowered = |&root: &TermId| {
            let values = self.settle(|planner| planner.values(root))?;
            check_floats("x", values.program.dtype()).map(|()| values)
        };
        let mut all = roots.iter().map(lowered).collect::<Result<Vec<_>>>()?;
        self.prepare()?;
        all.iter_mut().map(|values| self.pieces.moments(values)).collect()
    }

    /// The pass of the largest result and of all that can join it, with their numbers.
    fn main_pass(&mut self, results: &[Typed]) -> Result<(ArrayVec<usize, MAX_OUTPUTS>, Pass)> {
        self.settle(|planner| {
            let mut members: ArrayVec<usize, MAX_OUTPUTS> = (0..results.len()).collect();
            if results.len() > 1 {
                members.sort_by_key(|&number| {
                    Reverse(
                        planner
                            .home(results[number])
                            .map(|home| (home.shape.len(), home.shape.iter().product::<usize>())),
                    )
                });
                let (first, home) = (members[0], planner.home(results[members[0]]));
                members.retain(|&mut number| {
                    number == first
                        || home.as_ref().is_some_and(|home| planner.per(results[number], home).is_some())
                });
            }
            loop {
                let typed: ArrayVec<_, MAX_OUTPUTS> = members.iter().map(|&number| results[number]).collect();
                match planner.pass(&typed) {
                    Err(Obstacle::Crowded(_)) if members.len() > 1 => _ = members.pop(),
                    pass => return pass.map(|pass| (members, pass)),
                }
            }
        })
    }

    /// Adds passes that store what stands in the way of `attempt`, until it succeeds.
    fn settle<T>(&mut self, attempt: impl Fn(&Planner<'s>) -> Result<T, Obstacle>) -> Result<T> {
        let mut unstored: Vec<Typed> = Vec::new();
        loop {
            let obstacle = match unstored.last() {
                None => match attempt(&self.planner) {
                    Ok(done) => return Ok(done),
                    Err(obstacle) => obstacle,
                },
                Some(&typed @ (id, dtype)) => match self.planner.pass(&[typed]) {
                    Ok(pass) => {
                        let out = self.stored_by(pass, dtype, &self.planner.survey[id].shape)?;
                        self.planner.stored.insert(typed, out);
                        unstored.pop();
                        continue;
                    }
                    Err(obstacle) => obstacle,
                },
            };
            match obstacle {
                Obstacle::Unstored(typed) | Obstacle::Crowded(Some(typed)) => unstored.push(typed),
                Obstacle::Crowded(None) => {
                    let (device, most) = (self.pieces.device, self.planner.most_operands);
                    return Err(error!(
                        Unsupported,
                        "one op needs more than the {most} arrays that {device} can bind"
                    ));
                }
                Obstacle::Invalid(error) => return Err(error),
            }
        }
    }

    fn stored_by(&mut self, pass: Pass, dtype: DType, shape: &[usize]) -> Result<Region> {
        let out = self.temporary(dtype, shape)?;
        if !out.layout.is_empty() {
            self.preparations.push(Preparation::Store(Box::new(pass), out));
        }
        Ok(out)
    }

    /// It does not round a half.
    fn temporary(&mut self, dtype: DType, shape: &[usize]) -> Result<Region> {
        if self.only_checks {
            let origin = Origin::nowhere(dtype.compute());
            return Ok(Region {
                place: self.pieces.device.place(),
                origin,
                layout: Layout::contiguous(shape)?,
            });
        }
        // SAFETY: a pass fills it before any reads it.
        self.temporaries.push(unsafe { Tensor::uninit(self.pieces.device, dtype.compute(), shape)? });
        Ok(*self.temporaries[self.temporaries.len() - 1].region())
    }

    fn check_indices(&mut self, take: TermId) -> Result<()> {
        let survey = self.planner.survey;
        let indices = survey[take].arguments[1];
        let dtype = survey[indices].typing.or(None);
        if survey[take].shape.contains(&0) {
            return Ok(());
        }
        let mut end = |op: Reduce| {
            let pass = self.settle(|planner| match survey[indices].has_array {
                true => Ok(Pass { values: planner.values(indices)?, ending: Ending::Reduce(op.clone()) }),
                false => planner.pass(&[(indices, dtype)]),
            })?;
            self.stored_by(pass, dtype, if survey[indices].has_array { &[] } else { &survey[indices].shape })
        };
        let ends = [end(Reduce::min())?, end(Reduce::max())?];
        self.preparations.push(Preparation::CheckIndices(take, Box::new(ends)));
        Ok(())
    }

    fn prepare(&mut self) -> Result<()> {
        let survey = self.planner.survey;
        self.preparations.iter_mut().try_for_each(|preparation| match preparation {
            Preparation::Store(pass, out) => pass.run(self.pieces, &[*out]),
            Preparation::CheckIndices(take, ends) => {
                let Op::Take { axis, .. } = *survey[*take].op else { unreachable!("it is a take") };
                let x = &survey[survey[*take].arguments[0]].shape;
                // SAFETY: the passes before have stored an integer in each, on the host.
                let mut indices = ends.iter().map(|end| unsafe { integer_at(end.origin) });
                indices
                    .try_for_each(|index| check_index(index, x, axis))
                    .map_err(|error| survey.blame(survey[*take].op, error))
            }
        })
    }
}

fn check_index(index: i128, x: &[usize], axis: isize) -> Result<()> {
    let axis = axis_of(x, axis)?;
    let extent = x[axis] as i128;
    ensure!(
        (-extent..extent).contains(&index),
        Argument,
        "index {index} is out of range for axis {axis} of x {x:?}"
    );
    Ok(())
}

/// # Safety
/// It is one, in the host's memory.
unsafe fn integer_at(Origin { address, dtype }: Origin) -> i128 {
    // SAFETY: the caller's condition.
    let bytes = unsafe { std::slice::from_raw_parts(address.cast(), dtype.size()) };
    Scalar::from_bytes(bytes, dtype).to_integer().expect("an index is an integer")
}
