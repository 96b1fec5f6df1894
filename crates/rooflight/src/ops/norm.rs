//! RMS norm and layer norm.

use super::{Call, call_forms, check_floats};
use crate::error::{Result, ensure};
use crate::plan::{Lines, NormPlan, Normalising, Residual, Vector};
use crate::view::Region;
use crate::{DType, Device, Layout, Tensor, View, ViewMut};

/// `x / sqrt(mean(x^2) + eps) * (weight + weight_offset) + bias` over the last axis. No finite input overflows.
///
/// The result has the shape and dtype of `x`. A row with a NaN or an infinity is all NaN, as is a zero row with eps 0.
///
/// ```
/// # use rooflight::{Device, RmsNorm, Tensor};
/// # let device = Device::best();
/// let x = Tensor::from_slice(&device, &[4.0f32, -4.0], &[1, 2])?;
/// let weight = Tensor::from_slice(&device, &[1.0f32, 3.0], &[2])?;
/// assert_eq!(RmsNorm::new(0.0).weight(&weight).run(&device, &x)?.to_vec::<f32>()?, [1.0, -3.0]);
/// # Ok::<(), rooflight::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct RmsNorm<'a>(pub(super) NormOptions<'a>);

/// `(x - mean) / sqrt(variance + eps) * (weight + weight_offset) + bias` over the last axis, with the biased
/// variance. No finite input overflows, and a large mean does not cancel.
///
/// The result has the shape and dtype of `x`. A row with a NaN or an infinity is all NaN, as is a constant row with
/// eps 0.
///
/// ```
/// # use rooflight::{Device, LayerNorm, Tensor};
/// # let device = Device::best();
/// let x = Tensor::from_slice(&device, &[8000.0f32, 8002.0], &[2])?;
/// assert_eq!(LayerNorm::new(0.0).run(&device, &x)?.to_vec::<f32>()?, [-1.0, 1.0]);
/// # Ok::<(), rooflight::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct LayerNorm<'a>(pub(super) NormOptions<'a>);

#[derive(Clone, Copy, Debug)]
pub(super) struct NormOptions<'a> {
    pub numbers: Normalising,
    pub weight: Option<View<'a>>,
    pub bias: Option<View<'a>>,
}

macro_rules! norm {
    ($norm:ident, $name:literal, centred: $centred:literal) => {
        impl<'a> $norm<'a> {
            const ADDED: &'static str = concat!("add_", $name);

            /// With a weight of 1 and no bias. `eps` may be 0. It is rounded to the type that the norm is computed in,
            /// and it is an error if that makes it 0.
            #[inline]
            pub fn new(eps: f64) -> Self {
                let numbers = Normalising { centred: $centred, eps, weight_offset: 0.0 };
                Self(NormOptions { numbers, weight: None, bias: None })
            }

            /// One factor per element of the last axis, in any float dtype.
            #[inline(always)]
            pub fn weight(mut self, weight: impl Into<View<'a>>) -> Self {
                self.0.weight = Some(weight.into());
                self
            }

            /// One addend per element of the last axis, in any float dtype.
            #[inline(always)]
            pub fn bias(mut self, bias: impl Into<View<'a>>) -> Self {
                self.0.bias = Some(bias.into());
                self
            }

            /// Added to the weight. Gemma stores its weights less 1.
            pub fn weight_offset(mut self, weight_offset: f64) -> Self {
                self.0.numbers.weight_offset = weight_offset;
                self
            }

            call_forms!(and in place);

            /// In one pass, the norm of `h = x + residual`, and `h`, as new row-major tensors. `h` is rounded to the
            /// dtype first, so both equal what the two separate ops give.
            ///
            /// ```
            #[doc = concat!("# use rooflight::{Device, Tensor, ", stringify!($norm), "};")]
            /// # let device = Device::best();
            /// let x = Tensor::from_slice(&device, &[1.0f32, -3.0], &[2])?;
            /// let residual = Tensor::from_slice(&device, &[3.0f32, -1.0], &[2])?;
            #[doc = concat!("let (y, h) = ", stringify!($norm), "::new(0.0).run_added(&device, &x, &residual)?;")]
            /// assert_eq!((y.to_vec::<f32>()?, h.to_vec::<f32>()?), (vec![1.0, -1.0], vec![4.0, -4.0]));
            /// # Ok::<(), rooflight::Error>(())
            /// ```
            pub fn run_added<'x, 'r>(
                &self,
                device: &Device,
                x: impl Into<View<'x>>,
                residual: impl Into<View<'r>>,
            ) -> Result<(Tensor, Tensor)> {
                let (x, residual) = (x.into(), residual.into());
                Call::allocating_all(Self::ADDED, device, |call| self.0.added(call, &x.0, &residual.0)).map(Into::into)
            }

            /// Checks the arguments, and gives the dtypes and layouts of what [`run_added`](Self::run_added) would
            /// return.
            pub fn results_of_added<'x, 'r>(
                &self,
                device: &Device,
                x: impl Into<View<'x>>,
                residual: impl Into<View<'r>>,
            ) -> Result<((DType, Layout), (DType, Layout))> {
                let (x, residual) = (x.into(), residual.into());
                Call::describing_all(Self::ADDED, device, |call| self.0.added(call, &x.0, &residual.0)).map(Into::into)
            }

            /// As [`run_added`](Self::run_added), with the norm into `out` and `h` into `sum`. An error leaves both
            /// untouched.
            pub fn run_added_into<'x, 'r, 'out, 'sum>(
                &self,
                device: &Device,
                x: impl Into<View<'x>>,
                residual: impl Into<View<'r>>,
                out: impl Into<ViewMut<'out>>,
                sum: impl Into<ViewMut<'sum>>,
            ) -> Result<()> {
                let (x, residual, out, sum) = (x.into(), residual.into(), out.into(), sum.into());
                Call::writing_all(Self::ADDED, device, [&out, &sum], |call| self.0.added(call, &x.0, &residual.0))
            }

            /// As [`run_added`](Self::run_added), overwriting `x` with the norm and `residual` with `h`. An error
            /// leaves both untouched.
            pub fn run_added_in_place<'x, 'r>(
                &self,
                device: &Device,
                x: impl Into<ViewMut<'x>>,
                residual: impl Into<ViewMut<'r>>,
            ) -> Result<()> {
                let (x, residual) = (x.into(), residual.into());
                Call::writing_all(Self::ADDED, device, [&x, &residual], |call| self.0.added(call, &x.0, &residual.0))
            }

            fn name(&self) -> &'static str {
                $name
            }

            fn apply(&self, call: &mut Call<'_>, x: &Region) -> Result<()> {
                self.0.apply(call, x, None)
            }
        }
    };
}

