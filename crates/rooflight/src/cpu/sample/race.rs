//! The race among a row's tokens. `plan/sample.rs` describes it.
//!
//! The greatest score is the earliest *finish*, which is a token's time over its share beside the top's. A time is at
//! least its uniform, so a word and a rounded weight show that nearly every heat and token finishes too late, with no
//! logarithm. The few that remain are timed in f64.

use std::mem::MaybeUninit;

use fearless_simd::prelude::*;

use super::kernels::{Exact, Scale};
use crate::cpu::random::{BLOCKS_AT_ONCE, philox_blocks};
use crate::cpu::simd::math::{power_of_two, zero_where};
use crate::cpu::simd::{Isa, vectorize};
use crate::cpu::tuning::SAMPLE_CHUNK;
use crate::plan::{FIRST_HEAT_BLOCK, FULL_WEIGHT, HEAT, philox};

/// The chunks whose heats get their words together.
const BATCH: usize = 8;
const CHUNK_HEATS: usize = SAMPLE_CHUNK / HEAT;
const BATCH_BLOCKS: usize = BATCH * CHUNK_HEATS / 2;
/// So few blocks are made sooner one by one.
const FEW_BLOCKS: usize = 4;
/// Far more than a weight's relative error.
const MARGIN: f64 = 1.001;

/// A heat's two words.
type Heat = [u32; 2];

pub struct Race<'a, T> {
    pub isa: Isa,
    pub logits: &'a [T],
    pub scale: Scale<T>,
    pub temperature: f64,
    /// The least that a logit less the top may be, for min-p.
    pub least_gap: f64,
    pub seed: u64,
    pub stream: u64,
}

/// The token that is ahead so far.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct Ahead {
    finish: f64,
    token: usize,
}

impl Ahead {
    /// A time, in parts of 2^32, past which a token of this weight is behind.
    fn deadline(self, weight: f64) -> f64 {
        self.finish * (MARGIN * power_of_two(32) / f64::from(FULL_WEIGHT)) * (weight + 1.0)
    }
}

impl<T: Exact> Race<'_, T> {
    /// `peaks` are those of the chunks. The `favourite` has the top logit, and runs first to set a bar.
    pub fn winner(&self, peaks: &[T], favourite: usize) -> usize {
        let heat = self.block(block_of(favourite / HEAT)).as_chunks().0[favourite / HEAT % 2];
        let word = self.block((favourite / 4) as u64)[favourite % 4];
        let mut ahead = self.timed(favourite, heat, least_time(heat), word);
        let mut words = [MaybeUninit::uninit(); BATCH_BLOCKS + BLOCKS_AT_ONCE];
        for (peaks, first) in peaks.chunks(BATCH).zip((0..).step_by(BATCH * CHUNK_HEATS)) {
            if !peaks.iter().any(|&peak| self.keeps(peak)) {
                continue;
            }
            let heats = self.heats(first, &mut words);
            let mut weights = [T::default(); BATCH];
            self.scale.weigh(self.isa, peaks, &mut weights[..peaks.len()]);
            for (chunk, heats) in heats.chunks(CHUNK_HEATS).enumerate() {
                let latest = (ahead.deadline(weights[chunk].to_f64()) * HEAT as f64) as u32;
                let mut hopeful = mask_of(heats.iter().map(|&[word, _]| word <= latest));
                while hopeful != 0 && self.keeps(peaks[chunk]) {
                    let number = hopeful.trailing_zeros() as usize;
                    self.run_heat(first + chunk * CHUNK_HEATS + number, heats[number], &mut ahead);
                    hopeful &= hopeful - 1;
                }
            }
        }
        ahead.token
    }

    /// For a row of one chunk, where a word for every token costs less than finding out which tokens need one.
    pub fn winner_of_few(&self, favourite: impl FnOnce() -> usize) -> usize {
        let (count, mut weights) = (self.logits.len(), [T::default(); SAMPLE_CHUNK]);
        let mut rooms = [[MaybeUninit::uninit(); SAMPLE_CHUNK / 4 + BLOCKS_AT_ONCE]; 2];
        let [for_heats, for_tokens] = &mut rooms;
        let heats = self.heats(0, for_heats);
        let words = self.blocks(0, heats.len() * HEAT / 4, for_tokens).as_flattened();
        self.scale.weigh(self.isa, self.logits, &mut weights[..count]);
        let (weights, mut bounds) = (&weights.map(|weight| weight.to_f64() as f32), [0.0; SAMPLE_CHUNK]);
        let likeliest = likeliest(self.isa, heats, words, weights, &mut bounds);

        let runs = |token: usize| self.logits.get(token).is_some_and(|&logit| self.keeps(logit));
        let timed = |token: usize| {
            self.timed(token, heats[token / HEAT], least_time(heats[token / HEAT]), words[token])
        };
        let mut ahead = timed(if runs(likeliest) { likeliest } else { favourite() });
        bounds[ahead.token] = f32::INFINITY;
        for (token, &bound) in bounds[..count].iter().enumerate() {
            if f64::from(bound) <= ahead.finish * MARGIN && runs(token) {
                let own = timed(token);
                ahead = if own < ahead { own } else { ahead };
            }
        }
        ahead.token
    }

    fn keeps(&self, logit: T) -> bool {
        logit >= self.scale.floor && self.gap(logit) >= self.least_gap
    }

    fn gap(&self, logit: T) -> f64 {
        logit.to_f64() - self.scale.top.to_f64()
    }

    fn block(&self, number: u64) -> [u32; 4] {
        philox(self.seed, self.stream, number)
    }

    /// Those of the batch that starts with the heat `first`.
    fn heats<'a>(&self, first: usize, words: &'a mut [MaybeUninit<[u32; 4]>]) -> &'a [Heat] {
        let count = (self.logits.len().div_ceil(HEAT) - first).min(BATCH * CHUNK_HEATS);
        &self.blocks(block_of(first), count.div_ceil(2), words).as_flattened().as_chunks().0[..count]
    }

    fn blocks<'a>(&self, first: u64, count: usize, words: &'a mut [MaybeUninit<[u32; 4]>]) -> &'a [[u32; 4]] {
        if count <= FEW_BLOCKS {
            for (to, number) in words[..count].iter_mut().zip(first..) {
                to.write(self.block(number));
            }
        } else {
            philox_blocks(self.isa, [self.seed, self.stream], first, count, words);
        }
        // SAFETY: those blocks have been written.
        unsafe { std::slice::from_raw_parts(words.as_ptr().cast(), count) }
    }

    fn run_heat(&self, number: usize, heat: Heat, ahead: &mut Ahead) {
        let (start, mut weights) = (number * HEAT, [T::default(); HEAT]);
        let logits = &self.logits[start..self.logits.len().min(start + HEAT)];
        self.scale.weigh(self.isa, logits, &mut weights[..logits.len()]);
        let earliest = f64::from(heat[0]) / HEAT as f64;
        let mut hopeful = mask_of(weights.iter().map(|weight| earliest <= ahead.deadline(weight.to_f64())));
        let (mut least, mut block) = (None, (usize::MAX, [0; 4]));
        while hopeful != 0 {
            let place = hopeful.trailing_zeros() as usize;
            hopeful &= hopeful - 1;
            let (token, deadline) = (start + place, ahead.deadline(weights[place].to_f64()));
            if earliest > deadline
                || token == ahead.token
                || !logits.get(place).is_some_and(|&x| self.keeps(x))
            {
                continue;
            }
            if block.0 != token / 4 {
                block = (token / 4, self.block((token / 4) as u64));
            }
            let word = block.1[token % 4];
            if leads(token, heat) || earliest + f64::from(word) <= deadline {
                let own = self.timed(token, heat, *least.get_or_insert_with(|| least_time(heat)), word);
                *ahead = if own < *ahead { own } else { *ahead };
            }
        }
    }

    fn timed(&self, token: usize, heat: Heat, least_time: f64, word: u32) -> Ahead {
        let time = least_time + if leads(token, heat) { 0.0 } else { exponential(word, 0.5) };
        Ahead { finish: time * (-self.gap(self.logits[token]) / self.temperature).exp(), token }
    }
}

