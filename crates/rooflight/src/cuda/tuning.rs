//! How work is cut up for a chip. Everything here is a pure function, and is tested with no GPU.

mod bands;
mod boxes;
mod brick_cuts;
mod brickwork;
mod column_tiles;
mod rooms;
mod row_tiles;
mod strips;

pub use bands::{BAND_ROWS, BandCut, Demand};
pub use boxes::{BOX_AXES, BoxCut, Pass, PerBoxAxis, Scraps};
pub use brick_cuts::{BrickCut, Holding, MapCut, ScanCut};
pub use brickwork::{BRICK_AXES, Brickwork, MOST_STAGED, PerAxis, Staged};
pub use column_tiles::{ColumnTiles, Footprint, Matrix};
pub use rooms::{Room, Rooms};
pub use row_tiles::RowTiles;
pub use strips::{SHORT, Stack, StripCut};

use super::prelude::shared_enum;
use crate::DType;
use crate::plan::LaunchBounds;

pub const WARP: usize = 32;
/// In a block of most kernels.
pub const THREADS: usize = 256;
/// In a block that holds a row in its registers.
pub const MAX_THREADS: usize = 1024;

/// The largest state that a row or a column merges. The kernels assert it.
pub const STATE_BYTES: usize = 40;

/// The most blocks in a cluster, on any chip.
pub const MAX_CLUSTER: usize = 16;

/// The unit in which L2 is read and written.
pub const SECTOR_BYTES: usize = 32;
/// The unit in which the first cache is looked up.
pub const LINE_BYTES: usize = 128;
/// What a tile of a scan along a row posts, at most. The kernels assert it.
pub const WINDOW_TILE_BYTES: usize = 5 * SECTOR_BYTES;

/// The widest load.
pub const VECTOR_BYTES: usize = 16;
/// What a thread holds of a row: half of the registers that it has when a multiprocessor runs 1,024.
pub const HELD_BYTES: usize = 128;
/// In vectors per thread.
const USUAL_DEPTH: usize = 4;
/// For a row within one warp, so that one just past a power of two does not double its lanes.
const SHORT_DEPTH: usize = 5;
const MAX_DEPTH: usize = 8;
/// The runs that a warp of a costly reduction takes, before a row gets another.
const COSTLY_ROUNDS: usize = 4;
/// A full slice, of which a multiprocessor holds four: while one waits, the others keep memory busy.
const SLICE_WARPS: usize = THREADS / WARP;

/// What tuning knows of a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Chip {
    pub capability: u32,
    /// The compute capability whose instructions kernels may use. Tests lower it.
    pub arch: u32,
    /// Uses 64-bit indices where 32 would do. Tests set it.
    pub always_wide: bool,
    /// Makes some tiles of a scan start late. Tests set it.
    pub stalls: bool,
    pub multiprocessors: u32,
    pub l2_bytes: u32,
}

impl Chip {
    pub const PORTABLE_CLUSTER: usize = 8;

    pub fn new(capability: u32, multiprocessors: u32, l2_bytes: u32) -> Self {
        Self { capability, arch: capability, always_wide: false, stalls: false, multiprocessors, l2_bytes }
    }

    /// The most blocks in a cluster. NVIDIA promises more than the portable size only on a chip where it has been
    /// tried, which is a whole H100 or H200, and not even that on a small partition.
    pub fn max_cluster(self) -> usize {
        match (self.arch, self.multiprocessors) {
            (..90, _) | (_, ..16) => 1,
            (90, 132..) => MAX_CLUSTER,
            _ => Self::PORTABLE_CLUSTER,
        }
    }

    /// The most shared memory that a block can ask for, on any chip of its generation or a later one.
    pub fn shared_bytes(self) -> usize {
        if self.arch >= 80 { 99 << 10 } else { 64 << 10 }
    }

    /// Whether a multiprocessor has the shared memory for three blocks of 64 KiB.
    pub fn shares_much(self) -> bool {
        (90..120).contains(&self.arch)
    }

    /// Whether a call has so many elements that bricks save more time than they take to set up.
    pub fn repays_bricks(self, elements: usize) -> bool {
        elements >= 2 * MAX_THREADS * self.multiprocessors as usize
    }

    /// Likewise, where the other way is not much slower.
    pub fn amply_repays_bricks(self, elements: usize) -> bool {
        self.repays_bricks(elements / 8)
    }

    /// Whether a kernel that counts this high needs 64 bits. The margin covers a last block's idle threads.
    pub fn is_wide(self, count: usize) -> bool {
        self.always_wide || count >= (1 << 31) - (1 << 16)
    }

