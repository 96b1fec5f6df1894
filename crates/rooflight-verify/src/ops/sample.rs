//! Sampling, by a sort and a score for every token. The inputs after the logits are the settings that are tensors.

use std::fmt;

use rooflight::{DType, Device, Operand, Result, Tensor};

use super::fold::sum;
use super::random::{Distribution, Random};
use super::{Fold, describe};
use crate::array::{HostArray, power_of_two};
use crate::call::{Arg, Input, Recipe, Target, TestedOp, launch_apart};
use crate::judge::{Judge, Want};
use crate::placement::Offsets;

/// How far a weight may be off: relative to itself, and then by its rounding, relative to the largest.
const RELATIVE_ERROR: f64 = 1e-5;
const ROUNDING_EXPONENT: i32 = -32;
/// How far the winner's score may be below the best.
const SCORE_ERROR: f64 = 3e-5;

#[derive(Clone, Copy)]
pub struct Sample {
    pub temperature: f64,
    pub top_k: i128,
    pub top_p: f64,
    pub min_p: f64,
    pub seed: u64,
    pub offset: u64,
    /// The names of the settings that are inputs.
    pub stored: &'static [&'static str],
}

pub const SAMPLE: Sample =
    Sample { temperature: 1.0, top_k: 0, top_p: 1.0, min_p: 0.0, seed: 0, offset: 0, stored: &[] };

impl Sample {
    pub fn of(self, x: Input) -> Recipe {
        self.with(x, [])
    }

    pub fn with(self, x: Input, stored: impl IntoIterator<Item = Input>) -> Recipe {
        let rows = x.shape[..x.shape.len() - 1].to_vec();
        Recipe::new(self, [x].into_iter().chain(stored).collect(), DType::I64, rows)
    }

    /// Each token's weight, which is 0 if it is cut.
    pub fn weights(&self, logits: &[f64]) -> Vec<f64> {
        self.weights_with(logits, &self.falling(logits), 0.0)
    }

    /// The logits that top-k keeps, from the largest down. With no use for more, only the largest.
    fn falling(&self, logits: &[f64]) -> Vec<f64> {
        if self.top_k <= 0 && self.top_p == 1.0 {
            return logits.iter().copied().max_by(f64::total_cmp).into_iter().collect();
        }
        let mut falling = logits.to_vec();
        falling.sort_unstable_by(|a, b| b.total_cmp(a));
        if let Some(&kth) = usize::try_from(self.top_k - 1).ok().and_then(|last| falling.get(last)) {
            falling.retain(|&logit| logit >= kth);
        }
        falling
    }

    /// `slack` loosens top-p and min-p by that many times the error that a weight may have, or tightens them.
    fn weights_with(&self, logits: &[f64], falling: &[f64], slack: f64) -> Vec<f64> {
        let (top, rounding) = (falling[0], power_of_two(ROUNDING_EXPONENT));
        let weight = |logit: f64| ((logit - top) / self.temperature).exp();
        let mut floor = if self.top_k > 0 { falling[falling.len() - 1] } else { f64::NEG_INFINITY };
        if self.top_p < 1.0 {
            let total = sum(falling.iter().map(|&logit| weight(logit)));
            let error = RELATIVE_ERROR * total + rounding * falling.len() as f64;
            let mut above = 0.0;
            for ties in falling.chunk_by(|a, b| a == b) {
                if above > 0.0 && above >= self.top_p * total + slack * error {
                    break;
                }
                (above, floor) = (above + weight(ties[0]) * ties.len() as f64, ties[0]);
            }
        }
        let least = (self.min_p - slack * (RELATIVE_ERROR * self.min_p + rounding)).min(1.0);
        let kept = |logit: f64| logit >= floor && (self.min_p == 0.0 || weight(logit) >= least);
        logits.iter().map(|&logit| if kept(logit) { weight(logit) } else { 0.0 }).collect()
    }

    /// The Gumbel noise of a row's first `length` tokens.
    pub fn noise(&self, stream: u64, length: usize) -> Vec<f64> {
        let of = |seed, stream| Random { stream, ..Distribution::Bits.seeded(seed) };
        let [_, _, low, high] = of(self.seed, stream).philox_block(u64::MAX).map(u64::from);
        let race = of(high << 32 | low, self.offset);
        // Of whole + fraction in 2^32. Each form is exact where its logarithm needs that.
        let exponential = |whole: u32, fraction: f64| match f64::from(whole) * power_of_two(-32) {
            ..0.5 => -(-(f64::from(whole) + fraction) * power_of_two(-32)).ln_1p(),
            _ => -((power_of_two(32) - f64::from(whole) - fraction) * power_of_two(-32)).ln(),
        };
        let heat = |number: u64| {
            let pairs = race.philox_block((1 << 30) + number / 2);
            let [a, b] = pairs.as_chunks().0[number as usize % 2];
            let least = exponential(a, f64::from(b >> 8 | 1) * power_of_two(-24)) / 16.0;
            let words = (4 * number..4 * number + 4).flat_map(|block| race.philox_block(block));
            words.zip(0..).map(move |(word, place)| {
                -(least + if place == b % 16 { 0.0 } else { exponential(word, 0.5) }).ln()
            })
        };
        (0..).flat_map(heat).take(length).collect()
    }

