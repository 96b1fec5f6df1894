//! Builds a map's program while it checks and broadcasts the operands.

use std::ops::Range;

use arrayvec::ArrayVec;

use super::{Operand, OperandKind};
use crate::backend::Backend;
use crate::error::{Result, ensure};
use crate::layout::broadcasts;
use crate::ops::Call;
use crate::plan::{
    Lines, MAX_INPUTS, MapPlan, NodeId, OUT, Origin, Program, SPARE_INPUTS, Source, Step, Strides, X,
};
use crate::view::Region;
use crate::{DType, Layout, MAX_RANK, Moments, Scalar};

/// A stride along each of the last axes, which is 0 where the operand broadcasts.
pub type Spacing = [isize; MAX_RANK];

#[derive(Clone, Default)]
pub struct Expression {
    pub program: Program,
    /// Of each input.
    pub spacings: ArrayVec<Spacing, { MAX_INPUTS + SPARE_INPUTS }>,
    /// What the inputs so far broadcast to is the last `rank` of these.
    extents: [usize; MAX_RANK],
    rank: usize,
    /// The finite scalars that became infinite as f32.
    overflowed: Vec<(NodeId, Scalar)>,
}

impl Expression {
    #[inline(always)]
    pub(in crate::ops) fn input(&mut self, call: &Call<'_>, name: &str, input: &Region) -> Result<NodeId> {
        call.input(name, input)?;
        self.load(name, input)
    }

    /// As [`input`](Self::input), for memory that is known to be the device's.
    #[inline(always)]
    pub(in crate::ops) fn load(&mut self, name: &str, input: &Region) -> Result<NodeId> {
        self.broadcast_with(name, &input.layout)?;
        Ok(self.program.push_input(input.origin))
    }

    /// The same values for a part of one axis. None of its inputs may be a count.
    pub fn narrowed(&self, axis: usize, part: Range<usize>) -> Box<Self> {
        let (mut own, axis) = (Box::new(self.clone()), MAX_RANK - self.rank + axis);
        own.extents[axis] = part.len();
        for (input, spacing) in own.program.inputs.iter_mut().zip(&self.spacings) {
            *input = input.offset(spacing[axis] * part.start as isize);
        }
        own
    }

    pub fn set_shape(&mut self, shape: &[usize]) {
        self.rank = shape.len();
        self.extents[MAX_RANK - self.rank..].copy_from_slice(shape);
    }

    pub fn shape(&self) -> &[usize] {
        &self.extents[MAX_RANK - self.rank..]
    }

    #[inline(always)]
    fn broadcast_with(&mut self, name: &str, layout: &Layout) -> Result<()> {
        broadcasts(name, layout.shape(), self.shape())?;
        self.spacings.push([0; MAX_RANK]);
        let spacing = self.spacings.last_mut().expect("it has just been pushed");
        let axes = (0..MAX_RANK).rev().zip(layout.shape().iter().zip(layout.strides()).rev());
        for (axis, (&extent, &stride)) in axes {
            if axis < MAX_RANK - self.rank || self.extents[axis] == 1 {
                self.extents[axis] = extent;
            }
            spacing[axis] = if extent == 1 { 0 } else { stride };
        }
        self.rank = self.rank.max(layout.rank());
        Ok(())
    }

    /// Puts first the input with the most elements of its own, so that a pass can follow its memory. Returns where it
    /// was.
    #[inline]
    pub fn lead_with_largest(&mut self) -> usize {
        if self.spacings.len() < 2 {
            return 0;
        }
        let size = |&input: &usize| {
            let axes = self.shape().iter().rev().zip(self.spacings[input].iter().rev());
            let own: usize = axes.map(|(&extent, &stride)| if stride == 0 { 1 } else { extent }).product();
            (own, matches!(self.program.source(input), Source::Stored))
        };
        let largest = (0..self.spacings.len()).rev().max_by_key(size).unwrap_or(0);
        if largest > 0 {
            self.spacings.swap(0, largest);
            self.program.lead_with(largest);
        }
        largest
    }

