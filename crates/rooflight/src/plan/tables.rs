//! All that a simulation looks up, in one buffer of *cells* of its dtype.
//!
//! [`Step::Curve`](super::Step::Curve) reads a line of knots and a line of heights. n knots make n + 1 *segments*, of
//! which the first and the last are flat. So that the search is short, the knots' range is cut into equal *buckets*, each
//! of which knows the first segment that it meets.
//!
//! | From the knots' offset | Cells |
//! | --- | --- |
//! | -1 - b | The first segment of bucket b, as an integer |
//! | 0, 1, 2 | The first knot, the last knot, and the buckets in a unit |
//! | 3 | The first stride of a binary search from there, as an integer |
//! | 4 + 2s | Where segment s starts, and the reciprocal of its width. Those that a search may overshoot to start at infinity |
//!
//! The heights have two cells for each segment: its first value, and how far it rises.

use crate::DType;
use crate::error::{Result, ensure};

/// An offset then fits in an i32, in any unit.
const MAX_BYTES: usize = 1 << 32;
/// Each table starts on such a boundary.
const ALIGNMENT: usize = 16;
const BUCKETS_PER_KNOT: usize = 4;
/// With no more, f32 errs by less than a bucket.
const MAX_BUCKETS: usize = 1 << 18;

/// The cells before the segments of a line of knots.
pub const CURVE_HEADER: usize = 4;
/// A column of the matrix that mixes normals has a multiple of this many cells.
pub const MIXED_GROUP: usize = 4;

/// The offset of the first of some lines, and the cells from each to the next.
#[derive(Clone, Copy)]
pub struct Placed {
    pub first: usize,
    pub pitch: usize,
}

pub struct Tables {
    /// f32 or f64.
    dtype: DType,
    pub bytes: Vec<u8>,
}

impl Tables {
    pub fn new(dtype: DType) -> Self {
        Self { dtype, bytes: Vec::new() }
    }

    /// Checks that it could take so many more bytes.
    pub fn check_room(&self, bytes: usize) -> Result<()> {
        let all = self.bytes.len().saturating_add(bytes);
        ensure!(all <= MAX_BYTES, Unsupported, "the tables take {all} bytes, past the limit of {MAX_BYTES}");
        Ok(())
    }

    /// Adds elements of this size, and returns the offset of the first in such elements.
    pub fn push_entries(&mut self, bytes: &[u8], size: usize) -> Result<usize> {
        self.check_room(bytes.len())?;
        let first = self.start(size);
        self.bytes.extend_from_slice(bytes);
        Ok(first)
    }

    /// Adds cells, and returns the offset of the first.
    pub fn push_reals(&mut self, values: impl IntoIterator<Item = f64>) -> usize {
        let first = self.start(self.dtype.size());
        values.into_iter().for_each(|value| self.push_real(value));
        first
    }

    /// Adds lines of `length` knots, which the dtype holds exactly.
    pub fn push_knots(&mut self, knots: &[f64], length: usize) -> Result<Placed> {
        let buckets = (BUCKETS_PER_KNOT * length).min(MAX_BUCKETS);
        let guide = |line| self.guide(line, buckets);
        let guides = knots.chunks(length).map(guide).collect::<Result<Vec<_>>>()?;
        // All lines take as many strides, so that neighbouring paths stay in step.
        let reach = guides.iter().fold(1, |most, guide| guide.crowd.max(most));
        let stride = 1usize << reach.ilog2();
        // Pairs of cells stay aligned.
        let (before, segments) = (buckets + 2, length + 2 * stride);
        let pitch = before + CURVE_HEADER + 2 * segments;
        self.check_room(pitch * guides.len() * self.dtype.size())?;
        let first = self.start(self.dtype.size()) + before;
        for (line, Guide { scale, firsts, .. }) in knots.chunks(length).zip(guides) {
            firsts.iter().chain([&0]).rev().for_each(|&segment| self.push_integer(segment));
            [line[0], line[length - 1], scale].into_iter().for_each(|value| self.push_real(value));
            self.push_integer(stride);
            for segment in 0..segments {
                let start = line.get(segment.saturating_sub(1)).copied().unwrap_or(f64::INFINITY);
                let inverse = line.get(segment).map_or(0.0, |end| self.rounded(1.0 / (end - start)));
                self.push_real(start);
                self.push_real(if inverse.is_finite() { inverse } else { 0.0 });
            }
        }
        Ok(Placed { first, pitch })
    }

