//! Where a call runs: without the GIL if it may take long, and on threads that exist even after a fork.

use std::process;
use std::sync::{Mutex, OnceLock, PoisonError};

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};
use rooflight::Device;

/// A CPU call on fewer elements is over in microseconds, and is too small for the library to share among threads.
const BRIEF_ELEMENTS: usize = 1 << 14;

static IMPORTER: OnceLock<u32> = OnceLock::new();

pub fn remember_process() {
    IMPORTER.get_or_init(process::id);
}

/// A driver's threads do not survive a fork, and a child that used it would wait for them for ever.
pub fn claim_wgpu() -> PyResult<()> {
    static OWNER: OnceLock<u32> = OnceLock::new();
    if *OWNER.get_or_init(process::id) == process::id() {
        return Ok(());
    }
    Err(PyRuntimeError::new_err("wgpu cannot be used after a fork; start workers with the method 'spawn'"))
}

#[inline(always)]
pub fn run<T: Send>(
    py: Python<'_>,
    device: &Device,
    elements: usize,
    work: impl FnOnce() -> T + Send,
) -> PyResult<T> {
    Ok(match device.is_cpu() {
        true if elements < BRIEF_ELEMENTS => work(),
        true if IMPORTER.get() != Some(&process::id()) => {
            let pool = forked_pool(py)?;
            py.detach(|| pool.install(work))
        }
        _ => py.detach(work),
    })
}

/// A forked child inherits rayon's global pool but none of its threads, so it needs a pool of its own. The GIL
/// keeps a fork from happening while the lock is held.
fn forked_pool(_: Python<'_>) -> PyResult<&'static ThreadPool> {
    static POOL: Mutex<Option<(u32, &ThreadPool)>> = Mutex::new(None);
    let mut held = POOL.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, pool)) = held.filter(|(owner, _)| *owner == process::id()) {
        return Ok(pool);
    }
    let pool = ThreadPoolBuilder::new().build();
    let pool = pool.map_err(|error| PyRuntimeError::new_err(format!("cannot start threads: {error}")))?;
    Ok(held.insert((process::id(), Box::leak(Box::new(pool)))).1)
}
