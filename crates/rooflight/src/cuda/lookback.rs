//! The host's side of `lookback.cuh`.

use super::Cuda;
use super::params::{Param, Writer, fields};
use super::scratch::Zone;
use super::tuning::WINDOW_TILE_BYTES;
use crate::Result;

/// Keeps the busy ticket counter in a cache line of its own.
const COUNTER_BYTES: usize = 256;
/// Several times as long as a tile takes.
const STALL_NANOSECONDS: u64 = 50_000;

/// The scratch of a scan.
pub struct Chains {
    counter: u64,
    stalls: bool,
}

impl Param for Chains {
    fn write(&self, writer: &mut impl Writer) {
        let Self { counter, stalls } = *self;
        let stall = if stalls { STALL_NANOSECONDS } else { 0 };
        fields! { counter, slots: counter + COUNTER_BYTES as u64, stall }.write(writer);
    }
}

impl Cuda {
    /// Runs `launch` with that many bytes of slots. With none, the kernel may not take tickets.
    pub(super) fn with_chains(&self, bytes: usize, launch: impl FnOnce(Chains) -> Result<()>) -> Result<()> {
        let bytes = if bytes == 0 { 0 } else { COUNTER_BYTES + bytes };
        self.with_scratch([(Zone::Chains, bytes)], |[counter]| {
            launch(Chains { counter, stalls: self.chip.stalls })
        })
    }

    /// The same, for a grid of so many blocks that call `through_window`.
    pub(super) fn with_window(&self, blocks: usize, launch: impl FnOnce(Chains) -> Result<()>) -> Result<()> {
        self.with_chains(blocks * WINDOW_TILE_BYTES, launch)
    }
}
