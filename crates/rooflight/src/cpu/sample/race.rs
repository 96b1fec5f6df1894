//! The race among a row's tokens. `plan/sample.rs` describes it.
//!
//! The greatest score is the earliest *finish*, which is a token's time over its share beside the top's. A time is at
//! least its uniform, so a word and a rounded weight show that nearly every heat and token finishes too late, with no
//! logarithm. The few that remain are timed in f64.

use std::mem::MaybeUninit;

use super::kernels::{Exact, Scale};
use crate::cpu::random::{BLOCKS_AT_ONCE, philox_blocks};
use crate::cpu::simd::Isa;
use crate::cpu::simd::math::power_of_two;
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
        let blocks = count.div_ceil(2);
        if blocks <= FEW_BLOCKS {
            for (to, number) in words[..blocks].iter_mut().zip(block_of(first)..) {
                to.write(self.block(number));
            }
        } else {
            philox_blocks(self.isa, [self.seed, self.stream], block_of(first), blocks, words);
        }
        // SAFETY: those blocks have been written, and each holds two heats.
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
