//! Cuts lines into tiles, and shares those among threads.
//!
//! Neighbouring lines form a bundle, and a run of each line in a bundle forms a tile. A segment is several tiles of
//! one bundle. The cuts follow from the shape and the strides, never from the number of threads, and those of a
//! dense line from its length alone.

use std::ops::Range;

use super::parallel;
use super::simd::Shape;
use super::tile::Patch;
use super::tuning::*;
use crate::plan::{Axes, Axis, Lines, Origin, Walk, X};

pub struct Tiling<const N: usize> {
    outer: Axes<N>,
    /// From one line of a bundle to the next.
    pub across: Axis<N>,
    pub along: Axis<N>,
    pub walk: Walk,
    /// The lines in a whole bundle.
    pub width: usize,
    /// The elements of each line in a whole tile.
    pub run: usize,
    /// Bundles take this many points of the outer axes in turn before they move on across.
    weave: usize,
}

/// Some neighbouring lines.
#[derive(Clone, Copy)]
pub struct Bundle<const N: usize> {
    pub offsets: [isize; N],
    pub lines: usize,
}

/// The same run of each line in a bundle.
#[derive(Clone, Copy)]
pub struct Block<const N: usize> {
    pub shape: Shape,
    pub offsets: [isize; N],
    across: [isize; N],
    along: [isize; N],
}

impl<const N: usize> Block<N> {
    /// Its part of an operand.
    pub fn patch(&self, origin: Origin, operand: usize) -> Patch {
        let (across, along) = (self.across[operand], self.along[operand]);
        let strides = if self.shape.walk == Walk::Rows { [across, along] } else { [along, across] };
        Patch::new(origin.offset(self.offsets[operand]), [self.shape.rows, self.shape.columns], strides)
    }

    /// The same elements, with rows for columns.
    pub fn turned(&self) -> Self {
        let walk = if self.shape.walk == Walk::Rows { Walk::Columns } else { Walk::Rows };
        Self { shape: Shape::new(walk, self.shape.lines(), self.shape.length()), ..*self }
    }

    /// An operand's first element in each of its lines.
    pub fn firsts(&self, origin: Origin, operand: usize) -> Patch {
        Patch::line(origin.offset(self.offsets[operand]), self.shape.lines(), self.across[operand])
    }
}

/// The outer axis to bundle lines along: the innermost, unless that would leave tiles nearly empty.
pub fn bundling_axis<const N: usize>(lines: &Lines<N>) -> Option<usize> {
    let filled = |axis: &Axis<N>| (axis.extent * lines.line.extent).min(TILE / 16);
    (0..lines.outer.len()).max_by_key(|&axis| filled(&lines.outer[axis]))
}

impl<const N: usize> Tiling<N> {
    /// Rows of up to `run` elements, for work that takes each element by itself.
    pub fn elementwise(lines: &Lines<N>, across: Option<usize>, run: usize) -> Self {
        let mut outer = lines.outer.clone();
        let across = across.map_or(Axis::UNIT, |axis| outer.remove(axis));
        let run = run.min(lines.line.extent);
        Self {
            outer,
            across,
            along: lines.line,
            walk: Walk::Rows,
            width: (TILE / run).min(across.extent),
            run,
            weave: 1,
        }
    }

    /// Where an operand's next line in memory is along the innermost of the other axes, has bundles follow that one.
    pub fn woven(self) -> Self {
        let is_finer = |axis: &&Axis<N>| {
            axis.strides
                .iter()
                .zip(self.across.strides)
                .any(|(&stride, across)| stride != 0 && stride.abs() < across.abs())
        };
        Self { weave: self.outer.last().filter(is_finer).map_or(1, |axis| axis.extent), ..self }
    }

    /// For work that combines the elements of each line.
    pub fn of_lines(lines: &Lines<N>, limits: TileLimits) -> Self {
        let (length, scattered) = (lines.line.extent, lines.walk() == Walk::Columns);
        let across = if scattered && length > limits.short {
            Some(lines.outer.len() - 1)
        } else {
            bundling_axis(lines)
        };
        let tiling = Self::elementwise(lines, across, limits.rows);
        let count = tiling.across.extent;
        let whole_vectors = |width: usize| (width.min(MAX_LINES) / MAX_LANES * MAX_LANES).min(count);
        let (walk, width, run) = if length <= limits.short {
            let elements = if tiling.across.strides[X] == 1 { limits.columns } else { SHORT_TILE };
            (Walk::Columns, whole_vectors(elements / length), length)
        } else if !scattered {
            (Walk::Rows, (limits.rows / tiling.run).min(count), tiling.run)
        } else if count < FEW_COLUMNS {
            (Walk::Rows, count, limits.rows / count / ROW_STEP * ROW_STEP)
        } else {
            let width = whole_vectors(limits.columns / limits.min_height);
            (Walk::Columns, width, (limits.columns / width).min(limits.max_height))
        };
        Self { walk, width, run: run.min(length), ..tiling }
    }

