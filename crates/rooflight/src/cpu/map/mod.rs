//! Elementwise programs, interpreted a strip at a time.
//!
//! A tile's operands are used where they lie if their rows are dense, and pass through a buffer if not. Each
//! instruction then runs over a strip of a row, and the values between instructions stay in L1.

mod chain;
mod code;
mod functions;
mod halves;
mod kernels;
mod machine;
mod strip;

use std::ops::Range;

use arrayvec::ArrayVec;
pub use code::Code;
pub use machine::Machine;
use machine::Prefetch;
use strip::{Kernel, Strip};

use super::Cpu;
use super::simd::{Isa, prefetch};
use super::streaming::Stores;
use super::tile::{Patch, Tile};
use super::tiling::{Block, Tiling, bundling_axis};
use super::tuning::{CACHE_LINE, Lookahead, PACKED_ROW, STREAMED_PIECE, TILE, TRANSPOSED_RUN, mapped_run};
use super::workspace::{Scratch, Workspace};
use super::{random, streaming};
use crate::DType;
use crate::plan::{Lines, MAX_INPUTS, MapPlan, NodeId, OPERANDS, OUT, Origin, Program, Step, X};

/// The buffers of the machine's slots, and of the output, which those of the inputs follow. Draws use the two between.
const SLOTS: usize = 0;
const STAGED: usize = 3;

/// `longest` is the most of one line that a tile may hold.
#[inline(always)]
pub fn tiling<'a>(plan: &'a MapPlan, longest: usize) -> Tiling<'a, OPERANDS> {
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
            longest,
        )
        .woven(),
    }
}

/// The traffic that takes as long as one element of a program.
pub fn cost(program: &Program) -> usize {
    let stored: usize = program.inputs.iter().map(|input| input.dtype.size()).sum();
    stored + 12 * program.sources.len() + program.nodes.len() / 4
}

pub unsafe fn run(cpu: &Cpu, plan: &MapPlan) {
    match one_kernel(plan) {
        Some((kernel, strip)) => kernel(cpu.isa, &strip),
        None => {
            cpu.writing(Stores::InBursts, plan.out, plan.lines.count(), &plan.program.inputs, |streams| {
                interpret(cpu.isa, plan, streams)
            })
        }
    }
}

/// A short dense map that is a single kernel as it stands takes less time than compiling it would.
#[inline(always)]
fn one_kernel(plan: &MapPlan) -> Option<(Kernel, Strip)> {
    let (Program { nodes, inputs, sources, .. }, Lines { outer, line }) = (plan.program, &plan.lines);
    let is_short = outer.is_empty() && line.extent <= TILE && line.strides[OUT] == 1;
    let (last, loads) = nodes.split_last()?;
    if !is_short || !sources.is_empty() || loads.len() != inputs.len() || last.dtype != plan.out.dtype {
        return None;
    }
    let operand = |node: NodeId| {
        let Step::Input(input) = loads[usize::from(node)].step else { return None };
        let Origin { address, dtype } = inputs[usize::from(input)];
        let is_ready = dtype == dtype.compute() && dtype != DType::Bool && address != plan.out.address;
        (is_ready && line.strides[X + usize::from(input)] == 1).then_some(address.cast_const())
    };
    let (a, b) = match last.step {
        Step::Unary(_, x) => (x, x),
        Step::Binary(_, a, b) | Step::Compare(_, a, b) => (a, b),
        _ => return None,
    };
    let strip = Strip {
        to: plan.out.address,
        a: operand(a)?,
        b: operand(b)?,
        c: std::ptr::null(),
        count: line.extent,
        exponent: 0,
    };
    Some((kernels::of(last.step, loads[usize::from(a)].dtype), strip))
}

