//! The first four moments of a sample.

use crate::error::{Result, ensure, error};

/// The count, mean, spread and shape of some values, in f64. Those of separate samples [`merge`](Self::merge).
///
/// What too few values leave undefined is NaN. With values that are not finite, the mean is what their sum is, and the
/// rest are NaN. So are a skewness and a kurtosis whose powers leave the range of f64.
///
/// ```
/// # use rooflight::{Device, Expr, Tensor};
/// # let device = Device::best();
/// let of = |values: &[f32]| Expr::from(&Tensor::from_slice(&device, values, &[values.len()])?).moments(&device);
/// let moments = of(&[1.0, 3.0])?.merge(&of(&[4.0, 8.0])?);
/// assert_eq!((moments.count(), moments.mean(), moments.variance()), (4, 4.0, 26.0 / 3.0));
/// # Ok::<(), rooflight::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Moments {
    count: u64,
    mean: f64,
    /// Of the deviations from the mean: squared, cubed and to the fourth.
    sums: [f64; 3],
    /// As [`replicates`](Self::replicates) gives them.
    replicates: Option<(u64, f64)>,
}

impl Moments {
    /// From what [`to_parts`](Self::to_parts) gave, perhaps on another machine.
    pub fn from_parts(count: u64, [mean, sums @ ..]: [f64; 4]) -> Result<Self> {
        let negative = sums[0] < 0.0 || sums[2] < 0.0;
        ensure!(!negative, Argument, "{sums:?} are no sums of squares, cubes and fourth powers");
        Ok(if count == 0 { Self::default() } else { Self { count, mean, sums, replicates: None } })
    }

    /// The count, and then the mean and the sums of the second, third and fourth powers of the deviations from it.
    /// Those of a run on Sobol points need their [`replicates`](Self::replicates) too.
    pub fn to_parts(&self) -> (u64, [f64; 4]) {
        (self.count, [self.mean, self.sums[0], self.sums[1], self.sums[2]])
    }

    /// Where the values are independent only in groups, as a run on Sobol points has them: how many groups there are,
    /// and the sum of the squared deviations that the values would have if each were its group's mean.
    pub fn replicates(&self) -> Option<(u64, f64)> {
        self.replicates
    }

    /// With what [`replicates`](Self::replicates) gave.
    pub fn with_replicates(self, replicates: Option<(u64, f64)>) -> Result<Self> {
        if let Some((groups, sum)) = replicates {
            let (count, is_negative) = (self.count, sum < 0.0);
            ensure!(
                (1..=count).contains(&groups) && !is_negative,
                Argument,
                "{count} values cannot be {groups} replicates with the sum of squares {sum:?}"
            );
        }
        Ok(Self { replicates, ..self })
    }

    pub(crate) fn as_one_replicate(&self) -> Self {
        Self { replicates: Some((1, 0.0)), ..*self }
    }

    /// Independent values are a group each.
    fn groups(&self) -> (u64, f64) {
        self.replicates.unwrap_or((self.count, self.sums[0]))
    }

    /// From the sums of the first four powers of the deviations from `pivot`, which should be near the values.
    pub(crate) fn about(pivot: f64, count: u64, [first, second, third, fourth]: [f64; 4]) -> Self {
        let shift = first / count as f64;
        let sums = [
            second - shift * first,
            third - shift * (3.0 * second - 2.0 * shift * first),
            fourth - shift * (4.0 * third - shift * (6.0 * second - 3.0 * shift * first)),
        ];
        if !(pivot + shift).is_finite() || !second.is_finite() {
            return Self::unbounded(count, pivot + shift);
        }
        let positive = |sum: f64| if sum < 0.0 { 0.0 } else { sum };
        Self {
            count,
            mean: pivot + shift,
            sums: [positive(sums[0]), sums[1], positive(sums[2])],
            replicates: None,
        }
    }

    /// Those of so many series with no values yet.
    pub(crate) fn of_none(series: usize) -> Result<Vec<Self>> {
        let mut all = Vec::new();
        all.try_reserve_exact(series)
            .map_err(|_| error!(OutOfMemory, "the host cannot hold {series} moments"))?;
        all.resize(series, Self::default());
        Ok(all)
    }

