//! A map that is one step of float arithmetic, on rows where they lie.
//!
//! Memory alone bounds it, so a pass through a buffer or a call for each row would double its time.

use std::mem::MaybeUninit;

use fearless_simd::prelude::*;

use crate::cpu::host::Cpu;
use crate::cpu::simd::{
    At, Format, Isa, Real, each_vector, prefetch, vectorize, vectorize_widely, with_format,
};
use crate::cpu::streaming::Stores;
use crate::cpu::tile::{Patch, Tile};
use crate::cpu::tiling::{Tiling, bundling_axis};
use crate::cpu::tuning::{CACHE_LINE, FOLDED_ROW, LONE_ROW_BYTES, PACKED_ROW};
use crate::plan::{BinaryOp, Lines, MapPlan, Node, OUT, Step, X};

/// It takes the output and then both inputs. The output may be either.
type Kernel = unsafe fn(Isa, &[Patch; 3]);

/// Runs the plan if it is such a map, and says whether it was.
#[inline(never)]
pub unsafe fn run(cpu: &Cpu, MapPlan { out, program, lines }: &MapPlan) -> bool {
    let [
        Node { step: Step::Input(0), .. },
        Node { step: Step::Input(1), .. },
        Node { step: Step::Binary(op, a, b), .. },
    ] = program.nodes[..]
    else {
        return false;
    };
    let (Lines { outer, line }, size) = (lines, out.dtype.size());
    let operands = [
        (*out, OUT),
        (program.inputs[usize::from(a)], X + usize::from(a)),
        (program.inputs[usize::from(b)], X + usize::from(b)),
    ];
    let are_rows = program.sources.is_empty()
        && line.strides[OUT] == 1
        && line.extent * size >= LONE_ROW_BYTES
        && operands
            .iter()
            .all(|&(own, operand)| own.dtype == out.dtype && matches!(line.strides[operand], 0 | 1));
    let across = bundling_axis(outer, line.extent);
    let is_better_interpreted = match line.extent < PACKED_ROW {
        true => across != outer.len().checked_sub(1),
        // The interpreter streams in bursts, and spares one long row of halves its shuffles.
        false => cpu.streams(Stores::InBursts, lines.count() * size) || size < 4 && outer.is_empty(),
    };
    let Some(kernel) = kernel(op, out.dtype).filter(|_| are_rows && !is_better_interpreted) else {
        return false;
    };
    let tiling = Tiling::elementwise(outer, line, across, FOLDED_ROW).of_operands(operands.len()).woven();
    tiling.for_each_block(operands.len() * size, |blocks| {
        blocks.for_each(|block| {
            kernel(cpu.isa, &operands.map(|(origin, operand)| block.patch(origin, operand)))
        })
    });
    true
}

unsafe fn kernel(op: BinaryOp, dtype: crate::DType) -> Option<Kernel> {
    macro_rules! of {
        ($op:tt) => {
            with_format!(dtype, |F| |isa, patches| {
                vectorize_widely!(isa, <F as Format>::Lane, |zeros| each_row::<F, _, _>(zeros, patches, #[inline(always)] |a, b| a $op b))
            })
        };
    }
    Some(match op {
        _ if !dtype.is_float() || dtype.size() == 1 => return None,
        BinaryOp::Add => of!(+),
        BinaryOp::Subtract => of!(-),
        BinaryOp::Multiply => of!(*),
        BinaryOp::Divide => of!(/),
        _ => return None,
    })
}

#[inline(always)]
unsafe fn each_row<F: Format<Lane: Real> + Copy, S: Simd, V: SimdFloat<S, Element = F::Lane>>(
    zeros: V,
    &[out, a, b]: &[Patch; 3],
    function: impl Fn(V, V) -> V,
) {
    let (simd, to, tiles) = (zeros.token(), out.tile(), [a.tile(), b.tile()]);
    let steps = [a, b].map(|own| own.column_stride as usize * F::SIZE);
    let mut spread = [MaybeUninit::<[u8; CACHE_LINE]>::uninit(); 2];
    for row in 0..out.rows {
        // An input that is the same all along the row is read from a vector of that.
        let mut start = {
            #[inline(always)]
            |input: usize| {
                if steps[input] > 0 {
                    return tiles[input].row(row);
                }
                let (own, spread) = (tiles[input].row(row), spread[input].as_mut_ptr().cast::<u8>());
                let element = own.cast::<F>().read();
                (0..V::LEN).for_each(|lane| spread.cast::<F>().add(lane).write_unaligned(element));
                spread
            }
        };
        let starts = [start(0), start(1)];
        each_vector(
            out.columns,
            V::LEN,
            #[inline(always)]
            |column, count| {
                let load = {
                    #[inline(always)]
                    |input: usize| {
                        let from = starts[input].add(column * steps[input]);
                        prefetch(from.wrapping_offset(tiles[input].ahead));
                        F::load::<S, V>(simd, from, count)
                    }
                };
                Tile { streams: false, ..to }
                    .stream_out::<F, S, V>(At::row(row, column, count), function(load(0), load(1)));
            },
        );
    }
}
