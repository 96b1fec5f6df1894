//! Devices as Python sees them.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use rooflight::Device;

use crate::errors::OrRaise;

/// `CU_STREAM_LEGACY`, where all work goes that PyTorch's current stream does not claim.
pub const DEFAULT_STREAM: usize = 1;

/// Where an array's memory is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Home {
    Cpu,
    Cuda(usize),
}

impl Home {
    /// From a name, or from anything that prints as one, such as a `torch.device`.
    pub fn named(name: &Bound<'_, PyAny>) -> PyResult<Self> {
        let text = name.str()?.to_string();
        if text.starts_with("cuda") {
            find_nvrtc(name.py())?;
        }
        let opened = text.parse::<Device>().or_raise()?.to_string();
        Ok(opened
            .strip_prefix("cuda:")
            .and_then(|ordinal| ordinal.parse().ok())
            .map_or(Self::Cpu, Self::Cuda))
    }

    /// The device that works on this memory, in the order of `stream` if it has streams.
    pub fn device(self, py: Python<'_>, stream: usize) -> PyResult<Device> {
        // A device owns its stream's scratch, so it is kept. PyTorch's streams are few, and never end.
        static OPENED: Mutex<BTreeMap<(usize, usize), Device>> = Mutex::new(BTreeMap::new());
        let opened = || OPENED.lock().unwrap_or_else(PoisonError::into_inner);
        let Self::Cuda(ordinal) = self else { return Ok(Device::cpu()) };
        if let Some(device) = opened().get(&(ordinal, stream)) {
            return Ok(device.clone());
        }
        find_nvrtc(py)?;
        let handle = std::ptr::with_exposed_provenance_mut(stream);
        // SAFETY: the stream is the default one or PyTorch's, in the primary context. `Call` orders the memory of
        // other libraries with it.
        let device = unsafe { Device::cuda(ordinal).or_raise()?.on_cuda_stream(handle) }.or_raise()?;
        Ok(opened().entry((ordinal, stream)).or_insert(device).clone())
    }
}

fn find_nvrtc(py: Python<'_>) -> PyResult<()> {
    static FOUND: PyOnceLock<()> = PyOnceLock::new();
    FOUND.get_or_try_init(py, || py.import("rooflight._nvrtc")?.call_method0("preload").map(drop)).copied()
}

/// The names of the devices that work, best first.
///
/// >>> rl.devices()[-1]
/// 'cpu'
#[pyfunction]
pub fn devices(py: Python<'_>) -> PyResult<Vec<String>> {
    find_nvrtc(py)?;
    Ok(py.detach(Device::all).iter().map(Device::to_string).collect())
}