/// The token of these heats that could finish about the earliest. `bounds` get how early each one could.
fn likeliest(isa: Isa, heats: &[Heat], words: &[u32], weights: &[f32], bounds: &mut [f32]) -> usize {
    vectorize!(isa, |simd| bound_finishes(simd, heats, words, weights, bounds))
}

#[inline(always)]
fn bound_finishes<S: Simd>(
    simd: S,
    heats: &[Heat],
    words: &[u32],
    weights: &[f32],
    bounds: &mut [f32],
) -> usize {
    /// The low bits of a bound, which make way for its token.
    const TOKEN: u32 = SAMPLE_CHUNK as u32 - 1;
    // Times are in parts of the full weight.
    let uniforms = {
        #[inline(always)]
        |words: S::u32s| S::f32s::float_from((words >> 1).bitcast::<S::i32s>())
    };
    let (mut least, lanes) = (S::u32s::splat(simd, u32::MAX), S::f32s::LEN);
    for start in (0..words.len()).step_by(lanes) {
        let ([first, second], own) = (heats[start / HEAT], start..start + lanes);
        let tokens = S::u32s::from_fn(simd, |lane| lane as u32) + start as u32;
        let leads = ((tokens ^ second) & (HEAT as u32 - 1)).simd_eq(0);
        // -ln(1 - u) is at least u / (1 - u / 2).
        let u = uniforms(S::u32s::splat(simd, first));
        let earliest = u / (u * (-0.5 * HEAT as f32 / FULL_WEIGHT as f32) + HEAT as f32);
        let later = uniforms(zero_where(S::u32s::from_slice(simd, &words[own.clone()]), leads));
        let bound = (earliest + later) / (S::f32s::from_slice(simd, &weights[own.clone()]) + 1.0);
        bound.store_slice(&mut bounds[own]);
        least = least.min((bound.to_bits() & !TOKEN) | tokens);
    }
    (least.reduce_min() & TOKEN) as usize
}

/// The block that has a heat's words.
fn block_of(heat: usize) -> u64 {
    u64::from(FIRST_HEAT_BLOCK) + (heat / 2) as u64
}

fn leads(token: usize, [_, second]: Heat) -> bool {
    token % HEAT == second as usize % HEAT
}

fn least_time([first, second]: Heat) -> f64 {
    exponential(first, f64::from(second >> 8 | 1) * power_of_two(-24)) / HEAT as f64
}

/// -ln(1 - u), for u = (word + fraction) / 2^32.
fn exponential(word: u32, fraction: f64) -> f64 {
    match word.cast_signed() {
        0.. => -(-(f64::from(word) + fraction) * power_of_two(-32)).ln_1p(),
        negative => -(-(f64::from(negative) + fraction) * power_of_two(-32)).ln(),
    }
}

fn mask_of(truths: impl Iterator<Item = bool>) -> u32 {
    truths.enumerate().fold(0, |mask, (bit, truth)| mask | u32::from(truth) << bit)
}
