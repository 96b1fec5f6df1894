//! The functions and operators that build an [`Expr`].

use std::{iter, ops};

use super::expr::Expr;
use super::term::Op;
use crate::plan::{Variate, binary_functions, unary_functions};
use crate::{Binary, DType, Unary};

/// A method for each row of a table.
macro_rules! methods {
    ($enum:ident $($section:ident { $($(#[$doc:meta])* $name:ident $domain:tt = $definition:expr,)* })*) => {
        $($(methods!($enum $(#[$doc])* fn $name);)*)*
    };
    (UnaryOp $(#[$doc:meta])* fn $name:ident) => {
        #[doc = concat!("[`Unary::", stringify!($name), "`] of it:")]
        $(#[$doc])*
        pub fn $name(&self) -> Self {
            self.unary(Unary::$name())
        }
    };
    (BinaryOp $(#[$doc:meta])* fn $name:ident) => {
        #[doc = concat!("[`Binary::", stringify!($name), "`] of it and `b`:")]
        $(#[$doc])*
        pub fn $name(&self, b: impl Into<Self>) -> Self {
            self.binary(Binary::$name(), b)
        }
    };
}

/// # Functions and operators
///
/// Each [`Unary`] and [`Binary`] is a method. The operators `+ - * / % & | ^ << >>`, their assignments, `-` and `!` are
/// those functions too, and an iterator of expressions has a `sum` and a `product`. `%` is
/// [`remainder`](Self::remainder), which unlike Rust's has the sign of the divisor.
///
/// A number of any type may stand on the right. On the left stands a literal, an f64 or an i64: write an f32 there as
/// `Expr::from(rate) * x`.
///
/// ```
/// # use rooflight::{Device, Expr};
/// let (x, rate) = (Expr::from(&[1.0f32, 2.0]), 0.5f32);
/// let mut series: Expr = (1..=3).map(|n| x.powi(n)).sum();
/// series -= Expr::from(rate) * &x;
/// assert_eq!((2.0 * series).run(&Device::cpu())?.as_slice::<f32>()?, [5.0, 26.0]);
/// # Ok::<(), rooflight::Error>(())
/// ```
impl<'a> Expr<'a> {
    unary_functions!(methods);
    binary_functions!(methods);

    /// Any function of it.
    pub fn unary(&self, op: Unary) -> Self {
        Self::of(Op::Unary(op), [self.clone()])
    }

    /// Any function of it and `other`.
    pub fn binary(&self, op: Binary, other: impl Into<Self>) -> Self {
        Self::of(Op::Binary(op), [self.clone(), other.into()])
    }

    /// [`Unary::powi`] of it.
    pub fn powi(&self, n: i32) -> Self {
        self.unary(Unary::powi(n))
    }

    /// `minimum(maximum(self, low), high)`. At a bound that is a scalar, its gradient is 0.
    pub fn clip(&self, low: impl Into<Self>, high: impl Into<Self>) -> Self {
        self.binary(Binary::at_least(), low).binary(Binary::at_most(), high)
    }

    /// `a` where this bool holds, and `b` elsewhere.
    pub fn select(&self, a: impl Into<Self>, b: impl Into<Self>) -> Self {
        Self::of(Op::Select, [self.clone(), a.into(), b.into()])
    }

    pub(in crate::ops) fn variate(variate: Variate, parameter: Self, [u, v]: [Self; 2]) -> Self {
        Self::of(Op::Variate(variate), [parameter, u, v])
    }

    /// Converts it as [`Cast`](crate::Cast) does. A cast to f16 or bf16 rounds, even from that dtype.
    pub fn cast(&self, dtype: DType) -> Self {
        Self::of(Op::Cast(dtype), [self.clone()])
    }
}

/// Only one type of float and one of integer can stand on the left. With a second, Rust would know the type of
/// `0.5 * x` too late to call a method of it.
macro_rules! binary_operators {
    ($($trait:ident $method:ident, $assign:ident $assign_method:ident => $op:ident after $scalars:tt,)*) => {$(
        binary_operators!(@each $trait $method $op $scalars: Expr<'a>);
        binary_operators!(@each $trait $method $op $scalars: &Expr<'a>);

        impl<'a, T: Into<Expr<'a>>> ops::$assign<T> for Expr<'a> {
            fn $assign_method(&mut self, other: T) {
                *self = self.binary(Binary::$op(), other);
            }
        }
    )*};
    (@each $trait:ident $method:ident $op:ident [$($scalar:ty),*]: $expr:ty) => {
        impl<'a, T: Into<Expr<'a>>> ops::$trait<T> for $expr {
            type Output = Expr<'a>;

            fn $method(self, other: T) -> Expr<'a> {
                self.binary(Binary::$op(), other)
            }
        }

        $(impl<'a> ops::$trait<$expr> for $scalar {
            type Output = Expr<'a>;

            fn $method(self, other: $expr) -> Expr<'a> {
                Expr::from(self).binary(Binary::$op(), other)
            }
        })*
    };
}

binary_operators! {
    Add add, AddAssign add_assign => add after [f64, i64],
    Sub sub, SubAssign sub_assign => subtract after [f64, i64],
    Mul mul, MulAssign mul_assign => multiply after [f64, i64],
    Div div, DivAssign div_assign => divide after [f64, i64],
    Rem rem, RemAssign rem_assign => remainder after [f64, i64],
    BitAnd bitand, BitAndAssign bitand_assign => bitwise_and after [bool, i64],
    BitOr bitor, BitOrAssign bitor_assign => bitwise_or after [bool, i64],
    BitXor bitxor, BitXorAssign bitxor_assign => bitwise_xor after [bool, i64],
    Shl shl, ShlAssign shl_assign => left_shift after [i64],
    Shr shr, ShrAssign shr_assign => right_shift after [i64],
}

/// The terms added from the left, or 0 if there are none.
impl<'a, T: Into<Expr<'a>>> iter::Sum<T> for Expr<'a> {
    fn sum<I: Iterator<Item = T>>(terms: I) -> Self {
        terms.map(T::into).reduce(ops::Add::add).unwrap_or_else(|| 0.into())
    }
}

/// The factors multiplied from the left, or 1 if there are none.
impl<'a, T: Into<Expr<'a>>> iter::Product<T> for Expr<'a> {
    fn product<I: Iterator<Item = T>>(factors: I) -> Self {
        factors.map(T::into).reduce(ops::Mul::mul).unwrap_or_else(|| 1.into())
    }
}

macro_rules! unary_operators {
    ($($trait:ident $method:ident => $op:ident for $expr:ty,)*) => {$(
        impl<'a> ops::$trait for $expr {
            type Output = Expr<'a>;

            fn $method(self) -> Expr<'a> {
                self.unary(Unary::$op())
            }
        }
    )*};
}

unary_operators! {
    Neg neg => negative for Expr<'a>,
    Neg neg => negative for &Expr<'a>,
    Not not => bitwise_not for Expr<'a>,
    Not not => bitwise_not for &Expr<'a>,
}
