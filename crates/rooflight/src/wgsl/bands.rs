//! The outputs of a row program that are sums over its rows.
//!
//! A team sums a band of rows in its registers, and a reduction sums the bands. A call in several pieces leaves a total
//! for each, and a last reduction sums those.

use super::folds::FoldShader;
use super::job::Job;
use super::lines::SlicedLines;
use super::reduce::LineFolder;
use super::space::{Item, Space, Start, widened};
use super::tuning::{HELD_WORDS, MOST_BAND_ROWS, Slicing, Workload, rows_per_band};
use crate::plan::{Axis, OUT, Per, RowsPlan, Walk, X};
use crate::{DType, Result};

const SUM: Item = Item::Of(DType::F32);

/// A vector of values for the columns, with its stride.
type PerColumn = (Start, isize);

struct ColumnSum {
    slot: usize,
    out: PerColumn,
    divisor: f32,
    /// With an entry for each band of the latest piece.
    bands: Start,
    /// With an entry for each piece, if there are several.
    totals: Option<PerColumn>,
}

pub struct Bands {
    sums: Vec<ColumnSum>,
    length: usize,
    height: usize,
}

impl Bands {
    /// If the plan has any such output.
    pub fn of(plan: &RowsPlan, cut: Slicing) -> Option<Self> {
        let (rows, line) = (plan.lines.outer.count(), &plan.lines.line);
        let sums = plan.outputs.iter().enumerate().filter_map(|(number, output)| {
            let (Per::Column { mean }, slot) = (output.per, plan.operand_of(number)) else { return None };
            let (out, divisor) = (
                (output.origin.into(), line.strides[slot]),
                if mean { rows as f32 } else { 1.0 } / MOST_BAND_ROWS as f32,
            );
            Some(ColumnSum { slot, out, divisor, bands: Start::default(), totals: None })
        });
        let sums: Vec<_> = sums.collect();
        (!sums.is_empty()).then(|| Self { sums, length: line.extent, height: rows_per_band(cut, rows) })
    }

    /// The length of a band's sums, such that every band's are aligned.
    fn pitch(&self) -> usize {
        self.length.next_multiple_of(16 / SUM.size())
    }

    /// Of scratch, with room for the bands that are not full.
    pub fn bytes_per_row(&self) -> usize {
        (2 * self.pitch() * SUM.size()).div_ceil(self.height)
    }

    /// A piece's bands, and the most rows in one. They are interleaved, so that teams read neighbouring rows.
    pub fn count_and_turns(&self, lines: &SlicedLines) -> [usize; 2] {
        let count = lines.count().div_ceil(self.height);
        [count, lines.count().div_ceil(count)]
    }

    /// Whether a thread's registers hold the next row's inputs too. A row takes about two words for each element.
    pub fn leave_room_for_a_row(&self, cut: Slicing) -> bool {
        cut.depth * cut.vector * (2 + self.sums.len()) <= HELD_WORDS
    }

    pub fn expect_pieces(&mut self, job: &mut Job<'_>, pieces: usize) -> Result<()> {
        for sum in self.sums.iter_mut().filter(|_| pieces > 1) {
            // A column's totals lie together, so that the last reduction can itself be cut.
            let start = job.scratch_of(SUM, self.length * pieces)?;
            sum.totals = Some((start.with_entries(pieces, 1), pieces as isize));
        }
        Ok(())
    }

    /// Gives a piece the room for its bands, in place of the outputs.
    pub fn redirect(&mut self, job: &mut Job<'_>, lines: &mut SlicedLines) -> Result<()> {
        let ([count, _], pitch, along) = (self.count_and_turns(lines), self.pitch(), lines.space.rank() - 1);
        for sum in &mut self.sums {
            // Pieces run one after another, so they can share it.
            if sum.bands.item.is_none() || sum.bands.entries < count {
                sum.bands = job.scratch_with_entries(SUM, pitch, count)?;
            }
            sum.bands.entries = count;
            lines.space.remove(sum.slot);
            (lines.space.starts[sum.slot], lines.space.axes[along].strides[sum.slot]) = (sum.bands, 1);
        }
        Ok(())
    }

    pub fn sum_piece(&self, job: &mut Job<'_>, piece: usize) -> Result<()> {
        self.sums.iter().try_for_each(|sum| match sum.totals {
            Some((totals, stride)) => {
                self.sum_entries(job, (sum.bands, 1), (totals.entry(piece), stride), None)
            }
            None => self.sum_entries(job, (sum.bands, 1), sum.out, Some(sum.divisor)),
        })
    }

    pub fn sum_pieces(&self, job: &mut Job<'_>) -> Result<()> {
        let mut in_pieces = self.sums.iter().filter_map(|sum| Some((sum, sum.totals?)));
        in_pieces.try_for_each(|(sum, totals)| self.sum_entries(job, totals, sum.out, Some(sum.divisor)))
    }

    fn sum_entries(
        &self,
        job: &mut Job<'_>,
        from: PerColumn,
        to: PerColumn,
        divisor: Option<f32>,
    ) -> Result<()> {
        let columns = Axis { extent: self.length, strides: [to.1, from.1] };
        let entries = Axis { extent: from.0.entries, strides: [0, from.0.entry_stride] };
        let mut space = Space::new([], [columns, entries].iter().map(widened));
        (space.starts[OUT], space.starts[X]) = (to.0, from.0.entry(0));
        let folder = LineFolder::of(FoldShader::Sum { mean: divisor.is_some() });
        let folder = LineFolder { divisor: divisor.unwrap_or(1.0), ..folder };
        let walk = Walk::of(&[columns], &entries);
        let mut pieces = job.pieces(space, 1)?.into_iter();
        pieces.try_for_each(|piece| folder.fold_lines(job, &SlicedLines::new(piece, 1, walk, Workload::Fold)))
    }
}
