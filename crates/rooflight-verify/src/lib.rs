//! rooflight's conformance suite ([`check`]) and benchmark grid ([`bench`]).
//!
//! Both describe their work as calls: an op, the inputs it gets, how they lie in memory, and where the results go.
//! Each op has a reference in plain f64, or i128 for integers, that shares no code with the kernels.
//!
//! It is there for the `rooflight` command, and is no part of the interface: any version may change it.

pub mod accuracy;
mod array;
pub mod bench;
mod call;
mod cases;
pub mod check;
mod data;
mod failure;
mod fence;
mod fit;
mod fp8;
mod guarded;
mod judge;
mod limits;
mod ops;
mod placement;
mod resident;
mod workers;

pub use failure::Failure;
