//! Simulations. A tile of paths, one to a lane, takes all its steps while its state and its draws stay in cache.

use std::ops::Range;

use arrayvec::ArrayVec;

use super::map::{Code, Cursor, Destination, Machine};
use super::room::Room;
use super::simd::Isa;
use super::tile::Patch;
use super::timeline::{Stretch, Timeline};
use super::tuning::STRIP_BYTES;
use super::workspace::Scratch;
use super::{mixing, moments, random};
use crate::error::{Result, error};
use crate::plan::{
    Distribution, FIRST_UNIFORM, IndexCheck, MAX_DRAWS, MAX_MIXED, MAX_NODES, MAX_RESULTS, MAX_STATE, Model,
    Origin, PathsPlan, PointDigits, X, Yield,
};
use crate::{Moments, Scalar};

/// One value of each path in a tile.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct PathStrip(#[expect(dead_code, reason = "it is used through pointers")] [u8; STRIP_BYTES]);

pub unsafe fn run(isa: Isa, plan: &PathsPlan) -> Result<Vec<Moments>> {
    let model = plan.model;
    let timeline = Timeline::new(model, FIRST_TIMED);
    let mut codes = [INIT, STEP, RESULTS].map(|part| {
        let values = [&model.init, &model.step, &model.results][part].iter().copied().zip(FIRST_RESULT..);
        let checks = model.checks[part].iter().map(|check| check.node).zip(FIRST_CHECK..);
        let stored = |(node, operand)| Destination::new(node, operand, model.dtype);
        let mut destinations: Vec<_> = values.chain(checks).map(stored).collect();
        destinations.sort_by_key(|own| own.node);
        let mut code = Code::default();
        code.compile(&model.program, &destinations, &|node| timeline.supplied(node));
        code
    });
    codes.iter_mut().for_each(|code| code.prepare_for(isa, plan.count));
    let width = codes.iter().map(Code::strip).min().expect("there are three");
    let traffic = (plan.count * (plan.steps.len() + 1)).saturating_mul(model.cost()) / 2;
    let none = || vec![Moments::default(); model.results.len()];
    let mut parts = super::parallel::in_parts(plan.count.div_ceil(width), traffic, |tiles, workspace| {
        let memory = Room::new(PathStrips::new(model, std::ptr::null_mut()).count * STRIP_BYTES);
        let rooms = codes.each_ref().map(|code| Room::new(code.room()));
        let mut tile = PathTile {
            isa,
            plan,
            machines: std::array::from_fn(|part| Machine::new(isa, &codes[part], rooms[part].address, width)),
            strips: PathStrips::new(model, memory.address.cast()),
            stretch: Stretch::new(isa, &timeline),
            draws: [std::ptr::null_mut(); _],
            paths: 0..0,
            scratch: workspace.scratch,
        };
        let mut moments = none();
        for number in tiles {
            tile.paths = number * width..plan.count.min((number + 1) * width);
            tile.simulate(&mut moments)?;
        }
        Ok(moments)
    });
    parts.try_fold(none(), |all, part: Result<_>| {
        Ok(all.iter().zip(&part?).map(|(all, part)| all.merge(part)).collect())
    })
}

/// The first strip of each kind.
struct PathStrips {
    state: *mut PathStrip,
    /// A step writes here, and the two then change places.
    next: *mut PathStrip,
    results: *mut PathStrip,
    /// For as many steps as a block has elements.
    normals: *mut PathStrip,
    uniforms: *mut PathStrip,
    mixed: *mut PathStrip,
    checks: *mut PathStrip,
    count: usize,
}

impl PathStrips {
    fn new(model: &Model, memory: *mut PathStrip) -> Self {
        let (mut count, state, steps) = (0, model.init.len(), model.per_block());
        let mut take = |strips: usize| {
            count += strips;
            memory.wrapping_add(count - strips)
        };
        let [state, next, results, normals, uniforms] =
            [state, state, model.results.len(), steps * model.normals, steps * model.uniforms].map(&mut take);
        let [mixed, checks] =
            [model.mixed_pitch(), model.checks.iter().map(Vec::len).fold(0, usize::max)].map(take);
        Self { state, next, results, normals, uniforms, mixed, checks, count }
    }
}

