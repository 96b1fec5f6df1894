//! Prints programs for `expression.cuh` and `program.cuh`.

use std::fmt::Write;
use std::iter::once;

use arrayvec::ArrayVec;

use super::access::Access;
use super::params::{Array, Param, fields};
use super::prelude::{Constant, define};
use super::tuning::vector_of;
use crate::DType;
use crate::plan::{Drawn, MAX_INPUTS, Node, NodeId, Nodes, Origin, Program, Step, X, needed};

/// Defines `name` as the statements that compute `results`.
pub fn print(name: &str, nodes: &[Node], results: &[NodeId], prelude: &mut String) {
    let mut body = String::new();
    for (id, Node { step, dtype }) in needed(nodes, results) {
        let value = match step {
            Step::Input(input) => format!("INPUT({})", X + usize::from(input)),
            Step::Scalar(slot) => format!("scalar<{dtype}>({slot})"),
            Step::Unary(op, x) => format!("APPLY({op:?}, n{x})"),
            Step::Binary(op, a, b) => format!("APPLY({op:?}, n{a}, n{b})"),
            Step::Compare(op, a, b) => format!("APPLY({op:?}, n{a}, n{b})"),
            Step::Select(condition, a, b) => format!("APPLY(Select, n{condition}, n{a}, n{b})"),
            Step::Powi(x, slot) => format!("op::Powi(n{x}, i32(words[{slot}]))"),
            Step::Take(..) | Step::Reduce(..) | Step::Measure(..) | Step::Normalise { .. } => {
                unimplemented!()
            }
            Step::Cast(x) => format!("APPLY(Cast<{dtype}>, n{x})"),
        };
        let _ = write!(body, "const auto n{id} = {value}; ");
    }
    let results: Vec<_> = results.iter().map(|id| format!("n{id}")).collect();
    define(name, format_args!("{body}RETURN({});", results.join(", ")), prelude);
}

/// The elements in a vector of a program's widest input, or of `out`.
pub fn vector(program: &Program, out: Option<DType>) -> usize {
    vector_of(program.inputs.iter().map(|input| input.dtype).chain(out))
}

/// A program less its addresses and scalar values. It prints as what `program.cuh` needs.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Expression {
    nodes: Nodes,
    inputs: ArrayVec<(DType, Access, Option<Drawn>), MAX_INPUTS>,
    words: usize,
}

impl Expression {
    /// `access` is told each input and its number among the operands.
    pub fn new(program: &Program, access: impl Fn(Origin, usize) -> Access) -> Self {
        let describe = |(input, &origin): (usize, &Origin)| {
            (
                origin.dtype,
                access(origin, X + input),
                if let crate::plan::SourceKey::Drawn(drawn) = program.source_key(input) {
                    Some(drawn)
                } else {
                    None
                },
            )
        };
        let inputs = program.inputs.iter().enumerate().map(describe).collect();
        Self { nodes: program.nodes.clone(), inputs, words: program.words().count() }
    }

    pub fn operands(&self) -> usize {
        1 + self.inputs.len()
    }
}

impl Constant for Expression {
    fn declare(&self, _: &str, prelude: &mut String) {
        self.inputs.len().declare("inputs", prelude);
        self.words.declare("words", prelude);
        let mut inputs = String::new();
        for (operand, (dtype, access, drawn)) in (X..).zip(&self.inputs) {
            let source = drawn.map_or("Stored".to_owned(), |Drawn { philox, distribution, slot }| {
                format!("Drawn<{}, Distribution::{}, {slot}>", generator(philox), distribution.name())
            });
            let _ = write!(inputs, "VISIT({operand}, {dtype}, Access::{access:?}, {source}) ");
        }
        define("each_input(VISIT)", format_args!("{inputs}"), prelude);
        print("program", &self.nodes, &[self.nodes.len() as NodeId - 1], prelude);
    }
}

pub fn generator(philox: bool) -> &'static str {
    if philox { "Philox" } else { "Xorshift32" }
}

/// The `Scalars` of `expression.cuh`.
pub fn scalars(program: &Program) -> impl Param {
    fields! { words: Array(program.words().chain([0])) }
}

/// The `Arguments` of `program.cuh`.
pub fn arguments(program: &Program, out: Origin) -> impl Param {
    fields! { ..scalars(program), origins: Array(once(out).chain(program.inputs.iter().copied())) }
}
