//! bincount, and histogram by a search of its edges.

use std::fmt;

use rooflight::DType::{self, BF16, F32, F64, I64};
use rooflight::{Bincount, Device, Histogram, Result, Tensor};

use crate::array::{HostArray, rounded};
use crate::call::{Arg, Input, Output, Recipe, Target, TestedOp, launch_apart};
use crate::judge::{Judge, Want};

#[derive(Clone, Copy)]
pub struct Binning {
    pub bins: usize,
    /// That of a histogram.
    pub range: Option<(f64, f64)>,
}

pub fn bincount(length: usize) -> Binning {
    Binning { bins: length, range: None }
}

pub fn histogram(bins: usize, low: f64, high: f64) -> Binning {
    Binning { bins, range: Some((low, high)) }
}

impl Binning {
    pub fn of(self, x: Input) -> Recipe {
        Recipe::with_outputs(
            self,
            vec![x],
            vec![Output { dtype: I64, shape: vec![self.bins], overwrites: None }],
        )
    }

    /// Those of `np.histogram`, which come from `np.linspace`. bincount has none.
    pub fn edges(self, element: DType) -> Vec<f64> {
        let Some((low, high)) = self.range else { return Vec::new() };
        let (low, high) = if low == high { (low - 0.5, high + 0.5) } else { (low, high) };
        let dtype = if element == BF16 {
            F32
        } else if element.is_float() {
            element
        } else {
            F64
        };
        let step = (high - low) / self.bins as f64;
        (0..self.bins)
            .map(|bin| bin as f64 * step + low)
            .chain([high])
            .map(|edge| rounded(dtype, edge))
            .collect()
    }
}

impl TestedOp for Binning {
    fn computes(&self) -> bool {
        false
    }

    fn runs_in_place(&self) -> bool {
        false
    }

    fn launch(&self, device: &Device, args: &[Arg<'_>], target: Target<'_>) -> Result<Vec<Tensor>> {
        match self.range {
            Some((low, high)) => {
                launch_apart!(Histogram::new(self.bins, low, high), device, target, args[0].view())
            }
            None => launch_apart!(Bincount::new(self.bins), device, target, args[0].view()),
        }
    }

    fn reference(&self, inputs: &[HostArray], judge: &mut Judge<'_>) {
        let (x, mut counts) = (&inputs[0], vec![0; self.bins]);
        let edges = self.edges(x.dtype);
        for index in 0..x.len() {
            let bin = match (edges.last(), x.float(index)) {
                (None, _) => usize::try_from(x.integer(index)).ok(),
                (Some(&last), value) if value == last => Some(self.bins - 1),
                (_, value) => edges.partition_point(|&edge| edge <= value).checked_sub(1),
            };
            if let Some(count) = bin.and_then(|bin| counts.get_mut(bin)) {
                *count += 1;
            }
        }
        judge.expect_all(counts.into_iter().map(Want::Bits));
    }
}

impl fmt::Display for Binning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.range {
            Some((low, high)) => write!(f, "histogram({},{low:?},{high:?})", self.bins),
            None => write!(f, "bincount({})", self.bins),
        }
    }
}
