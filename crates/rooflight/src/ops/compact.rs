//! Ops that keep some elements, in order.

use super::map::Expression;
use super::reduce::index_dtype;
use super::{Call, call_forms};
use crate::error::{Result, ensure};
use crate::plan::{CompactPlan, CompareOp, Lines, MapPlan, Origin, OutputLine, Program, Step, Strides};
use crate::view::Region;
use crate::{DType, Device, Layout, MAX_RANK, Tensor, View, ViewMut};

/// Gives an op with a `size` and `keep(&self, call, x, counted)` its call forms.
macro_rules! counted_forms {
    () => {
        /// Gives the result this length, so that the call need not wait for the count and can be captured in a graph.
        /// What is kept is cut there, or padded with zeros.
        pub fn size(self, size: usize) -> Self {
            Self { size: Some(size), ..self }
        }

        call_forms!();

        /// As [`run`](Self::run), and also gives the count before any cut or padding, as an i64 on the device.
        pub fn run_counted<'x>(&self, device: &Device, x: impl Into<View<'x>>) -> Result<(Tensor, Tensor)> {
            let x = x.into();
            Call::allocating_all(self.name(), device, |call| self.keep(call, &x.0, true)).map(Into::into)
        }

        /// As [`result_of`](Self::result_of), for the two results of [`run_counted`](Self::run_counted).
        pub fn result_of_counted<'x>(
            &self,
            device: &Device,
            x: impl Into<View<'x>>,
        ) -> Result<((DType, Layout), (DType, Layout))> {
            let x = x.into();
            Call::describing_all(self.name(), device, |call| self.keep(call, &x.0, true)).map(Into::into)
        }

        /// As [`run_counted`](Self::run_counted), into `out` and `count`. An error leaves both untouched.
        pub fn run_counted_into<'x, 'out, 'count>(
            &self,
            device: &Device,
            x: impl Into<View<'x>>,
            out: impl Into<ViewMut<'out>>,
            count: impl Into<ViewMut<'count>>,
        ) -> Result<()> {
            let (x, out, count) = (x.into(), out.into(), count.into());
            Call::writing_all(self.name(), device, [&out, &count], |call| self.keep(call, &x.0, true))
        }

        fn apply(&self, call: &mut Call<'_>, x: &Region) -> Result<()> {
            self.keep(call, x, false)
        }
    };
}

/// NumPy's `compress`: the slices of `x` along one axis, by default the first, at which `keep` is true. Their order
/// and their bits stay.
///
/// Without a [`size`](Self::size), every call form first counts them and waits for that, `result_of` too. Slices of
/// more than one element take 4 bytes of working memory each, or 8 on an axis that is longer than 2^30.
///
/// ```
/// # use rooflight::{Binary, Compress, Device, Tensor};
/// # let device = Device::best();
/// let x = Tensor::from_slice(&device, &[3.0f32, -1.0, 4.0, -1.0], &[4])?;
/// let keep = Binary::greater().run(&device, &x, 0)?;
/// assert_eq!(Compress::new(&keep).run(&device, &x)?.to_vec::<f32>()?, [3.0, 4.0]);
///
/// let (padded, count) = Compress::new(&keep).size(3).run_counted(&device, &x)?;
/// assert_eq!((padded.to_vec::<f32>()?, count.to_vec::<i64>()?), (vec![3.0, 4.0, 0.0], vec![2]));
/// # Ok::<(), rooflight::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Compress<'a> {
    keep: View<'a>,
    axis: isize,
    size: Option<usize>,
}

impl<'a> Compress<'a> {
    /// `keep` has one axis, with a bool for each slice.
    pub fn new(keep: impl Into<View<'a>>) -> Self {
        Self { keep: keep.into(), axis: 0, size: None }
    }

    /// The axis of `x` that `keep` goes along. A negative number counts from the end.
    pub fn axis(self, axis: isize) -> Self {
        Self { axis, ..self }
    }

    counted_forms!();

