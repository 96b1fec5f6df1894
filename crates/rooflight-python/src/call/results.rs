//! Where a call's results go: into the caller's `out`, or into new arrays of the kind that came in.

use arrayvec::ArrayVec;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use rooflight::{Cast, DType, Device, Layout, ViewMut};

use super::{Invocation, Kind, Object};
use crate::array::Array;
use crate::devices::{DEFAULT_STREAM, Home};
use crate::errors::{OrRaise, raise};
use crate::tensor::Tensor;
use crate::torch::Torch;
use crate::{ndarray, threads};

pub const MAX_RESULTS: usize = 8;

/// Something for each of a call's results.
pub type Each<T> = ArrayVec<T, MAX_RESULTS>;

/// One of the caller's outputs, and how the inputs so far lie on it.
pub struct GivenOutput<'a, 'py> {
    object: &'a Object<'py>,
    array: Array,
    /// Whether its result must go through a temporary.
    is_staged: bool,
}

impl GivenOutput<'_, '_> {
    /// `in_place` says whether the op may write this over that input, element for element.
    pub fn note_input(&mut self, input: &Array, in_place: bool) {
        self.is_staged |= input.may_overlap(&self.array) && !(in_place && input.coincides(&self.array));
    }
}

/// Reads the `out` of a call with `count` results. It is empty for no `out`, and has None for a result to allocate.
#[inline(always)]
pub fn outputs<'py>(out: Option<&Object<'py>>, count: usize) -> PyResult<Each<Option<Object<'py>>>> {
    let Some(out) = out else { return Ok(Each::new()) };
    if count > MAX_RESULTS {
        raise!(PyValueError, "there are {count} results, which is past the limit of {MAX_RESULTS}");
    }
    match out.cast::<PyTuple>() {
        Ok(all) if all.len() == count => Ok(all.iter().map(|own| (!own.is_none()).then_some(own)).collect()),
        _ if count == 1 => Ok(Each::from_iter([Some(out.clone())])),
        _ => raise!(PyTypeError, "out must be a tuple of {count}, with an array or None for each result"),
    }
}

impl<'a, 'py> Invocation<'a, 'py> {
    /// The memory of the caller's output for this result.
    pub fn out_at(&self, number: usize) -> Option<&Array> {
        self.outs.get(number)?.as_ref().map(|out| &out.array)
    }

    pub(super) fn output(&mut self, object: &'a Object<'py>) -> PyResult<GivenOutput<'a, 'py>> {
        let array = self.array("out", object)?;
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
        if self.outs.iter().flatten().any(|earlier| earlier.array.may_overlap(&array)) {
            raise!(PyValueError, "two arrays of out may overlap, but each result needs memory of its own");
        }
        Ok(GivenOutput { object, array, is_staged: false })
    }

    /// Runs `work` into the caller's outputs, and for the other results into new arrays as `describe` reports them.
    #[inline(always)]
    pub fn finish(
        &self,
        describe: impl FnOnce(&Device, &mut dyn FnMut(DType, &Layout)) -> rooflight::Result<()>,
        work: impl FnOnce(&Device, &mut Each<ViewMut<'_>>) -> rooflight::Result<()> + Send,
    ) -> PyResult<Each<Object<'py>>> {
        let (mut results, mut views) = (Each::new(), Each::new());
        let given = |number: usize| self.outs.get(number).and_then(Option::as_ref);
        let mut add = |dtype, layout: &Layout| {
            let (result, home, address, dtype, layout) = match given(results.len()) {
                Some(GivenOutput { object, array, .. }) => {
                    ((*object).clone(), array.home, array.address, array.dtype, &array.layout)
                }
                None => self
                    .empty(dtype, layout)
                    .map(|(new, address)| (new, self.home, address, dtype, layout))?,
            };
            results.push(result);
            views.push(self.target(home, address, dtype, layout)?);
            PyResult::Ok(())
        };
        if self.outs.is_empty() || self.outs.iter().any(Option::is_none) {
            let mut added = Ok(());
            let mut report = |dtype, layout: &Layout| {
                if added.is_ok() {
                    added = add(dtype, layout);
                }
            };
            describe(&self.device, &mut report).or_raise()?;
            added?;
        } else {
            self.outs.iter().flatten().try_for_each(|out| add(out.array.dtype, &out.array.layout))?;
        }
        let written = views.iter().map(|view| view.layout().len()).max().unwrap_or(0);
        if self.outs.iter().flatten().any(|out| out.is_staged) {
            let staged: Vec<_> =
                self.outs.iter().map(|out| out.as_ref().is_some_and(|out| out.is_staged)).collect();
            self.run(written, |device| write_staged(device, &mut views, &staged, work))?;
        } else {
            self.run(written, |device| work(device, &mut views))?;
        }
        for (number, result) in results.iter_mut().enumerate() {
            match given(number) {
                Some(_) => Torch::owning(result)?.map_or(Ok(()), |torch| torch.mark_written(result))?,
                None => self.deliver(result)?,
            }
        }
        Ok(results)
    }

