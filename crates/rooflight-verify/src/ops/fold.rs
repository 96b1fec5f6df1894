//! The running results that reductions and scans share, and sums that lose nothing to the order of their terms.

use rooflight::DType;

use crate::array::{HostArray, exponent_of, power_of_two, range};
use crate::data::Data;
use crate::judge::{Tolerance, Want};

/// A sum that keeps what each addition rounds off.
#[derive(Clone, Copy, Default)]
pub struct Compensated {
    sum: f64,
    lost: f64,
}

impl Compensated {
    #[inline]
    pub fn add(&mut self, term: f64) {
        let sum = self.sum + term;
        let taken = sum - self.sum;
        self.lost += (self.sum - (sum - taken)) + (term - taken);
        self.sum = sum;
    }

    pub fn scale(&mut self, factor: f64) {
        (self.sum, self.lost) = (self.sum * factor, self.lost * factor);
    }

    pub fn total(self) -> f64 {
        if self.sum.is_finite() { self.sum + self.lost } else { self.sum }
    }
}

pub fn sum(terms: impl Iterator<Item = f64>) -> f64 {
    let mut sum = Compensated::default();
    terms.for_each(|term| sum.add(term));
    sum.total()
}

/// Divides finite `values` by a power of two that brings them below 4, so that no square overflows or
/// underflows, and returns it.
pub fn rescale(values: &mut [f64]) -> f64 {
    let largest = values.iter().fold(0.0f64, |largest, value| largest.max(value.abs()));
    let scale = power_of_two(exponent_of(largest).clamp(-1022, 1022));
    values.iter_mut().for_each(|value| *value /= scale);
    scale
}

/// Subtracts the mean, and then what rounding left of it. Returns the mean.
pub fn centre(values: &mut [f64]) -> f64 {
    let pass = |_| {
        let mean = sum(values.iter().copied()) / values.len() as f64;
        values.iter_mut().for_each(|value| *value -= mean);
        mean
    };
    (0..2).map(pass).sum()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fold {
    Sum,
    Prod,
    Min,
    Max,
}

impl Fold {
    pub const ALL: [Self; 4] = [Self::Sum, Self::Prod, Self::Min, Self::Max];

    pub fn name(self) -> &'static str {
        ["sum", "prod", "min", "max"][self as usize]
    }

    /// The result's dtype where the call asks for none.
    pub fn default_dtype(self, x: DType) -> DType {
        match self {
            Self::Sum | Self::Prod if x == DType::Bool || (x.is_integer() && x.is_signed()) => DType::I64,
            Self::Sum | Self::Prod if x.is_integer() => DType::U64,
            _ => x,
        }
    }

    /// Values on which a mistake shows, for lines of `len`.
    pub fn telling_data(self, len: usize) -> Data {
        match self {
            Self::Sum => Data::Plain,
            Self::Prod => Data::Factors(len),
            Self::Min | Self::Max => Data::HeavyTails,
        }
    }

    pub fn start(self, x: &HostArray) -> RunningFold<'_> {
        let (lowest, highest) = range(x.dtype);
        let (float, integer) = match self {
            Self::Sum => (0.0, 0),
            Self::Prod => (1.0, 1),
            Self::Min => (f64::INFINITY, highest),
            Self::Max => (f64::NEG_INFINITY, lowest),
        };
        let tolerance = Tolerance::of(x.dtype);
        RunningFold { fold: self, x, tolerance, float, integer, sum: Compensated::default(), weight: 0.0 }
    }

    #[inline]
    pub fn of_floats(self, a: f64, b: f64) -> f64 {
        match self {
            Self::Sum => a + b,
            Self::Prod => a * b,
            _ if a.is_nan() || b.is_nan() => f64::NAN,
            Self::Min => a.min(b),
            Self::Max => a.max(b),
        }
    }

    /// Wrapping at 128 bits keeps the low 64 right.
    #[inline]
    pub fn of_integers(self, a: i128, b: i128) -> i128 {
        match self {
            Self::Sum => a + b,
            Self::Prod => a.wrapping_mul(b),
            Self::Min => a.min(b),
            Self::Max => a.max(b),
        }
    }
}

/// A fold of some elements of `x`.
#[derive(Clone, Copy)]
pub struct RunningFold<'a> {
    fold: Fold,
    x: &'a HostArray,
    tolerance: Tolerance,
    float: f64,
    integer: i128,
    sum: Compensated,
    /// What the error may grow with: a sum's magnitudes, or the number of factors.
    weight: f64,
}

impl RunningFold<'_> {
    #[inline]
    pub fn take(&mut self, index: usize) {
        if !self.x.dtype.is_float() {
            self.integer = self.fold.of_integers(self.integer, self.x.integer(index));
        } else if self.fold == Fold::Sum {
            let term = self.x.float(index);
            self.sum.add(term);
            self.weight += term.abs();
        } else {
            self.float = self.fold.of_floats(self.float, self.x.float(index));
            self.weight += 1.0;
        }
    }

    #[inline]
    pub fn want(&self, dtype: DType) -> Want {
        match self.fold {
            _ if !dtype.is_float() => Want::integer(dtype, self.integer),
            Fold::Sum => Want::near(self.sum.total(), self.tolerance.sum * self.weight),
            Fold::Prod => Want::near(self.float, self.tolerance.ulp * self.weight * self.float.abs()),
            Fold::Min | Fold::Max => Want::equal(self.float),
        }
    }
}
