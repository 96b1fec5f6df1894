//! A driver's buffers, which are kept for reuse.
//!
//! A buffer has no address, so it is given one: its number, above the bits of an offset. Views and plans then work
//! as they do on any device.

use std::collections::HashMap;
use std::hash::Hash;

use crate::error::{Result, ensure, error};
use crate::{DType, Device, Layout, Tensor};

const OFFSET_BITS: u32 = 40;
/// The most bytes that one buffer can have.
pub const LARGEST_BUFFER: u64 = 1 << (OFFSET_BITS - 1);
const MOST_IDLE_BUFFERS: usize = 256;

/// The number of the buffer that holds an address, and the offset into it.
pub fn split_address(address: usize) -> (usize, u64) {
    (address >> OFFSET_BITS, address as u64 % (1 << OFFSET_BITS))
}

/// Eight sizes to each doubling, so that a tensor that grows a little finds its last buffer again.
pub fn size_class(bytes: u64) -> u64 {
    bytes.next_multiple_of((bytes.next_power_of_two() / 16).max(256))
}

struct Pooled<B> {
    buffer: B,
    size: u64,
    /// The tensors that lie in it.
    users: usize,
}

/// Handles of `B` are equal if they are of one buffer.
pub struct Buffers<B> {
    entries: HashMap<usize, Pooled<B>>,
    last_number: usize,
    /// The numbers of those that the application may hold, which are never given to another tensor. Each has just
    /// one, since a dispatch must know which of its operands lie in a buffer that it writes.
    shared: HashMap<B, usize>,
    /// The sizes and numbers of those without users, oldest first.
    idle: Vec<(u64, usize)>,
}

impl<B> Default for Buffers<B> {
    fn default() -> Self {
        Self { entries: HashMap::new(), last_number: 0, shared: HashMap::new(), idle: Vec::new() }
    }
}

impl<B: Clone + Eq + Hash> Buffers<B> {
    /// The buffer, and its size.
    pub fn get(&self, number: usize) -> Result<(&B, u64)> {
        let entry = self.entries.get(&number).filter(|entry| entry.users > 0);
        entry
            .map(|entry| (&entry.buffer, entry.size))
            .ok_or_else(|| error!(Argument, "a view lies in no tensor of this device"))
    }

    /// Returns the address of its start.
    pub fn insert(&mut self, buffer: B, size: u64) -> usize {
        loop {
            self.last_number = self.last_number % ((1 << (usize::BITS - 1 - OFFSET_BITS)) - 1) + 1;
            if !self.entries.contains_key(&self.last_number) {
                self.entries.insert(self.last_number, Pooled { buffer, size, users: 1 });
                return self.last_number << OFFSET_BITS;
            }
        }
    }

    /// The address of an idle buffer of that size.
    pub fn reuse(&mut self, size: u64) -> Option<usize> {
        let (_, number) = self.idle.remove(self.idle.iter().rposition(|&(idle, _)| idle == size)?);
        self.entries.get_mut(&number)?.users = 1;
        Some(number << OFFSET_BITS)
    }

    /// Idle buffers hold on to `idle_bytes`, and the latest is kept whatever its size. Tells `dropped` the number
    /// of each that goes. Queued work keeps a buffer alive for as long as it needs it.
    pub fn free(&mut self, address: usize, idle_bytes: u64, mut dropped: impl FnMut(usize)) {
        let (number, _) = split_address(address);
        let Some(entry) = self.entries.get_mut(&number) else { return };
        entry.users -= 1;
        if entry.users > 0 {
            return;
        }
        if self.shared.remove(&entry.buffer).is_some() {
            self.entries.remove(&number);
            return dropped(number);
        }
        self.idle.push((entry.size, number));
        while self.idle.len() > MOST_IDLE_BUFFERS
            || self.idle.iter().rev().skip(1).map(|(size, _)| size).sum::<u64>() > idle_bytes
        {
            let (_, oldest) = self.idle.remove(0);
            self.entries.remove(&oldest);
            dropped(oldest);
        }
    }

    pub fn drop_idle(&mut self) {
        self.idle.drain(..).for_each(|(_, number)| drop(self.entries.remove(&number)));
    }
}

#[cfg_attr(not(any(feature = "wgpu-31", feature = "metal")), expect(dead_code, reason = "nothing is shared"))]
impl<B: Clone + Eq + Hash> Buffers<B> {
    /// Counts one more user of the application's buffer, and returns the address of its start.
    pub fn import(&mut self, buffer: &B, size: u64) -> usize {
        if let Some(&number) = self.shared.get(buffer) {
            self.entries.entry(number).and_modify(|entry| entry.users += 1);
            return number << OFFSET_BITS;
        }
        let address = self.insert(buffer.clone(), size);
        self.export(address);
        address
    }

    /// The buffer that holds an address, for the application to keep, and the offset into it.
    pub fn export(&mut self, address: usize) -> Option<(B, u64)> {
        let (number, offset) = split_address(address);
        let buffer = &self.entries.get(&number)?.buffer;
        self.shared.insert(buffer.clone(), number);
        Some((buffer.clone(), offset))
    }
}

/// The row-major tensor from `offset` on in an application's buffer of `size` bytes.
///
/// # Safety
/// `import` gives what [`Buffers::import`] does for that buffer, in the driver of `device`.
#[cfg_attr(not(any(feature = "wgpu-31", feature = "metal")), expect(dead_code, reason = "nothing is shared"))]
pub unsafe fn imported_tensor(
    device: &Device,
    (offset, size): (u64, u64),
    dtype: DType,
    shape: &[usize],
    import: impl FnOnce() -> usize,
) -> Result<Tensor> {
    let layout = Layout::contiguous(shape)?;
    let bytes = (layout.len() * dtype.size()) as u64;
    ensure!(
        offset.is_multiple_of(dtype.size() as u64),
        Argument,
        "{dtype} data at offset {offset} is not aligned to {} bytes",
        dtype.size()
    );
    ensure!(
        offset.checked_add(bytes).is_some_and(|end| end <= size),
        Argument,
        "{dtype} {shape:?} needs {bytes} bytes from offset {offset}, but the buffer has {size} that shaders can reach"
    );
    if bytes == 0 {
        return Tensor::zeros(device, dtype, shape);
    }
    let address = std::ptr::without_provenance_mut(import() + offset as usize);
    // SAFETY: the tensor lies within the buffer, and the driver has counted it.
    Ok(unsafe { Tensor::owning(device, address, dtype, layout) })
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
