//! Prints the steps of programs, as code that uses `listing.wgsl`.

use std::collections::BTreeSet;
use std::fmt::{Debug, Write};

use arrayvec::ArrayVec;

use super::folds::FoldShader;
use super::prelude::{Constant, Prelude, capitals};
use super::space::Access;
use crate::plan::{Drawn, MAX_INPUTS, Node, NodeId, Nodes, SourceKey, Step, needed_after};
use crate::{DType, Scalar};

macro_rules! names {
    ($($number:literal)*) => { [$([concat!("in", $number), concat!("in", $number, "_element")]),*] };
}

/// Of each input, and of the operand behind it if it is not simply stored.
pub const INPUT_NAMES: [[&str; 2]; MAX_INPUTS] = names!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);

/// An input of a program that is an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Inlet {
    pub source: SourceKey,
    pub dtype: DType,
    /// How it lies along its vectors, if it is not simply stored.
    pub access: Access,
    /// Whether it is a table from which whole vectors are taken.
    pub is_taken_whole: bool,
}

impl Inlet {
    fn declare(self, name: &str, prelude: &mut Prelude) {
        let (template, dtype, own): (_, _, &[(_, Constant)]) = match self.source {
            SourceKey::Stored => return,
            SourceKey::Counted => ("count", self.dtype, &[]),
            SourceKey::Drawn(Drawn { philox, distribution, slot }) => (
                "draw",
                self.dtype,
                &[("PHILOX", philox.into()), ("DISTRIBUTION", distribution.into()), ("WORDS", slot.into())],
            ),
            SourceKey::Table(slot) => {
                let missing = Scalar::ends_of(self.dtype)[1].bits(self.dtype).expect("it is of that dtype");
                let [low, high] = [missing, missing >> 32].map(|word| Constant::Count(word as u32));
                ("table", DType::U32, &[("WORDS", slot.into()), ("MISSING_LOW", low), ("MISSING_HIGH", high)])
            }
        };
        let common = [
            ("TYPE", dtype.into()),
            ("ACCESS", self.access.into()),
            ("IS_DENSE", self.access.is_dense().into()),
        ];
        prelude.instantiate(template, name, &[&common, own].concat());
    }
}

/// A program less its addresses and scalar values.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Listing {
    pub nodes: Nodes,
    pub inlets: ArrayVec<Inlet, MAX_INPUTS>,
}

/// The fold that computes a statistic.
pub fn fold_of(nodes: &[Node], statistic: NodeId) -> FoldShader {
    match nodes[usize::from(statistic)] {
        Node { step: Step::Reduce(reduction, x, _), dtype } => {
            FoldShader::of_reduction(reduction, nodes[usize::from(x)].dtype.compute(), dtype)
        }
        Node { step: Step::Measure(measure, _), .. } => FoldShader::of_measure(measure),
        _ => unreachable!("it is a statistic"),
    }
}

/// Code for the `Value` of a node that need not be computed.
pub type Known<'a> = &'a dyn Fn(NodeId) -> Option<String>;

/// A vector of some nodes, to be computed. In its code, `i` is the element.
pub struct Evaluation<'a> {
    /// Each with the vector that is given its values.
    pub results: &'a [(NodeId, String)],
    /// The constant that counts the elements.
    pub count: &'a str,
    pub known: Known<'a>,
    /// Code for an input's vector.
    pub load: &'a dyn Fn(usize) -> String,
}

pub struct Printer<'a> {
    pub listing: &'a Listing,
    pub prelude: &'a mut Prelude,
    /// The nodes whose rounding no compiler may fuse or regroup away.
    pub pinned: BTreeSet<NodeId>,
    folds: Vec<FoldShader>,
    functions: usize,
}

impl<'a> Printer<'a> {
    pub fn new(listing: &'a Listing, prelude: &'a mut Prelude) -> Self {
        for (inlet, [name, _]) in listing.inlets.iter().zip(INPUT_NAMES) {
            prelude.inputs.push(name);
            inlet.declare(name, prelude);
        }
        Self { listing, prelude, pinned: BTreeSet::new(), folds: Vec::new(), functions: 0 }
    }

