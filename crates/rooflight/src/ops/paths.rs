//! Monte Carlo simulations whose state never leaves the registers.

use std::ops::ControlFlow;

use super::Call;
use super::fuse::{PathValue, lower_simulated};
use crate::error::{Result, ensure};
use crate::plan::{MAX_DRAWS, MAX_RESULTS, MAX_STATE, Model, Origin, PathsPlan, Program, Step, Yield};
use crate::{DType, Device, Expr, Moments, Tensor, ViewMut};

/// The index of each of so many steps is exact in f32.
const MAX_STEPS: usize = 1 << 24;

/// A simulation: an initial state, a step that is taken some number of times, and results that follow from the state.
///
/// Path `p` draws from Philox stream `p`, so its values do not depend on which other paths run with it. The state may
/// have 16 values, a step 16 draws, and there may be 8 results. Each of the three parts may have 1,024
/// ops, and together they may have 192 different numbers.
///
/// ```
/// # use rooflight::{Device, Paths};
/// // Brownian motion over one unit of time.
/// let paths = Paths::new([0.0], 256, |state, draw| [&state[0] + draw.normal() / 16], |state| [state[0].clone()]);
/// let ends = paths.simulate(1, 100_000).moments(&Device::cpu())?[0];
/// assert!(ends.mean().abs() < 4.0 * ends.std_error() && (ends.variance() - 1.0).abs() < 0.02);
/// # Ok::<(), rooflight::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Paths {
    init: Vec<Expr<'static>>,
    step: Vec<Expr<'static>>,
    results: Vec<Expr<'static>>,
    draw: Draw,
    steps: usize,
    dtype: DType,
}

/// What is new in each step of a simulation.
///
/// With n normals in a step, the j-th of step t is element `t * n + j` of the path's stream of normals. Its uniforms
/// are counted in the same way, from element 2^63 of the stream's open uniforms.
#[derive(Clone, Debug)]
pub struct Draw {
    normals: usize,
    uniforms: usize,
}

impl Draw {
    /// A fresh number of mean 0 and variance 1.
    pub fn normal(&mut self) -> Expr<'static> {
        self.normals += 1;
        Expr::argument(PathValue::Normal(self.normals - 1))
    }

    /// A fresh number in (0, 1).
    pub fn uniform(&mut self) -> Expr<'static> {
        self.uniforms += 1;
        Expr::argument(PathValue::Uniform(self.uniforms - 1))
    }

    /// The index of the step, from 0, as a float.
    pub fn step(&self) -> Expr<'static> {
        Expr::argument(PathValue::Index)
    }
}

