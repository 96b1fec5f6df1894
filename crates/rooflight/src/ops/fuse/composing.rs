//! Ops that are made of steps, and must know their arguments' shapes to make them.

use std::sync::Arc;

use super::expr::Expr;
use super::term::{Arguments, Builder, Op, Term, Unknowns};
use crate::error::Result;

impl<'a> Expr<'a> {
    /// The results of the op of this name, which `build` makes of its arguments. They give its error when they run.
    pub(in crate::ops) fn composed<const N: usize>(
        name: &'static str,
        arguments: &[Self],
        build: impl for<'x> Fn(&[Expr<'x>]) -> Result<[Expr<'x>; N]> + Send + Sync + 'static,
    ) -> [Self; N] {
        if arguments.iter().all(|own| own.term().unknowns == Unknowns::None) {
            return or_refused(name, build(arguments));
        }
        let build = Arc::new(move |arguments: &[Arc<Term>]| {
            let arguments: Arguments<_> = arguments.iter().cloned().map(Expr::of_term).collect();
            or_refused(name, build(&arguments)).iter().map(|result| result.term().clone()).collect()
        });
        std::array::from_fn(|result| {
            Self::of(Op::Postponed(Builder(build.clone()), result), arguments.to_vec())
        })
    }
}

fn or_refused<'a, const N: usize>(name: &str, results: Result<[Expr<'a>; N]>) -> [Expr<'a>; N] {
    results.unwrap_or_else(|error| [(); N].map(|()| Expr::refused(name, &error)))
}
