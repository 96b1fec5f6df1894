//! Rotary embedding.

use pyo3::prelude::*;
use rooflight::Rope;

use super::{Given, Two, finish, finish_two, with};
use crate::call::{Invocation, Object, outputs};

#[pyfunction]
pub fn rope<'py>(
    x: &Object<'py>,
    cos: &Object<'py>,
    sin: &Object<'py>,
    interleaved: bool,
    positions: Given<'_, 'py>,
    seq_axis: isize,
    out: Given<'_, 'py>,
) -> PyResult<Object<'py>> {
    let outs = outputs(out, 1)?;
    let mut call = Invocation::new(x.py(), &[Some(x), Some(cos), Some(sin), positions], &outs)?;
    let x = call.floats("x", x)?;
    call.allow_in_place();
    let op = rotation(&mut call, cos, sin, positions)?.interleaved(interleaved).seq_axis(seq_axis);
    finish!(call, op, x)
}

#[pyfunction]
pub fn rope_qk<'py>(
    q: &Object<'py>,
    k: &Object<'py>,
    cos: &Object<'py>,
    sin: &Object<'py>,
    interleaved: bool,
    positions: Given<'_, 'py>,
    seq_axis: isize,
    out: Given<'_, 'py>,
) -> PyResult<Two<'py>> {
    let outs = outputs(out, 2)?;
    let mut call = Invocation::new(q.py(), &[Some(q), Some(k), Some(cos), Some(sin), positions], &outs)?;
    let [q, k] = call.two_of_floats([("q", q), ("k", k)])?;
    call.allow_each_in_place();
    let op = rotation(&mut call, cos, sin, positions)?.interleaved(interleaved).seq_axis(seq_axis);
    finish_two!(call, op, results_of_qk, run_qk_into, q, k)
}

fn rotation<'py>(
    call: &mut Invocation<'_, 'py>,
    cos: &Object<'py>,
    sin: &Object<'py>,
    positions: Given<'_, 'py>,
) -> PyResult<Rope<'static>> {
    let op = Rope::new(call.floats("cos", cos)?, call.floats("sin", sin)?);
    Ok(with(op, call.optional("positions", positions)?, Rope::positions))
}
