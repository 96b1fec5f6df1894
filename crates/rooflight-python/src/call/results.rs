//! Where a call's results go: into the caller's `out`, or into new arrays of the kind that came in.

use arrayvec::ArrayVec;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use rooflight::{Cast, DType, Device, Layout, ViewMut};

use super::{Call, Kind, Object};
use crate::array::Array;
use crate::devices::{DEFAULT_STREAM, Home};
use crate::errors::{OrRaise, raise};
use crate::tensor::Tensor;
use crate::torch::Torch;
use crate::{ndarray, threads};

/// One of the caller's outputs, and how the inputs so far lie on it.
pub struct Output<'a, 'py> {
    object: &'a Object<'py>,
    array: Array,
    /// A bit for each input that is the same memory, element for element, and must not be overwritten.
    aliased: u32,
    /// An input shares memory with it in some other way.
    overlapped: bool,
}

impl Output<'_, '_> {
    pub fn note_input(&mut self, number: u32, input: &Array) {
        if input.may_overlap(&self.array) {
            if input.coincides(&self.array) { self.aliased |= 1 << number } else { self.overlapped = true }
        }
    }

    /// Whether its result must go through a temporary.
    fn is_staged(&self) -> bool {
        self.aliased != 0 || self.overlapped
    }

    fn hand_back(&self) -> PyResult<()> {
        Torch::owning(self.object)?.map_or(Ok(()), |torch| torch.mark_written(self.object))
    }
}

/// The `out` of an op with two results.
pub fn two_outputs<'py>(out: Option<&Object<'py>>) -> PyResult<ArrayVec<Object<'py>, 2>> {
    let Some(out) = out else { return Ok(ArrayVec::new()) };
    match out.cast::<PyTuple>() {
        Ok(both) if both.len() == 2 => Ok(both.iter().collect()),
        _ => raise!(PyTypeError, "out must be a tuple of two arrays, one for each result"),
    }
}

impl<'a, 'py> Call<'a, 'py> {
    /// The memory of the caller's `out`.
    pub fn out(&self) -> Option<&Array> {
        self.outs.first().map(|out| &out.array)
    }

    pub(super) fn write_to(&mut self, object: &'a Object<'py>) -> PyResult<()> {
        let array = self.borrow("out", object, None)?;
        if !self.copies.is_empty() {
            raise!(
                PyTypeError,
                "out must be an aligned array in native byte order, got {}",
                object.get_type().name()?
            );
        }
        if !array.writable {
            raise!(PyValueError, "out is read-only");
        }
        if self.out().is_some_and(|first| first.may_overlap(&array)) {
            raise!(
                PyValueError,
                "the two arrays of out may overlap, but each result needs memory of its own"
            );
        }
        self.outs.push(Output { object, array, aliased: 0, overlapped: false });
        Ok(())
    }

    /// Lets the inputs so far be overwritten by any result.
    pub fn allow_in_place(&mut self) {
        self.outs.iter_mut().for_each(|out| out.aliased = 0);
    }

    /// Lets the first input be overwritten by the first result, and the second by the second.
    pub fn allow_each_in_place(&mut self) {
        self.outs.iter_mut().enumerate().for_each(|(number, out)| out.aliased &= !(1 << number));
    }

    /// Runs `work` into `out`, or else into a new array of the dtype and layout that `result_of` gives.
    #[inline(always)]
    pub fn finish(
        &self,
        result_of: impl FnOnce(&Device) -> rooflight::Result<(DType, Layout)>,
        work: impl FnOnce(&Device, ViewMut<'_>) -> rooflight::Result<()> + Send,
    ) -> PyResult<Object<'py>> {
        if let [out] = &self.outs[..] {
            let (view, staged) = (self.target(&out.array)?, out.is_staged());
            self.run(view.layout().len(), |device| write(device, view, staged, |view| work(device, view)))?;
            return out.hand_back().map(|()| out.object.clone());
        }
        let (dtype, layout) = result_of(&self.device).or_raise()?;
        let (result, view) = self.empty(dtype, layout)?;
        self.run(layout.len(), |device| work(device, view))?;
        self.deliver(result)
    }

    /// As [`finish`](Self::finish), for an op with two results.
    pub fn finish_two(
        &self,
        results_of: impl FnOnce(&Device) -> rooflight::Result<((DType, Layout), (DType, Layout))>,
        work: impl FnOnce(&Device, ViewMut<'_>, ViewMut<'_>) -> rooflight::Result<()> + Send,
    ) -> PyResult<(Object<'py>, Object<'py>)> {
        if let [first, second] = &self.outs[..] {
            let (a, b) = (self.target(&first.array)?, self.target(&second.array)?);
            let staged = [first, second].map(Output::is_staged);
            self.run(a.layout().len(), |device| {
                write(device, a, staged[0], |a| write(device, b, staged[1], |b| work(device, a, b)))
            })?;
            first.hand_back().and(second.hand_back())?;
            return Ok((first.object.clone(), second.object.clone()));
        }
        let (first, second) = results_of(&self.device).or_raise()?;
        let ((first, a), (second, b)) = (self.empty(first.0, first.1)?, self.empty(second.0, second.1)?);
        self.run(a.layout().len(), |device| work(device, a, b))?;
        Ok((self.deliver(first)?, self.deliver(second)?))
    }

