//! The sums over rows of a row program: each band's, and then their total.

use arrayvec::ArrayVec;

use super::Cuda;
use super::kernel::{Grid, kernel};
use super::params::{ArrayOf, fields};
use super::space::Divisor;
use super::tuning::{BAND_ROWS, BandCut, MAX_THREADS, RowCut, WARP};
use crate::backend::Backend;
use crate::plan::{MAX_OUTPUTS, Origin, Per, RowsPlan};
use crate::{DType, Result};

/// The bands that a thread loads at once.
const DEPTH: usize = 16;

kernel!(
    "add_bands",
    struct AddBandsKey {
        out: DType,
        outputs: usize,
        wide: bool,
    },
    vector = 1usize,
    depth = DEPTH,
);

pub struct Bands<'a> {
    cuda: &'a Cuda,
    /// With no sums, each team of blocks counts as one.
    pub count: usize,
    /// The elements from one band's sums to the next's.
    pub pitch: usize,
    /// The most rows of one, by which its sums are divided so that they cannot overflow.
    rows: usize,
    /// Each with the number of its output.
    pub sums: ArrayVec<(usize, Origin), MAX_OUTPUTS>,
}

impl<'a> Bands<'a> {
    /// For rows that fill so many `teams` of blocks, of which a `wave` run at once.
    pub fn new(
        cuda: &'a Cuda,
        plan: &RowsPlan,
        cut: RowCut,
        wave: Option<usize>,
        teams: usize,
    ) -> Result<Self> {
        let pitch = plan.lines.line.extent.next_multiple_of(cut.vector.max(4));
        let mut own =
            Self { cuda, count: teams, pitch, rows: BAND_ROWS * cut.rows_in_block(), sums: ArrayVec::new() };
        for (number, output) in plan.outputs.iter().enumerate() {
            if let (Per::Column { .. }, Some(wave)) = (output.per, wave) {
                own.count = BandCut::bands(wave, teams);
                let dtype = output.origin.dtype.compute();
                let address = cuda.allocate(own.count * pitch * dtype.size())?;
                own.sums.push((number, Origin { address, dtype }));
            }
        }
        Ok(own)
    }

    /// Adds them into the outputs, with one launch for all of a dtype.
    pub unsafe fn add(&self, plan: &RowsPlan) -> Result<()> {
        let line = &plan.lines.line;
        let dtype_of = |&(number, _): &(usize, Origin)| plan.outputs[number].origin.dtype;
        self.sums.chunk_by(|a, b| dtype_of(a) == dtype_of(b)).try_for_each(|alike| {
            let total = |&(number, sums): &(usize, Origin)| {
                let output = plan.outputs[number];
                let rows =
                    if output.per == (Per::Column { mean: true }) { plan.lines.outer.count() } else { 1 };
                let step = line.strides[plan.operand_of(number)];
                fields! { sums, out: output.origin, step, divisor: rows as f64 / self.rows as f64 }
            };
            let strips = line.extent.div_ceil(WARP);
            let params = fields! {
                totals: ArrayOf(alike.iter().map(total)),
                bands: self.count,
                pitch: self.pitch,
                length: line.extent,
                strips: Divisor(strips),
            };
            let wide = self.cuda.chip.is_wide(line.extent.max(self.count));
            let key = AddBandsKey { out: dtype_of(&alike[0]), outputs: alike.len(), wide };
            let layers = self.count.div_ceil(DEPTH).min(MAX_THREADS / WARP);
            let grid = Grid { threads: [WARP, layers], ..Grid::of(strips * alike.len()) };
            // SAFETY: these are the kernel's grid and parameters, and the caller has stored the sums.
            unsafe { self.cuda.launch(&key, grid, wide, params) }
        })
    }
}

impl Drop for Bands<'_> {
    fn drop(&mut self) {
        for &(_, Origin { address, dtype }) in &self.sums {
            // SAFETY: it came from `allocate`, and the stream frees it after the launches.
            unsafe { self.cuda.free(address, self.count * self.pitch * dtype.size()) };
        }
    }
}
