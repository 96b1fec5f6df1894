//! Tiles: the dense rows that kernels work on, and the way there from any strides and dtype.

mod convert;
mod copy;
mod flat;
mod patch;
mod transfer;

pub use convert::convert;
pub use copy::{fill, fill_bits};
pub use flat::Flat;
pub use patch::{Patch, Tile, TileBuffer, prefetch_span};
