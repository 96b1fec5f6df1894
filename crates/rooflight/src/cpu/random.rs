//! Random fills. Each tile's words are generated into a buffer, a block to a lane, and then shaped.

use std::f64::consts::{LN_2, TAU};

use fearless_simd::prelude::*;

use super::Cpu;
use super::simd::math::{self, Reals, power_of_two};
use super::simd::{Format, Isa, each_vector, prefetch, read, vectorize, with_format};
use super::summary::{Scratch, Workspace};
use super::tile::{Patch, Tile, prefetch_span};
use super::tiling::Tiling;
use super::tuning::{MAX_LANES, PREFETCH_BYTES, TILE};
use crate::DType;
use crate::plan::{
    Distribution, Draw, OUT, Origin, PHILOX_KEY_STEPS, PHILOX_MULTIPLIERS, PHILOX_ROUNDS, RandomPlan, Words,
};

/// The elements made at a time: few enough that the stores of one batch drain while the next is computed.
const BATCH: usize = 512;

pub unsafe fn run(&Cpu { isa, .. }: &Cpu, plan: &RandomPlan) {
    // Along the innermost outer axis, the lines of a tile are neighbours in the stream.
    let tiling =
        Tiling::elementwise(&plan.lines.outer, &plan.lines.line, plan.lines.outer.len().checked_sub(1), TILE);
    let dtype = plan.out.dtype;
    // Making an element takes about as long as moving 16 bytes.
    tiling.for_each_block(16, |blocks| {
        Workspace::with(|Workspace { scratch, .. }| {
            for block in blocks {
                let out = block.patch(plan.out, OUT);
                let tile = if out.is_packed() {
                    out.tile()
                } else {
                    Tile::packed(scratch.buffer(0), dtype, out.columns)
                };
                let first = plan.draw.first + block.offset(RandomPlan::INDEX) as u64;
                fill(isa, Draw { first, ..plan.draw }, out.rows * out.columns, tile.address, scratch);
                out.write(isa, tile);
            }
        });
    });
}

/// Packs at `to` the elements that a patch of a program's draw stands for. It uses the second and third buffers.
pub unsafe fn draw_patch(isa: Isa, draw: Draw, patch: Patch, to: *mut u8, scratch: Scratch) {
    let (size, first) =
        (draw.dtype.size(), draw.first + (patch.origin.address.addr() / draw.dtype.size()) as u64);
    if patch.is_packed() {
        return fill(isa, Draw { first, ..draw }, patch.rows * patch.columns, to, scratch);
    }
    // Each different element is drawn once, in runs along the axis that the stream lies on, and then put in place.
    let own = |extent: usize, stride: isize| (if stride == 0 { 1 } else { extent }, stride as usize);
    let (rows, columns) = (own(patch.rows, patch.row_stride), own(patch.columns, patch.column_stride));
    let turned = rows.1 == 1 && rows.0 > 1;
    let ((lines, between), (length, step)) = if turned { (columns, rows) } else { (rows, columns) };
    let run = if step != 1 {
        1
    } else if between == length {
        lines * length
    } else {
        length
    };
    for at in (0..lines * length).step_by(run) {
        let first = first + (at / length * between + at % length * step) as u64;
        fill(isa, Draw { first, ..draw }, run, scratch.buffer(2).add(at * size), scratch);
    }
    let [between, step] = [if lines > 1 { length as isize } else { 0 }, isize::from(length > 1)];
    let drawn = Origin { address: scratch.buffer(2), dtype: draw.dtype };
    Patch::new(drawn, [patch.rows, patch.columns], if turned { [step, between] } else { [between, step] })
        .pack(isa, draw.dtype, to);
}

/// Writes `count` elements of the stream. It uses the second buffer.
unsafe fn fill(isa: Isa, draw: Draw, count: usize, to: *mut u8, scratch: Scratch) {
    for start in (0..count).step_by(BATCH) {
        let batch = Draw { first: draw.first + start as u64, ..draw };
        fill_batch(
            isa,
            batch,
            BATCH.min(count - start),
            to.add(start * draw.dtype.size()),
            scratch.buffer(1).cast(),
        );
    }
}

