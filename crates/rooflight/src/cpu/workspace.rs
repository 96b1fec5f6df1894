//! The buffers that each thread works in, by what they hold.

use super::room::Room;
use super::summary::Summary;
use super::tile::TileBuffer;

macro_rules! buffers {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        #[repr(C)]
        struct NamedBuffers {
            $($name: TileBuffer,)*
            summaries: [TileBuffer; 3],
        }

        impl Scratch {$(
            $(#[$doc])*
            #[inline(always)]
            pub fn $name(self) -> *mut u8 {
                self.0.wrapping_add(std::mem::offset_of!(NamedBuffers, $name))
            }
        )*}
    };
}

/// One thread's buffers, each with room for a tile. A fold may overwrite `input`, `values` and `per_line`.
#[derive(Clone, Copy)]
pub struct Scratch(*mut u8);

buffers! {
    /// An operand's tile, made dense or converted.
    input,
    second_input,
    /// A tile on its way to an output that cannot take it as it is.
    output,
    /// What one pass over a tile leaves for the next.
    values,
    /// Arrays with an entry for each line, such as a summary or a scan's states.
    per_line,
    more_per_line,
    /// A norm's, for one run.
    weights,
    biases,
    /// Random words.
    words,
    /// A program's values, for a fold to read.
    computed,
    /// Where each segment of a batch ends.
    ends,
}

/// A thread's scratch, and its summaries.
#[derive(Clone, Copy)]
pub struct Workspace {
    pub scratch: Scratch,
}

impl Workspace {
    /// A thread that takes part in its own crew finds its buffers taken, and gets others.
    #[inline(always)]
    pub fn with(work: impl FnOnce(Self)) {
        let room = Room::new(size_of::<NamedBuffers>());
        work(Self { scratch: Scratch(room.address) });
    }

    #[inline(always)]
    fn summary(self, level: usize, lines: usize) -> Summary {
        let offset = std::mem::offset_of!(NamedBuffers, summaries) + level * size_of::<TileBuffer>();
        Summary::new(self.scratch.0.wrapping_add(offset), lines)
    }

    #[inline(always)]
    pub fn bundle_summary(self, lines: usize) -> Summary {
        self.summary(0, lines)
    }

    #[inline(always)]
    pub fn stretch_summary(self, lines: usize) -> Summary {
        self.summary(1, lines)
    }

    #[inline(always)]
    pub fn tile_summary(self, lines: usize) -> Summary {
        self.summary(2, lines)
    }
}
