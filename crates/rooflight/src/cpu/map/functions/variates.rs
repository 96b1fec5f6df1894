//! Gamma and Poisson draws. The GPUs take the same steps, and this file says why.

use std::f64::consts::TAU;

use arrayvec::ArrayVec;
use fearless_simd::prelude::*;

use super::exponentials::log1p;
use super::normal::ndtri;
use crate::DType;
use crate::cpu::map::strip::{Strip, StripKernel, with_real};
use crate::cpu::simd::math::{Reals, exp_falling, exp_parts, log, power_of_two};
use crate::cpu::simd::{Isa, Real, vectorize, vectorize_widely, with_format};
use crate::plan::{MOST_ATTEMPTS, Variate, philox};

/// What an attempt gives in place of a draw.
const REJECTED: f64 = -1.0;
/// The elements whose rejected attempts are gathered, and made again as whole vectors.
const BATCH: usize = 256;

/// Below this size, what cancels in a formula comes from a series.
const NEAR: f64 = 1.0 / 16.0;
/// `(ln(1 + y) - y + y^2 / 2 - y^3 / 3) / y^4`.
const LOG_REST: [f64; 10] = {
    let (mut series, mut term) = ([0.0; 10], 0);
    while term < series.len() {
        series[term] = [-1.0, 1.0][term % 2] / (term + 4) as f64;
        term += 1;
    }
    series
};
/// k times what Stirling's formula lacks of `ln(k!)`, in `1 / k^2`.
const STIRLING: [f64; 5] = [1.0 / 12.0, -1.0 / 360.0, 1.0 / 1260.0, -1.0 / 1680.0, 1.0 / 1188.0];
/// The rate from which a count is drawn by rejection. No lower one gets to `MOST_COUNTED` at a chance that f64 resolves.
const HIGH_RATE: f64 = 32.0;
const MOST_COUNTED: u8 = 128;

pub unsafe fn kernel(variate: Variate, dtype: DType) -> StripKernel {
    macro_rules! attempting {
        ($attempt:ident) => {
            with_real!(dtype, |isa, &strip| until_accepted::<T>(isa, strip, |isa, &strip| {
                vectorize_widely!(isa, T, |zeros| attempt_each(
                    zeros,
                    strip,
                    #[inline(always)]
                    |parameter, u, v| $attempt(parameter, u, v)
                ))
            }))
        };
    }
    match variate {
        Variate::Gamma => attempting!(gamma),
        Variate::Poisson => attempting!(poisson),
    }
}

#[inline(always)]
unsafe fn attempt_each<T: Real, S: Simd, V: SimdBase<S, Element = T>>(
    zeros: V,
    Strip { to, a, b, c, count, .. }: Strip,
    attempt: impl Fn(V, V, V) -> V,
) {
    // One body serves the last vector too, since it is a long one.
    for start in (0..count).step_by(V::LEN) {
        let (at, count, simd) = (start * T::SIZE, V::LEN.min(count - start), zeros.token());
        let (u, v) = (T::load(simd, b.add(at), count), T::load(simd, c.add(at), count));
        T::store(to.add(at), count, attempt(T::load(simd, a.add(at), count), u, v));
    }
}

unsafe fn until_accepted<T: Real>(isa: Isa, strip: Strip, attempt: StripKernel) {
    attempt(isa, &strip);
    let (to, [parameters, u, v]) =
        (strip.to.cast::<T>(), [strip.a, strip.b, strip.c].map(<*const u8>::cast::<T>));
    let is_rejected = |place: usize| (*to.add(place)).to_f64() == REJECTED;
    for start in (0..strip.count).step_by(BATCH) {
        let (mut places, mut count) = ([0; BATCH], 0);
        for place in 0..BATCH.min(strip.count - start) {
            places[count] = place as u8;
            count += usize::from(is_rejected(start + place));
        }
        let places = places[..count].iter().map(|&place| start + usize::from(place));
        let mut waiting: ArrayVec<_, BATCH> =
            places.map(|place| (place, [*u.add(place), *v.add(place)])).collect();
        for _ in 1..MOST_ATTEMPTS {
            if waiting.is_empty() {
                break;
            }
            let [mut a, mut b, mut c, mut drawn] = [const { ArrayVec::<T, BATCH>::new_const() }; 4];
            for (place, pair) in &mut waiting {
                *pair = next_uniforms(*pair);
                a.push(*parameters.add(*place));
                b.push(pair[0]);
                c.push(pair[1]);
            }
            let [a, b, c] = [&a, &b, &c].map(|operand| operand.as_ptr().cast());
            attempt(
                isa,
                &Strip { to: drawn.as_mut_ptr().cast(), a, b, c, count: waiting.len(), exponent: 0 },
            );
            drawn.set_len(waiting.len());
            waiting.iter().zip(&drawn).for_each(|(&(place, _), &value)| *to.add(place) = value);
            waiting.retain(|&mut (place, _)| is_rejected(place));
        }
        waiting
            .iter()
            .for_each(|&(place, _)| *to.add(place) = T::of((*parameters.add(place)).to_f64().floor()));
    }
}

fn next_uniforms<T: Real>(pair: [T; 2]) -> [T; 2] {
    let is_single = T::SIZE == 4;
    let [u, v] =
        pair.map(T::to_f64).map(|x| if is_single { (x as f32).to_bits().into() } else { x.to_bits() });
    let [a, b, c, d] = philox(0, v, u).map(u64::from);
    let digits = T::FRACTION_BITS + 1;
    let tops = if is_single { [a << 32, b << 32] } else { [b << 32 | a, d << 32 | c] };
    tops.map(|top| T::of((top >> (64 - digits) | 1) as i64 as f64 * power_of_two(-(digits as i32))))
}

