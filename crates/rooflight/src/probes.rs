//! What the back ends count and heed for the sake of [`crate::testing`].

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

static KERNELS_COMPILED: AtomicUsize = AtomicUsize::new(0);

#[cfg(any(feature = "cuda", feature = "wgsl"))]
pub fn count_compile() {
    KERNELS_COMPILED.fetch_add(1, Ordering::Relaxed);
}

/// The variants of kernels that this process has compiled or loaded, on any device.
pub fn kernels_compiled() -> usize {
    KERNELS_COMPILED.load(Ordering::Relaxed)
}

static WRITES_PADDING: AtomicBool = AtomicBool::new(false);

/// From now on, CUDA zeroes the bytes that round an allocation up to its last 16. Loads take them and drop them, which
/// would hide any real fault among the reports of compute-sanitizer's initcheck.
pub fn write_padding() {
    WRITES_PADDING.store(true, Ordering::Relaxed);
}

#[cfg(feature = "cuda")]
pub fn writes_padding() -> bool {
    WRITES_PADDING.load(Ordering::Relaxed)
}
