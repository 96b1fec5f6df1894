//! Cuts lines into tiles, and shares those among threads.
//!
//! Neighbouring lines form a bundle, and a run of each line in a bundle forms a tile. A stretch is several tiles of
//! one bundle. The cuts follow from the shape and the strides, never from the number of threads, and those of a
//! dense line from its length alone.

use std::ops::Range;

use super::parallel;
use super::simd::TileShape;
use super::tile::Patch;
use super::tuning::*;
use crate::plan::{Axis, Lines, Origin, Walk, X, advance};

pub struct Tiling<'a, const N: usize> {
    /// The outer axes on either side of `across`.
    outer: [&'a [Axis<N>]; 2],
    /// From one line of a bundle to the next.
    pub across: &'a Axis<N>,
    pub along: &'a Axis<N>,
    pub walk: Walk,
    /// The lines in a whole bundle.
    pub width: usize,
    /// The elements of each line in a whole tile.
    pub run: usize,
    /// Bundles take this many points of the outer axes in turn before they move on across.
    weave: usize,
    /// Those in use. The others' offsets stay 0.
    operands: usize,
}

/// Some neighbouring lines.
#[derive(Clone, Copy)]
pub struct Bundle<const N: usize> {
    pub offsets: [isize; N],
    pub lines: usize,
}

/// The same run of each line in a bundle.
#[derive(Clone, Copy)]
pub struct Block<'a, const N: usize> {
    pub shape: TileShape,
    /// Those of the bundle.
    offsets: &'a [isize; N],
    start: isize,
    across: &'a [isize; N],
    along: &'a [isize; N],
    /// That of a whole line.
    length: usize,
}

impl<const N: usize> Block<'_, N> {
    /// That of an operand's first element.
    #[inline(always)]
    pub fn offset(&self, operand: usize) -> isize {
        self.offsets[operand] + self.start * self.along[operand]
    }

    /// Its part of an operand.
    #[inline(always)]
    pub fn patch(&self, origin: Origin, operand: usize) -> Patch {
        let (across, along) = (self.across[operand], self.along[operand]);
        let strides = if self.shape.walk == Walk::Rows { [across, along] } else { [along, across] };
        let patch =
            Patch::new(origin.offset(self.offset(operand)), [self.shape.rows, self.shape.columns], strides);
        Patch { is_shallow: self.shape.walk == Walk::Columns && self.length <= SHALLOW_COLUMN, ..patch }
    }

    /// The same elements, with rows for columns.
    pub fn turned(&self) -> Self {
        let walk = if self.shape.walk == Walk::Rows { Walk::Columns } else { Walk::Rows };
        Self { shape: TileShape::new(walk, self.shape.lines(), self.shape.length()), ..*self }
    }

    /// An operand's first element in each of its lines.
    pub fn firsts(&self, origin: Origin, operand: usize) -> Patch {
        Patch::line(origin.offset(self.offset(operand)), self.shape.lines(), self.across[operand])
    }
}

/// The outer axis to bundle lines along: the innermost, unless that would leave tiles nearly empty.
#[inline]
pub fn bundling_axis<const N: usize>(outer: &[Axis<N>], length: usize) -> Option<usize> {
    (0..outer.len()).max_by_key(|&axis| (outer[axis].extent * length).min(TILE / 16))
}

/// The outer axis to bundle long columns along: the innermost, unless that has few and another that is finer than the
/// lines has more.
#[inline]
fn widest_columns<const N: usize>(outer: &[Axis<N>], along: &Axis<N>) -> usize {
    let finer =
        (0..outer.len()).filter(|&axis| (1..along.strides[X].abs()).contains(&outer[axis].strides[X].abs()));
    finer.max_by_key(|&axis| outer[axis].extent.min(FEW_COLUMNS)).expect("the innermost is finer")
}

/// Whether the lines are one row, dense in these operands, which [`Tiling::of_lines`] would make one tile.
///
/// A family may run its kernels on that directly: cutting and sharing take longer than they do.
#[inline(always)]
pub fn is_lone_row<const N: usize>(
    Lines { outer, line }: &Lines<N>,
    operands: &[usize],
    limits: TileLimits,
) -> bool {
    let fits = line.extent > limits.short && line.extent <= limits.rows;
    outer.is_empty() && fits && operands.iter().all(|&operand| line.strides[operand] == 1)
}

// These two spare a small call its divisions, which would take a third of its time.

