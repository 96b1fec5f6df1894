//! Elementwise expressions.

use arrayvec::ArrayVec;

use super::Cuda;
use super::access::{Access, strides};
use super::kernel::{Grid, kernel};
use super::params::fields;
use super::program::{self, ProgramKey, arguments};
use super::space::{self, space};
use super::tuning::{THREADS, vector_for_lines, vector_of};
use crate::plan::{Axis, MapPlan, OPERANDS, OUT, Origin, Source};
use crate::{DType, MAX_RANK, Result};

/// The shared memory that a block may use to turn tiles.
const TILE_BYTES: usize = 32 << 10;

kernel!(
    "map",
    struct MapKey {
        expression: ProgramKey,
        out: DType,
        out_access: Access,
        wide: bool,
        rank: usize,
        vector: usize,
    }
);

kernel!(
    "map_tiles",
    struct TilesKey {
        expression: ProgramKey,
        out: DType,
        out_access: Access,
        wide: bool,
        rank: usize,
        vector: usize,
        tile: usize,
        /// A bit for each operand that is loaded down the tile.
        transposed: usize,
    }
);

pub unsafe fn run(cuda: &Cuda, plan: &MapPlan) -> Result<()> {
    let vector = program::vector(plan.program, Some(plan.out.dtype));
    let has_table = plan.program.sources.iter().any(|(_, source)| matches!(source, Source::Table { .. }));
    // What is the same all along a line, as an index is that picks a row, is loaded once whatever its width.
    let along = plan.operands().zip(plan.lines.line.strides).filter(|&(_, stride)| stride != 0);
    let widest = vector_of(along.map(|(origin, _)| origin.dtype));
    // A tile that is mostly empty gains nothing over the caches.
    let fills_tiles = |&axis: &usize| plan.lines.outer[axis].extent.min(plan.lines.line.extent) >= 16;
    // SAFETY: the plan is valid.
    unsafe {
        match plan.transposed_axis().filter(|axis| !has_table && fills_tiles(axis)) {
            Some(axis) => tiles(cuda, plan, vector, axis),
            None => lines(cuda, plan, vector_for_lines(widest, plan.lines.line.extent)),
        }
    }
}

unsafe fn lines(cuda: &Cuda, plan: &MapPlan, vector: usize) -> Result<()> {
    let (outer, line) = (&plan.lines.outer, plan.lines.line);
    let access = |origin, operand| Access::of(origin, vector, line.strides[operand], strides(outer, operand));
    // Vectors are cut where the output is aligned, which is up to a vector before each line starts.
    let out_access = access(plan.out, OUT);
    let shifted = out_access == Access::Shifted;
    let expression = ProgramKey::new(plan.program, |origin, operand| match access(origin, operand) {
        Access::Aligned if shifted => {
            access(Origin { address: origin.address.wrapping_add(1), ..origin }, operand)
        }
        access => access,
    });
    let per_line = (line.extent + if shifted { vector - 1 } else { 0 }).div_ceil(vector);
    let vectors = outer.count() * per_line;
    let wide = cuda.chip.is_wide(vectors);
    let params = fields! {
        arguments: arguments(plan.program, plan.out),
        vectors: space::vectors(outer, &line, per_line, expression.operands()),
    };
    let key = MapKey { expression, out: plan.out.dtype, out_access, wide, rank: outer.len() + 1, vector };
    // SAFETY: these are the kernel's grid and parameters.
    unsafe { cuda.launch(&key, Grid::of(vectors.div_ceil(THREADS)), wide, params) }
}

unsafe fn tiles(cuda: &Cuda, plan: &MapPlan, vector: usize, axis: usize) -> Result<()> {
    let (mut outer, along) = (plan.lines.outer.clone(), plan.lines.line);
    let down = outer.remove(axis);
    // Inputs are turned for as long as shared memory holds their smallest tiles, and the rest are read with a stride.
    let (mut transposed, mut turned_bytes) = (0, 0);
    for (operand, Origin { dtype, .. }) in plan.operands().enumerate().skip(1) {
        let fits = 32 * 32 * (turned_bytes + dtype.size()) <= TILE_BYTES;
        if fits && down.strides[operand] == 1 && along.strides[operand].abs() > 1 {
            (transposed, turned_bytes) = (transposed | 1 << operand, turned_bytes + dtype.size());
        }
    }
    let access = |origin, operand: usize| {
        let (line, between) = if transposed >> operand & 1 == 1 { (down, along) } else { (along, down) };
        Access::of(
            origin,
            vector,
            line.strides[operand],
            strides(&outer, operand).chain([between.strides[operand]]),
        )
    };
    let (expression, out_access) = (ProgramKey::new(plan.program, access), access(plan.out, OUT).unshifted());
    let operands = expression.operands();
    let tile = if 64 * 64 * turned_bytes <= TILE_BYTES && vector > 2 { 64 } else { 32 };

    // Two more strides make the tile's first row and column come out as offsets.
    let widened = |axis: &Axis<OPERANDS>, step: usize, coordinate: Option<usize>| {
        let mut strides = [0; OPERANDS + 2];
        strides[..operands].copy_from_slice(&axis.strides[..operands]);
        coordinate.inspect(|coordinate| strides[operands + coordinate] = 1);
        Axis { extent: axis.extent.div_ceil(step), strides: strides.map(|stride| stride * step as isize) }
    };
    let squares = [widened(&down, tile, Some(0)), widened(&along, tile, Some(1))];
    let axes: ArrayVec<_, MAX_RANK> =
        outer.iter().map(|axis| widened(axis, 1, None)).chain(squares).collect();

    let wide = cuda.chip.always_wide;
    let params = fields! {
        arguments: arguments(plan.program, plan.out),
        tiles: space(&axes, operands + 2),
        height: down.extent,
        width: along.extent,
        down: &down.strides[..operands],
        along: &along.strides[..operands],
    };
    let key = TilesKey {
        expression,
        out: plan.out.dtype,
        out_access,
        wide,
        rank: axes.len(),
        vector,
        tile,
        transposed,
    };
    // SAFETY: these are the kernel's grid and parameters.
    unsafe { cuda.launch(&key, Grid::of(axes.iter().map(|axis| axis.extent).product()), wide, params) }
}
