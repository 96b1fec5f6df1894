//! The CUDA back end. Kernels are compiled by NVRTC at their first use, so that building needs no toolkit.

mod access;
mod bands;
mod boxes;
mod bricks;
mod cache;
mod columns;
mod compact;
mod compile;
mod count;
mod driver;
mod kernel;
mod library;
mod lookback;
mod lookups;
mod map;
mod map_bricks;
mod moments;
mod numbering;
mod nvrtc;
mod offsets;
mod panels;
mod params;
mod paths;
mod prelude;
mod program;
mod random;
mod reduce;
mod reduce_columns;
mod replay;
mod rope;
mod row_program;
mod rows;
mod running;
mod sample;
mod scan;
mod scan_bricks;
mod scan_columns;
mod scan_rows;
mod scratch;
mod segments;
mod sobol;
mod space;
mod sys;
#[cfg(feature = "testing")]
mod testing;
mod top_k;
mod tuning;

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

pub(crate) use driver::gpu_count;
use driver::{Gpu, Stream};
use tuning::Chip;

use crate::backend::{Backend, Place};
use crate::error::ensure;
use crate::plan::{
    CompactPlan, CountPlan, LaunchBounds, MapPlan, NormPlan, PathsPlan, RandomPlan, ReducePlan, RopePlan,
    RowsPlan, SamplePlan, ScanPlan, SegmentsPlan, SobolPlan, SoftmaxPlan, TopKPlan,
};
use crate::{Device, Moments, Result};

/// Loads may read the rest of the vector that holds a tensor's last element.
const ALLOCATION_UNIT: usize = tuning::VECTOR_BYTES;

/// One stream of one GPU.
pub(crate) struct Cuda {
    ordinal: u32,
    chip: Chip,
    /// With none, calls only compile their kernels, which is how they are tested where there is no GPU.
    stream: Option<Stream>,
    scratch: Mutex<Vec<scratch::ScratchBuffer>>,
}

impl Cuda {
    fn new(ordinal: u32, chip: Chip, stream: Option<Stream>) -> Arc<Self> {
        Arc::new(Self { ordinal, chip, stream, scratch: Mutex::default() })
    }

    pub fn open(ordinal: usize) -> Result<Arc<Self>> {
        static OPENED: Mutex<BTreeMap<usize, Arc<Cuda>>> = Mutex::new(BTreeMap::new());
        let mut opened = OPENED.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(cuda) = opened.get(&ordinal) {
            return Ok(cuda.clone());
        }
        let gpu = Gpu::open(ordinal, compile::check_target)?;
        let gpu: &'static Gpu = Box::leak(Box::new(gpu));
        Ok(opened
            .entry(ordinal)
            .or_insert(Self::new(ordinal as u32, gpu.chip, Some(gpu.main_stream())))
            .clone())
    }

    pub fn on_stream(&self, handle: *mut c_void) -> Arc<Self> {
        Self::new(
            self.ordinal,
            self.chip,
            self.stream.map(|stream| Stream { handle: handle.cast(), ..stream }),
        )
    }

    pub fn into_device(self: Arc<Self>) -> Device {
        Device::new(Place::Cuda(self.ordinal), self)
    }
}

impl Drop for Cuda {
    fn drop(&mut self) {
        if let Some(stream) = self.stream {
            let buffers = self.scratch.get_mut().unwrap_or_else(PoisonError::into_inner);
            buffers.drain(..).for_each(|buffer| buffer.release(stream));
        }
    }
}

macro_rules! families {
    ($($family:ident($plan:ty)),*) => {$(
        unsafe fn $family(&self, plan: &$plan) -> Result<()> {
            // SAFETY: the plan is valid.
            unsafe { $family::run(self, plan) }
        }
    )*};
}

/// An address for a device that only compiles. Arrays that shared one would be taken for the same, and get other kernels.
fn unbacked(bytes: usize) -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1 << 20);
    NEXT.fetch_add(bytes.max(1).next_multiple_of(256) as u64, Ordering::Relaxed)
}

