//! One thread's work on the stages of a row program.

use std::ops::Range;

use arrayvec::ArrayVec;

use super::columns::Adder;
use super::script::{Script, Storage};
use super::statistic::Statistic;
use crate::DType;
use crate::cpu::map::{Cursor, Evaluator, TileOperands, cursor};
use crate::cpu::parallel;
use crate::cpu::room::Room;
use crate::cpu::simd::Isa;
use crate::cpu::summarize::Summarize;
use crate::cpu::summary::{FIELDS, Summary};
use crate::cpu::tile::Patch;
use crate::cpu::tiling::{Block, Bundle, Crew, Tiling};
use crate::cpu::tuning::{CACHE_LINE, Lookahead, SEGMENT};
use crate::cpu::workspace::Workspace;
use crate::plan::{ROW_OPERANDS, RowsPlan, Source, Walk, X};

/// What all the threads know.
pub struct RowsJob<'a> {
    pub isa: Isa,
    pub plan: &'a RowsPlan<'a>,
    pub tiling: &'a Tiling<'a, ROW_OPERANDS>,
    pub script: Script,
    /// A bit for each output that is better streamed.
    pub streamed: u32,
}

impl RowsJob<'_> {
    pub fn last_stage(&self) -> usize {
        self.script.stages.len() - 1
    }

    /// Of one bundle's values per row.
    pub fn kept_bytes(&self) -> usize {
        self.script.kept * self.tiling.width * size_of::<u64>()
    }

    /// Runs `work` with a worker for this thread.
    pub unsafe fn with_worker(&self, work: impl FnOnce(&mut Worker)) {
        let Self { isa, plan, tiling, ref script, .. } = *self;
        let statistics = script.stages.iter().map(|stage| stage.statistics.len()).fold(0, usize::max);
        let summaries = statistics * FIELDS * tiling.width * size_of::<u64>();
        let (tile, operands) = (tiling.width * tiling.run, script.operands.len());
        Workspace::with(|workspace| {
            let evaluator =
                Evaluator::new(isa, plan.program, &script.routines, operands, tile, tile * size_of::<u64>());
            let room = Room::new(2 * summaries);
            let [totals, segment] = [room.address, room.address.add(summaries)];
            work(&mut Worker { job: self, workspace, evaluator, totals, segment });
        });
    }

    /// Gives `work` each of these bundles, with memory that it may reuse for the next.
    pub fn each_bundle(&self, numbers: Range<usize>, mut work: impl FnMut(&RowBundle)) {
        let (kept, all) = (self.kept_bytes().next_multiple_of(CACHE_LINE), self.tiling.bundles());
        let room = Room::new(kept + self.script.held_bytes(self.tiling));
        let mut bundle = self.tiling.bundle(numbers.start);
        for number in numbers {
            let next = (number + 1 < all).then(|| self.tiling.bundle(number + 1));
            work(&RowBundle {
                bundle: &bundle,
                next: next.as_ref(),
                kept: room.address,
                held: room.address.wrapping_add(kept),
            });
            bundle = next.unwrap_or(bundle);
        }
    }
}

/// Some rows, with what their stages leave for each other.
pub struct RowBundle<'a> {
    pub bundle: &'a Bundle<ROW_OPERANDS>,
    /// The one that is likely to follow.
    pub next: Option<&'a Bundle<ROW_OPERANDS>>,
    pub kept: *mut u8,
    pub held: *mut u8,
}

// SAFETY: they are only addresses. Threads write to different tiles, and read values per row that none is writing.
unsafe impl Sync for RowBundle<'_> {}

impl RowBundle<'_> {
    /// Its values per row from this number on, as fields.
    fn kept(&self, number: usize) -> Summary {
        Summary::new(Summary::new(self.kept, self.bundle.lines).field(number), self.bundle.lines)
    }
}

pub struct Worker<'a> {
    job: &'a RowsJob<'a>,
    workspace: Workspace,
    evaluator: Evaluator<'a>,
    /// Each has room for the summaries of all a stage's statistics.
    totals: *mut u8,
    segment: *mut u8,
}

/// One pass over a bundle's tiles for the statistics of a stage.
#[derive(Clone, Copy)]
struct Feeding<'a> {
    stage: usize,
    rows: &'a RowBundle<'a>,
    statistics: &'a [Statistic],
    /// Whether moments have their scales.
    is_scaled: bool,
}

