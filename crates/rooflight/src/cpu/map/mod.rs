//! Elementwise programs, interpreted a strip at a time.
//!
//! Each instruction runs over a strip of a tile's row, and the values between instructions stay in L1.

mod ahead;
mod chain;
mod code;
mod evaluator;
mod fp8;
mod functions;
mod halves;
mod instruction;
mod kernels;
mod links;
mod lone;
mod machine;
mod routine;
mod sigmoids;
mod slices;
mod strip;
mod tables;
mod take;
mod values;

use std::slice::from_ref;

use arrayvec::ArrayVec;
pub use code::{Code, Destination, Supplied};
pub use evaluator::{Evaluator, TileOperands, cursor, is_stored};
pub use instruction::{Cursor, Prefetch};
pub use kernels::apply;
pub use machine::Machine;
pub use routine::{Routine, TileForm};
use slices::SliceTake;
use strip::{Strip, StripKernel};
pub use values::Computation;

use super::bricks::{Bricks, Operand};
use super::host::Cpu;
use super::parallel;
use super::simd::Isa;
use super::streaming::{self, Stores};
use super::tile::{Patch, TileBuffer};
use super::tiling::{Tiling, bundling_axis};
use super::tuning::{MAX_LANES, PACKED_ROW, PREFETCH_BYTES, TILE, TRANSPOSED_RUN, mapped_run};
use crate::DType;
use crate::plan::{
    Lines, MAX_OUTPUTS, MapPlan, NodeId, OUT, Origin, Output, Per, Program, Step, Walk, X, operand_of_output,
    transposed_axis,
};

/// `longest` is the most of one line that a tile may hold.
#[inline(always)]
pub fn tiling<'a, const N: usize>(
    program: &Program,
    lines: &'a Lines<N>,
    operands: usize,
    longest: usize,
) -> Tiling<'a, N> {
    let Lines { outer, line } = lines;
    match transposed_axis(program, lines) {
        Some(axis) => {
            let run = TRANSPOSED_RUN.max(TILE / outer[axis].extent / TRANSPOSED_RUN * TRANSPOSED_RUN);
            Tiling::elementwise(outer, line, Some(axis), run).of_operands(operands)
        }
        None => Tiling::elementwise(outer, line, bundling_axis(outer, line.extent), longest)
            .of_operands(operands)
            .woven(),
    }
}

/// The traffic that takes as long as one element of a program.
pub fn cost(program: &Program) -> usize {
    let stored: usize = program.inputs.iter().map(|input| input.dtype.size()).sum();
    stored + 12 * program.sources.len() + program.nodes.len() / 4
}

pub unsafe fn run(cpu: &Cpu, plan: &MapPlan) {
    if let Some((kernel, strip)) = one_kernel(plan) {
        kernel(cpu.isa, &strip);
    } else if let Some(take) = SliceTake::of(plan) {
        take.run(cpu.isa);
    } else if !lone::run(cpu, plan) {
        let output = Output { origin: plan.out, node: plan.program.last(), per: Per::Element };
        interpret(cpu, plan.program, &[output], &plan.lines);
    }
}

/// A short dense map that is a single kernel as it stands takes less time than compiling it would.
#[inline(always)]
fn one_kernel(plan: &MapPlan) -> Option<(StripKernel, Strip)> {
    let (Program { nodes, inputs, sources, .. }, Lines { outer, line }) = (plan.program, &plan.lines);
    let is_short = outer.is_empty() && line.extent <= TILE && line.strides[OUT] == 1;
    let (last, loads) = nodes.split_last()?;
    if !is_short || !sources.is_empty() || loads.len() != inputs.len() || last.dtype != plan.out.dtype {
        return None;
    }
    let operand = |node: NodeId| {
        let Step::Input(input) = loads[usize::from(node)].step else { return None };
        let Origin { address, dtype } = inputs[usize::from(input)];
        let is_ready = dtype == dtype.compute() && dtype != DType::Bool && address != plan.out.address;
        (is_ready && line.strides[X + usize::from(input)] == 1).then_some(address.cast_const())
    };
    let (a, b) = match last.step {
        Step::Unary(_, x) => (x, x),
        Step::Binary(_, a, b) | Step::Compare(_, a, b) => (a, b),
        _ => return None,
    };
    let strip = Strip {
        to: plan.out.address,
        a: operand(a)?,
        b: operand(b)?,
        c: std::ptr::null(),
        count: line.extent,
        exponent: 0,
    };
    Some((kernels::of(last.step, loads[usize::from(a)].dtype), strip))
}

