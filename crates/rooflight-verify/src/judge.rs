//! The contract's tolerances, and the comparison of a result with its reference.

use rooflight::DType;

use crate::array::{
    HostArray, bits_of_float, bits_of_integer, compute_type, float_of, format, power_of_two, rounded, show,
};
use crate::failure::{Failure, Verdict};

/// What one element of a result must be.
#[derive(Clone, Copy, Debug)]
pub enum Want {
    Bits(u64),
    /// Anything within `error` of `value`, rounded to the result's dtype. Only NaN is near NaN.
    Near {
        value: f64,
        error: f64,
    },
    /// Anything from `low` to `high`, each rounded to the result's dtype. The two infinities admit NaN too.
    Between {
        low: f64,
        high: f64,
    },
}

impl Want {
    /// `value` after wrapping or rounding to `dtype`.
    pub fn integer(dtype: DType, value: i128) -> Self {
        Self::Bits(bits_of_integer(dtype, value))
    }

    /// `value` after one rounding to `dtype`, with the sign of a zero. A NaN may have any payload.
    pub fn exact(dtype: DType, value: f64) -> Self {
        if value.is_nan() && dtype.is_float() {
            Self::equal(value)
        } else {
            Self::Bits(bits_of_float(dtype, value))
        }
    }

    /// `value`, where either zero will do.
    pub fn equal(value: f64) -> Self {
        Self::Near { value, error: 0.0 }
    }

    /// An infinite term cannot excuse a wrong result, so an error that is not finite counts as none.
    pub fn near(value: f64, error: f64) -> Self {
        Self::Near { value, error: if error.is_finite() { error } else { 0.0 } }
    }

    /// The least and the most that it accepts in a float dtype, before they are rounded.
    pub fn ends(self, dtype: DType) -> (f64, f64) {
        match self {
            Self::Bits(bits) => (float_of(dtype, bits), float_of(dtype, bits)),
            Self::Near { value, error } => (value - error, value + error),
            Self::Between { low, high } => (low, high),
        }
    }

    /// Whether it could be a subnormal f32, or the rounding of one, which may be the least normal number.
    fn may_underflow(self, dtype: DType) -> bool {
        let ((low, high), least) = (self.ends(dtype), f64::from(f32::MIN_POSITIVE));
        dtype.is_float() && low <= least && -least <= high
    }

    #[inline]
    fn accepts(self, dtype: DType, bits: u64) -> bool {
        match self {
            Self::Bits(wanted) => bits == wanted,
            Self::Near { value, error } => {
                let got = float_of(dtype, bits);
                (got - value).abs() <= error
                    || (got.is_nan() && value.is_nan())
                    || (rounded(dtype, value - error)..=rounded(dtype, value + error)).contains(&got)
            }
            Self::Between { low, high } => match float_of(dtype, bits) {
                got if got.is_nan() => low.is_nan() || (low, high) == (f64::NEG_INFINITY, f64::INFINITY),
                got => (rounded(dtype, low)..=rounded(dtype, high)).contains(&got),
            },
        }
    }
}

/// How far results computed for one dtype may be off.
#[derive(Clone, Copy)]
pub struct Tolerance {
    /// Of a result, or of its terms where they cancel.
    pub relative: f64,
    /// Of the sum of magnitudes, for sums and scans.
    pub sum: f64,
    /// The gap above 1 in the compute type.
    pub ulp: f64,
    /// The least normal number of the compute type, below which relative accuracy ends.
    tiny: f64,
}

impl Tolerance {
    pub fn of(dtype: DType) -> Self {
        let (digits, highest) = format(compute_type(dtype));
        let (relative, sum) = if dtype == DType::F64 { (1e-12, -48) } else { (1e-5, -19) };
        Self {
            relative,
            sum: power_of_two(sum),
            ulp: power_of_two(1 - digits),
            tiny: power_of_two(1 - highest),
        }
    }

    pub fn widened_to(self, relative: f64) -> Self {
        Self { relative: relative.max(self.relative), ..self }
    }

    pub fn close_to(self, value: f64) -> Want {
        self.against(value, value.abs())
    }

    /// Measures the error against the size of the terms, which may have cancelled.
    pub fn against(self, value: f64, terms: f64) -> Want {
        Want::near(value, self.error(terms))
    }

    pub fn error(self, terms: f64) -> f64 {
        if terms > 0.0 && terms < self.tiny { self.tiny } else { self.relative * terms }
    }

    /// What one more rounding, or one fewer, can change.
    pub fn rounding(self, terms: f64) -> f64 {
        Self { relative: self.ulp, ..self }.error(terms)
    }
}

/// Takes a reference's elements one by one, so that no reference needs memory for its results.
pub struct Judge<'a> {
    results: &'a [HostArray],
    /// The number of the result that is being judged.
    turn: usize,
    /// Where the results are samples of larger ones: the row-major index of their first element there.
    pub start: usize,
    judged: usize,
    wrong: usize,
    /// Its result, its index, and what it should have been.
    first_wrong: Option<(usize, usize, Want)>,
    /// Where subnormals may be flushed: which elements of each result have been accepted so far.
    accepted: Option<Vec<Vec<bool>>>,
    /// Takes each element's want, where there is no result to judge.
    note: Option<&'a mut dyn FnMut(usize, Want)>,
}

impl<'a> Judge<'a> {
    pub fn new(results: &'a [HostArray]) -> Self {
        Self {
            results,
            turn: 0,
            start: 0,
            judged: 0,
            wrong: 0,
            first_wrong: None,
            accepted: None,
            note: None,
        }
    }

    /// One that passes on what the reference wants of results like these.
    pub fn noting(like: &'a [HostArray], note: &'a mut dyn FnMut(usize, Want)) -> Self {
        Self { note: Some(note), ..Self::new(like) }
    }

