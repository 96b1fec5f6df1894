//! Elementwise ops.

use pyo3::prelude::*;
use rooflight::{Binary, Cast, Clip, DType, Unary, Where};

use super::{Given, finish, named, with};
use crate::arguments::{DTypeArgument, bounded};
use crate::call::{Invocation, Object, outputs};
use crate::errors::OrRaise;
use crate::number::{Number, check_integers};

#[inline(always)]
pub fn unary_named(name: &str) -> PyResult<Unary> {
    Ok(
        named!(name, Unary: negative abs floor ceil round logical_not exp log log1p sqrt rsqrt sin cos tanh erf
        sigmoid softplus silu gelu gelu_tanh),
    )
}

#[inline(always)]
pub fn binary_named(name: &str) -> PyResult<Binary> {
    Ok(named!(name, Binary: add subtract multiply divide trunc_divide floor_divide minimum maximum pow equal
        not_equal less less_equal greater greater_equal logical_and logical_or))
}

#[pyfunction]
pub fn unary<'py>(name: &str, x: &Object<'py>, out: Given<'_, 'py>) -> PyResult<Object<'py>> {
    let op = unary_named(name)?;
    let takes_integers = matches!(name, "negative" | "abs" | "floor" | "ceil" | "round" | "logical_not");
    let outs = outputs(out, 1)?;
    let mut call = Invocation::new(x.py(), &[Some(x)], &outs)?;
    let x = call.view("x", x, (!takes_integers).then_some(DType::F64))?;
    call.allow_in_place();
    finish!(call, op, x)
}

#[pyfunction]
pub fn powi<'py>(x: &Object<'py>, n: i128, out: Given<'_, 'py>) -> PyResult<Object<'py>> {
    let n: i32 = bounded("n", n)?;
    let outs = outputs(out, 1)?;
    let mut call = Invocation::new(x.py(), &[Some(x)], &outs)?;
    let x = call.view("x", x, None)?;
    check_integers("powi", x.dtype(), [None, Some(Number::Signed(n.into()))])?;
    call.allow_in_place();
    finish!(call, Unary::powi(n), x)
}

#[pyfunction]
pub fn binary<'py>(
    name: &str,
    a: &Object<'py>,
    b: &Object<'py>,
    out: Given<'_, 'py>,
) -> PyResult<Object<'py>> {
    let op = binary_named(name)?;
    let outs = outputs(out, 1)?;
    let mut call = Invocation::new(a.py(), &[Some(a), Some(b)], &outs)?;
    let [first, second] = call.pair(a, b)?;
    if let Some(dtype) = call.latest_dtype().filter(|dtype| dtype.is_integer()) {
        check_integers(name, dtype, [Number::of(a)?, Number::of(b)?])?;
    }
    call.allow_in_place();
    finish!(call, op, first, second)
}

#[pyfunction]
pub fn glu<'py>(
    activation: &str,
    gate: &Object<'py>,
    up: Given<'_, 'py>,
    out: Given<'_, 'py>,
) -> PyResult<Object<'py>> {
    let op = Binary::glu(activation.parse().or_raise()?);
    let outs = outputs(out, 1)?;
    let mut call = Invocation::new(gate.py(), &[Some(gate), up], &outs)?;
    let Some(up) = up else {
        let (gate, up) = call.floats("gate", gate)?.halves().or_raise()?;
        return finish!(call, op, gate, up);
    };
    let [gate, up] = call.two_of_floats([("gate", gate), ("up", up)])?;
    call.allow_in_place();
    finish!(call, op, gate, up)
}

#[pyfunction]
pub fn clip<'py>(
    x: &Object<'py>,
    low: Given<'_, 'py>,
    high: Given<'_, 'py>,
    out: Given<'_, 'py>,
) -> PyResult<Object<'py>> {
    let outs = outputs(out, 1)?;
    let mut call = Invocation::new(x.py(), &[Some(x), low, high], &outs)?;
    let float = call.float_beside(x, &[("low", low), ("high", high)])?;
    let x = call.view("x", x, float)?;
    let low = low.map(|low| call.operand("low", low)).transpose()?;
    let high = high.map(|high| call.operand("high", high)).transpose()?;
    call.allow_in_place();
    finish!(call, with(with(Clip::new(), low, Clip::low), high, Clip::high), x)
}

#[pyfunction]
pub fn select<'py>(
    condition: &Object<'py>,
    a: &Object<'py>,
    b: &Object<'py>,
    out: Given<'_, 'py>,
) -> PyResult<Object<'py>> {
    let outs = outputs(out, 1)?;
    let mut call = Invocation::new(a.py(), &[Some(condition), Some(a), Some(b)], &outs)?;
    let (condition, [a, b]) = (call.view("condition", condition, None)?, call.pair(a, b)?);
    call.allow_in_place();
    finish!(call, Where::new(), condition, a, b)
}

#[pyfunction]
pub fn astype<'py>(x: &Object<'py>, dtype: DTypeArgument, out: Given<'_, 'py>) -> PyResult<Object<'py>> {
    let outs = outputs(out, 1)?;
    let mut call = Invocation::new(x.py(), &[Some(x)], &outs)?;
    let x = call.view("x", x, None)?;
    finish!(call, Cast::to(dtype.0), x)
}
