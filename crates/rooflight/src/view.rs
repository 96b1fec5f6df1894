//! Borrowed tensors: typed, strided windows on memory that someone else owns.

use std::fmt;
use std::marker::PhantomData;

use crate::backend::Place;
use crate::error::{Error, Result, ensure, error};
use crate::layout::Part;
use crate::plan::{Origin, OutputLine};
use crate::{DType, Device, Element, Layout};

/// What a view is without its borrow.
#[derive(Clone, Copy)]
pub(crate) struct Region {
    pub place: Place,
    pub origin: Origin,
    pub layout: Layout,
}

// SAFETY: a region is an address and its description. The views and tensors that hold one give it the sharing
// rules of `&[u8]`, `&mut [u8]` and `Box<[u8]>`.
unsafe impl Send for Region {}
// SAFETY: as for `Send`.
unsafe impl Sync for Region {}

impl Region {
    #[inline(always)]
    fn new(place: Place, first: *mut u8, dtype: DType, layout: Layout) -> Result<Self> {
        if (first.is_null() || first.addr() & (dtype.size() - 1) != 0) && !layout.is_empty() {
            return Err(misplaced(first, dtype, layout.shape().to_vec()));
        }
        Ok(Self { place, origin: Origin { address: first, dtype }, layout })
    }

    /// `layout` within the `len` elements from `lowest` on.
    pub fn within(place: Place, lowest: *mut u8, len: usize, dtype: DType, layout: Layout) -> Result<Self> {
        let (below, span) = layout.footprint();
        ensure!(span <= len, Argument, "{layout:?} spans {span} elements, but the memory holds {len}");
        Self::new(place, lowest.wrapping_add(below * dtype.size()), dtype, layout)
    }

    #[inline]
    fn of_slice<T: Element>(data: *mut [T]) -> Self {
        let layout = Layout::contiguous(&[data.len()]).expect("no memory holds more than a layout can");
        Self { place: Place::Host, origin: Origin { address: data.cast(), dtype: T::DTYPE }, layout }
    }

    pub fn dtype(&self) -> DType {
        self.origin.dtype
    }

    pub fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    /// From its first element along one axis, which is not empty.
    pub fn line_along(&self, axis: usize) -> OutputLine {
        let length = self.shape()[axis];
        OutputLine {
            origin: self.origin,
            length,
            step: if length == 1 { 1 } else { self.layout.strides()[axis] },
        }
    }

    fn part(self, (layout, offset): Part) -> Self {
        Self { origin: self.origin.offset(offset), layout, ..self }
    }
}

#[cold]
fn misplaced(first: *mut u8, dtype: DType, shape: Vec<usize>) -> Error {
    match first.is_null() {
        true => error!(Argument, "a view of {dtype} {shape:?} has a null address"),
        false => error!(Argument, "{dtype} data at {first:p} is not aligned to {} bytes", dtype.size()),
    }
}

impl fmt::Debug for Region {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {:?} on {}", self.dtype(), self.layout, self.place)
    }
}

/// A shared borrow of a tensor, or of any strided part of the caller's memory.
#[derive(Clone, Copy, Debug)]
pub struct View<'a>(pub(crate) Region, PhantomData<&'a [u8]>);

/// An exclusive borrow, which ops can write to. No two of its elements share an address.
#[derive(Debug)]
pub struct ViewMut<'a>(pub(crate) Region, PhantomData<&'a mut [u8]>);

impl<'a> View<'a> {
    #[inline]
    pub(crate) fn of(region: Region) -> Self {
        Self(region, PhantomData)
    }

    /// Views host memory. The element with the lowest address is `data[0]`, whatever the strides' signs.
    pub fn from_slice<T: Element>(data: &'a [T], layout: Layout) -> Result<Self> {
        Region::within(Place::Host, data.as_ptr().cast_mut().cast(), data.len(), T::DTYPE, layout)
            .map(Self::of)
    }

    /// As [`from_slice`](Self::from_slice), for a dtype known at run time. `bytes` must be aligned to its size.
    /// Any non-zero byte is a true bool.
    pub fn from_bytes(bytes: &'a [u8], dtype: DType, layout: Layout) -> Result<Self> {
        let len = bytes.len() / dtype.size();
        Region::within(Place::Host, bytes.as_ptr().cast_mut(), len, dtype, layout).map(Self::of)
    }

