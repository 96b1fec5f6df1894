//! The scan of one vector, by Sklansky's tree: the upper half of each block takes the last result of the lower half.
//!
//! So a sum never falls, and an element's bits depend on nothing but its position and the elements before it.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;
#[cfg(target_arch = "x86_64")]
use std::mem::transmute_copy;

use fearless_simd::prelude::*;

use crate::cpu::simd::unrolled;
use crate::cpu::tuning::MAX_LANES;

const LEVELS: usize = MAX_LANES.ilog2() as usize;

/// The tree for sequences of one length that lie end to end.
#[derive(Clone, Copy)]
struct Wiring {
    /// At each level, where each word of 32 bits comes from, and a bit for each lane that takes one.
    sources: [[u32; MAX_LANES]; LEVELS],
    takers: [u16; LEVELS],
    /// The lanes that start a sequence.
    heads: u16,
}

/// By the words in a lane and by the length, each less one.
static WIRINGS: [[Wiring; MAX_LANES]; 2] = [wirings(1), wirings(2)];

const fn wirings(words: usize) -> [Wiring; MAX_LANES] {
    let mut all = [Wiring { sources: [[0; MAX_LANES]; LEVELS], takers: [0; LEVELS], heads: 0 }; MAX_LANES];
    let mut entry = 0;
    while entry < MAX_LANES * MAX_LANES * LEVELS {
        let (level, word, length) =
            (entry % LEVELS, entry / LEVELS % MAX_LANES, entry / LEVELS / MAX_LANES + 1);
        let (wiring, lane, half) = (&mut all[length - 1], word / words, 1 << level);
        let position = lane % length;
        if position & half != 0 {
            wiring.sources[level][word] = (word - (position % half + 1) * words) as u32;
            wiring.takers[level] |= 1 << lane;
        }
        wiring.heads |= ((position == 0) as u16) << lane;
        entry += 1;
    }
    all
}

#[derive(Clone, Copy)]
pub struct Tree<S: Simd, V: SimdBase<S>> {
    #[cfg_attr(not(target_arch = "x86_64"), expect(dead_code, reason = "four lanes need only shifts"))]
    sources: [S::u32s; LEVELS],
    takers: [V::Mask; LEVELS],
    heads: V::Mask,
}

impl<S: Simd, V: SimdBase<S>> Tree<S, V> {
    /// For vectors that hold sequences of `length` elements, which is at most their lanes.
    #[inline(always)]
    pub fn new(simd: S, length: usize) -> Self {
        let wiring = &WIRINGS[size_of::<V::Element>() / 4 - 1][length - 1];
        let heads = V::Mask::from_bitmask(simd, wiring.heads.into());
        let mut tree = Self { sources: [S::u32s::splat(simd, 0); LEVELS], takers: [heads; LEVELS], heads };
        for level in 0..LEVELS {
            tree.sources[level] = S::u32s::from_slice(simd, &wiring.sources[level][..S::u32s::LEN]);
            tree.takers[level] = V::Mask::from_bitmask(simd, wiring.takers[level].into());
        }
        tree
    }

    #[inline(always)]
    pub fn scan<const N: usize>(
        self,
        mut runs: [V; N],
        combine: impl Fn([V; N], [V; N]) -> [V; N],
    ) -> [V; N] {
        unrolled!(level < V::LEN.ilog2(), {
            let mut earlier = runs;
            for field in 0..N {
                earlier[field] = self.source(level % LEVELS, runs[field]);
            }
            let combined = combine(earlier, runs);
            for field in 0..N {
                runs[field] = self.takers[level % LEVELS].select(combined[field], runs[field]);
            }
        }, 0 1 2 3);
        runs
    }

    /// What each lane that takes at this level takes.
    #[inline(always)]
    fn source(self, level: usize, x: V) -> V {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: only AVX-512 and AVX2 have registers of these sizes, and both vectors are laid out as one.
        unsafe {
            let sources = &self.sources[level];
            if const { size_of::<V>() == 64 } {
                return transmute_copy(&_mm512_permutexvar_ps(transmute_copy(sources), transmute_copy(&x)));
            } else if const { size_of::<V>() == 32 } {
                return transmute_copy(&_mm256_permutevar8x32_ps(
                    transmute_copy(&x),
                    transmute_copy(sources),
                ));
            }
        }
        let neighbour = rotated(x);
        if level == 0 { neighbour } else { self.takers[0].select(rotated(neighbour), neighbour) }
    }

    /// The lane before each, or `first` at the start of a sequence.
    #[inline(always)]
    pub fn previous(self, x: V, first: V) -> V {
        self.heads.select(first, rotated(x))
    }
}

/// Its last lane, in every lane.
#[inline(always)]
pub fn last<S: Simd, V: SimdBase<S>>(x: V) -> V {
    V::splat(x.token(), x[V::LEN - 1])
}

/// Moves the lanes up by one, and the last to the front.
#[inline(always)]
fn rotated<S: Simd, V: SimdBase<S>>(x: V) -> V {
    // `rotate_elements_right` does this too, but has the compiler build all 65 slides for each use.
    macro_rules! slide_keeping {
        ($($kept:literal)*) => {$(
            if const { V::LEN == 1 + $kept } {
                return x.slide::<$kept>(x);
            }
        )*};
    }
    slide_keeping!(1 3 7 15);
    unreachable!("no vector has {} lanes", V::LEN)
}
