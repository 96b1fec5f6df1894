//! One call from Python: it picks the device and stream, and borrows the arguments' memory.

mod results;

use dlpark::python::ImportedDlpack;
use numpy::{PyUntypedArray, PyUntypedArrayMethods};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyInt, PyList, PyTuple};
use rooflight::{DType, Device, Operand, Scalar, View};

use self::results::Output;
pub use self::results::outputs;
use crate::array::Array;
use crate::devices::{DEFAULT_STREAM, Home};
use crate::errors::OrRaise;
use crate::number::Number;
use crate::tensor::Tensor;
use crate::torch::Torch;
use crate::{dlpack, ndarray};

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
            Torch::refuse_proxy(object)?;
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

pub struct Invocation<'a, 'py> {
    py: Python<'py>,
    leader: Option<(Kind, &'a Object<'py>)>,
    home: Home,
    stream: usize,
    device: Device,
    /// None for a result that is to be allocated, and empty if all are.
    outs: Vec<Option<Output<'a, 'py>>>,
    /// How many inputs have been compared with those.
    compared: u32,
    /// The dtype of the latest input, and the elements in the largest.
    latest: Option<DType>,
    largest: usize,
    /// These keep alive the memory that the caller's own references do not.
    copies: Vec<Object<'py>>,
    leases: Vec<ImportedDlpack>,
}

impl<'a, 'py> Invocation<'a, 'py> {
    /// For these arguments, some of which may be absent.
    #[inline(always)]
    pub fn new(
        py: Python<'py>,
        inputs: &[Option<&'a Object<'py>>],
        outs: &'a [Option<Object<'py>>],
    ) -> PyResult<Self> {
        let mut leader: Option<(Kind, &Object<'py>)> = None;
        for object in inputs.iter().copied().flatten().chain(outs.iter().flatten()) {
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
        let mut call = Self::on(py, home, stream)?;
        call.leader = leader;
        for out in outs {
            let out = out.as_ref().map(|out| call.output(out)).transpose()?;
            call.outs.push(out);
        }
        Ok(call)
    }

    /// With no arguments yet.
    #[inline(always)]
    pub fn on(py: Python<'py>, home: Home, stream: usize) -> PyResult<Self> {
        let (device, copies, leases) = (home.device(py, stream)?, Vec::new(), Vec::new());
        Ok(Self {
            py,
            leader: None,
            home,
            stream,
            device,
            outs: Vec::new(),
            compared: 0,
            latest: None,
            largest: 0,
            copies,
            leases,
        })
    }

    pub fn home(&self) -> Home {
        self.home
    }

    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Whether an argument that is no number, list or NumPy array has decided the device, or an output has.
    pub fn has_arrays(&self) -> bool {
        self.outs.iter().any(Option::is_some) || self.leader.is_some_and(|(kind, _)| kind.rank() > 0)
    }

    /// The dtype of the latest input.
    pub fn latest_dtype(&self) -> Option<DType> {
        self.latest
    }

    /// Says that the op works through this many elements.
    pub fn expect_work(&mut self, elements: usize) {
        self.largest = self.largest.max(elements);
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
            Kind::Torch(torch) if torch.admit(name, object)? => return torch.describe(name, object),
            Kind::Torch(_) => object.call_method0("resolve_neg")?,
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
        if self.outs.is_empty()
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
        let array = match Torch::owning(object)? {
            Some(torch) if torch.admit(name, object)? => torch.describe(name, object)?,
            _ => self.borrow(name, object, float)?,
        };
        self.outs.iter_mut().flatten().for_each(|out| out.note_input(self.compared, &array));
        self.compared = (self.compared + 1).min(u32::BITS - 1);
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

    /// Where `object` is a list, the float dtype that it should take from the others: an array's, or else a list's.
    #[inline(always)]
    pub fn float_beside(
        &mut self,
        object: &Object<'py>,
        others: &[(&str, Option<&Object<'py>>)],
    ) -> PyResult<Option<DType>> {
        let mut float = None;
        for &(name, other) in if is_list(object) { others } else { &[] } {
            let Some(other) = other else { continue };
            if Number::of(other)?.is_none() {
                let own = Some(self.borrow(name, other, None)?.dtype).filter(|dtype| dtype.is_float());
                float = if is_list(other) { float.or(own) } else { own.or(float) };
            }
        }
        Ok(float)
    }

    /// Two inputs of floats, of which either may be a list.
    pub fn two_of_floats(&mut self, [a, b]: [(&str, &Object<'py>); 2]) -> PyResult<[View<'static>; 2]> {
        let float = self.float_beside(a.1, &[(b.0, Some(b.1))])?.or(Some(DType::F64));
        let first = self.view(a.0, a.1, float)?;
        Ok([first, self.view(b.0, b.1, Some(first.dtype()).filter(|dtype| dtype.is_float()))?])
    }

    /// An input or a scalar. A list takes the float dtype of the input before it.
    #[inline(always)]
    pub fn operand(&mut self, name: &str, object: &Object<'py>) -> PyResult<Operand<'static>> {
        self.operand_of(name, object, self.latest.filter(|dtype| dtype.is_float()))
    }

    /// An input or a scalar. A list takes the dtype `float`.
    #[inline(always)]
    pub fn operand_of(
        &mut self,
        name: &str,
        object: &Object<'py>,
        float: Option<DType>,
    ) -> PyResult<Operand<'static>> {
        if ndarray::plain(object).is_none()
            && Torch::owning(object)?.is_none()
            && let Some(number) = Number::of(object)?
        {
            return Ok(Scalar::from(number).into());
        }
        self.view(name, object, float).map(Operand::from)
    }

    /// Two operands that must agree, of which either may be a list.
    #[inline(always)]
    pub fn pair(&mut self, a: &Object<'py>, b: &Object<'py>) -> PyResult<[Operand<'static>; 2]> {
        let float = self.float_beside(a, &[("b", Some(b))])?;
        Ok([self.operand_of("a", a, float)?, self.operand("b", b)?])
    }
}

#[inline(always)]
pub fn is_list(object: &Object<'_>) -> bool {
    object.is_instance_of::<PyList>() || object.is_instance_of::<PyTuple>()
}

/// Whether it has memory that kernels read, as a list or a number has not.
pub fn is_array(object: &Object<'_>) -> PyResult<bool> {
    Ok(object.is_instance_of::<PyUntypedArray>() || !matches!(Kind::of(object)?, Kind::NumPy))
}
