//! Scans.

use super::{Call, call_forms, fold_dtype};
use crate::DType;
use crate::error::Result;
use crate::plan::{Fold, Lines, ScanPlan};
use crate::view::Region;

/// A running sum, product, minimum or maximum along one axis, by default the last: result `i` combines `x[0]` to `x[i]`.
/// It has the shape of `x`, and dtypes are as for [`Reduce`](crate::Reduce).
///
/// ```
/// # use rooflight::{Device, Scan, Tensor};
/// # let device = Device::best();
/// let lengths = Tensor::from_slice(&device, &[3, 1, 4], &[3])?;
/// assert_eq!(Scan::sum().exclusive(true).run(&device, &lengths)?.to_vec::<i64>()?, [0, 3, 4]);
/// # Ok::<(), rooflight::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Scan {
    fold: Fold,
    axis: isize,
    exclusive: bool,
    reverse: bool,
    dtype: Option<DType>,
}

impl Scan {
    const fn of(fold: Fold) -> Self {
        Self { fold, axis: -1, exclusive: false, reverse: false, dtype: None }
    }

    /// Running sums.
    pub const fn sum() -> Self {
        Self::of(Fold::Sum)
    }

    /// Running products.
    pub const fn prod() -> Self {
        Self::of(Fold::Prod)
    }

    /// Running minima, which are NaN from the first NaN on.
    pub const fn min() -> Self {
        Self::of(Fold::Min)
    }

    /// Running maxima, which are NaN from the first NaN on.
    pub const fn max() -> Self {
        Self::of(Fold::Max)
    }

    /// Scans along this axis. A negative number counts from the end.
    pub fn axis(self, axis: isize) -> Self {
        Self { axis, ..self }
    }

    /// Leaves each element out of its own result. The first result is then 0, 1, or the dtype's highest or lowest
    /// value, which for floats is infinite.
    pub fn exclusive(self, exclusive: bool) -> Self {
        Self { exclusive, ..self }
    }

    /// Runs from the last element to the first.
    pub fn reverse(self, reverse: bool) -> Self {
        Self { reverse, ..self }
    }

    /// The result's dtype: f32 for f16 or bf16, or any integer for an integer sum or product, which then wraps.
    pub fn dtype(self, dtype: DType) -> Self {
        Self { dtype: Some(dtype), ..self }
    }

    call_forms!(and in place);

    fn name(&self) -> &'static str {
        match self.fold {
            Fold::Sum => "cumsum",
            Fold::Prod => "cumprod",
            Fold::Min => "cummin",
            Fold::Max => "cummax",
        }
    }

    fn apply(&self, call: &mut Call<'_>, x: &Region) -> Result<()> {
        call.input("x", x)?;
        let axis = x.layout.axis(self.axis)?;
        let Some(out) =
            call.output(fold_dtype(self.fold, x.dtype(), call.requested(self.dtype))?, x.shape())?
        else {
            return Ok(());
        };
        let Self { fold, exclusive, reverse, .. } = *self;
        let lines = Lines::default();
        let mut plan = ScanPlan { out: out.origin, x: x.origin, fold, exclusive, reverse, lines };
        plan.lines.lay_along(x.shape(), [out.layout.strides(), x.layout.strides()], axis);
        // SAFETY: see `Call`.
        unsafe { call.backend().scan(&plan) }
    }
}
