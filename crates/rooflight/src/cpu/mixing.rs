//! A matrix times the normals of a step, with a path to a lane.

use fearless_simd::prelude::*;

use super::simd::{Isa, Real, each_vector, vectorize, vectorize_widely, with_format};
use super::tuning::STRIP_BYTES;
use crate::plan::{MAX_DRAWS, MIXED_GROUP, Model};

/// From a strip of `paths` values for each normal to the strips from `to` on, which are whole groups.
pub unsafe fn mix(isa: Isa, model: &Model, normals: &[*const u8], to: *mut u8, paths: usize) {
    with_format!(model.dtype, [F32: f32, F64: f64], |T| {
        vectorize_widely!(isa, T, |zeros| kernel::<T, _, _>(zeros, model, normals, to, paths))
    })
}

#[inline(always)]
unsafe fn kernel<T: Real, S: Simd, V: SimdFloat<S, Element = T>>(
    zero: V,
    model: &Model,
    normals: &[*const u8],
    to: *mut u8,
    paths: usize,
) {
    let (simd, matrix, pitch) =
        (zero.token(), model.program.inputs[0].address.cast::<T>(), model.mixed_pitch());
    // Where they lie, a strip apart, they would crowd a few sets of the cache.
    let mut held = [zero; MAX_DRAWS];
    each_vector(
        paths,
        V::LEN,
        #[inline(always)]
        |start, count| {
            for (own, from) in held.iter_mut().zip(normals) {
                *own = T::load(simd, from.add(start * T::SIZE), count);
            }
            for (group, spans) in model.mixed.chunks(MIXED_GROUP).enumerate() {
                let (first_row, columns) = (group * MIXED_GROUP, spans[0].start..spans[spans.len() - 1].end);
                let (mut entries, mut sums) =
                    (matrix.add(columns.start * pitch + first_row), [zero; MIXED_GROUP]);
                for &normal in &held[columns] {
                    for (row, sum) in sums.iter_mut().enumerate() {
                        *sum = normal.mul_add(V::splat(simd, *entries.add(row)), *sum);
                    }
                    entries = entries.wrapping_add(pitch);
                }
                for (row, &sum) in sums.iter().enumerate() {
                    to.add((first_row + row) * STRIP_BYTES + start * T::SIZE)
                        .cast::<V>()
                        .write_unaligned(sum);
                }
            }
        },
    );
}
