//! Elementwise methods of candle's `Tensor`, as functions with the same names and arguments, and strided copies.
//!
//! Both operands have one dtype. [`rooflight::Binary`] and [`rooflight::Cast`] give the edge cases.
//!
//! ```
//! use candle_core::{DType, Device, Tensor};
//! use rooflight_candle::map;
//!
//! let row = Tensor::new(&[[1.0f32, 2.0]], &Device::Cpu)?;
//! let products = map::broadcast_mul(&row.t()?, &row)?;
//! assert_eq!(products.to_vec2::<f32>()?, [[1.0, 2.0], [2.0, 4.0]]);
//!
//! let cache = Tensor::zeros((2, 2), DType::F32, &Device::Cpu)?;
//! map::slice_set(&cache, &map::powi(&row, 3)?, 0, 1)?;
//! assert_eq!(cache.to_vec2::<f32>()?, [[0.0, 0.0], [1.0, 8.0]]);
//! # Ok::<(), candle_core::Error>(())
//! ```

use candle_core::{CpuStorage, DType, Error, InplaceOp2, Layout, Result, Tensor, bail};
use rooflight::{Binary, Cast, Unary};

use crate::address::{Address, ours};
use crate::cpu;
use crate::forms::run;

macro_rules! functions {
    ($($doc:literal $name:ident => $op:ident,)*) => {$(
        #[doc = concat!($doc, ", after broadcasting both.")]
        pub fn $name(a: &Tensor, b: &Tensor) -> Result<Tensor> {
            run!(stringify!($name), [a, b], Binary::$op(), a, b => a.$op(b))
        }
    )*};
}

functions! {
    "`a + b`" broadcast_add => add,
    "`a - b`" broadcast_sub => subtract,
    "`a * b`" broadcast_mul => multiply,
    "`a / b`" broadcast_div => divide,
    "The smaller, or NaN if either is" broadcast_minimum => minimum,
    "The larger, or NaN if either is" broadcast_maximum => maximum,
    "`a == b` as u8" broadcast_eq => equal,
    "`a != b` as u8" broadcast_ne => not_equal,
    "`a < b` as u8" broadcast_lt => less,
    "`a <= b` as u8" broadcast_le => less_equal,
    "`a > b` as u8" broadcast_gt => greater,
    "`a >= b` as u8" broadcast_ge => greater_equal,
}

/// `xs^n`, by repeated squaring.
pub fn powi(xs: &Tensor, n: i32) -> Result<Tensor> {
    run!("powi", [xs], Unary::powi(n), xs => xs.powi(n))
}

/// `xs` in `dtype`, with one rounding, and contiguous.
pub fn to_dtype(xs: &Tensor, dtype: DType) -> Result<Tensor> {
    if xs.dtype() == dtype && xs.is_contiguous() {
        return Ok(xs.clone());
    }
    let dtype = ours(dtype)?;
    run!("to_dtype", [xs], Cast::to(dtype), xs => xs.cast(dtype))
}

/// `xs` itself if it is contiguous, or else a copy that is.
pub fn contiguous(xs: &Tensor) -> Result<Tensor> {
    to_dtype(xs, xs.dtype())
}

/// Overwrites `target` from `offset` on along `dim`, as a KV cache is filled. Either tensor may be strided.
pub fn slice_set(target: &Tensor, source: &Tensor, dim: usize, offset: usize) -> Result<()> {
    if source.dtype() != target.dtype() {
        bail!("slice_set: source is {:?}, expected {:?} as the target is", source.dtype(), target.dtype());
    }
    target.narrow(dim, offset, source.dim(dim)?)?.inplace_op2(source, &Overwrite)
}

struct Overwrite;

fn overwrite(
    device: &rooflight::Device,
    mut to: (Address<'_>, &Layout),
    from: (Address<'_>, &Layout),
) -> Result<()> {
    // SAFETY: candle gives each storage with its own tensor's layout, and refuses two that share one.
    let (out, x) = unsafe { (to.0.view_mut(device, to.1)?, from.0.view(device, from.1)?) };
    Cast::to(out.dtype()).run_into(device, x, out).map_err(Error::wrap)
}

impl InplaceOp2 for Overwrite {
    fn name(&self) -> &'static str {
        "slice_set"
    }

    fn cpu_fwd(&self, to: &mut CpuStorage, own: &Layout, from: &CpuStorage, other: &Layout) -> Result<()> {
        overwrite(&rooflight::Device::cpu(), (cpu::write(to)?, own), (cpu::read(from)?, other))
    }

    #[cfg(feature = "cuda")]
    fn cuda_fwd(
        &self,
        to: &mut candle_core::CudaStorage,
        own: &Layout,
        from: &candle_core::CudaStorage,
        other: &Layout,
    ) -> Result<()> {
        use crate::cuda;

        let (device, stream) = &cuda::device(&to.device)?;
        overwrite(device, (cuda::write(to, stream)?, own), (cuda::read(from, stream)?, other))
    }

    #[cfg(feature = "metal")]
    fn metal_fwd(
        &self,
        to: &mut candle_core::MetalStorage,
        own: &Layout,
        from: &candle_core::MetalStorage,
        other: &Layout,
    ) -> Result<()> {
        use candle_core::backend::BackendStorage;

        use crate::metal::{Lease, address};

        overwrite(Lease::of(to.device())?.device(), (address(to)?, own), (address(from)?, other))
    }
}
