//! How a strip of lines is cut, for scans down columns and reductions of segments.

use super::{Chip, SECTOR_BYTES, THREADS, VECTOR_BYTES, WARP, tree};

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
    /// Whether each element has a result.
    pub writes: bool,
}

/// Columns of an operand that lie side by side.
#[derive(Clone, Copy, Debug)]
pub struct Matrix {
    pub height: usize,
    pub width: usize,
    /// Of an element.
    pub size: usize,
    /// Whether each row starts a vector, and whether it starts where the one before ends.
    pub is_aligned: bool,
    pub abuts: bool,
}

impl Matrix {
    /// Whether panels move them faster than bricks do, in a call of so many `elements`.
    pub fn suits_panels(self, chip: Chip, elements: usize, is_plain_fold: bool) -> bool {
        let Self { height, width, size, is_aligned, abuts } = self;
        let (bytes, is_narrow) = (width * size, width <= ColumnTiles::WIDEST);
        let moves_flat = abuts && is_narrow && height * bytes >= ColumnTiles::PANEL_BYTES / 2;
        let moves_vectors = is_aligned && bytes.is_multiple_of(VECTOR_BYTES) && bytes >= 2 * SECTOR_BYTES;
        // Whole words move as quickly one by one, where a fold leaves the time and there are rows to fill a panel.
        let moves_words = is_plain_fold && size >= 4 && !is_narrow && height >= 2 * ColumnTiles::DEEPEST;
        // Bricks gain far less here than where they transpose, so it takes a larger call to repay them.
        moves_flat || moves_vectors || moves_words || !chip.amply_repays_bricks(elements)
    }
}

/// See `pieces.cuh`. What decides a segment's bits follows from the lines' number and dtypes, and not their length.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ColumnTiles {
    /// In a block.
    pub threads: usize,
    /// In a strip.
    pub columns: usize,
    /// The rows in a group.
    pub depth: usize,
    /// Of the tree in which pieces meet.
    pub radix: usize,
    /// The blocks that a multiprocessor has registers for.
    pub resident: usize,
    /// The sets of panels, if a block marches through its whole strip.
    pub sets: Option<usize>,
    segmented: bool,
}

impl ColumnTiles {
    /// Up to this height a thread scans its columns alone, a few rows and columns at a time.
    pub const SHORT: usize = 16;
    pub const SHORT_DEPTH: usize = 8;
    pub const SHORT_VECTOR: usize = 4;

    /// What a block may have without asking.
    const SHARED_BYTES: usize = 48 << 10;
    /// For its panels, so that a multiprocessor holds [`RESIDENT`](Self::RESIDENT) blocks.
    const PANEL_BYTES: usize = 36 << 10;
    const RESIDENT: usize = 5;
    /// Of a strip whose rows are aligned, unless its lines are short.
    const WIDEST: usize = 2 * WARP;
    const DEEPEST: usize = 144;
    /// Where a call is too small to fill the chip.
    const SHALLOWEST: usize = 11;
    /// With fewer, many tiles of one strip run at once.
    const MANY_STRIPS: usize = 128;
    const RADIX: usize = 16;
    /// In one set of a march's panels.
    const TURN_BYTES: usize = 8 << 10;
    const MOST_ENTRIES: usize = 2560;
    /// Enough for any grid.
    const MOST_LEVELS: usize = 8;

