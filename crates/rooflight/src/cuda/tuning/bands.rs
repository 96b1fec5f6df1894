//! How rows are cut when blocks stay, and keep sums over their rows in registers.

use std::cmp::Reverse;

use super::{Chip, Depths, MAX_DEPTH, MAX_THREADS, RowCut, SLICE_WARPS, Team, WARP, vector_for_rows};

/// The most rows that a thread sums one after another.
pub const BAND_ROWS: usize = 128;

/// A sum's bits follow from its bands, so those suit an H100 whatever the chip. Blocks for all of its 132 measured
/// slower than for these, and clusters do not find room on all.
const MULTIPROCESSORS: usize = 128;
const CLUSTERED_MULTIPROCESSORS: usize = 112;
/// The vectors of all inputs that a multiprocessor should have on their way. More are slower, as are fewer.
const IN_FLIGHT: usize = 2048;
/// What a thread needs besides its elements, and the most that it can have.
const BASE_REGISTERS: usize = 56;
const MAX_REGISTERS: usize = 256;

/// What a program asks of a kernel.
#[derive(Clone, Copy)]
pub struct Demand {
    /// The bytes of an element that stay in registers, its sums included.
    pub kept: usize,
    /// By which a thread should take fewer elements, to keep its code short.
    pub bulk: usize,
    pub has_statistics: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct BandCut {
    pub cut: RowCut,
    /// The blocks for which a multiprocessor has registers.
    fitting: usize,
}

impl BandCut {
    /// All the blocks run at once, and each waits for its own rows. So it takes the depth that fits the most vectors.
    pub fn new(chip: Chip, length: usize, vector: usize, demand: Demand) -> Self {
        let vector = vector_for_rows(vector, length);
        let deepest = (32 / (vector * demand.bulk)).clamp(1, MAX_DEPTH);
        let cuts = (1..=deepest).map(|depth| Self::of_depth(chip, length, vector, depth, demand));
        let merit = |own: &Self| {
            let RowCut { team, depth, lanes, .. } = own.cut;
            let is_held = team != Team::Grid || !demand.has_statistics;
            // Meetings cost a shallow thread too much, and two lanes read a row in pieces that are too small.
            let is_sound = (depth * vector >= 16, lanes >= 4, team != Team::Cluster);
            let vectors = (own.fitting * own.vectors(length)).min(IN_FLIGHT / 2);
            // Lanes meet less often if they are deep. A block hides its barriers better with more warps.
            let best = if team == Team::Lanes { 32 } else { 16 };
            (
                own.fitting > 0,
                is_held,
                is_sound,
                vectors,
                team == Team::Lanes,
                Reverse((depth * vector).abs_diff(best)),
            )
        };
        cuts.max_by_key(merit).expect("there is a depth")
    }

    fn of_depth(chip: Chip, length: usize, vector: usize, depth: usize, demand: Demand) -> Self {
        let mut cut =
            RowCut::new(length, vector, Depths { alone: 1, short: depth, usual: depth, deepest: depth }, 1);
        let registers = (BASE_REGISTERS + cut.depth * vector * demand.kept / 4).next_multiple_of(8);
        // Each of four schedulers has registers for 512 to a lane. One vector must do, even if it spills.
        let warps = 4 * (2 * MAX_REGISTERS / registers).max(if depth == 1 { 2 } else { 0 });
        let (warps, runs) = (if warps < SLICE_WARPS { 0 } else { warps }, length.div_ceil(cut.run()));
        if cut.team == Team::Grid && demand.has_statistics {
            cut = match runs <= warps.min(MAX_THREADS / WARP / 2) {
                true => cut.sliced(runs, 1, Team::Block),
                false => cut.clustered(chip, runs).unwrap_or(cut),
            };
        }
        Self { cut, fitting: (warps / cut.warps).max(usize::from(depth == 1)) }
    }

    /// In a block.
    fn vectors(self, length: usize) -> usize {
        length.div_ceil(self.cut.vector * self.cut.slices) * self.cut.rows_in_block()
    }

    /// The teams of blocks that should run at once where so many inputs come from memory, and the most threads that a
    /// multiprocessor then has.
    pub fn wave(self, length: usize, streams: usize) -> (usize, usize) {
        let RowCut { team, warps, slices, .. } = self.cut;
        let usable = if team == Team::Cluster { CLUSTERED_MULTIPROCESSORS } else { MULTIPROCESSORS };
        let most = self.fitting.min(MAX_THREADS / WARP / warps);
        // If some had a block more than others, all would wait for those.
        let resident = (IN_FLIGHT / (streams.max(1) * self.vectors(length))).clamp(1, most);
        ((usable * resident / slices).max(1), resident * warps * WARP)
    }

    /// For rows that fill so many `teams`, of which a `wave` run at once.
    pub fn bands(wave: usize, teams: usize) -> usize {
        teams.div_ceil(BAND_ROWS).next_multiple_of(wave).min(teams)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_covers_its_row_and_no_band_is_too_long() {
        let lengths = (1..2000).chain((11..24).flat_map(|power| [(1 << power) + 1, 3 << power]));
        for (length, capability) in lengths.flat_map(|length| [(length, 75), (length, 90)]) {
            for (vector, kept, bulk) in [(8, 10, 1), (4, 16, 2), (2, 400, 8), (16, 90, 1)] {
                let demand = Demand { kept, bulk, has_statistics: true };
                let own = BandCut::new(Chip::new(capability, 132, 50 << 20), length, vector, demand);
                let (cut, (wave, threads)) = (own.cut, own.wave(length, 2));
                let slice = cut.run() * if cut.team == Team::Lanes { 1 } else { cut.warps };
                assert_eq!(cut.slices, length.div_ceil(slice), "{cut:?} for {length}");
                assert!((cut.warps * WARP..=MAX_THREADS).contains(&threads), "{cut:?} for {length}");
                assert!(BandCut::bands(wave, 1 << 20) * BAND_ROWS >= 1 << 20);
            }
        }
    }
}