    /// One that also takes 0 for a subnormal result.
    pub fn flushing(results: &'a [HostArray]) -> Self {
        let accepted = results.iter().map(|got| vec![false; got.len()]).collect();
        Self { accepted: Some(accepted), ..Self::new(results) }
    }

    /// Starts again for another reference, which has to account only for the elements that were wrong.
    pub fn appeal(self) -> Self {
        Self { accepted: self.accepted, ..Self::new(self.results) }
    }

    /// What follows is about this result. At first it is about result 0.
    pub fn turn_to(&mut self, result: usize) {
        self.turn = result;
    }

    pub fn flushes(&self) -> bool {
        self.accepted.is_some()
    }

    pub fn dtype(&self) -> DType {
        self.results[self.turn].dtype
    }

    pub fn shape(&self) -> &'a [usize] {
        &self.results[self.turn].shape
    }

    /// The bits of one element, for a reference that has several right answers.
    pub fn offered(&self, index: usize) -> u64 {
        self.results[self.turn].bits(index)
    }

    #[inline]
    pub fn expect(&mut self, index: usize, want: Want) {
        if let Some(note) = &mut self.note {
            return note(index, want);
        }
        self.judged += 1;
        let (dtype, bits) = (self.dtype(), self.offered(index));
        let mut right = want.accepts(dtype, bits);
        if let Some(accepted) = &mut self.accepted {
            let accepted = &mut accepted[self.turn][index];
            *accepted |= right || (want.may_underflow(dtype) && float_of(dtype, bits) == 0.0);
            right = *accepted;
        }
        if !right {
            self.wrong += 1;
            self.first_wrong.get_or_insert((self.turn, index, want));
        }
    }

    /// A second demand on an element, which flushing does not excuse.
    pub fn expect_also(&mut self, index: usize, want: Want) {
        if !want.accepts(self.dtype(), self.offered(index)) {
            self.wrong += 1;
            self.first_wrong.get_or_insert((self.turn, index, want));
        }
    }

    /// Expects all the elements, in row-major order.
    pub fn expect_all(&mut self, wants: impl Iterator<Item = Want>) {
        wants.enumerate().for_each(|(index, want)| self.expect(index, want));
    }

    /// The verdict on results of which every element must have been judged.
    pub fn complete_verdict(self) -> Verdict {
        let elements: usize = self.results.iter().map(HostArray::len).sum();
        assert_eq!(self.judged, elements, "a reference gives each element once");
        self.verdict()
    }

    pub fn verdict(self) -> Verdict {
        let Some((result, index, want)) = self.first_wrong else { return Ok(()) };
        let HostArray { dtype, ref shape, .. } = self.results[result];
        let expected = match want {
            Want::Bits(bits) => show(dtype, bits),
            Want::Near { value, error } => format!("{value:?} within {error:.1e}"),
            Want::Between { low, high } => format!("{low:?} to {high:?}"),
        };
        let mut position = shape.clone();
        position
            .iter_mut()
            .rev()
            .fold(index, |rest, extent| rest / std::mem::replace(extent, rest % *extent));
        let got = show(dtype, self.results[result].bits(index));
        let which = if self.results.len() > 1 { format!(" of result {result}") } else { String::new() };
        Err(Failure::Mismatch(format!(
            "at {position:?}{which} got {got}, expected {expected}; {} of {} wrong",
            self.wrong, self.judged
        )))
    }
}

/// Demands the bits of `wanted`.
pub fn same_bits(got: &[HostArray], wanted: &[HostArray]) -> Verdict {
    let mut judge = Judge::new(got);
    for (result, wanted) in wanted.iter().enumerate() {
        judge.turn_to(result);
        judge.expect_all((0..wanted.len()).map(|index| Want::Bits(wanted.bits(index))));
    }
    judge.complete_verdict()
}

#[cfg(test)]
mod tests {
    use super::*;
    use DType::{BF16, F32};

    fn accepts(want: Want, dtype: DType, got: f64) -> bool {
        want.accepts(dtype, bits_of_float(dtype, got))
    }

    #[test]
    fn only_nan_is_near_nan() {
        for value in [0.0, 1.0, f64::INFINITY] {
            assert!(!accepts(Want::near(value, f64::MAX), F32, f64::NAN));
            assert!(!accepts(Want::near(value, f64::NAN), F32, f64::NAN));
            assert!(!accepts(Want::near(f64::NAN, f64::MAX), F32, value));
        }
        assert!(accepts(Want::equal(f64::NAN), F32, f64::NAN));
    }

    #[test]
    fn infinite_terms_excuse_nothing() {
        assert!(!accepts(Tolerance::of(F32).close_to(f64::INFINITY), F32, 3e38));
        assert!(!accepts(Tolerance::of(F32).against(0.0, f64::INFINITY), F32, 1.0));
        assert!(accepts(Tolerance::of(F32).close_to(1e39), F32, f64::INFINITY));
    }

    #[test]
    fn flushing_excuses_only_a_zero_for_a_subnormal() {
        let passes = |got, wanted| {
            let got = [HostArray::from_bits(F32, &[], [bits_of_float(F32, got)])];
            let mut judge = Judge::flushing(&got);
            judge.expect(0, Want::exact(F32, wanted));
            judge.verdict().is_ok()
        };
        assert!(passes(0.0, 1e-40) && !passes(2e-40, 1e-40) && !passes(0.0, 2e-38) && !passes(0.0, f64::NAN));
    }

    #[test]
    fn halves_get_one_rounding_and_no_more() {
        let want = Tolerance::of(BF16).close_to(0.268_941_42);
        assert!(accepts(want, BF16, 0.269_531_25));
        assert!(!accepts(want, BF16, 0.267_578_125));
    }
}
