//! Prints programs for `expression.wgsl`, and binds their inputs for `program.wgsl`.

use std::fmt::{Debug, Write};

use arrayvec::ArrayVec;

use super::kernel::{Constant, Prelude};
use super::launch::Launch;
use super::operand::Access;
use super::space::{Space, Start, widened};
use crate::DType;
use crate::error::{Result, ensure};
use crate::plan::{
    Axis, Drawn, MAX_INPUTS, Node, NodeId, Nodes, OPERANDS, Origin, Program, Results, Step, X, needed,
};

/// Of each input, and of the count that stands in for it if it is drawn.
const NAMES: [[&str; 2]; MAX_INPUTS] = [
    ["a", "a_element"],
    ["b", "b_element"],
    ["c", "c_element"],
    ["d", "d_element"],
    ["e", "e_element"],
    ["f", "f_element"],
    ["g", "g_element"],
    ["h", "h_element"],
];
const PER_BLOCK: usize = 4;

/// A program less its addresses and scalar values.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Expression {
    nodes: Nodes,
    /// Each takes an array of the inputs, and gives one of these nodes.
    functions: ArrayVec<(&'static str, Results), 3>,
    /// The inputs that are operands, with how those that are drawn lie along their vectors.
    inputs: ArrayVec<Option<(Drawn, DType, Access)>, MAX_INPUTS>,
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

pub fn refuse_f64(program: &Program) -> Result<()> {
    let wide = program.nodes.iter().any(|node| node.dtype == DType::F64);
    ensure!(!wide, Unsupported, "{}", super::job::NO_F64);
    Ok(())
}

/// The space of an output and a program's inputs. A draw is a count of its elements.
pub fn space(
    out: Option<Origin>,
    program: &Program,
    axes: impl IntoIterator<Item = Axis<OPERANDS>>,
) -> Result<Space> {
    refuse_f64(program)?;
    let origins = [out].into_iter().chain(program.inputs.iter().copied().map(Some));
    let mut space = Space::new(origins, axes.into_iter().map(|axis| widened(&axis)));
    for &(input, draw) in &program.draws {
        space.starts[X + input] = Start { element: None, at: space.starts[X + input].at / draw.dtype.size() };
    }
    Ok(space)
}

/// The size of a program's widest input.
pub fn widest(program: &Program) -> usize {
    program.inputs.iter().map(|input| input.dtype.size()).max().unwrap_or(1)
}

impl Launch<'_> {
    /// Gives the kernel these functions of a program with that many inputs, and its scalars.
    pub fn functions(
        &mut self,
        program: &Program,
        inputs: usize,
        functions: &[(&'static str, &[NodeId])],
    ) -> &mut Expression {
        self.scalars.extend(program.words());
        self.constant("INPUTS", inputs.max(1));
        let functions =
            functions.iter().map(|&(name, results)| (name, results.iter().copied().collect())).collect();
        self.key.expression.insert(Expression {
            nodes: program.nodes.clone(),
            functions,
            inputs: ArrayVec::new(),
        })
    }

    /// Gives it a program as `evaluate`, and declares its inputs as the next operands. `axis_of` says which way an
    /// operand's vectors lie. If they are `shifted`, they are cut where the output is aligned.
    pub fn program(
        &mut self,
        program: &Program,
        vector: usize,
        shifted: bool,
        axis_of: impl Fn(usize) -> usize,
    ) {
        self.functions(program, program.inputs.len(), &[("evaluate", &[program.last()])]);
        let mut inputs = ArrayVec::new();
        for ((input, origin), names) in program.inputs.iter().enumerate().zip(NAMES) {
            let (slot, drawn, space) = (X + input, program.drawn(input), self.space);
            let operand = self.input(names[usize::from(drawn.is_some())], vector, axis_of(slot));
            let moved = |access| if shifted && access == Access::Aligned { Access::Shifted } else { access };
            operand.access = moved(operand.access);
            inputs.push(drawn.map(|drawn| {
                // The shader counts elements in 32 bits, from the start of a block.
                self.scalars[drawn.slot + 2] += (space.starts[slot].at / PER_BLOCK) as u64;
                self.counted_from[slot] = space.starts[slot].at / PER_BLOCK * PER_BLOCK;
                (drawn, origin.dtype, moved(drawn_access(space, slot, vector, axis_of(slot))))
            }));
        }
        self.key.expression.as_mut().expect("it has just been given").inputs = inputs;
    }
}

/// A draw is aligned if each of its vectors starts a block.
fn drawn_access(space: &Space, slot: usize, vector: usize, axis: usize) -> Access {
    let others = space.axes.iter().enumerate().filter(|&(other, own)| other != axis && own.extent > 1);
    let starts =
        others.fold(space.starts[slot].at | vector, |bits, (_, own)| bits | own.strides[slot].unsigned_abs());
    match space.axes[axis].strides[slot] {
        0 => Access::Broadcast,
        1 if starts.is_multiple_of(PER_BLOCK) => Access::Aligned,
        1 => Access::Shifted,
        _ => Access::Strided,
    }
}
