//! Python's and NumPy's numbers, and the arithmetic with integer arrays that Python refuses.

use pyo3::prelude::*;
use pyo3::types::{PyBool, PyFloat, PyInt};
use rooflight::{Binary, DType, Domain, Scalar};

use crate::errors::raise;
use crate::ndarray;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PythonNumber {
    Bool(bool),
    Signed(i64),
    Unsigned(u64),
    /// Its bits, so that the two zeros differ.
    Float(u64),
}

impl PythonNumber {
    /// An integer of more than 64 bits becomes a float.
    pub fn of(object: &Bound<'_, PyAny>) -> PyResult<Option<Self>> {
        Ok(Some(if let Ok(value) = object.cast::<PyFloat>() {
            Self::Float(value.value().to_bits())
        } else if let Ok(value) = object.cast::<PyBool>() {
            Self::Bool(value.is_true())
        } else if object.is_instance_of::<PyInt>() {
            let integer =
                object.extract().map(Self::Signed).or_else(|_| object.extract().map(Self::Unsigned));
            integer.or_else(|_| object.extract().map(f64::to_bits).map(Self::Float))?
        } else if ndarray::is_scalar(object)? {
            let item = object.call_method0("item")?;
            return if ndarray::is_scalar(&item)? { Ok(None) } else { Self::of(&item) };
        } else {
            return Ok(None);
        }))
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::Float(_))
    }

    pub fn to_f64(self) -> f64 {
        match self {
            Self::Bool(value) => u8::from(value).into(),
            Self::Signed(value) => value as f64,
            Self::Unsigned(value) => value as f64,
            Self::Float(bits) => f64::from_bits(bits),
        }
    }
}

impl From<PythonNumber> for Scalar {
    fn from(number: PythonNumber) -> Self {
        match number {
            PythonNumber::Bool(value) => value.into(),
            PythonNumber::Signed(value) => value.into(),
            PythonNumber::Unsigned(value) => value.into(),
            PythonNumber::Float(bits) => f64::from_bits(bits).into(),
        }
    }
}

/// Refuses an op on integers where NumPy and PyTorch would give floats, which rooflight never promotes to.
/// `dtype` is its arrays', and `numbers` has those of its two operands that are no arrays.
pub fn check_integers(name: &str, dtype: DType, numbers: [Option<PythonNumber>; 2]) -> PyResult<()> {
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
                "{name}: the array is {dtype}, but {} is a float; cast the array to f32 first, or pass an integer",
                Scalar::from(float)
            )
        }
        ("pow" | "powi", _, Some(PythonNumber::Signed(power @ ..0))) => raise!(
            PyTypeError,
            "{name}: the array is {dtype}, but the power {power} gives fractions; cast it to f32 first"
        ),
        _ => Ok(()),
    }
}
