//! One pass over memory, and the plan that it becomes.

use arrayvec::ArrayVec;

use super::apart::Apart;
use super::frame::Frame;
use super::pieces::Pieces;
use crate::error::Result;
use crate::ops::map::{Expression, Spacing};
use crate::ops::reduce::Reduce;
use crate::ops::sobol::DigitRows;
use crate::plan::{Lines, MAX_OUTPUTS, NodeId, OUT, Output, Per, Program, RowsPlan, Source, Step, Strides};
use crate::view::Region;
use crate::{DType, MAX_RANK};

/// A node that is stored, and how its output lies in the pass.
pub struct Written {
    pub node: NodeId,
    pub per: Per,
    pub frame: Frame,
}

pub enum Ending {
    /// Of the last node.
    Reduce(Reduce),
    /// Of these, with no program.
    Apart(Box<Apart>, Vec<Region>),
    /// Into a temporary, with no program.
    Upload(Box<DigitRows>),
    /// With the axis of the rows, and the inputs that have one value for each.
    Stores { written: ArrayVec<Written, MAX_OUTPUTS>, row: Option<usize>, per_row: u32 },
}

pub struct Pass {
    pub values: Box<Expression>,
    pub ending: Ending,
}

impl Pass {
    fn spacing(&self, written: &Written, out: &Region) -> Spacing {
        written.frame.spacing(out.layout.strides(), self.values.shape())
    }

    /// Whether to write its result of this number to `out` could spoil an input that it has yet to read.
    pub fn could_spoil(&self, number: usize, out: &Region) -> bool {
        if let Ending::Apart(_, arguments) = &self.ending {
            return arguments.iter().any(|argument| argument.origin.address == out.origin.address);
        }
        let Expression { program, spacings, .. } = &*self.values;
        let is_element_for_element = |input: usize| match &self.ending {
            Ending::Stores { written, .. } => {
                written[number].per == Per::Element && spacings[input] == self.spacing(&written[number], out)
            }
            _ => false,
        };
        (0..spacings.len()).filter(|&input| program.inputs[input].address == out.origin.address).any(
            |input| match program.source(input) {
                Source::Stored => !is_element_for_element(input),
                Source::Table { .. } => true,
                Source::Drawn(_) | Source::Counted => false,
            },
        )
    }

    /// `outs` are outputs of the call or temporaries, which are not empty and which it cannot spoil.
    pub fn run(&mut self, pieces: Pieces<'_>, outs: &[Region]) -> Result<()> {
        let backend = pieces.device.backend();
        let (written, row, per_row) = match &self.ending {
            Ending::Reduce(op) => return pieces.reduce(op, &mut self.values, &outs[0]),
            Ending::Apart(op, arguments) => return op.run(pieces.device, arguments, &outs[0]),
            Ending::Upload(table) => {
                let bytes: Vec<_> = table.words().into_iter().flat_map(u32::to_ne_bytes).collect();
                // SAFETY: the temporary has the table's shape.
                return unsafe { backend.upload(&bytes, outs[0].origin.address) };
            }
            Ending::Stores { written, row, per_row } => (written, *row, *per_row),
        };
        let has_statistics = self.values.program.nodes.iter().any(|node| node.step.is_statistic());
        let all_are = |per| !has_statistics && written.iter().all(|own| own.per == per);
        let is_map = all_are(Per::Element) || all_are(Per::Row);
        let mut shape: ArrayVec<_, MAX_RANK> = self.values.shape().iter().copied().collect();
        if let Some(row) = row.filter(|_| all_are(Per::Row)) {
            shape[row] = 1;
        }
        let spacings: ArrayVec<_, MAX_OUTPUTS> =
            written.iter().zip(outs).map(|(own, out)| self.spacing(own, out)).collect();
        if let (true, [out]) = (is_map, outs) {
            let program = &mut self.values.program;
            if stored_node(program, program.last(), out) + 1 == program.last() {
                program.nodes.pop();
            }
            let layout = crate::Layout::strided(&shape, &spacings[0][MAX_RANK - shape.len()..])?;
            return self.values.store(backend, &Region { layout, ..*out });
        }

        let lead = self.values.lead_with_largest();
        let differ = (per_row ^ per_row >> lead) & 1;
        let outputs = written.iter().zip(outs).map(|(own, out)| Output {
            origin: out.origin,
            node: stored_node(&self.values.program, own.node, out),
            per: if is_map { Per::Element } else { own.per },
        });
        let mut plan = RowsPlan {
            program: &self.values.program,
            outputs: outputs.collect(),
            per_row: if is_map { 0 } else { per_row ^ (differ | differ << lead) },
            lines: Lines::default(),
            visible: None,
        };
        let (inputs, rank) = (self.values.spacings.len(), shape.len());
        let of = |operand: usize, axis: usize| match operand {
            OUT => spacings[0][MAX_RANK - rank + axis],
            _ if operand <= inputs => self.values.stride(operand, rank, axis),
            _ => spacings[operand - inputs][MAX_RANK - rank + axis],
        };
        let strides = Strides { operands: plan.operands(), of };
        match row.filter(|_| !is_map) {
            Some(row) => plan.lines.lay_rows(&shape, strides, row),
            None => plan.lines.lay_elementwise(&shape, strides),
        }
        // SAFETY: see `Call`.
        unsafe { backend.rows(&plan) }
    }
}

/// A store rounds too, so a cast of f32 to the fp8 of `out` would only convert there and back.
fn stored_node(program: &Program, node: NodeId, out: &Region) -> NodeId {
    let (Step::Cast(x), true) = (program.nodes[usize::from(node)].step, out.dtype().is_fp8()) else {
        return node;
    };
    if program.dtype_of(node) == out.dtype() && program.dtype_of(x).compute() == DType::F32 {
        x
    } else {
        node
    }
}
