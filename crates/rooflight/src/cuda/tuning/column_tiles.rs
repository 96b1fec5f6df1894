//! How columns are cut for a scan.

use super::{Chip, THREADS, WARP, deepest};
use crate::DType;

/// See `scan_columns.cu`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ColumnTiles {
    pub depth: usize,
    pub across: usize,
    /// The lanes that look back for each column.
    pub radix: usize,
    pub strips: usize,
    /// In each strip.
    pub tiles: usize,
    /// The blocks that a multiprocessor has registers for.
    pub resident: usize,
}

impl ColumnTiles {
    pub const WIDEST_VECTOR: usize = 4;

    /// With more, a block has few neighbours in its own strip to wait for.
    const FEW_STRIPS: usize = 32;

    /// For columns of `height` that make this many vectors across, and take `held` bytes an element. Unless their
    /// width is `whole` vectors, moving them takes more registers.
    pub fn new(
        chip: Chip,
        vectors: usize,
        vector: usize,
        height: usize,
        x: DType,
        held: usize,
        whole: bool,
    ) -> Self {
        let depth = deepest(vector, held);
        // Two sectors wide: a narrow tile is tall, and has few columns to look back for.
        let across = (64 / (vector * x.size())).min(32 / vector).min(vectors.next_power_of_two());
        let (layers, strips) = (THREADS / across, vectors.div_ceil(across));
        if height <= (layers * depth).min(256) / 2 || vectors >= chip.resident_blocks() * THREADS {
            let strips = vectors.div_ceil(THREADS);
            return Self { depth, across: THREADS, radix: 1, strips, tiles: 1, resident: 3 };
        }
        let radix = (THREADS / (across * vector)).min(WARP);
        let with = |depth, resident| Self {
            depth,
            across,
            radix,
            strips,
            tiles: height.div_ceil(layers * depth),
            resident,
        };
        // Long chains are bound by their traffic in L2, so they take the largest tiles that still fill the chip.
        let deep = with(if x.size() >= 4 && whole { 5 * depth / 2 } else { 2 * depth }, 2);
        let pays = strips <= Self::FEW_STRIPS && strips * deep.tiles >= chip.multiprocessors as usize;
        if pays { deep } else { with(depth, 3) }
    }

    /// The rows in a tile.
    pub fn height(self) -> usize {
        THREADS / self.across * self.depth
    }
}
