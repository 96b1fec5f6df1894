//! An application's own wgpu device and buffers. The names carry its version, so that another can stand beside them.

use std::sync::atomic::{AtomicU32, Ordering};

use wgpu::BufferUsages;

use super::Wgpu;
use super::gpu::{Gpu, locked};
use super::memory::split_address;
use crate::backend::Place;
use crate::error::{Result, ensure, error};
use crate::{DType, Device, Layout, Tensor};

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
        Gpu::new(place, device.clone(), queue.clone()).map(Wgpu::device_of)
    }

    fn gpu(&self) -> Result<&Gpu> {
        self.downcast::<Wgpu>()
            .map(|wgpu| &*wgpu.gpu)
            .ok_or_else(|| error!(Argument, "{self} is no wgpu device"))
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
        let (gpu, layout) = (device.gpu()?, Layout::contiguous(shape)?);
        let (size, usage, bytes) = (buffer.size(), buffer.usage(), (layout.len() * dtype.size()) as u64);
        ensure!(
            usage.contains(BufferUsages::STORAGE),
            Argument,
            "the buffer needs the usage STORAGE, and has {usage:?}"
        );
        ensure!(
            offset.is_multiple_of(dtype.size() as u64),
            Argument,
            "{dtype} data at offset {offset} is not aligned to {} bytes",
            dtype.size()
        );
        // Shaders reach only whole words.
        ensure!(
            offset.checked_add(bytes).is_some_and(|end| end <= size / 4 * 4),
            Argument,
            "{dtype} {shape:?} needs {bytes} bytes from offset {offset}, in whole words, but the buffer has {size}"
        );
        if bytes == 0 {
            return Self::zeros(device, dtype, shape);
        }
        let address = locked(&gpu.memory).import(buffer) + offset as usize;
        // SAFETY: wgpu initialises every buffer, the tensor lies within this one, and the back end has counted it.
        Ok(unsafe { Self::owning(device, std::ptr::without_provenance_mut(address), dtype, layout) })
    }

    /// The buffer that holds the tensor, and the offset in bytes at which it starts. It has none if it is empty,
    /// or is not on a wgpu device. [`Device::flush`] before you use it.
    pub fn wgpu_31_buffer(&self) -> Option<(wgpu::Buffer, u64)> {
        let (number, offset) = split_address(self.view().as_ptr().addr());
        Some((locked(&self.device().gpu().ok()?.memory).export(number)?, offset))
    }
}
