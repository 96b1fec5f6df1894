//! Buffers, and the bind groups that name them. Both are kept for reuse.

use std::collections::HashMap;
use std::sync::Mutex;

use wgpu::{BindGroup, Buffer, BufferUsages};

use super::pipeline::Pipeline;
use super::queue::Submitter;
use super::scopes::scoped;
use crate::error::{Error, ErrorKind, Result, ensure, error};
use crate::lock::locked;
use crate::wgsl::binding::Windows;
use crate::wgsl::buffers::{Buffers, LARGEST_BUFFER, size_class};

/// What freed tensors may hold on to.
const IDLE_BYTES: u64 = 1 << 30;
const MAX_BIND_GROUPS: usize = 4096;

pub struct Allocator {
    device: wgpu::Device,
    /// In bytes.
    largest: u64,
    kept: Mutex<Kept>,
}

#[derive(Default)]
struct Kept {
    buffers: Buffers<Buffer>,
    bind_groups: HashMap<(usize, Windows), BindGroup>,
}

impl Allocator {
    pub fn new(device: &wgpu::Device) -> Self {
        let largest = device.limits().max_buffer_size.min(LARGEST_BUFFER) / 16 * 16;
        Self { device: device.clone(), largest, kept: Mutex::default() }
    }

    pub fn allocate(&self, submitter: &Submitter, bytes: usize) -> Result<usize> {
        submitter.check()?;
        let (place, limit) = (submitter.place, self.largest);
        ensure!(
            bytes as u64 <= limit,
            OutOfMemory,
            "{place} cannot allocate {bytes} bytes: its limit for one buffer is {limit}"
        );
        let size = size_class(bytes as u64).min(limit);
        if let Some(address) = locked(&self.kept).buffers.reuse(size) {
            return Ok(address);
        }
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        let buffer = self.create_buffer(submitter, size, usage)?;
        Ok(locked(&self.kept).buffers.insert(buffer, size))
    }

    /// Where memory is short, it lets go of idle buffers, waits for the queue to do so too, and tries again.
    pub fn create_buffer(&self, submitter: &Submitter, size: u64, usage: BufferUsages) -> Result<Buffer> {
        let description = wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false };
        let create = || scoped(&self.device, || self.device.create_buffer(&description));
        let out_of_memory = |error: &Error| error.kind() == ErrorKind::OutOfMemory;
        let buffer = match create() {
            Err(error) if out_of_memory(&error) => {
                let mut kept = locked(&self.kept);
                kept.buffers.drop_idle();
                kept.bind_groups.clear();
                drop(kept);
                submitter.finish()?;
                create()
            }
            first => first,
        };
        buffer.map_err(|error| match submitter.place {
            place if out_of_memory(&error) => error!(OutOfMemory, "{place} cannot allocate {size} bytes"),
            _ => error,
        })
    }

    pub fn free(&self, address: usize) {
        let Kept { buffers, bind_groups } = &mut *locked(&self.kept);
        buffers.free(address, IDLE_BYTES, |number| {
            bind_groups.retain(|(_, windows), _| windows.iter().all(|window| window.buffer != number));
        });
    }

    pub fn with_buffers<T>(&self, work: impl FnOnce(&mut Buffers<Buffer>) -> T) -> T {
        work(&mut locked(&self.kept).buffers)
    }

    pub fn buffer(&self, number: usize) -> Result<Buffer> {
        locked(&self.kept).buffers.get(number).map(|(buffer, _)| buffer.clone())
    }

    pub fn bind_group(
        &self,
        submitter: &Submitter,
        pipeline: &Pipeline,
        windows: &Windows,
    ) -> Result<BindGroup> {
        let mut kept = locked(&self.kept);
        let key = (pipeline.number, windows.clone());
        if let Some(group) = kept.bind_groups.get(&key) {
            return Ok(group.clone());
        }
        let mut entries = vec![submitter.params_entry()];
        for (binding, window) in (1..).zip(windows) {
            let (buffer, size) = (kept.buffers.get(window.buffer)?.0, window.size.try_into().ok());
            let resource =
                wgpu::BindingResource::Buffer(wgpu::BufferBinding { buffer, offset: window.offset, size });
            entries.push(wgpu::BindGroupEntry { binding, resource });
        }
        let description =
            wgpu::BindGroupDescriptor { label: None, layout: &pipeline.layout, entries: &entries };
        let group = scoped(&self.device, || self.device.create_bind_group(&description))?;
        if kept.bind_groups.len() == MAX_BIND_GROUPS {
            kept.bind_groups.clear();
        }
        Ok(kept.bind_groups.entry(key).or_insert(group).clone())
    }
}
