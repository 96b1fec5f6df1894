//! Simulations.

use std::ops::ControlFlow;

use pyo3::prelude::*;
use rooflight::{DType, Device, Draw, Expr, Simulation};

use crate::arguments::{DTypeArgument, bounded};
use crate::call::Object;
use crate::devices::{DEFAULT_STREAM, Home};
use crate::errors::{OrRaise, raise};
use crate::moments::{Parts, parts};
use crate::tensor::Tensor;
use crate::threads;
use crate::trace::Trace;
use crate::trace::tape::{Id, Leaf, Node};

/// The trace of a function, and the places of what it gave.
type Body<'py> = (Bound<'py, Trace>, Vec<Id>);
/// The seed, the first path and the number of paths.
type Range = [i128; 3];

/// What `rooflight.Paths` has traced.
#[pyclass(frozen)]
pub struct Paths(rooflight::Paths);

/// `None` is the CPU, as it is for a random fill.
fn home_of(device: &Object<'_>) -> PyResult<Home> {
    if device.is_none() { Ok(Home::Cpu) } else { Home::named(device) }
}

fn part(
    (trace, results): &Body<'_>,
    dtype: DType,
    state: &[Expr<'static>],
    mut draw: Option<&mut Draw>,
) -> PyResult<Vec<Expr<'static>>> {
    let tape = trace.get().0.take_tape();
    if !tape.nodes.iter().all(Node::is_elementwise) {
        raise!(
            PyTypeError,
            "a simulation's functions see one path at a time, so they cannot reduce or index"
        );
    }
    // A draw that goes unused still takes its element of the stream. The casts change nothing, but make the dtype known.
    let needed = vec![true; tape.nodes.len()];
    let built = tape.build(&needed, Some(dtype), |source| {
        Ok(match (source, &mut draw) {
            (Leaf::State(number), _) => state[*number].cast(dtype),
            (Leaf::Normal, Some(draw)) => draw.normal().cast(dtype),
            (Leaf::Uniform, Some(draw)) => draw.uniform().cast(dtype),
            (Leaf::Index, Some(draw)) => draw.step().cast(dtype),
            _ => raise!(
                PyTypeError,
                "a simulation takes only numbers and what it is given, not arrays or fills"
            ),
        })
    })?;
    Ok(results.iter().map(|&id| built.expr(id).clone()).collect())
}

#[pymethods]
impl Paths {
    #[new]
    fn new(
        init: Vec<f64>,
        steps: i128,
        step: Body<'_>,
        results: Body<'_>,
        dtype: DTypeArgument,
    ) -> PyResult<Self> {
        let (mut first_failure, mut second_failure) = (Ok(()), Ok(()));
        let noting = |failure: &mut PyResult<()>, values: PyResult<_>| {
            values.map_err(|error| *failure = Err(error)).unwrap_or_default()
        };
        let paths = rooflight::Paths::new::<Vec<_>, Vec<_>>(
            init,
            bounded("steps", steps)?,
            |state, draw| noting(&mut first_failure, part(&step, dtype.0, state, Some(draw))),
            |state| noting(&mut second_failure, part(&results, dtype.0, state, None)),
        )
        .dtype(dtype.0);
        first_failure.and(second_failure)?;
        // A run of no paths finds whatever is wrong with them.
        paths.simulate(0, 0).moments(&Device::cpu()).or_raise()?;
        Ok(Self(paths))
    }

    fn moments(
        &self,
        range: Range,
        device: &Object<'_>,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<Vec<Parts>> {
        let moments = self.run(range, device, progress, |run, device| run.moments(device))?;
        Ok(moments.iter().map(parts).collect())
    }

    /// The results lie on its last axis.
    fn stored(
        &self,
        range: Range,
        device: &Object<'_>,
        progress: Option<Py<PyAny>>,
        traced: bool,
    ) -> PyResult<Tensor> {
        let work = |run: Simulation<'_>, device: &Device| {
            if traced { run.trajectories(device) } else { run.values(device) }
        };
        Ok(Tensor::new(home_of(device)?, self.run(range, device, progress, work)?))
    }
}

impl Paths {
    /// Between launches it takes the GIL, to hear of signals and to report.
    fn run<T: Send>(
        &self,
        [seed, first, count]: Range,
        device: &Object<'_>,
        progress: Option<Py<PyAny>>,
        work: impl FnOnce(Simulation<'_>, &Device) -> rooflight::Result<T> + Send,
    ) -> PyResult<T> {
        let (seed, first, count) =
            (bounded("seed", seed)?, bounded("first", first)?, bounded("count", count)?);
        let py = device.py();
        let device = &home_of(device)?.device(py, DEFAULT_STREAM)?;
        threads::run(py, device, usize::MAX, || {
            let mut raised = Ok(());
            let report = |share: f64| {
                let tell = |progress: &Py<PyAny>| Python::attach(|py| progress.call1(py, (share,)).map(drop));
                raised = threads::check_signals().and_then(|()| progress.iter().try_for_each(tell));
                if raised.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            };
            let outcome = work(self.0.simulate(seed, count).first(first).progress(report), device);
            raised.and_then(|()| outcome.or_raise())
        })?
    }
}
