//! An operand's elements by their numbers, whatever lines they lie on.

use std::ops::Range;

use super::patch::Patch;
use crate::DType;
use crate::cpu::simd::Isa;
use crate::plan::{Lines, Origin};

/// One operand of some lines, with its elements numbered in the lines' order.
#[derive(Clone, Copy)]
pub struct Flat<'a, const N: usize> {
    pub lines: &'a Lines<N>,
    pub operand: usize,
    pub origin: Origin,
}

impl<const N: usize> Flat<'_, N> {
    /// As many of these elements as one patch can hold, from the first on: whole lines, or part of one.
    fn leading_patch(self, elements: Range<usize>) -> Patch {
        let Lines { outer, line } = self.lines;
        let (number, column, step) =
            (elements.start / line.extent, elements.start % line.extent, line.strides[self.operand]);
        let origin = self.origin.offset(outer.offsets(number)[self.operand] + column as isize * step);
        match outer.last() {
            Some(across) if column == 0 && elements.len() >= line.extent => {
                let rows = (elements.len() / line.extent).min(across.extent - number % across.extent);
                Patch::new(origin, [rows, line.extent], [across.strides[self.operand], step])
            }
            _ => Patch::line(origin, elements.len().min(line.extent - column), step),
        }
    }

    /// The address of up to a tile of its elements as packed ones of `dtype`: where they lie, or else in `buffer`.
    pub unsafe fn packed(self, isa: Isa, elements: Range<usize>, dtype: DType, buffer: *mut u8) -> *const u8 {
        let mut done = 0;
        while done < elements.len() {
            let patch = self.leading_patch(elements.start + done..elements.end);
            let count = patch.rows * patch.columns;
            if count == elements.len() && patch.is_packed() && patch.origin.dtype == dtype {
                return patch.origin.address;
            }
            patch.pack(isa, dtype, buffer.add(done * dtype.size()));
            done += count;
        }
        buffer
    }
}
