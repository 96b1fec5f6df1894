//! Scans.

use std::fmt;

use rooflight::{DType, Device, Result, Tensor};

use super::{Fold, describe};
use crate::array::HostArray;
use crate::call::{Arg, Input, Recipe, Target, TestedOp, launch};
use crate::judge::Judge;
use crate::placement::{Offsets, axis_of, stride};

#[derive(Clone, Copy)]
pub struct Scan {
    pub fold: Fold,
    pub axis: isize,
    pub exclusive: bool,
    pub reverse: bool,
    pub dtype: Option<DType>,
}

impl Scan {
    pub fn along(fold: Fold, axis: isize) -> Self {
        Self { fold, axis, exclusive: false, reverse: false, dtype: None }
    }

    pub fn of(self, x: Input) -> Recipe {
        let dtype = self.dtype.unwrap_or(self.fold.default_dtype(x.dtype));
        Recipe::like_input(self, vec![x], Some(dtype))
    }
}

impl TestedOp for Scan {
    fn computes(&self) -> bool {
        matches!(self.fold, Fold::Sum | Fold::Prod)
    }

    fn launch(&self, device: &Device, args: &[Arg<'_>], target: Target<'_>) -> Result<Vec<Tensor>> {
        let op = match self.fold {
            Fold::Sum => rooflight::Scan::sum(),
            Fold::Prod => rooflight::Scan::prod(),
            Fold::Min => rooflight::Scan::min(),
            Fold::Max => rooflight::Scan::max(),
        };
        let op = op.axis(self.axis).exclusive(self.exclusive).reverse(self.reverse);
        let op = self.dtype.map_or(op, |dtype| op.dtype(dtype));
        launch!(op, device, target, args[0].view())
    }

    fn reference(&self, inputs: &[HostArray], judge: &mut Judge<'_>) {
        let (x, dtype) = (&inputs[0], judge.dtype());
        let axis = axis_of(&x.shape, self.axis);
        let (len, stride) = (x.shape[axis], stride(&x.shape, axis));
        for start in Offsets::along(&x.shape, |other| other != axis) {
            let mut running = self.fold.start(x);
            for step in 0..len {
                let index = start + stride * if self.reverse { len - 1 - step } else { step };
                if self.exclusive {
                    judge.expect(index, running.want(dtype));
                }
                running.take(index);
                if !self.exclusive {
                    judge.expect(index, running.want(dtype));
                }
            }
        }
    }
}

impl fmt::Display for Scan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let options = [
            (self.axis != -1, format_args!("axis={}", self.axis)),
            (self.exclusive, format_args!("exclusive")),
            (self.reverse, format_args!("reverse")),
        ];
        describe(f, &format!("cum{}", self.fold.name()), &options)
    }
}
