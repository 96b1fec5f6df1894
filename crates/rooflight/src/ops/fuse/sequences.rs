//! The steps of an [`Expr`] that take a pass of their own.

use super::apart::Apart;
use super::expr::Expr;
use super::term::{Indices, Op};
use crate::DType;
use crate::ops::{linear_scan::LinearScan, reduce::Reduce, rope::Rope, scan::Scan, top_k::TopK};

/// # Steps with a pass of their own
///
/// These read only what is stored, so an argument that is computed takes a temporary. They are steps so that an
/// expression, and its [gradients](Self::gradients), can have any op.
impl<'a> Expr<'a> {
    fn apart(&self, op: Apart, others: impl IntoIterator<Item = Self>) -> Self {
        Self::of(Op::Apart(Box::new(op)), [self.clone()].into_iter().chain(others))
    }

    /// A scan of it, which with `offsets` starts afresh in each [segment](crate::Segmented).
    pub fn scan(&self, op: Scan, offsets: Option<Self>) -> Self {
        self.apart(Apart::Scan(op), offsets)
    }

    /// A reduction of each of its [segments](crate::Segmented).
    pub fn reduce_segments(&self, op: Reduce, offsets: impl Into<Self>) -> Self {
        self.apart(Apart::Segments(op), [offsets.into()])
    }

    /// The recurrence whose b it is.
    pub fn linear_scan(&self, op: LinearScan<'a>) -> Self {
        self.linear_scan_with(op, op.a, op.initial.map(Self::from), op.offsets.map(Self::from))
    }

    /// As [`linear_scan`](Self::linear_scan), with these in place of the op's.
    pub fn linear_scan_with(
        &self,
        op: LinearScan<'_>,
        a: impl Into<Self>,
        initial: Option<Self>,
        offsets: Option<Self>,
    ) -> Self {
        let apart = Apart::Linear { op: op.options(), has_initial: initial.is_some() };
        let typed = |own: Self| match own.is_loose() {
            true => own.cast(self.dtype().map_or(DType::F32, DType::compute)),
            false => own,
        };
        self.apart(apart, [a.into()].into_iter().chain(initial).map(typed).chain(offsets))
    }

    /// The values and the indices of its [`TopK`].
    pub fn top_k(&self, op: TopK) -> [Self; 2] {
        let indices = self.apart(Apart::TopK(op), []);
        [self.taken(indices.clone(), op.axis, true, Indices::Distinct), indices]
    }

    /// Its rotary embedding.
    pub fn rope(&self, op: Rope<'a>) -> Self {
        self.rope_with(op, op.cos, op.sin, op.positions.map(Self::from))
    }

    /// As [`rope`](Self::rope), with these in place of the op's.
    pub fn rope_with(
        &self,
        op: Rope<'_>,
        cos: impl Into<Self>,
        sin: impl Into<Self>,
        positions: Option<Self>,
    ) -> Self {
        self.apart(Apart::Rope(op.options()), [cos.into(), sin.into()].into_iter().chain(positions))
    }
}
