//! What several families of ops share.

use crate::parameter::InputRole::Operand;
use crate::parameter::ParameterType::{Float, Input, Integer};
use crate::parameter::{ANY_AXIS, Parameter, ParameterType, WORD};

pub const X: Parameter = Parameter::placed("x", Input(Operand));
pub const AXIS: Parameter =
    Parameter::new("axis", Integer(&ANY_AXIS), "-1", "For other ops, the one axis to work along");
pub const DTYPE: Parameter =
    Parameter::new("dtype", ParameterType::DType, "None", "The result's dtype, such as f32 or float32");
pub const SEED: Parameter = Parameter::required("seed", Integer(&WORD), "The seed");
pub const STREAM: Parameter =
    Parameter::new("stream", Integer(&WORD), "0", "Which of the seed's streams to draw from");
pub const OFFSET: Parameter =
    Parameter::new("offset", Integer(&WORD), "0", "How many elements of the stream to skip");
pub const SCALE: Parameter = Parameter::new("scale", Float, "1.0", "Multiply the logits first");
pub const SOFTCAP: Parameter =
    Parameter::new("softcap", Float, "None", "Bound the scaled logits z as X * tanh(z / X)");

/// Holds the place of an op's tensor, where a fused function brings its own.
pub const NO_TENSOR: &[f32] = &[];

pub const HALVES_MAY_WIDEN: &str = "float16 and bfloat16 may ask for a ``dtype`` of float32.";
