//! What all the threads know of a row program, and of a bundle of its rows.

use std::ops::Range;

use super::script::Script;
use crate::cpu::room::Room;
use crate::cpu::simd::Isa;
use crate::cpu::summary::Summary;
use crate::cpu::tiling::{Bundle, Tiling};
use crate::cpu::tuning::CACHE_LINE;
use crate::plan::{ROW_OPERANDS, RowsPlan};

pub struct RowsJob<'a> {
    pub isa: Isa,
    pub plan: &'a RowsPlan<'a>,
    pub tiling: &'a Tiling<'a, ROW_OPERANDS>,
    pub script: Script,
    /// A bit for each output that is better streamed.
    pub streamed: u32,
}

impl RowsJob<'_> {
    pub fn last_stage(&self) -> usize {
        self.script.stages.len() - 1
    }

    /// Of one bundle's values per row.
    pub fn kept_bytes(&self) -> usize {
        self.script.kept * self.tiling.width * size_of::<u64>()
    }

    /// Gives `work` each of these bundles, with memory that it may reuse for the next.
    pub fn each_bundle(&self, numbers: Range<usize>, mut work: impl FnMut(&RowBundle)) {
        let (kept, all) = (self.kept_bytes().next_multiple_of(CACHE_LINE), self.tiling.bundles());
        let room = Room::new(kept + self.script.held_bytes(self.tiling));
        let (mut bundle, mut later) = (&mut self.tiling.bundle(numbers.start), &mut self.tiling.bundle(0));
        for number in numbers {
            if number + 1 < all {
                self.tiling.move_bundle(later, number + 1);
            }
            let next = (number + 1 < all).then_some(&*later);
            work(&RowBundle { bundle, next, kept: room.address, held: room.address.wrapping_add(kept) });
            (bundle, later) = (later, bundle);
        }
    }
}

/// Some rows, with what their stages leave for each other.
pub struct RowBundle<'a> {
    pub bundle: &'a Bundle<ROW_OPERANDS>,
    /// The one that is likely to follow.
    pub next: Option<&'a Bundle<ROW_OPERANDS>>,
    pub kept: *mut u8,
    pub held: *mut u8,
}

// SAFETY: they are only addresses. Threads write to different tiles, and read values per row that none is writing.
unsafe impl Sync for RowBundle<'_> {}

impl RowBundle<'_> {
    /// Its values per row from this number on, as fields.
    pub fn kept(&self, number: usize) -> Summary {
        Summary::new(Summary::new(self.kept, self.bundle.lines).field(number), self.bundle.lines)
    }
}
