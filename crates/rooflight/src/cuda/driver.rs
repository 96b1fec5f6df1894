//! The CUDA driver: finding it, and a thin safe layer over the calls that the back end makes.

use std::ffi::{CStr, c_void};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use libloading::Library;

use super::sys::{self, CUdevice_attribute as Attribute, CUresult, Functions};
use super::tuning::Chip;
use crate::error::{Error, Result, ensure, error};

const OLDEST_DRIVER: i32 = 12;
const OLDEST_CAPABILITY: u32 = 75;

/// The pool keeps up to this fraction of the GPU's freed memory for later tensors, and gives back the rest.
const POOL_SHARE: usize = 16;

/// Calls the driver, and turns its status into a `Result`. The caller's `unsafe` block vouches for the arguments.
macro_rules! cu {
    ($function:ident($($argument:expr),* $(,)?)) => {{
        let status = ($crate::cuda::driver::functions().$function)($($argument),*);
        $crate::cuda::driver::check(stringify!($function), status)
    }};
}

/// As [`cu`], for a function whose first argument receives its result.
macro_rules! cu_get {
    ($function:ident($($argument:expr),* $(,)?)) => {{
        let mut result = std::mem::MaybeUninit::uninit();
        $crate::cuda::driver::cu!($function(result.as_mut_ptr(), $($argument),*)).map(|()| result.assume_init())
    }};
}

pub(super) use {cu, cu_get};

static FUNCTIONS: OnceLock<Functions> = OnceLock::new();

pub fn functions() -> &'static Functions {
    FUNCTIONS.get().expect("the driver is loaded before any GPU is opened")
}

pub fn check(function: &str, status: CUresult) -> Result<()> {
    match status {
        sys::CUDA_SUCCESS => Ok(()),
        sys::CUDA_ERROR_OUT_OF_MEMORY => Err(error!(OutOfMemory, "the GPU is out of memory")),
        _ => {
            let mut text = null();
            // SAFETY: the driver gives a string that it keeps, or null.
            let reason = unsafe {
                (functions().cuGetErrorString)(status, &mut text);
                if text.is_null() { "unknown error".into() } else { CStr::from_ptr(text).to_string_lossy() }
            };
            Err(error!(Backend, "the CUDA driver failed in {function}: {reason} (error {status})"))
        }
    }
}

fn load() -> Result<Functions> {
    // SAFETY: the driver may be loaded at any time.
    let library = unsafe { Library::new(sys::LIBRARY) }.map_err(|_| {
        error!(
            Unavailable,
            "no CUDA driver ({}) was found; install NVIDIA's driver, or give this container the GPU",
            sys::LIBRARY
        )
    })?;
    // SAFETY: the driver gives a function a new name when its signature changes.
    unsafe { Functions::of(library) }.map_err(|missing| {
        error!(
            Unavailable,
            "the driver has no {missing}, and rooflight needs CUDA {OLDEST_DRIVER}; update NVIDIA's driver"
        )
    })
}

/// Loads and starts the driver, once, and returns the major version of CUDA that it supports.
pub fn version() -> Result<i32> {
    static VERSION: OnceLock<Result<i32>> = OnceLock::new();
    let start = || {
        _ = FUNCTIONS.set(load()?);
        // SAFETY: the library is there, and these calls need no context.
        let major = unsafe { cu!(cuInit(0)).and_then(|()| cu_get!(cuDriverGetVersion())) }
            .map_err(|error| error!(Unavailable, "{error}; check that nvidia-smi sees a GPU"))?
            / 1000;
        ensure!(
            major >= OLDEST_DRIVER,
            Unavailable,
            "the driver supports CUDA {major}, but rooflight needs {OLDEST_DRIVER}; update NVIDIA's driver"
        );
        Ok(major)
    };
    VERSION.get_or_init(start).clone()
}

pub fn gpu_count() -> Result<usize> {
    version()?;
    // SAFETY: the driver has started.
    Ok(unsafe { cu_get!(cuDeviceGetCount())? } as usize)
}

/// A GPU's primary context, which PyTorch and candle use too. It lives as long as the process.
pub struct Gpu {
    pub name: String,
    pub chip: Chip,
    /// Whether the driver's graphs can hold a kernel that starts before the last has ended, as from CUDA 12.3.
    pub captures_early_starts: bool,
    context: sys::CUcontext,
    pool: sys::CUmemoryPool,
    main: sys::CUstream,
    side: sys::CUstream,
}

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for Gpu {}
// SAFETY: as for `Send`.
unsafe impl Sync for Gpu {}

