//! Records what a function does with its arrays, for `fuse` and `Paths`.
//!
//! The function runs at every call. Only what depends on an array or a draw is recorded, and the rest is Python's.

mod recording;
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
use self::tape::{Fill, Id, Node, Reduction, Source, Tape};
use self::value::Value;
use crate::arguments::{Axes, DTypeArgument, bounded};
use crate::call::{Object, is_array};
use crate::devices::Home;
use crate::errors::{OrRaise, raise};
use crate::ndarray;
use crate::number::Number;
use crate::ops::{Given, map, random, reduce};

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

/// Records an operator or another library's function, by the name of rooflight's. "copy" changes nothing.
#[pyfunction]
#[pyo3(signature = (name, *operands))]
pub fn operate(name: &str, operands: &Bound<'_, PyTuple>) -> PyResult<Value> {
    let trace = current(operands.py()).ok_or_else(stray)?;
    let place = |number| trace.get().place(&operands.get_item(number)?);
    let unknown = || PyTypeError::new_err(format!("{name} cannot be traced; use the ops of rooflight"));
    let node = match (name, operands.len()) {
        ("copy", 1) => Node::Copy(place(0)?),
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

fn small_integer(object: &Object<'_>) -> Option<i32> {
    let whole = object.is_exact_instance_of::<PyInt>().then(|| object.extract::<i32>().ok())?;
    whole.filter(|n| n.unsigned_abs() <= MULTIPLIED_POWER)
}

/// The names of the functions that `operate` knows.
#[pyfunction]
pub fn elementwise_names() -> Vec<&'static str> {
    Unary::all().iter().map(Unary::name).chain(Binary::all().iter().map(Binary::name)).collect()
}

/// It takes the place of the native functions while a function is traced.
#[pyclass(frozen, module = "rooflight._core")]
pub struct Trace(Recording);

impl Trace {
    pub fn take_tape(&self) -> Tape {
        self.0.take_tape()
    }

    fn record(&self, node: Node) -> PyResult<Value> {
        Value::computed(&self.0, node, false)
    }

    /// Records the `node` of these operands or, if they are all numbers and lists, gives what `at_once` does.
    fn op<'py, const N: usize>(
        &self,
        operands: [&Object<'py>; N],
        out: Given<'_, 'py>,
        node: impl FnOnce([Id; N]) -> PyResult<Node>,
        at_once: impl FnOnce() -> PyResult<Object<'py>>,
    ) -> PyResult<Object<'py>> {
        refuse_out(out)?;
        let mut is_traced = false;
        for operand in operands {
            is_traced = is_traced || operand.is_exact_instance_of::<Value>() || is_array(operand)?;
        }
        if !is_traced {
            // A result with no axes becomes a number, which takes the dtype of what it meets.
            return at_once()?.get_item(());
        }
        let mut ids = [0; N];
        for (id, operand) in ids.iter_mut().zip(operands) {
            *id = self.place(operand)?;
        }
        Ok(Bound::new(operands[0].py(), self.record(node(ids)?)?)?.into_any())
    }
}

fn refuse_out(out: Given<'_, '_>) -> PyResult<()> {
    if out.is_some() {
        raise!(PyTypeError, "an op that is traced takes no out; give it to the fused function");
    }
    Ok(())
}

/// If both are numbers, the first as an array in which the two keep their precision.
fn first_as_array<'py>(a: &Object<'py>, b: &Object<'py>) -> PyResult<Object<'py>> {
    let (Some(first), Some(second)) = (Number::of(a)?, Number::of(b)?) else { return Ok(a.clone()) };
    let is_float = first.is_float() || second.is_float();
    ndarray::convert(
        &if is_float { PyFloat::new(a.py(), first.to_f64()).into_any() } else { a.clone() },
        None,
    )
}