/// The parts of `size` that `total` takes, which is not 0.
#[inline(always)]
fn parts(total: usize, size: usize) -> usize {
    if total <= size { 1 } else { total.div_ceil(size) }
}

/// How many of `count` things of `size` fit in `room`.
#[inline(always)]
fn fitting(count: usize, size: usize, room: usize) -> usize {
    if count * size <= room { count } else { room / size }
}

impl<'a, const N: usize> Tiling<'a, N> {
    /// Rows of up to `run` elements, for work that takes each element by itself.
    #[inline(always)]
    pub fn elementwise(outer: &'a [Axis<N>], along: &'a Axis<N>, across: Option<usize>, run: usize) -> Self {
        let (outer, across) = match across {
            Some(axis) => ([&outer[..axis], &outer[axis + 1..]], &outer[axis]),
            None => ([outer, &[]], &Axis::UNIT),
        };
        let run = run.min(along.extent);
        Self {
            outer,
            across,
            along,
            walk: Walk::Rows,
            width: fitting(across.extent, run, TILE.max(run)),
            run,
            weave: 1,
            operands: N,
        }
    }

    #[inline(always)]
    pub fn of_operands(self, operands: usize) -> Self {
        Self { operands, ..self }
    }

    /// Where an operand's next line in memory is along the innermost of the other axes, has bundles follow that one.
    #[inline(always)]
    pub fn woven(self) -> Self {
        let is_finer = |axis: &&Axis<N>| {
            axis.strides[..self.operands]
                .iter()
                .zip(&self.across.strides)
                .any(|(&stride, across)| stride != 0 && stride.abs() < across.abs())
        };
        let innermost = self.outer[1].last().or(self.outer[0].last());
        Self { weave: innermost.filter(is_finer).map_or(1, |axis| axis.extent), ..self }
    }

    /// For work that combines the elements of each line.
    #[inline(always)]
    pub fn of_lines(outer: &'a [Axis<N>], along: &'a Axis<N>, limits: TileLimits) -> Self {
        let (length, scattered) = (along.extent, Walk::of(outer, along) == Walk::Columns);
        let across = if scattered && length > limits.short {
            Some(widest_columns(outer, along))
        } else {
            bundling_axis(outer, length)
        };
        let tiling = Self::elementwise(outer, along, across, limits.rows);
        let count = tiling.across.extent;
        let whole_vectors = |width: usize| (width.min(MAX_LINES) / MAX_LANES * MAX_LANES).min(count);
        let (walk, width, run) = if length <= limits.short {
            let elements =
                if tiling.across.strides[X] == 1 { limits.columns } else { SHORT_TILE.min(limits.columns) };
            (Walk::Columns, whole_vectors(elements / length), length)
        } else if !scattered {
            (Walk::Rows, fitting(count, tiling.run, limits.rows).min(MAX_LINES), tiling.run)
        } else if count < FEW_COLUMNS {
            (Walk::Rows, count, TILE.min(limits.columns) / count / ROW_STEP * ROW_STEP)
        } else {
            let width = whole_vectors(limits.columns / limits.min_height);
            (Walk::Columns, width, (limits.columns / width).min(limits.max_height))
        };
        Self { walk, width, run: run.min(length), ..tiling }
    }

    /// Those of the outer axes, but for `across`.
    #[inline(always)]
    fn points(&self) -> usize {
        self.outer.iter().flat_map(|axes| axes.iter()).map(|axis| axis.extent).product()
    }

    #[inline(always)]
    pub fn bundles(&self) -> usize {
        self.points() * parts(self.across.extent, self.width)
    }

    /// The tiles in a bundle.
    #[inline(always)]
    pub fn runs(&self) -> usize {
        parts(self.along.extent, self.run)
    }

    #[inline(always)]
    pub fn bundle(&self, number: usize) -> Bundle<N> {
        let mut bundle = Bundle { offsets: [0; N], lines: self.width };
        if number > 0 {
            self.move_bundle(&mut bundle, number);
        }
        bundle
    }

    /// Makes it the one of this number. With many operands, that costs less than a copy.
    pub fn move_bundle(&self, bundle: &mut Bundle<N>, number: usize) {
        let per_point = parts(self.across.extent, self.width);
        let (row, strand) =
            if self.weave == 1 { (number, 0) } else { (number / self.weave, number % self.weave) };
        let (first, point) = (row % per_point * self.width, row / per_point * self.weave + strand);
        let offsets = &mut bundle.offsets[..self.operands];
        offsets
            .iter_mut()
            .zip(&self.across.strides)
            .for_each(|(offset, stride)| *offset = first as isize * stride);
        let rest = advance(offsets, self.outer[1], point);
        advance(offsets, self.outer[0], rest);
        bundle.lines = self.width.min(self.across.extent - first);
    }

