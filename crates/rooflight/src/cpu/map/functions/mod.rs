//! The elementwise functions, by family. A family's file has both the maths of a function and its kernel.
//!
//! Polynomials and ratios of them are minimax fits, to the relative error that each states, from the lowest power on.

pub mod arithmetic;
mod circle;
pub mod exponentials;
pub mod integers;
pub mod normal;
mod powers;
mod rare;
pub mod variates;

use super::strip::StripKernel;
use crate::DType;
use crate::plan::{BinaryOp, UnaryOp};

pub unsafe fn unary(op: UnaryOp, dtype: DType) -> StripKernel {
    let of_floats = [arithmetic::unary, exponentials::unary, circle::unary, normal::unary];
    first_of(if dtype.is_float() { &of_floats } else { &[integers::unary] }, op, dtype)
}

pub unsafe fn binary(op: BinaryOp, dtype: DType) -> StripKernel {
    let of_floats = [arithmetic::binary, powers::binary, circle::binary];
    first_of(if dtype.is_float() { &of_floats } else { &[integers::binary] }, op, dtype)
}

/// Gives none for a function of another family.
type KernelsOfFamily<Op> = unsafe fn(Op, DType) -> Option<StripKernel>;

unsafe fn first_of<Op: Copy + std::fmt::Debug>(
    families: &[KernelsOfFamily<Op>],
    op: Op,
    dtype: DType,
) -> StripKernel {
    let kernel = families.iter().find_map(|family| family(op, dtype));
    kernel.unwrap_or_else(|| unreachable!("no family has {op:?} of {dtype}"))
}
