//! Buffers, and the bind groups that name them. Both are kept for reuse.
//!
//! A buffer has no address, so it is given one: its number, above the bits of an offset. Views and plans then work
//! as they do on any device.

use std::collections::HashMap;

use arrayvec::ArrayVec;
use wgpu::{BindGroup, Buffer, BufferUsages};

use super::gpu::{Gpu, locked, scoped};
use super::kernel::{MAX_BINDINGS, Pipeline};
use crate::error::{Error, ErrorKind, Result, ensure, error};

const OFFSET_BITS: u32 = 40;
/// What freed tensors may hold on to. The latest is kept whatever its size.
const IDLE_BYTES: u64 = 1 << 30;
const MAX_BIND_GROUPS: usize = 4096;

/// The number of the buffer that holds an address, and the offset into it.
pub fn split_address(address: usize) -> (usize, u64) {
    (address >> OFFSET_BITS, address as u64 % (1 << OFFSET_BITS))
}

/// The part of a buffer that one binding shows.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Window {
    pub buffer: usize,
    pub offset: u64,
    pub size: u64,
}

pub type Windows = ArrayVec<Window, MAX_BINDINGS>;

struct Entry {
    buffer: Buffer,
    /// The tensors that lie in it.
    users: usize,
    /// The application may hold it, so it is never given to another tensor.
    shared: bool,
}

#[derive(Default)]
pub struct Memory {
    entries: HashMap<usize, Entry>,
    last_number: usize,
    /// The numbers of the application's buffers. Each has just one, since a dispatch must know which of its
    /// operands lie in the buffer that it writes.
    shared: HashMap<Buffer, usize>,
    /// The sizes and numbers of the buffers without users, oldest first.
    idle: Vec<(u64, usize)>,
    bind_groups: HashMap<(usize, Windows), BindGroup>,
}

impl Memory {
    pub fn buffer(&self, number: usize) -> Result<&Buffer> {
        let entry = self.entries.get(&number).filter(|entry| entry.users > 0);
        entry
            .map(|entry| &entry.buffer)
            .ok_or_else(|| error!(Argument, "a view lies in no tensor of this device"))
    }

    fn insert(&mut self, buffer: Buffer) -> usize {
        loop {
            self.last_number = self.last_number % ((1 << (usize::BITS - 1 - OFFSET_BITS)) - 1) + 1;
            if !self.entries.contains_key(&self.last_number) {
                self.entries.insert(self.last_number, Entry { buffer, users: 1, shared: false });
                return self.last_number;
            }
        }
    }

    /// Queued work keeps the buffer alive for as long as it needs it.
    fn remove(&mut self, number: usize) {
        if let Some(entry) = self.entries.remove(&number) {
            self.shared.remove(&entry.buffer);
        }
        self.bind_groups.retain(|(_, windows), _| windows.iter().all(|window| window.buffer != number));
    }

    fn reuse(&mut self, size: u64) -> Option<usize> {
        let (_, number) = self.idle.remove(self.idle.iter().rposition(|&(idle, _)| idle == size)?);
        self.entries.get_mut(&number)?.users = 1;
        Some(number)
    }

    fn trim(&mut self, bytes: u64, buffers: usize) {
        while self.idle.len() > buffers
            || self.idle.iter().rev().skip(1).map(|(size, _)| size).sum::<u64>() > bytes
        {
            let (_, number) = self.idle.remove(0);
            self.remove(number);
        }
    }

    /// Returns the address of the buffer's start.
    #[cfg(feature = "wgpu-31")]
    pub fn import(&mut self, buffer: &Buffer) -> usize {
        let number = match self.shared.get(buffer) {
            Some(&number) => {
                self.entries.entry(number).and_modify(|entry| entry.users += 1);
                number
            }
            None => self.insert(buffer.clone()),
        };
        self.export(number);
        number << OFFSET_BITS
    }

