//! Elements as grades, and the two passes that top-k makes over them.

use fearless_simd::prelude::*;

use crate::DType;
use crate::cpu::simd::{Isa, Lane, each_vector, inside, prefetch, vectorize};
use crate::cpu::tuning::{MAX_LANES, PREFETCH_BYTES};

/// So few grades are ranked sooner by counting, which has no branch to miss.
pub const FEW: usize = 64;
/// The longest line that takes only a lane.
pub const SHORT: usize = 32;

/// i32 or i64. It holds an element's bits, and its grade.
pub trait Grade: Lane + SimdIntElement + Into<i64> {
    type Lanes<S: Simd>: SimdInt<S, Element = Self>;

    fn wrapping(number: i64) -> Self;

    /// The next better grade, if there is one.
    fn bettered(self) -> Option<Self> {
        (self != Self::LOWEST).then(|| Self::wrapping(self.into() - 1))
    }
}

impl Grade for i32 {
    type Lanes<S: Simd> = S::i32s;

    fn wrapping(number: i64) -> Self {
        number as Self
    }
}

impl Grade for i64 {
    type Lanes<S: Simd> = S::i64s;

    fn wrapping(number: i64) -> Self {
        number
    }
}

/// The dtype in which elements are graded.
pub fn graded_as(dtype: DType) -> DType {
    if dtype.size() >= 4 || dtype.is_float() { dtype.compute() } else { DType::I32 }
}

/// One formula grades all dtypes of a size, in either order.
#[derive(Clone, Copy)]
pub struct Grading<G> {
    /// The bits that are not a float's sign.
    magnitude: G,
    /// A greater magnitude is a NaN.
    infinity: G,
    flip: G,
}

impl<G: Grade> Grading<G> {
    /// For a dtype that [`graded_as`] gives.
    pub fn new(dtype: DType, ascending: bool) -> Self {
        let (magnitude, infinity) = match dtype {
            DType::F32 => (G::HIGHEST, G::wrapping(f32::INFINITY.to_bits().into())),
            DType::F64 => (G::HIGHEST, G::wrapping(f64::INFINITY.to_bits() as i64)),
            _ => (G::wrapping(!0), G::HIGHEST),
        };
        let sign = if matches!(dtype, DType::U32 | DType::U64) { G::LOWEST.into() } else { 0 };
        Self { magnitude, infinity, flip: G::wrapping(if ascending { sign } else { !sign }) }
    }

    #[inline(always)]
    fn grade<S: Simd>(self, simd: S, bits: G::Lanes<S>) -> G::Lanes<S> {
        let size = bits & self.magnitude;
        let signed = bits.simd_eq(size).select(size, G::Lanes::<S>::splat(simd, G::default()) - size);
        size.simd_gt(self.infinity).select(G::Lanes::<S>::splat(simd, G::HIGHEST), signed) ^ self.flip
    }

    /// Element i belongs to group `i % peaks.len()`, so that no lanes need meet. The groups fill whole vectors.
    pub fn find_peaks(self, isa: Isa, elements: &[G], peaks: &mut [G]) {
        assert!(peaks.len().is_multiple_of(MAX_LANES));
        peaks.fill(G::HIGHEST);
        // SAFETY: that has been checked.
        vectorize!(isa, |simd| unsafe { self.lower_peaks(simd, elements, peaks) })
    }

    #[inline(always)]
    unsafe fn lower_peaks<S: Simd>(self, simd: S, elements: &[G], peaks: &mut [G]) {
        let lanes = G::Lanes::<S>::LEN;
        for layer in elements.chunks(peaks.len()) {
            each_vector(
                layer.len(),
                lanes,
                #[inline(always)]
                |start, count| {
                    let (from, to) =
                        (layer.as_ptr().add(start).cast::<u8>(), peaks.as_mut_ptr().add(start).cast());
                    prefetch(from.wrapping_add(PREFETCH_BYTES));
                    let earlier: G::Lanes<S> = G::load(simd, to, lanes);
                    let lower = earlier.min(self.grade(simd, G::load(simd, from, count)));
                    let lower = if count == lanes {
                        lower
                    } else {
                        inside::<S, G::Lanes<S>>(simd, count).select(lower, earlier)
                    };
                    G::store(to, lanes, lower);
                },
            );
        }
    }

    /// Gives the first places of `order` the grade and the index of each element, best first.
    pub fn sort_few(self, isa: Isa, elements: &[G], order: &mut [(G, u8); FEW]) {
        vectorize!(isa, |simd| self.sort_by_counting(simd, elements, order))
    }

    #[inline(always)]
    fn sort_by_counting<S: Simd>(self, simd: S, elements: &[G], order: &mut [(G, u8); FEW]) {
        let (lanes, mut grades) = (G::Lanes::<S>::LEN, [G::default(); FEW]);
        for (part, grades) in elements.chunks(lanes).zip(grades.chunks_exact_mut(lanes)) {
            // SAFETY: these elements are in the slice.
            self.grade(simd, unsafe { G::load(simd, part.as_ptr().cast(), part.len()) }).store_slice(grades);
        }
        for start in (0..elements.len()).step_by(lanes) {
            let own = G::Lanes::<S>::from_slice(simd, &grades[start..][..lanes]);
            let indices = G::Lanes::<S>::from_fn(simd, G::from_position) + G::from_position(start);
            let mut ranks = G::Lanes::<S>::splat(simd, G::default());
            for (index, &other) in grades[..elements.len()].iter().enumerate() {
                let loses =
                    own.simd_gt(other) | (own.simd_eq(other) & indices.simd_gt(G::from_position(index)));
                ranks = loses.select(ranks + G::wrapping(1), ranks);
            }
            for (index, rank) in (start..elements.len()).zip(ranks.as_slice()) {
                order[rank.to_position()] = (grades[index], index as u8);
            }
        }
    }

