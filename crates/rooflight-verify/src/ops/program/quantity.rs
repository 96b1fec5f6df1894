//! The values that a program is written in.

use std::rc::Rc;

use rooflight::{DType, Expr};

use super::bounds::Bounds;
use crate::array::{HostArray, bits_of_float, compute_type};
use crate::call::{Arg, Input, Output, Recipe, tensor};
use crate::ops::random::Random;
use crate::placement::axis_of;

/// A program runs three times, on values of each kind.
#[derive(Clone)]
pub enum Content<'a> {
    /// To find the results' dtypes and shapes.
    Nothing,
    /// To call the library.
    Expr(Expr<'a>),
    /// To say what the results must be.
    Bounds(Rc<Bounds>),
}

#[derive(Clone)]
pub struct Quantity<'a> {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub content: Content<'a>,
}

impl<'a> Quantity<'a> {
    /// An input, for the reference.
    pub fn known(values: &HostArray) -> Self {
        let content = Content::Bounds(Bounds::exact(values).into());
        Self { dtype: values.dtype, shape: values.shape.clone(), content }
    }

    /// A step of a program, which is all that an op needs in order to be one.
    ///
    /// `call` is the op by itself, which gives the result's dtype and shape and has the reference. `build` writes the
    /// step for the library. `bound` says what the result may be, given what the arguments may be.
    pub fn step(
        call: Recipe,
        args: &[&Self],
        build: impl FnOnce(&[Expr<'a>]) -> Expr<'a>,
        bound: impl FnOnce(&Recipe, &[&Bounds]) -> Bounds,
    ) -> Self {
        let content = match args[0].content {
            Content::Nothing => Content::Nothing,
            Content::Expr(_) => Content::Expr(build(&args.iter().map(|arg| arg.expr()).collect::<Vec<_>>())),
            Content::Bounds(_) => {
                Content::Bounds(bound(&call, &args.iter().map(|arg| arg.bounds()).collect::<Vec<_>>()).into())
            }
        };
        let Output { dtype, ref shape, .. } = call.outputs[0];
        Self { dtype, shape: shape.clone(), content }
    }

    pub fn expr(&self) -> Expr<'a> {
        self.expr_if_any().expect("a program's values are of one kind").clone()
    }

    pub fn expr_if_any(&self) -> Option<&Expr<'a>> {
        if let Content::Expr(expr) = &self.content { Some(expr) } else { None }
    }

    pub fn bounds(&self) -> &Bounds {
        let Content::Bounds(bounds) = &self.content else {
            unreachable!("a program's values are of one kind")
        };
        bounds
    }

    /// An input of its dtype and shape, for the call of a [`step`](Self::step).
    pub fn input(&self) -> Input {
        tensor(self.dtype, &self.shape)
    }

    /// The length of its rows.
    pub fn length(&self) -> usize {
        self.shape[self.shape.len() - 1]
    }

    /// A value with no arguments, of the same kind as this one.
    fn leaf(&self, dtype: DType, shape: &[usize], expr: Expr<'a>, bounds: impl FnOnce() -> Bounds) -> Self {
        let content = match self.content {
            Content::Nothing => Content::Nothing,
            Content::Expr(_) => Content::Expr(expr),
            Content::Bounds(_) => Content::Bounds(bounds().into()),
        };
        Self { dtype, shape: shape.to_vec(), content }
    }

    /// A number that meets this value.
    pub fn number(&self, value: f64) -> Self {
        let dtype = compute_type(self.dtype);
        let array = HostArray::from_bits(dtype, &[], [bits_of_float(dtype, value)]);
        self.leaf(self.dtype, &[], Arg::scalar(&array).operand().into(), || Bounds::exact(&array))
    }

    /// 0, 1 and so on, for each element of a row.
    pub fn positions(&self) -> Self {
        let shape = [self.length()];
        let bounds = || Bounds::exact(&HostArray::from_bits(DType::I64, &shape, 0..));
        self.leaf(DType::I64, &shape, Expr::arange(shape[0]), bounds)
    }

    /// Random numbers of its dtype and shape.
    pub fn draw(&self, random: Random) -> Self {
        let Self { dtype, ref shape, .. } = *self;
        let bounds = || Bounds::at_corners_in(dtype, &random.of(dtype, shape), &[]);
        self.leaf(dtype, shape, Expr::random(random.in_library().1, dtype, shape), bounds)
    }

    /// With another expression for the library, which is for a program that must be refused.
    pub fn spoilt(&self, spoil: impl FnOnce(&Expr<'a>) -> Expr<'a>) -> Self {
        match &self.content {
            Content::Expr(expr) => Self { content: Content::Expr(spoil(expr)), ..self.clone() },
            _ => self.clone(),
        }
    }

    pub fn unsqueeze(&self, axis: isize) -> Self {
        let mut shape = self.shape.clone();
        shape.insert(axis.rem_euclid(shape.len() as isize + 1) as usize, 1);
        self.reshaped(shape, |x| x.unsqueeze(axis))
    }

    pub fn squeeze(&self, axis: isize) -> Self {
        let mut shape = self.shape.clone();
        shape.remove(axis_of(&self.shape, axis));
        self.reshaped(shape, |x| x.squeeze(axis))
    }

    fn reshaped(&self, shape: Vec<usize>, build: impl FnOnce(&Expr<'a>) -> Expr<'a>) -> Self {
        let content = match &self.content {
            Content::Nothing => Content::Nothing,
            Content::Expr(expr) => Content::Expr(build(expr)),
            Content::Bounds(bounds) => Content::Bounds(bounds.reshaped(&shape).into()),
        };
        Self { dtype: self.dtype, shape, content }
    }
}
