//! The host's side of `rows.cuh`.

use super::Cuda;
use super::access::{Access, strides};
use super::kernel::{Grid, Key};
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

pub struct Rows<'a, const N: usize> {
    pub outer: &'a [Axis<N>],
    pub line: Axis<N>,
    pub cut: RowCut,
}

/// The constants that `rows.cuh` needs.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct RowShape {
    pub wide: bool,
    branching: bool,
    team: Team,
    ragged: bool,
    rank: usize,
    vector: usize,
    lanes: usize,
    depth: usize,
    /// In a block, where rows are within warps.
    lane_warps: usize,
}

impl RowShape {
    /// Whether misaligned rows may be shifted under a branch, which holds all of a run's stores back until its end.
    pub fn branching(self, branching: bool) -> Self {
        Self { branching, ..self }
    }
}

impl Constant for RowShape {
    fn declare(&self, _: &str, prelude: &mut String) {
        self.wide.declare("wide", prelude);
        self.branching.declare("branching", prelude);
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
            branching: true,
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
        let RowCut { lanes, team, warps, slices, .. } = self.cut;
        let blocks = if team == Team::Lanes {
            self.count().div_ceil(warps * WARP / lanes)
        } else {
            self.count() * slices
        };
        Grid { blocks, threads: [warps * WARP, 1], cluster: (team == Team::Cluster).then_some(slices) }
            .check()
    }

    /// Runs `launch` with a tree for each row if blocks meet in scratch.
    pub fn with_trees(&self, cuda: &Cuda, launch: impl FnOnce(MergeTrees) -> Result<()>) -> Result<()> {
        let nodes = if self.cut.team == Team::Grid { tree(self.cut.slices, WARP).1 } else { 0 };
        let all = nodes * self.count();
        let needs = [(Zone::States, all * STATE_BYTES), (Zone::Counters, all * size_of::<u32>())];
        cuda.with_scratch(needs, |[states, counters]| launch(MergeTrees { states, counters, nodes }))
    }

    /// Launches a kernel that uses `statistics.cuh`. A grid only measures its row, so a second launch revisits it.
    ///
    /// # Safety
    /// `params` are the kernel's, but for the `MergeTrees` that end them.
    pub unsafe fn normalise<K: Key>(
        &self,
        cuda: &Cuda,
        params: impl Param,
        key: impl Fn(RowShape) -> K,
    ) -> Result<()> {
        let (grid, shape) = (self.grid()?, self.shape(cuda.chip));
        let revisit = (shape.team == Team::Grid).then(|| key(RowShape { team: Team::Revisit, ..shape }));
        self.with_trees(cuda, |trees| {
            let params = fields! { ..params, trees };
            // The first may write a residual's sum, so it is not launched unless the second can be.
            revisit.iter().try_for_each(|key| cuda.prepare(key, grid, shape.wide, &params).map(drop))?;
            // SAFETY: the caller's condition.
            [key(shape)]
                .iter()
                .chain(&revisit)
                .try_for_each(|key| unsafe { cuda.launch(key, grid, shape.wide, &params) })
        })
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
