//! Runs an op at once, on the memory of its arguments.

use std::cell::OnceCell;

use arrayvec::ArrayVec;
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyInt, PyList, PyTuple};
use rooflight::{DType, Domain, Layout};
use rooflight_signatures::{
    Argument, BoundOp, InputRole, MAX_PARAMETERS, Parameter, Request, ShapeRule, Signature,
};

use crate::arguments::{count_results, home_asked_for, is_given, read_option};
use crate::call::{Invocation, Object, is_list, outputs};
use crate::devices::{DEFAULT_STREAM, Home};
use crate::errors::{OrRaise, raise};
use crate::number::{check_integers, number_of};
use crate::torch::{Torch, is_recorded};
use crate::{ndarray, order};

/// `objects` has one for each parameter. The result is a tuple if there are several.
#[inline(always)]
pub fn run<'py>(
    signature: &Signature,
    objects: &[Object<'py>],
    out: Option<&Object<'py>>,
) -> PyResult<Object<'py>> {
    let py = objects[0].py();
    let count = count_results(signature, objects);
    let outs = outputs(out, count)?;
    let (mut inputs, mut has_list) = (ArrayVec::<_, MAX_PARAMETERS>::new(), false);
    for (parameter, object) in signature.parameters.iter().zip(objects) {
        if parameter.role().is_some() && is_given(parameter, object) {
            has_list = has_list || (ndarray::plain(object).is_none() && is_list(object));
            inputs.push(Some(object));
        }
    }
    // A tensor is refused while PyTorch traces, so a usual call need not ask. No option has been read yet, which
    // would fix the value of a symbolic one.
    let mut call = Invocation::new(py, &inputs, &outs);
    if (call.is_err() || has_list) && is_awaited(objects, out)? {
        let arguments = (signature.name, PyTuple::new(py, objects)?, out);
        return py.import("rooflight._traced")?.call_method1("call", arguments);
    }
    let call = match &mut call {
        Ok(call) => call,
        Err(error) => return Err(error.clone_ref(py)),
    };

    let mut slots = ArrayVec::<_, MAX_PARAMETERS>::new();
    for (parameter, object) in signature.parameters.iter().zip(objects) {
        slots.push(Argument::Absent);
        let slot = slots.last_mut().expect("it has one");
        match parameter.role() {
            _ if !is_given(parameter, object) => {}
            Some(_) => read_input(call, signature, objects, parameter, object, slot)?,
            None => read_option(parameter, object, slot)?,
        }
    }
    let values = &slots[..];
    if inputs.is_empty() {
        place_fill(call, signature, objects, values)?;
    } else if signature.domain == Domain::Numbers {
        check_arithmetic(signature, objects, values)?;
    }

    // NumPy's and PyTorch's own elementwise ops keep the order of their inputs' axes, which spares a transposition.
    let keeps_order = matches!(signature.results[0].shape, ShapeRule::Broadcast | ShapeRule::Gated)
        && !call.gives_tensors();
    let ordered = |row_major: &Layout| {
        let inputs = values.iter().filter_map(|value| match value {
            Argument::Input(view) => Some(view.layout()),
            _ => None,
        });
        keeps_order.then(|| order::like_inputs(row_major, inputs))?
    };
    let finish = |op: &BoundOp<'_>| {
        // The op remembers a shape that it has had to find, and that work must not hold the GIL.
        if signature.waits_with(count) {
            call.run(0, |device| op(device, Request::Describe(&mut |_, _| ())))?;
        }
        let mut results = call.finish(
            |device, report| {
                let mut report =
                    |dtype, layout: &Layout| report(dtype, ordered(layout).as_ref().unwrap_or(layout));
                op(device, Request::Describe(&mut report))
            },
            |device, outs| op(device, Request::Write(outs)),
        )?;
        Ok(if results.len() == 1 { results.swap_remove(0) } else { PyTuple::new(py, results)?.into_any() })
    };
    signature.with_op(values, finish).or_raise()?
}

