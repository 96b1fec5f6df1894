//! How far each unary function is from its reference, at worst.

use std::fmt;

use rooflight::DType::{BF16, F16, F32};
use rooflight::{DType, Device};

use crate::array::{bits_of_float, float_of};
use crate::call::{Recipe, tensor};
use crate::data::{Data, SPREAD_COUNT};
use crate::failure::Failure;
use crate::guarded::Queued;
use crate::limits;
use crate::ops::unary::{FUNCTIONS, Function};

/// One function's errors. It displays as a row under [`Accuracy::HEADING`].
pub struct Accuracy {
    function: Function,
    /// Relative to what the contract measures it against.
    single: f64,
    /// How many values of f16, and of bf16, do not give the nearest result.
    misrounded: [usize; 2],
}

impl Accuracy {
    /// That of a table in Markdown.
    pub const HEADING: &str =
        "| Function | Worst error in f32 | f16 misrounded | bf16 misrounded |\n| --- | ---: | ---: | ---: |";

    /// Of each function that rounds, as it is measured.
    pub fn of_each(device: &Device) -> impl Iterator<Item = Result<Self, Failure>> {
        FUNCTIONS.into_iter().filter(Function::rounds).map(|function| {
            let single = results(device, function, F32)?
                .map(|(got, (value, size))| (got - value).abs() / size)
                .fold(0.0, f64::max);
            let misrounded = |dtype| {
                let nearest = |value| float_of(dtype, bits_of_float(dtype, value));
                Ok::<_, Failure>(
                    results(device, function, dtype)?
                        .filter(|&(got, (value, _))| got != nearest(value))
                        .count(),
                )
            };
            Ok(Self { function, single, misrounded: [misrounded(F16)?, misrounded(BF16)?] })
        })
    }
}

impl fmt::Display for Accuracy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { function, single, misrounded: [f16, bf16] } = self;
        write!(f, "| {function} | {single:.1e} | {f16} | {bf16} |")
    }
}

/// The function of every half, or of values of f32 spread evenly over its bits.
pub(crate) fn dense_sweep(function: Function, dtype: DType) -> Recipe {
    function.of(tensor(dtype, &[if dtype == F32 { SPREAD_COUNT } else { 1 << 16 }]).holding(Data::Spread))
}

/// Each finite result, with the reference and the size of its terms.
fn results(
    device: &Device,
    function: Function,
    dtype: DType,
) -> Result<impl Iterator<Item = (f64, (f64, f64))>, Failure> {
    let call = dense_sweep(function, dtype);
    let mut inputs = call.generate();
    let mut got = Queued::new(device.into(), &call, &mut inputs)?.results()?;
    limits::judge(device, &call, &inputs, &got).map_err(|failure| failure.during(&call))?;
    let got = got.remove(0);
    Ok((0..got.len()).filter_map(move |index| {
        // Where a device may flush subnormals, they would be its only errors in sight.
        let x = Some(inputs[0].float(index)).filter(|x| x.abs() >= f32::MIN_POSITIVE.into())?;
        let reference = function.reference_of(x);
        (got.float(index).is_finite() && reference.0.abs() >= f32::MIN_POSITIVE.into())
            .then(|| (got.float(index), reference))
    }))
}
