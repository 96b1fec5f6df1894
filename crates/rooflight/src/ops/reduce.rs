//! Reductions.

use arrayvec::ArrayVec;

use super::map::Expression;
use super::{Call, call_forms, check_floats, fold_dtype, same_or_computed};
use crate::backend::Backend;
use crate::error::{Result, ensure, error};
use crate::layout::{Shape, axis_of, check_size};
use crate::plan::{Axes, Fold, Lines, NodeId, OUT, Program, ReducePlan, Reduction, Step, Strides, X};
use crate::view::Region;
use crate::{DType, MAX_RANK};

/// Reduces over some axes, by default all of them. The result has the other axes, in order.
///
/// Sums and products of bool and integers give i64, or u64 if unsigned; the arg forms give i64; `any` and `all`
/// give bool; the rest give the input's dtype.
/// [`dtype`](Self::dtype), or the output of `run_into`, can ask for another.
///
/// ```
/// # use rooflight::{Device, Reduce, Tensor};
/// # let device = Device::best();
/// let x = Tensor::from_slice(&device, &[1.0f32, 2.0, 3.0, 6.0], &[2, 2])?;
/// assert_eq!(Reduce::mean().axis(0).run(&device, &x)?.to_vec::<f32>()?, [2.0, 4.0]);
/// assert_eq!(Reduce::argmax().run(&device, &x)?.to_vec::<i64>()?, [3]);
/// # Ok::<(), rooflight::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Reduce {
    name: &'static str,
    reduction: Reduction,
    /// Has room for one axis too many, which is then out of range or a repeat.
    axes: Option<ArrayVec<isize, { MAX_RANK + 1 }>>,
    keepdims: bool,
    dtype: Option<DType>,
    ddof: usize,
    /// Whether it takes each element as a bool.
    of_truths: bool,
}

/// What a reduction does with a shape.
pub(super) struct Reducing {
    /// For each axis, whether it is reduced.
    pub reduced: [bool; MAX_RANK],
    /// The elements of one result.
    pub count: usize,
    pub shape: Shape,
}

impl Reducing {
    /// Whether it reduces the last of so many axes, and no other.
    pub fn is_of_rows(&self, rank: usize) -> bool {
        rank > 0 && (0..rank).all(|axis| self.reduced[axis] == (axis + 1 == rank))
    }

    /// Whether it reduces all but the last of so many axes, which are several.
    pub fn is_of_columns(&self, rank: usize) -> bool {
        rank > 1 && (0..rank).all(|axis| self.reduced[axis] == (axis + 1 < rank))
    }
}

