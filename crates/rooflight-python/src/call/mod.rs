//! One call from Python: it borrows the arguments' memory, picks the device and stream, and finds the result a home.

use dlpark::python::ImportedDlpack;
use numpy::{PyUntypedArray, PyUntypedArrayMethods};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyFloat, PyInt, PyList, PyTuple};
use rooflight::{Cast, DType, Device, Layout, Operand, View, ViewMut};

use crate::array::Array;
use crate::devices::{DEFAULT_STREAM, Home};
use crate::errors::{OrRaise, raise};
use crate::tensor::Tensor;
use crate::torch::Torch;
use crate::{dlpack, ndarray, threads};

pub type Object<'py> = Bound<'py, PyAny>;

/// The kinds of argument. The last among a call's decides its device and the kind of its result.
#[derive(Clone, Copy)]
enum Kind {
    /// Lists and numbers too.
    NumPy,
    Tensor,
    Foreign,
    Torch(&'static Torch),
}

impl Kind {
    #[inline]
    fn of(object: &Object<'_>) -> PyResult<Self> {
        Ok(if ndarray::plain(object).is_some() {
            Self::NumPy
        } else if let Some(torch) = Torch::owning(object)? {
            Self::Torch(torch)
        } else if object.is_instance_of::<PyFloat>()
            || object.is_instance_of::<PyInt>()
            || object.is_instance_of::<PyUntypedArray>()
        {
            Self::NumPy
        } else if object.is_instance_of::<Tensor>() {
            Self::Tensor
        } else if object.hasattr(intern!(object.py(), "__dlpack__"))? {
            Self::Foreign
        } else {
            Self::NumPy
        })
    }