#[inline(never)]
unsafe fn interpret(isa: Isa, plan: &MapPlan, streams: bool) {
    let program = plan.program;
    let widest =
        program.inputs.iter().map(|input| input.dtype.size()).fold(plan.out.dtype.size(), usize::max);
    let tiling = tiling(plan, if program.sources.is_empty() { mapped_run(widest) } else { TILE });
    let overwritten = |input: usize| program.inputs[input].address == plan.out.address;
    let mut code = Code::compile(program, &[program.last()], plan.out.dtype, overwritten);
    code.prepare_for(isa, tiling.traffic(1));
    tiling.for_each_block(plan.out.dtype.size() + cost(program), |blocks| {
        Workspace::with(|workspace| {
            let mut evaluator =
                Evaluator::new(isa, program, &code, workspace.scratch, tiling.width * tiling.run);
            let mut blocks = blocks.peekable();
            while let Some(block) = blocks.next() {
                let out = block.patch(plan.out, OUT);
                out.write(isa, evaluator.evaluate(Some(out), streams, &block, blocks.peek()));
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
        let Tile { address, dtype, .. } = self.evaluate(None, false, &own, None);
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
        streams: bool,
        block: &Block<OPERANDS>,
        next: Option<&Block<OPERANDS>>,
    ) -> Tile {
        let (mut rows, mut columns) = (block.shape.rows, block.shape.columns);
        let mut packed = true;
        let Lookahead { map, streamed_map, .. } = Lookahead::here();
        let onward = if streams { streamed_map } else { map } as isize;
        let mut where_it_lies = |patch: Patch, operand: usize| {
            let dense = patch.is_packed() || (patch.column_stride == 1 && columns >= PACKED_ROW);
            packed &= patch.is_packed() || !dense;
            // Where the memory just ahead does not lead on to the next block, that block is what to prefetch.
            let step = next.map(|next| next.offset(operand) - block.offset(operand));
            let jump = step.filter(|&step| !patch.is_packed() || step != (rows * columns) as isize);
            let ahead = jump.map(|step| step * patch.origin.dtype.size() as isize);
            let ahead = ahead.or_else(|| patch.is_packed().then_some(onward));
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
        let fills_lines = |out| Patch { rows, columns, ..out }.can_stream();
        let streams = streams
            && tiles[OUT].address != self.scratch.buffer(STAGED + OUT)
            && (columns * dtype.size() >= STREAMED_PIECE || out.is_some_and(fills_lines));
        for row in 0..rows {
            if streams {
                self.stream_row(&tiles, row, columns);
            } else {
                self.run(&tiles, row, 0..columns, None);
            }
        }
        tiles[OUT]
    }

    /// Computes a row in pieces that end where cache lines do, and streams each out.
    unsafe fn stream_row(&mut self, tiles: &[Tile], row: usize, columns: usize) {
        let (to, size) = (tiles[OUT].row(row), tiles[OUT].dtype.size());
        let (buffer, mut start) = (self.scratch.buffer(STAGED + OUT), 0);
        if !(to.addr() + columns * size).is_multiple_of(CACHE_LINE) {
            prefetch(to.add(columns * size - 1));
        }
        while start < columns {
            let at = to.add(start * size);
            let end = columns.min(start + ((STREAMED_PIECE - at.addr() % CACHE_LINE) >> size.ilog2()));
            self.run(tiles, row, start..end, Some(buffer));
            streaming::copy(self.isa, buffer, at, (end - start) * size);
            start = end;
        }
    }

    /// Computes part of a row, into the output's tile or else into `buffer`.
    #[inline(always)]
    unsafe fn run(&mut self, tiles: &[Tile], row: usize, part: Range<usize>, buffer: Option<*mut u8>) {
        let mut prefetches = ArrayVec::<Prefetch, OPERANDS>::new();
        for (operand, tile) in tiles.iter().enumerate() {
            let (size, buffer) = (tile.dtype.size(), buffer.filter(|_| operand == OUT));
            let at = tile.row(row).add(part.start * size);
            self.machine.bind(operand, buffer.unwrap_or(at));
            if tile.ahead != 0 && buffer.is_none() {
                prefetches.push(Prefetch { ahead: at.wrapping_offset(tile.ahead), size });
            }
        }
        self.machine.evaluate(part.len(), &prefetches);
    }
}
