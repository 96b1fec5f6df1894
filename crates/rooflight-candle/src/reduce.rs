//! The reductions and the running sum of candle's `Tensor`, as functions with the same names, arguments and dtypes,
//! and linear recurrences.
//!
//! [`rooflight::Reduce`] and [`rooflight::Scan`] give the edge cases.
//!
//! ```
//! use candle_core::{Device, Tensor};
//! use rooflight_candle::reduce;
//!
//! let xs = Tensor::new(&[[1.0f32, 5.0, 3.0], [4.0, 4.0, 4.0]], &Device::Cpu)?;
//! assert_eq!(reduce::sum(&xs, 0)?.to_vec1::<f32>()?, [5.0, 9.0, 7.0]);
//! assert_eq!(reduce::var_keepdim(&xs, 1)?.to_vec2::<f32>()?, [[4.0], [0.0]]);
//! assert_eq!(reduce::argmax(&xs, 1)?.to_vec1::<u32>()?, [1, 0]);
//! # Ok::<(), candle_core::Error>(())
//! ```

use candle_core::shape::{Dim, Dims};
use candle_core::{DType, Result, Tensor};
use rooflight::{LinearScan, Reduce, Scan, TopK};

use crate::address::ours;
use crate::call::{constant, with_views};
use crate::forms::run;
use crate::gradient::tracked;

fn reduce(
    name: &'static str,
    xs: &Tensor,
    dims: &[usize],
    op: Reduce,
    dtype: Option<DType>,
) -> Result<Tensor> {
    let axes: Vec<_> = dims.iter().map(|&dim| dim as isize).collect();
    let op = op.axes(&axes).dtype(ours(dtype.unwrap_or(xs.dtype()))?);
    run!(name, [xs], op, xs => xs.reduce(op.clone()))
}

macro_rules! reductions {
    ($($(#[$doc:meta])* $name:ident($dims:ident) => $op:expr, $dtype:expr;)*) => {$(
        $(#[$doc])*
        pub fn $name<D: $dims>(xs: &Tensor, dims: D) -> Result<Tensor> {
            reduce(stringify!($name), xs, &dims.to_indexes(xs.shape(), stringify!($name))?, $op, $dtype)
        }
    )*};
}

reductions! {
    /// The sum over `dims`. Integers wrap.
    sum(Dims) => Reduce::sum(), None;
    /// As [`sum`], leaving a size of 1 where it reduces.
    sum_keepdim(Dims) => Reduce::sum().keepdims(true), None;
    /// The mean over `dims`.
    mean(Dims) => Reduce::mean(), None;
    /// As [`mean`], leaving a size of 1 where it reduces.
    mean_keepdim(Dims) => Reduce::mean().keepdims(true), None;
    /// `log(sum(exp(xs)))` over `dims`.
    log_sum_exp(Dims) => Reduce::logsumexp(), None;
    /// The unbiased variance along one dimension.
    var(Dim) => Reduce::var().ddof(1), None;
    /// As [`var`], leaving a size of 1 where it reduces.
    var_keepdim(Dim) => Reduce::var().ddof(1).keepdims(true), None;
    /// The largest element along one dimension, or NaN if there is one.
    max(Dim) => Reduce::max(), None;
    /// As [`max`], leaving a size of 1 where it reduces.
    max_keepdim(Dim) => Reduce::max().keepdims(true), None;
    /// The smallest element along one dimension, or NaN if there is one.
    min(Dim) => Reduce::min(), None;
    /// As [`min`], leaving a size of 1 where it reduces.
    min_keepdim(Dim) => Reduce::min().keepdims(true), None;
    /// The index, as u32, of the first NaN or else of the first largest element.
    argmax(Dim) => Reduce::argmax(), Some(DType::U32);
    /// As [`argmax`], leaving a size of 1 where it reduces.
    argmax_keepdim(Dim) => Reduce::argmax().keepdims(true), Some(DType::U32);
    /// The index, as u32, of the first NaN or else of the first smallest element.
    argmin(Dim) => Reduce::argmin(), Some(DType::U32);
    /// As [`argmin`], leaving a size of 1 where it reduces.
    argmin_keepdim(Dim) => Reduce::argmin().keepdims(true), Some(DType::U32);
}

/// The running sum along `dim`, in the dtype of `xs`.
pub fn cumsum<D: Dim>(xs: &Tensor, dim: D) -> Result<Tensor> {
    let op = Scan::sum().axis(dim.to_index(xs.shape(), "cumsum")? as isize).dtype(ours(xs.dtype())?);
    run!("cumsum", [xs], op, xs => xs.scan(op, None))
}

/// `h[t] = a[t] * h[t - 1] + b[t]` along `dim` of `b`, to which `a` broadcasts. It starts from `initial`, which has b's
/// shape without `dim`, or else from 0. candle has no such op.
pub fn linear_scan<D: Dim>(a: &Tensor, b: &Tensor, dim: D, initial: Option<&Tensor>) -> Result<Tensor> {
    let axis = dim.to_index(b.shape(), "linear_scan")? as isize;
    let op = LinearScan::new(0).axis(axis);
    match initial {
        Some(initial) => run!(
            "linear_scan", [b, a, initial], LinearScan::new(a).axis(axis).initial(initial), b
                => b.linear_scan_with(op, a, Some(initial), None)
        ),
        None => {
            run!("linear_scan", [b, a], LinearScan::new(a).axis(axis), b => b.linear_scan_with(op, a, None, None))
        }
    }
}

/// The `k` largest elements along `dim`, or else the smallest, best first, and their indices as u32. Ties go to the lower
/// index. [`TopK`] gives the edge cases.
pub fn top_k<D: Dim>(xs: &Tensor, k: usize, dim: D, largest: bool) -> Result<(Tensor, Tensor)> {
    let axis = dim.to_index(xs.shape(), "top_k")? as isize;
    let op = TopK::new(k).axis(axis).largest(largest).index_dtype(rooflight::DType::U32);
    let [values, indices] = with_views("top_k", xs.device(), [xs], |bridge, [xs]| {
        let results = op.results_of(&bridge.device, xs).map(Into::into);
        bridge.fill(results, |[values, indices]| op.run_into(&bridge.device, xs, values, indices))
    })?;
    Ok((tracked("top_k", [xs], values, move |[xs]| xs.top_k(op)[0].clone())?, constant(indices)))
}
