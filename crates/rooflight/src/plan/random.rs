//! Streams of random words, and what a fill makes of them. None of this may ever change.

use crate::DType;

pub const PHILOX_ROUNDS: u32 = 10;
pub const PHILOX_MULTIPLIERS: [u32; 2] = [0xd251_1f53, 0xcd9e_8d57];
pub const PHILOX_KEY_STEPS: [u32; 2] = [0x9e37_79b9, 0xbb67_ae85];

/// One block of a Philox stream.
pub fn philox(seed: u64, stream: u64, block: u64) -> [u32; 4] {
    let mut key = [seed as u32, (seed >> 32) as u32];
    let mut words = [block as u32, (block >> 32) as u32, stream as u32, (stream >> 32) as u32];
    for _ in 0..PHILOX_ROUNDS {
        let [p, q] = [0, 1].map(|half| u64::from(words[2 * half]) * u64::from(PHILOX_MULTIPLIERS[half]));
        words =
            [(q >> 32) as u32 ^ words[1] ^ key[0], q as u32, (p >> 32) as u32 ^ words[3] ^ key[1], p as u32];
        key = [0, 1].map(|half| key[half].wrapping_add(PHILOX_KEY_STEPS[half]));
    }
    words
}

/// A stream, as a function from a 64-bit block number to four words.
#[derive(Clone, Copy, Debug)]
pub enum Words {
    /// Philox4x32-10 with the seed as its key, of the counter (block, stream), low words first.
    Philox { seed: u64, stream: u64 },
    /// Four steps of xorshift32 (13, 17, 5), each giving its new state. With `mix` as MurmurHash3's 32-bit
    /// finaliser, they start from `mix(mix(low(block) ^ key[0]) ^ high(block) ^ key[1])`, or from 1 if that is 0.
    Xorshift32 { key: [u32; 2] },
}

impl Words {
    /// The two words that a GPU's generator is made from.
    pub fn key(self) -> [u64; 2] {
        match self {
            Self::Philox { seed, stream } => [seed, stream],
            Self::Xorshift32 { key: [low, high] } => [u64::from(high) << 32 | u64::from(low), 0],
        }
    }

    /// The key is the first two words of the last block of the same Philox stream, which no fill can reach.
    pub fn xorshift32(seed: u64, stream: u64) -> Self {
        let words = philox(seed, stream, u64::MAX);
        Self::Xorshift32 { key: [words[0], words[1]] }
    }
}

/// The elements that one block of words gives.
pub fn per_block(dtype: DType) -> usize {
    if dtype == DType::F64 { 2 } else { 4 }
}

/// What the words become.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Distribution {
    /// The words themselves, as u32.
    Bits,
    /// As many top bits as the float's significand has. `open` sets the lowest of them.
    Uniform { open: bool },
    /// Box-Muller on neighbouring pairs: the sine, then the cosine.
    Normal,
}

impl Distribution {
    pub const ALL: [Self; 4] =
        [Self::Bits, Self::Uniform { open: false }, Self::Uniform { open: true }, Self::Normal];

    /// As the kernels of both GPU back ends name it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Bits => "BITS",
            Self::Uniform { open: false } => "UNIFORM",
            Self::Uniform { open: true } => "OPEN_UNIFORM",
            Self::Normal => "NORMAL",
        }
    }
}
