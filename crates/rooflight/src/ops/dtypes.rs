//! The dtypes of results.

use crate::DType;
use crate::error::{Result, error};
use crate::plan::Fold;

/// The result's dtype where it is x's own, except that halves may ask for f32.
pub fn same_or_computed(x: DType, requested: Option<DType>) -> Result<DType> {
    match requested.unwrap_or(x) {
        dtype if dtype == x || dtype == x.compute() => Ok(dtype),
        dtype => {
            Err(error!(DType, "x is {x}, which cannot give a result of {dtype}; cast x to {dtype} first"))
        }
    }
}

/// The result's dtype for a reduction or a scan by `fold`.
pub fn fold_dtype(fold: Fold, x: DType, requested: Option<DType>) -> Result<DType> {
    match requested {
        _ if x.is_float() || matches!(fold, Fold::Min | Fold::Max) => same_or_computed(x, requested),
        None if x.is_signed() || x == DType::Bool => Ok(DType::I64),
        None => Ok(DType::U64),
        Some(dtype) if dtype.is_integer() => Ok(dtype),
        Some(dtype) if dtype.is_float() => same_or_computed(x, requested),
        Some(dtype) => Err(error!(DType, "a sum or product of {x} needs an integer result, got {dtype}")),
    }
}
