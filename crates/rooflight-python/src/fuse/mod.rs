//! Runs the trace of a fused function.

mod inputs;
mod pieces;

use numpy::PyUntypedArrayMethods;
use pyo3::prelude::*;
use rooflight::{DType, Fused};

use self::inputs::Inputs;
use self::pieces::Pieces;
use crate::array::dtype_name;
use crate::call::{Invocation, Object, outputs};
use crate::errors::{OrRaise, raise};
use crate::moments::parts;
use crate::ndarray;
use crate::trace::Trace;
use crate::trace::tape::{Id, Node, Source};
use crate::trace::value::Value;

/// For each of `results` an array, or for moments their parts. `out` is None, or has an entry for each.
#[pyfunction]
pub fn fused<'py>(
    trace: &Bound<'py, Trace>,
    results: Vec<Id>,
    out: Option<&Object<'py>>,
) -> PyResult<Vec<Object<'py>>> {
    let (py, tape) = (trace.py(), trace.get().take_tape());
    let values_of_moments = |id: Id| if let Node::Moments(x) = tape.nodes[id] { Some(x) } else { None };
    let arrays = || results.iter().copied().filter(|&id| values_of_moments(id).is_none());
    if out.is_some() && arrays().count() < results.len() {
        raise!(PyTypeError, "moments are no array, so a function that gives them takes no out");
    }
    let (outs, mut needed) = (outputs(out, results.len())?, tape.needed_by(&results, |_, _| true));
    let (mut call, mut inputs) = Inputs::borrow(py, &tape, &needed, &outs)?;
    let has_draws = tape.sources().any(|(id, source)| needed[id] && matches!(source, Source::Fill(_)));
    if !tape.nodes.iter().all(Node::is_elementwise) {
        // Inputs that broadcast, and draws, are more work than their memory shows.
        call.expect_work(usize::MAX);
        if has_draws {
            store_long_reductions(py, &call, &mut inputs, &results)?;
            needed = inputs.needed_by(&results);
        }
    }

    let mut moments = Vec::new();
    for x in results.iter().filter_map(|&id| values_of_moments(id)) {
        let values = inputs.expr(x)?;
        moments.push(match has_draws.then(|| Pieces::of(py, &call, &mut inputs, x)).transpose()?.flatten() {
            Some(pieces) => pieces.moments()?,
            None => call.run(0, |device| values.moments(device))?,
        });
    }
    let mut made = None;
    if moments.len() < results.len() {
        let built = inputs.build(&needed, |_| &[])?;
        let pass = Fused::new(arrays().map(|id| built.expr(id).clone()));
        made = Some(
            call.finish_all(|device| pass.results_of(device), |device, outs| pass.run_into(device, outs))?,
        );
    }

    let (mut made, mut moments) = ((0..).zip(made.iter().flatten()), moments.iter());
    let result = |&id: &Id| {
        if let Some(moments) = values_of_moments(id).and_then(|_| moments.next()) {
            return Ok(parts(moments).into_pyobject(py)?.into_any());
        }
        let (number, array) = made.next().expect("the others are arrays");
        // NumPy's operators and reductions give a number in place of an array with no axes.
        let is_number = ndarray::plain(array).is_some_and(|array| array.ndim() == 0)
            && tape.promotes[id]
            && !matches!(tape.nodes[id], Node::Select(_))
            && call.out_at(number).is_none();
        if is_number { array.get_item(()) } else { Ok(array.clone()) }
    };
    results.iter().map(result).collect()
}

/// Runs each long reduction of draws in pieces, so that what is left to run is short.
fn store_long_reductions<'py>(
    py: Python<'py>,
    call: &Invocation<'_, 'py>,
    inputs: &mut Inputs<'_>,
    results: &[Id],
) -> PyResult<()> {
    let (tape, needed) = (inputs.tape, inputs.needed_by(results));
    // The dtype and layout of a node. A last reduction takes the dtype of its output.
    let describe = |inputs: &Inputs<'_>, id: Id| {
        let out = results.iter().position(|&result| result == id).and_then(|number| call.out_at(number));
        let values = match (&tape.nodes[id], out) {
            (Node::Reduce(own, x), Some(out)) if !own.names_dtype && tape.is_final(id, &needed) => {
                inputs.expr(*x)?.reduce(own.op.clone().dtype(out.dtype))
            }
            _ => inputs.expr(id)?,
        };
        values.result_of(call.device()).or_raise()
    };
    // All that can be wrong is found before the long wait. The pass itself refuses a wrong output, in its own words.
    for (number, &id) in results.iter().enumerate() {
        let (dtype, layout) = describe(inputs, id)?;
        let wanted: (_, DType, _) = (call.home(), dtype, layout.shape());
        if call.out_at(number).is_some_and(|out| (out.home, out.dtype, out.layout.shape()) != wanted) {
            return Ok(());
        }
    }
    for (id, node) in tape.nodes.iter().enumerate().filter(|&(id, _)| needed[id]) {
        let Node::Reduce(reduction, x) = node else { continue };
        let (dtype, layout) = describe(inputs, id)?;
        let Some(pieces) = Pieces::of(py, call, inputs, *x)? else { continue };
        let mut whole = pieces.reduce(reduction, dtype)?;
        whole.reshape(layout.shape()).or_raise()?;
        inputs.store(id, whole)?;
    }
    Ok(())
}

/// The shape and the name of the dtype that a stand-in's array would have.
#[pyfunction]
pub fn described(value: &Bound<'_, Value>) -> PyResult<(Vec<usize>, String)> {
    let (py, id) = (value.py(), value.get().id(value.py())?);
    value.get().recording.paused(|tape| {
        let (call, inputs) = Inputs::borrow(py, tape, &tape.needed_by(&[id], |_, _| true), &[])?;
        let (dtype, layout) = inputs.expr(id)?.result_of(call.device()).or_raise()?;
        Ok((layout.shape().to_vec(), dtype_name(dtype)))
    })
}
