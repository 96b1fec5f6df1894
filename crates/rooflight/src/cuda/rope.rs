//! Rotary embedding.

use arrayvec::ArrayVec;

use super::Cuda;
use super::access::{Access, strides};
use super::kernel::{Grid, kernel};
use super::params::{Param, Writer, fields};
use super::space;
use super::tuning::{LINE_BYTES, THREADS, VECTOR_BYTES, vector_of};
use crate::plan::{Axis, OUT, RopePlan, X};
use crate::{DType, MAX_RANK, Result};

/// The heads that share one read of the tables.
const HEADS: usize = 2;
/// What a block turns of each head. It is little, so that the one token of a decode step spreads over several.
const BLOCK_BYTES: usize = 2048;
/// A stretch of a line fills a line of the cache in the output.
const STRETCH_VECTORS: usize = LINE_BYTES / VECTOR_BYTES;
/// Two more operands, whose offsets are a thread's first head and the start of its stretch of a line.
const HEAD: usize = RopePlan::POSITION + 1;
const STRETCH: usize = HEAD + 1;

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
        in_stretches: bool,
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
    outer: ArrayVec<Axis<{ STRETCH + 1 }>, MAX_RANK>,
    line: Axis<{ STRETCH + 1 }>,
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
            vectors: space::vectors(&self.outer, &self.line, self.per_line, STRETCH + usize::from(self.key.in_stretches)),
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
    let vector_bytes = vector * plan.x.dtype.size();
    // Lone halves keep memory busy only if a thread has more. Even turns waste the least on the last.
    let deepest = if vector_bytes < 4 { 2 * HEADS } else { HEADS };
    let depth =
        cuda.chip.depth(outer.count() * per_line, heads.extent.div_ceil(heads.extent.div_ceil(deepest)));
    let widened = |axis: &Axis<HEAD>, head: isize, step: usize| Axis {
        extent: axis.extent.div_ceil(step),
        strides: std::array::from_fn::<_, { STRETCH + 1 }, _>(|operand| {
            axis.strides.get(operand).map_or(if operand == HEAD { head } else { 0 }, |&stride| stride)
                * step as isize
        }),
    };
    let mut axes: ArrayVec<_, MAX_RANK> = (outer.iter().enumerate())
        .map(
            |(number, axis)| {
                if Some(number) == head_axis { widened(axis, 1, depth) } else { widened(axis, 0, 1) }
            },
        )
        .collect();
    // Where x steps more finely from line to line, a warp takes a short stretch of several, and so reads whole sectors.
    let is_finer =
        |axis: &&Axis<HEAD>| (1..line.strides[X].unsigned_abs()).contains(&axis.strides[X].unsigned_abs());
    let finer = outer.iter().rev().take_while(is_finer).count();
    let in_stretches = finer > 0 && vector_bytes == VECTOR_BYTES && per_line >= 2 * STRETCH_VECTORS;
    if in_stretches {
        let mut strides = [0; STRETCH + 1];
        strides[STRETCH] = (STRETCH_VECTORS * vector) as isize;
        axes.insert(outer.len() - finer, Axis { extent: per_line.div_ceil(STRETCH_VECTORS), strides });
    }
    let per_line = if in_stretches { STRETCH_VECTORS } else { per_line };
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
        in_stretches,
        parts: 1,
        block: if finer > 0 { THREADS } else { (BLOCK_BYTES / (2 * vector_bytes)).min(THREADS) },
    };
    let grid = Grid { threads: [key.block, 1], ..Grid::of(vectors.div_ceil(key.block)) };
    Some(Rotation { plan, key, grid, outer: axes, line: widened(&line, 0, 1), per_line, features, heads })
}
