//! Prints programs for `expression.cuh` and `program.cuh`.

use std::fmt::{self, Write};
use std::iter::once;

use arrayvec::ArrayVec;

use super::access::Access;
use super::params::{ArrayOf, Param, fields};
use super::prelude::{Constant, define};
use super::tuning::vector_of;
use crate::DType;
use crate::plan::{
    Drawn, MAX_INPUTS, Node, NodeId, Nodes, Origin, Program, Source, SourceKey, Step, X, needed,
};

/// The code of a node that is no statistic, as a pack of this `width`. Nodes are named by `prefix` and their id.
pub fn value_of(Node { step, dtype }: Node, prefix: char, width: &str) -> String {
    let arguments: Vec<_> = step.arguments().iter().map(|id| format!("{prefix}{id}")).collect();
    let all = arguments.join(", ");
    match step {
        Step::Input(input) => format!("INPUT({})", X + usize::from(input)),
        Step::Take(input, _) => format!("ENTRIES({}).taken({all})", X + usize::from(input)),
        Step::Entry(_) => format!("entry_at<{dtype}>(tables, {all})"),
        Step::Curve(..) => format!("curve_at(tables, {all})"),
        Step::Scalar(slot) => format!("splat<{width}>(bit_cast<Compute<{dtype}>>(words[{slot}]))"),
        Step::Unary(op, _) => format!("APPLY({op:?}, {all})"),
        Step::Binary(op, ..) => format!("APPLY({op:?}, {all})"),
        Step::Compare(op, ..) => format!("APPLY({op:?}, {all})"),
        Step::Select(..) => format!("APPLY(Select, {all})"),
        Step::Variate(variate, _) => format!("APPLY({variate:?}, {all})"),
        Step::Powi(_, slot) => format!("op::Powi({all}, i32(words[{slot}]))"),
        Step::Cast(_) => format!("APPLY(Cast<{dtype}>, {all})"),
        Step::Normalise { measure, x, log } => {
            format!("each([&](auto x) {{ return r{measure}.template normal<{log}>(x); }}, {prefix}{x})")
        }
        Step::Gain(measure) => format!("splat<{width}>(r{measure}.gain)"),
        Step::Entropy(measure) => format!("splat<{width}>(r{measure}.entropy)"),
        Step::Reduce(..) | Step::Measure(..) => unreachable!("a row program prints its own statistics"),
    }
}

/// Defines `name` as the statements that compute `results`.
pub fn print(name: &str, nodes: &[Node], results: &[NodeId], prelude: &mut String) {
    let mut body = String::new();
    for (id, node) in needed(nodes, results) {
        let _ = write!(body, "const auto n{id} = {}; ", value_of(node, 'n', "VECTOR"));
    }
    let results: Vec<_> = results.iter().map(|id| format!("n{id}")).collect();
    define(name, format_args!("{body}RETURN({});", results.join(", ")), prelude);
}

/// The elements in a vector of a program's widest input, or of `out`.
pub fn vector(program: &Program, out: Option<DType>) -> usize {
    vector_of(program.inputs.iter().map(|input| input.dtype).chain(out))
}

/// What a kernel must know of an input. It prints as the type, the access and the source of `sources.cuh`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct InputKey {
    pub dtype: DType,
    pub access: Access,
    pub source: SourceKey,
    /// Whether it is a table with no entries, or with some too far apart for 32 bits.
    is_far: bool,
}

impl InputKey {
    /// `access` tells how the input would lie if it started at some origin.
    #[inline]
    pub fn new(program: &Program, input: usize, access: impl Fn(Origin) -> Access) -> Self {
        let origin = program.inputs[input];
        let access = match (program.source(input), access(origin)) {
            (Source::Table { stride, .. }, Access::Aligned) => access(origin.offset(stride)),
            (Source::Counted, Access::Shifted | Access::Abutting) => Access::Aligned,
            (_, access) => access,
        };
        let is_far = matches!(program.source(input), Source::Table { extent, stride }
            if !(1..1 << 31).contains(&extent.saturating_mul(stride.unsigned_abs().max(1))));
        Self { dtype: origin.dtype, access, source: program.source_key(input), is_far }
    }

    pub fn of_one_element(self) -> Self {
        Self { access: Access::Broadcast, ..self }
    }
}

impl fmt::Display for InputKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, Access::{:?}, ", self.dtype, self.access)?;
        match self.source {
            SourceKey::Stored => write!(f, "Stored"),
            SourceKey::Drawn(Drawn { philox, distribution, slot }) => {
                write!(f, "Drawn<{}, Distribution::{}, {slot}>", generator(philox), distribution.name())
            }
            SourceKey::Counted => write!(f, "Counted"),
            SourceKey::Table(slot) => write!(f, "Table<{slot}, {}>", if self.is_far { "i64" } else { "i32" }),
        }
    }
}

/// A program less its addresses and scalar values. It prints as what `program.cuh` needs.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ProgramKey {
    nodes: Nodes,
    inputs: ArrayVec<InputKey, MAX_INPUTS>,
    words: usize,
}

impl ProgramKey {
    /// `access` is told each input and its number among the operands.
    pub fn new(program: &Program, access: impl Fn(Origin, usize) -> Access) -> Self {
        let describe = |input| InputKey::new(program, input, |origin| access(origin, X + input));
        let inputs = (0..program.inputs.len()).map(describe).collect();
        Self { nodes: Nodes::from_slice(&program.nodes), inputs, words: program.word_count() }
    }

    pub fn operands(&self) -> usize {
        1 + self.inputs.len()
    }
}

impl Constant for ProgramKey {
    fn declare(&self, _: &str, prelude: &mut String) {
        self.inputs.len().declare("inputs", prelude);
        self.words.declare("words", prelude);
        let mut inputs = String::new();
        for (operand, input) in (X..).zip(&self.inputs) {
            let _ = write!(inputs, "VISIT({operand}, {input}) ");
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
    fields! { words: ArrayOf(program.words().chain([0])) }
}

/// The `Arguments` of `program.cuh`.
pub fn arguments(program: &Program, out: Origin) -> impl Param {
    fields! { ..scalars(program), origins: ArrayOf(once(out).chain(program.inputs.iter().copied())) }
}
