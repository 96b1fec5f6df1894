//! Scans along the rows of a tile. Vectors are counted from the start of each sequence.

use std::marker::PhantomData;
use std::ops::Range;

use fearless_simd::prelude::*;

use super::ordered::{Duty, Ordered, Run, State};
use super::tile_scan::{Cuts, TileScan};
use super::tree::Tree;
use crate::cpu::simd::{At, Format, VectorOf, unrolled};
use crate::cpu::tile::Tile;
use crate::cpu::tuning::{LAG_UNIT, PACKED_ROW, SCAN_GROUP};

#[inline(always)]
pub unsafe fn scan<S: Simd, F: Format, O: Ordered<S, VectorOf<F, S>>>(simd: S, mut pass: TileScan) {
    let (lanes, columns) = (VectorOf::<F, S>::LEN, pass.shape.columns);
    let mut packed = lanes;
    // Short sequences that start alike share a vector, and then go as one.
    if let (Cuts::Every(length), None) = (pass.cuts, pass.initials)
        && length <= lanes / 2
        && length < columns
    {
        (packed, pass.cuts) = (length, Cuts::Every(lanes / length * length));
    }
    pass.to.streams &= matches!(pass.cuts, Cuts::Every(length) if length % lanes == 0 || length == columns);
    let (tree, first) = (Tree::new(simd, packed), pass.first(simd));
    for row in 0..pass.shape.rows {
        let scan = RowScan::<S, F, O> { simd, pass, tree, row, fold: PhantomData };
        let (mut number, mut column) = (0, 0);
        if let (Cuts::Every(length), None) = (pass.cuts, pass.initials) {
            while length <= lanes && column + lanes < columns {
                scan.short_sequence(O::start(first), column..column + length);
                column += length;
            }
            if O::IS_CHEAP && length < PACKED_ROW && !pass.exclusive {
                let pass = TileScan { duty: Duty::WHOLE_SEQUENCE, exclusive: false, lag: 0, ..pass };
                let scan =
                    RowScan::<S, F, O> { simd, pass, tree: tree.known_whole(), row, fold: PhantomData };
                while column + length + lanes <= columns {
                    scan.modest_sequence(O::start(first), column..column + length);
                    column += length;
                }
            }
        }
        while column < columns {
            let end = pass.cuts.end(number, column, columns);
            let state = O::start(match pass.initials {
                Some(initials) => SimdBase::splat(simd, *initials.row(row).cast::<F::Lane>().add(number)),
                None => first,
            });
            if end.wrapping_sub(column) <= lanes && column.wrapping_add(lanes) < columns {
                scan.short_sequence(state, column..end);
            } else {
                scan.sequence(state, column..end);
            }
            (number, column) = (number.wrapping_add(1), end);
        }
    }
}

struct RowScan<'a, S: Simd, F: Format, O> {
    simd: S,
    pass: TileScan<'a>,
    tree: Tree<S, VectorOf<F, S>>,
    row: usize,
    fold: PhantomData<O>,
}

