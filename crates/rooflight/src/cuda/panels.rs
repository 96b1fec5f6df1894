//! The host's side of `panels.cuh`, `pieces.cuh` and `piece_trees.cuh`.

use super::access::{Access, strides};
use super::kernel::Grid;
use super::lookback::Chains;
use super::params::{Param, Writer, fields};
use super::prelude::Constant;
use super::space::{Divisor, rank, space};
use super::tuning::{Chip, ColumnTiles, Footprint, vector_of};
use super::{Cuda, offsets};
use crate::plan::{Axis, Origin, Segments, Walk, X};
use crate::{DType, Result};

/// How an operand moves to or from its panel.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Moves {
    /// Elements at a time.
    unit: usize,
    /// Whether a strip's rows abut, and so move as aligned vectors wherever they start.
    pub flat: bool,
}

impl Moves {
    pub const ONE_BY_ONE: Self = Self { unit: 1, flat: false };
}

impl Constant for Moves {
    fn declare(&self, name: &str, prelude: &mut String) {
        let operand = name.trim_end_matches("_moves");
        self.unit.declare(&format!("{operand}_unit"), prelude);
        self.flat.declare(&format!("{operand}_flat"), prelude);
    }
}

/// The constants that those headers need.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct StripShape {
    pub wide: bool,
    rank: usize,
    cut: ColumnTiles,
    levels: usize,
    step_bytes: usize,
    sum_bytes: usize,
    transposed: bool,
    flipped: bool,
    offset: Option<DType>,
    mirrored: bool,
}

impl StripShape {
    /// For whole lines of so many `pieces`.
    pub fn of_bricks(wide: bool, rank: usize, cut: ColumnTiles, pieces: usize, bytes: Footprint) -> Self {
        let (levels, step_bytes, sum_bytes) = (cut.tree(pieces).0, bytes.step, bytes.sum);
        Self {
            wide,
            rank,
            cut,
            levels,
            step_bytes,
            sum_bytes,
            transposed: false,
            flipped: false,
            offset: None,
            mirrored: false,
        }
    }
}

impl Constant for StripShape {
    fn declare(&self, _: &str, prelude: &mut String) {
        for (name, value) in [
            ("wide", self.wide),
            ("transposed", self.transposed),
            ("flipped", self.flipped),
            ("segmented", self.offset.is_some()),
            ("mirrored", self.mirrored),
        ] {
            value.declare(name, prelude);
        }
        for (name, value) in [
            ("rank", self.rank),
            ("vector", 1),
            ("block", self.cut.threads),
            ("columns", self.cut.columns),
            ("depth", self.cut.depth),
            ("radix_bits", self.cut.radix.ilog2() as usize),
            ("resident", self.cut.resident),
            ("levels", self.levels),
            ("slack", if self.levels > 0 { self.cut.slack() } else { 0 }),
            ("entries", self.cut.entries()),
            ("step_bytes", self.step_bytes),
            ("sum_bytes", self.sum_bytes),
        ] {
            value.declare(name, prelude);
        }
        self.offset.unwrap_or(DType::I64).declare("offset", prelude);
    }
}

/// Lines in strips of a few, which blocks take a piece at a time.
pub struct Strips<'a, const N: usize> {
    outer: &'a [Axis<N>],
    /// In the order in which it is visited.
    down: Axis<N>,
    /// The lines that lie side by side, which are one unless they are columns.
    across: Axis<N>,
    lines: usize,
    segments: Option<Segments>,
    bytes: Footprint,
    pub cut: ColumnTiles,
}

impl<'a, const N: usize> Strips<'a, N> {
    pub fn new(
        chip: Chip,
        outer: &'a [Axis<N>],
        down: Axis<N>,
        segments: Option<Segments>,
        bytes: Footprint,
    ) -> Self {
        let across =
            if Walk::of(outer, &down) == Walk::Columns { outer[outer.len() - 1] } else { Axis::UNIT };
        let lines = outer.iter().map(|axis| axis.extent).product();
        let cut = ColumnTiles::new(lines, across.extent, bytes, segments.is_some());
        let cut = if segments.is_some() { cut } else { cut.spread(chip, lines, down.extent) };
        Self { outer, down, across, lines, segments, bytes, cut: cut.widened(lines, down.extent) }
    }

    /// The same lines for `scan_marching.cu`, if they suit it and would otherwise have to look back.
    pub fn marching(&self) -> Option<Self> {
        let cut = ColumnTiles::marching(self.lines, self.across.extent, self.bytes)?;
        (self.segments.is_none() && self.tiles() > 1).then_some(Self { cut, ..*self })
    }

    /// A block for each strip, with one more thread for each column.
    pub fn marching_grid(&self) -> Grid {
        Grid { threads: [self.cut.threads + self.cut.columns, 1], ..Grid::of(self.count()) }
    }

    fn count(&self) -> usize {
        self.lines.div_ceil(self.cut.columns)
    }

