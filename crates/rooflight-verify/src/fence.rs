//! Host buffers that end at a page which may not be touched. Poison shows a stray read only if its value is used,
//! and this shows any: the process dies.

use std::ops::Range;

use region::{Allocation, Protection};

/// Which side of an array's elements the guard page is on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fence {
    Before,
    After,
}

pub struct Fenced {
    pages: Allocation,
    /// Where in the pages the buffer starts.
    start: usize,
    /// The buffer's bytes that are not on the guard page.
    open: Range<usize>,
}

impl Fenced {
    /// A copy of `image`, whose bytes on one side of `used` are cut off. Those before it are fewer than a page.
    pub fn new(image: &[u8], used: Range<usize>, fence: Fence) -> Self {
        let page = region::page::size();
        let room = image.len().next_multiple_of(page);
        let (guard, start, open) = match fence {
            Fence::Before => (0, page - used.start, used.start..image.len()),
            Fence::After => (room, room - used.end, 0..used.end),
        };
        let mut pages = region::alloc(room + page, Protection::READ_WRITE).expect("the host has memory");
        let (base, bytes) = (pages.as_mut_ptr::<u8>(), &image[open.clone()]);
        // SAFETY: the guard is one of the pages, and the open bytes fit in the others.
        unsafe {
            base.add(start + open.start).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
            region::protect(base.add(guard), page, Protection::NONE).expect("the page is ours");
        }
        Self { pages, start, open }
    }

    pub fn as_ptr(&self) -> *const u8 {
        self.pages.as_ptr::<u8>().wrapping_add(self.start)
    }

    /// What it holds now, with the bytes that were cut off taken from `image`.
    pub fn read(&self, image: &[u8]) -> Vec<u8> {
        // SAFETY: the open bytes are readable, and no call is writing them.
        let open = unsafe { std::slice::from_raw_parts(self.as_ptr().add(self.open.start), self.open.len()) };
        [&image[..self.open.start], open, &image[self.open.end..]].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_guard_page_starts_where_the_used_bytes_end() {
        let image: Vec<u8> = (0..=255).cycle().take(9000).collect();
        for (fence, wanted) in
            [(Fence::Before, [false, true, true, true]), (Fence::After, [true, true, true, false])]
        {
            let buffer = Fenced::new(&image, 100..8803, fence);
            let readable = |at| region::query(buffer.as_ptr().wrapping_add(at)).unwrap().is_readable();
            assert_eq!([99, 100, 8802, 8803].map(readable), wanted);
            assert_eq!(buffer.read(&image), image);
        }
    }
}
