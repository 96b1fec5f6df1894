//! What several families of ops share.

use crate::parameter::InputRole::Operand;
use crate::parameter::ParameterType::{Input, Integer};
use crate::parameter::{ANY_AXIS, Parameter, ParameterType};

pub const X: Parameter = Parameter::placed("x", Input(Operand));
pub const AXIS: Parameter =
    Parameter::new("axis", Integer(&ANY_AXIS), "-1", "For other ops, the one axis to work along");
pub const DTYPE: Parameter =
    Parameter::new("dtype", ParameterType::DType, "None", "The result's dtype, such as f32 or float32");

pub const HALVES_MAY_WIDEN: &str = "float16 and bfloat16 may ask for a ``dtype`` of float32.";
