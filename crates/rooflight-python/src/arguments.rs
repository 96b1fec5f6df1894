//! The arguments that are no arrays.

use std::fmt::Display;

use numpy::PyArrayDescr;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyInt, PyString};
use rooflight::{DType, MAX_RANK};
use rooflight_signatures::{Argument, Integers, Parameter, ParameterType, Signature};

use crate::array::EXPECTED_DTYPES;
use crate::devices::Home;
use crate::errors::{OrRaise, raise};
use crate::ndarray;
use crate::torch::Torch;

/// An integer argument that must lie in `T`'s range.
pub fn bounded<T: TryFrom<i128>>(name: &str, value: i128) -> PyResult<T> {
    let Ok(value) = T::try_from(value) else {
        raise!(PyValueError, "{name} is {value}, which is out of range for a {}", std::any::type_name::<T>());
    };
    Ok(value)
}

/// A dtype argument: a name, or NumPy's or PyTorch's object.
#[derive(Clone, Copy)]
pub struct DTypeArgument(pub DType);

impl FromPyObject<'_, '_> for DTypeArgument {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        if let Ok(name) = object.cast::<PyString>() {
            return name.to_cow()?.parse().or_raise().map(Self);
        }
        let found = match Torch::imported(object.py())?.and_then(|torch| torch.dtype_of(&object)) {
            Some(dtype) => Some(dtype),
            None if object.is_none() => None,
            None => ndarray::dtype_of(&PyArrayDescr::new(object.py(), object)?)?,
        };
        let Some(dtype) = found else {
            raise!(PyTypeError, "dtype is {}, expected {EXPECTED_DTYPES}", &*object);
        };
        Ok(Self(dtype))
    }
}

/// Whether it is anything but a `None` that stands for no argument.
#[inline(always)]
pub fn is_given(parameter: &Parameter, object: &Bound<'_, PyAny>) -> bool {
    !(parameter.takes_none && object.is_none())
}

/// Reads an option that is given. It fills a `slot`, since an argument is as large as a view.
#[inline(always)]
pub fn read_option(
    parameter: &Parameter,
    object: &Bound<'_, PyAny>,
    slot: &mut Argument<'_>,
) -> PyResult<()> {
    let named = |error| naming(parameter, error, object.py());
    match parameter.takes {
        ParameterType::Input(_) | ParameterType::Device => {}
        ParameterType::Switch => *slot = Argument::Switch(object.extract().map_err(named)?),
        ParameterType::Float => *slot = Argument::Float(object.extract().map_err(named)?),
        ParameterType::Integer(range) => match integer(object).map_err(named)? {
            value if (range.0..=range.1).contains(&value) => *slot = Argument::Integer(value),
            value => return Err(unexpected(parameter, value)),
        },
        ParameterType::Axes => *slot = Argument::Axes(integers(parameter, object).map_err(named)?),
        ParameterType::Shape => *slot = Argument::Shape(integers(parameter, object).map_err(named)?),
        ParameterType::Interval => {
            let ends = object.try_iter().and_then(|ends| ends.take(3).map(|end| end?.extract()).collect());
            match Vec::<f64>::try_into(ends.map_err(named)?) {
                Ok(ends) => *slot = Argument::Interval(ends),
                Err(_) => return Err(unexpected(parameter, object.repr()?)),
            }
        }
        ParameterType::DType => *slot = Argument::DType(object.extract::<DTypeArgument>()?.0),
        ParameterType::Choice(words) => {
            let text = object.cast::<PyString>().ok().and_then(|text| text.to_str().ok());
            let Some(word) = words.iter().find(|&&word| Some(word) == text) else {
                return Err(unexpected(parameter, object.repr()?));
            };
            *slot = Argument::Choice(word);
        }
    }
    Ok(())
}

#[inline(always)]
fn integer(object: &Bound<'_, PyAny>) -> PyResult<i128> {
    // The stable ABI takes several calls for the wider one.
    object.extract::<i64>().map(i128::from).or_else(|_| object.extract())
}

/// One integer, or any number of them.
#[inline(always)]
fn integers<T: TryFrom<i128>>(parameter: &Parameter, object: &Bound<'_, PyAny>) -> PyResult<Integers<T>> {
    let one = |item: &Bound<'_, PyAny>| {
        integer(item).and_then(|value| T::try_from(value).map_err(|_| unexpected(parameter, value)))
    };
    let many = !object.is_instance_of::<PyInt>() && !object.is_instance_of::<PyString>();
    let mut all = Integers::new();
    let Some(Ok(items)) = many.then(|| object.try_iter()) else {
        all.push(one(object)?);
        return Ok(all);
    };
    for item in items {
        if all.try_push(one(&item?)?).is_err() {
            raise!(PyValueError, "{} is past the limit of {MAX_RANK} axes", parameter.name);
        }
    }
    Ok(all)
}

#[cold]
fn unexpected(parameter: &Parameter, found: impl Display) -> PyErr {
    PyValueError::new_err(format!("{} is {found}, expected {}", parameter.name, parameter.takes.expected()))
}

/// Python's own errors of conversion do not say which argument it was.
#[cold]
fn naming(parameter: &Parameter, error: PyErr, py: Python<'_>) -> PyErr {
    if !error.is_instance_of::<PyTypeError>(py) {
        return error;
    }
    PyTypeError::new_err(format!("{}: {}", parameter.name, error.value(py)))
}

/// The device that an op with no inputs is asked to run on.
pub fn home_asked_for(signature: &Signature, objects: &[Bound<'_, PyAny>]) -> PyResult<Option<Home>> {
    let mut all = signature.parameters.iter().zip(objects);
    let device =
        all.find(|(parameter, object)| parameter.takes == ParameterType::Device && !object.is_none());
    device.map(|(_, device)| Home::named(device)).transpose()
}

/// `objects` has one for each parameter.
#[inline(always)]
pub fn count_results(signature: &Signature, objects: &[Bound<'_, PyAny>]) -> usize {
    let is_set = |place: usize, parameter: &Parameter| match parameter.takes {
        ParameterType::Switch => objects[place].is_truthy().unwrap_or(false),
        _ => is_given(parameter, &objects[place]),
    };
    signature.results_with(is_set).len()
}
