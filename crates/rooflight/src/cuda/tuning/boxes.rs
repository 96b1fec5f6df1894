//! The sides of a box, and how a block's threads go through it. See `boxes.cuh`.

use arrayvec::ArrayVec;

use super::{LINE_BYTES, SECTOR_BYTES, THREADS};
use crate::plan::Axis;

/// With more, a kernel's parameters might not fit.
pub const BOX_AXES: usize = 5;

pub type PerBoxAxis<T> = ArrayVec<T, BOX_AXES>;

/// How an operand is met by a pass that goes in another order than its memory's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scraps {
    /// The points that go by in its own order.
    pub run: usize,
    /// Those from a run's start to that of its neighbour in memory.
    pub period: usize,
}

impl Scraps {
    /// For a pass over `axes` in row-major order, unless that is the operand's too.
    pub fn of<const N: usize>(axes: &[Axis<N>], operand: usize) -> Option<Self> {
        let stride = |axis: usize| axes[axis].strides[operand].unsigned_abs();
        let points = |axis: usize| axes[axis + 1..].iter().map(|inner| inner.extent).product();
        (0..axes.len()).rev().find_map(|axis| {
            let finer = (0..axis).filter(|&outer| (1..stride(axis)).contains(&stride(outer)));
            Some(Self { period: points(finer.min_by_key(|&outer| stride(outer))?), run: points(axis) })
        })
    }

    /// Whether loads of elements of this `size` waste more than boxes cost. The first cache serves a few runs side by
    /// side, and L2 serves whole sectors if their neighbours follow soon.
    pub fn slow_loads(self, size: usize) -> bool {
        self.period > 8 && self.run * size < if self.period < 1 << 16 { SECTOR_BYTES } else { LINE_BYTES }
    }

    /// Likewise. A store to part of a sector costs as much as loading two.
    pub fn slow_stores(self, size: usize) -> bool {
        self.run * size < 2 * SECTOR_BYTES
    }
}

/// One way through a box.
#[derive(Clone, Debug)]
pub struct Pass {
    /// The axes from the finest on.
    pub order: PerBoxAxis<usize>,
    /// By axis, in bytes.
    strides: PerBoxAxis<usize>,
}

impl Pass {
    /// In the order of an operand whose elements have this `size`. The axes along which it broadcasts come last.
    pub fn of<const N: usize>(axes: &[Axis<N>], operand: usize, size: usize) -> Self {
        let strides: PerBoxAxis<_> =
            axes.iter().map(|axis| axis.strides[operand].unsigned_abs() * size).collect();
        let mut order: PerBoxAxis<_> = (0..axes.len()).collect();
        order.sort_by_key(|&axis| strides[axis].wrapping_sub(1));
        Self { order, strides }
    }

    /// How many threads lie along each axis. Their slots make up the rest of its side.
    pub fn threads(&self, sides: &[usize]) -> PerBoxAxis<usize> {
        let (mut threads, mut left): (PerBoxAxis<_>, _) = (sides.iter().map(|_| 1).collect(), THREADS);
        for &axis in &self.order {
            threads[axis] = sides[axis].min(left);
            left /= threads[axis];
        }
        threads
    }

    fn slots(&self, sides: &[usize]) -> usize {
        sides.iter().zip(self.threads(sides)).map(|(side, threads)| side.div_ceil(threads)).product()
    }
}

#[derive(Clone, Debug)]
pub struct BoxCut {
    pub sides: PerBoxAxis<usize>,
    pub early: Pass,
    pub late: Pass,
    /// The points that a thread takes in each pass.
    pub slots: usize,
}

