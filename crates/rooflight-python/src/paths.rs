//! Simulations.

use std::cell::RefCell;
use std::ops::ControlFlow;

use numpy::PyArray1;
use pyo3::prelude::*;
use pyo3::types::PyFloat;
use rooflight::{DType, Device, Draw, Expr, Histogram, Simulation};

use crate::arguments::{DTypeArgument, bounded};
use crate::call::{Invocation, Object};
use crate::devices::{DEFAULT_STREAM, Home};
use crate::errors::{OrRaise, raise};
use crate::moments::{ArrayParts, CovarianceParts, Parts, array_parts, covariance_parts, parts};
use crate::tensor::Tensor;
use crate::tensor_methods::asarray;
use crate::trace::Trace;
use crate::trace::tape::{Distributed, Id, Leaf, Node};
use crate::{ndarray, threads};

/// The trace of a function, and the places of what it gave.
type Body<'py> = (Bound<'py, Trace>, Vec<Id>);
/// The seed, the first path, the number of paths and, for Sobol points, the replicates.
type Range = (i128, i128, i128, Option<i128>);

/// What `rooflight.Paths` has traced.
#[pyclass(frozen)]
pub struct Paths {
    paths: rooflight::Paths,
    arrays: Arrays,
}

/// The owners of the memory that a simulation reads.
#[derive(Default)]
struct Arrays {
    owners: Vec<Py<PyAny>>,
    /// Where they are, unless all are on the host.
    away: Option<Home>,
}

impl Arrays {
    /// It is valid while this lives.
    fn read(&mut self, array: &Object<'_>) -> PyResult<Expr<'static>> {
        let dtype = ndarray::plain(array).map(|own| ndarray::usable_dtype("a table", own)).transpose()?;
        // A copy puts another library's array in the order of the stream that the run takes.
        let owner = if dtype.flatten().is_some() { array.clone() } else { asarray(array, None)?.into_any() };
        let mut call = Invocation::new(array.py(), &[Some(&owner)], &[])?;
        let view = call.view("a table", &owner, None)?;
        self.away = self.away.or(Some(call.home).filter(|&home| home != Home::Cpu));
        self.owners.push(owner.clone().unbind());
        Ok(view.into())
    }
}

/// `None` is the CPU, as it is for a random fill.
fn home_of(device: &Object<'_>) -> PyResult<Home> {
    if device.is_none() { Ok(Home::Cpu) } else { Home::named(device) }
}

fn part(
    (trace, results): &Body<'_>,
    dtype: DType,
    arrays: &RefCell<Arrays>,
    state: &[Expr<'static>],
    mut draw: Option<&mut Draw>,
) -> PyResult<Vec<Expr<'static>>> {
    let tape = trace.get().0.take_tape();
    if tape.nodes.iter().any(|node| matches!(node, Node::Moments(..) | Node::Gradients(_))) {
        raise!(PyTypeError, "a simulation's functions see one path at a time, so they cannot reduce");
    }
    // A draw that goes unused still takes its element of the stream. The casts change nothing, but make the dtype known.
    let (needed, mut mixed) = (vec![true; tape.nodes.len()], Vec::new());
    let built = tape.build(&needed, Some(dtype), |source, built| {
        Ok(match (source, &mut draw) {
            (Leaf::State(number), _) => state[*number].cast(dtype),
            (Leaf::Normal, Some(draw)) => draw.normal().cast(dtype),
            (Leaf::Uniform, Some(draw)) => draw.uniform().cast(dtype),
            (&Leaf::Distributed(own), Some(draw)) => match own {
                Distributed::Exponential => draw.exponential().cast(dtype),
                Distributed::Gamma(alpha) => draw.gamma(built.expr(alpha)).cast(dtype),
                Distributed::Poisson(rate) => draw.poisson(built.expr(rate)).cast(dtype),
                Distributed::Stable(alpha, beta) => draw.stable(alpha, beta).cast(dtype),
                Distributed::Integers(low, high) => draw.integers(low, high),
            },
            (Leaf::Index, Some(draw)) => draw.step().cast(dtype),
            (Leaf::Factor(rows), Some(draw)) => {
                mixed = draw.normals(rows);
                0.into()
            }
            (Leaf::Mixed(number), _) => mixed[*number].cast(dtype),
            (Leaf::Array(array) | Leaf::List(array), _) => {
                let table = arrays.borrow_mut().read(array.bind(trace.py()))?;
                if table.dtype().is_some_and(DType::is_float) { table.cast(dtype) } else { table }
            }
            _ => {
                raise!(PyTypeError, "a simulation takes only numbers, tables and what it is given, not fills")
            }
        })
    })?;
    Ok(results.iter().map(|&id| built.expr(id).clone()).collect())
}

#[pymethods]
impl Paths {
    /// `init` has floats and arrays.
    #[new]
    fn new(
        init: Vec<Object<'_>>,
        steps: i128,
        step: Body<'_>,
        results: Body<'_>,
        dtype: DTypeArgument,
    ) -> PyResult<Self> {
        let (mut first_failure, mut second_failure, arrays) = (Ok(()), Ok(()), RefCell::<Arrays>::default());
        let noting = |failure: &mut PyResult<()>, values: PyResult<_>| {
            values.map_err(|error| *failure = Err(error)).unwrap_or_default()
        };
        let start = |value: &Object<'_>| match value.cast::<PyFloat>() {
            Ok(number) => Ok(number.value().into()),
            Err(_) => arrays.borrow_mut().read(value),
        };
        let paths = rooflight::Paths::new::<Vec<_>, Vec<_>>(
            init.iter().map(start).collect::<PyResult<Vec<_>>>()?,
            bounded("steps", steps)?,
            |state, draw| noting(&mut first_failure, part(&step, dtype.0, &arrays, state, Some(draw))),
            |state| noting(&mut second_failure, part(&results, dtype.0, &arrays, state, None)),
        );
        first_failure.and(second_failure)?;
        Ok(Self { paths: paths.dtype(dtype.0), arrays: arrays.into_inner() })
    }

