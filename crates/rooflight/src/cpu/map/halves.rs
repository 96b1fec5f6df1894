//! Arithmetic from two halves straight to a half, for the last step of a program. It has the bits of the usual
//! way, through f32 in memory.

use fearless_simd::prelude::*;
use half::f16;

use super::strip::{Strip, StripKernel};
use crate::DType::{self, BF16, F16};
use crate::cpu::simd::{each_vector, read, vectorize, vectorize_widely, write};
use crate::plan::BinaryOp;

pub fn kernel(op: BinaryOp, dtype: DType) -> Option<StripKernel> {
    macro_rules! of {
        ($op:tt) => {
            match dtype {
                // SAFETY: this only makes the kernel. Whoever calls it answers for its strip.
                F16 => Some(|isa, &strip| unsafe {
                    vectorize_widely!(isa, f32, |zeros| strip.each_vector::<f16, _, _>(zeros, 2, #[inline(always)] |a, b| a $op b))
                }),
                // SAFETY: likewise.
                BF16 => Some(|isa, &strip| unsafe {
                    vectorize!(isa, |simd| in_pairs(simd, strip, #[inline(always)] |a, b| a $op b))
                }),
                _ => None,
            }
        };
    }
    match op {
        BinaryOp::Add => of!(+),
        BinaryOp::Subtract => of!(-),
        BinaryOp::Multiply => of!(*),
        BinaryOp::Divide => of!(/),
        _ => None,
    }
}

/// A lane holds two bf16, each of which is an f32 after a shift or a mask, so nothing is shuffled.
#[inline(always)]
unsafe fn in_pairs<S: Simd>(simd: S, strip: Strip, function: impl Fn(S::f32s, S::f32s) -> S::f32s) {
    const HIGH: u32 = 0xffff_0000;
    each_vector(
        2 * strip.count,
        S::u8s::LEN,
        #[inline(always)]
        |start, bytes| {
            let (a, b): (S::u32s, S::u32s) =
                (read(simd, strip.a.add(start), bytes), read(simd, strip.b.add(start), bytes));
            let low = rounded::<S>(function((a << 16).bitcast(), (b << 16).bitcast()));
            let high = rounded::<S>(function((a & HIGH).bitcast(), (b & HIGH).bitcast()));
            write(simd, strip.to.add(start), bytes, (low >> 16) | (high & HIGH));
        },
    );
}

/// Into the high half. A NaN here is an operand's or the default, whose low half is 0, so it cannot carry.
#[inline(always)]
fn rounded<S: Simd>(x: S::f32s) -> S::u32s {
    let bits = x.to_bits();
    bits + 0x7fff + ((bits >> 16) & 1)
}
