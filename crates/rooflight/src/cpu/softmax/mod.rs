//! Softmax.
//!
//! Each tile is exponentiated against its own maximum, the tiles' sums are merged, and each is then rescaled as it
//! is written. The exponentials wait in the output if it is of their type, or else in cache if they fit. If not they
//! are computed again, to the same bits.

mod kernels;

use std::ops::Range;

use kernels::{Filter, FromGaps, LogitTile};

use super::folds::exponentials::{self, MAXIMUM, TOTAL, convert_pair, exponentiate};
use super::host::Cpu;
use super::simd::{Format, Isa, Real, TileShape, vectorize, vectorize_widely, with_format};
use super::streaming::Stores;
use super::summarize::Summarize;
use super::summary::Summary;
use super::tile::{Patch, Tile, TileBuffer, convert};
use super::tiling::{Block, Bundle, Tiling, is_lone_row};
use super::tuning::{CACHE_LINE, HELD_BYTES, ROW_STEP, STRETCH, TileLimits};
use super::workspace::{Scratch, Workspace};
use super::{bricks, reorder};
use crate::DType;
use crate::plan::{Lines, OUT, Origin, SoftmaxPlan, Walk, X};

/// Softmax takes about as long as moving this many bytes an element.
const COST: usize = 8;
/// The fields of a tile's summary that hold where each causal line's keys start and end.
const SHOWN: [usize; 2] = [2, 3];

pub unsafe fn run(cpu: &Cpu, plan: &SoftmaxPlan) {
    let is_plain = plan.mask.is_none() && plan.causal.is_none() && plan.softcap.is_none();
    if is_plain
        && plan.gain() == 1.0
        && plan.out.dtype == plan.x.dtype
        && is_lone_row(&plan.lines, &[OUT, X], TileLimits::EXPONENTIALS)
    {
        return Workspace::with(|Workspace { scratch }| {
            with_format!(plan.x.dtype, |F| vectorize_widely!(cpu.isa, <F as Format>::Lane, |zeros| {
                kernels::lone_row::<F, _, _>(zeros, plan, scratch)
            }))
        });
    }
    let Lines { outer, line } = &plan.lines;
    let has_only_x = plan.mask.is_none() && plan.causal.is_none();
    if has_only_x && let Some(lines) = reorder::into_output(cpu, plan.out, plan.x, &plan.lines) {
        return run(cpu, &SoftmaxPlan { x: plan.out, lines, ..*plan });
    }
    if has_only_x && bricks::suit_lines(outer, line, plan.x.dtype, line.extent) {
        return bricks::for_each_of_lines(
            cpu.isa,
            (outer, line),
            (plan.out, line.extent),
            &[plan.x],
            COST,
            &|lines, origins| {
                tiled(cpu.isa, &SoftmaxPlan { out: origins[OUT], x: origins[X], lines, ..*plan }, false)
            },
        );
    }
    // The last pass reads from cache, but a vector of halves is only part of a line.
    let stores = if plan.out.dtype.size() > 2 { Stores::InBursts } else { Stores::AmidLoads };
    cpu.writing(stores, plan.out, plan.lines.count(), &[plan.x], |streams| tiled(cpu.isa, plan, streams));
}

#[inline(never)]
unsafe fn tiled(isa: Isa, plan: &SoftmaxPlan, streams: bool) {
    let tiling = &Tiling::of_lines(&plan.lines.outer, &plan.lines.line, TileLimits::EXPONENTIALS);
    let dtype = plan.x.dtype.compute();
    let outcome = FromGaps { log: plan.log, gain: plan.gain() };
    let step = if tiling.walk == Walk::Rows { tiling.along } else { tiling.across }.strides[OUT];
    let in_output = plan.out.dtype == dtype && step == 1 && tiling.runs() > 1;
    let per_line = if in_output { 1 } else { 1 + tiling.run };
    let slot = (tiling.width * per_line * dtype.size()).next_multiple_of(CACHE_LINE);
    tiling.for_each_bundle(tiling.runs(), tiling.traffic(COST), &|bundles, crew| {
        let worth_allocating = crew.tiles > 1 && tiling.traffic(1) > STRETCH;
        let holds = worth_allocating && (in_output || !crew.shared) && crew.tiles * slot <= HELD_BYTES;
        let mut memory = Vec::<u8>::with_capacity(if holds { crew.tiles * slot + CACHE_LINE } else { 0 });
        let address = memory.as_mut_ptr().map_addr(|address| address.next_multiple_of(CACHE_LINE));
        let held = holds.then_some(Tile { pitch: slot as isize, ..Tile::packed(address, dtype, 0) });
        let in_output = holds && in_output;
        Workspace::with(|workspace| {
            for bundle in bundles.map(|number| tiling.bundle(number)) {
                let job = SoftmaxJob {
                    isa,
                    plan,
                    outcome,
                    tiling,
                    bundle,
                    dtype,
                    held,
                    in_output,
                    streams: streams && !in_output,
                };
                if crew.tiles == 1 {
                    job.whole(workspace.scratch);
                } else {
                    let totals = crew.summarize(&job, bundle.lines, workspace);
                    crew.for_each(workspace, &|runs, scratch| {
                        let finish = |run| job.finish(run, totals, scratch);
                        // The last that were written are the likeliest to be in cache.
                        if job.in_output { runs.rev().for_each(finish) } else { runs.for_each(finish) }
                    });
                }
            }
        });
    });
}