    pub fn bundles(&self) -> usize {
        self.outer.count() * self.across.extent.div_ceil(self.width)
    }

    /// The tiles in a bundle.
    pub fn runs(&self) -> usize {
        self.along.extent.div_ceil(self.run)
    }

    pub fn bundle(&self, number: usize) -> Bundle<N> {
        let per_point = self.across.extent.div_ceil(self.width);
        let (row, strand) = (number / self.weave, number % self.weave);
        let (first, point) = (row % per_point * self.width, row / per_point * self.weave + strand);
        let offsets = moved(self.outer.offsets(point), self.across.strides, first);
        Bundle { offsets, lines: self.width.min(self.across.extent - first) }
    }

    /// The positions in the lines that the tile of this number holds.
    pub fn span(&self, run: usize) -> Range<usize> {
        run * self.run..self.along.extent.min((run + 1) * self.run)
    }

    pub fn block(&self, bundle: Bundle<N>, span: Range<usize>) -> Block<N> {
        let (across, along) = (self.across.strides, self.along.strides);
        let shape = Shape::new(self.walk, bundle.lines, span.len());
        Block { shape, offsets: moved(bundle.offsets, along, span.start), across, along }
    }

    /// The traffic of the whole job, where each element causes `bytes`.
    pub fn traffic(&self, bytes: usize) -> usize {
        (self.outer.count() * self.across.extent * self.along.extent).saturating_mul(bytes)
    }

    /// Hands each thread its blocks, in no fixed order. Each element causes `bytes` of traffic.
    pub fn for_each_block(&self, bytes: usize, work: &(dyn Fn(&mut dyn Iterator<Item = Block<N>>) + Sync)) {
        parallel::for_each(self.bundles() * self.runs(), self.traffic(bytes), &|numbers| {
            work(&mut self.blocks(numbers))
        });
    }

    /// Those with these numbers, among the tiles of all the bundles.
    pub fn blocks(&self, numbers: Range<usize>) -> impl Iterator<Item = Block<N>> {
        let runs = self.runs();
        numbers.map(move |number| self.block(self.bundle(number / runs), self.span(number % runs)))
    }

    /// Shares out bundles of `tiles` tiles each, which are `traffic` bytes in all. With too few to go round, the
    /// calling thread takes them all, and has a crew that shares out the segments of each.
    pub fn for_each_bundle(&self, tiles: usize, traffic: usize, work: &(dyn Fn(Range<usize>, Crew) + Sync)) {
        let most_segments = MAX_SEGMENTS.min(MAX_PARTIALS / self.width);
        let segment = self.segment().max(tiles.div_ceil(most_segments));
        let bundles = self.bundles();
        let crew = Crew::new(bundles, tiles, segment, traffic);
        if crew.shared {
            work(0..bundles, crew);
        } else {
            parallel::for_each(bundles, traffic, &|bundles| work(bundles, crew));
        }
    }

    /// The tiles in a segment that fits the cache.
    pub fn segment(&self) -> usize {
        (SEGMENT / (self.width * self.run)).max(1)
    }
}

fn moved<const N: usize>(offsets: [isize; N], strides: [isize; N], steps: usize) -> [isize; N] {
    std::array::from_fn(|operand| offsets[operand] + steps as isize * strides[operand])
}

/// The threads that work on one bundle: the calling one alone, or the pool.
#[derive(Clone, Copy)]
pub struct Crew {
    pub tiles: usize,
    /// The tiles in a whole segment.
    pub segment: usize,
    /// The bytes that the bundle moves.
    pub traffic: usize,
    pub shared: bool,
}

impl Crew {
    /// For each of `bundles` bundles, which are `traffic` bytes in all.
    pub fn new(bundles: usize, tiles: usize, segment: usize, traffic: usize) -> Self {
        let threads = parallel::threads_for(traffic);
        let go_round = bundles >= 2 * threads || bundles == threads;
        let traffic = traffic / bundles;
        Self {
            tiles,
            segment,
            traffic,
            shared: !go_round && tiles > segment && parallel::threads_for(traffic) > 1,
        }
    }

    pub fn segments(self) -> usize {
        self.tiles.div_ceil(self.segment)
    }

    pub fn tiles_of(self, segment: usize) -> Range<usize> {
        segment * self.segment..self.tiles.min((segment + 1) * self.segment)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMITS: [TileLimits; 4] =
        [TileLimits::BUFFERED, TileLimits::UNBUFFERED, TileLimits::SCAN, TileLimits::EXPONENTIALS];
    const EXTENTS: [usize; 12] = [1, 2, 7, 8, 15, 16, 32, 33, 129, 1025, 4097, 100_000];

    fn tiling(shape: [usize; 2], strides: [usize; 2], limits: TileLimits) -> Tiling<2> {
        let strides = strides.map(|stride| stride as isize);
        Tiling::of_lines(&Lines::along(&shape, [&strides, &strides], 1), limits)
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
                    batched.runs() == 1 || batched.segment() == alone.segment(),
                    "{count} lines of {length}"
                );
            }
        }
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