    /// A function of `Inputs`, for one element.
    pub fn print_function(&mut self, name: &str, results: &[NodeId]) {
        let (call, count) =
            (self.call(results, &|_| None, &|input| format!("inputs[{input}]")), results.len());
        self.prelude
            .line(format_args!("fn {name}(inputs: Inputs) -> array<Value, {count}> {{ return {call}; }}"));
    }

    /// The last node, as `program.wgsl` expects it.
    pub fn print_vectors(&mut self) {
        let body = self.evaluate(Evaluation {
            results: &[(self.listing.nodes.len() as NodeId - 1, "results".to_owned())],
            count: "VECTOR",
            known: &|_| None,
            load: &|input| format!("vectors[{input}]"),
        });
        let body = indented(&format!("var results: array<Value, VECTOR>;\n{body}return results;"));
        self.prelude
            .line(format_args!("fn evaluate_vectors(vectors: Vectors) -> array<Value, VECTOR> {{\n{body}}}"));
    }

    /// The name of a statistic's fold, which is included at its first use.
    pub fn fold(&mut self, statistic: NodeId) -> String {
        let fold = fold_of(&self.listing.nodes, statistic);
        let number = self.folds.iter().position(|&known| known == fold);
        let name = format!("fold{}", number.unwrap_or(self.folds.len()));
        if number.is_none() {
            self.folds.push(fold);
            fold.declare(&name, self.prelude);
        }
        name
    }

    /// Returns statements, which need a scope of their own.
    pub fn evaluate(&mut self, Evaluation { results, count, known, load }: Evaluation<'_>) -> String {
        let (Listing { nodes, inlets }, mut code) = (self.listing, String::new());
        let wanted: Vec<_> = results.iter().map(|&(id, _)| id).collect();
        let element = |input: usize| format!("vector{input}[i]");
        let (mut loaded, mut taken) = (BTreeSet::new(), BTreeSet::new());
        for (id, node) in needed_after(nodes, &wanted, |id| known(id).is_some()) {
            let (Step::Input(input) | Step::Take(input, _), None) = (node.step, known(id)) else { continue };
            let input = usize::from(input);
            if loaded.insert(input) {
                let _ = writeln!(code, "let vector{input} = {};", load(input));
            }
            if let (Step::Take(_, index), true) = (node.step, inlets[input].is_taken_whole) {
                let entry = format!("as_integer({}[0])", self.call(&[index], known, &element));
                let take = self.take(input, &element(input), &entry, index);
                let _ = writeln!(
                    code,
                    "var taken{id}: array<Value, VECTOR>;\n{{ const i = 0u; taken{id} = {take}; }}"
                );
                taken.insert(id);
            }
        }
        let known = |id| if taken.contains(&id) { Some(format!("taken{id}[i]")) } else { known(id) };
        let mut body = format!("let values = {};\n", self.call(&wanted, &known, &element));
        for (number, (_, vector)) in results.iter().enumerate() {
            let _ = writeln!(body, "{vector}[i] = values[{number}];");
        }
        code + &unrolled("i", count, &body)
    }

    /// Prints a function for one element, and returns a call of it. That gives an array of the `results`.
    fn call(&mut self, results: &[NodeId], known: Known<'_>, input: &dyn Fn(usize) -> String) -> String {
        let (nodes, mut arguments, mut body) = (&self.listing.nodes, Vec::new(), String::new());
        let mut given = |argument: String| {
            let number = arguments.iter().position(|known| *known == argument).unwrap_or(arguments.len());
            arguments.extend((number == arguments.len()).then_some(argument));
            format!("given[{number}]")
        };
        for (id, node) in needed_after(nodes, results, |id| known(id).is_some()) {
            let kind = kind_of(node.dtype);
            let value = match (known(id), node.step) {
                (Some(value), Step::Measure(..)) => given(value),
                (Some(value), _) => format!("as_{kind}({})", given(value)),
                (None, Step::Input(own)) => format!("as_{kind}({})", given(input(own.into()))),
                (None, Step::Take(table, index)) => {
                    let take =
                        self.take(table.into(), &given(input(table.into())), &format!("n{index}"), index);
                    format!("as_{kind}({take}[0])")
                }
                (None, _) if self.pinned.contains(&id) => format!("pinned({})", self.step(node)),
                (None, _) => self.step(node),
            };
            let _ = writeln!(body, "    let n{id} = {value};");
        }
        let values: Vec<_> =
            results.iter().map(|&id| format!("of_{}(n{id})", kind_of(self.dtype_of(id)))).collect();
        let (parameter, argument) = match arguments.len() {
            0 => Default::default(),
            count => (format!("given: array<Value, {count}>"), format!("array({})", arguments.join(", "))),
        };
        self.functions += 1;
        let (name, count, values) = (format!("part{}", self.functions), values.len(), values.join(", "));
        self.prelude.line(format_args!(
            "fn {name}({parameter}) -> array<Value, {count}> {{\n{body}    return array({values});\n}}"
        ));
        format!("{name}({argument})")
    }

