//! The CPU back end.
//!
//! Each family cuts its operands into tiles, and runs a few passes of vector code over each while it is in cache.
//! Kernels see dense rows of a few dtypes only: `tile` brings everything else to that form and back.

#![expect(
    unsafe_op_in_unsafe_fn,
    reason = "kernels work through raw pointers from end to end, all under the conditions that `Backend` states"
)]

mod chip;
mod helpers;
mod map;
mod moments;
mod norm;
mod parallel;
mod paths;
mod random;
mod reduce;
mod rope;
mod sample;
mod scan;
mod simd;
mod softmax;
mod streaming;
mod summary;
mod tile;
mod tiling;
mod tuning;
mod workspace;

use std::alloc;

use simd::Isa;
use streaming::Stores;

use crate::Moments;
use crate::backend::Backend;
use crate::error::{Result, error};
use crate::plan::{
    LaunchBounds, MapPlan, NormPlan, Origin, PathsPlan, RandomPlan, ReducePlan, RopePlan, SamplePlan,
    ScanPlan, SoftmaxPlan,
};

const ALIGNMENT: usize = 64;

pub(crate) struct Cpu {
    isa: Isa,
    /// Outputs of this many bytes or more are streamed, by the kernels whose stores are no more than `streamed`.
    streamed_bytes: usize,
    streamed: Option<Stores>,
}

impl Cpu {
    pub fn best() -> Self {
        let isa = Isa::available().next().unwrap_or(Isa::Baseline);
        Self { isa, streamed_bytes: tuning::STREAMED_BYTES, streamed: streaming::gains() }
    }

    /// The instruction sets below the best that this machine has, and the best with all streamed that can be.
    #[cfg(feature = "testing")]
    pub fn forced_paths() -> Vec<(&'static str, Self)> {
        let lesser = Isa::available().skip(1).map(|isa| (isa.name(), Self { isa, ..Self::best() }));
        let streamed = Self { streamed_bytes: 0, streamed: Some(Stores::AmidLoads), ..Self::best() };
        lesser.chain(cfg!(target_arch = "x86_64").then_some(("streamed", streamed))).collect()
    }

    /// Tells `work` whether to stream `count` elements to `out`. Those of an input are in cache already.
    #[inline(always)]
    fn writing(&self, stores: Stores, out: Origin, count: usize, inputs: &[Origin], work: impl FnOnce(bool)) {
        let streams = count * out.dtype.size() >= self.streamed_bytes
            && Some(stores) <= self.streamed
            && inputs.iter().all(|input| input.address != out.address);
        work(streams);
        if streams {
            streaming::fence();
        }
    }
}

/// A method for each family, which is a module of the same name. None can fail.
macro_rules! families {
    ($($family:ident: $plan:ty),*) => {$(
        unsafe fn $family(&self, plan: &$plan) -> Result<()> {
            $family::run(self, plan);
            Ok(())
        }
    )*};
}

impl Backend for Cpu {
    fn description(&self) -> String {
        let threads = rayon::current_num_threads();
        format!("CPU with {}, {threads} thread{}", self.isa.name(), if threads == 1 { "" } else { "s" })
    }

    fn allocate(&self, bytes: usize) -> Result<*mut u8> {
        let layout = alloc::Layout::from_size_align(bytes, ALIGNMENT);
        // SAFETY: the size is not 0.
        let address = layout.map(|layout| unsafe { alloc::alloc(layout) });
        address
            .ok()
            .filter(|address| !address.is_null())
            .ok_or_else(|| error!(OutOfMemory, "cpu cannot allocate {bytes} bytes"))
    }

    unsafe fn free(&self, address: *mut u8, bytes: usize) {
        // SAFETY: `allocate` made the address with this layout.
        unsafe { alloc::dealloc(address, alloc::Layout::from_size_align_unchecked(bytes, ALIGNMENT)) }
    }

    unsafe fn upload(&self, from: &[u8], to: *mut u8) -> Result<()> {
        // SAFETY: the caller's conditions are the same.
        unsafe { self.download(from.as_ptr(), to, from.len()) }
    }

    unsafe fn download(&self, from: *const u8, to: *mut u8, bytes: usize) -> Result<()> {
        // SAFETY: both sides hold `bytes`, in different allocations.
        unsafe { to.copy_from_nonoverlapping(from, bytes) };
        Ok(())
    }

    fn synchronize(&self) -> Result<()> {
        Ok(())
    }

    families!(map: MapPlan, reduce: ReducePlan, scan: ScanPlan, softmax: SoftmaxPlan, norm: NormPlan, rope: [RopePlan],
        random: RandomPlan, sample: SamplePlan);

    unsafe fn moments(&self, plan: &MapPlan) -> Result<Moments> {
        Ok(moments::run(self.isa, plan))
    }

    unsafe fn paths(&self, plan: &PathsPlan) -> Result<Vec<Moments>> {
        Ok(paths::run(self.isa, plan))
    }

    unsafe fn rows(&self, _: &crate::plan::RowsPlan) -> Result<()> {
        Err(crate::error::error!(Unsupported, "this back end has no row programs"))
    }

    fn launch_bounds(&self) -> LaunchBounds {
        tuning::LAUNCH_BOUNDS
    }

    #[cfg(feature = "testing")]
    fn thresholds(&self, dtype: crate::DType) -> Vec<usize> {
        tuning::thresholds(dtype)
    }
}
