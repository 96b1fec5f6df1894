//! Owned tensors.

use std::fmt;

use crate::error::{Result, ensure, error};
use crate::plan::Origin;
use crate::view::Region;
use crate::{DType, Device, Element, Layout, Scalar, View, ViewMut};

/// A row-major tensor that owns its memory on a device. It is used and freed in the order of that device's stream.
pub struct Tensor {
    device: Device,
    region: Region,
}

impl Tensor {
    /// A tensor whose elements are yet to be written.
    ///
    /// # Safety
    /// No element is read before it has been written.
    pub unsafe fn uninit(device: &Device, dtype: DType, shape: &[usize]) -> Result<Self> {
        let layout = Layout::contiguous(shape)?;
        let address = match layout.len() * dtype.size() {
            0 => std::ptr::dangling_mut::<u64>().cast(),
            bytes => device.backend().allocate(bytes)?,
        };
        // SAFETY: it has just been allocated.
        Ok(unsafe { Self::owning(device, address, dtype, layout) })
    }

    /// # Safety
    /// Unless `layout` is empty, the device's back end gave out `address`, with room for it, to be freed once.
    pub(crate) unsafe fn owning(device: &Device, address: *mut u8, dtype: DType, layout: Layout) -> Self {
        let region = Region { place: device.place(), origin: Origin { address, dtype }, layout };
        Self { device: device.clone(), region }
    }

    /// Copies row-major host data to `device`.
    pub fn from_slice<T: Element>(device: &Device, data: &[T], shape: &[usize]) -> Result<Self> {
        // SAFETY: elements have no padding, so each of their bytes is initialised.
        let bytes = unsafe { std::slice::from_raw_parts(data.as_ptr().cast(), size_of_val(data)) };
        Self::from_bytes(device, bytes, T::DTYPE, shape)
    }

    /// Copies row-major host data in native byte order, at any alignment, to `device`.
    pub fn from_bytes(device: &Device, bytes: &[u8], dtype: DType, shape: &[usize]) -> Result<Self> {
        let len = Layout::contiguous(shape)?.len();
        ensure!(
            bytes.len() == len * dtype.size(),
            Argument,
            "{dtype} {shape:?} needs {len} elements in {} bytes, got {} bytes",
            len * dtype.size(),
            bytes.len()
        );
        // SAFETY: the upload fills it, or fails and it is dropped.
        let tensor = unsafe { Self::uninit(device, dtype, shape)? };
        if !bytes.is_empty() {
            // SAFETY: the new allocation holds exactly that many bytes.
            unsafe { device.backend().upload(bytes, tensor.region.origin.address)? };
        }
        Ok(tensor)
    }

