//! Moments, which Python keeps as their parts.

use pyo3::prelude::*;
use rooflight::Moments;

use crate::errors::OrRaise;

/// The count and the rest of [`Moments::to_parts`].
pub type Parts = (u64, (f64, f64, f64, f64));

pub fn parts(moments: &Moments) -> Parts {
    let (count, rest) = moments.to_parts();
    (count, rest.into())
}

fn moments_of((count, rest): Parts) -> PyResult<Moments> {
    Moments::from_parts(count, rest.into()).or_raise()
}

#[pyfunction]
pub fn merge_moments(first: Parts, second: Parts) -> PyResult<Parts> {
    Ok(parts(&moments_of(first)?.merge(&moments_of(second)?)))
}

#[pyfunction]
pub fn statistics(of: Parts) -> PyResult<[f64; 5]> {
    moments_of(of).map(|own| [own.mean(), own.variance(), own.std_error(), own.skewness(), own.kurtosis()])
}
