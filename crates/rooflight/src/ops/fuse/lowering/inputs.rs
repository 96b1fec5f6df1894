//! The inputs of a pass: where each lies, and those that are read by index.

use super::{Lowering, Obstacle, Pause, Pushed, Wanted, rows_in};
use crate::DType;
use crate::ops::fuse::frame::{Extents, Frame};
use crate::ops::fuse::survey::TermId;
use crate::ops::map::Expression;
use crate::plan::{NodeId, Source, Step, push_index, push_picked};
use crate::view::Region;

impl<'s> Lowering<'s> {
    /// Says how the next input lies.
    pub(super) fn place(&mut self, frame: Frame, strides: &[isize]) {
        let Extents { shape, row } = self.extents;
        let is_per_row = row.is_some_and(|row| shape[row] > 1 && !frame.runs_along(row));
        self.per_row |= u32::from(is_per_row) << self.expression.spacings.len();
        self.expression.spacings.push(frame.spacing(strides, shape));
    }

    /// The input that has these elements already, or else places the next.
    fn find_or_place(
        &mut self,
        region: &Region,
        frame: Frame,
        is_like: impl Fn(Source) -> bool,
    ) -> Option<u8> {
        let Expression { program, spacings, .. } = &*self.expression;
        let spacing = frame.spacing(region.layout.strides(), &self.extents.shape);
        let known = (0..spacings.len()).find(|&input| {
            program.inputs[input] == region.origin
                && spacings[input] == spacing
                && is_like(program.source(input))
        });
        if known.is_none() {
            self.place(frame, region.layout.strides());
        }
        known.map(|input| input as u8)
    }

    pub(super) fn load(&mut self, region: &Region, frame: Frame) -> NodeId {
        match self.find_or_place(region, frame, |source| matches!(source, Source::Stored)) {
            Some(input) => self.program().push(Step::Input(input), region.dtype()),
            None => self.program().push_input(region.origin),
        }
    }

    /// The positions along an axis of the pass.
    pub(super) fn count(&mut self, along: Option<usize>, dtype: DType) -> NodeId {
        self.place(Frame::of(&[0], |_| along), &[1]);
        self.program().push_count(dtype)
    }

    /// The input through which `axis` of a region is indexed. Its other axes are in `frame`.
    pub(super) fn table(&mut self, region: &Region, frame: Frame, axis: usize) -> u8 {
        let own = (region.shape()[axis], region.layout.strides()[axis]);
        let is_like = |source| matches!(source, Source::Table { extent, stride } if (extent, stride) == own);
        let known = self.find_or_place(region, frame, is_like);
        known.unwrap_or_else(|| self.program().push_table(region.origin, own.0, own.1))
    }

    pub(super) fn table_of(&self, id: TermId) -> Result<&'s Region, Pause> {
        let typed = (id, self.survey[id].typing.or(None));
        self.region(typed).ok_or(Pause::At(Obstacle::Unstored(typed)))
    }

    pub(super) fn take(&mut self, Wanted { id, dtype, frame }: Wanted, axis: usize, along: bool) -> Pushed {
        let survey = self.survey;
        let [table, indices] = [0, 1].map(|number| survey[id].arguments[number]);
        let (x, index_shape) = (&survey[table].shape, &survey[indices].shape);
        let index_axes = if along { 1 } else { index_shape.len() };
        let after_indices = if along { x.len() } else { axis + index_axes };
        let index = self.node(indices, None, frame.broadcast_from(index_shape, after_indices))?;
        let region = self.table_of(table);
        // One element of each row that is being computed need not be stored to be picked.
        if region.is_err()
            && along
            && !dtype.is_fp8()
            && axis + 1 == x.len()
            && index_shape[axis] == 1
            && let Some(row) = self.extents.row_across(frame, x[axis])
        {
            let values = self.node(table, None, rows_in(frame, x, row))?;
            let index = push_index(self.program(), index, x[axis]);
            self.place(Frame::of(&x[axis..], |_| Some(row)), &[1]);
            return Ok(push_picked(self.program(), values, index, x[axis]));
        }
        let others = Frame::of(x, |own| match own.cmp(&axis) {
            std::cmp::Ordering::Less => frame.along(own),
            std::cmp::Ordering::Equal => None,
            std::cmp::Ordering::Greater => frame.along(own + index_axes - 1),
        });
        let region = region?;
        let (input, index) = (self.table(region, others, axis), push_index(self.program(), index, x[axis]));
        Ok(self.program().push(Step::Take(input, index), region.dtype()))
    }
}
