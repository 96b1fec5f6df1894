//! Instructions, and the registers that they work on.

use super::strip::{Strip, StripKernel};
use super::tables::LookupKernel;
use super::take;
use crate::DType;
use crate::cpu::simd::{Isa, prefetch_far};
use crate::cpu::tile::{convert, fill, fill_bits, prefetch_span};
use crate::cpu::tuning::CACHE_LINE;
use crate::plan::{Origin, Step};

/// What a register holds a strip of.
#[derive(Clone, Copy, PartialEq)]
pub enum Holding {
    /// An operand, wherever that is bound. All the others are slots in the machine's room.
    Operand,
    Varying,
    /// One value, which only scalars decide.
    Uniform,
    /// One value for each row, which the operand in this register has.
    Spread(u16),
}

#[derive(Clone, Copy, PartialEq)]
pub struct Register {
    pub number: u16,
    pub dtype: DType,
    pub holding: Holding,
}

#[derive(Clone, Copy)]
pub enum Action {
    Fill(u64),
    /// Repeats the first element.
    Spread,
    Convert,
    /// With its exponent.
    Apply(StripKernel, Step, i32),
    /// What is left of a step when another has done part of its work.
    Finish(StripKernel),
    /// Its arguments are i32 or i64 indices, the addresses that they count from, and what one out of range gives.
    Take {
        extent: usize,
        stride: isize,
    },
    /// With the exposed address of a simulation's tables.
    LookUp(LookupKernel, usize),
}

#[derive(Clone, Copy)]
pub struct Instruction {
    pub action: Action,
    /// With the last repeated, if it takes fewer.
    pub arguments: [Register; 3],
    pub result: Register,
}

/// Where a register is for each element of a tile. Distances are in bytes, and a slot's are 0.
#[derive(Clone, Copy)]
pub struct Cursor {
    pub address: *mut u8,
    pub pitch: isize,
    pub step: usize,
}

impl Cursor {
    #[inline(always)]
    pub fn at(&self, row: usize, column: usize) -> *mut u8 {
        self.address.wrapping_offset(row as isize * self.pitch).wrapping_add(column * self.step)
    }
}

/// Memory that will be wanted soon, of which a part is prefetched with each element.
#[derive(Clone, Copy)]
pub struct Prefetch {
    /// The one of a plan that it belongs to.
    pub operand: usize,
    pub wanted: Cursor,
    /// Whether so much comes first that it would only crowd L1.
    pub is_far: bool,
}

impl Prefetch {
    /// The parts of `count` elements from this one on.
    #[inline(always)]
    pub fn issue(&self, row: usize, column: usize, count: usize) {
        let start = self.wanted.at(row, column);
        let far = {
            #[inline(always)]
            |bytes: usize| {
                (0..bytes.div_ceil(CACHE_LINE))
                    .for_each(|line| prefetch_far(start.wrapping_add(line * CACHE_LINE)))
            }
        };
        // Constant lengths unroll.
        match (self.is_far, self.wanted.step) {
            (false, 2) => prefetch_span(start, 2 * count),
            (false, 4) => prefetch_span(start, 4 * count),
            (false, step) => prefetch_span(start, step * count),
            (true, 1) => far(count),
            (true, 2) => far(2 * count),
            (true, step) => far(step * count),
        }
    }
}

/// Where a register is, with the start of the row at hand.
#[derive(Clone, Copy)]
pub struct RowCursor {
    pub tile: Cursor,
    pub row: *mut u8,
}

/// One for each register.
#[derive(Clone, Copy)]
pub struct Cursors {
    pub isa: Isa,
    pub first: *mut RowCursor,
}

impl Cursors {
    #[inline(always)]
    pub unsafe fn of<'a>(self, register: u16) -> &'a mut RowCursor {
        &mut *self.first.add(register.into())
    }

    #[inline(always)]
    pub unsafe fn address(self, register: u16, column: usize) -> *mut u8 {
        let RowCursor { tile, row } = self.of(register);
        row.wrapping_add(column * tile.step)
    }

    /// Runs instructions over the strip of `count` elements that starts there.
    #[inline(never)]
    pub unsafe fn execute(self, instructions: &[Instruction], column: usize, count: usize) {
        for &Instruction { action, ref arguments, result } in instructions {
            let to = Origin { address: self.address(result.number, column), dtype: result.dtype };
            let argument = |number: usize| self.address(arguments[number].number, column);
            let strip =
                Strip { to: to.address, a: argument(0), b: argument(1), c: argument(2), count, exponent: 0 };
            match action {
                Action::Fill(bits) => fill_bits(self.isa, bits, to, count),
                Action::Spread => fill(self.isa, strip.a, to, count),
                Action::Convert => {
                    convert(
                        self.isa,
                        Origin { address: strip.a.cast_mut(), dtype: arguments[0].dtype },
                        to,
                        count,
                    );
                }
                Action::Apply(kernel, _, exponent) => kernel(self.isa, &Strip { exponent, ..strip }),
                Action::Finish(kernel) => kernel(self.isa, &strip),
                Action::LookUp(kernel, tables) => kernel(&strip, std::ptr::with_exposed_provenance(tables)),
                Action::Take { extent, stride } => {
                    take::gather(arguments[0].dtype, to.dtype)(&strip, extent, stride);
                }
            }
        }
    }
}
