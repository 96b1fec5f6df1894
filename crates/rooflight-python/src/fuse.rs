//! Runs the trace of a fused function.

use std::ops::ControlFlow;
use std::sync::OnceLock;

use numpy::PyUntypedArrayMethods;
use pyo3::prelude::*;
use rooflight::Fused;

use crate::array::dtype_name;
use crate::call::{Invocation, Object, outputs};
use crate::devices::DEFAULT_STREAM;
use crate::errors::{NeedsGradient, OrRaise, raise};
use crate::moments::{array_parts, parts};
use crate::trace::Trace;
use crate::trace::replay::Replay;
use crate::trace::tape::{Built, Id, Leaf, Node, Tape};
use crate::trace::value::Value;
use crate::{ndarray, threads};

/// For each of `results` an array, or for moments their parts, which along axes come with the shape of x and those axes. `out` is None, or has an entry for each.
#[pyfunction]
pub fn fused<'py>(
    trace: &Bound<'py, Trace>,
    results: Vec<Id>,
    out: Option<&Object<'py>>,
) -> PyResult<Vec<Object<'py>>> {
    let (py, tape) = (trace.py(), trace.get().0.take_tape());
    let error = match run(py, &tape, &results, out) {
        Err(error) if error.is_instance_of::<NeedsGradient>(py) => error,
        outcome => return outcome,
    };
    if results.iter().any(|&id| matches!(tape.nodes[id], Node::Moments(..))) {
        return Err(error);
    }
    let (replay, arrays) = Replay::of(py, tape, results);
    py.import("rooflight._autograd")?.call_method1("fused", (replay, arrays, out))?.extract()
}

#[inline(always)]
fn run<'py>(
    py: Python<'py>,
    tape: &Tape,
    results: &[Id],
    out: Option<&Object<'py>>,
) -> PyResult<Vec<Object<'py>>> {
    let is_moments = |id: Id| matches!(tape.nodes[id], Node::Moments(..));
    let moments_count = results.iter().filter(|&&id| is_moments(id)).count();
    if out.is_some() && moments_count > 0 {
        raise!(PyTypeError, "moments are no array, so a function that gives them takes no out");
    }
    let (outs, needed) = (outputs(out, results.len())?, tape.needed_by(results));
    let (mut call, built) = borrowed(py, tape, &needed, &outs)?;
    if !tape.nodes.iter().all(Node::is_elementwise) {
        // Inputs that broadcast, and draws, are more work than their memory shows.
        call.expect_work(usize::MAX);
    }

    let raised = OnceLock::new();
    let watcher = || match threads::check_signals() {
        Ok(()) => ControlFlow::Continue(()),
        Err(error) => ControlFlow::Break(_ = raised.set(error)),
    };
    let cause = |error| raised.get().map_or(error, |own: &PyErr| own.clone_ref(py));
    let (mut moments, mut made) = (Vec::new(), Default::default());
    for &id in results {
        let Node::Moments(_, axes) = &tape.nodes[id] else { continue };
        let values = Fused::new([built.expr(id)]).watched(&watcher);
        moments.push(match axes {
            None => {
                parts(&call.run(0, |device| values.moments(device)).map_err(cause)?[0]).into_pyobject(py)?
            }
            Some(axes) => {
                let all = call.run(0, |device| values.moments_along(device, axes)).map_err(cause)?;
                let (_, layout) = built.expr(id).result_of(&call.device).or_raise()?;
                (array_parts(py, &all[0]).1, layout.shape(), &axes[..]).into_pyobject(py)?
            }
        });
    }
    if moments_count < results.len() {
        let arrays = results.iter().filter(|&&id| !is_moments(id));
        let pass = Fused::new(arrays.map(|&id| built.expr(id))).watched(&watcher);
        made = call
            .finish(
                |device, report| {
                    pass.results_of(device).map(|all| all.iter().for_each(|own| report(own.0, &own.1)))
                },
                |device, outs| pass.run_into(device, outs.drain(..)),
            )
            .map_err(cause)?;
    }

    let (mut made, mut moments) = (made.into_iter().enumerate(), moments.into_iter());
    let result = |&id: &Id| {
        if let Some(moments) = is_moments(id).then(|| moments.next()).flatten() {
            return Ok(moments.into_any());
        }
        let (number, array) = made.next().expect("the others are arrays");
        // NumPy's operators and reductions give a number in place of an array with no axes.
        let is_number = ndarray::plain(&array).is_some_and(|array| array.ndim() == 0)
            && tape.promotes[id]
            && !matches!(tape.nodes[id], Node::Select(_))
            && call.out_at(number).is_none();
        if is_number { array.get_item(()) } else { Ok(array) }
    };
    results.iter().map(result).collect()
}

/// The shape and the name of the dtype that a stand-in's array would have.
#[pyfunction]
pub fn described(value: &Bound<'_, Value>) -> PyResult<(Vec<usize>, String)> {
    let (py, id) = (value.py(), value.get().id(value.py())?);
    value.get().recording.paused(|tape| {
        let needed = tape.needed_by(&[id]);
        let (call, built) = borrowed(py, tape, &needed, &[])?;
        let (dtype, layout) = built.expr(id).result_of(&call.device).or_raise()?;
        Ok((layout.shape().to_vec(), dtype_name(dtype)))
    })
}

/// The expressions of what is `needed`, whose arrays are borrowed for as long as the call lives.
#[inline(always)]
fn borrowed<'a, 'py>(
    py: Python<'py>,
    tape: &'a Tape,
    needed: &'a [bool],
    outs: &'a [Option<Object<'py>>],
) -> PyResult<(Invocation<'a, 'py>, Built<'a>)> {
    let (mut arrays, mut homes) = (Vec::new(), Vec::new());
    for (node, _) in tape.nodes.iter().zip(needed).filter(|&(_, &needed)| needed) {
        match node {
            Node::Leaf(Leaf::Array(array) | Leaf::List(array)) => arrays.push(Some(array.bind(py))),
            Node::Leaf(Leaf::Fill(_, home)) => homes.extend(*home),
            _ => {}
        }
    }
    let mut call = Invocation::new(py, &arrays, outs)?;
    if let Some(&home) = homes.first().filter(|_| !call.has_arrays()) {
        call = Invocation::on(py, home, DEFAULT_STREAM)?;
    }
    if homes.iter().any(|&home| home != call.home) {
        raise!(PyValueError, "fuse: a draw asks for another device than the expression runs on");
    }
    let built = tape.build(needed, None, |source, _| match source {
        Leaf::Array(array) | Leaf::List(array) => Ok(call.view("an operand", array.bind(py), None)?.into()),
        Leaf::Fill(draws, _) => Ok(draws.clone()),
        _ => raise!(PyValueError, "a simulation's state and draws have no meaning in a fused function"),
    })?;
    Ok((call, built))
}
