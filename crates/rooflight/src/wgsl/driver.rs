//! What the shaders need of a GPU's API: buffers, and a way to compile and queue dispatches.

use std::any::Any;

use super::binding::Windows;
use super::space::{MAX_AXES, SLOTS};
use super::variant::{Key, MAX_SETTINGS};
use crate::Result;
use crate::backend::Place;
use crate::plan::{MAX_MODEL_WORDS, MAX_WORDS};

/// The most that `Params` in `launch.wgsl` can take.
pub const MAX_PARAMS_BYTES: usize = {
    // A simulation has more words, but few axes and operands.
    let (usual, of_paths) = (params_bytes(MAX_AXES, SLOTS, MAX_WORDS), params_bytes(5, 6, MAX_MODEL_WORDS));
    if usual > of_paths { usual } else { of_paths }
};
const _: () = assert!(MAX_PARAMS_BYTES <= 4096, "Metal takes no more without a buffer");

const fn params_bytes(axes: usize, operands: usize, words: usize) -> usize {
    16 * (1 + axes) + operands * (16 + 4 * axes.next_multiple_of(4)) + 8 * (words + MAX_SETTINGS)
}

/// One run of a shader. Binding 0 holds its parameters, and the windows follow.
pub struct ShaderDispatch {
    pub key: Key,
    pub params: Vec<u32>,
    pub windows: Windows,
    /// In workgroups.
    pub grid: [u32; 2],
    /// About how many bytes it moves.
    #[cfg_attr(not(feature = "wgpu"), expect(dead_code, reason = "an engine decides when to submit"))]
    pub traffic: u64,
}

/// Addresses are those of [`Buffers`](super::buffers::Buffers). Work runs in the order in which it is given.
pub trait Driver: Any + Send + Sync {
    fn place(&self) -> Place;

    /// The name of the API, for errors.
    fn api(&self) -> &'static str;

    /// The hardware, for people to read.
    fn description(&self) -> String;

    fn allocate(&self, bytes: usize) -> Result<usize>;

    /// The memory may be reused at once.
    fn free(&self, address: usize);

    /// The bytes of a buffer that shaders can reach.
    fn buffer_size(&self, number: usize) -> Result<u64>;

    /// `to` has just been allocated.
    fn upload(&self, from: &[u8], to: usize) -> Result<()>;

    /// Waits, and gives `take` each part with its offset.
    fn download(&self, from: usize, bytes: usize, take: &mut dyn FnMut(usize, &[u8])) -> Result<()>;

    /// Queues all of them, or none if one cannot be compiled or bound.
    fn run(&self, dispatches: &[ShaderDispatch]) -> Result<()>;

    fn flush(&self) -> Result<()>;

    fn synchronize(&self) -> Result<()>;
}
