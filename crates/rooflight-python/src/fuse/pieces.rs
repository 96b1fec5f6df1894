//! No memory bounds a reduction of draws, which can take hours. A long one is halved until its pieces are short,
//! and Ctrl-C is heard after each. The cuts depend on the shape, the ops and the kind of device alone.

use std::f64::consts::LN_2;
use std::ops::Range;

use pyo3::prelude::*;
use rooflight::{DType, Device, Expr, Moments, Reduce, Tensor, ViewMut};

use super::program::{Program, Window};
use crate::call::Invocation;
use crate::devices::Home;
use crate::errors::OrRaise;
use crate::ops::reduce::reduction;
use crate::trace::tape::Reduction;

/// A draw takes about as long as this many ops.
const DRAW_COST: usize = 20;
/// A piece keeps at least this many elements for each result, or merging would take longer than reducing.
const LEAST_PER_RESULT: usize = 64;

pub struct Pieces<'a, 'py> {
    py: Python<'py>,
    call: &'a Invocation<'a, 'py>,
    program: &'a Program<'a>,
    whole: Vec<Range<usize>>,
    most_elements: u64,
}

fn elements<'a>(ranges: impl IntoIterator<Item = &'a Range<usize>>) -> usize {
    ranges.into_iter().map(Range::len).product()
}

impl<'a, 'py> Pieces<'a, 'py> {
    /// For values of this shape, unless they are one piece.
    pub fn of(
        py: Python<'py>,
        call: &'a Invocation<'a, 'py>,
        program: &'a Program<'a>,
        shape: &[usize],
    ) -> Option<Self> {
        // A fraction of a second's elements times ops.
        let work: u64 = if let Home::Cuda(_) = call.home() { 1 << 38 } else { 1 << 32 };
        let most_elements =
            work / (DRAW_COST + program.needed.iter().filter(|&&needed| needed).count()) as u64;
        (shape.iter().product::<usize>() as u64 > most_elements).then(|| Self {
            py,
            call,
            program,
            whole: shape.iter().map(|&extent| 0..extent).collect(),
            most_elements,
        })
    }

    /// The axis along which a window is cut, and its two parts, unless it is short enough.
    fn cut(&self, window: &Window) -> Option<(usize, [Vec<Range<usize>>; 2])> {
        let axis = window.iter().position(|range| range.len() > 1)?;
        let middle = window[axis].start + window[axis].len().next_power_of_two() / 2;
        let mut parts = [window.to_vec(), window.to_vec()];
        (parts[0][axis].end, parts[1][axis].start) = (middle, middle);
        (elements(window) as u64 > self.most_elements).then_some((axis, parts))
    }

    fn run<T: Send>(&self, work: impl FnOnce(&Device) -> rooflight::Result<T> + Send) -> PyResult<T> {
        self.py.check_signals()?;
        self.call.run(0, |device| work(device).and_then(|done| device.synchronize().map(|()| done)))
    }

    pub fn moments(&self) -> PyResult<Moments> {
        self.moments_in(&self.whole)
    }

    fn moments_in(&self, window: &Window) -> PyResult<Moments> {
        if let Some((_, [first, second])) = self.cut(window) {
            return Ok(self.moments_in(&first)?.merge(&self.moments_in(&second)?));
        }
        let values = self.program.expr(window)?;
        self.run(|device| values.moments(device))
    }

    /// A valid reduction of values of the dtype `values`, which keeps its axes and gives the dtype `result`.
    pub fn reduce(&self, reduction: &Reduction, values: DType, result: DType) -> PyResult<Tensor> {
        let rank = self.whole.len();
        let is_reduced = |axis| {
            let is_it = |&own: &isize| own.rem_euclid(rank as isize) == axis as isize;
            reduction.axes.as_ref().is_none_or(|axes| axes.0.iter().any(is_it))
        };
        let wide = |dtype| if matches!(dtype, DType::F16 | DType::BF16) { DType::F32 } else { dtype };
        // The gap between two means needs more digits than the values have.
        let widest = if let Home::Wgpu(_) = self.call.home() { DType::F32 } else { DType::F64 };
        let fields = match &*reduction.name {
            "var" => vec![("var", widest), ("mean", widest)],
            "argmin" => vec![("argmin", result), ("min", wide(values))],
            "argmax" => vec![("argmax", result), ("max", wide(values))],
            name => vec![(name, wide(result))],
        };
        let reducing =
            Reducing { pieces: self, reduction, fields, reduced: (0..rank).map(is_reduced).collect() };
        let mut tensor = reducing.tensor(&self.whole, result)?;
        reducing.fill(&self.whole, vec![tensor.view_mut()], true).map(|()| tensor)
    }
}

