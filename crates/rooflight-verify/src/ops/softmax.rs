//! Softmax and log-softmax. A mask follows x, and then any sinks.

use std::fmt;

use rooflight::{DType, Device, Result, Tensor};

use super::fold::sum;
use super::{Fold, describe};
use crate::array::HostArray;
use crate::call::{Arg, Input, Recipe, Target, TestedOp, launch};
use crate::judge::{Judge, Tolerance, Want};
use crate::placement::{Offsets, axis_of, stride};

const HIDDEN: f64 = f64::NEG_INFINITY;

#[derive(Clone, Copy)]
pub struct Softmax {
    pub log: bool,
    pub axis: isize,
    pub scale: f64,
    pub softcap: Option<f64>,
    pub causal: bool,
    pub window: Option<usize>,
    pub dtype: Option<DType>,
    pub has_sinks: bool,
}

pub const SOFTMAX: Softmax = Softmax {
    log: false,
    axis: -1,
    scale: 1.0,
    softcap: None,
    causal: false,
    window: None,
    dtype: None,
    has_sinks: false,
};
pub const LOG_SOFTMAX: Softmax = Softmax { log: true, ..SOFTMAX };

impl Softmax {
    pub fn of(self, x: Input) -> Recipe {
        self.masked(x, None)
    }

    pub fn masked(self, x: Input, mask: Option<Input>) -> Recipe {
        Recipe::like_input(self, [x].into_iter().chain(mask).collect(), self.dtype)
    }

    /// The sinks have x's rank, or lack its axis.
    pub fn sunk(self, x: Input, mask: Option<Input>, sinks: Input) -> Recipe {
        let inputs = [x].into_iter().chain(mask).chain([sinks]).collect();
        Recipe::like_input(Self { has_sinks: true, ..self }, inputs, self.dtype)
    }

    /// Among the inputs.
    fn mask_and_sinks<'a, T>(&self, inputs: &'a [T]) -> (Option<&'a T>, Option<&'a T>) {
        (
            inputs[..inputs.len() - usize::from(self.has_sinks)].get(1),
            inputs.last().filter(|_| self.has_sinks),
        )
    }

    /// The index of each line's sink.
    pub fn sinks_of_lines(&self, sinks: &[usize], x: &[usize]) -> Offsets {
        let (mut rows, axis) = (x.to_vec(), axis_of(x, self.axis));
        if sinks.len() == x.len() {
            rows[axis] = 1
        } else {
            _ = rows.remove(axis)
        }
        Offsets::broadcast(sinks, &rows)
    }

    /// With all its options but the mask and the sinks.
    pub fn in_library<'a>(&self) -> rooflight::Softmax<'a> {
        let op = if self.log { rooflight::Softmax::log() } else { rooflight::Softmax::new() };
        let op = op.axis(self.axis).scale(self.scale).causal(self.causal);
        let op = self.softcap.map_or(op, |cap| op.softcap(cap));
        let op = self.window.map_or(op, |window| op.window(window));
        self.dtype.map_or(op, |dtype| op.dtype(dtype))
    }

    /// Whether `causal` and `window` show the element at this row-major index.
    fn shows(&self, shape: &[usize], index: usize) -> bool {
        let (true, &[.., queries, keys]) = (self.causal, shape) else { return true };
        let (query, key) = (index / keys % queries, index % keys);
        let age = (query + keys).checked_sub(key + queries);
        age.is_some_and(|age| self.window.is_none_or(|window| age < window))
    }

    /// Judges one line, given its logits after the scale, the cap and the masks.
    fn judge_line(&self, logits: &[f64], tolerance: Tolerance, mut expect: impl FnMut(usize, Want)) {
        let peak = logits.iter().fold(HIDDEN, |peak, &logit| Fold::Max.of_floats(peak, logit));
        let total = sum(logits.iter().map(|logit| (logit - peak).exp()));
        let log_total = total.ln();
        for (position, &logit) in logits.iter().enumerate() {
            let want = match peak {
                HIDDEN => Want::equal(if self.log { HIDDEN } else { 0.0 }),
                _ if !peak.is_finite() => Want::equal(f64::NAN),
                _ if self.log => {
                    tolerance.against(logit - peak - log_total, (peak - logit + log_total).max(1.0))
                }
                _ => tolerance.close_to((logit - peak).exp() / total),
            };
            expect(position, want);
        }
    }
}

impl TestedOp for Softmax {
    fn launch(&self, device: &Device, args: &[Arg<'_>], target: Target<'_>) -> Result<Vec<Tensor>> {
        let (op, (mask, sinks)) = (self.in_library(), self.mask_and_sinks(args));
        let op = mask.map_or(op, |mask| op.mask(mask.view()));
        let op = sinks.map_or(op, |sinks| op.sinks(sinks.view()));
        launch!(op, device, target, args[0].view())
    }

    fn reference(&self, inputs: &[HostArray], judge: &mut Judge<'_>) {
        let x = &inputs[0];
        let axis = axis_of(&x.shape, self.axis);
        let stride = stride(&x.shape, axis);
        let (mask, sinks) = self.mask_and_sinks(inputs);
        let mut sinks = sinks.map(|own| self.sinks_of_lines(&own.shape, &x.shape).map(|at| own.float(at)));
        let addends: Option<Vec<f64>> = mask.map(|mask| {
            let addend = |index| match mask.dtype {
                DType::Bool => [HIDDEN, 0.0][mask.integer(index) as usize],
                _ => mask.float(index),
            };
            Offsets::broadcast(&mask.shape, &x.shape).map(addend).collect()
        });
        for start in Offsets::along(&x.shape, |other| other != axis) {
            let mut largest = 0.0f64;
            let logit = |position| {
                let index = start + position * stride;
                let addend = addends.as_ref().map_or(0.0, |addends| addends[index]);
                if addend == HIDDEN || !self.shows(&x.shape, index) {
                    return HIDDEN;
                }
                let scaled = x.float(index) * self.scale;
                let capped = self.softcap.map_or(scaled, |cap| cap * (scaled / cap).tanh());
                largest = largest.max(if capped.is_finite() { capped.abs() } else { 0.0 });
                capped + addend
            };
            let sink = sinks.as_mut().and_then(Iterator::next);
            let logits: Vec<f64> = (0..x.shape[axis]).map(logit).chain(sink).collect();
            let largest = largest.max(sink.filter(|own| own.is_finite()).map_or(0.0, f64::abs));
            // The contract allows 2^-22 of the largest scaled logit, on top of the usual error.
            let tolerance = Tolerance::of(x.dtype);
            let tolerance = tolerance.widened_to(tolerance.relative + 2.0 * tolerance.ulp * largest);
            self.judge_line(&logits, tolerance, |position, want| {
                if position < x.shape[axis] {
                    judge.expect(start + position * stride, want);
                }
            });
        }
    }
}

impl fmt::Display for Softmax {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (cap, window) = (self.softcap.unwrap_or_default(), self.window.unwrap_or_default());
        let options = [
            (self.axis != -1, format_args!("axis={}", self.axis)),
            (self.scale != 1.0, format_args!("scale={}", self.scale)),
            (self.softcap.is_some(), format_args!("softcap={cap}")),
            (self.causal, format_args!("causal")),
            (self.has_sinks, format_args!("sinks")),
            (self.window.is_some(), format_args!("window={window}")),
        ];
        describe(f, if self.log { "log_softmax" } else { "softmax" }, &options)
    }
}
