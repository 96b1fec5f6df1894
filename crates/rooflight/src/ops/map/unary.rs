//! Functions of one tensor.

use super::expression::Expression;
use crate::DType;
use crate::error::{Result, ensure};
use crate::ops::{Call, call_forms, check_floats};
use crate::plan::UnaryOp::{Abs, Ceil, Floor, Negative, Round};
use crate::plan::{CompareOp, NodeId, Step, UnaryOp};
use crate::view::Region;

/// A function of each element. The result has the input's shape and dtype.
///
/// `negative`, `abs`, `powi` and the three roundings take integers too, `logical_not` takes bool, and the rest take
/// floats. A NaN gives NaN.
///
/// ```
/// # use rooflight::{Device, Tensor, Unary};
/// # let device = Device::best();
/// let mut x = Tensor::from_slice(&device, &[-2.0f32, 3.0], &[2])?;
/// Unary::powi(3).run_in_place(&device, &mut x)?;
/// assert_eq!(x.to_vec::<f32>()?, [-8.0, 27.0]);
/// assert_eq!(Unary::abs().run(&device, &x)?.to_vec::<f32>()?, [8.0, 27.0]);
/// # Ok::<(), rooflight::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Unary {
    name: &'static str,
    function: Function,
}

#[derive(Clone, Copy, Debug)]
enum Function {
    Plain(UnaryOp),
    Powi(i32),
    Not,
}

macro_rules! functions {
    ($($(#[$doc:meta])* $name:ident => $op:ident,)*) => {$(
        $(#[$doc])*
        pub const fn $name() -> Self {
            Self { name: stringify!($name), function: Function::Plain(UnaryOp::$op) }
        }
    )*};
}

impl Unary {
    functions! {
        /// `-x`. Integers wrap.
        negative => Negative,
        /// `|x|`. The lowest signed integer wraps to itself.
        abs => Abs,
        /// The nearest integer at or below `x`.
        floor => Floor,
        /// The nearest integer at or above `x`.
        ceil => Ceil,
        /// The nearest integer, with ties to even.
        round => Round,
        /// `e^x`.
        exp => Exp,
        /// The natural logarithm: minus infinity at 0, and NaN below.
        log => Log,
        /// `log(1 + x)`, accurate near 0: minus infinity at -1, and NaN below.
        log1p => Log1p,
        /// The square root, which is NaN below 0.
        sqrt => Sqrt,
        /// `1 / sqrt(x)`: infinite at 0, and NaN below.
        rsqrt => Rsqrt,
        /// The sine of `x` radians, which is NaN at the infinities.
        sin => Sin,
        /// The cosine of `x` radians, which is NaN at the infinities.
        cos => Cos,
        /// The hyperbolic tangent.
        tanh => Tanh,
        /// The error function.
        erf => Erf,
        /// `1 / (1 + e^-x)`.
        sigmoid => Sigmoid,
        /// `log(1 + e^x)`, which does not overflow.
        softplus => Softplus,
        /// `x * sigmoid(x)`, and 0 at minus infinity.
        silu => Silu,
        /// `x * (1 + erf(x / sqrt(2))) / 2`, and 0 at minus infinity.
        gelu => Gelu,
        /// `x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 x^3))) / 2`, and 0 at minus infinity.
        gelu_tanh => GeluTanh,
    }

    /// `x^n`, for any base. `x^0` is 1. For integers it wraps, and a negative `n` truncates as division does.
    pub const fn powi(n: i32) -> Self {
        Self { name: "powi", function: Function::Powi(n) }
    }

    /// `!x`.
    pub const fn logical_not() -> Self {
        Self { name: "logical_not", function: Function::Not }
    }

    call_forms!(and in place);

    pub(in crate::ops) fn name(&self) -> &'static str {
        self.name
    }

    pub(in crate::ops) fn gives_bool(&self) -> bool {
        matches!(self.function, Function::Not)
    }

    pub(in crate::ops) fn needs_floats(&self) -> bool {
        matches!(self.function, Function::Plain(op) if !matches!(op, Negative | Abs | Floor | Ceil | Round))
    }

    /// Adds it to an expression, as a function of the node `x`.
    pub(in crate::ops) fn push(&self, expression: &mut Expression<'_>, x: NodeId) -> Result<NodeId> {
        let dtype = expression.program.dtype_of(x);
        if self.needs_floats() {
            check_floats("x", dtype)?;
        } else if let Function::Not = self.function {
            ensure!(dtype == DType::Bool, DType, "x is {dtype}, expected bool; cast it to bool first");
        } else {
            ensure!(dtype != DType::Bool, DType, "x is bool, expected a number; cast it to u8 first");
        }
        let step = match self.function {
            Function::Plain(Floor | Ceil | Round) if dtype.is_integer() => return Ok(x),
            Function::Plain(op) => Step::Unary(op, x),
            Function::Powi(n) => return Ok(expression.program.push_power(x, n)),
            Function::Not => Step::Compare(CompareOp::Equal, x, expression.scalar(false.into(), dtype)?),
        };
        Ok(expression.program.push(step, dtype))
    }

    fn apply(&self, call: &mut Call<'_>, x: &Region) -> Result<()> {
        let mut expression = Expression::default();
        let input = expression.input(call, "x", x)?;
        self.push(&mut expression, input)?;
        expression.run(call, x.dtype())
    }
}
