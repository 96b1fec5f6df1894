//! An expression, and the ways to run one or several.

use std::marker::PhantomData;
use std::ops::ControlFlow;
use std::sync::Arc;

use arrayvec::ArrayVec;

use super::pieces::Watcher;
use super::postponed;
use super::schedule::Schedule;
use super::survey::{Scope, Survey, within_limit};
use super::term::{Op, PathValue, Term, Typing, Unknowns};
use crate::error::{Result, ensure};
use crate::ops::call::{ASKED, Call, Outputs};
use crate::ops::map::{Operand, OperandKind};
use crate::ops::random::Random;
use crate::ops::sobol::DigitRows;
use crate::plan::MAX_OUTPUTS;
use crate::view::Region;
use crate::{DType, Device, Element, Layout, Moments, Tensor, View, ViewMut};

const NAME: &str = "fuse";

/// Ops over tensors, scalars and random draws that run together, with no temporaries where that can be.
///
/// Elementwise ops, lookups, and reductions, softmax and norms over the last axis all run as one pass. Whatever else
/// it has, such as a scan or a sum over another axis that a later step reads, takes a pass of its own. [`Fused`] gives several
/// results.
///
/// Each op computes what it does by itself, except that f16 and bf16 are not rounded in between. Building one never
/// fails: its errors come when it runs. A clone is cheap, and is computed once, as are equal ops on the same values.
/// A scalar is an argument of the kernel, so a new value compiles nothing. It takes the dtype of what it meets, and
/// among scalars alone is f32, i64 or bool. A comparison with a scalar rounds both sides to their dtype.
///
/// It may have 1,024 ops, among which equal scalars count once, and 16 tensors or draws.
///
/// ```
/// # use rooflight::{Device, Expr, Reduce, Tensor};
/// # let device = Device::best();
/// let mut x = Tensor::from_slice(&device, &[1.0f32, 2.0, 3.0, 4.0], &[2, 2])?;
/// let centre = Tensor::from_slice(&device, &[1.0f32, 0.0], &[2])?;
/// let gap = Expr::from(&x) - &centre;
/// let distances = (&gap * &gap).reduce(Reduce::sum().axis(-1)).run(&device)?;
/// assert_eq!(distances.to_vec::<f32>()?, [4.0, 20.0]);
///
/// (0.5 * Expr::target() + &centre).run_into(&device, &mut x)?;
/// assert_eq!(x.to_vec::<f32>()?, [1.5, 1.0, 2.5, 2.0]);
/// # Ok::<(), rooflight::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Expr<'a>(Arc<Term>, PhantomData<View<'a>>);

impl<'a> Expr<'a> {
    pub(super) fn of(op: Op, arguments: impl IntoIterator<Item = Self>) -> Self {
        Self(Arc::new(Term::new(op, arguments.into_iter().map(|argument| argument.0).collect())), PhantomData)
    }

    pub(super) fn of_term(term: Arc<Term>) -> Self {
        Self(term, PhantomData)
    }

    /// Whether scalars alone decide its dtype.
    pub(in crate::ops) fn is_loose(&self) -> bool {
        matches!(self.0.typing, Some(Typing::Loose(_)))
    }

    pub(super) fn term(&self) -> &Arc<Term> {
        &self.0
    }

    pub(in crate::ops) fn argument(argument: PathValue) -> Self {
        Self::of(Op::Argument(argument), [])
    }

    /// An input of an op that is written as an expression.
    pub(in crate::ops) fn named(call: &Call<'_>, name: &str, input: &'a Region) -> Result<Self> {
        call.reaches(name, input).map(|()| Self::of(Op::Tensor(Box::new(*input)), []))
    }

    /// The numbers that `random` would fill a tensor of this dtype and shape with.
    pub fn random(random: Random, dtype: DType, shape: &[usize]) -> Self {
        match random.composed(dtype, shape) {
            Some(steps) => steps.unwrap_or_else(|error| Self::refused(random.name(), &error)),
            None => Self::of(Op::Random(Box::new(random), dtype, Box::new(Layout::contiguous(shape))), []),
        }
    }

    /// The i64 numbers from 0 to before `count`, along one axis. They take no memory.
    pub fn arange(count: usize) -> Self {
        Self::positions(count, DType::I64)
    }

    pub(in crate::ops) fn positions(count: usize, dtype: DType) -> Self {
        Self::of(Op::Positions(count, dtype), [])
    }

    pub(in crate::ops) fn digit_rows(table: DigitRows) -> Self {
        Self::of(Op::DigitRows(Box::new(table)), [])
    }

    /// What the output of [`run_into`](Self::run_into) holds beforehand, for an expression that works in place.
    pub fn target() -> Self {
        Self::target_at(0)
    }

