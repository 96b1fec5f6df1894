//! The tensor kernels that memory bounds: elementwise maths, reductions, scans, softmax, norms, rotary
//! embedding, random numbers and sampling, on CUDA, on Metal, Vulkan and DX12 through wgpu, and on SIMD CPUs,
//! with the same bits every time.
//!
//! An op is a struct of options. `run` allocates its result, `run_into` writes to memory you give it, and
//! `run_in_place` overwrites its input.
//!
//! ```
//! use rooflight::{Device, Layout, Reduce, Softmax, Tensor, ViewMut};
//!
//! let device = Device::best();
//! let logits = Tensor::from_slice(&device, &[1.0f32, 2.0, 3.0, 6.0, 5.0, 4.0], &[2, 3])?;
//! let probs = Softmax::new().scale(0.5).run(&device, &logits)?;
//! let best: Vec<i64> = Reduce::argmax().axis(-1).run(&device, &probs)?.to_vec()?;
//! assert_eq!(best, [2, 0]);
//!
//! // Your own memory: rows of 100 padded to 128, in place.
//! let mut scores = vec![0.0f32; 8 * 128];
//! let rows = ViewMut::from_slice(&mut scores, Layout::strided(&[8, 100], &[128, 1])?)?;
//! Softmax::new().causal(true).run_in_place(&Device::cpu(), rows)?;
//! # Ok::<(), rooflight::Error>(())
//! ```
//!
//! | Feature | Adds |
//! | --- | --- |
//! | `cuda`, `wgpu` | Those back ends. Both are on by default, and the CPU's is always there |
//! | `wgpu-31` | `Device::from_wgpu_31` and tensors in an application's own buffers, for that version of wgpu |
//! | `metal` | The module `metal`: ops on an engine's own Metal buffers and encoder |
//! | `objc2-metal-0_3` | On Apple's systems, `metal::objc`: all that such an engine needs with that version of objc2-metal |
//! | `rand_core-0_10` | `Philox`, a generator of that version of rand_core |

mod available;
mod backend;
pub mod blocks;
mod covariance;
mod cpu;
#[cfg(feature = "cuda")]
mod cuda;
mod device;
mod dtype;
mod error;
mod fp8;
mod layout;
#[cfg(feature = "wgsl")]
mod lock;
#[cfg(feature = "metal")]
pub mod metal;
mod moments;
mod ops;
#[cfg(feature = "rand_core-0_10")]
mod philox;
mod plan;
mod preview;
#[cfg(feature = "testing")]
mod probes;
mod scalar;
mod tensor;
#[cfg(feature = "testing")]
#[doc(hidden)]
pub mod testing;
mod view;
#[cfg(feature = "wgpu")]
mod wgpu;
#[cfg(feature = "wgsl")]
mod wgsl;

pub use covariance::Covariance;
pub use device::Device;
pub use dtype::{DType, Element};
pub use error::{Error, ErrorKind, Result};
pub use fp8::{f8_e4m3, f8_e5m2};
pub use half::{bf16, f16};
pub use layout::{Layout, MAX_RANK};
pub use moments::Moments;
pub use ops::compact::{Compress, Flatnonzero};
pub use ops::composed::*;
pub use ops::count::{Bincount, Histogram};
pub use ops::fuse::{Expr, Fused};
pub use ops::linear_scan::LinearScan;
pub use ops::losses::{CrossEntropy, LossReduction, TokenLogprobs};
pub use ops::map::{Activation, Binary, Cast, Clip, Domain, Fill, Operand, Unary, Where};
pub use ops::norm::{LayerNorm, RmsNorm};
pub use ops::paths::{Draw, Paths, Simulation};
pub use ops::quantize::{Dequantize, Quantize};
pub use ops::random::{Generator, Random};
pub use ops::reduce::Reduce;
pub use ops::rope::Rope;
pub use ops::sample::Sample;
pub use ops::scan::Scan;
pub use ops::segmented::Segmented;
pub use ops::sobol::Sobol;
pub use ops::softmax::Softmax;
pub use ops::top_k::TopK;
#[cfg(feature = "rand_core-0_10")]
pub use philox::Philox;
pub use scalar::Scalar;
pub use tensor::Tensor;
pub use view::{View, ViewMut};
