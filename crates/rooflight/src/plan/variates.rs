//! The distributions that need a loop, and so are steps of their own. docs/random.md says how each is drawn.

/// A step turns a parameter and two open uniforms, all of one float dtype, into a draw. An invalid parameter gives NaN.
///
/// An attempt that is rejected is followed by one on the first two open uniforms of a Philox block of seed 0, whose
/// number is the bits of the first uniform, and whose stream those of the second.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Variate {
    Gamma,
    Poisson,
}

/// After so many, a draw is its parameter rounded down. That has a chance below 1e-22.
pub const MOST_ATTEMPTS: usize = 32;
/// Roughly, the simple instructions that one takes, and the most turns of its loops.
pub const VARIATE_COST: usize = 200;
pub const VARIATE_TURNS: usize = 256;
