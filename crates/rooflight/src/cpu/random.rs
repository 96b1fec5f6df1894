//! Random fills. Each tile's words are generated into a buffer, a block to a lane, and then shaped.

use std::f64::consts::TAU;

use fearless_simd::prelude::*;

use super::simd::math::{self, Reals, power_of_two};
use super::simd::{Format, Isa, each_vector, prefetch, read, vectorize, with_format};
use super::summary::{Scratch, Workspace};
use super::tile::{Patch, Tile, prefetch_span};
use super::tiling::Tiling;
use super::tuning::{PREFETCH_BYTES, TILE};
use crate::DType;
use crate::plan::{
    Distribution, OUT, Origin, PHILOX_KEY_STEPS, PHILOX_MULTIPLIERS, PHILOX_ROUNDS, RandomPlan, Words,
};

/// The elements made at a time: few enough that the stores of one batch drain while the next is computed.
const BATCH: usize = 512;

pub unsafe fn run(isa: Isa, plan: &RandomPlan) {
    // Along the innermost outer axis, the lines of a tile are neighbours in the stream.
    let tiling = Tiling::elementwise(&plan.lines, plan.lines.outer.len().checked_sub(1), TILE);
    let dtype = plan.out.dtype;
    // Making an element takes about as long as moving 16 bytes.
    tiling.for_each_block(16, &|blocks| {
        Workspace::with(|Workspace { scratch, .. }| {
            for block in blocks {
                let out = block.patch(plan.out, OUT);
                let tile =
                    if out.is_packed() { out.tile() } else { Tile::packed(scratch[0], dtype, out.columns) };
                let (first, count) =
                    (plan.offset + block.offsets[RandomPlan::INDEX] as u64, out.rows * out.columns);
                for start in (0..count).step_by(BATCH) {
                    let to = tile.address.add(start * dtype.size());
                    fill(isa, plan, first + start as u64, BATCH.min(count - start), to, scratch);
                }
                out.write(isa, tile);
            }
        });
    });
}

/// Writes `count` elements of the stream, from number `first` on.
unsafe fn fill(isa: Isa, plan: &RandomPlan, first: u64, count: usize, to: *mut u8, scratch: Scratch) {
    let (dtype, words) = (plan.out.dtype, scratch[1].cast::<u32>());
    let per_block = if dtype == DType::F64 { 2 } else { 4 };
    let skipped = (first % per_block as u64) as usize;
    let (block, blocks) = (first / per_block as u64, (skipped + count).div_ceil(per_block));
    let wanted = (to.cast_const(), per_block * dtype.size());
    match plan.words {
        Words::Philox { seed, stream } => {
            vectorize!(isa, |simd| philox(simd, [seed, stream], block, blocks, words, wanted))
        }
        Words::Xorshift32 { key } => vectorize!(isa, |simd| xorshift32(simd, key, block, blocks, words)),
    }
    let used = words.add(skipped * 4 / per_block);
    match (plan.distribution, dtype) {
        (Distribution::Bits, _) => to.copy_from_nonoverlapping(used.cast(), 4 * count),
        (Distribution::Uniform { open }, DType::F64) => vectorize!(isa, |simd| for i in 0..count {
            *to.cast::<f64>().add(i) = uniform_f64(used.add(2 * i), open);
        }),
        (Distribution::Uniform { open }, _) => {
            with_format!(dtype, [F16: half::f16, BF16: half::bf16, F32: f32], |F| {
                vectorize!(isa, |simd| uniforms::<F, _>(simd, used, count, F::MANTISSA_DIGITS, open, to))
            })
        }
        (Distribution::Normal, _) => {
            // Normals come in pairs, so they replace the words, and those that are wanted are copied out.
            match dtype {
                DType::F64 => normals_f64(words, blocks),
                _ => vectorize!(isa, |simd| normals(simd, words, 4 * blocks)),
            }
            let normals = Origin { address: used.cast(), dtype: dtype.compute() };
            Patch::line(normals, count, 1).pack(isa, dtype, to);
        }
    }
}

