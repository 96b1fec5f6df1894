//! What arithmetic refuses, since the library would give a number that nobody meant.

use anyhow::{Result, bail, ensure};
use rooflight::{DType, Device, Domain, Reduce, Tensor};
use rooflight_signatures::Signature;

use super::input::GivenInput;

const CAST: &str = "cast the file first, as `rooflight run astype FILE f32 -o CAST.npy` does";

/// The dtype that float arithmetic on `dtype` is done in.
pub fn computed(dtype: DType) -> DType {
    if dtype == DType::F64 { DType::F64 } else { DType::F32 }
}

/// What an op's literal operands are to be. As on a calculator, whole numbers that are divided or raised to a negative
/// power are floats, which a file of integers cannot be. `n` is the exponent of powi.
pub fn domain_for(signature: &Signature, operands: &[&GivenInput], n: Option<i32>) -> Result<Domain> {
    let integers = operands.iter().filter_map(|input| input.dtype()).find(|dtype| dtype.is_integer());
    let divides = match (signature.name, operands) {
        ("divide", _) => true,
        ("pow", [_, exponent]) => has_negative(exponent)?,
        ("powi", _) => n < Some(0),
        _ => false,
    };
    match integers.filter(|_| divides) {
        Some(dtype) if signature.name == "divide" => {
            bail!("divide needs floats, and a file is {dtype}; use floor_divide or trunc_divide, or {CAST}")
        }
        Some(dtype) => bail!("a negative power needs floats, and a file is {dtype}; {CAST}"),
        None => {}
    }
    if let (Domain::Numbers, [a, b]) = (signature.domain, operands) {
        check_literal(a, b).and(check_literal(b, a))?;
    }
    Ok(if divides { Domain::Floats } else { signature.domain })
}

/// A literal takes the dtype of the file beside it, which must not change what it means.
fn check_literal(file: &GivenInput, literal: &GivenInput) -> Result<()> {
    let (Some(dtype), GivenInput::Literal(literal)) = (file.dtype(), literal) else { return Ok(()) };
    if dtype.is_float() {
        return literal.to_tensor(&Device::cpu(), computed(dtype)).map(drop);
    }
    match literal.numbers.iter().find(|number| number.is_float()) {
        Some(float) => bail!("a file is {dtype}, and {float} is a float; write an integer, or {CAST}"),
        None => Ok(()),
    }
}

/// Whether a literal, or a file of integers, has a number below 0.
fn has_negative(exponent: &GivenInput) -> Result<bool> {
    match exponent {
        GivenInput::Tensor(tensor) if tensor.dtype().is_integer() && !tensor.shape().contains(&0) => {
            Ok(Reduce::min().run(tensor.device(), tensor)?.to_scalars()?[0].to_f64() < 0.0)
        }
        other => Ok(other.numbers().iter().any(|number| number.to_f64() < 0.0)),
    }
}

/// Compares integers with the same call's result in f64. One that wrapped is off by its dtype's whole range or more,
/// which is far more than f64 rounds by.
pub fn check_unwrapped(result: &Tensor, estimate: &Tensor) -> Result<()> {
    let dtype = result.dtype();
    let half_range = 2f64.powi(8 * dtype.size() as i32 - 1);
    for (result, estimate) in result.to_scalars()?.into_iter().zip(estimate.to_scalars()?) {
        ensure!(
            (result.to_f64() - estimate.to_f64()).abs() < half_range,
            "the result has {estimate}, which {dtype} cannot hold; write a number as a float, such as 2.0, to get floats"
        );
    }
    Ok(())
}
