//! Scans.
//!
//! A long line is cut into stretches that fit in L2. Each is folded, so that the next can start, and then scanned
//! from the merged folds of those before it. Memory is read once, and the bits are the same whether one thread takes
//! the stretches in turn or several pass the carry along.

mod doubling;
mod kernels;
mod products;
mod short;
mod tile_scan;

use std::sync::atomic::{AtomicUsize, Ordering};

use kernels::Scanner;
use tile_scan::Carries;

use super::folds::fold::{FoldedTiles, Folder};
use super::helpers::on_threads;
use super::host::Cpu;
use super::parallel;
use super::simd::Isa;
use super::streaming::Stores;
use super::summarize::summarize_tiles;
use super::summary::{FIELDS, Summary};
use super::tile::convert;
use super::tiling::{Crew, Tiling};
use super::tuning::{ENOUGH_BUNDLES, TileLimits};
use super::workspace::Workspace;
use crate::plan::{OUT, OldScanPlan, Origin, Walk, X};

struct ScanJob<'a> {
    isa: Isa,
    out: Origin,
    x: Origin,
    tiling: Tiling<'a, 2>,
    folder: Folder,
    scanner: Scanner,
    crew: Crew,
    /// The bytes from one stretch's input to that of the one its thread will likely take next.
    next_stretch: isize,
    streams: bool,
}

pub unsafe fn run(cpu: &Cpu, plan: &OldScanPlan) {
    let folder = Folder::new(plan.fold, plan.x.dtype, plan.out.dtype);
    let scanner = Scanner::new(cpu.isa, plan, folder);
    if scanner.is_short {
        return short::run(cpu, plan, scanner);
    }
    cpu.writing(Stores::AmidLoads, plan.out, plan.lines.count(), &[plan.x], |streams| {
        scan_all(cpu.isa, plan, folder, scanner, streams)
    });
}

#[inline(never)]
unsafe fn scan_all(isa: Isa, plan: &OldScanPlan, folder: Folder, scanner: Scanner, streams: bool) {
    let ([out, x], line) = plan.forwards();
    let tiling = Tiling::of_lines(&plan.lines.outer, &line, TileLimits::SCAN);
    let (bundles, tiles, traffic) =
        (tiling.bundles(), tiling.runs(), tiling.traffic(x.dtype.size() + out.dtype.size()));
    let crew = Crew::new(bundles, tiles, traffic, || {
        if tiling.walk == Walk::Columns && bundles >= ENOUGH_BUNDLES { tiles } else { tiling.stretch() }
    });
    let threads = if crew.shared { parallel::threads_for(traffic) } else { 1 };
    let elements = if threads > bundles { threads.div_ceil(bundles) } else { 1 } * crew.stretch * tiling.run;
    let next_stretch = (elements as isize).wrapping_mul(line.strides[X] * x.dtype.size() as isize);
    let job = ScanJob { isa, out, x, tiling, folder, scanner, crew, next_stretch, streams };
    if crew.shared {
        return job.chain(threads);
    }
    parallel::for_each(bundles, traffic, &|bundles| {
        Workspace::with(|workspace| {
            let carry = workspace.bundle_summary(job.tiling.width);
            for bundle in bundles {
                (0..crew.stretches()).for_each(|stretch| job.scan(bundle, stretch, carry, None, workspace));
            }
        });
    });
}

impl ScanJob<'_> {
    /// Stretches are claimed in order, so the one that a thread waits for is always being worked on.
    unsafe fn chain(&self, threads: usize) {
        let (bundles, width) = (self.tiling.bundles(), self.tiling.width);
        let mut memory = Vec::<u64>::with_capacity(bundles * FIELDS * width);
        let carries = Summary::new(memory.as_mut_ptr().cast(), width);
        let turns: Vec<_> = (0..bundles).map(|_| AtomicUsize::new(0)).collect();
        let next = AtomicUsize::new(0);
        on_threads(threads, &|| {
            Workspace::with(|workspace| {
                let claims = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
                for claim in claims.take_while(|&claim| claim < bundles * self.crew.stretches()) {
                    let bundle = claim % bundles;
                    self.scan(bundle, claim / bundles, carries.nth(bundle), Some(&turns[bundle]), workspace);
                }
            });
        });
    }

    /// Scans one stretch. `carry` is the fold of those before it, once `turn` has reached it.
    unsafe fn scan(
        &self,
        bundle: usize,
        stretch: usize,
        carry: Summary,
        turn: Option<&AtomicUsize>,
        workspace: Workspace,
    ) {
        let Self { isa, folder, scanner, .. } = *self;
        let (bundle, runs, scratch) =
            (self.tiling.bundle(bundle), self.crew.tiles_of(stretch), workspace.scratch);
        let block = |run| self.tiling.block(&bundle, self.tiling.span(run));
        let (carry, total) =
            (Summary::new(carry.field(0), bundle.lines), workspace.stretch_summary(bundle.lines));
        let is_last = runs.end == self.crew.tiles;
        if !is_last {
            let tiles = &|run, _| (block(run).shape, block(run).patch(self.x, X));
            summarize_tiles(&FoldedTiles { isa, folder, tiles }, runs.clone(), total, workspace);
        }

        while turn.is_some_and(|turn| turn.load(Ordering::Acquire) != stretch) {
            std::thread::yield_now();
        }
        let carries = Carries::new(scratch);
        scanner.start(isa, carries, bundle.lines);
        if stretch > 0 {
            convert(
                isa,
                carry.origin(0, folder.lane),
                Origin { address: carries.near, dtype: scanner.dtype.compute() },
                bundle.lines,
            );
            if folder.is_scaled() {
                carries.far.cast::<f64>().copy_from_nonoverlapping(carry.field(1), bundle.lines);
            }
        }
        match (is_last, stretch) {
            (true, _) => {}
            (_, 0) => carry.copy_from(total),
            _ => folder.merge(isa, carry, total),
        }
        if let Some(turn) = turn {
            turn.store(stretch + 1, Ordering::Release);
        }

        for block in runs.map(block) {
            let out = block.patch(self.out, OUT);
            let mut from = block.patch(self.x, X).read(isa, scanner.dtype, scratch.input());
            if !is_last && from.address != scratch.input() {
                // Folding brought this stretch into cache, which leaves the memory free to fetch another.
                from.ahead = self.next_stretch;
            }
            let to = out.room(scanner.dtype, scratch.output(), self.streams);
            scanner.scan(isa, block.shape, from, to, carries);
            out.write(isa, to);
        }
    }
}