impl<'a> Worker<'a> {
    /// Does all that comes before the elements of the last stage.
    pub unsafe fn find_statistics(&mut self, rows: &RowBundle, crew: Crew) {
        let RowsJob { isa, tiling, ref script, .. } = *self.job;
        let (totals, length) = (Summary::new(self.totals, rows.bundle.lines), tiling.along.extent);
        self.forget_rows();
        for stage in 0..self.job.last_stage() {
            self.compute_per_row(stage, rows);
            let statistics = &script.stages[stage].statistics;
            let feeding = Feeding { stage, rows, statistics, is_scaled: false };
            self.summarize(feeding, crew, totals);
            let each = || {
                statistics
                    .iter()
                    .enumerate()
                    .map(|(number, own)| (own, totals.nth(number), rows.kept(own.kept)))
            };
            if each().fold(false, |any, (own, summary, kept)| any | own.needs_scaling(summary, length, kept))
            {
                self.summarize(Feeding { is_scaled: true, ..feeding }, crew, totals);
            }
            each().for_each(|(own, summary, kept)| own.finish(isa, summary, length, kept));
        }
        self.compute_per_row(self.job.last_stage(), rows);
    }

    /// Runs all the stages, of a program that has no sums over rows.
    pub unsafe fn complete(&mut self, rows: &RowBundle, crew: Crew) {
        let (job, stage) = (self.job, self.job.last_stage());
        self.find_statistics(rows, crew);
        if !job.script.has_work(Script::per_element(stage)) {
            return;
        }
        let finish =
            |worker: &mut Worker, runs: Range<usize>| runs.for_each(|run| worker.finish(rows, run, None));
        if crew.shared {
            parallel::for_each(crew.tiles, crew.traffic, &|runs| {
                job.with_worker(|worker| finish(worker, runs))
            });
        } else {
            finish(self, 0..crew.tiles);
        }
    }

    /// Says that the values per row that come next are of another bundle.
    pub fn forget_rows(&mut self) {
        self.evaluator.forget_from(self.job.plan.operands());
    }

    /// Computes the elements of the last stage in one tile.
    pub unsafe fn finish(&mut self, rows: &RowBundle, run: usize, adder: Option<&Adder>) {
        let block = self.job.tiling.block(rows.bundle, self.job.tiling.span(run));
        self.compute_elements(self.job.last_stage(), rows, &block, run, adder);
    }

    /// In the order of [`Crew::summarize`].
    unsafe fn summarize(&mut self, feeding: Feeding, crew: Crew, totals: Summary) {
        let (job, count, lines) = (self.job, feeding.statistics.len(), totals.lines());
        let merge = |later: Summary| {
            for (number, own) in feeding.statistics.iter().enumerate() {
                let merge = |how: &dyn Summarize| how.merge(totals.nth(number), later.nth(number));
                own.summarizing(job.isa, &|_, _| unreachable!("a merge reads no tile"), 0, None, merge);
            }
        };
        if !crew.shared {
            self.summarize_tiles(feeding, crew.tiles_of(0), totals);
            for segment in 1..crew.segments() {
                let later = Summary::new(self.segment, lines);
                self.summarize_tiles(feeding, crew.tiles_of(segment), later);
                merge(later);
            }
            return;
        }
        let mut memory = Vec::<u64>::with_capacity(crew.segments() * count * FIELDS * lines);
        let partials = Summary::new(memory.as_mut_ptr().cast(), lines);
        let copy = |to: Summary, from: Summary| {
            (0..count).for_each(|number| to.nth(number).copy_from(from.nth(number)))
        };
        parallel::for_each(crew.segments(), crew.traffic, &|segments| {
            job.with_worker(|worker| {
                let own = Summary::new(worker.segment, lines);
                for segment in segments {
                    worker.summarize_tiles(feeding, crew.tiles_of(segment), own);
                    copy(partials.nth(segment * count), own);
                }
            })
        });
        copy(totals, partials);
        (1..crew.segments()).for_each(|segment| merge(partials.nth(segment * count)));
    }

    unsafe fn summarize_tiles(&mut self, feeding: Feeding, runs: Range<usize>, into: Summary) {
        let (Feeding { stage, rows, statistics, is_scaled }, &RowsJob { isa, tiling, .. }) =
            (feeding, self.job);
        let (scratch, spare) = (self.workspace.scratch, self.workspace.tile_summary(into.lines()));
        for run in runs.clone() {
            let block = tiling.block(rows.bundle, tiling.span(run));
            self.compute_elements(stage, rows, &block, run, None);
            for (number, statistic) in statistics.iter().enumerate() {
                let (operand, dtype) = statistic.fed;
                let patch = self.patches(rows, &block, run, None)(operand, dtype);
                let tile = (block.shape, self.evaluator.read(operand, patch, patch.column_stride == 1));
                let kept = is_scaled.then(|| rows.kept(statistic.kept));
                statistic.summarizing(isa, &|_, _| tile, tiling.run, kept, |how| match run == runs.start {
                    true => how.describe(run, into.nth(number), scratch),
                    false => how.absorb(run, into.nth(number), spare, scratch),
                });
            }
        }
    }