    /// As [`target`](Self::target), for this one of the outputs of [`Fused::run_into`].
    pub fn target_at(number: usize) -> Self {
        Self::of(Op::Target(number), [])
    }

    /// Its dtype, unless scalars alone decide it, it reads a target, or it is invalid.
    pub fn dtype(&self) -> Option<DType> {
        if let Some(Typing::Fixed(dtype)) = self.0.typing { Some(dtype) } else { None }
    }

    /// Runs it into a new row-major tensor.
    pub fn run(&self, device: &Device) -> Result<Tensor> {
        Call::allocating(NAME, device, |call| apply(call, &[&self.0], false, None))
    }

    /// Checks it, and gives the dtype and layout of what [`run`](Self::run) would return, for callers that allocate
    /// it themselves.
    pub fn result_of(&self, device: &Device) -> Result<(DType, Layout)> {
        Call::describing(NAME, device, |call| apply(call, &[&self.0], false, None))
    }

    /// Runs it into `out`, which must have the result's shape. An error leaves `out` untouched.
    pub fn run_into<'out>(&self, device: &Device, out: impl Into<ViewMut<'out>>) -> Result<()> {
        Call::writing(NAME, device, &out.into(), |call| apply(call, &[&self.0], false, None))
    }

    /// The moments of all its values, which must be floats, with none of them stored. It waits for the device.
    pub fn moments(&self, device: &Device) -> Result<Moments> {
        Ok(Fused::new([self]).moments(device)?[0])
    }

    /// Computes it as the op that was called, whose name its errors already have.
    pub(in crate::ops) fn apply_as_op(&self, call: &mut Call<'_>) -> Result<()> {
        apply(call, &[&self.0], true, None)
    }

    /// As [`apply_as_op`](Self::apply_as_op), for an op with two results.
    pub(in crate::ops) fn apply_all_as_op(both: &[Self; 2], call: &mut Call<'_>) -> Result<()> {
        apply(call, &both.each_ref().map(Self::term), true, None)
    }
}

fn apply(call: &mut Call<'_>, roots: &[&Arc<Term>], is_op: bool, watcher: Option<Watcher<'_>>) -> Result<()> {
    if roots.iter().any(|root| root.unknowns == Unknowns::PostponedOps)
        && let Some(roots) = postponed::built(roots, call.given())
    {
        return apply(call, &roots.iter().collect::<Vec<_>>(), is_op, watcher);
    }
    let survey = Survey::of(roots, Scope::Tensors(call), is_op)?;
    Schedule::new(call, &survey, watcher)?.store(call)
}

impl std::fmt::Debug for Expr<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        // Written out as a tree, its shared parts could take for ever.
        f.debug_struct("Expr").field("op", &self.0.op.name()).finish_non_exhaustive()
    }
}

/// From a tensor, a view or a scalar.
impl<'a, T: Into<Operand<'a>>> From<T> for Expr<'a> {
    fn from(operand: T) -> Self {
        match operand.into().0 {
            OperandKind::View(view) => Self::of(Op::Tensor(Box::new(view.0)), []),
            OperandKind::Scalar(value) => Self::of(Op::Number(value), []),
        }
    }
}

/// It keeps the tensor, and so borrows nothing.
impl From<Tensor> for Expr<'_> {
    fn from(tensor: Tensor) -> Self {
        let mut term = Term::new(Op::Tensor(Box::new(*tensor.region())), ArrayVec::new());
        term.owner = Some(Box::new(tensor));
        Self::of_term(Arc::new(term))
    }
}

/// As from a tensor of one axis on the CPU.
impl<T: Element> From<Vec<T>> for Expr<'_> {
    fn from(values: Vec<T>) -> Self {
        let tensor = Tensor::from_slice(&Device::cpu(), &values, &[values.len()]);
        tensor.map_or_else(|error| Self::of(Op::Refused(error), []), Self::from)
    }
}

impl<'a> From<&Expr<'a>> for Expr<'a> {
    fn from(expr: &Self) -> Self {
        expr.clone()
    }
}

