//! Random fills, one element at a time.

use std::f64::consts::TAU;
use std::fmt;

use rooflight::{DType, Device, Generator, Result, Tensor};

use super::describe;
use crate::array::{HostArray, format, power_of_two};
use crate::call::{Arg, Recipe, Target, TestedOp, launch_fill};
use crate::judge::{Judge, Tolerance, Want};

/// How far a normal below f64 may be off, for any words.
pub const NORMAL_ERROR: f64 = 2e-5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distribution {
    Bits,
    Uniform,
    OpenUniform,
    Normal,
}

impl Distribution {
    pub fn seeded(self, seed: u64) -> Random {
        Random { distribution: self, generator: Generator::Philox, seed, stream: 0, offset: 0 }
    }
}

#[derive(Clone, Copy)]
pub struct Random {
    pub distribution: Distribution,
    pub generator: Generator,
    pub seed: u64,
    pub stream: u64,
    pub offset: u64,
}

fn philox(mut counter: [u32; 4], mut key: [u32; 2]) -> [u32; 4] {
    for _ in 0..10 {
        let [low_0, high_0] = halves(0xd251_1f53 * u64::from(counter[0]));
        let [low_2, high_2] = halves(0xcd9e_8d57 * u64::from(counter[2]));
        counter = [high_2 ^ counter[1] ^ key[0], low_2, high_0 ^ counter[3] ^ key[1], low_0];
        key = [key[0].wrapping_add(0x9e37_79b9), key[1].wrapping_add(0xbb67_ae85)];
    }
    counter
}

fn halves(wide: u64) -> [u32; 2] {
    [wide as u32, (wide >> 32) as u32]
}

/// MurmurHash3's 32-bit finaliser.
fn mix(word: u32) -> u32 {
    let word = (word ^ word >> 16).wrapping_mul(0x85eb_ca6b);
    let word = (word ^ word >> 13).wrapping_mul(0xc2b2_ae35);
    word ^ word >> 16
}

fn xorshift32(state: u32) -> u32 {
    let state = state ^ state << 13;
    let state = state ^ state >> 17;
    state ^ state << 5
}

impl Random {
    pub fn of(self, dtype: DType, shape: &[usize]) -> Recipe {
        Recipe::new(self, Vec::new(), dtype, shape.to_vec())
    }

    pub fn philox_block(&self, block: u64) -> [u32; 4] {
        let ([a, b], [c, d]) = (halves(block), halves(self.stream));
        philox([a, b, c, d], halves(self.seed))
    }

    fn word(&self, number: u128) -> u32 {
        let (block, within) = ((number / 4) as u64, number as usize % 4);
        if self.generator == Generator::Philox {
            return self.philox_block(block)[within];
        }
        let (key, [low, high]) = (self.philox_block(u64::MAX), halves(block));
        let start = mix(mix(low ^ key[0]) ^ high ^ key[1]).max(1);
        (0..=within).fold(start, |state, _| xorshift32(state))
    }

    pub fn uniform(&self, dtype: DType, element: u128, open: bool) -> f64 {
        let top = match dtype {
            DType::F64 => u64::from(self.word(2 * element + 1)) << 32 | u64::from(self.word(2 * element)),
            _ => u64::from(self.word(element)) << 32,
        };
        let digits = format(dtype).0;
        (top >> (64 - digits) | u64::from(open)) as f64 * power_of_two(-digits)
    }

    /// With its radius.
    fn normal(&self, dtype: DType, element: u128) -> (f64, f64) {
        let [u, v] = [element & !1, element | 1].map(|element| match dtype {
            DType::F64 => self.uniform(dtype, element, true),
            _ => (f64::from(self.word(element)) + 0.5) * power_of_two(-32),
        });
        let (radius, angle) = ((-2.0 * u.ln()).sqrt(), TAU * v);
        (radius * if element.is_multiple_of(2) { angle.sin() } else { angle.cos() }, radius)
    }

    pub fn value(&self, dtype: DType, element: u128) -> f64 {
        match self.distribution {
            Distribution::Bits => self.word(element).into(),
            Distribution::Uniform => self.uniform(dtype, element, false),
            Distribution::OpenUniform => self.uniform(dtype, element, true),
            Distribution::Normal => self.normal(dtype, element).0,
        }
    }

    pub fn in_library(&self) -> (&'static str, rooflight::Random) {
        let (name, op) = match self.distribution {
            Distribution::Bits => ("bits", rooflight::Random::bits(self.seed)),
            Distribution::Uniform => ("uniform", rooflight::Random::uniform(self.seed)),
            Distribution::OpenUniform => ("open_uniform", rooflight::Random::open_uniform(self.seed)),
            Distribution::Normal => ("normal", rooflight::Random::normal(self.seed)),
        };
        (name, op.generator(self.generator).stream(self.stream).offset(self.offset))
    }
}

impl TestedOp for Random {
    fn launch(&self, device: &Device, _: &[Arg<'_>], target: Target<'_>) -> Result<Vec<Tensor>> {
        launch_fill!(self.in_library().1, device, target)
    }

    fn reference(&self, _: &[HostArray], judge: &mut Judge<'_>) {
        let (dtype, first) = (judge.dtype(), u128::from(self.offset) + judge.start as u128);
        let want = |element| match self.distribution {
            Distribution::Normal if dtype == DType::F64 => {
                let (value, radius) = self.normal(dtype, element);
                Tolerance::of(dtype).against(value, radius.max(1.0))
            }
            Distribution::Normal => Want::near(self.value(dtype, element), NORMAL_ERROR),
            _ => Want::exact(dtype, self.value(dtype, element)),
        };
        judge.expect_all((first..).take(judge.shape().iter().product()).map(want));
    }
}

impl fmt::Display for Random {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let options = [
            (self.generator == Generator::Xorshift32, format_args!("xorshift32")),
            (true, format_args!("seed={}", self.seed)),
            (self.stream != 0, format_args!("stream={}", self.stream)),
            (self.offset != 0, format_args!("offset={}", self.offset)),
        ];
        describe(f, self.in_library().0, &options)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn philox_gives_random123s_known_answers() {
        assert_eq!(philox([0; 4], [0; 2]), [0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8]);
        assert_eq!(philox([u32::MAX; 4], [u32::MAX; 2]), [0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd]);
        assert_eq!(
            philox([0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344], [0xa4093822, 0x299f31d0]),
            [0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1]
        );
    }

    #[test]
    fn a_stream_is_laid_out_as_in_curand() {
        let stream = Random { stream: 7, ..Distribution::Bits.seeded(42) };
        let words = [5, 6, 7, 8, 9].map(|number| stream.word(number));
        assert_eq!(words, [1611620758, 2412640497, 747558969, 619510894, 4026575565]);
    }
}
