//! Bins of one width, with NumPy's edges.
//!
//! Edge `i` is `i * step + low` in f64, and the last is `high`. Each is then rounded to the elements' dtype, or to f32
//! for bf16, while integers are compared as f64. An element is in the bin of the last edge that it reaches, and the last
//! bin takes the last edge too. A quotient only says which edge to compare with, so every device gets the same bin.

use crate::DType;

/// Added to an f64 of less than 2^51, it leaves the nearest integer in the low bits.
const INTEGER_ROUNDER: f64 = (3u64 << 51) as f64;
/// The bits of an f64 that hold its exponent.
const EXPONENT: u64 = f64::INFINITY.to_bits();

/// The float format that edges are rounded to.
#[derive(Clone, Copy, Debug)]
pub struct EdgeFormat {
    /// An f64 is rounded by adding its power of two times this, and taking that away again. It is 0 for f64 itself.
    pub rounder: f64,
    pub least_normal: f64,
    pub largest: f64,
    /// The gap above 1.
    epsilon: f64,
    pub dtype: DType,
}

impl EdgeFormat {
    pub fn of(element: DType) -> Self {
        use half::f16;
        let (dtype, limits) = match element {
            DType::F16 => (DType::F16, [f16::MIN_POSITIVE, f16::MAX, f16::EPSILON].map(f64::from)),
            DType::BF16 | DType::F32 => {
                (DType::F32, [f32::MIN_POSITIVE, f32::MAX, f32::EPSILON].map(f64::from))
            }
            _ => (DType::F64, [f64::MIN_POSITIVE, f64::MAX, f64::EPSILON]),
        };
        let [least_normal, largest, epsilon] = limits;
        let rounder = if dtype == DType::F64 { 0.0 } else { INTEGER_ROUNDER * epsilon };
        Self { rounder, least_normal, largest, epsilon, dtype }
    }

    #[inline(always)]
    fn power_of(self, value: f64) -> f64 {
        let power = f64::from_bits(value.to_bits() & EXPONENT);
        if power > self.least_normal { power } else { self.least_normal }
    }

    /// To nearest, with ties to even.
    #[inline(always)]
    fn round(self, value: f64) -> f64 {
        let shift = self.power_of(value) * self.rounder;
        (value + shift) - shift
    }

    /// The widest gap between two of its numbers from `low` to `high`.
    pub fn gap_within(self, low: f64, high: f64) -> f64 {
        let gap = self.power_of(low.abs().max(high.abs()).next_down()) * self.epsilon;
        gap.max(f64::MIN_POSITIVE)
    }
}

/// None is narrower than the gaps of their format, which holds both ends.
#[derive(Clone, Copy, Debug)]
pub struct EvenBins {
    pub count: usize,
    pub low: f64,
    pub step: f64,
    /// Bins in a unit.
    pub scale: f64,
    /// The outer edges.
    pub first: f64,
    pub last: f64,
    pub format: EdgeFormat,
}

/// Where an element lies among the bins, as far as f32 can tell: within `margin` of `(x - origin) * scale`.
#[derive(Clone, Copy, Debug, Default)]
pub struct RoughPlace {
    pub origin: f32,
    pub scale: f32,
    pub margin: f32,
}

impl EvenBins {
    pub fn new(count: usize, low: f64, high: f64, format: EdgeFormat) -> Self {
        let (step, [first, last]) = ((high - low) / count as f64, [low, high].map(|end| format.round(end)));
        Self { count, low, step, scale: 1.0 / step, first, last, format }
    }

    /// The lower edge of a bin.
    #[inline(always)]
    pub fn edge(&self, bin: f64) -> f64 {
        self.format.round(bin * self.step + self.low)
    }

    /// The bin of an element, or `count` if it has none. It has no branch, so that a loop of it takes vectors.
    #[inline(always)]
    pub fn bin_of(&self, x: f64) -> u32 {
        // Rounding moves an edge by up to half a bin. That leaves only one in doubt, the last within 3/4 above x.
        let (place, last_bin) = ((x - self.low) * self.scale + 0.25, (self.count - 1) as f64);
        let rounded = if place < last_bin { place } else { last_bin } + INTEGER_ROUNDER;
        let is_below = x < self.edge(rounded - INTEGER_ROUNDER);
        let bin = rounded.to_bits().wrapping_sub(is_below.into());
        (if (x >= self.first) & (x <= self.last) { bin } else { self.count as u64 }) as u32
    }

    /// It allows for each rounding, for a conversion to f32, and for subnormals that are taken for 0.
    pub fn rough_place(&self) -> RoughPlace {
        let (epsilon, least) = (f64::from(f32::EPSILON), f64::from(f32::MIN_POSITIVE));
        let (reach, bins) = (self.first.abs().max(self.last.abs()) + self.step, self.count as f64 + 2.0);
        let blur = self.format.gap_within(self.first, self.last) / 2.0 + 2.0 * epsilon * reach + 4.0 * least;
        match blur * self.scale + 4.0 * epsilon * bins {
            margin if margin < bins && reach < 1.0 / least && self.scale < 1.0 / least => {
                RoughPlace { origin: self.low as f32, scale: self.scale as f32, margin: margin as f32 }
            }
            _ => RoughPlace { origin: 0.0, scale: 0.0, margin: 2.0 * bins as f32 },
        }
    }
}
