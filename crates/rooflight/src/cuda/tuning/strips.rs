//! How a reduction is cut where a thread owns neighbouring results. See `strips.cuh` and the kernels that include it.

use super::{Chip, MAX_THREADS, SECTOR_BYTES, THREADS, WARP};

/// The most elements to a result that a thread takes all at once, for several results.
pub const SHORT: usize = 8;

/// What a reduction reads.
#[derive(Clone, Copy, Debug)]
pub struct Stack {
    /// Across all the columns, and in one slab: those that lie between two rows in memory.
    pub vectors: usize,
    pub slab: usize,
    pub height: usize,
    /// Of a vector of the widest input.
    pub bytes: usize,
    /// The program's.
    pub bulk: usize,
}

impl Stack {
    /// The vectors that a thread loads at once.
    fn in_flight(self) -> usize {
        (64 / self.bytes).min(16).div_ceil(self.bulk)
    }

    /// How many vectors of short columns it takes at once. No bits depend on it.
    pub fn width(self) -> usize {
        (self.in_flight() / self.height).clamp(1, 8)
    }

    /// How many of so many `rows` it takes at once. Even turns waste the least on the last.
    pub fn depth(self, rows: usize) -> usize {
        let deepest = self.in_flight();
        rows.div_ceil(rows.div_ceil(deepest)).next_multiple_of(deepest.div_ceil(4)).min(deepest)
    }

    /// How many results it takes of a box: a power of two, which comes to a few turns of loads.
    pub fn slots(self, chip: Chip) -> usize {
        let by_work = 256 / (self.height * self.bytes);
        1 << by_work.min(self.vectors / chip.least_scattered()).clamp(2, 16).ilog2()
    }
}

/// For columns that are not short. See `reduce_columns.cu`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StripCut {
    /// A block's threads: across a slab, down it, and over slabs.
    pub across: usize,
    pub layers: usize,
    pub slabs: usize,
    /// The most threads in a block, and on a multiprocessor.
    pub block: usize,
    pub resident: usize,
    pub depth: usize,
    pub strips: usize,
    pub chunks: usize,
    pub chunk_height: usize,
}

impl StripCut {
    /// The turns of loads that repay what a thread spends on meeting the other layers.
    const TURNS: usize = 3;
    /// Of a row, in a strip that is cut from a wider slab.
    const NARROWEST_BYTES: usize = 256;

    pub fn new(chip: Chip, stack: Stack) -> Self {
        let multiprocessors = chip.multiprocessors as usize;
        let resident = if stack.bulk > 2 { MAX_THREADS / 2 } else { MAX_THREADS };
        let (deepest, capacity) = (stack.in_flight(), multiprocessors * resident);
        // A small call is over soonest if each thread waits for memory once.
        let is_large = stack.vectors * stack.height > 4 * capacity * deepest;
        let turns = if is_large { Self::TURNS } else { 1 };
        // With a second layer, a warp's load touches half as many narrow slabs. More cost more to merge than they save.
        let is_narrow = stack.slab * stack.bytes <= SECTOR_BYTES / 2 && stack.height >= 3 * SHORT;
        let layers = stack.height.div_ceil(deepest * turns).max(1 + usize::from(is_narrow));
        let turns_of = |cut: Self| stack.height.div_ceil(cut.layers * deepest);
        let room = |cut: Self| multiprocessors * (resident / cut.threads().next_multiple_of(WARP));

        let mut cut = Self::unchunked(stack, THREADS, resident, layers);
        if cut.strips <= multiprocessors / 8 && turns_of(cut) > 2 {
            // Few strips have many chunks, which large blocks make fewer and fold sooner.
            cut = Self::unchunked(stack, resident, resident, layers);
        } else if is_large && cut.strips > room(cut) {
            let is_slow = turns_of(cut) > 2 * turns;
            // Blocks that all run at once go down the rows together, and leave no thin last wave.
            let together = (capacity / stack.vectors)
                .checked_ilog2()
                .map(|power| Self::unchunked(stack, THREADS, resident, 1 << power))
                .filter(|&own| (room(own).div_ceil(2)..=room(own)).contains(&own.strips));
            match together {
                Some(together) if is_slow || stack.slab == stack.vectors => cut = together,
                // Larger blocks make more waves, and shorter ones.
                _ if is_slow && cut.strips < 3 * room(cut) => {
                    cut = Self::unchunked(stack, 2 * THREADS, resident, layers)
                }
                _ => {}
            }
        }
        // Chunks meet at such a cost that they only fill what one wave leaves empty.
        let wanted = if turns_of(cut) <= Self::TURNS { 1 } else { room(cut) / cut.strips };
        let chunks = wanted.clamp(1, turns_of(cut).div_ceil(turns.min(2)));
        let rows = stack.height.div_ceil(chunks * cut.layers);
        let depth = stack.depth(rows);
        let chunk_height = rows.next_multiple_of(depth) * cut.layers;
        Self { depth, chunks: stack.height.div_ceil(chunk_height), chunk_height, ..cut }
    }

    /// With about so many `layers`, if a `block` has room for them.
    fn unchunked(stack: Stack, block: usize, resident: usize, layers: usize) -> Self {
        let narrowest = (Self::NARROWEST_BYTES / stack.bytes).min(2 * WARP);
        let (across, layers, slabs) = if stack.slab < 2 * narrowest {
            let layers =
                if layers > 1 { layers.next_multiple_of(2).min(block / stack.slab / 2 * 2) } else { 1 };
            (stack.slab, layers, (block / (stack.slab * layers)).min(stack.vectors / stack.slab))
        } else {
            let layers = layers.next_power_of_two().min(block / narrowest);
            let even = stack.vectors.div_ceil(stack.vectors.div_ceil(block / layers));
            (even.next_multiple_of(SECTOR_BYTES / stack.bytes).min(block / layers), layers, 1)
        };
        let strips = stack.vectors.div_ceil(across * slabs);
        Self {
            across,
            layers,
            slabs,
            block,
            resident,
            depth: 1,
            strips,
            chunks: 1,
            chunk_height: stack.height,
        }
    }

    /// The vectors of a strip.
    pub fn width(self) -> usize {
        self.across * self.slabs
    }

    fn threads(self) -> usize {
        self.width() * self.layers
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strips_and_chunks_cover_the_columns_and_none_is_empty() {
        let extents = [1, 2, 3, 9, 21, 64, 127, 130, 1000, 4097, 50_001, 1 << 20];
        for number in 0..extents.len().pow(3) {
            let [slabs, height, slab] =
                [0, 1, 2].map(|place| extents[number / extents.len().pow(place) % extents.len()]);
            for (multiprocessors, bytes, bulk) in [(132, 2, 1), (132, 16, 1), (40, 4, 4), (2, 8, 128)] {
                let stack = Stack { vectors: slabs * slab, slab, height, bytes, bulk };
                let cut = StripCut::new(Chip::new(90, multiprocessors, 50 << 20), stack);
                assert!(
                    cut.threads() <= cut.block && (cut.layers == 1 || cut.layers.is_multiple_of(2)),
                    "{cut:?}"
                );
                let needed = (stack.vectors.div_ceil(cut.width()), height.div_ceil(cut.chunk_height));
                assert_eq!((cut.strips, cut.chunks), needed, "{cut:?}");
            }
        }
    }
}
