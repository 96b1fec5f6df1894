//! Reductions.

use std::fmt;

use rooflight::{DType, Device, Result, Tensor};

use super::fold::{centre, rescale, sum};
use super::{Fold, describe};
use crate::array::HostArray;
use crate::call::{Arg, Input, Recipe, Target, TestedOp, launch_apart};
use crate::judge::{Judge, Tolerance, Want};
use crate::placement::{Offsets, axis_of};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reduction {
    Fold(Fold),
    Mean,
    Var,
    LogSumExp,
    ArgMin,
    ArgMax,
    Any,
    All,
}

pub const SUM: Reduction = Reduction::Fold(Fold::Sum);
pub const PROD: Reduction = Reduction::Fold(Fold::Prod);
pub const MIN: Reduction = Reduction::Fold(Fold::Min);
pub const MAX: Reduction = Reduction::Fold(Fold::Max);

impl Reduction {
    /// Those that give a number.
    pub fn all_for(dtype: DType) -> &'static [Self] {
        let all = &[SUM, Self::ArgMax, MIN, PROD, MAX, Self::ArgMin, Self::Var, Self::LogSumExp, Self::Mean];
        if dtype.is_float() { all } else { &all[..6] }
    }

    pub fn over_all(self) -> Reduce {
        Reduce { reduction: self, axes: None, keepdims: false, dtype: None, ddof: 0 }
    }

    pub fn over(self, axes: &[isize]) -> Reduce {
        Reduce { axes: Some(axes.to_vec()), ..self.over_all() }
    }
}

#[derive(Clone)]
pub struct Reduce {
    pub reduction: Reduction,
    pub axes: Option<Vec<isize>>,
    pub keepdims: bool,
    pub dtype: Option<DType>,
    pub ddof: usize,
}

impl Reduce {
    pub fn result_dtype(&self, x: DType) -> DType {
        self.dtype.unwrap_or(match self.reduction {
            Reduction::Fold(fold) => fold.default_dtype(x),
            Reduction::ArgMin | Reduction::ArgMax => DType::I64,
            Reduction::Any | Reduction::All => DType::Bool,
            _ => x,
        })
    }

    pub fn of(self, x: Input) -> Recipe {
        let dtype = self.result_dtype(x.dtype);
        let extent = |axis| {
            if self.reduces(&x.shape, axis) { self.keepdims.then_some(1) } else { Some(x.shape[axis]) }
        };
        let shape = (0..x.shape.len()).filter_map(extent).collect();
        Recipe::new(self, vec![x], dtype, shape)
    }

    pub fn reduces(&self, shape: &[usize], axis: usize) -> bool {
        self.axes.as_ref().is_none_or(|axes| axes.iter().any(|&own| axis_of(shape, own) == axis))
    }

    fn in_library(&self) -> (&'static str, rooflight::Reduce) {
        match self.reduction {
            SUM => ("sum", rooflight::Reduce::sum()),
            PROD => ("prod", rooflight::Reduce::prod()),
            MIN => ("min", rooflight::Reduce::min()),
            MAX => ("max", rooflight::Reduce::max()),
            Reduction::Mean => ("mean", rooflight::Reduce::mean()),
            Reduction::Var => ("var", rooflight::Reduce::var()),
            Reduction::LogSumExp => ("logsumexp", rooflight::Reduce::logsumexp()),
            Reduction::ArgMin => ("argmin", rooflight::Reduce::argmin()),
            Reduction::ArgMax => ("argmax", rooflight::Reduce::argmax()),
            Reduction::Any => ("any", rooflight::Reduce::any()),
            Reduction::All => ("all", rooflight::Reduce::all()),
        }
    }

    /// The library's op, with all the options but the dtype.
    pub fn with_options(&self) -> rooflight::Reduce {
        let op = self.in_library().1.keepdims(self.keepdims).ddof(self.ddof);
        self.axes.iter().fold(op, |op, axes| op.axes(axes))
    }

