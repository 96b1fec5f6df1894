//! Random fills.

use super::job::Job;
use super::launch::Launch;
use super::operand::Access;
use super::space::{Space, widened};
use super::tuning::{THREADS, vector_of};
use crate::Result;
use crate::plan::{Distribution, PHILOX_KEY_STEPS, PHILOX_MULTIPLIERS, PHILOX_ROUNDS, RandomPlan, Words};

/// The vectors over which a thread of a large fill spreads the cost of the round keys.
const DEPTH: usize = 8;
const PER_BLOCK: usize = 4;

pub fn run(job: &mut Job<'_>, plan: &RandomPlan) -> Result<()> {
    let space = Space::new([Some(plan.out)], plan.lines.axes().iter().map(widened));
    let rank = space.rank();
    job.pieces(space, rank)?.into_iter().try_for_each(|piece| fill(job, plan, piece))
}

fn fill(job: &mut Job<'_>, plan: &RandomPlan, mut space: Space) -> Result<()> {
    // The shader counts elements in 32 bits, from the start of a block.
    let first = plan.offset + space.starts[RandomPlan::INDEX].at as u64;
    let (first_block, lead) = (first / PER_BLOCK as u64, first as usize % PER_BLOCK);
    space.starts[RandomPlan::INDEX].at = lead;

    let along = space.rank() - 1;
    let vector = vector_of([plan.out.dtype.size()], space.axes[along].extent).max(PER_BLOCK);
    let mut launch = Launch::new("random", &space, space.rank());
    let shifted = launch.output("out", vector, along).access == Access::Shifted;
    launch.input("element", 1, along);
    let mut outer_strides =
        space.axes[..along].iter().map(|axis| axis.strides[RandomPlan::INDEX].unsigned_abs());
    let straddles = shifted || lead > 0 || outer_strides.any(|stride| !stride.is_multiple_of(PER_BLOCK));
    launch.counts[along] = (space.axes[along].extent + if shifted { vector - 1 } else { 0 }).div_ceil(vector);

    let (philox, key, stream) = match plan.words {
        Words::Philox { seed, stream } => (true, halves(seed), halves(stream)),
        Words::Xorshift32 { key } => (false, key, [0; 2]),
    };
    let distribution = match plan.distribution {
        Distribution::Bits => "BITS",
        Distribution::Uniform { open: false } => "UNIFORM",
        Distribution::Uniform { open: true } => "OPEN_UNIFORM",
        Distribution::Normal => "NORMAL",
    };
    launch.constant("PHILOX", philox).constant("DISTRIBUTION", distribution).constant("STRADDLES", straddles);
    launch.constant("VECTOR", vector).constant("BLOCKS", vector / PER_BLOCK + usize::from(straddles));
    declare_philox(&mut launch);
    let depth = (launch.points() >> 18).clamp(1, DEPTH);
    launch.settings([key, stream, halves(first_block)].into_iter().flatten().chain([depth as u32]));
    let groups = launch.points().div_ceil(THREADS * depth);
    job.push(launch, groups)
}

/// What `philox.wgsl` expects of the host.
pub fn declare_philox<'a, 'b>(launch: &'a mut Launch<'b>) -> &'a mut Launch<'b> {
    for (name, value) in [
        ("PHILOX_ROUNDS", PHILOX_ROUNDS),
        ("PHILOX_MULTIPLIER_0", PHILOX_MULTIPLIERS[0]),
        ("PHILOX_MULTIPLIER_1", PHILOX_MULTIPLIERS[1]),
        ("PHILOX_KEY_STEP_0", PHILOX_KEY_STEPS[0]),
        ("PHILOX_KEY_STEP_1", PHILOX_KEY_STEPS[1]),
    ] {
        launch.constant(name, value as usize);
    }
    launch
}

pub fn halves(number: u64) -> [u32; 2] {
    [number as u32, (number >> 32) as u32]
}
