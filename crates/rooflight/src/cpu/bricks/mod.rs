//! Work on operands that would leave tiles nearly empty, or that lie in different orders.
//!
//! A tile has two axes. A brick has a side on every axis, so it is as large however small they are. Each operand's part
//! of it is packed in a buffer, where a family's usual kernels find one long axis. The cut follows from the shape and the
//! strides, never from the number of threads.

mod cut;
mod lines;
mod packing;
mod route;

pub use cut::{Cut, Strided};
pub use lines::{for_each_of_lines, suit_lines};
pub use packing::{Bricks, Operand, Place};
pub use route::{Route, Side};
