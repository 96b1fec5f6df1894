//! What every kernel that scans a tile is given.

use fearless_simd::prelude::*;

use crate::cpu::simd::TileShape;
use crate::cpu::tile::Tile;
use crate::cpu::workspace::Scratch;

/// Two arrays of the compute type, with an entry for each line.
#[derive(Clone, Copy)]
pub struct Carries {
    pub near: *mut u8,
    pub far: *mut u8,
}

impl Carries {
    pub fn new(scratch: Scratch) -> Self {
        Self { near: scratch.per_line(), far: scratch.more_per_line() }
    }
}

#[derive(Clone, Copy)]
pub struct TileScan {
    pub shape: TileShape,
    pub from: Tile,
    pub to: Tile,
    pub carries: Carries,
    pub exclusive: bool,
    pub is_short: bool,
}

/// Moves the lanes up by `BY`, with `padding` below them.
#[inline(always)]
pub fn shifted<S: Simd, V: SimdBase<S>, const BY: usize>(x: V, padding: V) -> V {
    // `shift_elements_right` does this too, but has the compiler build all 65 slides for each use.
    macro_rules! slide_by {
        ($($kept:literal)*) => {$(
            if const { V::LEN == BY + $kept } {
                return padding.slide::<$kept>(x);
            }
        )*};
    }
    slide_by!(1 2 3 4 6 7 8 12 14 15);
    unreachable!("no shift of {BY} in {} lanes", V::LEN)
}