impl BoxCut {
    /// Doubles the side that cuts the shorter stretch of memory, for as long as a thread has `slots` left.
    pub fn new(extents: &[usize], early: Pass, late: Pass, slots: usize) -> Self {
        let mut sides: PerBoxAxis<_> = extents.iter().map(|_| 1).collect();
        let fits = |sides: &[usize]| early.slots(sides).max(late.slots(sides)) <= slots;
        let mut is_full = [false; BOX_AXES];
        loop {
            let cut = |pass: &Pass| {
                let axis = pass.order.iter().copied().find(|&axis| sides[axis] < extents[axis])?;
                (!is_full[axis]).then(|| ((sides[axis] * pass.strides[axis]).wrapping_sub(1), axis))
            };
            let Some((_, axis)) = [cut(&late), cut(&early)].into_iter().flatten().min() else { break };
            let (side, extent) = (sides[axis], extents[axis]);
            let whole = Some(extent).filter(|&extent| extent < 4 * side);
            let larger = [2 * side, side + side / 2, side + side / 4].into_iter();
            let grows =
                whole.into_iter().chain(larger.filter(|own| (side + 1..extent).contains(own))).any(|own| {
                    sides[axis] = own;
                    fits(&sides)
                });
            if !grows {
                (sides[axis], is_full[axis]) = (side, true);
            }
        }
        // As many boxes, with no thin last one.
        for (side, extent) in sides.iter_mut().zip(extents) {
            *side = extent.div_ceil(extent.div_ceil(*side)).next_multiple_of(8).min(*side);
        }
        Self { sides, early, late, slots }
    }

    /// With hardly more slots than it uses, where an empty one costs as much as any.
    pub fn trimmed(self) -> Self {
        Self {
            slots: self.early.slots(&self.sides).max(self.late.slots(&self.sides)).next_multiple_of(2),
            ..self
        }
    }

    /// By axis, in a box's cells of shared memory. They lie in the late order, and odd pitches spread them over the banks.
    pub fn pitches(&self) -> PerBoxAxis<usize> {
        let (mut pitches, mut span) = (self.sides.clone(), 1);
        for &axis in &self.late.order {
            pitches[axis] = if span < 16 { span } else { span | 1 };
            span = pitches[axis] * self.sides[axis];
        }
        pitches
    }

    /// Enough for any box of as many slots.
    pub fn cells(&self) -> usize {
        self.slots * THREADS * 9 / 8
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scraps_are_runs_in_the_operands_own_order() {
        let scraps = |strides: [isize; 3]| {
            Scraps::of(&[0, 1, 2].map(|axis| Axis { extent: 4 + axis, strides: [strides[axis]] }), 0)
        };
        assert_eq!([scraps([40, 8, 1]), scraps([-6, 0, 1]), scraps([5, 1, 0])], [None; 3]);
        assert_eq!(scraps([6, 24, 1]), Some(Scraps { run: 6, period: 30 }));
        assert_eq!(scraps([30, 1, 5]), Some(Scraps { run: 1, period: 6 }));
    }

    #[test]
    fn any_box_fits_its_slots_and_its_cells() {
        let extents = [2, 3, 5, 8, 17, 33, 64, 129, 300, 100_001];
        for (number, slots) in (0..10_000).zip([2, 4, 8, 16, 16, 8, 4].into_iter().cycle()) {
            let shape = [1, 10, 100, 1000].map(|unit| extents[number / unit % 10]);
            let order = [[1, 0, 2, 3], [3, 2, 1, 0], [0, 2, 1, 3], [2, 3, 0, 1], [1, 2, 3, 0], [0, 3, 1, 2]]
                [number % 6];
            let stride = |finer: &[usize]| finer.iter().map(|&axis| shape[axis] as isize).product();
            let axes: [_; 4] = std::array::from_fn(|axis| {
                let place = order.iter().position(|&own| own == axis).unwrap();
                Axis {
                    extent: shape[axis],
                    strides: [stride(&order[..place]), stride(&[0, 1, 2, 3][..axis])],
                }
            });
            let cut = BoxCut::new(&shape, Pass::of(&axes, 0, 2), Pass::of(&axes, 1, 4), slots).trimmed();
            assert!(cut.slots <= slots, "{cut:?}");
            let last: usize =
                cut.sides.iter().zip(cut.pitches()).map(|(side, pitch)| (side - 1) * pitch).sum();
            assert!(last < cut.cells(), "{cut:?}");
        }
    }
}