    /// The blocks of [`THREADS`] that run at once.
    fn resident_blocks(self) -> usize {
        4 * self.multiprocessors as usize
    }

    /// The vectors that each thread takes where the bits cannot depend on it, up to `most`: one, until the chip is full.
    pub fn depth(self, vectors: usize, most: usize) -> usize {
        if vectors > self.resident_blocks() * THREADS { most } else { 1 }
    }

    /// Fewer results than this cost little in whatever order they are stored.
    pub fn least_scattered(self) -> usize {
        self.resident_blocks() * THREADS / 2
    }

    /// Of so many `blocks` of work, how many should run where each ends in a costly merge. The rest are taken in turns.
    pub fn summing_blocks(self, blocks: usize) -> usize {
        blocks.div_ceil(blocks.div_ceil(8 * self.resident_blocks()))
    }

    /// Some 10 ms of a simulation.
    pub fn launch_bounds(self) -> LaunchBounds {
        LaunchBounds {
            work: u64::from(self.multiprocessors) << 31,
            paths: 1 << 30,
            steps: 1 << 14,
            bytes: 128 << 20,
        }
    }

    /// How far ahead a scan prefetches, in bytes. What it fetches must outlast the writes that follow it into L2.
    pub fn prefetch_bytes(self) -> usize {
        self.l2_bytes as usize / 10
    }
}

/// The elements in a vector of the widest of these dtypes.
pub fn vector_of(dtypes: impl IntoIterator<Item = DType>) -> usize {
    VECTOR_BYTES / dtypes.into_iter().map(DType::size).max().unwrap_or(1)
}

/// Narrows a vector where lines are so short that their ragged ends would be most of the work.
pub fn vector_for_lines(vector: usize, length: usize) -> usize {
    if length < 4 * vector { vector.min(1 << length.trailing_zeros()) } else { vector }
}

/// Narrows a vector that a whole row would not fill, or that would be mostly padding at the end of one lane's row.
pub fn vector_for_rows(vector: usize, length: usize) -> usize {
    let ragged_and_short = length < SHORT_DEPTH * 4 && !length.is_multiple_of(4);
    vector.min(length.next_power_of_two().max(2)).min(if ragged_and_short { 4 } else { vector })
}

shared_enum! {
    /// Who shares a row. See `rows.cuh`.
    pub enum Team {
        Lanes,
        Block,
        Cluster,
        /// Any number of blocks, which meet in scratch memory.
        Grid,
        /// The same blocks in a second launch, which finds the row's statistics there.
        Revisit,
    }
}

/// The most vectors that a thread holds.
fn deepest(vector: usize, held: usize) -> usize {
    (HELD_BYTES / (vector * held)).clamp(1, MAX_DEPTH)
}

/// The most vectors that a thread takes of an aligned row that it has alone, and of one that is within a warp, within a
/// block, and longer.
struct Depths {
    alone: usize,
    short: usize,
    usual: usize,
    deepest: usize,
}

/// How a row is cut. It follows from the row's length and dtypes alone, which is what makes a row's bits the same
/// in any batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RowCut {
    pub vector: usize,
    pub lanes: usize,
    pub depth: usize,
    pub team: Team,
    /// In a block.
    pub warps: usize,
    /// Blocks per row.
    pub slices: usize,
    /// The runs that a warp takes one after another.
    pub rounds: usize,
}

impl RowCut {
    /// For a kernel that keeps `held` bytes of each element while its blocks meet in scratch.
    pub fn chained(length: usize, vector: usize, held: usize) -> Self {
        let vector = vector_for_rows(vector, length);
        let deepest = deepest(vector, held);
        let depths =
            Depths { alone: 1, short: SHORT_DEPTH.min(deepest), usual: USUAL_DEPTH.min(deepest), deepest };
        Self::new(length, vector, depths, 1)
    }

    /// For a kernel that must see all of a row before it writes any. Past what a cluster or a block can hold, the
    /// row is read twice.
    pub fn held(chip: Chip, length: usize, vector: usize, held: usize) -> Self {
        let cut = Self::chained(length, vector, held);
        let runs = length.div_ceil(cut.run());
        if cut.team != Team::Grid {
            return cut;
        }
        let in_one_block = (runs <= MAX_THREADS / WARP).then(|| cut.sliced(runs, 1, Team::Block));
        cut.clustered(chip, runs).or(in_one_block).unwrap_or(cut)
    }

