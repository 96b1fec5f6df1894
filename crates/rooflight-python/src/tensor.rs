//! `rooflight.Tensor`: memory that the library owns.

use std::sync::Arc;

use dlpark::ffi::{DLDevice, DLManagedTensor, DLManagedTensorVersioned};
use dlpark::metadata::Dynamic;
use dlpark::python::{CudaStreamRequest, DlpackExporter, ExportRequest, export_dlpack};
use dlpark::{DlpackFlags, Managed, ManagedTensorBase};
use pyo3::prelude::*;
use pyo3::pyclass::CompareOp;
use pyo3::types::PyTuple;
use rooflight::{Cast, Device};

use crate::array::{Array, dtype_name};
use crate::call::{Invocation, is_array, is_list};
use crate::devices::{DEFAULT_STREAM, Home};
use crate::dlpack::{buffer_error, encode_dtype, encode_home};
use crate::errors::{OrRaise, raise};
use crate::number::Number;
use crate::ops::map::comparison_name;
use crate::trace::value::Value;
use crate::{ndarray, threads};

/// A row-major tensor on any device. Unless that is wgpu, other libraries take it without a copy, through
/// their `from_dlpack`. Its comparisons are elementwise, and it has no truth value.
///
/// >>> t = rl.asarray([[1.0, 2.0]])
/// >>> t.shape, t.dtype, t.device
/// ((1, 2), 'float64', 'cpu')
#[pyclass(frozen, module = "rooflight")]
pub struct Tensor {
    pub home: Home,
    /// Shared with the DLPack capsules that have been given out.
    memory: Arc<rooflight::Tensor>,
}

impl Tensor {
    pub fn new(home: Home, memory: rooflight::Tensor) -> Self {
        Self { home, memory: Arc::new(memory) }
    }

    pub fn array(&self) -> Array {
        let view = self.memory.view();
        Array {
            home: self.home,
            address: view.as_ptr().expose_provenance(),
            dtype: view.dtype(),
            layout: *view.layout(),
            writable: true,
        }
    }

    fn to_bytes(&self, py: Python<'_>) -> PyResult<Vec<u8>> {
        if let Home::Wgpu(_) = self.home {
            threads::claim_wgpu()?;
        }
        py.detach(|| self.memory.to_bytes()).or_raise()
    }

    fn moved_to(&self, py: Python<'_>, home: Home) -> PyResult<Self> {
        let (memory, device, bytes) = (&*self.memory, home.device(py, DEFAULT_STREAM)?, self.to_bytes(py)?);
        let moved =
            py.detach(|| rooflight::Tensor::from_bytes(&device, &bytes, memory.dtype(), memory.shape()));
        Ok(Self::new(home, moved.or_raise()?))
    }
}

/// A tensor on its way to another library.
struct Export<'a> {
    tensor: &'a Tensor,
    /// Whether it was made for that library alone.
    copied: bool,
}

impl Export<'_> {
    fn export<M: ManagedTensorBase>(&self) -> PyResult<Managed<M>> {
        let array = self.tensor.array();
        let metadata = Dynamic::new(array.layout.shape(), array.layout.strides());
        let mut header = metadata.initialize_as::<M>(self.tensor.memory.clone()).map_err(buffer_error)?;
        // DLPack wants no address for an empty tensor.
        let address = if array.layout.is_empty() { 0 } else { array.address };
        header.set_data(std::ptr::with_exposed_provenance_mut(address));
        header.set_device(encode_home(self.tensor.home)?).set_dtype(encode_dtype(array.dtype));
        let flags = if self.copied { DlpackFlags::IS_COPIED } else { DlpackFlags::empty() };
        // SAFETY: the header describes the memory that it keeps alive, and a copy has no other owner.
        unsafe {
            header.set_flags_unchecked(flags);
            Ok(header.finish())
        }
    }
}

impl DlpackExporter for Export<'_> {
    fn device(&self) -> DLDevice {
        encode_home(self.tensor.home).expect("`__dlpack__` has refused the others")
    }

    fn flags(&self) -> DlpackFlags {
        DlpackFlags::empty()
    }

    fn prepare_export(&self, py: Python<'_>, request: &ExportRequest<'_>) -> PyResult<()> {
        use CudaStreamRequest::{LegacyDefault, NoSync, Omitted};
        match self.tensor.home {
            Home::Cpu if request.stream().is_some() => {
                raise!(PyValueError, "a tensor on the CPU takes no stream")
            }
            Home::Cuda(_) if !matches!(request.cuda_stream()?, Omitted | LegacyDefault | NoSync) => {
                py.detach(|| self.tensor.memory.device().synchronize()).or_raise()
            }
            _ => Ok(()),
        }
    }

    fn export_legacy(&self, _: Python<'_>) -> PyResult<Managed<DLManagedTensor>> {
        self.export()
    }

    fn export_versioned(&self, _: Python<'_>) -> PyResult<Managed<DLManagedTensorVersioned>> {
        self.export()
    }
}

