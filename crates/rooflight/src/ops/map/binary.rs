//! Functions of two operands.

use super::expression::Expression;
use super::table::{About, Domain, constructors};
use super::{Activation, Operand, OperandKind};
use crate::error::{Result, error};
use crate::ops::Call;
use crate::plan::{BinaryOp, CompareOp, NodeId, Step, binary_functions};
use crate::{DType, Device, Layout, Scalar, Tensor, ViewMut};

/// A function of two [`Operand`]s, of which at least one is a tensor. They broadcast as in NumPy. Comparisons give
/// bool, and the rest give the operands' dtype. Each takes the dtypes of its [`domain`](Self::domain).
///
/// Integers wrap. Their `divide` truncates, and gives 0 where `b` is 0. A negative power truncates in the same way.
///
/// A scalar that is compared with floats is first rounded to their dtype, so 0.1 equals the f16 nearest to it. One
/// that is too large for the dtype is compared as it is, and so equals no infinity.
///
/// ```
/// # use rooflight::{Binary, Device, Tensor};
/// # let device = Device::best();
/// let rows = Tensor::from_slice(&device, &[1, 2, 3, 4], &[2, 2])?;
/// let column = Tensor::from_slice(&device, &[10, 20], &[2, 1])?;
/// let sums = Binary::add().run(&device, &rows, &column)?;
/// assert_eq!(Binary::greater().run(&device, &sums, 11)?.to_vec::<bool>()?, [false, true, true, true]);
/// # Ok::<(), rooflight::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Binary {
    about: &'static About,
    definition: Definition,
}

#[derive(Clone, Copy, Debug)]
enum Definition {
    Plain(BinaryOp),
    Compare(CompareOp),
    /// With the operands swapped.
    Mirrored(CompareOp),
    Gated(Activation),
    /// A minimum or a maximum that is a clip.
    Bound(BinaryOp),
}

/// What one that gives floats computes, for its gradient.
pub(in crate::ops) enum BinaryForm {
    Step(BinaryOp),
    Gated(Activation),
    Bound(BinaryOp),
}

impl Binary {
    binary_functions!(constructors);

    /// The gated linear unit `activation(gate) * up`, of floats, with one rounding to a half.
    ///
    /// ```
    /// # use rooflight::{Activation, Binary, Device, Tensor};
    /// # let device = Device::best();
    /// let fused = Tensor::from_slice(&device, &[0.0f32, 100.0, 6.0, 3.0], &[1, 4])?;
    /// let (gate, up) = fused.view().halves()?;
    /// assert_eq!(Binary::glu(Activation::Sigmoid).run(&device, gate, up)?.to_vec::<f32>()?, [3.0, 3.0]);
    /// # Ok::<(), rooflight::Error>(())
    /// ```
    pub const fn glu(activation: Activation) -> Self {
        let about = &About { name: "glu", doc: "`activation(gate) * up`.", domain: Domain::Floats };
        Self { about, definition: Definition::Gated(activation) }
    }

    /// [`maximum`](Self::maximum), as a clip takes it: where `a` ties with a scalar, its gradient is 0 and not half.
    pub const fn at_least() -> Self {
        Self { definition: Definition::Bound(BinaryOp::Maximum), ..Self::maximum() }
    }

    /// As [`at_least`](Self::at_least), for the minimum.
    pub const fn at_most() -> Self {
        Self { definition: Definition::Bound(BinaryOp::Minimum), ..Self::minimum() }
    }

    /// [`divide`](Self::divide), within the bounds of [`BinaryOp::Rescale`].
    pub(in crate::ops) const fn rescale() -> Self {
        let about = &About { name: "rescale", doc: "`a / b`.", domain: Domain::Floats };
        Self { about, definition: Definition::Plain(BinaryOp::Rescale) }
    }

    /// Runs the op into a new row-major tensor.
    pub fn run<'a, 'b>(
        &self,
        device: &Device,
        a: impl Into<Operand<'a>>,
        b: impl Into<Operand<'b>>,
    ) -> Result<Tensor> {
        let (a, b) = (a.into(), b.into());
        Call::allocating(self.name(), device, |call| self.apply(call, &a, &b))
    }

    /// Checks the arguments, and gives the dtype and layout of what [`run`](Self::run) would return, for callers
    /// that allocate it themselves.
    pub fn result_of<'a, 'b>(
        &self,
        device: &Device,
        a: impl Into<Operand<'a>>,
        b: impl Into<Operand<'b>>,
    ) -> Result<(DType, Layout)> {
        let (a, b) = (a.into(), b.into());
        Call::describing(self.name(), device, |call| self.apply(call, &a, &b))
    }

