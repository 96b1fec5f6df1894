//! Runs instructions on a few vectors that stay in registers from one to the next, as an accumulator does.
//!
//! That spares arithmetic in f32 a call, a load and a store for each instruction. It computes the same bits.

use std::ops::Range;

use fearless_simd::prelude::*;
use half::{bf16, f16};

use super::code::Code;
use super::fp8;
use super::functions::{exponentials, normal};
use super::instruction::{Cursors, Prefetch};
use super::links::{Form, Link, LinkOp, Links, Passage, has_registers_to_spare};
use crate::cpu::folds::fold::{Combine, Max, Min};
use crate::cpu::simd::{Format, math, unrolled};
use crate::cpu::tuning::CHAIN_VECTORS;
use crate::{f8_e4m3, f8_e5m2};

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
    let (step, Links { all, passages, longest, spreads }) = (CHAIN_VECTORS * S::f32s::LEN, &code.links);
    let (end, instructions) = (columns.end - columns.len() % step, &code.varying[..]);
    // A call takes a whole strip to repay its cost. With none, only the start of each slot is used, along the whole row.
    let has_calls = passages.iter().any(|passage| !passage.calls.is_empty());
    let strip = if has_calls { code.strip() / step * step } else { usize::MAX };
    let (mut row, mut start) = (rows.start, columns.start);
    while row < rows.end && start < end {
        let count = strip.min(end - start);
        if start == columns.start {
            code.move_to_row(cursors, row);
            if !spreads.is_empty() {
                cursors.execute(spreads, 0, if has_calls { count } else { step });
            }
        }
        for (number, Passage { calls, links }) in passages.iter().enumerate() {
            if !calls.is_empty() {
                cursors.execute(&instructions[calls.clone()], start, count);
            }
            let (links, prefetches) =
                (&all[links.clone()], if number == *longest { prefetches } else { &[] });
            let (mut held, mut at) = ([S::f32s::splat(simd, 0.0); CHAIN_VECTORS], start);
            while at < start + count && !links.is_empty() {
                for prefetch in prefetches {
                    prefetch.issue(row, at, step);
                }
                let first = if has_calls { start } else { at };
                for &link in links {
                    follow(simd, link, cursors.address(link.register, first), at - first, &mut held);
                }
                at += step;
            }
        }
        (row, start) = if start + count < end { (row, start + count) } else { (row + 1, columns.start) };
    }
    end
}

/// The link's register is at `address`, and the accumulator stands for its elements from so far `within` it.
#[inline(always)]
unsafe fn follow<S: Simd>(
    simd: S,
    link: Link,
    address: *mut u8,
    within: usize,
    held: &mut [S::f32s; CHAIN_VECTORS],
) {
    macro_rules! each {
        (splat, |$own:ident, $other:ident| $body:expr) => {{
            let $other = S::f32s::splat(simd, *address.cast::<f32>());
            for own in held {
                let $own = *own;
                *own = $body;
            }
        }};
        (store $format:ty) => {
            for (number, &pair) in held.as_chunks().0.iter().enumerate() {
                let first = within + 2 * number * S::f32s::LEN;
                <$format>::store_pair::<S>(address.wrapping_add(first * <$format>::SIZE), pair);
            }
        };
        (encode $format:ty) => {{
            unrolled!(number < CHAIN_VECTORS / 4, {
                let to = address.wrapping_add(within + number * S::u8s::LEN);
                fp8::store_four::<S>(<$format>::FORMAT, to, held.as_chunks().0[number]);
            });
        }};
        (long $function:path) => {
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
        (short $function:path) => {
            for own in held {
                *own = $function(*own);
            }
        };
        ($format:ty, |$own:ident, $other:ident| $body:expr) => {
            for (vector, own) in held.iter_mut().enumerate() {
                let from = address.wrapping_add((within + vector * S::f32s::LEN) * <$format>::SIZE);
                let ($own, $other): (_, S::f32s) = (*own, <$format>::load(simd, from, S::f32s::LEN));
                *own = $body;
            }
        };
    }
    // The comparisons become one jump, on the op and the form at once.
    macro_rules! dispatch {
        (
            $($op:ident $forms:tt: |$a:ident, $b:ident| $body:expr,)*;
            $($unary:ident: $length:ident $function:path,)*
        ) => {{
            $(dispatch!(@forms $op $forms, |$a, $b| $body);)*
            $(dispatch!(@case $unary Floats, each!($length $function));)*
        }};
        (@forms $op:ident (or halves), |$a:ident, $b:ident| $body:expr) => {
            dispatch!(@forms $op (), |$a, $b| $body);
            dispatch!(@case $op F16, each!(f16, |$a, $b| $body));
            dispatch!(@case $op Bf16, each!(bf16, |$a, $b| $body));
        };
        (@forms $op:ident (), |$a:ident, $b:ident| $body:expr) => {
            dispatch!(@case $op Floats, each!(f32, |$a, $b| $body));
            dispatch!(@case $op Single, each!(splat, |$a, $b| $body));
        };
        (@case $op:ident $form:ident, $work:expr) => {
            if link.code == const { LinkOp::$op.code(Form::$form) } {
                return $work;
            }
        };
    }
    dispatch!(@case Store Floats, each!(store f32));
    dispatch!(@case Store F16, each!(store f16));
    dispatch!(@case Store Bf16, each!(store bf16));
    dispatch!(@case Store E4M3, each!(encode f8_e4m3));
    dispatch!(@case Store E5M2, each!(encode f8_e5m2));
    dispatch! {
        Load(or halves): |_a, b| b,
        Add(or halves): |a, b| a + b,
        Subtract(or halves): |a, b| a - b,
        SubtractFrom(or halves): |a, b| b - a,
        Multiply(or halves): |a, b| a * b,
        Divide(): |a, b| a / b,
        DivideInto(): |a, b| b / a,
        Minimum(): |a, b| Min::combine(b, a),
        Maximum(): |a, b| Max::combine(b, a),
        ;
        Negative: short std::ops::Neg::neg,
        Abs: short SimdBase::abs,
        Sqrt: short SimdFloat::sqrt,
        Exp: long math::exp,
        ExpFalling: long math::exp_falling,
        Log: long math::log,
        Tanh: long math::tanh,
        Sigmoid: long exponentials::sigmoid,
        Silu: long exponentials::silu,
        Gelu: long normal::gelu,
        GeluTanh: long exponentials::gelu_tanh,
    }
    unreachable!("no link has that code")
}