#[pymethods]
impl Tensor {
    /// The extent of each axis.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.memory.shape())
    }

    /// The name of its dtype, as NumPy spells it.
    #[getter]
    fn dtype(&self) -> String {
        dtype_name(self.memory.dtype())
    }

    /// The name of its device.
    #[getter(device)]
    fn device_name(&self) -> String {
        self.memory.device().to_string()
    }

    /// Waits for its device, and copies it to a new NumPy array.
    fn numpy<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let bytes = self.to_bytes(py)?;
        let dtype = ndarray::descr_of(py, self.memory.dtype())?;
        numpy::PyArray1::from_vec(py, bytes)
            .call_method1("view", (dtype,))?
            .call_method1("reshape", (self.shape(py)?,))
    }

    #[pyo3(signature = (dtype = None, copy = None))]
    fn __array__<'py>(
        &self,
        py: Python<'py>,
        dtype: Option<Bound<'py, PyAny>>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyAny>> {
        if copy == Some(false) {
            raise!(
                PyValueError,
                "converting a rooflight.Tensor copies it; on the CPU, numpy.from_dlpack does not"
            );
        }
        py.import("numpy")?.call_method1("asarray", (self.numpy(py)?, dtype))
    }

    #[pyo3(signature = (*, stream = None, max_version = None, dl_device = None, copy = None))]
    fn __dlpack__(
        &self,
        py: Python<'_>,
        stream: Option<Bound<'_, PyAny>>,
        max_version: Option<(u32, u32)>,
        dl_device: Option<(u32, i32)>,
        copy: Option<bool>,
    ) -> PyResult<Py<PyAny>> {
        let to_host =
            dl_device == Some(DLDevice::CPU.into()) && self.home != Home::Cpu && copy != Some(false);
        let home = if to_host { Home::Cpu } else { self.home };
        encode_home(home)?;
        let copied = (to_host || copy == Some(true)).then(|| self.moved_to(py, home)).transpose()?;
        let request =
            ExportRequest::parse(stream.as_ref(), max_version, dl_device, copy.filter(|copy| !copy))?;
        export_dlpack(
            &Export { tensor: copied.as_ref().unwrap_or(self), copied: copied.is_some() },
            py,
            request,
        )
    }

    fn __dlpack_device__(&self) -> PyResult<(u32, i32)> {
        encode_home(self.home).map(Into::into)
    }

    fn __richcmp__<'py>(
        slf: &Bound<'py, Self>,
        other: &Bound<'py, PyAny>,
        op: CompareOp,
    ) -> PyResult<Bound<'py, PyAny>> {
        let py = slf.py();
        let is_operand = !other.is_exact_instance_of::<Value>()
            && (is_list(other) || is_array(other)? || Number::of(other)?.is_some());
        // The public function is the one that tracers see.
        if is_operand {
            py.import("rooflight")?.call_method1(comparison_name(op), (slf, other))
        } else {
            Ok(py.NotImplemented().into_bound(py))
        }
    }

    fn __hash__(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    fn __bool__(&self) -> PyResult<bool> {
        raise!(PyTypeError, "a rooflight.Tensor has no truth value; read it with .numpy() first")
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        let (shape, dtype, device) = (self.shape(py)?, self.dtype(), self.device_name());
        Ok(format!("rooflight.Tensor(shape={shape}, dtype='{dtype}', device='{device}')"))
    }
}

/// A `Tensor` with the values of `x`, on `device` or else where `x` is. It is a copy unless `x` is already that.
///
/// >>> rl.asarray(np.arange(3), device="cpu").numpy()
/// array([0, 1, 2])
#[pyfunction]
#[pyo3(signature = (x, *, device = None))]
pub fn asarray<'py>(
    x: &Bound<'py, PyAny>,
    device: Option<&Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, Tensor>> {
    let py = x.py();
    let tensor = match x.cast::<Tensor>() {
        Ok(tensor) => tensor.clone(),
        Err(_) => {
            let mut call = Invocation::new(py, &[Some(x)], &[])?;
            let view = call.view("x", x, None)?;
            Bound::new(
                py,
                call.fill_tensor(view.dtype(), view.shape(), |device: &Device, out| {
                    Cast::to(view.dtype()).run_into(device, view, out)
                })?,
            )?
        }
    };
    match device.map(Home::named).transpose()? {
        Some(home) if home != tensor.get().home => Bound::new(py, tensor.get().moved_to(py, home)?),
        _ => Ok(tensor),
    }
}
