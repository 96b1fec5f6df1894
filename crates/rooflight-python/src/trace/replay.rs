//! A finished trace that can be recorded again on other arrays, as a backward pass must.

use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::current;
use super::recording::stray;
use super::tape::{Id, Leaf, Node, Tape};
use super::value::Value;
use crate::call::Object;

/// A function of stand-ins that does what a fused function did. It holds none of that call's arrays.
#[pyclass(frozen, module = "rooflight._core")]
pub struct Replay {
    /// In order, each with whether it promotes. None stands for the next argument.
    nodes: Vec<(Id, Option<Node>, bool)>,
    results: Vec<Id>,
    length: usize,
}

impl Replay {
    /// With the arrays that were its arguments.
    pub fn of<'py>(py: Python<'py>, tape: Tape, results: Vec<Id>) -> (Self, Vec<Object<'py>>) {
        let (needed, length, mut arrays) = (tape.needed_by(&results), tape.nodes.len(), Vec::new());
        let steps = tape.nodes.into_iter().zip(tape.promotes).enumerate().filter(|&(id, _)| needed[id]);
        let kept = |(id, (node, promotes))| match node {
            Node::Leaf(Leaf::Array(array)) => {
                arrays.push(array.into_bound(py));
                (id, None, promotes)
            }
            node => (id, Some(node), promotes),
        };
        (Self { nodes: steps.map(kept).collect(), results, length }, arrays)
    }
}

#[pymethods]
impl Replay {
    #[pyo3(signature = (*stand_ins))]
    fn __call__(&self, stand_ins: &Bound<'_, PyTuple>) -> PyResult<Vec<Value>> {
        let (py, mut places, mut arguments) = (stand_ins.py(), vec![0; self.length], 0..);
        let trace = current(py).ok_or_else(stray)?;
        let recording = &trace.get().0;
        for (id, node, promotes) in &self.nodes {
            places[*id] = match node {
                Some(node) => recording.push(node.moved(py, |id| places[id]), *promotes)?,
                None => {
                    Value::place(recording, &stand_ins.get_item(arguments.next().expect("it has no end"))?)?
                }
            };
        }
        self.results.iter().map(|&id| Value::computed(recording, Node::Copy(places[id]), false)).collect()
    }
}
