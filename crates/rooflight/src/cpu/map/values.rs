//! A program's values, a tile at a time, for a fold to read.

use std::slice::from_ref;

use arrayvec::ArrayVec;

use super::ahead::{add_prefetches, onward};
use super::code::Destination;
use super::evaluator::{Evaluator, TileOperands};
use super::routine::{Routine, TileForm};
use crate::cpu::simd::Isa;
use crate::cpu::tile::{Patch, TileBuffer};
use crate::cpu::tiling::{Block, Tiling};
use crate::cpu::tuning::PACKED_ROW;
use crate::cpu::workspace::Scratch;
use crate::plan::{OPERANDS, OUT, Program, Walk, X};

/// Those of its last node, in their compute type.
pub struct Computation<'a> {
    isa: Isa,
    program: &'a Program,
    routine: Routine,
    /// They lie as the first input does, which saves turning all the inputs.
    turned: bool,
}

impl<'a> Computation<'a> {
    /// For so many `elements` in all.
    pub fn new(isa: Isa, program: &'a Program, tiling: &Tiling<OPERANDS>, elements: usize) -> Self {
        let [mut rows, mut columns] = [(tiling.across, tiling.width), (tiling.along, tiling.run)];
        if tiling.walk == Walk::Columns {
            (rows, columns) = (columns, rows);
        }
        let turned = rows.1 > 1 && rows.0.strides[X] == 1 && columns.0.strides[X].abs() > 1;
        let (axis, columns) = if turned { rows } else { columns };
        let form = TileForm {
            columns,
            column_stride: &|operand| axis.strides[operand],
            shortest_row: PACKED_ROW,
            elements,
        };
        let last = Destination::new(program.last(), OUT, program.dtype().compute());
        let mut computation = Self { isa, program, routine: Routine::default(), turned };
        computation.routine.compile(isa, program, &[last], &|_| None, form);
        computation
    }

    /// For blocks of up to `elements`.
    #[inline(always)]
    pub unsafe fn evaluator(&self, elements: usize) -> Evaluator<'_> {
        let operands = X + self.program.inputs.len();
        Evaluator::new(
            self.isa,
            self.program,
            from_ref(&self.routine),
            operands,
            elements,
            size_of::<TileBuffer>(),
        )
    }

    /// Leaves a block's in [`Scratch::computed`].
    pub unsafe fn values(
        &self,
        evaluator: &mut Evaluator,
        block: &Block<OPERANDS>,
        scratch: Scratch,
    ) -> Patch {
        let block = if self.turned { &block.turned() } else { block };
        let (rows, columns) = (block.shape.rows, block.shape.columns);
        let values = Patch::buffered(scratch.computed(), self.program.dtype().compute(), [rows, columns]);
        let (patches, prefetches) = (&mut ArrayVec::<_, OPERANDS>::new(), &mut ArrayVec::new());
        patches.push(values);
        for (operand, &origin) in (X..).zip(&self.program.inputs) {
            patches.push(block.patch(origin, operand));
        }
        add_prefetches(
            self.program,
            &self.routine,
            patches,
            block,
            None,
            onward(self.isa, false),
            prefetches,
        );
        evaluator.evaluate(0, &TileOperands { rows, columns, patches, prefetches, streamed: 0 });
        if self.turned { values.transposed() } else { values }
    }
}
