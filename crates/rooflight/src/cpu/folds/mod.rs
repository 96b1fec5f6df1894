//! The ways to summarise lines, which reductions, scans, softmax, norms and row programs share.

pub mod arg;
pub mod exponentials;
pub mod factors;
pub mod fold;
pub mod moments;
pub mod narrow;
pub mod product;
pub mod reducer;
