//! What tests rooflight's shaders for Metal and DX12 on a machine that has neither.
//!
//! The [`Emulator`] is an engine whose GPU is the CPU: clang compiles each shader's MSL as C++, and fibers run its
//! threads. It finds type errors, mistranslations, wrong layouts, skipped barriers and stray accesses. It cannot show
//! what Apple's own compiler does with address spaces or with precision, races between threadgroups, or speed.

mod cache;
mod caller;
mod clang;
mod emulator;
mod memory;
mod rules;
mod threadgroups;
pub mod translation;
mod variants;

pub use cache::{cache_folder, name_by_hash};
pub use clang::{Clang, Maths};
pub use emulator::{Emulator, Encoder};
pub use memory::EmulatedBuffer;
pub use variants::{Adapter, variants_of};
