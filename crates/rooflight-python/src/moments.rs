//! Moments and covariances, which Python keeps as their parts.

use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use rooflight::{Covariance, Moments};

use crate::errors::OrRaise;

/// The count and the rest of [`Moments::to_parts`].
pub type Parts = (u64, (f64, f64, f64, f64));
/// The same of several with one count, end to end.
pub type ArrayParts<'py> = (u64, Bound<'py, PyArray1<f64>>);
type GivenArrayParts<'py> = (u64, PyReadonlyArray1<'py, f64>);
/// Those of [`Covariance::to_parts`].
pub type CovarianceParts = (u64, Vec<f64>, Vec<f64>);

pub fn parts(moments: &Moments) -> Parts {
    let (count, rest) = moments.to_parts();
    (count, rest.into())
}

pub fn array_parts<'py>(py: Python<'py>, all: &[Moments]) -> ArrayParts<'py> {
    (
        all.first().map_or(0, Moments::count),
        PyArray1::from_iter(py, all.iter().flat_map(|own| own.to_parts().1)),
    )
}

pub fn covariance_parts(covariance: &Covariance) -> CovarianceParts {
    let (count, means, sums) = covariance.to_parts();
    (count, means.to_vec(), sums.to_vec())
}

fn moments_of((count, rest): Parts) -> PyResult<Moments> {
    Moments::from_parts(count, rest.into()).or_raise()
}

fn array_of((count, rest): GivenArrayParts<'_>) -> PyResult<Vec<Moments>> {
    rest.as_slice()?.as_chunks().0.iter().map(|&own| moments_of((count, own.into()))).collect()
}

fn covariance_of((count, means, sums): CovarianceParts) -> PyResult<Covariance> {
    Covariance::from_parts(count, means, sums).or_raise()
}

fn statistics_of(own: Moments) -> [f64; 5] {
    [own.mean(), own.variance(), own.std_error(), own.skewness(), own.kurtosis()]
}

#[pyfunction]
pub fn merge_moments(first: Parts, second: Parts) -> PyResult<Parts> {
    Ok(parts(&moments_of(first)?.merge(&moments_of(second)?)))
}

#[pyfunction]
pub fn statistics(of: Parts) -> PyResult<[f64; 5]> {
    moments_of(of).map(statistics_of)
}

#[pyfunction]
pub fn merge_moments_arrays<'py>(
    first: GivenArrayParts<'py>,
    second: GivenArrayParts<'py>,
) -> PyResult<ArrayParts<'py>> {
    let py = first.1.py();
    let merged: Vec<_> = array_of(first)?.iter().zip(array_of(second)?).map(|(a, b)| a.merge(&b)).collect();
    Ok(array_parts(py, &merged))
}

/// The [`statistics`] of each, end to end.
#[pyfunction]
pub fn array_statistics(of: GivenArrayParts<'_>) -> PyResult<Bound<'_, PyArray1<f64>>> {
    Ok(PyArray1::from_iter(of.1.py(), array_of(of)?.into_iter().flat_map(statistics_of)))
}

#[pyfunction]
pub fn merge_covariances(first: CovarianceParts, second: CovarianceParts) -> PyResult<CovarianceParts> {
    Ok(covariance_parts(&covariance_of(first)?.merge(&covariance_of(second)?).or_raise()?))
}

/// The means, and the rows of the matrix.
#[pyfunction]
pub fn covariance_statistics(of: CovarianceParts) -> PyResult<(Vec<f64>, Vec<Vec<f64>>)> {
    covariance_of(of).map(|own| (own.mean(), own.covariance()))
}
