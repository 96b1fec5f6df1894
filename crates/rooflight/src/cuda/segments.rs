//! Reductions of segments.

use super::Cuda;
use super::kernel::kernel;
use super::panels::{Moves, StripShape, Strips};
use super::params::fields;
use super::reduce::{reduction_name, value_type};
use super::tuning::Footprint;
use crate::plan::{SegmentsPlan, X};
use crate::{DType, Result};

kernel!(
    "reduce_segments",
    struct ReduceSegmentsKey {
        reduction: &'static str,
        r#in: DType,
        value: DType,
        out: DType,
        x_moves: Moves,
        shape: StripShape,
    }
);

pub unsafe fn run(cuda: &Cuda, plan: &SegmentsPlan) -> Result<()> {
    let value = value_type(plan.reduction, plan.x.dtype, plan.out.dtype);
    let (element, state) = (plan.x.dtype.size(), value.size().max(4) * if value.is_float() { 2 } else { 1 });
    let bytes = Footprint { element, staged: element, step: state, sum: state, writes: false };
    let strips = Strips::new(cuda.chip, &plan.lines.outer, plan.lines.line, Some(plan.segments), bytes);
    let key = ReduceSegmentsKey {
        reduction: reduction_name(plan.reduction),
        r#in: plan.x.dtype,
        value,
        out: plan.out.dtype,
        x_moves: strips.moves(plan.x, X),
        shape: strips.shape(cuda.chip, false),
    };
    // Empty segments may outnumber the rows, and then some blocks have only those.
    let blocks = strips.tiles().max(plan.segments.count.div_ceil(strips.piece()));
    strips.with_trees(cuda, blocks, |grid, trees| {
        let params = fields! {
            out: plan.out,
            x: plan.x,
            out_stride: plan.out_stride,
            strips: strips.param(plan.lines.line.strides.len()),
            cuts: strips.cuts(),
            share: plan.segments.count.div_ceil(blocks),
            trees,
            prefetch_distance: strips.prefetch_distance(cuda.chip),
        };
        // SAFETY: these are the kernel's grid and parameters.
        unsafe { cuda.launch(&key, grid, key.shape.wide, params) }
    })
}
