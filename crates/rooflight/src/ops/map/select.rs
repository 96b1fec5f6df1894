//! Ops that choose among their operands.

use super::expression::Expression;
use super::{Operand, OperandKind};
use crate::error::{Result, ensure};
use crate::ops::{Call, call_forms};
use crate::plan::{BinaryOp, Step};
use crate::view::Region;
use crate::{DType, Device, Layout, Tensor, View, ViewMut};

/// `minimum(maximum(x, low), high)`, so NaN propagates and `high` wins where the bounds cross. Either bound may
/// be left out. The result has the shape that all three broadcast to.
///
/// ```
/// # use rooflight::{Clip, Device, Tensor};
/// # let device = Device::best();
/// let x = Tensor::from_slice(&device, &[-3.0f32, 0.5, 9.0], &[3])?;
/// assert_eq!(Clip::new().low(0).high(6).run(&device, &x)?.to_vec::<f32>()?, [0.0, 0.5, 6.0]);
/// # Ok::<(), rooflight::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct Clip<'a> {
    low: Option<Operand<'a>>,
    high: Option<Operand<'a>>,
}

impl<'a> Clip<'a> {
    /// With no bounds yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// The lower bound.
    pub fn low(self, low: impl Into<Operand<'a>>) -> Self {
        Self { low: Some(low.into()), ..self }
    }

    /// The upper bound.
    pub fn high(self, high: impl Into<Operand<'a>>) -> Self {
        Self { high: Some(high.into()), ..self }
    }

    call_forms!(and in place);

    fn name(&self) -> &'static str {
        "clip"
    }

    fn apply(&self, call: &mut Call<'_>, x: &Region) -> Result<()> {
        let dtype = x.dtype();
        let mut expression = Expression::default();
        let mut value = expression.input(call, "x", x)?;
        for (name, bound, op) in
            [("low", &self.low, BinaryOp::Maximum), ("high", &self.high, BinaryOp::Minimum)]
        {
            if let Some(bound) = bound {
                let bound = expression.operand(call, name, bound, dtype)?;
                value = expression.program.push(Step::Binary(op, value, bound), dtype);
            }
        }
        expression.run(call, dtype)
    }
}

/// `a` where a bool condition holds, and `b` elsewhere, where all three broadcast. Two scalars take the output's
/// dtype or, with none, the first of f32, i64 and bool that either is a kind of.
///
/// ```
/// # use rooflight::{Device, Tensor, Where};
/// # let device = Device::best();
/// let keep = Tensor::from_slice(&device, &[true, false], &[2])?;
/// let x = Tensor::from_slice(&device, &[1.0f32, 2.0], &[2])?;
/// assert_eq!(Where::new().run(&device, &keep, &x, 0)?.to_vec::<f32>()?, [1.0, 0.0]);
/// # Ok::<(), rooflight::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
#[must_use]
pub struct Where;

impl Where {
    /// It has no options.
    pub const fn new() -> Self {
        Self
    }

    /// Runs the op into a new row-major tensor.
    pub fn run<'c, 'a, 'b>(
        &self,
        device: &Device,
        condition: impl Into<View<'c>>,
        a: impl Into<Operand<'a>>,
        b: impl Into<Operand<'b>>,
    ) -> Result<Tensor> {
        let (condition, a, b) = (condition.into(), a.into(), b.into());
        Call::allocating("where", device, |call| Self::apply(call, &condition.0, &a, &b))
    }

    /// Checks the arguments, and gives the dtype and layout of what [`run`](Self::run) would return, for callers
    /// that allocate it themselves.
    pub fn result_of<'c, 'a, 'b>(
        &self,
        device: &Device,
        condition: impl Into<View<'c>>,
        a: impl Into<Operand<'a>>,
        b: impl Into<Operand<'b>>,
    ) -> Result<(DType, Layout)> {
        let (condition, a, b) = (condition.into(), a.into(), b.into());
        Call::describing("where", device, |call| Self::apply(call, &condition.0, &a, &b))
    }

    /// Runs the op into `out`, which must have the broadcast shape. An error leaves `out` untouched.
    pub fn run_into<'c, 'a, 'b, 'out>(
        &self,
        device: &Device,
        condition: impl Into<View<'c>>,
        a: impl Into<Operand<'a>>,
        b: impl Into<Operand<'b>>,
        out: impl Into<ViewMut<'out>>,
    ) -> Result<()> {
        let (condition, a, b, out) = (condition.into(), a.into(), b.into(), out.into());
        Call::writing("where", device, &out, |call| Self::apply(call, &condition.0, &a, &b))
    }

    /// Overwrites `a` with `b` where the condition fails. An error leaves `a` untouched.
    pub fn run_in_place<'c, 'a, 'b>(
        &self,
        device: &Device,
        condition: impl Into<View<'c>>,
        a: impl Into<ViewMut<'a>>,
        b: impl Into<Operand<'b>>,
    ) -> Result<()> {
        let (condition, a, b) = (condition.into(), a.into(), b.into());
        Call::writing("where", device, &a, |call| Self::apply(call, &condition.0, &(&a).into(), &b))
    }

    fn apply(call: &mut Call<'_>, condition: &Region, a: &Operand<'_>, b: &Operand<'_>) -> Result<()> {
        let found = condition.dtype();
        ensure!(found == DType::Bool, DType, "condition is {found}, expected bool; cast it to bool first");
        let dtype = match (&a.0, &b.0) {
            (OperandKind::View(view), _) | (_, OperandKind::View(view)) => view.dtype(),
            (OperandKind::Scalar(a), OperandKind::Scalar(b)) => {
                call.requested(None).unwrap_or(match (a.default_dtype(), b.default_dtype()) {
                    (DType::Bool, other) | (_, other @ DType::F32) | (other, _) => other,
                })
            }
        };
        let mut expression = Expression::default();
        let condition = expression.input(call, "condition", condition)?;
        let a = expression.operand(call, "a", a, dtype)?;
        let b = expression.operand(call, "b", b, dtype)?;
        expression.program.push(Step::Select(condition, a, b), dtype);
        expression.run(call, dtype)
    }
}
