//! What a traced function did, and the expressions that do the same.

use std::sync::Arc;

use pyo3::prelude::*;
use rooflight::{Binary, DType, Expr, Fused, Scalar, Unary};
use rooflight_signatures::ExprBody;

use crate::devices::Home;
use crate::errors::{OrRaise, raise};
use crate::number::check_integers;

/// Equal ops are merged later, so this is well above the limit of an expression.
const MAX_NODES: usize = 16 * 1024;

/// The place of an earlier node.
pub type Id = usize;

pub enum Node {
    Leaf(Leaf),
    /// With its dtype, if it is one of NumPy's integers.
    Number(Scalar, Option<DType>),
    Unary(Unary, Id),
    Powi(i32, Id),
    Binary(Binary, [Id; 2]),
    Select([Id; 3]),
    Cast(DType, Id),
    Copy(Id),
    Other(Box<OpResult>),
    /// Along these axes, or of all its values.
    Moments(Id, Option<Box<[isize]>>),
    Detach(Id),
    /// Of these results, with these upstream gradients, with respect to these inputs. It has no value of its own.
    Gradients(Box<[Vec<Id>; 3]>),
    /// The one of this number among those.
    Gradient(Id, usize),
}

/// What has no operands, and means something only to a fused function or only to a simulation.
pub enum Leaf {
    Array(Py<PyAny>),
    /// A list's values, which take the float dtype of the operand beside them.
    List(Py<PyAny>),
    /// Draws, and the device that they ask for.
    Fill(Expr<'static>, Option<Home>),
    State(usize),
    Normal,
    Uniform,
    Distributed(Distributed),
    /// A draw of normals, with the rows of the matrix that mixes them. It has no value of its own.
    Factor(Vec<Vec<f64>>),
    /// The one of this number among the latest such draw's.
    Mixed(usize),
    Index,
}

/// A draw of a simulation that is made of uniforms, with its parameters or their places.
#[derive(Clone, Copy)]
pub enum Distributed {
    Exponential,
    Gamma(Id),
    Poisson(Id),
    Stable(f64, f64),
    Integers(i64, i64),
}

/// One result of any other op.
pub struct OpResult {
    pub build: Arc<ExprBody>,
    pub result: usize,
    pub operands: Vec<Option<Id>>,
}

impl Node {
    pub fn operands(&self) -> impl Iterator<Item = Id> {
        let (given, optional, lists): (&[Id], &[Option<Id>], &[Vec<Id>]) = match self {
            Self::Leaf(_) | Self::Number(..) => (&[], &[], &[]),
            Self::Unary(_, x)
            | Self::Powi(_, x)
            | Self::Cast(_, x)
            | Self::Copy(x)
            | Self::Moments(x, _)
            | Self::Detach(x)
            | Self::Gradient(x, _) => (std::slice::from_ref(x), &[], &[]),
            Self::Binary(_, both) => (both, &[], &[]),
            Self::Select(all) => (all, &[], &[]),
            Self::Other(rows) => (&[], &rows.operands, &[]),
            Self::Gradients(lists) => (&[], &[], &lists[..]),
        };
        given.iter().chain(optional.iter().flatten()).chain(lists.iter().flatten()).copied()
    }

    /// A step of a fused function, with its operands at other places.
    pub fn moved(&self, py: Python<'_>, to: impl Fn(Id) -> Id + Copy) -> Self {
        match *self {
            Self::Leaf(Leaf::List(ref values)) => Self::Leaf(Leaf::List(values.clone_ref(py))),
            Self::Leaf(Leaf::Fill(ref draws, home)) => Self::Leaf(Leaf::Fill(draws.clone(), home)),
            Self::Number(number, dtype) => Self::Number(number, dtype),
            Self::Unary(op, x) => Self::Unary(op, to(x)),
            Self::Powi(n, x) => Self::Powi(n, to(x)),
            Self::Binary(op, both) => Self::Binary(op, both.map(to)),
            Self::Select(all) => Self::Select(all.map(to)),
            Self::Cast(dtype, x) => Self::Cast(dtype, to(x)),
            Self::Copy(x) => Self::Copy(to(x)),
            Self::Detach(x) => Self::Detach(to(x)),
            Self::Other(ref own) => {
                let operands = own.operands.iter().map(|id| id.map(to)).collect();
                Self::Other(Box::new(OpResult { build: own.build.clone(), result: own.result, operands }))
            }
            _ => unreachable!("no function that needs a gradient has it"),
        }
    }

