//! Values of the initial state that differ from path to path. They reach a launch as the state of an earlier one does.

use std::ops::Range;

use crate::error::{Result, ensure};
use crate::ops::fuse::PathValue;
use crate::{Device, Expr, Tensor};

/// Arrays in memory, each with its place in the state.
pub struct Starts(Vec<(usize, Expr<'static>)>);

impl Starts {
    /// Takes the arrays out of `init`, and leaves the state in their place. Each must reach the path before `end`.
    pub fn take_from(init: &mut [Expr<'static>], device: &Device, end: u128) -> Result<Self> {
        let mut starts = Vec::new();
        for (number, value) in init.iter_mut().enumerate() {
            let shape = value.described().map_err(|error| error.in_op("init"))?.1;
            if shape.is_empty() {
                continue;
            }
            ensure!(
                shape.len() == 1,
                Argument,
                "init[{number}] has shape {shape:?}, expected a number or one value for each path"
            );
            ensure!(
                shape[0] as u128 >= end,
                Argument,
                "init[{number}] has values for {} paths, but the run goes on to path {}",
                shape[0],
                end - 1
            );
            starts.push((number, value.stored(device).map_err(|error| error.in_op("init"))?));
            *value = Expr::argument(PathValue::State(number));
        }
        Ok(Self(starts))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Writes those of some paths into the first rows of `state`.
    pub fn write(&self, paths: Range<usize>, state: &mut Tensor) -> Result<()> {
        let device = state.device().clone();
        let (from_host, at_hand): (Vec<_>, Vec<_>) =
            self.0.iter().partition(|(_, values)| values.home(&device).place() != device.place());
        if !from_host.is_empty() {
            let mut staged = Tensor::zeros(&Device::cpu(), state.dtype(), &[paths.len(), state.shape()[1]])?;
            write_columns(&from_host, &paths, &mut staged)?;
            // SAFETY: the state has at least as many rows, and is borrowed for writing.
            unsafe { device.backend().upload(&staged.to_bytes()?, state.region().origin.address)? };
        }
        write_columns(&at_hand, &paths, state)
    }
}

fn write_columns(starts: &[&(usize, Expr<'static>)], paths: &Range<usize>, state: &mut Tensor) -> Result<()> {
    let (device, dtype) = (state.device().clone(), state.dtype());
    starts.iter().try_for_each(|(number, values)| {
        let column = state.view_mut().narrow(0, 0, paths.len())?.narrow(1, *number, 1)?;
        values.slice(0, paths.start, paths.len(), 1).cast(dtype).unsqueeze(1).run_into(&device, column)
    })
}
