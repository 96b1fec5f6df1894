//! The host's side of `bricks.cuh` and `rooms.cuh`.

use std::cmp::Reverse;

use super::kernel::Grid;
use super::params::{ArrayOf, Param, fields};
use super::prelude::{Constant, define};
use super::space::Divisor;
use super::tuning::{
    BRICK_AXES, Brickwork, Chip, MOST_STAGED, PerAxis, Room, Rooms, SECTOR_BYTES, Staged, VECTOR_BYTES,
};
use crate::plan::{Lines, OUT, Origin};

/// How the operands that have an element for each of a call's lie, beside its lines.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lie {
    /// Each has rows that a warp reads and writes well, or the call is too small for bricks or has too many axes.
    Along,
    /// The rows are short and some have other neighbours than x's, or the results' are shorter than a vector.
    Scattered,
    /// Some step more finely from line to line than along one.
    Across,
}

impl Lie {
    /// Whether rows of so many bytes share much of what memory moves for them with their neighbours.
    fn is_short(bytes: usize) -> bool {
        bytes < 16 * SECTOR_BYTES && !bytes.is_multiple_of(2 * SECTOR_BYTES)
    }

    /// For these operands, each with its number and the size of its elements.
    pub fn of<const N: usize>(
        chip: Chip,
        lines: &Lines<N>,
        operands: impl Iterator<Item = (usize, usize)>,
    ) -> Self {
        let Some(innermost) = lines
            .outer
            .last()
            .filter(|_| lines.outer.len() < BRICK_AXES && chip.repays_bricks(lines.count()))
        else {
            return Self::Along;
        };
        let mut lie = Self::Along;
        for (operand, size) in operands.filter(|&(operand, _)| is_full(lines, operand)) {
            let finest = lines.outer.iter().map(|axis| axis.strides[operand].unsigned_abs()).min();
            if finest < Some(lines.line.strides[operand].unsigned_abs()) {
                return Self::Across;
            }
            let bytes = lines.line.extent * size;
            let is_apart = finest < Some(innermost.strides[operand].unsigned_abs());
            // A thread with one such row would have too few bytes on their way.
            let is_tiny = operand == OUT && bytes < VECTOR_BYTES && chip.amply_repays_bricks(lines.count());
            if is_tiny || (is_apart && Self::is_short(bytes)) {
                lie = Self::Scattered;
            }
        }
        lie
    }
}

/// Whether an operand broadcasts along no axis.
pub fn is_full<const N: usize>(lines: &Lines<N>, operand: usize) -> bool {
    lines.outer.iter().chain([&lines.line]).all(|axis| axis.strides[operand] != 0)
}

/// Whether the vectors of an operand are mostly its own.
pub fn is_worth_staging<const N: usize>(lines: &Lines<N>, operand: usize, is_output: bool) -> bool {
    let strides = lines.outer.iter().chain([&lines.line]).map(|axis| axis.strides[operand].unsigned_abs());
    strides.filter(|&stride| stride > 0).min().is_some_and(|finest| finest <= if is_output { 1 } else { 2 })
}

/// Bricks of one element so far. The `staged` operands come with their numbers, in order, and with whether they are outputs.
pub fn brickwork<const N: usize>(
    lines: &Lines<N>,
    staged: impl Iterator<Item = (usize, Origin, bool)>,
) -> Brickwork {
    let axes = || lines.outer.iter().chain([&lines.line]);
    let staged = staged.take(MOST_STAGED).map(|(operand, Origin { address, dtype }, is_output)| {
        let strides = axes().map(|axis| axis.strides[operand] * dtype.size() as isize).collect();
        Staged::new(operand, is_output, dtype.size(), address.addr(), strides)
    });
    Brickwork {
        extents: axes().map(|axis| axis.extent).collect(),
        sides: axes().map(|_| 1).collect(),
        staged: staged.collect(),
    }
}

/// The constants that those headers need.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct BrickShape {
    room_rank: usize,
    /// Four bits for each operand, and one.
    staged_sizes: u64,
    staged_outputs: u64,
}

impl Constant for BrickShape {
    fn declare(&self, _: &str, prelude: &mut String) {
        self.room_rank.declare("room_rank", prelude);
        define("has_rooms", format_args!("{}", self.staged_sizes > 0), prelude);
        self.staged_sizes.declare("staged_sizes", prelude);
        self.staged_outputs.declare("staged_outputs", prelude);
    }
}

pub struct Bricks<'a, const N: usize> {
    pub lines: &'a Lines<N>,
    pub work: &'a Brickwork,
    pub rooms: &'a Rooms,
    /// In a block.
    pub threads: usize,
    /// Whether a strip's pieces form a cluster.
    pub clustered: bool,
}

