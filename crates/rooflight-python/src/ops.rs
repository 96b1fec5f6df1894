//! The one entry of every op, and the signatures that the Python package is made from.

use std::mem::ManuallyDrop;

use arrayvec::ArrayVec;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{IntoPyDict, PyDict, PyTuple};
use rooflight_signatures::{DTypeRule, MAX_PARAMETERS, Parameter, ParameterType, ResultRule, Signature};

use crate::array::dtype_name;
use crate::call::Object;
use crate::errors::{NeedsGradient, raise};
use crate::{eager, trace};

/// Runs an op, or records it if this thread is being traced. `arguments` has one for each parameter.
#[pyfunction]
#[pyo3(signature = (name, arguments, out, /))]
pub fn call<'py>(
    name: &Object<'py>,
    arguments: &Bound<'py, PyTuple>,
    out: Option<&Object<'py>>,
) -> PyResult<Object<'py>> {
    static PLACES: PyOnceLock<Py<PyDict>> = PyOnceLock::new();
    let (py, all) = (name.py(), rooflight_signatures::all());
    let places = || all.iter().map(|own| own.name).zip(0..).into_py_dict(py).map(Bound::unbind);
    let place = PLACES.get_or_try_init(py, places)?.bind(py).get_item(name)?;
    let found = place.map(|place| place.extract().map(|place: usize| &all[place])).transpose()?;
    let Some(signature) = found.filter(|own| own.parameters.len() == arguments.len()) else {
        raise!(PyTypeError, "there is no op {name} of {} parameters", arguments.len());
    };
    // Under the stable ABI, each change of a reference count is a call.
    let mut objects = ManuallyDrop::new(ArrayVec::<_, MAX_PARAMETERS>::new());
    // SAFETY: the tuple keeps its items alive, and these copies of its references are never dropped.
    objects.extend(arguments.iter_borrowed().map(|item| unsafe { std::ptr::read::<Object<'py>>(&*item) }));
    match trace::current(py) {
        Some(trace) => trace::ops::record(&trace.get().0, signature, &objects, out),
        None => eager::run(signature, &objects, out).or_else(|error| taken_over(error, name, arguments, out)),
    }
}

/// Python does the calls that a DTensor or a tensor with a gradient has made fail.
#[cold]
fn taken_over<'py>(
    error: PyErr,
    name: &Object<'py>,
    arguments: &Bound<'py, PyTuple>,
    out: Option<&Object<'py>>,
) -> PyResult<Object<'py>> {
    static WITH_GRADIENT: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let py = name.py();
    if arguments.iter().any(|own| own.get_type().name().is_ok_and(|kind| kind == "DTensor")) {
        let native = py.import("rooflight._core")?.getattr("call")?;
        py.import("rooflight._sharded")?.call_method1("call", (name, arguments, out, native))
    } else if error.is_instance_of::<NeedsGradient>(py) {
        WITH_GRADIENT.import(py, "rooflight._autograd", "call")?.call1((name, arguments, out))
    } else {
        Err(error)
    }
}

/// The fields of the tuples in `rooflight._signatures`.
#[pyfunction]
pub fn signatures(py: Python<'_>) -> PyResult<Vec<Bound<'_, PyTuple>>> {
    let parameter = |own: &Parameter| {
        let takes = match own.takes {
            ParameterType::Integer(range) if range.1 > i64::MAX.into() => "Integer(Word)".into(),
            other => format!("{other:?}"),
        };
        let (kind, detail) = takes.trim_end_matches(')').split_once('(').unwrap_or((&takes, ""));
        (own.name, kind.to_owned(), detail.to_owned(), own.default, own.takes_none, own.takes_scalar)
    };
    let result = |own: &ResultRule| {
        let dtype = match own.dtype {
            DTypeRule::Fixed(dtype) => dtype_name(dtype),
            rule => format!("{rule:?}"),
        };
        (own.name, own.source, format!("{:?}", own.shape), dtype, own.needs)
    };
    let fields = |own: &Signature| {
        let parameters: Vec<_> = own.parameters.iter().map(parameter).collect();
        let results: Vec<_> = own.results.iter().map(result).collect();
        let domain = format!("{:?}", own.domain);
        let flags = (own.waits_with(1), own.fuses());
        (own.name, &own.doc, own.example, domain, own.positional, flags.0, flags.1, parameters, results)
            .into_pyobject(py)
    };
    rooflight_signatures::all().iter().map(fields).collect()
}
