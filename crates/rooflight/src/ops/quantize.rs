//! Quantisation by rows or groups. Both ways are expressions, in which a group is a row.

use super::map::OperandKind;
use super::{Call, call_forms, check_floats};
use crate::DType::{self, F8E4M3, F8E5M2, F32, I8};
use crate::error::{Result, ensure, error};
use crate::layout::Shape;
use crate::view::Region;
use crate::{Binary, Device, Expr, Layout, Operand, Reduce, Tensor, View, ViewMut};

/// What stands for the largest magnitude in a group of zeros, so that its scale is not 0.
const LEAST_PEAK: f64 = 1e-10;

/// Gives `q` and `scale` for which the floats `x` are about `q * scale`, with a scale for each group of the last axis.
///
/// Scales are f32, of shape `[..., groups]`. Each is `max(amax, 1e-10) / top`, where amax is the group's largest
/// magnitude, and top is 448 for f8_e4m3, 57,344 for f8_e5m2 and 127 for i8. A group with a NaN or an infinity has a scale
/// of NaN. `q` is the correctly rounded f32 quotient `x / scale`, clamped to the top and rounded to nearest even. The same
/// `x` gives the same bytes on every device. A NaN becomes the byte `0x7f`, or 0 in i8. It has no gradient.
///
/// ```
/// # use rooflight::{DType, Dequantize, Device, Quantize, Tensor};
/// # let device = Device::best();
/// let x = Tensor::from_slice(&device, &[254.0f32, 5.0, -1.0, -127.0], &[1, 4])?;
/// let (q, scale) = Quantize::to(DType::I8).group(2).run(&device, &x)?;
/// assert_eq!((q.to_vec::<i8>()?, scale.to_vec::<f32>()?), (vec![127, 2, -1, -127], vec![2.0, 1.0]));
/// assert_eq!(Dequantize::new(&scale).run(&device, &q)?.to_vec::<f32>()?, [254.0, 4.0, -1.0, -127.0]);
/// # Ok::<(), rooflight::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Quantize<'a> {
    dtype: DType,
    group: Option<usize>,
    scale: Option<Operand<'a>>,
    power_of_two: bool,
}

impl<'a> Quantize<'a> {
    /// To f8_e4m3, f8_e5m2 or i8, with a scale for each row.
    pub const fn to(dtype: DType) -> Self {
        Self { dtype, group: None, scale: None, power_of_two: false }
    }

    /// Has a scale for each run of so many elements, which must divide the last axis. `x` may then have up to 7 axes.
    pub fn group(self, group: usize) -> Self {
        Self { group: Some(group), ..self }
    }

    /// Uses this scale as it is: a number, or floats that broadcast to `[..., groups]`.
    pub fn scale(self, scale: impl Into<Operand<'a>>) -> Self {
        Self { scale: Some(scale.into()), ..self }
    }

    /// Rounds each scale that it finds up to a power of two.
    pub fn power_of_two(self, power_of_two: bool) -> Self {
        Self { power_of_two, ..self }
    }

