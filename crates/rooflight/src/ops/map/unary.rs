//! Functions of one tensor.

use super::expression::Expression;
use super::table::{About, Domain, constructors};
use crate::DType;
use crate::error::Result;
use crate::ops::{Call, call_forms};
use crate::plan::{BinaryOp, CompareOp, NodeId, Program, Step, UnaryOp, unary_functions};
use crate::view::Region;

/// A function of each element. The result has the input's shape, and its dtype unless it
/// [gives bool](Self::gives_bool).
///
/// Each takes the dtypes of its [`domain`](Self::domain), which for most are the floats. A NaN gives NaN.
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
    about: &'static About,
    definition: Definition,
}

/// Adds the steps of a function of a node.
type Composition = fn(&mut Program, NodeId) -> NodeId;

#[derive(Clone, Copy, Debug)]
enum Definition {
    Plain(UnaryOp),
    Powi(i32),
    Composed(Composition),
    /// A composition that gives bool.
    Test(Composition),
}

/// What one that gives floats computes, for its gradient.
pub(in crate::ops) enum UnaryForm {
    Step(UnaryOp),
    Power(i32),
}

impl Unary {
    unary_functions!(constructors);

    /// `x^n`, for any base. `x^0` is 1. For integers it wraps, and a negative `n` truncates as division does.
    pub const fn powi(n: i32) -> Self {
        let about = &About { name: "powi", doc: "`x^n`, for any base. `x^0` is 1.", domain: Domain::Numbers };
        Self { about, definition: Definition::Powi(n) }
    }

    call_forms!(and in place);

    /// Whether its result is bool, whatever the input's dtype.
    pub const fn gives_bool(&self) -> bool {
        matches!(self.definition, Definition::Test(_))
    }

    pub(in crate::ops) fn form(&self) -> UnaryForm {
        match self.definition {
            Definition::Plain(op) => UnaryForm::Step(op),
            Definition::Powi(n) => UnaryForm::Power(n),
            _ if self.name() == "square" => UnaryForm::Power(2),
            _ => unreachable!("{} gives no floats", self.name()),
        }
    }

    /// Adds it to an expression, as a function of the node `x`.
    #[inline(always)]
    pub(in crate::ops) fn push(&self, expression: &mut Expression, x: NodeId) -> Result<NodeId> {
        let dtype = expression.program.dtype_of(x);
        self.domain().check(dtype, "x is", "it")?;
        match self.definition {
            Definition::Plain(UnaryOp::Floor | UnaryOp::Ceil | UnaryOp::Round) if dtype.is_integer() => Ok(x),
            Definition::Plain(op) => Ok(expression.program.push(Step::Unary(op, x), dtype)),
            Definition::Powi(n) => Ok(expression.program.push_power(x, n)),
            Definition::Composed(compose) | Definition::Test(compose) => {
                Ok(compose(&mut expression.program, x))
            }
        }
    }

    fn apply(&self, call: &mut Call<'_>, x: &Region) -> Result<()> {
        let mut expression = Expression::default();
        let input = expression.input(call, "x", x)?;
        let result = self.push(&mut expression, input)?;
        expression.run(call, expression.program.dtype_of(result))
    }
}

fn square(program: &mut Program, x: NodeId) -> NodeId {
    program.push_binary(BinaryOp::Multiply, x, x)
}

fn flipped(program: &mut Program, x: NodeId) -> NodeId {
    let ones = match program.dtype_of(x) {
        DType::Bool => program.push_constant(true, DType::Bool),
        dtype if dtype.is_signed() => program.push_constant(-1, dtype),
        dtype => program.push_constant(u64::MAX >> (64 - 8 * dtype.size()), dtype),
    };
    program.push_binary(BinaryOp::BitwiseXor, x, ones)
}

fn is_nan(program: &mut Program, x: NodeId) -> NodeId {
    program.push(Step::Compare(CompareOp::NotEqual, x, x), DType::Bool)
}

fn is_infinite(program: &mut Program, x: NodeId) -> NodeId {
    size_against_infinity(program, x, CompareOp::Equal, CompareOp::NotEqual)
}

fn is_finite(program: &mut Program, x: NodeId) -> NodeId {
    size_against_infinity(program, x, CompareOp::Less, CompareOp::Equal)
}

/// Compares `|x|` with infinity by `op`. Other dtypes have one answer, which `constant` gives of `x` and itself.
fn size_against_infinity(program: &mut Program, x: NodeId, op: CompareOp, constant: CompareOp) -> NodeId {
    let dtype = program.dtype_of(x);
    if !dtype.is_float() {
        return program.push(Step::Compare(constant, x, x), DType::Bool);
    }
    // A half that is still held as f32 must be seen to overflow, as it will when it is stored.
    let is_rounded = program.nodes[usize::from(x)].exact_dtype() == dtype;
    let stored = if is_rounded { x } else { program.push(Step::Cast(x), dtype) };
    let size = program.push(Step::Unary(UnaryOp::Abs, stored), dtype);
    let infinity = program.push_constant(f32::INFINITY, dtype);
    program.push(Step::Compare(op, size, infinity), DType::Bool)
}
