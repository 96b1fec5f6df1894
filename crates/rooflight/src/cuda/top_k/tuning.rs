//! Who chooses among a row. There is one right answer, so this may depend on the batch.

use crate::cuda::tuning::{Chip, SECTOR_BYTES, WARP};
use crate::plan::most_kept;

/// Those that a multiprocessor should have registers for.
pub const RESIDENT_THREADS: usize = 1024;

/// What the cuts know of a call.
#[derive(Clone, Copy, Debug)]
pub struct Choice {
    pub rows: usize,
    pub length: usize,
    pub k: usize,
    /// The bytes of an element, of a grade and of an index.
    pub size: usize,
    pub grade_size: usize,
    pub index_size: usize,
}

/// Rows that some lanes of a warp hold. See `top_k_short.cu`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ShortCut {
    pub lanes: usize,
    pub held: usize,
    pub turns: usize,
    /// The blocks that a multiprocessor has registers for.
    pub resident: usize,
}

impl ShortCut {
    pub const THREADS: usize = 128;
    /// Each costs a round, so more are sorted sooner by a block.
    const MOST_K: usize = 64;
    /// The most grades that a lane sorts.
    const SORTED_BYTES: usize = 128;
    /// What a lane loads at once, if it has no more than that of one row.
    const LOADED_BYTES: usize = 64;

    pub fn new(chip: Chip, Choice { rows, length, k, size, grade_size, .. }: Choice) -> Option<Self> {
        if k > Self::MOST_K || length * grade_size > WARP * Self::SORTED_BYTES {
            return None;
        }
        // More elements in a lane cost more to sort, and more lanes cost more in each round.
        let lanes = length.div_ceil(8).next_power_of_two().min(WARP);
        let held = match length.div_ceil(lanes) {
            held @ ..=2 => held,
            held => held.next_multiple_of(4),
        };
        // More than two winners for each lane would only fill shared memory.
        let most = (Self::LOADED_BYTES / (held * size)).min((2 * lanes / k).max(2)).clamp(1, 8);
        let threads = RESIDENT_THREADS / (held * grade_size).div_ceil(Self::SORTED_BYTES / 2);
        Some(Self {
            lanes,
            held,
            turns: chip.depth(rows * lanes / most, most),
            resident: threads / Self::THREADS,
        })
    }

    pub fn rows_in_block(self) -> usize {
        Self::THREADS / self.lanes * self.turns
    }
}

/// Columns, of which each thread keeps a list. See `top_k_columns.cu`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ListCut {
    /// In a list.
    pub kept: usize,
    /// Threads in a block: across the lines, and down them.
    pub lines: usize,
    pub layers: usize,
    pub chunks: usize,
    pub chunk_length: usize,
    /// The blocks that a multiprocessor has registers for.
    pub resident: usize,
}

impl ListCut {
    pub const THREADS: usize = 128;
    /// A list must fit in registers.
    const MOST_K: usize = 16;
    /// With fewer, a thread would do little but sort.
    const FEWEST_ROWS: usize = 32;
    /// The most rows that a thread takes of halves, whose numbers share a word with their grades.
    pub const LONGEST_PACKED: usize = 8000;

    /// Where each `inner` lines lie side by side. Their results may lie `apart`.
    pub fn new(chip: Chip, choice: Choice, inner: usize, apart: bool) -> Option<Self> {
        let Choice { rows, length, k, size, grade_size, index_size } = choice;
        // Short lines are mostly results, which a thread would write one by one.
        if k > Self::MOST_K || (apart && length <= Self::FEWEST_ROWS) {
            return None;
        }
        let kept = k.next_power_of_two().max(8);
        let threads = RESIDENT_THREADS / (kept * (grade_size + index_size)).div_ceil(64).min(2);
        let narrowest = inner.next_power_of_two().min((4 * SECTOR_BYTES / size).clamp(WARP, Self::THREADS));
        // A line has threads enough to fill the chip, and for a warp to read neighbours.
        let wanted = (chip.multiprocessors as usize * threads / rows).max(WARP / narrowest);
        let shares = wanted.min(length / Self::FEWEST_ROWS).max(1);
        let layers = (1 << shares.ilog2()).min(Self::THREADS / narrowest);
        let fewest_chunks = if size == 2 { length.div_ceil(Self::LONGEST_PACKED * layers) } else { 1 };
        let chunk_length = length.div_ceil(fewest_chunks.max(shares / layers)).next_multiple_of(8 * layers);
        let (lines, chunks) = (Self::THREADS / layers, length.div_ceil(chunk_length));
        Some(Self { kept, lines, layers, chunks, chunk_length, resident: threads / Self::THREADS })
    }

    /// Of the tree in which chunks meet.
    pub fn radix(self) -> usize {
        4 * self.layers
    }
}

/// Which of a row's elements are candidates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    Whole,
    /// Those of the best groups, which the same launch finds.
    Measured,
    /// The same, for a row with so many groups that the best are a top-k of their own.
    Listed,
}

/// Rows that a block chooses among. See `top_k.cu`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BlockCut {
    pub field: Field,
    pub threads: usize,
    /// The vectors in a group, and those that a thread loads at once: for their peaks, and as candidates.
    pub group: usize,
    pub loads: usize,
    pub rereads: usize,
    /// Blocks per row.
    pub slices: usize,
    pub slice_length: usize,
    /// The candidates that shared memory holds, and the most of them that are chosen in one round.
    pub room: usize,
    pub round: usize,
}

