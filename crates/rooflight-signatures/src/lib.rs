//! One declaration of each op, for the front ends. It is no stable interface.
//!
//! A [`Signature`] has an op's parameters with their defaults, its results with their rules, its docstring, and the
//! call of the library that it stands for. A front end turns what its user gave into [`Arguments`], and has no code
//! for any one op. The Python functions, PyTorch's custom ops and the command's flags all follow from [`all`].

mod arguments;
mod ops;
mod parameter;
mod request;
mod signature;

pub use arguments::{Argument, Arguments, FromArgument, Integers, MAX_PARAMETERS};
pub use ops::{all, named};
pub use parameter::{InputRole, IntegerRange, Parameter, ParameterType};
pub use request::{BoundOp, Request};
pub use signature::{DTypeRule, ExprBody, FusedStep, ResultRule, ShapeRule, Signature};
