//! From an [`Expr`] to a program.
//!
//! A term whose dtype no tensor, draw or cast decides is loose. It takes the dtype of whatever it meets, so that
//! `0.5 * dt` is as precise as the f32 or f64 that it multiplies.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Argument, Expr, Term};
use crate::error::{Result, ensure, error};
use crate::ops::Call;
use crate::ops::map::{Expression, Operand, Source};
use crate::plan::{MAX_INPUTS, MAX_NODES, MAX_SCALARS, Node, NodeId, Program, Step};
use crate::view::Region;
use crate::{Binary, DType};

/// Equal terms make one node, so there may be more of them than of nodes.
const MAX_TERMS: usize = 32 * MAX_NODES;

#[derive(Clone, Copy)]
enum Typing {
    Fixed(DType),
    /// With the dtype that it has where it meets nothing.
    Loose(DType),
}

impl Typing {
    fn or(self, context: Option<DType>) -> DType {
        match self {
            Self::Fixed(dtype) => dtype,
            Self::Loose(own) => context.unwrap_or(own),
        }
    }

    /// Of two operands that must agree. If they do not, lowering the second says so.
    fn with(self, other: Self) -> Self {
        match (self, other) {
            (Self::Fixed(_), _)
            | (Self::Loose(DType::F32), Self::Loose(_))
            | (_, Self::Loose(DType::Bool)) => self,
            _ => other,
        }
    }
}

/// The input that stands for an argument of a simulation, if this part of it has that argument.
pub type Arguments<'c> = &'c dyn Fn(Argument) -> Option<usize>;

