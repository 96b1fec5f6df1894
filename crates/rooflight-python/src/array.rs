//! What all kinds of array have in common.

use std::ops::Range;

use arrayvec::ArrayVec;
use numpy::PyArrayDescr;
use pyo3::prelude::*;
use pyo3::types::{PyInt, PyString};
use rooflight::{DType, Layout, MAX_RANK};

use crate::devices::Home;
use crate::errors::{OrRaise, raise};
use crate::ndarray;
use crate::torch::Torch;

/// An array's memory, which a Python object keeps alive.
#[derive(Clone, Copy)]
pub struct Array {
    pub home: Home,
    /// Of the element whose indices are all 0.
    pub address: usize,
    pub dtype: DType,
    pub layout: Layout,
    pub writable: bool,
}

impl Array {
    fn bytes(&self) -> Range<usize> {
        if self.layout.is_empty() {
            return 0..0;
        }
        let size = self.dtype.size();
        let reaches = self.layout.shape().iter().zip(self.layout.strides());
        reaches.fold(self.address..self.address + size, |bytes, (&extent, &stride)| {
            let reach = (extent - 1) * stride.unsigned_abs() * size;
            if stride < 0 {
                bytes.start.saturating_sub(reach)..bytes.end
            } else {
                bytes.start..bytes.end + reach
            }
        })
    }

    /// Whether the two span any byte in common. They may still interleave without touching.
    pub fn may_overlap(&self, other: &Self) -> bool {
        let (a, b) = (self.bytes(), other.bytes());
        self.home == other.home && a.start < b.end && b.start < a.end
    }

    /// Whether the two are the same memory, element for element.
    pub fn coincides(&self, other: &Self) -> bool {
        (self.address, self.dtype.size(), &self.layout) == (other.address, other.dtype.size(), &other.layout)
    }
}

/// A dtype's name in NumPy and PyTorch.
pub fn dtype_name(dtype: DType) -> String {
    let bits = 8 * dtype.size();
    match dtype {
        DType::Bool => "bool".into(),
        DType::BF16 => "bfloat16".into(),
        _ if dtype.is_float() => format!("float{bits}"),
        _ if dtype.is_signed() => format!("int{bits}"),
        _ => format!("uint{bits}"),
    }
}

/// A dtype argument: a name, or NumPy's or PyTorch's object.
pub struct DTypeArgument(pub DType);

impl FromPyObject<'_, '_> for DTypeArgument {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        if let Ok(name) = object.cast::<PyString>() {
            return name.to_cow()?.parse().or_raise().map(Self);
        }
        let found = match Torch::imported(object.py())?.and_then(|torch| torch.dtype_of(&object)) {
            Some(dtype) => Some(dtype),
            None => ndarray::dtype_of(&PyArrayDescr::new(object.py(), object)?)?,
        };
        let Some(dtype) = found else {
            raise!(
                PyTypeError,
                "dtype is {}, expected bool, an integer or a float of 16 to 64 bits",
                &*object
            );
        };
        Ok(Self(dtype))
    }
}

/// An axis argument: one integer, or any number of them. One past the limit is enough for the op to refuse them.
pub struct Axes(pub ArrayVec<isize, { MAX_RANK + 1 }>);

impl FromPyObject<'_, '_> for Axes {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let many = !object.is_instance_of::<PyInt>() && !object.is_instance_of::<PyString>();
        match many.then(|| object.try_iter()) {
            Some(Ok(axes)) => axes.take(MAX_RANK + 1).map(|axis| axis?.extract()).collect::<PyResult<_>>(),
            _ => Ok(ArrayVec::from_iter([object.extract()?])),
        }
        .map(Self)
    }
}