/// One bundle.
struct SoftmaxJob<'a> {
    isa: Isa,
    plan: &'a SoftmaxPlan,
    outcome: FromGaps,
    tiling: &'a Tiling<'a, 4>,
    bundle: Bundle<4>,
    dtype: DType,
    /// A row for each tile, with its exponentials, unless they are in the output, and then its maxima.
    held: Option<Tile>,
    in_output: bool,
    streams: bool,
}

impl SoftmaxJob<'_> {
    /// The keys that a causal line shows, which may be none.
    fn keys(&self, line: usize, within: &Range<usize>) -> Range<usize> {
        let Some(causal) = self.plan.causal else { return within.clone() };
        let query = self.bundle.offsets[SoftmaxPlan::QUERY]
            + line as isize * self.tiling.across.strides[SoftmaxPlan::QUERY];
        let clamp = |key: isize| key.clamp(within.start as isize, within.end as isize) as usize;
        clamp(query + causal.first_end - causal.window as isize)..clamp(query + causal.first_end)
    }

    /// The part of a run that some line shows. It is cut only where that leaves every element in the same lane.
    fn shown(&self, run: usize) -> Range<usize> {
        let span = self.tiling.span(run);
        if self.plan.causal.is_none() || self.tiling.walk == Walk::Columns {
            return span;
        }
        let (first, last) = (self.keys(0, &span), self.keys(self.bundle.lines - 1, &span));
        let start = (first.start - span.start) / ROW_STEP * ROW_STEP;
        let end = (last.end - span.start).next_multiple_of(ROW_STEP).min(span.len());
        if first.start == last.end { span.start..span.start } else { span.start + start..span.start + end }
    }

    /// Where the values of a run's shown part go.
    fn values(&self, run: usize, block: &Block<4>, scratch: Scratch) -> Tile {
        if self.in_output {
            return block.patch(self.plan.out, OUT).tile();
        }
        let (TileShape { rows, columns, .. }, size) = (block.shape, self.dtype.size());
        if let Some(held) = self.held {
            return Tile::packed(held.row(run), self.dtype, columns);
        }
        // Each row starts a cache line if there is room, or its loads would wait for the last store to the row before.
        let padded = columns.next_multiple_of(CACHE_LINE / size);
        let fits = rows * padded * size <= size_of::<TileBuffer>();
        Tile::packed(scratch.values(), self.dtype, if fits { padded } else { columns })
    }

    fn held_maxima(&self, run: usize) -> Option<Origin> {
        let maxima = |held: Tile| Origin { address: held.row(run), dtype: self.dtype };
        let values = if self.in_output { 0 } else { self.tiling.width * self.tiling.run };
        self.held.map(|held| maxima(held).offset(values as isize))
    }

    /// Leaves a run's exponentials, or for the logarithm its logits, in its values. Returns its summary.
    unsafe fn evaluate(&self, run: usize, needs_totals: bool, scratch: Scratch) -> Summary {
        let Self { isa, plan, dtype, outcome: FromGaps { gain, .. }, .. } = *self;
        let (span, own) = (self.shown(run), Summary::new(scratch.per_line(), self.bundle.lines));
        if span.is_empty() {
            with_format!(dtype, [F32: f32, F64: f64], |T| for line in 0..own.lines() {
                (*own.field::<T>(MAXIMUM).add(line), *own.field::<T>(TOTAL).add(line)) = (T::NEG_INFINITY, 0.0);
            });
            return own;
        }
        let block = self.tiling.block(&self.bundle, span.clone());
        let (shape, x, values) = (block.shape, block.patch(plan.x, X), self.values(run, &block, scratch));
        let mut logits = LogitTile {
            shape,
            from: x.read(isa, plan.x.dtype, scratch.input()),
            to: values,
            scale: plan.scale / gain,
            mask_scale: 1.0 / gain,
        };
        if let Some(cap) = plan.softcap {
            logits = logits.capped(isa, cap);
        }
        let mask = plan.mask.map(|mask| {
            let read_as = if mask.dtype == logits.from.dtype { mask.dtype } else { dtype };
            (block.patch(mask, SoftmaxPlan::MASK).read(isa, read_as, scratch.second_input()), mask.dtype)
        });
        let shown = plan.causal.map(|_| self.bounds(&span, own));
        logits.store(isa, Filter { mask, shown }, own);
        if needs_totals {
            let discarded = Tile::packed(scratch.input(), dtype, 0);
            // Each of the two operands is fetched during a pass of its own, which keeps memory busy for longer.
            let next = if self.in_output {
                self.after(run, block.patch(plan.out, OUT), OUT)
            } else {
                self.after(run, x, X)
            };
            let wanted = next.footprint().unwrap_or(values);
            exponentiate(isa, shape, values, own, gain, if plan.log { discarded } else { values }, wanted);
        }
        own
    }

    /// Writes where each line's keys start and end in `span`, and returns those two arrays.
    unsafe fn bounds(&self, span: &Range<usize>, own: Summary) -> [*const u8; 2] {
        with_format!(self.dtype, [F32: f32, F64: f64], |T| for line in 0..own.lines() {
            let keys = self.keys(line, span);
            for (field, key) in SHOWN.into_iter().zip([keys.start, keys.end]) {
                *own.field::<T>(field).add(line) = T::of((key - span.start) as f64);
            }
        });
        SHOWN.map(|field| own.field::<u8>(field).cast_const())
    }

    /// The part of an operand that is likely to come after `patch`, which is of this run.
    fn after(&self, run: usize, patch: Patch, operand: usize) -> Patch {
        let Tiling { across, along, width, .. } = self.tiling;
        let (start, end) = (self.tiling.span(run).start as isize, self.tiling.span(run).end);
        let step = if end < along.extent && !self.shown(run + 1).is_empty() {
            self.tiling.run as isize * along.strides[operand]
        } else {
            *width as isize * across.strides[operand] - start * along.strides[operand]
        };
        Patch { origin: patch.origin.offset(step), ..patch }
    }

    /// Lines that fit one tile need no merging, and stay in the compute type throughout.
    unsafe fn whole(&self, scratch: Scratch) {
        let own = self.evaluate(0, true, scratch);
        kernels::factors(self.isa, self.dtype, self.outcome, own, None);
        self.write(0, own, scratch);
    }

    unsafe fn finish(&self, run: usize, totals: Summary, scratch: Scratch) {
        let Self { isa, dtype, .. } = *self;
        let maxima = self
            .held_maxima(run)
            .unwrap_or_else(|| self.evaluate(run, !self.plan.log, scratch).origin(MAXIMUM, dtype));
        let [wide, factors] =
            [scratch.more_per_line(), scratch.per_line()].map(|buffer| Summary::new(buffer, totals.lines()));
        wide.copy_from(totals);
        convert(isa, maxima, wide.origin(MAXIMUM, DType::F64), totals.lines());
        kernels::factors(isa, DType::F64, self.outcome, wide, Some(totals));
        convert_pair(isa, (wide, DType::F64), (factors, dtype));
        self.write(run, factors, scratch);
    }

    /// Writes a run: its shown part from its values, and either side of that as hidden.
    unsafe fn write(&self, run: usize, factors: Summary, scratch: Scratch) {
        let (span, shown) = (self.tiling.span(run), self.shown(run));
        for (part, is_shown) in
            [(span.start..shown.start, false), (shown.clone(), true), (shown.end..span.end, false)]
        {
            if !part.is_empty() {
                let block = self.tiling.block(&self.bundle, part);
                let out = block.patch(self.plan.out, OUT);
                let (from, to) = (
                    is_shown.then(|| self.values(run, &block, scratch)),
                    out.room(out.origin.dtype, scratch.output(), self.streams),
                );
                kernels::rescale(self.isa, block.shape, from, to, self.outcome, factors);
                out.write(self.isa, to);
            }
        }
    }
}

impl Summarize for SoftmaxJob<'_> {
    unsafe fn describe(&self, run: usize, into: Summary, scratch: Scratch) {
        let own = self.evaluate(run, true, scratch);
        if let Some(maxima) = self.held_maxima(run) {
            convert(self.isa, own.origin(MAXIMUM, self.dtype), maxima, own.lines());
        }
        convert_pair(self.isa, (own, self.dtype), (into, DType::F64));
    }

    unsafe fn merge(&self, into: Summary, later: Summary) {
        exponentials::merge(self.isa, into, later, self.outcome.gain);
    }
}