    /// Of values that are not all finite, or whose squared deviations are not.
    pub(crate) fn unbounded(count: u64, mean: f64) -> Self {
        Self { count, mean, sums: [f64::INFINITY; 3], replicates: None }
    }

    /// The moments of both samples together, by Pébay's formulas.
    #[must_use]
    pub fn merge(&self, other: &Self) -> Self {
        if self.count == 0 || other.count == 0 {
            return if self.count == 0 { *other } else { *self };
        }
        let ([a2, a3, a4], [b2, b3, b4]) = (self.sums, other.sums);
        let (count, gap) = (self.count as f64 + other.count as f64, other.mean - self.mean);
        let (own_share, other_share) = (self.count as f64 / count, other.count as f64 / count);
        let count = self.count.saturating_add(other.count);
        let replicates = |between: f64| {
            let (own, others) = (self.groups(), other.groups());
            self.replicates
                .or(other.replicates)
                .map(|_| (own.0.saturating_add(others.0), own.1 + others.1 + between))
        };
        if !gap.is_finite() {
            let mean = self.mean * own_share + other.mean * other_share;
            return Self { replicates: replicates(f64::INFINITY), ..Self::unbounded(count, mean) };
        }
        // How far each mean is from the new one. The first moves by `a`, and the second back by `b`.
        let (a, b) = (gap * other_share, gap * own_share);
        let between = gap * a * self.count as f64;
        let fourth = a4
            + b4
            + between * (a * a - a * b + b * b)
            + 6.0 * (a * a * a2 + b * b * b2)
            + 4.0 * (b * b3 - a * a3);
        let sums = [a2 + b2 + between, a3 + b3 + between * (b - a) + 3.0 * (b * b2 - a * a2), fourth];
        Self { count, mean: self.mean + a, sums, replicates: replicates(between) }
    }

    /// The number of values.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// Their mean.
    pub fn mean(&self) -> f64 {
        if self.count == 0 { f64::NAN } else { self.mean }
    }

    /// The unbiased estimate of the variance, which divides by one less than the count.
    pub fn variance(&self) -> f64 {
        if self.count < 2 || !self.mean.is_finite() {
            f64::NAN
        } else {
            self.sums[0] / (self.count - 1) as f64
        }
    }

    /// The standard error of the mean, which for a run on Sobol points comes from the spread of its replicates. It is NaN for values so small that their squared deviations are lost.
    pub fn std_error(&self) -> f64 {
        let least_deviation = self.mean * f64::EPSILON;
        let (groups, sum) = self.groups();
        let is_lost =
            sum < f64::MIN_POSITIVE && self.mean != 0.0 && least_deviation.powi(2) < f64::MIN_POSITIVE;
        if is_lost || groups < 2 || !self.mean.is_finite() {
            return f64::NAN;
        }
        (sum / (groups - 1) as f64 / self.count as f64).sqrt()
    }

    /// The mean of the cubed standardised values.
    pub fn skewness(&self) -> f64 {
        let [second, third, _] = self.sums.map(|sum| sum / self.count as f64);
        let cube = second * second.sqrt();
        if cube.is_normal() && third.is_finite() { third / cube } else { f64::NAN }
    }

    /// The mean of their fourth powers, which is 3 for a normal distribution.
    pub fn kurtosis(&self) -> f64 {
        let [second, _, fourth] = self.sums.map(|sum| sum / self.count as f64);
        if fourth.is_normal() { fourth / second / second } else { f64::NAN }
    }
}

/// Merges them in order.
impl std::iter::Sum for Moments {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |all, part| all.merge(&part))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_standard_error_that_has_underflowed_is_not_given_as_zero() {
        let of = |values: [f64; 2]| {
            values.map(|value| Moments::about(value, 1, [0.0; 4])).into_iter().sum::<Moments>()
        };
        assert!(of([1e-200, 3e-200]).std_error().is_nan());
        assert!((of([1e-145, 3e-145]).std_error() / 1e-145 - 1.0).abs() < 1e-15);
        assert_eq!([of([0.0; 2]).std_error(), of([1e-100; 2]).std_error()], [0.0; 2]);
    }
}
