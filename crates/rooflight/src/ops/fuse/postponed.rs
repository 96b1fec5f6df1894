//! Ops that are made of steps, and must know their arguments' shapes to make them. Only a run can tell a target's, so an op
//! that reads one waits for that.

use std::sync::Arc;

use foldhash::{HashMap, HashMapExt};

use super::expr::Expr;
use super::survey::in_order;
use super::term::{Arguments, Builder, Op, Term, Unknowns};
use crate::error::Result;
use crate::view::Region;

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

/// The same roots with each postponed op built, if their targets are all among `outs`.
#[cold]
pub fn built(roots: &[&Arc<Term>], outs: &[&Region]) -> Option<Vec<Arc<Term>>> {
    let (order, roots) = in_order(roots);
    let (mut terms, mut results) = (Vec::<Arc<Term>>::with_capacity(order.len()), HashMap::new());
    for (term, arguments) in order {
        let arguments: Arguments<_> = arguments.iter().map(|&id| terms[id].clone()).collect();
        terms.push(match &term.op {
            _ if term.unknowns == Unknowns::None => term.clone(),
            &Op::Target(number) => Arc::new(Term::new(Op::Tensor(Box::new(**outs.get(number)?)), arguments)),
            Op::Postponed(Builder(build), result) => {
                let all = results.entry(Arc::as_ptr(build).cast::<()>()).or_insert_with(|| build(&arguments));
                all[*result].clone()
            }
            op => Arc::new(Term::new(op.clone(), arguments)),
        });
    }
    Some(roots.into_iter().map(|root| terms[root].clone()).collect())
}
