//! PyTorch tensors, through their Python interface, so that nothing is linked to libtorch.

use arrayvec::ArrayVec;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{IntoPyDict, PyTuple};
use rooflight::{DType, Layout, MAX_RANK};

use crate::array::{Array, dtype_name};
use crate::devices::Home;
use crate::errors::{OrRaise, raise};

pub struct Torch {
    module: Py<PyModule>,
    tensor: Py<PyAny>,
    strided: Py<PyAny>,
    /// Older versions lack the wide unsigned ones.
    dtypes: Vec<(DType, Py<PyAny>)>,
}

impl Torch {
    /// PyTorch, if the program has imported it. It is never imported here.
    pub fn imported(py: Python<'_>) -> PyResult<Option<&'static Self>> {
        static TORCH: PyOnceLock<Torch> = PyOnceLock::new();
        static MODULES: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        if TORCH.get(py).is_none() && !MODULES.import(py, "sys", "modules")?.contains(intern!(py, "torch"))? {
            return Ok(None);
        }
        TORCH.get_or_try_init(py, || Self::load(py)).map(Some)
    }

    /// PyTorch, if `object` is one of its tensors.
    pub fn owning(object: &Bound<'_, PyAny>) -> PyResult<Option<&'static Self>> {
        let Some(torch) = Self::imported(object.py())? else { return Ok(None) };
        Ok(object.is_instance(torch.tensor.bind(object.py()))?.then_some(torch))
    }

    pub fn dtype_of(&self, object: &Bound<'_, PyAny>) -> Option<DType> {
        self.dtypes.iter().find(|(_, known)| object.is(known)).map(|(dtype, _)| *dtype)
    }

    fn load(py: Python<'_>) -> PyResult<Self> {
        let module = py.import("torch")?;
        let named = |&dtype| Some((dtype, module.getattr(dtype_name(dtype)).ok()?.unbind()));
        Ok(Self {
            tensor: module.getattr("Tensor")?.unbind(),
            strided: module.getattr("strided")?.unbind(),
            dtypes: DType::ALL.iter().filter_map(named).collect(),
            module: module.unbind(),
        })
    }

    pub fn home(&self, tensor: &Bound<'_, PyAny>) -> PyResult<Home> {
        let py = tensor.py();
        if tensor.getattr(intern!(py, "is_cuda"))?.is_truthy()? {
            Ok(Home::Cuda(tensor.call_method0(intern!(py, "get_device"))?.extract()?))
        } else if tensor.getattr(intern!(py, "is_cpu"))?.is_truthy()? {
            Ok(Home::Cpu)
        } else {
            raise!(PyValueError, "a tensor is on {}, expected cpu or cuda", tensor.getattr("device")?);
        }
    }

    /// The stream that PyTorch would launch on now. This is how Triton asks for it.
    pub fn current_stream(&self, py: Python<'_>, ordinal: usize) -> PyResult<usize> {
        static GET: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        GET.import(py, "torch._C", "_cuda_getCurrentRawStream")?.call1((ordinal,))?.extract()
    }

    /// `None` for a view that PyTorch has yet to negate.
    pub fn describe(&self, name: &str, tensor: &Bound<'_, PyAny>) -> PyResult<Option<Array>> {
        let py = tensor.py();
        if tensor.getattr(intern!(py, "requires_grad"))?.is_truthy()?
            && self.module.call_method0(py, intern!(py, "is_grad_enabled"))?.is_truthy(py)?
        {
            raise!(
                PyValueError,
                "{name} requires a gradient, which rooflight does not compute; detach it, or use torch.no_grad()"
            );
        }
        let (storage, found) =
            (tensor.getattr(intern!(py, "layout"))?, tensor.getattr(intern!(py, "dtype"))?);
        if !storage.is(&self.strided) {
            raise!(PyTypeError, "{name} has layout {storage}, expected torch.strided");
        }
        let Some(dtype) = self.dtype_of(&found) else {
            raise!(
                PyTypeError,
                "{name} has dtype {found}, expected bool, an integer or a float of 16 to 64 bits"
            );
        };
        if tensor.call_method0(intern!(py, "is_neg"))?.is_truthy()? {
            return Ok(None);
        }
        let shape = numbers(tensor.getattr(intern!(py, "shape"))?)?;
        let layout =
            Layout::strided(&shape, &numbers(tensor.call_method0(intern!(py, "stride"))?)?).or_raise()?;
        let address = tensor.call_method0(intern!(py, "data_ptr"))?.extract()?;
        Ok(Some(Array { home: self.home(tensor)?, address, dtype, layout, writable: true }))
    }

    /// A row-major tensor from PyTorch's allocator on the device of `like`, and its address.
    pub fn empty<'py>(
        &self,
        like: &Bound<'py, PyAny>,
        dtype: DType,
        shape: &[usize],
    ) -> PyResult<(Bound<'py, PyAny>, usize)> {
        let py = like.py();
        let Some((_, wanted)) = self.dtypes.iter().find(|(known, _)| *known == dtype) else {
            raise!(
                PyTypeError,
                "this version of PyTorch has no {}; ask for another dtype",
                dtype_name(dtype)
            );
        };
        let differs = !like.getattr(intern!(py, "dtype"))?.is(wanted);
        let options = differs.then(|| [(intern!(py, "dtype"), wanted)].into_py_dict(py)).transpose()?;
        let tensor =
            like.call_method(intern!(py, "new_empty"), (PyTuple::new(py, shape)?,), options.as_ref())?;
        let address = tensor.call_method0(intern!(py, "data_ptr"))?.extract()?;
        Ok((tensor, address))
    }

    /// Tells autograd of a write, so that a backward pass that saved the old values fails instead of being wrong.
    pub fn mark_written(&self, tensor: &Bound<'_, PyAny>) -> PyResult<()> {
        static INCREMENT: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        INCREMENT.import(tensor.py(), "torch.autograd.graph", "increment_version")?.call1((tensor,)).map(drop)
    }
}

/// One past the limit is enough for `Layout` to refuse them.
fn numbers<'py, T: FromPyObjectOwned<'py>>(
    tuple: Bound<'py, PyAny>,
) -> PyResult<ArrayVec<T, { MAX_RANK + 1 }>> {
    tuple
        .cast_into::<PyTuple>()?
        .iter()
        .take(MAX_RANK + 1)
        .map(|number| number.extract().map_err(Into::into))
        .collect()
}