    /// For so many `lines`, of which each `inner` lie side by side.
    pub fn new(lines: usize, inner: usize, bytes: Footprint, segmented: bool) -> Self {
        // A narrow strip has tall tiles, and so few to look back over. But a reduction hardly looks back, and results
        // that share a sector with the next strip's are slow to write.
        let usual = match (bytes.writes, (inner * bytes.element).is_multiple_of(SECTOR_BYTES)) {
            (true, true) => Self::aligned_columns(bytes),
            (true, false) if bytes.sum <= 8 && inner >= 8 * Self::WIDEST => 2 * Self::WIDEST,
            _ => Self::WIDEST,
        };
        let columns = if inner <= Self::WIDEST && !inner.is_multiple_of(usual) { inner } else { usual };
        // Rows keep their bits in any batch.
        let has_many_strips = inner > 1 && lines / columns >= Self::MANY_STRIPS;
        // Deep groups share the cost of a tile among more elements.
        let threads = if bytes.writes && has_many_strips { THREADS } else { THREADS / 2 };
        let radix = if has_many_strips { Self::RADIX / 2 } else { Self::RADIX };

        let deepest = (Self::PANEL_BYTES / (threads * bytes.staged)).min(Self::DEEPEST);
        // An odd depth puts the layers of one warp in different banks. Otherwise whole chunks take least work.
        let suits = |depth: &usize| {
            if columns.is_multiple_of(WARP) { depth.is_multiple_of(4) } else { depth % 2 == 1 }
        };
        (1..=deepest)
            .rev()
            .filter(suits)
            .map(|depth| Self {
                threads,
                columns,
                depth,
                radix,
                resident: Self::RESIDENT,
                sets: None,
                segmented,
            })
            .find(|cut| cut.shared_bytes(bytes, Self::MOST_LEVELS) <= Self::SHARED_BYTES)
            .expect("a few rows fit")
    }

    /// See `scan_bricks.cu`.
    pub fn of_bricks(columns: usize, depth: usize, strips: usize) -> Self {
        let radix = if strips >= Self::MANY_STRIPS { Self::RADIX / 2 } else { Self::RADIX };
        Self {
            threads: THREADS,
            columns,
            depth,
            radix,
            resident: Self::RESIDENT - 1,
            sets: None,
            segmented: false,
        }
    }

    fn aligned_columns(bytes: Footprint) -> usize {
        (4 * SECTOR_BYTES / bytes.element).min(Self::WIDEST)
    }

    /// See `scan_marching.cu`. Any such cut gives the same bits, and the lines' number and dtypes say whether there is one.
    pub fn marching(lines: usize, inner: usize, bytes: Footprint) -> Option<Self> {
        let narrow = Self::aligned_columns(bytes).max(WARP);
        let strips = lines / narrow;
        // An H100 is fastest with some 4 MB on their way. With more, the strips drift apart, unless they are wider.
        let depth_of = |columns: usize| Self::TURN_BYTES / (columns * bytes.staged) / 4 * 4;
        let widens = strips >= 4 * Self::MANY_STRIPS && depth_of(2 * narrow) >= 16;
        let columns = if widens { 2 * narrow } else { narrow };
        let sets = Some(if strips < 7 * Self::MANY_STRIPS / 4 { 5 } else { 4 });
        let depth = depth_of(columns);
        let cut = Self { threads: columns, columns, depth, radix: 2, resident: 1, sets, segmented: false };
        (strips >= Self::MANY_STRIPS && (inner * bytes.element).is_multiple_of(SECTOR_BYTES)).then_some(cut)
    }

    /// Whether so many tiles of a strip run at once that they poll for a node before it is posted.
    pub fn polls_early(self) -> bool {
        self.radix == Self::RADIX && !self.segmented
    }

    /// At most.
    fn shared_bytes(self, bytes: Footprint, levels: usize) -> usize {
        // A transposed panel has one more row, and the ends of panels and the block's own few words fit in 256 bytes.
        let rows = self.piece() + if levels > 0 { self.slack() } else { 1 };
        let parts = if self.segmented { self.threads / self.columns * size_of::<[u64; 2]>() } else { 0 };
        let columns = self.columns * (rows * bytes.staged + levels * bytes.sum);
        columns + self.threads * bytes.step + parts + self.entries() * size_of::<u16>() + 256
    }

    /// The rows past a piece that a panel has room for, so that a short last segment seldom needs a turn of its own.
    pub fn slack(self) -> usize {
        if self.segmented { self.depth.min(self.piece() / 8) } else { 0 }
    }

