//! The sizes that the CPU kernels share. Those that cut a line decide its order of addition, and so its bits.

use std::ops::RangeInclusive;
use std::time::Duration;

use crate::plan::LaunchBounds;

/// Less traffic than this stays on the calling thread: waking another costs about as much as moving it.
pub const PARALLEL_BYTES: usize = 1 << 20;
/// From this much on it is shared all the same, if it starts within that long of the last such work's end. One waking
/// then serves a whole burst of calls.
pub const BURST_BYTES: usize = 1 << 18;
pub const BURST_GAP: Duration = Duration::from_micros(50);
/// The traffic that a thread claims at a time, at least. Prefetching starts cold in each claim.
pub const CLAIM_BYTES: usize = 1 << 17;
/// How long a helper waits for its caller's next call, which is about what waking it again can cost.
pub const HELPER_PATIENCE: Duration = Duration::from_micros(200);
/// A helper then returns to its pool however busy its caller is, since it may have left a job there unfinished.
pub const HELPER_STAY: Duration = Duration::from_millis(50);
/// How far ahead of their loads and stores the kernels prefetch.
pub const PREFETCH_BYTES: usize = 2048;
/// Columns up to this long are prefetched along their rows, by so many bytes. Below them there is little or nothing.
pub const SHALLOW_COLUMN: usize = 4 * ROW_GROUP;
pub const SHALLOW_BYTES: usize = 512;
pub const CACHE_LINE: usize = 64;
/// The least output that is streamed. With its input it fills a last cache of 32 MiB, so it would not be found there.
pub const STREAMED_BYTES: usize = 16 << 20;
/// What a map computes before it streams that out. With more, its reads and its writes would take turns.
pub const STREAMED_PIECE: usize = 1024;

/// The elements that a buffer holds, and so the most in a tile that passes through one.
pub const TILE: usize = 4096;
/// The most in a tile of rows that are folded where they lie. Each tile costs about as much as 1,000 elements do.
pub const FOLDED_ROW: usize = 4 * TILE;
/// The most lines in a tile.
pub const MAX_LINES: usize = 1024;
/// The lanes in the widest vector.
pub const MAX_LANES: usize = 16;
/// The elements that a sweep along rows takes at a time, in the widest vectors. The others divide it.
pub const ROW_STEP: usize = 4 * MAX_LANES;
/// The rows that a sweep down columns takes before it stores its accumulators.
pub const ROW_GROUP: usize = 8;

/// Lines up to this long are transposed, so that each takes a lane rather than part of a vector.
pub const SHORT_LINE: usize = 2 * MAX_LANES - 1;
/// The same for a fold or a scan, whose work at the end of a row costs less than transposing a whole vector.
pub const SHORT_FOLDED_LINE: usize = MAX_LANES - 1;
/// The elements in a tile of such lines. Its transposed copies must stay in L1.
pub const SHORT_TILE: usize = 2048;
/// Fewer long columns than this are transposed, so that each fills whole vectors.
pub const FEW_COLUMNS: usize = 8;
/// Elementwise work packs rows that are shorter than this together, instead of taking them one by one.
pub const PACKED_ROW: usize = 64;
/// The bytes of each value that a map computes at a time.
pub const STRIP_BYTES: usize = 1024;
/// The vectors that a chain of arithmetic holds in registers, which is half of those that AVX2 has.
pub const CHAIN_VECTORS: usize = 8;
/// A table's rows that are this long are copied whole where one index serves a row. Shorter ones are gathered.
pub const LOOKED_UP_ROW: usize = 8;
/// Between the buffers of a program's operands, so that the same element of each is in another set of the cache.
pub const BUFFER_GAP: usize = 9 * CACHE_LINE;
/// The length of a transposing map's tiles along the output's lines.
pub const TRANSPOSED_RUN: usize = 64;
/// One step of arithmetic takes rows where they lie if they have this many bytes.
pub const LONE_ROW_BYTES: usize = 32;

