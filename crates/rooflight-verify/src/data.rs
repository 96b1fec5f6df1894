//! The values that inputs hold.

use rooflight::DType::{self, Bool};

use crate::array::{HostArray, bits_of_float, bits_of_integer, float_of, format, power_of_two, range};

const INF: f64 = f64::INFINITY;

/// A prime, so that the low bits take every pattern.
const SPREAD_STEP: u64 = 509;
/// The values of [`Data::Spread`] that cover f32.
pub const SPREAD_COUNT: usize = (u32::MAX as u64 / SPREAD_STEP + 1) as usize;

#[derive(Clone, Debug)]
pub enum Data {
    /// Floats from -3 to 5, whose sums drift away from 0. Integers take any bits, and true any non-zero byte.
    Plain,
    Between(f64, f64),
    /// Sixteenths from -4 to 4, which a half holds, and whose sums and products are exact in f32.
    Sixteenths,
    /// Has no largest value in sight, so that a running maximum keeps rising and has few ties.
    HeavyTails,
    /// The lower values tie all the time, and the extremes about twice in so many elements.
    Ties(usize),
    /// Keeps a product of so many elements in range: mostly 1 and -1, odd integers, or true.
    Factors(usize),
    /// Plain, with NaN or an infinity about once in so many elements.
    Holes(usize),
    /// The first value, but for the second about once in so many elements.
    Mostly(f64, f64, usize),
    /// A softmax mask that hides about a third.
    Mask,
    /// Plain, with four pairs of 2^50 and -2^50, which show any change in the order of a sum.
    Spikes,
    /// [`special_values`], over and over.
    Special,
    /// Two of these, one slow and one not, give every pair of special values. Plain values and a sweep follow.
    Crossed {
        slow: bool,
    },
    /// Special values, then every 16-bit pattern; for wider floats, every binade and fine steps over several ranges.
    Sweep,
    /// Bit patterns at even steps. The first 2^16 are every half.
    Spread,
    /// Values at and on either side of the ties of a rounding to f16, bf16 and f32, after the special ones.
    NearTies,
    /// Positive, over many orders of magnitude, with a zero about once in four.
    Chances,
    /// A walk that climbs and falls by thousands, with steps of every size.
    Walk,
    /// Offsets that rise from 0 to this length.
    Cuts(Packing, usize),
    /// Over and over.
    Given(Vec<f64>),
    /// One value everywhere, but for others at these row-major indices.
    Marked(f64, Vec<(usize, f64)>),
}

/// How the lengths of segments are drawn.
#[derive(Clone, Copy, Debug)]
pub enum Packing {
    Even,
    /// Between cuts at random places.
    Random,
    /// Runs of empty ones, many short ones, and a few that take most of the room.
    Mixed,
}

impl Packing {
    fn cuts(self, count: usize, length: usize, noise: &mut Noise) -> Vec<u64> {
        let mut ends = vec![0.0];
        for segment in 0..count {
            let drawn = -noise.between(1e-9, 1.0).ln();
            let share = match self {
                Self::Even => 1.0,
                Self::Random => drawn,
                Self::Mixed if noise.below(count) < 3 => (1.0 + drawn) * count as f64,
                Self::Mixed if segment * 16 / count % 5 == 1 => 0.0,
                Self::Mixed => drawn.powi(3) / 6.0,
            };
            ends.push(ends[segment] + share);
        }
        ends.iter().map(|end| (end / ends[count] * length as f64).round() as u64).collect()
    }
}

impl Data {
    pub fn generate(&self, dtype: DType, shape: &[usize], seed: u64) -> HostArray {
        let mut noise = Noise(seed);
        let mut array = match self {
            Self::Given(values) => HostArray::from_bits(
                dtype,
                shape,
                values.iter().map(|&value| bits_of_float(dtype, value)).cycle(),
            ),
            &Self::Cuts(packing, length) => {
                HostArray::from_bits(dtype, shape, packing.cuts(shape[0] - 1, length, &mut noise))
            }
            Self::Walk => {
                let places = (0..).scan(0.0, |place: &mut f64, _| {
                    *place = (*place + noise.sign() * noise.between(-3.0, 8.0).exp()).clamp(-3e4, 3e4);
                    Some(bits_of_float(dtype, *place))
                });
                HostArray::from_bits(dtype, shape, places)
            }
            Self::Special => HostArray::from_bits(dtype, shape, special_values(dtype).into_iter().cycle()),
            _ => {
                let special = special_values(dtype);
                let leading = match self {
                    Self::Sweep | Self::NearTies => special,
                    Self::Crossed { slow: false } => special.repeat(special.len()),
                    Self::Crossed { slow: true } => {
                        special.iter().flat_map(|&bits| vec![bits; special.len()]).collect()
                    }
                    _ => Vec::new(),
                };
                let drawn = (0..).map(|index| self.draw(dtype, index, &mut noise));
                HostArray::from_bits(dtype, shape, leading.into_iter().chain(drawn))
            }
        };
        if let Self::Marked(_, marks) = self {
            marks.iter().for_each(|&(index, value)| array.set_bits(index, bits_of_float(dtype, value)));
        }
        if matches!(self, Self::Spikes) {
            let band = array.len() / 8;
            for (number, sign) in [1.0, -1.0, -1.0, 1.0, 1.0, 1.0, -1.0, -1.0].into_iter().enumerate() {
                let index = number * band + noise.below(band);
                array.set_bits(index, bits_of_float(dtype, sign * power_of_two(50)));
            }
        }
        array
    }

