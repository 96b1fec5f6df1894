//! Builds a map's program while it checks and broadcasts the operands.

use arrayvec::ArrayVec;

use super::{Operand, Source};
use crate::error::{Result, ensure, error};
use crate::ops::{Call, check_floats};
use crate::plan::{Draw, Lines, MAX_INPUTS, MapPlan, NodeId, OPERANDS, OUT, Origin, Program, Step, X};
use crate::view::Region;
use crate::{DType, Layout, MAX_RANK, Moments, Scalar};

#[derive(Default)]
pub struct Expression<'a> {
    pub program: Program,
    layouts: ArrayVec<&'a Layout, { MAX_INPUTS + 1 }>,
    /// What the inputs so far broadcast to.
    pub shape: ArrayVec<usize, MAX_RANK>,
}

/// Those of each operand, along the axes of the broadcast shape.
pub type Strides = [[isize; MAX_RANK]; OPERANDS];

impl From<Program> for Expression<'_> {
    fn from(program: Program) -> Self {
        Self { program, ..Self::default() }
    }
}

impl<'a> Expression<'a> {
    pub(in crate::ops) fn input(&mut self, call: &Call<'_>, name: &str, input: &'a Region) -> Result<NodeId> {
        call.input(name, input)?;
        self.broadcast_with(name, &input.layout)?;
        Ok(self.program.push_input(input.origin))
    }

    /// As [`input`](Self::input), except that the same elements are loaded only once.
    pub(in crate::ops) fn shared_input(
        &mut self,
        call: &Call<'_>,
        name: &str,
        input: &'a Region,
    ) -> Result<NodeId> {
        call.input(name, input)?;
        let mut known = self.program.inputs.iter().zip(&self.layouts).enumerate();
        match known.find(|&(number, own)| {
            own == (&input.origin, &&input.layout) && self.program.draw(number).is_none()
        }) {
            Some((number, _)) => Ok(self.program.push(Step::Input(number as u8), input.dtype())),
            None => self.input(call, name, input),
        }
    }

    pub fn draw(&mut self, draw: Draw, indices: &'a Layout) -> Result<NodeId> {
        self.broadcast_with("a draw", indices)?;
        Ok(self.program.push_draw(draw))
    }

    fn broadcast_with(&mut self, name: &str, layout: &'a Layout) -> Result<()> {
        self.shape = broadcast(&self.shape, layout.shape()).ok_or_else(|| {
            error!(
                Argument,
                "{name} has shape {:?}, which does not broadcast with {:?}",
                layout.shape(),
                self.shape
            )
        })?;
        self.layouts.push(layout);
        Ok(())
    }

    /// Puts first the input with the most elements of its own, so that a pass with no output follows its memory.
    pub fn lead_with_largest(&mut self) {
        let size = |&input: &usize| {
            let axes = self.layouts[input].shape().iter().zip(self.layouts[input].strides());
            let own: usize = axes.map(|(&extent, &stride)| if stride == 0 { 1 } else { extent }).product();
            (own, self.program.draw(input).is_none())
        };
        if let Some(largest @ 1..) = (0..self.layouts.len()).rev().max_by_key(size) {
            self.layouts.swap(0, largest);
            self.program.lead_with(largest);
        }
    }

    /// With zeros for the output.
    pub fn strides(&self, shape: &[usize]) -> Strides {
        let mut strides = [[0; MAX_RANK]; OPERANDS];
        for (strides, layout) in strides[X..].iter_mut().zip(&self.layouts) {
            *strides = layout.broadcast_strides(shape).expect("each input broadcasts to the shape");
        }
        strides
    }

    pub fn scalar(&mut self, value: Scalar, dtype: DType) -> Result<NodeId> {
        let slot = self.program.push_scalar(value.bits(dtype)?);
        Ok(self.program.push(Step::Scalar(slot), dtype))
    }

    /// A tensor that must have `dtype`, or a scalar that takes it.
    pub(super) fn operand(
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
    pub(in crate::ops) fn run(&self, call: &mut Call<'_>, dtype: DType) -> Result<()> {
        call.output(dtype, &self.shape)?.map_or(Ok(()), |out| self.store(call, &out))
    }

    /// Stores the last node in `out`: the call's output, or its bits under another dtype.
    pub(super) fn store(&self, call: &Call<'_>, out: &Region) -> Result<()> {
        let inputs = self.strides(out.shape());
        let strides =
            std::array::from_fn(
                |operand| if operand == OUT { out.layout.strides() } else { &inputs[operand] },
            );
        let plan = MapPlan {
            out: out.origin,
            program: &self.program,
            lines: Lines::elementwise(out.shape(), strides),
        };
        // SAFETY: see `Call`.
        unsafe { call.backend().map(&plan) }
    }

    pub(in crate::ops) fn moments(mut self, call: &Call<'_>) -> Result<Moments> {
        let dtype = self.program.dtype();
        check_floats("x", dtype)?;
        if Layout::contiguous(&self.shape)?.is_empty() {
            return Ok(Moments::default());
        }
        self.lead_with_largest();
        let mut strides = self.strides(&self.shape);
        strides[OUT] = strides[X];
        let lines = Lines::elementwise(&self.shape, strides.each_ref().map(|own| &own[..]));
        let out = Origin { address: std::ptr::null_mut(), dtype: dtype.compute() };
        // SAFETY: see `Call`.
        unsafe { call.backend().moments(&MapPlan { out, program: &self.program, lines }) }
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
