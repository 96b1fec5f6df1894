//! The CUDA back end.
use crate::Device;
use crate::backend::{Backend, Place};
use crate::error::{Result, error};
use crate::plan::*;
use std::sync::Arc;
pub(crate) struct Cuda;
impl Cuda {
    pub fn count() -> Result<usize> {
        Ok(0)
    }
    pub fn open(_: usize) -> Result<Arc<Self>> {
        Err(error!(Unavailable, "no CUDA driver was found"))
    }
    pub fn on_stream(&self, _: *mut std::ffi::c_void) -> Arc<Self> {
        Arc::new(Self)
    }
    pub fn into_device(self: Arc<Self>) -> Device {
        Device::new(Place::Cuda(0), self)
    }
}
impl Backend for Cuda {
    fn description(&self) -> String {
        todo!()
    }
    fn allocate(&self, _: usize) -> Result<*mut u8> {
        todo!()
    }
    unsafe fn free(&self, _: *mut u8, _: usize) {
        todo!()
    }
    unsafe fn upload(&self, _: &[u8], _: *mut u8) -> Result<()> {
        todo!()
    }
    unsafe fn download(&self, _: *const u8, _: *mut u8, _: usize) -> Result<()> {
        todo!()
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
