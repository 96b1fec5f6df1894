//! Python's and NumPy's numbers, and the arithmetic with integer arrays that Python refuses.

use pyo3::prelude::*;
use pyo3::types::{PyBool, PyFloat, PyInt};
use rooflight::{Binary, DType, Domain, Scalar};

use crate::errors::raise;
use crate::ndarray;

/// An integer of more than 64 bits becomes a float.
pub fn number_of(object: &Bound<'_, PyAny>) -> PyResult<Option<Scalar>> {
    Ok(Some(if let Ok(value) = object.cast::<PyFloat>() {
        value.value().into()
    } else if let Ok(value) = object.cast::<PyBool>() {
        value.is_true().into()
    } else if object.is_instance_of::<PyInt>() {
        let integer =
            object.extract::<i64>().map(Scalar::from).or_else(|_| object.extract::<u64>().map(Scalar::from));
        integer.or_else(|_| object.extract().map(Scalar::Float))?
    } else if ndarray::is_scalar(object)? {
        let item = object.call_method0("item")?;
        return if ndarray::is_scalar(&item)? { Ok(None) } else { number_of(&item) };
    } else {
        return Ok(None);
    }))
}

/// Refuses an op on integers where NumPy and PyTorch would give floats, which rooflight never promotes to.
/// `dtype` is its arrays', and `numbers` has those of its two operands that are no arrays.
pub fn check_integers(name: &str, dtype: DType, numbers: [Option<Scalar>; 2]) -> PyResult<()> {
    let float = numbers.into_iter().flatten().find(|number| number.is_float());
    match (name, float, numbers[1]) {
        _ if !dtype.is_integer() => Ok(()),
        ("divide", ..) => raise!(
            PyTypeError,
            "divide: the operands are {dtype}, expected floats; cast them to f32 first, or use floor_divide or trunc_divide"
        ),
        (_, Some(float), _) if Binary::named(name).is_some_and(|op| op.domain() == Domain::Numbers) => {
            raise!(
                PyTypeError,
                "{name}: the array is {dtype}, but {float} is a float; cast the array to f32 first, or pass an integer"
            )
        }
        ("pow" | "powi", _, Some(Scalar::Integer(power @ ..0))) => raise!(
            PyTypeError,
            "{name}: the array is {dtype}, but the power {power} gives fractions; cast it to f32 first"
        ),
        _ => Ok(()),
    }
}