impl Gpu {
    /// `approve` gets the compute capability and the driver's version, before anything costly is set up.
    pub fn open(ordinal: usize, approve: impl FnOnce(u32, i32) -> Result<()>) -> Result<Self> {
        let count = gpu_count()?;
        ensure!(ordinal < count, Unavailable, "there is no cuda:{ordinal}: the driver sees {count} GPUs");
        // SAFETY: the ordinal exists, and `name` is as long as the driver is told.
        unsafe {
            let device = cu_get!(cuDeviceGet(ordinal as i32))?;
            let attribute = |which| cu_get!(cuDeviceGetAttribute(which, device)).map(|value| value as u32);
            let mut name = [0; 256];
            cu!(cuDeviceGetName(name.as_mut_ptr(), name.len() as i32 - 1, device))?;
            let name = CStr::from_ptr(name.as_ptr()).to_string_lossy().into_owned();
            let capability = 10 * attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
                + attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
            ensure!(
                capability >= OLDEST_CAPABILITY,
                Unavailable,
                "cuda:{ordinal}, {name}, is sm_{capability}, but rooflight needs sm_{OLDEST_CAPABILITY} or later"
            );
            ensure!(
                attribute(Attribute::CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)? != 0,
                Unavailable,
                "cuda:{ordinal}, {name}, has no stream-ordered memory pools, which rooflight needs; a virtual GPU \
                 must have unified memory enabled, and Windows must not run the GPU in TCC mode"
            );
            approve(capability, version()?)?;
            let chip = Chip::new(
                capability,
                attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
                attribute(Attribute::CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)?,
            );
            let context = cu_get!(cuDevicePrimaryCtxRetain(device))?;
            let pool = create_pool(device, cu_get!(cuDeviceTotalMem_v2(device))? / POOL_SHARE)?;
            let captures_early_starts = cu_get!(cuDriverGetVersion())? >= 12030;
            let gpu =
                Self { name, chip, captures_early_starts, context, pool, main: null_mut(), side: null_mut() };
            let stream = |flags: sys::CUstream_flags| gpu.enter(|| cu_get!(cuStreamCreate(flags as u32)));
            let main = stream(sys::CUstream_flags::CU_STREAM_DEFAULT)?;
            let side = stream(sys::CUstream_flags::CU_STREAM_NON_BLOCKING)?;
            Ok(Self { main, side, ..gpu })
        }
    }

    /// Runs `work` with this GPU's context current, and leaves the thread's own as it was.
    pub fn enter<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        // SAFETY: the context is retained for good, and the push is matched by the pop.
        unsafe {
            if cu_get!(cuCtxGetCurrent())? == self.context {
                return work();
            }
            cu!(cuCtxPushCurrent_v2(self.context))?;
            let result = work();
            cu_get!(cuCtxPopCurrent_v2()).and(result)
        }
    }

    /// The stream for callers that bring none. It keeps in order with the legacy default stream.
    pub fn main_stream(&'static self) -> Stream {
        Stream { gpu: self, handle: self.main }
    }

    /// Runs housekeeping on a stream that is never captured and waits for no other, even amid a capture.
    pub fn aside<T>(&'static self, work: impl FnOnce(Stream) -> Result<T>) -> Result<T> {
        let mut mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: a capture forbids allocating and waiting unless the thread says that it is unrelated, as work on the
        // side stream is. The second exchange restores the thread's mode.
        self.enter(|| unsafe {
            cu!(cuThreadExchangeStreamCaptureMode(&mut mode))?;
            let outcome = work(Stream { gpu: self, handle: self.side });
            cu!(cuThreadExchangeStreamCaptureMode(&mut mode)).and(outcome)
        })
    }
}

/// A pool of our own, since the default one gives all its memory back at every synchronisation.
///
/// # Safety
/// `device` exists.
unsafe fn create_pool(device: sys::CUdevice, keep_bytes: usize) -> Result<sys::CUmemoryPool> {
    let properties = sys::CUmemPoolProps {
        allocType: sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
        handleTypes: 0,
        location: sys::CUmemLocation {
            type_: sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE,
            id: device,
        },
        win32SecurityAttributes: null_mut(),
        reserved: [0; 64],
    };
    // SAFETY: the caller's condition, and the threshold is a u64.
    unsafe {
        let pool = cu_get!(cuMemPoolCreate(&properties))?;
        let mut threshold = keep_bytes as u64;
        let attribute = sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
        cu!(cuMemPoolSetAttribute(pool, attribute, (&raw mut threshold).cast())).map(|()| pool)
    }
}

