//! Scans down the columns of a tile. Each lane takes its elements one by one.

use fearless_simd::prelude::*;

use super::ordered::{Duty, FIELDS, Ordered, State};
use super::tile_scan::TileScan;
use crate::cpu::simd::{At, Format, TileShape, VectorOf, down_columns, each_vector, unrolled};
use crate::cpu::tile::Tile;
use crate::cpu::tuning::{CACHE_LINE, ROW_GROUP, WIDE_SCAN};

#[inline(always)]
pub unsafe fn scan<S: Simd, F: Format, O: Ordered<S, VectorOf<F, S>>>(simd: S, pass: TileScan) {
    // Streamed stores gain only in the order of memory. And in a wide tile, a line that one vector fills half of would
    // leave the cache before the next vector's turn.
    let fills_half =
        size_of::<VectorOf<F, S>>() == CACHE_LINE && VectorOf::<F, S>::LEN * F::SIZE < CACHE_LINE;
    let by_rows = pass.to.streams || fills_half && pass.duty.writes && pass.shape.columns >= WIDE_SCAN;
    let is_simple = !by_rows && pass.duty == Duty::WHOLE_SEQUENCE && !pass.exclusive;
    let (mut number, mut row) = (0, 0);
    while row < pass.shape.rows {
        let end = pass.cuts.end(number, row, pass.shape.rows);
        let below = |tile: Tile, rows| Tile { address: tile.row(rows), ..tile };
        let sequence = TileScan {
            shape: TileShape { rows: end - row, ..pass.shape },
            from: below(pass.from, row),
            factors: below(pass.factors, row),
            to: below(pass.to, row),
            initials: pass.initials.map(|initials| below(initials, number)),
            ..pass
        };
        if is_simple {
            // As constants these take no branch at each step, which would cost a call in cache a fifth of its time.
            let to = Tile { streams: false, ..sequence.to };
            scan_sequence::<S, F, O>(
                simd,
                TileScan { duty: Duty::WHOLE_SEQUENCE, exclusive: false, to, ..sequence },
                false,
            );
        } else {
            scan_sequence::<S, F, O>(simd, sequence, by_rows);
        }
        (number, row) = (number + 1, end);
    }
}

#[inline(always)]
unsafe fn scan_sequence<S: Simd, F: Format, O: Ordered<S, VectorOf<F, S>>>(
    simd: S,
    pass: TileScan,
    by_rows: bool,
) {
    let TileScan { shape, from, factors, to, states, exclusive, duty, .. } = pass;
    let (lanes, first) = (VectorOf::<F, S>::LEN, pass.first(simd));
    let entry = |field, at: At| states.entry::<F::Lane>(field, at.column).cast::<u8>();
    let begin = {
        #[inline(always)]
        |at: At| {
            if pass.starts && at.row == 0 {
                let state = O::start(match pass.initials {
                    Some(initials) => initials.load::<F::Lane, S, _>(simd, at),
                    None => first,
                });
                if duty.totals {
                    unrolled!(field < O::CARRIED, { F::Lane::store(entry(field, at), lanes, state[field]) }, 0 1 2);
                }
                return state;
            }
            let mut state = [first; FIELDS];
            unrolled!(field < O::USED, {
                if if field < O::CARRIED { duty.continues } else { field < O::used(duty) } {
                    state[field] = F::Lane::load(simd, entry(field, at), lanes);
                }
            }, 0 1 2 3 4 5);
            if at.row.is_multiple_of(ROW_GROUP) { O::settle(state, duty) } else { state }
        }
    };
    let step = {
        #[inline(always)]
        |before: State<VectorOf<F, S>>, at: At| {
            let x = from.stream_in::<F, S, _>(simd, at);
            let factor = if O::HAS_FACTORS { factors.stream_in::<F, S, _>(simd, at) } else { x };
            let through = O::extend(before, O::lift(x, factor), duty);
            if duty.writes {
                to.stream_out::<F, S, _>(at, O::result(if exclusive { before } else { through }, duty));
            }
            through
        }
    };
    let end = {
        #[inline(always)]
        |state: State<VectorOf<F, S>>, at: At| {
            unrolled!(field < O::USED, {
                if (O::CARRIED..O::used(duty)).contains(&field) {
                    F::Lane::store(entry(field, at), lanes, state[field]);
                }
            }, 0 1 2 3 4 5);
        }
    };
    if !by_rows {
        return down_columns::<S, VectorOf<F, S>, _>(shape, begin, step, end);
    }
    // The states pass through L1 at every row. The bits are the same.
    for row in 0..shape.rows {
        each_vector(
            shape.columns,
            lanes,
            #[inline(always)]
            |column, count| {
                let at = At::row(row, column, count);
                end(step(begin(at), at), at);
            },
        );
    }
}
