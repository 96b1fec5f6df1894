//! Lists an expression's terms in order, with their dtypes and shapes, and holds it to the limits.

use std::ops::Index;
use std::sync::{Arc, LazyLock};

use foldhash::{HashMap, HashMapExt, HashSet};

use super::pieces;
use super::shapes::{self, Described, RowUse};
use super::term::{Arguments, Op, Term, Typing};
use crate::DType;
use crate::error::{Error, Result, ensure, error};
use crate::layout::Shape;
use crate::ops::Call;
use crate::ops::reduce::Reduce;
use crate::plan::MAX_INPUTS;
use crate::view::Region;

const MAX_OPS: usize = 1024;
/// Up to here each number is an argument of its own, so that no value of one needs another kernel.
const UNSHARED_NUMBERS: usize = 64;

/// The place of a term in its survey.
pub type TermId = usize;

/// Whether draws give a term's elements.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Draws {
    None,
    Plain,
    /// By way of whole rows, which no piece could hold.
    Normalised,
}

pub struct Surveyed<'t> {
    pub op: &'t Op,
    pub arguments: Arguments<TermId>,
    pub typing: Typing,
    pub shape: Shape,
    /// Whether more than numbers decide it.
    pub has_array: bool,
    pub row_use: Option<RowUse>,
    draws: Draws,
    /// Whether a reduction of it must be a pass of its own, which can be cut into pieces.
    pub is_long: bool,
    /// Its memory, if it is a tensor or a target.
    pub region: Option<&'t Region>,
}

#[derive(Clone, Copy)]
pub enum Scope<'t, 'c> {
    Tensors(&'t Call<'c>),
    /// Of this dtype.
    Simulation(DType),
}

/// Each term comes after its arguments.
pub struct Survey<'t> {
    pub terms: Vec<Surveyed<'t>>,
    pub roots: Vec<TermId>,
    /// Whether equal numbers must be one argument of the kernel.
    pub shares_numbers: bool,
    /// Whether its roots are the op that was called, which needs no second name in an error.
    is_op: bool,
    count: usize,
}

impl<'t> Index<TermId> for Survey<'t> {
    type Output = Surveyed<'t>;

    fn index(&self, id: TermId) -> &Surveyed<'t> {
        &self.terms[id]
    }
}

impl<'t> Survey<'t> {
    pub fn of<'c: 't>(roots: &[&'t Arc<Term>], scope: Scope<'_, 'c>, is_op: bool) -> Result<Self> {
        let (order, roots) = in_order(roots);
        // A simulation is held to them before its lookups are spelled out.
        if let Scope::Tensors(_) = scope {
            check_limits(&order)?;
        }
        let numbers = order.iter().filter(|(term, _)| matches!(term.op, Op::Number(_))).count();
        let shares_numbers = numbers > UNSHARED_NUMBERS || order.len() > MAX_OPS;
        let outs = if let Scope::Tensors(call) = scope { call.given() } else { &[] };
        let mut survey =
            Self { terms: Vec::with_capacity(order.len()), roots, shares_numbers, is_op, count: order.len() };
        let mut places = Vec::with_capacity(order.len());
        for (id, (term, arguments)) in order.iter().enumerate() {
            let mut arguments: Arguments<_> = arguments.iter().map(|&argument| places[argument]).collect();
            if let Op::Detach | Op::Derived = term.op {
                places.push(arguments[0]);
                continue;
            }
            if let Some(of_rows) = survey.first_step(&term.op, &arguments) {
                let surveyed = survey.describe(of_rows, &arguments, scope, None);
                survey.terms.push(surveyed.map_err(|error| survey.blame(&term.op, error))?);
                arguments[0] = survey.terms.len() - 1;
            }
            // An output may choose the dtype of a result that nothing else reads.
            let out = survey.roots.iter().zip(outs).find(|&(&root, _)| root == id);
            let out = out.filter(|_| order[id..].iter().all(|(_, arguments)| !arguments.contains(&id)));
            let surveyed = survey.describe(&term.op, &arguments, scope, out.map(|(_, out)| out.dtype()));
            places.push(survey.terms.len());
            survey.terms.push(surveyed.map_err(|error| survey.blame(&term.op, error))?);
        }
        survey.roots.iter_mut().for_each(|root| *root = places[*root]);
        Ok(survey)
    }

    /// A reduction over more than the rows of a row program takes the rows first, so that no element is stored.
    fn first_step(&self, op: &Op, arguments: &[TermId]) -> Option<&'static Op> {
        static OF_ROWS: LazyLock<[Op; 6]> = LazyLock::new(|| {
            [Reduce::sum(), Reduce::mean(), Reduce::min(), Reduce::max(), Reduce::any(), Reduce::all()]
                .map(|op| Op::Reduce(Box::new(op.axis(-1).keepdims(true))))
        });
        let (Op::Reduce(reduce), &[x]) = (op, arguments) else { return None };
        let Surveyed { shape, row_use: Some(RowUse::Whole), is_long: false, .. } = &self[x] else {
            return None;
        };
        let reducing = reduce.checked(shape).ok()?;
        let goes_further = reducing.reduced[shape.len().checked_sub(1)?] && !reducing.is_of_rows(shape.len());
        OF_ROWS.iter().find(|own| goes_further && own.name() == op.name())
    }

