//! Counting elements into bins.

use super::access::{Access, strides};
use super::kernel::{Grid, kernel};
use super::params::{Param, fields, float};
use super::tuning::{WARP, vector_for_lines, vector_of};
use super::{Cuda, map, space};
use crate::plan::{CountPlan, EdgeFormat, EvenBins, Lines, X};
use crate::{DType, Result};

/// The 32-bit counts in the shared memory that any block may have.
const SHARED_COUNTS: usize = (48 << 10) / size_of::<u32>();
/// A block takes no more elements than about this, so that its counts cannot overflow.
const BLOCK_ELEMENTS: usize = 1 << 31;

kernel!(
    "count",
    struct CountKey {
        has_edges: bool,
        all_bins_fit: bool,
        r#in: DType,
        x_access: Access,
        wide: bool,
        rank: usize,
        vector: usize,
        depth: usize,
        block: usize,
        resident: usize,
    },
    SHARED_COUNTS = SHARED_COUNTS
);

/// The `EvenBins` of `counting.cuh`.
fn even_bins(bins: EvenBins) -> impl Param {
    let EvenBins { low, step, scale, first, last, format, .. } = bins;
    let (rough, word) = (bins.rough_place(), |value: f32| float(value.into(), DType::F32));
    fields! {
        low,
        step,
        scale,
        first,
        last,
        last_bin: (bins.count - 1) as f64,
        rounder: format.rounder,
        least_normal: format.least_normal,
        rough_origin: word(rough.origin),
        rough_scale: word(rough.scale),
        clearance: word(0.5 - rough.margin),
    }
}

pub unsafe fn run(cuda: &Cuda, plan: &CountPlan) -> Result<()> {
    let (Lines { outer, line }, out, widest) = (&plan.lines, plan.out, vector_of([plan.x.dtype]));
    let vector = if outer.is_empty() { widest } else { vector_for_lines(widest, line.extent) };
    let x_access = Access::of(plan.x, vector, line.strides[X], strides(outer, X));
    let per_line = (line.extent + if x_access == Access::Shifted { vector - 1 } else { 0 }).div_ceil(vector);
    let (vectors, room) = (outer.count() * per_line, SHARED_COUNTS / (out.length + 1));
    let key = CountKey {
        has_edges: plan.edges.is_some(),
        all_bins_fit: room > 0,
        r#in: plan.x.dtype,
        x_access,
        wide: cuda.chip.is_wide(vectors),
        rank: outer.len() + 1,
        vector,
        depth: 4,
        block: 512,
        resident: 2,
    };
    let tiles = vectors.div_ceil(key.block * key.depth);
    let resident = key.resident * cuda.chip.multiprocessors as usize;
    let blocks = tiles.min(resident * (vectors * vector).div_ceil(resident * BLOCK_ELEMENTS));
    let (grid, zeroes_totals) =
        (Grid { blocks, threads: [key.block, 1], cluster: None }, blocks == 1 && room > 0);
    let unused = || EvenBins::new(1, 0.0, 1.0, EdgeFormat::of(DType::F64));
    let params = fields! {
        x: plan.x,
        vectors: space::vectors(outer, line, per_line, line.strides.len()),
        tiles,
        totals: fields! { first: out.origin, step: out.step, bins: out.length, replicas: 1usize << room.clamp(1, WARP).ilog2() },
        zeroes_totals: usize::from(zeroes_totals),
        edges: even_bins(plan.edges.unwrap_or_else(unused)),
    };
    // SAFETY: the plan is valid, and these are the kernel's grid and parameters.
    unsafe {
        if !zeroes_totals {
            cuda.prepare(&key, grid, key.wide, &params)?;
            out.zero(|zeros| map::run(cuda, zeros))?;
        }
        cuda.launch(&key, grid, key.wide, params)
    }
}
