//! One workload of a grid.

use rooflight::{DType, Device};

use crate::call::{Input, Recipe, tensor};
use crate::ops::sample::{SAMPLE, Sample};

pub const K: usize = 1 << 10;
pub const M: usize = 1 << 20;
/// On normals, this is a temperature of 0.8 on logits with a deviation of 3.
pub const NUCLEUS: Sample = Sample { temperature: 0.8 / 3.0, top_p: 0.9, ..SAMPLE };

#[derive(Clone)]
pub struct Cell {
    /// Gives the shape at full size.
    pub name: String,
    pub call: Recipe,
    /// Whether it is bound by latency. Such a cell has the same size on every device.
    pub small: bool,
    /// An axis along which results are independent, so that a sample of it can be verified.
    pub sampled: Option<usize>,
    /// Whether some of its results are sums over rows, which no such sample can verify.
    pub sums_rows: bool,
    /// The least traffic: each input read once and each output written once.
    pub bytes: usize,
    /// For a cell that is there only to be compared with, the device that is forced onto another algorithm.
    pub baseline: Option<Device>,
}

/// A call, and the axis to sample it along.
pub type SampledCall = (Recipe, Option<usize>);

fn size_of(dtype: DType, shape: &[usize]) -> usize {
    dtype.size() * shape.iter().product::<usize>()
}

pub fn large(name: &str, (call, sampled): SampledCall) -> Cell {
    let read: usize = call.inputs.iter().map(|input| size_of(input.dtype, &input.shape)).sum();
    let bytes = read + call.outputs.iter().map(|out| size_of(out.dtype, &out.shape)).sum::<usize>();
    Cell { name: name.to_owned(), bytes, call, small: false, sampled, sums_rows: false, baseline: None }
}

pub fn small(name: &str, work: SampledCall) -> Cell {
    Cell { small: true, ..large(name, work) }
}

pub fn by_rows(call: Recipe) -> SampledCall {
    (call, Some(0))
}

/// An input with its first extent divided by `shrink`.
pub fn shrunk(shrink: usize, dtype: DType, shape: &[usize]) -> Input {
    let mut x = tensor(dtype, shape);
    x.shape[0] = (shape[0] / shrink).max(1);
    x
}
