//! The shaders' driver on wgpu: Metal, Vulkan and DX12.

mod adapter;
mod allocator;
mod gpu;
mod pipeline;
mod queue;
mod scopes;
#[cfg(feature = "wgpu-31")]
mod shared;
#[cfg(feature = "testing")]
mod testing;

pub(crate) use adapter::{hardware_ordinals, open, software_ordinals};
#[cfg(feature = "testing")]
pub(crate) use gpu::Gpu;
#[cfg(feature = "testing")]
pub use testing::WgpuShader;
