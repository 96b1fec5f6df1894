//! Moments, of an expression and for any kernel that uses `moments.cuh`.

use std::mem::offset_of;
use std::ptr::without_provenance;

use super::Cuda;
use super::access::{Access, strides};
use super::kernel::{Grid, kernel};
use super::params::{Param, Writer, fields, layout_assertions};
use super::program::{self, ProgramKey, arguments};
use super::rows::MergeTrees;
use super::scratch::Zone;
use super::space;
use super::tuning::{THREADS, WARP, tree, vector_for_lines};
use crate::backend::Backend;
use crate::plan::{Lines, MapPlan};
use crate::{Moments, Result};

/// The vectors that a thread loads at once, of a small program.
const DEPTH: usize = 4;

kernel!(
    "moments",
    struct MomentsKey {
        expression: ProgramKey,
        wide: bool,
        rank: usize,
        vector: usize,
        depth: usize,
    },
    ASSERT_MOMENTS = Totals::assertions().as_str()
);

/// The `Moments` of `moments.cuh`.
#[derive(Clone, Default)]
#[repr(C)]
pub struct Totals {
    count: f64,
    pivot: f64,
    mean: f64,
    second: f64,
    third: f64,
    fourth: f64,
}

impl Totals {
    pub fn assertions() -> String {
        let words = [
            ("count", offset_of!(Self, count)),
            ("pivot", offset_of!(Self, pivot)),
            ("mean", offset_of!(Self, mean)),
            ("second", offset_of!(Self, second)),
            ("third", offset_of!(Self, third)),
            ("fourth", offset_of!(Self, fourth)),
        ];
        layout_assertions("Moments", words, size_of::<Self>())
    }
}

/// Where the moments of some series of values go.
#[derive(Default)]
pub struct MomentSink {
    totals: u64,
    trees: MergeTrees,
}

impl Param for MomentSink {
    fn write(&self, writer: &mut impl Writer) {
        fields! { totals: self.totals, trees: &self.trees }.write(writer);
    }
}

pub unsafe fn run(cuda: &Cuda, plan: &MapPlan) -> Result<Moments> {
    let (Lines { outer, line }, program) = (&plan.lines, plan.program);
    let vector = vector_for_lines(program::vector(program, None), line.extent);
    let per_line = line.extent.div_ceil(vector);
    let (vectors, depth) = (outer.count() * per_line, DEPTH.div_ceil(program.bulk()));
    let access = |origin, operand| Access::of(origin, vector, line.strides[operand], strides(outer, operand));
    let expression = ProgramKey::new(program, access);
    let key =
        MomentsKey { expression, wide: cuda.chip.is_wide(vectors), rank: outer.len() + 1, vector, depth };
    let params = fields! {
        arguments: arguments(program, plan.out),
        vectors: space::vectors(outer, line, per_line, key.expression.operands()),
    };
    let grid = Grid::of(cuda.chip.summing_blocks(vectors.div_ceil(depth * THREADS)));
    // SAFETY: these are the kernel's grid and parameters.
    let launch = |sink| unsafe { cuda.launch(&key, grid, key.wide, fields! { ..params, sink }) };
    Ok(cuda.with_sink(1, grid, launch)?[0])
}

impl Cuda {
    /// Runs `launch` with a sink for that many series, and waits for their moments.
    pub(super) fn with_sink(
        &self,
        series: usize,
        grid: Grid,
        launch: impl FnOnce(MomentSink) -> Result<()>,
    ) -> Result<Vec<Moments>> {
        let (nodes, mut totals) = (tree(grid.blocks, WARP).1, vec![Totals::default(); series]);
        let bytes = size_of_val(&totals[..]);
        let needs =
            [(Zone::States, (1 + nodes) * bytes), (Zone::Counters, nodes * series * size_of::<u32>())];
        self.with_scratch(needs, |[states, counters]| {
            let trees = MergeTrees { states: states + bytes as u64, counters, nodes };
            launch(MomentSink { totals: states, trees })?;
            // SAFETY: the totals lie at the start of the scratch.
            unsafe { self.download(without_provenance(states as usize), totals.as_mut_ptr().cast(), bytes) }
        })?;
        let moments = |Totals { count, pivot, mean, second, third, fourth }| {
            Moments::about(pivot + mean, count as u64, [0.0, second, third, fourth])
        };
        Ok(totals.into_iter().map(moments).collect())
    }
}
