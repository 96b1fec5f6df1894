//! Working memory that a thread keeps from call to call.
//!
//! On the stack it would cost a probe for each page, which is a tenth of a small call.

use std::cell::Cell;
use std::mem::MaybeUninit;

use super::tuning::{CACHE_LINE, KEPT_ROOM};

#[repr(align(64))]
struct CacheLine(#[expect(dead_code, reason = "it is used through pointers")] [u8; CACHE_LINE]);

/// One of a stack, so that each level of a call finds the memory that it had the last time.
#[derive(Default)]
struct Allocation {
    lines: Box<[MaybeUninit<CacheLine>]>,
    below: Option<Box<Self>>,
}

thread_local! {
    static SPARE: Cell<Option<Box<Allocation>>> = const { Cell::new(None) };
}

/// Uninitialised memory that starts a cache line, and is given back when this is dropped.
pub struct Room {
    pub address: *mut u8,
    allocation: Option<Box<Allocation>>,
}

impl Room {
    #[inline]
    pub fn new(bytes: usize) -> Self {
        let spare = SPARE.try_with(|spare| {
            let mut top = spare.take()?;
            spare.set(top.below.take());
            Some(top)
        });
        let mut allocation = spare.ok().flatten().unwrap_or_default();
        if size_of_val(&*allocation.lines) < bytes {
            allocation.lines = Box::default();
            allocation.lines = Box::new_uninit_slice(bytes.div_ceil(CACHE_LINE));
        }
        Self { address: allocation.lines.as_mut_ptr().cast(), allocation: Some(allocation) }
    }
}

impl Drop for Room {
    #[inline]
    fn drop(&mut self) {
        if let Some(mut own) = self.allocation.take().filter(|own| size_of_val(&*own.lines) <= KEPT_ROOM) {
            let _ = SPARE.try_with(|spare| {
                own.below = spare.take();
                spare.set(Some(own));
            });
        }
    }
}
