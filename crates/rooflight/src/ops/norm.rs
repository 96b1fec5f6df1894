//! RMS norm and layer norm.

use super::{Call, call_forms};
use crate::error::{Result, ensure};
use crate::plan::{Lines, NormPlan, Vector};
use crate::view::Region;
use crate::{DType, View};

/// `x / sqrt(mean(x^2) + eps) * (weight + weight_offset) + bias` over the last axis. No finite input overflows.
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
pub struct RmsNorm<'a>(Options<'a>);

/// `(x - mean) / sqrt(variance + eps) * (weight + weight_offset) + bias` over the last axis, with the biased
/// variance. No finite input overflows, and a large mean does not cancel.
///
/// ```
/// # use rooflight::{Device, LayerNorm, Tensor};
/// # let device = Device::best();
/// let x = Tensor::from_slice(&device, &[8000.0f32, 8002.0], &[2])?;
/// assert_eq!(LayerNorm::new(0.0).run(&device, &x)?.to_vec::<f32>()?, [-1.0, 1.0]);
/// # Ok::<(), rooflight::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct LayerNorm<'a>(Options<'a>);

#[derive(Clone, Copy, Debug, Default)]
struct Options<'a> {
    centred: bool,
    eps: f64,
    weight: Option<View<'a>>,
    bias: Option<View<'a>>,
    weight_offset: f64,
}

macro_rules! norm {
    ($norm:ident, $name:literal, centred: $centred:literal) => {
        impl<'a> $norm<'a> {
            /// With a weight of 1 and no bias. `eps` may be 0.
            pub fn new(eps: f64) -> Self {
                Self(Options { centred: $centred, eps, ..Options::default() })
            }

            /// One factor per element of the last axis, in any float dtype.
            pub fn weight(self, weight: impl Into<View<'a>>) -> Self {
                Self(Options { weight: Some(weight.into()), ..self.0 })
            }

            /// One addend per element of the last axis, in any float dtype.
            pub fn bias(self, bias: impl Into<View<'a>>) -> Self {
                Self(Options { bias: Some(bias.into()), ..self.0 })
            }

            /// Added to the weight. Gemma stores its weights less 1.
            pub fn weight_offset(self, weight_offset: f64) -> Self {
                Self(Options { weight_offset, ..self.0 })
            }

            call_forms!(and in place);

            fn name(&self) -> &'static str {
                $name
            }

            fn apply(&self, call: &mut Call<'_>, x: &Region) -> Result<()> {
                self.0.apply(call, x)
            }
        }
    };
}

norm!(RmsNorm, "rms_norm", centred: false);
norm!(LayerNorm, "layer_norm", centred: true);

impl Options<'_> {
    fn apply(&self, call: &mut Call<'_>, x: &Region) -> Result<()> {
        let Self { centred, eps, weight_offset, .. } = *self;
        call.float_input("x", x)?;
        ensure!(x.layout.rank() > 0, Argument, "x has rank 0, expected at least one axis");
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
        let rounded = if x.dtype() == DType::F64 { eps } else { f64::from(eps as f32) };
        ensure!(
            rounded > 0.0 || eps == 0.0,
            Argument,
            "eps is {eps:?}, which is too small for f32; give 0 or a larger one"
        );
        let weight =
            self.weight.as_ref().map(|weight| per_feature(call, "weight", &weight.0, x)).transpose()?;
        let bias = self.bias.as_ref().map(|bias| per_feature(call, "bias", &bias.0, x)).transpose()?;
        let Some(out) = call.output(x.dtype(), x.shape())? else { return Ok(()) };
        let lines = Lines::along(x.shape(), [out.layout.strides(), x.layout.strides()], x.layout.rank() - 1);
        let plan = NormPlan {
            out: out.origin,
            x: x.origin,
            weight,
            bias,
            centred,
            eps: rounded,
            weight_offset,
            lines,
        };
        // SAFETY: see `Call`.
        unsafe { call.backend().norm(&plan) }
    }
}

fn per_feature(call: &Call<'_>, name: &str, values: &Region, x: &Region) -> Result<Vector> {
    call.float_input(name, values)?;
    let features = &x.shape()[x.layout.rank() - 1..];
    ensure!(
        values.shape() == features,
        Argument,
        "{name} has shape {:?}, expected {features:?} to match the last axis of x {:?}",
        values.shape(),
        x.shape()
    );
    Ok(Vector { origin: values.origin, stride: if features == [1] { 1 } else { values.layout.strides()[0] } })
}
