//! Elementwise ops as steps of a program.

use std::ops;

use rooflight::{DType, Expr};

use super::bounds::Bounds;
use super::quantity::Quantity;
use crate::call::{Recipe, tensor};
use crate::judge::Tolerance;
use crate::ops::map::{self, Operator, astype, select};
use crate::ops::unary::Function;
use crate::placement::Offsets;

/// A value, or a number.
pub trait Partner<'a> {
    const IS_NUMBER: bool = false;

    fn of(self, other: &Quantity<'a>) -> Quantity<'a>;
}

impl<'a> Partner<'a> for f64 {
    const IS_NUMBER: bool = true;

    fn of(self, other: &Quantity<'a>) -> Quantity<'a> {
        other.number(self)
    }
}

impl<'a> Partner<'a> for Quantity<'a> {
    fn of(self, _: &Self) -> Self {
        self
    }
}

impl<'a> Partner<'a> for &Quantity<'a> {
    fn of(self, _: &Quantity<'a>) -> Quantity<'a> {
        self.clone()
    }
}

/// The bounds at the corners, which `amend` corrects. It gets an element's index in the result and in each argument.
fn amended<const N: usize>(
    call: &Recipe,
    args: [&Bounds; N],
    amend: impl Fn(&mut Bounds, usize, [usize; N]),
) -> Bounds {
    let mut bounds = Bounds::at_corners(call, &args);
    let mut places = args.map(|arg| Offsets::broadcast(arg.shape(), bounds.shape()));
    for at in 0..bounds.len() {
        let from = places.each_mut().map(|places| places.next().expect("it broadcasts"));
        if args.iter().zip(from).any(|(arg, from)| arg.is_unknown(from)) {
            bounds.forget(at);
        } else {
            amend(&mut bounds, at, from);
        }
    }
    bounds
}

fn converted(x: &Bounds, from: DType, to: DType) -> Bounds {
    let mut bounds = Bounds::at_corners_in(to, &astype(tensor(from, x.shape()), to), &[x]);
    for at in (0..x.len()).filter(|&at| !x.is_exact(at)) {
        let may_wrap = from.is_integer() && to.is_integer();
        if may_wrap || x.is_unknown(at) || (to == DType::Bool && x.may_be_zero(at)) {
            bounds.forget(at);
        }
    }
    bounds
}

/// Where a function of one value turns, so that its ends do not bound it.
#[derive(Clone, Copy)]
enum Turns {
    Never,
    /// Where it is 0, and least.
    AtZero,
    /// Its second derivative is at most 1 in size.
    Gently,
}

macro_rules! functions {
    ($($turns:ident: $($name:ident)*;)*) => {$($(
        pub fn $name(&self) -> Self {
            self.function(stringify!($name), Turns::$turns, Expr::$name)
        }
    )*)*};
}

macro_rules! comparisons {
    ($($name:ident $operator:ident,)*) => {$(
        pub fn $name(&self, other: impl Partner<'a>) -> Self {
            self.comparison(map::$operator, other, |x| x[0].$name(&x[1]))
        }
    )*};
}

impl<'a> Quantity<'a> {
    functions! {
        Never: exp log sqrt rsqrt tanh sigmoid;
        AtZero: abs;
        Gently: sin silu gelu;
    }

    comparisons!(equal EQUAL, less LESS, greater GREATER,);