    pub fn fill_tensor(
        &self,
        dtype: DType,
        shape: &[usize],
        work: impl FnOnce(&Device, ViewMut<'_>) -> rooflight::Result<()> + Send,
    ) -> PyResult<Tensor> {
        let tensor = self.empty_tensor(dtype, shape)?;
        let view = self.target(&tensor.array())?;
        self.run(view.layout().len(), |device| work(device, view))?;
        self.settle(&self.device).map(|()| tensor)
    }

    /// A new array and its memory. It must be filled and then [delivered](Self::deliver), or dropped.
    #[inline(always)]
    fn empty(&self, dtype: DType, layout: Layout) -> PyResult<(Object<'py>, ViewMut<'static>)> {
        let (py, home) = (self.py, self.home);
        let (result, address) = match self.leader {
            Some((Kind::Torch(torch), _)) => torch.empty(py, home, dtype, &layout)?,
            _ if !self.gives_tensors() => ndarray::empty(py, dtype, layout.shape())?,
            _ => {
                let tensor = self.empty_tensor(dtype, layout.shape())?;
                let address = tensor.array().address;
                (Bound::new(py, tensor)?.into_any(), address)
            }
        };
        Ok((result, self.target(&Array { home, address, dtype, layout, writable: true })?))
    }

    fn gives_tensors(&self) -> bool {
        self.leader.map_or(self.home != Home::Cpu, |(kind, _)| matches!(kind, Kind::Tensor | Kind::Foreign))
    }

    fn empty_tensor(&self, dtype: DType, shape: &[usize]) -> PyResult<Tensor> {
        let owner = self.home.device(self.py, DEFAULT_STREAM)?;
        // SAFETY: an op fills it, or fails and it is dropped.
        let tensor = unsafe { rooflight::Tensor::uninit(&owner, dtype, shape) }.or_raise()?;
        self.settle(&owner).map(|()| Tensor::new(self.home, tensor))
    }

    /// A tensor lives on the default stream, which another is not in order with.
    fn settle(&self, device: &Device) -> PyResult<()> {
        if self.stream == DEFAULT_STREAM { Ok(()) } else { device.synchronize().or_raise() }
    }

    /// Turns a tensor into the kind of array that its DLPack producer makes.
    #[inline(always)]
    fn deliver(&self, result: Object<'py>) -> PyResult<Object<'py>> {
        if self.gives_tensors() {
            self.settle(&self.device)?;
        }
        let Some((Kind::Foreign, like)) = self.leader else { return Ok(result) };
        self.py.import("rooflight._convert")?.call_method1("to_kind_of", (result, like))
    }

    #[inline(always)]
    fn target(&self, out: &Array) -> PyResult<ViewMut<'static>> {
        let holder =
            if out.home == self.home { &self.device } else { &out.home.device(self.py, DEFAULT_STREAM)? };
        let address = std::ptr::with_exposed_provenance_mut(out.address);
        // SAFETY: as in `view`. An input overlaps it only element for element, or is done with before it is written.
        unsafe { ViewMut::from_ptr(holder, address, out.dtype, out.layout) }.or_raise()
    }

    #[inline(always)]
    pub fn run<T: Send>(
        &self,
        written: usize,
        work: impl FnOnce(&Device) -> rooflight::Result<T> + Send,
    ) -> PyResult<T> {
        // DLPack has no way to hand memory back in stream order, and its owner may reuse it at once.
        let (device, wait) = (&self.device, !self.leases.is_empty());
        let run = || {
            work(device).and_then(|done| if wait { device.synchronize().map(|()| done) } else { Ok(done) })
        };
        threads::run(self.py, device, self.largest.max(written), run)?.or_raise()
    }
}

/// Has `work` fill `out`, or if it is `staged`, a temporary that is then copied there.
fn write(
    device: &Device,
    out: ViewMut<'_>,
    staged: bool,
    work: impl FnOnce(ViewMut<'_>) -> rooflight::Result<()>,
) -> rooflight::Result<()> {
    if !staged {
        return work(out);
    }
    // SAFETY: `work` fills it, or fails and it is dropped.
    let mut apart = unsafe { rooflight::Tensor::uninit(device, out.dtype(), out.shape())? };
    work(apart.view_mut())?;
    Cast::to(out.dtype()).run_into(device, &apart, out)
}
