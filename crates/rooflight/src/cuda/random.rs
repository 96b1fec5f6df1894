//! Random fills.

use std::fmt::Write;

use super::Cuda;
use super::kernel::{Constant, Grid, kernel};
use super::params::Params;
use super::tuning::{Access, THREADS, strides, vector_of};
use crate::plan::{
    Distribution, OUT, PHILOX_KEY_STEPS, PHILOX_MULTIPLIERS, PHILOX_ROUNDS, RandomPlan, Words,
};
use crate::{DType, Result};

/// The vectors over which a thread spreads the cost of the round keys.
const DEPTH: usize = 8;

kernel!(
    "random",
    struct RandomKey {
        philox: PhiloxConstants,
        generator: &'static str,
        distribution: &'static str,
        out: DType,
        out_access: Access,
        wide: bool,
        rank: usize,
        vector: usize,
        depth: usize,
    }
);

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct PhiloxConstants;

impl Constant for PhiloxConstants {
    fn declare(&self, _: &str, prelude: &mut String) {
        (PHILOX_ROUNDS as usize).declare("philox_rounds", prelude);
        for (name, [first, second]) in [("MULTIPLIERS", PHILOX_MULTIPLIERS), ("KEY_STEPS", PHILOX_KEY_STEPS)]
        {
            let _ = writeln!(prelude, "constexpr u32 PHILOX_{name}[] = {{{first}, {second}}};");
        }
    }
}

pub unsafe fn run(cuda: &Cuda, plan: &RandomPlan) -> Result<()> {
    let (outer, line, out) = (&plan.lines.outer, plan.lines.line, plan.out);
    let vector = vector_of([out.dtype]);
    // Vectors are cut where blocks are, which is `lead` before the first line, and may be elsewhere on the others.
    let per_block = vector.min(4);
    let lead = plan.offset as usize % per_block;
    let lines_alike =
        strides(outer, RandomPlan::INDEX).all(|stride| stride.unsigned_abs().is_multiple_of(per_block));
    let out_access =
        match Access::of(out.offset(-(lead as isize)), vector, line.strides[OUT], strides(outer, OUT)) {
            Access::Aligned if lines_alike => Access::Aligned,
            _ => Access::Strided,
        };
    let per_line = (line.extent + if lines_alike { lead } else { per_block - 1 }).div_ceil(vector);
    let vectors = outer.count() * per_line;

    let (generator, words) = match plan.words {
        Words::Philox { seed, stream } => ("Philox", [seed, stream]),
        Words::Xorshift32 { key } => ("Xorshift32", key.map(u64::from)),
    };
    let key = RandomKey {
        philox: PhiloxConstants,
        generator,
        distribution: match plan.distribution {
            Distribution::Bits => "Distribution::Bits",
            Distribution::Uniform { open: false } => "Distribution::Uniform",
            Distribution::Uniform { open: true } => "Distribution::OpenUniform",
            Distribution::Normal => "Distribution::Normal",
        },
        out: out.dtype,
        out_access,
        wide: cuda.chip.is_wide(vectors),
        rank: outer.len() + 1,
        vector,
        depth: cuda.chip.depth(vectors, DEPTH),
    };
    let mut params = Params::new(key.wide);
    params.address(out).all(&words).word(plan.offset).vectors(outer, line, per_line, 2);
    // SAFETY: these are the kernel's grid and parameters.
    unsafe { cuda.launch(&key, Grid::of(vectors.div_ceil(THREADS * key.depth)), &params) }
}
