//! PyTorch tensors, through DLPack's C exchange API and their Python interface, so that nothing is linked to libtorch.

use std::ffi::{c_int, c_void};

use dlpark::TensorRef;
use dlpark::ffi::{DLPACK_MAJOR_VERSION, DLPackExchangeAPI, DLTensor};
use dlpark::python::ImportedDlpack;
use pyo3::exceptions::PyValueError;
use pyo3::ffi::PyObject_TypeCheck;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyCapsule, PyDict, PyTuple, PyType};
use rooflight::{DType, Layout};

use crate::array::{Array, EXPECTED_DTYPES, dtype_name};
use crate::devices::Home;
use crate::dlpack::{self, buffer_error};
use crate::errors::{NeedsGradient, raise};

type FillHeader = unsafe extern "C" fn(*mut c_void, *mut DLTensor) -> c_int;

/// The first version with custom ops, and with the allocators that `empty` calls.
const OLDEST: &str = "2.4";

/// No view lies this far into its storage, so a higher address cannot be an offset from null.
const FURTHEST_OFFSET: u64 = 1 << 44;

pub struct Torch {
    module: Py<PyModule>,
    tensor: Py<PyType>,
    /// Older versions lack this and some dtypes, which must not trouble a program that passes no tensors.
    fill_header: Option<FillHeader>,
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
        // A proxy or a mock can fool `isinstance`, and PyTorch would read it as a tensor's struct.
        // SAFETY: both objects are alive, and the GIL is held.
        let found = unsafe { PyObject_TypeCheck(object.as_ptr(), torch.tensor.as_ptr().cast()) };
        Ok((found != 0).then_some(torch))
    }

    /// Refuses a stand-in of `torch.fx.symbolic_trace`, which claims to have every attribute, DLPack's included.
    pub fn refuse_proxy(object: &Bound<'_, PyAny>) -> PyResult<()> {
        static PROXY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let py = object.py();
        if Self::imported(py)?.is_some() && object.is_instance(PROXY.import(py, "torch.fx", "Proxy")?)? {
            raise!(
                PyTypeError,
                "torch.fx.symbolic_trace cannot record rooflight's ops; mark the function that calls them with \
                 torch.fx.wrap, or use torch.export"
            );
        }
        Ok(())
    }

    pub fn dtype_of(&self, object: &Bound<'_, PyAny>) -> Option<DType> {
        self.dtypes.iter().find(|(_, known)| object.is(known)).map(|(dtype, _)| *dtype)
    }

    fn load(py: Python<'_>) -> PyResult<Self> {
        let module = py.import("torch")?;
        let named = |&dtype| Some((dtype, module.getattr(dtype_name(dtype)).ok()?.unbind()));
        let tensor = module.getattr("Tensor")?;
        Ok(Self {
            fill_header: exchange_api(&tensor).and_then(|api| api.dltensor_from_py_object_no_sync),
            tensor: tensor.cast_into()?.unbind(),
            dtypes: DType::ALL.iter().filter_map(named).collect(),
            module: module.unbind(),
        })
    }

    /// Shows `read` a tensor's DLPack header, which costs far less than asking for its attributes one by one.
    #[inline(always)]
    fn inspect<T>(
        &self,
        name: &str,
        tensor: &Bound<'_, PyAny>,
        read: impl FnOnce(&TensorRef<'_>) -> PyResult<T>,
    ) -> PyResult<T> {
        let explain = |error| self.diagnose(name, tensor).err().unwrap_or(error);
        let (mut filled, lease);
        let header = if let Some(fill_header) = self.fill_header {
            filled = DLTensor::default();
            // SAFETY: the object is a tensor, and the GIL is held. The header points into the tensor, which no
            // Python code can change while it is read.
            unsafe {
                match fill_header(tensor.as_ptr().cast(), &mut filled) {
                    0 => TensorRef::from_raw(&filled).map_err(buffer_error),
                    _ => Err(PyErr::fetch(tensor.py())),
                }
            }
        } else {
            lease = self.export(tensor).map_err(explain)?;
            lease.validate().map_err(buffer_error)
        };
        read(&header.map_err(explain)?).map_err(explain)
    }

    /// For a version with no exchange API. Unlike `__dlpack__`, `to_dlpack` touches no stream.
    fn export(&self, tensor: &Bound<'_, PyAny>) -> PyResult<ImportedDlpack> {
        static EXPORT: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let py = tensor.py();
        let export = EXPORT.get_or_try_init(py, || {
            // It compares as a version, not as text.
            let version = self.module.bind(py).getattr("__version__")?;
            if version.lt(OLDEST)? {
                raise!(PyRuntimeError, "PyTorch is at {version}, but rooflight needs {OLDEST} or later");
            }
            Ok(py.import("torch.utils.dlpack")?.getattr("to_dlpack")?.unbind())
        })?;
        dlpack::import_capsule(&export.bind(py).call1((tensor,))?)
    }

    /// Says in PyTorch's own terms why kernels cannot read a tensor, if the cause is a usual one.
    #[cold]
    fn diagnose(&self, name: &str, tensor: &Bound<'_, PyAny>) -> PyResult<()> {
        let (layout, device) = (tensor.getattr("layout")?, tensor.getattr("device")?);
        if !layout.is(self.module.getattr(tensor.py(), "strided")?) {
            raise!(PyTypeError, "{name} has layout {layout}, expected torch.strided");
        }
        if tensor.getattr("is_nested")?.is_truthy()? {
            raise!(PyTypeError, "{name} is nested, expected a tensor with one shape");
        }
        self.check_dtype(name, tensor)?;
        if !matches!(&*device.getattr("type")?.to_string(), "cpu" | "cuda") {
            raise!(PyValueError, "{name} is on {device}, expected cpu or cuda");
        }
        tensor.call_method0("data_ptr").map(drop).map_err(|_| no_memory(name))
    }

    fn check_dtype(&self, name: &str, tensor: &Bound<'_, PyAny>) -> PyResult<()> {
        let dtype = tensor.getattr(intern!(tensor.py(), "dtype"))?;
        if self.dtype_of(&dtype).is_none() {
            raise!(PyTypeError, "{name} has dtype {dtype}, expected {EXPECTED_DTYPES}");
        }
        Ok(())
    }

    /// The device of a call that this tensor leads.
    pub fn home(&self, tensor: &Bound<'_, PyAny>) -> PyResult<Home> {
        if is_recorded(tensor.py())? {
            raise!(
                PyRuntimeError,
                "a PyTorch tracer or mode is active, and cannot see fuse, moments or asarray read a tensor; \
                 call them outside it, or use the plain ops, which it sees"
            );
        }
        self.inspect("a tensor", tensor, |header| dlpack::decode_home(header.device()))
    }

    /// The stream that PyTorch would launch on now. This is how Triton asks for it.
    pub fn current_stream(&self, py: Python<'_>, ordinal: usize) -> PyResult<usize> {
        static GET: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        GET.import(py, "torch._C", "_cuda_getCurrentRawStream")?.call1((ordinal,))?.extract()
    }

    pub fn is_grad_enabled(&self, py: Python<'_>) -> PyResult<bool> {
        self.module.call_method0(py, intern!(py, "is_grad_enabled"))?.is_truthy(py)
    }

    /// Refuses a tensor whose gradient would be lost. Returns false for a view that PyTorch has yet to negate.
    pub fn admit(&self, name: &str, tensor: &Bound<'_, PyAny>) -> PyResult<bool> {
        let py = tensor.py();
        if tensor.getattr(intern!(py, "requires_grad"))?.is_truthy()? && self.is_grad_enabled(py)? {
            let message =
                "requires a gradient, which this call would lose; detach it, or use torch.no_grad()";
            return Err(NeedsGradient::new_err(format!("{name} {message}")));
        }
        if has_tangent(tensor)? {
            raise!(
                PyValueError,
                "{name} has a forward gradient, which rooflight does not compute; detach it"
            );
        }
        Ok(!tensor.call_method0(intern!(py, "is_neg"))?.is_truthy()?)
    }

    /// For a tensor that has been admitted.
    #[inline(always)]
    pub fn describe(&self, name: &str, tensor: &Bound<'_, PyAny>) -> PyResult<Array> {
        let array = self.inspect(name, tensor, |header| dlpack::describe(name, header, true))?;
        // The header calls integers of fewer bits bytes too.
        if matches!(array.dtype, DType::U8 | DType::I8) {
            self.check_dtype(name, tensor)?;
        }
        // PyTorch adds a view's offset to its storage's address even where that is null.
        if (array.address as u64) < FURTHEST_OFFSET && !array.layout.is_empty() {
            let offset: usize = tensor.call_method0(intern!(tensor.py(), "storage_offset"))?.extract()?;
            if array.address <= offset.saturating_mul(array.dtype.size()) {
                return Err(no_memory(name));
            }
        }
        let (class, dispatch) = (tensor.get_type(), intern!(tensor.py(), "__torch_dispatch__"));
        if !class.is(&self.tensor)
            && !class.getattr(dispatch)?.is(self.tensor.getattr(tensor.py(), dispatch)?)
        {
            raise!(
                PyTypeError,
                "{name} is a {}, whose __torch_dispatch__ decides what its memory means; expected a plain tensor",
                class.name()?
            );
        }
        Ok(array)
    }

    /// A tensor from PyTorch's allocator, and its address. It is made as `torch.compile`'s generated code makes its
    /// own, which skips the dispatcher and so costs a third of `torch.empty`.
    pub fn empty<'py>(
        &self,
        py: Python<'py>,
        home: Home,
        dtype: DType,
        layout: &Layout,
    ) -> PyResult<(Bound<'py, PyAny>, usize)> {
        static ON_CPU: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        static ON_CUDA: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        // In some versions `guards` is only an attribute, and cannot be imported.
        let find = |name| {
            self.module.getattr(py, "_C")?.getattr(py, "_dynamo")?.getattr(py, "guards")?.getattr(py, name)
        };
        let Some((_, dtype)) = self.dtypes.iter().find(|(known, _)| *known == dtype) else {
            raise!(PyTypeError, "PyTorch has no {}; ask for another dtype", dtype_name(dtype));
        };
        let arguments = (PyTuple::new(py, layout.shape())?, PyTuple::new(py, layout.strides())?, dtype);
        let tensor = match home {
            Home::Cpu => {
                ON_CPU.get_or_try_init(py, || find("_empty_strided_cpu"))?.bind(py).call1(arguments)?
            }
            Home::Cuda(ordinal) => {
                let allocate = ON_CUDA.get_or_try_init(py, || find("_empty_strided_cuda"))?.bind(py);
                on_gpu(py, ordinal, || allocate.call1(arguments))?
            }
            Home::Wgpu(_) => unreachable!("the home is that of a PyTorch tensor"),
        };
        let address = self.inspect("the result", &tensor, |header| Ok(dlpack::address(header)))?;
        Ok((tensor, address))
    }

    /// Tells autograd of a write, so that a backward pass that saved the old values fails instead of being wrong.
    pub fn mark_written(&self, tensor: &Bound<'_, PyAny>) -> PyResult<()> {
        static INCREMENT: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        match INCREMENT.import(tensor.py(), "torch.autograd.graph", "increment_version")?.call1((tensor,)) {
            // An inference tensor has no version, which PyTorch 2.4 takes for an error.
            Err(error) if !tensor.call_method0("is_inference")?.is_truthy()? => Err(error),
            _ => Ok(()),
        }
    }
}

