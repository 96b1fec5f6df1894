//! Sampling, as every back end does it.
//!
//! **The cuts** find the lowest logit that stays. For top-p a token weighs `exp((logit - top) / temperature)`, rounded
//! to a whole number of parts in [`FULL_WEIGHT`], and stays if those above it weigh less than p times the total. Sums of
//! weights are exact, so no order of addition can change what stays.
//!
//! **The draw** is a race. Each token has a standard exponential *time*, and the one with the greatest *score*,
//! `logit / temperature - ln(time)`, wins: the Gumbel-max trick. Of equal scores the lower index wins.
//!
//! Times are made a *heat* of [`HEAT`] neighbours at a time. The least of that many exponentials is one exponential
//! divided by their number, it falls on any of them alike, and the others exceed it by new exponentials. So two words
//! give a heat's least time and its *leader*, which bounds all its scores, and few tokens need a word of their own.
//! docs/random.md defines the words, and they may never change.

use super::{Lines, Origin, philox};

/// The weight of the likeliest token.
pub const FULL_WEIGHT: u32 = 1 << 31;
/// The weights of this many tokens add up exactly in f64.
pub const MAX_VOCABULARY: usize = 1 << 22;
/// A lower temperature counts as this, unless it is 0, so that its reciprocal is finite.
pub const LEAST_TEMPERATURE: f32 = 1e-36;

/// The tokens in a heat.
pub const HEAT: usize = 16;
/// The block of a race's stream at which the heats' words start. Those of the tokens start at 0.
pub const FIRST_HEAT_BLOCK: u32 = 1 << 30;

/// The seed of a row's races, whose streams are the offsets. No fill and no simulation reaches this block, and
/// xorshift32's key is its other half.
pub fn race_seed(seed: u64, stream: u64) -> u64 {
    let [_, _, low, high] = philox(seed, stream, u64::MAX);
    u64::from(high) << 32 | u64::from(low)
}

/// One token from each line.
#[derive(Debug)]
pub struct SamplePlan {
    /// i64 or u32.
    pub out: Origin,
    pub x: Origin,
    /// In the order of [`SETTINGS`](Self::SETTINGS).
    pub settings: [Setting; 6],
    /// Strides: out, x, each setting, and the number of the line's stream as if it were an offset.
    pub lines: Lines<9>,
}

impl SamplePlan {
    /// The first [`FLOATS`](Self::FLOATS) are floats, and the rest are integers.
    pub const SETTINGS: [&str; 6] = ["temperature", "top_p", "min_p", "top_k", "seed", "offset"];
    pub const FLOATS: usize = 3;
    pub const FIRST_SETTING: usize = 2;
    pub const STREAM: usize = 8;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setting {
    /// The bits of a valid f32 or u64.
    Given(u64),
    /// Of any float or any integer dtype. A line whose value is not valid gives all ones.
    Stored(Origin),
}

impl Setting {
    pub fn origin(self) -> Option<Origin> {
        if let Self::Stored(origin) = self { Some(origin) } else { None }
    }

    /// Its bits, or 0 if they are in memory.
    pub fn given(self) -> u64 {
        if let Self::Given(bits) = self { bits } else { 0 }
    }
}