    /// Names the op that an error is about.
    pub fn blame(&self, op: &Op, error: Error) -> Error {
        match op.name() {
            Some(name) if !self.is_op => error.in_op(name),
            _ => error,
        }
    }

    pub fn described(&self, id: TermId) -> Described<'_> {
        (self[id].typing.or(None), &self[id].shape)
    }

    fn describe<'c: 't>(
        &self,
        op: &'t Op,
        arguments: &Arguments<TermId>,
        scope: Scope<'_, 'c>,
        requested: Option<DType>,
    ) -> Result<Surveyed<'t>> {
        let (region, outside) = match (op, scope) {
            (Op::Tensor(region), Scope::Tensors(call)) => {
                (Some(call.reaches("a tensor", region).map(|()| &**region)?), None)
            }
            (&Op::Target(number), Scope::Tensors(call)) => {
                let outs = call.given();
                ensure!(!outs.is_empty(), Argument, "only a run into an output has a target");
                ensure!(
                    number < outs.len(),
                    Argument,
                    "there is no target {number} among {} outputs",
                    outs.len()
                );
                call.reaches("out", outs[number])?;
                (Some(outs[number]), Some(outs[number].dtype()))
            }
            (Op::Argument(_), Scope::Tensors(_)) => return Err(stray_argument()),
            (Op::Argument(_), Scope::Simulation(dtype)) => (None, Some(dtype)),
            _ => (None, None),
        };
        let has_array = arguments.iter().any(|&id| self[id].has_array)
            || (arguments.is_empty() && !matches!(op, Op::Number(_)))
            || matches!(op, Op::Broadcast(_));
        if let Op::Reduce(_) | Op::Softmax(_) | Op::Norm { .. } | Op::Apart(_) = op {
            self.check_has_array(arguments[0])?;
        }
        let described: Arguments<_> = arguments.iter().map(|&id| self.described(id)).collect();
        let shape = match region {
            Some(region) => region.shape().iter().copied().collect(),
            None => shapes::of(op, &described, requested)?,
        };
        let typings: Arguments<_> = arguments.iter().map(|&id| self[id].typing).collect();
        let typing = op.typing(&typings, requested)?.or(outside.map(Typing::Fixed)).expect("a run knows all");
        let is_computed = arguments.first().is_some_and(|&id| self[id].region.is_none());
        let uses = arguments.iter().filter_map(|&id| self[id].row_use);
        let takes_pieces = matches!(op, Op::Reduce(_)) && self[arguments[0]].is_long;
        let row_use = RowUse::of(op, &described, is_computed, uses, &shape).filter(|_| !takes_pieces);
        let draws = match (op, arguments.iter().map(|&id| self[id].draws).max().unwrap_or(Draws::None)) {
            (Op::Random(..), _) => Draws::Plain,
            (Op::Reduce(_) | Op::Apart(_) | Op::Slice(_), _) => Draws::None,
            (Op::Softmax(_) | Op::Norm { .. } | Op::Gain(_), Draws::Plain) => Draws::Normalised,
            (_, draws) => draws,
        };
        let is_long = draws == Draws::Plain
            && matches!(scope, Scope::Tensors(call) if pieces::is_long(call.device, &shape, self.count));
        Ok(Surveyed {
            op,
            arguments: arguments.clone(),
            typing,
            shape,
            has_array,
            row_use,
            draws,
            is_long,
            region,
        })
    }

    /// Whether a pass could read a part of `out` that starts at another address.
    pub fn may_slice(&self, out: &Region) -> bool {
        self.terms.iter().any(|term| matches!(term.op, Op::Slice(_)))
            && self
                .terms
                .iter()
                .filter_map(|term| term.region)
                .any(|own| own.origin.address == out.origin.address)
    }

    pub fn check_has_array(&self, id: TermId) -> Result<()> {
        ensure!(
            self[id].has_array,
            Argument,
            "the expression has only scalars, but needs a tensor or a draw for its shape"
        );
        Ok(())
    }
}

