//! Ops that move values without computing: casts, strided copies and fills.

use super::expression::Expression;
use crate::error::Result;
use crate::ops::{Call, call_forms};
use crate::plan::{Origin, Step};
use crate::view::Region;
use crate::{DType, Device, Scalar, Tensor, ViewMut};

/// Converts to a dtype, rounding once, to nearest even. To the same dtype it is the strided copy, bit for bit.
///
/// Float to integer truncates and saturates, with NaN as 0. Integer to integer wraps. Anything but 0 is true.
/// [`f8_e4m3`](crate::f8_e4m3) has no infinity, and saturates too.
///
/// ```
/// # use rooflight::{Cast, DType, Device, Tensor};
/// # let device = Device::best();
/// let x = Tensor::from_slice(&device, &[1.9f32, -1.0, 300.0, f32::NAN], &[2, 2])?;
/// let bytes = Cast::to(DType::U8).run(&device, x.view().transpose(0, 1)?)?;
/// assert_eq!(bytes.to_vec::<u8>()?, [1, 255, 0, 0]);
/// # Ok::<(), rooflight::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Cast {
    dtype: DType,
}

impl Cast {
    /// Converts to `dtype`.
    pub const fn to(dtype: DType) -> Self {
        Self { dtype }
    }

    call_forms!();

    fn name(&self) -> &'static str {
        "astype"
    }

    fn apply(&self, call: &mut Call<'_>, x: &Region) -> Result<()> {
        call.reaches("x", x)?;
        let Some(&(mut out)) = call.output(self.dtype, x.shape())? else { return Ok(()) };
        let mut x = *x;
        if x.dtype() == out.dtype() {
            (x, out) = (as_bits(x), as_bits(out));
        }
        let mut expression = Expression::default();
        let value = expression.load("x", &x)?;
        // Within one compute type, the load and the store do all the converting.
        if x.dtype().compute() != out.dtype().compute() {
            expression.program.push(Step::Cast(value), self.dtype);
        }
        expression.store(call.backend(), &out)
    }
}

/// The same memory as unsigned integers, which keep a NaN's payload and share their kernels.
fn as_bits(region: Region) -> Region {
    let dtype = match region.dtype() {
        DType::Bool => DType::Bool,
        dtype => dtype.unsigned(),
    };
    Region { origin: Origin { dtype, ..region.origin }, ..region }
}

/// Sets every element to one value. A float dtype rounds it, and an integer dtype that cannot hold it is an error.
///
/// ```
/// # use rooflight::{DType, Device, Fill, Tensor};
/// # let device = Device::best();
/// let mut x = Tensor::zeros(&device, DType::I32, &[4])?;
/// Fill::new(7).run_into(&device, x.view_mut().step_by(0, 2)?)?;
/// assert_eq!(x.to_vec::<i32>()?, [7, 0, 7, 0]);
/// # Ok::<(), rooflight::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Fill {
    value: Scalar,
}

impl Fill {
    /// Fills with `value`.
    pub fn new(value: impl Into<Scalar>) -> Self {
        Self { value: value.into() }
    }

    /// Fills a new row-major tensor.
    pub fn run(&self, device: &Device, dtype: DType, shape: &[usize]) -> Result<Tensor> {
        Call::allocating("fill", device, |call| fill(call, self.value, dtype, shape))
    }

    /// Fills `out`. An error leaves it untouched.
    pub fn run_into<'out>(&self, device: &Device, out: impl Into<ViewMut<'out>>) -> Result<()> {
        let out = out.into();
        Call::writing("fill", device, &out, |call| fill(call, self.value, out.dtype(), out.shape()))
    }
}

fn fill(call: &mut Call<'_>, value: Scalar, dtype: DType, shape: &[usize]) -> Result<()> {
    let mut expression = Expression::default();
    expression.scalar(value, dtype)?;
    call.output(dtype, shape)?.map_or(Ok(()), |out| expression.store(call.backend(), out))
}

impl Tensor {
    /// A tensor of zeros.
    pub fn zeros(device: &Device, dtype: DType, shape: &[usize]) -> Result<Self> {
        Fill::new(0).run(device, dtype, shape)
    }
}
