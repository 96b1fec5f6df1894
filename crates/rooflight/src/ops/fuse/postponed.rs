//! Only a run can tell a target's shape, so a composed op that reads one is built then.

use std::sync::Arc;

use foldhash::{HashMap, HashMapExt};

use super::survey::in_order;
use super::term::{Arguments, Builder, Op, Term, Unknowns};
use crate::view::Region;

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