/// The operands before it are the inputs: the state, the step's index, the draws and the mixed normals.
const FIRST_RESULT: usize = X + MAX_STATE + 1 + MAX_DRAWS + MAX_MIXED;
const FIRST_CHECK: usize = FIRST_RESULT + MAX_STATE + MAX_RESULTS;
const FIRST_TIMED: usize = FIRST_CHECK + MAX_NODES;

const INIT: usize = 0;
const STEP: usize = 1;
const RESULTS: usize = 2;

struct PathTile<'a> {
    isa: Isa,
    plan: &'a PathsPlan<'a>,
    machines: [Machine<'a>; 3],
    strips: PathStrips,
    stretch: Stretch<'a>,
    /// Those of the step that is being taken, and then its mixed normals.
    draws: [*mut PathStrip; MAX_DRAWS + MAX_MIXED],
    paths: Range<usize>,
    scratch: Scratch,
}

impl PathTile<'_> {
    unsafe fn simulate(&mut self, moments: &mut [Moments]) -> Result<()> {
        let (plan, state) = (self.plan, self.plan.model.init.len());
        let carried = plan.carried.map(|carried| self.rows_of(carried, state, state));
        if let Some(carried) = carried.filter(|_| plan.steps.start > 0 || plan.model.has_starts) {
            self.patch(self.strips.state, state).assign(self.isa, carried);
        }
        if plan.steps.start == 0 {
            self.advance(INIT)?;
            self.trace(0)?;
        }
        for step in plan.steps.clone() {
            self.draw(step);
            self.advance(STEP)?;
            self.trace(step + 1)?;
        }
        if let Some(carried) = carried {
            carried.assign(self.isa, self.patch(self.strips.state, state));
        }
        match plan.yields {
            Yield::Values(origin) => self.store_results(origin, 1)?,
            Yield::Moments => {
                self.evaluate(RESULTS, self.strips.results)?;
                for (result, moments) in moments.iter_mut().enumerate() {
                    let values = self.patch(self.strips.results.add(result), 1).origin;
                    *moments = moments.merge(&moments::of_run(self.isa, values, self.paths.len()));
                }
            }
            Yield::Nothing | Yield::Trajectories { .. } => {}
        }
        Ok(())
    }

    /// Makes the inputs of a step, but for the state.
    unsafe fn draw(&mut self, step: usize) {
        let model = self.plan.model;
        self.stretch.move_to(step, self.plan.steps.end);
        match self.plan.points {
            Some(points) => self.draw_points(points.address.cast(), step),
            None => self.draw_streams(step),
        }
        if !model.mixed.is_empty() {
            let normals: ArrayVec<_, MAX_DRAWS> =
                self.draws[..model.normals].iter().map(|strip| strip.cast_const().cast()).collect();
            mixing::mix(self.isa, model, &normals, self.strips.mixed.cast(), self.paths.len());
            (0..model.mixed.len())
                .for_each(|row| self.draws[model.draws() + row] = self.strips.mixed.add(row));
        }
    }

    unsafe fn draw_points(&mut self, points: *const PointDigits, step: usize) {
        let model = self.plan.model;
        for draw in 0..model.draws() {
            let uniform = draw.checked_sub(model.normals);
            self.draws[draw] =
                uniform.map_or(self.strips.normals.add(draw), |own| self.strips.uniforms.add(own));
            let digits = &*points.add((step - self.plan.steps.start) * model.draws() + draw);
            let (paths, to, spare) = (self.paths.clone(), self.draws[draw].cast(), self.scratch.words());
            random::sobol::draw(self.isa, digits, paths, uniform.is_none(), model.dtype, to, spare);
        }
    }

    unsafe fn draw_streams(&mut self, step: usize) {
        let (model, strips) = (self.plan.model, &self.strips);
        let (per_block, mut drawn) = (model.per_block(), 0);
        for (distribution, count, first, to) in [
            (Distribution::Normal, model.normals, 0, strips.normals),
            (Distribution::Uniform { open: true }, model.uniforms, FIRST_UNIFORM, strips.uniforms),
        ] {
            for draw in 0..count {
                if step.is_multiple_of(per_block) {
                    let block = (first + (step * count) as u64) / per_block as u64 + draw as u64;
                    let streams = random::Streams {
                        seed: self.plan.seed,
                        first: self.plan.first + self.paths.start as u64,
                        count: self.paths.len(),
                    };
                    streams.draw(
                        self.isa,
                        distribution,
                        block,
                        self.patch(to.add(draw * per_block), per_block),
                        self.scratch.words().cast(),
                    );
                }
                self.draws[drawn] = to.add(step % per_block * count + draw);
                drawn += 1;
            }
        }
    }

    /// Replaces the state with what a part of the model gives.
    unsafe fn advance(&mut self, part: usize) -> Result<()> {
        self.evaluate(part, self.strips.next)?;
        std::mem::swap(&mut self.strips.state, &mut self.strips.next);
        Ok(())
    }

    /// Evaluates one part of the model on the state, into the strips from `to` on.
    unsafe fn evaluate(&self, part: usize, to: *mut PathStrip) -> Result<()> {
        let (machine, state) = (self.machines[part], self.plan.model.init.len());
        for &port in &machine.code.ports {
            let strip = match usize::from(port.operand) {
                timed @ FIRST_TIMED.. => {
                    machine.bind(port, self.stretch.cursor(timed, port.dtype));
                    continue;
                }
                check @ FIRST_CHECK.. => self.strips.checks.add(check - FIRST_CHECK),
                result @ FIRST_RESULT.. => to.add(result - FIRST_RESULT),
                input if input - X < state => self.strips.state.add(input - X),
                input => self.draws[input - X - state - 1],
            };
            machine.bind(port, Cursor { address: strip.cast(), pitch: 0, step: port.dtype.size() });
        }
        machine.evaluate(0..1, 0..self.paths.len(), &[]);
        for (number, &IndexCheck { extent, .. }) in self.plan.model.checks[part].iter().enumerate() {
            let Some((lane, index)) = self.first_nonzero(self.strips.checks.add(number)) else { continue };
            let path = self.plan.first + (self.paths.start + lane) as u64;
            return Err(error!(
                Argument,
                "take: index {index} of path {path} is not one of {extent} entries"
            ));
        }
        Ok(())
    }

    unsafe fn first_nonzero(&self, strip: *mut PathStrip) -> Option<(usize, f64)> {
        let dtype = self.plan.model.dtype;
        let bytes = std::slice::from_raw_parts(strip.cast::<u8>(), self.paths.len() * dtype.size());
        if bytes.iter().fold(0, |bits, byte| bits | byte) == 0 {
            return None;
        }
        let values = bytes.chunks(dtype.size()).map(|value| Scalar::from_bytes(value, dtype).to_f64());
        values.enumerate().find(|&(_, value)| value != 0.0)
    }

    unsafe fn trace(&mut self, time: usize) -> Result<()> {
        if let Yield::Trajectories { origin, times } = self.plan.yields {
            self.store_results(origin.offset((time * self.plan.model.results.len()) as isize), times)?;
        }
        Ok(())
    }

    unsafe fn store_results(&mut self, origin: Origin, times: usize) -> Result<()> {
        let count = self.plan.model.results.len();
        self.evaluate(RESULTS, self.strips.results)?;
        self.rows_of(origin, count, times * count).assign(self.isa, self.patch(self.strips.results, count));
        Ok(())
    }

    /// `count` strips, as rows.
    fn patch(&self, first: *mut PathStrip, count: usize) -> Patch {
        let dtype = self.plan.model.dtype;
        Patch::new(
            Origin { address: first.cast(), dtype },
            [count, self.paths.len()],
            [(STRIP_BYTES / dtype.size()) as isize, 1],
        )
    }

    /// The same of a tensor in which `count` values of each path lie `pitch` apart from the next path's.
    fn rows_of(&self, origin: Origin, count: usize, pitch: usize) -> Patch {
        Patch::new(
            origin.offset((self.paths.start * pitch) as isize),
            [count, self.paths.len()],
            [1, pitch as isize],
        )
    }
}
