//! The loops that kernels share: over a dense run, and over the lines of a tile in either direction.

use std::mem::MaybeUninit;

use fearless_simd::prelude::*;

use super::{Format, Lane};
use crate::cpu::tuning::{CACHE_LINE, MAX_LANES, ROW_GROUP};
use crate::plan::Walk;

/// Calls `step` with the start and the length of each vector in `0..length`.
#[inline(always)]
pub fn each_vector(length: usize, lanes: usize, mut step: impl FnMut(usize, usize)) {
    let (mut start, whole) = (0, length / lanes * lanes);
    while start < whole {
        step(start, lanes);
        start += lanes;
    }
    if start < length {
        step(start, length - start);
    }
}

/// Runs `$body` for each constant `$index` below `$count`. A loop that stayed rolled would keep its vectors in memory.
macro_rules! unrolled {
    ($index:ident < $count:expr, $body:block) => {
        unrolled!($index < $count, $body, 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)
    };
    ($index:ident < $count:expr, $body:block, $($value:literal)*) => {$(
        if const { $value < $count } {
            let $index: usize = $value;
            $body
        }
    )*};
}

pub(in crate::cpu) use unrolled;

/// The size of a tile. Vectors lie along its rows, and its lines are its rows or its columns.
#[derive(Clone, Copy, Debug)]
pub struct TileShape {
    pub walk: Walk,
    pub rows: usize,
    pub columns: usize,
}

impl TileShape {
    pub fn new(walk: Walk, lines: usize, length: usize) -> Self {
        let (rows, columns) = if walk == Walk::Rows { (lines, length) } else { (length, lines) };
        Self { walk, rows, columns }
    }

    pub fn lines(self) -> usize {
        if self.walk == Walk::Rows { self.rows } else { self.columns }
    }

    /// The elements that it holds of each line.
    pub fn length(self) -> usize {
        if self.walk == Walk::Rows { self.columns } else { self.rows }
    }
}

/// The place of one vector in a tile.
#[derive(Clone, Copy)]
pub struct At {
    pub walk: Walk,
    pub row: usize,
    pub column: usize,
    /// The lanes that are inside the tile.
    pub count: usize,
}

impl At {
    #[inline(always)]
    pub fn row(row: usize, column: usize, count: usize) -> Self {
        Self { walk: Walk::Rows, row, column, count }
    }

    #[inline(always)]
    fn column(row: usize, column: usize, count: usize) -> Self {
        Self { walk: Walk::Columns, row, column, count }
    }

    /// How far along its line each lane is, from the start of the tile.
    #[inline(always)]
    pub fn position<S: Simd, V: SimdBase<S, Element: Lane>>(self, simd: S) -> V {
        match self.walk {
            Walk::Rows => V::from_fn(simd, Lane::from_position) + V::Element::from_position(self.column),
            Walk::Columns => V::splat(simd, Lane::from_position(self.row)),
        }
    }

    /// Each lane's entry in an array that has one for each position.
    #[inline(always)]
    pub unsafe fn per_position<F: Format, S: Simd, V: SimdBase<S, Element = F::Lane>>(
        self,
        simd: S,
        values: *const u8,
    ) -> V {
        match self.walk {
            Walk::Rows => F::load(simd, values.add(self.column * F::SIZE), self.count),
            Walk::Columns => {
                // A partial load that reached into an untouched page would take hundreds of cycles.
                let mut own = [0; CACHE_LINE];
                values.add(self.row * F::SIZE).copy_to_nonoverlapping(own.as_mut_ptr(), F::SIZE);
                V::splat(simd, F::load::<S, V>(simd, own.as_ptr(), V::LEN)[0])
            }
        }
    }
}

