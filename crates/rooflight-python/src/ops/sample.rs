//! Sampling from logits.

use pyo3::prelude::*;
use rooflight::{DType, Sample};

use super::{Given, finish};
use crate::call::{Invocation, Object, outputs};

#[pyfunction]
pub fn sample<'py>(
    logits: &Object<'py>,
    settings: [Object<'py>; 6],
    out: Given<'_, 'py>,
) -> PyResult<Object<'py>> {
    let [temperature, top_p, min_p, top_k, seed, offset] = &settings;
    let inputs = [logits, temperature, top_p, min_p, top_k, seed, offset].map(Some);
    let outs = outputs(out, 1)?;
    let mut call = Invocation::new(logits.py(), &inputs, &outs)?;
    let (logits, float) = (call.floats("logits", logits)?, Some(DType::F32));
    let op = Sample::new(call.operand_of("seed", seed, None)?, call.operand_of("offset", offset, None)?)
        .temperature(call.operand_of("temperature", temperature, float)?)
        .top_k(call.operand_of("top_k", top_k, None)?)
        .top_p(call.operand_of("top_p", top_p, float)?)
        .min_p(call.operand_of("min_p", min_p, float)?);
    finish!(call, op, logits)
}
