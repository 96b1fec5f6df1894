//! Scans along the rows of a tile. Vectors are counted from the start of each sequence.

use fearless_simd::prelude::*;

use super::ordered::{Ordered, State};
use super::tile_scan::{Cuts, TileScan};
use super::tree::{Tree, last};
use crate::cpu::simd::{At, Format, VectorOf, unrolled};
use crate::cpu::tuning::SCAN_GROUP;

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
    let TileScan { from, factors, to, states, exclusive, duty, .. } = pass;
    // It moves `moved` elements, of which `count` are the sequence's.
    let step = {
        #[inline(always)]
        |state: State<VectorOf<F, S>>, before: &mut VectorOf<F, S>, moved: At, count: usize| {
            let x = from.stream_in::<F, S, _>(simd, moved);
            let factor = if O::HAS_FACTORS { factors.stream_in::<F, S, _>(simd, moved) } else { x };
            let (state, mut results) = O::along(state, [x, factor], count, tree, duty);
            if duty.writes {
                if exclusive {
                    (results, *before) = (tree.previous(results, *before), last(results));
                }
                to.stream_out::<F, S, _>(moved, results);
            }
            state
        }
    };
    for row in 0..pass.shape.rows {
        let (mut number, mut column) = (0, 0);
        while column < columns {
            let end = pass.cuts.end(number, column, columns);
            let mut state = O::start(match pass.initials {
                Some(initials) => SimdBase::splat(simd, *initials.row(row).cast::<F::Lane>().add(number)),
                None => first,
            });
            if !pass.starts {
                unrolled!(field < O::USED, { state[field] = SimdBase::splat(simd, *states.entry(field, row)) }, 0 1 2 3 4 5);
            }
            let (mut before, mut steps) = (if exclusive { O::result(state, duty) } else { first }, 0usize);
            while end.wrapping_sub(column) >= lanes {
                state = step(state, &mut before, At::row(row, column, lanes), lanes);
                (column, steps) = (column.wrapping_add(lanes), steps.wrapping_add(1));
                if steps % SCAN_GROUP == 0 {
                    state = O::settle(state);
                }
            }
            if column < end {
                // A whole vector costs less, and the next sequence overwrites what is not this one's.
                let moved = At::row(row, column, lanes.min(columns - column));
                step(state, &mut before, moved, end - column);
            }
            // A tile that does not end its sequence has whole vectors.
            if !pass.ends {
                unrolled!(field < O::USED, { *states.entry(field, row) = state[field][0] }, 0 1 2 3 4 5);
            }
            (number, column) = (number.wrapping_add(1), end);
        }
    }
}
