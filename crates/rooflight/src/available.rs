//! The devices that a machine has, and how each is opened.

use std::ops::Range;
use std::str::FromStr;
use std::sync::{Arc, OnceLock};

use crate::Device;
use crate::backend::Place;
use crate::cpu::Cpu;
#[cfg(feature = "cuda")]
use crate::cuda::Cuda;
use crate::error::{Error, Result, error};

impl Device {
    /// The CPU, at the best instruction set it has.
    ///
    /// Each thread that has run a call keeps about half a MiB of buffers, and those of a fused expression that are
    /// under 2 MiB each. In an optimised build a call fits in 64 KiB of stack.
    ///
    /// A thread of the pool that has helped with a call spins for up to 200 µs in case the same caller makes another,
    /// since waking it can cost as much. It stops as soon as the pool has any other job.
    pub fn cpu() -> Self {
        // A `LazyLock` would name every kernel in a static, and the unit tests would then compile them all.
        static CPU: OnceLock<Device> = OnceLock::new();
        CPU.get_or_init(|| Device::new(Place::Host, Arc::new(Cpu::best()))).clone()
    }

    /// An NVIDIA GPU. All devices that this returns for one `ordinal` share one stream, in the primary context.
    ///
    /// The error says what is missing, be it the driver, NVRTC or the GPU, and how to get it.
    ///
    /// It takes the first NVRTC that is new enough, suits the driver and knows the GPU. On Linux it tries
    /// `libnvrtc.so.13`, `libnvrtc.so.12` and `libnvrtc.so`, and on Windows `nvrtc64_130_0.dll` and
    /// `nvrtc64_120_0.dll`: each where the system looks, and then in every folder of `LD_LIBRARY_PATH` or `PATH`.
    pub fn cuda(ordinal: usize) -> Result<Self> {
        #[cfg(feature = "cuda")]
        return Cuda::open(ordinal).map(Cuda::into_device);
        #[cfg(not(feature = "cuda"))]
        Err(error!(
            Unavailable,
            "cuda:{ordinal} needs rooflight's `cuda` feature, which this build leaves out"
        ))
    }

    /// An adapter of Metal, Vulkan or DX12. Discrete GPUs come first, and software adapters last. All devices that
    /// this returns for one `ordinal` share one queue.
    ///
    /// Calls are submitted once they come to 64 dispatches or 64 MiB of traffic, before a read or an upload, and on
    /// [`flush`](Self::flush) or [`synchronize`](Self::synchronize). A host that is 8 submissions ahead waits.
    ///
    /// The buffers of dropped tensors are kept for reuse: the latest, and up to 1 GiB of others. They are released if
    /// an allocation fails.
    pub fn wgpu(ordinal: usize) -> Result<Self> {
        #[cfg(feature = "wgpu")]
        return crate::wgpu::open(ordinal);
        #[cfg(not(feature = "wgpu"))]
        Err(error!(
            Unavailable,
            "wgpu:{ordinal} needs rooflight's `wgpu` feature, which this build leaves out"
        ))
    }

    /// The first that works of CUDA's GPUs, wgpu's, and the CPU. It is never a software adapter.
    pub fn best() -> Self {
        Self::working().next().unwrap_or_else(Self::cpu)
    }

    /// Every device that works, best first. The CPU is always there, and only software adapters follow it.
    pub fn all() -> Vec<Self> {
        Self::working().collect()
    }

    /// It loads no driver until the devices before have been passed over.
    fn working() -> impl Iterator<Item = Self> {
        type Kind = (fn() -> Range<usize>, fn(usize) -> Result<Device>);
        const KINDS: &[Kind] = &[
            #[cfg(feature = "cuda")]
            (|| 0..crate::cuda::gpu_count().unwrap_or(0), Device::cuda),
            #[cfg(feature = "wgpu")]
            (crate::wgpu::hardware_ordinals, Device::wgpu),
            (|| 0..1, |_| Ok(Device::cpu())),
            #[cfg(feature = "wgpu")]
            (crate::wgpu::software_ordinals, Device::wgpu),
        ];
        KINDS.iter().flat_map(|(ordinals, open)| ordinals().map(open)).flatten()
    }

    /// The same GPU, queueing its work on the caller's `CUstream` or `cudaStream_t`. Keep the result for as long
    /// as you use the stream: it owns the stream's scratch memory.
    ///
    /// # Safety
    /// - `stream` belongs to this GPU's primary context, and outlives the result and the tensors made on it.
    /// - The caller orders every use of one piece of memory on two streams, the freeing of a tensor included.
    #[cfg(feature = "cuda")]
    pub unsafe fn on_cuda_stream(&self, stream: *mut std::ffi::c_void) -> Result<Self> {
        let cuda = self.downcast::<Cuda>().ok_or_else(|| error!(Argument, "{self} has no CUDA streams"))?;
        Ok(cuda.on_stream(stream).into_device())
    }
}

/// Opens `cpu`, `cuda`, `cuda:N`, `wgpu` or `wgpu:N`.
impl FromStr for Device {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let (kind, ordinal) = name.split_once(':').unwrap_or((name, "0"));
        match (kind, ordinal.parse()) {
            ("cpu", Ok(0)) => Ok(Self::cpu()),
            ("cuda", Ok(ordinal)) => Self::cuda(ordinal),
            ("wgpu", Ok(ordinal)) => Self::wgpu(ordinal),
            _ => Err(error!(Argument, "unknown device {name:?}, expected cpu, cuda, cuda:N, wgpu or wgpu:N")),
        }
    }
}
