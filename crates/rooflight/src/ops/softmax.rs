//! Softmax and log-softmax.

use super::{Call, call_forms, check_floats, same_or_computed};
use crate::error::{Result, ensure, error};
use crate::layout::axis_of;
use crate::plan::{Causal, Lines, Logits, SoftmaxPlan};
use crate::view::Region;
use crate::{DType, Layout, MAX_RANK, View};

/// `exp(z) / sum(exp(z))` along one axis, by default the last, where `z` is `x` after the scale, the soft cap and
/// the masks, in that order. It has the shape of `x`.
///
/// A line with nothing left gives zeros, or minus infinity for the logarithm. A NaN or plus infinity that is not
/// masked gives a line of NaN.
///
/// ```
/// # use rooflight::{DType, Device, Softmax, Tensor};
/// # let device = Device::best();
/// let scores = Tensor::zeros(&device, DType::F32, &[2, 2])?;
/// let weights = Softmax::new().scale(0.125).causal(true).run(&device, &scores)?;
/// assert_eq!(weights.to_vec::<f32>()?, [1.0, 0.0, 0.5, 0.5]);
/// # Ok::<(), rooflight::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Softmax<'a> {
    log: bool,
    axis: isize,
    scale: f64,
    softcap: Option<f64>,
    mask: Option<View<'a>>,
    sinks: Option<View<'a>>,
    /// Whether it gives, all along each line, the share that the sink takes. That is for the sinks' gradient.
    gives_sunk: bool,
    causal: bool,
    window: Option<usize>,
    dtype: Option<DType>,
}

impl Default for Softmax<'_> {
    fn default() -> Self {
        Self::new()
    }
}

impl<'a> Softmax<'a> {
    /// Softmax.
    pub const fn new() -> Self {
        Self {
            log: false,
            axis: -1,
            scale: 1.0,
            softcap: None,
            mask: None,
            sinks: None,
            gives_sunk: false,
            causal: false,
            window: None,
            dtype: None,
        }
    }

    /// Its logarithm, `z - log(sum(exp(z)))`.
    ///
    /// ```
    /// # use rooflight::{Device, Softmax, Tensor};
    /// # let device = Device::best();
    /// let logits = Tensor::from_slice(&device, &[-1000.0f32, 0.0], &[2])?;
    /// let logs: Vec<f32> = Softmax::log().run(&device, &logits)?.to_vec()?;
    /// assert!((logs[0] + 1000.0).abs() < 1e-3 && logs[1].abs() < 1e-5);
    /// # Ok::<(), rooflight::Error>(())
    /// ```
    pub const fn log() -> Self {
        Self { log: true, ..Self::new() }
    }

    /// Normalises along this axis. A negative number counts from the end.
    pub fn axis(self, axis: isize) -> Self {
        Self { axis, ..self }
    }

    /// Multiplies `x` first.
    pub fn scale(self, scale: f64) -> Self {
        Self { scale, ..self }
    }

    /// Bounds the scaled logits, as `cap * tanh(z / cap)`.
    pub fn softcap(self, cap: f64) -> Self {
        Self { softcap: Some(cap), ..self }
    }

    /// A mask that broadcasts to `x`: bool, where true keeps, or any float dtype, which is added. False and minus
    /// infinity hide even a NaN.
    pub fn mask(self, mask: impl Into<View<'a>>) -> Self {
        Self { mask: Some(mask.into()), ..self }
    }

    /// Gives each line one more logit in its denominator, which is neither scaled nor masked. Sinks have any float
    /// dtype, and broadcast to the shape of `x` without the axis, or with an extent of 1 there.
    ///
    /// ```
    /// # use rooflight::{DType, Device, Softmax, Tensor};
    /// # let device = Device::best();
    /// let scores = Tensor::zeros(&device, DType::F32, &[2, 1])?;
    /// let sinks = Tensor::from_slice(&device, &[0.0, f32::NEG_INFINITY], &[2])?;
    /// let weights: Vec<f32> = Softmax::new().sinks(&sinks).run(&device, &scores)?.to_vec()?;
    /// assert!((weights[0] - 0.5).abs() < 1e-6 && (weights[1] - 1.0).abs() < 1e-6);
    /// # Ok::<(), rooflight::Error>(())
    /// ```
    pub fn sinks(self, sinks: impl Into<View<'a>>) -> Self {
        Self { sinks: Some(sinks.into()), ..self }
    }