impl Paths {
    /// Calls each function once, to learn what it computes. `step` gives the next state, and `results` what a state
    /// yields. There may be 2^24 steps.
    pub fn new<Next, Yielded>(
        init: impl IntoIterator<Item: Into<Expr<'static>>>,
        steps: usize,
        step: impl FnOnce(&[Expr<'static>], &mut Draw) -> Next,
        results: impl FnOnce(&[Expr<'static>]) -> Yielded,
    ) -> Self
    where
        Next: IntoIterator<Item = Expr<'static>>,
        Yielded: IntoIterator<Item = Expr<'static>>,
    {
        let init: Vec<_> = init.into_iter().map(Into::into).collect();
        let state: Vec<_> = (0..init.len()).map(|number| Expr::argument(PathValue::State(number))).collect();
        let mut draw = Draw { normals: 0, uniforms: 0 };
        let step = step(&state, &mut draw).into_iter().collect();
        Self { init, step, results: results(&state).into_iter().collect(), draw, steps, dtype: DType::F64 }
    }

    /// The dtype of the state, the draws and the results: f64 unless this says f32, as it must on wgpu.
    ///
    /// f32 is faster, but a step's rounding can lean the same way in every path, and bias a mean by more than its
    /// standard error.
    pub fn dtype(self, dtype: DType) -> Self {
        Self { dtype, ..self }
    }

    /// A run of `count` paths of this seed, from path 0 unless it is told otherwise.
    pub fn simulate(&self, seed: u64, count: u64) -> Simulation<'_> {
        Simulation { paths: self, seed, first: 0, count, progress: None }
    }

    fn model(&self) -> Result<Model> {
        let Self { dtype, steps, draw: Draw { normals, uniforms }, .. } = *self;
        let state = self.init.len();
        ensure!(matches!(dtype, DType::F32 | DType::F64), DType, "the dtype is {dtype}, expected f32 or f64");
        for (count, limit, kind) in [
            (steps, MAX_STEPS, "steps"),
            (state, MAX_STATE, "values in the state"),
            (self.results.len(), MAX_RESULTS, "results"),
            (normals + uniforms, MAX_DRAWS, "draws in a step"),
        ] {
            ensure!(count <= limit, Unsupported, "{count} {kind} are past the limit of {limit}");
        }
        ensure!(state > 0 && !self.results.is_empty(), Argument, "it needs a state and a result");
        ensure!(
            self.step.len() == state,
            Argument,
            "step gives {} values, but init has {state}",
            self.step.len()
        );

        let input = |argument| match argument {
            PathValue::State(number) => (number < state).then_some(number),
            PathValue::Index => Some(state),
            PathValue::Normal(number) => (number < normals).then_some(state + 1 + number),
            PathValue::Uniform(number) => (number < uniforms).then_some(state + 1 + normals + number),
        };
        let mut program = Program::default();
        let mut part = |name: &str, values: &[Expr<'static>], inputs: usize| {
            let arguments = |argument| input(argument).filter(|&input| input < inputs);
            lower_simulated(name, &mut program, values, dtype, &arguments)
        };
        let (init, step) = (part("init", &self.init, 0)?, part("step", &self.step, usize::MAX)?);
        let results = part("result", &self.results, state)?;
        let uses_index = program.nodes.iter().any(|node| node.step == Step::Input(state as u8));
        Ok(Model { dtype, program, init, step, results, normals, uniforms, uses_index })
    }
}

type Progress<'a> = Box<dyn FnMut(f64) -> ControlFlow<()> + 'a>;

/// A run of some [`Paths`]. A long one is cut into launches that each take a fraction of a second, and waits for each.
#[must_use]
pub struct Simulation<'a> {
    paths: &'a Paths,
    seed: u64,
    first: u64,
    count: u64,
    progress: Option<Progress<'a>>,
}

impl<'a> Simulation<'a> {
    /// Starts at this path, so that machines can each take a range.
    pub fn first(self, first: u64) -> Self {
        Self { first, ..self }
    }

    /// After each launch, tells `report` the share of the work that is done. If it breaks, the run ends with an error
    /// of the kind [`Interrupted`](crate::ErrorKind::Interrupted).
    pub fn progress(self, report: impl FnMut(f64) -> ControlFlow<()> + 'a) -> Self {
        Self { progress: Some(Box::new(report)), ..self }
    }

    /// The results after the last step, as `[paths, results]`.
    ///
    /// ```
    /// # use rooflight::{Device, Paths};
    /// let doubling = Paths::new([1.0], 3, |state, _| [&state[0] * 2], |state| state.to_vec());
    /// assert_eq!(doubling.simulate(0, 2).values(&Device::cpu())?.to_vec::<f64>()?, [8.0, 8.0]);
    /// # Ok::<(), rooflight::Error>(())
    /// ```
    pub fn values(self, device: &Device) -> Result<Tensor> {
        Call::allocating(NAME, device, |call| self.store(call, false))
    }

    /// As [`values`](Self::values), into a contiguous `out`. An interruption or a failure of the device leaves it
    /// partly written, and any other error untouched. A run of one launch, with no `progress`, does not wait and can be
    /// captured in a CUDA graph.
    pub fn values_into<'out>(self, device: &Device, out: impl Into<ViewMut<'out>>) -> Result<()> {
        Call::writing(NAME, device, &out.into(), |call| self.store(call, false))
    }

    /// The results before the first step and after each, as `[paths, steps + 1, results]`.
    ///
    /// ```
    /// # use rooflight::{Device, Paths};
    /// let doubling = Paths::new([1.0], 3, |state, _| [&state[0] * 2], |state| state.to_vec());
    /// assert_eq!(doubling.simulate(0, 1).trajectories(&Device::cpu())?.to_vec::<f64>()?, [1.0, 2.0, 4.0, 8.0]);
    /// # Ok::<(), rooflight::Error>(())
    /// ```
    pub fn trajectories(self, device: &Device) -> Result<Tensor> {
        Call::allocating(NAME, device, |call| self.store(call, true))
    }

    /// As [`trajectories`](Self::trajectories), into an `out` as for [`values_into`](Self::values_into).
    pub fn trajectories_into<'out>(self, device: &Device, out: impl Into<ViewMut<'out>>) -> Result<()> {
        Call::writing(NAME, device, &out.into(), |call| self.store(call, true))
    }

