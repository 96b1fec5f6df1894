//! The tape of a function that is running, which its trace and its stand-ins share.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use numpy::PyUntypedArray;
use pyo3::prelude::*;
use pyo3::{PyTypeInfo, intern};

use super::tape::{Id, Leaf, Node, Tape};
use super::watch::Watch;
use crate::call::{Object, is_array, is_list};
use crate::errors::raise;
use crate::ndarray;
use crate::number::number_of;
use crate::torch::Torch;

#[derive(Clone)]
pub struct Recording(Arc<Shared>);

struct Shared {
    is_simulation: bool,
    /// PyTorch, if its gradients were on when the function was called.
    autograd: Option<&'static Torch>,
    /// No Python code runs while this is locked.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    tape: Tape,
    watches: Vec<Watch>,
    has_ended: bool,
}

impl Recording {
    pub fn new(py: Python<'_>, is_simulation: bool) -> PyResult<Self> {
        let autograd = match Torch::imported(py)? {
            Some(torch) if !is_simulation && torch.is_grad_enabled(py)? => Some(torch),
            _ => None,
        };
        Ok(Self(Arc::new(Shared { is_simulation, autograd, state: Mutex::default() })))
    }

    /// Whether the function itself has turned gradients off.
    pub fn is_without_gradients(&self) -> PyResult<bool> {
        self.0.autograd.map_or(Ok(false), |torch| Python::attach(|py| Ok(!torch.is_grad_enabled(py)?)))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub fn is_simulation(&self) -> bool {
        self.0.is_simulation
    }

    /// Whether anything but the trace has it.
    pub fn has_stand_ins(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    /// Lets the arrays change again. Nothing can be recorded afterwards.
    pub fn end(&self) -> Vec<Watch> {
        let mut state = self.state();
        state.has_ended = true;
        std::mem::take(&mut state.watches)
    }

    pub fn take_tape(&self) -> Tape {
        std::mem::take(&mut self.state().tape)
    }

    /// Shows `read` the tape so far. It may run Python code, and nothing can be recorded meanwhile.
    pub fn paused<T>(&self, read: impl FnOnce(&Tape) -> PyResult<T>) -> PyResult<T> {
        let paused = std::mem::replace(&mut *self.open()?, State { has_ended: true, ..State::default() });
        let result = read(&paused.tape);
        *self.state() = paused;
        result
    }

    fn open(&self) -> PyResult<MutexGuard<'_, State>> {
        let state = self.state();
        if state.has_ended { Err(stray()) } else { Ok(state) }
    }

    pub fn push(&self, node: Node, promotes: bool) -> PyResult<Id> {
        self.open()?.tape.push(node, promotes)
    }

    pub fn is_moments(&self, id: Id) -> bool {
        matches!(self.state().tape.nodes.get(id), Some(Node::Moments(..)))
    }

    /// An array of the kind that a node would be, unless that is NumPy's.
    pub fn leader<'py>(&self, py: Python<'py>, id: Id) -> Option<Object<'py>> {
        let state = Some(self.state()).filter(|state| !state.has_ended)?;
        let needed = state.tape.needed_by(&[id]);
        let mut arrays = state.tape.arrays().filter(|&(id, _)| needed[id]).map(|(_, array)| array.bind(py));
        arrays.find(|array| array.cast::<PyUntypedArray>().is_err()).cloned()
    }

    /// The node of a number, an array, or anything else that NumPy makes an array of.
    pub fn constant(&self, object: &Object<'_>) -> PyResult<Id> {
        if let Some(number) = number_of(object)? {
            let typed = !number.is_float() && ndarray::is_scalar(object)?;
            let dtype = if typed { ndarray::dtype_of(object.getattr("dtype")?.cast()?)? } else { None };
            return self.push(Node::Number(number, dtype), false);
        }
        if is_array(object)? {
            return self.array(object, false);
        }
        let copy = ndarray::convert(object, None)?.unbind();
        self.push(Node::Leaf(if is_list(object) { Leaf::List(copy) } else { Leaf::Array(copy) }), false)
    }

    pub fn array(&self, array: &Object<'_>, is_argument: bool) -> PyResult<Id> {
        if let Some((id, _)) = self.open()?.tape.arrays().find(|(_, known)| known.is(array)) {
            return Ok(id);
        }
        check_operators(array)?;
        let mut watches = Vec::new();
        let read = Watch::start(array, is_argument, &mut watches)?;
        let mut state = self.open()?;
        state.watches.append(&mut watches);
        state.tape.push(Node::Leaf(Leaf::Array(read.unbind())), false)
    }

    /// Watches a view of an argument along with it. The function may reach the argument by another name.
    pub fn watch_view(&self, argument: &Object<'_>, view: &Object<'_>) -> PyResult<()> {
        let mut watches = Vec::new();
        Watch::start(argument, true, &mut watches)?;
        let mut state = self.open()?;
        state.watches.append(&mut watches);
        let inherited = state.watches.iter().find_map(|watch| watch.inherited(argument, view));
        state.watches.extend(inherited);
        Ok(())
    }
}

/// Matrices, masked arrays and arrays with units mean something else by their operators.
fn check_operators(array: &Object<'_>) -> PyResult<()> {
    if ndarray::plain(array).is_none() && array.is_instance_of::<PyUntypedArray>() {
        let (py, class) = (array.py(), array.get_type());
        for name in [intern!(py, "__mul__"), intern!(py, "__array_ufunc__")] {
            if !class.getattr(name)?.is(PyUntypedArray::type_object(py).getattr(name)?) {
                raise!(PyTypeError, "a {} has arithmetic of its own, which cannot be fused", class.name()?);
            }
        }
    }
    Ok(())
}

pub fn stray() -> PyErr {
    pyo3::exceptions::PyValueError::new_err("a traced value is used outside the function that was given it")
}
