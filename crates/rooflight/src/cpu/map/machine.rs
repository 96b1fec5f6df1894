//! Runs instructions over a row, a strip at a time.

use std::mem::MaybeUninit;

use super::chain;
use super::code::{Action, Code, Instruction, MAX_BOUND, Value};
use super::strip::Strip;
use crate::cpu::simd::{Isa, vectorize};
use crate::cpu::tile::{Patch, convert, prefetch_span};
use crate::plan::Origin;

/// What to prefetch while a row is evaluated: an element of this size for each of the row's.
#[derive(Clone, Copy)]
pub struct Prefetch {
    pub ahead: *const u8,
    pub size: usize,
}

/// One thread's registers.
pub struct Machine<'a> {
    isa: Isa,
    pub code: &'a Code,
    bound: [MaybeUninit<*mut u8>; MAX_BOUND],
    slots: *mut u8,
    slot_bytes: usize,
}

impl<'a> Machine<'a> {
    /// With its slots in `buffer`, for rows of no more than `longest` elements.
    #[inline(always)]
    pub unsafe fn new(isa: Isa, code: &'a Code, buffer: *mut u8, longest: usize) -> Self {
        let machine = Self {
            isa,
            code,
            bound: [MaybeUninit::uninit(); MAX_BOUND],
            slots: buffer,
            slot_bytes: code.slot_bytes(),
        };
        if !code.uniform().is_empty() {
            machine.execute(code.uniform(), 0, code.strip().min(longest));
        }
        machine
    }

    /// Says where the next row of an operand is. The results come before the inputs.
    pub fn bind(&mut self, operand: usize, address: *mut u8) {
        self.bound[operand].write(address);
    }

    pub fn bind_input(&mut self, input: usize, address: *mut u8) {
        self.bind(self.code.results + input, address);
    }

    /// All the operands that the code uses must have been bound.
    #[inline]
    pub unsafe fn evaluate(&self, count: usize, prefetches: &[Prefetch]) {
        let chained = !self.code.links.is_empty();
        let mut at =
            if chained { vectorize!(self.isa, |simd| chain::run(simd, self, count, prefetches)) } else { 0 };
        while at < count {
            let strip = self.code.strip().min(count - at);
            for &Prefetch { ahead, size } in prefetches {
                prefetch_span(ahead.wrapping_add(at * size), strip * size);
            }
            self.execute(self.code.varying(), at, strip);
            at += strip;
        }
    }

    /// Of the strip that starts at this element of the row.
    #[inline(always)]
    pub(super) unsafe fn address(&self, value: Value, at: usize) -> *mut u8 {
        match value.slot() {
            Some(slot) => self.slots.add(slot * self.slot_bytes),
            None => self.bound[usize::from(value.register)].assume_init().add(at * value.dtype.size()),
        }
    }

    #[inline(never)]
    pub(super) unsafe fn execute(&self, instructions: &[Instruction], at: usize, count: usize) {
        for &Instruction { action, ref arguments, result } in instructions {
            let (to, dtype, argument) =
                (self.address(result, at), result.dtype, |number: usize| self.address(arguments[number], at));
            match action {
                Action::Fill(bits) => {
                    let mut bits =
                        if cfg!(target_endian = "big") { bits << (64 - 8 * dtype.size()) } else { bits };
                    Patch::line(Origin { address: (&raw mut bits).cast(), dtype }, count, 0)
                        .pack(self.isa, dtype, to);
                }
                Action::Convert => convert(
                    self.isa,
                    Origin { address: argument(0), dtype: arguments[0].dtype },
                    Origin { address: to, dtype },
                    count,
                ),
                Action::Apply(kernel, _, exponent) => kernel(
                    self.isa,
                    &Strip { to, a: argument(0), b: argument(1), c: argument(2), count, exponent },
                ),
            }
        }
    }
}