    unsafe fn compute_per_row(&mut self, stage: usize, rows: &RowBundle) {
        let (RowsJob { tiling, script, .. }, lines) = (self.job, rows.bundle.lines);
        if !script.has_work(Script::per_row(stage)) {
            return;
        }
        let patch = &|operand: usize, dtype| match script.operands[operand] {
            Storage::Plan(origin) => Patch::line(
                origin.offset(rows.bundle.offsets[operand]),
                lines,
                tiling.across.strides[operand],
            ),
            Storage::Kept(number) => Patch::buffered(rows.kept(number).field(0), dtype, [1, lines]),
            _ => unreachable!("the rest are per element"),
        };
        let tile = TileOperands { rows: 1, columns: lines, patch, prefetches: &[], streamed: 0 };
        self.evaluator.evaluate(Script::per_row(stage), &tile);
    }

    unsafe fn compute_elements(
        &mut self,
        stage: usize,
        rows: &RowBundle,
        block: &Block<ROW_OPERANDS>,
        run: usize,
        adder: Option<&Adder>,
    ) {
        if self.job.script.has_work(Script::per_element(stage)) {
            let (patch, prefetches) =
                (&self.patches(rows, block, run, adder), &self.prefetches(stage, rows, block));
            let (rows, columns, streamed) = (block.shape.rows, block.shape.columns, self.job.streamed);
            self.evaluator.evaluate(
                Script::per_element(stage),
                &TileOperands { rows, columns, patch, prefetches, streamed },
            );
        }
    }

    /// Each operand's part of a block, which is of this run.
    #[inline(always)]
    fn patches<'b>(
        &self,
        rows: &'b RowBundle,
        block: &'b Block<ROW_OPERANDS>,
        run: usize,
        adder: Option<&'b Adder>,
    ) -> impl Fn(usize, DType) -> Patch + use<'a, 'b> {
        let (script, buffers, shape) =
            (&self.job.script, self.evaluator.buffers(), [block.shape.rows, block.shape.columns]);
        move |operand, dtype| {
            let address = match script.operands[operand] {
                Storage::Plan(origin) => return block.patch(origin, operand),
                Storage::Kept(number) => {
                    let strides = if block.shape.walk == Walk::Rows { [1, 0] } else { [0, 1] };
                    return Patch::new(rows.kept(number).origin(0, dtype), shape, strides);
                }
                Storage::Sums(number) => adder.expect("the last stage has one").tile(number, run),
                Storage::Held(number) => {
                    rows.held.wrapping_add((run * script.held + number) * script.held_pitch)
                }
                Storage::Fed => buffers(operand),
            };
            Patch::buffered(address, dtype, shape)
        }
    }

    /// The stage's share of the next bundle, or what lies ahead in rows that do not stay in cache.
    #[inline(always)]
    fn prefetches(
        &self,
        stage: usize,
        rows: &RowBundle,
        block: &Block<ROW_OPERANDS>,
    ) -> ArrayVec<(usize, Cursor), ROW_OPERANDS> {
        let RowsJob { plan, tiling, script, .. } = self.job;
        let (routine, mut wanted) = (&script.routines[Script::per_element(stage)], ArrayVec::new());
        let mut add = |operand: usize, ahead: &dyn Fn(Patch) -> isize| {
            if let Some(&Storage::Plan(origin)) = script.operands.get(operand)
                && let patch = block.patch(origin, operand)
                && routine.takes_as_it_lies(patch)
            {
                let address = patch.origin.address.wrapping_offset(ahead(patch));
                wanted.push((operand, Cursor { address, ..cursor(patch) }));
            }
        };
        if tiling.width * tiling.along.extent > SEGMENT {
            let operands = routine.code.ports.iter().map(|port| usize::from(port.operand));
            for operand in
                operands.filter(|own| matches!(plan.program.source(own.wrapping_sub(X)), Source::Stored))
            {
                add(operand, &|patch| match tiling.walk {
                    Walk::Rows => Lookahead::here().long_rows as isize,
                    Walk::Columns => cursor(patch).pitch * patch.rows as isize,
                });
            }
        } else if let Some(next) = rows.next {
            let mut left = script.stages[stage].prefetched;
            while left != 0 {
                let operand = left.trailing_zeros() as usize;
                add(operand, &|patch| {
                    (next.offsets[operand] - rows.bundle.offsets[operand]) * cursor(patch).step as isize
                });
                left &= left - 1;
            }
        }
        wanted
    }
}
