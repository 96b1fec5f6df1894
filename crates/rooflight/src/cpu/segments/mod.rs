//! Reductions of packed sequences. A long one is folded as a line of its own would be, and short ones a batch at a time.

mod short;

use short::ShortSegments;

use super::bounds::{Batch, Bounds};
use super::folds::fold::{FoldedTiles, Folder};
use super::host::Cpu;
use super::simd::{Isa, vectorize};
use super::tile::Tile;
use super::tiling::{Bundle, Crew, Tiling};
use super::tuning::{FOLDED_ROW, SHORT_SEGMENT_AREA, SHORT_SEGMENT_STEPS, TileLimits};
use super::workspace::Workspace;
use crate::plan::{Axis, Fold, OUT, Reduction, SegmentsPlan, Walk, X};

struct SegmentsJob<'a> {
    isa: Isa,
    plan: &'a SegmentsPlan,
    /// Along its lines the output steps from one segment to the next.
    tiling: Tiling<'a, 2>,
    fold: Fold,
    folder: Folder,
}

pub unsafe fn run(&Cpu { isa, .. }: &Cpu, plan: &SegmentsPlan) {
    let fold = if let Reduction::Fold(fold) = plan.reduction { fold } else { Fold::Sum };
    let folder = Folder::new(fold, plan.x.dtype, plan.out.dtype);
    let mut line: Axis<2> = plan.lines.line;
    line.strides[OUT] = plan.out_stride;
    let tiling = Tiling::of_lines(&plan.lines.outer, &line, limits(plan, folder));
    let longest = match tiling.walk {
        Walk::Rows => SHORT_SEGMENT_STEPS * isa.vector_bytes() / folder.lane.size(),
        Walk::Columns => SHORT_SEGMENT_STEPS.min(SHORT_SEGMENT_AREA / tiling.width),
    };
    let (job, bytes) = (SegmentsJob { isa, plan, tiling, fold, folder }, plan.x.dtype.size());
    let (tiling, bounds) = (&job.tiling, Bounds::new(plan.segments, line.extent, false));
    let huge = bounds.share(tiling, longest.min(tiling.run), bytes, &|bundle, batch, workspace| {
        job.reduce(bundle, &batch, false, workspace)
    });
    for batch in huge {
        Workspace::with(|workspace| {
            (0..tiling.bundles())
                .for_each(|bundle| job.reduce(&tiling.bundle(bundle), &batch, true, workspace))
        });
    }
}

/// No line counts as short, or a segment's order would follow the length of its line.
fn limits(plan: &SegmentsPlan, folder: Folder) -> TileLimits {
    let is_direct = |axis: &Axis<2>| folder.input == plan.x.dtype && axis.strides[X] == 1;
    let limits = if plan.lines.outer.last().is_some_and(is_direct) {
        TileLimits::UNBUFFERED
    } else {
        TileLimits::BUFFERED
    };
    TileLimits {
        short: 0,
        rows: if is_direct(&plan.lines.line) { FOLDED_ROW } else { limits.rows },
        ..limits
    }
}

impl SegmentsJob<'_> {
    /// A long segment that is `shared` takes all the threads.
    unsafe fn reduce(&self, bundle: &Bundle<2>, batch: &Batch, shared: bool, workspace: Workspace) {
        let Self { isa, plan, fold, folder, ref tiling } = *self;
        let (scratch, whole) = (workspace.scratch, [batch.span.len()]);
        let (places, span) = (tiling.block(bundle, batch.segments.clone()), &batch.span);
        let packed = |address| Tile::packed(address, folder.lane, places.shape.columns);
        let (results, ends) = if batch.ends.is_empty() {
            let tiles = &|tile, _| {
                let start = span.start + tile * tiling.run;
                let block = tiling.block(bundle, start..span.end.min(start + tiling.run));
                (block.shape, block.patch(plan.x, X))
            };
            let traffic = bundle.lines * span.len() * plan.x.dtype.size();
            let crew = Crew { shared, traffic, ..tiling.crew(span.len().div_ceil(tiling.run), 0) };
            let summary = crew.summarize(&FoldedTiles { isa, folder, tiles }, bundle.lines, workspace);
            (packed(summary.field(0)), &whole[..])
        } else {
            let (block, results) = (tiling.block(bundle, span.clone()), packed(scratch.output()));
            let x = if span.is_empty() {
                results
            } else {
                block.patch(plan.x, X).read(isa, folder.input, scratch.input())
            };
            let identity = folder.identity(plan.out.dtype);
            ShortSegments { shape: block.shape, x, ends: batch.ends, identity, results }.fold(
                isa,
                fold,
                folder.input,
            );
            (results, batch.ends)
        };
        if plan.reduction == Reduction::Mean {
            divide(isa, results.address.cast(), tiling.walk, bundle.lines, ends);
        }
        places.patch(plan.out, OUT).write(isa, results);
    }
}

/// Divides the packed sums of a batch by their segments' lengths.
unsafe fn divide(isa: Isa, sums: *mut f64, walk: Walk, lines: usize, ends: &[usize]) {
    vectorize!(isa, |simd| {
        let length =
            |segment: usize| match ends[segment] - segment.checked_sub(1).map_or(0, |before| ends[before]) {
                0 => f64::NAN,
                length => length as f64,
            };
        if walk == Walk::Rows {
            for line in 0..lines {
                (0..ends.len()).for_each(|segment| *sums.add(line * ends.len() + segment) /= length(segment));
            }
        } else {
            for segment in 0..ends.len() {
                let length = length(segment);
                (0..lines).for_each(|line| *sums.add(segment * lines + line) /= length);
            }
        }
    })
}
