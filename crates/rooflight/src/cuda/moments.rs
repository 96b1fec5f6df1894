//! Moments, of an expression and for any kernel that uses `moments.cuh`.

use std::ptr::without_provenance;

use super::Cuda;
use super::access::{Access, strides};
use super::kernel::{Grid, kernel};
use super::params::Params;
use super::program::{self, Expression};
use super::scratch::Zone;
use super::tuning::{THREADS, WARP, tree, vector_for_lines};
use crate::backend::Backend;
use crate::plan::{Lines, MapPlan};
use crate::{Moments, Result};

/// The vectors that a thread loads at once, of a small program.
const DEPTH: usize = 4;

kernel!(
    "moments",
    struct MomentsKey {
        expression: Expression,
        wide: bool,
        rank: usize,
        vector: usize,
        depth: usize,
    }
);

pub unsafe fn run(cuda: &Cuda, plan: &MapPlan) -> Result<Moments> {
    let (Lines { outer, line }, program) = (&plan.lines, plan.program);
    let vector = vector_for_lines(program::vector(program, None), line.extent);
    let per_line = line.extent.div_ceil(vector);
    let (vectors, depth) = (outer.count() * per_line, DEPTH.div_ceil(program.bulk()));
    let access = |origin, operand| Access::of(origin, vector, line.strides[operand], strides(outer, operand));
    let expression = Expression::new(program, access);
    let key =
        MomentsKey { expression, wide: cuda.chip.is_wide(vectors), rank: outer.len() + 1, vector, depth };
    let mut params = Params::new(key.wide);
    params.arguments(program, plan.out).vectors(outer, *line, per_line, key.expression.operands());
    let grid = Grid::of(cuda.chip.summing_blocks(vectors.div_ceil(depth * THREADS)));
    // SAFETY: these are the kernel's grid and parameters.
    Ok(cuda.with_sink(1, grid, |sink| unsafe { cuda.launch(&key, grid, params.all(&sink)) })?[0])
}

impl Cuda {
    /// Runs `launch` with the words of a `MomentSink` for that many series, and waits for their moments.
    pub(super) fn with_sink(
        &self,
        series: usize,
        grid: Grid,
        launch: impl FnOnce([u64; 4]) -> Result<()>,
    ) -> Result<Vec<Moments>> {
        let (nodes, mut totals) = (tree(grid.blocks, WARP).1, vec![[0f64; 6]; series]);
        let bytes = size_of_val(&totals[..]);
        let needs =
            [(Zone::States, (1 + nodes) * bytes), (Zone::Counters, nodes * series * size_of::<u32>())];
        self.with_scratch(needs, |[states, counters]| {
            launch([states, states + bytes as u64, counters, nodes as u64])?;
            // SAFETY: the totals lie at the start of the scratch.
            unsafe { self.download(without_provenance(states as usize), totals.as_mut_ptr().cast(), bytes) }
        })?;
        let moments = |[count, pivot, mean, second, third, fourth]: [f64; 6]| {
            Moments::about(pivot + mean, count as u64, [0.0, second, third, fourth])
        };
        Ok(totals.into_iter().map(moments).collect())
    }
}
