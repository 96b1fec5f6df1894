//! Prints programs for `expression.wgsl`.

use std::fmt::{Debug, Write};

use arrayvec::ArrayVec;

use super::prelude::{Constant, Prelude};
use super::space::Access;
use crate::DType;
use crate::plan::{Drawn, MAX_INPUTS, Node, NodeId, Nodes, Results, Step, needed};

/// Of each input, and of the count that stands in for it if it is drawn.
pub const NAMES: [[&str; 2]; MAX_INPUTS] = [
    ["a", "a_element"],
    ["b", "b_element"],
    ["c", "c_element"],
    ["d", "d_element"],
    ["e", "e_element"],
    ["f", "f_element"],
    ["g", "g_element"],
    ["h", "h_element"],
    ["in8", "in8_element"],
    ["in9", "in9_element"],
    ["in10", "in10_element"],
    ["in11", "in11_element"],
    ["in12", "in12_element"],
    ["in13", "in13_element"],
    ["in14", "in14_element"],
    ["in15", "in15_element"],
];

/// A program less its addresses and scalar values.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Expression {
    pub nodes: Nodes,
    /// Each takes an array of the inputs, and gives one of these nodes.
    pub functions: ArrayVec<(&'static str, Results), 3>,
    /// The inputs that are operands, with how those that are drawn lie along their vectors.
    pub inputs: ArrayVec<Option<(Drawn, DType, Access)>, MAX_INPUTS>,
}

/// `LessEqual` as `less_equal`.
fn snake_case(name: impl Debug) -> String {
    let spaced =
        |(at, letter): (usize, char)| [(at > 0 && letter.is_uppercase()).then_some('_'), Some(letter)];
    format!("{name:?}").char_indices().flat_map(spaced).flatten().collect::<String>().to_lowercase()
}

impl Expression {
    pub fn print(&self, prelude: &mut Prelude) {
        for (name, results) in &self.functions {
            self.print_function(name, results, &mut prelude.text);
        }
        for (input, [name, _]) in self.inputs.iter().zip(NAMES) {
            prelude.inputs.push(name);
            let Some((Drawn { philox, distribution, slot }, dtype, access)) = *input else { continue };
            let constants: [(_, Constant); _] = [
                ("PHILOX", philox.into()),
                ("DISTRIBUTION", distribution.name().into()),
                ("WORDS", slot.into()),
                ("TYPE", dtype.into()),
                ("ACCESS", Constant::Access(access)),
            ];
            constants.into_iter().for_each(|(suffix, value)| {
                prelude.declare(&format!("{}_{suffix}", name.to_uppercase()), value)
            });
            let _ = writeln!(prelude.text, "#include \"draw.wgsl\" as {name}");
        }
    }

    fn print_function(&self, name: &str, results: &[NodeId], text: &mut String) {
        let kind = |dtype: DType| if dtype.is_float() { "float" } else { "integer" };
        let constant = |dtype: DType| dtype.to_string().to_uppercase();
        let dtype_of = |id: NodeId| self.nodes[usize::from(id)].dtype;
        // Functions go by the type of their first operand. Those of integers are told which it is.
        let call = |name: String, first: NodeId, rest: String| match dtype_of(first) {
            dtype if dtype.is_float() => format!("float_{name}(n{first}{rest})"),
            dtype => format!("integer_{name}(n{first}{rest}, {})", constant(dtype)),
        };
        let _ = writeln!(text, "fn {name}(inputs: Inputs) -> array<Value, {}> {{", results.len());
        for (id, Node { step, dtype }) in needed(&self.nodes, results) {
            let value = match step {
                Step::Input(input) => format!("as_{}(inputs[{input}])", kind(dtype)),
                Step::Scalar(slot) => format!("as_{}(scalar({slot}u))", kind(dtype)),
                Step::Unary(op, x) => call(snake_case(op), x, String::new()),
                Step::Binary(op, a, b) => call(snake_case(op), a, format!(", n{b}")),
                Step::Compare(op, a, b) => call(snake_case(op), a, format!(", n{b}")),
                Step::Powi(x, slot) => call("powi".into(), x, format!(", i32(scalar({slot}u).x)")),
                Step::Select(condition, a, b) => {
                    format!("as_{0}(select(of_{0}(n{b}), of_{0}(n{a}), n{condition}.x != 0u))", kind(dtype))
                }
                Step::Take(..) | Step::Reduce(..) | Step::Measure(..) | Step::Normalise { .. } => {
                    unimplemented!()
                }
                Step::Cast(x) => {
                    let from = dtype_of(x);
                    format!(
                        "{}_to_{}(n{x}, {}, {})",
                        kind(from),
                        kind(dtype),
                        constant(from),
                        constant(dtype)
                    )
                }
            };
            let _ = writeln!(text, "    let n{id} = {value};");
        }
        let results: Vec<_> = results.iter().map(|&id| format!("of_{}(n{id})", kind(dtype_of(id)))).collect();
        let _ = writeln!(text, "    return array({});\n}}", results.join(", "));
    }
}
