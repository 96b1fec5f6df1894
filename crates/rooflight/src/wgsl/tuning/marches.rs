//! When a team *marches*: it takes the tiles of a line one after another, so that a scan reads them once.

use super::{Slicing, THREADS, Workload};
use crate::plan::Walk;

/// So many marches keep the largest GPUs busy enough to beat a second reading.
const BUSY_WORKGROUPS: usize = 128;
/// The levels of the tree that a march builds over its tiles. Each takes a state in registers for each of a thread's lines.
const ROW_LEVELS: usize = 5;
const COLUMN_LEVELS: usize = 3;
/// Enough for the states of the longest row that a binding holds.
const STATE_LEVELS: usize = 8;
/// Down columns a march then adds so many trees one after another, within the error that a sum is allowed.
const SERIAL_TREES: usize = 16;

/// Along rows the tree fixes the bits. Down columns only a fold whose errors `add_up` needs one.
pub fn levels(walk: Walk, of_states: bool, add_up: bool) -> usize {
    match walk {
        Walk::Columns if !add_up => 0,
        _ if of_states => STATE_LEVELS,
        Walk::Rows => ROW_LEVELS,
        Walk::Columns => COLUMN_LEVELS,
    }
}

/// The tiles of the longest segment that is scanned in a march, in a call of so many `tiles`. Along rows that changes no
/// bits, and is as many as will not keep the GPU waiting for the last march.
pub fn most_tiles(walk: Walk, tiles: usize) -> usize {
    match walk {
        Walk::Rows => (tiles / (8 * BUSY_WORKGROUPS)).clamp(1, 1 << ROW_LEVELS),
        Walk::Columns => 2 << COLUMN_LEVELS,
    }
}

impl Slicing {
    /// With all the slices of a line in one march.
    pub fn marching(self) -> Self {
        Self { rounds: self.slices, slices: 1, ..self }
    }

    /// For a scan of so many `lines`. Along rows the answer changes no bits.
    pub fn suits_a_march(self, walk: Walk, lines: usize) -> bool {
        let (together, longest) = match walk {
            Walk::Rows => (1, 1 << ROW_LEVELS),
            Walk::Columns => (self.across * self.vector, SERIAL_TREES << COLUMN_LEVELS),
        };
        self.slices <= longest && lines / together >= BUSY_WORKGROUPS
    }

    /// For any number of slices' states, in so many columns. Two fill a 32-byte sector, and leave most threads to go down.
    pub fn marching_states(workload: Workload, width: usize) -> Self {
        let across = width.min(2);
        Self { across, team: THREADS / across, ..Self::rows(workload, 1 << 30, 1).marching() }
    }
}
