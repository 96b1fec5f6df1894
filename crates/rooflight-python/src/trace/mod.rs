//! Records what a function does with its arrays, for `fuse` and `Paths`.
//!
//! The function runs at every call. Only what depends on an array or a draw is recorded, and the rest is Python's.

pub mod ops;
pub mod recording;
pub mod replay;
pub mod tape;
pub mod value;
mod watch;

use std::cell::RefCell;

use pyo3::exceptions::PyTypeError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFloat, PyInt, PyTuple};
use rooflight::{Binary, Unary};

use self::recording::{Recording, stray};
use self::tape::{Distributed, Id, Leaf, Node};
use self::value::Value;
use crate::arguments::bounded;
use crate::call::Object;

/// `**` multiplies up to this power. Beyond it the roundings would add up to more than those of `pow`.
const MULTIPLIED_POWER: u32 = 16;

thread_local! {
    static CURRENT: RefCell<Option<Py<Trace>>> = const { RefCell::new(None) };
}

/// The trace of this thread, while it is inside a fused function or a simulation's.
#[pyfunction(name = "current_trace")]
pub fn current(py: Python<'_>) -> Option<Bound<'_, Trace>> {
    CURRENT.with_borrow(|trace| trace.as_ref().map(|trace| trace.bind(py).clone()))
}

/// Records an operator or another library's function, by the name of rooflight's. "copy" and "detach" change no value.
#[pyfunction]
#[pyo3(signature = (name, *operands))]
pub fn operate(name: &str, operands: &Bound<'_, PyTuple>) -> PyResult<Value> {
    let trace = current(operands.py()).ok_or_else(stray)?;
    let place = |number| trace.get().place(&operands.get_item(number)?);
    let unknown = || PyTypeError::new_err(format!("{name} cannot be traced; use the ops of rooflight"));
    let node = match (name, operands.len()) {
        ("copy", 1) => Node::Copy(place(0)?),
        ("detach", 1) => Node::Detach(place(0)?),
        ("at_least", 2) => Node::Binary(Binary::at_least(), [place(0)?, place(1)?]),
        ("at_most", 2) => Node::Binary(Binary::at_most(), [place(0)?, place(1)?]),
        ("where", 3) => Node::Select([place(0)?, place(1)?, place(2)?]),
        (_, 1) => Node::Unary(Unary::named(name).ok_or_else(unknown)?, place(0)?),
        (_, 2) => match small_integer(&operands.get_item(1)?).filter(|_| name == "pow") {
            Some(n) => Node::Powi(n, place(0)?),
            None => Node::Binary(Binary::named(name).ok_or_else(unknown)?, [place(0)?, place(1)?]),
        },
        _ => return Err(unknown()),
    };
    Value::computed(&trace.get().0, node, true)
}

/// Records the gradients of `results` with respect to `inputs`. One that no result reads has None.
#[pyfunction]
pub fn gradients(
    py: Python<'_>,
    results: Vec<Object<'_>>,
    upstreams: Vec<Object<'_>>,
    inputs: Vec<Object<'_>>,
) -> PyResult<Vec<Option<Value>>> {
    let trace = current(py).ok_or_else(stray)?;
    let places =
        |all: Vec<Object<'_>>| all.iter().map(|own| trace.get().place(own)).collect::<PyResult<Vec<_>>>();
    let (results, upstreams, all) = (places(results)?, places(upstreams)?, places(inputs)?);
    let recording = &trace.get().0;
    let is_read = recording.paused(|tape| Ok(tape.needed_by(&results)))?;
    let inputs: Vec<_> = all.iter().copied().filter(|&id| is_read[id]).collect();
    let (node, mut numbers) = (Node::Gradients(Box::new([results, upstreams, inputs])), 0..);
    let together = recording.push(node, false)?;
    let gradient = |&id: &Id| {
        let number = is_read[id].then(|| numbers.next()).flatten();
        number.map(|number| Value::computed(recording, Node::Gradient(together, number), false)).transpose()
    };
    all.iter().map(gradient).collect()
}

fn small_integer(object: &Object<'_>) -> Option<i32> {
    let whole = object.is_exact_instance_of::<PyInt>().then(|| object.extract::<i32>().ok())?;
    whole.filter(|n| n.unsigned_abs() <= MULTIPLIED_POWER)
}

/// What a function has done so far, while it is traced.
#[pyclass(frozen, module = "rooflight._core")]
pub struct Trace(pub Recording);

#[pymethods]
impl Trace {
    #[new]
    fn new(py: Python<'_>, is_simulation: bool) -> PyResult<Self> {
        Recording::new(py, is_simulation).map(Self)
    }

    /// Calls `function` with this as the thread's trace.
    fn run<'py>(
        slf: Py<Self>,
        function: &Object<'py>,
        arguments: &Bound<'py, PyTuple>,
        named: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Object<'py>> {
        let outer = CURRENT.replace(Some(slf));
        let result = function.call(arguments, named);
        drop(CURRENT.replace(outer));
        result
    }

    /// A stand-in if the argument is an array, and else the argument.
    fn stand_in<'py>(&self, argument: Object<'py>) -> PyResult<Object<'py>> {
        // Its class is asked, since an object such as a configuration may answer to any name.
        if !argument.get_type().hasattr(intern!(argument.py(), "__dlpack__"))? {
            return Ok(argument);
        }
        Ok(Bound::new(argument.py(), Value::argument(&self.0, argument.unbind()))?.into_any())
    }

    /// The arguments with their stand-ins, if they are all floats, integers and distinct arrays, as they usually are.
    fn stand_ins<'py>(&self, arguments: &Bound<'py, PyTuple>) -> PyResult<Option<Bound<'py, PyTuple>>> {
        let mut replaced = Vec::with_capacity(arguments.len());
        for (number, argument) in arguments.iter().enumerate() {
            if argument.is_exact_instance_of::<PyFloat>() || argument.is_exact_instance_of::<PyInt>() {
                replaced.push(argument);
                continue;
            }
            let own = self.stand_in(argument.clone())?;
            if own.is(&argument) || arguments.iter().take(number).any(|earlier| earlier.is(&argument)) {
                return Ok(None);
            }
            replaced.push(own);
        }
        PyTuple::new(arguments.py(), replaced).map(Some)
    }

    /// The place on the tape of a stand-in, a number, an array or a list.
    fn place(&self, operand: &Object<'_>) -> PyResult<Id> {
        Value::place(&self.0, operand)
    }

    fn has_stand_ins(&self) -> bool {
        self.0.has_stand_ins()
    }

    /// Stops recording. It fails if an array that an op reads has changed since.
    fn end(&self, py: Python<'_>) -> PyResult<()> {
        self.0.end().iter().try_for_each(|watch| watch.check(py))
    }

    /// What a simulation gives its functions: a draw, the step's index, or else this value of its state.
    #[pyo3(signature = (name, number = 0))]
    fn simulated(&self, name: &str, number: usize) -> PyResult<Value> {
        let source = match name {
            "normal" => Leaf::Normal,
            "uniform" => Leaf::Uniform,
            "step" => Leaf::Index,
            _ => Leaf::State(number),
        };
        Value::computed(&self.0, Node::Leaf(source), false)
    }

    /// A simulation's draw of the distribution of this name.
    #[pyo3(signature = (name, *parameters))]
    fn distributed(&self, name: &str, parameters: &Bound<'_, PyTuple>) -> PyResult<Value> {
        let only = || self.place(&parameters.get_item(0)?);
        let own = match name {
            "gamma" => Distributed::Gamma(only()?),
            "poisson" => Distributed::Poisson(only()?),
            "stable" => parameters.extract().map(|(alpha, beta)| Distributed::Stable(alpha, beta))?,
            "integers" => {
                let (low, high) = parameters.extract()?;
                Distributed::Integers(bounded("low", low)?, bounded("high", high)?)
            }
            _ => Distributed::Exponential,
        };
        Value::computed(&self.0, Node::Leaf(Leaf::Distributed(own)), false)
    }

    /// A matrix with these rows times a vector of normals.
    fn mixed_normals(&self, rows: Vec<Vec<f64>>) -> PyResult<Vec<Value>> {
        let numbers = 0..rows.len();
        self.0.push(Node::Leaf(Leaf::Factor(rows)), false)?;
        numbers.map(|number| Value::computed(&self.0, Node::Leaf(Leaf::Mixed(number)), false)).collect()
    }

    fn moments(&self, x: &Object<'_>, axes: Option<Vec<isize>>) -> PyResult<Value> {
        Value::computed(&self.0, Node::Moments(self.place(x)?, axes.map(Vec::into)), false)
    }
}