/// The bytes of each operand that should lie together in a brick.
pub const BRICK_RUN: usize = 4 * CACHE_LINE;
/// Lines go in bricks if a tile would have fewer elements than this, or if its columns would take fewer bytes than a
/// sweep takes abreast. With more, the copy costs more than it saves.
pub const SMALL_TILE: usize = 512;
pub const NARROW_COLUMNS: usize = 2 * CACHE_LINE;
/// The longest line that goes in bricks, and the lines that one should hold. A tile of even a few longer ones is large.
pub const BRICK_LINE: usize = 256;
pub const BRICK_LINES: usize = 4 * MAX_LANES;

/// The elements in a stretch, which is the part of a bundle that one thread takes. It fits in L2.
pub const STRETCH: usize = 1 << 15;
/// The most stretches in a bundle whose summaries must all be kept, and the most lines in all those summaries.
pub const MAX_STRETCHES: usize = 1024;
pub const MAX_PARTIALS: usize = 1 << 15;
/// The traffic that takes as long as merging one line's summary from another core's cache.
pub const MERGE_BYTES: usize = 16;
/// A scan down this many bundles of columns has enough to share out without cutting them into stretches.
pub const ENOUGH_BUNDLES: usize = 32;
/// The vectors that a scan along rows adds up, four at a time, before it moves their sum into the compensated carry.
pub const SCAN_GROUP: usize = 32;
/// Of so many parts of a thread's next stretch, those that it fetches while it totals this one. That pass is the shorter.
pub const LAG_UNIT: usize = 16;
pub const FETCHED_EARLY: usize = 3;
/// The most bytes in one field of a scan's states down columns. All its fields must fit in a buffer.
pub const SCANNED_BYTES: usize = TILE;
/// So many columns of halves are scanned row by row: a group of their rows would crowd a few sets of the cache.
pub const WIDE_SCAN: usize = 512;
/// A segment that takes a lane no more steps than this is reduced with its neighbours, by plain additions. Down columns
/// it must also have no more than so many elements.
pub const SHORT_SEGMENT_STEPS: usize = 24;
pub const SHORT_SEGMENT_AREA: usize = 1024;
/// The vectors of a row that are summed in f32. No element then passes through more than 25 additions.
pub const NARROW_VECTORS: usize = 64;
/// An argmax stops at what it seeks in a row this long. In a shorter one that would not repay the missed branch.
pub const SOUGHT_ROW: usize = 256;
/// The most that is kept of a bundle from one pass to the next. Past it, values are computed again.
pub const HELD_BYTES: usize = 5 << 18;
/// A thread frees working memory that is larger than this, and keeps the rest for its next call.
pub const KEPT_ROOM: usize = 2 << 20;
/// The logits of which sampling keeps one peak, and which it can then skip together.
pub const SAMPLE_CHUNK: usize = 256;
/// The most logits that sampling lists. With more candidates it first narrows them down, in passes over the row.
pub const MAX_CANDIDATES: usize = 1 << 16;
/// The most parts that work is cut into where each leaves moments, which then merge in order.
pub const MOMENT_PARTS: usize = 512;
/// Some 0.2 s of one core. It decides the order in which moments merge, so the threads cannot enter into it.
pub const LAUNCH_BOUNDS: LaunchBounds =
    LaunchBounds { work: 1 << 32, paths: 1 << 26, steps: 1 << 12, bytes: 4 << 20 };

/// A row program of more nodes has smaller tiles, since each node may need a buffer.
const ROWS_TILE_NODES: usize = 64;
/// The values that a sum over rows adds one after another in their own type.
pub const COLUMN_DEPTH: usize = 64;
/// Such a sum takes rows in bands, which have at least so many rows, and whose sums take no more than these bytes.
pub const BAND_ROWS: usize = 32;
pub const BANDS_BYTES: usize = 4 << 20;
/// If fewer than the first would fit, threads share out the columns and not the rows.
pub const BANDS: RangeInclusive<usize> = 16..=256;