    /// Views foreign memory of `device`, where `first` is the address of the element whose indices are all 0. On wgpu
    /// and Metal, which have no addresses, it must come from [`as_ptr`](Self::as_ptr).
    ///
    /// # Safety
    /// - Every element of `layout` is initialised and lies in one allocation of that device.
    /// - The allocation lives for `'a`, and until the device has finished the ops that use the view.
    /// - Nothing writes to the elements meanwhile, save as [`ViewMut::from_ptr`] allows.
    #[inline(always)]
    pub unsafe fn from_ptr(device: &Device, first: *const u8, dtype: DType, layout: Layout) -> Result<Self> {
        Region::new(device.place(), first.cast_mut(), dtype, layout).map(Self::of)
    }

    /// Repeats the view to fill `shape`, by NumPy's rules.
    pub fn broadcast_to(self, shape: &[usize]) -> Result<Self> {
        Ok(Self::of(self.0.part(self.0.layout.broadcast_to(shape)?)))
    }
}

impl<'a> ViewMut<'a> {
    /// For a region that is known not to overlap itself.
    #[inline]
    pub(crate) fn of(region: Region) -> Self {
        Self(region, PhantomData)
    }

    #[inline(always)]
    pub(crate) fn checked(region: Region) -> Result<Self> {
        ensure!(
            region.layout.is_nested(),
            Argument,
            "a writable view must not overlap itself, and {:?} may: each stride must pass what the smaller ones span",
            region.layout
        );
        Ok(Self::of(region))
    }

    /// Views host memory. The element with the lowest address is `data[0]`, whatever the strides' signs.
    pub fn from_slice<T: Element>(data: &'a mut [T], layout: Layout) -> Result<Self> {
        Self::checked(Region::within(Place::Host, data.as_mut_ptr().cast(), data.len(), T::DTYPE, layout)?)
    }

    /// As [`from_slice`](Self::from_slice), for a dtype known at run time. `bytes` must be aligned to its size.
    pub fn from_bytes(bytes: &'a mut [u8], dtype: DType, layout: Layout) -> Result<Self> {
        let len = bytes.len() / dtype.size();
        Self::checked(Region::within(Place::Host, bytes.as_mut_ptr(), len, dtype, layout)?)
    }

    /// Views foreign memory of `device`, where `first` is the address of the element whose indices are all 0.
    ///
    /// # Safety
    /// - Every element of `layout` lies in one allocation of that device, and is initialised before it is read.
    /// - The allocation lives for `'a`, and until the device has finished the ops that use the view.
    /// - Nothing else reads or writes the elements meanwhile, except that these inputs of the call that writes the
    ///   view may have the very same address, layout and element size:
    ///   - any input of an elementwise op;
    ///   - the `x` of a scan, a softmax, a norm or a rope, and a norm's `residual`;
    ///   - the `q` or the `k` whose result this is.
    #[inline(always)]
    pub unsafe fn from_ptr(device: &Device, first: *mut u8, dtype: DType, layout: Layout) -> Result<Self> {
        Self::checked(Region::new(device.place(), first, dtype, layout)?)
    }

    /// As [`as_ptr`](Self::as_ptr), for your own kernel to write through.
    pub fn as_mut_ptr(&mut self) -> *mut u8 {
        self.0.origin.address
    }

    /// Borrows it for reading.
    pub fn view(&self) -> View<'_> {
        View::of(self.0)
    }

    /// Borrows it again, for a shorter time.
    pub fn view_mut(&mut self) -> ViewMut<'_> {
        ViewMut::of(self.0)
    }

    /// Cuts it before index `at` of `axis`. The parts share no element even where they interleave in memory, as
    /// Q and K do in fused QKV rows, so one call can read one and write the other.
    pub fn split_at(self, axis: isize, at: usize) -> Result<(Self, Self)> {
        let layout = self.0.layout;
        let front = layout.narrow(axis, 0, at)?;
        let back = layout.narrow(axis, at, layout.shape()[layout.axis(axis)?] - at)?;
        Ok((Self::of(self.0.part(front)), Self::of(self.0.part(back))))
    }
}