    pub fn is_elementwise(&self) -> bool {
        !matches!(self, Self::Other(_) | Self::Moments(..) | Self::Gradients(_))
    }
}

#[derive(Default)]
pub struct Tape {
    pub nodes: Vec<Node>,
    /// For each node, whether it was written as an operator or as another library's function, which would promote.
    pub promotes: Vec<bool>,
}

impl Tape {
    pub fn push(&mut self, node: Node, promotes: bool) -> PyResult<Id> {
        if self.nodes.len() >= MAX_NODES {
            raise!(
                PyValueError,
                "the function has over {MAX_NODES} ops, past the limit of 1024 ops; split it"
            );
        }
        if node.operands().any(|id| matches!(self.nodes[id], Node::Moments(..))) {
            raise!(PyTypeError, "moments must be the last op of a fused function");
        }
        self.nodes.push(node);
        self.promotes.push(promotes);
        Ok(self.nodes.len() - 1)
    }

    /// The arrays that it has read, with their nodes.
    pub fn arrays(&self) -> impl Iterator<Item = (Id, &Py<PyAny>)> {
        self.nodes.iter().enumerate().filter_map(|(id, node)| match node {
            Node::Leaf(Leaf::Array(array)) => Some((id, array)),
            _ => None,
        })
    }

    /// For each node, whether `results` depend on it.
    pub fn needed_by(&self, results: &[Id]) -> Vec<bool> {
        let mut needed = vec![false; self.nodes.len()];
        results.iter().for_each(|&result| needed[result] = true);
        for (id, node) in self.nodes.iter().enumerate().rev() {
            if needed[id] {
                node.operands().for_each(|operand| needed[operand] = true);
            }
        }
        needed
    }

    /// Whether nothing that is `needed` is computed from a node, which may then take the dtype of its `out`.
    fn is_final(&self, id: Id, needed: &[bool]) -> bool {
        let mut later = self.nodes.iter().zip(needed).skip(id);
        !later.any(|(node, &needed)| needed && node.operands().any(|operand| operand == id))
    }

    /// Makes an expression of each node that is `needed`. `known` is asked for the sources, in order, and shown what comes before.
    /// A simulation has the dtype `floats`.
    pub fn build<'a>(
        &'a self,
        needed: &'a [bool],
        floats: Option<DType>,
        mut known: impl FnMut(&'a Leaf, &Built<'a>) -> PyResult<Expr<'static>>,
    ) -> PyResult<Built<'a>> {
        let (values, gradients) = (Vec::with_capacity(self.nodes.len()), Vec::new());
        let mut built = Built { tape: self, needed, values, gradients, latest: None, floats };
        let has_gradients = self.nodes.iter().any(|node| matches!(node, Node::Gradients(_)));
        for (id, node) in self.nodes.iter().enumerate() {
            let value = match node {
                _ if !needed[id] => None,
                // Each array is a variable of its own, even where two have the same memory.
                Node::Leaf(own) if has_gradients => Some(known(own, &built)?.detach()),
                Node::Leaf(own) => Some(known(own, &built)?),
                Node::Gradients(lists) => {
                    let [results, upstreams, inputs] =
                        lists.each_ref().map(|ids| ids.iter().map(|&id| built.expr(id)));
                    let all = Fused::new(results).gradients(upstreams, inputs).or_raise()?;
                    built.gradients.push((id, all));
                    None
                }
                Node::Other(own) => Some(built.result_of(own)),
                _ => Some(built.value_of(id)?),
            };
            built.values.push(value);
        }
        Ok(built)
    }
}

pub struct Built<'a> {
    tape: &'a Tape,
    needed: &'a [bool],
    values: Vec<Option<Expr<'static>>>,
    gradients: Vec<(Id, Vec<Expr<'static>>)>,
    /// All the results of the latest op that is no plain step. They must be built once, to share their numbers.
    latest: Option<(&'a OpResult, Vec<Expr<'static>>)>,
    floats: Option<DType>,
}

