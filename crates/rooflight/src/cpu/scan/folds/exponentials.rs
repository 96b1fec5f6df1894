//! Running logsumexp, as a finite pivot and a sum of exponentials relative to it.
//!
//! A state's pivot is one of the elements so far, and moves only for one that is well above it. So the sum is seldom
//! rescaled, and is kept in two parts as a plain sum is. It alone holds an infinity or a NaN.

use std::f64::consts::LN_2;

use fearless_simd::prelude::*;

use crate::cpu::folds::fold::two_sum;
use crate::cpu::scan::ordered::{Duty, Fields, Ordered, Run, State};
use crate::cpu::scan::tree::Tree;
use crate::cpu::simd::math::{LOG1P_SINGLE, Reals, exp_falling, log, log_parts};
use crate::cpu::simd::{inside, unrolled};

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

/// Adds the exponentials of these gaps to the near part of a sum. Gives that part after them, and after each.
#[inline(always)]
fn add_up<S: Simd, V: Reals<S>, const K: usize>(mut near: V, gaps: [V; K], tree: Tree<S, V>) -> (V, [V; K]) {
    let (mut sums, mut each) = ([[near]; K], gaps);
    unrolled!(vector < K, { sums[vector % K] = [exp_falling(gaps[vector % K])] }, 0 1 2 3);
    let sums = tree.scan(
        sums,
        #[inline(always)]
        |[earlier], [later]| [earlier + later],
    );
    unrolled!(vector < K, {
        let [sums] = sums[vector % K];
        (each[vector % K], near) = (near + sums, near + tree.last(sums));
    }, 0 1 2 3);
    (near, each)
}

/// `top + log(sum)`, for a sum that is a normal number.
#[inline(always)]
fn plus_log<S: Simd, V: Reals<S>>(top: V, sum: V) -> V {
    if !V::SINGLE {
        return top + log(sum);
    }
    let (exponent, fraction) = log_parts(sum);
    top + fraction.polynomial(&LOG1P_SINGLE).mul_add(fraction, exponent * sum.all(LN_2))
}

impl Fields for LogSumExp {
    const CARRIED: usize = 3;
    const USED: usize = 6;
    const IS_ONE_TREE: bool = false;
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
        sum.is_normal()
            .select(plus_log(top, sum), sum.simd_eq(sum.all(0.0)).select(sum.all(f64::NEG_INFINITY), sum))
    }

    #[inline(always)]
    fn settle(mut state: State<V>, _: Duty) -> State<V> {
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
    fn along(mut state: State<V>, x: V, _: V, count: usize, tree: Tree<S, V>, duty: Duty) -> (State<V>, V) {
        let (gap, mut each) = (x - state[PIVOT], state);
        if (gap.simd_le(x.all(SLACK)) | !inside::<S, V>(x.token(), count)).all_true() {
            (state[NEAR], [each[NEAR]]) = add_up(state[NEAR], [gap], tree);
        } else {
            let [runs] = tree.scan(
                [Self::lift(x, x)],
                #[inline(always)]
                |earlier, later| Self::combine(earlier, later),
            );
            each = Self::extend(state, runs, duty);
            for field in [PIVOT, FAR, NEAR] {
                state[field] = tree.last(each[field]);
            }
        }
        (state, Self::result(each, duty))
    }

    #[inline(always)]
    fn along_four(
        mut state: State<V>,
        x: [V; 4],
        _: [V; 4],
        tree: Tree<S, V>,
        duty: Duty,
    ) -> Option<(State<V>, [V; 4])> {
        let (pivot, slack) = (state[PIVOT], x[0].all(SLACK));
        // A result is `top + log(scale * near + rest)`.
        let (mut top, mut scale, mut rest) = (pivot, pivot.all(1.0), state[FAR]);
        if duty.continues {
            let ratio = exp_falling(-(pivot - state[0]).abs());
            let leads = pivot.simd_gt(state[0]);
            (top, scale) = (leads.select(pivot, state[0]), leads.select(scale, ratio));
            rest = rest.mul_add(scale, leads.select(state[1] * ratio, state[1]));
        }
        let gaps = [x[0] - pivot, x[1] - pivot, x[2] - pivot, x[3] - pivot];
        let stays =
            gaps[0].simd_le(slack) & gaps[1].simd_le(slack) & gaps[2].simd_le(slack) & gaps[3].simd_le(slack);
        if !(stays & state[NEAR].mul_add(scale, rest).is_normal()).all_true() {
            return None;
        }
        let mut results;
        (state[NEAR], results) = add_up(state[NEAR], gaps, tree);
        if duty.writes {
            unrolled!(vector < 4, { results[vector] = plus_log(top, results[vector].mul_add(scale, rest)) }, 0 1 2 3);
        }
        Some((state, results))
    }
}
