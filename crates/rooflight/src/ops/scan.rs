//! Scans.

use super::offsets::segments_of;
use super::{Call, call_forms, check_floats, fold_dtype, same_or_computed};
use crate::error::Result;
use crate::plan::{Fold, Lines, Running, ScanPlan};
use crate::view::Region;
use crate::{DType, MAX_RANK};

/// A running sum, product, minimum, maximum or logsumexp along one axis, by default the last: result `i` combines
/// `x[0]` to `x[i]`. It has the shape of `x`, and dtypes are as for [`Reduce`](crate::Reduce).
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
    name: &'static str,
    pub(super) running: Running,
    axis: isize,
    exclusive: bool,
    pub(super) reverse: bool,
    dtype: Option<DType>,
}

impl Scan {
    const fn of(name: &'static str, running: Running) -> Self {
        Self { name, running, axis: -1, exclusive: false, reverse: false, dtype: None }
    }

    /// Running sums. Those of floats that are not negative never fall, and a zero repeats the result before it.
    pub const fn sum() -> Self {
        Self::of("cumsum", Running::Fold(Fold::Sum))
    }

    /// Running products.
    pub const fn prod() -> Self {
        Self::of("cumprod", Running::Fold(Fold::Prod))
    }

    /// Running minima, which are NaN from the first NaN on.
    pub const fn min() -> Self {
        Self::of("cummin", Running::Fold(Fold::Min))
    }

    /// Running maxima, which are NaN from the first NaN on.
    pub const fn max() -> Self {
        Self::of("cummax", Running::Fold(Fold::Max))
    }

    /// Running `log(sum(exp(x)))` of floats, which does not overflow.
    pub const fn logsumexp() -> Self {
        Self::of("logcumsumexp", Running::LogSumExp)
    }

    /// Scans along this axis. A negative number counts from the end.
    pub fn axis(self, axis: isize) -> Self {
        Self { axis, ..self }
    }

    /// Leaves each element out of its own result. The first result is then 0, 1, or the dtype's highest or lowest
    /// value, which for floats is infinite. A logsumexp starts with minus infinity.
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

    pub(super) fn name(&self) -> &'static str {
        self.name
    }

    #[inline(always)]
    pub(super) fn result_dtype(&self, x: DType, requested: Option<DType>) -> Result<DType> {
        let requested = self.dtype.or(requested);
        match self.running {
            Running::Fold(fold) => fold_dtype(fold, x, requested),
            _ => check_floats("x", x).and_then(|()| same_or_computed(x, requested)),
        }
    }

    fn apply(&self, call: &mut Call<'_>, x: &Region) -> Result<()> {
        self.apply_in(call, x, None)
    }

    #[inline(always)]
    pub(super) fn apply_in(&self, call: &mut Call<'_>, x: &Region, offsets: Option<&Region>) -> Result<()> {
        let Self { running, exclusive, reverse, .. } = *self;
        call.input("x", x)?;
        let axis = x.layout.axis(self.axis)?;
        let dtype = self.result_dtype(x.dtype(), call.requested(None))?;
        let segments = offsets.map(|offsets| segments_of(call, offsets, x.shape()[axis])).transpose()?;
        let Some(out) = call.output(dtype, x.shape())? else { return Ok(()) };
        let (is_last_axis, lines) = (axis + 1 == x.shape().len(), Lines::default());
        let mut plan = ScanPlan {
            out: out.origin,
            x: x.origin,
            running,
            exclusive,
            reverse,
            segments,
            is_last_axis,
            lines,
        };
        let absent = &[0; MAX_RANK];
        plan.lines.lay_along(x.shape(), [out.layout.strides(), x.layout.strides(), absent, absent], axis);
        // SAFETY: see `Call`.
        unsafe { call.backend().scan(&plan) }
    }
}
