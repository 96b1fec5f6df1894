//! `rooflight.Tensor`: memory that the library owns.

use std::sync::Arc;

use dlpark::ffi::{DLDevice, DLManagedTensor, DLManagedTensorVersioned};
use dlpark::metadata::Dynamic;
use dlpark::python::{CudaStreamRequest, DlpackExporter, ExportRequest};
use dlpark::{DlpackFlags, Managed, ManagedTensorBase};
use pyo3::prelude::*;
use rooflight::{Cast, View};

use crate::array::Array;
use crate::devices::{DEFAULT_STREAM, Home};
use crate::dlpack::{buffer_error, encode_dtype, encode_home};
use crate::errors::{OrRaise, raise};
use crate::threads;

/// An array on any device, with Python's operators, NumPy's basic indexing and its usual methods. Unless that
/// device is wgpu, other libraries take it without a copy, through their ``from_dlpack``. Make one with `asarray`.
///
/// - Operators are elementwise, and ``+=`` and its like work in place. Nothing is promoted but a bool mask.
/// - Integers, slices, None and ``...`` as an index give a view, which keeps the memory alive. One array of integers
///   is a `take`. An assignment casts and broadcasts.
/// - Reductions give a `Tensor`, which has no axes for a single value.
/// - ``numpy()``, ``item()``, ``print``, ``float``, ``int`` and ``bool`` wait for the device.
///
/// >>> t = rl.asarray([[1.0, 2.0], [3.0, 4.0]])
/// >>> t.shape, t.dtype, t.device
/// ((2, 2), 'float64', 'cpu')
/// >>> t[0] *= 10
/// >>> (t.T[::-1] + 1).numpy()
/// array([[21.,  5.],
///        [11.,  4.]])
#[pyclass(frozen, module = "rooflight")]
pub struct Tensor {
    pub home: Home,
    /// Shared with its other views, and with the DLPack capsules that have been given out.
    pub memory: Arc<rooflight::Tensor>,
    /// Its elements, which lie in that memory.
    elements: Array,
}

fn array_of(home: Home, view: View<'_>) -> Array {
    let address = view.as_ptr().expose_provenance();
    Array { home, address, dtype: view.dtype(), layout: *view.layout(), writable: true }
}

impl Tensor {
    pub fn new(home: Home, memory: rooflight::Tensor) -> Self {
        Self { home, elements: array_of(home, memory.view()), memory: Arc::new(memory) }
    }

    pub fn array(&self) -> Array {
        self.elements
    }

    pub fn device(&self) -> &rooflight::Device {
        self.memory.device()
    }

    pub fn view(&self) -> View<'_> {
        let Array { address, dtype, layout, .. } = self.elements;
        // SAFETY: they were a view of the memory. As with NumPy's arrays, other threads must not write meanwhile.
        unsafe { View::from_ptr(self.device(), std::ptr::with_exposed_provenance(address), dtype, layout) }
            .expect("they were a view before")
    }

    /// The view that `select` makes of it, which keeps the memory alive.
    pub fn part(&self, select: impl FnOnce(View<'_>) -> rooflight::Result<View<'_>>) -> PyResult<Self> {
        let elements = array_of(self.home, select(self.view()).or_raise()?);
        Ok(Self { home: self.home, memory: self.memory.clone(), elements })
    }

    /// Its elements in row-major order.
    pub fn to_bytes(&self, py: Python<'_>) -> PyResult<Vec<u8>> {
        let (view, device) = (self.view(), &self.home.device(py, DEFAULT_STREAM)?);
        let is_whole =
            view.layout().is_contiguous() && view.layout().len() == self.memory.view().layout().len();
        let read = || match is_whole {
            true => self.memory.to_bytes(),
            false => Cast::to(view.dtype()).run(device, view)?.to_bytes(),
        };
        threads::run(py, device, view.layout().len(), read)?.or_raise()
    }

    pub fn moved_to(&self, py: Python<'_>, home: Home) -> PyResult<Self> {
        let (view, device, bytes) = (self.view(), home.device(py, DEFAULT_STREAM)?, self.to_bytes(py)?);
        let moved = py.detach(|| rooflight::Tensor::from_bytes(&device, &bytes, view.dtype(), view.shape()));
        Ok(Self::new(home, moved.or_raise()?))
    }
}

/// A tensor on its way to another library.
pub struct Export<'a> {
    pub tensor: &'a Tensor,
    /// Whether it was made for that library alone.
    pub copied: bool,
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
                py.detach(|| self.tensor.device().synchronize()).or_raise()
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
