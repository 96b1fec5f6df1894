//! Hooks for the conformance suite and the benchmark. They are outside the interface, and may change at any time.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::backend::Place;
use crate::cpu::Cpu;
#[cfg(feature = "cuda")]
use crate::cuda::Cuda;
use crate::error::error;
pub use crate::probes::{kernels_compiled, write_padding};
#[cfg(feature = "wgpu")]
use crate::wgpu::Gpu;
#[cfg(feature = "wgpu")]
pub use crate::wgpu::WgpuShader;
#[cfg(feature = "wgsl")]
use crate::wgsl::Wgsl;
use crate::{DType, Device, Result, Tensor};

/// The lengths of a line at which some kernel of `device` for `dtype` changes its path or its geometry, ascending.
pub fn thresholds(device: &Device, dtype: DType) -> Vec<usize> {
    let mut lengths = device.backend().thresholds(dtype);
    lengths.sort_unstable();
    lengths.dedup();
    lengths
}

/// The same hardware, forced onto each path that it would not take by itself, with the path's name: the CPU's
/// lesser instruction sets and streaming stores, CUDA's kernels for older chips and for 64-bit indices, or wgpu's
/// without subgroups and with scans whose slices stall.
pub fn forced_paths(device: &Device) -> Result<Vec<(&'static str, Device)>> {
    #[cfg(feature = "cuda")]
    if let Some(cuda) = device.downcast::<Cuda>() {
        return Ok(cuda.forced_paths().into_iter().map(|(name, cuda)| (name, cuda.into_device())).collect());
    }
    #[cfg(feature = "wgsl")]
    if let Some(wgsl) = device.downcast::<Wgsl>() {
        return Ok(wgsl.forced_paths());
    }
    debug_assert!(device.is_cpu());
    Ok(Cpu::forced_paths()
        .into_iter()
        .map(|(name, cpu)| (name, Device::new(Place::Host, Arc::new(cpu))))
        .collect())
}

/// A device that only compiles the kernels that calls on it would launch on a chip of this compute capability,
/// such as 75. It needs NVRTC and no GPU, holds no memory, and reads back zeros.
#[cfg(feature = "cuda")]
pub fn cuda_compile_only(capability: u32) -> Result<Device> {
    Cuda::compile_only(capability).map(Cuda::into_device)
}

/// The compute capability of a CUDA device.
#[cfg(feature = "cuda")]
pub fn cuda_capability(device: &Device) -> Option<u32> {
    device.downcast::<Cuda>().map(Cuda::capability)
}

/// A non-blocking `CUstream` of a CUDA device, other than its own, which lives as long as the process.
#[cfg(feature = "cuda")]
pub fn cuda_spare_stream(device: &Device) -> Option<*mut std::ffi::c_void> {
    device.downcast::<Cuda>()?.spare_stream()
}

