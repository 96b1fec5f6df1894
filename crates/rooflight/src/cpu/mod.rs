//! The CPU back end.
use crate::backend::Backend;
use crate::error::{Result, error};
use crate::plan::*;
use std::alloc;

const ALIGNMENT: usize = 64;

pub(crate) struct Cpu;
impl Cpu {
    pub fn best() -> Self {
        Self
    }
    /// The instruction sets below the best that this machine has, by name.
    #[cfg(feature = "testing")]
    pub fn lesser() -> Vec<(&'static str, Self)> {
        Vec::new()
    }
}
impl Backend for Cpu {
    fn description(&self) -> String {
        "CPU".into()
    }
    fn allocate(&self, bytes: usize) -> Result<*mut u8> {
        // SAFETY: the size is not 0.
        let address =
            alloc::Layout::from_size_align(bytes, ALIGNMENT).map(|layout| unsafe { alloc::alloc(layout) });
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
    unsafe fn map(&self, _: &MapPlan) -> Result<()> {
        Err(error!(Unsupported, "no kernel"))
    }
    unsafe fn reduce(&self, _: &ReducePlan) -> Result<()> {
        Err(error!(Unsupported, "no kernel"))
    }
    unsafe fn scan(&self, _: &ScanPlan) -> Result<()> {
        Err(error!(Unsupported, "no kernel"))
    }
    unsafe fn softmax(&self, _: &SoftmaxPlan) -> Result<()> {
        Err(error!(Unsupported, "no kernel"))
    }
    unsafe fn norm(&self, _: &NormPlan) -> Result<()> {
        Err(error!(Unsupported, "no kernel"))
    }
    unsafe fn rope(&self, _: &RopePlan) -> Result<()> {
        Err(error!(Unsupported, "no kernel"))
    }
    unsafe fn random(&self, _: &RandomPlan) -> Result<()> {
        Err(error!(Unsupported, "no kernel"))
    }
    #[cfg(feature = "testing")]
    fn thresholds(&self, _: crate::DType) -> Vec<usize> {
        Vec::new()
    }
}