    /// With T queries and S keys on the last two axes, shows key `j` to query `i` when `j <= i + S - T`. It needs
    /// those two axes, and the softmax along the last.
    pub fn causal(self, causal: bool) -> Self {
        Self { causal, ..self }
    }

    /// Keeps only the last `window` of the keys that [`causal`](Self::causal) shows, which must be set. It is 1 or more.
    pub fn window(self, window: usize) -> Self {
        Self { window: Some(window), ..self }
    }

    /// The result's dtype, which may be f32 for f16 or bf16.
    pub fn dtype(self, dtype: DType) -> Self {
        Self { dtype: Some(dtype), ..self }
    }

    call_forms!(and in place);

    /// Its options, its mask and its sinks. If it has those or `gets_sinks`, an empty tensor holds their place.
    pub(super) fn split(self, gets_sinks: bool) -> (Softmax<'static>, Option<View<'a>>, Option<View<'a>>) {
        let Self { log, axis, scale, softcap, mask, sinks, gives_sunk, causal, window, dtype } = self;
        let place = (gets_sinks || sinks.is_some()).then(|| View::from(&[0f32; 0]));
        (
            Softmax {
                log,
                axis,
                scale,
                softcap,
                mask: None,
                sinks: place,
                gives_sunk,
                causal,
                window,
                dtype,
            },
            mask,
            sinks,
        )
    }

    /// Tells apart the arguments that follow x in an expression.
    pub(super) fn mask_and_sinks<T: Copy>(&self, others: &[T]) -> (Option<T>, Option<T>) {
        let (mask, sinks) = others.split_at(others.len() - usize::from(self.sinks.is_some()));
        (mask.first().copied(), sinks.first().copied())
    }

    pub(super) fn sunk(self) -> Self {
        Self { gives_sunk: true, ..self }
    }

    pub(super) fn gives_sunk(&self) -> bool {
        self.gives_sunk
    }