impl Cuda {
    fn check_may_wait(&self) -> Result<()> {
        let is_captured = self.stream.map(Stream::capture).transpose()?.flatten().is_some();
        ensure!(
            !is_captured,
            Unsupported,
            "a call that waits for the GPU cannot be captured in a CUDA graph"
        );
        Ok(())
    }
}

impl Backend for Cuda {
    fn description(&self) -> String {
        let name = self.stream.map_or("no GPU", |stream| &stream.gpu.name);
        let (major, minor) = nvrtc::Nvrtc::chosen(self.chip.capability).version;
        format!("{name} (sm_{}, NVRTC {major}.{minor})", self.chip.capability)
    }

    fn allocate(&self, bytes: usize) -> Result<*mut u8> {
        let padded = bytes.next_multiple_of(ALLOCATION_UNIT);
        let address = self.stream.map_or_else(|| Ok(unbacked(padded)), |stream| stream.allocate(padded))?;
        #[cfg(feature = "testing")]
        if let Some(stream) = self.stream.filter(|_| padded > bytes && crate::probes::writes_padding()) {
            // SAFETY: the memory is new, and on an error nobody has seen it.
            unsafe {
                stream.zero(address + bytes as u64, padded - bytes).inspect_err(|_| stream.free(address))?
            };
        }
        Ok(std::ptr::without_provenance_mut(address as usize))
    }

    unsafe fn free(&self, address: *mut u8, _: usize) {
        if let Some(stream) = self.stream {
            // SAFETY: the caller's condition.
            unsafe { stream.free(address.addr() as u64) };
        }
    }

    unsafe fn upload(&self, from: &[u8], to: *mut u8) -> Result<()> {
        let Some(stream) = self.stream else { return Ok(()) };
        self.check_may_wait()?;
        // SAFETY: `to` has room, and the wait keeps `from` alive even if it is pinned and so read late.
        unsafe { stream.copy(from.as_ptr(), to, from.len()) }.and_then(|()| stream.synchronize())
    }

    unsafe fn download(&self, from: *const u8, to: *mut u8, bytes: usize) -> Result<()> {
        self.check_may_wait()?;
        // SAFETY: both sides hold `bytes` until the wait ends.
        unsafe {
            match self.stream {
                Some(stream) => stream.copy(from, to, bytes)?,
                None => to.write_bytes(0, bytes),
            }
        }
        self.synchronize()
    }

    fn synchronize(&self) -> Result<()> {
        self.stream.map_or(Ok(()), Stream::synchronize)
    }

    families!(
        compact(CompactPlan),
        count(CountPlan),
        map(MapPlan),
        reduce(ReducePlan),
        scan(ScanPlan),
        segments(SegmentsPlan),
        rope([RopePlan]),
        random(RandomPlan),
        sample(SamplePlan),
        top_k(TopKPlan)
    );

    unsafe fn moments(&self, plan: &MapPlan) -> Result<Moments> {
        // SAFETY: the plan is valid.
        unsafe { moments::run(self, plan) }
    }

    unsafe fn paths(&self, plan: &PathsPlan) -> Result<Vec<Moments>> {
        // SAFETY: the plan is valid.
        unsafe { paths::run(self, plan) }
    }

    unsafe fn sobol(&self, plan: &SobolPlan) -> Option<Result<()>> {
        // SAFETY: the plan is valid.
        Some(unsafe { sobol::run(self, plan) })
    }

    unsafe fn rows(&self, plan: &RowsPlan) -> Result<()> {
        // SAFETY: the plan is valid.
        unsafe { row_program::run(self, plan, true, None) }
    }

    unsafe fn softmax(&self, plan: &SoftmaxPlan) -> Result<()> {
        // SAFETY: the plan is valid.
        unsafe { replay::softmax(self, plan) }
    }

    unsafe fn norm(&self, plan: &NormPlan) -> Result<()> {
        // SAFETY: the plan is valid.
        unsafe { replay::norm(self, plan) }
    }

    fn launch_bounds(&self) -> LaunchBounds {
        self.chip.launch_bounds()
    }

    #[cfg(feature = "testing")]
    fn thresholds(&self, dtype: crate::DType) -> Vec<usize> {
        tuning::thresholds(self.chip, dtype)
    }
}