struct Reducing<'a, 'py> {
    pieces: &'a Pieces<'a, 'py>,
    reduction: &'a Reduction,
    /// The reductions of two parts from which that of both follows, with their dtypes.
    fields: Vec<(&'a str, DType)>,
    /// For each axis.
    reduced: Vec<bool>,
}

impl Reducing<'_, '_> {
    /// The elements that make each result.
    fn count(&self, window: &Window) -> usize {
        elements(window.iter().zip(&self.reduced).filter_map(|(range, &reduced)| reduced.then_some(range)))
    }

    fn tensor(&self, window: &Window, dtype: DType) -> PyResult<Tensor> {
        let shape =
            window.iter().zip(&self.reduced).map(|(range, &reduced)| if reduced { 1 } else { range.len() });
        Tensor::zeros(self.pieces.call.device(), dtype, &shape.collect::<Vec<_>>()).or_raise()
    }

    /// Writes the window's result if it `is_final`, and else each of its fields.
    fn fill(&self, window: &Window, outs: Vec<ViewMut<'_>>, is_final: bool) -> PyResult<()> {
        // A part of a product may overflow where the whole does not.
        let can_merge = self.count(window) >= 2 * LEAST_PER_RESULT && self.reduction.name != "prod";
        match self.pieces.cut(window) {
            Some((axis, [first, second])) if !self.reduced[axis] => {
                let halves = outs.into_iter().map(|out| out.split_at(axis as isize, first[axis].len()));
                let (left, right) = halves.collect::<rooflight::Result<_>>().or_raise()?;
                self.fill(&first, left, is_final)?;
                self.fill(&second, right, is_final)
            }
            Some((_, [first, second])) if can_merge => {
                let (a, b) = (self.fields_of(&first)?, self.fields_of(&second)?);
                let mut merged = self.merged(&a, &b, self.count(&first), self.count(window));
                if is_final && self.reduction.name == "var" {
                    let count = self.count(window);
                    merged[0] =
                        &merged[0] * (count as f64 / count.saturating_sub(self.reduction.ddof) as f64);
                }
                let mut fields = merged.iter().zip(outs);
                fields.try_for_each(|(own, out)| {
                    self.pieces.run(|device| own.cast(out.dtype()).run_into(device, out))
                })
            }
            _ => {
                let values = self.pieces.program.expr(window)?;
                self.fields.iter().zip(outs).try_for_each(|(&(name, dtype), out)| {
                    let (values, op): (_, Reduce) = if is_final {
                        (values.clone(), self.reduction.op.clone().keepdims(true))
                    } else {
                        let values = if dtype == DType::F64 { values.cast(dtype) } else { values.clone() };
                        (values, reduction(name, self.reduction.axes.as_ref(), true, None, 0)?)
                    };
                    self.pieces.run(|device| values.reduce(op).run_into(device, out))
                })
            }
        }
    }

    fn fields_of(&self, window: &Window) -> PyResult<Vec<Tensor>> {
        let tensors = self.fields.iter().map(|&(_, dtype)| self.tensor(window, dtype));
        let mut tensors = tensors.collect::<PyResult<Vec<_>>>()?;
        self.fill(window, tensors.iter_mut().map(Tensor::view_mut).collect(), false).map(|()| tensors)
    }

    /// The fields of `count` elements, from those of the first `before` and those of the rest.
    fn merged<'t>(
        &self,
        first: &'t [Tensor],
        second: &'t [Tensor],
        before: usize,
        count: usize,
    ) -> Vec<Expr<'t>> {
        let pair = |field: usize| (Expr::from(&first[field]), Expr::from(&second[field]));
        let share = before as f64 / count as f64;
        let mean = |(a, b): (Expr<'t>, Expr<'t>)| a.equal(&b).select(&a, &a * share + &b * (1.0 - share));
        let field = |(number, &(name, _)): (usize, &(&str, DType))| {
            let (a, b) = pair(number);
            match name {
                "sum" => a + b,
                "min" => a.minimum(b),
                "max" => a.maximum(b),
                "mean" => mean((a, b)),
                "logsumexp" => a.equal(&b).select(&a + LN_2, a.maximum(&b) + (-(&a - &b).abs()).softplus()),
                "var" => mean((a, b)) + ((pair(1).0 - pair(1).1) * (share * (1.0 - share)).sqrt()).powi(2),
                _ => {
                    let (best, rival) = pair(1);
                    let holds =
                        if name == "argmin" { best.less_equal(rival) } else { best.greater_equal(rival) };
                    (holds | best.not_equal(&best)).select(a, b + before)
                }
            }
        };
        self.fields.iter().enumerate().map(field).collect()
    }
}
