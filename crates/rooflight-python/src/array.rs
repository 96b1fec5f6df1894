//! What all kinds of array have in common.

use std::ops::Range;

use rooflight::{DType, Layout};

use crate::devices::Home;

/// An array's memory, which a Python object keeps alive.
#[derive(Clone, Copy)]
pub struct Array {
    pub home: Home,
    /// Of the element whose indices are all 0.
    pub address: usize,
    pub dtype: DType,
    pub layout: Layout,
    pub writable: bool,
}

impl Array {
    /// The extent and the stride in bytes of each axis that has more than one element.
    fn steps(&self) -> impl Iterator<Item = (i128, i128)> {
        let axes = self.layout.shape().iter().zip(self.layout.strides()).filter(|(extent, _)| **extent > 1);
        axes.map(|(&extent, &stride)| (extent as i128, stride as i128 * self.dtype.size() as i128))
    }

    /// The bytes that it spans along the axes whose strides pass `counts`.
    fn span(&self, counts: impl Fn(i128) -> bool) -> Range<i128> {
        let first = self.address as i128..(self.address + self.dtype.size()) as i128;
        self.steps().filter(|&(_, stride)| counts(stride)).fold(first, |bytes, (extent, stride)| {
            let reach = (extent - 1) * stride;
            bytes.start + reach.min(0)..bytes.end + reach.max(0)
        })
    }

    /// False only if the two have no byte in common.
    pub fn may_overlap(&self, other: &Self) -> bool {
        if self.home != other.home || self.layout.is_empty() || other.layout.is_empty() {
            return false;
        }
        let [a, b] = [self, other].map(|array| array.span(|_| true));
        let mut periods = self.steps().chain(other.steps()).map(|(_, stride)| stride.abs());
        a.start < b.end
            && b.start < a.end
            && (self.address == other.address || !periods.any(|period| self.takes_turns(other, period)))
    }

    /// Whether each keeps to its own part of every `period` bytes, as the queries and keys of a fused row do.
    fn takes_turns(&self, other: &Self, period: i128) -> bool {
        period > 0 && {
            let [a, b] = [self, other].map(|array| array.span(|stride| stride % period != 0));
            let lead = (b.start - a.start).rem_euclid(period);
            a.end - a.start <= lead && lead + (b.end - b.start) <= period
        }
    }

    /// Whether the two are the same memory, element for element.
    pub fn coincides(&self, other: &Self) -> bool {
        (self.address, self.dtype.size(), &self.layout) == (other.address, other.dtype.size(), &other.layout)
    }
}

/// What an error says of a dtype that is none of the library's.
pub const EXPECTED_DTYPES: &str = "bool, an integer, a float of 16 to 64 bits, float8_e4m3fn or float8_e5m2";

/// A dtype's name in NumPy and PyTorch.
pub fn dtype_name(dtype: DType) -> String {
    let bits = 8 * dtype.size();
    match dtype {
        DType::Bool => "bool".into(),
        DType::BF16 => "bfloat16".into(),
        DType::F8E4M3 => "float8_e4m3fn".into(),
        DType::F8E5M2 => "float8_e5m2".into(),
        _ if dtype.is_float() => format!("float{bits}"),
        _ if dtype.is_signed() => format!("int{bits}"),
        _ => format!("uint{bits}"),
    }
}
