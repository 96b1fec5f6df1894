//! An application's own wgpu device and buffers. The names carry its version, so that another can stand beside them.

use std::sync::atomic::{AtomicU32, Ordering};

use wgpu::BufferUsages;

use super::gpu::Gpu;
use crate::backend::Place;
use crate::error::{Result, ensure, error};
use crate::wgsl::Wgsl;
use crate::wgsl::buffers::imported_tensor;
use crate::{DType, Device, Tensor};

impl Device {
    /// Runs on the application's device and queue. Keep the result: it owns the compiled kernels.
    ///
    /// Calls are gathered before they are submitted. So [`flush`](Self::flush) before you submit or write
    /// anything that must come after them, and submit your own work before a call that must come after it.
    ///
    /// WebGPU's default limits are enough. Ask for the features `SUBGROUP` and `SHADER_INT64` where the adapter has
    /// them, which make the kernels faster, and for its own limits if your tensors pass 128 MiB.
    pub fn from_wgpu_31(device: &wgpu::Device, queue: &wgpu::Queue) -> Result<Self> {
        static SHARED: AtomicU32 = AtomicU32::new(0);
        let place = Place::SharedWgpu(SHARED.fetch_add(1, Ordering::Relaxed));
        Gpu::new(place, device.clone(), queue.clone()).map(Gpu::into_device)
    }

    fn gpu(&self) -> Result<&Gpu> {
        Wgsl::driver_of(self).ok_or_else(|| error!(Argument, "{self} is no wgpu device"))
    }
}

impl Tensor {
    /// The row-major tensor that starts `offset` bytes into one of the application's buffers. Nothing is copied,
    /// and [`view_strided`](Self::view_strided) gives it any other layout. The buffer needs the usage `STORAGE`, and
    /// `COPY_SRC` too if the tensor is to be read on the host.
    ///
    /// Tensors may share a buffer. If a call's output overlaps an input that is not that very tensor, its result
    /// is unspecified.
    pub fn from_wgpu_31_buffer(
        device: &Device,
        buffer: &wgpu::Buffer,
        offset: u64,
        dtype: DType,
        shape: &[usize],
    ) -> Result<Self> {
        let (gpu, usage) = (device.gpu()?, buffer.usage());
        ensure!(
            usage.contains(BufferUsages::STORAGE),
            Argument,
            "the buffer needs the usage STORAGE, and has {usage:?}"
        );
        // Shaders reach only whole words.
        let size = buffer.size() / 4 * 4;
        let import = || gpu.allocator.with_buffers(|buffers| buffers.import(buffer, size));
        // SAFETY: that is the device's own driver, and wgpu initialises every buffer.
        unsafe { imported_tensor(device, (offset, size), dtype, shape, import) }
    }

    /// The buffer that holds the tensor, which is then never reused for another, and the offset in bytes at which it
    /// starts. It has none if it is empty, or is not on a wgpu device.
    ///
    /// [`Device::flush`] before you use it.
    pub fn wgpu_31_buffer(&self) -> Option<(wgpu::Buffer, u64)> {
        self.device()
            .gpu()
            .ok()?
            .allocator
            .with_buffers(|buffers| buffers.export(self.view().as_ptr().addr()))
    }
}
