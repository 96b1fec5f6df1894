//! Elementwise programs, interpreted a strip at a time.
//!
//! A tile's operands are used where they lie if their rows are dense, and pass through a buffer if not. Each
//! instruction then runs over a strip of a row, and the values between instructions stay in L1.

mod code;
mod kernels;

use code::{Code, OPERANDS};

use super::simd::Isa;
use super::summary::{Scratch, Workspace};
use super::tile::{Buffer, Patch, Tile, prefetch_span};
use super::tiling::{Block, Tiling, bundling_axis};
use super::tuning::{PACKED_ROW, TILE, TRANSPOSED_RUN};
use crate::plan::{MapPlan, OUT};

pub unsafe fn run(isa: Isa, plan: &MapPlan) {
    let tiling = match plan.transposed_axis() {
        Some(axis) => {
            let run =
                TRANSPOSED_RUN.max(TILE / plan.lines.outer[axis].extent / TRANSPOSED_RUN * TRANSPOSED_RUN);
            Tiling::elementwise(&plan.lines, Some(axis), run)
        }
        None => Tiling::elementwise(&plan.lines, bundling_axis(&plan.lines), TILE).woven(),
    };
    let code = Code::compile(&plan.program, plan.out);
    let bytes = plan.operands().map(|origin| origin.dtype.size()).sum();
    tiling.for_each_block(bytes, &|blocks| {
        Workspace::with(|workspace| {
            let mut slots = Buffer::new();
            let mut machine = code.start(isa, slots.address(), tiling.width * tiling.run);
            let mut buffered = [None; OPERANDS];
            let mut blocks = blocks.peekable();
            while let Some(block) = blocks.next() {
                run_block(
                    isa,
                    plan,
                    &mut machine,
                    [&block, blocks.peek().unwrap_or(&block)],
                    workspace.scratch,
                    &mut buffered,
                );
            }
        });
    });
}

/// In the order of the plan's strides.
/// `buffered` is what each buffer holds, so that a broadcast input is copied once.
unsafe fn run_block(
    isa: Isa,
    plan: &MapPlan,
    machine: &mut code::Machine<'_>,
    [block, next]: [&Block<OPERANDS>; 2],
    buffers: Scratch,
    buffered: &mut [Option<Patch>; OPERANDS],
) {
    let (mut rows, mut columns) = (block.shape.rows, block.shape.columns);
    let out = block.patch(plan.out, OUT);
    let mut tiles = arrayvec::ArrayVec::<Tile, OPERANDS>::new();
    let mut packed = true;
    for (operand, origin) in plan.operands().enumerate() {
        let patch = block.patch(origin, operand);
        if patch.is_packed() || (patch.column_stride == 1 && columns >= PACKED_ROW) {
            packed &= patch.is_packed();
            // Where the memory just ahead does not lead on to the next block, that block is what to prefetch.
            let step = next.offsets[operand] - block.offsets[operand];
            let streams = patch.is_packed() && step == (rows * columns) as isize;
            tiles.push(if streams {
                patch.tile()
            } else {
                Tile { ahead: step * origin.dtype.size() as isize, ..patch.tile() }
            });
            continue;
        }
        if operand != OUT && buffered[operand].replace(patch) != Some(patch) {
            patch.pack(isa, origin.dtype, buffers[operand]);
        }
        tiles.push(Tile::packed(buffers[operand], origin.dtype, columns));
    }
    if packed {
        (rows, columns) = (1, rows * columns);
    }
    for row in 0..rows {
        for start in (0..columns).step_by(machine.strip()) {
            let count = machine.strip().min(columns - start);
            for (operand, tile) in tiles.iter().enumerate() {
                let address = tile.row(row).add(start * tile.dtype.size());
                machine.bind(operand, address);
                if tile.ahead != 0 {
                    prefetch_span(address.wrapping_offset(tile.ahead), count * tile.dtype.size());
                }
            }
            machine.evaluate(count);
        }
    }
    out.write(isa, tiles[OUT]);
}
