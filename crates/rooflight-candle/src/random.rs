//! Seeded random fills.

use candle_core::{DType, Device, Result, Shape, Tensor};
use rooflight::{Layout, Random};

use crate::address::ours;
use crate::call::{constant, with_views};

/// A tensor of the numbers that `random` names.
///
/// ```
/// use candle_core::{DType, Device};
/// use rooflight_candle::{Random, random::fill};
///
/// let words = fill(Random::bits(42).stream(7).offset(5), 2, DType::U32, &Device::Cpu)?;
/// assert_eq!(words.to_vec1::<u32>()?, [1611620758, 2412640497]);
/// # Ok::<(), candle_core::Error>(())
/// ```
pub fn fill(random: Random, shape: impl Into<Shape>, dtype: DType, device: &Device) -> Result<Tensor> {
    let (shape, dtype) = (shape.into(), ours(dtype)?);
    let [values] = with_views("fill", device, [], |bridge, []| {
        let result = Layout::contiguous(shape.dims()).map(|layout| [(dtype, layout)]);
        bridge.fill(result, |[out]| random.run_into(&bridge.device, out))
    })?;
    Ok(constant(values))
}
