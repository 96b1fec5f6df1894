//! Arithmetic of integers, and their bits.

use crate::DType;
use crate::cpu::map::strip::{Strip, StripKernel, scalar, simple, with_integer, with_signed, with_unsigned};
use crate::cpu::simd::{vectorize, with_format};
use crate::plan::{BinaryOp, UnaryOp};

pub unsafe fn unary(op: UnaryOp, dtype: DType) -> Option<StripKernel> {
    Some(match (op, dtype.is_signed()) {
        (UnaryOp::Negative, _) => with_unsigned!(dtype, simple!(each, T::wrapping_neg)),
        (UnaryOp::Abs, true) => with_signed!(dtype, simple!(each, T::wrapping_abs)),
        (UnaryOp::Abs, false) => with_unsigned!(dtype, scalar!(each, |x: T| x)),
        (UnaryOp::Sign, true) => with_signed!(dtype, simple!(each, |x: T| x.clamp(-1, 1))),
        (UnaryOp::Sign, false) => with_unsigned!(dtype, simple!(each, |x: T| x.min(1))),
        _ => return None,
    })
}

/// One loop over bytes serves every width. Declared within the arms of a match, these would crash clippy.
macro_rules! loops_over_bytes {
    ($($name:ident: $op:tt),*) => {$(
        #[inline(never)]
        unsafe fn $name(isa: $crate::cpu::simd::Isa, strip: Strip) {
            vectorize!(isa, |simd| strip.each_pair(|a: u8, b| a $op b))
        }
    )*};
}

loops_over_bytes!(and_bytes: &, or_bytes: |, xor_bytes: ^);

macro_rules! bitwise {
    ($dtype:expr, $of_bytes:ident) => {
        with_unsigned!($dtype, |isa, &strip| $of_bytes(
            isa,
            Strip { count: strip.count * size_of::<T>(), ..strip }
        ))
    };
}

pub unsafe fn binary(op: BinaryOp, dtype: DType) -> Option<StripKernel> {
    Some(match op {
        BinaryOp::Add => with_unsigned!(dtype, simple!(each_pair, T::wrapping_add)),
        BinaryOp::Subtract => with_unsigned!(dtype, simple!(each_pair, T::wrapping_sub)),
        BinaryOp::Multiply => with_unsigned!(dtype, simple!(each_pair, T::wrapping_mul)),
        BinaryOp::Minimum => with_integer!(dtype, simple!(each_pair, <T as Ord>::min)),
        BinaryOp::Maximum => with_integer!(dtype, simple!(each_pair, <T as Ord>::max)),
        BinaryOp::FloorDivide if dtype.is_signed() => with_signed!(
            dtype,
            scalar!(each_pair, |a: T, b| match b {
                0 => 0,
                _ => a.wrapping_div(b) - T::from(a.wrapping_rem(b) != 0 && (a < 0) != (b < 0)),
            })
        ),
        BinaryOp::Divide | BinaryOp::TruncDivide | BinaryOp::FloorDivide => {
            with_integer!(dtype, scalar!(each_pair, |a: T, b| if b == 0 { 0 } else { a.wrapping_div(b) }))
        }
        BinaryOp::Pow => {
            with_integer!(dtype, scalar!(each_pair, |a: T, b| power(a.into(), b.into()) as T))
        }
        BinaryOp::Remainder if dtype.is_signed() => with_signed!(
            dtype,
            scalar!(each_pair, |a: T, b| {
                let rest = a.checked_rem(b).unwrap_or(0);
                if rest != 0 && (rest < 0) != (b < 0) { rest + b } else { rest }
            })
        ),
        BinaryOp::Remainder => {
            with_unsigned!(dtype, scalar!(each_pair, |a: T, b| a.checked_rem(b).unwrap_or(0)))
        }
        BinaryOp::BitwiseAnd => bitwise!(dtype, and_bytes),
        BinaryOp::BitwiseOr => bitwise!(dtype, or_bytes),
        BinaryOp::BitwiseXor => bitwise!(dtype, xor_bytes),
        // Taken as unsigned, a negative count is past the width.
        BinaryOp::LeftShift => {
            with_unsigned!(dtype, simple!(each_pair, |a: T, b| if b < T::BITS as T { a << b } else { 0 }))
        }
        BinaryOp::RightShift if dtype.is_signed() => {
            with_signed!(
                dtype,
                simple!(each_pair, |a: T, b| a >> b.cast_unsigned().min((T::BITS as T - 1).cast_unsigned()))
            )
        }
        BinaryOp::RightShift => {
            with_unsigned!(dtype, simple!(each_pair, |a: T, b| if b < T::BITS as T { a >> b } else { 0 }))
        }
        _ => return None,
    })
}

/// The low 64 bits of the power. A negative exponent truncates as division does.
pub fn power(base: i128, exponent: i128) -> u64 {
    if exponent < 0 && base.abs() != 1 {
        return 0;
    }
    let (mut square, mut product, mut bits) = (base as u64, 1u64, exponent.unsigned_abs() as u64);
    while bits != 0 {
        product = product.wrapping_mul(if bits & 1 == 1 { square } else { 1 });
        square = square.wrapping_mul(square);
        bits >>= 1;
    }
    product
}
