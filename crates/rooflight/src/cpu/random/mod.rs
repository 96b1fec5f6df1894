//! Random fills. Each tile's words are generated into a buffer, a block to a lane, and then shaped.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod distributions;
pub mod sobol;
mod streams;
mod words;

use std::mem::MaybeUninit;

use distributions::{normals, normals_f64, uniform_f64, uniforms};
pub use streams::Streams;
use words::{CHAINS, philox, xorshift32};

use super::host::Cpu;
use super::room::Room;
use super::simd::{Isa, vectorize, vectorize_widely, with_format};
use super::tile::{Patch, Tile, TileBuffer};
use super::tiling::Tiling;
use super::tuning::{MAX_LANES, TILE};
use super::workspace::Workspace;
use crate::DType;
use crate::plan::{Distribution, OUT, Origin, RandomInput, RandomPlan, Words, per_block};

/// The elements made at a time: few enough that the stores of one batch drain while the next is computed.
const BATCH: usize = 512;
/// The most blocks of Philox that are made together.
pub const BLOCKS_AT_ONCE: usize = CHAINS * MAX_LANES / 2;

pub unsafe fn run(&Cpu { isa, .. }: &Cpu, plan: &RandomPlan) {
    // Along the innermost outer axis, the lines of a tile are neighbours in the stream.
    let tiling =
        Tiling::elementwise(&plan.lines.outer, &plan.lines.line, plan.lines.outer.len().checked_sub(1), TILE);
    let dtype = plan.out.dtype;
    // Making an element takes about as long as moving 16 bytes.
    tiling.for_each_block(16, |blocks| {
        Workspace::with(|Workspace { scratch, .. }| {
            blocks.for_each(|block| {
                let out = block.patch(plan.out, OUT);
                let tile = if out.is_packed() {
                    out.tile()
                } else {
                    Tile::packed(scratch.output(), dtype, out.columns)
                };
                let first = plan.draw.first + block.offset(RandomPlan::INDEX) as u64;
                fill(
                    isa,
                    RandomInput { first, ..plan.draw },
                    out.rows * out.columns,
                    tile.address,
                    scratch.words(),
                );
                out.write(isa, tile);
            })
        });
    });
}

/// Packs at `to` the elements that a patch of a program's draw stands for.
pub unsafe fn draw_patch(isa: Isa, draw: RandomInput, patch: Patch, to: *mut u8) {
    let room = Room::new(2 * size_of::<TileBuffer>());
    let (words, runs) = (room.address, room.address.add(size_of::<TileBuffer>()));
    let (size, first) =
        (draw.dtype.size(), draw.first + (patch.origin.address.addr() / draw.dtype.size()) as u64);
    if patch.is_packed() {
        return fill(isa, RandomInput { first, ..draw }, patch.rows * patch.columns, to, words);
    }
    // Each different element is drawn once, in runs along the axis that the stream lies on, and then put in place.
    let own = |extent: usize, stride: isize| (if stride == 0 { 1 } else { extent }, stride as usize);
    let (rows, columns) = (own(patch.rows, patch.row_stride), own(patch.columns, patch.column_stride));
    let turned = rows.1 == 1 && rows.0 > 1;
    let ((lines, between), (length, step)) = if turned { (columns, rows) } else { (rows, columns) };
    let run = if step != 1 {
        1
    } else if between == length {
        lines * length
    } else {
        length
    };
    for at in (0..lines * length).step_by(run) {
        let first = first + (at / length * between + at % length * step) as u64;
        fill(isa, RandomInput { first, ..draw }, run, runs.add(at * size), words);
    }
    let [between, step] = [if lines > 1 { length as isize } else { 0 }, isize::from(length > 1)];
    let drawn = Origin { address: runs, dtype: draw.dtype };
    Patch::new(drawn, [patch.rows, patch.columns], if turned { [step, between] } else { [between, step] })
        .pack(isa, draw.dtype, to);
}

/// Writes `count` blocks of a seed's stream, from `first` on. `to` has room for [`BLOCKS_AT_ONCE`] more.
pub fn philox_blocks(isa: Isa, key: [u64; 2], first: u64, count: usize, to: &mut [MaybeUninit<[u32; 4]>]) {
    assert!(to.len() >= count + BLOCKS_AT_ONCE);
    // SAFETY: there is room for whole vectors.
    unsafe { philox_words(isa, key, first, count, to.as_mut_ptr().cast(), (to.as_ptr().cast(), 0)) }
}

unsafe fn philox_words(
    isa: Isa,
    key: [u64; 2],
    first: u64,
    blocks: usize,
    to: *mut u32,
    wanted: (*const u8, usize),
) {
    vectorize!(isa, |simd| philox(simd, key, first, blocks, to, wanted))
}

/// Writes `count` elements of the stream. `words` is a buffer to work in.
unsafe fn fill(isa: Isa, draw: RandomInput, count: usize, to: *mut u8, words: *mut u8) {
    for start in (0..count).step_by(BATCH) {
        let batch = RandomInput { first: draw.first + start as u64, ..draw };
        fill_batch(isa, batch, BATCH.min(count - start), to.add(start * draw.dtype.size()), words.cast());
    }
}

unsafe fn fill_batch(isa: Isa, draw: RandomInput, count: usize, to: *mut u8, words: *mut u32) {
    let RandomInput { dtype, first, .. } = draw;
    let per_block = per_block(dtype);
    let skipped = (first % per_block as u64) as usize;
    let (block, blocks) = (first / per_block as u64, (skipped + count).div_ceil(per_block));
    let wanted = (to.cast_const(), per_block * dtype.size());
    match draw.words {
        Words::Philox { seed, stream } => philox_words(isa, [seed, stream], block, blocks, words, wanted),
        Words::Xorshift32 { key } => vectorize!(isa, |simd| xorshift32(simd, key, block, blocks, words)),
    }
    let used = words.add(skipped * 4 / per_block);
    match (draw.distribution, dtype) {
        (Distribution::Bits, _) => to.copy_from_nonoverlapping(used.cast(), 4 * count),
        (Distribution::Uniform { open }, DType::F64) => vectorize!(isa, |simd| for i in 0..count {
            *to.cast::<f64>().add(i) = uniform_f64(used.add(2 * i), open);
        }),
        (Distribution::Uniform { open }, _) => {
            with_format!(dtype, [F16: half::f16, BF16: half::bf16, F32: f32], |F| {
                vectorize!(isa, |simd| uniforms::<F, _>(simd, used, count, F::MANTISSA_DIGITS, open, to))
            })
        }
        (Distribution::Normal, _) => {
            // Normals come by the vector, so unless all are wanted they replace the words, and are copied from there.
            let is_direct = dtype == DType::F32 && skipped == 0 && count.is_multiple_of(2 * MAX_LANES);
            let made = if is_direct { to.cast() } else { words.cast() };
            match dtype {
                DType::F64 => vectorize_widely!(isa, f64, |zeros| normals_f64(zeros, words, blocks)),
                _ => vectorize_widely!(isa, f32, |zeros| normals(zeros, words, 4 * blocks, made)),
            }
            if !is_direct {
                let normals = Origin { address: used.cast(), dtype: dtype.compute() };
                Patch::line(normals, count, 1).pack(isa, dtype, to);
            }
        }
    }
}
