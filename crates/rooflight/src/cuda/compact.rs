//! Compaction.

use super::Cuda;
use super::access::{Access, strides};
use super::kernel::{Grid, kernel};
use super::params::fields;
use super::space;
use super::tuning::{THREADS, vector_for_lines, vector_of};
use crate::plan::{CompactPlan, Lines};
use crate::{DType, Result};

/// The most positions that a thread lines up in shared memory.
const STAGED_POSITIONS: usize = 64;

kernel!(
    "compact",
    struct CompactKey {
        writes: bool,
        moves_values: bool,
        tested: DType,
        out: DType,
        tested_access: Access,
        values_access: Access,
        out_access: Access,
        wide: bool,
        rank: usize,
        vector: usize,
        depth: usize,
        resident: usize,
    },
    POSITION = CompactPlan::POSITION,
    TESTED = CompactPlan::TESTED,
    VALUES = CompactPlan::VALUES
);

/// The vectors that a thread takes, and the blocks that a multiprocessor has registers for. Values stay in registers while
/// their block looks back, and a load that is not aligned takes more. Tiles of few bytes would be bound by looking back.
fn depth_and_resident(plan: &CompactPlan, vector: usize, is_aligned: bool) -> (usize, usize) {
    match (plan.values, plan.out) {
        (Some(values), _) if is_aligned && values.dtype.size() == 4 => (4, 6),
        (Some(values), _) if is_aligned || values.dtype.size() >= 4 => (6, 4),
        (None, Some(_)) if is_aligned => ((STAGED_POSITIONS / vector).min(8), 4),
        (None, None) if is_aligned => (8, 4),
        _ => (4, 4),
    }
}

pub unsafe fn run(cuda: &Cuda, plan: &CompactPlan) -> Result<()> {
    let (Lines { outer, line }, elements) = (&plan.lines, plan.lines.count());
    let dtypes = || [plan.tested].into_iter().chain(plan.values).map(|origin| origin.dtype);
    let (widest, bytes) = (vector_of(dtypes()), dtypes().map(DType::size).sum::<usize>());
    let vector = if outer.is_empty() { widest } else { vector_for_lines(widest, line.extent) };
    let access = |origin, operand| Access::of(origin, vector, line.strides[operand], strides(outer, operand));
    let tested_access = access(plan.tested, CompactPlan::TESTED);
    let values_access = plan.values.map_or(Access::Aligned, |values| access(values, CompactPlan::VALUES));
    let (depth, resident) =
        depth_and_resident(plan, vector, [tested_access, values_access] == [Access::Aligned; 2]);
    let key = CompactKey {
        writes: plan.out.is_some(),
        moves_values: plan.values.is_some(),
        tested: plan.tested.dtype,
        out: plan.out.map_or(DType::U64, |out| out.origin.dtype),
        tested_access,
        values_access,
        // The kernel cuts its stores where the output is aligned.
        out_access: if plan.out.is_none_or(|out| out.step == 1) { Access::Aligned } else { Access::Strided },
        wide: cuda.chip.is_wide(elements),
        rank: outer.len() + 1,
        vector,
        depth,
        resident,
    };
    let per_line = line.extent.div_ceil(vector);
    let grid = Grid::of((outer.count() * per_line).div_ceil(THREADS * key.depth)).check()?;
    cuda.with_window(if grid.blocks > 1 { grid.blocks } else { 0 }, |chains| {
        let params = fields! {
            out: plan.out.map(|out| out.origin),
            tested: plan.tested,
            values: plan.values,
            count: plan.count,
            size: plan.out.map_or(0, |out| out.length),
            out_step: plan.out.map_or(0, |out| out.step),
            magnitude: plan.magnitude,
            elements,
            vectors: space::vectors(outer, line, per_line, line.strides.len()),
            chains,
            prefetch_distance: cuda.chip.prefetch_bytes() / (vector * bytes),
        };
        // SAFETY: these are the kernel's grid and parameters.
        unsafe { cuda.launch(&key, grid, key.wide, params) }
    })
}
