//! The best k of a line so far, which comes a stretch at a time and in order.

use super::grading::{FEW, Grade, Grading, kth_least};
use crate::cpu::simd::Isa;
use crate::cpu::tuning::MAX_LANES;

/// A grade, and then an index.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Candidate(i128);

impl Candidate {
    #[inline(always)]
    fn new(grade: impl Grade, index: usize) -> Self {
        Self(i128::from(grade.into()) << 64 | index as i128)
    }

    fn grade<G: Grade>(self) -> G {
        G::wrapping((self.0 >> 64) as i64)
    }

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// The fewest new candidates for which the kept ones are cut down to k.
const BATCH: usize = 32;

/// The best k of these, in order.
pub fn ranked(candidates: &mut [Candidate], k: usize) -> &[Candidate] {
    let sorted = if candidates.len() > k + k / 8 + BATCH / 4 {
        candidates.select_nth_unstable(k).0
    } else {
        candidates
    };
    sorted.sort_unstable();
    &sorted[..k]
}

pub struct Selector<G> {
    isa: Isa,
    grading: Grading<G>,
    k: usize,
    /// The worst grade with which a later element could still be chosen.
    limit: Option<G>,
    peaks: Vec<G>,
    order: [(G, u8); FEW],
    pub kept: Vec<Candidate>,
}

impl<G: Grade> Selector<G> {
    pub fn new(isa: Isa, grading: Grading<G>, k: usize) -> Self {
        Self {
            isa,
            grading,
            k,
            limit: Some(G::HIGHEST),
            peaks: Vec::new(),
            order: [(G::default(), 0); FEW],
            kept: Vec::with_capacity(2 * k + BATCH),
        }
    }

    /// For another line.
    pub fn restart(&mut self) {
        self.limit = Some(G::HIGHEST);
        self.kept.clear();
    }

    /// Takes the line's elements from index `first` on.
    pub fn take(&mut self, stretch: &[G], first: usize) {
        // Counting costs the square of the length, so peaks win sooner where k is small.
        if stretch.len() <= (4 * self.k).clamp(FEW / 2, FEW) {
            self.grading.sort_few(self.isa, stretch, &mut self.order);
            let best = self.order[..self.k.min(stretch.len())].iter();
            return self
                .kept
                .extend(best.map(|&(grade, index)| Candidate::new(grade, first + usize::from(index))));
        }
        if self.kept.len() >= self.k {
            self.keep_best();
        }
        let Some(limit) = self.limit.and_then(|limit| self.limit_by_peaks(stretch, limit)) else { return };
        let mut next = self.gather(stretch, first, 0, limit, self.k);
        if next < stretch.len() {
            // With k that are within the limit, a later tie loses.
            self.limit = limit.bettered();
        }
        while let Some(limit) = self.limit.filter(|_| next < stretch.len()) {
            next = self.gather(stretch, first, next, limit, self.k.max(BATCH));
            if next < stretch.len() {
                self.keep_best();
            }
        }
    }

    /// As `limit` or better, or None if no element is within it.
    fn limit_by_peaks(&mut self, stretch: &[G], limit: G) -> Option<G> {
        if stretch.len() <= 2 * self.k {
            return Some(limit);
        }
        self.peaks.resize(groups(stretch.len(), self.k), G::HIGHEST);
        self.grading.find_peaks(self.isa, stretch, &mut self.peaks);
        let within = || self.peaks.iter().filter(|&&peak| peak <= limit).count();
        match if limit == G::HIGHEST { self.peaks.len() } else { within() } {
            0 => None,
            few if few < self.k => Some(limit),
            _ => Some(kth_least(self.isa, &mut self.peaks, self.k)),
        }
    }

    #[inline(never)]
    fn gather(&mut self, stretch: &[G], first: usize, from: usize, limit: G, quota: usize) -> usize {
        let kept = &mut self.kept;
        self.grading.gather(
            self.isa,
            stretch,
            from,
            limit,
            quota,
            #[inline(always)]
            |grade, index| kept.push(Candidate::new(grade, first + index)),
        )
    }

    fn keep_best(&mut self) {
        let last = *self.kept.select_nth_unstable(self.k - 1).1;
        self.limit = self.limit.min(last.grade::<G>().bettered());
        self.kept.truncate(self.k);
    }
}

/// With four groups for each of the best k, few of those share one. A long stretch has enough that no load of a peak waits
/// for its store, in an odd number of vectors, so that data with an even period does not keep to a few.
fn groups(length: usize, k: usize) -> usize {
    let vectors = (4 * k).min(length).max((length / 64).min(256)).div_ceil(MAX_LANES);
    MAX_LANES * if vectors > 4 { vectors | 1 } else { vectors }
}
