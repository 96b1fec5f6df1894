//! Runs of a simulation, and how they are cut into launches.

use std::ops::ControlFlow;

use super::Paths;
use super::model::Prepared;
use super::replicates::{self, Batch, Gathered};
use crate::error::{Result, ensure};
use crate::ops::Call;
use crate::plan::{Model, Origin, POINT_BASE, POINT_DIGITS, PathsPlan, Yield};
use crate::{DType, Device, Moments, Tensor, View, ViewMut};

/// A kernel keeps the moments of up to so many results in its registers.
const HELD_MOMENTS: usize = 8;

type Progress<'a> = Box<dyn FnMut(f64) -> ControlFlow<()> + 'a>;

/// A run of some [`Paths`]. A long one is cut into launches that each take a fraction of a second, and waits for each.
#[must_use]
pub struct Simulation<'a> {
    pub(super) paths: &'a Paths,
    seed: u64,
    first: u64,
    count: u64,
    /// Where it takes Sobol points.
    replicates: Option<u64>,
    progress: Option<Progress<'a>>,
}

impl<'a> Simulation<'a> {
    pub(super) fn new(paths: &'a Paths, seed: u64, count: u64) -> Self {
        Self { paths, seed, first: 0, count, replicates: None, progress: None }
    }

    /// Starts at this path, so that machines can each take a range.
    pub fn first(self, first: u64) -> Self {
        Self { first, ..self }
    }

