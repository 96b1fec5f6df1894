//! Arrays of intervals: what each element of a value may be, if every step that led to it kept its own tolerance.

use rooflight::DType;

use crate::array::{HostArray, bits_of_float, bits_of_integer, compute_type, integer_of, range, rounded};
use crate::call::Recipe;
use crate::judge::{Judge, Want};

/// The ends are in the type that the value is computed in, as a device's is, so an op's own reference can take them.
/// Two ends of NaN stand for NaN, and the two infinities for anything, NaN included.
#[derive(Clone)]
pub struct Bounds {
    low: HostArray,
    high: HostArray,
}

impl Bounds {
    pub fn exact(values: &HostArray) -> Self {
        Self { low: values.clone(), high: values.clone() }.computed()
    }

    /// With halves as f32, and true as 1.
    fn computed(self) -> Self {
        let dtype = compute_type(self.low.dtype);
        if dtype == self.low.dtype && dtype != DType::Bool {
            return self;
        }
        let [low, high] = [self.low, self.high].map(|end| {
            HostArray::from_bits(
                dtype,
                &end.shape,
                (0..end.len()).map(|at| bits_of_float(dtype, end.float(at))),
            )
        });
        Self { low, high }
    }

    /// All that the call's reference accepts as each argument goes to either of its ends. That is all it can accept in
    /// between too, wherever the op rises or falls steadily with each.
    pub fn at_corners(call: &Recipe, args: &[&Self]) -> Self {
        Self::at_corners_in(compute_type(call.outputs[0].dtype), call, args)
    }

    /// As [`at_corners`](Self::at_corners), for a result that is rounded to `dtype`.
    pub fn at_corners_in(dtype: DType, call: &Recipe, args: &[&Self]) -> Self {
        let mut corners = vec![Vec::new()];
        for arg in args {
            let ends = &[&arg.low, &arg.high][..1 + usize::from(arg.low.bytes != arg.high.bytes)];
            let extended =
                |corner: &Vec<_>| ends.iter().map(|&end| [&corner[..], &[end]].concat()).collect::<Vec<_>>();
            corners = corners.iter().flat_map(extended).collect();
        }
        let blank = [HostArray::from_bits(dtype, &call.outputs[0].shape, [])];
        let mut bounds = Self { low: blank[0].clone(), high: blank[0].clone() };
        for (number, corner) in corners.into_iter().enumerate() {
            let inputs: Vec<HostArray> = corner.into_iter().cloned().collect();
            let mut note = |at, want| bounds.note(at, want, number > 0);
            call.op.reference(&inputs, &mut Judge::noting(&blank, &mut note));
        }
        bounds.computed()
    }

    /// Makes an element what `want` accepts or, if `also`, adds that to it.
    fn note(&mut self, at: usize, want: Want, also: bool) {
        let dtype = self.low.dtype;
        if !dtype.is_float() {
            let Want::Bits(bits) = want else { unreachable!("a reference's integers are exact") };
            if !also {
                self.low.set_bits(at, bits);
                self.high.set_bits(at, bits);
            }
            return self.include(at, integer_of(dtype, bits));
        }
        let (low, high) = want.ends(dtype);
        let (old_low, old_high) = if also { self.ends(at) } else { (low, high) };
        match low.is_nan() == old_low.is_nan() {
            true => self.set(at, low.min(old_low), high.max(old_high)),
            false => self.forget(at),
        }
    }

    pub fn shape(&self) -> &[usize] {
        &self.low.shape
    }

    pub fn reshaped(&self, shape: &[usize]) -> Self {
        let [low, high] =
            [&self.low, &self.high].map(|end| HostArray { shape: shape.to_vec(), ..end.clone() });
        Self { low, high }
    }

    pub fn len(&self) -> usize {
        self.low.len()
    }

    pub fn ends(&self, at: usize) -> (f64, f64) {
        (self.low.float(at), self.high.float(at))
    }

    /// The largest magnitude.
    pub fn size(&self, at: usize) -> f64 {
        let (low, high) = self.ends(at);
        low.abs().max(high.abs())
    }

    pub fn is_exact(&self, at: usize) -> bool {
        let is_zero = || self.low.dtype.is_float() && self.ends(at) == (0.0, 0.0);
        self.low.bits(at) == self.high.bits(at) || is_zero()
    }

    /// Whether it is a float that may be anything.
    pub fn is_unknown(&self, at: usize) -> bool {
        self.ends(at) == (f64::NEG_INFINITY, f64::INFINITY)
    }

    /// Whether it may be 0, and may be something else.
    pub fn may_be_zero(&self, at: usize) -> bool {
        let (low, high) = self.ends(at);
        low <= 0.0 && 0.0 <= high && low < high
    }

    /// A float in the middle of each, with no doubt about it.
    pub fn middle(&self) -> Self {
        let middle = |at| match self.is_exact(at) {
            true => self.low.bits(at),
            false => bits_of_float(self.low.dtype, self.low.float(at).midpoint(self.high.float(at))),
        };
        Self::exact(&HostArray::from_bits(self.low.dtype, self.shape(), (0..self.len()).map(middle)))
    }

    /// How far it may be from its [`middle`](Self::middle), which is rounded.
    pub fn radius(&self, at: usize) -> f64 {
        if self.is_exact(at) {
            return 0.0;
        }
        let (low, high) = self.ends(at);
        let middle = rounded(self.low.dtype, low.midpoint(high));
        if middle.is_finite() { (middle - low).max(high - middle) } else { f64::INFINITY }
    }

    /// For a float.
    pub fn set(&mut self, at: usize, low: f64, high: f64) {
        self.low.set_bits(at, bits_of_float(self.low.dtype, low));
        self.high.set_bits(at, bits_of_float(self.low.dtype, high));
    }

    /// For an integer.
    pub fn include(&mut self, at: usize, value: i128) {
        let dtype = self.low.dtype;
        self.low.set_bits(at, bits_of_integer(dtype, self.low.integer(at).min(value)));
        self.high.set_bits(at, bits_of_integer(dtype, self.high.integer(at).max(value)));
    }

    /// Moves a float's ends out by `error`, or forgets it if that is not finite.
    pub fn widen(&mut self, at: usize, error: f64) {
        let (low, high) = self.ends(at);
        if error.is_finite() { self.set(at, low - error, high + error) } else { self.forget(at) }
    }

    /// Lets it be anything.
    pub fn forget(&mut self, at: usize) {
        if self.low.dtype.is_float() {
            return self.set(at, f64::NEG_INFINITY, f64::INFINITY);
        }
        let (lowest, highest) = range(self.low.dtype);
        self.include(at, lowest);
        self.include(at, highest);
    }

    /// What an element of a result must be.
    pub fn want(&self, at: usize) -> Want {
        if self.is_exact(at) && !self.low.dtype.is_float() {
            return Want::Bits(self.low.bits(at));
        }
        let (low, high) = self.ends(at);
        Want::Between { low, high }
    }

    /// Whether these are finite, and so narrow on the whole that a slip of a thousandth would show.
    pub fn is_telling(&self) -> bool {
        let total = |term: &dyn Fn(usize) -> f64| (0..self.len()).map(term).sum::<f64>();
        let size = total(&|at| self.size(at));
        size.is_finite() && total(&|at| self.radius(at)) <= 1e-3 * size
    }
}
