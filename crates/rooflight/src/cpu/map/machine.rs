//! Runs code over rows, a strip at a time.

use std::ops::Range;

use super::chain;
use super::code::{Code, Port};
use super::instruction::{Cursor, Cursors, Prefetch, RowCursor};
use crate::cpu::simd::{Isa, vectorize};

/// One thread's registers.
#[derive(Clone, Copy)]
pub struct Machine<'a> {
    pub code: &'a Code,
    cursors: Cursors,
}

impl<'a> Machine<'a> {
    /// In the code's [room](Code::room), for rows of no more than `longest` elements.
    #[inline(always)]
    pub unsafe fn new(isa: Isa, code: &'a Code, room: *mut u8, longest: usize) -> Self {
        let slot = |register: usize| room.add(register * code.slot_bytes());
        let cursors = Cursors { isa, first: slot(code.registers).cast() };
        for register in 0..code.registers {
            let tile = Cursor { address: slot(register), pitch: 0, step: 0 };
            cursors.first.add(register).write(RowCursor { tile, row: tile.address });
        }
        if !code.uniform.is_empty() {
            cursors.execute(&code.uniform, 0, code.strip().min(longest));
        }
        Self { code, cursors }
    }

    #[inline(always)]
    pub unsafe fn bind(self, port: Port, cursor: Cursor) {
        self.cursors.of(port.register).tile = cursor;
    }

    /// All its ports must have been bound.
    #[inline]
    pub unsafe fn evaluate(self, rows: Range<usize>, mut columns: Range<usize>, prefetches: &[Prefetch]) {
        let Self { code, cursors } = self;
        if !code.links.passages.is_empty() {
            let (rows, all) = (rows.clone(), columns.clone());
            columns.start =
                vectorize!(cursors.isa, |simd| chain::run(simd, code, cursors, rows, all, prefetches));
            if columns.is_empty() {
                return;
            }
        }
        for row in rows {
            code.move_to_row(cursors, row);
            if !code.spreads.is_empty() {
                cursors.execute(&code.spreads, 0, code.strip().min(columns.len()));
            }
            let mut at = columns.start;
            while at < columns.end {
                let strip = code.strip().min(columns.end - at);
                for prefetch in prefetches {
                    prefetch.issue(row, at, strip);
                }
                cursors.execute(&code.varying, at, strip);
                at += strip;
            }
        }
    }
}
