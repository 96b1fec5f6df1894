//! Moments along axes and covariances, as two reductions: of the values, and of their deviations from the mean.

use super::expr::{Expr, Fused};
use super::pieces::Watcher;
use crate::error::Result;
use crate::ops::{Call, check_floats};
use crate::{Covariance, DType, Device, Moments, Reduce, Tensor};

impl Expr<'_> {
    /// The [`moments`](Self::moments) along these axes, for each index of the others in row-major order.
    ///
    /// None of its values is stored, so they are computed more than once. It waits for the device.
    ///
    /// ```
    /// # use rooflight::{Device, Expr, Tensor};
    /// # let device = Device::best();
    /// let x = Tensor::from_slice(&device, &[1.0f32, 10.0, 3.0, 30.0], &[2, 2])?;
    /// let columns = Expr::from(&x).moments_along(&device, &[0])?;
    /// assert_eq!([columns[0].mean(), columns[1].variance()], [2.0, 200.0]);
    /// # Ok::<(), rooflight::Error>(())
    /// ```
    pub fn moments_along(&self, device: &Device, axes: &[isize]) -> Result<Vec<Moments>> {
        Ok(Fused::new([self]).moments_along(device, axes)?.remove(0))
    }

    /// Of the rows of a matrix that is not empty.
    pub(in crate::ops) fn covariance(&self, device: &Device) -> Result<Covariance> {
        let Deviations { values, pivots, units } = Deviations::of(self, &[1], device, None)?;
        // Each is read once for every row, so it is worth storing.
        let (values, sum) = (Expr::from(values.run(device)?), || Reduce::sum().axis(-1));
        let firsts = values.reduce(sum()).run(device)?;
        let products = (values.unsqueeze(1) * &values).reduce(sum()).run(device)?;
        let firsts: Vec<_> = floats(&firsts)?.iter().zip(&units).map(|(sum, unit)| sum * unit).collect();
        let areas = units.iter().flat_map(|row| units.iter().map(move |column| row * column));
        let products: Vec<_> = floats(&products)?.iter().zip(areas).map(|(sum, area)| sum * area).collect();
        Ok(Covariance::about(&pivots, self.described()?.1[1] as u64, &firsts, &products))
    }
}

impl Fused<'_> {
    /// As [`Expr::moments_along`], for each.
    pub fn moments_along(&self, device: &Device, axes: &[isize]) -> Result<Vec<Vec<Moments>>> {
        let of = |x| moments_along(x, axes, device, self.watcher);
        Call::querying("moments", device, |_| self.results.iter().map(of).collect())
    }
}

fn moments_along<'a>(
    x: &Expr<'a>,
    axes: &[isize],
    device: &Device,
    watcher: Option<Watcher<'a>>,
) -> Result<Vec<Moments>> {
    let ((dtype, shape), sum) = (x.described()?, || Reduce::sum().axes(axes));
    check_floats("x", dtype)?;
    let reducing = sum().checked(&shape)?;
    if shape.contains(&0) {
        return Moments::of_none(reducing.shape.iter().product());
    }
    let Deviations { values, pivots, units } = Deviations::of(x, axes, device, watcher)?;
    let squares = &values * &values;
    let powers = [values.clone(), squares.clone(), &squares * &values, &squares * &squares];
    let sums = Fused { watcher, ..Fused::new(powers.map(|power| power.reduce(sum()))) }.run(device)?;
    let sums = sums.iter().map(floats).collect::<Result<Vec<_>>>()?;
    let moments = |(line, (&pivot, unit)): (usize, (&f64, f64))| match pivot.is_finite() {
        true => {
            let sums = std::array::from_fn(|power| sums[power][line] * unit.powi(power as i32 + 1));
            Moments::about(pivot, reducing.count as u64, sums)
        }
        false => Moments::unbounded(reducing.count as u64, pivot),
    };
    Ok(pivots.iter().zip(units).enumerate().map(moments).collect())
}

/// The values of each line less a pivot near their mean, in the widest float that the device has.
struct Deviations<'a> {
    values: Expr<'a>,
    pivots: Vec<f64>,
    /// What each line's deviations count in. In f32 that is a power of two which keeps their powers in range.
    units: Vec<f64>,
}

impl<'a> Deviations<'a> {
    fn of(x: &Expr<'a>, axes: &[isize], device: &Device, watcher: Option<Watcher<'a>>) -> Result<Self> {
        let along = |values: Expr<'a>, op: Reduce| values.reduce(op.axes(axes).keepdims(true));
        let run = |values: Expr<'a>| -> Result<Tensor> {
            Ok(Fused { watcher, ..Fused::new([values]) }.run(device)?.remove(0))
        };
        let (scaled, scales) = if device.backend().has_f64() {
            (x.cast(DType::F64), None)
        } else {
            let x = x.cast(DType::F32);
            let scales = run((-along(x.abs(), Reduce::max()).log2().floor()).clip(-126, 126).exp2())?;
            let on_host = floats(&scales)?;
            (x * scales, Some(on_host))
        };
        let means = run(along(scaled.clone(), Reduce::mean()))?;
        let pivots = floats(&means)?;
        let units: Vec<_> =
            scales.map_or(vec![1.0; pivots.len()], |all| all.into_iter().map(f64::recip).collect());
        let pivots = pivots.iter().zip(&units).map(|(pivot, unit)| pivot * unit).collect();
        Ok(Self { values: scaled - means, pivots, units })
    }
}

fn floats(tensor: &Tensor) -> Result<Vec<f64>> {
    match tensor.dtype() {
        DType::F64 => tensor.to_vec(),
        _ => Ok(tensor.to_vec::<f32>()?.into_iter().map(f64::from).collect()),
    }
}
