//! The memory and streams of candle's CUDA tensors.

use std::ptr::without_provenance_mut;
use std::sync::{Arc, Mutex, PoisonError};

use candle_core::backend::BackendStorage;
use candle_core::cuda::CudaStorageSlice;
use candle_core::cuda::cudarc::driver::{CudaStream, DevicePtr, DevicePtrMut, SyncOnDrop};
use candle_core::{CudaDevice, CudaStorage, DType, Error, Result};

use crate::address::{Address, unsupported, with_dtypes};

/// rooflight on the stream of `home`, and that stream.
pub fn device(home: &CudaDevice) -> Result<(rooflight::Device, Arc<CudaStream>)> {
    // A device owns its stream's scratch, so it is kept for as long as candle keeps the stream.
    static KNOWN: Mutex<Vec<(rooflight::Device, Arc<CudaStream>)>> = Mutex::new(Vec::new());
    let (stream, mut known) = (home.cuda_stream(), KNOWN.lock().unwrap_or_else(PoisonError::into_inner));
    if let Some(found) = known.iter().find(|(_, own)| Arc::ptr_eq(own, &stream)) {
        return Ok(found.clone());
    }
    known.retain(|(_, stream)| Arc::strong_count(stream) > 1);
    let gpu = rooflight::Device::cuda(stream.context().ordinal());
    // SAFETY: candle uses the primary context, the stream is dropped after the device, and the guards of the
    // addresses order the uses of a tensor on two streams.
    let device =
        gpu.and_then(|gpu| unsafe { gpu.on_cuda_stream(stream.cu_stream().cast()) }).map_err(Error::wrap)?;
    known.push((device.clone(), stream.clone()));
    Ok((device, stream))
}

fn guarded((first, guard): (u64, SyncOnDrop<'_>), dtype: DType) -> Address<'_> {
    Address { _guard: Some(guard), ..Address::new(without_provenance_mut(first as usize), dtype) }
}

pub fn read<'a>(storage: &'a CudaStorage, stream: &'a CudaStream) -> Result<Address<'a>> {
    macro_rules! address {
        ($($name:ident)*) => {
            match &storage.slice {
                $(CudaStorageSlice::$name(slice) => Ok(guarded(slice.device_ptr(stream), storage.dtype())),)*
                _ => Err(unsupported(storage.dtype())),
            }
        };
    }
    with_dtypes!(address)
}

pub fn write<'a>(storage: &'a mut CudaStorage, stream: &'a CudaStream) -> Result<Address<'a>> {
    let dtype = storage.dtype();
    macro_rules! address {
        ($($name:ident)*) => {
            match &mut storage.slice {
                $(CudaStorageSlice::$name(slice) => Ok(guarded(slice.device_ptr_mut(stream), dtype)),)*
                _ => Err(unsupported(dtype)),
            }
        };
    }
    with_dtypes!(address)
}