    /// Waits for the device, and copies the elements to the host in row-major order.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        self.check_element::<T>()?;
        // SAFETY: `T` is the tensor's element type.
        unsafe { self.download() }
    }

    /// Borrows the elements of a tensor on the CPU, in row-major order.
    ///
    /// It is an error if a bool is held as another byte than 0 or 1, which only raw bytes or your own kernel can cause.
    ///
    /// ```
    /// # use rooflight::{DType, Device, Tensor, Unary};
    /// let mut x = Tensor::zeros(&Device::cpu(), DType::F32, &[2])?;
    /// x.as_mut_slice::<f32>()?[1] = 3.0;
    /// assert_eq!(Unary::exp2().run(x.device(), &x)?.as_slice::<f32>()?, [1.0, 8.0]);
    /// # Ok::<(), rooflight::Error>(())
    /// ```
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        let elements = self.on_host::<T>()?;
        if T::DTYPE == DType::Bool {
            // SAFETY: a bool takes one byte, and nothing writes to a borrowed tensor.
            let bytes = unsafe { &*(elements as *const [u8]) };
            ensure!(
                bytes.iter().fold(0, |bits, byte| bits | byte) <= 1,
                DType,
                "a tensor of bool holds other bytes than 0 and 1, which a slice cannot; use as_mut_slice or to_vec"
            );
        }
        // SAFETY: the tensor owns them, and any bits are a valid value of the other types.
        Ok(unsafe { &*elements })
    }

    /// As [`as_slice`](Self::as_slice), for writing. It makes each true bool 1 first.
    pub fn as_mut_slice<T: Element>(&mut self) -> Result<&mut [T]> {
        let elements = self.on_host::<T>()?;
        // SAFETY: the tensor owns them, and is borrowed exclusively. Any bits are a valid value of all but bool.
        unsafe {
            if T::DTYPE == DType::Bool {
                make_valid_bools(&mut *(elements as *mut [u8]));
            }
            Ok(&mut *elements)
        }
    }

    fn on_host<T: Element>(&self) -> Result<*mut [T]> {
        ensure!(
            self.device.is_cpu(),
            Argument,
            "a tensor on {} cannot be borrowed as a slice; copy it with to_vec or to_device",
            self.device
        );
        self.check_element::<T>()?;
        Ok(std::ptr::slice_from_raw_parts_mut(self.region.origin.address.cast(), self.region.layout.len()))
    }

    fn check_element<T: Element>(&self) -> Result<()> {
        let dtype = self.dtype();
        ensure!(
            T::DTYPE == dtype,
            DType,
            "cannot read a tensor of {dtype} as {0}; cast it to {0} first",
            T::DTYPE
        );
        Ok(())
    }

    /// As [`to_vec`](Self::to_vec), as bytes in native order.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        // SAFETY: any element can be read as bytes.
        unsafe { self.download() }
    }

    /// As [`to_vec`](Self::to_vec), whatever its dtype.
    pub fn to_scalars(&self) -> Result<Vec<Scalar>> {
        let dtype = self.dtype();
        Ok(self.to_bytes()?.chunks(dtype.size()).map(|bytes| Scalar::from_bytes(bytes, dtype)).collect())
    }

    /// Waits for its own device, and copies it through the host to `device`.
    pub fn to_device(&self, device: &Device) -> Result<Self> {
        Self::from_bytes(device, &self.to_bytes()?, self.dtype(), self.shape())
    }

    /// # Safety
    /// `T` is the element type, or `u8`.
    unsafe fn download<T>(&self) -> Result<Vec<T>> {
        let bytes = self.bytes();
        let mut host = Vec::<T>::new();
        let len = bytes / size_of::<T>();
        host.try_reserve_exact(len)
            .map_err(|_| error!(OutOfMemory, "the host cannot allocate {bytes} bytes"))?;
        if bytes == 0 {
            return Ok(host);
        }
        let to = host.as_mut_ptr().cast::<u8>();
        // SAFETY: both sides hold `bytes`. Bools are made 0 or 1 before the vector owns them, and any bits are a
        // valid value of the other types.
        unsafe {
            self.device.backend().download(self.region.origin.address, to, bytes)?;
            if self.dtype() == DType::Bool {
                make_valid_bools(std::slice::from_raw_parts_mut(to, bytes));
            }
            host.set_len(len);
        }
        Ok(host)
    }

    pub(crate) fn region(&self) -> &Region {
        &self.region
    }

    pub(crate) fn bytes(&self) -> usize {
        self.region.layout.len() * self.dtype().size()
    }

    /// The device that holds it.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The type of its elements.
    pub fn dtype(&self) -> DType {
        self.region.dtype()
    }

    /// The extent of each axis.
    pub fn shape(&self) -> &[usize] {
        self.region.shape()
    }

    /// Gives the same elements, in the same order, another shape. An error leaves it as it was.
    pub fn reshape(&mut self, shape: &[usize]) -> Result<()> {
        (self.region.layout, _) = self.region.layout.reshape(shape)?;
        Ok(())
    }

    /// Borrows all of it for reading.
    #[inline]
    pub fn view(&self) -> View<'_> {
        View::of(self.region)
    }

    /// Borrows all of it for writing.
    #[inline]
    pub fn view_mut(&mut self) -> ViewMut<'_> {
        ViewMut::of(self.region)
    }

    /// Views its memory from element `start` on under any layout, as [`View::from_slice`] views a slice.
    pub fn view_strided(&self, start: usize, layout: Layout) -> Result<View<'_>> {
        self.region_from(start, layout).map(View::of)
    }

    /// As [`view_strided`](Self::view_strided), for writing.
    pub fn view_strided_mut(&mut self, start: usize, layout: Layout) -> Result<ViewMut<'_>> {
        ViewMut::checked(self.region_from(start, layout)?)
    }

    fn region_from(&self, start: usize, layout: Layout) -> Result<Region> {
        let len = self.region.layout.len();
        ensure!(start <= len, Argument, "a view cannot start at element {start} of a tensor of {len}");
        let lowest = self.region.origin.offset(start as isize).address;
        Region::within(self.region.place, lowest, len - start, self.dtype(), layout)
    }
}

fn make_valid_bools(bytes: &mut [u8]) {
    bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
}

impl Drop for Tensor {
    fn drop(&mut self) {
        if self.bytes() > 0 {
            // SAFETY: this back end gave out the address with this size, and no view outlives the tensor.
            unsafe { self.device.backend().free(self.region.origin.address, self.bytes()) };
        }
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tensor({} {:?} on {})", self.dtype(), self.shape(), self.device)
    }
}

impl<'a> From<&'a Tensor> for View<'a> {
    #[inline]
    fn from(tensor: &'a Tensor) -> Self {
        tensor.view()
    }
}

impl<'a> From<&'a mut Tensor> for ViewMut<'a> {
    #[inline]
    fn from(tensor: &'a mut Tensor) -> Self {
        tensor.view_mut()
    }
}
