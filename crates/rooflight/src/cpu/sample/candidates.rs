//! Selection by mass without a sort: quickselect, whose partitions are vector compressions.

use fearless_simd::prelude::*;

use super::kernels::{Exact, load};
use crate::cpu::simd::math::Reals;
use crate::cpu::simd::{Isa, each_vector, inside, vectorize};
use crate::cpu::tuning::{MAX_CANDIDATES, MAX_LANES};

/// The pivot of a long list is the median of this many of its logits.
const PIVOT_SAMPLE: usize = 15;

/// Logits, none of them NaN, each with a mass that is a positive whole number.
pub struct Candidates<T> {
    isa: Isa,
    logits: Vec<T>,
    masses: Vec<T>,
    /// Whether some found no room.
    overflowed: bool,
    /// Places the pivots, so that no order of a row is slow. The result does not depend on it.
    noise: u32,
}

impl<T: Exact> Candidates<T> {
    pub fn new(isa: Isa) -> Self {
        Self { isa, logits: Vec::new(), masses: Vec::new(), overflowed: false, noise: 1 }
    }

    /// Adds the logits that are at or above `floor`, each with a mass of 1.
    pub fn count(&mut self, logits: &[T], floor: T) {
        if !self.reserve(logits.len()) {
            return;
        }
        // SAFETY: there is room for them all, and each logit serves as its own mass.
        vectorize!(self.isa, |simd| unsafe {
            self.append(
                simd,
                [logits.as_ptr(); 2],
                logits.len(),
                #[inline(always)]
                |logit, _| (logit.simd_ge(floor), logit.all(1.0)),
            )
        })
    }

    /// Adds the logits whose mass is over `slight`, which is not negative, and which lie between two bounds. A bound
    /// that is NaN is none.
    pub fn extend(&mut self, logits: &[T], masses: &[T], slight: T, [low, high]: [T; 2]) {
        assert_eq!(logits.len(), masses.len());
        if !self.reserve(logits.len()) {
            return;
        }
        // SAFETY: there is room for them all, and each has a mass.
        vectorize!(self.isa, |simd| unsafe {
            self.append(
                simd,
                [logits.as_ptr(), masses.as_ptr()],
                logits.len(),
                #[inline(always)]
                |logit, mass| (mass.simd_gt(slight) & !(logit.simd_le(low) | logit.simd_ge(high)), mass),
            )
        })
    }

    /// The logit at which the running mass, from the largest logit down, passes `rank`, which is less than the total.
    /// It leaves the list empty. If they did not all fit, `row` shows them again: chunks of logits, with their masses.
    pub fn take_passing(&mut self, rank: f64, row: impl Fn(&mut dyn FnMut(&[T], &[T]))) -> T {
        let (isa, mut bounds, mut passed) = (self.isa, unbounded(), 0.0);
        while self.overflowed {
            let (pivot, mut above, mut level) = (self.pivot(), 0.0, 0.0);
            row(&mut |logits, masses| {
                let own = masses_around(isa, logits, masses, pivot);
                (above, level) = (above + own[0], level + own[1]);
            });
            self.clear();
            if (above..above + level).contains(&rank) {
                return pivot;
            } else if rank < above {
                bounds[0] = pivot;
            } else {
                (bounds[1], passed) = (pivot, above + level);
            }
            row(&mut |logits, masses| self.extend(logits, masses, T::default(), bounds));
        }
        self.select(rank - passed)
    }

    fn clear(&mut self) {
        self.logits.clear();
        self.masses.clear();
        self.overflowed = false;
    }

    fn select(&mut self, mut rank: f64) -> T {
        loop {
            let (pivot, length) = (self.pivot(), self.logits.len());
            let [above, level] = masses_around(self.isa, &self.logits, &self.masses, pivot);
            let from = [self.logits.as_mut_ptr().cast_const(), self.masses.as_mut_ptr().cast_const()];
            self.clear();
            if (above..above + level).contains(&rank) {
                return pivot;
            }
            let lower = rank >= above;
            rank -= if lower { above + level } else { 0.0 };
            let list = &mut *self;
            // SAFETY: the list is compressed onto itself, and no store passes the vector that was just read.
            vectorize!(list.isa, |simd| unsafe {
                list.append(
                    simd,
                    from,
                    length,
                    #[inline(always)]
                    |logit, mass| (if lower { logit.simd_lt(pivot) } else { logit.simd_gt(pivot) }, mass),
                )
            });
        }
    }

