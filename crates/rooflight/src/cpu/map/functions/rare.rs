//! The way out of a vector kernel for the few arguments that it cannot take.

use fearless_simd::prelude::*;

/// `usual`, but with `exact` of the lane's arguments where `is_rare` holds.
#[inline(always)]
pub fn except<S: Simd, V: SimdBase<S>>(
    usual: V,
    is_rare: V::Mask,
    arguments: [V; 2],
    exact: fn(V::Element, V::Element) -> V::Element,
) -> V {
    #[cold]
    #[inline(never)]
    fn replace<T: Copy>(results: &mut [T], lanes: u64, [a, b]: [&[T]; 2], exact: fn(T, T) -> T) {
        for lane in (0..results.len()).filter(|lane| lanes >> lane & 1 == 1) {
            results[lane] = exact(a[lane], b[lane]);
        }
    }

    if is_rare.any_true() {
        // Copies, so that only this branch needs them in memory.
        let (mut results, [a, b]) = (usual, arguments);
        replace(results.as_mut_slice(), is_rare.to_bitmask(), [a.as_slice(), b.as_slice()], exact);
        return results;
    }
    usual
}