    /// Runs the op on `x`, into a new row-major `q` and `scale`.
    pub fn run<'x>(&self, device: &Device, x: impl Into<View<'x>>) -> Result<(Tensor, Tensor)> {
        Call::allocating_all(Self::NAME, device, |call| self.apply(call, &x.into().0)).map(Into::into)
    }

    /// Checks the arguments, and gives the dtypes and layouts of what [`run`](Self::run) would return.
    pub fn results_of<'x>(
        &self,
        device: &Device,
        x: impl Into<View<'x>>,
    ) -> Result<((DType, Layout), (DType, Layout))> {
        Call::describing_all(Self::NAME, device, |call| self.apply(call, &x.into().0)).map(Into::into)
    }

    /// Runs the op on `x`, into `q` and `scale`. An error leaves both untouched.
    pub fn run_into<'x, 'q, 'scale>(
        &self,
        device: &Device,
        x: impl Into<View<'x>>,
        q: impl Into<ViewMut<'q>>,
        scale: impl Into<ViewMut<'scale>>,
    ) -> Result<()> {
        Call::writing_all(Self::NAME, device, [&q.into(), &scale.into()], |call| {
            self.apply(call, &x.into().0)
        })
    }

    const NAME: &'static str = "quantize";

    fn apply(&self, call: &mut Call<'_>, x: &Region) -> Result<()> {
        let (x, scale) =
            (Expr::named(call, "x", x)?, self.scale.map(|own| named_scale(call, own)).transpose()?);
        Expr::apply_all_as_op(&self.of(&x, scale)?, call)
    }

    fn of<'x>(&self, x: &Expr<'x>, scale: Option<Expr<'x>>) -> Result<[Expr<'x>; 2]> {
        let ((dtype, shape), top) = (x.described()?, top_of("dtype", self.dtype)?);
        check_floats("x", dtype)?;
        let length = length_of("x", &shape)?;
        let count = match self.group {
            None => 1,
            Some(size @ 1..) if length % size == 0 => length / size,
            Some(size) => {
                return Err(error!(
                    Argument,
                    "group is {size}, which does not divide the last axis of x {shape:?}"
                ));
            }
        };
        let (groups, x) = (Groups::new("x", &shape, count)?, x.cast(F32));
        let (values, scale) = match scale {
            Some(scale) => {
                let scale = groups.checked(&scale)?.cast(F32).broadcast_to(&groups.scales);
                (groups.join(&(groups.cut(&x) / groups.spread(&scale)).clip(-top, top)), scale)
            }
            None if groups.is_empty => {
                (x, self.scale_of(&Expr::from(0.0).cast(F32), top).broadcast_to(&groups.scales))
            }
            None => {
                let cut = groups.cut(&x);
                let scale =
                    self.scale_of(&cut.abs().reduce(Reduce::max().axis(-1).keepdims(count == 1)), top);
                // No quotient is past the top by more than a rounding, so none needs a clamp.
                (groups.join(&cut.binary(Binary::rescale(), groups.spread(&scale))), scale)
            }
        };
        Ok([values.quantized(self.dtype), scale.quantized(F32)])
    }

    fn scale_of<'x>(&self, peak: &Expr<'x>, top: f64) -> Expr<'x> {
        let mut scale = peak.maximum(LEAST_PEAK) / top;
        if self.power_of_two {
            // A logarithm cannot tell a power of two from its neighbours, but a comparison can.
            let nearest = scale.log2().round().exp2();
            scale = nearest.less(&scale).select(&nearest + &nearest, &nearest);
        }
        peak.less(f64::INFINITY).select(scale, f64::NAN)
    }
}

/// `q * scale`, where `q` is f8_e4m3, f8_e5m2 or i8. It undoes [`Quantize`], which has an example.
///
/// The product is taken in f32, or in f64 for a result of f64.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Dequantize<'a> {
    scale: Operand<'a>,
    dtype: Option<DType>,
}

impl<'a> Dequantize<'a> {
    /// With a number, or with floats that broadcast to `[..., groups]`. Their last axis tells how many groups there are.
    pub fn new(scale: impl Into<Operand<'a>>) -> Self {
        Self { scale: scale.into(), dtype: None }
    }

    /// The result's float dtype, by default the output's or else f32.
    pub fn dtype(self, dtype: DType) -> Self {
        Self { dtype: Some(dtype), ..self }
    }

    call_forms!();

    fn name(&self) -> &'static str {
        "dequantize"
    }

    fn apply(&self, call: &mut Call<'_>, q: &Region) -> Result<()> {
        let (q, scale) = (Expr::named(call, "q", q)?, named_scale(call, self.scale)?);
        Self::of(&q, &scale, call.requested(self.dtype))?.apply_as_op(call)
    }

    fn of<'x>(q: &Expr<'x>, scale: &Expr<'x>, dtype: Option<DType>) -> Result<Expr<'x>> {
        let ((own, shape), (_, scales), dtype) = (q.described()?, scale.described()?, dtype.unwrap_or(F32));
        top_of("q", own)?;
        ensure!(dtype.is_float(), DType, "dtype is {dtype}, expected f16, bf16, f32 or f64");
        let (length, count) = (length_of("q", &shape)?, scales.last().copied().unwrap_or(1));
        ensure!(
            length.is_multiple_of(count),
            Argument,
            "scale has shape {scales:?}, whose last axis does not divide that of q {shape:?}"
        );
        let groups = Groups::new("q", &shape, count)?;
        let [q, scale] = [q, groups.checked(scale)?].map(|factor| factor.cast(dtype.compute()));
        Ok(groups.join(&(groups.cut(&q) * groups.spread(&scale))).narrowed(dtype))
    }
}