#[pymethods]
impl Trace {
    #[new]
    fn new(is_simulation: bool) -> Self {
        Self(Recording::new(is_simulation))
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

    fn state(&self, number: usize) -> PyResult<Value> {
        self.record(Node::Source(Source::State(number)))
    }

    fn normal(&self) -> PyResult<Value> {
        self.record(Node::Source(Source::Normal))
    }

    fn uniform(&self) -> PyResult<Value> {
        self.record(Node::Source(Source::Uniform))
    }

    fn index(&self) -> PyResult<Value> {
        self.record(Node::Source(Source::Index))
    }

    fn moments(&self, x: &Object<'_>) -> PyResult<Value> {
        self.record(Node::Moments(self.place(x)?))
    }

    fn unary<'py>(&self, name: &str, x: &Object<'py>, out: Given<'_, 'py>) -> PyResult<Object<'py>> {
        self.op([x], out, |[x]| Ok(Node::Unary(map::unary_named(name)?, x)), || map::unary(name, x, None))
    }

    fn powi<'py>(&self, x: &Object<'py>, n: i128, out: Given<'_, 'py>) -> PyResult<Object<'py>> {
        self.op([x], out, |[x]| Ok(Node::Powi(bounded("n", n)?, x)), || map::powi(x, n, None))
    }

    fn binary<'py>(
        &self,
        name: &str,
        a: &Object<'py>,
        b: &Object<'py>,
        out: Given<'_, 'py>,
    ) -> PyResult<Object<'py>> {
        let function = map::binary_named(name)?;
        let at_once = || map::binary(name, &first_as_array(a, b)?, b, None);
        self.op([a, b], out, |both| Ok(Node::Binary(function, both)), at_once)
    }

    fn glu<'py>(
        &self,
        activation: &str,
        gate: &Object<'py>,
        up: Given<'_, 'py>,
        out: Given<'_, 'py>,
    ) -> PyResult<Object<'py>> {
        let Some(up) = up else {
            raise!(PyTypeError, "a fused glu needs its gate and its up as two arguments");
        };
        let op = Binary::glu(activation.parse().or_raise()?);
        let at_once = || map::glu(activation, gate, Some(up), None);
        self.op([gate, up], out, |both| Ok(Node::Binary(op, both)), at_once)
    }

    fn clip<'py>(
        &self,
        x: &Object<'py>,
        low: Given<'_, 'py>,
        high: Given<'_, 'py>,
        out: Given<'_, 'py>,
    ) -> PyResult<Object<'py>> {
        match (low, high) {
            (Some(low), Some(high)) => {
                self.binary("minimum", &self.binary("maximum", x, low, out)?, high, None)
            }
            (Some(low), None) => self.binary("maximum", x, low, out),
            (None, high) => self.binary("minimum", x, high.unwrap_or(x), out),
        }
    }

    fn select<'py>(
        &self,
        condition: &Object<'py>,
        a: &Object<'py>,
        b: &Object<'py>,
        out: Given<'_, 'py>,
    ) -> PyResult<Object<'py>> {
        let at_once = || map::select(condition, &first_as_array(a, b)?, b, None);
        self.op([condition, a, b], out, |all| Ok(Node::Select(all)), at_once)
    }

    fn astype<'py>(
        &self,
        x: &Object<'py>,
        dtype: DTypeArgument,
        out: Given<'_, 'py>,
    ) -> PyResult<Object<'py>> {
        self.op([x], out, |[x]| Ok(Node::Cast(dtype.0, x)), || map::astype(x, dtype, None))
    }

    #[expect(clippy::too_many_arguments, reason = "they are those of the function that it stands in for")]
    fn random(
        &self,
        name: &str,
        shape: Vec<i128>,
        words: [i128; 3],
        generator: &str,
        dtype: Option<DTypeArgument>,
        device: Given<'_, '_>,
        out: Given<'_, '_>,
    ) -> PyResult<Value> {
        refuse_out(out)?;
        let (op, usual) = random::random_named(name, words, generator)?;
        self.record(Node::Source(Source::Fill(Box::new(Fill {
            op,
            offset: bounded("offset", words[2])?,
            dtype: dtype.map_or(usual, |dtype| dtype.0),
            shape: random::extents(shape)?,
            home: device.map(Home::named).transpose()?,
        }))))
    }

    #[expect(clippy::too_many_arguments, reason = "they are those of the function that it stands in for")]
    fn reduce<'py>(
        &self,
        name: &str,
        x: &Object<'py>,
        axis: Option<Axes>,
        keepdims: bool,
        dtype: Option<DTypeArgument>,
        ddof: i128,
        out: Given<'_, 'py>,
    ) -> PyResult<Object<'py>> {
        let op = reduce::reduction(name, axis.as_ref(), keepdims, dtype, ddof)?;
        let names_dtype = dtype.is_some();
        let reduction = Reduction { name: name.into(), op, ddof: bounded("ddof", ddof)?, names_dtype };
        let at_once = || reduce::reduce(name, x, axis, keepdims, dtype, ddof, None);
        self.op([x], out, |[x]| Ok(Node::Reduce(Box::new(reduction), x)), at_once)
    }

    fn __getattr__(&self, family: &str) -> PyResult<()> {
        if family.starts_with('_') {
            raise!(PyAttributeError, "{family}");
        }
        raise!(
            PyTypeError,
            "only elementwise ops, draws and a last reduction can be fused, and this is a {family}"
        )
    }
}
