//! How wgpu's errors become ours.

use wgpu::ErrorFilter;

use crate::error::{Result, error};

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
