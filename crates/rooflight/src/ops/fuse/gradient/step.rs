//! What a rule is given, and what it gives back.

use crate::DType;
use crate::error::{Error, error};
use crate::layout::Shape;
use crate::ops::fuse::expr::Expr;
use crate::ops::fuse::known::Known;
use crate::ops::fuse::term::{Arguments, Op};

impl<'a> Known<'a> {
    /// In the type that it computes in. A loose one takes that of whatever it meets.
    pub fn wide(&self) -> Expr<'a> {
        if self.expr.is_loose() { self.expr.clone() } else { self.expr.widened(self.dtype()) }
    }
}

/// Part of the gradient with respect to a term, in the type that the term computes in.
#[derive(Clone)]
pub struct Adjoint<'a> {
    pub value: Expr<'a>,
    /// The value's. The term broadcasts to it, and its gradient is the sum over the copies.
    pub shape: Shape,
}

impl<'a> Adjoint<'a> {
    /// From a value of the shape `own`, which broadcasts to `shape`.
    pub fn spread(value: Expr<'a>, own: &[usize], shape: &Shape) -> Self {
        Self {
            value: if own == &shape[..] { value } else { value.broadcast_to(shape) },
            shape: shape.clone(),
        }
    }
}

/// A term, and its adjoint. Unless the term is elementwise, that has the term's shape.
pub struct Step<'s, 'a> {
    pub term: &'s Known<'a>,
    pub arguments: Arguments<&'s Known<'a>>,
    pub adjoint: Adjoint<'a>,
}

impl<'a> Step<'_, 'a> {
    /// For an argument, from a value that has the shape of the first.
    pub fn like_x(&self, value: Expr<'a>) -> Adjoint<'a> {
        Adjoint { value, shape: self.arguments[0].shape.clone() }
    }

    /// As [`like_x`](Self::like_x), for an argument that may have another float dtype than the first.
    pub fn converted(&self, value: Expr<'a>, number: usize) -> Adjoint<'a> {
        self.like_x(value.widened(self.arguments[number].dtype()))
    }

    /// `what` has no gradient.
    pub fn refusal(&self, what: &str) -> Error {
        let name = self.term.op().name().unwrap_or("a gradient");
        error!(Unsupported, "{name} has no gradient {what}; detach that argument, or use another op")
    }
}

impl Expr<'_> {
    /// In the type that `dtype` computes in.
    pub(super) fn widened(&self, dtype: DType) -> Self {
        if self.dtype() == Some(dtype.compute()) { self.clone() } else { self.cast(dtype.compute()) }
    }

    /// From the type that `dtype` computes in, with no rounding until it is stored.
    pub(in crate::ops) fn narrowed(&self, dtype: DType) -> Self {
        let term = self.term();
        match term.arguments.first().map(|inner| Self::of_term(inner.clone())) {
            _ if dtype == dtype.compute() => self.clone(),
            Some(inner) if matches!(term.op, Op::Cast(_)) && inner.dtype() == Some(dtype) => inner,
            _ => Self::of(Op::Narrowed(dtype), [self.clone()]),
        }
    }

    /// It, where `holds`, and elsewhere 0.
    pub(super) fn only(&self, holds: &Self) -> Self {
        holds.select(self, 0.0)
    }

    /// 0 where `holds`, and elsewhere it.
    pub(super) fn unless(&self, holds: &Self) -> Self {
        holds.select(0.0, self)
    }

    /// Its one axis, as this one of `rank`.
    pub(super) fn placed_on(&self, axis: usize, rank: usize) -> Self {
        (axis + 1..rank).fold(self.clone(), |placed, _| placed.unsqueeze(-1))
    }
}