    fn dtype_of(&self, id: NodeId) -> DType {
        self.listing.nodes[usize::from(id)].dtype
    }

    fn take(&self, table: usize, start: &str, entry: &str, index: NodeId) -> String {
        format!("{}_take({start}, {entry}, {})", INPUT_NAMES[table][0], capitals(self.dtype_of(index)))
    }

    fn step(&mut self, Node { step, dtype }: Node) -> String {
        // Functions go by the type of their first operand. Those of integers are told which it is.
        let call = |name: String, first: NodeId, rest: String| match self.dtype_of(first) {
            dtype if dtype.is_float() => format!("float_{name}(n{first}{rest})"),
            dtype => format!("integer_{name}(n{first}{rest}, {})", capitals(dtype)),
        };
        let kind = kind_of(dtype);
        match step {
            Step::Scalar(slot) => format!("as_{kind}(scalar({slot}u))"),
            Step::Entry(offset) => format!("as_{kind}(entry_at(n{offset}, {}))", capitals(dtype)),
            Step::Curve(x, knots, heights) => format!("curve_at(n{x}, n{knots}, n{heights})"),
            Step::Unary(op, x) => call(snake_case(op), x, String::new()),
            Step::Binary(op, a, b) => call(snake_case(op), a, format!(", n{b}")),
            Step::Compare(op, a, b) => call(snake_case(op), a, format!(", n{b}")),
            Step::Variate(variate, [x, u, v]) => call(snake_case(variate), x, format!(", n{u}, n{v}")),
            Step::Powi(x, slot) => call("powi".into(), x, format!(", i32(scalar({slot}u).x)")),
            Step::Select(condition, a, b) => {
                format!("as_{kind}(select(of_{kind}(n{b}), of_{kind}(n{a}), n{condition}.x != 0u))")
            }
            Step::Cast(x) if self.is_exact(x, dtype) => format!("n{x}"),
            Step::Cast(x) => {
                let from = self.dtype_of(x);
                format!("{}_to_{kind}(n{x}, {}, {})", kind_of(from), capitals(from), capitals(dtype))
            }
            Step::Normalise { measure, x, log } => {
                format!("{}_normalise{}(n{x}, n{measure})", self.fold(measure), if log { "_log" } else { "" })
            }
            Step::Gain(measure) => format!("{}_gain(n{measure})", self.fold(measure)),
            _ => unreachable!("it is loaded or folded"),
        }
    }

    /// Whether a node only chooses among values of `dtype`, as the masks of a softmax do.
    fn is_exact(&self, mut id: NodeId, dtype: DType) -> bool {
        let nodes = &self.listing.nodes;
        while let Step::Select(_, a, b) = nodes[usize::from(id)].step
            && nodes[usize::from(b)].exact_dtype() == dtype
        {
            id = a;
        }
        nodes[usize::from(id)].exact_dtype() == dtype
    }
}

fn kind_of(dtype: DType) -> &'static str {
    if dtype.compute().is_float() { "float" } else { "integer" }
}

/// `LessEqual` as `less_equal`.
fn snake_case(name: impl Debug) -> String {
    let spaced =
        |(at, letter): (usize, char)| [(at > 0 && letter.is_uppercase()).then_some('_'), Some(letter)];
    format!("{name:?}").char_indices().flat_map(spaced).flatten().collect::<String>().to_lowercase()
}

pub fn indented(code: &str) -> String {
    code.lines().flat_map(|line| ["    ", line, "\n"]).collect()
}

/// A loop that `compile.rs` unrolls.
pub fn unrolled(variable: &str, count: &str, body: &str) -> String {
    format!("for (var {variable} = 0u; {variable} < {count}; {variable}++) {{\n{}}}\n", indented(body))
}
