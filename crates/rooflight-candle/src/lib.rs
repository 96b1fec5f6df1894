//! rooflight's kernels on candle's tensors. [`ops`] and [`rotary_emb`] stand in for candle-nn's modules of those
//! names, so that only a `use` line changes.
//!
//! ```
//! use candle_core::{Device, Tensor};
//! use rooflight_candle::{Sample, ops::softmax_last_dim, reduce::cumsum};
//!
//! let logits = Tensor::new(&[[0.0f32, 0.0], [0.0, 200.0]], &Device::Cpu)?;
//! assert_eq!(cumsum(&softmax_last_dim(&logits)?, 1)?.to_vec2::<f32>()?, [[0.5, 1.0], [0.0, 1.0]]);
//! assert_eq!(Sample::new(42, 0).top_p(0.9).run(&logits)?.to_vec1::<u32>()?[1], 1);
//! # Ok::<(), candle_core::Error>(())
//! ```
//!
//! CPU, CUDA and Metal tensors are read where they lie, under any strides, and results are contiguous. `backward` works
//! through them, and computes again from the inputs whatever it needs.

mod address;
mod call;
mod cpu;
#[cfg(feature = "cuda")]
mod cuda;
mod forms;
mod gradient;
pub mod map;
#[cfg(feature = "metal")]
mod metal;
pub mod ops;
pub mod random;
pub mod reduce;
pub mod rotary_emb;
mod sample;
#[doc(hidden)]
pub mod stock;
mod warm;

pub use rooflight::{Activation, Random};
pub use sample::{Sample, Setting};
pub use warm::Decoder;
