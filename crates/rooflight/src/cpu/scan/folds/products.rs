//! Running products of floats, as a mantissa and an exponent.

use fearless_simd::prelude::*;

use crate::cpu::folds::product::{ONE, join, multiply, split};
use crate::cpu::scan::ordered::{Duty, Fields, Ordered, Run, State};
use crate::cpu::simd::math::Reals;

pub struct FloatProduct;

#[inline(always)]
fn after<S: Simd, V: Reals<S>>([mantissa, exponent]: Run<V>) -> State<V> {
    let (one, zero) = (mantissa.all(ONE[0]), mantissa.all(ONE[1]));
    [mantissa, exponent, one, zero, zero, zero]
}

impl Fields for FloatProduct {
    const CARRIED: usize = 2;
    const USED: usize = 4;
}

impl<S: Simd, V: Reals<S>> Ordered<S, V> for FloatProduct {
    #[inline(always)]
    fn start(first: V) -> State<V> {
        after([first.all(ONE[0]), first.all(ONE[1])])
    }

    #[inline(always)]
    fn lift(x: V, _: V) -> Run<V> {
        split(x)
    }

    #[inline(always)]
    fn combine(earlier: Run<V>, later: Run<V>) -> Run<V> {
        multiply(earlier, later)
    }

    #[inline(always)]
    fn extend(mut state: State<V>, run: Run<V>, _: Duty) -> State<V> {
        [state[2], state[3]] = multiply([state[2], state[3]], run);
        state
    }

    #[inline(always)]
    fn result(state: State<V>, duty: Duty) -> V {
        join(if duty.continues { [state[0] * state[2], state[1] + state[3]] } else { [state[2], state[3]] })
    }

    #[inline(always)]
    fn carry_on(state: State<V>) -> State<V> {
        after(multiply([state[0], state[1]], [state[2], state[3]]))
    }
}
