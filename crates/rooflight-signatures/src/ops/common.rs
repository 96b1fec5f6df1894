//! What several families of ops share.

use crate::parameter::{IntegerRange, Parameter, ParameterType};

pub const X: Parameter = Parameter::operand("x");
pub const AXIS: Parameter = Parameter::integer("axis", IntegerRange::Axis)
    .default("-1")
    .help("For other ops, the one axis to work along");
pub const DTYPE: Parameter = Parameter::new("dtype", ParameterType::DType)
    .optional()
    .help("The result's dtype, such as f32 or float32");

pub const HALVES_MAY_WIDEN: &str = "float16 and bfloat16 may ask for a ``dtype`` of float32.";
