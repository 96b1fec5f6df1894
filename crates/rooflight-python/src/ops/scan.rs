//! Running sums, products, minima and maxima.

use pyo3::prelude::*;
use rooflight::Scan;

use super::{Given, finish, named, with};
use crate::arguments::DTypeArgument;
use crate::call::{Invocation, Object, outputs};

#[pyfunction]
pub fn scan<'py>(
    name: &str,
    x: &Object<'py>,
    axis: isize,
    exclusive: bool,
    reverse: bool,
    dtype: Option<DTypeArgument>,
    out: Given<'_, 'py>,
) -> PyResult<Object<'py>> {
    let op = named!(name, Scan: sum prod min max).axis(axis).exclusive(exclusive).reverse(reverse);
    let outs = outputs(out, 1)?;
    let mut call = Invocation::new(x.py(), &[Some(x)], &outs)?;
    let x = call.view("x", x, None)?;
    call.allow_in_place();
    finish!(call, with(op, dtype.map(|dtype| dtype.0), Scan::dtype), x)
}
