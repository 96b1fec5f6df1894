//! Products of floats, as a mantissa and an exponent. Lanes and stretches multiply elements that a serial product
//! never would, and even f64 could overflow on them where the result does not.

use fearless_simd::prelude::*;

use crate::cpu::simd::math::{self, Reals};
use crate::cpu::simd::{Real, TileShape, sweep};
use crate::cpu::summary::Summary;
use crate::cpu::tile::Tile;

/// `mantissa * 2^exponent`. The mantissa is from 1 to 2 in size, unless it is zero, infinite or NaN.
pub type Scaled<V> = [V; 2];

pub const ONE: [f64; 2] = [1.0, 0.0];

/// The power of two whose last place is 1. With the bias, it leaves a small integer's biased exponent in the low bits.
#[inline(always)]
fn units<S: Simd, V: Reals<S>>(like: V, bias: u32) -> V {
    like.all(math::power_of_two(V::Element::FRACTION_BITS as i32) + f64::from(bias))
}

/// For an `x` that is not subnormal.
#[inline(always)]
pub fn normalised<S: Simd, V: Reals<S>>(x: V, exponent: V) -> Scaled<V> {
    let exponent_mask = x.all(f64::INFINITY).to_bits();
    let mantissa = V::from_bits((x.to_bits() & !exponent_mask) | x.all(1.0).to_bits());
    let biased = (x.to_bits() & exponent_mask) >> V::Element::FRACTION_BITS;
    let shift = V::from_bits(biased | units(x, 0).to_bits()) - units(x, V::Element::EXPONENT_BIAS);
    [x.is_normal().select(mantissa, x), exponent + shift]
}

#[inline(always)]
pub fn split<S: Simd, V: Reals<S>>(x: V) -> Scaled<V> {
    let (tiny, lift) = (x.is_subnormal(), x.all(64.0));
    normalised(tiny.select(x * power_of_two(lift), x), tiny.select(-lift, x.all(0.0)))
}

#[inline(always)]
pub fn multiply<S: Simd, V: Reals<S>>(a: Scaled<V>, b: Scaled<V>) -> Scaled<V> {
    normalised(a[0] * b[0], a[1] + b[1])
}

/// In two steps, since a power of two that reaches past either end of the range is not itself a float.
#[inline(always)]
pub fn join<S: Simd, V: Reals<S>>([mantissa, exponent]: Scaled<V>) -> V {
    let limit = exponent.all(f64::from(2 * (V::Element::EXPONENT_BIAS - 2)));
    let exponent = exponent.clamp(-limit, limit);
    let half = (exponent * exponent.all(0.5)).floor();
    mantissa * power_of_two(half) * power_of_two(exponent - half)
}

#[inline(always)]
fn power_of_two<S: Simd, V: Reals<S>>(exponent: V) -> V {
    V::from_bits(
        (exponent + units(exponent, V::Element::EXPONENT_BIAS)).to_bits() << V::Element::FRACTION_BITS,
    )
}

#[inline(always)]
pub unsafe fn fold<S: Simd>(simd: S, shape: TileShape, tile: Tile, into: Summary) {
    sweep::<S, S::f64s, 0, 2>(
        shape,
        [],
        into.fields(),
        (simd, ONE),
        #[inline(always)]
        |product, at, []| multiply(product, split(tile.stream_in::<f64, S, _>(simd, at))),
        #[inline(always)]
        |a, b| multiply(a, b),
    );
}

#[inline(always)]
pub unsafe fn merge<S: Simd>(simd: S, into: Summary, later: Summary) {
    into.update::<S, S::f64s, 2>(
        simd,
        later,
        #[inline(always)]
        |a, b| multiply(a, b),
    );
}

/// Leaves each product in the first field.
#[inline(always)]
pub unsafe fn finish<S: Simd>(simd: S, summary: Summary) {
    summary.update::<S, S::f64s, 2>(
        simd,
        summary,
        #[inline(always)]
        |product, _| [join(product); 2],
    );
}
