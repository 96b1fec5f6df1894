//! The sides of a brick, which grow until each operand's part of it is long runs of memory. See `bricks.cuh`.

use arrayvec::ArrayVec;

use super::{SECTOR_BYTES, VECTOR_BYTES};

/// With more of either, a kernel's parameters might not fit.
pub const BRICK_AXES: usize = 5;
pub const MOST_STAGED: usize = 4;

pub type PerAxis<T> = ArrayVec<T, BRICK_AXES>;

/// An operand that passes through shared memory.
#[derive(Clone, Debug)]
pub struct Staged {
    pub operand: usize,
    pub is_output: bool,
    /// Of an element.
    pub size: usize,
    /// How far into a vector its first element lies, in bytes like the strides.
    pub lead: usize,
    pub strides: PerAxis<isize>,
    /// The axes along which it steps, from the finest on.
    pub order: PerAxis<usize>,
}

impl Staged {
    pub fn new(
        operand: usize,
        is_output: bool,
        size: usize,
        address: usize,
        strides: PerAxis<isize>,
    ) -> Self {
        let mut order: PerAxis<_> = (0..strides.len()).rev().filter(|&axis| strides[axis] != 0).collect();
        order.sort_by_key(|&axis| strides[axis].unsigned_abs());
        Self { operand, is_output, size, lead: address % VECTOR_BYTES, strides, order }
    }

    pub fn stride(&self, axis: usize) -> usize {
        self.strides[axis].unsigned_abs()
    }

    /// Whether a run of so many bytes goes on along the axis. A load takes in a gap that holds no whole sector.
    pub fn continues(&self, bytes: usize, axis: usize) -> bool {
        self.stride(axis) < bytes + if self.is_output { 1 } else { SECTOR_BYTES }
    }
}

/// A call cut into bricks. The last axis runs along its lines.
#[derive(Clone, Debug)]
pub struct Brickwork {
    pub extents: PerAxis<usize>,
    pub sides: PerAxis<usize>,
    /// In the order of their numbers.
    pub staged: ArrayVec<Staged, MOST_STAGED>,
}

/// How far a brick may grow.
#[derive(Clone, Copy)]
struct Bounds {
    lines: usize,
    elements: usize,
    /// The bytes of a run that is long enough.
    run: usize,
}

impl Brickwork {
    /// A run so long that what its neighbours share with it does not count.
    const LONG_RUN: usize = 2048;

    pub fn line(&self) -> usize {
        self.extents.len() - 1
    }

    pub fn length(&self) -> usize {
        self.extents[self.line()]
    }

    /// In a brick.
    pub fn lines(&self) -> usize {
        self.sides[..self.line()].iter().product()
    }

    pub fn piece(&self) -> usize {
        self.sides[self.line()]
    }

    /// The bricks along an axis.
    pub fn count(&self, axis: usize) -> usize {
        self.extents[axis].div_ceil(self.sides[axis])
    }

    /// The side of the last of them.
    pub fn last_side(&self, axis: usize) -> usize {
        self.extents[axis] - (self.count(axis) - 1) * self.sides[axis]
    }

    pub fn pieces(&self) -> usize {
        self.count(self.line())
    }

    pub fn strips(&self) -> usize {
        (0..self.line()).map(|axis| self.count(axis)).product()
    }

    /// The bytes of an operand's runs, and the axis that cuts them short, if one does.
    fn cut_run(&self, staged: &Staged) -> Option<(usize, usize)> {
        let mut bytes = staged.size;
        for &axis in &staged.order {
            if !staged.continues(bytes, axis) {
                return None;
            }
            bytes += (self.sides[axis] - 1) * staged.stride(axis);
            if self.sides[axis] < self.extents[axis] {
                return Some((bytes, axis));
            }
        }
        None
    }

    fn cut_runs(&self) -> impl Iterator<Item = (usize, usize)> {
        self.staged.iter().filter_map(|staged| self.cut_run(staged))
    }

    /// In bytes, of the runs that a larger brick would lengthen.
    pub fn shortest_run(&self) -> usize {
        self.cut_runs().map(|(bytes, _)| bytes).min().unwrap_or(usize::MAX)
    }

