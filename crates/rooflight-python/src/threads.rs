//! Where a call runs: without the GIL if it may take long, and on threads that exist even after a fork.

use std::cell::RefCell;
use std::process;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use pyo3::exceptions::{PyKeyboardInterrupt, PyRuntimeError};
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};
use rooflight::Device;

/// A CPU call on fewer elements is over in microseconds, and is too small for the library to share among threads.
const BRIEF_ELEMENTS: usize = 1 << 14;

/// How often a thread that waits for a pool asks for signals.
const SIGNAL_PERIOD: Duration = Duration::from_millis(20);

static IMPORTER: OnceLock<u32> = OnceLock::new();

thread_local! {
    /// On a pool's thread: whether the caller of the work in hand has heard a signal.
    static IS_STOPPED: RefCell<Option<Arc<AtomicBool>>> = const { RefCell::new(None) };
}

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
    match device.is_cpu() {
        true if elements < BRIEF_ELEMENTS => Ok(work()),
        true if is_forked() => run_listening(py, work),
        _ => Ok(py.detach(work)),
    }
}

/// For long work to ask now and then: whether a signal such as Ctrl-C has raised an error.
pub fn check_signals() -> PyResult<()> {
    match IS_STOPPED.with_borrow(|flag| flag.as_ref().map(|flag| flag.load(Ordering::Relaxed))) {
        None => Python::attach(|py| py.check_signals()),
        Some(false) => Ok(()),
        Some(true) => Err(PyKeyboardInterrupt::new_err(())),
    }
}

/// Only the main thread hears of signals, so it listens while a forked child's pool works.
fn run_listening<T: Send>(py: Python<'_>, work: impl FnOnce() -> T + Send) -> PyResult<T> {
    let (pool, is_stopped) = (forked_pool(py)?, Arc::new(AtomicBool::new(false)));
    py.detach(|| {
        let ((sender, receiver), flag) = (mpsc::channel(), is_stopped.clone());
        pool.in_place_scope(|scope| {
            scope.spawn(move |_| {
                let outer = IS_STOPPED.replace(Some(flag));
                _ = sender.send(work());
                IS_STOPPED.set(outer);
            });
            loop {
                match receiver.recv_timeout(SIGNAL_PERIOD) {
                    Err(RecvTimeoutError::Timeout) => {
                        check_signals().inspect_err(|_| is_stopped.store(true, Ordering::Relaxed))?
                    }
                    done => return done.map_err(|error| PyRuntimeError::new_err(error.to_string())),
                }
            }
        })
    })
}

fn is_forked() -> bool {
    IMPORTER.get() != Some(&process::id())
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