    /// Runs the op into `out`, which must have the broadcast shape. An error leaves `out` untouched.
    pub fn run_into<'a, 'b, 'out>(
        &self,
        device: &Device,
        a: impl Into<Operand<'a>>,
        b: impl Into<Operand<'b>>,
        out: impl Into<ViewMut<'out>>,
    ) -> Result<()> {
        let (a, b, out) = (a.into(), b.into(), out.into());
        Call::writing(self.name(), device, &out, |call| self.apply(call, &a, &b))
    }

    /// Runs the op, and overwrites `a` with the result. An error leaves `a` untouched.
    pub fn run_in_place<'a, 'b>(
        &self,
        device: &Device,
        a: impl Into<ViewMut<'a>>,
        b: impl Into<Operand<'b>>,
    ) -> Result<()> {
        let (a, b) = (a.into(), b.into());
        Call::writing(self.name(), device, &a, |call| self.apply(call, &(&a).into(), &b))
    }

    fn apply<'a>(&self, call: &mut Call<'_>, a: &'a Operand<'_>, b: &'a Operand<'_>) -> Result<()> {
        let (first, second) =
            if let Definition::Gated(_) = self.definition { ("gate", "up") } else { ("a", "b") };
        let dtype = a.dtype().or(b.dtype()).ok_or_else(|| {
            error!(Argument, "{first} and {second} are both scalars, but one must be a tensor")
        })?;
        let mut expression = Expression::default();
        let mut operand = |side, name, own: &'a Operand<'_>| {
            if let OperandKind::Scalar(value) = own.0
                && let Some(rounded) = self.comparand(value, side, dtype)
            {
                return expression.scalar(rounded, dtype);
            }
            expression.operand(call, name, own, dtype)
        };
        let (a, b) = (operand(0, first, a)?, operand(1, second, b)?);
        let result = self.push(&mut expression, a, b)?;
        expression.run(call, expression.program.dtype_of(result))
    }

    /// Whether its result is bool, whatever the operands' dtype.
    pub const fn gives_bool(&self) -> bool {
        self.compares() || matches!(self.domain(), Domain::Bools)
    }

    pub(in crate::ops) fn form(&self) -> BinaryForm {
        match self.definition {
            Definition::Plain(op) => BinaryForm::Step(op),
            Definition::Gated(activation) => BinaryForm::Gated(activation),
            Definition::Bound(op) => BinaryForm::Bound(op),
            Definition::Compare(_) | Definition::Mirrored(_) => unreachable!("{} gives bool", self.name()),
        }
    }

    pub(in crate::ops) const fn compares(&self) -> bool {
        matches!(self.definition, Definition::Compare(_) | Definition::Mirrored(_))
    }

    /// What a comparison of `dtype` takes in place of a scalar on this side, 0 or 1, unless the scalar itself serves.
    pub(in crate::ops) fn comparand(&self, value: Scalar, side: usize, dtype: DType) -> Option<Scalar> {
        let (op, is_first) = match self.definition {
            _ if dtype.compute() != DType::F32 => return None,
            Definition::Compare(op) => (op, side == 0),
            Definition::Mirrored(op) => (op, side == 1),
            _ => return None,
        };
        let nearest = value.nearest(dtype);
        if !(nearest.is_infinite() && value.to_f64().is_finite()) {
            return (dtype != DType::F32).then(|| nearest.into());
        }
        // It lies between the last finite value and an infinity. One of the two gives the same answers, with no
        // other kernel.
        let [below, above] = if nearest > 0.0 { [f32::MAX, nearest] } else { [nearest, f32::MIN] };
        Some(Scalar::from(match (op, is_first) {
            (CompareOp::Equal | CompareOp::NotEqual, _) => f32::NAN,
            (CompareOp::Less, true) | (CompareOp::LessEqual, false) => below,
            (CompareOp::Less, false) | (CompareOp::LessEqual, true) => above,
        }))
    }

    /// Adds it to an expression, as a function of two nodes of one dtype.
    #[inline(always)]
    pub(in crate::ops) fn push(&self, expression: &mut Expression, a: NodeId, b: NodeId) -> Result<NodeId> {
        let dtype = expression.program.dtype_of(a);
        match self.definition {
            Definition::Gated(_) => self.domain().check(dtype, "gate is", "it")?,
            _ => self.domain().check(dtype, "the operands are", "them")?,
        }
        let (step, result) = match self.definition {
            Definition::Plain(op) | Definition::Bound(op) => {
                if !matches!(op, BinaryOp::Minimum | BinaryOp::Maximum) {
                    expression.check_in_range([a, b])?;
                }
                (Step::Binary(op, a, b), dtype)
            }
            Definition::Compare(op) => (Step::Compare(op, a, b), DType::Bool),
            Definition::Mirrored(op) => (Step::Compare(op, b, a), DType::Bool),
            Definition::Gated(activation) => {
                let gate = expression.program.push(Step::Unary(activation.function(), a), dtype);
                (Step::Binary(BinaryOp::Multiply, gate, b), dtype)
            }
        };
        Ok(expression.program.push(step, result))
    }
}
