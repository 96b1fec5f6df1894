//! RMS and layer norms, alone or of a sum.

use pyo3::prelude::*;
use rooflight::{LayerNorm, RmsNorm};

use super::{Given, Two, finish, finish_two, with};
use crate::call::{Invocation, Object, outputs};

/// Evaluates `$body` with `$op` as one norm or the other.
macro_rules! with_norm {
    ($call:expr, $centred:expr, $weight:expr, $bias:expr, $eps:expr, $offset:expr, |$op:ident| $body:expr) => {{
        let weight = $weight.map(|weight| $call.floats("weight", weight)).transpose()?;
        let bias = $bias.map(|bias| $call.floats("bias", bias)).transpose()?;
        macro_rules! as_norm {
            ($norm:ident) => {{
                let op = $norm::new($eps).weight_offset($offset);
                let $op = with(with(op, weight, $norm::weight), bias, $norm::bias);
                $body
            }};
        }
        if $centred { as_norm!(LayerNorm) } else { as_norm!(RmsNorm) }
    }};
}

#[pyfunction]
pub fn norm<'py>(
    centred: bool,
    x: &Object<'py>,
    weight: Given<'_, 'py>,
    bias: Given<'_, 'py>,
    eps: f64,
    weight_offset: f64,
    out: Given<'_, 'py>,
) -> PyResult<Object<'py>> {
    let outs = outputs(out, 1)?;
    let mut call = Invocation::new(x.py(), &[Some(x), weight, bias], &outs)?;
    let x = call.floats("x", x)?;
    call.allow_in_place();
    with_norm!(call, centred, weight, bias, eps, weight_offset, |op| finish!(call, op, x))
}

#[pyfunction]
pub fn added_norm<'py>(
    centred: bool,
    x: &Object<'py>,
    residual: &Object<'py>,
    weight: Given<'_, 'py>,
    bias: Given<'_, 'py>,
    eps: f64,
    weight_offset: f64,
    out: Given<'_, 'py>,
) -> PyResult<Two<'py>> {
    let outs = outputs(out, 2)?;
    let mut call = Invocation::new(x.py(), &[Some(x), Some(residual), weight, bias], &outs)?;
    let [x, residual] = call.two_of_floats([("x", x), ("residual", residual)])?;
    call.allow_in_place();
    with_norm!(call, centred, weight, bias, eps, weight_offset, |op| {
        finish_two!(call, op, results_of_added, run_added_into, x, residual)
    })
}
