//! NumPy arrays.

use std::ffi::c_int;
use std::ptr::null_mut;

use arrayvec::ArrayVec;
use numpy::{PY_ARRAY_API, PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods, npyffi};
use pyo3::PyTypeInfo;
use pyo3::ffi::PyTypeObject;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyType;
use rooflight::{DType, Layout, MAX_RANK};

use crate::array::{Array, EXPECTED_DTYPES, dtype_name};
use crate::devices::Home;
use crate::errors::{OrRaise, raise};

fn class(py: Python<'_>) -> *mut PyTypeObject {
    static CLASS: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    CLASS.get_or_init(py, || PyUntypedArray::type_object(py).unbind()).as_ptr().cast()
}

/// The object, if it is an array and of no subclass. This is the usual argument, and the quickest to recognise.
#[inline]
pub fn plain<'a, 'py>(object: &'a Bound<'py, PyAny>) -> Option<&'a Bound<'py, PyUntypedArray>> {
    // SAFETY: its class is NumPy's array.
    (object.get_type_ptr() == class(object.py())).then(|| unsafe { object.cast_unchecked() })
}

/// `None` for an array that is byte-swapped or unaligned, which kernels cannot use where it lies.
pub fn usable_dtype(name: &str, array: &Bound<'_, PyUntypedArray>) -> PyResult<Option<DType>> {
    if plain(array).is_none() && array.hasattr("mask")? {
        raise!(
            PyTypeError,
            "{name} is a masked array, whose mask would be ignored; pass its filled() instead"
        );
    }
    let descr = array.dtype();
    let Some(dtype) = dtype_of(&descr)? else {
        raise!(PyTypeError, "{name} has dtype {descr}, expected {EXPECTED_DTYPES}");
    };
    let (address, _) = address_and_flags(array);
    let offsets = array.strides().iter().fold(address, |bits, stride| bits | stride.unsigned_abs());
    let aligned = offsets.trailing_zeros() >= dtype.size().trailing_zeros();
    Ok((aligned && descr.is_native_byteorder() != Some(false)).then_some(dtype))
}

/// An array whose `usable_dtype` this is.
#[inline(always)]
pub fn describe(array: &Bound<'_, PyUntypedArray>, dtype: DType) -> PyResult<Array> {
    let (address, flags) = address_and_flags(array);
    let layout = layout(array, dtype).or_raise()?;
    Ok(Array { home: Home::Cpu, address, dtype, layout, writable: flags & npyffi::NPY_ARRAY_WRITEABLE != 0 })
}

#[inline(always)]
fn layout(array: &Bound<'_, PyUntypedArray>, dtype: DType) -> rooflight::Result<Layout> {
    let mut strides = ArrayVec::<_, MAX_RANK>::new();
    strides.extend(array.strides().iter().take(MAX_RANK).map(|bytes| bytes >> dtype.size().trailing_zeros()));
    Layout::strided(array.shape(), &strides)
}

pub fn dtype_of(descr: &Bound<'_, PyArrayDescr>) -> PyResult<Option<DType>> {
    Ok(Some(match (descr.kind(), descr.itemsize()) {
        (b'b', 1) => DType::Bool,
        (b'u', 1) => DType::U8,
        (b'u', 2) => DType::U16,
        (b'u', 4) => DType::U32,
        (b'u', 8) => DType::U64,
        (b'i', 1) => DType::I8,
        (b'i', 2) => DType::I16,
        (b'i', 4) => DType::I32,
        (b'i', 8) => DType::I64,
        (b'f', 2) => DType::F16,
        (b'f', 4) => DType::F32,
        (b'f', 8) => DType::F64,
        (_, 2) if descr.typeobj().name()? == "bfloat16" => DType::BF16,
        (_, 1) if descr.typeobj().name()? == "float8_e4m3fn" => DType::F8E4M3,
        (_, 1) if descr.typeobj().name()? == "float8_e5m2" => DType::F8E5M2,
        _ => return Ok(None),
    }))
}

pub fn descr_of(py: Python<'_>, dtype: DType) -> PyResult<&Py<PyAny>> {
    static DESCRS: [PyOnceLock<Py<PyAny>>; DType::ALL.len()] =
        [const { PyOnceLock::new() }; DType::ALL.len()];
    DESCRS[dtype as usize].get_or_try_init(py, || {
        if (dtype == DType::BF16 || dtype.is_fp8()) && py.import("ml_dtypes").is_err() {
            raise!(
                PyTypeError,
                "NumPy has no {} of its own; run `pip install ml_dtypes`, or ask for another dtype",
                dtype_name(dtype)
            );
        }
        Ok(PyArrayDescr::new(py, dtype_name(dtype))?.into_any().unbind())
    })
}

/// A row-major array, and its address.
pub fn empty<'py>(py: Python<'py>, dtype: DType, layout: &Layout) -> PyResult<(Bound<'py, PyAny>, usize)> {
    let descr = descr_of(py, dtype)?.clone_ref(py).into_ptr().cast();
    let (rank, extents) = (layout.rank() as c_int, layout.shape().as_ptr().cast_mut().cast());
    let mut permuted: Option<ArrayVec<_, MAX_RANK>> = (!layout.is_contiguous())
        .then(|| layout.strides().iter().map(|stride| stride * dtype.size() as isize).collect());
    // SAFETY: NumPy takes over the reference to the dtype. It only reads the extents, which a layout keeps in range,
    // and the strides, which leave no gaps.
    let array = unsafe {
        let array = PY_ARRAY_API.PyArray_NewFromDescr(
            py,
            class(py),
            descr,
            rank,
            extents,
            permuted.as_mut().map_or(null_mut(), |strides| strides.as_mut_ptr()),
            null_mut(),
            0,
            null_mut(),
        );
        Bound::from_owned_ptr_or_err(py, array)?.cast_into_unchecked()
    };
    let (address, _) = address_and_flags(&array);
    Ok((array.into_any(), address))
}

pub fn address_and_flags(array: &Bound<'_, PyUntypedArray>) -> (usize, c_int) {
    // SAFETY: the object is an array, and the GIL is held.
    let fields = unsafe { &(*array.as_array_ptr()).fields };
    (fields.data.expose_provenance(), fields.flags)
}

/// Whether that changed it.
pub fn set_writable(array: &Bound<'_, PyUntypedArray>, writable: bool) -> bool {
    let changes = (address_and_flags(array).1 & npyffi::NPY_ARRAY_WRITEABLE != 0) != writable;
    if changes {
        // SAFETY: the object is an array, and the GIL is held. NumPy's `PyArray_CLEARFLAGS` does no more than this.
        unsafe { (*array.as_array_ptr()).fields.flags ^= npyffi::NPY_ARRAY_WRITEABLE };
    }
    changes
}

pub fn is_scalar(object: &Bound<'_, PyAny>) -> PyResult<bool> {
    static GENERIC: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    object.get_type().is_subclass(GENERIC.import(object.py(), "numpy", "generic")?)
}

/// An aligned array in native byte order, from an array that is not, or from a list or a number. The last two have
/// no dtype of their own, so they take `float` if it is given.
pub fn convert<'py>(object: &Bound<'py, PyAny>, float: Option<DType>) -> PyResult<Bound<'py, PyAny>> {
    let py = object.py();
    let float = float.map(|dtype| descr_of(py, dtype)).transpose()?;
    py.import("rooflight._convert")?.call_method1("to_numpy", (object, float))
}
