//! A kernel's parameters, built in the order of its `Params` struct. Every field there is 8 bytes wide, and the
//! kernel does not compile unless the sizes agree. The methods are named for the structs of `space.cuh`.

use arrayvec::ArrayVec;

use crate::DType;
use crate::plan::{Axis, Origin, reciprocal};

const MAX_WORDS: usize = 192 + crate::plan::MAX_WORDS;

pub struct Params {
    words: ArrayVec<u64, MAX_WORDS>,
    /// Whether the kernel's `Index` has 64 bits.
    wide: bool,
}

impl Params {
    pub fn new(wide: bool) -> Self {
        Self { words: ArrayVec::new(), wide }
    }

    pub fn words(&self) -> &[u64] {
        &self.words
    }

    pub fn word(&mut self, word: u64) -> &mut Self {
        self.words.push(word);
        self
    }

    pub fn all(&mut self, words: &[u64]) -> &mut Self {
        self.words.extend(words.iter().copied());
        self
    }

    pub fn count(&mut self, count: usize) -> &mut Self {
        self.word(count as u64)
    }

    pub fn signed(&mut self, values: &[isize]) -> &mut Self {
        self.words.extend(values.iter().map(|&value| value as u64));
        self
    }

    /// Null for an operand that is absent.
    pub fn address(&mut self, origin: impl Into<Option<Origin>>) -> &mut Self {
        self.count(origin.into().map_or(0, |origin| origin.address.addr()))
    }

    /// A `Word` of `dtype`'s compute type.
    pub fn float(&mut self, value: f64, dtype: DType) -> &mut Self {
        self.word(if dtype == DType::F64 { value.to_bits() } else { (value as f32).to_bits().into() })
    }

    pub fn divisor(&mut self, divisor: usize) -> &mut Self {
        let (multiplier, shift) = reciprocal(divisor as u64, if self.wide { 64 } else { 32 });
        self.count(divisor).word(multiplier).word(shift.into())
    }

    /// A `Space` of `rank(axes)` axes, with the strides of the first `operands`.
    pub fn space<const N: usize>(&mut self, axes: &[Axis<N>], operands: usize) -> &mut Self {
        self.count(axes.iter().map(|axis| axis.extent).product());
        for axis in if axes.is_empty() { &[Axis::UNIT] } else { axes } {
            self.divisor(axis.extent).signed(&axis.strides[..operands]);
        }
        self
    }

    /// `Vectors` of rank `outer.len() + 1`, with `per_line` on each line.
    pub fn vectors<const N: usize>(
        &mut self,
        outer: &[Axis<N>],
        line: Axis<N>,
        per_line: usize,
        operands: usize,
    ) -> &mut Self {
        let innermost = Axis { extent: per_line, strides: [0; N] };
        let axes: ArrayVec<_, { crate::MAX_RANK + 1 }> = outer.iter().copied().chain([innermost]).collect();
        self.space(&axes, operands).count(line.extent).signed(&line.strides[..operands])
    }
}

/// The rank of the `Space` for these axes. C++ has no empty arrays.
pub fn rank<const N: usize>(axes: &[Axis<N>]) -> usize {
    axes.len().max(1)
}
