//! One call from Python: it picks the device and stream, and borrows the arguments' memory.

mod results;

use dlpark::python::ImportedDlpack;
use numpy::PyUntypedArray;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyInt, PyList, PyTuple};
use rooflight::{DType, Device, View};

use self::results::GivenOutput;
pub use self::results::outputs;
use crate::array::Array;
use crate::devices::{DEFAULT_STREAM, Home};
use crate::errors::OrRaise;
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
    #[inline(always)]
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
    pub home: Home,
    stream: usize,
    pub device: Device,
    /// None for a result that is to be allocated, and empty if all are.
    outs: Vec<Option<GivenOutput<'a, 'py>>>,
    /// The elements in the largest input.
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
        Ok(Self { py, leader: None, home, stream, device, outs: Vec::new(), largest: 0, copies, leases })
    }

    /// Whether an argument that is no number, list or NumPy array has decided the device, or an output has.
    pub fn has_arrays(&self) -> bool {
        self.outs.iter().any(Option::is_some) || self.leader.is_some_and(|(kind, _)| kind.rank() > 0)
    }

    /// Says that the op works through this many elements.
    pub fn expect_work(&mut self, elements: usize) {
        self.largest = self.largest.max(elements);
    }

    /// Shows `take` an argument's memory, or that of a copy which kernels can read. A list or a number takes the dtype
    /// `float`. The usual kinds each get their own `take`, since to return a layout is to copy it.
    #[inline(always)]
    fn borrow<T>(
        &mut self,
        name: &str,
        object: &Object<'py>,
        float: Option<DType>,
        take: impl FnOnce(&mut Self, &Array) -> PyResult<T>,
    ) -> PyResult<T> {
        let copy = match Kind::of(object)? {
            Kind::NumPy => {
                if let Some(array) = ndarray::plain(object).or_else(|| object.cast().ok())
                    && let Some(dtype) = ndarray::usable_dtype(name, array)?
                {
                    return take(self, &ndarray::describe(array, dtype)?);
                }
                ndarray::convert(object, float)?
            }
            Kind::Torch(torch) if torch.admit(name, object)? => {
                return take(self, &torch.describe(name, object)?);
            }
            Kind::Torch(_) => object.call_method0("resolve_neg")?,
            Kind::Tensor if self.stream == DEFAULT_STREAM => {
                return take(self, &object.cast::<Tensor>()?.get().array());
            }
            Kind::Tensor | Kind::Foreign => {
                let (array, lease) = dlpack::import(name, object, self.stream)?;
                self.leases.push(lease);
                return take(self, &array);
            }
        };
        self.copies.push(copy.clone());
        let array = self.array(name, &copy)?;
        take(self, &array)
    }

    /// The memory of an argument, as it is.
    #[inline(never)]
    pub fn array(&mut self, name: &str, object: &Object<'py>) -> PyResult<Array> {
        self.borrow(name, object, None, |_, array| Ok(*array))
    }

    /// An input that any result may be written over. If it is a list or a number, it takes the dtype `float`.
    pub fn view(
        &mut self,
        name: &str,
        object: &Object<'py>,
        float: Option<DType>,
    ) -> PyResult<View<'static>> {
        self.view_under(name, object, float, u8::MAX)
    }

    /// As [`view`](Self::view), with a bit in `results` for each that may be written over it.
    ///
    /// The view is valid while the call and the object live, which the caller sees to.
    #[inline(always)]
    pub fn view_under(
        &mut self,
        name: &str,
        object: &Object<'py>,
        float: Option<DType>,
        results: u8,
    ) -> PyResult<View<'static>> {
        self.borrow(
            name,
            object,
            float,
            #[inline(always)]
            |call, array| {
                for (number, out) in call.outs.iter_mut().enumerate() {
                    out.iter_mut().for_each(|out| out.note_input(array, results >> number & 1 == 1));
                }
                call.largest = call.largest.max(array.layout.len());
                let device = if array.home == call.home {
                    &call.device
                } else {
                    &array.home.device(call.py, DEFAULT_STREAM)?
                };
                let address = std::ptr::with_exposed_provenance(array.address);
                // SAFETY: the object owns this memory. As with NumPy's own functions, other threads must leave it alone.
                unsafe { View::from_ptr(device, address, array.dtype, array.layout) }.or_raise()
            },
        )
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
