//! The figures of one cell.

/// What one cell measured.
#[derive(Clone, Debug)]
pub struct Measurement {
    /// The median for one call.
    pub seconds: f64,
    /// The least traffic: each input read once and each output written once.
    pub bytes: usize,
    /// The time of a copy with that traffic. A cell that is bound by latency has none.
    pub copy_seconds: Option<f64>,
    /// Whether it timed an algorithm that rooflight does not use, which counts in no mean.
    pub baseline: bool,
}

impl Measurement {
    /// The least traffic over the time, in GB/s.
    pub fn gigabytes_per_second(&self) -> f64 {
        self.bytes as f64 / self.seconds / 1e9
    }

    /// The copy's time over the cell's.
    pub fn share_of_copy(&self) -> Option<f64> {
        self.copy_seconds.map(|copy| copy / self.seconds)
    }
}
