//! Scans.

use super::Cuda;
use super::columns::{ColumnShape, Columns};
use super::kernel::{Grid, kernel};
use super::params::Params;
use super::reduce::fold_value;
use super::rows::{RowShape, Rows};
use super::scratch::Zone;
use super::tuning::{Access, ColumnTiles, RowCut, THREADS, Team, tree, vector_of};
use crate::plan::{Fold, OUT, ScanPlan, Walk, X};
use crate::{DType, Result};

/// The largest slot.
const SLOT_BYTES: usize = 16;
/// Keeps the busy ticket counter in a cache line of its own.
const COUNTER_BYTES: usize = 256;

kernel!(
    "scan_rows",
    struct RowsKey {
        fold: Fold,
        exclusive: bool,
        reverse: bool,
        r#in: DType,
        value: DType,
        out: DType,
        x_access: Access,
        out_access: Access,
        shape: RowShape,
    }
);

kernel!(
    "scan_columns",
    struct ColumnsKey {
        fold: Fold,
        exclusive: bool,
        r#in: DType,
        value: DType,
        out: DType,
        x_access: Access,
        out_access: Access,
        across: usize,
        radix: usize,
        height: usize,
        shape: ColumnShape,
    }
);

pub unsafe fn run(cuda: &Cuda, plan: &ScanPlan) -> Result<()> {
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

/// A scan holds its values unpacked, so the narrow ones take a register each.
fn in_register(value: DType) -> DType {
    if value.size() < 4 { DType::U32 } else { value }
}

/// Runs `launch` with the words of a `Chains` that has that many chains of `nodes` slots.
fn with_chains(
    cuda: &Cuda,
    count: usize,
    nodes: usize,
    launch: impl FnOnce([u64; 3]) -> Result<()>,
) -> Result<()> {
    let bytes = if count == 0 { 0 } else { COUNTER_BYTES + count * nodes * SLOT_BYTES };
    cuda.with_scratch([(Zone::Chains, bytes)], |[counter]| {
        launch([counter, counter + COUNTER_BYTES as u64, nodes as u64])
    })
}

unsafe fn rows(cuda: &Cuda, plan: &ScanPlan, value: DType, vector: usize) -> Result<()> {
    let line = plan.lines.line;
    let rows = Rows {
        outer: &plan.lines.outer,
        line,
        cut: RowCut::chained(line.extent, vector, in_register(value)),
    };
    let key = RowsKey {
        fold: plan.fold,
        exclusive: plan.exclusive,
        reverse: plan.reverse,
        r#in: plan.x.dtype,
        value,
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
            let mut params = Params::new(key.shape.wide);
            params.address(plan.out).address(plan.x).rows(&rows).all(&chains).count(prefetch_distance);
            // SAFETY: these are the kernel's grid and parameters.
            unsafe { cuda.launch(&key, grid, &params) }
        },
    )
}

unsafe fn columns(cuda: &Cuda, plan: &ScanPlan, value: DType, vector: usize) -> Result<()> {
    let (mut out, mut x, mut down) = (plan.out, plan.x, plan.lines.line);
    if plan.reverse {
        let last = down.extent as isize - 1;
        (out, x) = (out.offset(last * down.strides[OUT]), x.offset(last * down.strides[X]));
        down.strides = down.strides.map(|stride| -stride);
    }
    let columns = Columns::new(&plan.lines.outer, down.extent, vector);
    let cut = ColumnTiles::new(
        cuda.chip,
        columns.vectors(),
        columns.vector,
        columns.height,
        x.dtype,
        in_register(value),
    );
    let (height, nodes) = tree(cut.tiles, cut.radix);
    let key = ColumnsKey {
        fold: plan.fold,
        exclusive: plan.exclusive,
        r#in: x.dtype,
        value,
        out: out.dtype,
        x_access: columns.access(x, X, [down.strides[X]]),
        out_access: columns.access(out, OUT, [down.strides[OUT]]).unshifted(),
        across: cut.across,
        radix: cut.radix,
        height: height.max(1),
        shape: columns.shape(cuda.chip, cut.depth),
    };
    let grid = Grid::of(cut.strips * cut.tiles).check()?;
    let count = if cut.across == THREADS { 0 } else { cut.strips * cut.across * columns.vector };
    with_chains(cuda, count, nodes, |chains| {
        let mut params = Params::new(key.shape.wide);
        params.address(out).address(x).across(&columns).count(columns.height).signed(&down.strides);
        params.divisor(cut.strips).count(cut.tiles).all(&chains);
        // SAFETY: these are the kernel's grid and parameters.
        unsafe { cuda.launch(&key, grid, &params) }
    })
}