    /// The positions in the lines that the tile of this number holds.
    #[inline(always)]
    pub fn span(&self, run: usize) -> Range<usize> {
        run * self.run..self.along.extent.min((run + 1) * self.run)
    }

    #[inline(always)]
    pub fn block<'b>(&'b self, bundle: &'b Bundle<N>, span: Range<usize>) -> Block<'b, N> {
        let (across, along) = (&self.across.strides, &self.along.strides);
        let shape = TileShape::new(self.walk, bundle.lines, span.len());
        Block {
            shape,
            offsets: &bundle.offsets,
            start: span.start as isize,
            across,
            along,
            length: self.along.extent,
        }
    }

    /// The traffic of the whole job, where each element causes `bytes`.
    #[inline(always)]
    pub fn traffic(&self, bytes: usize) -> usize {
        (self.points() * self.across.extent * self.along.extent).saturating_mul(bytes)
    }

    /// Hands each thread its blocks, in no fixed order. Each element causes `bytes` of traffic.
    #[inline(always)]
    pub fn for_each_block(&self, bytes: usize, work: impl Fn(Blocks<'_, 'a, N>) + Sync) {
        parallel::for_each(self.bundles() * self.runs(), self.traffic(bytes), &|numbers| {
            work(self.blocks(numbers))
        });
    }

    /// Those with these numbers, among the tiles of all the bundles.
    #[inline(always)]
    pub fn blocks(&self, numbers: Range<usize>) -> Blocks<'_, 'a, N> {
        Blocks { tiling: self, numbers }
    }

    /// Shares out bundles of `tiles` tiles each, which are `traffic` bytes in all. With too few to go round, the
    /// calling thread takes them all, and has a crew that shares out the stretches of each.
    #[inline(always)]
    pub fn for_each_bundle(&self, tiles: usize, traffic: usize, work: &(dyn Fn(Range<usize>, Crew) + Sync)) {
        let (bundles, crew) = (self.bundles(), self.crew(tiles, traffic));
        if crew.shared {
            work(0..bundles, crew);
        } else {
            parallel::for_each(bundles, traffic, &|bundles| work(bundles, crew));
        }
    }

    /// For bundles as in [`for_each_bundle`](Self::for_each_bundle).
    #[inline(always)]
    pub fn crew(&self, tiles: usize, traffic: usize) -> Crew {
        let bundles = self.bundles();
        let crew = Crew::new(bundles, tiles, traffic, || {
            self.stretch().max(tiles.div_ceil(MAX_STRETCHES.min(MAX_PARTIALS / self.width)))
        });
        let shared =
            crew.shared && crew.repays_merging(bundles, self.width, parallel::threads_in_burst(traffic));
        Crew { shared, ..crew }
    }

    /// The tiles in a stretch that fits the cache.
    pub fn stretch(&self) -> usize {
        (STRETCH / (self.width * self.run)).max(1)
    }
}

/// Consecutive blocks, bundle by bundle.
pub struct Blocks<'t, 'a, const N: usize> {
    tiling: &'t Tiling<'a, N>,
    numbers: Range<usize>,
}

impl<const N: usize> Blocks<'_, '_, N> {
    #[inline(always)]
    pub fn for_each(self, mut work: impl FnMut(Block<N>)) {
        self.for_each_and_next(|block, _| work(block));
    }

    /// Gives `work` each with the one that follows, unless it is the last.
    #[inline(always)]
    pub fn for_each_and_next(self, mut work: impl FnMut(Block<N>, Option<Block<N>>)) {
        let (Self { tiling, numbers }, runs) = (&self, self.tiling.runs());
        let (mut number, mut run) =
            if numbers.start == 0 { (0, 0) } else { (numbers.start / runs, numbers.start % runs) };
        let (mut bundle, mut later) = (&mut tiling.bundle(0), &mut tiling.bundle(0));
        if number > 0 {
            tiling.move_bundle(bundle, number);
        }
        for left in (0..numbers.len()).rev() {
            let (span, ends_bundle) = (tiling.span(run), run + 1 == runs);
            (number, run) = if ends_bundle { (number + 1, 0) } else { (number, run + 1) };
            if ends_bundle && left > 0 {
                tiling.move_bundle(later, number);
            }
            let next =
                (left > 0).then(|| tiling.block(if ends_bundle { later } else { bundle }, tiling.span(run)));
            work(tiling.block(bundle, span), next);
            if ends_bundle {
                (bundle, later) = (later, bundle);
            }
        }
    }
}

