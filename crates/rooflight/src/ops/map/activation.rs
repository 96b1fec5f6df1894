//! The functions that a gated linear unit may apply to its gate.

use std::str::FromStr;

use crate::error::{Error, Result, error};
use crate::plan::UnaryOp;

/// What [`Binary::glu`](crate::Binary::glu) applies to its gate. Each is the [`Unary`](crate::Unary) of that name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Activation {
    /// SwiGLU, as in Llama, Mistral and Qwen.
    #[default]
    Silu,
    /// GeGLU, by the error function.
    Gelu,
    /// GeGLU, by the tanh approximation, as in Gemma.
    GeluTanh,
    /// The original GLU.
    Sigmoid,
}

impl Activation {
    pub(in crate::ops) fn function(self) -> UnaryOp {
        match self {
            Self::Silu => UnaryOp::Silu,
            Self::Gelu => UnaryOp::Gelu,
            Self::GeluTanh => UnaryOp::GeluTanh,
            Self::Sigmoid => UnaryOp::Sigmoid,
        }
    }
}

/// Parses `silu`, `gelu`, `gelu_tanh` or `sigmoid`.
impl FromStr for Activation {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "silu" => Ok(Self::Silu),
            "gelu" => Ok(Self::Gelu),
            "gelu_tanh" => Ok(Self::GeluTanh),
            "sigmoid" => Ok(Self::Sigmoid),
            _ => Err(error!(
                Argument,
                "unknown activation {name:?}, expected silu, gelu, gelu_tanh or sigmoid"
            )),
        }
    }
}