norm!(RmsNorm, "rms_norm", centred: false);
norm!(LayerNorm, "layer_norm", centred: true);

impl Normalising {
    /// Checks them for this `x`, and rounds eps as it computes.
    #[inline(always)]
    pub(super) fn checked(self, dtype: DType, shape: &[usize]) -> Result<Self> {
        let Self { eps, weight_offset, .. } = self;
        check_floats("x", dtype)?;
        ensure!(!shape.is_empty(), Argument, "x has rank 0, expected at least one axis");
        ensure!(
            eps >= 0.0 && (eps as f32).is_finite(),
            Argument,
            "eps is {eps:?}, expected a finite f32 of 0 or more"
        );
        ensure!(
            (weight_offset as f32).is_finite(),
            Argument,
            "weight_offset is {weight_offset:?}, expected a finite f32"
        );
        let rounded = if dtype == DType::F64 { eps } else { f64::from(eps as f32) };
        ensure!(
            rounded > 0.0 || eps == 0.0,
            Argument,
            "eps is {eps:?}, which is too small for f32; give 0 or a larger one"
        );
        Ok(Self { eps: rounded, ..self })
    }
}

impl NormOptions<'_> {
    fn added(&self, call: &mut Call<'_>, x: &Region, residual: &Region) -> Result<()> {
        call.input("residual", residual)?;
        let (dtype, found) = (x.dtype(), residual.dtype());
        ensure!(found == dtype, DType, "residual is {found}, expected {dtype}; cast it to {dtype} first");
        let (shape, found) = (x.shape(), residual.shape());
        ensure!(found == shape, Argument, "residual has shape {found:?}, expected {shape:?} to match x");
        self.apply(call, x, Some(residual))
    }

    fn apply(&self, call: &mut Call<'_>, x: &Region, residual: Option<&Region>) -> Result<()> {
        let Normalising { centred, eps, weight_offset } = self.numbers.checked(x.dtype(), x.shape())?;
        call.input("x", x)?;
        let weight =
            self.weight.as_ref().map(|weight| per_feature(call, "weight", &weight.0, x)).transpose()?;
        let bias = self.bias.as_ref().map(|bias| per_feature(call, "bias", &bias.0, x)).transpose()?;
        let out = call.output(x.dtype(), x.shape())?;
        let added = match residual {
            Some(residual) => call.named_output("sum", x.dtype(), x.shape())?.map(|sum| (residual, sum)),
            None => None,
        };
        let Some(out) = out else { return Ok(()) };
        let (addend, sum) = added.unwrap_or((x, x));
        let mut plan = NormPlan {
            out: out.origin,
            x: x.origin,
            residual: added.is_some().then_some(Residual { addend: addend.origin, sum: sum.origin }),
            weight,
            bias,
            centred,
            eps,
            weight_offset,
            lines: one_element(),
        };
        let strides = [out, x, addend, sum].map(|operand| operand.layout.strides());
        plan.lines.lay_along(x.shape(), strides, x.layout.rank() - 1);
        // SAFETY: see `Call`.
        unsafe { call.backend().norm(&plan) }
    }
}

/// Inlined, this is built aside and copied into the plan, which costs a small call more than calling it does.
#[inline(never)]
fn one_element() -> Lines<4> {
    Lines::default()
}

#[inline(always)]
fn per_feature(call: &Call<'_>, name: &str, values: &Region, x: &Region) -> Result<Vector> {
    check_per_feature(name, values.dtype(), values.shape(), x.shape())?;
    call.input(name, values)?;
    let stride = if values.shape() == [1] { 1 } else { values.layout.strides()[0] };
    Ok(Vector { origin: values.origin, stride })
}

/// Checks a weight or a bias.
#[inline(always)]
pub(super) fn check_per_feature(name: &str, dtype: DType, shape: &[usize], x: &[usize]) -> Result<()> {
    check_floats(name, dtype)?;
    let features = &x[x.len() - 1..];
    ensure!(
        shape.iter().eq(features),
        Argument,
        "{name} has shape {shape:?}, expected {features:?} to match the last axis of x {x:?}"
    );
    Ok(())
}