macro_rules! reductions {
    ($($(#[$doc:meta])* $name:ident => $reduction:expr,)*) => {$(
        $(#[$doc])*
        pub const fn $name() -> Self {
            Self::named(stringify!($name), $reduction)
        }
    )*};
}

impl Reduce {
    reductions! {
        /// The sum, which is 0 for no elements.
        sum => Reduction::Fold(Fold::Sum),
        /// The product, which is 1 for no elements.
        prod => Reduction::Fold(Fold::Prod),
        /// The smallest element, or NaN if there is one. No elements is an error.
        min => Reduction::Fold(Fold::Min),
        /// The largest element, or NaN if there is one. No elements is an error.
        max => Reduction::Fold(Fold::Max),
        /// The mean of floats, which is NaN for no elements.
        mean => Reduction::Mean,
        /// `sum((x - mean)^2) / max(n - ddof, 0)` of floats, which is NaN for no elements.
        var => Reduction::Var,
        /// `log(sum(exp(x)))` of floats, which does not overflow. It is minus infinity for no elements.
        logsumexp => Reduction::LogSumExp,
        /// The index of the first NaN, or else of the first smallest element, along one axis or in row-major order.
        argmin => Reduction::ArgMin,
        /// The index of the first NaN, or else of the first largest element, along one axis or in row-major order.
        argmax => Reduction::ArgMax,
    }

    /// Whether any element is other than 0, which NaN is. It is false for no elements.
    pub const fn any() -> Self {
        let mut any = Self::named("any", Reduction::Fold(Fold::Max));
        any.of_truths = true;
        any
    }

    /// Whether every element is other than 0, which NaN is. It is true for no elements.
    pub const fn all() -> Self {
        let mut all = Self::named("all", Reduction::Fold(Fold::Min));
        all.of_truths = true;
        all
    }

    const fn named(name: &'static str, reduction: Reduction) -> Self {
        Self { name, reduction, axes: None, keepdims: false, dtype: None, ddof: 0, of_truths: false }
    }

    /// Reduces over this axis alone. A negative number counts from the end.
    #[inline]
    pub fn axis(self, axis: isize) -> Self {
        self.axes(&[axis])
    }

    /// Reduces over these axes. An argmin or an argmax takes exactly one.
    #[inline]
    pub fn axes(self, axes: &[isize]) -> Self {
        Self { axes: Some(axes.iter().copied().take(MAX_RANK + 1).collect()), ..self }
    }

    /// Keeps each reduced axis, with extent 1.
    pub fn keepdims(self, keepdims: bool) -> Self {
        Self { keepdims, ..self }
    }

    /// The result's dtype: f32 for f16 or bf16, any integer for an integer sum or product, which then wraps, or
    /// u32 for an index.
    pub fn dtype(self, dtype: DType) -> Self {
        Self { dtype: Some(dtype), ..self }
    }

    /// What a variance takes from the count before it divides: 1 gives the unbiased estimate. Other reductions
    /// refuse any but 0.
    pub fn ddof(self, ddof: usize) -> Self {
        Self { ddof, ..self }
    }

    call_forms!();

    pub(super) fn name(&self) -> &'static str {
        self.name
    }

    pub(super) fn greedy() -> Self {
        Self { reduction: Reduction::Greedy, ..Self::argmax() }
    }

    /// For each axis of x, whether it is reduced.
    fn reduced_axes(&self, x: &[usize]) -> Result<[bool; MAX_RANK]> {
        let Some(axes) = &self.axes else { return Ok([true; MAX_RANK]) };
        let mut reduced = [false; MAX_RANK];
        for &axis in axes {
            let axis = axis_of(x, axis)?;
            ensure!(!reduced[axis], Argument, "axis {axis} appears twice in {axes:?}");
            reduced[axis] = true;
        }
        ensure!(
            !self.reduction.gives_index() || axes.len() == 1,
            Argument,
            "it takes one axis, or none for all, got {axes:?}"
        );
        Ok(reduced)
    }

    /// What no elements give, unless that is an error.
    fn identity(&self) -> Option<f64> {
        match self.reduction {
            Reduction::Fold(fold) if self.of_truths => Some((fold == Fold::Min).into()),
            Reduction::Fold(Fold::Sum) => Some(0.0),
            Reduction::Fold(Fold::Prod) => Some(1.0),
            Reduction::Mean | Reduction::Var => Some(f64::NAN),
            Reduction::LogSumExp => Some(f64::NEG_INFINITY),
            _ => None,
        }
    }

    #[inline(always)]
    pub(super) fn checked(&self, x: &[usize]) -> Result<Reducing> {
        check_size(x)?;
        ensure!(self.ddof == 0 || self.reduction == Reduction::Var, Argument, "only var takes ddof");
        let reduced = self.reduced_axes(x)?;
        let (mut count, mut shape) = (1, Shape::new());
        for (&extent, reduced) in x.iter().zip(reduced) {
            count *= if reduced { extent } else { 1 };
            if self.keepdims || !reduced {
                shape.push(if reduced { 1 } else { extent });
            }
        }
        let is_defined = count > 0 || self.identity().is_some();
        ensure!(is_defined, Argument, "x has shape {x:?}, which is empty along a reduced axis");
        Ok(Reducing { reduced, count, shape })
    }

    /// For `count` elements of `x`.
    #[inline(always)]
    pub(super) fn result_dtype(&self, x: DType, count: usize, requested: Option<DType>) -> Result<DType> {
        let requested = self.dtype.or(requested);
        match self.reduction {
            _ if self.of_truths => match requested {
                None | Some(DType::Bool) => Ok(DType::Bool),
                Some(dtype) => Err(error!(DType, "it gives bool, not {dtype}; cast the result afterwards")),
            },
            Reduction::Fold(fold) => fold_dtype(fold, x, requested),
            Reduction::Mean | Reduction::Var | Reduction::LogSumExp => {
                check_floats("x", x)?;
                same_or_computed(x, requested)
            }
            Reduction::ArgMin | Reduction::ArgMax | Reduction::Greedy => index_dtype(requested, count),
        }
    }

    /// If it adds its elements, whether it then takes their mean.
    pub(super) fn sums(&self) -> Option<bool> {
        matches!(self.reduction, Reduction::Fold(Fold::Sum) | Reduction::Mean)
            .then_some(self.reduction == Reduction::Mean)
    }

    pub(super) fn reduction(&self) -> Reduction {
        self.reduction
    }

    /// The one that offsets would cut.
    pub(super) fn only_axis(&self, x: &[usize]) -> Result<usize> {
        let reduced = self.reduced_axes(x)?;
        let mut axes = (0..x.len()).filter(|&axis| reduced[axis]);
        match (axes.next(), axes.next()) {
            (Some(axis), None) => Ok(axis),
            _ => Err(error!(Argument, "offsets cut one axis of x {x:?}: name exactly one")),
        }
    }

    /// Whether it can reduce segments.
    pub(super) fn takes_offsets(&self) -> bool {
        let folds =
            matches!(self.reduction, Reduction::Fold(Fold::Sum | Fold::Min | Fold::Max) | Reduction::Mean);
        folds && !self.of_truths && self.ddof == 0
    }

    /// Another reduction over the same axes, which keeps them.
    pub(super) fn keeping(&self, reduction: Reduction) -> Self {
        Self { reduction, keepdims: true, ddof: 0, ..self.clone() }
    }

    pub(super) fn divisor(&self, count: usize) -> f64 {
        count.saturating_sub(self.ddof) as f64
    }

    #[inline(always)]
    fn push_elements(&self, program: &mut Program, x: NodeId) -> NodeId {
        let converts = self.of_truths && program.dtype_of(x) != DType::Bool;
        if converts { program.push(Step::Cast(x), DType::Bool) } else { x }
    }

    /// Adds it to a program, as a statistic of the rows of `x`, which have this `length`.
    pub(super) fn push(&self, program: &mut Program, x: NodeId, length: usize, dtype: DType) -> NodeId {
        let x = self.push_elements(program, x);
        program.push_reduction(self.reduction, x, self.divisor(length), dtype)
    }

    pub(super) fn apply(&self, call: &mut Call<'_>, x: &Region) -> Result<()> {
        let mut values = Expression::default();
        values.input(call, "x", x)?;
        let reducing = self.checked(x.shape())?;
        let dtype = self.result_dtype(x.dtype(), reducing.count, call.requested(None))?;
        let Some(out) = call.output(dtype, &reducing.shape)? else { return Ok(()) };
        self.store(call.backend(), &mut values, &reducing, out)
    }

    /// Reduces the last node of `values` into an output of the call.
    #[inline(always)]
    pub(super) fn store(
        &self,
        backend: &dyn Backend,
        values: &mut Expression,
        &Reducing { ref reduced, count, .. }: &Reducing,
        out: &Region,
    ) -> Result<()> {
        if count == 0 {
            return Expression::fill(backend, self.identity().expect("it has been checked").into(), out);
        }
        let last = values.program.last();
        self.push_elements(&mut values.program, last);
        values.lead_with_largest();
        let x = values.shape();
        let mut out_strides = [0; MAX_RANK];
        let out_axes = (0..x.len()).filter(|&axis| self.keepdims || !reduced[axis]);
        for (&stride, axis) in out.layout.strides().iter().zip(out_axes) {
            out_strides[axis] = if reduced[axis] { 0 } else { stride };
        }
        let stride = |operand, axis: usize| match operand {
            OUT => out_strides[axis],
            _ => values.stride(operand, x.len(), axis),
        };
        let strides = Strides { operands: X + values.program.inputs.len(), of: stride };
        let mut plan = ReducePlan {
            out: out.origin,
            program: &values.program,
            reduction: self.reduction,
            divisor: self.divisor(count),
            kept: Axes::default(),
            reduced: Lines::default(),
        };
        plan.kept.lay(x, strides, Some(X), |axis| !reduced[axis]);
        plan.reduced.lay(x, strides, (!self.reduction.gives_index()).then_some(X), |axis| reduced[axis]);
        // SAFETY: see `Call`.
        unsafe { backend.reduce(&plan) }
    }
}

/// The dtype of an index among `count` elements.
pub(super) fn index_dtype(requested: Option<DType>, count: usize) -> Result<DType> {
    let dtype = requested.unwrap_or(DType::I64);
    ensure!(matches!(dtype, DType::I64 | DType::U32), DType, "an index is i64 or u32, not {dtype}");
    let fits = dtype == DType::I64 || count as u64 <= 1 << 32;
    ensure!(fits, Argument, "u32 cannot hold an index among {count} elements; ask for i64");
    Ok(dtype)
}