    /// Two blocks fit on a multiprocessor, or a large cluster might find no room in any part of the chip.
    fn clustered(self, chip: Chip, runs: usize) -> Option<Self> {
        let most = chip.max_cluster();
        (most > 1 && runs <= most * 2 * SLICE_WARPS)
            .then(|| self.sliced(runs, self.slices.min(most), Team::Cluster))
    }

    /// For a reduction, which keeps nothing, of a program of this [bulk](crate::plan::Program::bulk). A `costly` one
    /// has few instructions to spare for merging its lanes, so each takes more.
    pub fn folded(length: usize, vector: usize, bulk: usize, costly: bool) -> Self {
        let (depth, vectors) = (MAX_DEPTH.div_ceil(bulk), length.div_ceil(vector));
        let least_rounds = if costly { vectors.div_ceil(WARP * depth).min(COSTLY_ROUNDS) } else { 1 };
        // Once a row has 16 blocks, which make a lone one quick, longer slices meet less often.
        let rounds = (vectors / (16 * THREADS * depth)).min(2 * MAX_DEPTH / depth).max(least_rounds);
        // Lanes meet at a cost that only deep ones repay, but shallow ones read short aligned rows in wider pieces.
        let short = if length.is_multiple_of(vector) && !costly { SHORT_DEPTH.min(depth) } else { depth };
        // A lane with one vector of narrow elements would be bound by the rate at which blocks start.
        let alone = if costly || vector >= 8 { USUAL_DEPTH.min(short) } else { 1 };
        Self::new(length, vector, Depths { alone, short, usual: depth, deepest: depth }, rounds)
    }

    fn new(length: usize, vector: usize, depths: Depths, rounds: usize) -> Self {
        let (vectors, Depths { alone, short, usual, deepest }) = (length.div_ceil(vector), depths);
        if vectors <= WARP * short.max(usual) {
            // Few lanes share the cost of a row among many elements. It takes two to fill a 32-byte sector, but
            // ragged rows are mostly staged.
            let fewest = if length.is_multiple_of(vector) && vectors > alone { 2 } else { 1 };
            let lanes = vectors.div_ceil(short).next_power_of_two().clamp(fewest, WARP);
            // The tiniest rows would be bound by the rate at which blocks start.
            let warps = if vectors == 1 { SLICE_WARPS } else { SLICE_WARPS / 2 };
            return Self {
                vector,
                lanes,
                depth: vectors.div_ceil(lanes),
                team: Team::Lanes,
                warps,
                slices: 1,
                rounds,
            };
        }
        // More threads finish a lone row sooner, so they go deep only when it outgrows a block.
        let warps = vectors.div_ceil(WARP * usual * rounds);
        let depth = if warps <= SLICE_WARPS { vectors.div_ceil(WARP * warps * rounds) } else { deepest };
        let cut = Self { vector, lanes: WARP, depth, team: Team::Block, warps, slices: 1, rounds };
        let runs = vectors.div_ceil(WARP * depth * rounds);
        let slices = runs.div_ceil(SLICE_WARPS);
        cut.sliced(runs, slices, if slices == 1 { Team::Block } else { Team::Grid })
    }

    /// Deals the runs evenly to at most that many blocks, leaving none empty.
    fn sliced(self, runs: usize, slices: usize, team: Team) -> Self {
        let warps = runs.div_ceil(slices);
        Self { team, warps, slices: runs.div_ceil(warps), ..self }
    }

    pub fn rows_in_block(self) -> usize {
        if self.team == Team::Lanes { self.warps * WARP / self.lanes } else { 1 }
    }

    /// The elements of one run.
    pub fn run(self) -> usize {
        self.lanes * self.depth * self.vector
    }
}

/// The number of levels below the root of a tree over `leaves`, and the number of all its nodes.
pub fn tree(leaves: usize, radix: usize) -> (usize, usize) {
    let levels = std::iter::successors(Some(leaves), |&width| (width > 1).then(|| width.div_ceil(radix)));
    levels.fold((0, 0), |(height, nodes), width| (height + usize::from(width > 1), nodes + width))
}

/// Who samples a row. No cut can change a token, so this may depend on the batch. See `sample.cu`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SampleCut {
    pub threads: usize,
    /// Blocks per row, and the heats that each reads.
    pub slices: usize,
    pub slice_length: usize,
    /// Whether they form a cluster, and so can all take part in later passes.
    pub clustered: bool,
    /// The heats that share a peak.
    pub group: usize,
}

