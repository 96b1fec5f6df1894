//! What an [`Expr`](crate::Expr) is made of.

use std::sync::Arc;

use arrayvec::ArrayVec;

use super::apart::Apart;
use crate::error::{Error, Result};
use crate::ops::map::{Binary, Domain, Unary};
use crate::ops::random::Random;
use crate::ops::reduce::Reduce;
use crate::ops::sobol::DigitRows;
use crate::ops::softmax::Softmax;
use crate::ops::variates;
use crate::plan::{Normalising, Variate};
use crate::view::Region;
use crate::{DType, Layout, Scalar, Tensor, View};

const MAX_ARGUMENTS: usize = 4;

/// One for each of a term's arguments.
pub type Arguments<T> = ArrayVec<T, MAX_ARGUMENTS>;

pub struct Term {
    pub op: Op,
    pub arguments: Arguments<Arc<Term>>,
    /// As far as it is known before a run.
    pub typing: Option<Typing>,
    /// The terms in its longest chain.
    depth: usize,
    pub unknowns: Unknowns,
    /// The memory of a tensor that is not borrowed.
    pub owner: Option<Box<Tensor>>,
}

/// What a term is made of that only a run can tell.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unknowns {
    None,
    Targets,
    /// And so targets too.
    PostponedOps,
}

type Build = dyn Fn(&[Arc<Term>]) -> Vec<Arc<Term>> + Send + Sync;

/// Makes an op's results of its arguments.
#[derive(Clone)]
pub struct Builder(pub Arc<Build>);

impl std::fmt::Debug for Builder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:p}", self.0)
    }
}

#[derive(Clone, Debug)]
pub enum Op {
    Tensor(Box<Region>),
    Number(Scalar),
    /// With the row-major indices of its elements.
    Random(Box<Random>, DType, Box<Result<Layout>>),
    Positions(usize, DType),
    /// The u32 table of some Sobol points, which the host makes.
    DigitRows(Box<DigitRows>),
    /// What the output of this number holds beforehand.
    Target(usize),
    Argument(PathValue),
    /// In a simulation's tables: the entry at an offset, or `interp` at a value of the knots and heights at two.
    Lookup(DType),
    Unary(Unary),
    Binary(Binary),
    Select,
    /// Of a parameter and two open uniforms.
    Variate(Variate),
    Cast(DType),
    Reduce(Box<Reduce>),
    /// Of x, perhaps a mask, and sinks if it has them.
    Softmax(Box<Softmax<'static>>),
    /// Of x, then a weight if it is `weighted`, and perhaps a bias.
    Norm {
        numbers: Normalising,
        weighted: bool,
    },
    /// Of a table and indices.
    Take {
        axis: isize,
        along: bool,
        indices: Indices,
    },
    /// Of x, the knots and their values.
    Interp {
        slope: bool,
    },
    Unsqueeze(isize),
    Squeeze(isize),
    /// Cuts the last axis into two or more groups, each of this many elements, which is two or more.
    Grouped(usize),
    /// The reverse of that.
    Ungrouped,
    Broadcast(Box<[usize]>),
    Slice(Slice),
    Apart(Box<Apart>),
    /// What a norm multiplies the deviations of each row of x by.
    Gain(Normalising),
    /// An f32 that counts as this half, and is rounded only where it is stored.
    Narrowed(DType),
    /// An f32, rounded to the nearest value of this dtype. To ask for a gradient through it is an error.
    Quantized(DType),
    /// Its argument, but no gradient flows through it.
    Detach,
    /// Its argument, which is a gradient. That is as large as it must be, so no limit holds.
    Derived,
    /// An op that is made of steps has found its arguments wrong.
    Refused(Error),
    /// The result of this number of such an op, which reads a target. A run builds it first.
    Postponed(Builder, usize),
}

/// What is known of a take's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Indices {
    Unchecked,
    InRange,
    /// In range, not negative, and all different within a line.
    Distinct,
}

/// So many entries of an axis, from the first on and a step apart.
#[derive(Clone, Copy, Debug)]
pub struct Slice {
    pub axis: isize,
    pub first: usize,
    pub count: usize,
    pub step: isize,
}

impl Slice {
    /// Of a region that it has been checked against.
    pub fn of(self, region: &Region) -> Result<Region> {
        let reach = self.count.saturating_sub(1) as isize * self.step;
        let (lowest, span) =
            (self.first.wrapping_add_signed(reach.min(0)), self.count.min(1) + reach.unsigned_abs());
        Ok(View::of(*region).narrow(self.axis, lowest, span)?.step_by(self.axis, self.step)?.0)
    }
}

/// What a simulation gives its functions.
#[derive(Clone, Copy, Debug)]
pub enum PathValue {
    State(usize),
    Index,
    Normal(usize),
    Uniform(usize),
    /// A weighted sum of normals.
    Mixed(usize),
}

/// A term whose dtype no tensor, draw or cast decides is loose. It takes the dtype of whatever it meets, so that
/// `0.5 * dt` is as precise as the f32 or f64 that it multiplies.
#[derive(Clone, Copy)]
pub enum Typing {
    Fixed(DType),
    /// With the dtype that it has where it meets nothing.
    Loose(DType),
}

impl Typing {
    pub fn or(self, context: Option<DType>) -> DType {
        match self {
            Self::Fixed(dtype) => dtype,
            Self::Loose(own) => context.unwrap_or(own),
        }
    }