    /// The moments of each result after the last step. Their memory does not grow with the number of paths.
    pub fn moments(mut self, device: &Device) -> Result<Vec<Moments>> {
        Call::querying(NAME, device, |_| {
            self.launch_all(
                device,
                &self.model()?,
                |_, last| if last { Yield::Moments } else { Yield::Nothing },
            )
        })
    }

    fn store(mut self, call: &mut Call<'_>, traced: bool) -> Result<()> {
        let (model, count) = (self.model()?, usize::try_from(self.count).unwrap_or(usize::MAX));
        let times = traced.then_some(self.paths.steps + 1);
        let shape: Vec<_> = [count].into_iter().chain(times).chain([model.results.len()]).collect();
        let Some(out) = call.output(model.dtype, &shape)? else { return Ok(()) };
        ensure!(
            out.layout.is_contiguous(),
            Argument,
            "out has strides {:?}, expected a contiguous one",
            out.layout.strides()
        );
        let per_path: usize = shape[1..].iter().product();
        let yields = |done: u64, last| {
            let origin = out.origin.offset((done as usize * per_path) as isize);
            match times {
                Some(times) => Yield::Trajectories { origin, times },
                None if last => Yield::Values(origin),
                None => Yield::Nothing,
            }
        };
        self.launch_all(call.device, &model, yields).map(drop)
    }

    fn model(&self) -> Result<Model> {
        let Self { first, count, .. } = *self;
        let fits = first.checked_add(count.saturating_sub(1)).is_some();
        ensure!(fits, Argument, "{count} paths from {first} pass the last stream, which is 2^64 - 1");
        self.paths.model()
    }

    /// `yields` is told the paths before a launch, and whether it takes their last step.
    fn launch_all(
        &mut self,
        device: &Device,
        model: &Model,
        yields: impl Fn(u64, bool) -> Yield,
    ) -> Result<Vec<Moments>> {
        ensure!(
            model.dtype == DType::F32 || device.backend().has_f64(),
            Unsupported,
            "{device} has no f64, which paths use by default; name float32 as their dtype, or use the CPU or CUDA"
        );
        let (bounds, steps) = (device.backend().launch_bounds(), self.paths.steps);
        let (stride, legs) = (steps.clamp(1, bounds.steps), steps.div_ceil(bounds.steps).max(1));
        // A power of two fills whole blocks.
        let batch = 1 << (bounds.work / (stride * model.cost()) as u64).clamp(1, bounds.paths as u64).ilog2();
        let carried = (legs > 1 && self.count > 0)
            // SAFETY: a batch's first launch fills what its later ones read.
            .then(|| unsafe {
                Tensor::uninit(device, model.dtype, &[self.count.min(batch) as usize, model.init.len()])
            })
            .transpose()?;
        let carried: Option<Origin> = carried.as_ref().map(|state| state.view().0.origin);

        let mut moments = vec![Moments::default(); model.results.len()];
        for (done, leg) in
            (0..self.count).step_by(batch as usize).flat_map(|done| (0..legs).map(move |leg| (done, leg)))
        {
            let count = batch.min(self.count - done);
            let plan = PathsPlan {
                model,
                seed: self.seed,
                first: self.first + done,
                count: count as usize,
                steps: leg * stride..steps.min((leg + 1) * stride),
                carried,
                yields: yields(done, leg == legs - 1),
            };
            // SAFETY: the output and the state are tensors of this device, with room for these paths.
            let parts = unsafe { device.backend().paths(&plan)? };
            moments.iter_mut().zip(parts).for_each(|(all, part)| *all = all.merge(&part));
            if count < self.count || legs > 1 || self.progress.is_some() {
                device.synchronize()?;
            }
            let share = (done as f64 + count as f64 * (leg + 1) as f64 / legs as f64) / self.count as f64;
            let stops = self.progress.as_mut().is_some_and(|report| report(share.min(1.0)).is_break());
            let finished = if leg == legs - 1 { done + count } else { done };
            ensure!(!stops, Interrupted, "interrupted after {finished} of {} paths", self.count);
        }
        Ok(moments)
    }
}

const NAME: &str = "paths";

impl std::fmt::Debug for Simulation<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Simulation of {} paths from {}, with seed {}", self.count, self.first, self.seed)
    }
}
