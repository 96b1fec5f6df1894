//! The recurrence `h = a * h + b`. A run takes a state h to `gain * h + value`.
//!
//! Along rows the lanes are f64, in which a vector's tame factors cannot leave the range. A stretch's gain keeps its
//! exponent apart. A wild factor makes a gain NaN, and what that would have skipped over is then taken step by step.

use fearless_simd::prelude::*;

use crate::cpu::folds::product::{ONE, join, multiply, normalised, split};
use crate::cpu::scan::ordered::{Duty, Fields, Ordered, Run, State};
use crate::cpu::scan::tree::{Tree, last};
use crate::cpu::simd::math::{Reals, power_of_two};

pub struct Linear;

/// The state at the start of the stretch, and now.
const ENTRY: usize = 0;
const NOW: usize = 1;
/// The run of the whole stretch.
const VALUE: usize = 2;
const MANTISSA: usize = 3;
const EXPONENT: usize = 4;

/// A tame factor is zero, or within this power of two of 1. Eight fit in an f64, and one in an f32, beside a mantissa.
const TAME: i32 = 126;

#[inline(always)]
fn is_tame<S: Simd, V: Reals<S>>(a: V) -> V::Mask {
    let is_small = a.abs().simd_lt(a.all(power_of_two(-TAME))) & a.simd_ne(a.all(0.0));
    a.abs().simd_le(a.all(power_of_two(TAME))) & !is_small
}

/// Extends the run of the stretch by one whose gain is a normal number, zero or NaN.
#[inline(always)]
fn total<S: Simd, V: Reals<S>>(mut state: State<V>, [value, gain]: Run<V>) -> State<V> {
    state[VALUE] = gain.mul_add(state[VALUE], value);
    [state[MANTISSA], state[EXPONENT]] = normalised(state[MANTISSA] * gain, state[EXPONENT]);
    state
}

impl Fields for Linear {
    const CARRIED: usize = NOW;
    const USED: usize = EXPONENT + 1;
    const HAS_FACTORS: bool = true;

    #[inline(always)]
    fn used(duty: Duty) -> usize {
        if duty.totals { EXPONENT + 1 } else { NOW + 1 }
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
        if duty.totals { total(state, [b, is_tame(a).select(a, a.all(f64::NAN))]) } else { state }
    }

    #[inline(always)]
    fn result(state: State<V>, _: Duty) -> V {
        state[NOW]
    }

    #[inline(always)]
    fn carry_on(state: State<V>) -> State<V> {
        let left = join(multiply([state[MANTISSA], state[EXPONENT]], split(state[ENTRY])));
        Self::start(Self::needs_results(state).select(state[NOW], left + state[VALUE]))
    }

    /// A wild factor leaves the value NaN too.
    #[inline(always)]
    fn needs_results(state: State<V>) -> V::Mask {
        !state[VALUE].is_finite()
    }

    #[inline(always)]
    fn along(mut state: State<V>, [b, a]: [V; 2], _: usize, tree: Tree<S, V>, duty: Duty) -> (State<V>, V) {
        let is_tame = is_tame(a);
        let [values, gains] = tree.scan(
            [b, is_tame.select(a, a.all(f64::NAN))],
            #[inline(always)]
            |earlier, later| Self::combine(earlier, later),
        );
        if duty.totals {
            state = total(state, [last(values), last(gains)]);
        }
        if !duty.writes {
            return (state, b);
        }
        let mut results = gains.mul_add(state[NOW], values);
        if !is_tame.all_true() {
            let mut stepped = b;
            for _ in 0..V::LEN {
                stepped = a.mul_add(tree.previous(stepped, state[NOW]), b);
            }
            results = gains.is_nan().select(stepped, results);
        }
        state[NOW] = last(results);
        (state, results)
    }
}
