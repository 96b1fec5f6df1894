//! Running sums of floats.
//!
//! A sum is kept in two parts. The near one takes every element. Every few steps it moves into the far one, and restarts
//! from what that addition lost, so the error does not grow with the length. Earlier stretches are such a pair too.
//!
//! A result is `far + (near + what follows)`, and each move makes the last result the far part. So a sum of terms
//! that are not negative never falls, and a zero repeats it.

use fearless_simd::prelude::*;

use crate::cpu::folds::fold::two_sum;
use crate::cpu::scan::ordered::{Duty, FIELDS, Fields, Ordered, Run, State};
use crate::cpu::simd::math::Reals;

pub struct FloatSum;

const FAR: usize = 2;
const NEAR: usize = 3;

impl Fields for FloatSum {
    const CARRIED: usize = 2;
    const USED: usize = 4;
    const IS_CHEAP: bool = true;
}

impl<S: Simd, V: Reals<S>> Ordered<S, V> for FloatSum {
    #[inline(always)]
    fn start(first: V) -> State<V> {
        [first; FIELDS]
    }

    #[inline(always)]
    fn combine([earlier, _]: Run<V>, [later, _]: Run<V>) -> Run<V> {
        [earlier + later; 2]
    }

    #[inline(always)]
    fn extend(mut state: State<V>, [run, _]: Run<V>, _: Duty) -> State<V> {
        state[NEAR] += run;
        state
    }

    #[inline(always)]
    fn result([carried_far, carried_near, far, near, ..]: State<V>, duty: Duty) -> V {
        if duty.continues { carried_far + (carried_near + (far + near)) } else { far + near }
    }

    #[inline(always)]
    fn settle(mut state: State<V>, _: Duty) -> State<V> {
        [state[FAR], state[NEAR]] = two_sum(state[FAR], state[NEAR]);
        state
    }

    #[inline(always)]
    fn carry_on([carried_far, carried_near, far, near, ..]: State<V>) -> State<V> {
        let mut next = [far.all(0.0); FIELDS];
        [next[0], next[1]] = two_sum(carried_far, carried_near + (far + near));
        next
    }
}
