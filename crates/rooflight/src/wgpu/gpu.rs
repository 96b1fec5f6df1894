//! One wgpu device with all that is kept for it, and how its failures become errors.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use wgpu::ErrorFilter;

use super::kernel::Pipelines;
use super::memory::Memory;
use super::queue::{Pending, Submitter};
use super::tuning::Chip;
use crate::backend::Place;
use crate::error::{Error, Result, error};

pub struct Gpu {
    pub place: Place,
    pub device: wgpu::Device,
    pub limits: wgpu::Limits,
    pub submitter: Submitter,
    pub pipelines: Pipelines,
    /// Taken after `pending`, where both are needed.
    pub memory: Mutex<Memory>,
    pub pending: Mutex<Pending>,
    /// Once queued work has been lost, nothing on the device can be trusted.
    failure: OnceLock<Error>,
}

impl Gpu {
    pub fn new(place: Place, device: wgpu::Device, queue: wgpu::Queue) -> Result<Arc<Self>> {
        let limits = device.limits();
        Chip::check(&limits).map_err(|error| error.in_op(&place.to_string()))?;
        let submitter = scoped(&device, || Submitter::new(&device, queue))?;
        Ok(Arc::new(Self {
            place,
            device,
            limits,
            submitter,
            pipelines: Pipelines::default(),
            memory: Mutex::default(),
            pending: Mutex::default(),
            failure: OnceLock::new(),
        }))
    }

    pub fn check(&self) -> Result<()> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    /// Fails this call and every later one, with the first cause that was found.
    pub fn fail(&self, cause: impl fmt::Display) -> Error {
        let place = self.place;
        self.failure
            .get_or_init(|| error!(Backend, "{place} has failed, and its tensors are lost: {cause}"))
            .clone()
    }
}

/// Runs calls of wgpu, which would otherwise panic on an error.
pub fn scoped<T>(device: &wgpu::Device, calls: impl FnOnce() -> T) -> Result<T> {
    let filters = [ErrorFilter::Validation, ErrorFilter::Internal, ErrorFilter::OutOfMemory];
    let scopes = filters.map(|filter| device.push_error_scope(filter));
    let result = calls();
    // Every scope is popped, last first. Out of memory comes first too, since it causes the others.
    let causes = scopes.into_iter().rev().map(|scope| pollster::block_on(scope.pop()));
    match causes.fold(None, Option::or) {
        None => Ok(result),
        Some(wgpu::Error::OutOfMemory { .. }) => Err(error!(OutOfMemory, "the GPU is out of memory")),
        Some(cause) => Err(error!(Backend, "wgpu: {}", cause.to_string().trim_end())),
    }
}

pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
