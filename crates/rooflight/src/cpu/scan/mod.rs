//! Scans.
//!
//! A sequence is a line, or a segment of one. Its order of combination follows from positions in it alone: a tree within
//! each vector, the vectors in turn within a stretch that fits in L2, and the stretches in turn. One thread does all that
//! in one pass. Several total a stretch each, pass the carry along, and then scan it from cache, with the same bits.

mod chain;
mod columns;
mod folds;
mod job;
mod lanes;
mod ordered;
mod rows;
mod scanner;
mod tile_scan;
mod tree;

use job::{ScanJob, Sequence};
use ordered::Duty;
use scanner::Scanner;
use tile_scan::{Cuts, States, TileScan};

use super::bounds::Bounds;
use super::host::Cpu;
use super::parallel;
use super::simd::{Isa, TileShape};
use super::streaming::Stores;
use super::tile::Patch;
use super::tiling::{Crew, Tiling, bundling_axis};
use super::tuning::{
    CACHE_LINE, ENOUGH_BUNDLES, MAX_LANES, MAX_LINES, PACKED_ROW, PARALLEL_BYTES, SCAN_GROUP, SCANNED_BYTES,
    STRETCH, TILE, TileLimits,
};
use super::workspace::Workspace;
use super::{bricks, reorder};
use crate::DType;
use crate::plan::{Axis, Factor, Initial, Lines, OUT, Origin, Running, ScanPlan, Walk, X};

pub unsafe fn run(cpu: &Cpu, plan: &ScanPlan) {
    if scan_lone_row(cpu.isa, plan) {
        return;
    }
    let (Lines { outer, line }, bytes) = (&plan.lines, plan.out.dtype.size() + plan.x.dtype.size());
    let has_only_x = plan.segments.is_none() && !matches!(plan.running, Running::Linear { .. });
    if has_only_x && let Some(lines) = reorder::into_output(cpu, plan.out, plan.x, &plan.lines) {
        return run(cpu, &ScanPlan { x: plan.out, lines, ..*plan });
    }
    if has_only_x
        && rows_abreast(plan, line).is_none()
        && bricks::suit_lines(outer, line, plan.x.dtype, line.extent)
    {
        return bricks::for_each_of_lines(
            cpu.isa,
            (outer, line),
            (plan.out, line.extent),
            &[plan.x],
            bytes,
            &|lines, origins| {
                scan_all(cpu.isa, &ScanPlan { out: origins[OUT], x: origins[X], lines, ..*plan }, false)
            },
        );
    }
    cpu.writing(Stores::AmidLoads, plan.out, plan.lines.count(), &[plan.x], |streams| {
        scan_all(cpu.isa, plan, streams)
    });
}

/// Runs the kernel directly if the plan is one tile of it, since cutting and sharing would take longer.
#[inline(always)]
unsafe fn scan_lone_row(isa: Isa, plan: &ScanPlan) -> bool {
    let Lines { outer, line } = &plan.lines;
    let is_plain =
        !plan.reverse && plan.segments.is_none() && !matches!(plan.running, Running::Linear { .. });
    if !(is_plain && outer.is_empty() && line.extent <= TILE && line.strides[..=X] == [1, 1]) {
        return false;
    }
    let Scanner { kernels, dtype, first } = Scanner::new(plan, Walk::Rows);
    if [plan.x.dtype, plan.out.dtype] != [dtype; 2] {
        return false;
    }
    let [from, to] = [plan.x, plan.out].map(|origin| Patch::line(origin, line.extent, 1).tile());
    let pass = TileScan {
        shape: TileShape::new(Walk::Rows, 1, line.extent),
        from,
        factors: from,
        lag: 0,
        to,
        cuts: Cuts::Every(line.extent),
        starts: true,
        ends: true,
        states: States::NONE,
        initials: None,
        first,
        exclusive: plan.exclusive,
        duty: Duty::WHOLE_SEQUENCE,
    };
    (kernels.scan)(isa, &pass);
    true
}

