//! Elementwise expressions.

use arrayvec::ArrayVec;

use super::access::{Access, abuts, strides};
use super::boxes::{BoxShape, Boxes, LEAST_TURNED};
use super::kernel::{Grid, kernel};
use super::numbering::{numbering, reach};
use super::params::fields;
use super::program::{self, ProgramKey, arguments};
use super::space::{self, space};
use super::tuning::{Pass, Scraps, THREADS, vector_for_lines, vector_of};
use super::{Cuda, lookups, map_bricks};
use crate::plan::{Axis, MapPlan, OPERANDS, OUT, Origin, Source, X};
use crate::{DType, MAX_RANK, Result};

/// The shared memory that a block may use to turn tiles.
const TILE_BYTES: usize = 32 << 10;
/// From so many vectors on, a line's ragged ends cost less than gathering does.
const LONG_LINE: usize = 64;

kernel!(
    "map",
    struct MapKey {
        expression: ProgramKey,
        out: DType,
        out_access: Access,
        wide: bool,
        rank: usize,
        vector: usize,
        depth: usize,
    }
);

kernel!(
    "map_flat",
    struct FlatKey {
        expression: ProgramKey,
        out: DType,
        wide: bool,
        rank: usize,
        vector: usize,
        long_lines: bool,
        /// A bit for each operand that is loaded an element at a time.
        gathered: usize,
    }
);

kernel!(
    "map_boxes",
    struct BoxesKey {
        expression: ProgramKey,
        out: DType,
        wide: bool,
        rank: usize,
        shape: BoxShape,
        /// A bit for each operand that is loaded in the early pass.
        turned: usize,
    },
    vector = 1usize,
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
    let has_table = lookups::tables(plan).next().is_some();
    // SAFETY: the plan is valid.
    if has_table && let Some(outcome) = unsafe { lookups::run(cuda, plan) } {
        return outcome;
    }
    // What is the same all along a line, as an index is that picks a row, is loaded once whatever its width.
    let along = plan.operands().zip(plan.lines.line.strides).filter(|&(_, stride)| stride != 0);
    let widest = vector_of(along.map(|(origin, _)| origin.dtype));
    // A tile that is mostly empty gains nothing over the caches.
    let fills_tiles = |&axis: &usize| plan.lines.outer[axis].extent.min(plan.lines.line.extent) >= 16;
    let transposed = plan.transposed_axis().filter(|axis| !has_table && fills_tiles(axis));
    // SAFETY: the plan is valid.
    unsafe {
        match (transposed, misordered(plan)) {
            (Some(axis), None) => tiles(cuda, plan, vector, axis),
            (Some(axis), _) if suits_tiles(plan, vector, axis) => tiles(cuda, plan, vector, axis),
            (_, Some(leader)) => {
                map_bricks::run(cuda, plan, leader).unwrap_or_else(|| boxes(cuda, plan, leader))
            }
            _ => match gathered(plan, vector) {
                Some(gathered) => flat(cuda, plan, vector, gathered),
                None => lines(cuda, plan, vector_for_lines(widest, plan.lines.line.extent)),
            },
        }
    }
}

/// Whether tiles would be mostly full, and of aligned vectors.
fn suits_tiles(plan: &MapPlan, vector: usize, axis: usize) -> bool {
    let axes = plan.lines.axes();
    let is_aligned = |(operand, origin)| {
        Access::of(origin, vector, 1, strides(&axes, operand).filter(|&stride| stride != 1))
            == Access::Aligned
    };
    let fills = |extent: usize| 4 * extent >= 3 * extent.next_multiple_of(64);
    fills(axes[axis].extent) && fills(plan.lines.line.extent) && plan.operands().enumerate().all(is_aligned)
}

/// The largest input that would be read in scraps in the output's order, if boxes can take the map.
fn misordered(plan: &MapPlan) -> Option<usize> {
    if plan.lines.outer.is_empty() || !plan.program.sources.is_empty() {
        return None;
    }
    let axes = plan.lines.axes();
    let own_count = |operand: usize| -> usize {
        axes.iter().filter(|axis| axis.strides[operand] != 0).map(|axis| axis.extent).product()
    };
    let is_scraps = |&(operand, origin): &(usize, Origin)| {
        Scraps::of(&axes, operand).is_some_and(|scraps| scraps.slow_loads(origin.dtype.size()))
    };
    let inputs = plan.operands().enumerate().skip(X).filter(is_scraps).map(|(operand, _)| operand);
    let leader = inputs.max_by_key(|&operand| own_count(operand))?;
    (own_count(leader) >= LEAST_TURNED && Boxes::can_take(&axes, plan.program)).then_some(leader)
}