    pub(super) fn name(&self) -> &'static str {
        if self.log { "log_softmax" } else { "softmax" }
    }

    fn check_factors(&self, x: DType) -> Result<()> {
        let compute = x.compute();
        let (least, most) = match compute {
            DType::F32 => (f32::MIN_POSITIVE.into(), f32::MAX.into()),
            _ => (f64::MIN_POSITIVE, f64::MAX),
        };
        ensure!(self.scale.abs() <= most, Argument, "scale is {:?}, expected a finite {compute}", self.scale);
        if let Some(cap) = self.softcap {
            ensure!(
                (least..=most).contains(&cap),
                Argument,
                "softcap is {cap:?}, expected a positive, finite {compute}"
            );
        }
        Ok(())
    }

    fn visibility(&self, x: &[usize], axis: usize) -> Result<Option<Causal>> {
        if !self.causal {
            ensure!(self.window.is_none(), Argument, "window needs causal");
            return Ok(None);
        }
        let &[.., queries, keys] = x else {
            return Err(error!(Argument, "causal needs axes of queries and keys, but x has shape {x:?}"));
        };
        ensure!(axis == x.len() - 1, Argument, "causal needs the last axis of x {x:?}, got axis {axis}");
        ensure!(self.window != Some(0), Argument, "window is 0, expected at least 1");
        let window = self.window.map_or(keys, |window| window.min(keys));
        Ok(Some(Causal { first_end: keys as isize - queries as isize + 1, window }))
    }

    /// Checks it for an `x` and a mask of these dtypes and shapes. Returns its axis too.
    #[inline(always)]
    pub(super) fn checked(
        &self,
        (dtype, x): (DType, &[usize]),
        mask: Option<(DType, &[usize])>,
    ) -> Result<(Logits, usize)> {
        check_floats("x", dtype)?;
        let axis = axis_of(x, self.axis)?;
        self.check_factors(dtype)?;
        if let Some((dtype, mask)) = mask {
            ensure!(
                !dtype.is_integer(),
                DType,
                "mask is {dtype}, expected bool or a float dtype; cast it to bool first"
            );
            let mut pairs = mask.iter().rev().zip(x.iter().rev());
            let fits = mask.len() <= x.len() && pairs.all(|(&own, &extent)| own == 1 || own == extent);
            ensure!(fits, Argument, "mask has shape {mask:?}, which does not broadcast to x {x:?}");
        }
        let Self { log, scale, softcap, .. } = *self;
        Ok((Logits { log, scale, softcap, causal: self.visibility(x, axis)? }, axis))
    }

    pub(super) fn result_dtype(&self, x: DType, requested: Option<DType>) -> Result<DType> {
        same_or_computed(x, self.dtype.or(requested))
    }

    fn apply(&self, call: &mut Call<'_>, x: &Region) -> Result<()> {
        let mask = self.mask.as_ref().map(|mask| (mask.dtype(), mask.shape()));
        let (Logits { causal, .. }, axis) = self.checked((x.dtype(), x.shape()), mask)?;
        call.input("x", x)?;
        let mut mask_strides = [0; MAX_RANK];
        if let Some(mask) = &self.mask {
            call.input("mask", &mask.0)?;
            mask_strides = mask.layout().broadcast_strides(x.shape()).expect("it has been checked");
        }
        if let Some(sinks) = &self.sinks {
            check_sinks((sinks.dtype(), sinks.shape()), x.shape(), axis)?;
            call.input("sinks", &sinks.0)?;
        }
        let Some(out) = call.output(self.result_dtype(x.dtype(), call.requested(None))?, x.shape())? else {
            return Ok(());
        };
        let mut query_strides = [0; MAX_RANK];
        if causal.is_some() {
            query_strides[axis - 1] = 1;
        }
        let strides = [out.layout.strides(), x.layout.strides(), &mask_strides, &query_strides];
        let mut plan = SoftmaxPlan {
            out: out.origin,
            x: x.origin,
            mask: self.mask.as_ref().map(|mask| mask.0.origin),
            log: self.log,
            scale: self.scale,
            softcap: self.softcap,
            causal,
            is_last_axis: axis + 1 == x.shape().len(),
            lines: Lines::default(),
        };
        if let Some(sinks) = &self.sinks {
            let lines = lines_with_sinks(x.shape(), strides, axis, sinks.layout());
            // SAFETY: see `Call`.
            return plan
                .as_rows_over(&lines, Some(sinks.0.origin), |plan| unsafe { call.backend().rows(plan) });
        }
        plan.lines.lay_along(x.shape(), strides, axis);
        // SAFETY: see `Call`.
        unsafe { call.backend().softmax(&plan) }
    }
}

/// The axis of x that one of the sinks' goes along, from the ranks of the two and the axis of the softmax.
pub(super) fn axis_under_sinks(own: usize, sinks: usize, x: usize, axis: usize) -> usize {
    let place = x.max(sinks + 1) - 1 - sinks + own;
    place + usize::from(sinks < x && place >= axis)
}

pub(super) fn check_sinks((dtype, sinks): (DType, &[usize]), x: &[usize], axis: usize) -> Result<()> {
    check_floats("sinks", dtype)?;
    let fits = |(own, &extent): (usize, &usize)| {
        let under = axis_under_sinks(own, sinks.len(), x.len(), axis);
        extent == 1 || (extent == x[under] && under != axis)
    };
    ensure!(
        sinks.len() <= x.len() && sinks.iter().enumerate().all(fits),
        Argument,
        "sinks has shape {sinks:?}, which does not broadcast to the rows {:?} of x {x:?}",
        [&x[..axis], &x[axis + 1..]].concat()
    );
    Ok(())
}

#[inline(never)]
fn lines_with_sinks(x: &[usize], [a, b, c, d]: [&[isize]; 4], axis: usize, sinks: &Layout) -> Lines<5> {
    let (mut strides, mut lines) = ([0; MAX_RANK], Lines::default());
    for own in (0..sinks.rank()).filter(|&own| sinks.shape()[own] != 1) {
        strides[axis_under_sinks(own, sinks.rank(), x.len(), axis)] = sinks.strides()[own];
    }
    lines.lay_along(x, [a, b, c, d, &strides], axis);
    lines
}