/// Up to 8 [`Expr`]s that run together, and share what they have in common.
///
/// They take one pass if each has a value for every element of some rows, one for every row, or is a sum or a mean over
/// all the rows. Anything else runs too, in more passes:
///
/// - A row that is too long for the chip to hold is read again for each reduction that waits for another.
/// - A scan, a reduction with offsets, a rope or a top-k runs as an op of its own, and its input and result are stored.
/// - An earlier pass stores a computed table, and a reduction or softmax over other axes that a later step reads. So it
///   does a norm or softmax that is quantised in groups, and what is dequantised from groups for a statistic. Halves
///   are stored as f32.
/// - Results of unrelated shapes, and a result for each row that overwrites an input, are stored and then copied.
/// - More than about 190 different numbers, or more arrays than a wgpu device can bind, are cut into parts. One pass
///   binds one less than `max_storage_buffers_per_shader_stage`, results included.
/// - On the CPU the indices of a `take` are checked first, so that an error writes nothing.
///
/// ```
/// # use rooflight::{Device, Expr, Fused, Reduce, Tensor};
/// # let device = Device::best();
/// let x = Tensor::from_slice(&device, &[1.0f32, 3.0, 2.0, 2.0], &[2, 2])?;
/// let totals = Expr::from(&x).reduce(Reduce::sum().axis(-1).keepdims(true));
/// let shares = Expr::from(&x) / &totals;
/// let popularity = shares.reduce(Reduce::sum().axis(0));
/// let results = Fused::new([shares, totals, popularity]).run(&device)?;
/// assert_eq!(results[0].to_vec::<f32>()?, [0.25, 0.75, 0.5, 0.5]);
/// assert_eq!(results[2].to_vec::<f32>()?, [0.75, 1.25]);
/// # Ok::<(), rooflight::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Fused<'a> {
    pub(super) results: Vec<Expr<'a>>,
    pub(super) watcher: Option<Watcher<'a>>,
}

impl std::fmt::Debug for Fused<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Fused").field("results", &self.results).finish_non_exhaustive()
    }
}

impl<'a> Fused<'a> {
    /// With these results, in order.
    pub fn new(results: impl IntoIterator<Item: Into<Expr<'a>>>) -> Self {
        Self { results: results.into_iter().map(Into::into).collect(), watcher: None }
    }

    /// A long reduction of draws runs in pieces of a fraction of a second. With this it waits for each, and then asks
    /// `watcher`. If that breaks, the run ends with an error of the kind [`Interrupted`](crate::ErrorKind::Interrupted).
    ///
    /// A single product is never cut into pieces, since a piece could overflow. Nor is a reduction of Sobol points, or
    /// of a softmax or a norm of the draws.
    pub fn watched(self, watcher: &'a (dyn Fn() -> ControlFlow<()> + Sync)) -> Self {
        Self { watcher: Some(watcher), ..self }
    }

    /// Runs it into new row-major tensors.
    pub fn run(&self, device: &Device) -> Result<Vec<Tensor>> {
        let mut tensors: Vec<_> = self.results.iter().map(|_| None).collect();
        Call::run(NAME, device, Outputs::Allocated(&mut tensors), |call| self.apply(call))?;
        Ok(tensors.into_iter().map(|tensor| tensor.expect(ASKED)).collect())
    }

    /// The dtype and layout of each result, for callers that allocate them. It plans no pass, so the run may still
    /// refuse it.
    pub fn results_of(&self, device: &Device) -> Result<Vec<(DType, Layout)>> {
        Call::querying(NAME, device, |call| {
            let survey = Survey::of(&self.roots()?, Scope::Tensors(call), false)?;
            let described = survey.roots.iter().map(|&root| survey.described(root));
            described.map(|(dtype, shape)| Ok((dtype, Layout::contiguous(shape)?))).collect()
        })
    }

    /// Runs it into an output for each result. An error leaves them all untouched.
    pub fn run_into<'out>(
        &self,
        device: &Device,
        outs: impl IntoIterator<Item: Into<ViewMut<'out>>>,
    ) -> Result<()> {
        let outs: Vec<ViewMut<'_>> = outs.into_iter().map(Into::into).collect();
        let outs: Vec<_> = outs.iter().map(|out| &out.0).collect();
        Call::run(NAME, device, Outputs::Given(&outs), |call| {
            let (results, found) = (self.results.len(), outs.len());
            ensure!(found == results, Argument, "it has {results} results, but was given {found} outputs");
            self.apply(call)
        })
    }

    /// As [`Expr::moments`], for each. Each takes a pass.
    pub fn moments(&self, device: &Device) -> Result<Vec<Moments>> {
        Call::querying("moments", device, |call| {
            Schedule::new(call, &Survey::of(&self.roots()?, Scope::Tensors(call), false)?, self.watcher)?
                .moments()
        })
    }

    fn roots(&self) -> Result<ArrayVec<&Arc<Term>, MAX_OUTPUTS>> {
        ensure!(!self.results.is_empty(), Argument, "it needs a result");
        within_limit(self.results.len(), MAX_OUTPUTS, "results")?;
        Ok(self.results.iter().map(Expr::term).collect())
    }

    fn apply(&self, call: &mut Call<'_>) -> Result<()> {
        apply(call, &self.roots()?, false, self.watcher)
    }
}
