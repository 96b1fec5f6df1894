//! The dtypes and shapes of an expression's terms, for code that builds on them before any run.

use super::expr::Expr;
use super::shapes;
use super::survey::{TermId, in_order, stray_argument};
use super::term::{Arguments, Op, Typing};
use crate::DType;
use crate::error::{Error, Result, error};
use crate::layout::Shape;

pub struct Known<'a> {
    pub expr: Expr<'a>,
    pub typing: Typing,
    pub shape: Shape,
    pub arguments: Arguments<TermId>,
}

impl<'a> Known<'a> {
    pub fn op(&self) -> &Op {
        &self.expr.term().op
    }

    pub fn dtype(&self) -> DType {
        self.typing.or(None)
    }
}

/// Each term once and after its arguments, and the places of the roots.
pub fn known<'a>(roots: &[Expr<'a>]) -> Result<(Vec<Known<'a>>, Vec<TermId>)> {
    let (order, roots) = in_order(&roots.iter().map(Expr::term).collect::<Vec<_>>());
    let mut terms: Vec<Known<'a>> = Vec::with_capacity(order.len());
    for (term, arguments) in order {
        let described: Arguments<_> =
            arguments.iter().map(|&id| (terms[id].dtype(), &terms[id].shape[..])).collect();
        let typings: Arguments<_> = arguments.iter().map(|&id| terms[id].typing).collect();
        let blamed = |error: Error| term.op.name().map_or(error.clone(), |name| error.in_op(name));
        let shape = match &term.op {
            Op::Tensor(region) => region.shape().iter().copied().collect(),
            Op::Target(_) => {
                return Err(error!(Argument, "it reads a target, whose shape only a run can tell"));
            }
            Op::Argument(_) => return Err(stray_argument()),
            op => shapes::of(op, &described, None).map_err(blamed)?,
        };
        let typing = term.op.typing(&typings, None).map_err(blamed)?.expect("all its arguments' are known");
        drop(described);
        terms.push(Known { expr: Expr::of_term(term.clone()), typing, shape, arguments });
    }
    Ok((terms, roots))
}

impl Expr<'_> {
    pub(in crate::ops) fn described(&self) -> Result<(DType, Shape)> {
        let root = known(std::slice::from_ref(self))?.0.pop().expect("it is the last");
        Ok((root.dtype(), root.shape))
    }

    /// One that gives this error of an op when it runs.
    pub(in crate::ops) fn refused(op: &str, error: &Error) -> Self {
        Self::of(Op::Refused(error.clone().in_op(op)), [])
    }
}