    pub fn fill_tensor(
        &self,
        dtype: DType,
        shape: &[usize],
        work: impl FnOnce(&Device, ViewMut<'_>) -> rooflight::Result<()> + Send,
    ) -> PyResult<Tensor> {
        let tensor = self.empty_tensor(dtype, shape)?;
        let Array { home, address, layout, .. } = tensor.array();
        let view = self.target(home, address, dtype, &layout)?;
        self.run(view.layout().len(), |device| work(device, view))?;
        self.settle(&self.device).map(|()| tensor)
    }

    /// A new array and its address. A tensor's `layout` is row-major. It must be filled and then [delivered](Self::deliver), or dropped.
    #[inline(always)]
    fn empty(&self, dtype: DType, layout: &Layout) -> PyResult<(Object<'py>, usize)> {
        match self.leader {
            Some((Kind::Torch(torch), _)) => torch.empty(self.py, self.home, dtype, layout),
            _ if !self.gives_tensors() => ndarray::empty(self.py, dtype, layout),
            _ => {
                let tensor = self.empty_tensor(dtype, layout.shape())?;
                let address = tensor.array().address;
                Ok((Bound::new(self.py, tensor)?.into_any(), address))
            }
        }
    }

    pub fn gives_tensors(&self) -> bool {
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
    fn deliver(&self, result: &mut Object<'py>) -> PyResult<()> {
        if self.gives_tensors() {
            self.settle(&self.device)?;
        }
        if let Some((Kind::Foreign, like)) = self.leader {
            *result = self.py.import("rooflight._convert")?.call_method1("to_kind_of", (&*result, like))?;
        }
        Ok(())
    }

    #[inline(always)]
    fn target(
        &self,
        home: Home,
        address: usize,
        dtype: DType,
        layout: &Layout,
    ) -> PyResult<ViewMut<'static>> {
        let holder = if home == self.home { &self.device } else { &home.device(self.py, DEFAULT_STREAM)? };
        let address = std::ptr::with_exposed_provenance_mut(address);
        // SAFETY: as in `view`. An input overlaps it only element for element, or is done with before it is written.
        unsafe { ViewMut::from_ptr(holder, address, dtype, *layout) }.or_raise()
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

/// Has `work` fill `outs`, but for those that are `staged`, in whose place it fills temporaries that are then copied.
fn write_staged(
    device: &Device,
    outs: &mut Each<ViewMut<'_>>,
    staged: &[bool],
    work: impl FnOnce(&Device, &mut Each<ViewMut<'_>>) -> rooflight::Result<()>,
) -> rooflight::Result<()> {
    let mut temporaries = Vec::new();
    for (out, staged) in outs.iter().zip(staged) {
        // SAFETY: `work` fills it, or fails and it is dropped.
        let apart = staged.then(|| unsafe { rooflight::Tensor::uninit(device, out.dtype(), out.shape()) });
        temporaries.push(apart.transpose()?);
    }
    let targets = outs.iter_mut().zip(&mut temporaries);
    let targets = targets.map(|(out, apart)| apart.as_mut().map_or(out.view_mut(), |apart| apart.view_mut()));
    work(device, &mut targets.collect())?;
    for (out, apart) in outs.drain(..).zip(temporaries) {
        apart.map_or(Ok(()), |apart| Cast::to(out.dtype()).run_into(device, &apart, out))?;
    }
    Ok(())
}
