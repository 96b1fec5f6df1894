//! Scans down columns.

use super::Cuda;
use super::access::Access;
use super::columns::{ColumnShape, Columns};
use super::kernel::{Grid, kernel};
use super::params::fields;
use super::reduce::fold_value;
use super::space::Divisor;
use super::tuning::{Chip, ColumnTiles, SECTOR_BYTES, THREADS, WARP, tree, vector_of};
use crate::plan::{Fold, OUT, Origin, ScanPlan, X};
use crate::{DType, Result};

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
    }
);

/// The bytes that a thread holds of each element: a register at least, and for a float product an exponent too.
fn held_bytes(fold: Fold, value: DType) -> usize {
    value.size().max(4) * if fold == Fold::Prod && value.is_float() { 2 } else { 1 }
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

pub unsafe fn run(cuda: &Cuda, plan: &ScanPlan) -> Result<()> {
    let plan = plan.as_old().ok_or_else(|| crate::error::error!(Unsupported, "not built yet"))?;
    let value = fold_value(plan.fold, plan.x.dtype, plan.out.dtype);
    let vector = vector_of([plan.x.dtype, plan.out.dtype]).min(ColumnTiles::WIDEST_VECTOR);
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
    cuda.with_chains(count * nodes * SECTOR_BYTES, |chains| {
        let params = fields! {
            out,
            x,
            across: columns.across(down.strides.len()),
            height: columns.height,
            down: down.strides,
            strips: Divisor(cut.strips),
            tiles: cut.tiles,
            chains,
            nodes,
            prefetch: fields! { first, end, share },
        };
        // SAFETY: these are the kernel's grid and parameters.
        unsafe { cuda.launch(&key, grid, key.shape.wide, params) }
    })
}
