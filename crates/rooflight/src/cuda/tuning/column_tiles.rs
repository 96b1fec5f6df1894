//! How a strip of lines is cut, for scans down columns and reductions of segments.

use super::{Chip, SECTOR_BYTES, THREADS, WARP, tree};

/// What a kernel keeps in shared memory, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Footprint {
    /// Of an element of x.
    pub element: usize,
    /// Of that, and of the factor and the result that lie beside it.
    pub staged: usize,
    /// Of a group's total, and of a fold of many totals.
    pub step: usize,
    pub sum: usize,
}

/// See `pieces.cuh`. What decides a segment's bits follows from the lines' number and dtypes, and not their length.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ColumnTiles {
    /// In a strip.
    pub columns: usize,
    /// The rows in a group.
    pub depth: usize,
    /// Of the tree in which pieces meet.
    pub radix: usize,
    /// The blocks that a multiprocessor has registers for.
    pub resident: usize,
}

impl ColumnTiles {
    /// Up to this height a thread scans its columns alone, a few rows and columns at a time.
    pub const SHORT: usize = 16;
    pub const SHORT_DEPTH: usize = 8;
    pub const SHORT_VECTOR: usize = 4;

    /// What a block may have without asking.
    const SHARED_BYTES: usize = 48 << 10;
    /// For its panels, so that a multiprocessor holds several.
    const PANEL_BYTES: usize = 36 << 10;
    const WIDEST: usize = 2 * WARP;
    const DEEPEST: usize = 75;
    /// Where a call is too small to fill the chip.
    const SHALLOWEST: usize = 11;
    /// With fewer, many tiles of one strip run at once.
    const MANY_STRIPS: usize = 128;
    /// Enough for any grid.
    const MOST_LEVELS: usize = 12;

    /// For so many `lines`, of which each `inner` lie side by side.
    pub fn new(lines: usize, inner: usize, bytes: Footprint) -> Self {
        // A narrow strip has tall tiles, and so few to look back over. Misaligned rows waste a sector at its edges.
        let has_whole_sectors = (inner * bytes.element).is_multiple_of(SECTOR_BYTES);
        let sectors = if !has_whole_sectors {
            8
        } else if lines * bytes.element < Self::MANY_STRIPS * 4 * SECTOR_BYTES {
            2
        } else {
            4
        };
        let usual = (sectors * SECTOR_BYTES / bytes.element).min(Self::WIDEST);
        let columns = if inner <= Self::WIDEST && !inner.is_multiple_of(usual) { inner } else { usual };
        // Rows keep their bits in any batch.
        let radix = if inner == 1 || lines / columns < Self::MANY_STRIPS { 8 } else { 4 };

        let parts = THREADS / columns * size_of::<[u64; 2]>();
        let others = THREADS * (bytes.step + bytes.element) + Self::MOST_LEVELS * columns * bytes.sum + parts;
        let panels = Self::PANEL_BYTES.min(Self::SHARED_BYTES - others);
        // An odd depth puts neighbouring layers in different banks.
        let depth = (((panels / (THREADS * bytes.staged)) - 1) | 1).min(Self::DEEPEST);
        let resident = if bytes.step > 8 { 4 } else { 5 };
        Self { columns, depth, radix, resident }
    }

    /// With more threads to a line, if some multiprocessors would have no block. That changes the bits.
    pub fn spread(self, chip: Chip, lines: usize, height: usize) -> Self {
        let is_small =
            lines.div_ceil(self.columns) * height.div_ceil(self.piece()) < chip.multiprocessors as usize;
        if is_small { Self { depth: self.depth.min(Self::SHALLOWEST), ..self } } else { self }
    }

    /// With as many columns as leave a whole line in one piece, which changes no bits.
    pub fn widened(mut self, lines: usize, height: usize) -> Self {
        while self.columns < lines && THREADS / (2 * self.columns) * self.depth >= height {
            self.columns *= 2;
        }
        self
    }

    /// The rows in a piece.
    pub fn piece(self) -> usize {
        THREADS / self.columns * self.depth
    }

    /// The levels that a kernel has room for, and the nodes of each column's tree.
    pub fn tree(self, height: usize) -> (usize, usize) {
        let (levels, nodes) = tree(height.div_ceil(self.piece()), self.radix);
        (levels.next_multiple_of(4), nodes)
    }

    /// A group, a piece of eight columns, and a piece and a node of one line, for elements of this `size`.
    #[cfg(feature = "testing")]
    pub fn thresholds(size: usize) -> [usize; 4] {
        let [one, eight] = [1, 8]
            .map(|lines| Self::new(lines, lines, Footprint { element: size, staged: size, step: 8, sum: 8 }));
        [one.depth, eight.piece(), one.piece(), one.radix * one.piece()]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn footprints() -> [Footprint; 5] {
        [(1, 1, 4, 4), (1, 9, 8, 8), (2, 14, 20, 20), (4, 4, 4, 8), (8, 16, 20, 20)]
            .map(|(element, staged, step, sum)| Footprint { element, staged, step, sum })
    }

    #[test]
    fn the_height_changes_nothing_that_decides_a_segments_bits() {
        for (bytes, inner) in
            footprints().into_iter().flat_map(|bytes| (1..200).map(move |inner| (bytes, inner)))
        {
            let tall = ColumnTiles::new(1000 * inner, inner, bytes);
            assert!(tall.depth % 2 == 1 && tall.depth >= 3, "{tall:?} for {bytes:?}");
            for height in [1, 17, 100, 1000, 1 << 20] {
                let cut = tall.widened(1000 * inner, height);
                assert!(
                    cut == tall || (cut.depth == tall.depth && height <= cut.piece()),
                    "{cut:?} for {height}"
                );
            }
        }
    }

    #[test]
    fn the_largest_grid_has_levels_enough() {
        for lines in [1, 64, 8128, 8192, 1 << 20] {
            let cut = ColumnTiles::new(lines, lines, footprints()[4]);
            let tiles = i32::MAX as usize / lines.div_ceil(cut.columns);
            assert!(cut.tree(tiles * cut.piece()).0 <= ColumnTiles::MOST_LEVELS, "{cut:?}");
        }
    }
}
