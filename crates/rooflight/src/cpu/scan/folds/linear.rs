//! The recurrence `h = a * h + b`. A run takes a state h to `gain * h + value`.
//!
//! A gain must not leave the range where the state does not. That of a stretch keeps its exponent apart. Along a row, a
//! gain that could leave it is made NaN, and what it would have skipped over is taken step by step.

use std::mem::transmute_copy;

use fearless_simd::f64x2;
use fearless_simd::prelude::*;

use crate::cpu::folds::product::{ONE, Scaled, join, multiply, normalised, split};
use crate::cpu::scan::ordered::{Duty, Fields, Ordered, Run, State};
use crate::cpu::scan::tree::Tree;
use crate::cpu::simd::math::{Reals, power_of_two};
use crate::cpu::simd::{Real, inside};

pub struct Linear;

/// The state at the start of the stretch, and now.
const ENTRY: usize = 0;
const NOW: usize = 1;
/// The run of the whole stretch. Its mantissa is any normal number, unless the gain is zero or not finite.
const VALUE: usize = 2;
const MANTISSA: usize = 3;
const EXPONENT: usize = 4;

/// The gain of four steps is within this power of two of 1. One fits in an f32, and eight in an f64.
const FOUR_STEPS: i32 = 126;

/// The gain of the stretch, times `x`.
#[inline(always)]
fn gained<S: Simd, V: Reals<S>>(state: State<V>, x: V) -> Scaled<V> {
    multiply(normalised(state[MANTISSA], state[EXPONENT]), split(x))
}

/// Extends the run of the stretch by one whose gain is zero, NaN or well within the range. All lanes are alike.
#[inline(always)]
fn total<S: Simd, V: Reals<S>, const K: usize>(mut state: State<V>, runs: [[f64; 2]; K]) -> State<V> {
    let all = {
        #[inline(always)]
        |value: f64| f64x2::splat(state[0].token(), value)
    };
    let mut value = all(state[VALUE][0].to_f64());
    let mut scaled = [all(state[MANTISSA][0].to_f64()), all(state[EXPONENT][0].to_f64())];
    for [own, gain] in runs {
        (value, scaled) = (value.mul_add(gain, own), normalised(scaled[0] * gain, scaled[1]));
    }
    let like = state[0];
    (state[VALUE], state[MANTISSA], state[EXPONENT]) =
        (like.all(value[0]), like.all(scaled[0][0]), like.all(scaled[1][0]));
    state
}

/// Scans runs in f64, whose gains are zero or within [`FOUR_STEPS`]. Gives the next state, and the results.
#[inline(always)]
fn scan_widely<S: Simd, V: Reals<S>, const K: usize>(
    mut state: State<V>,
    runs: [Run<S::f64s>; K],
    tree: Tree<S, S::f64s>,
    duty: Duty,
) -> (State<V>, [S::f64s; K]) {
    let runs = tree.scan(
        runs,
        #[inline(always)]
        |earlier, later| Linear::combine(earlier, later),
    );
    let mut now = runs[0][0].all(state[NOW][0].to_f64());
    let (mut results, mut lasts) = ([now; K], [[0.0; 2]; K]);
    for (half, [values, gains]) in runs.into_iter().enumerate() {
        results[half] = gains.mul_add(now, values);
        (now, lasts[half]) = (tree.last(results[half]), [values[S::f64s::LEN - 1], gains[S::f64s::LEN - 1]]);
    }
    state[NOW] = state[NOW].all(now[0]);
    (if duty.totals { total(state, lasts) } else { state }, results)
}

/// Deals the elements of four vectors to four others in turn, so that a lane holds four neighbours.
#[inline(always)]
fn deal<S: Simd, V: SimdBase<S>>([a, b, c, d]: [V; 4]) -> [V; 4] {
    let (low, high) = (a.deinterleave(b), c.deinterleave(d));
    let (even, odd) = (low.0.deinterleave(high.0), low.1.deinterleave(high.1));
    [even.0, odd.0, even.1, odd.1]
}

/// Undoes [`deal`].
#[inline(always)]
fn collect<S: Simd, V: SimdBase<S>>([a, b, c, d]: [V; 4]) -> [V; 4] {
    let (even, odd) = (a.interleave(c), b.interleave(d));
    let (low, high) = (even.0.interleave(odd.0), even.1.interleave(odd.1));
    [low.0, low.1, high.0, high.1]
}

impl Fields for Linear {
    const CARRIED: usize = NOW;
    const USED: usize = EXPONENT + 1;
    const HAS_FACTORS: bool = true;
    const IS_ONE_TREE: bool = false;

    #[inline(always)]
    fn used(duty: Duty) -> usize {
        if duty.totals { Self::USED } else { NOW + 1 }
    }
}

impl<S: Simd, V: Reals<S>> Ordered<S, V> for Linear {
    #[inline(always)]
    fn start(first: V) -> State<V> {
        [first, first, first.all(0.0), first.all(ONE[0]), first.all(ONE[1]), first]
    }

    #[inline(always)]
    fn combine([value, gain]: Run<V>, [later_value, later_gain]: Run<V>) -> Run<V> {
        [later_gain.mul_add(value, later_value), later_gain * gain]
    }

