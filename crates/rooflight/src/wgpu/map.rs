//! Elementwise expressions.

use std::fmt::{Debug, Write};

use arrayvec::ArrayVec;

use super::job::Job;
use super::launch::Launch;
use super::operand::Access;
use super::space::{Element, Space, Start, widened};
use super::tuning::{THREADS, vector_of};
use crate::plan::{Axis, BinaryOp, MAX_INPUTS, MAX_NODES, MapPlan, Node, OUT, Step};
use crate::{DType, Result};

const NAMES: [&str; 1 + MAX_INPUTS] = ["out", "a", "b", "c"];
/// The squares along each side of a workgroup of `map_blocks.wgsl`.
const SIDE: usize = THREADS.isqrt();

/// A program less its addresses and scalar values.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Expression(ArrayVec<Node, MAX_NODES>);

/// `LessEqual` as `less_equal`.
fn snake_case(name: impl Debug) -> String {
    let spaced =
        |(at, letter): (usize, char)| [(at > 0 && letter.is_uppercase()).then_some('_'), Some(letter)];
    format!("{name:?}").char_indices().flat_map(spaced).flatten().collect::<String>().to_lowercase()
}

impl Expression {
    /// Declares `evaluate`, in terms of `program.wgsl`.
    pub fn print(&self, text: &mut String) {
        let kind = |dtype: DType| if dtype.is_float() { "float" } else { "integer" };
        let constant = |dtype: DType| dtype.to_string().to_uppercase();
        let dtype_of = |id: u8| self.0[usize::from(id)].dtype;
        // Functions go by the type of their first operand. Those of integers are told which it is.
        let call = |name: String, first: u8, rest: String| match dtype_of(first) {
            dtype if dtype.is_float() => format!("float_{name}(n{first}{rest})"),
            dtype => format!("integer_{name}(n{first}{rest}, {})", constant(dtype)),
        };
        text.push_str("fn evaluate(a: Value, b: Value, c: Value) -> Value {\n");
        for (id, &Node { step, dtype }) in self.0.iter().enumerate() {
            let value = match step {
                Step::Input(input) => format!("as_{}({})", kind(dtype), NAMES[1 + usize::from(input)]),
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
        let last = self.0.len() - 1;
        let _ = writeln!(text, "    return of_{}(n{last});\n}}", kind(self.0[last].dtype));
    }
}

struct Map<'a> {
    expression: Expression,
    scalars: &'a [u64],
}

pub fn run(job: &mut Job<'_>, plan: &MapPlan) -> Result<()> {
    let map = Map { expression: Expression(plan.program.nodes.clone()), scalars: &plan.program.scalars };
    let mut space = Space::new(plan.operands().map(Some), plan.lines.axes().iter().map(widened));
    let (rank, along) = (space.rank(), plan.lines.line.extent);
    // Squares that are mostly empty gain nothing over the caches.
    let down = plan.transposed_axis().filter(|&axis| plan.lines.outer[axis].extent.min(along) >= 16);
    down.inspect(|&axis| space.axes[axis..rank - 1].rotate_left(1));
    for piece in job.pieces(space, rank)? {
        if down.is_some() { map.blocks(job, &piece) } else { map.lines(job, &piece) }?;
    }
    Ok(())
}

/// Zeroes `count` states.
pub fn clear(job: &mut Job<'_>, states: Start, count: usize) -> Result<()> {
    let mut space = Space::new([], [widened(&Axis { extent: 4 * count, strides: [1] })]);
    space.starts[OUT] = Start { element: Some(Element::Of(DType::U32)), ..states };
    let zero = Node { step: Step::Scalar(0), dtype: DType::U32 };
    Map { expression: Expression([zero].into_iter().collect()), scalars: &[0] }.lines(job, &space)
}

/// Copies the elements of the operand after the output, as they are.
pub fn copy(job: &mut Job<'_>, mut space: Space, dtype: DType) -> Result<()> {
    let (dtype, rank) = (dtype.unsigned(), space.rank());
    space.starts[..2].iter_mut().for_each(|start| start.element = Some(Element::Of(dtype)));
    let map = Map {
        expression: Expression([Node { step: Step::Input(0), dtype }].into_iter().collect()),
        scalars: &[],
    };
    job.pieces(space, rank)?.iter().try_for_each(|piece| map.lines(job, piece))
}

/// Adds the two operands after the output.
pub fn add(job: &mut Job<'_>, space: &Space, dtype: DType) -> Result<()> {
    let steps = [Step::Input(0), Step::Input(1), Step::Binary(BinaryOp::Add, 0, 1)];
    Map { expression: Expression(steps.map(|step| Node { step, dtype }).into_iter().collect()), scalars: &[] }
        .lines(job, space)
}

impl Map<'_> {
    fn launch<'a>(&self, shader: &'static str, space: &'a Space, vector: usize) -> Launch<'a> {
        let mut launch = Launch::new(shader, space, space.rank());
        launch.expression(&self.expression).constant("VECTOR", vector);
        launch.settings(self.scalars.iter().flat_map(|&bits| [bits as u32, (bits >> 32) as u32]));
        launch
    }

    fn lines(&self, job: &mut Job<'_>, space: &Space) -> Result<()> {
        let along = space.rank() - 1;
        let extent = space.axes[along].extent;
        let vector = vector_of(space.starts.map(Start::size), extent);
        let mut launch = self.launch("map", space, vector);
        // Vectors are cut where the output is aligned, which is up to a vector before each line starts.
        let shifted = launch.output(NAMES[OUT], vector, along).access == Access::Shifted;
        for name in &NAMES[1..] {
            let input = launch.input(name, vector, along);
            if shifted && input.access == Access::Aligned {
                input.access = Access::Shifted;
            }
        }
        launch.counts[along] = (extent + if shifted { vector - 1 } else { 0 }).div_ceil(vector);
        let groups = launch.points().div_ceil(THREADS);
        job.push(launch, groups)
    }

    fn blocks(&self, job: &mut Job<'_>, space: &Space) -> Result<()> {
        let (down, along) = (space.rank() - 2, space.rank() - 1);
        let vector = vector_of(space.starts.map(Start::size), 4);
        let mut launch = self.launch("map_blocks", space, vector);
        let out = launch.output(NAMES[OUT], vector, along);
        out.access = out.access.unshifted();
        for (slot, name) in NAMES.iter().enumerate().skip(1) {
            let turned = space.axes[down].strides[slot] == 1 && space.axes[along].strides[slot].abs() > 1;
            launch.input(name, vector, if turned { down } else { along });
        }
        launch.constant("SIDE", SIDE).counts[down..]
            .iter_mut()
            .for_each(|count| *count = count.div_ceil(SIDE * vector));
        let groups = launch.points();
        job.push(launch, groups)
    }
}
