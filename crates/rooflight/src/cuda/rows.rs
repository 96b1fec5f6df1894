//! The host's side of `rows.cuh`.

use super::Cuda;
use super::access::{Access, strides};
use super::kernel::Grid;
use super::params::{Param, Writer, fields};
use super::prelude::Constant;
use super::scratch::Zone;
use super::space::{Divisor, rank, space};
use super::tuning::{Chip, RowCut, STATE_BYTES, Team, WARP, tree};
use crate::Result;
use crate::plan::{Axis, Origin};

/// The scratch of a merge, as `grid.cuh` has it.
#[derive(Default)]
pub struct MergeTrees {
    pub states: u64,
    pub counters: u64,
    /// In each tree.
    pub nodes: usize,
}

impl Param for MergeTrees {
    fn write(&self, writer: &mut impl Writer) {
        fields! { states: self.states, counters: self.counters, nodes: self.nodes }.write(writer);
    }
}

impl Cuda {
    /// Runs `launch` with so many trees, if the blocks of a row meet in scratch.
    pub(super) fn with_trees(
        &self,
        cut: RowCut,
        count: usize,
        launch: impl FnOnce(MergeTrees) -> Result<()>,
    ) -> Result<()> {
        let nodes = if cut.team == Team::Grid { tree(cut.slices, WARP).1 } else { 0 };
        let needs =
            [(Zone::States, count * nodes * STATE_BYTES), (Zone::Counters, count * nodes * size_of::<u32>())];
        self.with_scratch(needs, |[states, counters]| launch(MergeTrees { states, counters, nodes }))
    }
}

pub struct Rows<'a, const N: usize> {
    pub outer: &'a [Axis<N>],
    pub line: Axis<N>,
    pub cut: RowCut,
}

/// The constants that `rows.cuh` needs.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct RowShape {
    pub wide: bool,
    pub team: Team,
    ragged: bool,
    rank: usize,
    vector: usize,
    lanes: usize,
    depth: usize,
    /// In a block, where rows are within warps.
    lane_warps: usize,
}

impl RowShape {
    /// For parts of rows, which may end anywhere.
    pub fn ragged(self) -> Self {
        Self { ragged: true, ..self }
    }
}

impl Constant for RowShape {
    fn declare(&self, _: &str, prelude: &mut String) {
        self.wide.declare("wide", prelude);
        self.ragged.declare("ragged", prelude);
        self.team.declare("team", prelude);
        for (name, value) in [
            ("rank", self.rank),
            ("vector", self.vector),
            ("lanes", self.lanes),
            ("depth", self.depth),
            ("lane_warps", self.lane_warps),
        ] {
            value.declare(name, prelude);
        }
    }
}

impl<const N: usize> Rows<'_, N> {
    pub fn count(&self) -> usize {
        self.outer.iter().map(|axis| axis.extent).product()
    }

    pub fn shape(&self, chip: Chip) -> RowShape {
        let RowCut { vector, lanes, depth, team, warps, .. } = self.cut;
        let wide = chip.is_wide(self.count().max(self.line.extent / vector));
        RowShape {
            wide,
            team,
            ragged: !self.line.extent.is_multiple_of(vector),
            rank: rank(self.outer),
            vector,
            lanes,
            depth,
            lane_warps: if team == Team::Lanes { warps } else { 1 },
        }
    }

    pub fn access(&self, origin: Origin, operand: usize) -> Access {
        let access =
            Access::of(origin, self.cut.vector, self.line.strides[operand], strides(self.outer, operand));
        self.staged(access, operand, self.line.extent)
    }

    /// Tells apart shifted rows of `length` that abut, where a warp has several.
    pub fn staged(&self, access: Access, operand: usize, length: usize) -> Access {
        let abut = matches!(self.outer, [rows] if rows.strides[operand] == length as isize);
        if access == Access::Shifted && abut && self.cut.lanes < WARP { Access::Abutting } else { access }
    }

    pub fn grid(&self) -> Result<Grid> {
        let RowCut { team, warps, slices, .. } = self.cut;
        let blocks = self.count().div_ceil(self.cut.rows_in_block()) * slices;
        Grid {
            threads: [warps * WARP, 1],
            cluster: (team == Team::Cluster).then_some(slices),
            ..Grid::of(blocks)
        }
        .check()
    }

    /// The `Rows` of `rows.cuh`, with the strides of the first `operands`.
    pub fn param(&self, operands: usize) -> impl Param {
        fields! {
            space: space(self.outer, operands),
            length: self.line.extent,
            steps: &self.line.strides[..operands],
            slices: Divisor(self.cut.slices),
        }
    }
}
