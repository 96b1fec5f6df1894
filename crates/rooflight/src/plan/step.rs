//! The steps of which a program is made.

use std::ops::Deref;

use smallvec::{SmallVec, smallvec};

use super::folds::Reduction;
use super::functions::{BinaryOp, CompareOp, UnaryOp};
use super::variates::Variate;
use crate::DType;

/// The index of an earlier node.
pub type NodeId = u16;
/// The index of a scalar.
pub type Slot = u16;
pub type Nodes = SmallVec<[Node; 16]>;

/// What must be known of a row of floats to normalise it. Each is a fold of its own, since steps that spelled it out
/// would overflow or cancel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Measure {
    /// For softmax: the largest element, and the sum of `exp(gain * (x - largest))`. The scalar is the gain, which is
    /// positive, and with none is 1.
    Exponentials(Option<Slot>),
    /// For RMS norm or, if `centred`, layer norm. The scalar is eps.
    Moments { centred: bool, eps: Slot },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    /// Loads this input. Any non-zero byte is a true bool.
    Input(u8),
    /// This scalar, everywhere.
    Scalar(Slot),
    Unary(UnaryOp, NodeId),
    Binary(BinaryOp, NodeId, NodeId),
    Compare(CompareOp, NodeId, NodeId),
    /// The condition, the value where it holds, the value where it does not.
    Select(NodeId, NodeId, NodeId),
    /// A draw, of a parameter and two open uniforms.
    Variate(Variate, [NodeId; 3]),
    /// A base, and the scalar that holds its i32 exponent.
    Powi(NodeId, Slot),
    /// Converts to the node's dtype with one rounding. This is the only step that rounds to a half.
    Cast(NodeId),
    /// Loads the entry of an input that is a [table](super::Source::Table), at an index of i32 or i64. A negative one
    /// counts from the end. One that is out of range reads nothing, and gives NaN or the dtype's highest value.
    Take(u8, NodeId),
    /// The float, u32 or i64 at an i32 offset in a simulation's [tables](super::Tables). Only a [`Model`](super::Model) has it.
    Entry(NodeId),
    /// Likewise, `interp` at the first, of the knots and the heights at two such offsets.
    Curve(NodeId, NodeId, NodeId),
    /// A statistic: the reduction of a value over its row, as the op of that name computes it. A fold's argument has
    /// the node's compute type. The scalar is the f64 that a mean or a variance divides its sum by.
    Reduce(Reduction, NodeId, Slot),
    /// A statistic that only the steps below can read.
    Measure(Measure, NodeId),
    /// The softmax, its logarithm or the norm of `x`, which is the value that the statistic measured. A logarithm
    /// may be of any other value too.
    Normalise {
        measure: NodeId,
        x: NodeId,
        log: bool,
    },
    /// What the norm multiplies a row's deviations by, from its moments.
    Gain(NodeId),
    /// That of a softmax, from its exponentials. Only CUDA has it, in place of the steps that spell it out.
    #[cfg(feature = "cuda")]
    Entropy(NodeId),
}

/// The nodes that a step reads.
#[derive(Clone, Copy)]
pub struct NodeIds([NodeId; 3], u8);

impl Deref for NodeIds {
    type Target = [NodeId];

    #[inline(always)]
    fn deref(&self) -> &[NodeId] {
        &self.0[..self.1.into()]
    }
}

impl IntoIterator for NodeIds {
    type Item = NodeId;
    type IntoIter = std::iter::Take<std::array::IntoIter<NodeId, 3>>;

    #[inline(always)]
    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter().take(self.1.into())
    }
}

impl Step {
    #[inline(always)]
    pub fn arguments(self) -> NodeIds {
        match self {
            Self::Input(_) | Self::Scalar(_) => NodeIds([0; 3], 0),
            Self::Unary(_, x)
            | Self::Powi(x, _)
            | Self::Cast(x)
            | Self::Gain(x)
            | Self::Take(_, x)
            | Self::Entry(x)
            | Self::Reduce(_, x, _)
            | Self::Measure(_, x) => NodeIds([x; 3], 1),
            #[cfg(feature = "cuda")]
            Self::Entropy(x) => NodeIds([x; 3], 1),
            Self::Binary(_, a, b) | Self::Compare(_, a, b) | Self::Normalise { measure: a, x: b, .. } => {
                NodeIds([a, b, b], 2)
            }
            Self::Select(a, b, c) | Self::Curve(a, b, c) => NodeIds([a, b, c], 3),
            Self::Variate(_, all) => NodeIds(all, 3),
        }
    }

    /// Only a [`RowsPlan`](super::RowsPlan) has any.
    pub fn is_statistic(self) -> bool {
        matches!(self, Self::Reduce(..) | Self::Measure(..))
    }
}

/// A value of type `dtype.compute()`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    pub step: Step,
    pub dtype: DType,
}

impl Node {
    /// The narrowest dtype that is sure to hold its value.
    pub fn exact_dtype(self) -> DType {
        match self.step {
            Step::Input(_) | Step::Cast(_) | Step::Take(..) => self.dtype,
            _ => self.dtype.compute(),
        }
    }
}

/// The nodes that `results` depend on, in order, with their ids.
pub fn needed<'a>(nodes: &'a [Node], results: &[NodeId]) -> impl Iterator<Item = (NodeId, Node)> + use<'a> {
    needed_after(nodes, results, |_| false)
}

/// As [`needed`], where the nodes that are `known` are listed but their arguments are not needed for them.
#[inline]
pub fn needed_after<'a, Known: Fn(NodeId) -> bool>(
    nodes: &'a [Node],
    results: &[NodeId],
    known: Known,
) -> impl Iterator<Item = (NodeId, Node)> + use<'a, Known> {
    let mut wanted: SmallVec<[bool; 32]> = smallvec![false; nodes.len()];
    let marks = &mut wanted[..];
    results.iter().for_each(|&id| marks[usize::from(id)] = true);
    for (id, node) in nodes.iter().enumerate().rev() {
        if marks[id] && !known(id as NodeId) {
            node.step.arguments().iter().for_each(|&id| marks[usize::from(id)] = true);
        }
    }
    (0..).zip(nodes.iter().copied()).filter(move |&(id, _)| wanted[usize::from(id)])
}
