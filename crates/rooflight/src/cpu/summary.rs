//! Summaries of lines, and the fixed order in which those of a bundle's tiles are merged: tile by tile within a
//! segment, then segment by segment.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::parallel;
use super::simd::{Format, Lane, each_vector};
use super::tiling::Crew;
use super::tuning::{MAX_LINES, TILE};
use super::workspace::{Scratch, Workspace};
use crate::DType;
use crate::plan::Origin;

pub const FIELDS: usize = TILE / MAX_LINES;

/// A few arrays, its fields, each with an entry of up to 8 bytes for every line of a bundle.
#[derive(Clone, Copy)]
pub struct Summary {
    address: *mut u64,
    lines: usize,
}

// SAFETY: it is only an address. Threads write to different summaries, and read one that none is writing.
unsafe impl Sync for Summary {}

impl Summary {
    /// In `buffer`, or in any other room for `FIELDS * lines` aligned words.
    pub fn new(buffer: *mut u8, lines: usize) -> Self {
        Self { address: buffer.cast(), lines }
    }

    #[inline(always)]
    pub fn of_one(fields: &mut [u64; FIELDS]) -> Self {
        Self { address: fields.as_mut_ptr(), lines: 1 }
    }

    #[inline(always)]
    pub fn lines(self) -> usize {
        self.lines
    }

    #[inline(always)]
    pub fn field<T>(self, field: usize) -> *mut T {
        self.address.wrapping_add(field * self.lines).cast()
    }

    /// The first `N` fields.
    #[inline(always)]
    pub fn fields<T, const N: usize>(self) -> [*mut T; N] {
        std::array::from_fn(|field| self.field(field))
    }

    pub fn origin(self, field: usize, dtype: DType) -> Origin {
        Origin { address: self.field(field), dtype }
    }

    /// Replaces its first `N` fields with a function of them and of those of `other`, a vector of lines at a time.
    #[inline(always)]
    pub unsafe fn update<S: Simd, V: SimdBase<S, Element: Lane>, const N: usize>(
        self,
        simd: S,
        other: Self,
        function: impl Fn([V; N], [V; N]) -> [V; N],
    ) {
        each_vector(
            self.lines,
            V::LEN,
            #[inline(always)]
            |line, count| {
                let [mut own, mut others] = [[V::splat(simd, Default::default()); N]; 2];
                for field in 0..N {
                    own[field] = self.load(simd, field, line, count);
                    others[field] = other.load(simd, field, line, count);
                }
                let updated = function(own, others);
                #[expect(clippy::needless_range_loop, reason = "an iterator keeps the vectors in memory")]
                for field in 0..N {
                    let to = self.field::<V::Element>(field).add(line);
                    if count == 1 {
                        *to = updated[field][0]
                    } else {
                        V::Element::store(to.cast(), count, updated[field])
                    }
                }
            },
        );
    }

    /// A single line's entry has only just been stored, and a masked load would have to wait for that to reach the cache.
    #[inline(always)]
    unsafe fn load<S: Simd, V: SimdBase<S, Element: Lane>>(
        self,
        simd: S,
        field: usize,
        line: usize,
        count: usize,
    ) -> V {
        let from = self.field::<V::Element>(field).add(line);
        if count == 1 { V::splat(simd, *from) } else { V::Element::load(simd, from.cast(), count) }
    }

    pub unsafe fn copy_from(self, other: Self) {
        self.address.copy_from_nonoverlapping(other.address, FIELDS * self.lines);
    }

    /// The one that lies `count` summaries further on.
    pub fn nth(self, count: usize) -> Self {
        Self { address: self.field(count * FIELDS), ..self }
    }
}

/// A way to summarise the tiles of one bundle.
pub trait Summarize: Sync {
    /// Summarises one tile.
    unsafe fn describe(&self, tile: usize, into: Summary, scratch: Scratch);

    unsafe fn merge(&self, into: Summary, later: Summary);

    /// Extends a summary by one tile, and may overwrite `spare`.
    unsafe fn absorb(&self, tile: usize, into: Summary, spare: Summary, scratch: Scratch) {
        self.describe(tile, spare, scratch);
        self.merge(into, spare);
    }
}

/// Summarises some tiles in order.
pub unsafe fn summarize_tiles(how: &dyn Summarize, tiles: Range<usize>, into: Summary, workspace: Workspace) {
    let [.., spare] = workspace.summaries(into.lines);
    how.describe(tiles.start, into, workspace.scratch);
    for tile in tiles.skip(1) {
        how.absorb(tile, into, spare, workspace.scratch);
    }
}

impl Crew {
    /// Summarises a bundle of `lines` lines, with the same bits whoever does the work.
    #[inline(always)]
    pub unsafe fn summarize(self, how: &impl Summarize, lines: usize, workspace: Workspace) -> Summary {
        let [total, ..] = workspace.summaries(lines);
        if self.tiles == 1 {
            how.describe(0, total, workspace.scratch);
        } else {
            self.summarize_segments(how, lines, workspace);
        }
        total
    }

    unsafe fn summarize_segments(self, how: &dyn Summarize, lines: usize, workspace: Workspace) {
        let [total, next, _] = workspace.summaries(lines);
        let segments = self.segments();
        if !self.shared {
            summarize_tiles(how, self.tiles_of(0), total, workspace);
            for segment in 1..segments {
                summarize_tiles(how, self.tiles_of(segment), next, workspace);
                how.merge(total, next);
            }
            return;
        }
        let mut memory = Vec::<u64>::with_capacity(segments * FIELDS * lines);
        let partials = Summary::new(memory.as_mut_ptr().cast(), lines);
        parallel::for_each(segments, self.traffic, &|segments| {
            Workspace::with(|workspace| {
                // Neighbouring partials share cache lines, so each is built apart and written once.
                let [partial, ..] = workspace.summaries(lines);
                for segment in segments {
                    summarize_tiles(how, self.tiles_of(segment), partial, workspace);
                    partials.nth(segment).copy_from(partial);
                }
            });
        });
        total.copy_from(partials);
        for segment in 1..segments {
            how.merge(total, partials.nth(segment));
        }
    }

    /// Runs `work` on ranges that together make all the tiles. It must leave the workspace's summaries alone.
    #[inline(always)]
    pub fn for_each(self, workspace: Workspace, work: &(dyn Fn(Range<usize>, Scratch) + Sync)) {
        if self.shared {
            parallel::for_each(self.tiles, self.traffic, &|tiles| {
                Workspace::with(|own| work(tiles, own.scratch))
            });
        } else {
            work(0..self.tiles, workspace.scratch);
        }
    }
}