/// Whether one of PyTorch's tracers or modes must see a call on these.
#[cold]
fn is_awaited(objects: &[Object<'_>], out: Option<&Object<'_>>) -> PyResult<bool> {
    let py = objects[0].py();
    if Torch::imported(py)?.is_none() || !is_recorded(py)? {
        return Ok(false);
    }
    py.import("rooflight._traced")?.call_method1("has_tensor", ((objects, out),))?.is_truthy()
}

#[inline(always)]
fn read_input<'py>(
    call: &mut Invocation<'_, 'py>,
    signature: &Signature,
    objects: &[Object<'py>],
    parameter: &Parameter,
    object: &Object<'py>,
    slot: &mut Argument<'static>,
) -> PyResult<()> {
    let (mut object, mut float, limits) = (object, None, OnceCell::new());
    if ndarray::plain(object).is_none() && Torch::owning(object)?.is_none() {
        if parameter.takes_scalar
            && let Some(number) = number_of(object)?
        {
            *slot = Argument::Scalar(number);
            return Ok(());
        }
        match parameter.role() {
            Some(InputRole::Operand) => float = operands_float(call, signature, objects, object)?,
            Some(InputRole::Table) => float = Some(DType::F64),
            Some(InputRole::Level) => float = Some(DType::F32),
            Some(InputRole::Limit) if is_list(object) => {
                let filled = zero_for_none(object)?;
                object = limits.get_or_init(|| filled);
            }
            _ => {}
        }
    }
    *slot = Argument::Input(call.view_under(parameter.name, object, float, parameter.overwritten_by)?);
    Ok(())
}

/// The float dtype that an operand with none takes: that of an array among the others, or else of a list.
fn operands_float<'py>(
    call: &mut Invocation<'_, 'py>,
    signature: &Signature,
    objects: &[Object<'py>],
    own: &Object<'py>,
) -> PyResult<Option<DType>> {
    if !(is_list(own) || own.is_instance_of::<PyFloat>() || own.is_instance_of::<PyInt>()) {
        return Ok(None);
    }
    let mut float = (signature.domain == Domain::Floats).then_some(DType::F64);
    for (parameter, other) in signature.parameters.iter().zip(objects) {
        let is_operand = parameter.role() == Some(InputRole::Operand) && is_given(parameter, other);
        if is_operand && !other.is(own) && number_of(other)?.is_none() {
            match call.array(parameter.name, other)?.dtype {
                dtype if !dtype.is_float() => {}
                dtype if is_list(other) => float = Some(dtype),
                dtype => return Ok(Some(dtype)),
            }
        }
    }
    Ok(float)
}

fn zero_for_none<'py>(list: &Object<'py>) -> PyResult<Object<'py>> {
    let zero = PyInt::new(list.py(), 0).into_any();
    let items =
        list.try_iter()?.map(|item| item.map(|item| if item.is_none() { zero.clone() } else { item }));
    Ok(PyList::new(list.py(), items.collect::<PyResult<Vec<_>>>()?)?.into_any())
}

/// An op of two numbers must not be asked what only floats can give.
#[inline(always)]
fn check_arithmetic(signature: &Signature, objects: &[Object<'_>], values: &[Argument<'_>]) -> PyResult<()> {
    if let ([a, b], [Argument::Input(array), _] | [_, Argument::Input(array)]) = (objects, values)
        && array.dtype().is_integer()
    {
        check_integers(signature.name, array.dtype(), [number_of(a)?, number_of(b)?])?;
    }
    Ok(())
}

/// An op with no inputs runs on the device that was asked for. The library would fill any `out`, as it is.
fn place_fill<'py>(
    call: &mut Invocation<'_, 'py>,
    signature: &Signature,
    objects: &[Object<'py>],
    values: &[Argument<'_>],
) -> PyResult<()> {
    let home = home_asked_for(signature, objects)?;
    let Some(out) = call.out_at(0) else {
        *call = Invocation::on(objects[0].py(), home.unwrap_or(Home::Cpu), DEFAULT_STREAM)?;
        return Ok(());
    };
    let (name, given) = (signature.short_name(), signature.bind(values));
    if let Some(shape) = given.named::<&[usize]>("shape").filter(|&shape| shape != out.layout.shape()) {
        raise!(PyValueError, "{name}: out has shape {:?}, expected {shape:?}", out.layout.shape());
    }
    if let Some(dtype) = given.named::<DType>("dtype").filter(|&dtype| dtype != out.dtype) {
        raise!(PyTypeError, "{name}: out is {}, expected {dtype}", out.dtype);
    }
    if home.is_some_and(|home| home != out.home) {
        raise!(PyValueError, "{name}: out is not on the device that was asked for");
    }
    Ok(())
}
