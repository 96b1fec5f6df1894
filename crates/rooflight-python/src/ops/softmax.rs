//! Softmax and its logarithm.

use pyo3::prelude::*;
use rooflight::Softmax;

use super::{Given, finish, with};
use crate::arguments::{DTypeArgument, bounded};
use crate::call::{Invocation, Object, outputs};

#[pyfunction]
pub fn softmax<'py>(
    log: bool,
    x: &Object<'py>,
    axis: isize,
    scale: f64,
    mask: Given<'_, 'py>,
    causal: bool,
    window: Option<i128>,
    softcap: Option<f64>,
    dtype: Option<DTypeArgument>,
    out: Given<'_, 'py>,
) -> PyResult<Object<'py>> {
    let outs = outputs(out, 1)?;
    let mut call = Invocation::new(x.py(), &[Some(x), mask], &outs)?;
    let x = call.floats("x", x)?;
    call.allow_in_place();
    let op = if log { Softmax::log() } else { Softmax::new() }.axis(axis).scale(scale).causal(causal);
    let op = with(with(op, call.optional("mask", mask)?, Softmax::mask), softcap, Softmax::softcap);
    let op = with(op, window.map(|window| bounded("window", window)).transpose()?, Softmax::window);
    finish!(call, with(op, dtype.map(|dtype| dtype.0), Softmax::dtype), x)
}
