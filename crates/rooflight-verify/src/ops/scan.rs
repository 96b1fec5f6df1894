//! Scans.

use std::fmt;

use rooflight::{DType, Device, Result, Tensor};

use super::sequences::{Sequence, offsets_after, sequences};
use super::{Fold, describe};
use crate::array::{HostArray, float_of};
use crate::call::{Arg, Input, Recipe, Target, TestedOp, launch};
use crate::judge::{Judge, Tolerance, Want};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Running {
    Fold(Fold),
    LogSumExp,
}

impl From<Fold> for Running {
    fn from(fold: Fold) -> Self {
        Self::Fold(fold)
    }
}

/// Its inputs are x and any offsets.
#[derive(Clone, Copy)]
pub struct Scan {
    pub running: Running,
    pub axis: isize,
    pub exclusive: bool,
    pub reverse: bool,
    pub dtype: Option<DType>,
}

impl Scan {
    pub fn along(running: impl Into<Running>, axis: isize) -> Self {
        Self { running: running.into(), axis, exclusive: false, reverse: false, dtype: None }
    }

    pub fn of(self, x: Input) -> Recipe {
        let dtype = self.dtype.unwrap_or(match self.running {
            Running::Fold(fold) => fold.default_dtype(x.dtype),
            Running::LogSumExp => x.dtype,
        });
        Recipe::like_input(self, vec![x], Some(dtype))
    }

    pub fn of_segments(self, x: Input, offsets: Input) -> Recipe {
        let mut call = self.of(x);
        call.inputs.push(offsets);
        call
    }

    /// Expects at each element what `take` makes of it, or if exclusive what it made of the one before.
    fn expect_running(
        &self,
        sequence: Sequence,
        judge: &mut Judge<'_>,
        identity: Want,
        mut take: impl FnMut(usize) -> Want,
    ) {
        let mut before = identity;
        for index in sequence.indices(self.reverse) {
            let through = take(index);
            judge.expect(index, if self.exclusive { before } else { through });
            before = through;
        }
    }

    /// Until a term is negative, a sum may not fall, and a zero must repeat the result before it.
    fn expect_rise(&self, x: &HostArray, sequence: Sequence, judge: &mut Judge<'_>) {
        let indices = sequence.indices(self.reverse);
        for (earlier, later) in indices.clone().zip(indices.skip(1)) {
            let (first, term) = (x.float(earlier), x.float(if self.exclusive { earlier } else { later }));
            if !(first >= 0.0 && term >= 0.0) {
                return;
            }
            let low = float_of(judge.dtype(), judge.offered(earlier));
            judge.expect_also(
                later,
                Want::Between { low, high: if term == 0.0 { low } else { f64::INFINITY } },
            );
        }
    }
}

/// `log(sum(exp(x)))` of the elements so far.
struct RunningLog {
    peak: f64,
    /// Of `exp(x - peak)`.
    sum: super::fold::Compensated,
}

impl RunningLog {
    fn take(&mut self, value: f64, tolerance: Tolerance) -> Want {
        let peak = Fold::Max.of_floats(self.peak, value);
        if !peak.is_finite() {
            self.peak = peak;
            return Want::equal(peak);
        }
        self.sum.scale((self.peak - peak).exp());
        self.sum.add((value - peak).exp());
        self.peak = peak;
        let log = self.sum.total().ln();
        tolerance.against(peak + log, peak.abs().max(log).max(1.0))
    }
}

impl TestedOp for Scan {
    fn computes(&self) -> bool {
        !matches!(self.running, Running::Fold(Fold::Min | Fold::Max))
    }

    fn launch(&self, device: &Device, args: &[Arg<'_>], target: Target<'_>) -> Result<Vec<Tensor>> {
        let op = match self.running {
            Running::Fold(Fold::Sum) => rooflight::Scan::sum(),
            Running::Fold(Fold::Prod) => rooflight::Scan::prod(),
            Running::Fold(Fold::Min) => rooflight::Scan::min(),
            Running::Fold(Fold::Max) => rooflight::Scan::max(),
            Running::LogSumExp => rooflight::Scan::logsumexp(),
        };
        let op = op.axis(self.axis).exclusive(self.exclusive).reverse(self.reverse);
        let op = self.dtype.map_or(op, |dtype| op.dtype(dtype));
        match offsets_after(args, 1) {
            Some(offsets) => launch!(op.offsets(offsets), device, target, args[0].view()),
            None => launch!(op, device, target, args[0].view()),
        }
    }

    fn reference(&self, inputs: &[HostArray], judge: &mut Judge<'_>) {
        let (x, dtype, tolerance) = (&inputs[0], judge.dtype(), Tolerance::of(inputs[0].dtype));
        for sequence in sequences(&x.shape, self.axis, inputs.get(1)) {
            let Running::Fold(fold) = self.running else {
                let mut log = RunningLog { peak: f64::NEG_INFINITY, sum: Default::default() };
                self.expect_running(sequence, judge, Want::equal(log.peak), |index| {
                    log.take(x.float(index), tolerance)
                });
                continue;
            };
            let mut running = fold.start(x);
            self.expect_running(sequence, judge, running.want(dtype), |index| {
                running.take(index);
                running.want(dtype)
            });
            if fold == Fold::Sum && dtype.is_float() {
                self.expect_rise(x, sequence, judge);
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
        match self.running {
            Running::Fold(fold) => describe(f, &format!("cum{}", fold.name()), &options),
            Running::LogSumExp => describe(f, "logcumsumexp", &options),
        }
    }
}
