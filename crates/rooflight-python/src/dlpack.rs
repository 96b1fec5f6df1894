//! Arrays of other libraries, through DLPack.

use dlpark::ffi::{DLDataType, DLDataTypeCode, DLDevice, DLDeviceType};
use dlpark::python::consumer::stream;
use dlpark::python::{DlpackStream, ImportRequest, ImportedDlpack, StreamArg, dlpack_device};
use dlpark::{DlpackFlags, TensorRef};
use pyo3::exceptions::{PyBufferError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::IntoPyDict;
use rooflight::{DType, Layout, MAX_RANK};

use crate::array::{Array, EXPECTED_DTYPES};
use crate::devices::{DEFAULT_STREAM, Home};
use crate::errors::{OrRaise, raise};

pub fn buffer_error(error: impl ToString) -> PyErr {
    PyBufferError::new_err(error.to_string())
}

#[inline(always)]
pub fn encode_dtype(dtype: DType) -> DLDataType {
    let code = match dtype {
        DType::Bool => DLDataTypeCode::BOOL,
        DType::BF16 => DLDataTypeCode::BFLOAT,
        DType::F8E4M3 => DLDataTypeCode::FLOAT8_E4M3FN,
        DType::F8E5M2 => DLDataTypeCode::FLOAT8_E5M2,
        _ if dtype.is_float() => DLDataTypeCode::FLOAT,
        _ if dtype.is_signed() => DLDataTypeCode::INT,
        _ => DLDataTypeCode::UINT,
    };
    DLDataType::scalar(code, 8 * dtype.size() as u8)
}

pub fn encode_home(home: Home) -> PyResult<DLDevice> {
    match home {
        Home::Cpu => Ok(DLDevice::CPU),
        Home::Cuda(ordinal) => Ok(DLDevice::cuda(ordinal as i32)),
        Home::Wgpu(ordinal) => Err(buffer_error(format_args!(
            "a tensor on wgpu:{ordinal} cannot be shared with another library; copy it with .numpy()"
        ))),
    }
}

pub fn decode_home(device: DLDevice) -> PyResult<Home> {
    match device.device_type {
        DLDeviceType::CPU | DLDeviceType::CUDAHOST => Ok(Home::Cpu),
        DLDeviceType::CUDA | DLDeviceType::CUDAMANAGED => Ok(Home::Cuda(device.device_id as usize)),
        DLDeviceType(other) => {
            raise!(PyValueError, "an array is on DLPack device type {other}, expected the CPU or CUDA")
        }
    }
}

pub fn home(producer: &Bound<'_, PyAny>) -> PyResult<Home> {
    decode_home(dlpack_device(producer.as_borrowed())?)
}

struct CudaStream(usize);

// SAFETY: the streams that calls run on never end.
unsafe impl DlpackStream for CudaStream {
    fn as_python_arg(&self, _: Python<'_>, _: DLDevice) -> PyResult<StreamArg> {
        Ok(stream::cuda(std::ptr::with_exposed_provenance_mut(self.0)))
    }
}

/// Borrows a producer's memory until the second result is dropped. On a GPU, the producer makes it ready for `stream`.
pub fn import(name: &str, producer: &Bound<'_, PyAny>, stream: usize) -> PyResult<(Array, ImportedDlpack)> {
    let request = ImportRequest::new(producer.as_borrowed())?;
    let stream = (decode_home(request.device()?)? != Home::Cpu).then_some(CudaStream(stream));
    let lease = match request.import(stream.as_ref().map(|stream| stream as &dyn DlpackStream), None) {
        Err(error) if error.is_instance_of::<PyTypeError>(producer.py()) => {
            import_unversioned(producer, stream)?
        }
        lease => lease?,
    };
    // The first version of DLPack cannot say that an array is writable, and JAX's are not.
    let writable = matches!(lease, ImportedDlpack::Versioned(_))
        && !lease.flags().intersects(DlpackFlags::READ_ONLY | DlpackFlags::IS_COPIED);
    Ok((describe(name, &lease.validate().map_err(buffer_error)?, writable)?, lease))
}

/// A producer from before DLPack 1.0 takes no `max_version`, and the protocol says to ask it again without.
fn import_unversioned(producer: &Bound<'_, PyAny>, stream: Option<CudaStream>) -> PyResult<ImportedDlpack> {
    // PyTorch calls the default stream 0, which the protocol forbids.
    let stream = stream.map(|CudaStream(stream)| ("stream", stream.max(DEFAULT_STREAM)));
    let capsule = producer.call_method("__dlpack__", (), Some(&stream.into_py_dict(producer.py())?))?;
    import_capsule(&capsule)
}

pub fn import_capsule(capsule: &Bound<'_, PyAny>) -> PyResult<ImportedDlpack> {
    ImportRequest::new(capsule.as_borrowed())?.import(None, None)
}

#[inline(always)]
pub fn describe(name: &str, header: &TensorRef<'_>, writable: bool) -> PyResult<Array> {
    let (home, dtype) = (decode_home(header.device())?, decode_dtype(name, header.dtype())?);
    Ok(Array { home, address: address(header), dtype, layout: layout(header)?, writable })
}

#[inline(always)]
fn decode_dtype(name: &str, found: DLDataType) -> PyResult<DType> {
    // Floats are the usual case, and come last.
    let Some(&dtype) = DType::ALL.iter().rfind(|&&dtype| encode_dtype(dtype).matches(found)) else {
        if found.lanes != 1 {
            raise!(PyTypeError, "{name} has elements of {} lanes, expected single numbers", found.lanes);
        }
        raise!(
            PyTypeError,
            "{name} has DLPack type code {} of {} bits, expected {EXPECTED_DTYPES}",
            found.code.0,
            found.bits
        );
    };
    Ok(dtype)
}

#[inline(always)]
fn layout(header: &TensorRef<'_>) -> PyResult<Layout> {
    let given = header.strides_or_compact().map_err(buffer_error)?;
    // One axis past the limit is enough for `Layout` to refuse them.
    let (mut shape, mut strides) = ([0; MAX_RANK + 1], [0; MAX_RANK + 1]);
    let rank = given.len().min(MAX_RANK + 1);
    for axis in 0..rank {
        (shape[axis], strides[axis]) = (header.shape()[axis] as usize, given[axis] as isize);
    }
    Layout::strided(&shape[..rank], &strides[..rank]).or_raise()
}

pub fn address(header: &TensorRef<'_>) -> usize {
    header.data_ptr().expose_provenance() + header.byte_offset() as usize
}