    #[cfg(feature = "wgpu-31")]
    pub fn export(&mut self, number: usize) -> Option<Buffer> {
        let entry = self.entries.get_mut(&number)?;
        entry.shared = true;
        self.shared.insert(entry.buffer.clone(), number);
        Some(entry.buffer.clone())
    }
}

/// Eight sizes to each doubling, so that a tensor that grows a little finds its last buffer again.
fn size_class(bytes: u64) -> u64 {
    bytes.next_multiple_of((bytes.next_power_of_two() / 16).max(256))
}

impl Gpu {
    pub fn allocate(&self, bytes: usize) -> Result<usize> {
        self.check()?;
        let (place, limit) = (self.place, self.limits.max_buffer_size.min(1 << (OFFSET_BITS - 1)) / 16 * 16);
        ensure!(
            bytes as u64 <= limit,
            OutOfMemory,
            "{place} cannot allocate {bytes} bytes: its limit for one buffer is {limit}"
        );
        let size = size_class(bytes as u64).min(limit);
        if let Some(number) = locked(&self.memory).reuse(size) {
            return Ok(number << OFFSET_BITS);
        }
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        let buffer = self.create_buffer(size, usage)?;
        Ok(locked(&self.memory).insert(buffer) << OFFSET_BITS)
    }

    pub fn create_buffer(&self, size: u64, usage: BufferUsages) -> Result<Buffer> {
        let description = wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false };
        let create = || scoped(&self.device, || self.device.create_buffer(&description));
        let out_of_memory = |error: &Error| error.kind() == ErrorKind::OutOfMemory;
        let buffer = match create() {
            Err(error) if out_of_memory(&error) => {
                locked(&self.memory).trim(0, 0);
                self.finish()?;
                create()
            }
            first => first,
        };
        buffer.map_err(|error| match self.place {
            place if out_of_memory(&error) => error!(OutOfMemory, "{place} cannot allocate {size} bytes"),
            _ => error,
        })
    }

    /// The buffer may be reused at once, since the queue runs in order.
    pub fn free(&self, address: usize) {
        let (mut memory, (number, _)) = (locked(&self.memory), split_address(address));
        let Some(entry) = memory.entries.get_mut(&number) else { return };
        entry.users -= 1;
        match (entry.users, entry.shared, entry.buffer.size()) {
            (0, true, _) => memory.remove(number),
            (0, false, size) => {
                memory.idle.push((size, number));
                memory.trim(IDLE_BYTES, 256);
            }
            _ => {}
        }
    }

    pub fn buffer_size(&self, number: usize) -> Result<u64> {
        locked(&self.memory).buffer(number).map(Buffer::size)
    }

    pub fn bind_group(&self, pipeline: &Pipeline, windows: Windows) -> Result<BindGroup> {
        let mut memory = locked(&self.memory);
        let key = (pipeline.number, windows);
        if let Some(group) = memory.bind_groups.get(&key) {
            return Ok(group.clone());
        }
        let mut entries = vec![self.submitter.params_entry()];
        for (&binding, window) in pipeline.bindings.iter().zip(&key.1) {
            let (buffer, size) = (memory.buffer(window.buffer)?, window.size.try_into().ok());
            let resource =
                wgpu::BindingResource::Buffer(wgpu::BufferBinding { buffer, offset: window.offset, size });
            entries.push(wgpu::BindGroupEntry { binding, resource });
        }
        let description =
            wgpu::BindGroupDescriptor { label: None, layout: &pipeline.layout, entries: &entries };
        let group = scoped(&self.device, || self.device.create_bind_group(&description))?;
        if memory.bind_groups.len() == MAX_BIND_GROUPS {
            memory.bind_groups.clear();
        }
        Ok(memory.bind_groups.entry(key).or_insert(group).clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_class_wastes_at_most_an_eighth() {
        for bytes in (1..5000).chain([1 << 27, (1 << 27) + 1, 3 << 30]) {
            let size = size_class(bytes);
            assert!(
                size >= bytes && size.is_multiple_of(16) && size - bytes < (bytes / 8).max(256),
                "{bytes}"
            );
        }
    }
}