    pub fn piece(&self) -> usize {
        self.cut.piece()
    }

    /// In each strip.
    pub fn tiles(&self) -> usize {
        self.down.extent.div_ceil(self.piece())
    }

    fn is_transposed(&self) -> bool {
        self.across.extent == 1 && self.cut.columns > 1
    }

    /// Whether each row of the lines that lie side by side ends where the next starts, or where the one before does.
    pub fn abuts(&self, operand: usize) -> bool {
        self.across.strides[operand] == 1 && self.down.strides[operand].unsigned_abs() == self.across.extent
    }

    fn is_flipped(&self) -> bool {
        self.cut.columns == self.across.extent && self.abuts(X) && self.down.strides[X] < 0
    }

    /// `mirrored` says that the rows are visited from the last on.
    pub fn shape(&self, chip: Chip, mirrored: bool) -> StripShape {
        let segments = self.segments.map_or(0, |segments| segments.count);
        StripShape {
            wide: chip.is_wide(self.lines.max(self.down.extent).max(segments)),
            rank: rank(self.outer),
            cut: self.cut,
            levels: self.cut.tree(self.tiles()).0,
            step_bytes: self.bytes.step,
            sum_bytes: self.bytes.sum,
            transposed: self.is_transposed(),
            flipped: self.is_flipped(),
            offset: self.segments.map(|segments| segments.offsets.dtype),
            mirrored: mirrored && self.segments.is_some(),
        }
    }

    pub fn moves(&self, origin: Origin, operand: usize) -> Moves {
        let (widest, down) = (vector_of([origin.dtype]), self.down.strides[operand]);
        let starts = || strides(&self.outer[..self.outer.len().saturating_sub(1)], operand).chain([down]);
        let fits = |&unit: &usize| {
            (self.across.extent | self.cut.columns).is_multiple_of(unit)
                && Access::of(origin, unit, self.across.strides[operand], starts()) == Access::Aligned
        };
        let unit = (1..=widest.ilog2()).rev().map(|power| 1 << power).find(fits).unwrap_or(1);
        let flat = unit < widest
            && self.cut.columns == self.across.extent
            && self.abuts(operand)
            && (down < 0) == self.is_flipped();
        Moves { unit: if flat { 1 } else { unit }, flat }
    }

    /// In blocks. It goes through memory in order, so it is of use only if x's rows abut and a tile of them stays in L2.
    pub fn prefetch_distance(&self, chip: Chip) -> usize {
        let column_bytes = self.piece() * self.bytes.staged;
        let pays = self.tiles() > 1
            && self.abuts(X)
            && self.across.extent * column_bytes <= 2 * chip.prefetch_bytes();
        let ahead = chip.prefetch_bytes() / 4;
        if pays { ahead.div_ceil(self.cut.columns * column_bytes) } else { 0 }
    }

    /// The `Strips`, with the strides of the first `operands`.
    pub fn param(&self, operands: usize) -> impl Param {
        fields! { lines: space(self.outer, operands), down: &self.down.strides[..operands], count: Divisor(self.count()) }
    }

    /// The `Cuts`.
    pub fn cuts(&self) -> impl Param {
        let whole = Segments { offsets: Origin::nowhere(DType::I64), stride: 0, count: 1 };
        fields! { segments: offsets::param(self.segments.unwrap_or(whole), self.down.extent) }
    }

    /// Runs `launch` with a grid of so many `blocks` to a strip, and its `PieceTrees`.
    pub fn with_trees(
        &self,
        cuda: &Cuda,
        blocks: usize,
        launch: impl FnOnce(Grid, PieceTrees) -> Result<()>,
    ) -> Result<()> {
        let grid = Grid { threads: [self.cut.threads, 1], ..Grid::of(self.count().saturating_mul(blocks)) }
            .check()?;
        with_piece_trees(cuda, self.cut, self.count(), self.tiles(), self.bytes, |trees| launch(grid, trees))
    }
}

/// Runs `launch` with the `PieceTrees` of so many `strips` of so many `tiles`.
pub fn with_piece_trees(
    cuda: &Cuda,
    cut: ColumnTiles,
    strips: usize,
    tiles: usize,
    bytes: Footprint,
    launch: impl FnOnce(PieceTrees) -> Result<()>,
) -> Result<()> {
    let (levels, nodes) = cut.tree(tiles);
    // Each word of a slot has a stamp as large.
    let bytes = if levels == 0 { 0 } else { strips * nodes * cut.columns * 2 * bytes.step };
    cuda.with_chains(bytes, |chains| launch(PieceTrees { chains, tiles, nodes }))
}

pub struct PieceTrees {
    chains: Chains,
    tiles: usize,
    nodes: usize,
}

impl Param for PieceTrees {
    fn write(&self, writer: &mut impl Writer) {
        fields! { chains: &self.chains, tiles: self.tiles, nodes: self.nodes }.write(writer);
    }
}
