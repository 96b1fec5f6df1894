//! Ops that are expressions, and so have no plan or kernel of their own.

use super::{Call, call_forms, check_floats};
use crate::error::{Result, ensure};
use crate::view::Region;
use crate::{DType, Expr, Random, View};

/// NumPy's `take` and `take_along_axis`. Indices have any integer dtype, and a negative one counts from the end.
///
/// One that is out of range is an error on the CPU. A GPU does not wait to find out, and there it gives NaN, or the
/// highest value of a dtype that has none.
///
/// ```
/// # use rooflight::{Device, Take, Tensor};
/// # let device = Device::best();
/// let x = Tensor::from_slice(&device, &[1.0f32, 2.0, 3.0, 4.0], &[2, 2])?;
/// let indices = Tensor::from_slice(&device, &[-1, 0], &[2, 1])?;
/// assert_eq!(Take::new(&indices).run(&device, &x)?.to_vec::<f32>()?, [3.0, 4.0, 1.0, 2.0]);
/// assert_eq!(Take::along(&indices).run(&device, &x)?.to_vec::<f32>()?, [2.0, 3.0]);
/// # Ok::<(), rooflight::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Take<'a> {
    indices: View<'a>,
    axis: isize,
    along: bool,
}

impl<'a> Take<'a> {
    /// Picks whole slices of `x`, by default along its first axis. The indices' axes take that one's place.
    pub fn new(indices: impl Into<View<'a>>) -> Self {
        Self { indices: indices.into(), axis: 0, along: false }
    }

    /// Picks elements within each line of `x`, by default along its last axis. The indices have x's rank, and along
    /// the other axes the two broadcast.
    pub fn along(indices: impl Into<View<'a>>) -> Self {
        Self { indices: indices.into(), axis: -1, along: true }
    }

    /// The axis of `x` that the indices count along. A negative number counts from the end.
    pub fn axis(self, axis: isize) -> Self {
        Self { axis, ..self }
    }

    call_forms!();

    fn name(&self) -> &'static str {
        if self.along { "take_along_axis" } else { "take" }
    }

    fn apply(&self, call: &mut Call<'_>, x: &Region) -> Result<()> {
        let Self { indices, axis, along } = *self;
        let x = Expr::named(call, "x", x)?;
        let indices = Expr::named(call, "indices", &indices.0)?;
        if along { x.take_along_axis(indices, axis) } else { x.take(indices, axis) }.apply_as_op(call)
    }
}

/// NumPy's `interp`: linear between increasing knots, and flat beyond them. The result has the shape and the float
/// dtype of `x`.
///
/// ```
/// # use rooflight::{Device, Interp, Tensor};
/// # let device = Device::best();
/// let knots = Tensor::from_slice(&device, &[0.0f32, 2.0], &[2])?;
/// let values = Tensor::from_slice(&device, &[10.0f32, 30.0], &[2])?;
/// let x = Tensor::from_slice(&device, &[-1.0f32, 0.5, 9.0], &[3])?;
/// assert_eq!(Interp::new(&knots, &values).run(&device, &x)?.to_vec::<f32>()?, [10.0, 15.0, 30.0]);
/// # Ok::<(), rooflight::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Interp<'a> {
    xp: View<'a>,
    fp: View<'a>,
}

impl<'a> Interp<'a> {
    /// Through the knots `xp`, where it has the values `fp`. Each has one axis, of the same length, and any float dtype.
    pub fn new(xp: impl Into<View<'a>>, fp: impl Into<View<'a>>) -> Self {
        Self { xp: xp.into(), fp: fp.into() }
    }

    call_forms!(and in place);

    fn name(&self) -> &'static str {
        "interp"
    }

    fn apply(&self, call: &mut Call<'_>, x: &Region) -> Result<()> {
        let (xp, fp) = (Expr::named(call, "xp", &self.xp.0)?, Expr::named(call, "fp", &self.fp.0)?);
        Expr::named(call, "x", x)?.interp(xp, fp).apply_as_op(call)
    }
}

/// Zeroes each element of the floats `x` with the chance `p`, and divides the others by `1 - p`.
///
/// Element `i` is kept where element `offset + i` of the stream's f32 [uniforms](Random::uniform) is at least `p`. So no
/// mask is stored, and the same call drops the same elements on every device.
///
/// ```
/// # use rooflight::{Device, Dropout, Tensor};
/// # let device = Device::best();
/// let x = Tensor::from_slice(&device, &[1.0f32; 4], &[4])?;
/// let kept = Dropout::new(0.5, 42).stream(7).offset(5).run(&device, &x)?;
/// assert_eq!(kept.to_vec::<f32>()?, [0.0, 2.0, 0.0, 0.0]);
/// # Ok::<(), rooflight::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Dropout {
    p: f64,
    uniforms: Random,
}

impl Dropout {
    /// With a `p` from 0 to 1, on stream 0 of this seed.
    pub fn new(p: f64, seed: u64) -> Self {
        Self { p, uniforms: Random::uniform(seed) }
    }

    /// As [`Random::stream`].
    pub fn stream(self, stream: u64) -> Self {
        Self { uniforms: self.uniforms.stream(stream), ..self }
    }

    /// As [`Random::offset`].
    pub fn offset(self, offset: u64) -> Self {
        Self { uniforms: self.uniforms.offset(offset), ..self }
    }

    call_forms!(and in place);

    fn name(&self) -> &'static str {
        "dropout"
    }

    fn of<'a>(&self, x: &Expr<'a>) -> Result<Expr<'a>> {
        let (p, (dtype, shape)) = (self.p, x.described()?);
        check_floats("x", dtype)?;
        ensure!((0.0..=1.0).contains(&p), Argument, "p is {p:?}, expected 0 to 1");
        let is_kept = Expr::random(self.uniforms, DType::F32, &shape).greater_equal(p);
        // Where nothing is kept, a gradient of 0 must not meet a divisor of 0.
        Ok(is_kept.select(x / if p < 1.0 { 1.0 - p } else { 1.0 }, 0.0))
    }

    fn apply(&self, call: &mut Call<'_>, x: &Region) -> Result<()> {
        self.of(&Expr::named(call, "x", x)?)?.apply_as_op(call)
    }
}

impl Expr<'_> {
    /// [`Dropout`] of it.
    pub fn dropout(&self, op: Dropout) -> Self {
        let [kept] = Self::composed(op.name(), std::slice::from_ref(self), move |x| Ok([op.of(&x[0])?]));
        kept
    }
}
