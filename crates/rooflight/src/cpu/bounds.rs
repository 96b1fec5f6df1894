//! Where packed sequences lie, and how they are put in batches and shared among threads.

use std::ops::Range;
use std::sync::Mutex;

use super::parallel;
use super::simd::with_format;
use super::tiling::{Bundle, Tiling};
use super::tuning::{PARALLEL_BYTES, TILE};
use super::workspace::{Scratch, Workspace};
use crate::plan::{Origin, Segments};

/// The offsets of a line's segments, in the order in which it is visited.
#[derive(Clone, Copy)]
pub struct Bounds {
    offsets: Origin,
    stride: isize,
    pub count: usize,
    length: usize,
    is_reversed: bool,
}

/// Whole segments that fit in a tile together, or else one long one.
pub struct Batch<'a> {
    pub segments: Range<usize>,
    pub span: Range<usize>,
    /// Where each ends, from the start of the span. A long one has none.
    pub ends: &'a [usize],
}

/// Evaluates `$body` with `$entry` as an integer of the offsets' size. None of them is negative.
macro_rules! with_entry {
    ($bounds:expr, |$entry:ident| $body:expr) => {
        with_format!($bounds.offsets.dtype, [U8: u8, U16: u16, U32: u32, U64: u64], |$entry| $body)
    };
}

impl Bounds {
    /// For lines of `length`.
    pub fn new(Segments { offsets, stride, count }: Segments, length: usize, is_reversed: bool) -> Self {
        let offsets = Origin { dtype: offsets.dtype.unsigned(), ..offsets };
        let (offsets, stride) =
            if is_reversed { (offsets.offset(count as isize * stride), -stride) } else { (offsets, stride) };
        Self { offsets, stride, count, length, is_reversed }
    }

    #[inline(always)]
    unsafe fn read<T: Copy + Into<u64>>(self, segment: usize) -> usize {
        let entry =
            self.offsets.address.cast::<T>().wrapping_offset((segment as isize).wrapping_mul(self.stride));
        let offset = (*entry).into() as usize;
        if self.is_reversed { self.length.wrapping_sub(offset) } else { offset }
    }

    unsafe fn start(self, segment: usize) -> usize {
        with_entry!(self, |T| self.read::<T>(segment))
    }

    /// The first segment that has at least `weight` elements and segments before it.
    unsafe fn first_after(self, weight: usize) -> usize {
        let (mut low, mut high) =
            (weight.saturating_sub(self.length).min(self.count), self.count.min(weight));
        while low < high {
            let middle = low.midpoint(high);
            (low, high) =
                if self.start(middle) + middle < weight { (middle + 1, high) } else { (low, middle) };
        }
        low
    }

    /// As many of the first of `segments` as have up to `longest` elements each, and `room` in all.
    unsafe fn batch<'a>(
        self,
        segments: Range<usize>,
        longest: usize,
        room: usize,
        scratch: Scratch,
    ) -> Batch<'a> {
        let (first, start, ends) =
            (segments.start, self.start(segments.start), scratch.ends().cast::<usize>());
        let (mut taken, mut filled) = (0, 0);
        with_entry!(self, |T| for next in first + 1..segments.end + 1 {
            let end = self.read::<T>(next).wrapping_sub(start);
            if end > room || end.wrapping_sub(filled) > longest {
                break;
            }
            ends.add(taken).write(end);
            (taken, filled) = (taken.wrapping_add(1), end);
        });
        let after = first + taken.max(1);
        Batch {
            segments: first..after,
            span: start..self.start(after),
            ends: std::slice::from_raw_parts(ends, taken),
        }
    }

    /// Shares out every bundle's segments, in batches of those with up to `longest` elements, which is no more than a tile's
    /// run. An element or a segment causes `bytes` of traffic.
    ///
    /// It leaves and returns those that are too large a part of the whole for one thread.
    pub unsafe fn share<const N: usize>(
        self,
        tiling: &Tiling<N>,
        longest: usize,
        bytes: usize,
        work: &(dyn Fn(&Bundle<N>, Batch, Workspace) + Sync),
    ) -> Vec<Batch<'static>> {
        let (bundles, weight) = (tiling.bundles(), self.length + self.count);
        let (parts, traffic) =
            (weight.div_ceil(tiling.run), (tiling.traffic(bytes) / self.length).saturating_mul(weight));
        let huge = match parallel::threads_for(traffic) {
            1 => usize::MAX,
            threads => (PARALLEL_BYTES / (bytes * tiling.width))
                .max(bundles * weight / (4 * threads))
                .max(tiling.run),
        };
        let left = Mutex::new(Vec::new());
        parallel::for_each(bundles * parts, traffic, &|claim| {
            Workspace::with(|workspace| {
                for number in claim.start / parts..claim.end.div_ceil(parts) {
                    let bundle = tiling.bundle(number);
                    let most = TILE / bundle.lines;
                    let [mut next, end] = [claim.start, claim.end].map(|part| {
                        self.first_after(part.saturating_sub(number * parts).min(parts) * tiling.run)
                    });
                    while next < end {
                        let batch =
                            self.batch(next..end.min(next + most), longest, tiling.run, workspace.scratch);
                        next = batch.segments.end;
                        if batch.span.len() <= huge {
                            work(&bundle, batch, workspace);
                        } else if number == 0 {
                            left.lock().expect("no thread panics").push(Batch { ends: &[], ..batch });
                        }
                    }
                }
            })
        });
        left.into_inner().expect("no thread panics")
    }
}
