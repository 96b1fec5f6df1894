//! Rotary embedding.

use arrayvec::ArrayVec;

use super::Cuda;
use super::access::{Access, strides};
use super::kernel::{Grid, kernel};
use super::params::{Param, Writer, fields};
use super::space;
use super::tuning::{THREADS, vector_of};
use crate::plan::{Axis, OUT, RopePlan, X};
use crate::{DType, MAX_RANK, Result};

/// The heads that share one read of the tables.
const HEADS: usize = 2;
/// What a block turns of each head. It is little, so that the one token of a decode step spreads over several.
const BLOCK_BYTES: usize = 2048;
/// One more operand, whose offset is a thread's first head.
const HEAD: usize = RopePlan::POSITION + 1;

kernel!(
    "rope",
    struct RopeKey {
        interleaved: bool,
        per_feature: bool,
        inverse: bool,
        r#in: DType,
        x_access: Access,
        out_access: Access,
        cos: DType,
        cos_access: Access,
        sin: DType,
        sin_access: Access,
        positioned: bool,
        position: DType,
        wide: bool,
        rank: usize,
        vector: usize,
        /// Of a table, in one load.
        entries: usize,
        depth: usize,
        parts: usize,
        block: usize,
    },
    COS = RopePlan::COS,
    SIN = RopePlan::SIN,
    POSITION = RopePlan::POSITION,
    HEAD = HEAD
);

/// What one plan needs of a launch.
struct Rotation<'a> {
    plan: &'a RopePlan,
    key: RopeKey,
    grid: Grid,
    outer: ArrayVec<Axis<{ HEAD + 1 }>, MAX_RANK>,
    line: Axis<{ HEAD + 1 }>,
    per_line: usize,
    features: usize,
    heads: Axis<HEAD>,
}

impl Param for Rotation<'_> {
    fn write(&self, writer: &mut impl Writer) {
        let Self { plan, heads, .. } = self;
        let part = fields! {
            out: plan.out,
            x: plan.x,
            cos: plan.cos,
            sin: plan.sin,
            positions: plan.positions.map(|positions| positions.origin),
            vectors: space::vectors(&self.outer, &self.line, self.per_line, HEAD + 1),
            pairs: plan.pairs,
            features: self.features,
            heads: heads.extent,
            head_strides: &heads.strides[..=X],
            table_rows: plan.positions.map_or(0, |positions| positions.rows),
            row_strides: plan.positions.map_or([0; 2], |positions| positions.row_strides),
        };
        part.write(writer);
    }
}

pub unsafe fn run(cuda: &Cuda, plans: &[RopePlan]) -> Result<()> {
    let mut parts: ArrayVec<Rotation<'_>, 2> = plans.iter().filter_map(|plan| part(cuda, plan)).collect();
    let first_blocks = parts.first().map_or(0, |part| part.grid.blocks);
    if let [first, second] = &mut parts[..]
        && first.key == second.key
    {
        (first.key.parts, first.grid.blocks) = (2, first_blocks + second.grid.blocks);
    }
    let launches = (parts.chunks(parts.first().map_or(1, |part| part.key.parts)))
        .map(|parts| (&parts[0], fields! { parts, first_blocks }));
    // The first is not launched unless the second can be.
    for (Rotation { key, grid, .. }, params) in launches.clone().skip(1) {
        cuda.prepare(key, *grid, key.wide, &params)?;
    }
    for (Rotation { key, grid, .. }, params) in launches {
        // SAFETY: these are the kernel's grid and parameters.
        unsafe { cuda.launch(key, *grid, key.wide, params)? };
    }
    Ok(())
}

fn part<'a>(cuda: &Cuda, plan: &'a RopePlan) -> Option<Rotation<'a>> {
    let (outer, line, pairs) = (&plan.lines.outer, plan.lines.line, plan.pairs);
    // In place, the features that pass through are already there.
    let features = if plan.out == plan.x { 2 * pairs } else { line.extent };
    if features == 0 {
        return None;
    }
    let vector = vector_of([plan.x.dtype]).min(1 << (pairs | features).trailing_zeros());
    let per_line = features.div_ceil(2 * vector);

    let shares_tables = |&axis: &usize| outer[axis].strides[RopePlan::COS..] == [0; 3];
    let head_axis = (0..outer.len()).filter(shares_tables).max_by_key(|&axis| outer[axis].extent);
    let heads = head_axis.map_or(Axis::UNIT, |axis| outer[axis]);
    let depth = cuda.chip.depth(outer.count() * per_line, heads.extent.min(HEADS));
    let widened = |axis: &Axis<HEAD>, head: isize, step: usize| Axis {
        extent: axis.extent.div_ceil(step),
        strides: std::array::from_fn::<_, { HEAD + 1 }, _>(|operand| {
            axis.strides.get(operand).unwrap_or(&head) * step as isize
        }),
    };
    let axes: ArrayVec<_, MAX_RANK> = (outer.iter().enumerate())
        .map(
            |(number, axis)| {
                if Some(number) == head_axis { widened(axis, 1, depth) } else { widened(axis, 0, 1) }
            },
        )
        .collect();
    let vectors = axes.iter().map(|axis| axis.extent).product::<usize>() * per_line;

    let row_strides = plan.positions.map_or([0; 2], |positions| positions.row_strides);
    let entries = if plan.interleaved && !plan.per_feature { vector.div_ceil(2) } else { vector };
    let access = |origin, operand: usize, row_stride| {
        let vector = if operand < RopePlan::COS { vector } else { entries };
        Access::of(origin, vector, line.strides[operand], strides(outer, operand).chain([row_stride]))
    };
    let key = RopeKey {
        interleaved: plan.interleaved,
        per_feature: plan.per_feature,
        inverse: plan.inverse,
        r#in: plan.x.dtype,
        x_access: access(plan.x, X, 0),
        out_access: access(plan.out, OUT, 0).unshifted(),
        cos: plan.cos.dtype,
        cos_access: access(plan.cos, RopePlan::COS, row_strides[0]),
        sin: plan.sin.dtype,
        sin_access: access(plan.sin, RopePlan::SIN, row_strides[1]),
        positioned: plan.positions.is_some(),
        position: plan.positions.map_or(DType::U8, |positions| positions.origin.dtype),
        wide: cuda.chip.is_wide(vectors),
        rank: axes.len() + 1,
        vector,
        entries,
        depth,
        parts: 1,
        block: (BLOCK_BYTES / (2 * vector * plan.x.dtype.size())).min(THREADS),
    };
    let grid = Grid { threads: [key.block, 1], ..Grid::of(vectors.div_ceil(key.block)) };
    Some(Rotation { plan, key, grid, outer: axes, line: widened(&line, 0, 1), per_line, features, heads })
}
