//! Top-k of many short lines. Each takes a lane, in which every element counts those that beat it.

use super::grading::{Grade, Grading, SHORT, graded_as};
use crate::DType;
use crate::cpu::bricks::{Bricks, Operand, Place};
use crate::cpu::parallel;
use crate::cpu::simd::{Isa, with_format};
use crate::cpu::tile::Patch;
use crate::cpu::tuning::TILE;
use crate::cpu::workspace::Workspace;
use crate::plan::{Lines, OUT, TopKPlan, Walk, X};

/// An element takes about as long as moving this many bytes.
const COST: usize = 32;
/// Fewer lines would not repay the cutting of bricks.
const MANY_LINES: usize = 64;

pub fn suits(Lines { outer, line }: &Lines<3>) -> bool {
    line.extent <= SHORT && outer.count() >= MANY_LINES
}

pub unsafe fn choose<G: Grade>(isa: Isa, plan: &TopKPlan) {
    let (Lines { outer, line }, dtype) = (&plan.lines, graded_as(plan.x.dtype));
    let operands =
        [(OUT, plan.values), (X, plan.x), (TopKPlan::INDICES, plan.indices)].map(|(number, origin)| {
            let length = if number == X { line.extent } else { plan.k };
            Operand { origin, length, step: line.strides[number], is_written: number != X }
        });
    let bricks = Bricks::new(outer, &operands, Walk::Columns, TILE / line.extent);
    let grading = Grading::<G>::new(dtype, plan.ascending);
    parallel::for_each(bricks.cut.bricks(), plan.lines.count().saturating_mul(COST), &|numbers| {
        Workspace::with(|Workspace { scratch }| {
            bricks.visit(isa, numbers, &mut |columns, places| {
                let (x, order) = (places[X], scratch.values());
                Patch::new(x.origin, [line.extent, columns], [x.along, 1]).pack(isa, dtype, scratch.input());
                grading.sort_columns(isa, scratch.input().cast(), [line.extent, columns], order);
                write(places, order, [plan.k, columns]);
            })
        })
    });
}

/// `order` has a row for each rank, with the index of each column's element.
unsafe fn write(places: &[Place], order: *const u8, shape: [usize; 2]) {
    unsafe fn store<T>(
        to: Place,
        order: *const u8,
        [k, columns]: [usize; 2],
        item: impl Fn(isize, usize) -> T,
    ) {
        for rank in 0..k {
            let (to, order) =
                (to.origin.address.cast::<T>().offset(rank as isize * to.along), order.add(rank * columns));
            (0..columns).for_each(|column| to.add(column).write(item((*order.add(column)).into(), column)));
        }
    }
    unsafe fn element<T: Copy>(x: Place) -> impl Fn(isize, usize) -> T {
        move |index, column| *x.origin.address.cast::<T>().offset(index * x.along).add(column)
    }
    let (values, x, indices) = (places[OUT], places[X], places[TopKPlan::INDICES]);
    with_format!(indices.origin.dtype, [I64: i64, U32: u32], |Index| {
        store(indices, order, shape, |index, _| index as Index)
    });
    match x.origin.dtype.size() {
        1 if x.origin.dtype == DType::Bool => {
            store(values, order, shape, |index, column| element::<u8>(x)(index, column) != 0)
        }
        1 => store(values, order, shape, element::<u8>(x)),
        2 => store(values, order, shape, element::<u16>(x)),
        4 => store(values, order, shape, element::<u32>(x)),
        _ => store(values, order, shape, element::<u64>(x)),
    }
}
