//! Reductions.

use pyo3::prelude::*;
use rooflight::{DType, Reduce};

use super::{Given, finish, named, with};
use crate::arguments::{Axes, DTypeArgument, bounded};
use crate::call::{Invocation, Object, outputs};

#[inline(always)]
pub fn reduction(
    name: &str,
    axis: Option<&Axes>,
    keepdims: bool,
    dtype: Option<DTypeArgument>,
    ddof: i128,
) -> PyResult<Reduce> {
    let op = named!(name, Reduce: sum prod min max mean var logsumexp argmin argmax);
    let op =
        with(op.keepdims(keepdims).ddof(bounded("ddof", ddof)?), axis.map(|axes| &axes.0[..]), Reduce::axes);
    Ok(with(op, dtype.map(|dtype| dtype.0), Reduce::dtype))
}

#[pyfunction]
pub fn reduce<'py>(
    name: &str,
    x: &Object<'py>,
    axis: Option<Axes>,
    keepdims: bool,
    dtype: Option<DTypeArgument>,
    ddof: i128,
    out: Given<'_, 'py>,
) -> PyResult<Object<'py>> {
    let op = reduction(name, axis.as_ref(), keepdims, dtype, ddof)?;
    let outs = outputs(out, 1)?;
    let mut call = Invocation::new(x.py(), &[Some(x)], &outs)?;
    let x = call.view("x", x, matches!(name, "mean" | "var" | "logsumexp").then_some(DType::F64))?;
    finish!(call, op, x)
}
