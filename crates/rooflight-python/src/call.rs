//! One call from Python: it borrows the arguments' memory, picks the device and stream, and finds the result a home.

use arrayvec::ArrayVec;
use dlpark::python::ImportedDlpack;
use numpy::PyUntypedArray;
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

/// Rope's four inputs, and an output.
const MAX_ARRAYS: usize = 5;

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
    fn of(object: &Object<'_>) -> PyResult<Self> {
        let is_number = object.is_instance_of::<PyFloat>() || object.is_instance_of::<PyInt>();
        Ok(if is_number || object.is_instance_of::<PyUntypedArray>() {
            Self::NumPy
        } else if let Some(torch) = Torch::owning(object)? {
            Self::Torch(torch)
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

/// A borrowed array, and what keeps its memory alive besides the caller's own reference.
struct Loan<'py> {
    array: Array,
    copy: Option<Object<'py>>,
    lease: Option<ImportedDlpack>,
}

pub struct Call<'py> {
    py: Python<'py>,
    leader: Option<(Kind, Object<'py>)>,
    home: Home,
    stream: usize,
    device: Device,
    out: Option<Object<'py>>,
    loans: ArrayVec<Loan<'py>, MAX_ARRAYS>,
    /// How many of the first inputs may be the output itself.
    in_place: usize,
}

impl<'py> Call<'py> {
    /// For these arguments, some of which may be absent.
    pub fn new(
        py: Python<'py>,
        inputs: &[Option<&Object<'py>>],
        out: Option<&Object<'py>>,
    ) -> PyResult<Self> {
        let mut leader: Option<(Kind, &Object<'py>)> = None;
        for &object in inputs.iter().chain([&out]).flatten() {
            let kind = Kind::of(object)?;
            if leader.is_none_or(|(best, _)| kind.rank() > best.rank()) {
                leader = Some((kind, object));
            }
        }
        let home = match leader {
            Some((Kind::Torch(torch), tensor)) => torch.home(tensor)?,
            Some((Kind::Tensor | Kind::Foreign, producer)) => dlpack::home(producer)?,
            _ => Home::Cpu,
        };
        let leader = leader.map(|(kind, object)| (kind, object.clone()));
        Self::at(py, home, leader, out)
    }

    /// For an op with no inputs and no `out`.
    pub fn on(py: Python<'py>, home: Home) -> PyResult<Self> {
        Self::at(py, home, None, None)
    }

    fn at(
        py: Python<'py>,
        home: Home,
        leader: Option<(Kind, Object<'py>)>,
        out: Option<&Object<'py>>,
    ) -> PyResult<Self> {
        let stream = match (&leader, home) {
            (Some((Kind::Torch(torch), _)), Home::Cuda(ordinal)) => torch.current_stream(py, ordinal)?,
            _ => DEFAULT_STREAM,
        };
        let device = home.device(py, stream)?;
        Ok(Self { py, leader, home, stream, device, out: out.cloned(), loans: ArrayVec::new(), in_place: 0 })
    }

    pub fn home(&self) -> Home {
        self.home
    }

    /// Lets the inputs so far be overwritten by the result.
    pub fn allow_in_place(&mut self) {
        self.in_place = self.loans.len();
    }

    fn borrow(&self, name: &str, object: &Object<'py>, float: Option<DType>) -> PyResult<Loan<'py>> {
        let direct = |array| Loan { array, copy: None, lease: None };
        let copy = match Kind::of(object)? {
            Kind::NumPy => {
                match object.cast().ok().map(|array| ndarray::describe(name, array)).transpose()?.flatten() {
                    Some(array) => return Ok(direct(array)),
                    None => ndarray::convert(object, float)?,
                }
            }
            Kind::Torch(torch) => match torch.describe(name, object)? {
                Some(array) => return Ok(direct(array)),
                None => object.call_method0("resolve_neg")?,
            },
            Kind::Tensor if self.stream == DEFAULT_STREAM => {
                return Ok(direct(object.cast::<Tensor>()?.get().array()));
            }
            Kind::Tensor | Kind::Foreign => {
                let (array, lease) = dlpack::import(name, object, self.stream)?;
                return Ok(Loan { lease: Some(lease), ..direct(array) });
            }
        };
        Ok(Loan { array: self.borrow(name, &copy, None)?.array, copy: Some(copy), lease: None })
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
        let loan = self.borrow(name, object, float)?;
        let Array { home, address, dtype, layout, .. } = loan.array;
        self.loans.push(loan);
        let device = if home == self.home { &self.device } else { &home.device(self.py, DEFAULT_STREAM)? };
        // SAFETY: the object owns this memory. As with NumPy's own functions, other threads must leave it alone.
        unsafe { View::from_ptr(device, std::ptr::with_exposed_provenance(address), dtype, layout) }
            .or_raise()
    }

    /// An input of floats, which a list of integers may stand for.
    pub fn floats(&mut self, name: &str, object: &Object<'py>) -> PyResult<View<'static>> {
        self.view(name, object, Some(DType::F64))
    }

    pub fn optional(&mut self, name: &str, object: Option<&Object<'py>>) -> PyResult<Option<View<'static>>> {
        object.map(|object| self.view(name, object, None)).transpose()
    }

    /// An input or a scalar. A list takes the float dtype of the input before it.
    pub fn operand(&mut self, name: &str, object: &Object<'py>) -> PyResult<Operand<'static>> {
        if let Some(scalar) = scalar(object)? {
            return Ok(scalar);
        }
        let beside = self.loans.last().map(|loan| loan.array.dtype).filter(|dtype| dtype.is_float());
        self.view(name, object, beside).map(Operand::from)
    }

    /// Two operands that must agree, of which either may be a list.
    pub fn pair(&mut self, a: &Object<'py>, b: &Object<'py>) -> PyResult<[Operand<'static>; 2]> {
        if a.is_instance_of::<PyList>() || a.is_instance_of::<PyTuple>() {
            let b = self.operand("b", b)?;
            return Ok([self.operand("a", a)?, b]);
        }
        Ok([self.operand("a", a)?, self.operand("b", b)?])
    }

    /// Runs `work` into `out`, or else into a new array of the dtype and layout that `result_of` gives.
    pub fn finish(
        mut self,
        result_of: impl FnOnce(&Device) -> rooflight::Result<(DType, Layout)>,
        work: impl FnOnce(&Device, ViewMut<'_>) -> rooflight::Result<()> + Send,
    ) -> PyResult<Object<'py>> {
        if let Some(out) = self.out.take() {
            return self.into_given(&out, work).map(|()| out);
        }
        let (py, home, (dtype, layout)) = (self.py, self.home, result_of(&self.device).or_raise()?);
        let (result, address) = match self.leader.take() {
            Some((Kind::Torch(torch), like)) => torch.empty(&like, dtype, layout.shape())?,
            Some((Kind::NumPy, _)) => ndarray::empty(py, dtype, layout.shape())?,
            None if home == Home::Cpu => ndarray::empty(py, dtype, layout.shape())?,
            leader => {
                let tensor = Bound::new(py, self.into_tensor(dtype, layout.shape(), work)?)?.into_any();
                let Some((Kind::Foreign, like)) = leader else { return Ok(tensor) };
                return py.import("rooflight._convert")?.call_method1("to_kind_of", (tensor, like));
            }
        };
        self.write(Array { home, address, dtype, layout, writable: true }, work).map(|()| result)
    }

    pub fn into_tensor(
        self,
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
        self.write(tensor.array(), work)?;
        settle(&self.device).map(|()| tensor)
    }

    fn into_given(
        mut self,
        out: &Object<'py>,
        work: impl FnOnce(&Device, ViewMut<'_>) -> rooflight::Result<()> + Send,
    ) -> PyResult<()> {
        let loan = self.borrow("out", out, None)?;
        let array = loan.array;
        if loan.copy.is_some() {
            raise!(
                PyTypeError,
                "out must be an aligned array in native byte order, got {}",
                out.get_type().name()?
            );
        }
        if !array.writable {
            raise!(PyValueError, "out is read-only");
        }
        let clashes = |(number, input): (usize, &Loan<'_>)| {
            input.array.may_overlap(&array) && !(number < self.in_place && input.array.coincides(&array))
        };
        let staged = self.loans.iter().enumerate().any(clashes);
        self.loans.push(loan);
        self.write(array, |device, out| {
            if !staged {
                return work(device, out);
            }
            // SAFETY: `work` fills it, or fails and it is dropped.
            let mut apart = unsafe { rooflight::Tensor::uninit(device, out.dtype(), out.shape())? };
            work(device, apart.view_mut())?;
            Cast::to(out.dtype()).run_into(device, &apart, out)
        })?;
        Torch::owning(out)?.map_or(Ok(()), |torch| torch.mark_written(out))
    }

    fn write(
        &self,
        out: Array,
        work: impl FnOnce(&Device, ViewMut<'_>) -> rooflight::Result<()> + Send,
    ) -> PyResult<()> {
        let device = &self.device;
        let holder =
            if out.home == self.home { device } else { &out.home.device(self.py, DEFAULT_STREAM)? };
        let address = std::ptr::with_exposed_provenance_mut(out.address);
        // SAFETY: as in `view`. An input overlaps it only element for element, or is done with before it is written.
        let view = unsafe { ViewMut::from_ptr(holder, address, out.dtype, out.layout) }.or_raise()?;
        let elements =
            self.loans.iter().map(|loan| loan.array.layout.len()).fold(out.layout.len(), usize::max);
        // DLPack has no way to hand memory back in stream order, and its owner may reuse it at once.
        let wait = self.loans.iter().any(|loan| loan.lease.is_some());
        let run = || work(device, view).and_then(|()| if wait { device.synchronize() } else { Ok(()) });
        threads::run(self.py, device, elements, run)?.or_raise()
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