    fn function(&self, name: &str, turns: Turns, build: fn(&Expr<'a>) -> Expr<'a>) -> Self {
        let is_float = self.dtype.is_float();
        let bound = |call: &Recipe, x: &[&Bounds]| {
            amended(call, [x[0]], |bounds, at, _| match turns {
                _ if x[0].is_exact(at) => {}
                _ if !is_float => bounds.forget(at),
                Turns::AtZero if x[0].may_be_zero(at) => bounds.set(at, 0.0, bounds.size(at)),
                Turns::Gently => bounds.widen(at, x[0].radius(at).powi(2) / 2.0),
                _ => {}
            })
        };
        Self::step(Function::named(name).of(self.input()), &[self], |x| build(&x[0]), bound)
    }

    fn operator(
        &self,
        operator: Operator,
        other: &Self,
        build: fn(&[Expr<'a>]) -> Expr<'a>,
        bound: impl FnOnce(&Recipe, &[&Bounds]) -> Bounds,
    ) -> Self {
        Self::step(operator.of(self.input(), other.input()), &[self, other], build, bound)
    }

    /// A compiler may fuse a product with a sum or take a reciprocal, so a float may be an ulp of its `terms` off, and
    /// a subnormal one may be flushed. `terms` gets the sizes of the arguments and of the result.
    fn arithmetic(
        &self,
        operator: Operator,
        other: &Self,
        build: fn(&[Expr<'a>]) -> Expr<'a>,
        terms: fn([f64; 2], f64) -> f64,
    ) -> Self {
        let (dtype, divides) = (self.dtype, operator.to_string() == "divide");
        let tolerance = dtype.is_float().then(|| Tolerance::of(dtype));
        self.operator(operator, other, build, |call, x| {
            amended(call, [x[0], x[1]], |bounds, at, [a, b]| match tolerance {
                // Integers may wrap between their ends.
                None if x[0].is_exact(a) && x[1].is_exact(b) => {}
                None => bounds.forget(at),
                Some(_) if divides && x[1].may_be_zero(b) => bounds.forget(at),
                Some(tolerance) => {
                    let terms = terms([x[0].size(a), x[1].size(b)], bounds.size(at));
                    if terms.is_finite() {
                        bounds.widen(at, tolerance.rounding(terms));
                    }
                }
            })
        })
    }

    fn comparison<P: Partner<'a>>(
        &self,
        operator: Operator,
        other: P,
        build: fn(&[Expr<'a>]) -> Expr<'a>,
    ) -> Self {
        let dtype = self.dtype;
        self.operator(operator, &other.of(self), build, |call, x| {
            // With a number, both sides are compared as they would be stored.
            let stored =
                [x[0], x[1]].map(|x| if P::IS_NUMBER { converted(x, dtype, dtype) } else { x.clone() });
            amended(call, stored.each_ref(), |bounds, at, [a, b]| {
                let ((a_low, a_high), (b_low, b_high)) = (stored[0].ends(a), stored[1].ends(b));
                if a_low <= b_high && b_low <= a_high && !(stored[0].is_exact(a) && stored[1].is_exact(b)) {
                    bounds.forget(at);
                }
            })
        })
    }

    fn extreme(&self, operator: Operator, other: &Self, build: fn(&[Expr<'a>]) -> Expr<'a>) -> Self {
        self.operator(operator, other, build, |call, x| amended(call, [x[0], x[1]], |_, _, _| {}))
    }

    pub fn minimum(&self, other: impl Partner<'a>) -> Self {
        self.extreme(map::MINIMUM, &other.of(self), |x| x[0].minimum(&x[1]))
    }

    pub fn maximum(&self, other: impl Partner<'a>) -> Self {
        self.extreme(map::MAXIMUM, &other.of(self), |x| x[0].maximum(&x[1]))
    }

    pub fn select(&self, a: &Self, b: impl Partner<'a>) -> Self {
        let b = b.of(a);
        let call = select(self.input(), a.input(), b.input(), a.dtype);
        Self::step(call, &[a, &b, self], |x| x[2].select(&x[0], &x[1]), Bounds::at_corners)
    }

    pub fn cast(&self, dtype: DType) -> Self {
        Self::step(
            astype(self.input(), dtype),
            &[self],
            |x| x[0].cast(dtype),
            |_, x| converted(x[0], self.dtype, dtype),
        )
    }
}

macro_rules! arithmetic {
    ($($trait:ident $method:ident $operator:ident $terms:expr;)*) => {$(
        impl<'a, P: Partner<'a>> ops::$trait<P> for &Quantity<'a> {
            type Output = Quantity<'a>;

            fn $method(self, other: P) -> Quantity<'a> {
                self.arithmetic(map::$operator, &other.of(self), |x| ops::$trait::$method(&x[0], &x[1]), $terms)
            }
        }

        impl<'a, P: Partner<'a>> ops::$trait<P> for Quantity<'a> {
            type Output = Self;

            fn $method(self, other: P) -> Self {
                ops::$trait::$method(&self, other)
            }
        }
    )*};
}

arithmetic! {
    Add add ADD |[a, b], _| a + b;
    Sub sub SUBTRACT |[a, b], _| a + b;
    Mul mul MULTIPLY |_, result| result;
    Div div DIVIDE |_, result| result;
}

impl<'a> ops::Neg for &Quantity<'a> {
    type Output = Quantity<'a>;

    fn neg(self) -> Quantity<'a> {
        self.function("negative", Turns::Never, |x| -x)
    }
}