    fn rank(self) -> u8 {
        match self {
            Self::NumPy => 0,
            Self::Tensor => 1,
            Self::Foreign => 2,
            Self::Torch(_) => 3,
        }
    }
}

/// The caller's `out`, and how the inputs so far lie on it.
struct Output<'a, 'py> {
    object: &'a Object<'py>,
    array: Array,
    /// An input is the same memory, element for element.
    aliased: bool,
    /// An input shares memory with it in some other way.
    overlapped: bool,
}

pub struct Call<'a, 'py> {
    py: Python<'py>,
    leader: Option<(Kind, &'a Object<'py>)>,
    home: Home,
    stream: usize,
    device: Device,
    out: Option<Box<Output<'a, 'py>>>,
    /// The dtype of the latest input, and the elements in the largest.
    latest: Option<DType>,
    largest: usize,
    /// These keep alive the memory that the caller's own references do not.
    copies: Vec<Object<'py>>,
    leases: Vec<ImportedDlpack>,
}

impl<'a, 'py> Call<'a, 'py> {
    /// For these arguments, some of which may be absent.
    pub fn new(
        py: Python<'py>,
        inputs: &[Option<&'a Object<'py>>],
        out: Option<&'a Object<'py>>,
    ) -> PyResult<Self> {
        let mut leader: Option<(Kind, &Object<'py>)> = None;
        for &object in inputs.iter().chain([&out]).flatten() {
            let kind = Kind::of(object)?;
            if leader.is_none_or(|(best, _)| kind.rank() > best.rank()) {
                leader = Some((kind, object));
            }
        }
        let (home, stream) = match leader {
            Some((Kind::Torch(torch), tensor)) => match torch.home(tensor)? {
                Home::Cuda(ordinal) => (Home::Cuda(ordinal), torch.current_stream(py, ordinal)?),
                home => (home, DEFAULT_STREAM),
            },
            Some((Kind::Tensor, tensor)) => (tensor.cast::<Tensor>()?.get().home, DEFAULT_STREAM),
            Some((Kind::Foreign, producer)) => (dlpack::home(producer)?, DEFAULT_STREAM),
            _ => (Home::Cpu, DEFAULT_STREAM),
        };
        let mut call = Self { leader, ..Self::on(py, home, stream)? };
        if let Some(out) = out {
            call.write_to(out)?;
        }
        Ok(call)
    }

    /// With no arguments yet.
    pub fn on(py: Python<'py>, home: Home, stream: usize) -> PyResult<Self> {
        let (device, copies, leases) = (home.device(py, stream)?, Vec::new(), Vec::new());
        Ok(Self {
            py,
            leader: None,
            home,
            stream,
            device,
            out: None,
            latest: None,
            largest: 0,
            copies,
            leases,
        })
    }

    /// The memory of the caller's `out`.
    pub fn out(&self) -> Option<&Array> {
        self.out.as_ref().map(|out| &out.array)
    }

    fn write_to(&mut self, object: &'a Object<'py>) -> PyResult<()> {
        let array = self.borrow("out", object, None)?;
        if !self.copies.is_empty() {
            raise!(
                PyTypeError,
                "out must be an aligned array in native byte order, got {}",
                object.get_type().name()?
            );
        }
        if !array.writable {
            raise!(PyValueError, "out is read-only");
        }
        self.out = Some(Box::new(Output { object, array, aliased: false, overlapped: false }));
        Ok(())
    }

    /// Lets the inputs so far be overwritten by the result.
    pub fn allow_in_place(&mut self) {
        if let Some(out) = &mut self.out {
            out.aliased = false;
        }
    }

    fn borrow(&mut self, name: &str, object: &Object<'py>, float: Option<DType>) -> PyResult<Array> {
        let copy = match Kind::of(object)? {
            Kind::NumPy => {
                if let Some(array) = ndarray::plain(object).or_else(|| object.cast().ok())
                    && let Some(dtype) = ndarray::usable_dtype(name, array)?
                {
                    return ndarray::describe(array, dtype);
                }
                ndarray::convert(object, float)?
            }
            Kind::Torch(torch) => match torch.describe(name, object)? {
                Some(array) => return Ok(array),
                None => object.call_method0("resolve_neg")?,
            },
            Kind::Tensor if self.stream == DEFAULT_STREAM => {
                return Ok(object.cast::<Tensor>()?.get().array());
            }
            Kind::Tensor | Kind::Foreign => {
                let (array, lease) = dlpack::import(name, object, self.stream)?;
                self.leases.push(lease);
                return Ok(array);
            }
        };
        self.copies.push(copy.clone());
        self.borrow(name, &copy, None)
    }

    /// An input. If it is a list or a number, it takes the dtype `float`.
    ///
    /// The view is valid while the call and the object live, which the functions in `ops` see to.
    pub fn view(
        &mut self,
        name: &str,
        object: &Object<'py>,
        float: Option<DType>,
    ) -> PyResult<View<'static>> {
        // The usual argument takes the shortest way, since each move of a layout is a call of `memcpy`.
        if self.out.is_none()
            && self.home == Home::Cpu
            && let Some(array) = ndarray::plain(object)
            && let Some(dtype) = ndarray::usable_dtype(name, array)?
        {
            (self.latest, self.largest) = (Some(dtype), self.largest.max(array.len()));
            let first = std::ptr::with_exposed_provenance(ndarray::address_and_flags(array).0);
            return ndarray::layout(array, dtype)
                // SAFETY: as below.
                .and_then(|layout| unsafe { View::from_ptr(&self.device, first, dtype, layout) })
                .or_raise();
        }
        let array = self.borrow(name, object, float)?;
        if let Some(out) = self.out.as_mut().filter(|out| array.may_overlap(&out.array)) {
            *(if array.coincides(&out.array) { &mut out.aliased } else { &mut out.overlapped }) = true;
        }
        let Array { home, address, dtype, layout, .. } = array;
        (self.latest, self.largest) = (Some(dtype), self.largest.max(layout.len()));
        let device = if home == self.home { &self.device } else { &home.device(self.py, DEFAULT_STREAM)? };
        // SAFETY: the object owns this memory. As with NumPy's own functions, other threads must leave it alone.
        unsafe { View::from_ptr(device, std::ptr::with_exposed_provenance(address), dtype, layout) }
            .or_raise()
    }