macro_rules! shared_methods {
    ($($view:ident),*) => {$(
        impl $view<'_> {
            /// The type of its elements.
            pub fn dtype(&self) -> DType {
                self.0.dtype()
            }

            /// The extent of each axis.
            pub fn shape(&self) -> &[usize] {
                self.0.shape()
            }

            /// Its shape and strides.
            pub fn layout(&self) -> &Layout {
                &self.0.layout
            }

            /// The address, on its device, of the element whose indices are all 0. On wgpu and Metal it is only a handle.
            pub fn as_ptr(&self) -> *const u8 {
                self.0.origin.address
            }

            /// Keeps `len` indices of `axis`, from `start` on.
            pub fn narrow(self, axis: isize, start: usize, len: usize) -> Result<Self> {
                Ok(Self::of(self.0.part(self.0.layout.narrow(axis, start, len)?)))
            }

            /// The front and the back half of the last axis, such as a fused projection's gate and up.
            pub fn halves(self) -> Result<(Self, Self)> {
                let (layout, shape) = (self.0.layout, self.0.shape());
                let extent = shape.last().filter(|extent| extent.is_multiple_of(2));
                let half = extent.ok_or_else(|| error!(Argument, "shape {shape:?} has no even last axis to halve"))? / 2;
                let part = |start| layout.narrow(-1, start, half).map(|part| Self::of(self.0.part(part)));
                Ok((part(0)?, part(half)?))
            }

            /// Keeps every `step`th index of `axis`. A negative step starts from the end, so -1 reverses it.
            pub fn step_by(self, axis: isize, step: isize) -> Result<Self> {
                Ok(Self::of(self.0.part(self.0.layout.step_by(axis, step)?)))
            }

            /// Reorders the axes: axis `i` of the result is axis `axes[i]` of this view.
            pub fn permute(self, axes: &[isize]) -> Result<Self> {
                Ok(Self::of(self.0.part(self.0.layout.permute(axes)?)))
            }

            /// Swaps two axes.
            pub fn transpose(self, a: isize, b: isize) -> Result<Self> {
                Ok(Self::of(self.0.part(self.0.layout.transpose(a, b)?)))
            }

            /// The same elements in row-major order under another shape. Fails where that would need a copy.
            pub fn reshape(self, shape: &[usize]) -> Result<Self> {
                Ok(Self::of(self.0.part(self.0.layout.reshape(shape)?)))
            }
        }
    )*};
}

shared_methods!(View, ViewMut);

impl<'a> From<&View<'a>> for View<'a> {
    #[inline]
    fn from(view: &View<'a>) -> Self {
        *view
    }
}

impl<'a> From<ViewMut<'a>> for View<'a> {
    #[inline]
    fn from(view: ViewMut<'a>) -> Self {
        View::of(view.0)
    }
}

impl<'a> From<&'a ViewMut<'_>> for View<'a> {
    #[inline]
    fn from(view: &'a ViewMut<'_>) -> Self {
        view.view()
    }
}

impl<'a> From<&'a mut ViewMut<'_>> for ViewMut<'a> {
    #[inline]
    fn from(view: &'a mut ViewMut<'_>) -> Self {
        view.view_mut()
    }
}

/// Host memory as one axis.
///
/// ```
/// # use rooflight::{Binary, Device, Reduce, View};
/// let (device, mut data) = (Device::cpu(), vec![1, 2, 3, 4]);
/// Binary::multiply().run_in_place(&device, &mut data, &[1, 1, 10, 10])?;
/// let sums = Reduce::sum().axis(1).run(&device, View::from(&data).reshape(&[2, 2])?)?;
/// assert_eq!(sums.as_slice::<i64>()?, [3, 70]);
/// # Ok::<(), rooflight::Error>(())
/// ```
impl<'a, T: Element> From<&'a [T]> for View<'a> {
    #[inline]
    fn from(data: &'a [T]) -> Self {
        Self::of(Region::of_slice(std::ptr::from_ref(data).cast_mut()))
    }
}

/// Host memory as one axis.
impl<'a, T: Element> From<&'a mut [T]> for ViewMut<'a> {
    #[inline]
    fn from(data: &'a mut [T]) -> Self {
        Self::of(Region::of_slice(data))
    }
}

macro_rules! views_from_owners {
    ($($owner:ty $(where const $length:ident)?),*) => {$(
        impl<'a, T: Element $(, const $length: usize)?> From<&'a $owner> for View<'a> {
            #[inline]
            fn from(data: &'a $owner) -> Self {
                data.as_slice().into()
            }
        }

        impl<'a, T: Element $(, const $length: usize)?> From<&'a mut $owner> for ViewMut<'a> {
            #[inline]
            fn from(data: &'a mut $owner) -> Self {
                data.as_mut_slice().into()
            }
        }
    )*};
}

views_from_owners!(Vec<T>, [T; N] where const N);
