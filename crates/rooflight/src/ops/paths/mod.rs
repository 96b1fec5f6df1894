//! Monte Carlo simulations whose state never leaves the registers.

mod draw;
mod model;
mod replicates;
mod simulation;
mod starts;
mod statistics;

pub use draw::Draw;
pub use simulation::Simulation;

use super::fuse::PathValue;
use crate::{DType, Expr};

/// A simulation: an initial state, a step that is taken some number of times, and results that follow from the state.
///
/// Path `p` draws from Philox stream `p`, so its values do not depend on which other paths run with it. The state may
/// have 64 values, a step 64 draws, and there may be 64 results. Each of the three parts may have 1,024
/// ops, and together they may have 384 different numbers.
///
/// A new number compiles nothing, in a parameter or in a table. The exceptions are a factor of [`Draw::normals`] that
/// becomes or stops being lower triangular, and, where numbers are used over 384 times, two that become or stop being
/// equal.
///
/// ```
/// # use rooflight::{Device, Paths};
/// // Brownian motion over one unit of time.
/// let paths = Paths::new([0.0], 256, |state, draw| [&state[0] + draw.normal() / 16], |state| [state[0].clone()]);
/// let ends = paths.simulate(1, 100_000).moments(&Device::cpu())?[0];
/// assert!(ends.mean().abs() < 4.0 * ends.std_error() && (ends.variance() - 1.0).abs() < 0.02);
/// # Ok::<(), rooflight::Error>(())
/// ```
///
/// # Tables
///
/// A step and the results may read tables through [`take`](Expr::take) and [`interp`](Expr::interp), and an entry of the
/// initial state may have one axis, whose element `p` starts path `p`. Make such an [`Expr`] from a `Vec` or a
/// [`Tensor`](crate::Tensor), which it then owns. It may be on the host or on the device of the run, and floats take the
/// simulation's dtype. An index may be a whole float, and one take for each axis picks an entry. Each run copies
/// the tables, up to 4 GiB, and first computes whatever depends on them alone.
///
/// ```
/// # use rooflight::{Device, Expr, Paths};
/// let (starts, deposits) = (Expr::from(vec![0.0, 100.0]), Expr::from(vec![10.0, 20.0]));
/// let saving = Paths::new(
///     [starts],
///     2,
///     |state, draw| [&state[0] + deposits.take(draw.step(), 0)],
///     |state| [state[0].interp(vec![0.0, 120.0], vec![0.0, 1.0])],
/// );
/// assert_eq!(saving.simulate(0, 2).values(&Device::cpu())?.to_vec::<f64>()?, [0.25, 1.0]);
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
        let mut draw = Draw::new();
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
        Simulation::new(self, seed, count)
    }
}
