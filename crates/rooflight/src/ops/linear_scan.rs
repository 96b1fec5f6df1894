//! First-order linear recurrences.

use super::map::{Operand, OperandKind};
use super::offsets::segments_of;
use super::{Call, call_forms, same_or_computed};
use crate::error::{Result, ensure, error};
use crate::layout::Shape;
use crate::plan::{Factor, Initial, Lines, Running, ScanPlan, Segments};
use crate::view::Region;
use crate::{DType, MAX_RANK, View};

/// `h[t] = a[t] * h[t - 1] + b[t]` along one axis of the floats `b`, by default the last. It has b's shape and dtype.
///
/// Moving averages, discounted returns and gated recurrent layers are all of this form. A state of zero stays zero,
/// however large the product of `a` grows. An infinite factor or term gives the infinities and NaNs that a serial loop
/// does, and a state that grows without bound becomes an infinity.
///
/// ```
/// # use rooflight::{Device, LinearScan, Tensor};
/// # let device = Device::best();
/// let rewards = Tensor::from_slice(&device, &[0.0f32, 0.0, 8.0], &[3])?;
/// let returns = LinearScan::new(0.5).reverse(true).run(&device, &rewards)?;
/// assert_eq!(returns.to_vec::<f32>()?, [2.0, 4.0, 8.0]);
/// # Ok::<(), rooflight::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct LinearScan<'a> {
    pub(super) a: Operand<'a>,
    pub(super) axis: isize,
    pub(super) initial: Option<View<'a>>,
    pub(super) exclusive: bool,
    pub(super) reverse: bool,
    pub(super) offsets: Option<View<'a>>,
    pub(super) dtype: Option<DType>,
}

type Strides = [isize; MAX_RANK];

impl<'a> LinearScan<'a> {
    /// With the factors `a`: a number, or floats of any dtype that broadcast to b.
    pub fn new(a: impl Into<Operand<'a>>) -> Self {
        let a = a.into();
        Self { a, axis: -1, initial: None, exclusive: false, reverse: false, offsets: None, dtype: None }
    }

    /// Scans along this axis. A negative number counts from the end.
    pub fn axis(self, axis: isize) -> Self {
        Self { axis, ..self }
    }

    /// The state before the first step, which is otherwise 0. It has any float dtype, and broadcasts to b's shape
    /// without the axis, or with [`offsets`](Self::offsets) to b's shape with an entry on the axis for each segment.
    pub fn initial(self, initial: impl Into<View<'a>>) -> Self {
        Self { initial: Some(initial.into()), ..self }
    }

    /// Gives the state before each step, so that the first result is the initial one.
    pub fn exclusive(self, exclusive: bool) -> Self {
        Self { exclusive, ..self }
    }

    /// Runs from the last element to the first: `h[t] = a[t] * h[t + 1] + b[t]`.
    pub fn reverse(self, reverse: bool) -> Self {
        Self { reverse, ..self }
    }

    /// Starts afresh in each [segment](crate::Segmented).
    pub fn offsets(self, offsets: impl Into<View<'a>>) -> Self {
        Self { offsets: Some(offsets.into()), ..self }
    }

    /// The result's dtype, which may be f32 for f16 or bf16.
    pub fn dtype(self, dtype: DType) -> Self {
        Self { dtype: Some(dtype), ..self }
    }

    call_forms!(and in place);

    /// Without its tensors.
    pub(super) fn options(self) -> LinearScan<'static> {
        let Self { axis, exclusive, reverse, dtype, .. } = self;
        LinearScan { axis, exclusive, reverse, dtype, ..LinearScan::new(0) }
    }

    fn name(&self) -> &'static str {
        "linear_scan"
    }

    fn factor(&self, call: &Call<'_>, b: &Region) -> Result<(Factor, Strides)> {
        match &self.a.0 {
            OperandKind::Scalar(a) => {
                let value = a.to_f64();
                let fits = b.dtype() == DType::F64 || (value as f32).is_finite() == value.is_finite();
                ensure!(fits, Argument, "f32 cannot hold the scalar {a}; cast to f64 first");
                Ok((Factor::Number(value), [0; MAX_RANK]))
            }
            OperandKind::View(a) => {
                call.float_input("a", &a.0)?;
                let strides = a.layout().broadcast_strides(b.shape()).ok_or_else(|| {
                    error!(
                        Argument,
                        "a has shape {:?}, which does not broadcast to b {:?}",
                        a.shape(),
                        b.shape()
                    )
                })?;
                Ok((Factor::Array(a.0.origin), strides))
            }
        }
    }

    /// With its strides along b's axes.
    fn first_state(
        &self,
        call: &Call<'_>,
        b: &Region,
        axis: usize,
        segments: Option<Segments>,
    ) -> Result<(Option<Initial>, Strides)> {
        let Some(initial) = &self.initial else { return Ok((None, [0; MAX_RANK])) };
        call.float_input("initial", &initial.0)?;
        let extent =
            |other| if other == axis { segments.map(|all| all.count) } else { Some(b.shape()[other]) };
        let shape: Shape = (0..b.shape().len()).filter_map(extent).collect();
        let Some(mut strides) = initial.layout().broadcast_strides(&shape) else {
            let rule = if segments.is_some() { "with an entry for each segment on" } else { "without" };
            let (own, shape) = (initial.shape(), &shape[..]);
            return Err(error!(
                Argument,
                "initial has shape {own:?}, expected {shape:?}: b's {rule} axis {axis}"
            ));
        };
        if segments.is_none() {
            strides.copy_within(axis..MAX_RANK - 1, axis + 1);
            strides[axis] = 0;
        }
        Ok((Some(Initial { origin: initial.0.origin, stride: strides[axis] }), strides))
    }

    pub(super) fn apply(&self, call: &mut Call<'_>, b: &Region) -> Result<()> {
        call.float_input("b", b)?;
        let axis = b.layout.axis(self.axis)?;
        let (a, a_strides) = self.factor(call, b)?;
        let length = b.shape()[axis];
        let segments =
            self.offsets.as_ref().map(|offsets| segments_of(call, &offsets.0, length)).transpose()?;
        let (initial, initial_strides) = self.first_state(call, b, axis, segments)?;
        let dtype = same_or_computed(b.dtype(), call.requested(self.dtype))?;
        let Some(out) = call.output(dtype, b.shape())? else { return Ok(()) };
        let mut plan = ScanPlan {
            out: out.origin,
            x: b.origin,
            running: Running::Linear { a, initial },
            exclusive: self.exclusive,
            reverse: self.reverse,
            segments,
            is_last_axis: axis + 1 == b.shape().len(),
            lines: Lines::default(),
        };
        let strides = [out.layout.strides(), b.layout.strides(), &a_strides, &initial_strides];
        plan.lines.lay_along(b.shape(), strides, axis);
        // SAFETY: see `Call`.
        unsafe { call.backend().scan(&plan) }
    }
}
