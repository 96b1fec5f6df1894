//! Records the package's ops.

use pyo3::prelude::*;
use pyo3::types::{PyFloat, PySlice, PyTuple};
use rooflight::{Binary, DType};
use rooflight_signatures::{Argument, FusedStep, InputRole, MAX_PARAMETERS, Signature};

use super::recording::Recording;
use super::tape::{Id, Leaf, Node, OpResult};
use super::value::Value;
use crate::arguments::{count_results, home_asked_for, is_given, read_option};
use crate::call::{Object, is_array, is_list};
use crate::errors::{OrRaise, raise};
use crate::number::number_of;
use crate::{eager, ndarray};

/// Gives stand-ins for an op's results. If its inputs are all numbers and lists, it runs at once.
pub fn record<'py>(
    recording: &Recording,
    signature: &Signature,
    objects: &[Object<'py>],
    out: Option<&Object<'py>>,
) -> PyResult<Object<'py>> {
    if out.is_some() {
        raise!(PyTypeError, "an op that is traced takes no out; give it to the fused function");
    }
    let (py, name) = (objects[0].py(), signature.name);
    let all = || signature.parameters.iter().zip(objects);
    let mut options = [const { Argument::Absent }; MAX_PARAMETERS];
    for ((parameter, object), slot) in all().zip(&mut options) {
        if is_given(parameter, object) {
            read_option(parameter, object, slot)?;
        }
    }
    let Some(step) = signature.fused_step(&options).transpose().or_raise()? else {
        raise!(PyTypeError, "{name} cannot be fused; call it before or after the fused function");
    };
    let inputs = || all().filter(|(parameter, _)| parameter.role().is_some());
    let mut is_traced = inputs().next().is_none();
    for (_, object) in inputs() {
        is_traced = is_traced || object.is_exact_instance_of::<Value>() || is_array(object)?;
    }
    if !is_traced {
        return at_once(signature, objects);
    }
    let mut ids = Vec::new();
    for (parameter, object) in inputs() {
        let is_table = parameter.role() == Some(InputRole::Table) && is_list(object);
        let object = if is_table { &ndarray::convert(object, Some(DType::F64))? } else { object };
        ids.push(is_given(parameter, object).then(|| Value::place(recording, object)).transpose()?);
    }

    let stand_in = |node| Ok(Bound::new(py, Value::computed(recording, node, false)?)?.into_any());
    stand_in(match (step, &ids[..]) {
        (FusedStep::Unary(op), &[Some(x)]) => Node::Unary(op, x),
        (FusedStep::Powi(n), &[Some(x)]) => Node::Powi(n, x),
        (FusedStep::Binary(op), &[Some(a), Some(b)]) => Node::Binary(op, [a, b]),
        (FusedStep::Binary(op), &[Some(_), None]) => Node::Binary(op, halves(recording, &objects[0])?),
        (FusedStep::Clip, &[Some(x), low, high]) => {
            let raised = low.map(|low| recording.push(Node::Binary(Binary::at_least(), [x, low]), false));
            let raised = raised.transpose()?.unwrap_or(x);
            high.map_or(Node::Copy(raised), |high| Node::Binary(Binary::at_most(), [raised, high]))
        }
        (FusedStep::Where, &[Some(condition), Some(a), Some(b)]) => Node::Select([condition, a, b]),
        (FusedStep::Cast(dtype), &[Some(x)]) => Node::Cast(dtype, x),
        (FusedStep::Random(draws), _) => Node::Leaf(Leaf::Fill(draws, home_asked_for(signature, objects)?)),
        (FusedStep::Program(body), _) => {
            let node = |result| {
                Node::Other(Box::new(OpResult { build: body.clone(), result, operands: ids.clone() }))
            };
            if let count @ 2.. = count_results(signature, objects) {
                let results = (0..count).map(|result| stand_in(node(result)));
                return Ok(PyTuple::new(py, results.collect::<PyResult<Vec<_>>>()?)?.into_any());
            }
            node(0)
        }
        _ => unreachable!("{name} has the inputs that its step takes"),
    })
}

/// The gate and the up of a glu that has them in one array.
fn halves(recording: &Recording, both: &Object<'_>) -> PyResult<[Id; 2]> {
    let (py, shape) = (both.py(), both.getattr("shape")?.extract::<Vec<isize>>()?);
    let Some(half) = shape.last().filter(|&extent| extent % 2 == 0).map(|extent| extent / 2) else {
        raise!(PyValueError, "glu: shape {shape:?} has no even last axis to halve");
    };
    let part = |start| {
        Value::place(recording, &both.get_item((py.Ellipsis(), PySlice::new(py, start, start + half, 1)))?)
    };
    Ok([part(0)?, part(half)?])
}

fn at_once<'py>(signature: &Signature, objects: &[Object<'py>]) -> PyResult<Object<'py>> {
    let mut objects = objects.to_vec();
    // Of two numbers, the first becomes an array in which both keep their precision.
    if let ([.., a, b], [.., first, second]) = (&mut objects[..], &signature.parameters[..])
        && first.takes_scalar
        && second.takes_scalar
        && let (Some(first), Some(second)) = (number_of(a)?, number_of(b)?)
    {
        let is_float = first.is_float() || second.is_float();
        *a = ndarray::convert(
            &if is_float { PyFloat::new(a.py(), first.to_f64()).into_any() } else { a.clone() },
            None,
        )?;
    }
    let result = eager::run(signature, &objects, None)?;
    // A result with no axes becomes a number, which takes the dtype of what it meets.
    if count_results(signature, &objects) == 1 { result.get_item(()) } else { Ok(result) }
}
