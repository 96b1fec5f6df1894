//! Philox for AVX2, with a word to each 32-bit lane. Sixteen registers then hold enough blocks to hide the latency of
//! the multiplications, which they do not with a word to 64 bits.

use std::arch::x86_64::*;
use std::mem::transmute;

use crate::cpu::simd::unrolled;
use crate::plan::{PHILOX_KEY_STEPS, PHILOX_MULTIPLIERS, PHILOX_ROUNDS};

const CHAINS: usize = 2;
const LANES: usize = 8;
/// The blocks that are made at a time.
pub const BLOCKS: usize = CHAINS * LANES;

/// The four words of eight blocks.
type PhiloxLanes = [__m256i; 4];

/// Writes the words of [`BLOCKS`] blocks of one stream, in order.
#[inline(always)]
pub unsafe fn of_one_stream(seed: u64, stream: u64, first: u64, to: *mut u32) {
    // With the blocks dealt to the lanes like this, no word crosses between the halves of a register on its way out.
    let states = generate::<0>(seed, stream, first, [0, 2, 4, 6, 1, 3, 5, 7]);
    for (chain, [a, b, c, d]) in states.into_iter().enumerate() {
        let (front, back) = (zipped(a, b), zipped(c, d));
        to.cast::<PhiloxLanes>().add(chain).write_unaligned([
            _mm256_unpacklo_epi64(front[0], back[0]),
            _mm256_unpackhi_epi64(front[0], back[0]),
            _mm256_unpacklo_epi64(front[1], back[1]),
            _mm256_unpackhi_epi64(front[1], back[1]),
        ]);
    }
}

/// Writes one block of each of [`BLOCKS`] streams: the first two words of each to one place, and the last two to the other.
#[inline(always)]
pub unsafe fn of_each_stream(seed: u64, block: u64, first: u64, to: [*mut u32; 2]) {
    let states = generate::<2>(seed, block, first, [0, 1, 4, 5, 2, 3, 6, 7]);
    for (chain, [a, b, c, d]) in states.into_iter().enumerate() {
        to[0].cast::<[__m256i; 2]>().add(chain).write_unaligned(zipped(a, b));
        to[1].cast::<[__m256i; 2]>().add(chain).write_unaligned(zipped(c, d));
    }
}

#[inline(always)]
unsafe fn zipped(a: __m256i, b: __m256i) -> [__m256i; 2] {
    [_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b)]
}

/// The half of the counter that starts at word `VARIED` is `first` plus each lane's `offsets`, and the other is `fixed`.
///
/// Gathering the high halves of the products in one shuffle swaps the middle two of every four lanes. So the odd words,
/// which they meet, are kept swapped against the even ones, and each round leaves all four the other way round.
#[inline(always)]
unsafe fn generate<const VARIED: usize>(
    seed: u64,
    fixed: u64,
    first: u64,
    offsets: [u32; LANES],
) -> [PhiloxLanes; CHAINS] {
    let (offsets, all) = (transmute::<[u32; LANES], __m256i>(offsets), |word: u64| word as i32);
    let (low, high) = (_mm256_set1_epi32(all(fixed)), _mm256_set1_epi32(all(fixed >> 32)));
    let mut states = [[low, high, low, high]; CHAINS];
    for (chain, state) in states.iter_mut().enumerate() {
        let first = first.wrapping_add((chain * LANES) as u64);
        let before_carry = _mm256_set1_epi32((!(first as u32)).min(LANES as u32) as i32);
        let carries = _mm256_cmpgt_epi32(_mm256_shuffle_epi32::<0b11_01_10_00>(offsets), before_carry);
        state[VARIED] = _mm256_add_epi32(_mm256_set1_epi32(all(first)), offsets);
        state[VARIED + 1] = _mm256_sub_epi32(_mm256_set1_epi32(all(first >> 32)), carries);
    }
    const { assert!(PHILOX_ROUNDS.is_multiple_of(2) && PHILOX_ROUNDS <= 16) };
    unrolled!(round < PHILOX_ROUNDS, {
        let key = |half: usize| {
            ((seed >> (32 * half)) as u32).wrapping_add(PHILOX_KEY_STEPS[half].wrapping_mul(round as u32))
                as i32
        };
        let is_last = round + 1 == PHILOX_ROUNDS as usize;
        for state in &mut states {
            let p = product(state[0], PHILOX_MULTIPLIERS[0], is_last);
            let q = product(state[2], PHILOX_MULTIPLIERS[1], is_last);
            let first = _mm256_xor_si256(q[1], _mm256_xor_si256(state[1], _mm256_set1_epi32(key(0))));
            let third = _mm256_xor_si256(p[1], _mm256_xor_si256(state[3], _mm256_set1_epi32(key(1))));
            *state = [first, q[0], third, p[0]];
        }
    });
    states
}

/// The low halves and the high ones. The high ones are swapped, and the low ones too if they are to be `alike`.
#[inline(always)]
unsafe fn product(words: __m256i, multiplier: u32, alike: bool) -> [__m256i; 2] {
    let multiplier = _mm256_set1_epi32(multiplier as i32);
    let even = _mm256_castsi256_ps(_mm256_mul_epu32(words, multiplier));
    let odd = _mm256_castsi256_ps(_mm256_mul_epu32(_mm256_srli_epi64::<32>(words), multiplier));
    let low = match alike {
        true => _mm256_castps_si256(_mm256_shuffle_ps::<0b10_00_10_00>(even, odd)),
        false => _mm256_mullo_epi32(words, multiplier),
    };
    [low, _mm256_castps_si256(_mm256_shuffle_ps::<0b11_01_11_01>(even, odd))]
}