/// Takes each vector of columns down a group of rows at a time, with a state that stays in registers meanwhile.
///
/// Vectors that are narrower than a cache line go four abreast. The rows of a group often share a set of the cache,
/// from which a line that was left half read would be gone before its next turn.
#[inline(always)]
pub fn down_columns<S: Simd, V: SimdBase<S>, State>(
    TileShape { rows, columns, .. }: TileShape,
    begin: impl Fn(At) -> State,
    step: impl Fn(State, At) -> State,
    end: impl Fn(State, At),
) {
    for first in (0..rows).step_by(ROW_GROUP) {
        let (group, mut start) = (first..rows.min(first + ROW_GROUP), 0);
        while const { size_of::<V>() < CACHE_LINE } && start + 4 * V::LEN <= columns {
            let at = |row, vector: usize| At::column(row, start + vector * V::LEN, V::LEN);
            let (mut a, mut b) = (begin(at(first, 0)), begin(at(first, 1)));
            let (mut c, mut d) = (begin(at(first, 2)), begin(at(first, 3)));
            for row in group.clone() {
                (a, b) = (step(a, at(row, 0)), step(b, at(row, 1)));
                (c, d) = (step(c, at(row, 2)), step(d, at(row, 3)));
            }
            end(a, at(first, 0));
            end(b, at(first, 1));
            end(c, at(first, 2));
            end(d, at(first, 3));
            start += 4 * V::LEN;
        }
        each_vector(
            columns - start,
            V::LEN,
            #[inline(always)]
            |column, count| {
                let at = |row| At::column(row, start + column, count);
                let mut state = begin(at(first));
                for row in group.clone() {
                    state = step(state, at(row));
                }
                end(state, at(first));
            },
        );
    }
}

/// Runs `step` on every vector of a tile, with `K` values known of its lines and `N` accumulators for them.
///
/// `known` and `found` are arrays with an entry for each line. The accumulators begin as `start`, which is the
/// identity of `merge`, and end in `found`. Down columns a line's elements are taken in order. Along rows they are
/// dealt to four vectors of accumulators, which merge, take the vectors that are left, and then merge their lanes in
/// a fixed tree. Either way a line's result does not depend on the other lines.
#[inline(always)]
pub unsafe fn sweep<S: Simd, V: SimdBase<S, Element: Lane>, const K: usize, const N: usize>(
    shape: TileShape,
    known: [*const V::Element; K],
    found: [*mut V::Element; N],
    start: (S, [V::Element; N]),
    step: impl Fn([V; N], At, [V; K]) -> [V; N],
    merge: impl Fn([V; N], [V; N]) -> [V; N],
) {
    let (simd, TileShape { walk, rows, columns }) = (start.0, shape);
    let zero = V::splat(simd, Default::default());
    let mut identity = [zero; N];
    for (vector, value) in identity.iter_mut().zip(start.1) {
        *vector = V::splat(simd, value);
    }
    if walk == Walk::Columns {
        return down_columns::<S, V, _>(
            shape,
            #[inline(always)]
            |at| {
                let (mut given, mut sums) = ([zero; K], identity);
                for k in 0..K {
                    given[k] = V::Element::load(simd, known[k].add(at.column).cast(), at.count);
                }
                for n in 0..if at.row > 0 { N } else { 0 } {
                    sums[n] = V::Element::load(simd, found[n].add(at.column).cast(), at.count);
                }
                (given, sums)
            },
            #[inline(always)]
            |(given, sums), at| (given, step(sums, at, given)),
            #[inline(always)]
            |(_, sums), at| {
                for n in 0..N {
                    V::Element::store(found[n].add(at.column).cast(), at.count, sums[n]);
                }
            },
        );
    }
    let given = {
        #[inline(always)]
        |row: usize| {
            let mut given = [zero; K];
            for k in 0..K {
                given[k] = V::splat(simd, *known[k].add(row));
            }
            given
        }
    };
    let four_steps = {
        #[inline(always)]
        |[a, b, c, d]: [[V; N]; 4], row: usize, column: usize, given: [V; K]| {
            let at = |vector: usize| At::row(row, column + vector * V::LEN, V::LEN);
            [step(a, at(0), given), step(b, at(1), given), step(c, at(2), given), step(d, at(3), given)]
        }
    };
    let merge_four = {
        #[inline(always)]
        |[a, b, c, d]: [[V; N]; 4]| merge(merge(a, b), merge(c, d))
    };
    let (body, whole) = (columns / (4 * V::LEN) * (4 * V::LEN), columns / V::LEN * V::LEN);
    let mut batch = [MaybeUninit::<[V; N]>::uninit(); MAX_LANES];
    // The ends of the rows go a batch at a time, so that a short row pays for no loops of its own.
    for first in (0..rows.div_ceil(V::LEN)).map(|batch| batch * V::LEN) {
        let (batch, count) = (batch.as_mut_ptr().cast::<[V; N]>(), V::LEN.min(rows - first));
        // A plain fold only waits for memory, which serves two streams faster than one if they are far enough apart. A
        // batch of narrow vectors is too short for that, so it comes from both halves of the tile.
        let pairs = if const { K == 0 && N == 1 } && body > 0 { count / 2 } else { 0 };
        let row_of = {
            #[inline(always)]
            |slot: usize| match const { S::u8s::LEN < 64 } && slot < 2 * pairs {
                true if slot < pairs => first / 2 + slot,
                true => first / 2 + rows / 2 + slot - pairs,
                false => first + slot,
            }
        };
        for slot in 0..pairs {
            let (row, other) = (row_of(slot), row_of(slot + pairs));
            let (given, [mut sums, mut others], mut column) = (given(row), [[identity; 4]; 2], 0);
            while column < body {
                sums = four_steps(sums, row, column, given);
                others = four_steps(others, other, column, given);
                column += 4 * V::LEN;
            }
            batch.add(slot).write(merge_four(sums));
            batch.add(slot + pairs).write(merge_four(others));
        }
        for slot in 2 * pairs..count {
            let row = first + slot;
            let (given, mut sums, mut column) = (given(row), [identity; 4], 0);
            while column < body {
                sums = four_steps(sums, row, column, given);
                column += 4 * V::LEN;
            }
            // A pass with no accumulators writes an output, which must be in order if it is streamed.
            while N == 0 && column < whole {
                step(identity, At::row(row, column, V::LEN), given);
                column += V::LEN;
            }
            batch.add(slot).write(if body == 0 { identity } else { merge_four(sums) });
        }
        for column in (body / V::LEN..if N == 0 { 0 } else { columns / V::LEN }).map(|vector| vector * V::LEN)
        {
            for slot in 0..count {
                let (sums, row) = (batch.add(slot), row_of(slot));
                *sums = step(*sums, At::row(row, column, V::LEN), given(row));
            }
        }
        if whole < columns {
            let inside = inside::<S, V>(simd, columns - whole);
            for slot in 0..count {
                let (sums, row) = (&mut *batch.add(slot), row_of(slot));
                let stepped = step(*sums, At::row(row, whole, columns - whole), given(row));
                for n in 0..N {
                    sums[n] = inside.select(stepped[n], sums[n]);
                }
            }
        }
        // Only AVX-512 deinterleaves in one instruction. Elsewhere it takes a long merge to repay that.
        if const { S::u8s::LEN == 64 || N > 1 && size_of::<V::Element>() == 8 } && count == V::LEN {
            let sums = merge_lanes_of_each(batch, &merge);
            for n in 0..N {
                V::Element::store(found[n].add(first).cast(), V::LEN, sums[n]);
            }
            continue;
        }
        for slot in 0..count {
            let sums = merge_lanes(*batch.add(slot), &merge);
            for n in 0..N {
                *found[n].add(row_of(slot)) = sums[n][0];
            }
        }
    }
}

