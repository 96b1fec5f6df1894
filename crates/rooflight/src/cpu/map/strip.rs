//! What a kernel is given, and the ways to make one of a function.

use fearless_simd::prelude::*;

use crate::cpu::simd::{Format, Isa, each_vector};

/// The arguments of a kernel. The result overlaps none of the operands.
#[derive(Clone, Copy)]
pub struct Strip {
    pub to: *mut u8,
    pub a: *const u8,
    pub b: *const u8,
    pub c: *const u8,
    pub count: usize,
    pub exponent: i32,
}

pub type StripKernel = unsafe fn(Isa, &Strip);

impl Strip {
    #[inline(always)]
    pub unsafe fn each<T: Copy, R>(self, function: impl Fn(T) -> R) {
        for i in 0..self.count {
            self.to.cast::<R>().add(i).write(function(*self.a.cast::<T>().add(i)));
        }
    }

    #[inline(always)]
    pub unsafe fn each_pair<T: Copy, R>(self, function: impl Fn(T, T) -> R) {
        for i in 0..self.count {
            self.to
                .cast::<R>()
                .add(i)
                .write(function(*self.a.cast::<T>().add(i), *self.b.cast::<T>().add(i)));
        }
    }

    /// `function` takes a vector of `a` and, if there are two operands, one of `b`.
    #[inline(always)]
    pub unsafe fn each_vector<F: Format, S: Simd, V: SimdBase<S, Element = F::Lane>>(
        self,
        zeros: V,
        operands: usize,
        function: impl Fn(V, V) -> V,
    ) {
        let simd = zeros.token();
        each_vector(
            self.count,
            V::LEN,
            #[inline(always)]
            |start, count| {
                let a = F::load(simd, self.a.add(start * F::SIZE), count);
                let b = if operands == 2 { F::load(simd, self.b.add(start * F::SIZE), count) } else { a };
                F::store(self.to.add(start * F::SIZE), count, function(a, b));
            },
        );
    }
}

/// A kernel of one or two elements at a time, compiled for each instruction set.
macro_rules! simple {
    ($each:ident, $function:expr) => {
        |isa, &strip| vectorize!(isa, |simd| strip.$each($function))
    };
}

/// A kernel that no instruction set would make faster.
macro_rules! scalar {
    ($each:ident, $function:expr) => {
        |_, &strip| strip.$each($function)
    };
}

/// A kernel of a vector of `$format` at a time, or of one from each of two operands.
macro_rules! vector {
    ($format:ty, |$x:ident| $body:expr) => {
        vector!(@of 1, $format, |$x, _| $body)
    };
    ($format:ty, |$a:ident, $b:ident| $body:expr) => {
        vector!(@of 2, $format, |$a, $b| $body)
    };
    (@of $operands:literal, $format:ty, |$a:tt, $b:tt| $body:expr) => {
        |isa, &strip| {
            vectorize_widely!(isa, <$format as $crate::cpu::simd::Format>::Lane, |zeros| {
                strip.each_vector::<$format, _, _>(zeros, $operands, #[inline(always)] |$a, $b| $body)
            })
        }
    };
}

macro_rules! with_real {
    ($dtype:expr, $kernel:expr) => {
        with_format!($dtype, [F32: f32, F64: f64], |T| $kernel)
    };
}

/// For kernels that depend on the width alone.
macro_rules! with_unsigned {
    ($dtype:expr, $kernel:expr) => {
        with_format!($dtype.unsigned(), [U8: u8, U16: u16, U32: u32, U64: u64], |T| $kernel)
    };
}

macro_rules! with_integer {
    ($dtype:expr, $kernel:expr) => {
        with_format!($dtype, [U8: u8, I8: i8, U16: u16, I16: i16, U32: u32, I32: i32, U64: u64, I64: i64], |T| $kernel)
    };
}

macro_rules! with_signed {
    ($dtype:expr, $kernel:expr) => {
        with_format!($dtype, [I8: i8, I16: i16, I32: i32, I64: i64], |T| $kernel)
    };
}

pub(super) use {scalar, simple, vector, with_integer, with_real, with_signed, with_unsigned};
