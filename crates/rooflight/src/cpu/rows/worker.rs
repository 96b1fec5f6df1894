//! One thread's work on the stages of a row program.

use std::ops::Range;

use arrayvec::ArrayVec;

use super::columns::Adder;
use super::job::{RowBundle, RowsJob};
use super::places::Places;
use super::script::Script;
use super::statistic::Statistic;
use crate::cpu::map::{Evaluator, TileOperands};
use crate::cpu::parallel;
use crate::cpu::room::Room;
use crate::cpu::summarize::Summarize;
use crate::cpu::summary::{FIELDS, Summary};
use crate::cpu::tile::Patch;
use crate::cpu::tiling::Crew;
use crate::cpu::workspace::Workspace;
use crate::plan::Origin;

pub struct Worker<'a> {
    job: &'a RowsJob<'a>,
    workspace: Workspace,
    evaluator: Evaluator<'a>,
    places: Places,
    /// Each has room for the summaries of all a stage's statistics.
    totals: *mut u8,
    stretch: *mut u8,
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

impl Worker<'_> {
    /// Runs `work` with this thread's.
    pub unsafe fn with(job: &RowsJob, work: impl FnOnce(&mut Worker)) {
        let RowsJob { isa, plan, tiling, ref script, .. } = *job;
        let statistics = script.stages.iter().map(|stage| stage.statistics.len()).fold(0, usize::max);
        let summaries = statistics * FIELDS * tiling.width * size_of::<u64>();
        let (tile, operands) = (tiling.width * tiling.run, script.operands.len());
        Workspace::with(|workspace| {
            let evaluator =
                Evaluator::new(isa, plan.program, &script.routines, operands, tile, tile * size_of::<u64>());
            let room = Room::new(2 * summaries);
            let [totals, stretch] = [room.address, room.address.add(summaries)];
            work(&mut Worker { job, workspace, evaluator, places: Places::new(), totals, stretch });
        });
    }

    /// Does all that comes before the elements of the last stage.
    pub unsafe fn find_statistics(&mut self, rows: &RowBundle, crew: Crew) {
        let RowsJob { isa, tiling, ref script, .. } = *self.job;
        let (totals, length) = (Summary::new(self.totals, rows.bundle.lines), tiling.along.extent);
        self.move_to(rows);
        for stage in 0..self.job.last_stage() {
            self.compute_per_row(stage);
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
        self.compute_per_row(self.job.last_stage());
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
                Worker::with(job, |worker| {
                    worker.move_to(rows);
                    finish(worker, runs)
                })
            });
        } else {
            finish(self, 0..crew.tiles);
        }
    }

    /// Takes up another bundle.
    pub unsafe fn move_to(&mut self, rows: &RowBundle) {
        self.evaluator.forget_from(self.job.plan.operands());
        self.places.move_to_bundle(self.job, rows);
    }

    /// Computes the elements of the last stage in one tile.
    pub unsafe fn finish(&mut self, rows: &RowBundle, run: usize, adder: Option<&Adder>) {
        self.compute_elements(self.job.last_stage(), rows, run, adder);
    }

    /// In the order of [`Crew::summarize`].
    unsafe fn summarize(&mut self, feeding: Feeding, crew: Crew, totals: Summary) {
        let (job, count, lines) = (self.job, feeding.statistics.len(), totals.lines());
        let merge = |later: Summary| {
            for (number, own) in feeding.statistics.iter().enumerate() {
                let merge = |how: &dyn Summarize| how.merge(totals.nth(number), later.nth(number));
                own.summarizing(job.isa, &|_, _| unreachable!("a merge reads no tile"), 0, None, None, merge);
            }
        };
        if !crew.shared {
            self.summarize_tiles(feeding, crew.tiles_of(0), totals);
            for stretch in 1..crew.stretches() {
                let later = Summary::new(self.stretch, lines);
                self.summarize_tiles(feeding, crew.tiles_of(stretch), later);
                merge(later);
            }
            return;
        }
        let mut memory = Vec::<u64>::with_capacity(crew.stretches() * count * FIELDS * lines);
        let partials = Summary::new(memory.as_mut_ptr().cast(), lines);
        let copy = |to: Summary, from: Summary| {
            (0..count).for_each(|number| to.nth(number).copy_from(from.nth(number)))
        };
        parallel::for_each(crew.stretches(), crew.traffic, &|stretches| {
            Worker::with(job, |worker| {
                worker.move_to(feeding.rows);
                let own = Summary::new(worker.stretch, lines);
                for stretch in stretches {
                    worker.summarize_tiles(feeding, crew.tiles_of(stretch), own);
                    copy(partials.nth(stretch * count), own);
                }
            })
        });
        copy(totals, partials);
        (1..crew.stretches()).for_each(|stretch| merge(partials.nth(stretch * count)));
    }

    unsafe fn summarize_tiles(&mut self, feeding: Feeding, runs: Range<usize>, into: Summary) {
        let (Feeding { stage, rows, statistics, is_scaled }, &RowsJob { isa, tiling, .. }) =
            (feeding, self.job);
        let (scratch, spare) = (self.workspace.scratch, self.workspace.tile_summary(into.lines()));
        for run in runs.clone() {
            self.compute_elements(stage, rows, run, None);
            for (number, statistic) in statistics.iter().enumerate() {
                let ((operand, dtype), shape) = (statistic.fed, self.places.shape);
                let patch = &self.places.elements[operand];
                let tile = match self.evaluator.stages(operand, patch, patch.column_stride == 1) {
                    true => (shape, patch.packed_at(self.evaluator.buffer(operand), dtype)),
                    false => (shape, Patch { origin: Origin { dtype, ..patch.origin }, ..*patch }),
                };
                let kept = is_scaled.then(|| rows.kept(statistic.kept));
                let keep = statistic.leaves.map(|operand| self.places.elements[operand].origin);
                statistic.summarizing(isa, &|_, _| tile, tiling.run, kept, keep, |how| {
                    match run == runs.start {
                        true => how.describe(run, into.nth(number), scratch),
                        false => how.absorb(run, into.nth(number), spare, scratch),
                    }
                });
            }
        }
    }

    #[inline(always)]
    unsafe fn compute_per_row(&mut self, stage: usize) {
        if self.job.script.has_work(Script::per_row(stage)) {
            let patches = &self.places.per_row;
            let tile =
                TileOperands { rows: 1, columns: patches[0].columns, patches, prefetches: &[], streamed: 0 };
            self.evaluator.evaluate(Script::per_row(stage), &tile);
        }
    }

    unsafe fn compute_elements(&mut self, stage: usize, rows: &RowBundle, run: usize, adder: Option<&Adder>) {
        let Self { job, evaluator, places, .. } = self;
        places.move_to_tile(job, rows, run, evaluator, adder);
        if job.script.has_work(Script::per_element(stage)) {
            let prefetches = &mut ArrayVec::new();
            places.add_prefetches(job, stage, rows, prefetches);
            let (rows, columns, patches) = (places.shape.rows, places.shape.columns, &places.elements);
            let tile = TileOperands { rows, columns, patches, prefetches, streamed: job.streamed };
            evaluator.evaluate(Script::per_element(stage), &tile);
        }
    }
}