    fn draw(&self, dtype: DType, index: u64, noise: &mut Noise) -> u64 {
        let float = dtype.is_float();
        let value = match *self {
            Self::Marked(value, _) => value,
            Self::Spread => return index * SPREAD_STEP,
            Self::Between(low, high) => noise.between(low, high),
            Self::Mostly(usual, rare, period) => {
                if noise.one_in(period) {
                    rare
                } else {
                    usual
                }
            }
            Self::Sixteenths => noise.between(-64.0, 64.0).round() / 16.0,
            Self::Factors(period) if dtype == Bool => f64::from(noise.below(period) != 0),
            _ if dtype == Bool => return [0, 0, 0, 1, 2, 0x80][noise.below(6)],
            Self::Factors(_) if !float => return noise.word() | 1,
            Self::Factors(period) if noise.below(period) < 32 => {
                noise.sign() * noise.between(-0.7, 0.7).exp()
            }
            Self::Factors(_) => noise.sign(),
            Self::Ties(period) if noise.below(period) < 4 => 4.0 + 3.0 * noise.sign(),
            Self::Ties(_) => 4.0 + noise.sign(),
            Self::Crossed { .. } if noise.one_in(2) => return Self::Sweep.draw(dtype, noise.word(), noise),
            Self::NearTies => return near_tie(dtype, noise),
            Self::Sweep if dtype.size() <= 2 => return index,
            Self::Sweep if !float => return (noise.word() as i64 >> noise.below(64)) as u64,
            _ if !float => return noise.word(),
            Self::Sweep => match [0.0, 0.0, 0.01, 1.0, 3.0, 12.0, 110.0, 760.0, 1e5][index as usize % 9] {
                0.0 => return noise.word(),
                reach => noise.between(-reach, reach),
            },
            Self::Chances => f64::from(!noise.one_in(4)) * noise.between(-25.0, 0.0).exp(),
            Self::HeavyTails => noise.sign() / noise.between(1e-9, 1.0).sqrt(),
            Self::Holes(period) if noise.below(period) == 0 => {
                [f64::NAN, -f64::NAN, INF, -INF][noise.below(4)]
            }
            Self::Mask if noise.below(3) == 0 => -INF,
            _ => noise.between(-3.0, 5.0),
        };
        bits_of_float(dtype, value)
    }
}

fn near_tie(dtype: DType, noise: &mut Noise) -> u64 {
    let digits = [8, 11, 24][noise.below(3)];
    let tie = ((noise.word() | 1 << 63) >> (63 - digits) | 1) << (63 - digits);
    let nudge = noise.below(3) as u64;
    if !dtype.is_float() {
        let magnitude = (tie >> (64 - 8 * dtype.size() + noise.below(8))) + nudge;
        return (magnitude - 1).wrapping_mul(noise.sign() as i64 as u64);
    }
    let exponent = [noise.below(50) as i32 - 30, noise.below(16) as i32 - 136][noise.below(2)];
    bits_of_float(dtype, noise.sign() * tie as f64 * power_of_two(exponent - 63))
        .wrapping_add(nudge)
        .wrapping_sub(1)
}

/// The bits of the values at which ops and casts have their edges.
pub fn special_values(dtype: DType) -> Vec<u64> {
    if dtype == Bool {
        return vec![0, 1, 2, 0xff];
    }
    if dtype.is_fp8() {
        return (0..256).collect();
    }
    if dtype.is_integer() {
        let (lowest, highest) = range(dtype);
        let values = [
            0,
            1,
            -1,
            2,
            -2,
            3,
            7,
            -7,
            63,
            64,
            65,
            highest / 2 + 1,
            highest - 1,
            highest,
            lowest + 1,
            lowest,
        ];
        return values.map(|value| bits_of_integer(dtype, value)).to_vec();
    }
    let (infinity, least_normal) = (bits_of_float(dtype, INF), 1 << (format(dtype).0 - 1));
    let (one, half) = (bits_of_float(dtype, 1.0), bits_of_float(dtype, 0.5));
    let edges = [0, 1, least_normal - 1, least_normal, half - 1, one - 1, one + 1, infinity - 1, infinity];
    let limits =
        [7, 8, 15, 16, 23, 31, 32, 52, 63, 64].map(|exponent| bits_of_float(dtype, power_of_two(exponent)));
    let ordinary =
        [0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 88.5, 89.0, 104.0, 710.0].map(|value| bits_of_float(dtype, value));
    let nans = [infinity + 1, infinity + least_normal - 1];
    let finite_limits = limits.into_iter().filter(|&bits| float_of(dtype, bits).is_finite());
    let magnitudes =
        edges.into_iter().chain(ordinary).chain(nans).chain(finite_limits.flat_map(|bits| [bits - 1, bits]));
    magnitudes.flat_map(|bits| [bits, bits | 1 << (8 * dtype.size() - 1)]).collect()
}

/// SplitMix64: inputs must not depend on the generators under test.
pub struct Noise(pub u64);

impl Noise {
    pub fn word(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    pub fn below(&mut self, bound: usize) -> usize {
        ((u128::from(self.word()) * bound as u128) >> 64) as usize
    }

    pub fn between(&mut self, low: f64, high: f64) -> f64 {
        let share = (self.word() >> 11) as f64 * power_of_two(-53);
        low * (1.0 - share) + high * share
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    pub fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == 0
    }

    fn sign(&mut self) -> f64 {
        self.pick(&[1.0, -1.0])
    }
}
