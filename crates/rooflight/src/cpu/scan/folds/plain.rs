//! Folds that round nothing: minima, maxima, and sums and products of integers.

use std::marker::PhantomData;

use fearless_simd::prelude::*;

use crate::cpu::folds::fold::Combine;
use crate::cpu::scan::ordered::{Duty, FIELDS, Fields, Ordered, Run, State};
use crate::cpu::simd::Lane;

pub struct Plain<C>(PhantomData<C>);

impl<C> Fields for Plain<C> {
    const CARRIED: usize = 1;
    const USED: usize = 2;
}

impl<S: Simd, V: SimdBase<S, Element: Lane>, C: Combine> Ordered<S, V> for Plain<C> {
    #[inline(always)]
    fn start(first: V) -> State<V> {
        [first; FIELDS]
    }

    #[inline(always)]
    fn combine([earlier, _]: Run<V>, [later, _]: Run<V>) -> Run<V> {
        [C::combine(earlier, later); 2]
    }

    #[inline(always)]
    fn extend(mut state: State<V>, [run, _]: Run<V>, _: Duty) -> State<V> {
        state[1] = C::combine(state[1], run);
        state
    }

    #[inline(always)]
    fn result([carried, own, ..]: State<V>, duty: Duty) -> V {
        if duty.continues { C::combine(carried, own) } else { own }
    }

    #[inline(always)]
    fn carry_on([carried, own, ..]: State<V>) -> State<V> {
        let mut next = [V::splat(own.token(), C::identity()); FIELDS];
        next[0] = C::combine(carried, own);
        next
    }
}