/// `ln(1 + y) - y + y^2 / 2 - y^3 / 3`. Both tests of acceptance cancel those terms, and a large parameter would magnify
/// their roundings.
#[inline(always)]
fn log_rest<S: Simd, V: Reals<S>>(y: V) -> V {
    let series = y * y * (y * y) * y.polynomial(&LOG_REST[..if V::SINGLE { 5 } else { 10 }]);
    y.abs().simd_lt(y.all(NEAR)).select(series, log1p(y) - y * y.polynomial(&[1.0, -0.5, 1.0 / 3.0]))
}

/// Marsaglia and Tsang's. Below 1, it is a draw for `alpha + 1` times a uniform to the power `1 / alpha`. Once v is
/// accepted, its share of the bound is such a uniform.
#[inline(always)]
fn gamma<S: Simd, V: Reals<S>>(alpha: V, u: V, v: V) -> V {
    let (zero, one) = (u.all(0.0), u.all(1.0));
    let is_small = alpha.simd_lt(one);
    let d = alpha + is_small.select(u.all(2.0 / 3.0), u.all(-1.0 / 3.0));
    let y = ndtri(u) / (u.all(3.0) * d.sqrt());
    let margin = log(v) - d * (u.all(3.0) * log_rest(y));
    let near = (d * y).mul_add(y.polynomial(&[3.0, 3.0, 1.0]), d);
    let mut drawn = y.abs().simd_lt(u.all(NEAR)).select(near, d * (one + y) * (one + y) * (one + y));
    if is_small.any_true() {
        drawn = is_small.select(drawn * exp_falling(margin / alpha), drawn);
    }
    let drawn = (y.simd_gt(-one) & margin.simd_lt(zero)).select(drawn, u.all(REJECTED));
    (alpha.simd_gt(zero) & alpha.is_finite()).select(drawn, u.all(f64::NAN))
}

#[inline(always)]
fn poisson<S: Simd, V: Reals<S>>(rate: V, u: V, v: V) -> V {
    let is_valid = rate.simd_ge(u.all(0.0)) & rate.is_finite();
    let (is_high, mut count) = (rate.simd_ge(u.all(HIGH_RATE)), u.all(0.0));
    if !is_high.all_true() {
        // v places it between the neighbours of u, which keeps a rare event at its rate.
        let chance = (v - u.all(0.5)).mul_add(u.all(power_of_two(-(V::Element::FRACTION_BITS as i32))), u);
        count = count_at_chance(rate.zero_where(is_high | !is_valid), chance);
    }
    if is_high.any_true() {
        count = is_high.select(count_under_hat(rate, u, v), count);
    }
    is_valid.select(count, u.all(f64::NAN))
}

/// The least count that is passed with no more than this chance.
#[inline(always)]
fn count_at_chance<S: Simd, V: Reals<S>>(rate: V, chance: V) -> V {
    let (power, rest) = exp_parts(-rate, rate.all(0.0));
    let (mut mass, mut tail) = (rest.mul_add(power, power), rest.mul_add(-power, rate.all(1.0) - power));
    let (far, mut count) = (tail * rate.all(power_of_two(-10)), rate.all(0.0));
    // The lanes that pad a vector have a chance below 0.
    let mut goes_on = chance.abs().simd_lt(tail);
    for k in (1..=MOST_COUNTED).map(f64::from) {
        if !goes_on.any_true() {
            break;
        }
        count = goes_on.select(rate.all(k), count);
        // A lane that has ended must not go on to subnormals.
        mass = (mass * rate / rate.all(k)).zero_where(!goes_on);
        tail -= mass;
        // Differences have lost too many digits by here, so the tail is summed.
        let is_far = goes_on & chance.simd_lt(far) & tail.simd_lt(far);
        if is_far.any_true() {
            let mut ratio = rate.all(0.0);
            for later in (1..=if V::SINGLE { 24 } else { 48 }).rev() {
                let factor = rate * rate.all(1.0 / (k + f64::from(later)));
                ratio = ratio.mul_add(factor, factor);
            }
            tail = is_far.select(mass * ratio, tail);
        }
        goes_on &= chance.simd_lt(tail);
    }
    count
}

/// Hörmann's transformed rejection. His hat dips 0.4% below some masses, so this one is 1% higher.
#[inline(always)]
fn count_under_hat<S: Simd, V: Reals<S>>(rate: V, u: V, v: V) -> V {
    let b = rate.sqrt().polynomial(&[0.931, 2.53]);
    let a = b.polynomial(&[-0.059, 0.02483]);
    let height = (b - u.all(3.4)).recip().scaled_polynomial(&[1.1239, 1.1328], 1.01 * TAU.sqrt());
    let centred = u - u.all(0.5);
    let inverse = (u.all(0.5) - centred.abs()).recip();
    // Counted from the rate's whole part, a count keeps its last digit.
    let (whole, fraction) = (rate.floor(), rate - rate.floor());
    let beyond = (a + a).mul_add(inverse, b).mul_add(centred, fraction + u.all(0.43)).floor();
    let (count, gap) = (whole + beyond, beyond - fraction);
    let (y, small) = (gap / rate, count.recip());
    let deviance = count.mul_add(log_rest(y), gap * y * y.polynomial(&[0.5, -1.0 / 6.0, 1.0 / 3.0]));
    let surprise = small.mul_add((small * small).polynomial(&STIRLING), deviance);
    let level = log(v * height * count.sqrt() / (a * inverse).mul_add(inverse, b));
    // The counts outside these bounds have a chance below 2e-14 together, and roundings could let them in.
    let is_near = y.simd_gt(u.all(-0.99)) & y.simd_lt(u.all(4.0));
    (is_near & level.simd_le(-surprise)).select(count, u.all(REJECTED))
}