    /// The offsets that a block keeps at hand.
    pub fn entries(self) -> usize {
        if self.segmented { self.piece().min(Self::MOST_ENTRIES) } else { 0 }
    }

    /// With more threads to a line, if some multiprocessors would have no block. That changes the bits.
    pub fn spread(self, chip: Chip, lines: usize, height: usize) -> Self {
        let depth = self.depth * self.threads / THREADS;
        let is_small =
            lines.div_ceil(self.columns) * height.div_ceil(self.piece()) < chip.multiprocessors as usize;
        if is_small {
            Self {
                depth: ((depth - 1) | 1).min(Self::SHALLOWEST),
                threads: THREADS,
                resident: Self::RESIDENT - 1,
                ..self
            }
        } else {
            self
        }
    }

    /// With as many columns as leave a whole line in one piece, which changes no bits.
    pub fn widened(mut self, lines: usize, height: usize) -> Self {
        while self.columns < lines && self.threads / (2 * self.columns) * self.depth >= height {
            self.columns *= 2;
        }
        self
    }

    /// The rows in a piece.
    pub fn piece(self) -> usize {
        self.threads / self.columns * self.depth
    }

    /// The levels that a kernel has room for, and the nodes of each column's tree.
    pub fn tree(self, pieces: usize) -> (usize, usize) {
        let (levels, nodes) = tree(if self.sets.is_some() { 1 } else { pieces }, self.radix);
        (levels.next_multiple_of(4), nodes)
    }

    /// A group, a piece of eight columns, and a piece and a node of one line, for elements of this `size`.
    #[cfg(feature = "testing")]
    pub fn thresholds(size: usize) -> [usize; 4] {
        let [one, eight] = [1, 8].map(|lines| {
            Self::new(
                lines,
                lines,
                Footprint { element: size, staged: size, step: 8, sum: 8, writes: false },
                true,
            )
        });
        [one.depth, eight.piece(), one.piece(), one.radix * one.piece()]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn footprints() -> [Footprint; 5] {
        [(1, 1, 4, 4), (1, 9, 8, 8), (2, 14, 20, 20), (4, 4, 4, 8), (8, 16, 20, 20)]
            .map(|(element, staged, step, sum)| Footprint { element, staged, step, sum, writes: true })
    }

    #[test]
    fn the_height_changes_nothing_that_decides_a_segments_bits() {
        for (bytes, inner) in
            footprints().into_iter().flat_map(|bytes| (1..200).map(move |inner| (bytes, inner)))
        {
            let tall = ColumnTiles::new(1000 * inner, inner, bytes, true);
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
    fn every_cut_fits_in_shared_memory() {
        let chip = Chip::new(90, 132, 50 << 20);
        for (bytes, inner) in
            footprints().into_iter().flat_map(|bytes| (1..300).map(move |inner| (bytes, inner)))
        {
            for (lines, height) in
                [(inner, 40), (inner, 3000), (inner << 12, 1), (inner << 12, 300), (inner << 12, 1 << 20)]
            {
                let [whole, packed] =
                    [false, true].map(|segmented| ColumnTiles::new(lines, inner, bytes, segmented));
                for cut in [whole.spread(chip, lines, height), packed].map(|cut| cut.widened(lines, height)) {
                    assert!(
                        cut.shared_bytes(bytes, cut.tree(height.div_ceil(cut.piece())).0)
                            <= ColumnTiles::SHARED_BYTES,
                        "{cut:?} for {bytes:?}"
                    );
                }
            }
        }
    }

    #[test]
    fn the_largest_grid_has_levels_enough() {
        for lines in [1, 64, 8128, 8192, 1 << 20] {
            let cut = ColumnTiles::new(lines, lines, footprints()[4], false);
            let tiles = i32::MAX as usize / lines.div_ceil(cut.columns);
            assert!(cut.tree(tiles).0 <= ColumnTiles::MOST_LEVELS, "{cut:?}");
        }
    }
}