enum Scope<'a, 'c> {
    Tensors { call: &'c Call<'c>, target: Option<&'a Region> },
    Simulation { dtype: DType, arguments: Arguments<'c> },
}

pub struct Lowering<'a, 'c> {
    scope: Scope<'a, 'c>,
    expression: Expression<'a>,
    /// Most expressions have so few terms that a search takes less time than a hash.
    typings: BTreeMap<*const Term<'a>, Typing>,
    nodes: BTreeMap<(*const Term<'a>, u8), NodeId>,
}

impl<'a, 'c> Lowering<'a, 'c> {
    fn new(scope: Scope<'a, 'c>, expression: Expression<'a>) -> Self {
        Self { scope, expression, typings: BTreeMap::new(), nodes: BTreeMap::new() }
    }

    pub fn of_tensors(call: &'c Call<'c>, target: Option<&'a Region>) -> Self {
        Self::new(Scope::Tensors { call, target }, Expression::default())
    }

    /// For one part of a simulation, which adds to the program of the others.
    pub fn of_simulation(program: Program, dtype: DType, arguments: Arguments<'c>) -> Self {
        Self::new(Scope::Simulation { dtype, arguments }, Expression::from(program))
    }

    pub fn into_program(self) -> Program {
        self.expression.program
    }

    pub fn finish_with(mut self, root: &'a Expr<'a>, context: Option<DType>) -> Result<Expression<'a>> {
        self.lower(root, context)?;
        let shaped = !self.expression.program.inputs.is_empty();
        ensure!(
            shaped,
            Argument,
            "the expression has only scalars, but needs a tensor or a draw for its shape"
        );
        Ok(self.expression)
    }

    fn typing(&mut self, expr: &'a Expr<'a>) -> Result<Typing> {
        if let Some(&known) = self.typings.get(&Arc::as_ptr(&expr.term)) {
            return Ok(known);
        }
        ensure!(self.typings.len() < MAX_TERMS, Unsupported, "{}", too_many(MAX_NODES, "ops"));
        let typing = match (&*expr.term, &self.scope) {
            (Term::Operand(operand), _) => match &operand.0 {
                Source::View(view) => Typing::Fixed(view.dtype()),
                Source::Scalar(value) => Typing::Loose(value.default_dtype()),
            },
            (&Term::Random(_, dtype, _) | &Term::Cast(dtype, _), _)
            | (Term::Argument(_), &Scope::Simulation { dtype, .. }) => Typing::Fixed(dtype),
            (Term::Target, Scope::Tensors { target: Some(target), .. }) => Typing::Fixed(target.dtype()),
            (Term::Unary(op, _), _) if op.gives_bool() => Typing::Fixed(DType::Bool),
            (Term::Unary(op, x), _) => match self.typing(x)? {
                Typing::Loose(_) if op.needs_floats() => Typing::Loose(DType::F32),
                typing => typing,
            },
            (Term::Binary(op, _), _) if op.gives_bool() => Typing::Fixed(DType::Bool),
            (Term::Binary(_, [a, b]) | Term::Select([_, a, b]), _) => self.typing(a)?.with(self.typing(b)?),
            (Term::Target, _) => {
                return Err(error!(Argument, "only an elementwise run into an output has a target"));
            }
            (Term::Argument(_), _) => return Err(stray_argument()),
            (Term::TooLong, _) => return Err(error!(Unsupported, "{}", too_many(MAX_NODES, "ops"))),
        };
        self.typings.insert(Arc::as_ptr(&expr.term), typing);
        Ok(typing)
    }

    /// The node of `expr`, which if it is loose takes the dtype of its `context`.
    pub fn lower(&mut self, expr: &'a Expr<'a>, context: Option<DType>) -> Result<NodeId> {
        let dtype = self.typing(expr)?.or(context);
        let key = (Arc::as_ptr(&expr.term), dtype as u8);
        if let Some(&node) = self.nodes.get(&key) {
            return Ok(node);
        }
        let node = self.push(&expr.term, dtype)?;
        self.check_limits()?;
        self.nodes.insert(key, node);
        Ok(node)
    }

    fn check_limits(&self) -> Result<()> {
        let Program { nodes, scalars, inputs, .. } = &self.expression.program;
        for (count, limit, kind) in [
            (inputs.len(), MAX_INPUTS, "tensors and draws"),
            (scalars.len(), MAX_SCALARS, "scalars"),
            (nodes.len(), MAX_NODES, "ops"),
        ] {
            ensure!(count <= limit, Unsupported, "{}", too_many(limit, kind));
        }
        Ok(())
    }

    /// Where nothing else decides, a simulation computes in its own dtype.
    fn surroundings(&self, typing: Typing) -> Option<DType> {
        match (typing, &self.scope) {
            (Typing::Loose(DType::F32), &Scope::Simulation { dtype, .. }) => Some(dtype),
            _ => None,
        }
    }

    /// One of the operands of `op`. A comparison with a number sees both sides as they would be stored.
    fn operand(&mut self, op: &Binary, both: &'a [Expr<'a>; 2], side: usize, dtype: DType) -> Result<NodeId> {
        let own = &both[side];
        if !op.compares() {
            return self.lower(own, Some(dtype));
        }
        let node = if let Term::Operand(Operand(Source::Scalar(value))) = *own.term
            && let Some(rounded) = op.comparand(value, side, dtype)
        {
            self.expression.scalar(rounded, dtype)?
        } else {
            let node = self.lower(own, Some(dtype))?;
            let Node { step, dtype } = self.expression.program.nodes[usize::from(node)];
            let is_rounded = dtype == dtype.compute() || matches!(step, Step::Input(_) | Step::Cast(_));
            if is_rounded
                || matches!(
                    [self.typing(&both[0])?, self.typing(&both[1])?],
                    [Typing::Fixed(_), Typing::Fixed(_)]
                )
            {
                return Ok(node);
            }
            self.expression.program.push(Step::Cast(node), dtype)
        };
        self.check_limits().map(|()| node)
    }

    fn agreeing(&self, name: &str, nodes: [NodeId; 2]) -> Result<[NodeId; 2]> {
        let [a, b] = nodes.map(|node| self.expression.program.dtype_of(node));
        ensure!(a == b, DType, "{name}: b is {b}, expected {a}; cast it to {a} first");
        Ok(nodes)
    }

    fn push(&mut self, term: &'a Term<'a>, dtype: DType) -> Result<NodeId> {
        match (term, &self.scope) {
            (&Term::Operand(Operand(Source::Scalar(value))), _) => self.expression.scalar(value, dtype),
            (Term::Operand(Operand(Source::View(view))), Scope::Tensors { call, .. }) => {
                self.expression.shared_input(call, "a tensor", &view.0)
            }
            (Term::Target, &Scope::Tensors { call, target: Some(target) }) => {
                self.expression.shared_input(call, "out", target)
            }
            (Term::Random(random, _, indices), Scope::Tensors { .. }) => {
                let indices = indices.as_ref().map_err(Clone::clone)?;
                self.expression
                    .draw(random.draw(dtype, indices).map_err(|error| error.in_op(random.name()))?, indices)
            }
            (&Term::Argument(argument), Scope::Simulation { arguments, .. }) => {
                let input = arguments(argument).ok_or_else(stray_argument)?;
                Ok(self.expression.program.push(Step::Input(input as u8), dtype))
            }
            (Term::Unary(op, x), _) => {
                let x = self.lower(x, Some(dtype))?;
                op.push(&mut self.expression, x).map_err(|error| error.in_op(op.name()))
            }
            (Term::Binary(op, both @ [a, b]), _) => {
                let operands = self.typing(a)?.with(self.typing(b)?);
                let dtype = if op.gives_bool() { operands.or(self.surroundings(operands)) } else { dtype };
                let nodes = [self.operand(op, both, 0, dtype)?, self.operand(op, both, 1, dtype)?];
                let [a, b] = self.agreeing(op.name(), nodes)?;
                op.push(&mut self.expression, a, b).map_err(|error| error.in_op(op.name()))
            }
            (Term::Select([condition, a, b]), _) => {
                let condition = self.lower(condition, None)?;
                let found = self.expression.program.dtype_of(condition);
                ensure!(
                    found == DType::Bool,
                    DType,
                    "where: condition is {found}, expected bool; cast it to bool first"
                );
                let nodes = [self.lower(a, Some(dtype))?, self.lower(b, Some(dtype))?];
                let [a, b] = self.agreeing("where", nodes)?;
                Ok(self.expression.program.push(Step::Select(condition, a, b), dtype))
            }
            (Term::Cast(_, x), _) => {
                let typing = self.typing(x)?;
                // Floats take the target's precision, but integers must still divide as integers.
                let context = match typing {
                    Typing::Loose(DType::F32) if dtype.is_float() => Some(dtype),
                    _ => self.surroundings(typing),
                };
                let x = self.lower(x, context)?;
                let exact = dtype == dtype.compute() && dtype == self.expression.program.dtype_of(x);
                Ok(if exact { x } else { self.expression.program.push(Step::Cast(x), dtype) })
            }
            _ => Err(error!(
                Argument,
                "a simulation takes only numbers and what it is given, not tensors or fills"
            )),
        }
    }
}

fn too_many(limit: usize, kind: &str) -> String {
    format!("the expression is past the limit of {limit} {kind}; split it")
}

fn stray_argument() -> crate::Error {
    error!(Argument, "a state or a draw is used outside the function of the simulation that was given it")
}
