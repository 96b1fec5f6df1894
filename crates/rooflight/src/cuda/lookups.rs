//! Maps that look up entries of a table, as `take` does, where vectors of those do not lie side by side.

use arrayvec::ArrayVec;

use super::Cuda;
use super::access::{Access, abuts};
use super::boxes::{BoxShape, Boxes, LEAST_TURNED};
use super::kernel::{Grid, kernel};
use super::numbering::{numbering, reach};
use super::params::fields;
use super::program::{ProgramKey, arguments};
use super::tuning::{Pass, Scraps, THREADS, VECTOR_BYTES, vector_for_lines, vector_of};
use crate::plan::{Axis, MapPlan, OUT, Source, X};
use crate::{DType, MAX_RANK, Result};

/// The elements that a thread takes at once, of a short program in a call that fills the chip. A box has twice as many.
const DEPTH: usize = 4;
/// About what the first cache holds.
const CACHED_SECTORS: usize = 6 << 10;

kernel!(
    "map_elements",
    struct ElementsKey {
        expression: ProgramKey,
        out: DType,
        wide: bool,
        rank: usize,
        depth: usize,
    },
    vector = 1usize,
);

kernel!(
    "lookup_boxes",
    struct BoxesKey {
        expression: ProgramKey,
        out: DType,
        wide: bool,
        rank: usize,
        shape: BoxShape,
    },
    vector = 1usize,
);

#[derive(Clone, Copy)]
pub struct Table {
    operand: usize,
    /// Of an element.
    size: usize,
    /// From one entry to the next.
    stride: isize,
}

pub fn tables(plan: &MapPlan) -> impl Iterator<Item = Table> {
    plan.program.sources.iter().filter_map(|&(input, source)| {
        let Source::Table { stride, .. } = source else { return None };
        Some(Table { operand: X + input, size: plan.program.inputs[input].dtype.size(), stride })
    })
}

/// Unless the plan is better off with the kernels of other maps.
pub unsafe fn run(cuda: &Cuda, plan: &MapPlan) -> Option<Result<()>> {
    let axes = plan.lines.axes();
    // One that is the same for all the elements, as knots are, lies in no order.
    let table = tables(plan).find(|table| axes.iter().any(|axis| axis.strides[table.operand] != 0))?;
    if plan.lines.outer.is_empty()
        || (0..plan.program.inputs.len()).any(|input| plan.program.draw(input).is_some())
    {
        return None;
    }
    // As it would be read if the indices counted up.
    let own = |axis: &Axis<_>| Axis {
        extent: axis.extent,
        strides: [if axis.strides[table.operand] == 0 { table.stride } else { axis.strides[table.operand] }],
    };
    let order: ArrayVec<_, MAX_RANK> = axes.iter().map(own).collect();
    // Boxes are slow to move narrow elements, so those go straight from the first cache if it can keep their sectors.
    let is_misordered = Scraps::of(&order, 0).is_some_and(|scraps| {
        scraps.slow_loads(table.size) && (table.size >= 4 || scraps.period > CACHED_SECTORS)
    });
    let takes_vectors = plan.lines.line.strides[table.operand] == 1
        && vector_for_lines(vector_of([plan.out.dtype]), plan.lines.line.extent) * table.size
            >= VECTOR_BYTES / 2;
    // SAFETY: the plan is valid.
    unsafe {
        if is_misordered && plan.lines.count() >= LEAST_TURNED && Boxes::can_take(&axes, plan.program) {
            Some(in_boxes(cuda, plan, Pass::of(&order, 0, table.size)))
        } else {
            (!takes_vectors && abuts(plan, OUT)).then(|| by_elements(cuda, plan))
        }
    }
}

fn deepest(plan: &MapPlan) -> usize {
    DEPTH.div_ceil(plan.program.bulk().div_ceil(4))
}

unsafe fn by_elements(cuda: &Cuda, plan: &MapPlan) -> Result<()> {
    let (axes, count) = (plan.lines.axes(), plan.lines.count());
    let expression = ProgramKey::new(plan.program, |_, _| Access::Aligned);
    let operands = expression.operands();
    let (wide, depth) =
        (cuda.chip.is_wide(reach(axes.iter(), operands)), cuda.chip.depth(count / 2, deepest(plan)));
    let key = ElementsKey { expression, out: plan.out.dtype, wide, rank: axes.len(), depth };
    let params =
        fields! { arguments: arguments(plan.program, plan.out), elements: numbering(axes, operands), count };
    // SAFETY: these are the kernel's grid and parameters.
    unsafe { cuda.launch(&key, Grid::of(count.div_ceil(depth * THREADS)), wide, params) }
}

unsafe fn in_boxes(cuda: &Cuda, plan: &MapPlan, early: Pass) -> Result<()> {
    let axes = plan.lines.axes();
    let expression = ProgramKey::new(plan.program, |_, _| Access::Aligned);
    let (operands, slots) =
        (expression.operands(), cuda.chip.depth(plan.lines.count() / 8, 2 * deepest(plan)).max(4));
    let boxes = Boxes::new(&axes, operands, early, plan.out.dtype.size(), slots).trimmed();
    let wide = cuda.chip.is_wide(reach(axes.iter(), operands));
    let key = BoxesKey { expression, out: plan.out.dtype, wide, rank: axes.len(), shape: boxes.shape() };
    let params = fields! { arguments: arguments(plan.program, plan.out), boxes: boxes.param() };
    // SAFETY: these are the kernel's grid and parameters.
    unsafe { cuda.launch(&key, boxes.grid(), wide, params) }
}
