//! The functions and operators that build an [`Expr`].

use std::ops;

use super::expr::Expr;
use super::term::Op;
use crate::plan::{binary_functions, unary_functions};
use crate::{Binary, DType, Unary};

/// A method for each row of a table.
macro_rules! methods {
    ($enum:ident $($section:ident { $($(#[$doc:meta])* $name:ident $domain:tt = $recipe:expr,)* })*) => {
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

    /// `minimum(maximum(self, low), high)`.
    pub fn clip(&self, low: impl Into<Self>, high: impl Into<Self>) -> Self {
        self.maximum(low).minimum(high)
    }

    /// `a` where this bool holds, and `b` elsewhere.
    pub fn select(&self, a: impl Into<Self>, b: impl Into<Self>) -> Self {
        Self::of(Op::Select, [self.clone(), a.into(), b.into()])
    }

    /// Converts it as [`Cast`](crate::Cast) does. A cast to f16 or bf16 rounds, even from that dtype.
    pub fn cast(&self, dtype: DType) -> Self {
        Self::of(Op::Cast(dtype), [self.clone()])
    }
}

/// Only one type of float and one of integer can stand on the left, or a literal there would need a suffix.
macro_rules! binary_operators {
    ($($trait:ident $method:ident => $op:ident,)*) => {$(
        binary_operators!(@each $trait $method $op: Expr<'a>);
        binary_operators!(@each $trait $method $op: &Expr<'a>);
    )*};
    (@each $trait:ident $method:ident $op:ident: $expr:ty) => {
        impl<'a, T: Into<Expr<'a>>> ops::$trait<T> for $expr {
            type Output = Expr<'a>;

            fn $method(self, other: T) -> Expr<'a> {
                self.binary(Binary::$op(), other)
            }
        }

        binary_operators!(@left $trait $method $op: f64, $expr);
        binary_operators!(@left $trait $method $op: i64, $expr);
    };
    (@left $trait:ident $method:ident $op:ident: $scalar:ty, $expr:ty) => {
        impl<'a> ops::$trait<$expr> for $scalar {
            type Output = Expr<'a>;

            fn $method(self, other: $expr) -> Expr<'a> {
                Expr::from(self).binary(Binary::$op(), other)
            }
        }
    };
}

binary_operators! {
    Add add => add,
    Sub sub => subtract,
    Mul mul => multiply,
    Div div => divide,
    BitAnd bitand => logical_and,
    BitOr bitor => logical_or,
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
    Not not => logical_not for Expr<'a>,
    Not not => logical_not for &Expr<'a>,
}
