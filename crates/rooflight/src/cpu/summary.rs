//! What is known of each line of a bundle, or of a part of it.

use fearless_simd::prelude::*;

use super::simd::{Format, Lane, each_vector};
use super::tuning::{MAX_LINES, TILE};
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