fn no_memory(name: &str) -> PyErr {
    PyValueError::new_err(format!(
        "{name} has no memory of its own: it is fake, freed, or a wrapper such as those of DTensor and torch.func"
    ))
}

/// Whether a tracer or a mode awaits this thread's ops, and would take a kernel's result for a constant.
/// None does by the time that PyTorch's dispatcher runs one of the package's custom ops.
#[pyfunction]
pub fn is_recorded(py: Python<'_>) -> PyResult<bool> {
    static TRACING: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    static MODES: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    static FUNCTION_MODES: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let ask = |cell: &PyOnceLock<Py<PyAny>>, name| cell.import(py, "torch._C", name)?.call0()?.is_truthy();
    Ok(ask(&TRACING, "_is_tracing")?
        || ask(&MODES, "_len_torch_dispatch_stack")? && !skips_dispatch_modes(py)?
        || ask(&FUNCTION_MODES, "_is_torch_function_mode_enabled")? && !has_only_a_default_device(py)?)
}

fn skips_dispatch_modes(py: Python<'_>) -> PyResult<bool> {
    py.import("torch._C")?.call_method1("_dispatch_tls_is_dispatch_key_excluded", ("Python",))?.is_truthy()
}

/// `torch.set_default_device` works through a function mode, which records nothing.
fn has_only_a_default_device(py: Python<'_>) -> PyResult<bool> {
    static COUNT: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    static MODE: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    static DEVICE: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let lowest = MODE.import(py, "torch._C", "_get_function_stack_at")?.call1((0,))?;
    Ok(COUNT.import(py, "torch._C", "_len_torch_function_stack")?.call0()?.extract::<usize>()? == 1
        && lowest.is_instance(DEVICE.import(py, "torch.utils._device", "DeviceContext")?)?)
}

