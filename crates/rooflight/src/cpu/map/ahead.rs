//! What to prefetch while a block of an elementwise program is evaluated.

use arrayvec::ArrayVec;

use super::evaluator::{cursor, is_stored};
use super::instruction::{Cursor, Prefetch};
use super::routine::Routine;
use crate::cpu::simd::Isa;
use crate::cpu::tile::Patch;
use crate::cpu::tiling::Block;
use crate::cpu::tuning::{CACHE_LINE, PREFETCH_BYTES};
use crate::plan::Program;

/// How far ahead to prefetch in dense operands. With narrow vectors the processor's own prefetcher is a tenth faster
/// unaided, unless streamed stores interrupt it.
#[inline(always)]
pub fn onward(isa: Isa, streams: bool) -> usize {
    if streams || isa.vector_bytes() == CACHE_LINE { PREFETCH_BYTES } else { 0 }
}

/// `patches` are the block's, for each operand.
#[inline(always)]
pub fn add_prefetches<const N: usize>(
    program: &Program,
    routine: &Routine,
    patches: &[Patch],
    block: &Block<N>,
    next: Option<Block<N>>,
    onward: usize,
    all: &mut ArrayVec<Prefetch, N>,
) {
    for (operand, patch) in patches.iter().enumerate() {
        if patch.is_buffered || !is_stored(program, operand) || !routine.takes_as_it_lies(patch) {
            continue;
        }
        // Where the memory just ahead does not lead on to the next block, that block is what to prefetch.
        let step = next.map(|next| next.offset(operand) - block.offset(operand));
        let size = patch.origin.dtype.size() as isize;
        let is_nearly = |elements: isize, least: usize| {
            (0..CACHE_LINE as isize).contains(&((elements - least as isize) * size))
        };
        let is_span = is_nearly(patch.row_stride, patch.columns);
        let ahead =
            match step.filter(|&step| !is_span || !is_nearly(step, patch.rows * patch.row_stride as usize)) {
                Some(jump) => jump * size,
                None if is_span => onward as isize,
                None => patch.tile().ahead,
            };
        if ahead != 0 {
            let address = patch.origin.address.wrapping_offset(ahead);
            all.push(Prefetch { operand, wanted: Cursor { address, ..cursor(patch) }, is_far: false });
        }
    }
}
