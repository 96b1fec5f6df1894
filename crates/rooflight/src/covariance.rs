//! The means and covariances of several series of values.

use crate::error::{Result, ensure};

/// The count, means and covariances of several series that were sampled together, in f64. Those of separate samples
/// [`merge`](Self::merge), and the default is that of no values.
///
/// What too few values leave undefined is NaN, as is any covariance of a series with a value that is not finite.
///
/// ```
/// # use rooflight::{Device, Paths};
/// let pair = Paths::new([0.0], 1, |_, draw| [draw.normal()], |state| [state[0].clone(), -2 * &state[0]]);
/// let both = pair.simulate(1, 100_000).covariance(&Device::cpu())?;
/// assert!((both.covariance()[0][1] + 2.0).abs() < 0.05);
/// # Ok::<(), rooflight::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Covariance {
    count: u64,
    means: Vec<f64>,
    /// Of the products of two series' deviations from their means, in row-major order.
    sums: Vec<f64>,
}

impl Covariance {
    /// From what [`to_parts`](Self::to_parts) gave, perhaps on another machine.
    pub fn from_parts(count: u64, means: Vec<f64>, sums: Vec<f64>) -> Result<Self> {
        let (series, found) = (means.len(), sums.len());
        ensure!(
            series.checked_mul(series) == Some(found),
            Argument,
            "{found} sums of products do not make a square matrix for {series} means"
        );
        let is_negative = sums.iter().step_by(series + 1).any(|&sum| sum < 0.0);
        ensure!(!is_negative, Argument, "a sum of squares on the diagonal is negative");
        Ok(if count == 0 { Self::of_none(series) } else { Self { count, means, sums } })
    }

    /// The count, the means, and in row-major order the sums of the products of the deviations from those.
    pub fn to_parts(&self) -> (u64, &[f64], &[f64]) {
        (self.count, &self.means, &self.sums)
    }

    pub(crate) fn of_none(series: usize) -> Self {
        Self { count: 0, means: vec![0.0; series], sums: vec![0.0; series * series] }
    }

    /// From the sums of the deviations from `pivots`, which should be near the values, and of their products.
    pub(crate) fn about(pivots: &[f64], count: u64, firsts: &[f64], products: &[f64]) -> Self {
        let shift = |series: usize| firsts[series] / count as f64;
        let mean =
            |(series, &pivot): (usize, &f64)| if pivot.is_finite() { pivot + shift(series) } else { pivot };
        let sum = |(low, high)| match products[low * pivots.len() + high] - shift(low) * firsts[high] {
            square if low == high && square < 0.0 => 0.0,
            sum => sum,
        };
        Self {
            count,
            means: pivots.iter().enumerate().map(mean).collect(),
            sums: pairs(pivots.len()).map(sum).collect(),
        }
    }

    /// That of both samples together. It is an error if they have different numbers of series.
    pub fn merge(&self, other: &Self) -> Result<Self> {
        let (series, others) = (self.means.len(), other.means.len());
        if series == 0 || others == 0 {
            return Ok(if series == 0 { other } else { self }.clone());
        }
        ensure!(
            series == others,
            Argument,
            "a covariance of {series} series cannot merge with one of {others}"
        );
        if self.count == 0 || other.count == 0 {
            return Ok(if self.count == 0 { other } else { self }.clone());
        }
        let all = self.count as f64 + other.count as f64;
        let (own_share, other_share) = (self.count as f64 / all, other.count as f64 / all);
        let gap = |series: usize| other.means[series] - self.means[series];
        let mean = |series: usize| match gap(series) {
            gap if gap.is_finite() => self.means[series] + gap * other_share,
            _ => self.means[series] * own_share + other.means[series] * other_share,
        };
        let sum = |((low, high), (own, other)): (_, (&f64, &f64))| {
            own + other + gap(low) * other_share * gap(high) * self.count as f64
        };
        Ok(Self {
            count: self.count.saturating_add(other.count),
            means: (0..series).map(mean).collect(),
            sums: pairs(series).zip(self.sums.iter().zip(&other.sums)).map(sum).collect(),
        })
    }

    /// The number of values in each series.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// That of each series.
    pub fn mean(&self) -> Vec<f64> {
        self.means.iter().map(|&mean| if self.count == 0 { f64::NAN } else { mean }).collect()
    }

    /// The rows of the unbiased estimate, which divides by one less than the count.
    pub fn covariance(&self) -> Vec<Vec<f64>> {
        let series = self.means.len();
        let entry = |row: usize, column: usize| {
            let is_defined = self.count > 1 && self.means[row].is_finite() && self.means[column].is_finite();
            if is_defined { self.sums[row * series + column] / (self.count - 1) as f64 } else { f64::NAN }
        };
        (0..series).map(|row| (0..series).map(|column| entry(row, column)).collect()).collect()
    }
}

/// The two series of each entry of a matrix, with the lower first so that it comes out symmetric.
fn pairs(series: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..series).flat_map(move |row| (0..series).map(move |column| (row.min(column), row.max(column))))
}
