//! The largest or smallest elements along an axis.

use super::Call;
use super::reduce::index_dtype;
use crate::error::{Result, ensure};
use crate::plan::{Lines, MAX_K, TopKPlan, X};
use crate::view::Region;
use crate::{DType, Device, Layout, MAX_RANK, Tensor, View, ViewMut};

/// The `k` largest elements along one axis, best first, and their i64 indices. `k` may be up to 4,096, so this also sorts
/// short lines.
///
/// Ties go to the lower index. The two zeros tie, as do all NaNs, which count as larger than any number. The values keep
/// their bits, and every device gives the same results.
///
/// ```
/// # use rooflight::{Device, Tensor, TopK};
/// # let device = Device::best();
/// let scores = Tensor::from_slice(&device, &[1.0f32, 7.0, 3.0, 7.0, 4.0, 0.0, 2.0, 9.0], &[2, 4])?;
/// let (values, indices) = TopK::new(2).run(&device, &scores)?;
/// assert_eq!(values.to_vec::<f32>()?, [7.0, 7.0, 9.0, 4.0]);
/// assert_eq!(indices.to_vec::<i64>()?, [1, 3, 3, 0]);
/// # Ok::<(), rooflight::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct TopK {
    k: usize,
    pub(super) axis: isize,
    largest: bool,
    pub(super) index_dtype: Option<DType>,
}

impl TopK {
    const NAME: &str = "top_k";

    /// Along the last axis, which must have `k` elements or more.
    pub fn new(k: usize) -> Self {
        Self { k, axis: -1, largest: true, index_dtype: None }
    }

    /// The axis to choose along. Both results have `k` entries there.
    pub fn axis(self, axis: isize) -> Self {
        Self { axis, ..self }
    }

    /// With false, gives the smallest elements, least first. A NaN is then the last to be chosen.
    pub fn largest(self, largest: bool) -> Self {
        Self { largest, ..self }
    }

    /// The dtype of the indices: i64, or u32.
    pub fn index_dtype(self, dtype: DType) -> Self {
        Self { index_dtype: Some(dtype), ..self }
    }

    /// Gives the values and the indices, as new row-major tensors.
    pub fn run<'x>(&self, device: &Device, x: impl Into<View<'x>>) -> Result<(Tensor, Tensor)> {
        let x = x.into();
        Call::allocating_all(Self::NAME, device, |call| self.apply(call, &x.0)).map(Into::into)
    }

    /// Checks the arguments, and gives the dtypes and layouts of what [`run`](Self::run) would return.
    pub fn results_of<'x>(
        &self,
        device: &Device,
        x: impl Into<View<'x>>,
    ) -> Result<((DType, Layout), (DType, Layout))> {
        let x = x.into();
        Call::describing_all(Self::NAME, device, |call| self.apply(call, &x.0)).map(Into::into)
    }

    /// As [`run`](Self::run), into `values` and `indices`. An error leaves both untouched.
    pub fn run_into<'x, 'values, 'indices>(
        &self,
        device: &Device,
        x: impl Into<View<'x>>,
        values: impl Into<ViewMut<'values>>,
        indices: impl Into<ViewMut<'indices>>,
    ) -> Result<()> {
        let (x, values, indices) = (x.into(), values.into(), indices.into());
        Call::writing_all(Self::NAME, device, [&values, &indices], |call| self.apply(call, &x.0))
    }

    pub(super) fn apply(&self, call: &mut Call<'_>, x: &Region) -> Result<()> {
        call.input("x", x)?;
        let (k, axis) = (self.k, x.layout.axis(self.axis)?);
        let length = x.shape()[axis];
        ensure!(
            k <= length,
            Argument,
            "k is {k}, but x has shape {:?}, with only {length} along axis {axis}",
            x.shape()
        );
        ensure!(k <= MAX_K, Unsupported, "k is {k}, past the limit of {MAX_K}");
        let requested = self.index_dtype.or(call.given().get(1).map(|indices| indices.dtype()));
        let index_dtype = index_dtype(requested, length)?;

        let shape = &mut [0; MAX_RANK][..x.layout.rank()];
        shape.copy_from_slice(x.shape());
        shape[axis] = k;
        let values = call.named_output("values", x.dtype(), shape)?;
        let indices = call.named_output("indices", index_dtype, shape)?;
        let Some((values, indices)) = values.zip(indices) else { return Ok(()) };

        let mut plan = TopKPlan {
            values: values.origin,
            x: x.origin,
            indices: indices.origin,
            k,
            ascending: !self.largest,
            lines: Lines::default(),
        };
        plan.lines.lay_along(x.shape(), [values, x, indices].map(|own| own.layout.strides()), axis);
        // A broadcast line may be longer than any memory, and its first elements win.
        if plan.lines.line.strides[X] == 0 {
            plan.lines.line.extent = k;
        }
        // SAFETY: see `Call`.
        unsafe { call.backend().top_k(&plan) }
    }
}
