//! The sides of a job's bricks, and where each one starts.

use crate::MAX_RANK;
use crate::cpu::tuning::{BRICK_RUN, MAX_LANES};
use crate::plan::{Axis, Origin};

/// One for each axis, from the outermost on.
pub type PerAxis<T> = [T; MAX_RANK];

/// Where an operand's elements are.
#[derive(Clone, Copy)]
pub struct Strided {
    pub origin: Origin,
    pub strides: PerAxis<isize>,
}

impl Strided {
    pub fn new<const N: usize>(origin: Origin, axes: &[Axis<N>], operand: usize) -> Self {
        Self {
            origin,
            strides: std::array::from_fn(|axis| axes.get(axis).map_or(0, |own| own.strides[operand])),
        }
    }

    pub fn at(&self, starts: &PerAxis<usize>) -> Origin {
        self.origin
            .offset(starts.iter().zip(&self.strides).map(|(&start, stride)| start as isize * stride).sum())
    }
}

pub struct Cut {
    pub rank: usize,
    extents: PerAxis<usize>,
    /// Those of a whole brick.
    sides: PerAxis<usize>,
}

impl Cut {
    /// Into single points.
    pub fn new<const N: usize>(axes: &[Axis<N>]) -> Self {
        let extents = std::array::from_fn(|axis| axes.get(axis).map_or(1, |own| own.extent));
        Self { rank: axes.len(), extents, sides: [1; MAX_RANK] }
    }

    /// Those of a whole brick.
    pub fn points(&self) -> usize {
        self.sides.iter().product()
    }

    pub fn bricks(&self) -> usize {
        self.extents.iter().zip(self.sides).map(|(extent, side)| extent.div_ceil(side)).product()
    }

    /// Where the brick of this number starts, and its sides.
    pub fn brick(&self, mut number: usize) -> [PerAxis<usize>; 2] {
        let (mut starts, mut sides) = ([0; MAX_RANK], self.sides);
        for axis in (0..self.rank).rev().filter(|&axis| self.sides[axis] < self.extents[axis]) {
            let count = self.extents[axis].div_ceil(sides[axis]);
            (number, starts[axis]) = (number / count, number % count * sides[axis]);
            sides[axis] = sides[axis].min(self.extents[axis] - starts[axis]);
        }
        [starts, sides]
    }

    /// Lengthens a side towards `wanted`, within a brick of `most` points. Returns whether it could.
    pub fn lengthen(&mut self, axis: usize, wanted: usize, most: usize) -> bool {
        let (before, extent) = (self.sides[axis], self.extents[axis]);
        let side = wanted.min(extent).min(most / (self.points() / before));
        let side = if (2 * MAX_LANES..extent).contains(&side) { side - side % MAX_LANES } else { side };
        self.sides[axis] = side.max(before);
        side > before
    }

    /// Grows the brick to `most` points: first until it has long runs of each of these operands, and then from the
    /// innermost axis outwards.
    pub fn grow(&mut self, operands: &[Strided], most: usize) {
        while let Some((reach, axis)) = operands.iter().filter_map(|operand| self.frontier(operand)).min()
            && reach < BRICK_RUN
            && self.lengthen(axis, 2 * self.sides[axis], most)
        {}
        for axis in (0..self.rank).rev() {
            self.lengthen(axis, usize::MAX, most);
            if self.sides[axis] < self.extents[axis] {
                break;
            }
        }
    }

    /// The bytes that a run of an operand spans, and the axis that ends it.
    fn frontier(&self, Strided { origin, strides }: &Strided) -> Option<(usize, usize)> {
        let open = (0..self.rank).filter(|&axis| self.sides[axis] < self.extents[axis] && strides[axis] != 0);
        let axis = open.min_by_key(|&axis| strides[axis].unsigned_abs())?;
        Some((self.sides[axis] * strides[axis].unsigned_abs() * origin.dtype.size(), axis))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::DType;

    #[test]
    fn a_brick_has_long_runs_of_operands_in_different_orders() {
        let axes = [(500, [2100, 1]), (700, [3, 1500]), (3, [1, 500])]
            .map(|(extent, strides)| Axis { extent, strides });
        let mut cut = Cut::new(&axes);
        cut.grow(&[0, 1].map(|operand| Strided::new(Origin::nowhere(DType::F32), &axes, operand)), 4096);
        assert_eq!(cut.sides[..3], [64, 21, 3]);
        let points = (0..cut.bricks()).map(|number| cut.brick(number)[1].iter().product::<usize>());
        assert_eq!(points.sum::<usize>(), 500 * 700 * 3);
    }
}