/// The most of a line in a map's tile, whose widest operand has this size. Narrow ones take as many bytes as f32 does,
/// since each tile has its fixed cost.
pub fn mapped_run(size: usize) -> usize {
    TILE << 2u32.saturating_sub(size.ilog2())
}

/// The bounds that a family sets on its tiles.
#[derive(Clone, Copy)]
pub struct TileLimits {
    /// The longest line that is short.
    pub short: usize,
    /// The most elements when the lines are rows.
    pub rows: usize,
    /// The most elements when the lines are columns.
    pub columns: usize,
    /// The height that columns should have, which limits their number.
    pub min_height: usize,
    pub max_height: usize,
}

impl TileLimits {
    pub const BUFFERED: Self =
        Self { short: SHORT_LINE, rows: TILE, columns: TILE, min_height: 16, max_height: TILE };
    /// For an input that is read where it lies. Columns can then span whole pages.
    pub const UNBUFFERED: Self = Self { columns: 32 * MAX_LINES, min_height: 32, ..Self::BUFFERED };
    pub const SCAN: Self = Self { short: SHORT_FOLDED_LINE, min_height: ROW_GROUP, ..Self::BUFFERED };
    /// Exponentials are summed in their own type, so a lane may take only so many.
    pub const EXPONENTIALS: Self = Self { max_height: 128, ..Self::BUFFERED };

    /// For so many `columns` of this `length`. Where they have only a few stretches, those could not be shared out
    /// evenly, so the columns make four bundles.
    #[inline(always)]
    pub fn unbuffered(columns: usize, length: usize) -> Self {
        let Self { columns: most, min_height, .. } = Self::UNBUFFERED;
        let is_modest = (STRETCH / 2..=8 * STRETCH).contains(&(columns * length)) && length > SHORT_LINE;
        let width = columns.div_ceil(4).next_multiple_of(MAX_LANES).max(ROW_STEP);
        Self {
            min_height: if is_modest { min_height.max(most / width) } else { min_height },
            ..Self::UNBUFFERED
        }
    }

    /// For a row program of so many nodes.
    pub fn of_rows(nodes: usize) -> Self {
        let tile = (TILE / nodes.div_ceil(ROWS_TILE_NODES).next_power_of_two()).max(TILE / 8);
        Self { rows: tile, columns: tile, ..Self::EXPONENTIALS }
    }
}

/// The lengths of a line of `dtype` at which some kernel changes its path or its geometry.
#[cfg(feature = "testing")]
pub fn thresholds(dtype: crate::DType) -> Vec<usize> {
    let (size, computed) = (dtype.size(), dtype.compute().size());
    let limits = [TileLimits::BUFFERED, TileLimits::UNBUFFERED, TileLimits::EXPONENTIALS];
    let mut lengths = vec![
        4,
        FEW_COLUMNS,
        ROW_GROUP,
        MAX_LANES,
        SHORT_FOLDED_LINE,
        SHORT_LINE,
        ROW_STEP,
        PACKED_ROW,
        TRANSPOSED_RUN,
        SOUGHT_ROW,
        CHAIN_VECTORS * MAX_LANES,
        LOOKED_UP_ROW,
        LONE_ROW_BYTES / size,
        SHORT_SEGMENT_STEPS,
    ];
    lengths.extend(
        limits.iter().flat_map(|limits| [limits.min_height, limits.max_height, limits.rows / 2, limits.rows]),
    );
    lengths.extend([
        SCAN_GROUP * MAX_LANES,
        SHORT_SEGMENT_STEPS * MAX_LANES / 2,
        SHORT_SEGMENT_STEPS * MAX_LANES,
        STRIP_BYTES / computed,
        mapped_run(size),
        MAX_LINES,
        FOLDED_ROW,
        STRETCH,
        HELD_BYTES / computed,
    ]);
    lengths.extend([PARALLEL_BYTES / size, PARALLEL_BYTES / size / 2]);
    lengths
}
