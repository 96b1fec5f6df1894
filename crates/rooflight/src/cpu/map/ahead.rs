//! What to prefetch while a block of an elementwise program is evaluated.

use arrayvec::ArrayVec;

use super::evaluator::cursor;
use super::instruction::Cursor;
use super::routine::Routine;
use crate::cpu::tile::Patch;
use crate::cpu::tiling::Block;
use crate::cpu::tuning::Lookahead;
use crate::plan::{Program, Source, X};

/// `patches` are the block's, for each operand.
#[inline(always)]
pub fn prefetches<const N: usize>(
    program: &Program,
    routine: &Routine,
    patches: &[Patch],
    block: &Block<N>,
    next: Option<&Block<N>>,
    streams: bool,
) -> ArrayVec<(usize, Cursor), N> {
    let Lookahead { map, streamed_map, .. } = Lookahead::here();
    let (onward, mut wanted) = (if streams { streamed_map } else { map } as isize, ArrayVec::new());
    for (operand, &patch) in patches.iter().enumerate() {
        let is_stored = matches!(program.source(operand.wrapping_sub(X)), Source::Stored);
        if patch.is_buffered || !is_stored || !routine.takes_as_it_lies(patch) {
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
            wanted.push((
                operand,
                Cursor { address: patch.origin.address.wrapping_offset(ahead), ..cursor(patch) },
            ));
        }
    }
    wanted
}