    /// Adds lines of the values at `length` knots.
    pub fn push_heights(&mut self, heights: &[f64], length: usize) -> Result<Placed> {
        let pitch = 2 * (length + 1);
        self.check_room(heights.len() / length * pitch * self.dtype.size())?;
        let first = self.start(self.dtype.size());
        for line in heights.chunks(length) {
            for segment in 0..=length {
                let (from, to) = (line[segment.saturating_sub(1)], line[segment.min(length - 1)]);
                let stays_infinite = from.is_infinite() && (to.is_finite() || to == from);
                let rise = if stays_infinite { 0.0 } else { self.rounded(to - from) };
                ensure!(
                    rise.is_finite() || !from.is_finite() || !to.is_finite(),
                    Argument,
                    "fp goes from {from:e} to {to:e}, further than {} can hold",
                    self.dtype
                );
                self.push_real(from);
                self.push_real(rise);
            }
        }
        Ok(Placed { first, pitch })
    }

    fn guide(&self, knots: &[f64], buckets: usize) -> Result<Guide> {
        if let Some(pair) = knots.windows(2).find(|pair| pair[0] > pair[1]) {
            ensure!(
                false,
                Argument,
                "xp falls from {:?} to {:?}, expected increasing knots",
                pair[0],
                pair[1]
            );
        }
        let (epsilon, least) = match self.dtype {
            DType::F32 => (f32::EPSILON.into(), f32::MIN_POSITIVE.into()),
            _ => (f64::EPSILON, f64::MIN_POSITIVE),
        };
        let (low, span) = (knots[0], knots[knots.len() - 1] - knots[0]);
        ensure!(
            knots.iter().all(|knot| knot.is_finite()) && span * least <= 1.0,
            Argument,
            "xp must have finite knots, no more than {:e} apart in {}",
            1.0 / least,
            self.dtype
        );
        // A GPU may take a subnormal difference for 0, which must move nothing to another bucket.
        let scale = self.rounded(buckets as f64 / span);
        let scale = if scale * least < epsilon { scale } else { 0.0 };
        // How many knots lie before a place, or might for all that rounding can do.
        let before = |place: usize, margin: f64| {
            knots.partition_point(|knot| (knot - low) * scale * (1.0 + margin) + margin < place as f64)
        };
        let firsts: Vec<_> = (0..=buckets).map(|bucket| before(bucket, 4.0 * epsilon)).collect();
        let crowds = (1..).zip(&firsts).map(|(next, first)| before(next, -4.0 * epsilon) - first);
        Ok(Guide { scale, crowd: crowds.max().unwrap_or(0), firsts })
    }

    fn start(&mut self, size: usize) -> usize {
        self.bytes.resize(self.bytes.len().next_multiple_of(ALIGNMENT), 0);
        self.bytes.len() / size
    }

    fn rounded(&self, value: f64) -> f64 {
        if self.dtype == DType::F32 { (value as f32).into() } else { value }
    }

    fn push_real(&mut self, value: f64) {
        match self.dtype {
            DType::F32 => self.bytes.extend((value as f32).to_ne_bytes()),
            _ => self.bytes.extend(value.to_ne_bytes()),
        }
    }

    /// A u32 at the start of a cell.
    fn push_integer(&mut self, value: usize) {
        self.bytes.extend((value as u32).to_ne_bytes());
        self.bytes.resize(self.bytes.len().next_multiple_of(self.dtype.size()), 0);
    }
}

struct Guide {
    scale: f64,
    /// The first segment of each bucket, and of one more for the last knot.
    firsts: Vec<usize>,
    /// The most knots in a bucket.
    crowd: usize,
}
