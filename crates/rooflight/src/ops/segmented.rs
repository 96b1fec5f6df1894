//! Scans and reductions of sequences that are packed end to end.

use super::map::Expression;
use super::offsets::segments_of;
use super::reduce::Reduce;
use super::scan::Scan;
use super::{Call, call_forms};
use crate::error::{Result, ensure};
use crate::layout::Shape;
use crate::plan::{Fold, Lines, Reduction, SegmentsPlan};
use crate::view::Region;
use crate::{Scalar, View};

/// A [`Scan`] or a [`Reduce`] of each of N sequences that lie end to end along its axis. Make one with
/// [`Scan::offsets`] or [`Reduce::offsets`].
///
/// The offsets are N + 1 integers that rise, or stay level, from 0 to the axis's length. Others are an error on the
/// CPU. A GPU does not wait to find out: there they give unspecified values, and touch nothing outside the arrays.
/// A sequence's bits do not depend on where it lies, or on what it is packed with.
///
/// ```
/// # use rooflight::{Device, Reduce, Scan, Tensor};
/// # let device = Device::best();
/// let x = Tensor::from_slice(&device, &[1e9f32, 1.0, 1.0], &[3])?;
/// let offsets = Tensor::from_slice(&device, &[0, 1, 1, 3], &[4])?;
/// assert_eq!(Scan::sum().offsets(&offsets).run(&device, &x)?.to_vec::<f32>()?, [1e9, 1.0, 2.0]);
/// assert_eq!(Reduce::sum().offsets(&offsets).run(&device, &x)?.to_vec::<f32>()?, [1e9, 0.0, 2.0]);
/// # Ok::<(), rooflight::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Segmented<'a, Op> {
    op: Op,
    offsets: View<'a>,
}

impl Scan {
    /// Starts afresh in each [segment](Segmented). It comes after the other options.
    pub fn offsets<'a>(self, offsets: impl Into<View<'a>>) -> Segmented<'a, Self> {
        Segmented { op: self, offsets: offsets.into() }
    }
}

impl Segmented<'_, Scan> {
    call_forms!(and in place);

    fn name(&self) -> &'static str {
        self.op.name()
    }

    fn apply(&self, call: &mut Call<'_>, x: &Region) -> Result<()> {
        self.op.apply_in(call, x, Some(&self.offsets.0))
    }
}

impl Reduce {
    /// Gives the sum, mean, min or max of each [segment](Segmented) of one axis, which keeps its place in the result.
    /// An empty segment gives 0, NaN, or the dtype's highest or lowest value, which for floats is infinite.
    /// It comes after the other options.
    pub fn offsets<'a>(self, offsets: impl Into<View<'a>>) -> Segmented<'a, Self> {
        Segmented { op: self, offsets: offsets.into() }
    }
}

impl Segmented<'_, Reduce> {
    call_forms!();

    fn name(&self) -> &'static str {
        self.op.name()
    }

    pub(super) fn apply(&self, call: &mut Call<'_>, x: &Region) -> Result<()> {
        ensure!(self.op.takes_offsets(), Argument, "only sum, mean, min and max take offsets, and no ddof");
        call.input("x", x)?;
        let axis = self.op.only_axis(x.shape())?;
        let length = x.shape()[axis];
        let dtype = self.op.result_dtype(x.dtype(), length, call.requested(None))?;
        let segments = segments_of(call, &self.offsets.0, length)?;
        let mut shape: Shape = x.shape().iter().copied().collect();
        shape[axis] = segments.count;
        let Some(out) = call.output(dtype, &shape)? else { return Ok(()) };
        let reduction = self.op.reduction();
        if length == 0 {
            let identity = match reduction {
                Reduction::Fold(Fold::Min) => Scalar::highest(dtype),
                Reduction::Fold(Fold::Max) => Scalar::ends_of(dtype)[0],
                Reduction::Mean => f64::NAN.into(),
                _ => 0.into(),
            };
            return Expression::fill(call.backend(), identity, out);
        }
        let (out_stride, lines) = (out.layout.strides()[axis], Lines::default());
        let mut plan = SegmentsPlan { out: out.origin, x: x.origin, reduction, segments, out_stride, lines };
        plan.lines.lay_along(x.shape(), [out.layout.strides(), x.layout.strides()], axis);
        // SAFETY: see `Call`.
        unsafe { call.backend().segments(&plan) }
    }
}
