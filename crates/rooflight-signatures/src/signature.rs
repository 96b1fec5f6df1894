//! The declaration of one op.

use std::array::from_fn;
use std::sync::Arc;

use rooflight::{Binary, DType, Domain, Expr, Result, Unary};

use crate::arguments::{Argument, Arguments, MAX_PARAMETERS};
use crate::parameter::Parameter;
use crate::request::BoundOp;

type RunBody = dyn Fn(Arguments<'_, '_>, &mut dyn FnMut(&BoundOp<'_>)) -> Result<()> + Send + Sync;
type StepBody = dyn Fn(Arguments<'_, 'static>) -> Result<FusedStep> + Send + Sync;

/// Gives an op's results from its inputs, which are in the order of its parameters.
pub type ExprBody = dyn Fn(&[Option<Expr<'static>>]) -> Vec<Expr<'static>> + Send + Sync;

/// All that the front ends know of an op.
pub struct Signature {
    /// Its name in the Python package, such as `softmax` or `random.normal`.
    pub name: &'static str,
    /// Its docstring, with a line for each paragraph or item of a list.
    pub doc: String,
    /// The arguments of the docstring's example, in Python.
    pub example: &'static str,
    /// The dtypes that its operands may have.
    pub domain: Domain,
    /// In Python's order.
    pub parameters: Vec<Parameter>,
    /// How many of those, from the first, may be given by their place.
    pub positional: usize,
    /// In the order in which they are returned.
    pub results: Vec<ResultRule>,
    run: Box<RunBody>,
    step: Option<Box<StepBody>>,
}

/// What is known of a result before any extent is, which is all that PyTorch's tracers have to go by.
#[derive(Clone, Copy)]
pub struct ResultRule {
    /// What it is called in a file.
    pub name: &'static str,
    /// The parameter that its shape and dtype follow from.
    pub source: &'static str,
    /// How its shape follows.
    pub shape: ShapeRule,
    /// How its dtype follows, unless the option `dtype` or an output asks for another.
    pub dtype: DTypeRule,
    /// An option without which there is no such result, nor any after it. A switch must be on.
    pub needs: Option<&'static str>,
}

/// `python/rooflight/_fakes.py` applies these by name, since only Python can do arithmetic on symbolic extents.
#[derive(Clone, Copy, Debug)]
pub enum ShapeRule {
    /// The source's.
    Same,
    /// That of all the inputs, broadcast. NumPy's and PyTorch's results keep the order of their axes in memory too.
    Broadcast,
    /// As `Broadcast`, except that an input alone loses half of its last axis.
    Gated,
    /// The source's, reduced over the option `axis`, as `keepdims` says, or cut there by `offsets`.
    Reduced,
    /// The source's, with `size` in place of `axis`. With no `size`, the data decide.
    Kept,
    /// One axis, of the `size`, `length` or `bins` that the op has. With no `size`, the data decide.
    Listed,
    /// As `Rows` where the option `reduction` is "none", and otherwise no axes.
    Loss,
    /// No axes.
    Single,
    /// The source's, without its last axis.
    Rows,
    /// The source's, with an entry on the last axis for each `group` elements, or else one.
    Groups,
    /// The source's, with the extent `k` on `axis`.
    Chosen,
    /// The source's, with the shape of `indices` in place of `axis`.
    Taken,
    /// The source's broadcast with that of `indices`, whose extent it has on `axis`.
    TakenAlong,
}

/// The same file applies these.
#[derive(Clone, Copy, Debug)]
pub enum DTypeRule {
    /// The source's, or where that is a number, the other operands'.
    Same,
    /// The source's if that is a float, and otherwise the widest integer of its sign.
    Widened,
    /// The option `index_dtype`, or else i64.
    Index,
    /// f64 if the source is, and otherwise f32.
    Computed,
    /// f32, whatever the option `dtype` is.
    Scale,
    /// Always this one.
    Fixed(DType),
}

/// An op with its options, as a step of a fused function.
#[expect(missing_docs, reason = "each is named for its op")]
pub enum FusedStep {
    Unary(Unary),
    Powi(i32),
    Binary(Binary),
    Clip,
    Where,
    Cast(DType),
    Random(Expr<'static>),
    /// Any other.
    Program(Arc<ExprBody>),
}

impl FusedStep {
    /// `body` gets the required inputs, and then the optional ones.
    pub(crate) fn program<const REQUIRED: usize, const OPTIONAL: usize, const RESULTS: usize>(
        body: impl Fn([Expr<'static>; REQUIRED], [Option<Expr<'static>>; OPTIONAL]) -> [Expr<'static>; RESULTS]
        + Send
        + Sync
        + 'static,
    ) -> Result<Self> {
        let body = move |inputs: &[Option<Expr<'static>>]| {
            let required = from_fn(|place| inputs[place].clone().expect("a required input is never absent"));
            body(required, from_fn(|place| inputs.get(REQUIRED + place).cloned().flatten())).into()
        };
        Ok(Self::Program(Arc::new(body)))
    }
}

impl ResultRule {
    /// The only result of an op.
    pub(crate) const fn of(source: Parameter, shape: ShapeRule, dtype: DTypeRule) -> Self {
        Self { name: "out", source: source.name, shape, dtype, needs: None }
    }

    /// It has the shape and dtype of `source`.
    pub(crate) const fn like(source: Parameter, name: &'static str) -> Self {
        Self { name, ..Self::of(source, ShapeRule::Same, DTypeRule::Same) }
    }
}

impl Signature {
    /// With no options yet, and one result that is like its first parameter.
    pub(crate) fn new(
        name: &'static str,
        domain: Domain,
        positional: &[Parameter],
        run: impl Fn(Arguments<'_, '_>, &mut dyn FnMut(&BoundOp<'_>)) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self {
            name,
            doc: String::new(),
            example: "",
            domain,
            parameters: positional.into(),
            positional: positional.len(),
            results: vec![ResultRule::like(positional[0], "out")],
            run: Box::new(run),
            step: None,
        }
    }

    /// Adds parameters that can only be given by name.
    pub(crate) fn options(mut self, options: &[Parameter]) -> Self {
        self.parameters.extend(options);
        assert!(self.parameters.len() <= MAX_PARAMETERS, "{} has too many parameters", self.name);
        self
    }

    pub(crate) fn gives(self, results: &[ResultRule]) -> Self {
        Self { results: results.into(), ..self }
    }

    pub(crate) fn documented(self, doc: impl Into<String>, example: &'static str) -> Self {
        Self { doc: doc.into(), example, ..self }
    }

    /// Lets it be a step of a fused function. `step` gets the options alone.
    pub(crate) fn fusing(
        self,
        step: impl Fn(Arguments<'_, 'static>) -> Result<FusedStep> + Send + Sync + 'static,
    ) -> Self {
        Self { step: Some(Box::new(step)), ..self }
    }

    /// Its name without its module.
    pub fn short_name(&self) -> &'static str {
        self.name.rsplit('.').next().unwrap_or(self.name)
    }

    /// The results of a call that gives the parameters which pass this test.
    #[inline(always)]
    pub fn results_with(&self, is_given: impl Fn(usize, &Parameter) -> bool) -> &[ResultRule] {
        let has = |name| {
            self.parameters.iter().enumerate().any(|(place, own)| own.name == name && is_given(place, own))
        };
        &self.results[..self.results.iter().take_while(|result| result.needs.is_none_or(has)).count()]
    }

    /// Whether the data decide a shape in a call with so many results. To describe those is work, and waits for the device.
    pub fn waits_with(&self, results: usize) -> bool {
        results < self.results.len() && matches!(self.results[0].shape, ShapeRule::Kept | ShapeRule::Listed)
    }

    /// Names `values`, of which there is one for each parameter.
    #[inline(always)]
    pub fn bind<'a, 'memory>(&'a self, values: &'a [Argument<'memory>]) -> Arguments<'a, 'memory> {
        Arguments { parameters: &self.parameters, values }
    }

    /// Makes the library's op from `values`, and gives what `front` makes of it.
    #[inline(always)]
    pub fn with_op<T>(&self, values: &[Argument<'_>], mut front: impl FnMut(&BoundOp<'_>) -> T) -> Result<T> {
        let mut made = None;
        (self.run)(self.bind(values), &mut |op| made = Some(front(op)))?;
        Ok(made.expect("a declaration lends its op"))
    }

    /// Whether it can be a step of a fused function, which is also what gives it gradients.
    pub fn fuses(&self) -> bool {
        self.step.is_some()
    }

    /// Its step in a fused function, if it can be one. The inputs among `values` are absent.
    pub fn fused_step(&self, values: &[Argument<'static>]) -> Option<Result<FusedStep>> {
        self.step.as_ref().map(|step| step(self.bind(values)))
    }
}
