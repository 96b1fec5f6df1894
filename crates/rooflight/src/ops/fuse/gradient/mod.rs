//! Gradients, by one walk from an expression's results back to its inputs.
//!
//! Each step has a rule that turns the gradient of its result, its *adjoint*, into one for an argument. Rules build
//! expressions, so a gradient is planned and run like any other. Adjoints of halves are f32, and only an output rounds.

mod elementwise;
mod rows;
mod sequences;
mod step;

use std::sync::Arc;

use self::step::{Adjoint, Step};
use super::expr::{Expr, Fused};
use super::known::{Known, known};
use super::shapes;
use super::survey::TermId;
use super::term::{Arguments, Op, Term};
use crate::error::{Result, ensure, error};
use crate::layout::Shape;
use crate::ops::reduce::Reduce;

const NAME: &str = "gradients";

impl<'a> Expr<'a> {
    /// The gradients of `sum(self * upstream)` with respect to `inputs`, each with its input's shape and dtype.
    /// `upstream` is the gradient of some loss with respect to this, or 1 if this is the loss.
    ///
    /// An input is a tensor that it reads, or any expression that it was built from. Another view of the same memory is
    /// another variable. The gradients are expressions that compute again what they need, so nothing is kept from a run of
    /// this one. Run them as one [`Fused`], to share a pass.
    ///
    /// At a kink they take PyTorch's value. It is an error to ask for one that does not exist: of an input that it does
    /// not read, or through a step that has no rule.
    ///
    /// ```
    /// # use rooflight::{Device, Expr, Fused, RmsNorm, Tensor};
    /// # let device = Device::best();
    /// let x = Tensor::from_slice(&device, &[2.0f32, -2.0], &[1, 2])?;
    /// let weight = Tensor::from_slice(&device, &[1.0f32, 3.0], &[2])?;
    /// let y = Expr::from(&x).rms_norm(RmsNorm::new(0.0).weight(&weight));
    /// let gradients = Fused::new(y.gradients(1.0, [&x, &weight])?).run(&device)?;
    /// assert!((gradients[0].to_vec::<f32>()?[0] - 1.0).abs() < 1e-5);
    /// assert!((gradients[1].to_vec::<f32>()?[1] + 1.0).abs() < 1e-5);
    /// # Ok::<(), rooflight::Error>(())
    /// ```
    pub fn gradients(
        &self,
        upstream: impl Into<Self>,
        inputs: impl IntoIterator<Item: Into<Self>>,
    ) -> Result<Vec<Self>> {
        Fused::new([self]).gradients([upstream], inputs)
    }

    /// The same values, through which no gradient flows.
    pub fn detach(&self) -> Self {
        Self::of(Op::Detach, [self.clone()])
    }
}

impl<'a> Fused<'a> {
    /// As [`Expr::gradients`], of the sum over its results, with an upstream gradient for each.
    pub fn gradients(
        &self,
        upstreams: impl IntoIterator<Item: Into<Expr<'a>>>,
        inputs: impl IntoIterator<Item: Into<Expr<'a>>>,
    ) -> Result<Vec<Expr<'a>>> {
        let upstreams: Vec<_> = upstreams.into_iter().map(Into::into).collect();
        let inputs: Vec<_> = inputs.into_iter().map(Into::into).collect();
        differentiate(&self.results, &upstreams, &inputs).map_err(|error| error.in_op(NAME))
    }
}

fn differentiate<'a>(
    results: &[Expr<'a>],
    upstreams: &[Expr<'a>],
    inputs: &[Expr<'a>],
) -> Result<Vec<Expr<'a>>> {
    let (count, given) = (results.len(), upstreams.len());
    ensure!(given == count, Argument, "it has {count} results, but was given {given} upstream gradients");
    let (terms, roots) = known(results)?;
    let (seeds, seed_roots) = known(upstreams)?;
    let place = |(number, input): (usize, &Expr<'a>)| {
        let found = terms.iter().position(|term| is_same(term.expr.term(), input.term()));
        let id = found.ok_or_else(|| error!(Argument, "input {number} is no part of the expression"))?;
        let dtype = terms[id].dtype();
        ensure!(!dtype.is_fp8(), DType, "input {number} is {dtype}, which has no gradient; detach it");
        check_has_gradient("input", number, &terms[id]).map(|()| id)
    };
    let inputs = inputs.iter().enumerate().map(place).collect::<Result<Vec<_>>>()?;

    let mut walk = Walk::new(&terms, &inputs);
    for (number, (&root, &seed)) in roots.iter().zip(&seed_roots).enumerate() {
        check_has_gradient("result", number, &terms[root])?;
        let (upstream, shape) = (&seeds[seed], &terms[root].shape);
        shapes::check_reaches("the upstream gradient", &upstream.shape, shape)?;
        let value = upstream.expr.widened(terms[root].dtype());
        walk.add(root, Adjoint::spread(value, &upstream.shape, shape));
    }
    (0..terms.len()).rev().try_for_each(|id| walk.pass_back(id))?;
    Ok(inputs.iter().map(|&id| walk.gradient(id)).collect())
}

fn check_has_gradient(kind: &str, number: usize, term: &Known<'_>) -> Result<()> {
    let dtype = term.dtype();
    ensure!(dtype.compute().is_float(), DType, "{kind} {number} is {dtype}, but only floats have gradients");
    ensure!(
        !term.expr.is_loose(),
        Argument,
        "{kind} {number} has only scalars, but needs a tensor for its dtype"
    );
    Ok(())
}

/// A tensor may have been made an expression several times.
fn is_same(a: &Arc<Term>, b: &Arc<Term>) -> bool {
    match (&a.op, &b.op) {
        (Op::Tensor(a), Op::Tensor(b)) => (a.origin, a.layout) == (b.origin, b.layout),
        _ => Arc::ptr_eq(a, b),
    }
}

struct Walk<'w, 'a> {
    terms: &'w [Known<'a>],
    /// For each term, the one that gathers its adjoints, if it depends on an input.
    gatherers: Vec<Option<TermId>>,
    /// Each term's, one for each shape.
    adjoints: Vec<Vec<Adjoint<'a>>>,
}

