//! The scan of one vector, by Sklansky's tree: the upper half of each block takes the last result of the lower half.
//!
//! So a sum never falls, and an element's bits depend on nothing but its position and the elements before it.

use fearless_simd::prelude::*;

#[cfg(target_arch = "x86_64")]
use super::lanes::shuffled;
use super::lanes::{permuted, rotated};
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
    /// The words of the first sequence's last lane, again and again.
    last: [u32; MAX_LANES],
}

/// By the words in a lane and by the length, each less one.
static WIRINGS: [[Wiring; MAX_LANES]; 2] = [wirings(1), wirings(2)];

const fn wirings(words: usize) -> [Wiring; MAX_LANES] {
    let mut all =
        [Wiring { sources: [[0; MAX_LANES]; LEVELS], takers: [0; LEVELS], heads: 0, last: [0; MAX_LANES] };
            MAX_LANES];
    let mut entry = 0;
    while entry < MAX_LANES * MAX_LANES * LEVELS {
        let (level, word, length) =
            (entry % LEVELS, entry / LEVELS % MAX_LANES, entry / LEVELS / MAX_LANES + 1);
        let (wiring, lane, half) = (&mut all[length - 1], word / words, 1 << level);
        let position = lane % length;
        let takes = position & half != 0;
        wiring.sources[level][word] = (word - takes as usize * (position % half + 1) * words) as u32;
        wiring.takers[level] |= (takes as u16) << lane;
        wiring.heads |= ((position == 0) as u16) << lane;
        wiring.last[word] = ((length - 1) * words + word % words) as u32;
        entry += 1;
    }
    all
}

#[derive(Clone, Copy)]
pub struct Tree<S: Simd, V: SimdBase<S>> {
    length: usize,
    /// Whether it is known to be for one sequence.
    is_whole: bool,
    sources: [S::u32s; LEVELS],
    takers: [V::Mask; LEVELS],
    heads: V::Mask,
    last: S::u32s,
}

impl<S: Simd, V: SimdBase<S>> Tree<S, V> {
    const WORDS: usize = size_of::<V::Element>() / 4;

    /// For vectors that hold sequences of `length` elements, which is at most their lanes.
    #[inline(always)]
    pub fn new(simd: S, length: usize) -> Self {
        let wiring = &WIRINGS[Self::WORDS - 1][length - 1];
        let heads = V::Mask::from_bitmask(simd, wiring.heads.into());
        let last = S::u32s::from_slice(simd, &wiring.last[..S::u32s::LEN]);
        let mut tree =
            Self { length, is_whole: false, sources: [last; LEVELS], takers: [heads; LEVELS], heads, last };
        for level in 0..LEVELS {
            tree.sources[level] = S::u32s::from_slice(simd, &wiring.sources[level][..S::u32s::LEN]);
            tree.takers[level] = V::Mask::from_bitmask(simd, wiring.takers[level].into());
        }
        tree
    }

    /// The same tree, which is for one sequence.
    #[inline(always)]
    pub fn known_whole(mut self) -> Self {
        // AVX2 blends faster by constants. With those the compiler would part AVX-512's masked operations in two.
        if const { size_of::<V>() < 64 } {
            unrolled!(level < LEVELS, {
                let takers = const { wirings(Self::WORDS)[V::LEN - 1].takers }[level];
                self.takers[level] = V::Mask::from_bitmask(self.last.token(), takers.into());
            }, 0 1 2 3);
        }
        Self { is_whole: true, ..self }
    }

    /// The tree of a whole vector of f64, given that of another.
    #[inline(always)]
    pub fn of_doubles(self) -> Tree<S, S::f64s> {
        Tree::new(self.last.token(), (self.length * Self::WORDS / 2).clamp(1, MAX_LANES)).known_whole()
    }

    /// Scans `K` vectors of runs with `N` fields. Their instructions alternate, which hides the latency of each.
    #[inline(always)]
    pub fn scan<const N: usize, const K: usize>(
        self,
        mut runs: [[V; N]; K],
        combine: impl Fn([V; N], [V; N]) -> [V; N],
    ) -> [[V; N]; K] {
        unrolled!(level < V::LEN.ilog2(), {
            if level == 0 || self.is_whole || 1 << level < self.length {
                let mut earlier = runs;
                unrolled!(vector < K, {
                    for field in 0..N {
                        earlier[vector % K][field] = self.source(level, runs[vector % K][field]);
                    }
                }, 0 1 2 3);
                unrolled!(vector < K, {
                    let own = &mut runs[vector % K];
                    let combined = combine(earlier[vector % K], *own);
                    for field in 0..N {
                        own[field] = self.takers[level].select(combined[field], own[field]);
                    }
                }, 0 1 2 3);
            }
        }, 0 1 2 3);
        runs
    }

    /// What each lane that takes at this level takes.
    #[inline(always)]
    fn source(self, level: usize, x: V) -> V {
        #[cfg(target_arch = "x86_64")]
        if self.is_whole && size_of::<V>() > 16 && Self::WORDS << level < 4 {
            return match (Self::WORDS, level) {
                (1, 0) => shuffled::<0b10_10_00_00, S, V>(x),
                (1, _) => shuffled::<0b01_01_01_01, S, V>(x),
                _ => shuffled::<0b01_00_01_00, S, V>(x),
            };
        }
        match permuted(x, self.sources[level]) {
            Some(source) => source,
            None if level == 0 => rotated(x),
            None => self.takers[0].select(rotated(rotated(x)), rotated(x)),
        }
    }

    /// The lane before each, or `first` at the start of a sequence.
    #[inline(always)]
    pub fn previous(self, x: V, first: V) -> V {
        self.heads.select(first, rotated(x))
    }

    /// The last lane of a vector of one sequence, in every lane.
    #[inline(always)]
    pub fn last(self, x: V) -> V {
        match permuted(x, self.last) {
            Some(last) => last,
            None => V::splat(x.token(), x[V::LEN - 1]),
        }
    }
}
