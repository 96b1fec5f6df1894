//! Counting elements into bins.

use super::map::Expression;
use super::{Call, call_forms};
use crate::DType;
use crate::error::{Result, ensure};
use crate::plan::{CountPlan, EdgeFormat, EvenBins, Lines, MAX_BINS, OUT, Strides, X};
use crate::view::Region;

/// How often each of the integers from 0 to `length - 1` occurs among all the elements, as i64. Others are left out.
///
/// ```
/// # use rooflight::{Bincount, Device, Tensor};
/// # let device = Device::best();
/// let experts = Tensor::from_slice(&device, &[2, 0, 2, -1, 9, 2], &[3, 2])?;
/// assert_eq!(Bincount::new(4).run(&device, &experts)?.to_vec::<i64>()?, [1, 0, 3, 0]);
/// # Ok::<(), rooflight::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Bincount {
    length: usize,
}

impl Bincount {
    /// With so many bins, up to 2^30. The input holds integers or bools.
    pub const fn new(length: usize) -> Self {
        Self { length }
    }

    call_forms!();

    fn name(&self) -> &'static str {
        "bincount"
    }

    fn apply(&self, call: &mut Call<'_>, x: &Region) -> Result<()> {
        let dtype = x.dtype();
        ensure!(
            !dtype.is_float(),
            DType,
            "x is {dtype}, expected integers or bool; use histogram, or cast it"
        );
        check_limit("length", self.length)?;
        count(call, x, self.length, None)
    }
}

/// How many of all the elements lie in each of `bins` equal parts of a range, as i64. A bin includes its lower edge,
/// and the last its upper one too. NaN and what lies outside are left out.
///
/// The edges are NumPy's, on every device: they are computed in f64 and rounded to a float dtype of `x`, or to f32
/// for bf16. Integers are compared with them as f64. Bins that are narrower than that dtype's gaps are an error.
///
/// ```
/// # use rooflight::{Device, Histogram, Tensor};
/// # let device = Device::best();
/// let x = Tensor::from_slice(&device, &[0.0f32, 0.4, 0.5, 1.0, 1.5, f32::NAN], &[6])?;
/// assert_eq!(Histogram::new(2, 0.0, 1.0).run(&device, &x)?.to_vec::<i64>()?, [2, 2]);
/// # Ok::<(), rooflight::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Histogram {
    bins: usize,
    low: f64,
    high: f64,
}

impl Histogram {
    /// With 1 to 2^30 bins. Where `low` equals `high`, the range is a half more on either side, as in NumPy.
    pub const fn new(bins: usize, low: f64, high: f64) -> Self {
        Self { bins, low, high }
    }

    call_forms!();

    fn name(&self) -> &'static str {
        "histogram"
    }

    fn edges(&self, dtype: DType) -> Result<EvenBins> {
        let Self { bins, low, high } = *self;
        ensure!(bins > 0, Argument, "bins is 0, expected 1 or more");
        check_limit("bins", bins)?;
        ensure!(
            low <= high && (high - low).is_finite(),
            Argument,
            "range is ({low:?}, {high:?}), expected a low end and a high one, a finite distance apart"
        );
        let format = EdgeFormat::of(dtype);
        let (compared, advice) =
            (format.dtype, if format.dtype == DType::F64 { "" } else { ", or cast x to a wider float" });
        ensure!(
            low.abs().max(high.abs()) <= format.largest,
            Argument,
            "range is ({low:?}, {high:?}), which {compared} cannot hold; narrow it{advice}"
        );
        let (low, high) = if low == high { (low - 0.5, high + 0.5) } else { (low, high) };
        let (edges, gap) = (EvenBins::new(bins, low, high, format), format.gap_within(low, high));
        ensure!(
            edges.step >= gap,
            Argument,
            "{bins} bins from {low:?} to {high:?} are narrower than the gap of {gap:e} between numbers of \
             {compared} there; use fewer{advice}"
        );
        Ok(edges)
    }

    fn apply(&self, call: &mut Call<'_>, x: &Region) -> Result<()> {
        count(call, x, self.bins, Some(self.edges(x.dtype())?))
    }
}

fn check_limit(name: &str, bins: usize) -> Result<()> {
    ensure!(bins <= MAX_BINS, Unsupported, "{name} is {bins}, past the limit of {MAX_BINS}");
    Ok(())
}

fn count(call: &mut Call<'_>, x: &Region, bins: usize, edges: Option<EvenBins>) -> Result<()> {
    call.input("x", x)?;
    let Some(out) = call.output(DType::I64, &[bins])? else { return Ok(()) };
    if x.layout.is_empty() {
        return Expression::fill(call.backend(), 0.into(), out);
    }
    // The order does not matter, so every axis runs forwards from the lowest address.
    let lowest = x.origin.offset(-(x.layout.footprint().0 as isize));
    let of = |operand, axis: usize| if operand == OUT { 0 } else { x.layout.strides()[axis].abs() };
    let mut plan = CountPlan { out: out.line_along(0), x: lowest, edges, lines: Lines::default() };
    plan.lines.lay(x.shape(), Strides { operands: 2, of }, Some(X), |_| true);
    plan.lines.line.strides[OUT] = 0;
    // SAFETY: see `Call`.
    unsafe { call.backend().count(&plan) }
}
