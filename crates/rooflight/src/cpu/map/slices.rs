//! A take of whole slices, a brick at a time. The indices go into the route, which leads straight to the output.

use super::code::table_axis;
use super::take::place_of;
use crate::DType;
use crate::cpu::bricks::{Cut, Route, Side, Strided};
use crate::cpu::parallel;
use crate::cpu::simd::Isa;
use crate::cpu::tuning::{BRICK_RUN, CACHE_LINE, MAX_LANES, PARALLEL_BYTES, STRETCH, TILE};
use crate::plan::{MapPlan, Node, OUT, Origin, Step, X};

/// Moving an element by itself takes about as long as moving this many bytes in a run.
const COST: usize = 16;

pub struct SliceTake {
    cut: Cut,
    out: Strided,
    table: Strided,
    /// The one along which the indices change, with the table's extent and stride there.
    axis: usize,
    extent: usize,
    stride: isize,
    indices: (Origin, isize),
    elements: usize,
}

impl SliceTake {
    /// If the plan is no more than such a take, with every index in range.
    #[inline(never)]
    pub unsafe fn of(MapPlan { out, program, lines }: &MapPlan) -> Option<Self> {
        let [Node { step: Step::Input(index), .. }, Node { step: Step::Take(table, _), dtype }] =
            program.nodes[..]
        else {
            return None;
        };
        let ([index, table], axes) = ([index, table].map(usize::from), lines.axes());
        let mut indexed = (0..axes.len()).filter(|&axis| axes[axis].strides[X + index] != 0);
        let (Some(axis), None) = (indexed.next(), indexed.next()) else { return None };
        let is_copy = program.sources.len() == 1 && dtype == out.dtype && dtype != DType::Bool;
        let is_one_index = axes.len() > 1 && axes[axis].strides[X + table] == 0;
        let is_better_interpreted = match lines.line.strides[X + table] {
            // It prefetches and streams long rows, where they are many enough to repay its compiling.
            1 => {
                lines.line.extent * dtype.size() >= BRICK_RUN
                    && lines.count() * dtype.size() >= PARALLEL_BYTES
            }
            // No two bricks would have the same route.
            _ => axis == lines.outer.len() && lines.line.extent > STRETCH,
        };
        if !is_copy || !is_one_index || is_better_interpreted || lines.count() <= TILE {
            return None;
        }
        let (count, own) = (axes[axis].extent, table_axis(program, table));
        let mut take = Self {
            cut: Cut::new(&axes),
            out: Strided::new(*out, &axes, OUT),
            table: Strided::new(program.inputs[table], &axes, X + table),
            axis,
            extent: own.extent,
            stride: own.stride,
            indices: (program.inputs[index], axes[axis].strides[X + index]),
            elements: lines.count(),
        };
        // Where neighbouring slices share cache lines, a brick takes them all.
        let mut most = 2 * TILE;
        if own.stride.unsigned_abs() * dtype.size() < CACHE_LINE && count <= STRETCH {
            most = (MAX_LANES * count).clamp(most, STRETCH);
            let is_finer = |other: &usize| axes[*other].strides[X + table].abs() < own.stride.abs();
            for other in (0..axes.len()).filter(|&other| other != axis).filter(is_finer).chain([axis]) {
                take.cut.lengthen(other, usize::MAX, most);
            }
        }
        take.cut.grow(&[take.out, take.table], most);
        (0..count).all(|number| take.pick(number).is_some()).then_some(take)
    }

    #[inline(always)]
    unsafe fn pick(&self, number: usize) -> Option<isize> {
        let (Origin { address, dtype }, at) = (self.indices.0, number as isize * self.indices.1);
        let index = match dtype {
            DType::I32 => (*address.cast::<i32>().offset(at)).into(),
            _ => *address.cast::<i64>().offset(at),
        };
        place_of(index, self.extent)
    }

    pub unsafe fn run(&self, isa: Isa) {
        let Self { cut, out, table, axis, .. } = self;
        parallel::for_each(cut.bricks(), self.elements.saturating_mul(COST), &|numbers| {
            let (mut route, mut picks, mut laid) = (Route::default(), Vec::new(), None);
            for [starts, sides] in numbers.map(|number| cut.brick(number)) {
                let pick = |number| self.pick(number).expect("they have been checked");
                let (first, count) = (starts[*axis], sides[*axis]);
                // Picks count from the first, so one route serves all bricks that are within a slice.
                let (base, wanted) = (pick(first), Some((if count > 1 { first } else { 0 }, sides)));
                if std::mem::replace(&mut laid, wanted) != wanted {
                    picks.clear();
                    picks.extend((first..first + count).map(|number| pick(number) - base));
                    let side = |own: usize| {
                        let picks = (own == *axis).then_some(&picks[..]);
                        let stride = if own == *axis { self.stride } else { table.strides[own] };
                        Side { length: sides[own], strides: [stride, out.strides[own]], picks }
                    };
                    route.lay(out.origin.dtype, (0..cut.rank).map(side));
                }
                route.gather(
                    isa,
                    table.at(&starts).offset(base * self.stride).address,
                    out.at(&starts).address,
                    0,
                );
            }
        });
    }
}
