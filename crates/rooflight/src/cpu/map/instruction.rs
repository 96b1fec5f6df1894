//! Instructions, and the registers that they work on.

use super::strip::{Kernel, Strip};
use super::take::gather;
use crate::DType;
use crate::cpu::simd::Isa;
use crate::cpu::tile::{convert, fill, fill_bits};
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
    Apply(Kernel, Step, i32),
    /// Its arguments are i64 indices, the addresses that they count from, and what one out of range gives.
    Take {
        extent: usize,
        stride: isize,
    },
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

/// A cursor for each register.
#[derive(Clone, Copy)]
pub struct Cursors {
    pub isa: Isa,
    pub first: *mut Cursor,
}

impl Cursors {
    #[inline(always)]
    pub unsafe fn address(self, register: u16, row: usize, column: usize) -> *mut u8 {
        (*self.first.add(register.into())).at(row, column)
    }

    /// Runs instructions over the strip of `count` elements that starts there.
    #[inline(never)]
    pub unsafe fn execute(self, instructions: &[Instruction], row: usize, column: usize, count: usize) {
        for &Instruction { action, ref arguments, result } in instructions {
            let to = Origin { address: self.address(result.number, row, column), dtype: result.dtype };
            let argument = |number: usize| self.address(arguments[number].number, row, column);
            let strip = |exponent| Strip {
                to: to.address,
                a: argument(0),
                b: argument(1),
                c: argument(2),
                count,
                exponent,
            };
            match action {
                Action::Fill(bits) => fill_bits(self.isa, bits, to, count),
                Action::Spread => fill(self.isa, argument(0), to, count),
                Action::Convert => {
                    convert(self.isa, Origin { address: argument(0), dtype: arguments[0].dtype }, to, count);
                }
                Action::Apply(kernel, _, exponent) => kernel(self.isa, &strip(exponent)),
                Action::Take { extent, stride } => {
                    gather(self.isa, strip(0), to.dtype.size(), extent, stride)
                }
            }
        }
    }
}
