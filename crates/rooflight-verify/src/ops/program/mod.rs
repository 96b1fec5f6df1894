//! Row programs. One is written once, as a function of [quantities](Quantity), and gives both the library's call and its reference.
//!
//! The reference is an interpreter in f64. Each step takes its op's own reference and tolerance, and carries the
//! errors of its arguments forward in intervals, so a result is held to just what the contract promises of its steps.

mod bounds;
mod elementwise;
mod function;
pub mod models;
mod quantity;
mod quantize;
mod statistics;

pub use self::bounds::Bounds;
pub use self::function::program;
pub use self::quantity::Quantity;
