//! Counting elements into bins.

use super::access::{Access, strides};
use super::kernel::{Grid, kernel};
use super::params::{Param, fields, float};
use super::tuning::{WARP, vector_for_lines, vector_of};
use super::{Cuda, map, space};
use crate::plan::{CountPlan, EdgeFormat, EvenBins, Lines, X};
use crate::{DType, Result};

/// The 32-bit counts in the shared memory that any block may have, but for a spare one for each lane.
const SHARED_COUNTS: usize = (48 << 10) / size_of::<u32>() - WARP;
/// With more, reading x again for each window of bins costs as much as an atomic in memory for each element. An element
/// of a histogram costs more to place.
const MOST_WINDOWS: usize = 12;
const MOST_WINDOWS_WITH_EDGES: usize = 8;
/// The rows of replicas that `ListedBins` has room for, with no fewer than 8 in each, and those that are not bins.
const LISTED_ROWS: usize = SHARED_COUNTS / 2 / 8;
const SPARE_ROWS: usize = 3;
const BLOCK: usize = 512;
/// The blocks on a multiprocessor.
const RESIDENT: usize = 2;
/// In vectors per thread.
const DEPTH: usize = 4;
/// A block takes no more elements than about this, so that its counts cannot overflow.
const BLOCK_ELEMENTS: usize = 1 << 31;

kernel!(
    "count",
    struct CountKey {
        has_edges: bool,
        /// A class of `counting.cuh`.
        counters: &'static str,
        r#in: DType,
        x_access: Access,
        wide: bool,
        rank: usize,
        vector: usize,
    },
    SHARED_COUNTS = SHARED_COUNTS,
    BLOCK = BLOCK,
    RESIDENT = RESIDENT,
    DEPTH = DEPTH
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
        rounder: format.rounder,
        least_normal: format.least_normal,
        last_bin: bins.count - 1,
        rough_origin: word(rough.origin),
        rough_scale: word(rough.scale),
        clearance: word(0.5 - rough.margin),
        past_last: word((last as f32).next_up()),
    }
}

pub unsafe fn run(cuda: &Cuda, plan: &CountPlan) -> Result<()> {
    let (Lines { outer, line }, out, widest) = (&plan.lines, plan.out, vector_of([plan.x.dtype]));
    let vector = if outer.is_empty() { widest } else { vector_for_lines(widest, line.extent) };
    let x_access = Access::of(plan.x, vector, line.strides[X], strides(outer, X));
    let per_line = (line.extent + if x_access == Access::Shifted { vector - 1 } else { 0 }).div_ceil(vector);
    let (vectors, windows) = (outer.count() * per_line, out.length.div_ceil(SHARED_COUNTS));
    let all_bins_fit = windows <= if plan.edges.is_some() { MOST_WINDOWS_WITH_EDGES } else { MOST_WINDOWS };
    let lists_edges = plan.x.dtype.compute() == DType::F32
        && out.length + SPARE_ROWS <= LISTED_ROWS
        && plan.edges.is_some_and(|bins| bins.rough_place().margin < 0.25);
    let key = CountKey {
        has_edges: plan.edges.is_some(),
        counters: match (lists_edges, all_bins_fit) {
            (true, _) => "ListedBins",
            (_, true) => "EveryBin",
            _ => "CommonBins",
        },
        r#in: plan.x.dtype,
        x_access,
        wide: cuda.chip.is_wide(vectors),
        rank: outer.len() + 1,
        vector,
    };
    let windows = if all_bins_fit { windows } else { 1 };
    let (tiles, window_bins) = (vectors.div_ceil(BLOCK * DEPTH), out.length.div_ceil(windows));
    let at_once = (RESIDENT * cuda.chip.multiprocessors as usize / windows).max(1);
    let per_window = tiles.min(at_once * (vectors * vector).div_ceil(at_once * BLOCK_ELEMENTS));
    let grid = Grid { threads: [BLOCK, 1], ..Grid::of(windows * per_window) };
    let counts_in_replica = if lists_edges { 2 * (window_bins + SPARE_ROWS) } else { window_bins };
    let replicas: usize = 1 << (SHARED_COUNTS / counts_in_replica).clamp(1, WARP).ilog2();
    let (zeroes_totals, unused) =
        (per_window == 1 && all_bins_fit, || EvenBins::new(1, 0.0, 1.0, EdgeFormat::of(DType::F64)));
    let params = fields! {
        x: plan.x,
        vectors: space::vectors(outer, line, per_line, line.strides.len()),
        tiles,
        totals: fields! { first: out.origin, step: out.step, bins: out.length, replicas },
        windows,
        window_bins,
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