impl<S: Simd, F: Format, O: Ordered<S, VectorOf<F, S>>> RowScan<'_, S, F, O> {
    const LANES: usize = VectorOf::<F, S>::LEN;

    /// Elements and their factors. Their prefetches are `late` by so many bytes.
    #[inline(always)]
    unsafe fn load(&self, column: usize, count: usize, late: usize) -> (VectorOf<F, S>, VectorOf<F, S>) {
        let load = {
            #[inline(always)]
            |tile: Tile| {
                let tile = Tile { ahead: tile.ahead.wrapping_sub_unsigned(late), ..tile };
                tile.stream_in::<F, S, _>(self.simd, At::row(self.row, column, count))
            }
        };
        let x = load(self.pass.from);
        (x, if O::HAS_FACTORS { load(self.pass.factors) } else { x })
    }

    /// `before` is the result before the first, and becomes the last.
    #[inline(always)]
    unsafe fn store<const K: usize>(
        &self,
        column: usize,
        count: usize,
        mut results: [VectorOf<F, S>; K],
        before: &mut VectorOf<F, S>,
    ) {
        if self.pass.exclusive {
            unrolled!(vector < K, {
                let own = &mut results[vector % K];
                (*own, *before) = (self.tree.previous(*own, *before), self.tree.last(*own));
            }, 0 1 2 3);
        }
        unrolled!(vector < K, {
            let at = At::row(self.row, column.wrapping_add(vector * Self::LANES), count);
            self.pass.to.stream_out::<F, S, _>(at, results[vector % K]);
        }, 0 1 2 3);
    }

    /// One that fits a vector, with others after it. Those overwrite what is not its own, so it takes no branch by its length.
    #[inline(always)]
    unsafe fn short_sequence(&self, state: State<VectorOf<F, S>>, Range { start, end }: Range<usize>) {
        let (duty, (x, factor)) = (Duty::WHOLE_SEQUENCE, self.load(start, Self::LANES, 0));
        let (_, results) = O::along(state, x, factor, end.wrapping_sub(start), self.tree, duty);
        let mut before = if self.pass.exclusive { O::result(state, duty) } else { x };
        self.store(start, Self::LANES, [results], &mut before);
    }

    /// One of a few vectors, too few to settle, with a vector's worth of others after it.
    #[inline(always)]
    unsafe fn modest_sequence(
        &self,
        mut state: State<VectorOf<F, S>>,
        Range { mut start, end }: Range<usize>,
    ) {
        let mut unused = state[0];
        while start + 4 * Self::LANES <= end && self.four_vectors(&mut state, start, &mut unused) {
            start += 4 * Self::LANES;
        }
        while start < end {
            let (x, factor) = self.load(start, Self::LANES, 0);
            let results;
            (state, results) =
                O::along(state, x, factor, Self::LANES.min(end - start), self.tree, self.pass.duty);
            self.store(start, Self::LANES, [results], &mut unused);
            start += Self::LANES;
        }
    }

    #[inline(always)]
    unsafe fn sequence(&self, mut state: State<VectorOf<F, S>>, Range { start, end }: Range<usize>) {
        let (TileScan { shape, states, duty, .. }, lanes) = (self.pass, Self::LANES);
        if !self.pass.starts {
            unrolled!(field < O::USED, {
                state[field] = SimdBase::splat(self.simd, *states.entry(field, self.row));
            }, 0 1 2 3 4 5);
        }
        let mut before = if self.pass.exclusive { O::result(state, duty) } else { state[0] };
        let mut column = start;
        while const { O::IS_ONE_TREE && Self::LANES >= 4 } && !duty.writes && end - column >= 16 * lanes {
            (state, column) = (self.total_sixteen(state, column), column + 16 * lanes);
            state = self.settled(state, column - start);
        }
        while column < end {
            let stop = end.min(column.wrapping_add(4 * lanes));
            let is_whole = stop.wrapping_sub(column) == 4 * lanes;
            if !(is_whole && self.four_vectors(&mut state, column, &mut before)) {
                while column < stop {
                    // A whole vector costs less, and the next sequence overwrites what is not this one's.
                    let (moved, count) = (lanes.min(shape.columns - column), lanes.min(end - column));
                    let (x, factor) = self.load(column, moved, 0);
                    let results;
                    (state, results) = O::along(state, x, factor, count, self.tree, duty);
                    if duty.writes {
                        self.store(column, moved, [results], &mut before);
                    }
                    column += lanes;
                }
            }
            (state, column) = (self.settled(state, stop.wrapping_sub(start)), stop);
        }
        // A tile that does not end its sequence has whole vectors.
        if !self.pass.ends {
            unrolled!(field < O::USED, { *states.entry(field, self.row) = state[field][0] }, 0 1 2 3 4 5);
        }
    }

    /// The state after so many elements.
    #[inline(always)]
    fn settled(&self, state: State<VectorOf<F, S>>, taken: usize) -> State<VectorOf<F, S>> {
        if taken.is_multiple_of(SCAN_GROUP * Self::LANES) { O::settle(state, self.pass.duty) } else { state }
    }

    #[inline(always)]
    unsafe fn load_four(&self, column: usize) -> [[VectorOf<F, S>; 4]; 2] {
        let [mut x, mut factors] = [[SimdBase::splat(self.simd, Default::default()); 4]; 2];
        let late = column.wrapping_mul(F::SIZE).wrapping_mul(self.pass.lag) / LAG_UNIT;
        unrolled!(vector < 4, {
            (x[vector], factors[vector]) = self.load(column.wrapping_add(vector * Self::LANES), Self::LANES, late);
        }, 0 1 2 3);
        [x, factors]
    }

    /// The state that four trees of four vectors come to. A tree's last result takes only pairs of neighbours, so half
    /// the lanes drop out at each level.
    #[inline(always)]
    unsafe fn total_sixteen(&self, mut state: State<VectorOf<F, S>>, column: usize) -> State<VectorOf<F, S>> {
        let pair_up = {
            #[inline(always)]
            |low: Run<VectorOf<F, S>>, high: Run<VectorOf<F, S>>| {
                let (first, second) = (low[0].deinterleave(high[0]), low[1].deinterleave(high[1]));
                O::combine([first.0, second.0], [first.1, second.1])
            }
        };
        let quarter = {
            #[inline(always)]
            |number: usize| {
                let [x, a] = self.load_four(column.wrapping_add(4 * number * Self::LANES));
                let low = pair_up(O::lift(x[0], a[0]), O::lift(x[1], a[1]));
                pair_up(low, pair_up(O::lift(x[2], a[2]), O::lift(x[3], a[3])))
            }
        };
        let mut totals = pair_up(pair_up(quarter(0), quarter(1)), pair_up(quarter(2), quarter(3)));
        unrolled!(_level < Self::LANES.ilog2().saturating_sub(2), { totals = pair_up(totals, totals) }, 0 1);
        unrolled!(lane < Self::LANES, {
            let total = [SimdBase::splat(self.simd, totals[0][lane]), SimdBase::splat(self.simd, totals[1][lane])];
            state = O::extend(state, total, self.pass.duty);
        }, 0 1 2 3);
        state
    }

    /// Returns whether the fold took them.
    #[inline(always)]
    unsafe fn four_vectors(
        &self,
        state: &mut State<VectorOf<F, S>>,
        column: usize,
        before: &mut VectorOf<F, S>,
    ) -> bool {
        let [x, factors] = self.load_four(column);
        let Some((next, results)) =
            O::along_four(*state, x, factors, self.tree.known_whole(), self.pass.duty)
        else {
            return false;
        };
        if self.pass.duty.writes {
            self.store(column, Self::LANES, results, before);
        }
        *state = next;
        true
    }
}
