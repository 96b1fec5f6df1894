//! From candle's dtypes, storage and layouts to rooflight's views.

use candle_core::{DType, Error, Layout, Result, bail};
use rooflight::{View, ViewMut};

/// The dtypes that both libraries have, by candle's name for each.
macro_rules! with_dtypes {
    ($then:ident) => {
        $then!(U8 U32 I16 I32 I64 F8E4M3 F16 BF16 F32 F64)
    };
}

pub(crate) use with_dtypes;

/// The address of a storage's first element. On a GPU, it must live until the work is queued.
pub struct Address<'a> {
    pub first: *mut u8,
    pub dtype: DType,
    #[cfg(feature = "cuda")]
    pub _guard: Option<candle_core::cuda::cudarc::driver::SyncOnDrop<'a>>,
    /// Metal has no addresses. This tensor of the whole buffer keeps the one that rooflight gave it.
    #[cfg(feature = "metal")]
    pub _buffer: Option<rooflight::Tensor>,
    pub borrow: std::marker::PhantomData<&'a ()>,
}

impl Address<'_> {
    pub fn new(first: *mut u8, dtype: DType) -> Self {
        Self {
            first,
            dtype,
            #[cfg(feature = "cuda")]
            _guard: None,
            #[cfg(feature = "metal")]
            _buffer: None,
            borrow: std::marker::PhantomData,
        }
    }

    fn place(&self, layout: &Layout) -> Result<(*mut u8, rooflight::DType, rooflight::Layout)> {
        let (dtype, strides) = (ours(self.dtype)?, layout.stride().iter().map(|&stride| stride as isize));
        let own =
            rooflight::Layout::strided(layout.dims(), &strides.collect::<Vec<_>>()).map_err(Error::wrap)?;
        Ok((self.first.wrapping_add(layout.start_offset() * dtype.size()), dtype, own))
    }

    /// # Safety
    /// `layout` is that of a tensor on this storage, which is on `device`.
    pub unsafe fn view(&self, device: &rooflight::Device, layout: &Layout) -> Result<View<'_>> {
        let (first, dtype, layout) = self.place(layout)?;
        // SAFETY: the caller's condition, and the storage is borrowed.
        unsafe { View::from_ptr(device, first, dtype, layout) }.map_err(Error::wrap)
    }

    /// # Safety
    /// As for [`view`](Self::view), and the storage was borrowed for writing.
    pub unsafe fn view_mut(&mut self, device: &rooflight::Device, layout: &Layout) -> Result<ViewMut<'_>> {
        let (first, dtype, layout) = self.place(layout)?;
        // SAFETY: the caller's condition.
        unsafe { ViewMut::from_ptr(device, first, dtype, layout) }.map_err(Error::wrap)
    }
}

pub fn unsupported(dtype: DType) -> Error {
    Error::UnsupportedDTypeForOp(dtype, "rooflight").bt()
}

pub fn ours(dtype: DType) -> Result<rooflight::DType> {
    macro_rules! translate {
        ($($name:ident)*) => {
            match dtype {
                $(DType::$name => Ok(rooflight::DType::$name),)*
                _ => Err(unsupported(dtype)),
            }
        };
    }
    with_dtypes!(translate)
}

/// candle keeps truths in bytes.
pub fn theirs(dtype: rooflight::DType) -> Result<DType> {
    macro_rules! translate {
        ($($name:ident)*) => {
            match dtype {
                rooflight::DType::Bool => Ok(DType::U8),
                $(rooflight::DType::$name => Ok(DType::$name),)*
                _ => bail!("candle has no {dtype}"),
            }
        };
    }
    with_dtypes!(translate)
}
