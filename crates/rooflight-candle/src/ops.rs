//! All of `candle_nn::ops`, with softmax, the norms and the gated units on rooflight, and fused forms of them.
//!
//! A result has the shape and dtype of the first argument, and `alpha` and `beta` have one element for each of its last
//! dimension. [`rooflight::Softmax`], [`rooflight::RmsNorm`] and [`rooflight::LayerNorm`] give the edge cases.
//!
//! ```
//! use candle_core::{Device, Tensor};
//! use rooflight_candle::ops;
//!
//! let xs = Tensor::new(&[[1.0f32, -1.0], [5.0, 5.0]], &Device::Cpu)?;
//! let weights = ops::attention_softmax(&xs, 0.125, None, true)?;
//! assert_eq!(weights.to_vec2::<f32>()?, [[1.0, 0.0], [0.5, 0.5]]);
//!
//! let residual = Tensor::new(&[[1.0f32, -1.0], [-1.0, -1.0]], &Device::Cpu)?;
//! let alpha = Tensor::new(&[1.0f32, 3.0], &Device::Cpu)?;
//! let (normed, sum) = ops::add_rms_norm(&xs, &residual, &alpha, 0.0)?;
//! assert_eq!(sum.to_vec2::<f32>()?, [[2.0, -2.0], [4.0, 4.0]]);
//! assert_eq!(normed.to_vec2::<f32>()?, [[1.0, -3.0], [1.0, 3.0]]);
//! # Ok::<(), candle_core::Error>(())
//! ```

use candle_core::shape::Dim;
use candle_core::{D, DType, Result, Tensor, bail};
pub use candle_nn::ops::*;
use rooflight::{Activation, Binary, LayerNorm, RmsNorm, Softmax, Unary};

use crate::forms::{run, run_two};
use crate::gradient::tracked;

/// `exp(xs) / sum(exp(xs))` along `dim`. A row of nothing but minus infinity gives zeros.
pub fn softmax<D: Dim>(xs: &Tensor, dim: D) -> Result<Tensor> {
    let axis = dim.to_index(xs.shape(), "softmax")? as isize;
    let op = Softmax::new().axis(axis);
    run!("softmax", [xs], op, xs => xs.softmax(op))
}

/// [`softmax`] along the last dimension.
pub fn softmax_last_dim(xs: &Tensor) -> Result<Tensor> {
    softmax(xs, D::Minus1)
}

/// The logarithm of [`softmax`].
pub fn log_softmax<D: Dim>(xs: &Tensor, d: D) -> Result<Tensor> {
    let axis = d.to_index(xs.shape(), "log_softmax")? as isize;
    let op = Softmax::log().axis(axis);
    run!("log_softmax", [xs], op, xs => xs.softmax(op))
}

/// The softmax of `scores * scale + mask` along the last dimension, in one pass. The mask holds floats, and
/// broadcasts. With T queries and S keys on the last two dimensions, `causal` shows key `j` to query `i` when
/// `j <= i + S - T`.
pub fn attention_softmax(scores: &Tensor, scale: f64, mask: Option<&Tensor>, causal: bool) -> Result<Tensor> {
    if mask.is_some_and(|mask| mask.dtype() == DType::U8) {
        bail!("attention_softmax: mask is u8, expected floats to add, with minus infinity where they hide");
    }
    let op = Softmax::new().scale(scale).causal(causal);
    match mask {
        Some(mask) => {
            run!("attention_softmax", [scores, mask], op.mask(mask), scores => scores.softmax_with(op, mask))
        }
        None => run!("attention_softmax", [scores], op, scores => scores.softmax(op)),
    }
}

/// `xs / sqrt(mean(xs^2) + eps) * alpha`, over the last dimension.
pub fn rms_norm(xs: &Tensor, alpha: &Tensor, eps: f32) -> Result<Tensor> {
    let op = RmsNorm::new(eps.into());
    run!("rms_norm", [xs, alpha], op.weight(alpha), xs => xs.rms_norm_with(op, Some(alpha), None))
}

/// `(xs - mean) / sqrt(variance + eps) * alpha + beta`, over the last dimension.
pub fn layer_norm(xs: &Tensor, alpha: &Tensor, beta: &Tensor, eps: f32) -> Result<Tensor> {
    let op = LayerNorm::new(eps.into());
    run!("layer_norm", [xs, alpha, beta], op.weight(alpha).bias(beta), xs => xs.layer_norm_with(op, Some(alpha), Some(beta)))
}

/// The [`rms_norm`] of `xs + residual`, and that sum, in one pass.
pub fn add_rms_norm(xs: &Tensor, residual: &Tensor, alpha: &Tensor, eps: f32) -> Result<(Tensor, Tensor)> {
    let op = RmsNorm::new(eps.into());
    let name = "add_rms_norm";
    let [normed, sum] =
        run_two!(name, [xs, residual, alpha], op.weight(alpha), results_of_added, run_added_into)?;
    let sum = tracked(name, [xs, residual], sum, |[xs, residual]| xs + residual)?;
    Ok((
        tracked(name, [&sum, alpha], normed, move |[sum, alpha]| sum.rms_norm_with(op, Some(alpha), None))?,
        sum,
    ))
}

/// The [`layer_norm`] of `xs + residual`, and that sum, in one pass.
pub fn add_layer_norm(
    xs: &Tensor,
    residual: &Tensor,
    alpha: &Tensor,
    beta: &Tensor,
    eps: f32,
) -> Result<(Tensor, Tensor)> {
    let op = LayerNorm::new(eps.into());
    let name = "add_layer_norm";
    let [normed, sum] = run_two!(
        name,
        [xs, residual, alpha, beta],
        op.weight(alpha).bias(beta),
        results_of_added,
        run_added_into
    )?;
    let sum = tracked(name, [xs, residual], sum, |[xs, residual]| xs + residual)?;
    let normed = tracked(name, [&sum, alpha, beta], normed, move |[sum, alpha, beta]| {
        sum.layer_norm_with(op, Some(alpha), Some(beta))
    });
    Ok((normed?, sum))
}

/// `xs * sigmoid(xs)`.
pub fn silu(xs: &Tensor) -> Result<Tensor> {
    run!("silu", [xs], Unary::silu(), xs => xs.silu())
}

/// `1 / (1 + exp(-xs))`.
pub fn sigmoid(xs: &Tensor) -> Result<Tensor> {
    run!("sigmoid", [xs], Unary::sigmoid(), xs => xs.sigmoid())
}

/// `activation(gate) * up`, in one pass.
pub fn glu(gate: &Tensor, up: &Tensor, activation: Activation) -> Result<Tensor> {
    let op = Binary::glu(activation);
    run!("glu", [gate, up], op, gate, up => gate.binary(op, up))
}

/// [`glu`] with SiLU, of the two halves of the last dimension.
pub fn swiglu(xs: &Tensor) -> Result<Tensor> {
    let halves = xs.chunk(2, D::Minus1)?;
    match &halves[..] {
        [gate, up] if gate.shape() == up.shape() => glu(gate, up, Activation::Silu),
        _ => bail!("swiglu: xs has shape {:?}, which has no even last dimension to halve", xs.shape()),
    }
}
