//! Moments and covariances, which Python keeps as their parts.

use numpy::{PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use rooflight::{Covariance, Moments};

use crate::errors::OrRaise;

/// The count, and then the rest of [`Moments::to_parts`] and any [`Moments::replicates`].
pub type Parts = (u64, Vec<f64>);
/// The same of several with one count, in rows.
pub type ArrayParts<'py> = (u64, Bound<'py, PyArray2<f64>>);
type GivenArrayParts<'py> = (u64, PyReadonlyArray2<'py, f64>);
/// Those of [`Covariance::to_parts`].
pub type CovarianceParts = (u64, Vec<f64>, Vec<f64>);

fn rest_of(moments: &Moments) -> impl Iterator<Item = f64> + use<> {
    let replicates = moments.replicates().map(|(groups, sum)| [groups as f64, sum]);
    moments.to_parts().1.into_iter().chain(replicates.into_iter().flatten())
}

pub fn parts(moments: &Moments) -> Parts {
    (moments.count(), rest_of(moments).collect())
}

pub fn array_parts<'py>(py: Python<'py>, all: &[Moments]) -> ArrayParts<'py> {
    let (count, first) = parts(&all.first().copied().unwrap_or_default());
    let rows = PyArray1::from_iter(py, all.iter().flat_map(rest_of)).reshape([all.len(), first.len()]);
    (count, rows.expect("all have replicates, or none"))
}

pub fn covariance_parts(covariance: &Covariance) -> CovarianceParts {
    let (count, means, sums) = covariance.to_parts();
    (count, means.to_vec(), sums.to_vec())
}

fn moments_from(count: u64, rest: &[f64]) -> PyResult<Moments> {
    let (usual, replicates) = match rest.split_first_chunk() {
        Some((&usual, [])) => (usual, None),
        Some((&usual, &[groups, sum])) => (usual, Some((groups as u64, sum))),
        _ => return Err(PyValueError::new_err(format!("there are {} parts, expected 4 or 6", rest.len()))),
    };
    Moments::from_parts(count, usual).and_then(|own| own.with_replicates(replicates)).or_raise()
}

fn moments_of((count, rest): Parts) -> PyResult<Moments> {
    moments_from(count, &rest)
}

fn array_of((count, rest): GivenArrayParts<'_>) -> PyResult<Vec<Moments>> {
    rest.as_slice()?.chunks(rest.shape()[1].max(1)).map(|own| moments_from(count, own)).collect()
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
