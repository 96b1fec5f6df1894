//! How rows are cut for a scan.

use super::{Chip, Depths, RowCut, SHORT_DEPTH, SLICE_WARPS, Team, USUAL_DEPTH, WARP, deepest};
use crate::DType;
use crate::cuda::running::OrderedFold;
use crate::plan::Fold;

/// A scan's tiles. They and the vector fix its bits, and follow from its fold and dtypes alone. See `scan_runs.cuh`.
#[derive(Clone, Copy, Debug)]
pub struct RowTiles {
    vector: usize,
    /// The loads that a vector takes.
    units: usize,
    depth: usize,
    /// The blocks that a multiprocessor has registers for, where they hold whole tiles.
    resident: usize,
}

impl RowTiles {
    /// For a fold that computes in `value`, where one load takes `unit` elements.
    pub fn new(fold: OrderedFold, value: DType, unit: usize) -> Self {
        // A vector is combined with others a dozen times, so the dearer that is, the longer it should be.
        let scaled = fold == OrderedFold::Plain(Fold::Prod) && value.is_float();
        let vector = match fold {
            OrderedFold::Linear => (4 * unit).min(16),
            OrderedFold::Plain(_) if !scaled => unit,
            _ => (2 * unit).min(8),
        };
        let units = vector / unit;
        // A register at least for each element, and for a float product an exponent too.
        let holding = |registers: usize| deepest(vector, value.size().max(4) * registers);
        let (depth, resident) = match fold {
            OrderedFold::Linear => (2 * USUAL_DEPTH / units, 2),
            _ if scaled => (holding(2), 3),
            _ => (holding(1), if value == DType::F64 { 3 } else { 4 }),
        };
        Self { vector, units, depth, resident }
    }

    /// Whole tiles, of which a row has this many.
    pub fn whole(self, slices: usize) -> RowCut {
        let Self { vector, depth, .. } = self;
        RowCut { vector, lanes: WARP, depth, team: Team::Grid, warps: SLICE_WARPS, slices, rounds: 1 }
    }

    /// The elements in a tile.
    pub fn length(self) -> usize {
        SLICE_WARPS * self.whole(1).run()
    }

    /// Within a tile, any cut gives the same bits if its runs are a power of two or it has only one.
    pub fn cut(self, length: usize) -> RowCut {
        if length > self.length() {
            return self.whole(length.div_ceil(self.length()));
        }
        let vector = self.vector.min(length.next_power_of_two().max(2));
        let [short, usual] = [SHORT_DEPTH, USUAL_DEPTH].map(|loads| (loads / self.units).min(self.depth));
        let cut = RowCut::new(length, vector, Depths { alone: 1, short, usual, deepest: self.depth }, 1);
        if cut.team == Team::Lanes {
            return cut;
        }
        let cut = RowCut { depth: cut.depth.next_power_of_two(), ..cut };
        RowCut { warps: length.div_ceil(cut.run()), ..cut }
    }

    /// Whether a recurrence's tile should wait in shared memory. A deep one has too many steps for that to make room.
    pub fn parks(self, chip: Chip, cut: RowCut) -> bool {
        chip.shares_much() && cut.team == Team::Grid && self.depth <= 2
    }

    /// The blocks that a multiprocessor has registers for. A recurrence without an array of factors holds half as much.
    pub fn resident(self, cut: RowCut, reads_factors: bool) -> usize {
        if reads_factors && cut.depth == self.depth { self.resident } else { self.resident.max(3) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_cut_is_part_of_the_same_tree() {
        let folds = [OrderedFold::Plain(Fold::Sum), OrderedFold::Plain(Fold::Prod), OrderedFold::Linear];
        for (value, unit) in [(DType::F32, 8), (DType::F32, 4), (DType::F32, 2), (DType::F64, 2)] {
            for tiles in folds.map(|fold| RowTiles::new(fold, value, unit)) {
                for length in 1..3 * tiles.length() {
                    let cut = tiles.cut(length);
                    assert!(cut.vector == tiles.vector || length <= cut.vector, "{cut:?} for {length}");
                    if cut.team == Team::Lanes {
                        assert!(cut.lanes.is_power_of_two() && length <= cut.run(), "{cut:?} for {length}");
                    } else {
                        assert!(
                            cut.run().is_power_of_two() && cut.warps <= SLICE_WARPS,
                            "{cut:?} for {length}"
                        );
                        assert_eq!(cut.slices, length.div_ceil(cut.warps * cut.run()));
                        assert_eq!(cut.slices, length.div_ceil(tiles.length()));
                    }
                }
            }
        }
    }
}