    /// Of two operands that must agree. If they do not, lowering them says so.
    pub fn with(self, other: Self) -> Self {
        match (self, other) {
            (Self::Fixed(_), _)
            | (Self::Loose(DType::F32), Self::Loose(_))
            | (_, Self::Loose(DType::Bool)) => self,
            _ => other,
        }
    }

    fn within(self, domain: Domain) -> Self {
        if let (Self::Loose(_), Domain::Floats) = (self, domain) { Self::Loose(DType::F32) } else { self }
    }
}

impl Op {
    /// Under which it reports its errors.
    pub fn name(&self) -> Option<&'static str> {
        Some(match self {
            Self::Random(random, ..) => random.name(),
            Self::DigitRows(_) => "sobol",
            Self::Unary(op) => op.name(),
            Self::Binary(op) => op.name(),
            Self::Select => "where",
            &Self::Variate(variate) => variates::name_of(variate),
            Self::Reduce(op) => op.name(),
            Self::Softmax(op) => op.name(),
            Self::Norm { numbers: Normalising { centred: true, .. }, .. } => "layer_norm",
            Self::Norm { .. } => "rms_norm",
            Self::Take { along: true, .. } => "take_along_axis",
            Self::Take { .. } => "take",
            Self::Interp { .. } => "interp",
            Self::Broadcast(_) => "broadcast_to",
            Self::Slice(_) => "slice",
            Self::Apart(op) => op.name(),
            Self::Unsqueeze(_) => "unsqueeze",
            Self::Squeeze(_) => "squeeze",
            Self::Quantized(_) => "quantize",
            _ => return None,
        })
    }

    /// Whether it only converts or moves its first argument, which may then be fp8.
    pub fn only_moves(&self) -> bool {
        use Op::*;
        matches!(
            self,
            Cast(_)
                | Take { .. }
                | Unsqueeze(_)
                | Squeeze(_)
                | Grouped(_)
                | Ungrouped
                | Broadcast(_)
                | Slice(_)
                | Detach
        )
    }

    /// From that of its arguments, and the dtype that its output asks for. A run decides a target's and an argument's.
    pub fn typing(&self, arguments: &[Typing], requested: Option<DType>) -> Result<Option<Typing>> {
        Ok(Some(match (self, arguments) {
            (Self::Tensor(region), _) => Typing::Fixed(region.dtype()),
            (Self::DigitRows(_), _) => Typing::Fixed(DType::U32),
            (Self::Number(value), _) => Typing::Loose(value.default_dtype()),
            (
                &(Self::Random(_, dtype, _)
                | Self::Positions(_, dtype)
                | Self::Lookup(dtype)
                | Self::Cast(dtype)
                | Self::Narrowed(dtype)
                | Self::Quantized(dtype)),
                _,
            ) => Typing::Fixed(dtype),
            (Self::Apart(op), [x, ..]) => Typing::Fixed(op.result_dtype(x.or(None))?),
            (Self::Gain(_), [x]) => Typing::Fixed(x.or(None).compute()),
            (Self::Unary(op), _) if op.gives_bool() => Typing::Fixed(DType::Bool),
            (Self::Binary(op), _) if op.gives_bool() => Typing::Fixed(DType::Bool),
            (Self::Unary(op), [x]) => x.within(op.domain()),
            (Self::Binary(op), &[a, b]) => a.with(b).within(op.domain()),
            (Self::Select | Self::Variate(_), &[_, a, b]) => a.with(b),
            (Self::Reduce(op), [x]) => Typing::Fixed(op.result_dtype(x.or(None), 0, requested)?),
            (Self::Softmax(op), [x, ..]) => Typing::Fixed(op.result_dtype(x.or(None), requested)?),
            (
                Self::Norm { .. } | Self::Take { .. } | Self::Slice(_) | Self::Grouped(_) | Self::Ungrouped,
                [x, ..],
            ) => Typing::Fixed(x.or(None)),
            (Self::Interp { .. }, [x, _, values]) => Typing::Fixed(x.or(Some(values.or(None)))),
            (
                Self::Unsqueeze(_) | Self::Squeeze(_) | Self::Broadcast(_) | Self::Detach | Self::Derived,
                &[x],
            ) => x,
            _ => return Ok(None),
        }))
    }
}

impl Term {
    #[inline(always)]
    pub fn new(op: Op, arguments: Arguments<Arc<Self>>) -> Self {
        let (mut typings, mut is_known, mut depth) = ([Typing::Loose(DType::Bool); MAX_ARGUMENTS], true, 1);
        let mut unknowns = match op {
            Op::Target(_) => Unknowns::Targets,
            Op::Postponed(..) => Unknowns::PostponedOps,
            _ => Unknowns::None,
        };
        for (typing, argument) in typings.iter_mut().zip(&arguments) {
            (*typing, is_known) = (argument.typing.unwrap_or(*typing), is_known && argument.typing.is_some());
            (depth, unknowns) = (depth.max(argument.depth + 1), unknowns.max(argument.unknowns));
        }
        // A cast and a comparison have a dtype even where their arguments' is not known yet.
        let typing = op.typing(&typings[..if is_known { arguments.len() } else { 0 }], None).ok().flatten();
        Self { op, arguments, typing, depth, unknowns, owner: None }
    }
}

/// One after another, since a long chain would overflow the stack.
impl Drop for Term {
    fn drop(&mut self) {
        const SHORT: usize = 16;
        let mut orphans =
            if self.depth > SHORT { self.arguments.take().into_iter().collect() } else { Vec::new() };
        while let Some(mut orphan) = orphans.pop() {
            if let Some(term) = Arc::get_mut(&mut orphan) {
                orphans.extend(term.arguments.take());
            }
        }
    }
}
