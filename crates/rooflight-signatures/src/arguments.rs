//! What a call gives for an op's parameters.

use arrayvec::ArrayVec;
use rooflight::{DType, MAX_RANK, Operand, Scalar, View};

use crate::parameter::Parameter;

/// The most that an op has.
pub const MAX_PARAMETERS: usize = 12;

/// Axes or extents.
pub type Integers<T> = ArrayVec<T, MAX_RANK>;

/// What was given for a parameter. It is of the parameter's type, and within its range.
#[expect(missing_docs, reason = "each is named for its type of parameter")]
pub enum Argument<'a> {
    Absent,
    Input(View<'a>),
    Scalar(Scalar),
    Switch(bool),
    Float(f64),
    Integer(i128),
    Axes(Integers<isize>),
    Shape(Integers<usize>),
    Interval([f64; 2]),
    DType(DType),
    Choice(&'static str),
}

/// An argument for each of a signature's parameters.
#[derive(Clone, Copy)]
pub struct Arguments<'a, 'memory> {
    pub(crate) parameters: &'a [Parameter],
    pub(crate) values: &'a [Argument<'memory>],
}

impl<'a, 'memory> Arguments<'a, 'memory> {
    /// The argument of this name, unless it is absent or the op has no such parameter.
    #[inline(always)]
    pub fn named<T: FromArgument<'a, 'memory>>(&self, name: &str) -> Option<T> {
        T::from_argument(&self.values[self.parameters.iter().position(|own| own.name == name)?])
    }

    /// For a parameter that is never absent.
    #[inline(always)]
    pub(crate) fn get<T: FromArgument<'a, 'memory>>(&self, parameter: Parameter) -> T {
        self.named(parameter.name).expect("a front end gives each argument as its parameter's type")
    }

    #[inline(always)]
    pub(crate) fn view(&self, parameter: Parameter) -> &'a View<'memory> {
        self.get(parameter)
    }

    #[inline(always)]
    pub(crate) fn operand(&self, parameter: Parameter) -> Operand<'memory> {
        self.get(parameter)
    }

    /// Applies a setter, unless its argument is absent.
    #[inline(always)]
    pub(crate) fn set<Op, T: FromArgument<'a, 'memory>>(
        &self,
        op: Op,
        parameter: Parameter,
        setter: impl FnOnce(Op, T) -> Op,
    ) -> Op {
        match self.named(parameter.name) {
            Some(value) => setter(op, value),
            None => op,
        }
    }
}

/// A type that the library takes an argument as.
pub trait FromArgument<'a, 'memory>: Sized {
    /// None if it is absent, or of another type.
    fn from_argument(argument: &'a Argument<'memory>) -> Option<Self>;
}

macro_rules! conversions {
    ($($type:ty: $($variant:ident($value:ident) => $converted:expr),+;)*) => {$(
        impl<'a, 'memory> FromArgument<'a, 'memory> for $type {
            #[inline(always)]
            fn from_argument(argument: &'a Argument<'memory>) -> Option<Self> {
                match argument {
                    $(Argument::$variant($value) => Some($converted),)+
                    _ => None,
                }
            }
        }
    )*};
}

conversions! {
    &'a View<'memory>: Input(view) => view;
    Operand<'memory>: Input(view) => view.into(), Scalar(value) => (*value).into();
    bool: Switch(value) => *value;
    f64: Float(value) => *value;
    i32: Integer(value) => *value as i32;
    i64: Integer(value) => *value as i64;
    i128: Integer(value) => *value;
    isize: Integer(value) => *value as isize;
    usize: Integer(value) => *value as usize;
    u64: Integer(value) => *value as u64;
    &'a [isize]: Axes(axes) => axes;
    &'a [usize]: Shape(shape) => shape;
    [f64; 2]: Interval(ends) => *ends;
    DType: DType(dtype) => *dtype;
    &'static str: Choice(word) => word;
}