#[inline(never)]
unsafe fn scan_all(isa: Isa, plan: &ScanPlan, streams: bool) {
    let (mut single, mut double): (f32, f64);
    let mut line = plan.lines.line;
    let (mut factors, mut initials) = (None, None);
    if let Running::Linear { a, initial } = plan.running {
        factors = Some(match a {
            Factor::Array(a) => a,
            Factor::Number(a) if plan.x.dtype == DType::F64 => {
                double = a;
                Origin { address: (&raw mut double).cast(), dtype: DType::F64 }
            }
            Factor::Number(a) => {
                single = a as f32;
                Origin { address: (&raw mut single).cast(), dtype: DType::F32 }
            }
        });
        line.strides[ScanPlan::INITIAL] = initial.map_or(0, |Initial { stride, .. }| stride);
        initials = initial.map(|initial| initial.origin);
    }
    let mut origins = [Some(plan.out), Some(plan.x), factors, initials];
    if plan.reverse {
        let sequences = plan.segments.map_or(1, |segments| segments.count);
        for (operand, count) in [line.extent, line.extent, line.extent, sequences].into_iter().enumerate() {
            origins[operand] =
                origins[operand].map(|origin| origin.offset((count - 1) as isize * line.strides[operand]));
            line.strides[operand] *= -1;
        }
    }
    let is_packed = plan.segments.is_none() && line.extent < PACKED_ROW && plan.lines.walk() == Walk::Rows;
    let mut tiling = tiling(plan, &line, is_packed);
    let (scanner, exclusive) = (Scanner::new(plan, tiling.walk), plan.exclusive);
    if tiling.walk == Walk::Columns {
        tiling.width = tiling.width.min(SCANNED_BYTES / scanner.kernels.lane.size());
    }
    let [Some(out), Some(x), factors, initials] = origins else { unreachable!() };
    let has_enough = tiling.walk == Walk::Columns && tiling.bundles() >= ENOUGH_BUNDLES;
    let mut stretch = if has_enough || tiling.runs() == 1 { tiling.runs() } else { tiling.stretch() };
    if let Some(abreast) = rows_abreast(plan, &line) {
        (stretch, tiling) = (STRETCH / abreast.run, abreast);
    }
    let job =
        ScanJob { isa, out, x, factors, initials, tiling, scanner, stretch, is_packed, exclusive, streams };
    match plan.segments {
        None => share_lines(&job),
        Some(segments) => share_segments(&job, Bounds::new(segments, line.extent, plan.reverse)),
    }
}

/// A row is cut alike whatever its length, and so is any line that has segments.
#[inline(always)]
fn tiling<'a>(plan: &'a ScanPlan, line: &'a Axis<4>, is_packed: bool) -> Tiling<'a, 4> {
    let outer = &plan.lines.outer;
    if is_packed {
        let mut tiling = Tiling::elementwise(outer, line, bundling_axis(outer, line.extent), TILE);
        if tiling.width < tiling.across.extent {
            // Each tile then starts a cache line.
            tiling.width -= tiling.width % CACHE_LINE;
        }
        return tiling;
    }
    let short = if plan.segments.is_none() { TileLimits::SCAN.short } else { 0 };
    // With two inputs, memory serves whole rows of a matrix much faster than halves of them.
    let fits = outer.last().is_some_and(|across| across.extent <= MAX_LINES);
    let min_height = if fits && matches!(plan.running, Running::Linear { .. }) {
        TILE / MAX_LINES
    } else {
        TileLimits::SCAN.min_height
    };
    Tiling::of_lines(outer, line, TileLimits { short, min_height, ..TileLimits::SCAN })
}

/// Where rows are columns of the output, a tile takes a little of several, to fill more of each cache line that it
/// writes. Its sums settle at the same places, so the bits are the same.
#[inline(always)]
fn rows_abreast<'a>(plan: &'a ScanPlan, line: &'a Axis<4>) -> Option<Tiling<'a, 4>> {
    const RUN: usize = SCAN_GROUP * MAX_LANES;
    let outer = &plan.lines.outer;
    let is_long_row = line.extent >= PACKED_ROW && plan.lines.walk() == Walk::Rows && plan.segments.is_none();
    let suits = is_long_row && matches!(plan.running, Running::Fold(_));
    let across = outer.iter().position(|axis| suits && axis.strides[OUT] == 1)?;
    Some(Tiling::elementwise(outer, line, Some(across), RUN))
}

#[inline(always)]
unsafe fn share_lines(job: &ScanJob) {
    let (tiling, line) = (&job.tiling, Sequence { number: 0, span: 0..job.tiling.along.extent });
    let traffic = tiling.traffic(job.bytes());
    if traffic >= PARALLEL_BYTES && Crew::new(tiling.bundles(), tiling.runs(), traffic, || job.stretch).shared
    {
        return chain::scan(job, &line);
    }
    parallel::for_each(tiling.bundles(), traffic, &|bundles| {
        Workspace::with(|Workspace { scratch }| {
            bundles.for_each(|bundle| job.scan_sequence(&tiling.bundle(bundle), &line, scratch))
        })
    });
}

unsafe fn share_segments(job: &ScanJob, bounds: Bounds) {
    let huge =
        bounds.share(&job.tiling, job.tiling.run, job.bytes(), &|bundle, batch, Workspace { scratch }| {
            if batch.ends.is_empty() {
                job.scan_sequence(
                    bundle,
                    &Sequence { number: batch.segments.start, span: batch.span },
                    scratch,
                );
            } else if !batch.span.is_empty() {
                job.scan_batch(bundle, batch, scratch);
            }
        });
    for batch in huge {
        chain::scan(job, &Sequence { number: batch.segments.start, span: batch.span });
    }
}
