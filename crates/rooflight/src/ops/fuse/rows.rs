//! The steps of an [`Expr`] that look beyond one element.

use super::expr::Expr;
use super::term::{Indices, Op, Slice};
use crate::DType;
use crate::ops::norm::{LayerNorm, NormOptions, RmsNorm};
use crate::ops::reduce::Reduce;
use crate::ops::softmax::Softmax;

impl<'a> Expr<'a> {
    /// A reduction of it. Its values are not stored, and the result may feed later steps.
    pub fn reduce(&self, op: Reduce) -> Self {
        Self::of(Op::Reduce(Box::new(op)), [self.clone()])
    }

    /// Its softmax, or the logarithm of that.
    pub fn softmax(&self, op: Softmax<'a>) -> Self {
        self.softmax_with_sinks(op, None, None)
    }

    /// As [`softmax`](Self::softmax), with this mask in place of the op's.
    pub fn softmax_with(&self, op: Softmax<'a>, mask: impl Into<Self>) -> Self {
        self.softmax_with_sinks(op, Some(mask.into()), None)
    }

    /// As [`softmax`](Self::softmax), with any mask or sinks that are given here in place of the op's.
    pub fn softmax_with_sinks(&self, op: Softmax<'a>, mask: Option<Self>, sinks: Option<Self>) -> Self {
        let (options, own_mask, own_sinks) = op.split(sinks.is_some());
        let (mask, sinks) = (mask.or(own_mask.map(Self::from)), sinks.or(own_sinks.map(Self::from)));
        Self::of(Op::Softmax(Box::new(options)), [self.clone()].into_iter().chain(mask).chain(sinks))
    }

    /// Its RMS norm.
    pub fn rms_norm(&self, op: RmsNorm<'a>) -> Self {
        self.norm(op.0, None, None)
    }

    /// As [`rms_norm`](Self::rms_norm), with any weight or bias that is given here in place of the op's.
    pub fn rms_norm_with(&self, op: RmsNorm<'a>, weight: Option<Self>, bias: Option<Self>) -> Self {
        self.norm(op.0, weight, bias)
    }

    /// Its layer norm.
    pub fn layer_norm(&self, op: LayerNorm<'a>) -> Self {
        self.norm(op.0, None, None)
    }

    /// As [`layer_norm`](Self::layer_norm), with any weight or bias that is given here in place of the op's.
    pub fn layer_norm_with(&self, op: LayerNorm<'a>, weight: Option<Self>, bias: Option<Self>) -> Self {
        self.norm(op.0, weight, bias)
    }

    fn norm(&self, op: NormOptions<'a>, weight: Option<Self>, bias: Option<Self>) -> Self {
        let (weight, bias) = (weight.or(op.weight.map(Self::from)), bias.or(op.bias.map(Self::from)));
        let norm = Op::Norm { numbers: op.numbers, weighted: weight.is_some() };
        Self::of(norm, [self.clone()].into_iter().chain(weight).chain(bias))
    }

    /// [`Take::new`](crate::Take::new) of it, along `axis`.
    pub fn take(&self, indices: impl Into<Self>, axis: isize) -> Self {
        self.taken(indices.into(), axis, false, Indices::Unchecked)
    }

    /// [`Take::along`](crate::Take::along) of it.
    pub fn take_along_axis(&self, indices: impl Into<Self>, axis: isize) -> Self {
        self.taken(indices.into(), axis, true, Indices::Unchecked)
    }

    /// [`take`](Self::take) along the first axis, of indices that are known to be in range.
    pub(in crate::ops) fn rows_at(&self, indices: Self) -> Self {
        self.taken(indices, 0, false, Indices::InRange)
    }

    pub(super) fn taken(&self, places: Self, axis: isize, along: bool, indices: Indices) -> Self {
        Self::of(Op::Take { axis, along, indices }, [self.clone(), places])
    }

    /// [`Interp`](crate::Interp) at it.
    pub fn interp(&self, xp: impl Into<Self>, fp: impl Into<Self>) -> Self {
        Self::of(Op::Interp { slope: false }, [self.clone(), xp.into(), fp.into()])
    }

    /// `count` entries of an axis, from `first` on and `step` apart. It is stored first, unless it is a tensor.
    pub fn slice(&self, axis: isize, first: usize, count: usize, step: isize) -> Self {
        Self::of(
            Op::Slice(Slice { axis, first, count, step: if count > 1 { step } else { 1 } }),
            [self.clone()],
        )
    }

    /// Its values, repeated as in broadcasting to fill this shape. They take no memory.
    pub fn broadcast_to(&self, shape: &[usize]) -> Self {
        Self::of(Op::Broadcast(shape.into()), [self.clone()])
    }

    /// The same values, with a new axis of extent 1 that is this axis of the result.
    pub fn unsqueeze(&self, axis: isize) -> Self {
        Self::of(Op::Unsqueeze(axis), [self.clone()])
    }

    /// Of a value that is not empty, whose last axis is so many `groups` of this `size`. Several get an axis of their own.
    pub(in crate::ops) fn grouped(&self, groups: usize, size: usize) -> Self {
        match (groups, size) {
            (1, _) => self.clone(),
            (_, 1) => self.unsqueeze(-1),
            _ => Self::of(Op::Grouped(size), [self.clone()]),
        }
    }

    /// Undoes [`grouped`](Self::grouped).
    pub(in crate::ops) fn ungrouped(&self, groups: usize, size: usize) -> Self {
        match (groups, size) {
            (1, _) => self.clone(),
            (_, 1) => self.squeeze(-1),
            _ => Self::of(Op::Ungrouped, [self.clone()]),
        }
    }

    /// See [`Op::Quantized`].
    pub(in crate::ops) fn quantized(&self, dtype: DType) -> Self {
        Self::of(Op::Quantized(dtype), [self.clone()])
    }

    /// The same values without this axis, whose extent is 1.
    pub fn squeeze(&self, axis: isize) -> Self {
        Self::of(Op::Squeeze(axis), [self.clone()])
    }
}