    /// As [`shortest_run`](Self::shortest_run), where a run that shares sectors with its neighbours counts for less. Such
    /// sectors are slow to read, and far slower to write.
    pub fn worst_run(&self) -> usize {
        let worth = |staged: &Staged| {
            let (bytes, cut) = self.cut_run(staged)?;
            let beyond = staged.order.iter().skip_while(|&&axis| axis != cut).skip(1);
            let starts = beyond.fold(staged.lead | (staged.stride(cut) * self.sides[cut]), |bits, &axis| {
                bits | staged.stride(axis)
            });
            Some(match (starts.is_multiple_of(SECTOR_BYTES), staged.is_output) {
                (true, _) => bytes,
                (false, false) => bytes * 2 / 3,
                (false, true) => bytes / 4,
            })
        };
        self.staged.iter().filter_map(worth).min().unwrap_or(usize::MAX)
    }

    /// Takes a `piece` of up to so many `lines`.
    pub fn widen(&mut self, piece: usize, lines: usize) {
        self.sides.fill(1);
        self.set_piece(piece);
        self.grow(Bounds { lines, elements: usize::MAX, run: usize::MAX }, 1 << self.line());
    }

    /// Takes as few lines as give runs of so many bytes. The piece is left to be set.
    pub fn narrow(&mut self, lines: usize, elements: usize, run: usize) {
        self.sides.fill(1);
        self.grow(Bounds { lines, elements, run }, 0);
    }

    /// The same bricks, with these axes in turn.
    pub fn reordered(&self, order: &[usize]) -> Self {
        let staged = self.staged.iter().map(|own| {
            let strides = order.iter().map(|&axis| own.strides[axis]).collect();
            Staged::new(own.operand, own.is_output, own.size, own.lead, strides)
        });
        let [extents, sides] =
            [&self.extents, &self.sides].map(|own| order.iter().map(|&axis| own[axis]).collect());
        Self { extents, sides, staged: staged.collect() }
    }

    pub fn set_piece(&mut self, piece: usize) {
        let line = self.line();
        self.sides[line] = piece.min(self.extents[line]);
    }

    /// Doubles the side that cuts the shortest run, again and again. `fixed` has a bit for each axis that stays.
    fn grow(&mut self, bounds: Bounds, mut fixed: u32) {
        loop {
            let is_free = |axis: usize| fixed >> axis & 1 == 0 && self.sides[axis] < self.extents[axis];
            let shortest = self.cut_runs().filter(|&(bytes, axis)| bytes < bounds.run && is_free(axis)).min();
            let any = || (0..self.line()).rev().find(|&axis| bounds.run == usize::MAX && is_free(axis));
            let Some(axis) = shortest.map(|(_, axis)| axis).or_else(any) else { break };
            let (side, extent, lines) = (self.sides[axis], self.extents[axis], self.lines());
            let mut most = bounds.elements / (lines * self.piece() / side);
            if axis != self.line() {
                most = most.min(bounds.lines / (lines / side));
            }
            let (doubled, granule) = (most.min(2 * side), self.granule(axis));
            let rounded = if doubled < granule { doubled } else { doubled / granule * granule };
            self.sides[axis] = if extent <= most.min(3 * side) { extent } else { rounded.max(side) };
            fixed |= u32::from(self.sides[axis] == side) << axis;
        }
        // The same number of bricks, with no thin last one.
        for axis in 0..self.line() {
            let even = self.extents[axis].div_ceil(self.count(axis)).next_multiple_of(self.granule(axis));
            self.sides[axis] = self.sides[axis].min(even);
        }
    }

    /// A side that is a multiple of it cuts no sector of an aligned operand.
    fn granule(&self, axis: usize) -> usize {
        let cut =
            self.staged.iter().filter(|staged| self.cut_run(staged).is_some_and(|(_, own)| own == axis));
        cut.map(|staged| SECTOR_BYTES >> (staged.stride(axis) | SECTOR_BYTES).trailing_zeros())
            .max()
            .unwrap_or(1)
    }

    /// For each axis, the blocks from one brick to the next. Bricks that share short runs' sectors and pages run together,
    /// and a strip's pieces only if they are `clustered`.
    pub fn periods(&self, clustered: bool) -> PerAxis<usize> {
        let mut order: PerAxis<_> = (0..self.line()).rev().chain([self.line()]).collect();
        order.sort_by_key(|&axis| {
            match self.cut_runs().any(|(bytes, own)| own == axis && bytes < Self::LONG_RUN) {
                _ if clustered && axis == self.line() => 0,
                true => self.count(axis),
                false => usize::MAX,
            }
        });
        let (mut periods, mut period) = (self.sides.clone(), 1);
        for axis in order {
            (periods[axis], period) = (period, period * self.count(axis));
        }
        periods
    }
}
