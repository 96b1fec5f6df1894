//! Builds a map's program while it checks and broadcasts the operands.

use arrayvec::ArrayVec;

use super::{Operand, Source};
use crate::error::{Result, ensure, error};
use crate::ops::Call;
use crate::plan::{Lines, MAX_INPUTS, MapPlan, NodeId, Program, Step};
use crate::view::Region;
use crate::{DType, Layout, MAX_RANK, Scalar};

#[derive(Default)]
pub(super) struct Expression<'a> {
    pub program: Program,
    layouts: ArrayVec<&'a Layout, MAX_INPUTS>,
    /// What the inputs so far broadcast to.
    shape: ArrayVec<usize, MAX_RANK>,
}

impl<'a> Expression<'a> {
    pub fn input(&mut self, call: &Call<'_>, name: &str, input: &'a Region) -> Result<NodeId> {
        call.input(name, input)?;
        self.shape = broadcast(&self.shape, input.shape()).ok_or_else(|| {
            error!(
                Argument,
                "{name} has shape {:?}, which does not broadcast with {:?}",
                input.shape(),
                self.shape
            )
        })?;
        self.layouts.push(&input.layout);
        Ok(self.program.push_input(input.origin))
    }

    pub fn scalar(&mut self, value: Scalar, dtype: DType) -> Result<NodeId> {
        let slot = self.program.push_scalar(value.bits(dtype)?);
        Ok(self.program.push(Step::Scalar(slot), dtype))
    }

    /// A tensor that must have `dtype`, or a scalar that takes it.
    pub fn operand(
        &mut self,
        call: &Call<'_>,
        name: &str,
        operand: &'a Operand<'_>,
        dtype: DType,
    ) -> Result<NodeId> {
        match &operand.0 {
            Source::Scalar(value) => self.scalar(*value, dtype),
            Source::View(view) => {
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
    pub fn run(self, call: &mut Call<'_>, dtype: DType) -> Result<()> {
        call.output(dtype, &self.shape)?.map_or(Ok(()), |out| self.store(call, &out))
    }

    /// Stores the last node in `out`: the call's output, or its bits under another dtype.
    pub fn store(self, call: &Call<'_>, out: &Region) -> Result<()> {
        let mut inputs = [[0; MAX_RANK]; MAX_INPUTS];
        for (strides, layout) in inputs.iter_mut().zip(self.layouts) {
            *strides = layout.broadcast_strides(out.shape()).expect("the output has the broadcast shape");
        }
        let strides = std::array::from_fn(|operand| match operand {
            0 => out.layout.strides(),
            _ => &inputs[operand - 1],
        });
        let plan = MapPlan {
            out: out.origin,
            program: self.program,
            lines: Lines::elementwise(out.shape(), strides),
        };
        // SAFETY: see `Call`.
        unsafe { call.backend().map(&plan) }
    }
}

impl Operand<'_> {
    /// Its dtype, unless it is a scalar.
    pub(super) fn dtype(&self) -> Option<DType> {
        match &self.0 {
            Source::View(view) => Some(view.dtype()),
            Source::Scalar(_) => None,
        }
    }
}

fn broadcast(a: &[usize], b: &[usize]) -> Option<ArrayVec<usize, MAX_RANK>> {
    let (long, short) = if a.len() > b.len() { (a, b) } else { (b, a) };
    let mut shape: ArrayVec<_, _> = long.iter().copied().collect();
    for (extent, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        if *extent == 1 {
            *extent = other;
        } else if other != 1 && other != *extent {
            return None;
        }
    }
    Some(shape)
}
