//! Running logsumexp, as a finite pivot and a sum of exponentials relative to it.
//!
//! A state's pivot is one of the elements so far, and moves only for one that is well above it. So the sum is seldom
//! rescaled, and is kept in two parts as a plain sum is. It alone holds an infinity or a NaN.

use fearless_simd::prelude::*;

use crate::cpu::folds::fold::two_sum;
use crate::cpu::scan::ordered::{Duty, Fields, Ordered, Run, State};
use crate::cpu::scan::tree::{Tree, last};
use crate::cpu::simd::inside;
use crate::cpu::simd::math::{Reals, exp_falling, log};

pub struct LogSumExp;

/// How far above a pivot an element may be. A gap is rounded at that size.
const SLACK: f64 = 8.0;

const PIVOT: usize = 3;
const FAR: usize = 4;
const NEAR: usize = 5;

#[inline(always)]
fn largest<S: Simd, V: Reals<S>>(like: V) -> V {
    like.all(if V::SINGLE { f32::MAX.into() } else { f64::MAX })
}

/// Adds a run to a sum in two parts, whose pivot moves if the run's is more than `slack` above it.
#[inline(always)]
fn absorb<S: Simd, V: Reals<S>>([pivot, far, near]: [V; 3], [top, sum]: Run<V>, slack: f64) -> [V; 3] {
    let gap = top - pivot;
    let moves = gap.simd_gt(gap.all(slack));
    let scale = exp_falling(moves.select(-gap, gap));
    let near = moves.select(near, sum).mul_add(scale, moves.select(sum, near));
    [moves.select(top, pivot), moves.select(far * scale, far), near]
}

#[inline(always)]
fn after<S: Simd, V: Reals<S>>([pivot, far, near]: [V; 3]) -> State<V> {
    [pivot, far, near, -largest(pivot), pivot.all(0.0), pivot.all(0.0)]
}

impl Fields for LogSumExp {
    const CARRIED: usize = 3;
    const USED: usize = 6;
}

impl<S: Simd, V: Reals<S>> Ordered<S, V> for LogSumExp {
    #[inline(always)]
    fn start(first: V) -> State<V> {
        after([-largest(first), first.all(0.0), first.all(0.0)])
    }

    #[inline(always)]
    fn lift(x: V, _: V) -> Run<V> {
        let top = x.min(largest(x)).max(-largest(x));
        let sum = (x - top) + x.all(1.0);
        [top, sum.zero_where(sum.simd_lt(x.all(0.0)))]
    }

    #[inline(always)]
    fn combine([top, sum]: Run<V>, later: Run<V>) -> Run<V> {
        let [top, _, sum] = absorb([top, sum, sum], later, 0.0);
        [top, sum]
    }

    #[inline(always)]
    fn extend(mut state: State<V>, run: Run<V>, _: Duty) -> State<V> {
        [state[PIVOT], state[FAR], state[NEAR]] = absorb([state[PIVOT], state[FAR], state[NEAR]], run, SLACK);
        state
    }

    #[inline(always)]
    fn result(state: State<V>, duty: Duty) -> V {
        let own = [state[PIVOT], state[FAR] + state[NEAR]];
        let [top, sum] = if duty.continues { Self::combine([state[0], state[1]], own) } else { own };
        top + log(sum)
    }

    #[inline(always)]
    fn settle(mut state: State<V>) -> State<V> {
        [state[FAR], state[NEAR]] = two_sum(state[FAR], state[NEAR]);
        state
    }

    #[inline(always)]
    fn carry_on(state: State<V>) -> State<V> {
        let own = [state[PIVOT], state[FAR] + state[NEAR]];
        let [pivot, far, near] = absorb([state[0], state[1], state[2]], own, SLACK);
        let [far, near] = two_sum(far, near);
        after([pivot, far, near])
    }

    /// Where the pivot stays, an element takes one exponential and not one at each level.
    #[inline(always)]
    fn along(
        mut state: State<V>,
        [x, _]: [V; 2],
        count: usize,
        tree: Tree<S, V>,
        duty: Duty,
    ) -> (State<V>, V) {
        let (gap, mut each) = (x - state[PIVOT], state);
        let stays = gap.simd_le(x.all(SLACK));
        if (if count == V::LEN { stays } else { stays | !inside::<S, V>(x.token(), count) }).all_true() {
            let [sums] = tree.scan(
                [exp_falling(gap)],
                #[inline(always)]
                |[earlier], [later]| [earlier + later],
            );
            each[NEAR] += sums;
            state[NEAR] += last(sums);
        } else {
            let runs = tree.scan(
                Self::lift(x, x),
                #[inline(always)]
                |earlier, later| Self::combine(earlier, later),
            );
            each = Self::extend(state, runs, duty);
            (state[PIVOT], state[FAR], state[NEAR]) = (last(each[PIVOT]), last(each[FAR]), last(each[NEAR]));
        }
        (state, if duty.writes { Self::result(each, duty) } else { x })
    }
}
