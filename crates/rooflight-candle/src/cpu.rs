//! The memory of candle's CPU tensors.

use candle_core::backend::BackendStorage;
use candle_core::{CpuStorage, Result};

use crate::address::{Address, unsupported, with_dtypes};

pub fn read(storage: &CpuStorage) -> Result<Address<'_>> {
    macro_rules! address {
        ($($name:ident)*) => {
            match storage {
                $(CpuStorage::$name(data) => Ok(Address::new(data.as_ptr().cast_mut().cast(), storage.dtype())),)*
                _ => Err(unsupported(storage.dtype())),
            }
        };
    }
    with_dtypes!(address)
}

pub fn write(storage: &mut CpuStorage) -> Result<Address<'_>> {
    let dtype = storage.dtype();
    macro_rules! address {
        ($($name:ident)*) => {
            match storage {
                $(CpuStorage::$name(data) => Ok(Address::new(data.as_mut_ptr().cast(), dtype)),)*
                _ => Err(unsupported(dtype)),
            }
        };
    }
    with_dtypes!(address)
}
