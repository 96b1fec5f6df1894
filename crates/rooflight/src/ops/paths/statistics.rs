//! Statistics that a kernel has no registers for. Each is that of one batch of values after another, merged in order.

use super::replicates::Gathered;
use super::simulation::{NAME, Simulation};
use crate::error::{Result, ensure};
use crate::ops::Call;
use crate::{Covariance, DType, Device, Expr, Histogram, Moments, Tensor};

/// # Joint statistics
///
/// Their memory does not grow with the number of paths, and their bits are the same every time.
impl Simulation<'_> {
    /// The means of the results after the last step, and their covariances.
    pub fn covariance(self, device: &Device) -> Result<Covariance> {
        Call::querying(NAME, device, |_| {
            self.paths.check()?;
            let mut all = Covariance::of_none(self.paths.results.len());
            self.in_batches(device, false, |values, _| {
                all = all.merge(&Expr::from(values.transpose(0, 1)?).covariance(device)?)?;
                Ok(())
            })?;
            Ok(all)
        })
    }

    /// The counts of each result after the last step. There is one of `bins` for all the results, or one for each.
    ///
    /// The counts of separate ranges of paths add up to those of the whole.
    ///
    /// ```
    /// # use rooflight::{Device, Histogram, Paths};
    /// let uniform = Paths::new([0.0], 1, |_, draw| [draw.uniform()], |state| state.to_vec());
    /// let counts = uniform.simulate(1, 1000).histograms(&Device::cpu(), &[Histogram::new(2, -1.0, 1.0)])?;
    /// assert_eq!(counts, [[0, 1000]]);
    /// # Ok::<(), rooflight::Error>(())
    /// ```
    pub fn histograms(self, device: &Device, bins: &[Histogram]) -> Result<Vec<Vec<i64>>> {
        Call::querying(NAME, device, |_| {
            self.paths.check()?;
            let (results, given) = (self.paths.results.len(), bins.len());
            ensure!(
                given == 1 || given == results,
                Argument,
                "it has {results} results, but bins for {given}"
            );
            let (each, none) =
                (bins.iter().cycle().take(results), Tensor::zeros(&Device::cpu(), self.paths.dtype, &[0])?);
            let zeros = |bins: &Histogram| {
                Tensor::zeros(device, DType::I64, bins.result_of(none.device(), &none)?.1.shape())
            };
            let mut totals = each.clone().map(zeros).collect::<Result<Vec<_>>>()?;
            self.in_batches(device, false, |values, _| {
                each.clone().zip(&mut totals).enumerate().try_for_each(|(result, (bins, total))| {
                    let counts = bins.run(device, values.narrow(1, result, 1)?)?;
                    (Expr::target() + counts).run_into(device, total)
                })
            })?;
            totals.iter().map(Tensor::to_vec).collect()
        })
    }

    /// The moments of the [`trajectories`](Self::trajectories): for each of the `steps + 1` times, those of each result.
    pub fn trajectory_moments(self, device: &Device) -> Result<Vec<Vec<Moments>>> {
        let results = self.paths.results.len();
        let all = Call::querying(NAME, device, |_| self.moments_by_batches(device, true))?;
        Ok(all.chunks(results).map(<[_]>::to_vec).collect())
    }

    pub(super) fn moments_by_batches(self, device: &Device, traced: bool) -> Result<Vec<Moments>> {
        self.paths.check()?;
        let series = self.paths.results.len() * if traced { self.paths.steps + 1 } else { 1 };
        let mut all = Gathered::new(series)?;
        self.in_batches(device, traced, |values, batch| {
            Expr::from(values).moments_along(device, &[0]).map(|parts| all.add(batch, parts))
        })?;
        Ok(all.finish())
    }
}
