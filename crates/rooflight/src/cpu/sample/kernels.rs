//! The passes of sampling over a row's logits.

use fearless_simd::prelude::*;

use crate::cpu::simd::math::{self, Reals};
use crate::cpu::simd::{Format, Isa, Real, Wide, each_vector, inside, prefetch, vectorize};
use crate::cpu::tuning::{PREFETCH_BYTES, SAMPLE_CHUNK};
use crate::plan::FULL_WEIGHT;

/// A float that can also be read into f64 lanes, where sums of weights are exact.
pub trait Exact: Real + PartialOrd {
    type Widened: Format<Lane = f64>;
}

impl Exact for f32 {
    type Widened = Wide<f32>;
}

impl Exact for f64 {
    type Widened = f64;
}

/// `count` of `values`, from `start` on, and zeros in the other lanes.
#[inline(always)]
pub unsafe fn load<F: Format, T, S: Simd, V: SimdBase<S, Element = F::Lane>>(
    simd: S,
    values: &[T],
    start: usize,
    count: usize,
) -> V {
    F::load(simd, values.as_ptr().add(start).cast(), count)
}

/// Finds the largest logit of each chunk, with a NaN taken for plus infinity.
pub fn peaks<T: Exact>(isa: Isa, logits: &[T], peaks: &mut Vec<T>) {
    #[inline(always)]
    fn kernel<T: Exact, S: Simd>(simd: S, logits: &[T], peaks: &mut [T]) {
        let [lowest, highest] =
            [T::Native::<S>::splat(simd, T::LOWEST), T::Native::<S>::splat(simd, T::HIGHEST)];
        for (chunk, peak) in logits.chunks(SAMPLE_CHUNK).zip(peaks) {
            let mut tops = lowest;
            each_vector(
                chunk.len(),
                T::Native::<S>::LEN,
                #[inline(always)]
                |start, count| {
                    prefetch(chunk.as_ptr().wrapping_add(start).cast::<u8>().wrapping_add(PREFETCH_BYTES));
                    // SAFETY: these elements are in the chunk.
                    let x: T::Native<S> = unsafe { load::<T, _, _, _>(simd, chunk, start, count) };
                    tops = tops.max(
                        inside::<S, T::Native<S>>(simd, count).select(x.is_nan().select(highest, x), lowest),
                    );
                },
            );
            *peak = tops.reduce_max();
        }
    }
    peaks.resize(logits.len().div_ceil(SAMPLE_CHUNK), T::LOWEST);
    vectorize!(isa, |simd| kernel(simd, logits, peaks))
}

/// From logits to weights. A token weighs nothing if its logit is under `floor`.
#[derive(Clone, Copy)]
pub struct Scale<T> {
    pub top: T,
    pub gain: T,
    pub floor: T,
}

impl<T: Exact> Scale<T> {
    /// Returns the sum of the weights, of which there is one for each logit.
    pub fn weigh(self, isa: Isa, logits: &[T], weights: &mut [T]) -> f64 {
        assert_eq!(logits.len(), weights.len());
        // SAFETY: the lengths agree.
        vectorize!(isa, |simd| unsafe { self.kernel(simd, logits, weights) })
    }

    #[inline(always)]
    unsafe fn kernel<S: Simd>(self, simd: S, logits: &[T], weights: &mut [T]) -> f64 {
        // The difference of two halves cannot overflow.
        let (half_top, gain) = (self.top.to_f64() / 2.0, self.gain.to_f64() * 2.0);
        each_vector(
            logits.len(),
            T::Native::<S>::LEN,
            #[inline(always)]
            |start, count| {
                let x: T::Native<S> = load::<T, _, _, _>(simd, logits, start, count);
                let share = math::exp_falling(x.mul_sub(x.all(0.5), x.all(half_top)) * x.all(gain));
                let weight = (share * x.all(FULL_WEIGHT.into())).round_ties_even();
                let cut = x.simd_lt(self.floor);
                T::store(weights.as_mut_ptr().add(start).cast(), count, weight.zero_where(cut));
            },
        );
        let mut sums = [S::f64s::splat(simd, 0.0); 2];
        each_vector(
            weights.len(),
            S::f64s::LEN,
            #[inline(always)]
            |start, count| {
                sums = [sums[1], sums[0] + load::<T::Widened, _, _, S::f64s>(simd, weights, start, count)]
            },
        );
        (sums[0] + sums[1]).reduce_sum()
    }
}
