//! An op reads its arrays only once the traced function has returned, so until then they must not change.

use numpy::PyUntypedArray;
use pyo3::intern;
use pyo3::prelude::*;

use crate::call::Object;
use crate::errors::raise;
use crate::ndarray;
use crate::tensor::Tensor;
use crate::torch::Torch;

pub enum Watch {
    /// A NumPy array that is read-only until this is dropped.
    Locked(Py<PyUntypedArray>),
    /// A PyTorch tensor, and its count of writes.
    Counted(Py<PyAny>, u64),
}

impl Watch {
    /// Gives the array to read in place of `array`. One that is no argument is within the function's reach, so its
    /// base is watched too, and it is copied if it cannot be watched. A `Tensor` refuses any write during a trace.
    pub fn start<'py>(array: &Object<'py>, is_argument: bool, all: &mut Vec<Self>) -> PyResult<Object<'py>> {
        let py = array.py();
        if let Ok(own) = array.cast::<PyUntypedArray>() {
            let base = if is_argument { None } else { array.getattr(intern!(py, "base"))?.cast_into().ok() };
            for own in base.iter().chain([own]) {
                if ndarray::set_writable(own, false) {
                    all.push(Self::Locked(own.clone().unbind()));
                }
            }
        } else if Torch::owning(array)?.is_some() {
            if !array.call_method0(intern!(py, "is_inference"))?.is_truthy()? {
                all.push(Self::Counted(array.clone().unbind(), writes(array)?));
            } else if !is_argument {
                return array.call_method0("clone");
            }
        } else if !is_argument && !array.is_instance_of::<Tensor>() && array.hasattr("copy")? {
            return array.call_method0("copy");
        }
        Ok(array.clone())
    }

    /// The lock that NumPy has passed on to a `view`, if this is that of its `array`.
    pub fn inherited(&self, array: &Object<'_>, view: &Object<'_>) -> Option<Self> {
        let view = view.cast::<PyUntypedArray>().ok()?;
        matches!(self, Self::Locked(own) if own.is(array)).then(|| Self::Locked(view.clone().unbind()))
    }

    pub fn check(&self, py: Python<'_>) -> PyResult<()> {
        match self {
            Self::Counted(tensor, count) if writes(tensor.bind(py))? != *count => raise!(
                PyValueError,
                "a fused function cannot write to an array that one of its ops has read; write after the call"
            ),
            _ => Ok(()),
        }
    }
}

fn writes(tensor: &Object<'_>) -> PyResult<u64> {
    tensor.getattr(intern!(tensor.py(), "_version"))?.extract()
}

impl Drop for Watch {
    fn drop(&mut self) {
        if let Self::Locked(array) = self {
            Python::attach(|py| ndarray::set_writable(array.bind(py), true));
        }
    }
}
