//! Random fills.

use pyo3::prelude::*;
use rooflight::{DType, Layout, Random};

use super::Given;
use crate::arguments::{DTypeArgument, bounded};
use crate::call::{Invocation, Object, outputs};
use crate::devices::{DEFAULT_STREAM, Home};
use crate::errors::{OrRaise, raise};

/// With its usual dtype.
pub fn random_named(name: &str, words: [i128; 3], generator: &str) -> PyResult<(Random, DType)> {
    let [seed, stream, offset] = words;
    let (seed, stream, offset) =
        (bounded("seed", seed)?, bounded("stream", stream)?, bounded("offset", offset)?);
    let (op, usual) = match name {
        "bits" => (Random::bits(seed), DType::U32),
        "uniform" => (Random::uniform(seed), DType::F32),
        "open_uniform" => (Random::open_uniform(seed), DType::F32),
        "normal" => (Random::normal(seed), DType::F32),
        other => raise!(PyValueError, "there is no op {other:?}"),
    };
    Ok((op.stream(stream).offset(offset).generator(generator.parse().or_raise()?), usual))
}

pub fn extents(shape: Vec<i128>) -> PyResult<Vec<usize>> {
    shape.into_iter().map(|extent| bounded("an extent", extent)).collect()
}

#[pyfunction]
pub fn random<'py>(
    py: Python<'py>,
    name: &str,
    shape: Vec<i128>,
    words: [i128; 3],
    generator: &str,
    dtype: Option<DTypeArgument>,
    device: Given<'_, 'py>,
    out: Given<'_, 'py>,
) -> PyResult<Object<'py>> {
    let (op, usual) = random_named(name, words, generator)?;
    let shape = extents(shape)?;
    let (layout, dtype) = (Layout::contiguous(&shape).or_raise()?, dtype.map(|dtype| dtype.0));
    let home = device.map(Home::named).transpose()?;
    let outs = outputs(out, 1)?;
    let call = match out {
        Some(_) => Invocation::new(py, &[], &outs)?,
        None => Invocation::on(py, home.unwrap_or(Home::Cpu), DEFAULT_STREAM)?,
    };
    if let Some(given) = call.out() {
        if given.layout.shape() != shape {
            raise!(PyValueError, "{name}: out has shape {:?}, expected {shape:?}", given.layout.shape());
        }
        if let Some(dtype) = dtype.filter(|&dtype| dtype != given.dtype) {
            raise!(PyTypeError, "{name}: out is {}, expected {dtype}", given.dtype);
        }
        if home.is_some_and(|home| home != given.home) {
            raise!(PyValueError, "{name}: out is not on the device that was asked for");
        }
    }
    call.finish(|_| Ok((dtype.unwrap_or(usual), layout)), |device, out| op.run_into(device, out))
}