    /// An input of floats, which a list of integers may stand for.
    #[inline(always)]
    pub fn floats(&mut self, name: &str, object: &Object<'py>) -> PyResult<View<'static>> {
        self.view(name, object, Some(DType::F64))
    }

    #[inline(always)]
    pub fn optional(&mut self, name: &str, object: Option<&Object<'py>>) -> PyResult<Option<View<'static>>> {
        object.map(|object| self.view(name, object, None)).transpose()
    }

    /// An input or a scalar. A list takes the float dtype of the input before it.
    #[inline(always)]
    pub fn operand(&mut self, name: &str, object: &Object<'py>) -> PyResult<Operand<'static>> {
        if ndarray::plain(object).is_none()
            && Torch::owning(object)?.is_none()
            && let Some(scalar) = scalar(object)?
        {
            return Ok(scalar);
        }
        self.view(name, object, self.latest.filter(|dtype| dtype.is_float())).map(Operand::from)
    }

    /// Two operands that must agree, of which either may be a list.
    #[inline(always)]
    pub fn pair(&mut self, a: &Object<'py>, b: &Object<'py>) -> PyResult<[Operand<'static>; 2]> {
        if a.is_instance_of::<PyList>() || a.is_instance_of::<PyTuple>() {
            let b = self.operand("b", b)?;
            return Ok([self.operand("a", a)?, b]);
        }
        Ok([self.operand("a", a)?, self.operand("b", b)?])
    }

    /// Runs `work` into `out`, or else into a new array of the dtype and layout that `result_of` gives.
    #[inline(always)]
    pub fn finish(
        &self,
        result_of: impl FnOnce(&Device) -> rooflight::Result<(DType, Layout)>,
        work: impl FnOnce(&Device, ViewMut<'_>) -> rooflight::Result<()> + Send,
    ) -> PyResult<Object<'py>> {
        if let Some(out) = &self.out {
            return self.fill_given(out, work).map(|()| out.object.clone());
        }
        let (py, home, (dtype, layout)) = (self.py, self.home, result_of(&self.device).or_raise()?);
        let (result, address) = match self.leader {
            Some((Kind::Torch(torch), _)) => torch.empty(py, home, dtype, &layout)?,
            Some((Kind::NumPy, _)) => ndarray::empty(py, dtype, layout.shape())?,
            None if home == Home::Cpu => ndarray::empty(py, dtype, layout.shape())?,
            leader => {
                let tensor = Bound::new(py, self.fill_tensor(dtype, layout.shape(), work)?)?.into_any();
                let Some((Kind::Foreign, like)) = leader else { return Ok(tensor) };
                return py.import("rooflight._convert")?.call_method1("to_kind_of", (tensor, like));
            }
        };
        self.write(&Array { home, address, dtype, layout, writable: true }, work).map(|()| result)
    }

    pub fn fill_tensor(
        &self,
        dtype: DType,
        shape: &[usize],
        work: impl FnOnce(&Device, ViewMut<'_>) -> rooflight::Result<()> + Send,
    ) -> PyResult<Tensor> {
        let owner = self.home.device(self.py, DEFAULT_STREAM)?;
        // SAFETY: `work` fills it, or fails and it is dropped.
        let tensor =
            Tensor::new(self.home, unsafe { rooflight::Tensor::uninit(&owner, dtype, shape) }.or_raise()?);
        // A tensor lives on the default stream, which another is not in order with.
        let settle = |device: &Device| {
            if self.stream == DEFAULT_STREAM { Ok(()) } else { device.synchronize().or_raise() }
        };
        settle(&owner)?;
        self.write(&tensor.array(), work)?;
        settle(&self.device).map(|()| tensor)
    }

    fn fill_given(
        &self,
        given: &Output<'_, 'py>,
        work: impl FnOnce(&Device, ViewMut<'_>) -> rooflight::Result<()> + Send,
    ) -> PyResult<()> {
        let staged = given.aliased || given.overlapped;
        self.write(&given.array, |device, out| {
            if !staged {
                return work(device, out);
            }
            // SAFETY: `work` fills it, or fails and it is dropped.
            let mut apart = unsafe { rooflight::Tensor::uninit(device, out.dtype(), out.shape())? };
            work(device, apart.view_mut())?;
            Cast::to(out.dtype()).run_into(device, &apart, out)
        })?;
        Torch::owning(given.object)?.map_or(Ok(()), |torch| torch.mark_written(given.object))
    }

    #[inline(always)]
    fn write(
        &self,
        out: &Array,
        work: impl FnOnce(&Device, ViewMut<'_>) -> rooflight::Result<()> + Send,
    ) -> PyResult<()> {
        let device = &self.device;
        let holder =
            if out.home == self.home { device } else { &out.home.device(self.py, DEFAULT_STREAM)? };
        let address = std::ptr::with_exposed_provenance_mut(out.address);
        // SAFETY: as in `view`. An input overlaps it only element for element, or is done with before it is written.
        let view = unsafe { ViewMut::from_ptr(holder, address, out.dtype, out.layout) }.or_raise()?;
        // DLPack has no way to hand memory back in stream order, and its owner may reuse it at once.
        let wait = !self.leases.is_empty();
        let run = || work(device, view).and_then(|()| if wait { device.synchronize() } else { Ok(()) });
        threads::run(self.py, device, self.largest.max(out.layout.len()), run)?.or_raise()
    }
}

/// A number of Python's or NumPy's.
fn scalar(object: &Object<'_>) -> PyResult<Option<Operand<'static>>> {
    Ok(Some(if let Ok(value) = object.cast::<PyFloat>() {
        value.value().into()
    } else if let Ok(value) = object.cast::<PyBool>() {
        value.is_true().into()
    } else if object.is_instance_of::<PyInt>() {
        let integer = object
            .extract::<i64>()
            .map(Operand::from)
            .or_else(|_| object.extract::<u64>().map(Operand::from));
        integer.or_else(|_| object.extract::<f64>().map(Operand::from))?
    } else if ndarray::is_scalar(object)? {
        let item = object.call_method0("item")?;
        return if ndarray::is_scalar(&item)? { Ok(None) } else { scalar(&item) };
    } else {
        return Ok(None);
    }))
}
