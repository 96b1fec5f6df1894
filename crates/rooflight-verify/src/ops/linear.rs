//! Linear recurrences.

use std::fmt;

use rooflight::{DType, Device, Result, Tensor};

use super::describe;
use super::sequences::{offsets_after, sequences, with_extent};
use crate::array::{HostArray, compute_type, power_of_two, rounded};
use crate::call::{Arg, Input, Recipe, Target, TestedOp, launch};
use crate::judge::{Judge, Tolerance, Want};
use crate::placement::{Offsets, axis_of};

/// Its inputs are b, a, and then any initial state and any offsets.
#[derive(Clone, Copy)]
pub struct LinearScan {
    pub axis: isize,
    pub exclusive: bool,
    pub reverse: bool,
    pub dtype: Option<DType>,
    pub has_initial: bool,
}

pub const LINEAR: LinearScan =
    LinearScan { axis: -1, exclusive: false, reverse: false, dtype: None, has_initial: false };

impl LinearScan {
    pub fn of(self, a: Input, b: Input) -> Recipe {
        self.with(a, b, None, None)
    }

    pub fn with(self, a: Input, b: Input, initial: Option<Input>, offsets: Option<Input>) -> Recipe {
        let op = Self { has_initial: initial.is_some(), ..self };
        Recipe::like_input(op, [b, a].into_iter().chain(initial).chain(offsets).collect(), self.dtype)
    }

    fn offsets_place(&self) -> usize {
        2 + usize::from(self.has_initial)
    }

    /// The initial state of each sequence, by its number.
    fn initial_states(&self, inputs: &[HostArray]) -> Option<Vec<f64>> {
        let mut shape = inputs[0].shape.clone();
        match inputs.get(self.offsets_place()) {
            Some(offsets) => shape = with_extent(&shape, self.axis, offsets.len() - 1),
            None => drop(shape.remove(axis_of(&shape, self.axis))),
        }
        self.has_initial.then(|| broadcast(&inputs[2], &shape, inputs[0].dtype))
    }
}

/// In the type that a scan of `dtype` computes in.
fn broadcast(array: &HostArray, shape: &[usize], dtype: DType) -> Vec<f64> {
    Offsets::broadcast(&array.shape, shape)
        .map(|index| rounded(compute_type(dtype), array.float(index)))
        .collect()
}

/// The serial loop, and what its error is measured against.
struct State {
    value: f64,
    /// The same recurrence on magnitudes.
    magnitude: f64,
    steps: f64,
    /// Whether no factor has been past 0.99.
    forgets: bool,
    /// Whether it has only counted in small whole numbers, which no order of work can round.
    counts: bool,
}

impl State {
    fn new(value: f64) -> Self {
        Self { value, magnitude: value.abs(), steps: 0.0, forgets: true, counts: value.fract() == 0.0 }
    }

    fn step(&mut self, a: f64, b: f64) {
        self.value = a.mul_add(self.value, b);
        self.magnitude = a.abs() * self.magnitude + b.abs();
        self.steps += 1.0;
        self.forgets &= a.abs() <= 0.99;
        self.counts &= (a == 0.0 || a.abs() == 1.0) && b.fract() == 0.0 && self.magnitude < power_of_two(23);
    }

    fn want(&self, tolerance: Tolerance) -> Want {
        let drift = if self.forgets { 0.0 } else { self.steps * tolerance.ulp * self.magnitude };
        Want::near(self.value, if self.counts { 0.0 } else { tolerance.error(self.magnitude) + drift })
    }
}

impl TestedOp for LinearScan {
    fn launch(&self, device: &Device, args: &[Arg<'_>], target: Target<'_>) -> Result<Vec<Tensor>> {
        let op = rooflight::LinearScan::new(args[1].operand());
        let op = op.axis(self.axis).exclusive(self.exclusive).reverse(self.reverse);
        let op = if self.has_initial { op.initial(args[2].view()) } else { op };
        let op = offsets_after(args, self.offsets_place()).map_or(op, |offsets| op.offsets(offsets));
        let op = self.dtype.map_or(op, |dtype| op.dtype(dtype));
        launch!(op, device, target, args[0].view())
    }

    fn reference(&self, inputs: &[HostArray], judge: &mut Judge<'_>) {
        let (b, tolerance) = (&inputs[0], Tolerance::of(inputs[0].dtype));
        let (a, initial) = (broadcast(&inputs[1], &b.shape, b.dtype), self.initial_states(inputs));
        for sequence in sequences(&b.shape, self.axis, inputs.get(self.offsets_place())) {
            let mut state = State::new(initial.as_ref().map_or(0.0, |states| states[sequence.number]));
            for index in sequence.indices(self.reverse) {
                let before = state.want(tolerance);
                state.step(a[index], b.float(index));
                judge.expect(index, if self.exclusive { before } else { state.want(tolerance) });
            }
        }
    }
}

impl fmt::Display for LinearScan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let options = [
            (self.axis != -1, format_args!("axis={}", self.axis)),
            (self.exclusive, format_args!("exclusive")),
            (self.reverse, format_args!("reverse")),
            (self.has_initial, format_args!("initial")),
        ];
        describe(f, "linear_scan", &options)
    }
}
