//! Tells from an operand's address and strides how a kernel can load it.

use super::prelude::shared_enum;
use super::tuning::VECTOR_BYTES;
use crate::plan::{Axis, MapPlan, OPERANDS, Origin};

shared_enum! {
    /// How an operand lies along its lines. A unit is a vector's bytes, or [`VECTOR_BYTES`] if it has more.
    pub enum Access {
        /// Dense, and every line starts on a unit.
        Aligned,
        /// Dense. A load takes the aligned units that hold its elements, and shifts them into place.
        Shifted,
        /// Shifted, and each line starts where the one before ends. A warp can move several as one.
        Abutting,
        /// One element at a time.
        Strided,
        /// One at a time from a brick in shared memory, which may be read past its end.
        Staged,
        /// The whole line is one element.
        Broadcast,
    }
}

impl Access {
    /// For lines with this `step` that start at the origin plus any multiples of `strides`.
    pub fn of(origin: Origin, vector: usize, step: isize, strides: impl IntoIterator<Item = isize>) -> Self {
        let size = origin.dtype.size();
        let unit = (vector * size).min(VECTOR_BYTES);
        let starts = strides
            .into_iter()
            .fold(origin.address.addr(), |bits, stride| bits | (stride.unsigned_abs() * size));
        match step {
            0 => Self::Broadcast,
            1 if starts.is_multiple_of(unit) => Self::Aligned,
            1 if unit >= 4 => Self::Shifted,
            _ => Self::Strided,
        }
    }

    /// For a kernel that cannot cut its stores where the output is aligned.
    pub fn unshifted(self) -> Self {
        if self == Self::Shifted { Self::Strided } else { self }
    }
}

/// One operand's strides.
pub fn strides<const N: usize>(axes: &[Axis<N>], operand: usize) -> impl Iterator<Item = isize> {
    axes.iter().map(move |axis| axis.strides[operand])
}

/// Whether an operand's elements follow one another, through all the lines.
pub fn abuts(plan: &MapPlan, operand: usize) -> bool {
    let mut axes = [&plan.lines.line].into_iter().chain(plan.lines.outer.iter().rev());
    let next = |stride: isize, axis: &Axis<OPERANDS>| {
        (axis.strides[operand] == stride).then(|| stride * axis.extent as isize)
    };
    axes.try_fold(1, next).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::DType;

    #[test]
    fn every_line_must_be_aligned() {
        let at = |address| Origin { address: std::ptr::without_provenance_mut(address), dtype: DType::BF16 };
        assert_eq!(Access::of(at(256), 8, 1, [-8, 4096]), Access::Aligned);
        assert_eq!(Access::of(at(256), 8, 1, [8, 50257]), Access::Shifted);
        assert_eq!(Access::of(at(264), 8, 1, []), Access::Shifted);
        assert_eq!(Access::of(at(264), 4, 1, []), Access::Aligned);
        assert_eq!(Access::of(at(256), 8, -1, []), Access::Strided);
    }
}
