//! Devices: where memory lives and kernels run.

use std::fmt;
use std::sync::Arc;

use crate::Result;
use crate::backend::{Backend, Place};

/// The CPU, or a queue of a GPU. Cheap to clone, and shared freely between threads.
///
/// A call on a GPU is queued and does not wait. A call on the CPU uses the current rayon pool, or the calling
/// thread alone when it is small.
#[derive(Clone)]
pub struct Device {
    place: Place,
    backend: Arc<dyn Backend>,
}

impl Device {
    pub(crate) fn new(place: Place, backend: Arc<dyn Backend>) -> Self {
        Self { place, backend }
    }

    /// Whether this is the CPU.
    pub fn is_cpu(&self) -> bool {
        self.place == Place::Host
    }

    /// The hardware, for people to read.
    pub fn description(&self) -> String {
        self.backend.description()
    }

    /// Starts the calls so far, and does not wait for them. Only wgpu holds any back, to submit them together.
    pub fn flush(&self) -> Result<()> {
        self.backend.flush()
    }

    /// Waits for all the work queued on this device.
    pub fn synchronize(&self) -> Result<()> {
        self.backend.synchronize()
    }

    pub(crate) fn place(&self) -> Place {
        self.place
    }

    pub(crate) fn backend(&self) -> &dyn Backend {
        &*self.backend
    }

    #[cfg(any(feature = "cuda", feature = "wgpu-31", all(feature = "wgsl", feature = "testing")))]
    pub(crate) fn downcast<B: Backend>(&self) -> Option<&B> {
        (self.backend() as &dyn std::any::Any).downcast_ref()
    }
}

/// Its name: `cpu`, `cuda:0` or `wgpu:0`.
impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.place.fmt(f)
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Device({self})")
    }
}