    /// A run of no paths finds whatever is wrong with them.
    fn check(&self, py: Python<'_>) -> PyResult<()> {
        let device = self.arrays.away.unwrap_or(Home::Cpu).device(py, DEFAULT_STREAM)?;
        match threads::run(py, &device, usize::MAX, || self.paths.simulate(0, 0).moments(&device))? {
            // As for all else that a traced function cannot do.
            Err(error) if error.to_string().contains("a simulation takes only") => {
                raise!(PyTypeError, "{error}")
            }
            outcome => outcome.map(drop).or_raise(),
        }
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

    /// In the order time, result.
    fn trajectory_moments<'py>(
        &self,
        range: Range,
        device: &Object<'py>,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<ArrayParts<'py>> {
        let moments = self.run(range, device, progress, |run, device| run.trajectory_moments(device))?;
        Ok(array_parts(device.py(), &moments.concat()))
    }

    fn covariance(
        &self,
        range: Range,
        device: &Object<'_>,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<CovarianceParts> {
        Ok(covariance_parts(&self.run(range, device, progress, |run, device| run.covariance(device))?))
    }

    /// `ends` has one pair for all the results, or one for each.
    fn histograms<'py>(
        &self,
        range: Range,
        device: &Object<'py>,
        progress: Option<Py<PyAny>>,
        bins: i128,
        ends: Vec<[f64; 2]>,
    ) -> PyResult<Vec<Bound<'py, PyArray1<i64>>>> {
        let bins = bounded("bins", bins)?;
        let each: Vec<_> = ends.into_iter().map(|[low, high]| Histogram::new(bins, low, high)).collect();
        let all = self.run(range, device, progress, |run, device| run.histograms(device, &each))?;
        Ok(all.into_iter().map(|counts| PyArray1::from_vec(device.py(), counts)).collect())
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
        (seed, first, count, replicates): Range,
        device: &Object<'_>,
        progress: Option<Py<PyAny>>,
        work: impl FnOnce(Simulation<'_>, &Device) -> rooflight::Result<T> + Send,
    ) -> PyResult<T> {
        let (seed, first, count) =
            (bounded("seed", seed)?, bounded("first", first)?, bounded("count", count)?);
        let replicates = replicates.map(|own| bounded("replicates", own)).transpose()?;
        let py = device.py();
        let device = &home_of(device)?.device(py, DEFAULT_STREAM)?;
        threads::run(py, device, usize::MAX, || {
            let mut raised = Ok(());
            let report = |share: f64| {
                let tell = |progress: &Py<PyAny>| Python::attach(|py| progress.call1(py, (share,)).map(drop));
                raised = threads::check_signals().and_then(|()| progress.iter().try_for_each(tell));
                if raised.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            };
            let run = self.paths.simulate(seed, count).first(first).progress(report);
            let outcome = work(replicates.into_iter().fold(run, Simulation::sobol), device);
            raised.and_then(|()| outcome.or_raise())
        })?
    }
}
