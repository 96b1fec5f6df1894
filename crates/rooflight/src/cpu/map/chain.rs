//! Runs instructions on a few vectors that stay in registers from one to the next, as an accumulator does.
//!
//! That spares arithmetic in f32 a call, a load and a store for each instruction. It computes the same bits.

use std::ops::Range;

use fearless_simd::prelude::*;
use half::{bf16, f16};

use super::code::Code;
use super::functions::{exponentials, normal};
use super::instruction::{Cursors, Prefetch};
use super::links::{LinkOp, has_registers_to_spare};
use crate::cpu::folds::fold::{Combine, Max, Min};
use crate::cpu::simd::{Format, math, unrolled};
use crate::cpu::tuning::CHAIN_VECTORS;

/// Evaluates as many of the `columns` of each row as fill the accumulator, and returns the first that is left.
#[inline(always)]
pub unsafe fn run<S: Simd>(
    simd: S,
    code: &Code,
    cursors: Cursors,
    rows: Range<usize>,
    columns: Range<usize>,
    prefetches: &[Prefetch],
) -> usize {
    let (step, zeros) = (CHAIN_VECTORS * S::f32s::LEN, [S::f32s::splat(simd, 0.0); CHAIN_VECTORS]);
    let (links, instructions) = (&code.links.all[..], &code.varying[..]);
    let (end, mut row, mut at) = (columns.end - columns.len() % step, rows.start, columns.start);
    while row < rows.end && at < end {
        if at == columns.start {
            code.move_to_row(cursors, row);
            if code.links.read_spreads {
                cursors.execute(&code.spreads, 0, step);
            }
        }
        for prefetch in prefetches {
            prefetch.issue(row, at, step);
        }
        let mut held = zeros;
        for link in links {
            let address = cursors.address(link.register, at);
            macro_rules! each {
                (|$own:ident, $other:ident| $body:expr) => {
                    if link.splats {
                        let $other = S::f32s::splat(simd, *address.cast::<f32>());
                        for own in &mut held {
                            let $own = *own;
                            *own = $body;
                        }
                    } else {
                        each!(f32, |$own, $other| $body)
                    }
                };
                ($format:ty, |$own:ident, $other:ident| $body:expr) => {
                    for (vector, own) in held.iter_mut().enumerate() {
                        let from = address.add(vector * S::f32s::LEN * <$format>::SIZE);
                        let ($own, $other): (_, S::f32s) = (*own, <$format>::load(simd, from, S::f32s::LEN));
                        *own = $body;
                    }
                };
                ($function:path) => {
                    if const { has_registers_to_spare(S::u8s::LEN) } {
                        unrolled!(vector < CHAIN_VECTORS, {
                            let own = &mut held[vector % CHAIN_VECTORS];
                            *own = $function(*own);
                            // With all of them interleaved, the accumulator could lose its registers in every link.
                            if vector % 2 == 1 {
                                std::hint::black_box(());
                            }
                        });
                    }
                };
                (store $format:ty) => {
                    for (number, &pair) in held.as_chunks().0.iter().enumerate() {
                        <$format>::store_pair::<S>(
                            address.add(2 * number * S::f32s::LEN * <$format>::SIZE),
                            pair,
                        );
                    }
                };
            }
            match link.op {
                LinkOp::Load => each!(|_a, b| b),
                LinkOp::LoadF16 => each!(f16, |_a, b| b),
                LinkOp::LoadBf16 => each!(bf16, |_a, b| b),
                LinkOp::Store => each!(store f32),
                LinkOp::StoreF16 => each!(store f16),
                LinkOp::StoreBf16 => each!(store bf16),
                LinkOp::Add => each!(|a, b| a + b),
                LinkOp::Subtract => each!(|a, b| a - b),
                LinkOp::SubtractFrom => each!(|a, b| b - a),
                LinkOp::Multiply => each!(|a, b| a * b),
                LinkOp::Divide => each!(|a, b| a / b),
                LinkOp::DivideInto => each!(|a, b| b / a),
                LinkOp::Minimum => each!(|a, b| Min::combine(b, a)),
                LinkOp::Maximum => each!(|a, b| Max::combine(b, a)),
                LinkOp::Negative => each!(std::ops::Neg::neg),
                LinkOp::Abs => each!(SimdBase::abs),
                LinkOp::Sqrt => each!(SimdFloat::sqrt),
                LinkOp::Exp => each!(math::exp),
                LinkOp::Log => each!(math::log),
                LinkOp::Tanh => each!(math::tanh),
                LinkOp::Sigmoid => each!(exponentials::sigmoid),
                LinkOp::Silu => each!(exponentials::silu),
                LinkOp::Gelu => each!(normal::gelu),
                LinkOp::GeluTanh => each!(exponentials::gelu_tanh),
                LinkOp::Call => {
                    cursors.execute(&instructions[usize::from(link.source)..][..1], at, step);
                    held = zeros;
                }
            }
        }
        (row, at) = if at + step < end { (row, at + step) } else { (row + 1, columns.start) };
    }
    end
}
