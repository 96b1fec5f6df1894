//! Elementwise ops. Each builds a small expression, and one kernel evaluates them all.

mod activation;
mod binary;
mod copy;
mod expression;
mod select;
mod table;
mod unary;

pub use activation::Activation;
pub use binary::Binary;
pub use copy::{Cast, Fill};
pub use select::{Clip, Where};
pub use table::Domain;
pub use unary::Unary;

pub(super) use binary::BinaryForm;
pub(super) use expression::{Expression, Spacing};
pub(super) use unary::UnaryForm;

use crate::{Element, Scalar, Tensor, View, ViewMut};

/// An argument of an elementwise op: a tensor, a view, a slice of the host's or a scalar. Make one with `From`.
///
/// Tensors broadcast as in NumPy, and must agree in dtype. A scalar takes the type that the op computes in, which
/// is f32 for f16 and bf16; one that an integer dtype cannot hold is an error. A comparison first rounds it to the
/// tensor's own dtype, unless it is too large for that.
#[derive(Clone, Copy, Debug)]
pub struct Operand<'a>(pub(super) OperandKind<'a>);

#[derive(Clone, Copy, Debug)]
pub(super) enum OperandKind<'a> {
    View(View<'a>),
    Scalar(Scalar),
}

impl<T: Element + Into<Scalar>> From<T> for Operand<'_> {
    fn from(value: T) -> Self {
        Self(OperandKind::Scalar(value.into()))
    }
}

impl From<usize> for Operand<'_> {
    fn from(value: usize) -> Self {
        Scalar::from(value).into()
    }
}

impl From<Scalar> for Operand<'_> {
    fn from(value: Scalar) -> Self {
        Self(OperandKind::Scalar(value))
    }
}

macro_rules! operands_from_views {
    ($([$($parameters:tt)*] $type:ty,)*) => {$(
        impl<'a, $($parameters)*> From<$type> for Operand<'a> {
            #[inline]
            fn from(view: $type) -> Self {
                Self(OperandKind::View(view.into()))
            }
        }
    )*};
}

operands_from_views! {
    [] View<'a>,
    [] &View<'a>,
    [] ViewMut<'a>,
    [] &'a ViewMut<'_>,
    [] &'a Tensor,
    [T: Element] &'a [T],
    [T: Element] &'a Vec<T>,
    [T: Element, const N: usize] &'a [T; N],
}
