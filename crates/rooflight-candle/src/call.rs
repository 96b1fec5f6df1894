//! One call: it borrows candle's memory as views, and gives its results back as tensors.

use candle_core::backend::BackendDevice;
use candle_core::cpu_backend::CpuDevice;
use candle_core::op::BackpropOp;
use candle_core::{DType, Device, Error, Result, Shape, Storage, Tensor, bail};
use rooflight::{View, ViewMut};

use crate::address::{Address, theirs};
use crate::cpu;
#[cfg(feature = "cuda")]
use crate::cuda;
#[cfg(feature = "metal")]
use crate::metal;

/// A result that is not yet a tensor.
pub type BareTensor = (Storage, Shape);

/// rooflight on one of candle's devices, for the time of a call.
pub struct Bridge<'a> {
    home: &'a Device,
    pub device: rooflight::Device,
    #[cfg(feature = "cuda")]
    stream: Option<std::sync::Arc<candle_core::cuda::cudarc::driver::CudaStream>>,
    #[cfg(feature = "metal")]
    _lease: Option<metal::Lease>,
}

/// Runs `op` on views of `inputs`, which must all be on `home`.
pub fn with_views<const N: usize, const M: usize>(
    name: &'static str,
    home: &Device,
    inputs: [&Tensor; N],
    op: impl FnOnce(&Bridge<'_>, [View<'_>; N]) -> Result<[BareTensor; M]>,
) -> Result<[BareTensor; M]> {
    if let Some(other) = inputs.iter().find(|input| !input.device().same_device(home)) {
        let (lhs, rhs) = (home.location(), other.device().location());
        return Err(Error::DeviceMismatchBinaryOp { lhs, rhs, op: name }.bt());
    }
    let bridge = Bridge::on(name, home)?;
    let locks = inputs.map(Tensor::storage_and_layout);
    let addresses = all(locks.each_ref().map(|(storage, _)| bridge.read(storage)))?;
    // SAFETY: each layout is its own tensor's.
    let views = all(std::array::from_fn(|at| unsafe { addresses[at].view(&bridge.device, locks[at].1) }))?;
    op(&bridge, views)
}

/// A tensor that is in no graph.
pub fn constant((storage, shape): BareTensor) -> Tensor {
    Tensor::from_storage(storage, shape, BackpropOp::none(), false)
}

fn all<T, const N: usize>(results: [Result<T>; N]) -> Result<[T; N]> {
    let mut failure = None;
    let values = results.map(|result| result.map_err(|error| failure = Some(error)).ok());
    failure.map_or_else(|| Ok(values.map(|value| value.expect("none failed"))), Err)
}

impl<'a> Bridge<'a> {
    fn on(name: &str, home: &'a Device) -> Result<Self> {
        let on = |device| Self {
            home,
            device,
            #[cfg(feature = "cuda")]
            stream: None,
            #[cfg(feature = "metal")]
            _lease: None,
        };
        match home {
            Device::Cpu => Ok(on(rooflight::Device::cpu())),
            #[cfg(feature = "cuda")]
            Device::Cuda(gpu) => {
                cuda::device(gpu).map(|(device, stream)| Self { stream: Some(stream), ..on(device) })
            }
            #[cfg(feature = "metal")]
            Device::Metal(gpu) => {
                let lease = metal::Lease::of(gpu)?;
                let device = lease.device().clone();
                Ok(Self { _lease: Some(lease), ..on(device) })
            }
            _ => {
                let feature = if home.is_metal() { "metal" } else { "cuda" };
                bail!(
                    "{name}: a tensor on {:?} needs the `{feature}` feature of rooflight-candle",
                    home.location()
                )
            }
        }
    }

    fn read<'b>(&'b self, storage: &'b Storage) -> Result<Address<'b>> {
        match storage {
            Storage::Cpu(storage) => cpu::read(storage),
            #[cfg(feature = "cuda")]
            Storage::Cuda(storage) => cuda::read(storage, self.stream.as_ref().expect("the call is on CUDA")),
            #[cfg(feature = "metal")]
            Storage::Metal(storage) => metal::address(storage),
            _ => unreachable!("the device has been checked"),
        }
    }

    fn write<'b>(&'b self, storage: &'b mut Storage) -> Result<Address<'b>> {
        match storage {
            Storage::Cpu(storage) => cpu::write(storage),
            #[cfg(feature = "cuda")]
            Storage::Cuda(storage) => {
                cuda::write(storage, self.stream.as_ref().expect("the call is on CUDA"))
            }
            #[cfg(feature = "metal")]
            Storage::Metal(storage) => metal::address(storage),
            _ => unreachable!("the device has been checked"),
        }
    }

    /// Allocates these results through candle, and has `work` fill them.
    pub fn fill<const M: usize>(
        &self,
        results: rooflight::Result<[(rooflight::DType, rooflight::Layout); M]>,
        work: impl FnOnce([ViewMut<'_>; M]) -> rooflight::Result<()>,
    ) -> Result<[BareTensor; M]> {
        let results = results.map_err(Error::wrap)?;
        let mut outputs =
            all(results.map(|(dtype, layout)| self.allocate(theirs(dtype)?, layout.shape().into())))?;
        let addresses = all(outputs.each_mut().map(|(storage, _)| self.write(storage)))?;
        // SAFETY: each storage is new, and has its result's size.
        let views = all(std::array::from_fn(|at| unsafe {
            ViewMut::from_ptr(&self.device, addresses[at].first, results[at].0, results[at].1)
                .map_err(Error::wrap)
        }))?;
        work(views).map_err(Error::wrap)?;
        #[cfg_attr(
            not(any(feature = "cuda", feature = "metal")),
            expect(clippy::drop_non_drop, reason = "only a GPU's hold anything")
        )]
        drop(addresses);
        Ok(outputs)
    }

    fn allocate(&self, dtype: DType, shape: Shape) -> Result<BareTensor> {
        // SAFETY: an op fills it, or fails and it is dropped.
        let storage = unsafe {
            match self.home {
                Device::Cuda(device) => Storage::Cuda(device.alloc_uninit(&shape, dtype)?),
                #[cfg(feature = "metal")]
                Device::Metal(device) => Storage::Metal(metal::allocate(device, dtype, &shape)?),
                _ => Storage::Cpu(CpuDevice.alloc_uninit(&shape, dtype)?),
            }
        };
        Ok((storage, shape))
    }
}