    /// The token for these logits: `offered` if the errors of weights and scores allow it, or else the exact one.
    fn token(&self, logits: &[f64], stream: u64, offered: usize) -> Option<usize> {
        let top = logits.iter().fold(f64::NEG_INFINITY, |top, &logit| Fold::Max.of_floats(top, logit));
        let valid = (self.temperature >= 0.0 && self.temperature.is_finite())
            && (self.top_p > 0.0 && self.top_p <= 1.0 && (0.0..=1.0).contains(&self.min_p));
        if !valid || !top.is_finite() {
            return None;
        }
        if self.temperature == 0.0 {
            return logits.iter().position(|&logit| logit == top);
        }
        let (falling, noise) = (self.falling(logits), self.noise(stream, logits.len()));
        let score = |token: usize| (logits[token] - top) / self.temperature + noise[token];
        let winner = |slack| {
            let weights = self.weights_with(logits, &falling, slack);
            let kept = (0..logits.len()).filter(|&token| weights[token] > 0.0);
            kept.reduce(|best, token| if score(token) > score(best) { token } else { best })
        };
        // If it stays, so does every token that is at least as likely.
        let is_beaten_by = |token: usize| score(token) > score(offered) + SCORE_ERROR;
        let may_win =
            self.weights_with(logits, &falling, 1.0).get(offered).is_some_and(|&weight| weight > 0.0)
                && !winner(-1.0).is_some_and(is_beaten_by)
                && !(0..logits.len()).any(|token| logits[token] >= logits[offered] && is_beaten_by(token));
        if may_win { Some(offered) } else { winner(0.0) }
    }
}

impl TestedOp for Sample {
    fn launch(&self, device: &Device, args: &[Arg<'_>], target: Target<'_>) -> Result<Vec<Tensor>> {
        let setting = |name, given: Operand<'static>| {
            self.stored.iter().position(|&own| own == name).map_or(given, |number| args[1 + number].operand())
        };
        let op =
            rooflight::Sample::new(setting("seed", self.seed.into()), setting("offset", self.offset.into()))
                .temperature(setting("temperature", self.temperature.into()))
                .top_k(setting("top_k", (self.top_k as i64).into()))
                .top_p(setting("top_p", self.top_p.into()))
                .min_p(setting("min_p", self.min_p.into()));
        launch_apart!(op, device, target, args[0].view())
    }

    fn reference(&self, inputs: &[HostArray], judge: &mut Judge<'_>) {
        let (x, rows) = (&inputs[0], judge.shape());
        let length = x.shape[rows.len()];
        let mut places: Vec<_> = inputs[1..].iter().map(|own| Offsets::broadcast(&own.shape, rows)).collect();
        for row in 0..rows.iter().product() {
            let (mut own, mut stream) = (*self, row as u64);
            for ((&name, values), places) in self.stored.iter().zip(&inputs[1..]).zip(&mut places) {
                let at = places.next().expect("a setting broadcasts to the rows");
                match name {
                    "temperature" => own.temperature = values.float(at),
                    "top_k" => own.top_k = values.integer(at),
                    "top_p" => own.top_p = values.float(at),
                    "min_p" => own.min_p = values.float(at),
                    "offset" => own.offset = values.integer(at) as u64,
                    _ => {
                        (own.seed, stream) =
                            (values.integer(at) as u64, if values.len() > 1 { 0 } else { stream })
                    }
                }
            }
            let logits: Vec<_> = (0..length).map(|token| x.float(row * length + token)).collect();
            let token = own.token(&logits, stream, judge.offered(row) as usize);
            judge.expect(row, Want::integer(judge.dtype(), token.map_or(-1, |token| token as i128)));
        }
    }

    fn computes(&self) -> bool {
        false
    }
}

impl fmt::Display for Sample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let stored = self.stored.join(",");
        let options = [
            (self.temperature != 1.0, format_args!("temperature={:?}", self.temperature)),
            (self.top_k != 0, format_args!("top_k={}", self.top_k)),
            (self.top_p != 1.0, format_args!("top_p={:?}", self.top_p)),
            (self.min_p != 0.0, format_args!("min_p={:?}", self.min_p)),
            (self.seed != 0, format_args!("seed={}", self.seed)),
            (self.offset != 0, format_args!("offset={}", self.offset)),
            (!stored.is_empty(), format_args!("{stored}")),
        ];
        describe(f, "sample", &options)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kept(op: Sample, shares: &[f64]) -> Vec<bool> {
        let logits: Vec<_> = shares.iter().map(|share| share.ln()).collect();
        op.weights(&logits).into_iter().map(|weight| weight > 0.0).collect()
    }

    #[test]
    fn cuts_come_in_order_and_keep_ties() {
        let shares = [0.1, 0.4, 0.2, 0.2, 0.05, 0.05];
        assert_eq!(kept(Sample { top_k: 2, ..SAMPLE }, &shares), [false, true, true, true, false, false]);
        assert_eq!(kept(Sample { top_p: 0.45, ..SAMPLE }, &shares), [false, true, true, true, false, false]);
        let both = Sample { top_k: 2, top_p: 0.45, ..SAMPLE };
        assert_eq!(kept(both, &shares), [false, true, false, false, false, false]);
        assert_eq!(kept(Sample { min_p: 0.2, ..SAMPLE }, &shares), [true, true, true, true, false, false]);
    }

    #[test]
    fn the_runner_up_is_accepted_only_within_the_error() {
        let noise = SAMPLE.noise(0, 2);
        let behind_by = |gap: f64| SAMPLE.token(&[-noise[0], -noise[1] - gap], 0, 1);
        assert_eq!([1e-5, 1e-4].map(behind_by), [Some(1), Some(0)]);
    }
}
