//! The elementwise functions that every back end computes.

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
    TruncDivide,
    FloorDivide,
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
