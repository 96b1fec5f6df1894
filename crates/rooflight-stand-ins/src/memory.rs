//! The emulator's buffers.

use std::cell::UnsafeCell;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use anyhow::Result;
use rooflight::metal::Buffer;

/// What memory holds before it is written.
pub const POISON: u8 = 0xa5;

#[repr(C, align(16))]
struct Unit(UnsafeCell<[u8; 16]>);

// SAFETY: as with a GPU's memory, it is for the engine and its user to order the accesses.
unsafe impl Sync for Unit {}

/// A buffer of exactly its length, which need not be whole words.
#[derive(Clone)]
pub struct EmulatedBuffer {
    units: Arc<Vec<Unit>>,
    length: usize,
}

impl EmulatedBuffer {
    pub(crate) fn poisoned(length: usize) -> Result<Self> {
        let mut units = Vec::new();
        units.try_reserve_exact(length.div_ceil(16))?;
        units.resize_with(length.div_ceil(16), || Unit(UnsafeCell::new([POISON; 16])));
        Ok(Self { units: Arc::new(units), length })
    }

    /// A copy of `bytes`.
    pub fn holding(bytes: &[u8]) -> Self {
        let memory = Self::poisoned(bytes.len()).expect("the host has memory");
        // SAFETY: it is new, and has that length.
        unsafe { memory.contents().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        memory
    }

    /// What it holds now. No work may be running on it.
    pub fn bytes(&self) -> Vec<u8> {
        // SAFETY: it has that length, all initialised.
        unsafe { std::slice::from_raw_parts(self.contents(), self.length) }.to_vec()
    }
}

impl PartialEq for EmulatedBuffer {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.units, &other.units)
    }
}

impl Eq for EmulatedBuffer {}

impl Hash for EmulatedBuffer {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.units).hash(state);
    }
}

// SAFETY: the units hold that many bytes, in cells.
unsafe impl Buffer for EmulatedBuffer {
    fn length(&self) -> usize {
        self.length
    }

    fn contents(&self) -> *mut u8 {
        UnsafeCell::raw_get(self.units.as_ptr().cast::<UnsafeCell<[u8; 16]>>()).cast()
    }
}
