//! What a traced function gets in place of an array. `python/rooflight/_values.py` gives it the ways of one.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use numpy::PyUntypedArray;
use pyo3::PyTypeInfo;
use pyo3::prelude::*;
use pyo3::types::PyType;

use super::recording::{Recording, stray};
use super::tape::{Id, Node, OpResult};
use crate::call::Object;
use crate::errors::raise;
use crate::index::Selection;
use crate::tensor::Tensor;

#[pyclass(frozen, module = "rooflight._core")]
pub struct Value {
    pub recording: Recording,
    origin: Basis,
}

enum Basis {
    /// It joins the tape when it is first used.
    Argument(Py<PyAny>),
    /// With whether an array would have been updated in place since, which its views share.
    Computed(Id, Arc<AtomicBool>),
}

impl Value {
    pub(super) fn argument(recording: &Recording, array: Py<PyAny>) -> Self {
        Self { recording: recording.clone(), origin: Basis::Argument(array) }
    }

    pub(super) fn computed(recording: &Recording, node: Node, promotes: bool) -> PyResult<Self> {
        let is_detached = !matches!(node, Node::Moments(..)) && recording.is_without_gradients()?;
        let id = recording.push(node, promotes)?;
        let id = if is_detached { recording.push(Node::Detach(id), promotes)? } else { id };
        let origin = Basis::Computed(id, Arc::default());
        Ok(Self { recording: recording.clone(), origin })
    }

    /// The node of a stand-in, or of any other operand.
    pub(super) fn place(recording: &Recording, object: &Object<'_>) -> PyResult<Id> {
        match object.cast_exact::<Self>().map(Bound::get) {
            Ok(value) if value.recording.is(recording) => value.id(object.py()),
            Ok(_) => Err(stray()),
            Err(_) => recording.constant(object),
        }
    }

    pub fn id(&self, py: Python<'_>) -> PyResult<Id> {
        match &self.origin {
            Basis::Argument(array) => self.recording.array(array.bind(py), true),
            Basis::Computed(_, is_stale) if is_stale.load(Ordering::Relaxed) => raise!(
                PyTypeError,
                "a traced value was updated in place under another name; write y = y + z, not y += z"
            ),
            Basis::Computed(id, _) => Ok(*id),
        }
    }
}

#[pymethods]
impl Value {
    /// The array that it stands for, if it is an argument or a view of one.
    #[getter]
    fn _array<'py>(&self, py: Python<'py>) -> Option<&Object<'py>> {
        if let Basis::Argument(array) = &self.origin { Some(array.bind(py)) } else { None }
    }

    /// An array of its kind. A computed value of NumPy's kind has none.
    #[getter]
    fn _like<'py>(&self, py: Python<'py>) -> PyResult<Option<Object<'py>>> {
        match self.origin {
            Basis::Argument(_) => Ok(self._array(py).cloned()),
            Basis::Computed(id, _) if self.recording.is_moments(id) => {
                raise!(PyTypeError, "moments must be the last op of a fused function")
            }
            Basis::Computed(id, _) => Ok(self.recording.leader(py, id)),
        }
    }

    #[getter]
    fn _is_simulated(&self) -> bool {
        self.recording.is_simulation()
    }

    /// The stand-in for a view of its array.
    fn _viewed(&self, view: Object<'_>) -> PyResult<Self> {
        self._array(view.py()).map_or(Ok(()), |array| self.recording.watch_view(array, &view))?;
        Ok(Self::argument(&self.recording, view.unbind()))
    }

    /// What a basic index keeps of a computed value, which has this shape.
    fn _picked(&self, index: &Object<'_>, shape: Vec<usize>) -> PyResult<Self> {
        let (selection, operands) = (Selection::of(index, &shape)?, vec![Some(self.id(index.py())?)]);
        // Without an ellipsis NumPy gives a number for a single element, as its operators do.
        let promotes = !selection.has_ellipsis;
        let build =
            Arc::new(move |x: &[Option<_>]| x.iter().flatten().map(|x| selection.of_expr(x)).collect());
        let node = Node::Other(Box::new(OpResult { build, result: 0, operands }));
        let mut part = Self::computed(&self.recording, node, promotes)?;
        if let (Basis::Computed(_, own), Basis::Computed(_, whole)) = (&mut part.origin, &self.origin) {
            own.clone_from(whole);
        }
        Ok(part)
    }

    /// Notes that `+=` or its kind has replaced a computed value. A simulation's are numbers, which stay as they were.
    fn _outdate(&self) {
        if let Basis::Computed(_, is_stale) = &self.origin {
            is_stale.store(!self.recording.is_simulation(), Ordering::Relaxed);
        }
    }

    /// `isinstance` asks for this. Other libraries' native code does too, and would then read it as their own struct.
    #[getter(__class__)]
    fn claimed_class<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyType>> {
        if self.recording.is_simulation() {
            return Ok(Self::type_object(py));
        }
        let class = self._like(py)?.map_or_else(|| PyUntypedArray::type_object(py), |array| array.get_type());
        if class.is_subclass_of::<PyUntypedArray>()? || class.is_subclass_of::<Tensor>()? {
            return Ok(class);
        }
        // `torch.where` asks while it looks for its overload, and must be told the truth.
        let names = py.import("sys")?.call_method0("_getframe")?.getattr("f_code")?.getattr("co_names")?;
        if names.contains("__class__")? || names.contains("isinstance")? || names.contains(class.name()?)? {
            raise!(
                PyTypeError,
                "isinstance cannot be asked of a traced {}; ask before the call",
                class.name()?
            );
        }
        Ok(Self::type_object(py))
    }
}