impl<'a> Built<'a> {
    pub fn expr(&self, id: Id) -> &Expr<'static> {
        self.values[id].as_ref().expect("the operands of what is needed are needed")
    }

    fn number(&self, id: Id) -> Option<Scalar> {
        if let Node::Number(number, _) = self.tape.nodes[id] { Some(number) } else { None }
    }

    fn result_of(&mut self, op: &'a OpResult) -> Expr<'static> {
        let is_same =
            |known: &OpResult| Arc::ptr_eq(&known.build, &op.build) && known.operands == op.operands;
        let latest = self.latest.take().filter(|(known, _)| is_same(known)).unwrap_or_else(|| {
            let inputs: Vec<_> = op.operands.iter().map(|own| own.map(|id| self.expr(id).clone())).collect();
            (op, (op.build)(&inputs))
        });
        self.latest.insert(latest).1[op.result].clone()
    }

    fn value_of(&self, id: Id) -> PyResult<Expr<'static>> {
        let promotes = self.tape.promotes[id];
        Ok(match self.tape.nodes[id] {
            Node::Number(number, _) => number.into(),
            Node::Unary(op, x) => self.expr(x).unary(op),
            Node::Powi(n, x) => {
                if let Some(dtype) = self.expr(x).dtype() {
                    check_integers("powi", dtype, [None, Some(n.into())])?;
                }
                self.expr(x).powi(n)
            }
            Node::Binary(op, both) => self.binary(op, both, promotes)?,
            Node::Select([condition, a, b]) => match (self.number(a), self.number(b)) {
                (Some(a), Some(b)) if self.floats.is_some() || !self.tape.is_final(id, self.needed) => {
                    self.choice(condition, [a, b])
                }
                _ => {
                    let [first, second] = self.pair([a, b], promotes);
                    if promotes {
                        self.refuse_widening("where", first.dtype().or(second.dtype()), [a, b])?;
                    }
                    self.expr(condition).select(first, second)
                }
            },
            Node::Cast(dtype, x) => self.expr(x).cast(dtype),
            // The values whose moments are wanted stand in for them.
            Node::Copy(x) | Node::Moments(x, _) => self.expr(x).clone(),
            Node::Detach(x) => self.expr(x).detach(),
            Node::Gradient(of, number) => {
                self.gradients.iter().find(|(id, _)| *id == of).expect("they come first").1[number].clone()
            }
            Node::Leaf(_) | Node::Other(_) | Node::Gradients(_) => unreachable!("it has been built"),
        })
    }

    /// Two operands that must agree. A list takes the other's floats, and a mask that is promoted the other's dtype.
    fn pair(&self, [a, b]: [Id; 2], promotes: bool) -> [Expr<'static>; 2] {
        [(a, b), (b, a)].map(|(own, other)| {
            let (expr, is_list) = (self.expr(own), matches!(self.tape.nodes[own], Node::Leaf(Leaf::List(_))));
            let yields = |dtype: &DType| match expr.dtype() {
                Some(DType::Bool) => promotes && *dtype != DType::Bool,
                _ => is_list && dtype.is_float(),
            };
            self.expr(other).dtype().filter(yields).map_or_else(|| expr.clone(), |dtype| expr.cast(dtype))
        })
    }

    fn binary(&self, op: Binary, both: [Id; 2], promotes: bool) -> PyResult<Expr<'static>> {
        let [a, b] = self.pair(both, promotes);
        let Some(dtype) = a.dtype().or(b.dtype()).filter(|dtype| !dtype.is_float() && !op.gives_bool())
        else {
            return Ok(a.binary(op, b));
        };
        check_integers(op.name(), dtype, both.map(|id| self.number(id)))?;
        if promotes {
            self.refuse_widening(op.name(), Some(dtype), both)?;
        }
        Ok(match op.name() {
            "multiply" if promotes && dtype == DType::Bool => a & b,
            _ => a.binary(op, b),
        })
    }

    fn refuse_widening(&self, name: &str, array: Option<DType>, both: [Id; 2]) -> PyResult<()> {
        for id in both {
            if let (&Node::Number(number, own), Some(dtype)) = (&self.tape.nodes[id], array)
                && widens(number, own, dtype)
            {
                raise!(
                    PyTypeError,
                    "{name}: NumPy would widen the array of {dtype} to the type of the number {number}; cast one of them first"
                );
            }
        }
        Ok(())
    }

    /// A choice between two numbers, in a dtype that nothing it meets can change.
    fn choice(&self, condition: Id, numbers: [Scalar; 2]) -> Expr<'static> {
        let dtype = match numbers {
            [Scalar::Bool(_), Scalar::Bool(_)] => DType::Bool,
            [a, b] => {
                self.floats.unwrap_or(if a.is_float() || b.is_float() { DType::F32 } else { DType::I64 })
            }
        };
        let [a, b] = numbers.map(|own| if dtype.is_float() { own.to_f64().into() } else { own });
        self.expr(condition).select(a, b).cast(dtype)
    }
}

/// Whether NumPy gives another dtype than the array's. A number takes that of floats.
fn widens(number: Scalar, own: Option<DType>, array: DType) -> bool {
    let fits =
        |own: DType| own == array || (own.size() < array.size() && (array.is_signed() || !own.is_signed()));
    match number {
        _ if array.is_float() => false,
        Scalar::Bool(_) => false,
        Scalar::Float(_) => true,
        _ => array == DType::Bool || !own.is_none_or(fits),
    }
}
