//! Binds a program's inputs for `program.wgsl`.

use arrayvec::ArrayVec;

use super::expression::{Expression, NAMES};
use super::job::Job;
use super::launch::Launch;
use super::space::{Access, Space, Start, widened};
use crate::Result;
use crate::plan::{Axis, NodeId, Origin, Program, X};

const PER_BLOCK: usize = 4;

/// The space of an output and a program's inputs. A draw is a count of its elements.
pub fn space<const N: usize>(
    job: &Job<'_>,
    out: Option<Origin>,
    program: &Program,
    axes: impl IntoIterator<Item = Axis<N>>,
) -> Result<Space> {
    job.refuse_f64(program)?;
    let origins = [out].into_iter().chain(program.inputs.iter().copied().map(Some));
    let mut space = Space::new(origins, axes.into_iter().map(|axis| widened(&axis)));
    for (input, draw) in (0..program.inputs.len()).filter_map(|input| Some((input, program.draw(input)?))) {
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
            let (slot, drawn, space) = (
                X + input,
                if let crate::plan::SourceKey::Drawn(drawn) = program.source_key(input) {
                    Some(drawn)
                } else {
                    None
                },
                self.space,
            );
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
