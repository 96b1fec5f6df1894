//! Products of floats, as a mantissa and an exponent. Lanes and stretches multiply elements that a serial product
//! never would, and even f64 could overflow on them where the result does not.

use fearless_simd::prelude::*;

use crate::cpu::simd::{TileShape, sweep};
use crate::cpu::summary::Summary;
use crate::cpu::tile::Tile;

/// `mantissa * 2^exponent`. The mantissa is from 1 to 2 in size, unless it is zero, infinite or NaN.
pub type Scaled<S> = [<S as Simd>::f64s; 2];

pub const ONE: [f64; 2] = [1.0, 0.0];

const FRACTION_BITS: u32 = 52;
const EXPONENT_MASK: u64 = f64::INFINITY.to_bits();
/// Adding it to a small integer leaves the biased exponent of that power of two in the low bits.
const TO_BIASED: f64 = (1u64 << FRACTION_BITS) as f64 + 1023.0;

/// For an `x` that is not subnormal.
#[inline(always)]
fn normalised<S: Simd>(x: S::f64s, exponent: S::f64s) -> Scaled<S> {
    let mantissa = S::f64s::from_bits((x.to_bits() & !EXPONENT_MASK) | 1f64.to_bits());
    let biased = (x.to_bits() & EXPONENT_MASK) >> FRACTION_BITS;
    let shift = S::f64s::from_bits(biased | (TO_BIASED - 1023.0).to_bits()) - TO_BIASED;
    [x.is_normal().select(mantissa, x), exponent + shift]
}

#[inline(always)]
pub fn split<S: Simd>(simd: S, x: S::f64s) -> Scaled<S> {
    let (tiny, lift) = (x.is_subnormal(), S::f64s::splat(simd, 64.0));
    normalised::<S>(
        tiny.select(x * power_of_two::<S>(lift), x),
        tiny.select(-lift, S::f64s::splat(simd, 0.0)),
    )
}

#[inline(always)]
pub fn multiply<S: Simd>(a: Scaled<S>, b: Scaled<S>) -> Scaled<S> {
    normalised::<S>(a[0] * b[0], a[1] + b[1])
}

/// In two steps, since a power of two that reaches past either end of the range is not itself an f64.
#[inline(always)]
pub fn join<S: Simd>([mantissa, exponent]: Scaled<S>) -> S::f64s {
    let exponent = exponent.clamp(-2000.0, 2000.0);
    let half = (exponent * 0.5).floor();
    mantissa * power_of_two::<S>(half) * power_of_two::<S>(exponent - half)
}

#[inline(always)]
fn power_of_two<S: Simd>(exponent: S::f64s) -> S::f64s {
    S::f64s::from_bits((exponent + TO_BIASED).to_bits() << FRACTION_BITS)
}

#[inline(always)]
pub unsafe fn fold<S: Simd>(simd: S, shape: TileShape, tile: Tile, into: Summary) {
    sweep::<S, S::f64s, 0, 2>(
        shape,
        [],
        into.fields(),
        (simd, ONE),
        #[inline(always)]
        |product, at, []| multiply::<S>(product, split(simd, tile.stream_in::<f64, S, _>(simd, at))),
        #[inline(always)]
        |a, b| multiply::<S>(a, b),
    );
}

#[inline(always)]
pub unsafe fn merge<S: Simd>(simd: S, into: Summary, later: Summary) {
    into.update::<S, S::f64s, 2>(
        simd,
        later,
        #[inline(always)]
        |a, b| multiply::<S>(a, b),
    );
}

/// Leaves each product in the first field.
#[inline(always)]
pub unsafe fn finish<S: Simd>(simd: S, summary: Summary) {
    summary.update::<S, S::f64s, 2>(
        simd,
        summary,
        #[inline(always)]
        |product, _| [join::<S>(product); 2],
    );
}
