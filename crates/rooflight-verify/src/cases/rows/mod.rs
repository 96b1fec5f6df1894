//! Row programs, and the ops that are made of them. A new op of that kind is one file, like `interp.rs`.
//!
//! A GPU compiles a kernel for each program and size class, so the quick suite has few of either. Numbers are no part
//! of a kernel, so it has many inputs for each.

mod geometry;
mod interp;
mod random;
mod refusals;
mod results;
mod statistics;
pub mod take;

pub(super) use interp::interpolated;

use super::Cases;

pub fn add(cases: &mut Cases) {
    let tables =
        [geometry::add, statistics::add, results::add, take::add, interp::add, random::add, refusals::add];
    tables.iter().for_each(|add| add(cases));
}