unsafe fn fill_batch(isa: Isa, draw: Draw, count: usize, to: *mut u8, words: *mut u32) {
    let Draw { dtype, first, .. } = draw;
    let per_block = if dtype == DType::F64 { 2 } else { 4 };
    let skipped = (first % per_block as u64) as usize;
    let (block, blocks) = (first / per_block as u64, (skipped + count).div_ceil(per_block));
    let wanted = (to.cast_const(), per_block * dtype.size());
    match draw.words {
        Words::Philox { seed, stream } => {
            vectorize!(isa, |simd| philox(simd, [seed, stream], block, blocks, words, wanted))
        }
        Words::Xorshift32 { key } => vectorize!(isa, |simd| xorshift32(simd, key, block, blocks, words)),
    }
    let used = words.add(skipped * 4 / per_block);
    match (draw.distribution, dtype) {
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

/// The most independent vectors of Philox, which hide the latency of the multiplications.
const CHAINS: usize = 4;
const LOW: u64 = u32::MAX as u64;

/// Those that fit in registers, of which x86 has only 16 before AVX-512.
const fn chains<S: Simd>() -> usize {
    if cfg!(target_arch = "x86_64") && S::u8s::LEN < 64 { CHAINS / 2 } else { CHAINS }
}

type Keys<S> = [[<S as Simd>::u64s; 2]; PHILOX_ROUNDS as usize];

/// Those of each round. If the compiler saw that their high halves are 0, it would drop the mask before each
/// multiplication, forget why inside the loop, and multiply all 64 bits.
#[inline(always)]
fn philox_keys<S: Simd>(simd: S, seed: u64) -> Keys<S> {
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
fn philox_rounds<S: Simd>(states: &mut [[S::u64s; 4]; CHAINS], keys: &Keys<S>) {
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
fn joined<S: Simd>(low: S::u64s, high: S::u64s) -> S::u64s {
    let (low, high): (S::u32s, S::u32s) = (low.bitcast(), high.bitcast());
    let is_low = S::u32s::from_fn(low.token(), |lane| lane as u32 % 2).simd_eq(0);
    is_low.select(low, high.slide_within_blocks::<3>(high)).bitcast()
}

/// Writes the words of `blocks` blocks, and of some more to fill its vectors.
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
    let (lanes, keys) = (S::u64s::LEN, philox_keys(simd, seed));
    let streams = [S::u64s::splat(simd, stream), S::u64s::splat(simd, stream >> 32)];
    for start in (0..blocks).step_by(chains::<S>() * lanes) {
        prefetch_span(
            wanted.wrapping_add(start * block_bytes + PREFETCH_BYTES),
            chains::<S>() * lanes * block_bytes,
        );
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
fn uniform<S: Simd>(words: S::u32s, digits: u32, open: bool) -> S::f32s {
    let numerators: S::i32s = ((words >> (32 - digits)) | u32::from(open)).bitcast();
    numerators.to_float::<S::f32s>() * power_of_two(-(digits as i32)) as f32
}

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
            let to = to.add(start * F::SIZE);
            prefetch(to.wrapping_add(PREFETCH_BYTES));
            F::store(to, count, uniform::<S>(words, digits, open));
        },
    );
}

#[inline(always)]
unsafe fn uniform_f64(words: *const u32, open: bool) -> f64 {
    let bits = u64::from(*words) | u64::from(*words.add(1)) << 32;
    ((bits >> 11) | u64::from(open)) as i64 as f64 * power_of_two(-53)
}

/// The radius of Box-Muller, and its angle in turns.
#[inline(always)]
fn polar<S: Simd>(radii: S::u32s, angles: S::u32s) -> [S::f32s; 2] {
    /// `(word + 1/2) / 2^32`, less 1 if that is over a half, and so precise near 1.
    #[inline(always)]
    fn signed_fraction<S: Simd>(words: S::u32s) -> S::f32s {
        words
            .bitcast::<S::i32s>()
            .to_float::<S::f32s>()
            .mul_add(power_of_two(-32) as f32, power_of_two(-33) as f32)
    }
    let signed = signed_fraction::<S>(radii);
    let (exponent, fraction) = math::log_parts(signed.simd_lt(0.0).select(signed + 1.0, signed));
    let fraction = exponent.simd_eq(0.0).select(signed, fraction);
    // The usual series needs a division, which would queue for the same unit as the root.
    let series = fraction.scaled_polynomial(&math::LOG1P_SINGLE, -2.0);
    let radius = exponent.mul_add(exponent.all(-2.0 * LN_2), series * fraction).sqrt();
    [radius, signed_fraction::<S>(angles)]
}

/// It has a loop of its own, since one with [`polar`] would be too long for the processor to overlap its iterations.
#[inline(always)]
fn cartesian<S: Simd>([radius, turns]: [S::f32s; 2]) -> [S::f32s; 2] {
    let sine = math::acute_sin::<S>(math::acute_radians(turns));
    let cosine = math::acute_sin::<S>((turns.all(0.25) - turns.abs()) * turns.all(TAU));
    [radius * sine, radius * cosine]
}

/// Replaces pairs of words with pairs of f32 normals. The words must fill whole pairs of vectors, past `count`.
#[inline(always)]
unsafe fn normals<S: Simd>(_: S, words: *mut u32, count: usize) {
    let pairs = (0..count).step_by(2 * S::u32s::LEN).map(|start| words.add(start).cast::<[S::f32s; 2]>());
    for pairs in pairs.clone() {
        let [low, high] = pairs.cast::<[S::u32s; 2]>().read_unaligned();
        let (radii, angles) = low.deinterleave(high);
        pairs.write_unaligned(polar::<S>(radii, angles));
    }
    for pairs in pairs {
        let [sine, cosine] = cartesian::<S>(pairs.read_unaligned());
        pairs.write_unaligned(sine.interleave(cosine).into());
    }
}

fn normal_pair_f64([first, second]: [f64; 2]) -> [f64; 2] {
    let (radius, (sine, cosine)) = ((-2.0 * first.ln()).sqrt(), (TAU * second).sin_cos());
    [radius * sine, radius * cosine]
}

/// Replaces each block with a pair of f64 normals.
unsafe fn normals_f64(words: *mut u32, blocks: usize) {
    for words in (0..blocks).map(|block| words.add(4 * block)) {
        *words.cast() = normal_pair_f64([uniform_f64(words, true), uniform_f64(words.add(2), true)]);
    }
}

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
            for stream in 0..self.count {
                let uniforms = [0, 1].map(|half| uniform_f64(pairs(half).add(2 * stream), true));
                let elements = if is_normal { normal_pair_f64(uniforms) } else { uniforms };
                (0..2).for_each(|element| *row(element).cast::<f64>().add(stream) = elements[element]);
            }
            return;
        }
        for half in 0..2 {
            let (from, rows) = (pairs(half), [row(2 * half), row(2 * half + 1)]);
            vectorize!(isa, |simd| self.shape(simd, is_normal, from, rows));
        }
    }

    #[inline(always)]
    unsafe fn philox<S: Simd>(self, simd: S, block: u64, to: *mut u32, apart: usize) {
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

    /// From a pair of words of each stream to two rows of f32.
    #[inline(always)]
    unsafe fn shape<S: Simd>(self, _: S, is_normal: bool, from: *const u32, rows: [*mut u8; 2]) {
        let starts = (0..self.count).step_by(S::f32s::LEN);
        let at = |start: usize| {
            [rows[0].add(4 * start).cast::<S::f32s>(), rows[1].add(4 * start).cast::<S::f32s>()]
        };
        for start in starts.clone() {
            let [low, high] = from.add(2 * start).cast::<[S::u32s; 2]>().read_unaligned();
            let (first, second) = low.deinterleave(high);
            let values = match is_normal {
                true => polar::<S>(first, second),
                false => [
                    uniform::<S>(first, f32::MANTISSA_DIGITS, true),
                    uniform::<S>(second, f32::MANTISSA_DIGITS, true),
                ],
            };
            at(start)[0].write_unaligned(values[0]);
            at(start)[1].write_unaligned(values[1]);
        }
        for start in starts.filter(|_| is_normal) {
            let [first, second] = at(start);
            let [sine, cosine] = cartesian::<S>([first.read_unaligned(), second.read_unaligned()]);
            first.write_unaligned(sine);
            second.write_unaligned(cosine);
        }
    }
}
