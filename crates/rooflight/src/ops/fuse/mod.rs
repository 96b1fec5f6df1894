//! Expressions of ops, which run together.
//!
//! An [`Expr`] is a graph of terms. A run surveys it, the schedule asks the planner for passes, and each pass is a
//! program that the lowering makes of some terms.

mod apart;
mod composing;
mod deviations;
mod expr;
mod frame;
mod functions;
mod gradient;
mod known;
mod lookups;
mod lowering;
mod pass;
mod pieces;
mod planner;
mod postponed;
mod rows;
mod schedule;
mod sequences;
mod shapes;
mod simulated;
mod survey;
mod term;

pub use expr::{Expr, Fused};
pub(super) use lookups::{Lookups, Resolved};
pub(super) use shapes::check_reaches;
pub(super) use simulated::lower_simulated;
pub(super) use term::PathValue;
