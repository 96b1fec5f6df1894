//! Random fills.

use super::Cuda;
use super::access::{Access, strides};
use super::kernel::{Grid, kernel};
use super::params::{Fields, fields};
use super::program::generator;
use super::space;
use super::tuning::{THREADS, vector_of};
use crate::plan::{OUT, RandomInput, RandomPlan, Words};
use crate::{DType, Result};

/// The vectors over which a thread spreads the cost of the round keys.
const DEPTH: usize = 8;

kernel!(
    "random",
    struct RandomKey {
        generator: &'static str,
        distribution: &'static str,
        out: DType,
        out_access: Access,
        wide: bool,
        rank: usize,
        vector: usize,
        depth: usize,
        /// The elements that a block of the generator gives.
        per: usize,
    },
    INDEX = RandomPlan::INDEX
);

pub unsafe fn run(cuda: &Cuda, plan: &RandomPlan) -> Result<()> {
    let (outer, line, out) = (&plan.lines.outer, plan.lines.line, plan.out);
    let (RandomInput { words, distribution, first, .. }, vector) = (plan.draw, vector_of([out.dtype]));
    // Vectors are cut where blocks are, which is `lead` before the first line, and may be elsewhere on the others.
    let per_block = vector.min(4);
    let lead = first as usize % per_block;
    let lines_alike =
        strides(outer, RandomPlan::INDEX).all(|stride| stride.unsigned_abs().is_multiple_of(per_block));
    let out_access =
        match Access::of(out.offset(-(lead as isize)), vector, line.strides[OUT], strides(outer, OUT)) {
            Access::Aligned if lines_alike => Access::Aligned,
            _ => Access::Strided,
        };
    let per_line = (line.extent + if lines_alike { lead } else { per_block - 1 }).div_ceil(vector);
    let vectors = outer.count() * per_line;

    let philox = matches!(words, Words::Philox { .. });
    let key = RandomKey {
        generator: generator(philox),
        distribution: distribution.name(),
        out: out.dtype,
        out_access,
        wide: cuda.chip.is_wide(vectors),
        rank: outer.len() + 1,
        vector,
        depth: cuda.chip.depth(vectors, DEPTH),
        per: per_block,
    };
    let names = if philox { ["seed", "stream"] } else { ["key", "unused"] };
    let params = fields! {
        out,
        generator: Fields(names.into_iter().zip(words.key())),
        offset: first,
        vectors: space::vectors(outer, &line, per_line, line.strides.len()),
    };
    // SAFETY: these are the kernel's grid and parameters.
    unsafe { cuda.launch(&key, Grid::of(vectors.div_ceil(THREADS * key.depth)), key.wide, params) }
}
