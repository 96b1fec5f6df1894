//! The order in memory of an elementwise result's axes. `_fakes.py` has the same rule for symbolic extents.

use std::cmp::Reverse;

use arrayvec::ArrayVec;
use rooflight::{Layout, MAX_RANK};

/// `row_major` with its axes in the order of the first input that does not broadcast, unless that changes nothing.
/// Axes of extent 1 keep their places.
#[inline]
pub fn like_inputs<'a>(row_major: &Layout, mut inputs: impl Iterator<Item = &'a Layout>) -> Option<Layout> {
    let shape = row_major.shape();
    let long = || (0..shape.len()).filter(|&axis| shape[axis] != 1);
    long().nth(1)?;
    let leader = inputs.find(|input| {
        input.rank() == shape.len()
            && long().all(|axis| input.shape()[axis] != 1 && input.strides()[axis] != 0)
    })?;
    let coarseness = |&axis: &usize| Reverse(leader.strides()[axis].unsigned_abs());
    if long().is_sorted_by_key(|axis| coarseness(&axis)) || row_major.is_empty() {
        return None;
    }

    let mut sorted: ArrayVec<_, MAX_RANK> = long().collect();
    sorted.sort_by_key(coarseness);
    let (mut strides, mut stride) = ([0; MAX_RANK], 1);
    for place in (0..shape.len()).rev() {
        let axis = if shape[place] == 1 { place } else { sorted.pop()? };
        strides[axis] = stride;
        stride *= shape[axis] as isize;
    }
    Layout::strided(shape, &strides[..shape.len()]).ok()
}