    fn name(&self) -> &'static str {
        "compress"
    }

    fn keep(&self, call: &mut Call<'_>, x: &Region, counted: bool) -> Result<()> {
        let (keep, axis) = (&self.keep.0, x.layout.axis(self.axis)?);
        call.input("keep", keep)?;
        call.reaches("x", x)?;
        let (dtype, extent) = (keep.dtype(), x.shape()[axis]);
        ensure!(dtype == DType::Bool, DType, "keep is {dtype}, expected bool; cast it to bool first");
        ensure!(
            keep.shape() == [extent],
            Argument,
            "keep has shape {:?}, expected [{extent}] to match axis {axis} of x {:?}",
            keep.shape(),
            x.shape()
        );
        let compaction = Compaction::new(call, keep, axis, self.size)?;
        let mut shape: crate::layout::Shape = x.shape().iter().copied().collect();
        shape[axis] = compaction.size;
        compaction.run(call, x.dtype(), &shape, counted, |device, out, count| {
            match x.layout.len() == extent {
                true => compaction.launch(device, Some(out.line_along(axis)), Some(x), count),
                false => compaction.gather(device, x, out, count),
            }
        })
    }
}

/// NumPy's `flatnonzero`: the row-major index of each element that is not 0, rising. NaN is not 0.
///
/// Without a [`size`](Self::size), every call form first counts them and waits for that, `result_of` too.
///
/// ```
/// # use rooflight::{Device, Flatnonzero, Tensor};
/// # let device = Device::best();
/// let x = Tensor::from_slice(&device, &[0, 7, 0, -2], &[2, 2])?;
/// assert_eq!(Flatnonzero::new().run(&device, &x)?.to_vec::<i64>()?, [1, 3]);
/// # Ok::<(), rooflight::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct Flatnonzero {
    size: Option<usize>,
    dtype: Option<DType>,
}

impl Flatnonzero {
    /// Of any dtype and shape.
    pub const fn new() -> Self {
        Self { size: None, dtype: None }
    }

    /// The result's dtype: i64, or u32.
    pub fn dtype(self, dtype: DType) -> Self {
        Self { dtype: Some(dtype), ..self }
    }

    counted_forms!();

    fn name(&self) -> &'static str {
        "flatnonzero"
    }

    fn keep(&self, call: &mut Call<'_>, x: &Region, counted: bool) -> Result<()> {
        call.input("x", x)?;
        let dtype = index_dtype(call.requested(self.dtype), x.layout.len())?;
        let compaction = Compaction::new(call, x, 0, self.size)?;
        compaction.run(call, dtype, &[compaction.size], counted, |device, out, count| {
            compaction.launch(device, Some(out.line_along(0)), None, count)
        })
    }
}

/// The elements of `tested` that are not zero, of which a result takes `size` along its `axis`.
#[derive(Clone, Copy)]
struct Compaction<'a> {
    tested: &'a Region,
    axis: usize,
    size: usize,
}

impl<'a> Compaction<'a> {
    /// With no size, it waits for their count.
    fn new(call: &Call<'_>, tested: &'a Region, axis: usize, size: Option<usize>) -> Result<Self> {
        let mut compaction = Self { tested, axis, size: size.unwrap_or(0) };
        if size.is_none() && !tested.layout.is_empty() {
            let count = temporary(call.device, DType::I64, &[])?;
            compaction.launch(call.device, None, None, Some(count.region()))?;
            compaction.size = count.to_vec::<i64>()?[0] as usize;
        }
        Ok(compaction)
    }

    /// Asks for the outputs. `write` gets the count's, and as much of the result's as could be kept, which is not empty.
    fn run(
        self,
        call: &mut Call<'_>,
        dtype: DType,
        shape: &[usize],
        counted: bool,
        write: impl FnOnce(&Device, &Region, Option<&Region>) -> Result<()>,
    ) -> Result<()> {
        let out = call.output(dtype, shape)?;
        let count = if counted { call.named_output("count", DType::I64, &[])? } else { None };
        let (device, most) = (call.device, self.tested.layout.len());
        let (front, back) = out.map_or(Ok((None, None)), |out| split(out, self.axis, self.size.min(most)))?;
        match (front, count) {
            (Some(front), _) => write(device, &front, count)?,
            (None, Some(count)) if most == 0 => zero(device, count)?,
            (None, Some(_)) => self.launch(device, None, None, count)?,
            (None, None) => {}
        }
        back.map_or(Ok(()), |back| zero(device, &back))
    }

