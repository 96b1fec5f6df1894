//! Runs the trace of a fused function.

mod pieces;
mod program;

use pyo3::prelude::*;
use rooflight::{Cast, Reduce};

use self::pieces::Pieces;
use self::program::Program;
use crate::array::Array;
use crate::call::{Invocation, Object, outputs};
use crate::devices::DEFAULT_STREAM;
use crate::errors::{OrRaise, raise};
use crate::moments::parts;
use crate::ops::{finish, with};
use crate::trace::Trace;
use crate::trace::tape::{Id, Node, Source};

/// An array, or for moments their parts.
#[pyfunction]
pub fn fused<'py>(trace: &Bound<'py, Trace>, result: Id, out: Option<&Object<'py>>) -> PyResult<Object<'py>> {
    let (py, tape) = (trace.py(), trace.get().take_tape());
    let (needed, ending) = (tape.needed_by(result), &tape.nodes[result]);
    let sources = || tape.sources().filter(|&(id, _)| needed[id]).map(|(_, source)| source);
    let arrays: Vec<_> = sources()
        .filter_map(|source| match source {
            Source::Array(array) | Source::List(array) => Some(Some(array.bind(py))),
            _ => None,
        })
        .collect();
    let fills =
        || sources().filter_map(|source| if let Source::Fill(fill) = source { Some(fill) } else { None });

    let outs = outputs(out, 1)?;
    let mut call = Invocation::new(py, &arrays, &outs)?;
    if let Some(home) = fills().find_map(|fill| fill.home).filter(|_| !call.has_arrays()) {
        call = Invocation::on(py, home, DEFAULT_STREAM)?;
    }
    if fills().filter_map(|fill| fill.home).any(|home| home != call.home()) {
        raise!(PyValueError, "fuse: a draw asks for another device than the expression runs on");
    }
    let mut views = Vec::with_capacity(arrays.len());
    for array in arrays.iter().flatten() {
        views.push(call.view("an operand", array, None)?);
    }
    let root = if let Node::Reduce(_, x) | Node::Moments(x) = *ending { x } else { result };
    let program = Program { tape: &tape, needed: &needed, root, views };
    let values = program.expr(&[])?;

    if !ending.is_reduction() {
        call.allow_in_place();
        return finish!(call, values);
    }
    let (dtype, layout) = values.result_of(call.device()).or_raise()?;
    // Inputs that broadcast, and draws, are more work than their memory shows.
    call.expect_work(layout.len());
    let pieces = fills().next().and_then(|_| Pieces::of(py, &call, &program, layout.shape()));
    let Node::Reduce(reduction, _) = ending else {
        if out.is_some() {
            raise!(PyTypeError, "moments are no array, so they take no out");
        }
        let moments = match pieces {
            Some(pieces) => pieces.moments()?,
            None => call.run(0, |device| values.moments(device))?,
        };
        return Ok(parts(&moments).into_pyobject(py)?.into_any());
    };
    let reduced = values.reduce(reduction.op.clone());
    let Some(pieces) = pieces else { return finish!(call, reduced) };

    // All that can be wrong is found before the long wait.
    let asked = call.out().map(|out| out.dtype).filter(|_| !reduction.names_dtype);
    let op = with(reduction.op.clone(), asked, Reduce::dtype);
    let (result, layout) = values.reduce(op).result_of(call.device()).or_raise()?;
    let fits =
        |out: &Array| (out.home, out.dtype, out.layout.shape()) == (call.home(), result, layout.shape());
    if !call.out().is_none_or(fits) {
        // The op refuses it at once, in its own words.
        return finish!(call, reduced);
    }
    let mut whole = pieces.reduce(reduction, dtype, result)?;
    whole.reshape(layout.shape()).or_raise()?;
    finish!(call, Cast::to(result), &whole)
}