    /// Draws from scrambled [`Sobol`](crate::Sobol) points, with a dimension for each draw of each step.
    ///
    /// The paths divide in order among so many independent scrambles, and a standard error comes from the spread of
    /// their means. 16 is a good number, and each does best with a power of two of the paths.
    ///
    /// ```
    /// # use rooflight::{Device, Paths};
    /// let growth = Paths::new([0.0], 4, |s, draw| [&s[0] + draw.normal() / 10], |s| [s[0].exp()]);
    /// let ends = growth.simulate(1, 1 << 16).sobol(16).moments(&Device::cpu())?[0];
    /// assert!(ends.std_error() < 1e-4 && (ends.mean() - 0.02f64.exp()).abs() < 4.0 * ends.std_error());
    /// # Ok::<(), rooflight::Error>(())
    /// ```
    pub fn sobol(self, replicates: u64) -> Self {
        Self { replicates: Some(replicates), ..self }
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

    /// As [`values`](Self::values), into a contiguous `out`. An interruption, an index out of range or a failure of the
    /// device leaves it partly written, and any other error untouched. A run of one launch, with no arrays, factors, Sobol points or
    /// `progress`, does not wait and can be captured in a CUDA graph.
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
            if self.paths.results.len() > HELD_MOMENTS {
                return self.moments_by_batches(device, false);
            }
            let prepared = self.prepare(device)?;
            let yields = |_, last| if last { Yield::Moments } else { Yield::Nothing };
            self.launch_all(device, &prepared, self.cut(device, &prepared.model, 0)?, yields, |_| Ok(()))
        })
    }

    fn store(mut self, call: &mut Call<'_>, traced: bool) -> Result<()> {
        let (prepared, count) =
            (self.prepare(call.device)?, usize::try_from(self.count).unwrap_or(usize::MAX));
        let model = &prepared.model;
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
        let yields =
            |done, last| stored_at(out.origin.offset((done as usize * per_path) as isize), times, last);
        self.launch_all(call.device, &prepared, self.cut(call.device, model, 0)?, yields, |_| Ok(()))
            .map(drop)
    }

    fn prepare(&self, device: &Device) -> Result<Prepared> {
        let Self { first, count, .. } = *self;
        let fits = first.checked_add(count.saturating_sub(1)).is_some();
        ensure!(fits, Argument, "{count} paths from {first} pass the last stream, which is 2^64 - 1");
        let prepared =
            self.paths.prepare(device, if count == 0 { 0 } else { u128::from(first) + u128::from(count) })?;
        if let Some(replicates) = self.replicates {
            replicates::check(replicates, count, self.paths.steps, prepared.model.draws())?;
        }
        Ok(prepared)
    }

    /// The cut of a run that also has a buffer of so many values for each path of a batch.
    fn cut(&self, device: &Device, model: &Model, buffered: usize) -> Result<Cut> {
        ensure!(
            model.dtype == DType::F32 || device.backend().has_f64(),
            Unsupported,
            "{device} has no f64, which paths use by default; name float32 as their dtype, or use the CPU or CUDA"
        );
        let (bounds, steps) = (device.backend().launch_bounds(), self.paths.steps);
        let stride = steps.clamp(1, bounds.steps_of(model));
        let legs = steps.div_ceil(stride).max(1);
        let carries = legs > 1 || model.has_starts;
        let row = buffered.max(if carries { model.init.len() } else { 0 }) * model.dtype.size();
        let most = bounds.bytes.checked_div(row).unwrap_or(usize::MAX).clamp(1, bounds.paths);
        let most = self.replicates.map_or(most, |_| most.min(POINT_BASE.pow(POINT_DIGITS as u32)));
        // A power of two fills whole blocks.
        let batch = 1 << (bounds.work / (stride * model.cost()) as u64).clamp(1, most as u64).ilog2();
        Ok(Cut { batch, stride, legs, carries })
    }

    /// `yields` is told the paths before a launch, and whether it takes their last step. `end_batch` is told those
    /// that have just taken theirs.
    fn launch_all(
        &mut self,
        device: &Device,
        Prepared { model, starts, .. }: &Prepared,
        Cut { batch, stride, legs, carries }: Cut,
        yields: impl Fn(u64, bool) -> Yield,
        mut end_batch: impl FnMut(&Batch) -> Result<()>,
    ) -> Result<Vec<Moments>> {
        let shape = [self.count.min(batch) as usize, model.init.len()];
        let mut carried = carries.then(|| Tensor::zeros(device, model.dtype, &shape)).transpose()?;
        let mut moments = Gathered::new(model.results.len())?;
        let batches = Batch::all(self.count, self.replicates, batch);
        for (batch, leg) in batches.flat_map(|batch| (0..legs).map(move |leg| (batch.clone(), leg))) {
            let (done, count) = (batch.paths.start, batch.len() as u64);
            let (first, is_last) = (self.first + done, leg == legs - 1);
            if let Some(state) = carried.as_mut().filter(|_| leg == 0 && model.has_starts) {
                starts.write(first as usize..(first + count) as usize, state)?;
            }
            let steps = leg * stride..self.paths.steps.min((leg + 1) * stride);
            let dimensions = steps.start * model.draws()..steps.end * model.draws();
            let points = batch.points(device, self.seed, self.first, dimensions)?;
            let plan = PathsPlan {
                model,
                seed: self.seed,
                first,
                count: count as usize,
                steps,
                points: points.as_ref().map(|table| table.region().origin),
                carried: carried.as_ref().map(|state| state.region().origin),
                yields: yields(done, is_last),
            };
            // SAFETY: the output, the state and the tables are tensors of this device, with room for these paths.
            let parts = unsafe { device.backend().paths(&plan)? };
            if is_last {
                moments.add(&batch, parts);
                end_batch(&batch)?;
            }
            if count < self.count || legs > 1 || self.progress.is_some() {
                device.synchronize()?;
            }
            let share = (done as f64 + count as f64 * (leg + 1) as f64 / legs as f64) / self.count as f64;
            let stops = self.progress.as_mut().is_some_and(|report| report(share.min(1.0)).is_break());
            let finished = if is_last { done + count } else { done };
            ensure!(!stops, Interrupted, "interrupted after {finished} of {} paths", self.count);
        }
        Ok(moments.finish())
    }

    /// Shows `read` the values or the trajectories of one batch after another, in a buffer that is used again.
    pub(super) fn in_batches(
        mut self,
        device: &Device,
        traced: bool,
        mut read: impl FnMut(View<'_>, &Batch) -> Result<()>,
    ) -> Result<()> {
        let (prepared, times) = (self.prepare(device)?, traced.then_some(self.paths.steps + 1));
        let model = &prepared.model;
        let cut = self.cut(device, model, times.unwrap_or(1) * model.results.len())?;
        let rows = self.count.min(cut.batch) as usize;
        let shape: Vec<_> = [rows].into_iter().chain(times).chain([model.results.len()]).collect();
        // SAFETY: a batch's launches fill the rows that are then read.
        let buffer = unsafe { Tensor::uninit(device, model.dtype, &shape)? };
        let yields = |_, last| stored_at(buffer.region().origin, times, last);
        let end_batch = |batch: &Batch| read(buffer.view().narrow(0, 0, batch.len())?, batch);
        self.launch_all(device, &prepared, cut, yields, end_batch).map(drop)
    }
}

/// How a run is cut into launches.
#[derive(Clone, Copy)]
struct Cut {
    /// The paths of a launch.
    batch: u64,
    /// Its steps.
    stride: usize,
    /// The launches that a batch takes.
    legs: usize,
    /// Whether a batch has its state in memory.
    carries: bool,
}

fn stored_at(origin: Origin, times: Option<usize>, is_last: bool) -> Yield {
    match times {
        Some(times) => Yield::Trajectories { origin, times },
        None if is_last => Yield::Values(origin),
        None => Yield::Nothing,
    }
}

pub(super) const NAME: &str = "paths";

impl std::fmt::Debug for Simulation<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Simulation of {} paths from {}, with seed {}", self.count, self.first, self.seed)
    }
}