/// Of a program with no statistics, all of whose outputs are per element.
#[inline(never)]
pub unsafe fn interpret<const N: usize>(cpu: &Cpu, program: &Program, outputs: &[Output], lines: &Lines<N>) {
    let (isa, inputs) = (cpu.isa, &program.inputs);
    let (origins, destinations) = (&mut ArrayVec::<Origin, N>::new(), &mut ArrayVec::<_, MAX_OUTPUTS>::new());
    origins.push(outputs[0].origin);
    origins.extend(inputs.iter().copied());
    origins.extend(outputs[1..].iter().map(|output| output.origin));
    for (number, &Output { origin, node, .. }) in outputs.iter().enumerate() {
        let own = Destination::new(node, operand_of_output(program, number), origin.dtype);
        destinations.push(Destination { overwrites: overwritten_by(program, origin), ..own });
    }
    destinations.sort_unstable_by_key(|own| own.node);

    let widest = origins.iter().map(|origin| origin.dtype.size()).fold(1, usize::max);
    let longest = if program.sources.is_empty() { mapped_run(widest) } else { TILE };
    let (tiling, elements) = (tiling(program, lines, origins.len(), longest), lines.count());
    let column_stride = &|operand: usize| lines.line.strides[operand];
    let form = TileForm { columns: tiling.run, column_stride, shortest_row: PACKED_ROW, elements };
    let written: usize = outputs.iter().map(|output| output.origin.dtype.size()).sum();
    let mut routine = Routine::default();
    routine.compile(isa, program, destinations, &|_| None, form);
    if elements > TILE && program.sources.is_empty() && suits_bricks(lines, &tiling, origins.len()) {
        return in_bricks(isa, program, &routine, origins, lines, written);
    }

    let fresh = destinations.iter().filter(|own| own.overwrites == 0).map(|own| 1 << own.operand);
    let streamed = if cpu.streams(Stores::InBursts, elements * written) { fresh.sum() } else { 0 };
    let onward = ahead::onward(isa, streamed != 0);
    tiling.for_each_block(written + cost(program), |blocks| {
        let (tile, bytes) = (tiling.width * tiling.run, size_of::<TileBuffer>());
        let mut evaluator = Evaluator::new(isa, program, from_ref(&routine), origins.len(), tile, bytes);
        blocks.for_each_and_next(|block, next| {
            let (patches, prefetches) = (&mut ArrayVec::<_, N>::new(), &mut ArrayVec::new());
            for (operand, &origin) in origins.iter().enumerate() {
                patches.push(block.patch(origin, operand));
            }
            if elements * widest > PREFETCH_BYTES {
                ahead::add_prefetches(program, &routine, patches, &block, next, onward, prefetches);
            }
            let (rows, columns) = (block.shape.rows, block.shape.columns);
            evaluator.evaluate(0, &TileOperands { rows, columns, patches, prefetches, streamed });
        });
    });
    if streamed != 0 {
        streaming::fence();
    }
}

/// Whether some operand would pass through a buffer anyway, in tiles that are small, thin or scattered.
#[inline(always)]
fn suits_bricks<const N: usize>(
    Lines { outer, line }: &Lines<N>,
    tiling: &Tiling<N>,
    operands: usize,
) -> bool {
    let [.., _, inner] = &outer[..] else { return false };
    let steps = || line.strides[..operands].iter().map(|step| step.unsigned_abs());
    let is_thin = match steps().any(|step| step > 1) {
        true => tiling.width.min(tiling.run) < MAX_LANES,
        false => line.extent < PACKED_ROW,
    };
    let is_small = tiling.width * tiling.run < TILE / 2;
    if is_thin {
        is_small || !std::ptr::eq(tiling.across, inner)
    } else {
        is_small && steps().any(|step| step != 1)
    }
}

/// The outputs have `written` bytes for each element.
#[inline(never)]
unsafe fn in_bricks<const N: usize>(
    isa: Isa,
    program: &Program,
    routine: &Routine,
    origins: &[Origin],
    lines: &Lines<N>,
    written: usize,
) {
    let inputs = X..X + program.inputs.len();
    let operand =
        |(number, &origin)| Operand { origin, length: 1, step: 1, is_written: !inputs.contains(&number) };
    let operands: ArrayVec<_, N> = origins.iter().enumerate().map(operand).collect();
    let bricks = Bricks::new(&lines.axes(), &operands, Walk::Rows, TILE);
    let traffic = lines.count().saturating_mul(2 * (written + cost(program)));
    parallel::for_each(bricks.cut.bricks(), traffic, &|numbers| {
        let mut evaluator = Evaluator::new(isa, program, from_ref(routine), origins.len(), TILE, 0);
        bricks.visit(isa, numbers, &mut |columns, places| {
            let patches: ArrayVec<_, N> =
                places.iter().map(|place| Patch::line(place.origin, columns, 1)).collect();
            evaluator.evaluate(
                0,
                &TileOperands { rows: 1, columns, patches: &patches, prefetches: &[], streamed: 0 },
            );
        });
    });
}

/// A bit for each input whose very elements an output is.
pub fn overwritten_by(program: &Program, output: Origin) -> u32 {
    program
        .inputs
        .iter()
        .enumerate()
        .map(|(number, input)| u32::from(input.address == output.address) << number)
        .sum()
}
