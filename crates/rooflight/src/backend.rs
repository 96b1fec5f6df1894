//! What a back end provides: memory, and one method per family of ops.

use std::any::Any;
use std::fmt;

use crate::plan::{
    CompactPlan, CountPlan, LaunchBounds, MapPlan, NormPlan, PathsPlan, RandomPlan, ReducePlan, RopePlan,
    RowsPlan, SamplePlan, ScanPlan, SegmentsPlan, SobolPlan, SoftmaxPlan, TopKPlan,
};
use crate::{Moments, Result};

/// An address space. A device runs on the views that are in its own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Place {
    Host,
    #[cfg(feature = "cuda")]
    Cuda(u32),
    #[cfg(feature = "wgpu")]
    Wgpu(u32),
    /// An application's device, numbered in the order in which they were shared.
    #[cfg(feature = "wgpu-31")]
    SharedWgpu(u32),
    /// An engine's, likewise.
    #[cfg(feature = "metal")]
    Metal(u32),
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Host => f.pad("cpu"),
            #[cfg(feature = "cuda")]
            Self::Cuda(ordinal) => f.pad(&format!("cuda:{ordinal}")),
            #[cfg(feature = "wgpu")]
            Self::Wgpu(ordinal) => f.pad(&format!("wgpu:{ordinal}")),
            #[cfg(feature = "wgpu-31")]
            Self::SharedWgpu(number) => f.pad(&format!("wgpu:shared-{number}")),
            #[cfg(feature = "metal")]
            Self::Metal(number) => f.pad(&format!("metal:{number}")),
        }
    }
}

/// # Safety of the kernels
/// A plan is valid and not empty: back ends check nothing again. Every element that it addresses is in this back
/// end's memory and aligned to its size. An output overlaps neither itself, another output nor an input, unless it is
/// that very input, element for element. Outputs may be uninitialised, and a kernel writes them all or, on an error, none.
///
/// Tensors in one imported buffer may overlap after all. That spoils only values, since no shader
/// takes an address from them unchecked.
pub(crate) trait Backend: Any + Send + Sync {
    /// The hardware, for people to read.
    fn description(&self) -> String;

    /// Uninitialised memory, aligned to 64 bytes or more. `bytes` is not 0.
    fn allocate(&self, bytes: usize) -> Result<*mut u8>;

    /// # Safety
    /// `address` came from `allocate(bytes)` or from an import of that size, and no later call uses it.
    unsafe fn free(&self, address: *mut u8, bytes: usize);

    /// # Safety
    /// `to` has room for `from`.
    unsafe fn upload(&self, from: &[u8], to: *mut u8) -> Result<()>;

    /// Waits for earlier calls, then copies to the host.
    ///
    /// # Safety
    /// Both sides hold `bytes`.
    unsafe fn download(&self, from: *const u8, to: *mut u8, bytes: usize) -> Result<()>;

    /// Hands the driver whatever calls are still gathered on the host.
    fn flush(&self) -> Result<()> {
        Ok(())
    }

    fn synchronize(&self) -> Result<()>;

    unsafe fn map(&self, plan: &MapPlan) -> Result<()>;
    unsafe fn reduce(&self, plan: &ReducePlan) -> Result<()>;
    unsafe fn scan(&self, plan: &ScanPlan) -> Result<()>;
    unsafe fn segments(&self, plan: &SegmentsPlan) -> Result<()>;
    unsafe fn rows(&self, plan: &RowsPlan) -> Result<()>;

    unsafe fn softmax(&self, plan: &SoftmaxPlan) -> Result<()> {
        // SAFETY: it is the same call.
        plan.as_rows(|plan| unsafe { self.rows(plan) })
    }

    unsafe fn norm(&self, plan: &NormPlan) -> Result<()> {
        // SAFETY: it is the same call.
        plan.as_rows(|plan| unsafe { self.rows(plan) })
    }

    /// One plan, or two that share no output and write both or neither.
    unsafe fn rope(&self, plans: &[RopePlan]) -> Result<()>;
    unsafe fn compact(&self, plan: &CompactPlan) -> Result<()>;
    unsafe fn count(&self, plan: &CountPlan) -> Result<()>;
    unsafe fn random(&self, plan: &RandomPlan) -> Result<()>;

    /// Gives nothing if it has no kernel for this. The host's tables then serve.
    unsafe fn sobol(&self, _: &SobolPlan) -> Option<Result<()>> {
        None
    }

    unsafe fn sample(&self, plan: &SamplePlan) -> Result<()>;
    unsafe fn top_k(&self, plan: &TopKPlan) -> Result<()>;
    /// Waits for the moments of a map's values, which are floats. The plan's output has no memory.
    unsafe fn moments(&self, plan: &MapPlan) -> Result<Moments>;
    /// If the plan yields moments, it waits for them.
    unsafe fn paths(&self, plan: &PathsPlan) -> Result<Vec<Moments>>;

    fn launch_bounds(&self) -> LaunchBounds;

    /// The most inputs and outputs that a program may have together. A larger one is cut into several passes.
    fn most_operands(&self) -> usize {
        usize::MAX
    }

    fn has_f64(&self) -> bool {
        true
    }

    /// The lengths of a line at which some kernel for `dtype` changes its path or its geometry.
    #[cfg(feature = "testing")]
    fn thresholds(&self, dtype: crate::DType) -> Vec<usize>;
}