impl SampleCut {
    const MOST_THREADS: usize = 512;
    /// A thinner slice would only add to the merge.
    const LEAST_SLICE: usize = 256;
    /// The peaks that a thread looks at together, and has room for.
    pub const PEAKS_PER_THREAD: usize = 4;

    /// For rows of so many `heats`, much of which may be read again if the call `revisits`.
    pub fn new(chip: Chip, rows: usize, heats: usize, revisits: bool) -> Self {
        let threads = match heats {
            ..=64 => WARP,
            65..=1024 => THREADS / 2,
            _ => Self::MOST_THREADS,
        };
        let resident = chip.multiprocessors as usize * MAX_THREADS / threads;
        let peak_room = Self::PEAKS_PER_THREAD * threads;
        let group = heats.div_ceil(peak_room).next_power_of_two().min(WARP);
        // A lone slice keeps its peaks in shared memory, and one warp merges several.
        let fewest = heats.div_ceil(group * peak_room);
        let clusters = revisits && chip.max_cluster() >= fewest.max(2);
        let slices = (resident / rows).clamp(fewest, if clusters { chip.max_cluster() } else { WARP });
        let slice_length = heats.div_ceil(slices).max(Self::LEAST_SLICE).next_multiple_of(WARP);
        let slices = heats.div_ceil(slice_length);
        Self { threads, slices, slice_length, clustered: clusters && slices > 1, group }
    }
}

/// The lengths at which a row or a column of `dtype` is first cut in some new way.
#[cfg(feature = "testing")]
pub fn thresholds(chip: Chip, dtype: DType) -> Vec<usize> {
    let vector = vector_of([dtype]);
    let slice = THREADS * MAX_DEPTH;
    let short = [1, 2, 4, 5, 6, 8, 10, 12, 16, 20, 40, 80, 96, 128, WARP * SHORT_DEPTH, 192, 256];
    let slices = [1, 2, 4, chip.max_cluster(), WARP, 2 * WARP].map(|slices| slices * slice);
    let rows = short.into_iter().chain([slice / 2]).chain(slices).map(|vectors| vectors * vector);
    rows.chain(ColumnTiles::thresholds(dtype.size())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chips() -> [Chip; 3] {
        [Chip::new(75, 40, 4 << 20), Chip::new(90, 132, 50 << 20), Chip::new(120, 170, 96 << 20)]
    }

    fn lengths() -> impl Iterator<Item = usize> {
        (1..3000)
            .chain((11..36).flat_map(|power| [(1 << power) - 1, 1 << power, (1 << power) + 1, 3 << power]))
    }

    fn assert_covers(cut: RowCut, length: usize) {
        let slice = if cut.team == Team::Lanes { cut.run() } else { cut.warps * cut.rounds * cut.run() };
        assert_eq!(cut.slices, length.div_ceil(slice), "{cut:?} for {length}");
    }

    #[test]
    fn slices_cover_a_row_and_none_is_empty() {
        for (length, dtype) in
            lengths().flat_map(|length| DType::ALL.iter().map(move |&dtype| (length, dtype)))
        {
            let vector = vector_of([dtype]);
            for cut in [
                RowCut::chained(length, vector, dtype.compute().size()),
                RowCut::folded(length, vector, 1, false),
                RowCut::folded(length, vector, 1, true),
                RowCut::folded(length, vector, 8, true),
            ] {
                assert_covers(cut, length);
                assert!(cut.warps * WARP <= THREADS);
            }
            for chip in chips() {
                let cut = RowCut::held(chip, length, vector, dtype.size());
                assert_covers(cut, length);
                assert!(cut.warps * WARP <= MAX_THREADS);
                assert!(cut.team != Team::Cluster || (2..=chip.max_cluster()).contains(&cut.slices));
            }
        }
    }

    #[test]
    fn a_growing_row_needs_few_kernels() {
        let cuts = (1..=1 << 20).map(|length| RowCut::held(chips()[1], length, 8, 2));
        let variants: std::collections::HashSet<_> =
            cuts.map(|cut| (cut.vector, cut.lanes, cut.depth, cut.team)).collect();
        assert_eq!(variants.len(), 33, "docs/back-ends.md states this number: {variants:?}");
    }

    #[test]
    fn a_tree_counts_its_root() {
        assert_eq!(
            [1, 2, 32, 33, 1025].map(|leaves| tree(leaves, 32)),
            [(0, 1), (1, 3), (1, 33), (2, 36), (3, 1061)]
        );
    }
}
