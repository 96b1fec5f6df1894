//! Scans short rows that lie end to end, by doubling steps over the whole run of them.
//!
//! An element takes a step only from within its own row, so its bits do not depend on where that lies in a vector.

use fearless_simd::prelude::*;

use super::tile_scan::{TileScan, shifted};
use crate::cpu::folds::fold::Combine;
use crate::cpu::simd::{At, Format, Lane, VectorOf, each_vector};
use crate::cpu::tuning::SHORT_SCAN_VECTORS;

/// The tiles are packed, and their rows are whole lines of no more than [`SHORT_SCAN_VECTORS`] vectors.
#[inline(always)]
pub unsafe fn scan<F: Format, C: Combine, S: Simd>(simd: S, pass: TileScan) {
    const { assert!(SHORT_SCAN_VECTORS == 4) };
    let (lanes, length) = (VectorOf::<F, S>::LEN, pass.shape.columns);
    let all = |position: usize| F::Lane::from_position(position);
    let identity = VectorOf::<F, S>::splat(simd, *pass.carries.near.cast());
    let (mut positions, advance) = (identity, all(lanes % length));
    let mut numbers = (0..length).cycle().map(all);
    positions.as_mut_slice().fill_with(|| numbers.next().unwrap_or_default());
    // What each step was given for the vector before, and for the last step the one before that.
    let mut earlier = [identity; 8];
    each_vector(
        pass.shape.rows * length,
        lanes,
        #[inline(always)]
        |start, count| {
            let at = At::row(0, start, count);
            let mut x: VectorOf<F, S> = pass.from.stream_in::<F, S, _>(simd, at);
            macro_rules! step {
                ($number:literal, $distance:expr, |$before:ident| $source:expr) => {
                    if $distance < length {
                        let $before = std::mem::replace(&mut earlier[$number], x);
                        x = positions.simd_ge(all($distance)).select(C::combine($source, x), x);
                    }
                };
                ($number:literal within a vector) => {
                    if const { 1 << $number < VectorOf::<F, S>::LEN } {
                        step!($number, 1 << $number, |before| shifted::<S, _, { 1 << $number }>(x, before));
                    }
                };
            }
            step!(0 within a vector);
            step!(1 within a vector);
            step!(2 within a vector);
            step!(3 within a vector);
            step!(4, lanes, |before| before);
            step!(5, 2 * lanes, |before| std::mem::replace(&mut earlier[6], before));
            if pass.exclusive {
                let before = std::mem::replace(&mut earlier[7], x);
                x = positions.simd_ge(all(1)).select(shifted::<S, _, 1>(x, before), identity);
            }
            pass.to.stream_out::<F, S, _>(at, x);
            positions += advance;
            positions = positions.simd_ge(all(length)).select(positions - all(length), positions);
        },
    );
}
