//! The wgpu back end: Metal, Vulkan and DX12, from one set of WGSL shaders that are compiled at their first use.

mod adapter;
mod compile;
mod folds;
mod gpu;
mod job;
mod kernel;
mod launch;
mod lines;
mod map;
mod memory;
mod moments;
mod norm;
mod operand;
mod paths;
mod program;
mod queue;
mod random;
mod reduce;
mod rope;
mod sample;
mod scan;
#[cfg(feature = "wgpu-31")]
mod shared;
mod softmax;
mod space;
#[cfg(feature = "testing")]
mod testing;
mod tuning;

use std::sync::Arc;

pub(crate) use adapter::{hardware_ordinals, software_ordinals};
use gpu::Gpu;
use job::Job;
use tuning::Chip;

use crate::backend::Backend;
use crate::plan::{
    LaunchBounds, MapPlan, NormPlan, PathsPlan, RandomPlan, ReducePlan, RopePlan, SamplePlan, ScanPlan,
    SoftmaxPlan,
};
use crate::{Device, Moments, Result};

/// A wgpu device, and what its kernels may use of it.
pub(crate) struct Wgpu {
    gpu: Arc<Gpu>,
    chip: Chip,
}

impl Wgpu {
    pub fn open(ordinal: usize) -> Result<Device> {
        adapter::open(ordinal).map(Self::device_of)
    }

    fn device_of(gpu: Arc<Gpu>) -> Device {
        Self { chip: Chip::of(&gpu.device), gpu }.into_device()
    }

    fn into_device(self) -> Device {
        Device::new(self.gpu.place, Arc::new(self))
    }
}

macro_rules! families {
    ($($family:ident($plan:ty)),*) => {$(
        unsafe fn $family(&self, plan: &$plan) -> Result<()> {
            let mut job = Job::new(self);
            $family::run(&mut job, plan)?;
            job.commit()
        }
    )*};
}

impl Backend for Wgpu {
    fn description(&self) -> String {
        let info = self.gpu.device.adapter_info();
        let driver = [format!("{:?}", info.backend), info.driver, info.driver_info];
        let known: Vec<_> = driver.into_iter().filter(|part| !part.is_empty()).collect();
        format!("{} ({})", info.name, known.join(", "))
    }

    fn allocate(&self, bytes: usize) -> Result<*mut u8> {
        self.gpu.allocate(bytes).map(std::ptr::without_provenance_mut)
    }

    unsafe fn free(&self, address: *mut u8, _: usize) {
        self.gpu.free(address.addr());
    }

    unsafe fn upload(&self, from: &[u8], to: *mut u8) -> Result<()> {
        self.gpu.upload(from, to.addr())
    }

    unsafe fn download(&self, from: *const u8, to: *mut u8, bytes: usize) -> Result<()> {
        // SAFETY: `to` holds `bytes`.
        self.gpu.download(from.addr(), bytes, |at, part| unsafe {
            to.add(at).copy_from_nonoverlapping(part.as_ptr(), part.len())
        })
    }

    fn flush(&self) -> Result<()> {
        self.gpu.flush()
    }

    fn synchronize(&self) -> Result<()> {
        self.gpu.synchronize()
    }

    families!(
        map(MapPlan),
        reduce(ReducePlan),
        scan(ScanPlan),
        softmax(SoftmaxPlan),
        norm(NormPlan),
        rope([RopePlan]),
        random(RandomPlan),
        sample(SamplePlan)
    );

    unsafe fn moments(&self, plan: &MapPlan) -> Result<Moments> {
        moments::run(self, plan)
    }

    unsafe fn paths(&self, plan: &PathsPlan) -> Result<Vec<Moments>> {
        paths::run(self, plan)
    }

    fn launch_bounds(&self) -> LaunchBounds {
        tuning::LAUNCH_BOUNDS
    }

    #[cfg(feature = "testing")]
    fn thresholds(&self, dtype: crate::DType) -> Vec<usize> {
        tuning::thresholds(dtype)
    }
}
