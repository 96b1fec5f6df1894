//! Functions of one tensor.

use super::expression::Expression;
use super::table::{About, Domain, constructors};
use crate::DType;
use crate::error::Result;
use crate::ops::{Call, call_forms};
use crate::plan::{CompareOp, NodeId, Step, UnaryOp, unary_functions};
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
    recipe: Recipe,
}

/// Adds the steps of a function of a node.
type Composition = fn(&mut Expression, NodeId) -> Result<NodeId>;

#[derive(Clone, Copy, Debug)]
enum Recipe {
    Plain(UnaryOp),
    Powi(i32),
    /// Gives bool.
    Test(Composition),
}

impl Unary {
    unary_functions!(constructors);

    /// `x^n`, for any base. `x^0` is 1. For integers it wraps, and a negative `n` truncates as division does.
    pub const fn powi(n: i32) -> Self {
        let about = &About { name: "powi", doc: "`x^n`, for any base. `x^0` is 1.", domain: Domain::Numbers };
        Self { about, recipe: Recipe::Powi(n) }
    }

    call_forms!(and in place);

    /// Whether its result is bool, whatever the input's dtype.
    pub const fn gives_bool(&self) -> bool {
        matches!(self.recipe, Recipe::Test(_))
    }

    /// Adds it to an expression, as a function of the node `x`.
    pub(in crate::ops) fn push(&self, expression: &mut Expression, x: NodeId) -> Result<NodeId> {
        let dtype = expression.program.dtype_of(x);
        self.domain().check(dtype, "x is", "it")?;
        match self.recipe {
            Recipe::Plain(UnaryOp::Floor | UnaryOp::Ceil | UnaryOp::Round) if dtype.is_integer() => Ok(x),
            Recipe::Plain(op) => Ok(expression.program.push(Step::Unary(op, x), dtype)),
            Recipe::Powi(n) => Ok(expression.program.push_power(x, n)),
            Recipe::Test(compose) => compose(expression, x),
        }
    }

    fn apply(&self, call: &mut Call<'_>, x: &Region) -> Result<()> {
        let mut expression = Expression::default();
        let input = expression.input(call, "x", x)?;
        let result = self.push(&mut expression, input)?;
        expression.run(call, expression.program.dtype_of(result))
    }
}

fn is_zero(expression: &mut Expression, x: NodeId) -> Result<NodeId> {
    let zero = expression.scalar(false.into(), expression.program.dtype_of(x))?;
    Ok(expression.program.push(Step::Compare(CompareOp::Equal, x, zero), DType::Bool))
}
