//! What every kernel that scans a tile is given.

use fearless_simd::prelude::*;

use super::ordered::{Duty, FIELDS, Ordered};
use crate::cpu::simd::{Format, Lane, TileShape, each_vector, inside};
use crate::cpu::tile::Tile;
use crate::cpu::tuning::MAX_LANES;

/// The states of a bundle's lines: an array for each field, with room for whole vectors.
#[derive(Clone, Copy)]
pub struct States {
    address: *mut u8,
    lines: usize,
    /// The bytes of a field.
    pitch: usize,
}

// SAFETY: it is only an address. Threads take turns with one that they share.
unsafe impl Sync for States {}

impl States {
    /// For a pass that starts and ends its rows.
    pub const NONE: Self = Self { address: std::ptr::null_mut(), lines: 0, pitch: 0 };

    /// With lanes of `size` bytes.
    pub fn new(address: *mut u8, lines: usize, size: usize) -> Self {
        Self { address, lines, pitch: lines.next_multiple_of(MAX_LANES) * size }
    }

    pub fn of_first(self, lines: usize) -> Self {
        Self { lines, ..self }
    }

    pub fn bytes(lines: usize, size: usize) -> usize {
        FIELDS * Self::new(std::ptr::null_mut(), lines, size).pitch
    }

    /// The ones that lie `count` such further on.
    pub fn nth(self, count: usize) -> Self {
        Self { address: self.entry(count * FIELDS, 0), ..self }
    }

    #[inline(always)]
    pub fn entry<T>(self, field: usize, line: usize) -> *mut T {
        self.address.wrapping_add(field.wrapping_mul(self.pitch)).cast::<T>().wrapping_add(line)
    }

    /// Takes the first `fields`.
    pub unsafe fn copy_from(self, other: Self, fields: usize) {
        self.address.copy_from_nonoverlapping(other.address, fields * self.pitch);
    }

    /// Runs [`Ordered::carry_on`], and returns whether any line [needed results](Ordered::needs_results).
    #[inline(always)]
    pub unsafe fn carry_on<S: Simd, T: Lane, O: Ordered<S, T::Vector<S>>>(self, simd: S) -> bool {
        let mut needs_results = false;
        each_vector(
            self.lines,
            T::Vector::<S>::LEN,
            #[inline(always)]
            |line, count| {
                let mut state = [T::Vector::<S>::splat(simd, T::default()); FIELDS];
                for (field, lanes) in state.iter_mut().enumerate().take(O::USED) {
                    *lanes = <T as Format>::load(simd, self.entry::<T>(field, line).cast(), count);
                }
                needs_results |=
                    (O::needs_results(state) & inside::<S, T::Vector<S>>(simd, count)).any_true();
                for (field, lanes) in O::carry_on(state).into_iter().enumerate().take(O::USED) {
                    <T as Format>::store(self.entry::<T>(field, line).cast(), T::Vector::<S>::LEN, lanes);
                }
            },
        );
        needs_results
    }
}

/// Where the sequences end in each line of a tile.
#[derive(Clone, Copy)]
pub enum Cuts<'a> {
    Every(usize),
    At(&'a [usize]),
}

impl Cuts<'_> {
    /// The end of the sequence with this number and start, in a line of `length`.
    #[inline(always)]
    pub unsafe fn end(self, number: usize, start: usize, length: usize) -> usize {
        match self {
            Self::Every(period) => length.min(start.wrapping_add(period)),
            Self::At(ends) => *ends.as_ptr().add(number),
        }
    }
}

#[derive(Clone, Copy)]
pub struct TileScan<'a> {
    pub shape: TileShape,
    pub from: Tile,
    pub factors: Tile,
    /// Along rows, the inputs' prefetches fall behind by so many parts of each step, of [`LAG_UNIT`](crate::cpu::tuning::LAG_UNIT).
    pub lag: usize,
    /// It may be an input only if each row of the tile is one sequence, or the lines are columns.
    pub to: Tile,
    pub cuts: Cuts<'a>,
    /// Whether its sequences start in it, and whether they end. Otherwise their states come from `states`, or go there.
    pub starts: bool,
    pub ends: bool,
    pub states: States,
    /// What [`Ordered::start`] takes, in the lanes' type: a tile with an entry for each sequence, or one value for all.
    pub initials: Option<Tile>,
    pub first: u64,
    pub exclusive: bool,
    pub duty: Duty,
}

impl TileScan<'_> {
    #[inline(always)]
    pub unsafe fn first<S: Simd, V: SimdBase<S>>(&self, simd: S) -> V {
        V::splat(simd, *(&raw const self.first).cast())
    }
}
