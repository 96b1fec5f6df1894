//! What Python can ask of a `rooflight.Tensor`. `python/rooflight/_tensor.py` builds the rest on this.

use dlpark::ffi::DLDevice;
use dlpark::python::{ExportRequest, export_dlpack};
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use rooflight::{Cast, Device, Fill};

use crate::array::dtype_name;
use crate::call::{Invocation, Object};
use crate::devices::Home;
use crate::dlpack::encode_home;
use crate::errors::{OrRaise, raise};
use crate::index::Selection;
use crate::ndarray;
use crate::number::number_of;
use crate::tensor::{Export, Tensor};

#[pymethods]
impl Tensor {
    /// The extent of each axis.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.view().shape())
    }

    /// The name of its dtype, as NumPy spells it.
    #[getter]
    fn dtype(&self) -> String {
        dtype_name(self.view().dtype())
    }

    /// The name of its device.
    #[getter(device)]
    fn device_name(&self) -> String {
        self.device().to_string()
    }

    /// Waits for its device, and copies it to a new NumPy array.
    fn numpy<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let bytes = self.to_bytes(py)?;
        let dtype = ndarray::descr_of(py, self.view().dtype())?;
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

    fn _picked(&self, index: &Object<'_>) -> PyResult<Self> {
        let selection = Selection::of(index, self.view().shape())?;
        self.part(|view| selection.of_view(view))
    }

    fn _reshaped(&self, shape: Vec<usize>) -> PyResult<Self> {
        self.part(|view| view.reshape(&shape))
    }

    /// Unlike `copy`, it is not put off inside a fused function.
    fn _copied(slf: &Bound<'_, Self>) -> PyResult<Self> {
        copy_of(slf.as_any())
    }

    fn _permuted(&self, axes: Vec<isize>) -> PyResult<Self> {
        self.part(|view| view.permute(&axes))
    }

    /// Sets its elements to a number, or to an array's, which is cast and broadcast.
    fn _assign(slf: &Bound<'_, Self>, values: &Object<'_>) -> PyResult<()> {
        let (outs, own) = ([Some(slf.clone().into_any())], slf.get().view());
        let mut call = Invocation::new(slf.py(), &[Some(values)], &outs)?;
        if let Some(number) = number_of(values)? {
            let fill = Fill::new(number);
            return call
                .finish(|_, _| Ok(()), |device, outs| fill.run_into(device, outs[0].view_mut()))
                .map(drop);
        }
        let float = Some(own.dtype()).filter(|dtype| dtype.is_float());
        let values = call.view("the value", values, float)?.broadcast_to(own.shape()).or_raise()?;
        let cast = Cast::to(own.dtype());
        call.finish(|_, _| Ok(()), |device, outs| cast.run_into(device, values, outs[0].view_mut())).map(drop)
    }

    fn __str__(&self, py: Python<'_>) -> PyResult<String> {
        self.moved_to(py, Home::Cpu)?.memory.preview().or_raise()
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        let (shape, dtype, device) = (self.shape(py)?, self.dtype(), self.device_name());
        Ok(format!("rooflight.Tensor(shape={shape}, dtype='{dtype}', device='{device}')"))
    }
}

fn copy_of(x: &Object<'_>) -> PyResult<Tensor> {
    let mut call = Invocation::new(x.py(), &[Some(x)], &[])?;
    let view = call.view("x", x, None)?;
    call.fill_tensor(view.dtype(), view.shape(), |device: &Device, out| {
        Cast::to(view.dtype()).run_into(device, view, out)
    })
}

/// A `Tensor` with the values of ``x``, on ``device`` or else where ``x`` is. It is a copy, unless ``x`` is
/// already such a `Tensor`.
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
        Err(_) => Bound::new(py, copy_of(x)?)?,
    };
    match device.map(Home::named).transpose()? {
        Some(home) if home != tensor.get().home => Bound::new(py, tensor.get().moved_to(py, home)?),
        _ => Ok(tensor),
    }
}
