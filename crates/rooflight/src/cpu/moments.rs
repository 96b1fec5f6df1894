//! The moments of a program's values: sums of powers within a tile, and then merges in a fixed order.

use fearless_simd::prelude::*;

use super::map::{self, Computation};
use super::parallel;
use super::simd::{Format, Isa, Real, Wide, each_vector, inside, vectorize, vectorize_widely, with_format};
use super::tuning::TILE;
use crate::Moments;
use crate::plan::{MapPlan, Origin, X};

pub unsafe fn run(isa: Isa, plan: &MapPlan) -> Moments {
    let program = plan.program;
    let tiling = map::tiling(program, &plan.lines, X + program.inputs.len(), TILE);
    let computation = Computation::new(isa, program, &tiling, tiling.traffic(1));
    let parts = parallel::in_parts(
        tiling.bundles() * tiling.runs(),
        tiling.traffic(map::cost(program) + 4),
        |numbers, workspace| {
            let mut evaluator = computation.evaluator(TILE);
            let mut total = Moments::default();
            tiling.blocks(numbers).for_each(|block| {
                let values = computation.values(&mut evaluator, &block, workspace.scratch);
                total = total.merge(&of_run(isa, values.origin, values.rows * values.columns));
            });
            total
        },
    );
    parts.sum()
}

/// Of `count` dense f32 or f64, which are at least one and no more than a tile.
pub unsafe fn of_run(isa: Isa, values: Origin, count: usize) -> Moments {
    #[inline(always)]
    unsafe fn kernel<F: Format<Lane = f64>, S: Simd, V: SimdFloat<S, Element = f64>>(
        zero: V,
        values: *const u8,
        length: usize,
    ) -> Moments {
        let rough = about::<F, S, V>(zero, F::load::<S, S::f64s>(zero.token(), values, 1)[0], values, length);
        // An outlier for a pivot cancels digits, which only f32 has to spare.
        if F::SIZE == 8 && rough.mean().is_finite() {
            about::<F, S, V>(zero, rough.mean(), values, length)
        } else {
            rough
        }
    }
    #[inline(always)]
    unsafe fn about<F: Format<Lane = f64>, S: Simd, V: SimdFloat<S, Element = f64>>(
        zero: V,
        pivot: f64,
        values: *const u8,
        length: usize,
    ) -> Moments {
        let simd = zero.token();
        let [mut first, mut second, mut third, mut fourth] = [zero; 4];
        each_vector(
            length,
            V::LEN,
            #[inline(always)]
            |start, count| {
                let gap = inside::<S, V>(simd, count)
                    .select(F::load::<S, V>(simd, values.add(start * F::SIZE), count) - pivot, zero);
                let square = gap * gap;
                (first, second) = (first + gap, second + square);
                (third, fourth) = (square.mul_add(gap, third), square.mul_add(square, fourth));
            },
        );
        let sums = [first.reduce_sum(), second.reduce_sum(), third.reduce_sum(), fourth.reduce_sum()];
        Moments::about(pivot, length as u64, sums)
    }
    let moments = with_format!(values.dtype, [F32: Wide<f32>, F64: f64], |F| vectorize_widely!(isa, f64, |zeros| kernel::<F, _, _>(zeros, values.address, count)));
    if moments.mean().is_finite() {
        return moments;
    }
    // The pivot may have been infinite, or the deviations from it.
    let mean = with_format!(values.dtype, [F32: f32, F64: f64], |T| {
        let values = std::slice::from_raw_parts(values.address.cast::<T>(), count);
        values.iter().map(|value| value.to_f64() / count as f64).sum()
    });
    Moments::unbounded(count as u64, mean)
}