    pub fn want(&self, x: &HostArray, line: impl Iterator<Item = usize> + Clone, dtype: DType) -> Want {
        let mut floats = line.clone().map(|index| x.float(index));
        let tolerance = Tolerance::of(x.dtype);
        let largest = self.reduction == Reduction::ArgMax;
        match self.reduction {
            Reduction::Fold(fold) => {
                let mut running = fold.start(x);
                line.for_each(|index| running.take(index));
                running.want(dtype)
            }
            Reduction::Any => Want::Bits(floats.any(|value| value != 0.0).into()),
            Reduction::All => Want::Bits(floats.all(|value| value != 0.0).into()),
            Reduction::Mean => mean(floats.collect(), tolerance),
            Reduction::Var => variance(floats.collect(), self.ddof, tolerance),
            Reduction::LogSumExp => log_sum_exp(floats, tolerance),
            _ if x.dtype.is_float() => Want::Bits(first_extreme(floats, largest)),
            _ => Want::Bits(first_extreme(line.map(|index| x.integer(index)), largest)),
        }
    }
}

fn mean(mut values: Vec<f64>, tolerance: Tolerance) -> Want {
    let (scale, count) = (rescale(&mut values), values.len() as f64);
    let magnitudes = sum(values.iter().map(|value| value.abs()));
    tolerance.against(sum(values.into_iter()) / count * scale, magnitudes / count * scale)
}

fn variance(mut values: Vec<f64>, ddof: usize, tolerance: Tolerance) -> Want {
    let scale = rescale(&mut values);
    centre(&mut values);
    let squares = sum(values.iter().map(|value| value * value));
    tolerance.close_to(squares / values.len().saturating_sub(ddof) as f64 * scale * scale)
}

fn log_sum_exp(values: impl Iterator<Item = f64> + Clone, tolerance: Tolerance) -> Want {
    let peak = values.clone().fold(f64::NEG_INFINITY, |peak, value| Fold::Max.of_floats(peak, value));
    if !peak.is_finite() {
        return Want::equal(peak);
    }
    let log = sum(values.map(|value| (value - peak).exp())).ln();
    tolerance.against(peak + log, peak.abs().max(log).max(1.0))
}

/// The position of the first NaN, or else of the first largest or smallest value.
fn first_extreme<T: PartialOrd>(values: impl Iterator<Item = T>, largest: bool) -> u64 {
    let mut best: Option<(u64, T)> = None;
    for (position, value) in (0..).zip(values) {
        if value.partial_cmp(&value).is_none() {
            return position;
        }
        if best.as_ref().is_none_or(|(_, best)| if largest { value > *best } else { value < *best }) {
            best = Some((position, value));
        }
    }
    best.expect("an empty line is an error").0
}

impl TestedOp for Reduce {
    fn runs_in_place(&self) -> bool {
        false
    }

    fn computes(&self) -> bool {
        matches!(self.reduction, SUM | PROD | Reduction::Mean | Reduction::Var | Reduction::LogSumExp)
    }

    fn launch(&self, device: &Device, args: &[Arg<'_>], target: Target<'_>) -> Result<Vec<Tensor>> {
        let mut op = self.with_options();
        // An output asks for its dtype by itself.
        if let (Some(dtype), Target::New(_)) = (self.dtype, &target) {
            op = op.dtype(dtype);
        }
        launch_apart!(op, device, target, args[0].view())
    }

    fn reference(&self, inputs: &[HostArray], judge: &mut Judge<'_>) {
        let (x, dtype) = (&inputs[0], judge.dtype());
        let line = Offsets::along(&x.shape, |axis| self.reduces(&x.shape, axis));
        let starts = Offsets::along(&x.shape, |axis| !self.reduces(&x.shape, axis));
        judge.expect_all(starts.map(|start| self.want(x, line.from(start), dtype)));
    }
}

impl fmt::Display for Reduce {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let axes = format!("{:?}", self.axes.as_deref().unwrap_or_default()).replace(' ', "");
        let options = [
            (self.axes.is_some(), format_args!("axes={axes}")),
            (self.keepdims, format_args!("keepdims")),
            (self.ddof > 0, format_args!("ddof={}", self.ddof)),
        ];
        describe(f, self.in_library().0, &options)
    }
}
