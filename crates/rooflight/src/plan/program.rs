//! Elementwise expressions. A GPU prints one into a kernel; the CPU evaluates it over tiles.

use arrayvec::ArrayVec;

use super::Origin;
use crate::DType;

pub const MAX_INPUTS: usize = 3;
const MAX_SCALARS: usize = 3;
pub const MAX_NODES: usize = 6;

/// Only `Negative` and `Abs` take integers; the rest take floats.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum UnaryOp {
    Negative,
    Abs,
    Floor,
    Ceil,
    Round,
    Exp,
    Log,
    Log1p,
    Sqrt,
    Rsqrt,
    Sin,
    Cos,
    Tanh,
    Erf,
    Sigmoid,
    Softplus,
    Silu,
    Gelu,
    GeluTanh,
}

/// Only `Minimum` and `Maximum` take bools, and are then `and` and `or`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BinaryOp {
    Add,
    Subtract,
    Multiply,
    Divide,
    Minimum,
    Maximum,
    Pow,
}

/// The two that are missing are these with their operands swapped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CompareOp {
    Equal,
    NotEqual,
    Less,
    LessEqual,
}

/// The index of an earlier node.
pub type NodeId = u8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    /// Loads this input. Any non-zero byte is a true bool.
    Input(u8),
    /// This scalar, everywhere.
    Scalar(u8),
    Unary(UnaryOp, NodeId),
    Binary(BinaryOp, NodeId, NodeId),
    Compare(CompareOp, NodeId, NodeId),
    /// The condition, the value where it holds, the value where it does not.
    Select(NodeId, NodeId, NodeId),
    /// A base, and the scalar that holds its i32 exponent.
    Powi(NodeId, u8),
    /// Converts to the node's dtype with one rounding. This is the only step that rounds to a half.
    Cast(NodeId),
}

/// A value of type `dtype.compute()`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    pub step: Step,
    pub dtype: DType,
}

/// Nodes in the order of evaluation. The last is the result, and has the output's compute type.
#[derive(Clone, Debug, Default)]
pub struct Program {
    pub nodes: ArrayVec<Node, MAX_NODES>,
    pub inputs: ArrayVec<Origin, MAX_INPUTS>,
    /// Each in the low bits. They are apart from the nodes so that a new value needs no new kernel.
    pub scalars: ArrayVec<u64, MAX_SCALARS>,
}

impl Program {
    pub fn push(&mut self, step: Step, dtype: DType) -> NodeId {
        self.nodes.push(Node { step, dtype });
        self.nodes.len() as NodeId - 1
    }

    pub fn push_input(&mut self, input: Origin) -> NodeId {
        self.inputs.push(input);
        self.push(Step::Input(self.inputs.len() as u8 - 1), input.dtype)
    }

    /// Returns the scalar's slot, not a node.
    pub fn push_scalar(&mut self, bits: u64) -> u8 {
        self.scalars.push(bits);
        self.scalars.len() as u8 - 1
    }
}
