//! Elementwise programs, interpreted a strip at a time.
//!
//! A tile's operands are used where they lie if their rows are dense, and pass through a buffer if not. Each
//! instruction then runs over a strip of a row, and the values between instructions stay in L1.

mod chain;
mod code;
mod kernels;
mod machine;

use arrayvec::ArrayVec;
pub use code::Code;
pub use machine::Machine;
use machine::Stream;

use super::random;
use super::simd::Isa;
use super::summary::{Scratch, Workspace};
use super::tile::{Patch, Tile};
use super::tiling::{Block, Tiling, bundling_axis};
use super::tuning::{PACKED_ROW, TILE, TRANSPOSED_RUN};
use crate::plan::{MAX_INPUTS, MapPlan, OPERANDS, OUT, Origin, Program, X};

/// The buffers of the machine's slots, and of the output, which those of the inputs follow. Draws use the two between.
const SLOTS: usize = 0;
const STAGED: usize = 3;

#[inline(always)]
pub fn tiling<'a>(plan: &'a MapPlan) -> Tiling<'a, OPERANDS> {
    match plan.transposed_axis() {
        Some(axis) => {
            let run =
                TRANSPOSED_RUN.max(TILE / plan.lines.outer[axis].extent / TRANSPOSED_RUN * TRANSPOSED_RUN);
            Tiling::elementwise(&plan.lines.outer, &plan.lines.line, Some(axis), run)
        }
        None => Tiling::elementwise(
            &plan.lines.outer,
            &plan.lines.line,
            bundling_axis(&plan.lines.outer, plan.lines.line.extent),
            TILE,
        )
        .woven(),
    }
}

/// The traffic that takes as long as one element of a program.
pub fn cost(program: &Program) -> usize {
    let stored: usize = program.inputs.iter().map(|input| input.dtype.size()).sum();
    stored + 12 * program.draws.len() + program.nodes.len() / 4
}

pub unsafe fn run(isa: Isa, plan: &MapPlan) {
    let (tiling, program) = (tiling(plan), plan.program);
    let overwritten = |input: usize| program.inputs[input].address == plan.out.address;
    let mut code = Code::compile(program, &[program.last()], plan.out.dtype, overwritten);
    code.prepare_for(tiling.traffic(1));
    tiling.for_each_block(plan.out.dtype.size() + cost(program), |blocks| {
        Workspace::with(|workspace| {
            let mut evaluator =
                Evaluator::new(isa, program, &code, workspace.scratch, tiling.width * tiling.run);
            let mut blocks = blocks.peekable();
            while let Some(block) = blocks.next() {
                let out = block.patch(plan.out, OUT);
                out.write(isa, evaluator.evaluate(Some(out), &block, blocks.peek()));
            }
        });
    });
}

/// Evaluates a program over blocks, on one thread.
pub struct Evaluator<'a> {
    isa: Isa,
    program: &'a Program,
    machine: Machine<'a>,
    scratch: Scratch,
    /// What each input's buffer holds, so that a broadcast input is copied once.
    buffered: ArrayVec<Option<Patch>, MAX_INPUTS>,
}

impl<'a> Evaluator<'a> {
    /// For blocks of up to `elements`.
    #[inline(always)]
    pub unsafe fn new(
        isa: Isa,
        program: &'a Program,
        code: &'a Code,
        scratch: Scratch,
        elements: usize,
    ) -> Self {
        let buffered = program.inputs.iter().map(|_| None).collect();
        Self {
            isa,
            program,
            machine: Machine::new(isa, code, scratch.buffer(SLOTS), elements),
            scratch,
            buffered,
        }
    }

    /// A block's values in their compute type, in the fourth buffer.
    pub unsafe fn values(&mut self, block: &Block<OPERANDS>) -> Patch {
        // They lie as the first input does, which saves turning all the inputs.
        let first = block.patch(self.program.inputs[0], X);
        let turned = first.row_stride == 1 && first.column_stride.abs() > 1;
        let own = if turned { block.turned() } else { *block };
        let Tile { address, dtype, .. } = self.evaluate(None, &own, None);
        let pitch = own.shape.columns as isize;
        Patch::new(
            Origin { address, dtype },
            [first.rows, first.columns],
            if turned { [1, pitch] } else { [pitch, 1] },
        )
    }

    /// Returns where the values are: in `out` if its rows can take them, or else in a buffer.
    unsafe fn evaluate(
        &mut self,
        out: Option<Patch>,
        block: &Block<OPERANDS>,
        next: Option<&Block<OPERANDS>>,
    ) -> Tile {
        let (mut rows, mut columns) = (block.shape.rows, block.shape.columns);
        let mut packed = true;
        let mut where_it_lies = |patch: Patch, operand: usize| {
            let dense = patch.is_packed() || (patch.column_stride == 1 && columns >= PACKED_ROW);
            packed &= patch.is_packed() || !dense;
            // Where the memory just ahead does not lead on to the next block, that block is what to prefetch.
            let step = next.map(|next| next.offset(operand) - block.offset(operand));
            let jump = step.filter(|&step| !patch.is_packed() || step != (rows * columns) as isize);
            let ahead = jump.map(|step| step * patch.origin.dtype.size() as isize);
            dense.then(|| ahead.map_or_else(|| patch.tile(), |ahead| Tile { ahead, ..patch.tile() }))
        };
        let staged =
            |operand: usize, dtype| Tile::packed(self.scratch.buffer(STAGED + operand), dtype, columns);

        let dtype = out.map_or(self.program.dtype().compute(), |out| out.origin.dtype);
        let mut tiles = ArrayVec::<Tile, OPERANDS>::new();
        tiles.push(out.and_then(|out| where_it_lies(out, OUT)).unwrap_or(staged(OUT, dtype)));
        for (input, (&origin, buffered)) in self.program.inputs.iter().zip(&mut self.buffered).enumerate() {
            let (patch, draw) = (block.patch(origin, X + input), self.program.draw(input));
            let tile = if draw.is_none() { where_it_lies(patch, X + input) } else { None };
            let buffer = staged(X + input, origin.dtype);
            if tile.is_none() && buffered.replace(patch) != Some(patch) {
                match draw {
                    Some(draw) => random::draw_patch(self.isa, draw, patch, buffer.address, self.scratch),
                    None => patch.pack(self.isa, origin.dtype, buffer.address),
                }
            }
            tiles.push(tile.unwrap_or(buffer));
        }
        if packed {
            (rows, columns) = (1, rows * columns);
        }
        for row in 0..rows {
            let mut streams = ArrayVec::<Stream, OPERANDS>::new();
            for (operand, tile) in tiles.iter().enumerate() {
                self.machine.bind(operand, tile.row(row));
                if tile.ahead != 0 {
                    streams.push(Stream {
                        ahead: tile.row(row).wrapping_offset(tile.ahead),
                        size: tile.dtype.size(),
                    });
                }
            }
            self.machine.evaluate(columns, &streams);
        }
        tiles[OUT]
    }
}
