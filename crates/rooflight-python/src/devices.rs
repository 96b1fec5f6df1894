//! Devices as Python sees them.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use rooflight::Device;

use crate::errors::OrRaise;
use crate::threads;

/// `CU_STREAM_LEGACY`, where all work goes that PyTorch's current stream does not claim.
pub const DEFAULT_STREAM: usize = 1;

/// Where an array's memory is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Home {
    Cpu,
    Cuda(usize),
    /// Only a `Tensor` can be here.
    Wgpu(usize),
}

impl Home {
    /// From a name, or from anything that prints as one, such as a `torch.device`.
    pub fn named(name: &Bound<'_, PyAny>) -> PyResult<Self> {
        let text = name.str()?.to_string();
        if text.starts_with("cuda") {
            find_nvrtc(name.py())?;
        }
        if text.starts_with("wgpu") {
            threads::claim_wgpu()?;
        }
        let opened = text.parse::<Device>().or_raise()?.to_string();
        Ok(match opened.split_once(':').map(|(kind, ordinal)| (kind, ordinal.parse())) {
            Some(("cuda", Ok(ordinal))) => Self::Cuda(ordinal),
            Some(("wgpu", Ok(ordinal))) => Self::Wgpu(ordinal),
            _ => Self::Cpu,
        })
    }

    /// The device that works on this memory, in the order of `stream` if it has streams.
    pub fn device(self, py: Python<'_>, stream: usize) -> PyResult<Device> {
        // A device owns its stream's scratch, so it is kept. PyTorch's streams are few, and never end.
        static OPENED: Mutex<BTreeMap<(usize, usize), Device>> = Mutex::new(BTreeMap::new());
        let opened = || OPENED.lock().unwrap_or_else(PoisonError::into_inner);
        let ordinal = match self {
            Self::Cpu => return Ok(Device::cpu()),
            Self::Wgpu(ordinal) => {
                return threads::claim_wgpu().and_then(|()| Device::wgpu(ordinal).or_raise());
            }
            Self::Cuda(ordinal) => ordinal,
        };
        if let Some(device) = opened().get(&(ordinal, stream)) {
            return Ok(device.clone());
        }
        find_nvrtc(py)?;
        let handle = std::ptr::with_exposed_provenance_mut(stream);
        // SAFETY: the stream is the default one or PyTorch's, in the primary context. `Invocation` orders the memory of
        // other libraries with it.
        let device = unsafe { Device::cuda(ordinal).or_raise()?.on_cuda_stream(handle) }.or_raise()?;
        Ok(opened().entry((ordinal, stream)).or_insert(device).clone())
    }
}

fn find_nvrtc(py: Python<'_>) -> PyResult<()> {
    static FOUND: PyOnceLock<()> = PyOnceLock::new();
    FOUND.get_or_try_init(py, || py.import("rooflight._nvrtc")?.call_method0("preload").map(drop)).copied()
}

/// The names of the devices that work, best first. Only software adapters of wgpu come after the CPU.
///
/// >>> "cpu" in rl.devices()
/// True
#[pyfunction]
pub fn devices(py: Python<'_>) -> PyResult<Vec<String>> {
    find_nvrtc(py)?;
    let has_wgpu = threads::claim_wgpu().is_ok();
    let names = py.detach(Device::all).into_iter().map(|device| device.to_string());
    Ok(names.filter(|name| has_wgpu || !name.starts_with("wgpu")).collect())
}
