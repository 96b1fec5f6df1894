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
mod machine;
mod routine;
mod sigmoids;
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
use strip::{Strip, StripKernel};
pub use values::Computation;

use super::host::Cpu;
use super::streaming::{self, Stores};
use super::tile::TileBuffer;
use super::tiling::{Tiling, bundling_axis};
use super::tuning::{PACKED_ROW, PREFETCH_BYTES, TILE, TRANSPOSED_RUN, mapped_run};
use crate::DType;
use crate::plan::{
    Lines, MAX_OUTPUTS, MapPlan, NodeId, OUT, Origin, Output, Per, Program, Step, X, operand_of_output,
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
    match one_kernel(plan) {
        Some((kernel, strip)) => kernel(cpu.isa, &strip),
        None => {
            let output = Output { origin: plan.out, node: plan.program.last(), per: Per::Element };
            interpret(cpu, plan.program, &[output], &plan.lines)
        }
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
    let mut routine = Routine::default();
    routine.compile(isa, program, destinations, &|_| None, form);

    let written: usize = outputs.iter().map(|output| output.origin.dtype.size()).sum();
    let fresh = destinations.iter().filter(|own| own.overwrites == 0).map(|own| 1 << own.operand);
    let streamed = if cpu.streams(Stores::InBursts, elements * written) { fresh.sum() } else { 0 };
    tiling.for_each_block(written + cost(program), |blocks| {
        let (tile, bytes) = (tiling.width * tiling.run, size_of::<TileBuffer>());
        let mut evaluator = Evaluator::new(isa, program, from_ref(&routine), origins.len(), tile, bytes);
        blocks.for_each_and_next(|block, next| {
            let (patches, prefetches) = (&mut ArrayVec::<_, N>::new(), &mut ArrayVec::new());
            for (operand, &origin) in origins.iter().enumerate() {
                patches.push(block.patch(origin, operand));
            }
            if elements * widest > PREFETCH_BYTES {
                ahead::add_prefetches(program, &routine, patches, &block, next, streamed != 0, prefetches);
            }
            let (rows, columns) = (block.shape.rows, block.shape.columns);
            evaluator.evaluate(0, &TileOperands { rows, columns, patches, prefetches, streamed });
        });
    });
    if streamed != 0 {
        streaming::fence();
    }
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