fn has_tangent(tensor: &Bound<'_, PyAny>) -> PyResult<bool> {
    static FORWARD: PyOnceLock<Py<PyDict>> = PyOnceLock::new();
    let py = tensor.py();
    let names = || py.import("torch.autograd.forward_ad").map(|module| module.dict().unbind());
    let forward = FORWARD.get_or_try_init(py, names)?.bind(py).as_any();
    Ok(forward.get_item(intern!(py, "_current_level"))?.extract::<i64>()? >= 0
        && !forward.get_item("unpack_dual")?.call1((tensor,))?.get_item(1)?.is_none())
}

fn exchange_api(class: &Bound<'_, PyAny>) -> Option<&'static DLPackExchangeAPI> {
    let capsule = class.getattr("__dlpack_c_exchange_api__").ok()?.cast_into::<PyCapsule>().ok()?;
    let table = capsule.pointer_checked(Some(c"dlpack_exchange_api")).ok()?.cast::<DLPackExchangeAPI>();
    // SAFETY: DLPack has the table live as long as the process, and start with its version.
    Some(unsafe { table.as_ref() }).filter(|api| api.header.version.major == DLPACK_MAJOR_VERSION)
}

/// Runs `work` with this GPU as PyTorch's current one, as `with torch.cuda.device(ordinal)` does.
fn on_gpu<T>(py: Python<'_>, ordinal: usize, work: impl FnOnce() -> PyResult<T>) -> PyResult<T> {
    static ENTER: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    static LEAVE: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    static COUNT: PyOnceLock<usize> = PyOnceLock::new();
    if *COUNT.get_or_try_init(py, || py.import("torch.cuda")?.call_method0("device_count")?.extract())? == 1 {
        return work();
    }
    let previous = ENTER.import(py, "torch.cuda", "_exchange_device")?.call1((ordinal,))?;
    let result = work();
    if !previous.eq(ordinal)? {
        LEAVE.import(py, "torch.cuda", "_maybe_exchange_device")?.call1((previous,))?;
    }
    result
}
