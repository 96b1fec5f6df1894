//! Simulations, a path at a time. A model is written twice: for the library, and in f64.

use std::fmt;

use rooflight::{DType, Device, Draw, Expr, Paths, Result, Tensor};

use super::describe;
use super::random::{Distribution, NORMAL_ERROR, Random};
use crate::array::HostArray;
use crate::call::{Arg, Form, Recipe, Target, TestedOp, only, written};
use crate::judge::{Judge, Tolerance, Want};

/// Of the state, the index, the normals and the uniforms.
pub type ModelStep = fn(&[f64], f64, &[f64], &[f64]) -> Vec<f64>;

/// No error grows in one of its steps or its results, and the draws of a step together move a value by less than
/// their own errors do.
#[derive(Clone, Copy)]
pub struct Model {
    pub name: &'static str,
    pub init: &'static [f64],
    pub normals: usize,
    pub uniforms: usize,
    pub build_step: fn(&[Expr<'static>], &mut Draw) -> Vec<Expr<'static>>,
    pub build_results: fn(&[Expr<'static>]) -> Vec<Expr<'static>>,
    pub step: ModelStep,
    pub results: fn(&[f64]) -> Vec<f64>,
}

#[derive(Clone, Copy)]
pub struct Simulation {
    pub model: Model,
    pub dtype: DType,
    pub steps: usize,
    pub seed: u64,
    pub first: u64,
    pub count: usize,
    pub traced: bool,
}

impl Simulation {
    pub fn call(self) -> Recipe {
        let (times, results) =
            (self.traced.then_some(self.steps + 1), (self.model.results)(self.model.init).len());
        let shape = [self.count].into_iter().chain(times).chain([results]).collect();
        Recipe::new(self, Vec::new(), self.dtype, shape).in_form(Form::Allocating)
    }

    pub fn paths(&self) -> Paths {
        let Model { init, build_step, build_results, .. } = self.model;
        Paths::new(init.iter().copied(), self.steps, build_step, build_results).dtype(self.dtype)
    }

    fn expect_path(&self, stream: u64, mut expect: impl FnMut(Want)) {
        let Model { normals, uniforms, .. } = self.model;
        let draws = |distribution: Distribution, first: u128, count: usize| -> Vec<f64> {
            let random = Random { stream, ..distribution.seeded(self.seed) };
            (first..).take(count).map(|element| random.value(self.dtype, element)).collect()
        };
        let tolerance = Tolerance::of(self.dtype);
        let of_draws = if self.dtype == DType::F64 { 10.0 * tolerance.relative } else { NORMAL_ERROR };
        let (mut state, mut error) = (self.model.init.to_vec(), 0.0);
        for time in 0..=self.steps {
            let size = state.iter().fold(0.0f64, |size, value| size.max(value.abs()));
            error += 4.0 * tolerance.ulp * size;
            if self.traced || time == self.steps {
                (self.model.results)(&state).into_iter().for_each(|value| expect(Want::near(value, error)));
            }
            let normal = draws(Distribution::Normal, (time * normals) as u128, normals);
            let uniform = draws(Distribution::OpenUniform, (1 << 63) + (time * uniforms) as u128, uniforms);
            state = (self.model.step)(&state, time as f64, &normal, &uniform);
            error += if normals > 0 { of_draws } else { 0.0 };
        }
    }
}

impl TestedOp for Simulation {
    fn launch(&self, device: &Device, _: &[Arg<'_>], target: Target<'_>) -> Result<Vec<Tensor>> {
        let paths = self.paths();
        let run = paths.simulate(self.seed, self.count as u64).first(self.first);
        match (target, self.traced) {
            (Target::New(_), false) => run.values(device).map(|result| vec![result]),
            (Target::New(_), true) => run.trajectories(device).map(|result| vec![result]),
            (Target::Into(out), false) => run.values_into(device, only(out)).map(written),
            (Target::Into(out), true) => run.trajectories_into(device, only(out)).map(written),
            (Target::InPlace(_), _) => unreachable!("a simulation has no input"),
        }
    }

    fn reference(&self, _: &[HostArray], judge: &mut Judge<'_>) {
        let mut indices = 0..;
        for path in 0..self.count as u64 {
            self.expect_path(self.first + path, |want| {
                judge.expect(indices.next().expect("it has no end"), want)
            });
        }
    }
}

impl fmt::Display for Simulation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let options = [
            (true, format_args!("steps={}", self.steps)),
            (self.first != 0, format_args!("first={}", self.first)),
            (self.traced, format_args!("trajectories")),
        ];
        describe(f, self.model.name, &options)
    }
}
