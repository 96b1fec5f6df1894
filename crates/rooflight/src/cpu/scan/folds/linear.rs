//! The recurrence `h = a * h + b`. A run takes a state h to `gain * h + value`.
//!
//! A gain must not leave the range where the state does not. That of a stretch keeps its exponent apart. Along a row, a
//! gain that could leave it is made NaN, and what it would have skipped over is taken step by step.
//!
//! Under a constant factor every gain is rounded the same way, and those errors add up as a state decays. So a gain that
//! carries a state far is wider than the state: an f64 along rows of f32, and elsewhere a product with what it lost.

use std::mem::transmute_copy;

use fearless_simd::f64x2;
use fearless_simd::prelude::*;

use crate::cpu::folds::product::{ONE, Scaled, join, normalised, split};
use crate::cpu::scan::lanes::{collect, deal};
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
/// What rounding has taken from the mantissa.
const LOST: usize = 5;

/// The gain of four steps is within this power of two of 1. One fits in an f32, and eight in an f64.
const FOUR_STEPS: i32 = 126;

/// With a mantissa from 1 to 2.
#[inline(always)]
fn tidied<S: Simd, V: Reals<S>>(mut state: State<V>) -> State<V> {
    let (before, [mantissa, exponent]) = (state[MANTISSA], normalised(state[MANTISSA], state[EXPONENT]));
    (state[MANTISSA], state[EXPONENT]) = (mantissa, exponent);
    state[LOST] = (state[LOST] / before * mantissa).zero_where(!before.is_normal());
    state
}

/// The gain of the stretch, times `x`.
#[inline(always)]
fn gained<S: Simd, V: Reals<S>>(state: State<V>, x: V) -> Scaled<V> {
    let (state, [mantissa, exponent]) = (tidied(state), split(x));
    let lost = (state[LOST] * mantissa).zero_where(!mantissa.is_finite());
    normalised(state[MANTISSA].mul_add_precise(mantissa, lost), state[EXPONENT] + exponent)
}

/// What rounding has taken from `gain * a`, where it had taken `lost` from the gain.
#[inline(always)]
fn lost_after<S: Simd, V: Reals<S>>(gain: V, lost: V, a: V) -> V {
    lost.mul_add(a, gain.mul_sub_precise(a, gain * a))
}

/// A value, a gain, and what that has lost. Only states of f64 need the last.
type WideRun<W> = [W; 3];

/// Takes `x` through a run, for a state of `V`.
#[inline(always)]
fn through<S: Simd, V: Reals<S>, W: Reals<S>>([value, gain, lost]: WideRun<W>, x: W) -> W {
    if V::SINGLE {
        gain.mul_add(x, value)
    } else {
        gain.mul_add_precise(x, lost.mul_add(x.zero_where(!x.is_finite()), value))
    }
}

/// Extends the run of the stretch by some whose gains are zero, NaN or well within the range. All lanes are alike.
#[inline(always)]
fn total<S: Simd, V: Reals<S>, const K: usize>(mut state: State<V>, runs: [WideRun<f64>; K]) -> State<V> {
    let like = state[0];
    let all = {
        #[inline(always)]
        |value: f64| f64x2::splat(like.token(), value)
    };
    let mut value = all(state[VALUE][0].to_f64());
    let mut scaled = [all(state[MANTISSA][0].to_f64()), all(state[EXPONENT][0].to_f64())];
    for [own, gain, lost] in runs {
        value = through::<S, V, _>([all(own), all(gain), all(lost)], value);
        scaled = normalised(through::<S, V, _>([all(-0.0), all(gain), all(lost)], scaled[0]), scaled[1]);
    }
    (state[VALUE], state[MANTISSA], state[EXPONENT]) =
        (like.all(value[0]), like.all(scaled[0][0]), like.all(scaled[1][0]));
    state
}

/// Scans runs in f64, whose gains are zero or within [`FOUR_STEPS`]. Gives the next state, and the results.
#[inline(always)]
fn scan_widely<S: Simd, V: Reals<S>, const K: usize>(
    mut state: State<V>,
    runs: [WideRun<S::f64s>; K],
    tree: Tree<S, S::f64s>,
    duty: Duty,
) -> (State<V>, [S::f64s; K]) {
    let runs = tree.scan(
        runs,
        #[inline(always)]
        |[value, gain, lost], [later_value, later_gain, later_lost]| {
            let [value, product] = Linear::combine([value, gain], [later_value, later_gain]);
            [
                value,
                product,
                if V::SINGLE { lost } else { later_lost.mul_add(gain, lost_after(gain, lost, later_gain)) },
            ]
        },
    );
    let (mut now, last) = (runs[0][0].all(state[NOW][0].to_f64()), S::f64s::LEN - 1);
    let (mut results, mut lasts) = ([now; K], [[0.0; 3]; K]);
    for (half, run) in runs.into_iter().enumerate() {
        results[half] = through::<S, V, _>(run, now);
        (now, lasts[half]) = (tree.last(results[half]), [run[0][last], run[1][last], run[2][last]]);
    }
    state[NOW] = state[NOW].all(now[0]);
    (if duty.totals { total(state, lasts) } else { state }, results)
}

impl Fields for Linear {
    const CARRIED: usize = NOW;
    const USED: usize = LOST + 1;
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
        [first, first, first.all(0.0), first.all(ONE[0]), first.all(ONE[1]), first.all(0.0)]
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
        let mut lost = lost_after(state[MANTISSA], state[LOST], a);
        if !mantissa.is_normal().all_true() {
            let fits = mantissa.is_normal() | a.simd_eq(zero) | state[MANTISSA].simd_eq(zero);
            if !fits.all_true() {
                let scaled = gained(state, a);
                lost = lost.zero_where(!fits);
                (mantissa, state[EXPONENT]) =
                    (fits.select(mantissa, scaled[0]), fits.select(state[EXPONENT], scaled[1]));
            }
        }
        (state[VALUE], state[MANTISSA], state[LOST]) = (a.mul_add(state[VALUE], b), mantissa, lost);
        state
    }

    #[inline(always)]
    fn result(state: State<V>, _: Duty) -> V {
        state[NOW]
    }

    #[inline(always)]
    fn settle(state: State<V>, duty: Duty) -> State<V> {
        if duty.totals { tidied(state) } else { state }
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
        let last = [values[V::LEN - 1].to_f64(), gains[V::LEN - 1].to_f64(), 0.0];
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
                let [values, a0, a1, a2, a3]: [S::f32s; 5] =
                    transmute_copy(&[values, a[0], a[1], a[2], a[3]]);
                let [values, a0, a1, a2, a3] =
                    [values.widen(), a0.widen(), a1.widen(), a2.widen(), a3.widen()];
                let gains = [(a0.0 * a1.0) * (a2.0 * a3.0), (a0.1 * a1.1) * (a2.1 * a3.1)];
                let runs = [[values.0, gains[0], a0.0.all(0.0)], [values.1, gains[1], a0.0.all(0.0)]];
                let (next, [low, high]) = scan_widely(state, runs, tree.of_doubles(), duty);
                (next, transmute_copy::<S::f32s, V>(&low.narrow(high)))
            } else {
                let lost = lost_after(three[1], lost_after(two[1], lost_after(a[0], zero, a[1]), a[2]), a[3]);
                let (next, [results]) =
                    scan_widely(state, [transmute_copy(&[values, gains, lost])], tree.of_doubles(), duty);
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
