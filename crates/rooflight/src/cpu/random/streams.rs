//! The draws of a simulation, with a stream to a lane.

use fearless_simd::prelude::*;

use super::distributions::{
    Singles, WordsOf, cartesian, cartesian_f64, open_uniform_f64, polar, polar_f64, uniform,
};
use super::words::{CHAINS, chains, joined, philox_keys, philox_rounds};
use crate::DType;
use crate::cpu::simd::{Isa, vectorize, vectorize_widely};
use crate::cpu::tile::Patch;
use crate::cpu::tuning::MAX_LANES;
use crate::plan::Distribution;

/// Neighbouring streams of one seed, which are no more than a strip holds.
#[derive(Clone, Copy)]
pub struct Streams {
    pub seed: u64,
    pub first: u64,
    pub count: usize,
}

impl Streams {
    /// Writes one block of each: its elements are the rows of `to`, which have room for whole vectors.
    pub unsafe fn draw(self, isa: Isa, distribution: Distribution, block: u64, to: Patch, words: *mut u32) {
        // The first two words of every stream come first, and then the last two.
        let apart = 2 * self.count.next_multiple_of(CHAINS * MAX_LANES);
        vectorize!(isa, |simd| self.philox(simd, block, words, apart));
        let (row, pairs) = (|row: usize| to.tile().row(row), |half: usize| words.add(half * apart));
        let is_normal = distribution == Distribution::Normal;
        if to.origin.dtype == DType::F64 {
            let (from, rows) = ([pairs(0).cast(), pairs(1).cast()], [row(0).cast(), row(1).cast()]);
            return vectorize_widely!(isa, f64, |zeros| self.doubles(zeros, is_normal, from, rows));
        }
        for half in 0..2 {
            let (from, rows) = (pairs(half), [row(2 * half), row(2 * half + 1)]);
            match is_normal {
                true => vectorize_widely!(isa, f32, |zeros| self.normals(zeros, from, rows)),
                false => vectorize!(isa, |simd| self.uniforms(simd, from, rows)),
            }
        }
    }

    #[inline(always)]
    unsafe fn philox<S: Simd>(self, simd: S, block: u64, to: *mut u32, apart: usize) {
        #[cfg(target_arch = "x86_64")]
        if const { S::u8s::LEN == 32 } {
            for start in (0..self.count).step_by(super::avx2::BLOCKS) {
                let (first, to) = (self.first.wrapping_add(start as u64), to.add(2 * start));
                super::avx2::of_each_stream(self.seed, block, first, [to, to.add(apart)]);
            }
            return;
        }
        let (lanes, keys) = (S::u64s::LEN, philox_keys(simd, self.seed));
        let blocks = [S::u64s::splat(simd, block), S::u64s::splat(simd, block >> 32)];
        for start in (0..self.count).step_by(chains::<S>() * lanes) {
            let mut states = [[blocks[0], blocks[1], blocks[0], blocks[1]]; CHAINS];
            for (chain, state) in states.iter_mut().enumerate() {
                let streams =
                    S::u64s::from_fn(simd, |lane| lane as u64) + self.first + (start + chain * lanes) as u64;
                (state[2], state[3]) = (streams, streams >> 32);
            }
            philox_rounds::<S>(&mut states, &keys);
            for (chain, &[a, b, c, d]) in states[..chains::<S>()].iter().enumerate() {
                let to = to.add(2 * (start + chain * lanes));
                to.cast::<S::u64s>().write_unaligned(joined::<S>(a, b));
                to.add(apart).cast::<S::u64s>().write_unaligned(joined::<S>(c, d));
            }
        }
    }

    /// From two rows that have a pair of words of each stream, to two rows of f64.
    #[inline(always)]
    unsafe fn doubles<S: Simd, V: SimdFloat<S, Element = f64>>(
        self,
        _: V,
        is_normal: bool,
        from: [*mut f64; 2],
        rows: [*mut f64; 2],
    ) {
        #[inline(always)]
        unsafe fn each<V>(
            count: usize,
            from: [*mut f64; 2],
            to: [*mut f64; 2],
            make: impl Fn([V; 2]) -> [V; 2],
        ) {
            for start in (0..count).step_by(size_of::<V>() / size_of::<f64>()) {
                let at = |row: *mut f64| row.add(start).cast::<V>();
                let [first, second] = make([at(from[0]).read_unaligned(), at(from[1]).read_unaligned()]);
                at(to[0]).write_unaligned(first);
                at(to[1]).write_unaligned(second);
            }
        }
        if is_normal {
            each::<V>(
                self.count,
                from,
                rows,
                #[inline(always)]
                |words| polar_f64(words),
            );
            each::<V>(
                self.count,
                rows,
                rows,
                #[inline(always)]
                |polar| cartesian_f64(polar),
            );
        } else {
            each::<V>(
                self.count,
                from,
                rows,
                #[inline(always)]
                |[a, b]| [open_uniform_f64(a), open_uniform_f64(b)],
            );
        }
    }

    /// From a pair of words of each stream to two rows of f32.
    #[inline(always)]
    unsafe fn uniforms<S: Simd>(self, _: S, from: *const u32, rows: [*mut u8; 2]) {
        for start in (0..self.count).step_by(S::f32s::LEN) {
            let [low, high] = from.add(2 * start).cast::<[S::u32s; 2]>().read_unaligned();
            let (first, second) = low.deinterleave(high);
            for (row, words) in [(rows[0], first), (rows[1], second)] {
                row.add(4 * start).cast::<S::f32s>().write_unaligned(uniform::<S>(
                    words,
                    f32::MANTISSA_DIGITS,
                    true,
                ));
            }
        }
    }

    /// Likewise.
    #[inline(always)]
    unsafe fn normals<S: Simd, V: Singles<S>>(self, _: V, from: *const u32, rows: [*mut u8; 2]) {
        let starts = (0..self.count).step_by(V::LEN);
        let at = |row: usize, start: usize| rows[row].add(4 * start).cast::<V>();
        for start in starts.clone() {
            let [low, high] = from.add(2 * start).cast::<[WordsOf<S, V>; 2]>().read_unaligned();
            let [square, turns] = polar(low.deinterleave(high).into());
            at(0, start).write_unaligned(square);
            at(1, start).write_unaligned(turns);
        }
        for start in starts {
            let [sine, cosine] = cartesian([at(0, start).read_unaligned(), at(1, start).read_unaligned()]);
            at(0, start).write_unaligned(sine);
            at(1, start).write_unaligned(cosine);
        }
    }
}
