//! The CPU back end.
//!
//! Each family cuts its operands into tiles, and runs a few passes of vector code over each while it is in cache.
//! Kernels see dense rows of a few dtypes only: `tile` brings everything else to that form and back.

#![expect(
    unsafe_op_in_unsafe_fn,
    reason = "kernels work through raw pointers from end to end, all under the conditions that `Backend` states"
)]

mod bounds;
mod bricks;
mod compact;
mod count;
mod folds;
mod helpers;
mod host;
mod map;
mod mixing;
mod moments;
mod norm;
mod parallel;
mod paths;
mod random;
mod reduce;
mod reorder;
mod room;
mod rope;
mod rows;
mod sample;
mod scan;
mod segments;
mod simd;
mod softmax;
mod streaming;
mod summarize;
mod summary;
mod tile;
mod tiling;
mod timeline;
mod top_k;
mod tuning;
mod workspace;

use std::alloc;

pub(crate) use host::Cpu;

use crate::Moments;
use crate::backend::Backend;
use crate::error::{Result, error};
use crate::plan::{
    CompactPlan, CountPlan, LaunchBounds, MapPlan, NormPlan, PathsPlan, RandomPlan, ReducePlan, RopePlan,
    RowsPlan, SamplePlan, ScanPlan, SegmentsPlan, SoftmaxPlan, TopKPlan,
};

const ALIGNMENT: usize = 64;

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

    families!(map: MapPlan, reduce: ReducePlan, scan: ScanPlan, segments: SegmentsPlan, softmax: SoftmaxPlan,
        norm: NormPlan, rope: [RopePlan], random: RandomPlan, rows: RowsPlan, sample: SamplePlan);

    families!(compact: CompactPlan, count: CountPlan, top_k: TopKPlan);

    unsafe fn moments(&self, plan: &MapPlan) -> Result<Moments> {
        Ok(moments::run(self.isa, plan))
    }

    unsafe fn paths(&self, plan: &PathsPlan) -> Result<Vec<Moments>> {
        paths::run(self.isa, plan)
    }

    fn launch_bounds(&self) -> LaunchBounds {
        tuning::LAUNCH_BOUNDS
    }

    #[cfg(feature = "testing")]
    fn thresholds(&self, dtype: crate::DType) -> Vec<usize> {
        tuning::thresholds(dtype)
    }
}