/// A `Ragged`.
fn ragged(axis: Option<usize>, usual: isize, last: isize) -> impl Param {
    fields! { edge: axis.map_or(0, |axis| 1usize << axis), usual, last }
}

impl<const N: usize> Bricks<'_, N> {
    pub fn shape(&self) -> BrickShape {
        let staged = || self.work.staged.iter();
        BrickShape {
            room_rank: self.rooms.each.iter().map(|room| room.between.len()).fold(1, usize::max),
            staged_sizes: staged().map(|own| (own.size as u64) << (4 * own.operand)).sum(),
            staged_outputs: staged().map(|own| u64::from(own.is_output) << own.operand).sum(),
        }
    }

    pub fn grid(&self, shared_bytes: usize) -> Grid {
        let pieces = self.work.pieces();
        Grid {
            blocks: self.work.strips() * pieces,
            threads: [self.threads, 1],
            cluster: self.clustered.then_some(pieces),
            shared_bytes,
        }
    }

    /// The `Bricks`, of the operands that have these `origins`.
    pub fn param(&self, origins: &[impl Param]) -> impl Param {
        let Self { lines, work, rooms, .. } = *self;
        let (periods, line) = (work.periods(self.clustered), work.line());
        let axes = (0..=line).map(move |axis| {
            let inner = (axis + 1).min(line)..line;
            fields! {
                period: Divisor(periods[axis]),
                count: Divisor(work.count(axis)),
                side: Divisor(work.sides[axis]),
                last: work.last_side(axis),
                lines: work.extents[inner.clone()].iter().product::<usize>(),
                strips: inner.map(|axis| work.count(axis)).product::<usize>(),
                strides: &lines.outer.get(axis).unwrap_or(&lines.line).strides[..origins.len()],
            }
        });
        let rank = self.shape().room_rank;
        fields! {
            origins,
            axes: ArrayOf(axes),
            lines: Divisor(work.lines()),
            is_overlaid: usize::from(rooms.is_overlaid),
            rooms: ArrayOf(work.staged.iter().zip(&rooms.each).map(move |(staged, room)| self.room(staged, room, rank))),
        }
    }

    fn room(&self, staged: &Staged, room: &Room, rank: usize) -> impl Param {
        let work = self.work;
        let ([from, to], [last_from, last_to]) =
            (room.run(work, staged, false), room.run(work, staged, true));
        let is_aligned = room.is_aligned(work, staged);
        let overhang = if is_aligned { 0 } else { VECTOR_BYTES - staged.size };
        let vectors = (from.abs_diff(to) + overhang).div_ceil(VECTOR_BYTES);

        // Threads leap along the longest axis, by whole vectors, so that each keeps its place in a run.
        let mut between = room.between.clone();
        between.sort_by_key(|&axis| Reverse(work.sides[axis]));
        let mut sides: PerAxis<_> = between.iter().map(|&axis| work.sides[axis]).collect();
        let (vectors, leap) = match between.first() {
            Some(&axis) => {
                let period = VECTOR_BYTES >> (staged.stride(axis) | VECTOR_BYTES).trailing_zeros();
                let fitting = self.threads / (vectors * sides[1..].iter().product::<usize>());
                sides[0] = sides[0].min((fitting / period).max(1) * period);
                (vectors, [1, staged.strides[axis], room.pitches[axis]].map(|step| step * sides[0] as isize))
            }
            None => (vectors.min(self.threads), [(self.threads * VECTOR_BYTES) as isize; 3]),
        };
        let (abreast, is_lone) = (sides.iter().product::<usize>(), usize::from(between.is_empty()));
        let axes = (0..rank).map(move |place| {
            let axis = between.get(place).copied();
            let [usual, last] = axis.map_or([1; 2], |axis| [work.sides[axis], work.last_side(axis)]);
            fields! {
                side: Divisor(sides.get(place).copied().unwrap_or(1)),
                count: ragged(axis, usual as isize, last as isize),
                stride: axis.map_or(0, |axis| staged.strides[axis]),
                pitch: axis.map_or(0, |axis| room.pitches[axis]),
            }
        });
        let cut = room.within.last().copied();
        fields! {
            first: room.first,
            from: ragged(cut, from, last_from),
            to: ragged(cut, to, last_to),
            vectors: Divisor(vectors),
            abreast,
            is_lone,
            has_ends: usize::from(!is_aligned),
            axes: ArrayOf(axes),
            leap: fields! { count: leap[0], stride: leap[1], pitch: leap[2] },
            pitches: ArrayOf(room.pitches.iter().map(move |pitch| pitch / staged.size as isize)),
        }
    }
}
