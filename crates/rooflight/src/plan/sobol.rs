//! Fills of Sobol points.

use super::Origin;

/// Of a coordinate, and of a point's number.
pub const SOBOL_BITS: usize = 32;

/// The seed and the stream of a scramble's words.
pub type Scramble = (u64, u64);

/// Points `offset..offset + count`, into a dense `[count, dimensions]` of floats.
#[derive(Debug)]
pub struct SobolPlan {
    pub out: Origin,
    pub count: usize,
    pub dimensions: usize,
    pub offset: u64,
    pub scramble: Option<Scramble>,
    /// A direction number for each bit, of at least those dimensions. Lists of one length are the same.
    pub directions: &'static [Vec<u32>],
}
