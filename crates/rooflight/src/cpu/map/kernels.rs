//! One loop over a strip for each step and type. The simple ones are left to the compiler to vectorise.

use std::f64::consts::FRAC_1_SQRT_2;

use fearless_simd::prelude::*;

use crate::DType::{self, *};
use crate::cpu::simd::{
    Format, Isa, Wide, each_vector, math, native_zeros, vectorize, vectorize_widely, with_format,
};
use crate::plan::{BinaryOp, CompareOp, Step, UnaryOp};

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

pub type Kernel = unsafe fn(Isa, &Strip);

impl Strip {
    #[inline(always)]
    unsafe fn each<T: Copy, R>(self, function: impl Fn(T) -> R) {
        for i in 0..self.count {
            self.to.cast::<R>().add(i).write(function(*self.a.cast::<T>().add(i)));
        }
    }

    #[inline(always)]
    unsafe fn each_pair<T: Copy, R>(self, function: impl Fn(T, T) -> R) {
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

/// A kernel of a vector of `$format` at a time.
macro_rules! vector {
    ($format:ty, |$x:ident| $body:expr) => {
        |isa, &strip| {
            vectorize_widely!(isa, $format, |zeros| strip.each_vector::<$format, _, _>(
                zeros,
                1,
                #[inline(always)]
                |$x, _| $body
            ))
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

/// The kernel of a step that computes, where `dtype` is the compute type of its last argument.
pub fn of(step: Step, dtype: DType) -> Kernel {
    let dtype = if dtype == Bool { U8 } else { dtype };
    // SAFETY: this only makes the kernels. Whoever calls one answers for its strip.
    unsafe {
        match step {
            Step::Unary(op, _) if dtype.is_float() => real_unary(op, dtype),
            Step::Unary(op, _) => integer_unary(op, dtype),
            Step::Binary(op, ..) if dtype.is_float() => real_binary(op, dtype),
            Step::Binary(op, ..) => integer_binary(op, dtype),
            Step::Compare(op, ..) => compare(op, dtype),
            Step::Select(..) => with_unsigned!(dtype, select::<T>),
            Step::Powi(..) if dtype.is_float() => with_real!(dtype, |isa, &strip| {
                vectorize_widely!(isa, T, |zeros| strip.each_vector::<T, _, _>(
                    zeros,
                    1,
                    #[inline(always)]
                    |x, _| math::powi(x, strip.exponent)
                ))
            }),
            Step::Powi(..) => {
                with_integer!(dtype, |_, &strip| strip
                    .each(|x: T| integer_power(x.into(), strip.exponent.into()) as T))
            }
            _ => unreachable!("{step:?} computes nothing"),
        }
    }
}

unsafe fn real_unary(op: UnaryOp, dtype: DType) -> Kernel {
    macro_rules! either {
        ($function:path) => {
            with_real!(dtype, vector!(T, |x| $function(x)))
        };
    }
    match (op, dtype) {
        (UnaryOp::Negative, _) => either!(std::ops::Neg::neg),
        (UnaryOp::Abs, _) => either!(SimdBase::abs),
        (UnaryOp::Floor, _) => either!(SimdFloat::floor),
        (UnaryOp::Ceil, _) => either!(SimdFloat::ceil),
        (UnaryOp::Round, _) => either!(SimdFloat::round_ties_even),
        (UnaryOp::Sqrt, _) => either!(SimdFloat::sqrt),
        (UnaryOp::Rsqrt, _) => either!(math::rsqrt),
        (UnaryOp::Exp, _) => either!(math::exp),
        (UnaryOp::Log, _) => either!(math::log),
        (UnaryOp::Log1p, _) => either!(math::log1p),
        (UnaryOp::Tanh, _) => either!(math::tanh),
        (UnaryOp::Sigmoid, _) => either!(math::sigmoid),
        (UnaryOp::Softplus, _) => either!(math::softplus),
        (UnaryOp::Silu, _) => either!(math::silu),
        (UnaryOp::GeluTanh, _) => either!(math::gelu_tanh),
        (UnaryOp::Sin, F32) => sine::<false>,
        (UnaryOp::Cos, F32) => sine::<true>,
        (UnaryOp::Erf, F32) => vector!(f32, |x| math::erf(x)),
        (UnaryOp::Gelu, F32) => vector!(f32, |x| math::gelu(x)),
        (UnaryOp::Sin, _) => scalar!(each, f64::sin),
        (UnaryOp::Cos, _) => scalar!(each, f64::cos),
        (UnaryOp::Erf, _) => scalar!(each, libm::erf),
        (UnaryOp::Gelu, _) => {
            scalar!(each, |x: f64| if x == f64::NEG_INFINITY {
                0.0
            } else {
                0.5 * x * libm::erfc(-x * FRAC_1_SQRT_2)
            })
        }
    }
}

/// Its reduction in f64 takes two registers a vector already.
unsafe fn sine<const COSINE: bool>(isa: Isa, &strip: &Strip) {
    vectorize!(isa, |simd| strip.each_vector::<f32, _, _>(
        native_zeros::<f32, _>(simd),
        1,
        #[inline(always)]
        |x, _| math::sin::<COSINE, _>(simd, x)
    ))
}

unsafe fn integer_unary(op: UnaryOp, dtype: DType) -> Kernel {
    match op {
        UnaryOp::Negative => with_unsigned!(dtype, simple!(each, T::wrapping_neg)),
        _ if dtype.is_signed() => {
            with_format!(dtype, [I8: i8, I16: i16, I32: i32, I64: i64], |T| simple!(each, T::wrapping_abs))
        }
        _ => with_unsigned!(dtype, scalar!(each, |x: T| x)),
    }
}

#[expect(
    clippy::redundant_closure,
    reason = "a function passed by name is called through a shim, which may not inline"
)]
unsafe fn real_binary(op: BinaryOp, dtype: DType) -> Kernel {
    match op {
        BinaryOp::Add => with_real!(dtype, simple!(each_pair, |a: T, b| a + b)),
        BinaryOp::Subtract => with_real!(dtype, simple!(each_pair, |a: T, b| a - b)),
        BinaryOp::Multiply => with_real!(dtype, simple!(each_pair, |a: T, b| a * b)),
        BinaryOp::Divide => with_real!(dtype, simple!(each_pair, |a: T, b| a / b)),
        BinaryOp::TruncDivide => with_real!(dtype, simple!(each_pair, |a: T, b| (a / b).trunc())),
        BinaryOp::FloorDivide => with_real!(
            dtype,
            simple!(
                each_pair,
                #[inline(always)]
                |a: T, b| {
                    // The quotient may have been rounded up to a whole number. The exact remainder tells.
                    let whole = (a / b).floor();
                    let rest = if whole == 0.0 { a } else { whole.mul_add(-b, a) };
                    let floor = if rest * b.signum() < 0.0 { whole - 1.0 } else { whole };
                    if a.is_infinite() && b != 0.0 { T::NAN } else { floor }
                }
            )
        ),
        BinaryOp::Minimum => {
            with_real!(dtype, simple!(each_pair, |a: T, b| if a < b || a.is_nan() { a } else { b }))
        }
        BinaryOp::Maximum => {
            with_real!(dtype, simple!(each_pair, |a: T, b| if a > b || a.is_nan() { a } else { b }))
        }
        BinaryOp::Pow if dtype == F32 => |isa, &strip| {
            vectorize_widely!(isa, f64, |zeros| strip.each_vector::<Wide<f32>, _, _>(
                zeros,
                2,
                #[inline(always)]
                |x, y| math::pow(x, y)
            ))
        },
        // The C library gives NaN in these two cases when the other operand is a signalling one.
        BinaryOp::Pow => scalar!(each_pair, |x: f64, y| if x == 1.0 || y == 0.0 { 1.0 } else { x.powf(y) }),
    }
}

unsafe fn integer_binary(op: BinaryOp, dtype: DType) -> Kernel {
    match op {
        BinaryOp::Add => with_unsigned!(dtype, simple!(each_pair, T::wrapping_add)),
        BinaryOp::Subtract => with_unsigned!(dtype, simple!(each_pair, T::wrapping_sub)),
        BinaryOp::Multiply => with_unsigned!(dtype, simple!(each_pair, T::wrapping_mul)),
        BinaryOp::Minimum => with_integer!(dtype, simple!(each_pair, <T as Ord>::min)),
        BinaryOp::Maximum => with_integer!(dtype, simple!(each_pair, <T as Ord>::max)),
        BinaryOp::FloorDivide if dtype.is_signed() => with_format!(
            dtype,
            [I8: i8, I16: i16, I32: i32, I64: i64],
            |T| scalar!(each_pair, |a: T, b| match b {
                0 => 0,
                _ => a.wrapping_div(b) - T::from(a.wrapping_rem(b) != 0 && (a < 0) != (b < 0)),
            })
        ),
        BinaryOp::Divide | BinaryOp::TruncDivide | BinaryOp::FloorDivide => {
            with_integer!(dtype, scalar!(each_pair, |a: T, b| if b == 0 { 0 } else { a.wrapping_div(b) }))
        }
        BinaryOp::Pow => {
            with_integer!(dtype, scalar!(each_pair, |a: T, b| integer_power(a.into(), b.into()) as T))
        }
    }
}

unsafe fn compare(op: CompareOp, dtype: DType) -> Kernel {
    macro_rules! comparison {
        ($with_integer:ident, $op:tt) => {
            if dtype.is_float() {
                with_real!(dtype, simple!(each_pair, |a: T, b| a $op b))
            } else {
                $with_integer!(dtype, simple!(each_pair, |a: T, b| a $op b))
            }
        };
    }
    match op {
        CompareOp::Equal => comparison!(with_unsigned, ==),
        CompareOp::NotEqual => comparison!(with_unsigned, !=),
        CompareOp::Less => comparison!(with_integer, <),
        CompareOp::LessEqual => comparison!(with_integer, <=),
    }
}

unsafe fn select<T: Copy + Default + std::ops::BitXor<Output = T>>(isa: Isa, &strip: &Strip) {
    vectorize!(isa, |simd| for i in 0..strip.count {
        let (holds, fails) = (*strip.b.cast::<T>().add(i), *strip.c.cast::<T>().add(i));
        // A plain choice becomes one between the two addresses, and then a gather.
        let change = if *strip.a.add(i) != 0 { holds ^ fails } else { T::default() };
        strip.to.cast::<T>().add(i).write(fails ^ change);
    })
}

/// The low 64 bits of the power. A negative exponent truncates as division does.
fn integer_power(base: i128, exponent: i128) -> u64 {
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