impl<'w, 'a> Walk<'w, 'a> {
    fn new(terms: &'w [Known<'a>], inputs: &[TermId]) -> Self {
        let mut gatherers: Vec<Option<TermId>> = Vec::with_capacity(terms.len());
        for (id, term) in terms.iter().enumerate() {
            let input =
                inputs.iter().copied().find(|&input| is_same(terms[input].expr.term(), term.expr.term()));
            let passes = match term.op() {
                Op::Detach => false,
                // Its rule must be reached, to refuse.
                Op::Quantized(_) => true,
                _ => term.dtype().compute().is_float(),
            };
            let depends = passes && term.arguments.iter().any(|&argument| gatherers[argument].is_some());
            gatherers.push(input.or(depends.then_some(id)));
        }
        Self { terms, gatherers, adjoints: vec![Vec::new(); terms.len()] }
    }

    fn add(&mut self, id: TermId, adjoint: Adjoint<'a>) {
        let Some(id) = self.gatherers[id] else { return };
        match self.adjoints[id].iter_mut().find(|known| known.shape == adjoint.shape) {
            Some(known) => known.value += adjoint.value,
            None => self.adjoints[id].push(adjoint),
        }
    }

    fn pass_back(&mut self, id: TermId) -> Result<()> {
        let (term, terms) = (&self.terms[id], self.terms);
        let varies = |&number: &usize| self.gatherers[term.arguments[number]].is_some();
        let varied: Arguments<_> = (0..term.arguments.len()).filter(varies).collect();
        if varied.is_empty() || matches!(term.op(), Op::Detach) {
            return Ok(());
        }
        // A sum over rows waits for as long as it can, since only a result can be one within a pass.
        let can_wait = |adjoint: &Adjoint<'_>| {
            elementwise::is_elementwise(term.op())
                && term.shape.last().is_some_and(|&length| length != 1)
                && adjoint.shape != term.shape
        };
        let (mut adjoints, due): (Vec<_>, Vec<_>) = self.adjoints[id].iter().cloned().partition(can_wait);
        let total =
            due.iter().map(|own| summed(own.value.clone(), &own.shape, &term.shape)).reduce(|a, b| a + b);
        adjoints.extend(total.map(|value| Adjoint { value, shape: term.shape.clone() }));
        for adjoint in adjoints {
            let step =
                Step { term, arguments: term.arguments.iter().map(|&id| &terms[id]).collect(), adjoint };
            for &number in &varied {
                let own = match term.op() {
                    op if elementwise::is_elementwise(op) => elementwise::adjoint(&step, number),
                    Op::Apart(op) => sequences::adjoint(op, &step, number)?,
                    _ => Some(rows::adjoint(&step, number)?),
                };
                own.into_iter().for_each(|own| self.add(term.arguments[number], own));
            }
        }
        Ok(())
    }

    fn gradient(&self, input: TermId) -> Expr<'a> {
        let (dtype, shape) = (self.terms[input].dtype(), &self.terms[input].shape);
        let parts =
            self.adjoints[input].iter().map(|own| summed(own.value.narrowed(dtype), &own.shape, shape));
        let zeros = || Expr::from(0.0).cast(dtype).broadcast_to(shape);
        Expr::of(Op::Derived, [parts.reduce(|a, b| a + b).unwrap_or_else(zeros)])
    }
}

/// Sums `value`, of the shape `from`, over the axes along which `to` was broadcast.
fn summed<'a>(value: Expr<'a>, from: &Shape, to: &Shape) -> Expr<'a> {
    if from == to {
        return value;
    }
    let added = from.len() - to.len();
    // Axes of extent 1 go with the others if that makes a sum over all rows, and stay out of a sum along them.
    let keeps_rows = from.last() == to.last();
    let is_summed =
        |&axis: &usize| axis < added || (to[axis - added] == 1 && (keeps_rows || from[axis] != 1));
    let axes: Vec<_> = (0..from.len()).filter(is_summed).map(|axis| axis as isize).collect();
    let keeps_axes = axes.len() > added;
    let sum = value.reduce(Reduce::sum().axes(&axes).keepdims(keeps_axes));
    (0..if keeps_axes { added } else { 0 }).fold(sum, |sum, _| sum.squeeze(0))
}
