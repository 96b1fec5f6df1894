//! Running products of floats in one tile. A line's near carry is its mantissa, and the far one its exponent.

use fearless_simd::prelude::*;

use super::tile_scan::{TileScan, shifted};
use crate::cpu::folds::product::{ONE, Scaled, join, multiply, split};
use crate::cpu::simd::{At, Format, each_vector};
use crate::plan::Walk;

#[inline(always)]
pub unsafe fn scan<S: Simd>(simd: S, pass: TileScan) {
    let TileScan { shape, from, to, carries, exclusive, .. } = pass;
    let (lanes, carries) = (S::f64s::LEN, [carries.near.cast::<f64>(), carries.far.cast()]);
    for row in 0..shape.rows {
        each_vector(
            shape.columns,
            lanes,
            #[inline(always)]
            |column, count| {
                let at = At { walk: shape.walk, row, column, count };
                let own = split(simd, from.stream_in::<f64, S, _>(simd, at));
                let (before, through);
                if shape.walk == Walk::Rows {
                    let [mantissa, exponent] = [carries[0].add(row), carries[1].add(row)];
                    let carry = splat(simd, [*mantissa, *exponent]);
                    through = multiply::<S>(carry, scan_lanes(simd, own));
                    before = moved::<S, 1>(through, carry);
                    (*mantissa, *exponent) = (through[0][count - 1], through[1][count - 1]);
                } else {
                    let [mantissa, exponent] = [carries[0].add(column).cast(), carries[1].add(column).cast()];
                    before = [f64::load(simd, mantissa, count), f64::load(simd, exponent, count)];
                    through = multiply::<S>(before, own);
                    f64::store(mantissa, count, through[0]);
                    f64::store(exponent, count, through[1]);
                }
                to.stream_out::<f64, S, _>(at, join::<S>(if exclusive { before } else { through }));
            },
        );
    }
}

#[inline(always)]
fn splat<S: Simd>(simd: S, [mantissa, exponent]: [f64; 2]) -> Scaled<S> {
    [S::f64s::splat(simd, mantissa), S::f64s::splat(simd, exponent)]
}

#[inline(always)]
fn moved<S: Simd, const BY: usize>(x: Scaled<S>, padding: Scaled<S>) -> Scaled<S> {
    [shifted::<S, _, BY>(x[0], padding[0]), shifted::<S, _, BY>(x[1], padding[1])]
}

#[inline(always)]
fn scan_lanes<S: Simd>(simd: S, mut x: Scaled<S>) -> Scaled<S> {
    let one = splat(simd, ONE);
    x = multiply::<S>(moved::<S, 1>(x, one), x);
    if const { S::f64s::LEN > 2 } {
        x = multiply::<S>(moved::<S, 2>(x, one), x);
    }
    if const { S::f64s::LEN > 4 } {
        x = multiply::<S>(moved::<S, 4>(x, one), x);
    }
    x
}
