//! What to prefetch while a block of an elementwise program is evaluated.

use arrayvec::ArrayVec;

use super::evaluator::{cursor, is_stored};
use super::instruction::{Cursor, Prefetch};
use super::routine::Routine;
use crate::cpu::tile::Patch;
use crate::cpu::tiling::Block;
use crate::cpu::tuning::Lookahead;
use crate::plan::Program;

/// `patches` are the block's, for each operand.
#[inline(always)]
pub fn add_prefetches<const N: usize>(
    program: &Program,
    routine: &Routine,
    patches: &[Patch],
    block: &Block<N>,
    next: Option<Block<N>>,
    streams: bool,
    all: &mut ArrayVec<Prefetch, N>,
) {
    let Lookahead { map, streamed_map, .. } = Lookahead::here();
    let onward = if streams { streamed_map } else { map } as isize;
    for (operand, patch) in patches.iter().enumerate() {
        if patch.is_buffered || !is_stored(program, operand) || !routine.takes_as_it_lies(patch) {
            continue;
        }
        // Where the memory just ahead does not lead on to the next block, that block is what to prefetch.
        let step = next.map(|next| next.offset(operand) - block.offset(operand));
        let ahead =
            match step.filter(|&step| !patch.is_packed() || step != (patch.rows * patch.columns) as isize) {
                Some(jump) => jump * patch.origin.dtype.size() as isize,
                None if patch.is_packed() => onward,
                None => patch.tile().ahead,
            };
        if ahead != 0 {
            let address = patch.origin.address.wrapping_offset(ahead);
            all.push(Prefetch { operand, wanted: Cursor { address, ..cursor(patch) }, is_far: false });
        }
    }
}
