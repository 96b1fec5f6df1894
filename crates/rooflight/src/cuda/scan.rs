//! Scans.

use super::Cuda;
use super::access::Access;
use super::columns::{ColumnShape, Columns};
use super::kernel::{Grid, kernel};
use super::params::{Param, Writer, fields};
use super::reduce::fold_value;
use super::rows::{RowShape, Rows};
use super::scratch::Zone;
use super::space::Divisor;
use super::tuning::{Chip, ColumnTiles, RowCut, THREADS, Team, WARP, tree, vector_of};
use crate::plan::{Fold, OUT, OldScanPlan, Origin, Walk, X};
use crate::{DType, Result};

/// The largest slot, which is a sector.
const SLOT_BYTES: usize = 32;
/// Keeps the busy ticket counter in a cache line of its own.
const COUNTER_BYTES: usize = 256;

kernel!(
    "scan_rows",
    struct ScanRowsKey {
        fold: Fold,
        exclusive: bool,
        reverse: bool,
        r#in: DType,
        plain: DType,
        out: DType,
        x_access: Access,
        out_access: Access,
        shape: RowShape,
    },
    SLOT_BYTES = SLOT_BYTES
);

kernel!(
    "scan_columns",
    struct ScanColumnsKey {
        fold: Fold,
        exclusive: bool,
        r#in: DType,
        plain: DType,
        out: DType,
        x_access: Access,
        out_access: Access,
        across: usize,
        radix: usize,
        height: usize,
        resident: usize,
        shape: ColumnShape,
    },
    SLOT_BYTES = SLOT_BYTES
);

pub unsafe fn run(cuda: &Cuda, plan: &OldScanPlan) -> Result<()> {
    let value = fold_value(plan.fold, plan.x.dtype, plan.out.dtype);
    let vector = vector_of([plan.x.dtype, plan.out.dtype]).min(8);
    // SAFETY: the plan is valid.
    unsafe {
        match plan.lines.walk() {
            Walk::Rows => rows(cuda, plan, value, vector),
            Walk::Columns => columns(cuda, plan, value, vector.min(ColumnTiles::WIDEST_VECTOR)),
        }
    }
}

/// The bytes that a thread holds of each element: a register at least, and for a float product an exponent too.
fn held_bytes(fold: Fold, value: DType) -> usize {
    value.size().max(4) * if fold == Fold::Prod && value.is_float() { 2 } else { 1 }
}

/// The scratch of a scan, as `lookback.cuh` has it.
struct Chains {
    counter: u64,
    nodes: usize,
}

impl Param for Chains {
    fn write(&self, writer: &mut impl Writer) {
        let Self { counter, nodes } = *self;
        fields! { counter, slots: counter + COUNTER_BYTES as u64, nodes }.write(writer);
    }
}

/// Runs `launch` with that many chains of `nodes` slots.
fn with_chains(
    cuda: &Cuda,
    count: usize,
    nodes: usize,
    launch: impl FnOnce(Chains) -> Result<()>,
) -> Result<()> {
    let bytes = if count == 0 { 0 } else { COUNTER_BYTES + count * nodes * SLOT_BYTES };
    cuda.with_scratch([(Zone::Chains, bytes)], |[counter]| launch(Chains { counter, nodes }))
}

unsafe fn rows(cuda: &Cuda, plan: &OldScanPlan, value: DType, vector: usize) -> Result<()> {
    let line = plan.lines.line;
    let rows = Rows {
        outer: &plan.lines.outer,
        line,
        cut: RowCut::chained(line.extent, vector, held_bytes(plan.fold, value)),
    };
    let key = ScanRowsKey {
        fold: plan.fold,
        exclusive: plan.exclusive,
        reverse: plan.reverse,
        r#in: plan.x.dtype,
        plain: value,
        out: plan.out.dtype,
        x_access: rows.access(plan.x, X),
        out_access: rows.access(plan.out, OUT),
        shape: rows.shape(cuda.chip),
    };
    let grid = rows.grid()?;
    let prefetch_distance = cuda.chip.prefetch_bytes()
        / (rows.cut.warps * rows.cut.run() * plan.x.dtype.size().max(plan.out.dtype.size()));
    with_chains(
        cuda,
        if rows.cut.team == Team::Grid { rows.count() } else { 0 },
        2 * rows.cut.slices,
        |chains| {
            let rows = rows.param(line.strides.len());
            let params = fields! { out: plan.out, x: plan.x, rows, chains, prefetch_distance };
            // SAFETY: these are the kernel's grid and parameters.
            unsafe { cuda.launch(&key, grid, key.shape.wide, params) }
        },
    )
}

/// What a scan down a dense matrix prefetches: from where, to where, and how much by each warp. It runs through
/// memory in order, so it is of use only if a whole row of tiles stays in L2.
fn matrix_prefetch(chip: Chip, x: Origin, [height, width]: [usize; 2], cut: ColumnTiles) -> [usize; 3] {
    let (first, row_bytes) = (x.address.addr(), width * x.dtype.size());
    let band_bytes = cut.height() * row_bytes;
    if band_bytes > 2 * chip.prefetch_bytes() {
        return [0; 3];
    }
    [
        first + chip.prefetch_bytes() / 2,
        first + height * row_bytes,
        band_bytes / (cut.strips * THREADS / WARP),
    ]
}

unsafe fn columns(cuda: &Cuda, plan: &OldScanPlan, value: DType, vector: usize) -> Result<()> {
    let ([out, x], down) = plan.forwards();
    let columns = Columns::new(&plan.lines.outer, down.extent, vector);
    let cut = ColumnTiles::new(
        cuda.chip,
        columns.vectors(),
        columns.vector,
        columns.height,
        x.dtype,
        held_bytes(plan.fold, value),
        columns.has_whole_vectors(),
    );
    let (height, nodes) = tree(cut.tiles, cut.radix);
    let key = ScanColumnsKey {
        fold: plan.fold,
        exclusive: plan.exclusive,
        r#in: x.dtype,
        plain: value,
        out: out.dtype,
        x_access: columns.access(x, X, [down.strides[X]]),
        out_access: columns.access(out, OUT, [down.strides[OUT]]).unshifted(),
        across: cut.across,
        radix: cut.radix,
        height: height.max(1),
        resident: cut.resident,
        shape: columns.shape(cuda.chip, cut.depth),
    };
    let grid = Grid::of(cut.strips * cut.tiles).check()?;
    let count = if cut.across == THREADS { 0 } else { cut.strips * cut.across * columns.vector };
    let [first, end, share] = match plan.lines.outer[..] {
        [across] if across.strides[X] == 1 && down.strides[X] == across.extent as isize => {
            matrix_prefetch(cuda.chip, x, [down.extent, across.extent], cut)
        }
        _ => [0; 3],
    };
    with_chains(cuda, count, nodes, |chains| {
        let params = fields! {
            out,
            x,
            across: columns.across(down.strides.len()),
            height: columns.height,
            down: down.strides,
            strips: Divisor(cut.strips),
            tiles: cut.tiles,
            chains,
            prefetch: fields! { first, end, share },
        };
        // SAFETY: these are the kernel's grid and parameters.
        unsafe { cuda.launch(&key, grid, key.shape.wide, params) }
    })
}