type Sorted<'t> = Vec<(&'t Arc<Term>, Arguments<TermId>)>;

/// Each term once, with the places of its arguments, and the places of the roots.
pub fn in_order<'t>(roots: &[&'t Arc<Term>]) -> (Sorted<'t>, Vec<TermId>) {
    let (mut order, mut shared) = (Sorted::with_capacity(16), HashMap::new());
    let mut pending: Vec<(&'t Arc<Term>, Arguments<TermId>)> = Vec::with_capacity(16);
    let mut place = |root| {
        let mut next: &'t Arc<Term> = root;
        loop {
            let mut found =
                if Arc::strong_count(next) > 1 { shared.get(&Arc::as_ptr(next)).copied() } else { None };
            if found.is_none() {
                pending.push((next, Arguments::new()));
            }
            next = loop {
                let Some((term, arguments)) = pending.last_mut() else {
                    return found.expect("the root is done");
                };
                arguments.extend(found);
                if let Some(argument) = term.arguments.get(arguments.len()) {
                    break argument;
                }
                if Arc::strong_count(term) > 1 {
                    shared.insert(Arc::as_ptr(term), order.len());
                }
                found = Some(order.len());
                order.extend(pending.pop());
            };
        }
    };
    let roots = roots.iter().map(|&root| place(root)).collect();
    (order, roots)
}

fn check_limits(order: &Sorted<'_>) -> Result<()> {
    if order.len() <= MAX_INPUTS || order.iter().any(|(term, _)| matches!(term.op, Op::Derived)) {
        return Ok(());
    }
    let (mut tensors, mut targets, mut draws) = (HashSet::default(), HashSet::default(), 0);
    for (term, _) in order {
        match term.op {
            Op::Tensor(ref region) => {
                _ = tensors.insert((region.origin.address, region.dtype(), region.layout))
            }
            Op::Target(number) => _ = targets.insert(number),
            Op::Random(ref random, ..) => draws += usize::from(random.is_first_part()),
            Op::DigitRows(_) => draws += 1,
            _ => {}
        }
    }
    within_limit(tensors.len() + targets.len() + draws, MAX_INPUTS, "tensors and draws")?;
    check_ops(order)
}

pub fn check_ops(order: &Sorted<'_>) -> Result<()> {
    if order.len() > MAX_OPS { within_limit(distinct_ops(order), MAX_OPS, "ops") } else { Ok(()) }
}

/// Counts equal numbers once, and equal ops on the same values. Tensors and draws are no ops.
fn distinct_ops(order: &Sorted<'_>) -> usize {
    let (mut known, mut firsts, mut ops) = (HashMap::new(), Vec::with_capacity(order.len()), 0);
    for (id, (term, arguments)) in order.iter().enumerate() {
        let description = match &term.op {
            Op::Tensor(region) => format!("{:?} {:?}", region.origin, region.layout),
            Op::Random(..) => id.to_string(),
            Op::Unary(op) if op.name() != "powi" => op.name().into(),
            Op::Binary(op) if op.name() != "glu" => op.name().into(),
            op => format!("{op:?}"),
        };
        let arguments: Arguments<TermId> = arguments.iter().map(|&argument| firsts[argument]).collect();
        if let Op::Detach = term.op {
            firsts.push(arguments[0]);
            continue;
        }
        firsts.push(*known.entry((description, arguments)).or_insert(id));
        ops +=
            usize::from(firsts[id] == id && (!term.arguments.is_empty() || matches!(term.op, Op::Number(_))));
    }
    ops
}

pub fn within_limit(count: usize, limit: usize, kind: &str) -> Result<()> {
    ensure!(
        count <= limit,
        Unsupported,
        "the expression has {count} {kind}, past the limit of {limit}; split it"
    );
    Ok(())
}

pub fn stray_argument() -> Error {
    error!(Argument, "a state or a draw is used outside the function of the simulation that was given it")
}
