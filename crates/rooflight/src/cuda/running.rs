//! The host's side of `scan.cuh`: what a scan computes, whichever way it walks.

use super::params::{Param, fields, float};
use super::prelude::{Constant, define};
use super::reduce::fold_value;
use super::tuning::{Footprint, vector_of};
use crate::DType;
use crate::plan::{Factor, Fold, Origin, Running, ScanPlan};

/// One of the ordered folds of `running.cuh` and `recurrence.cuh`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum OrderedFold {
    Plain(Fold),
    LogSumExp,
    Linear,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct RunningKey {
    pub fold: OrderedFold,
    exclusive: bool,
    x: DType,
    /// What it computes in.
    pub value: DType,
    out: DType,
    factors: Option<DType>,
    initial: DType,
}

impl RunningKey {
    pub fn of(plan: &ScanPlan) -> Self {
        let (x, out) = (plan.x.dtype, plan.out.dtype);
        let (fold, value, initial) = match plan.running {
            Running::Fold(fold) => (OrderedFold::Plain(fold), fold_value(fold, x, out), None),
            Running::LogSumExp => (OrderedFold::LogSumExp, x.compute(), None),
            Running::Linear { initial, .. } => (OrderedFold::Linear, x.compute(), initial),
        };
        let factors = factors(plan).map(|a| a.dtype);
        let initial = initial.map_or(x, |initial| initial.origin.dtype);
        Self { fold, exclusive: plan.exclusive, x, value, out, factors, initial }
    }

    /// The most elements in a vector.
    pub fn vector(self) -> usize {
        vector_of([self.x, self.out].into_iter().chain(self.factors)).min(8)
    }

    /// How many of a plan's operands the kernel has strides for.
    pub fn operands(self) -> usize {
        if self.fold == OrderedFold::Linear { 4 } else { 2 }
    }
}

impl Constant for RunningKey {
    fn declare(&self, name: &str, prelude: &mut String) {
        match self.fold {
            OrderedFold::Plain(fold) => define(name, format_args!("RunningFold<{fold:?}, Plain>"), prelude),
            OrderedFold::LogSumExp => define(name, format_args!("RunningLogSumExp<Plain>"), prelude),
            OrderedFold::Linear => define(name, format_args!("RunningLinear<Plain>"), prelude),
        }
        self.exclusive.declare("exclusive", prelude);
        self.factors.is_some().declare("has_factors", prelude);
        for (name, value) in
            [("operands", self.operands()), ("factor", ScanPlan::A), ("initial", ScanPlan::INITIAL)]
        {
            value.declare(name, prelude);
        }
        for (name, dtype) in [
            ("in", self.x),
            ("plain", self.value),
            ("out", self.out),
            ("factor", self.factors.unwrap_or(self.x)),
            ("initial", self.initial),
        ] {
            dtype.declare(name, prelude);
        }
    }
}

/// The factors of a linear scan, if they are an array.
pub fn factors(plan: &ScanPlan) -> Option<Origin> {
    match plan.running {
        Running::Linear { a: Factor::Array(a), .. } => Some(a),
        _ => None,
    }
}

/// The bytes of a fold's `Step` and of its `Carry`, at most.
fn step_and_sum(running: RunningKey) -> (usize, usize) {
    let (value, is_float) = (running.value.size().max(4), running.value.is_float());
    match running.fold {
        OrderedFold::Linear => (20, 20),
        OrderedFold::LogSumExp => (2 * value, 16),
        OrderedFold::Plain(Fold::Prod) if is_float => (2 * value, 2 * value),
        OrderedFold::Plain(_) => (value, 2 * value),
    }
}

/// For a kernel that walks the plan's lines in shared memory.
pub fn footprint(plan: &ScanPlan) -> Footprint {
    let factors = factors(plan).filter(|_| plan.lines.line.strides[ScanPlan::A] != 0);
    let (element, result, (step, sum)) =
        (plan.x.dtype.size(), plan.out.dtype.size(), step_and_sum(RunningKey::of(plan)));
    let staged = element + factors.map_or(0, |a| a.dtype.size()) + if result == element { 0 } else { result };
    Footprint { element, staged, step, sum, writes: true }
}

/// The `Recurrence` of `scan.cuh`.
pub fn recurrence(plan: &ScanPlan) -> impl Param + use<> {
    let (factor, initial) = match plan.running {
        Running::Linear { a: Factor::Number(a), initial } => (a, initial),
        Running::Linear { initial, .. } => (1.0, initial),
        _ => (1.0, None),
    };
    fields! {
        factors: factors(plan),
        factor: float(factor, plan.x.dtype),
        initial: initial.map(|initial| initial.origin),
        initial_stride: initial.map_or(0, |initial| initial.stride),
    }
}