unsafe fn boxes(cuda: &Cuda, plan: &MapPlan, leader: usize) -> Result<()> {
    let axes = plan.lines.axes();
    let finest = |operand: usize| {
        (0..axes.len()).min_by_key(|&axis| axes[axis].strides[operand].unsigned_abs().wrapping_sub(1))
    };
    let inputs = X..plan.operands().count();
    let turned =
        inputs.filter(|&operand| finest(operand) == finest(leader) && Scraps::of(&axes, operand).is_some());
    let expression = ProgramKey::new(plan.program, |_, _| Access::Aligned);
    let operands = expression.operands();
    // A thread holds a word or two of each input in every slot.
    let words: usize = plan.program.inputs.iter().map(|input| input.dtype.size().div_ceil(4)).sum();
    let most = 32 / words.next_power_of_two().max(plan.program.bulk()).clamp(2, 8);
    let early = Pass::of(&axes, leader, plan.program.inputs[leader - X].dtype.size());
    let slots = cuda.chip.depth(plan.lines.count() / 8, most).max(4);
    let boxes = Boxes::new(&axes, operands, early, plan.out.dtype.size(), slots).trimmed();
    let wide = cuda.chip.is_wide(reach(axes.iter(), operands));
    let key = BoxesKey {
        expression,
        out: plan.out.dtype,
        wide,
        rank: axes.len(),
        shape: boxes.shape(),
        turned: turned.map(|operand| 1 << operand).sum(),
    };
    let params = fields! { arguments: arguments(plan.program, plan.out), boxes: boxes.param() };
    // SAFETY: these are the kernel's grid and parameters.
    unsafe { cuda.launch(&key, boxes.grid(), wide, params) }
}

/// The inputs that a flat map would gather, if the lines are so short and ragged that it should run.
fn gathered(plan: &MapPlan, vector: usize) -> Option<usize> {
    let (outer, line) = (&plan.lines.outer, plan.lines.line);
    let is_short = !outer.is_empty() && line.extent < LONG_LINE * vector;
    if !is_short || !abuts(plan, OUT) || Access::of(plan.out, vector, 1, []) != Access::Aligned {
        return None;
    }
    let (mut gathered, mut are_whole) = (0, line.extent.is_multiple_of(vector));
    for (operand, origin) in plan.operands().enumerate().skip(X) {
        let step = line.strides[operand];
        if abuts(plan, operand) || strides(outer, operand).chain([step]).all(|stride| stride == 0) {
            continue;
        }
        matches!(plan.program.source(operand - X), Source::Stored).then_some(())?;
        gathered |= 1 << operand;
        are_whole &= Access::of(origin, vector, step, strides(outer, operand)) != Access::Strided;
    }
    (!are_whole).then_some(gathered)
}

unsafe fn flat(cuda: &Cuda, plan: &MapPlan, vector: usize, gathered: usize) -> Result<()> {
    let (axes, line, count) = (plan.lines.axes(), plan.lines.line, plan.lines.count());
    let expression = ProgramKey::new(plan.program, |origin, operand| match gathered >> operand & 1 {
        0 => Access::of(origin, vector, line.strides[operand], []),
        _ => Access::Strided,
    });
    let operands = expression.operands();
    let wide = cuda.chip.is_wide(reach(axes.iter(), operands));
    let long_lines = line.extent >= vector;
    let key =
        FlatKey { expression, out: plan.out.dtype, wide, rank: axes.len(), vector, long_lines, gathered };
    let params =
        fields! { arguments: arguments(plan.program, plan.out), elements: numbering(axes, operands), count };
    // SAFETY: these are the kernel's grid and parameters.
    unsafe { cuda.launch(&key, Grid::of(count.div_ceil(vector * THREADS)), wide, params) }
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
    // Narrow vectors keep memory busy only if a thread has several.
    let narrowness = (vector_of([plan.out.dtype]) / vector).clamp(1, 4);
    let depth = cuda.chip.depth(vectors, narrowness.div_ceil(plan.program.bulk().div_ceil(2)));
    let key =
        MapKey { expression, out: plan.out.dtype, out_access, wide, rank: outer.len() + 1, vector, depth };
    // SAFETY: these are the kernel's grid and parameters.
    unsafe { cuda.launch(&key, Grid::of(vectors.div_ceil(depth * THREADS)), wide, params) }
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