/// The threads that work on one bundle: the calling one alone, or the pool.
#[derive(Clone, Copy)]
pub struct Crew {
    pub tiles: usize,
    /// The tiles in a whole stretch.
    pub stretch: usize,
    /// The bytes that the bundle moves, if it is shared.
    pub traffic: usize,
    pub shared: bool,
}

impl Crew {
    /// For each of `bundles` bundles, which are `traffic` bytes in all.
    #[inline(always)]
    pub fn new(bundles: usize, tiles: usize, traffic: usize, stretch: impl FnOnce() -> usize) -> Self {
        if tiles == 1 {
            return Self { tiles, stretch: 1, traffic: 0, shared: false };
        }
        let (stretch, threads) = (stretch(), parallel::threads_in_burst(traffic));
        let go_round = bundles >= 2 * threads || bundles == threads;
        let traffic = traffic / bundles;
        Self {
            tiles,
            stretch,
            traffic,
            shared: !go_round && tiles > stretch && parallel::threads_in_burst(traffic) > 1,
        }
    }

    /// Whether sharing each bundle ends sooner than leaving some threads idle. One thread merges all its summaries.
    fn repays_merging(self, bundles: usize, lines: usize, threads: usize) -> bool {
        let shared = self.traffic / threads + self.stretches() * lines * MERGE_BYTES;
        bundles * shared < bundles.div_ceil(threads) * self.traffic
    }

    pub fn stretches(self) -> usize {
        parts(self.tiles, self.stretch)
    }

    pub fn tiles_of(self, stretch: usize) -> Range<usize> {
        stretch * self.stretch..self.tiles.min((stretch + 1) * self.stretch)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMITS: [TileLimits; 4] =
        [TileLimits::BUFFERED, TileLimits::UNBUFFERED, TileLimits::SCAN, TileLimits::EXPONENTIALS];
    const EXTENTS: [usize; 12] = [1, 2, 7, 8, 15, 16, 32, 33, 129, 1025, 4097, 100_000];

    fn tiling(shape: [usize; 2], strides: [usize; 2], limits: TileLimits) -> Tiling<'static, 2> {
        let (strides, lines) = (strides.map(|stride| stride as isize), Box::leak(Box::<Lines<2>>::default()));
        lines.lay_along(&shape, [&strides, &strides], 1);
        Tiling::of_lines(&lines.outer, &lines.line, limits)
    }

    #[test]
    fn a_dense_line_is_cut_alike_in_any_batch() {
        for (limits, length) in LIMITS.into_iter().flat_map(|limits| EXTENTS.map(|length| (limits, length))) {
            let alone = tiling([1, length], [length, 1], limits);
            for (count, pitch) in
                EXTENTS.into_iter().flat_map(|count| [0, 1, length, length + 3].map(|pitch| (count, pitch)))
            {
                let batched = tiling([count, length], [pitch, 1], limits);
                assert_eq!((batched.walk, batched.run), (alone.walk, alone.run), "{count} lines of {length}");
                assert!(
                    batched.runs() == 1 || batched.stretch() == alone.stretch(),
                    "{count} lines of {length}"
                );
            }
        }
    }

    #[test]
    fn wide_bundles_are_shared_only_where_they_are_very_few() {
        let crew = Crew { tiles: 32, stretch: 1, traffic: 2 << 20, shared: true };
        assert!(crew.repays_merging(1, 1024, 16) && crew.repays_merging(8, 1, 16));
        assert!(!crew.repays_merging(8, 1024, 16));
    }

    #[test]
    fn tiles_fit_their_buffers() {
        for (count, length) in EXTENTS.into_iter().flat_map(|count| EXTENTS.map(|length| (count, length))) {
            for limits in [TileLimits::BUFFERED, TileLimits::SCAN, TileLimits::EXPONENTIALS] {
                for strides in [[length, 1], [1, count], [2, 2 * count]] {
                    let Tiling { width, run, .. } = tiling([count, length], strides, limits);
                    assert!(
                        (1..=MAX_LINES).contains(&width) && (1..=TILE).contains(&(width * run)),
                        "{count} lines of {length}"
                    );
                }
            }
        }
    }
}
