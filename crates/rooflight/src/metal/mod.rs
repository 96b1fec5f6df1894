//! Ops on an engine's own Metal buffers, encoded on its own compute encoder, with no copy and no wait.
//!
//! rooflight gives the engine shaders in Metal's language and describes each [`Dispatch`], and the [`Engine`] makes
//! the few calls of Metal. With objc2-metal those are written already: see the module `objc`, and the example
//! `own_metal_encoder`.
//!
//! ```
//! use rooflight::metal::{Engine, Metal};
//! use rooflight::{DType, Result, RmsNorm};
//!
//! fn normalise<E: Engine>(metal: &Metal<E>, hidden: &E::Buffer, tokens: usize) -> Result<()> {
//!     let mut x = metal.tensor(hidden, 0, DType::BF16, &[tokens, 4096])?;
//!     RmsNorm::new(1e-6).run_in_place(metal.device(), &mut x)
//! }
//! ```
//!
//! The GPU needs shuffles and 64-bit integers, which every Mac with Apple silicon has. There is no f64, and the
//! elements that one result depends on may span at most 2 GiB. The shaders are wgpu's, compiled with safe maths.
//!
//! - [`Device::flush`] does nothing here, since each call is encoded before it returns.
//! - A buffer whose length is a multiple of 16 bytes is the fastest. If an element lies in a last, incomplete word,
//!   those bytes pass through scratch memory, in one or two more dispatches.
//! - One pass of a fused expression has up to 14 arrays and results. A larger one runs in several.
//! - rooflight keeps its own freed buffers for reuse: the latest, and up to 64 MiB of others.

mod driver;
mod engine;
#[cfg(all(feature = "objc2-metal-0_3", target_vendor = "apple"))]
pub mod objc;

use std::sync::Arc;

use driver::EngineDriver;
pub use engine::{Binding, Buffer, Dispatch, Engine, Failure};

use crate::lock::locked;
use crate::wgsl::Wgsl;
use crate::wgsl::buffers::{LARGEST_BUFFER, imported_tensor};
use crate::wgsl::tuning::{Abilities, MOST_WORKGROUP_BYTES};
use crate::{DType, Device, Result, Tensor};

/// Of Metal's 31 slots the parameters and the sizes take two. A row program's states take one, and any other operand
/// may take a second for its tail.
const BINDINGS: usize = 1 + (31 - 2 - 1) / 2;

/// rooflight on one engine. Keep it: it owns the compiled kernels. Cheap to clone.
pub struct Metal<E: Engine> {
    driver: Arc<EngineDriver<E>>,
    device: Device,
}

impl<E: Engine> Clone for Metal<E> {
    fn clone(&self) -> Self {
        Self { driver: self.driver.clone(), device: self.device.clone() }
    }
}

impl<E: Engine> Metal<E> {
    /// Compiles nothing yet.
    pub fn new(engine: E) -> Self {
        let driver = Arc::new(EngineDriver::new(engine));
        Self {
            device: Wgsl::device(
                driver.clone(),
                Abilities::new(true, true, LARGEST_BUFFER, BINDINGS, MOST_WORKGROUP_BYTES),
            ),
            driver,
        }
    }

    /// The device to run ops on. Each call is handed to the engine before it returns.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The engine that it was made with.
    pub fn engine(&self) -> &E {
        &self.driver.engine
    }

    /// The row-major tensor that starts `offset` bytes into a buffer of the engine's GPU. Nothing is copied, and
    /// [`Tensor::view_strided`] gives it any other layout. The buffer may have any length and storage mode.
    ///
    /// Tensors may share a buffer. If a call's output overlaps an input that is not that very tensor, its result
    /// is unspecified.
    pub fn tensor(&self, buffer: &E::Buffer, offset: usize, dtype: DType, shape: &[usize]) -> Result<Tensor> {
        let size = (buffer.length() as u64).min(LARGEST_BUFFER);
        let import = || locked(&self.driver.buffers).import(buffer, size);
        // SAFETY: that is the device's own driver, and what a shader reads of a buffer is only ever values.
        unsafe { imported_tensor(&self.device, (offset as u64, size), dtype, shape, import) }
    }

    /// The buffer that holds a tensor, which is then never reused for another, and the offset in bytes at which it
    /// starts. It has none if it is empty, or is on another device.
    pub fn buffer_of(&self, tensor: &Tensor) -> Option<(E::Buffer, usize)> {
        let address =
            (tensor.device().place() == self.device.place()).then(|| tensor.view().as_ptr().addr())?;
        locked(&self.driver.buffers).export(address).map(|(buffer, offset)| (buffer, offset as usize))
    }
}
