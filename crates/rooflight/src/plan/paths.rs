//! Simulations of many paths.

use std::ops::Range;

use arrayvec::ArrayVec;

use super::origin::Origin;
use super::program::Program;
use super::step::{NodeId, Step};
use super::tables::MIXED_GROUP;
use super::variates::{VARIATE_COST, VARIATE_TURNS};
use crate::DType;

pub const MAX_STATE: usize = 64;
pub const MAX_RESULTS: usize = 64;
/// In one step, of both kinds together.
pub const MAX_DRAWS: usize = 64;
pub const MAX_MIXED: usize = 64;
/// Its kernels are told little else, so they have room for more [words](Program::words) than others.
pub const MAX_MODEL_WORDS: usize = 384;
/// A step with more draws is too long for a GPU to take several at a time.
const FEW_DRAWS: usize = 16;
/// The element of a path's stream at which its uniforms start, far from its normals.
pub const FIRST_UNIFORM: u64 = 1 << 63;

/// A path's number within a launch has so many digits of this base, where it takes a Sobol point.
pub const POINT_DIGITS: usize = 4;
pub const POINT_BASE: usize = 64;
/// One dimension of a launch's Sobol points. A path's is a fraction of 32 bits: the exclusive or of the entries at its
/// digits, from the lowest on. Its uniform is the middle of that fraction's cell, and its normal the quantile there.
pub type PointDigits = [[u32; POINT_BASE]; POINT_DIGITS];

pub type Results = ArrayVec<NodeId, MAX_STATE>;

/// A simulation as one program. What [`Step::Input`] loads are the state, the step's index, its normals, its uniforms
/// and its mixed normals, which all have the model's dtype, as do the results of each part. The only memory among the
/// program's inputs is its [tables](super::Tables), if it has any.
#[derive(Debug)]
pub struct Model {
    /// f32 or f64.
    pub dtype: DType,
    pub program: Program,
    /// The first state, from no input but the starts.
    pub init: Results,
    /// The next state.
    pub step: Results,
    /// From the state alone.
    pub results: Results,
    /// Of each of those three parts. Only the CPU has any.
    pub checks: [Vec<IndexCheck>; 3],
    /// In each step.
    pub normals: usize,
    pub uniforms: usize,
    /// For each mixed normal, the normals that it is a weighted sum of. Neither end falls from one to the next.
    /// The weights start the tables, with a [column](Self::mixed_pitch) for every normal, and are 0 elsewhere.
    pub mixed: Vec<Range<usize>>,
    /// Whether `init` reads a state, which holds each path's own starting values.
    pub has_starts: bool,
    #[cfg_attr(not(feature = "wgsl"), allow(dead_code, reason = "only a binding has a size"))]
    pub table_bytes: usize,
}

/// A node that is 0, or else an index that is not among so many entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IndexCheck {
    pub node: NodeId,
    pub extent: usize,
}

impl Model {
    /// The elements in one block of a stream. As many steps use up their blocks exactly.
    pub fn per_block(&self) -> usize {
        super::random::per_block(self.dtype)
    }

    /// In each step.
    pub fn draws(&self) -> usize {
        self.normals + self.uniforms
    }

    #[cfg(feature = "wgsl")]
    pub fn inputs(&self) -> usize {
        self.init.len() + 1 + self.normals + self.uniforms + self.mixed.len()
    }

    pub fn tables(&self) -> Option<Origin> {
        self.program.inputs.first().copied()
    }

    /// The cells from one normal's weights to the next one's.
    pub fn mixed_pitch(&self) -> usize {
        self.mixed.len().next_multiple_of(MIXED_GROUP)
    }

    fn curves(&self) -> usize {
        self.program.nodes.iter().filter(|node| matches!(node.step, Step::Curve(..))).count()
    }

    /// The most turns that a shader's loops take in one step.
    pub fn turns(&self) -> usize {
        2 + self.mixed_pitch() / MIXED_GROUP + 32 * self.curves() + VARIATE_TURNS * self.program.variates()
    }

    /// Roughly, the simple f32 instructions that one step of one path takes.
    pub fn cost(&self) -> usize {
        let mixing: usize = self.mixed.iter().map(Range::len).sum();
        let costly = self.normals + self.uniforms + self.curves();
        let work = self.init.len()
            + self.program.nodes.len()
            + mixing
            + 20 * costly
            + VARIATE_COST * self.program.variates();
        if self.dtype == DType::F64 { 8 * work } else { work }
    }
}

/// Some steps of some paths.
#[derive(Debug)]
pub struct PathsPlan<'a> {
    pub model: &'a Model,
    pub seed: u64,
    /// The number of the first path, which is its stream. The last one's fits too.
    pub first: u64,
    pub count: usize,
    /// They start at a multiple of [`Model::per_block`], and may be none.
    pub steps: Range<usize>,
    /// A dense row of state for each path, where the simulation takes several launches or has starts. It is read
    /// where the steps start after 0 or it has starts, and then written.
    pub carried: Option<Origin>,
    /// In place of Philox, the [`PointDigits`] of each draw of each of the steps. A step's normals come first.
    pub points: Option<Origin>,
    pub yields: Yield,
}

impl PathsPlan<'_> {
    /// The steps that a GPU takes at a time. With fewer than [`Model::per_block`] it may draw a block twice.
    pub fn steps_at_once(&self) -> usize {
        if self.points.is_none() && self.model.draws() <= FEW_DRAWS { self.model.per_block() } else { 1 }
    }
}

/// What becomes of the results.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Yield {
    Nothing,
    /// Those after the last step, in a dense row for each path.
    Values(Origin),
    /// Those at each of `times` times, dense in the order path, time, result. Time 0 is before the first step, and
    /// is written by the launch that starts there.
    Trajectories {
        origin: Origin,
        times: usize,
    },
    /// The moments of each value, which the back end returns.
    Moments,
}

impl Yield {
    /// As the kernels of both GPU back ends name the variants.
    pub const NAMES: [&str; 4] = ["NOTHING", "VALUES", "TRAJECTORIES", "MOMENTS"];

    pub fn name(self) -> &'static str {
        Self::NAMES[match self {
            Self::Nothing => 0,
            Self::Values(_) => 1,
            Self::Trajectories { .. } => 2,
            Self::Moments => 3,
        }]
    }

    /// The output, if there is one, and the times that a path has in it.
    pub fn out(self) -> (Option<Origin>, usize) {
        match self {
            Self::Values(origin) => (Some(origin), 1),
            Self::Trajectories { origin, times } => (Some(origin), times),
            Self::Nothing | Self::Moments => (None, 1),
        }
    }
}

/// The most that one launch of a back end takes, so that it ends within a fraction of a second.
#[derive(Clone, Copy, Debug)]
pub struct LaunchBounds {
    /// Paths times steps times [`Model::cost`].
    pub work: u64,
    pub paths: usize,
    /// Of a model with few [turns](Model::turns).
    pub steps: usize,
    /// Of a buffer with a row for each path.
    pub bytes: usize,
}

impl LaunchBounds {
    /// The steps of this model, which are a multiple of 4.
    pub fn steps_of(self, model: &Model) -> usize {
        const FEW_TURNS: usize = 60;
        (self.steps * FEW_TURNS / model.turns().max(FEW_TURNS) / 4).max(1) * 4
    }
}
