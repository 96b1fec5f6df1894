//! Simulations of many paths.

use std::ops::Range;

use arrayvec::ArrayVec;

use super::origin::Origin;
use super::program::Program;
use super::step::NodeId;
use crate::DType;

pub const MAX_STATE: usize = 16;
pub const MAX_RESULTS: usize = 8;
/// In one step, of both kinds together.
pub const MAX_DRAWS: usize = 16;
/// The element of a path's stream at which its uniforms start, far from its normals.
pub const FIRST_UNIFORM: u64 = 1 << 63;

pub type Results = ArrayVec<NodeId, MAX_STATE>;

/// A simulation as one program. Its inputs are the state, the step's index, its normals and its uniforms, which all
/// have the model's dtype, as do the results of each part.
#[derive(Debug)]
pub struct Model {
    /// f32 or f64.
    pub dtype: DType,
    pub program: Program,
    /// The first state, from no input.
    pub init: Results,
    /// The next state.
    pub step: Results,
    /// From the state alone.
    pub results: Results,
    /// In each step.
    pub normals: usize,
    pub uniforms: usize,
    pub uses_index: bool,
}

impl Model {
    /// The elements in one block of a stream. As many steps use up their blocks exactly.
    pub fn per_block(&self) -> usize {
        super::random::per_block(self.dtype)
    }

    #[cfg(feature = "wgsl")]
    pub fn inputs(&self) -> usize {
        self.init.len() + 1 + self.normals + self.uniforms
    }

    /// Roughly, the simple f32 instructions that one step of one path takes.
    pub fn cost(&self) -> usize {
        let work = self.init.len() + self.program.nodes.len() + 20 * (self.normals + self.uniforms);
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
    /// A dense row of state for each path, where the simulation takes several launches. It is read unless the steps
    /// start at 0, and then written.
    pub carried: Option<Origin>,
    pub yields: Yield,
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
    /// A multiple of 4.
    pub steps: usize,
}