    /// By one element.
    #[inline(always)]
    fn extend(mut state: State<V>, [b, a]: Run<V>, duty: Duty) -> State<V> {
        state[NOW] = a.mul_add(state[NOW], b);
        if !duty.totals {
            return state;
        }
        let (mut mantissa, zero) = (state[MANTISSA] * a, a.all(0.0));
        if !mantissa.is_normal().all_true() {
            let fits = mantissa.is_normal() | a.simd_eq(zero) | state[MANTISSA].simd_eq(zero);
            if !fits.all_true() {
                let scaled = gained(state, a);
                (mantissa, state[EXPONENT]) =
                    (fits.select(mantissa, scaled[0]), fits.select(state[EXPONENT], scaled[1]));
            }
        }
        (state[VALUE], state[MANTISSA]) = (a.mul_add(state[VALUE], b), mantissa);
        state
    }

    #[inline(always)]
    fn result(state: State<V>, _: Duty) -> V {
        state[NOW]
    }

    #[inline(always)]
    fn settle(mut state: State<V>, duty: Duty) -> State<V> {
        if duty.totals {
            [state[MANTISSA], state[EXPONENT]] = normalised(state[MANTISSA], state[EXPONENT]);
        }
        state
    }

    #[inline(always)]
    fn carry_on(state: State<V>) -> State<V> {
        Self::start(
            Self::needs_results(state).select(state[NOW], join(gained(state, state[ENTRY])) + state[VALUE]),
        )
    }

    /// A gain that is not finite leaves the value so too.
    #[inline(always)]
    fn needs_results(state: State<V>) -> V::Mask {
        !state[VALUE].is_finite()
    }

    #[inline(always)]
    fn along(mut state: State<V>, b: V, a: V, count: usize, tree: Tree<S, V>, duty: Duty) -> (State<V>, V) {
        let reach = (V::Element::EXPONENT_BIAS as i32 - 2) / V::LEN as i32;
        let size = a.simd_eq(a.all(0.0)).select(a.all(1.0), a.abs());
        let is_tame = size.simd_ge(a.all(power_of_two(-reach))) & size.simd_le(a.all(power_of_two(reach)));
        let [[values, gains]] = tree.scan(
            [[b, is_tame.select(a, a.all(f64::NAN))]],
            #[inline(always)]
            |earlier, later| Self::combine(earlier, later),
        );
        let mut results = gains.mul_add(state[NOW], values);
        if !(is_tame | !inside::<S, V>(a.token(), count)).all_true() {
            let mut stepped = b;
            for _ in 0..count {
                stepped = a.mul_add(tree.previous(stepped, state[NOW]), b);
            }
            results = gains.is_nan().select(stepped, results);
        }
        state[NOW] = tree.last(results);
        let last = [values[V::LEN - 1].to_f64(), gains[V::LEN - 1].to_f64()];
        (if duty.totals { total(state, [last]) } else { state }, results)
    }

    /// Each lane takes four steps in turn, and only their runs go through a tree.
    #[inline(always)]
    fn along_four(
        state: State<V>,
        b: [V; 4],
        a: [V; 4],
        tree: Tree<S, V>,
        duty: Duty,
    ) -> Option<(State<V>, [V; 4])> {
        let (a, b, zero) = (deal(a), deal(b), a[0].all(0.0));
        let two = Self::combine([b[0], a[0]], [b[1], a[1]]);
        let three = Self::combine(two, [b[2], a[2]]);
        let [values, gains] = Self::combine(three, [b[3], a[3]]);
        let is_large_enough =
            two[1].abs().min(three[1].abs()).min(gains.abs()).simd_ge(zero.all(power_of_two(-FOUR_STEPS)));
        let is_small_enough = gains.abs().simd_le(zero.all(power_of_two(FOUR_STEPS)));
        if !(is_large_enough & is_small_enough).all_true() {
            let forgets = a[0].simd_eq(zero) | a[1].simd_eq(zero) | a[2].simd_eq(zero) | a[3].simd_eq(zero);
            if !((is_large_enough | forgets) & is_small_enough).all_true() {
                return None;
            }
        }
        // SAFETY: a vector of f32 or f64 that fills a register is the instruction set's own.
        let (next, fourth): (_, V) = unsafe {
            if V::SINGLE {
                let [values, gains]: [S::f32s; 2] = transmute_copy(&[values, gains]);
                let (values, gains) = (values.widen(), gains.widen());
                let (next, [low, high]) =
                    scan_widely(state, [[values.0, gains.0], [values.1, gains.1]], tree.of_doubles(), duty);
                (next, transmute_copy::<S::f32s, V>(&low.narrow(high)))
            } else {
                let (next, [results]) =
                    scan_widely(state, [transmute_copy(&[values, gains])], tree.of_doubles(), duty);
                (next, transmute_copy(&results))
            }
        };
        if !duty.writes {
            return Some((next, b));
        }
        let first = a[0].mul_add(tree.previous(fourth, state[NOW]), b[0]);
        let second = a[1].mul_add(first, b[1]);
        Some((next, collect([first, second, a[2].mul_add(second, b[2]), fourth])))
    }
}