    /// Returns whether there is room.
    fn reserve(&mut self, count: usize) -> bool {
        self.overflowed |= self.logits.len() + count > MAX_CANDIDATES;
        for list in [&mut self.logits, &mut self.masses] {
            list.reserve(if self.overflowed { 0 } else { count + MAX_LANES });
        }
        !self.overflowed
    }

    fn pivot(&mut self) -> T {
        let mut sample = [T::default(); PIVOT_SAMPLE];
        let sample = &mut sample[..(self.logits.len() / 128).clamp(1, PIVOT_SAMPLE)];
        for logit in &mut *sample {
            self.noise = self.noise.wrapping_mul(0x9e37_79b5).wrapping_add(1);
            *logit = self.logits[((u64::from(self.noise) * self.logits.len() as u64) >> 32) as usize];
        }
        *sample.select_nth_unstable_by(sample.len() / 2, |a, b| a.to_f64().total_cmp(&b.to_f64())).1
    }

    /// Appends the lanes that `choose` picks, with the masses that it gives them. It stores whole vectors.
    #[inline(always)]
    unsafe fn append<S: Simd>(
        &mut self,
        simd: S,
        [logits, masses]: [*const T; 2],
        length: usize,
        choose: impl Fn(T::Native<S>, T::Native<S>) -> (<T::Native<S> as SimdBase<S>>::Mask, T::Native<S>),
    ) {
        let (to, mut end) = ([self.logits.as_mut_ptr(), self.masses.as_mut_ptr()], self.logits.len());
        each_vector(
            length,
            T::Native::<S>::LEN,
            #[inline(always)]
            |start, count| {
                let logit = T::load(simd, logits.add(start).cast(), count);
                let (chosen, mass) = choose(logit, T::load(simd, masses.add(start).cast(), count));
                let chosen = chosen & inside::<S, T::Native<S>>(simd, count);
                to[0].add(end).cast::<T::Native<S>>().write_unaligned(logit.compress(chosen));
                to[1].add(end).cast::<T::Native<S>>().write_unaligned(mass.compress(chosen));
                end += chosen.to_bitmask().count_ones() as usize;
            },
        );
        self.logits.set_len(end);
        self.masses.set_len(end);
    }
}

/// The bounds that leave out no logit.
pub fn unbounded<T: Exact>() -> [T; 2] {
    [T::of(f64::NAN); 2]
}

/// The mass above `pivot`, and the mass level with it.
fn masses_around<T: Exact>(isa: Isa, logits: &[T], masses: &[T], pivot: T) -> [f64; 2] {
    #[inline(always)]
    fn kernel<T: Exact, S: Simd>(simd: S, logits: &[T], masses: &[T], pivot: T) -> [f64; 2] {
        let zero = S::f64s::splat(simd, 0.0);
        let [mut above, mut level] = [zero; 2];
        each_vector(
            logits.len(),
            S::f64s::LEN,
            #[inline(always)]
            |start, count| {
                // SAFETY: both lists have these elements.
                let [logit, mass]: [S::f64s; 2] = unsafe {
                    [
                        load::<T::Widened, _, _, _>(simd, logits, start, count),
                        load::<T::Widened, _, _, _>(simd, masses, start, count),
                    ]
                };
                above += logit.simd_gt(pivot.to_f64()).select(mass, zero);
                level += logit.simd_eq(pivot.to_f64()).select(mass, zero);
            },
        );
        [above.reduce_sum(), level.reduce_sum()]
    }
    assert_eq!(logits.len(), masses.len());
    vectorize!(isa, |simd| kernel(simd, logits, masses, pivot))
}
