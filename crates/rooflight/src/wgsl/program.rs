//! Binds a program's inputs.

use arrayvec::ArrayVec;

use super::job::Job;
use super::launch::Launch;
use super::listing::{INPUT_NAMES, Inlet, Listing};
use super::space::{Access, Space, Start, widened};
use super::variant::Printout;
use crate::Result;
use crate::plan::{Axis, Origin, Program, Source, SourceKey, Step, X};

const PER_BLOCK: usize = 4;

/// The space of an output and a program's inputs. A draw is a count of its elements.
pub fn space<'a, const N: usize>(
    job: &Job<'_>,
    out: Option<Origin>,
    program: &Program,
    axes: impl IntoIterator<Item = &'a Axis<N>>,
) -> Result<Space> {
    job.refuse_f64(program)?;
    let origins = [out].into_iter().chain(program.inputs.iter().copied().map(Some));
    let mut space = Space::new(origins, axes.into_iter().map(widened));
    for &(input, source) in &program.sources {
        let start = &mut space.starts[X + input];
        *start = match source {
            Source::Stored => *start,
            Source::Drawn(_) | Source::Counted => Start::count(start.at / start.size()),
            Source::Table { extent, stride } => start.with_entries(extent, stride),
        };
    }
    Ok(space)
}

/// The size of a program's widest input.
pub fn widest(program: &Program) -> usize {
    program.inputs.iter().map(|input| input.dtype.size()).max().unwrap_or(1)
}

/// How a kernel goes through a program's elements.
#[derive(Clone, Copy)]
pub struct Traversal {
    pub vector: usize,
    /// Along which the vectors that it computes lie.
    pub axis: usize,
    /// Whether they are cut where the output is aligned.
    pub shifted: bool,
    /// An input that is dense along this axis, and not along the other, is loaded along it.
    pub turned: Option<usize>,
    /// Whether they lie across lines, each of which has statistics of its own.
    pub crosses_lines: bool,
}

impl Traversal {
    pub fn along(axis: usize, vector: usize) -> Self {
        Self { vector, axis, shifted: false, turned: None, crosses_lines: false }
    }

    /// A bit for each table that is dense along the vectors, and whose indices are all the same along them.
    fn tables_taken_whole(self, program: &Program, space: &Space) -> u32 {
        let stride = |input: usize| space.axes[self.axis].strides[X + input];
        let tables = program.sources.iter().filter(|&&(input, source)| {
            matches!(source, Source::Table { .. }) && stride(input) == 1 && self.vector > 1
        });
        let mut whole = tables.map(|&(input, _)| 1 << input).sum();
        if whole == 0 {
            return 0;
        }
        let mut varies: Vec<bool> = Vec::with_capacity(program.nodes.len());
        for node in &program.nodes {
            let inherits = node.step.arguments().iter().any(|&id| varies[usize::from(id)]);
            varies.push(match node.step {
                Step::Input(input) => stride(input.into()) != 0,
                Step::Take(table, _) => {
                    whole &= !(u32::from(inherits) << table);
                    inherits || stride(table.into()) != 0
                }
                step if step.is_statistic() => self.crosses_lines,
                _ => inherits,
            });
        }
        whole
    }
}

impl Launch<'_> {
    /// Gives the kernel a program with that many inputs, and its scalars.
    pub fn list(&mut self, program: &Program, inputs: usize, form: Printout) -> &mut Listing {
        self.scalars.extend(program.words());
        self.constant("INPUTS", inputs.max(1));
        let listing = Listing { nodes: program.nodes[..].into(), inlets: ArrayVec::new() };
        &mut self.key.program.insert((listing, form)).0
    }

    /// As [`list`](Self::list), and declares its inputs as the next operands.
    pub fn program(&mut self, program: &Program, traversal: Traversal, form: Printout) {
        self.list(program, program.inputs.len(), form);
        let (space, Traversal { vector, shifted, .. }) = (self.space, traversal);
        let whole = traversal.tables_taken_whole(program, space);
        let moved = |access| if shifted && access == Access::Aligned { Access::Shifted } else { access };
        for ((input, origin), names) in program.inputs.iter().enumerate().zip(INPUT_NAMES) {
            let (slot, source, is_taken_whole) =
                (X + input, program.source_key(input), whole >> input & 1 == 1);
            let stride = |axis: usize| space.axes[axis].strides[slot];
            let turned =
                traversal.turned.filter(|&down| stride(down) == 1 && stride(traversal.axis).abs() > 1);
            let (axis, is_stored) = (turned.unwrap_or(traversal.axis), source == SourceKey::Stored);
            let is_gathered = matches!(source, SourceKey::Table(_)) && !is_taken_whole;
            let operand =
                self.input(names[usize::from(!is_stored)], if is_gathered { 1 } else { vector }, axis);
            if !is_gathered {
                operand.access = moved(operand.access);
            }
            let access = match (source, stride(axis)) {
                (SourceKey::Stored, _) => operand.access,
                (_, 0) => Access::Broadcast,
                (SourceKey::Drawn(_), 1) if starts_blocks(space, slot, vector, axis) => {
                    moved(Access::Aligned)
                }
                (_, 1) => Access::Shifted,
                _ => Access::Strided,
            };
            if let SourceKey::Drawn(drawn) = source {
                // The shader counts elements in 32 bits, from the start of a block.
                self.scalars[drawn.slot + 2] += (space.starts[slot].at / PER_BLOCK) as u64;
                self.counted_from.push((slot, space.starts[slot].at / PER_BLOCK * PER_BLOCK));
            }
            let (listing, _) = self.key.program.as_mut().expect("it has just been given");
            listing.inlets.push(Inlet { source, dtype: origin.dtype, access, is_taken_whole });
        }
    }
}

/// Whether each of a draw's vectors starts a block.
fn starts_blocks(space: &Space, slot: usize, vector: usize, axis: usize) -> bool {
    let others = space.axes.iter().enumerate().filter(|&(other, own)| other != axis && own.extent > 1);
    let starts =
        others.fold(space.starts[slot].at | vector, |bits, (_, own)| bits | own.strides[slot].unsigned_abs());
    starts.is_multiple_of(PER_BLOCK)
}