/// Writes the words of `blocks` blocks, and of some more to fill its vectors. A word is the low half of a 64-bit
/// lane, where a multiplication gives both halves of the product at once; the high halves may hold anything.
///
/// This is bound by arithmetic, so meanwhile it prefetches the `wanted` output.
#[inline(always)]
unsafe fn philox<S: Simd>(
    simd: S,
    [seed, stream]: [u64; 2],
    first: u64,
    blocks: usize,
    to: *mut u32,
    (wanted, block_bytes): (*const u8, usize),
) {
    /// Independent vectors, to hide the latency of the multiplications.
    const CHAINS: usize = 4;
    const LOW: u64 = u32::MAX as u64;
    let lanes = S::u64s::LEN;
    let streams = [S::u64s::splat(simd, stream), S::u64s::splat(simd, stream >> 32)];
    for start in (0..blocks).step_by(CHAINS * lanes) {
        prefetch_span(
            wanted.wrapping_add(start * block_bytes + PREFETCH_BYTES),
            CHAINS * lanes * block_bytes,
        );
        let mut states = [[streams[0], streams[1], streams[0], streams[1]]; CHAINS];
        for (chain, state) in states.iter_mut().enumerate() {
            let numbers = S::u64s::from_fn(simd, |lane| lane as u64) + first + (start + chain * lanes) as u64;
            (state[0], state[1]) = (numbers, numbers >> 32);
        }
        let mut key = [seed as u32, (seed >> 32) as u32];
        // After two rounds each word is back in its register, so a loop of pairs needs no moves.
        for _ in 0..PHILOX_ROUNDS / 2 {
            for _ in 0..2 {
                for state in &mut states {
                    let p = (state[0] & LOW) * u64::from(PHILOX_MULTIPLIERS[0]);
                    let q = (state[2] & LOW) * u64::from(PHILOX_MULTIPLIERS[1]);
                    *state = [
                        (q >> 32) ^ state[1] ^ u64::from(key[0]),
                        q,
                        (p >> 32) ^ state[3] ^ u64::from(key[1]),
                        p,
                    ];
                }
                key = [key[0].wrapping_add(PHILOX_KEY_STEPS[0]), key[1].wrapping_add(PHILOX_KEY_STEPS[1])];
            }
        }
        for (chain, &[a, b, c, d]) in states.iter().enumerate() {
            let (low, high) = ((a & LOW) | (b << 32)).interleave((c & LOW) | (d << 32));
            to.add(4 * (start + chain * lanes)).cast::<[S::u64s; 2]>().write_unaligned([low, high]);
        }
    }
}

/// Writes the words of `blocks` blocks, and of some more to fill its vectors.
#[inline(always)]
unsafe fn xorshift32<S: Simd>(simd: S, key: [u32; 2], first: u64, blocks: usize, to: *mut u32) {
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

/// Takes the top `digits` bits of each word.
#[inline(always)]
unsafe fn uniforms<F: Format<Lane = f32>, S: Simd>(
    simd: S,
    words: *const u32,
    count: usize,
    digits: u32,
    open: bool,
    to: *mut u8,
) {
    each_vector(
        count,
        S::f32s::LEN,
        #[inline(always)]
        |start, count| {
            let words: S::u32s = read(simd, words.add(start).cast(), 4 * count);
            let numerators: S::i32s = ((words >> (32 - digits)) | u32::from(open)).bitcast();
            let to = to.add(start * F::SIZE);
            prefetch(to.wrapping_add(PREFETCH_BYTES));
            F::store(to, count, numerators.to_float::<S::f32s>() * power_of_two(-(digits as i32)) as f32);
        },
    );
}

#[inline(always)]
unsafe fn uniform_f64(words: *const u32, open: bool) -> f64 {
    let bits = u64::from(*words) | u64::from(*words.add(1)) << 32;
    ((bits >> 11) | u64::from(open)) as i64 as f64 * power_of_two(-53)
}

/// Replaces pairs of words with pairs of f32 normals. The words must fill whole pairs of vectors, past `count`.
#[inline(always)]
unsafe fn normals<S: Simd>(_: S, words: *mut u32, count: usize) {
    /// `(word + 1/2) / 2^32`, less 1 if that is over a half, and so precise near 1.
    #[inline(always)]
    fn signed_fraction<S: Simd>(words: S::u32s) -> S::f32s {
        words
            .bitcast::<S::i32s>()
            .to_float::<S::f32s>()
            .mul_add(power_of_two(-32) as f32, power_of_two(-33) as f32)
    }
    let pairs = (0..count).step_by(2 * S::u32s::LEN).map(|start| words.add(start).cast::<[S::u32s; 2]>());
    // Two loops, because one would be too long for the processor to overlap its iterations.
    for pairs in pairs.clone() {
        let [low, high] = pairs.read_unaligned();
        let (radii, angles) = low.deinterleave(high);
        let (signed, turns) = (signed_fraction::<S>(radii), signed_fraction::<S>(angles));
        let (exponent, fraction) = math::log_parts(signed.simd_lt(0.0).select(signed + 1.0, signed));
        let radius =
            (math::log_of_parts(exponent, exponent.simd_eq(0.0).select(signed, fraction)) * -2.0).sqrt();
        pairs.write_unaligned([radius.to_bits(), turns.to_bits()]);
    }
    for pairs in pairs {
        let [radius, turns] = pairs.cast::<[S::f32s; 2]>().read_unaligned();
        let sine = math::acute_sin::<S>(math::acute_radians(turns));
        let cosine = math::acute_sin::<S>((turns.all(0.25) - turns.abs()) * turns.all(TAU));
        let (low, high) = (radius * sine).interleave(radius * cosine);
        pairs.write_unaligned([low.to_bits(), high.to_bits()]);
    }
}

/// Replaces each block with a pair of f64 normals.
unsafe fn normals_f64(words: *mut u32, blocks: usize) {
    for block in 0..blocks {
        let words = words.add(4 * block);
        let radius = (-2.0 * uniform_f64(words, true).ln()).sqrt();
        let (sine, cosine) = (TAU * uniform_f64(words.add(2), true)).sin_cos();
        *words.cast() = [radius * sine, radius * cosine];
    }
}
