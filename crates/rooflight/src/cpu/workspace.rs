//! The memory that each thread works in.

use std::cell::Cell;
use std::mem::MaybeUninit;

use super::summary::Summary;
use super::tile::Buffer;
use crate::plan::MAX_INPUTS;

/// One thread's buffers. Kernels use them as they like for the length of a tile.
#[derive(Clone, Copy)]
pub struct Scratch(*mut Buffer);

const SCRATCH: usize = 4 + MAX_INPUTS;

impl Scratch {
    #[inline(always)]
    pub fn buffer(self, number: usize) -> *mut u8 {
        self.0.wrapping_add(number).cast()
    }
}

type Buffers = MaybeUninit<[Buffer; SCRATCH + 3]>;

thread_local! {
    /// On the stack they would cost a probe for each page, which is a tenth of a small call.
    static SPARE: Cell<Option<Box<Buffers>>> = const { Cell::new(None) };
}

/// A thread's working memory.
#[derive(Clone, Copy)]
pub struct Workspace {
    /// Three more buffers follow its own, for summaries.
    pub scratch: Scratch,
}

impl Workspace {
    /// A thread that takes part in its own crew finds its buffers taken, and gets others.
    #[inline(always)]
    pub fn with(work: impl FnOnce(Self)) {
        let mut buffers = SPARE.try_with(Cell::take).ok().flatten().unwrap_or_else(Box::new_uninit);
        work(Self { scratch: Scratch(buffers.as_mut_ptr().cast()) });
        let _ = SPARE.try_with(|spare| spare.set(Some(buffers)));
    }

    /// Room for the summaries of a bundle, a segment and a tile.
    #[inline(always)]
    pub fn summaries(self, lines: usize) -> [Summary; 3] {
        [0, 1, 2].map(|number| Summary::new(self.scratch.buffer(SCRATCH + number), lines))
    }
}