impl<'a> Expr<'a> {
    /// [`Quantize`] of it: `q` and `scale`.
    pub fn quantize(&self, op: Quantize<'a>) -> [Self; 2] {
        self.quantize_with(op, None)
    }

    /// As [`quantize`](Self::quantize), with any scale that is given here in place of the op's.
    pub fn quantize_with(&self, op: Quantize<'a>, scale: Option<Self>) -> [Self; 2] {
        let Quantize { dtype, group, scale: own, power_of_two } = op;
        let arguments: Vec<_> = [self.clone()].into_iter().chain(scale.or(own.map(Self::from))).collect();
        Self::composed(Quantize::NAME, &arguments, move |x| {
            Quantize { dtype, group, scale: None, power_of_two }.of(&x[0], x.get(1).cloned())
        })
    }

    /// [`Dequantize`] of it.
    pub fn dequantize(&self, op: Dequantize<'a>) -> Self {
        self.dequantize_with(op, op.scale)
    }

    /// As [`dequantize`](Self::dequantize), with this scale in place of the op's.
    pub fn dequantize_with(&self, op: Dequantize<'_>, scale: impl Into<Self>) -> Self {
        let (arguments, dtype) = ([self.clone(), scale.into()], op.dtype);
        let [x] = Self::composed(op.name(), &arguments, move |x| Ok([Dequantize::of(&x[0], &x[1], dtype)?]));
        x
    }
}

/// The largest magnitude that a quantised dtype is given.
fn top_of(name: &str, dtype: DType) -> Result<f64> {
    match dtype {
        F8E4M3 => Ok(448.0),
        F8E5M2 => Ok(57_344.0),
        I8 => Ok(127.0),
        _ => Err(error!(DType, "{name} is {dtype}, expected f8_e4m3, f8_e5m2 or i8")),
    }
}

fn length_of(name: &str, shape: &[usize]) -> Result<usize> {
    shape.last().copied().ok_or_else(|| error!(Argument, "{name} has shape [], expected at least one axis"))
}

fn named_scale<'a>(call: &Call<'_>, scale: Operand<'a>) -> Result<Expr<'a>> {
    if let OperandKind::View(view) = &scale.0 {
        call.input("scale", &view.0)?;
    }
    Ok(scale.into())
}

/// How the last axis of a tensor is cut.
struct Groups {
    count: usize,
    size: usize,
    is_empty: bool,
    /// The shape of its scales.
    scales: Shape,
}

impl Groups {
    fn new(name: &str, shape: &Shape, count: usize) -> Result<Self> {
        let (mut scales, most) = (shape.clone(), crate::MAX_RANK - 1);
        let length = std::mem::replace(scales.last_mut().expect("it has an axis"), count);
        ensure!(
            count == 1 || shape.len() <= most,
            Unsupported,
            "{name} has shape {shape:?}, past the limit of {most} axes for groups; reshape it first"
        );
        Ok(Self { count, size: length / count.max(1), is_empty: shape.contains(&0), scales })
    }

    /// A scale that was given.
    fn checked<'s, 'x>(&self, scale: &'s Expr<'x>) -> Result<&'s Expr<'x>> {
        let (dtype, shape) = scale.described()?;
        if !scale.is_loose() {
            check_floats("scale", dtype)?;
        }
        super::fuse::check_reaches("scale", &shape, &self.scales).map(|()| scale)
    }

    /// With a row for each group.
    fn cut<'x>(&self, values: &Expr<'x>) -> Expr<'x> {
        if self.is_empty { values.clone() } else { values.grouped(self.count, self.size) }
    }

    fn join<'x>(&self, rows: &Expr<'x>) -> Expr<'x> {
        if self.is_empty { rows.clone() } else { rows.ungrouped(self.count, self.size) }
    }

    /// Scales that broadcast to what [`cut`](Self::cut) gives. Where that is empty, any of the right shape will do.
    fn spread<'x>(&self, scales: &Expr<'x>) -> Expr<'x> {
        match self.count {
            1 => scales.clone(),
            _ if self.is_empty => scales.reduce(Reduce::sum().axis(-1).keepdims(true)),
            _ => scales.unsqueeze(-1),
        }
    }
}
