//! The back end of WGSL shaders, each compiled at its first use. It turns a plan into dispatches, which a
//! [`Driver`] runs: wgpu's, on Metal, Vulkan or DX12, or that of an engine's own Metal encoder.

mod bands;
pub mod binding;
pub mod buffers;
mod compact;
mod compile;
mod count;
mod driver;
mod dump;
mod folds;
mod job;
mod launch;
mod lines;
mod listing;
mod map;
mod moments;
pub mod msl;
mod operand;
mod paths;
mod prelude;
mod program;
mod random;
mod reduce;
mod rope;
mod rows;
mod sample;
mod scan;
mod segments;
mod space;
mod staging;
#[cfg(feature = "testing")]
mod testing;
mod top_k;
pub mod tuning;
pub mod variant;
mod worklists;

use std::sync::Arc;

#[cfg(feature = "wgpu")]
pub use driver::MAX_PARAMS_BYTES;
pub use driver::{Driver, ShaderDispatch};
use job::Job;
use tuning::Abilities;

use crate::backend::Backend;
use crate::plan::{
    CompactPlan, CountPlan, LaunchBounds, MapPlan, PathsPlan, RandomPlan, ReducePlan, RopePlan, RowsPlan,
    SamplePlan, ScanPlan, SegmentsPlan, TopKPlan,
};
use crate::{Device, Moments, Result};

/// A driver, and what the shaders may use of its GPU.
pub(crate) struct Wgsl {
    driver: Arc<dyn Driver>,
    abilities: Abilities,
}

impl Wgsl {
    pub fn device(driver: Arc<dyn Driver>, abilities: Abilities) -> Device {
        Device::new(driver.place(), Arc::new(Self { driver, abilities }))
    }

    #[cfg(any(feature = "wgpu-31", all(feature = "wgpu", feature = "testing")))]
    pub fn driver_of<D: Driver>(device: &Device) -> Option<&D> {
        (&*device.downcast::<Self>()?.driver as &dyn std::any::Any).downcast_ref()
    }

    fn job(&self) -> Job<'_> {
        Job::new(&*self.driver, self.abilities)
    }
}

macro_rules! families {
    ($($family:ident($plan:ty)),*) => {$(
        unsafe fn $family(&self, plan: &$plan) -> Result<()> {
            let mut job = self.job();
            $family::run(&mut job, plan)?;
            job.commit()
        }
    )*};
}

impl Backend for Wgsl {
    fn description(&self) -> String {
        self.driver.description()
    }

    fn allocate(&self, bytes: usize) -> Result<*mut u8> {
        self.driver.allocate(bytes).map(std::ptr::without_provenance_mut)
    }

    unsafe fn free(&self, address: *mut u8, _: usize) {
        self.driver.free(address.addr());
    }

    unsafe fn upload(&self, from: &[u8], to: *mut u8) -> Result<()> {
        self.driver.upload(from, to.addr())
    }

    unsafe fn download(&self, from: *const u8, to: *mut u8, bytes: usize) -> Result<()> {
        // SAFETY: `to` holds `bytes`.
        self.driver.download(from.addr(), bytes, &mut |at, part| unsafe {
            to.add(at).copy_from_nonoverlapping(part.as_ptr(), part.len())
        })
    }

    fn flush(&self) -> Result<()> {
        self.driver.flush()
    }

    fn synchronize(&self) -> Result<()> {
        self.driver.synchronize()
    }

    families!(
        compact(CompactPlan),
        count(CountPlan),
        map(MapPlan),
        reduce(ReducePlan),
        scan(ScanPlan),
        segments(SegmentsPlan),
        rows(RowsPlan),
        rope([RopePlan]),
        random(RandomPlan),
        sample(SamplePlan),
        top_k(TopKPlan)
    );

    unsafe fn moments(&self, plan: &MapPlan) -> Result<Moments> {
        moments::run(self.job(), plan)
    }

    unsafe fn paths(&self, plan: &PathsPlan) -> Result<Vec<Moments>> {
        paths::run(self.job(), plan)
    }

    fn most_operands(&self) -> usize {
        // The states of long rows take one.
        self.abilities.bindings.saturating_sub(1)
    }

    fn has_f64(&self) -> bool {
        false
    }

    fn launch_bounds(&self) -> LaunchBounds {
        tuning::LAUNCH_BOUNDS
    }

    #[cfg(feature = "testing")]
    fn thresholds(&self, dtype: crate::DType) -> Vec<usize> {
        tuning::thresholds(dtype)
    }
}
