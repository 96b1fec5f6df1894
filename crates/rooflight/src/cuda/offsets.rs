//! The host's side of `offsets.cuh`.

use super::params::{Param, fields};
use crate::plan::Segments;

/// The `Segments` of a line of this `length`.
pub fn param(segments: Segments, length: usize) -> impl Param {
    let Segments { offsets, stride, count } = segments;
    fields! { offsets, stride, count, length }
}
