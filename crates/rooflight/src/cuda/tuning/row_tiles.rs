//! How rows are cut for a scan.

use super::{Chip, Depths, RowCut, SHORT_DEPTH, SLICE_WARPS, Team, USUAL_DEPTH, WARP, deepest};
use crate::DType;
use crate::cuda::running::OrderedFold;
use crate::plan::Fold;

/// A scan's tiles. They and the vector fix its bits, and follow from its fold and dtypes alone. See `scan_runs.cuh`.
#[derive(Clone, Copy, Debug)]
pub struct RowTiles {
    vector: usize,
    depth: usize,
    /// The blocks that a multiprocessor has registers for.
    pub resident: usize,
    /// Whether it computes for so long that memory would idle meanwhile.
    slow: bool,
}

impl RowTiles {
    /// For a fold that computes in `value`.
    pub fn new(fold: OrderedFold, value: DType, vector: usize) -> Self {
        // A register at least, and for a float product an exponent too.
        let held = |registers: usize| deepest(vector, value.size().max(4) * registers);
        let (depth, resident, slow) = match fold {
            OrderedFold::Plain(Fold::Prod) if value.is_float() => (held(2), 4, false),
            OrderedFold::Plain(_) => (held(1), 4, false),
            OrderedFold::LogSumExp => (USUAL_DEPTH, 4, true),
            OrderedFold::Linear => (USUAL_DEPTH, 3, true),
        };
        Self { vector, depth, resident, slow }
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
        let (vector, deepest) = (self.vector.min(length.next_power_of_two().max(2)), self.depth);
        let depths = Depths { short: SHORT_DEPTH.min(deepest), usual: USUAL_DEPTH.min(deepest), deepest };
        let cut = RowCut::new(length, vector, depths, 1);
        if cut.team == Team::Lanes {
            return cut;
        }
        let cut = RowCut { depth: cut.depth.next_power_of_two(), ..cut };
        RowCut { warps: length.div_ceil(cut.run()), ..cut }
    }

    /// How many blocks ahead it prefetches, if each takes so many `bytes` of L2. 0 is not at all.
    pub fn prefetch_distance(self, chip: Chip, team: Team, bytes: usize) -> usize {
        let wanted = team == Team::Grid || (team == Team::Block && self.slow);
        if wanted { chip.prefetch_bytes() / bytes } else { 0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_cut_is_part_of_the_same_tree() {
        let folds = [OrderedFold::Plain(Fold::Sum), OrderedFold::Plain(Fold::Prod), OrderedFold::Linear];
        for (value, vector) in [(DType::F32, 8), (DType::F32, 4), (DType::F32, 2), (DType::F64, 2)] {
            for tiles in folds.map(|fold| RowTiles::new(fold, value, vector)) {
                for length in 1..3 * tiles.length() {
                    let cut = tiles.cut(length);
                    assert!(cut.vector == vector || length <= cut.vector, "{cut:?} for {length}");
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