/// What a device that runs the WGSL shaders does not share with the others.
pub struct WgpuTraits {
    /// The most bytes that one dispatch can reach of one operand.
    pub binding_limit: usize,
    /// The most bytes that one tensor can have.
    pub buffer_limit: usize,
    /// Whether the adapter runs on the CPU.
    pub software: bool,
    /// The same device, forced onto each of the classic scans in several passes, with its name.
    pub classic_scans: Vec<(&'static str, Device)>,
    /// The same device, with bindings of [`SMALL_BINDING`] bytes.
    pub with_small_bindings: Device,
}

/// See [`WgpuTraits`].
pub const SMALL_BINDING: usize = 1 << 16;

/// `None` for any other device.
pub fn wgpu_traits(device: &Device) -> Option<WgpuTraits> {
    #[cfg(feature = "wgsl")]
    if let Some(wgsl) = device.downcast::<Wgsl>() {
        let traits = WgpuTraits {
            binding_limit: wgsl.binding_limit(),
            // An engine says nothing of these, so the suite asks little of it.
            buffer_limit: wgsl.binding_limit(),
            software: true,
            classic_scans: wgsl.classic_scans(),
            with_small_bindings: wgsl.with_binding_limit(SMALL_BINDING),
        };
        #[cfg(feature = "wgpu")]
        if let Some(gpu) = Wgsl::driver_of::<Gpu>(device) {
            return Some(WgpuTraits {
                buffer_limit: gpu.buffer_limit(),
                software: gpu.is_software(),
                ..traits
            });
        }
        return Some(traits);
    }
    let _ = device;
    None
}

/// Every variant of a shader that a wgpu device has compiled so far.
#[cfg(feature = "wgpu")]
pub fn wgpu_shaders(device: &Device) -> impl Iterator<Item = Result<WgpuShader>> + Send + use<> {
    Wgsl::driver_of(device).map(Gpu::shaders).into_iter().flatten()
}

/// The bytes that a CUDA device has free, or `None` for the others, which do not say.
pub fn free_memory(device: &Device) -> Result<Option<usize>> {
    #[cfg(feature = "cuda")]
    if let Some(cuda) = device.downcast::<Cuda>() {
        return cuda.free_memory().map(Some);
    }
    let _ = device;
    Ok(None)
}

/// The bytes that wgpu has allocated on a device, or `None` for the others and on Metal, which does not say.
pub fn wgpu_allocated_memory(device: &Device) -> Option<usize> {
    #[cfg(feature = "wgpu")]
    if let Some(gpu) = Wgsl::driver_of::<Gpu>(device) {
        return gpu.allocated_memory();
    }
    let _ = device;
    None
}

/// The driver's own copy between two tensors of one size on a GPU, which is the benchmark's yardstick there.
pub fn driver_copy(from: &Tensor, to: &mut Tensor) -> Result<()> {
    #[cfg(feature = "cuda")]
    if let Some(cuda) = from.device().downcast::<Cuda>()
        && (from.device().place(), from.bytes()) == (to.device().place(), to.bytes())
    {
        // SAFETY: both tensors hold that many bytes on this GPU, and `to` is borrowed for writing.
        return unsafe { cuda.driver_copy(from.view().as_ptr(), to.view_mut().as_mut_ptr(), from.bytes()) };
    }
    #[cfg(feature = "wgpu")]
    if let Some(gpu) = Wgsl::driver_of::<Gpu>(from.device())
        && (from.device().place(), from.bytes()) == (to.device().place(), to.bytes())
    {
        return gpu.driver_copy(from.view().as_ptr(), to.view().as_ptr(), from.bytes());
    }
    Err(error!(Argument, "{from:?} and {to:?} are not of one size on one GPU"))
}

/// How [`time`] repeats its work on a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Repeat {
    /// Calls it again for each sample.
    Calls,
    /// Captures it once in a graph, and replays that for each sample. Only CUDA has graphs.
    Graph,
}

/// Whether [`time`] uses the host's clock for a GPU, so that each sample includes a submission and a wait. Apple's
/// GPUs have no timestamps between passes, and in a virtual machine none at all.
pub fn is_timed_by_host(device: &Device) -> bool {
    #[cfg(feature = "wgpu")]
    if let Some(gpu) = Wgsl::driver_of::<Gpu>(device) {
        return !gpu.has_timestamps();
    }
    wgpu_traits(device).is_some()
}

/// Times `work`, which queues calls on `device` and on no other, `samples` times. A GPU uses its own clock where it
/// can, and no other thread may use it meanwhile.
pub fn time(
    device: &Device,
    repeat: Repeat,
    samples: usize,
    work: &mut dyn FnMut() -> Result<()>,
) -> Result<Vec<Duration>> {
    #[cfg(feature = "cuda")]
    if let Some(cuda) = device.downcast::<Cuda>() {
        return cuda.time(repeat == Repeat::Graph, samples, work);
    }
    #[cfg(feature = "wgpu")]
    if let Some(gpu) = Wgsl::driver_of::<Gpu>(device).filter(|gpu| gpu.has_timestamps()) {
        return gpu.time(samples, work);
    }
    let _ = repeat;
    device.synchronize()?;
    let sample = |_| {
        let start = Instant::now();
        work().and_then(|()| device.synchronize()).map(|()| start.elapsed())
    };
    (0..samples).map(sample).collect()
}