    /// Gives each row of `order` the index of each column's element of that rank. Both are packed, and no more than
    /// [`SHORT`] rows high.
    pub unsafe fn sort_columns(self, isa: Isa, elements: *const G, shape: [usize; 2], order: *mut u8) {
        vectorize!(isa, |simd| self.rank_columns(simd, elements, shape, order))
    }

    #[inline(always)]
    unsafe fn rank_columns<S: Simd>(
        self,
        simd: S,
        elements: *const G,
        [rows, columns]: [usize; 2],
        order: *mut u8,
    ) {
        let (zeros, lanes) = (G::Lanes::<S>::splat(simd, G::default()), G::Lanes::<S>::LEN);
        let grades = &mut [zeros; SHORT][..rows];
        for start in (0..columns).step_by(lanes) {
            let count = lanes.min(columns - start);
            for (row, grade) in grades.iter_mut().enumerate() {
                *grade = self.grade(simd, G::load(simd, elements.add(row * columns + start).cast(), count));
            }
            for (row, &own) in grades.iter().enumerate() {
                // A tie goes to the earlier.
                let mut ranks = zeros + G::from_position(row);
                for &earlier in &grades[..row] {
                    ranks = earlier.simd_gt(own).select(ranks - G::wrapping(1), ranks);
                }
                for &later in &grades[row + 1..] {
                    ranks = own.simd_gt(later).select(ranks + G::wrapping(1), ranks);
                }
                for (lane, rank) in ranks.as_slice()[..count].iter().enumerate() {
                    *order.add(rank.to_position() * columns + start + lane) = row as u8;
                }
            }
        }
    }

    /// Passes on the elements from `from` on whose grade is within `limit`, until it has found `quota`. Returns where it
    /// would go on.
    #[inline(always)]
    pub fn gather(
        self,
        isa: Isa,
        elements: &[G],
        from: usize,
        limit: G,
        quota: usize,
        keep: impl FnMut(G, usize),
    ) -> usize {
        vectorize!(isa, |simd| self.gather_words(simd, elements, from, limit, quota, keep))
    }

    /// A word has a bit for each of its elements, so that few branches are missed.
    #[inline(always)]
    fn gather_words<S: Simd>(
        self,
        simd: S,
        elements: &[G],
        from: usize,
        limit: G,
        mut quota: usize,
        mut keep: impl FnMut(G, usize),
    ) -> usize {
        const WORD: usize = u64::BITS as usize;
        for first in (from..elements.len()).step_by(WORD) {
            let part = &elements[first..];
            let mut word = match part.first_chunk::<WORD>() {
                Some(whole) => self.within(simd, whole, limit),
                None => self.within(simd, part, limit),
            };
            while word != 0 {
                let index = first + word.trailing_zeros() as usize;
                keep(self.grade(simd, G::Lanes::<S>::splat(simd, elements[index]))[0], index);
                (word, quota) = (word & (word - 1), quota - 1);
                if quota == 0 {
                    return index + 1;
                }
            }
        }
        elements.len()
    }

    #[inline(always)]
    fn within<S: Simd>(self, simd: S, elements: &[G], limit: G) -> u64 {
        let mut word = 0;
        each_vector(
            elements.len(),
            G::Lanes::<S>::LEN,
            #[inline(always)]
            |start, count| {
                // SAFETY: these elements are in the slice.
                let bits = unsafe { G::load(simd, elements.as_ptr().add(start).cast(), count) };
                word |= (self.grade(simd, bits).simd_le(limit).to_bitmask() & ((1 << count) - 1)) << start;
            },
        );
        word
    }
}

/// The k-th least of some peaks, which fill whole vectors and may be reordered.
pub fn kth_least<G: Grade>(isa: Isa, peaks: &mut [G], k: usize) -> G {
    #[inline(always)]
    fn by_counting<G: Grade, S: Simd>(simd: S, peaks: &[G], k: usize) -> G {
        let (zeros, mut kth) =
            (G::Lanes::<S>::splat(simd, G::default()), G::Lanes::<S>::splat(simd, G::LOWEST));
        for own in peaks.chunks_exact(G::Lanes::<S>::LEN) {
            let (own, mut lesser) = (G::Lanes::<S>::from_slice(simd, own), zeros);
            for &other in peaks {
                lesser = own.simd_gt(other).select(lesser + G::wrapping(1), lesser);
            }
            kth = lesser.simd_lt(G::wrapping(k as i64)).select(kth.max(own), kth);
        }
        kth.reduce_max()
    }

    if peaks.len() > FEW {
        return *peaks.select_nth_unstable(k - 1).1;
    }
    vectorize!(isa, |simd| by_counting(simd, peaks, k))
}