    /// An input's stride along an axis of a shape of `rank` axes. Inputs are operands from [`X`] on.
    #[inline(always)]
    pub fn stride(&self, operand: usize, rank: usize, axis: usize) -> isize {
        self.spacings[operand - X][MAX_RANK - rank + axis]
    }

    pub fn scalar(&mut self, value: Scalar, dtype: DType) -> Result<NodeId> {
        let bits = value.bits(dtype)?;
        let slot = self.program.push_scalar(bits);
        let node = self.program.push(Step::Scalar(slot), dtype);
        if dtype.compute() == DType::F32
            && f32::from_bits(bits as u32).is_infinite()
            && f64::from_bits(value.bits(DType::F64)?).is_finite()
        {
            self.overflowed.push((node, value));
        }
        Ok(node)
    }

    /// An infinity can stand for a larger number as a bound, but not in arithmetic.
    pub fn check_in_range(&self, operands: [NodeId; 2]) -> Result<()> {
        for (node, value) in &self.overflowed {
            ensure!(
                !operands.contains(node),
                Argument,
                "f32 cannot hold the scalar {value}; cast to f64 first"
            );
        }
        Ok(())
    }

    /// A tensor that must have `dtype`, or a scalar that takes it.
    #[inline(always)]
    pub(super) fn operand(
        &mut self,
        call: &Call<'_>,
        name: &str,
        operand: &Operand<'_>,
        dtype: DType,
    ) -> Result<NodeId> {
        match &operand.0 {
            OperandKind::Scalar(value) => self.scalar(*value, dtype),
            OperandKind::View(view) => {
                let found = view.dtype();
                ensure!(
                    found == dtype,
                    DType,
                    "{name} is {found}, expected {dtype}; cast it to {dtype} first"
                );
                self.input(call, name, &view.0)
            }
        }
    }

    /// Stores the last node in the call's output.
    pub(in crate::ops) fn run(&self, call: &mut Call<'_>, dtype: DType) -> Result<()> {
        call.output(dtype, self.shape())?.map_or(Ok(()), |out| self.store(call.backend(), out))
    }

    /// Stores the last node in `out`, which is an output of the call, its bits under another dtype, or a temporary.
    pub(in crate::ops) fn store(&self, backend: &dyn Backend, out: &Region) -> Result<()> {
        let mut plan = MapPlan { out: out.origin, program: &self.program, lines: Lines::default() };
        let of = |operand, axis: usize| match operand {
            OUT => out.layout.strides()[axis],
            _ => self.stride(operand, out.layout.rank(), axis),
        };
        plan.lines.lay_elementwise(out.shape(), Strides { operands: X + self.spacings.len(), of });
        // SAFETY: see `Call`.
        unsafe { backend.map(&plan) }
    }

    /// As [`store`](Self::store), of a tensor that computes in the same type.
    pub(in crate::ops) fn copy(backend: &dyn Backend, from: &Region, out: &Region) -> Result<()> {
        let mut copy = Self::default();
        copy.load("a temporary", from)?;
        copy.store(backend, out)
    }

    /// As [`store`](Self::store), of one value.
    pub(in crate::ops) fn fill(backend: &dyn Backend, value: Scalar, out: &Region) -> Result<()> {
        let mut expression = Self::default();
        expression.scalar(value, out.dtype())?;
        expression.store(backend, out)
    }

    /// Of the last node, which is a float.
    pub(in crate::ops) fn moments(&mut self, backend: &dyn Backend) -> Result<Moments> {
        if self.shape().contains(&0) {
            return Ok(Moments::default());
        }
        self.lead_with_largest();
        let out = Origin::nowhere(self.program.dtype().compute());
        let mut plan = MapPlan { out, program: &self.program, lines: Lines::default() };
        let of = |operand: usize, axis| self.stride(operand.max(X), self.rank, axis);
        plan.lines.lay_elementwise(self.shape(), Strides { operands: X + self.spacings.len(), of });
        // SAFETY: see `Call`.
        unsafe { backend.moments(&plan) }
    }
}

impl Operand<'_> {
    /// Its dtype, unless it is a scalar.
    pub(super) fn dtype(&self) -> Option<DType> {
        match &self.0 {
            OperandKind::View(view) => Some(view.dtype()),
            OperandKind::Scalar(_) => None,
        }
    }
}
