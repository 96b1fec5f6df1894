//! Reductions of segments.

use std::fmt;

use rooflight::{Device, Result, Tensor};

use super::reduce::Reduce;
use super::sequences::{sequences, with_extent};
use crate::array::HostArray;
use crate::call::{Arg, Input, Recipe, Target, TestedOp, launch_apart};
use crate::judge::Judge;

/// Its inputs are x and the offsets.
struct OfSegments {
    op: Reduce,
    axis: isize,
}

impl Reduce {
    /// For a reduction over one axis.
    pub fn of_segments(self, x: Input, offsets: Input) -> Recipe {
        let axis = self.axes.as_ref().expect("it has an axis")[0];
        let (dtype, shape) = (self.result_dtype(x.dtype), with_extent(&x.shape, axis, offsets.length() - 1));
        Recipe::new(OfSegments { op: self, axis }, vec![x, offsets], dtype, shape)
    }
}

impl TestedOp for OfSegments {
    fn runs_in_place(&self) -> bool {
        false
    }

    fn computes(&self) -> bool {
        self.op.computes()
    }

    fn launch(&self, device: &Device, args: &[Arg<'_>], target: Target<'_>) -> Result<Vec<Tensor>> {
        let op = self.op.dtype.iter().fold(self.op.with_options(), |op, &dtype| op.dtype(dtype));
        launch_apart!(op.offsets(args[1].view()), device, target, args[0].view())
    }

    fn reference(&self, inputs: &[HostArray], judge: &mut Judge<'_>) {
        let (x, dtype) = (&inputs[0], judge.dtype());
        for sequence in sequences(&x.shape, self.axis, Some(&inputs[1])) {
            judge.expect(sequence.number, self.op.want(x, sequence.indices(false), dtype));
        }
    }
}

impl fmt::Display for OfSegments {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.op.fmt(f)
    }
}