/// Into the first lane: neighbours, then neighbouring pairs, and so on.
#[inline(always)]
pub fn merge_lanes<S: Simd, V: SimdBase<S>, const N: usize>(
    mut sums: [V; N],
    merge: &impl Fn([V; N], [V; N]) -> [V; N],
) -> [V; N] {
    sums = merge(sums, rotated::<S, V, N, 1>(sums));
    if const { V::LEN > 2 } {
        sums = merge(sums, rotated::<S, V, N, 2>(sums));
    }
    if const { V::LEN > 4 } {
        sums = merge(sums, rotated::<S, V, N, 4>(sums));
    }
    if const { V::LEN > 8 } {
        sums = merge(sums, rotated::<S, V, N, 8>(sums));
    }
    sums
}

/// The same tree for as many rows as there are lanes, with a lane for each result. It takes one merge a row.
#[inline(always)]
unsafe fn merge_lanes_of_each<S: Simd, V: SimdBase<S>, const N: usize>(
    rows: *mut [V; N],
    merge: &impl Fn([V; N], [V; N]) -> [V; N],
) -> [V; N] {
    for level in 1..=V::LEN.ilog2() {
        for pair in 0..V::LEN >> level {
            let (mut even, mut odd) = (*rows.add(2 * pair), *rows.add(2 * pair + 1));
            for n in 0..N {
                (even[n], odd[n]) = even[n].deinterleave(odd[n]);
            }
            *rows.add(pair) = merge(even, odd);
        }
    }
    *rows
}

#[inline(always)]
fn rotated<S: Simd, V: SimdBase<S>, const N: usize, const BY: usize>(mut vectors: [V; N]) -> [V; N] {
    for vector in &mut vectors {
        *vector = vector.slide::<BY>(*vector);
    }
    vectors
}

/// The first `count` lanes.
#[inline(always)]
pub fn inside<S: Simd, V: SimdBase<S>>(simd: S, count: usize) -> V::Mask {
    V::Mask::from_bitmask(simd, (1 << count) - 1)
}