impl BlockCut {
    const MOST_THREADS: usize = 512;
    /// What the longest list of groups leaves of the shared memory that a kernel may declare.
    const SHELF_BYTES: usize = 38_400;
    const PEAK_BYTES_PER_THREAD: usize = 64;
    /// The candidates that a thread has registers for, if they come in four vectors or fewer.
    const REREAD: usize = 16;
    const LARGEST_GROUP: usize = 4 * WARP;
    /// The most elements that a block should read again while others are idle.
    const LONE_REREAD: usize = 1 << 18;
    /// The most peaks that a call should keep in scratch.
    const LISTED_PEAKS: usize = 1 << 22;

    /// For rows that lie in so many `vectors`.
    pub fn new(chip: Chip, choice: Choice, vectors: usize, vector: usize) -> Self {
        let Choice { rows, length, k, grade_size, index_size, .. } = choice;
        let multiprocessors = chip.multiprocessors as usize;
        let resident = multiprocessors * RESIDENT_THREADS / Self::MOST_THREADS;
        let busy =
            (vectors / if rows >= resident { 16 } else { 2 }).max(length.min(most_kept(k)).div_ceil(8));
        let threads = busy.next_power_of_two().clamp(2 * WARP, Self::MOST_THREADS);
        let most_room = Self::SHELF_BYTES / (grade_size + index_size);
        // A thread holds its share of the shelf in registers while it sorts.
        let room = most_kept(k_class(k)).next_multiple_of(16).min(most_room).min(10 * threads);
        let round = if k_class(k) <= most_room { k } else { k.min(room / 8 * 7) };

        // A group costs about twice what an element that is read again does.
        let even = ((2 * length / k).isqrt() / vector).min(Self::LARGEST_GROUP);
        let group = even.max(vectors.div_ceil(Self::peak_room(threads, grade_size))).next_power_of_two();
        let fits =
            group <= Self::LARGEST_GROUP && (rows >= resident || k * group * vector <= Self::LONE_REREAD);
        let (field, group) = if length > most_kept(k) && fits && vectors / group >= 2 * k {
            (Field::Measured, group)
        } else if length <= most_kept(k).max(32 * k) {
            (Field::Whole, 1)
        } else {
            let wanted = (Self::LONE_REREAD / 8 / k).max(rows * length / Self::LISTED_PEAKS).max(32) / vector;
            (Field::Listed, 1 << wanted.min(vectors / (2 * k)).clamp(1, Self::LARGEST_GROUP).ilog2())
        };
        let reread = if field == Field::Whole { vectors } else { k * group };
        let rereads = reread.div_ceil(threads).next_power_of_two().min(Self::REREAD / vector.max(4));

        // Shallow loads spread a few rows over more of the chip.
        let is_thin = rows * vectors.div_ceil(threads * 8) < multiprocessors;
        let loads = if is_thin || field == Field::Whole { 2 } else { 8 }.max(group / WARP);
        let tiles = vectors.div_ceil(threads * loads);
        let is_sliced = field == Field::Measured && threads == Self::MOST_THREADS;
        let wanted = if is_sliced { (2 * resident / rows).max(1) } else { 1 };
        let tiles_in_slice = tiles.div_ceil(wanted);
        let (slices, slice_length) =
            (tiles.div_ceil(tiles_in_slice), tiles_in_slice * threads * loads * vector);
        Self { field, threads, group, loads, rereads, slices, slice_length, room, round }
    }

    /// The peaks that a block of so many threads holds.
    pub fn peak_room(threads: usize, grade_size: usize) -> usize {
        threads * Self::PEAK_BYTES_PER_THREAD / grade_size
    }
}

/// The largest k that shares a kernel with this one.
pub fn k_class(k: usize) -> usize {
    k.next_power_of_two().max(64)
}

/// The most groups that a search for k may end with. One histogram nearly always comes this close.
pub fn most_listed(k: usize) -> usize {
    k + k / 16 + 8
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_can_number_its_share_of_halves() {
        for (rows, length) in [(1 << 20, 8000), (1 << 20, 8001), (1 << 18, 1 << 20), (3, 1 << 35)] {
            let choice = Choice { rows, length, k: 8, size: 2, grade_size: 4, index_size: 8 };
            let cut = ListCut::new(Chip::new(90, 132, 50 << 20), choice, rows, false).unwrap();
            assert!(cut.chunk_length <= ListCut::LONGEST_PACKED * cut.layers, "{cut:?}");
        }
    }

    #[test]
    fn every_row_has_k_groups_and_room_for_its_peaks() {
        let lengths = (6..36).flat_map(|power| [(1 << power) - 1, 1 << power, (1 << power) + 1, 3 << power]);
        for (length, size) in lengths.flat_map(|length| [1, 2, 4, 8].map(|size| (length, size))) {
            for (k, rows) in [1, 8, 63, 65, 2048, 2049, 4096].into_iter().flat_map(|k| [(k, 1), (k, 999)]) {
                let (grade_size, vector) = (size.max(4), 16 / size);
                let choice = Choice { rows, length, k: k.min(length), size, grade_size, index_size: 4 };
                let cut =
                    BlockCut::new(Chip::new(90, 132, 50 << 20), choice, length.div_ceil(vector), vector);
                let groups = length.div_ceil(cut.group * vector);
                assert!(cut.round <= cut.room && cut.group <= cut.loads * WARP, "{cut:?} for {choice:?}");
                let is_sound = match cut.field {
                    Field::Whole => cut.slices == 1,
                    Field::Measured => (k..=BlockCut::peak_room(cut.threads, grade_size)).contains(&groups),
                    Field::Listed => cut.slices == 1 && (k..length).contains(&groups),
                };
                assert!(is_sound, "{cut:?} for {choice:?}");
            }
        }
    }
}
