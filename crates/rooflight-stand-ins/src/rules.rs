//! What Metal, and wgpu above it, require of a dispatch.

use anyhow::{Result, ensure};
use rooflight::metal::Buffer;

use crate::caller::{SlotNeeds, SlotSpace};
use crate::memory::EmulatedBuffer;

pub const SLOTS: usize = 31;
const MOST_BYTES: usize = 4096;
const THREADGROUP_MEMORY: usize = 32 << 10;

/// A dispatch, with all that it uses kept alive, as a command buffer keeps it.
#[derive(Clone)]
pub struct RecordedDispatch {
    pub bytes: Vec<(usize, EmulatedBuffer)>,
    pub buffers: Vec<BoundBuffer>,
    pub threadgroup_memory: Vec<usize>,
    pub threadgroups: [usize; 2],
    pub threads: usize,
}

#[derive(Clone)]
pub struct BoundBuffer {
    pub slot: usize,
    pub buffer: EmulatedBuffer,
    pub offset: usize,
    pub length: usize,
    pub written: bool,
}

impl RecordedDispatch {
    /// The types' sizes and alignments are checked as it runs, by the shader's own compiler.
    pub fn check_for_metal(&self, signature: &SlotNeeds) -> Result<()> {
        let mut slots: Vec<_> =
            self.bytes.iter().map(|own| own.0).chain(self.buffers.iter().map(|own| own.slot)).collect();
        slots.sort_unstable();
        ensure!(
            slots.is_sorted_by(|a, b| a < b) && slots.last() < Some(&SLOTS),
            "the slots {slots:?} clash or are too high"
        );
        for &(slot, space) in &signature.slots {
            let written = self.buffers.iter().find(|own| own.slot == slot).map(|own| own.written);
            ensure!(slots.contains(&slot), "slot {slot} is not set");
            ensure!(
                (space == SlotSpace::Constant) == written.is_none(),
                "slot {slot} is {space:?}, and is not set as that"
            );
            ensure!(
                space != SlotSpace::Writable || written == Some(true),
                "slot {slot} is writable, and is not marked so"
            );
        }
        for (slot, bytes) in &self.bytes {
            ensure!(
                (1..=MOST_BYTES).contains(&bytes.length()),
                "slot {slot} is set to {} bytes",
                bytes.length()
            );
        }
        for (number, own @ BoundBuffer { slot, offset, length, .. }) in self.buffers.iter().enumerate() {
            ensure!(offset.is_multiple_of(4), "slot {slot} has the offset {offset}");
            ensure!(offset + length <= own.buffer.length(), "slot {slot} passes the end of its buffer");
            for other in self.buffers[..number].iter().filter(|other| other.buffer == own.buffer) {
                let apart = offset + length <= other.offset || other.offset + other.length <= *offset;
                ensure!(
                    apart || !(own.written || other.written),
                    "slots {} and {slot} overlap, and one is written",
                    other.slot
                );
            }
        }
        let lengths = &self.threadgroup_memory;
        ensure!(
            lengths.len() == signature.shared
                && lengths.iter().all(|length| length.is_multiple_of(16))
                && lengths.iter().sum::<usize>() <= THREADGROUP_MEMORY,
            "threadgroup memory of {lengths:?} does not suit {} arguments",
            signature.shared
        );
        ensure!(
            self.threads == 256 && !self.threadgroups.contains(&0),
            "the grid is empty, or has other threadgroups"
        );
        Ok(())
    }

    /// What it adds for its own shaders.
    pub fn check_for_wgpu(&self) -> Result<()> {
        for own @ BoundBuffer { slot, offset, length, .. } in &self.buffers {
            ensure!(
                offset.is_multiple_of(256) && length.is_multiple_of(4),
                "slot {slot} is {length} bytes from {offset}"
            );
            let mixed =
                self.buffers.iter().any(|other| other.buffer == own.buffer && other.written != own.written);
            ensure!(!mixed, "the buffer in slot {slot} is bound both to be read only and to be written");
        }
        ensure!(
            self.threadgroups.iter().all(|&extent| extent <= 0xffff),
            "the grid is {:?}",
            self.threadgroups
        );
        Ok(())
    }

    /// Whether its marks order it after `earlier`.
    pub fn follows(&self, earlier: &Self) -> bool {
        let clash = |own: &BoundBuffer, other: &BoundBuffer| {
            own.buffer == other.buffer && (own.written || other.written)
        };
        self.buffers.iter().any(|own| earlier.buffers.iter().any(|other| clash(own, other)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_fault_of_a_dispatch_is_caught() {
        let slots = vec![(0, SlotSpace::Constant), (1, SlotSpace::Writable), (2, SlotSpace::ReadOnly)];
        let (signature, buffer) =
            (SlotNeeds { slots, shared: 1, cooperates: false }, EmulatedBuffer::holding(&[0; 510]));
        let bound = |slot, offset| BoundBuffer {
            slot,
            buffer: buffer.clone(),
            offset,
            length: 252,
            written: slot == 1,
        };
        let sound = RecordedDispatch {
            bytes: vec![(0, EmulatedBuffer::holding(&[0; 16]))],
            buffers: vec![bound(1, 0), bound(2, 256)],
            threadgroup_memory: vec![64],
            threadgroups: [1, 1],
            threads: 256,
        };
        sound.check_for_metal(&signature).unwrap();
        assert!(sound.check_for_wgpu().unwrap_err().to_string().contains("both to be read only"));
        let faults: [(fn(&mut RecordedDispatch), _); _] = [
            (|own| own.buffers[1].slot = 1, "clash"),
            (|own| own.buffers[1].slot = 3, "slot 2 is not set"),
            (|own| own.buffers[0].written = false, "not marked"),
            (|own| own.buffers[1].offset = 254, "the offset 254"),
            (|own| own.buffers[1].length = 256, "passes the end"),
            (|own| own.buffers[1].offset = 248, "overlap"),
            (|own| own.threadgroup_memory[0] = 60, "threadgroup memory"),
            (|own| own.bytes[0].1 = EmulatedBuffer::holding(&[0; 4100]), "4100 bytes"),
        ];
        for (spoil, cause) in faults {
            let mut command = sound.clone();
            spoil(&mut command);
            let error = command.check_for_metal(&signature).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
