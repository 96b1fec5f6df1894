//! The generators, with a block to a lane.

use fearless_simd::prelude::*;

use crate::cpu::tile::prefetch_span;
use crate::cpu::tuning::PREFETCH_BYTES;
use crate::plan::{PHILOX_KEY_STEPS, PHILOX_MULTIPLIERS, PHILOX_ROUNDS};

/// The most independent vectors of Philox, which hide the latency of the multiplications.
pub const CHAINS: usize = 4;
const LOW: u64 = u32::MAX as u64;

/// Those that fit in registers, of which x86 has only 16 before AVX-512.
pub const fn chains<S: Simd>() -> usize {
    if cfg!(target_arch = "x86_64") && S::u8s::LEN < 64 { CHAINS / 2 } else { CHAINS }
}

type Keys<S> = [[<S as Simd>::u64s; 2]; PHILOX_ROUNDS as usize];

/// Those of each round. If the compiler saw that their high halves are 0, it would drop the mask before each
/// multiplication, forget why inside the loop, and multiply all 64 bits.
#[inline(always)]
pub fn philox_keys<S: Simd>(simd: S, seed: u64) -> Keys<S> {
    let halves = std::hint::black_box([seed, seed >> 32]);
    let mut keys =
        [[S::u64s::splat(simd, halves[0]), S::u64s::splat(simd, halves[1])]; PHILOX_ROUNDS as usize];
    for round in 1..keys.len() {
        let [low, high] = keys[round - 1];
        keys[round] = [low + u64::from(PHILOX_KEY_STEPS[0]), high + u64::from(PHILOX_KEY_STEPS[1])];
    }
    keys
}

/// Turns counters into blocks. A word is the low half of a 64-bit lane, where a multiplication gives both halves of
/// the product at once; the high halves may hold anything.
#[inline(always)]
pub fn philox_rounds<S: Simd>(states: &mut [[S::u64s; 4]; CHAINS], keys: &Keys<S>) {
    #[inline(always)]
    fn round<S: Simd>(states: &mut [[S::u64s; 4]; CHAINS], key: [S::u64s; 2]) {
        for state in &mut states[..chains::<S>()] {
            let p = (state[0] & LOW) * u64::from(PHILOX_MULTIPLIERS[0]);
            let q = (state[2] & LOW) * u64::from(PHILOX_MULTIPLIERS[1]);
            *state = [(q >> 32) ^ state[1] ^ key[0], q, (p >> 32) ^ state[3] ^ key[1], p];
        }
    }
    // Across the turns of a loop, the compiler does not see that the multiplication needs no mask.
    macro_rules! rounds {
        ($($round:literal)*) => {
            const { assert!([$($round),*].len() == PHILOX_ROUNDS as usize) };
            $(round::<S>(states, keys[$round]);)*
        };
    }
    rounds!(0 1 2 3 4 5 6 7 8 9);
}

/// Two words to a lane. A shift would be folded into the multiplication before it, and make that a slow one.
#[inline(always)]
pub fn joined<S: Simd>(low: S::u64s, high: S::u64s) -> S::u64s {
    let (low, high): (S::u32s, S::u32s) = (low.bitcast(), high.bitcast());
    let is_low = S::u32s::from_fn(low.token(), |lane| lane as u32 % 2).simd_eq(0);
    is_low.select(low, high.slide_within_blocks::<3>(high)).bitcast()
}

/// Writes the words of `blocks` blocks, and of some more to fill its vectors.
///
/// This is bound by arithmetic, so meanwhile it prefetches the `wanted` output.
#[inline(always)]
pub unsafe fn philox<S: Simd>(
    simd: S,
    [seed, stream]: [u64; 2],
    first: u64,
    blocks: usize,
    to: *mut u32,
    (wanted, block_bytes): (*const u8, usize),
) {
    let prefetch = {
        #[inline(always)]
        |start: usize, blocks: usize| {
            prefetch_span(wanted.wrapping_add(start * block_bytes + PREFETCH_BYTES), blocks * block_bytes)
        }
    };
    #[cfg(target_arch = "x86_64")]
    if const { S::u8s::LEN == 32 } {
        for start in (0..blocks).step_by(super::avx2::BLOCKS) {
            prefetch(start, super::avx2::BLOCKS);
            super::avx2::of_one_stream(seed, stream, first.wrapping_add(start as u64), to.add(4 * start));
        }
        return;
    }
    let (lanes, keys) = (S::u64s::LEN, philox_keys(simd, seed));
    let streams = [S::u64s::splat(simd, stream), S::u64s::splat(simd, stream >> 32)];
    for start in (0..blocks).step_by(chains::<S>() * lanes) {
        prefetch(start, chains::<S>() * lanes);
        let mut states = [[streams[0], streams[1], streams[0], streams[1]]; CHAINS];
        for (chain, state) in states.iter_mut().enumerate() {
            let numbers = S::u64s::from_fn(simd, |lane| lane as u64) + first + (start + chain * lanes) as u64;
            (state[0], state[1]) = (numbers, numbers >> 32);
        }
        philox_rounds::<S>(&mut states, &keys);
        for (chain, &[a, b, c, d]) in states[..chains::<S>()].iter().enumerate() {
            let (low, high) = joined::<S>(a, b).interleave(joined::<S>(c, d));
            to.add(4 * (start + chain * lanes)).cast::<[S::u64s; 2]>().write_unaligned([low, high]);
        }
    }
}

/// Writes the words of `blocks` blocks, and of some more to fill its vectors.
#[inline(always)]
pub unsafe fn xorshift32<S: Simd>(simd: S, key: [u32; 2], first: u64, blocks: usize, to: *mut u32) {
    #[inline(always)]
    fn mix<S: Simd>(x: S::u32s) -> S::u32s {
        let x = (x ^ (x >> 16)) * 0x85eb_ca6b;
        let x = (x ^ (x >> 13)) * 0xc2b2_ae35;
        x ^ (x >> 16)
    }
    for start in (0..blocks).step_by(S::u32s::LEN) {
        let block = first + start as u64;
        let low = S::u32s::from_fn(simd, |lane| lane as u32) + block as u32;
        let high = S::u32s::splat(simd, (block >> 32) as u32);
        let high = low.simd_lt(block as u32).select(high + 1, high);
        let mut state = mix::<S>(mix::<S>(low ^ key[0]) ^ high ^ key[1]).max(1);
        let mut words = [state; 4];
        for word in &mut words {
            state ^= state << 13;
            state ^= state >> 17;
            state ^= state << 5;
            *word = state;
        }
        let (even, odd) = (words[0].interleave(words[2]), words[1].interleave(words[3]));
        let ((a, b), (c, d)) = (even.0.interleave(odd.0), even.1.interleave(odd.1));
        to.add(4 * start).cast::<[S::u32s; 4]>().write_unaligned([a, b, c, d]);
    }
}