/// A stream of a GPU, which whoever made this keeps alive.
#[derive(Clone, Copy)]
pub struct Stream {
    pub gpu: &'static Gpu,
    pub handle: sys::CUstream,
}

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for Stream {}
// SAFETY: as for `Send`.
unsafe impl Sync for Stream {}

/// A graph that a stream is being captured into.
pub struct Capture {
    pub id: u64,
    pub graph: sys::CUgraph,
}

impl Stream {
    pub fn allocate(self, bytes: usize) -> Result<u64> {
        // SAFETY: the pool and the stream are this GPU's.
        let address =
            self.gpu.enter(|| unsafe { cu_get!(cuMemAllocFromPoolAsync(bytes, self.gpu.pool, self.handle)) });
        address.map_err(|error| Error::new(error.kind(), format!("cannot allocate {bytes} bytes: {error}")))
    }

    /// # Safety
    /// `address` came from `allocate`, and no work queued later uses it.
    pub unsafe fn free(self, address: u64) {
        // A free fails only with its context, which the next call will report.
        // SAFETY: the caller's condition.
        let _ = self.gpu.enter(|| unsafe { cu!(cuMemFreeAsync(address, self.handle)) });
    }

    /// # Safety
    /// The memory is ours to write.
    pub unsafe fn zero(self, address: u64, bytes: usize) -> Result<()> {
        // SAFETY: the caller's condition.
        self.gpu.enter(|| unsafe { cu!(cuMemsetD8Async(address, 0, bytes, self.handle)) })
    }

    /// Copies between any two of the host and this GPU.
    ///
    /// # Safety
    /// Both sides hold `bytes` until the stream has got this far.
    pub unsafe fn copy(self, from: *const u8, to: *mut u8, bytes: usize) -> Result<()> {
        let (from, to) = (from.expose_provenance() as u64, to.expose_provenance() as u64);
        // SAFETY: the caller's condition. With unified addressing, the driver knows where each side lies.
        self.gpu.enter(|| unsafe { cu!(cuMemcpyAsync(to, from, bytes, self.handle)) })
    }

    pub fn synchronize(self) -> Result<()> {
        // SAFETY: the stream is alive.
        self.gpu.enter(|| unsafe { cu!(cuStreamSynchronize(self.handle)) })
    }

    /// `CU_STREAM_PER_THREAD` names another stream in each thread.
    pub fn is_per_thread(self) -> bool {
        self.handle.addr() == 2
    }

    pub fn capture(self) -> Result<Option<Capture>> {
        let (query, mut status) =
            (capture_query()?, sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE);
        let (mut id, mut graph) = (0, null_mut());
        self.gpu.enter(|| {
            // SAFETY: the stream is alive, and the last two results are optional.
            let outcome =
                unsafe { query(self.handle, &mut status, &mut id, &mut graph, null_mut(), null_mut()) };
            check("cuStreamGetCaptureInfo", outcome)
        })?;
        Ok((status == sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_ACTIVE)
            .then_some(Capture { id, graph }))
    }
}

type CaptureQuery = unsafe extern "C" fn(
    sys::CUstream,
    *mut sys::CUstreamCaptureStatus,
    *mut u64,
    *mut sys::CUgraph,
    *mut c_void,
    *mut c_void,
) -> CUresult;

fn capture_query() -> Result<CaptureQuery> {
    static QUERY: OnceLock<Result<CaptureQuery>> = OnceLock::new();
    // SAFETY: that is its signature in CUDA 12.0.
    QUERY.get_or_init(|| unsafe { oldest_version(c"cuStreamGetCaptureInfo") }).clone()
}

/// A function as the oldest supported driver has it, for those that later drivers have changed.
///
/// # Safety
/// `F` is the function pointer of that version, and the driver has started.
pub unsafe fn oldest_version<F: Copy>(name: &CStr) -> Result<F> {
    let mut address = null_mut();
    // SAFETY: the caller's condition.
    unsafe {
        cu!(cuGetProcAddress_v2(name.as_ptr(), &mut address, 1000 * OLDEST_DRIVER, 0, null_mut()))?;
        ensure!(!address.is_null(), Backend, "the CUDA driver has no {name:?}");
        Ok(std::mem::transmute_copy(&address))
    }
}