    /// `out` takes the `values` along their one long axis, or else positions.
    fn launch(
        self,
        device: &Device,
        out: Option<OutputLine>,
        values: Option<&Region>,
        count: Option<&Region>,
    ) -> Result<()> {
        let (dtype, shape) = (self.tested.dtype(), self.tested.shape());
        let mut plan = CompactPlan {
            out: out.map(|out| OutputLine { origin: unsigned(out.origin), ..out }),
            count: count.map(|count| count.origin),
            tested: unsigned(self.tested.origin),
            magnitude: u64::MAX >> (64 - 8 * dtype.size() + usize::from(dtype.is_float())),
            values: values.map(|values| unsigned(values.origin)),
            lines: Lines::default(),
        };
        let (positions, steps) =
            (Layout::contiguous(shape)?, [values.map_or(0, |x| x.layout.strides()[self.axis]); MAX_RANK]);
        let strides = [positions.strides(), self.tested.layout.strides(), &steps];
        plan.lines.lay(shape, Strides::all(&strides), None, |_| true);
        // SAFETY: see `Call`. A temporary is the op's own.
        unsafe { device.backend().compact(&plan) }
    }

    /// Whole slices of `x` are taken by their positions. The count comes last, so that an error writes nothing.
    fn gather(self, device: &Device, x: &Region, out: &Region, count: Option<&Region>) -> Result<()> {
        let (axis, size) = (self.axis, out.shape()[self.axis]);
        let index = if x.shape()[axis] <= 1 << 30 { DType::I32 } else { DType::I64 };
        let (positions, found) = (temporary(device, index, &[size])?, temporary(device, DType::I64, &[])?);
        self.launch(device, Some(positions.region().line_along(0)), None, Some(found.region()))?;
        let take = |out, end| take_slices(device, x, axis, positions.region().origin, end, out);
        if device.is_cpu() {
            // The count is at hand, and a plain take copies whole rows.
            let (kept, padding) = split(out, axis, size.min(found.as_slice::<i64>()?[0] as usize))?;
            kept.map_or(Ok(()), |kept| take(kept, None))?;
            padding.map_or(Ok(()), |padding| zero(device, &padding))?;
        } else {
            take(*out, Some(found.region().origin))?;
        }
        let Some(count) = count else { return Ok(()) };
        let mut copy = Expression::default();
        copy.load("count", found.region())?;
        copy.store(device.backend(), count)
    }
}

/// Fills `out` with the slices of `x` at `positions`, which are in range, and from the count at `end` on with zeros.
fn take_slices(
    device: &Device,
    x: &Region,
    axis: usize,
    positions: Origin,
    end: Option<Origin>,
    out: Region,
) -> Result<()> {
    let (mut program, bits) = (Program::default(), x.dtype().unsigned());
    let table = program.push_table(unsigned(x.origin), x.shape()[axis], x.layout.strides()[axis]);
    let position = program.push_input(positions);
    let slice = program.push(Step::Take(table, position), bits);
    if let Some(end) = end {
        let (place, end) = (program.push_count(positions.dtype), program.push_input(end));
        let end = program.push_converted(end, positions.dtype);
        let is_kept = program.push(Step::Compare(CompareOp::Less, place, end), DType::Bool);
        let padding = program.push_constant(0, bits);
        program.push_select(is_kept, slice, padding);
    }
    let (mut across, mut along) = ([0; MAX_RANK], [0; MAX_RANK]);
    across[..x.layout.rank()].copy_from_slice(x.layout.strides());
    (across[axis], along[axis]) = (0, 1);
    let strides = [out.layout.strides(), &across, &along, &along, &[0; MAX_RANK]];
    let mut plan = MapPlan { out: unsigned(out.origin), program: &program, lines: Lines::default() };
    plan.lines.lay_elementwise(
        out.shape(),
        Strides { operands: 1 + program.inputs.len(), ..Strides::all(&strides) },
    );
    // SAFETY: see `Call`.
    unsafe { device.backend().map(&plan) }
}

/// Its parts before and from index `at` of an axis, where they are not empty.
fn split(out: &Region, axis: usize, at: usize) -> Result<(Option<Region>, Option<Region>)> {
    let parts: [ViewMut<'_>; 2] = ViewMut::of(*out).split_at(axis as isize, at)?.into();
    Ok(parts.map(|part| Some(part.0).filter(|part| !part.layout.is_empty())).into())
}

fn zero(device: &Device, out: &Region) -> Result<()> {
    Expression::fill(device.backend(), 0.into(), &Region { origin: unsigned(out.origin), ..*out })
}

fn temporary(device: &Device, dtype: DType, shape: &[usize]) -> Result<Tensor> {
    // SAFETY: a compaction fills it, or fails and it is dropped.
    unsafe { Tensor::uninit(device, dtype, shape) }
}

/// Elements of one size share their kernels, and a device needs no f64 to move one.
fn unsigned(origin: Origin) -> Origin {
    Origin { dtype: origin.dtype.unsigned(), ..origin }
}
