//! From the library's errors to Python's.

use pyo3::exceptions::{PyMemoryError, PyRuntimeError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use rooflight::ErrorKind;

pyo3::create_exception!(rooflight._core, NeedsGradient, PyValueError, "Autograd must see this call.");

pub trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;
}

impl<T> OrRaise<T> for rooflight::Result<T> {
    #[inline(always)]
    fn or_raise(self) -> PyResult<T> {
        self.map_err(exception)
    }
}

#[cold]
fn exception(error: rooflight::Error) -> PyErr {
    match error.kind() {
        ErrorKind::Argument | ErrorKind::Unsupported => PyValueError::new_err(error.to_string()),
        ErrorKind::DType => PyTypeError::new_err(error.to_string()),
        ErrorKind::OutOfMemory => PyMemoryError::new_err(error.to_string()),
        _ => PyRuntimeError::new_err(error.to_string()),
    }
}

/// Returns a Python exception with a formatted message.
macro_rules! raise {
    ($exception:ident, $($message:tt)+) => {
        return Err(pyo3::exceptions::$exception::new_err(format!($($message)+)))
    };
}

pub(crate) use raise;
