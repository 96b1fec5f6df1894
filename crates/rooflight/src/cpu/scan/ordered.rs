//! What a scan needs of a fold. Nothing may assume that one commutes.

use fearless_simd::prelude::*;

use super::tree::Tree;
use crate::cpu::simd::unrolled;

/// The most fields in a state.
pub const FIELDS: usize = 6;

/// What some neighbouring elements do together. A fold that needs one field ignores the second.
pub type Run<V> = [V; 2];
/// Where a scan stands. The first fields hold what earlier stretches came to, and the rest follow this one alone.
pub type State<V> = [V; FIELDS];

/// What a pass over a stretch is for.
#[derive(Clone, Copy, PartialEq)]
pub struct Duty {
    pub writes: bool,
    /// Whether its last state must do for [`Ordered::carry_on`].
    pub totals: bool,
    /// Whether its results take in earlier stretches.
    pub continues: bool,
}

impl Duty {
    pub const WHOLE_SEQUENCE: Self = Self { writes: true, totals: false, continues: false };
    pub const TOTALS: Self = Self { writes: false, totals: true, continues: false };
}

/// The part of a fold that is the same for any vector.
pub trait Fields {
    /// The fields of a state that hold earlier stretches, and all that it has.
    const CARRIED: usize;
    const USED: usize;
    /// Whether an element comes with a factor.
    const HAS_FACTORS: bool = false;

    /// Whether four vectors of a row go through one tree, as in [`Ordered::along_four`] unless it is overridden.
    const IS_ONE_TREE: bool = true;

    /// Whether a step costs so little that short rows deserve a loop of their own.
    const IS_CHEAP: bool = false;

    /// The fields that this duty needs.
    #[inline(always)]
    fn used(_: Duty) -> usize {
        Self::USED
    }
}

pub trait Ordered<S: Simd, V: SimdBase<S>>: Fields {
    /// The state before any element. `first` is the identity of a plain fold, or a recurrence's initial state.
    fn start(first: V) -> State<V>;

    #[inline(always)]
    fn lift(x: V, factor: V) -> Run<V> {
        [x, factor]
    }

    fn combine(earlier: Run<V>, later: Run<V>) -> Run<V>;
    fn extend(state: State<V>, run: Run<V>, duty: Duty) -> State<V>;
    fn result(state: State<V>, duty: Duty) -> V;

    /// Called every few steps, so that a sum can set its rounding errors aside, or a product its exponent. It leaves the result as it is.
    #[inline(always)]
    fn settle(state: State<V>, _: Duty) -> State<V> {
        state
    }

    /// From the state at the end of a stretch to that at the start of the next.
    fn carry_on(state: State<V>) -> State<V>;

    /// The lanes in which [`carry_on`](Self::carry_on) needs the state of a pass that wrote.
    #[inline(always)]
    fn needs_results(state: State<V>) -> V::Mask {
        V::Mask::splat(state[0].token(), false)
    }

    /// Takes `count` neighbours of a row, from a state that is the same in every lane. Gives the next, and their results.
    #[inline(always)]
    fn along(state: State<V>, x: V, factor: V, _count: usize, tree: Tree<S, V>, duty: Duty) -> (State<V>, V) {
        let [runs] = tree.scan(
            [Self::lift(x, factor)],
            #[inline(always)]
            |earlier, later| Self::combine(earlier, later),
        );
        (Self::extend(state, last(tree, runs), duty), Self::result(Self::extend(state, runs, duty), duty))
    }

    /// The same for four whole vectors, or None to take them one by one. The duty must not decide the next state's bits.
    #[inline(always)]
    fn along_four(
        state: State<V>,
        x: [V; 4],
        factors: [V; 4],
        tree: Tree<S, V>,
        duty: Duty,
    ) -> Option<(State<V>, [V; 4])> {
        let combine = {
            #[inline(always)]
            |earlier, later| Self::combine(earlier, later)
        };
        let (mut runs, mut results) = ([[x[0]; 2]; 4], x);
        unrolled!(vector < 4, { runs[vector] = Self::lift(x[vector], factors[vector]) }, 0 1 2 3);
        // The tree goes on for two more levels.
        let [a, b, c, d] = tree.scan(runs, combine);
        let (b, d) = (combine(last(tree, a), b), combine(last(tree, c), d));
        let runs = [a, b, combine(last(tree, b), c), combine(last(tree, b), d)];
        let mut finish = {
            #[inline(always)]
            |duty| {
                unrolled!(vector < 4, { results[vector] = Self::result(Self::extend(state, runs[vector], duty), duty) }, 0 1 2 3);
            }
        };
        // With a branch for each vector, the compiler would take them one after another.
        if duty.continues {
            finish(Duty { continues: true, ..duty })
        } else {
            finish(Duty { continues: false, ..duty })
        }
        Some((Self::extend(state, last(tree, runs[3]), duty), results))
    }
}

#[inline(always)]
fn last<S: Simd, V: SimdBase<S>>(tree: Tree<S, V>, runs: Run<V>) -> Run<V> {
    [tree.last(runs[0]), tree.last(runs[1])]
}
