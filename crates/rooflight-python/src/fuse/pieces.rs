//! No memory bounds a reduction of draws, which can take hours. A long one is halved until its pieces are short,
//! and Ctrl-C is heard after each. The cuts depend on the shape, the ops and the kind of device alone.

use std::f64::consts::LN_2;
use std::ops::Range;

use pyo3::prelude::*;
use rooflight::{DType, Device, Expr, Moments, Reduce, Tensor, ViewMut};

use super::inputs::{Inputs, Window};
use crate::call::Invocation;
use crate::devices::Home;
use crate::errors::OrRaise;
use crate::trace::tape::{Id, Node, Reduction, Source};

/// A draw takes about as long as this many ops.
const DRAW_COST: usize = 20;
/// A piece keeps at least this many elements for each result, or merging would take longer than reducing.
const LEAST_PER_RESULT: usize = 64;
/// The reductions that follow from those of two parts. A part of a product may overflow where the whole does not.
const MERGED: [&str; 10] =
    ["sum", "min", "max", "any", "all", "mean", "logsumexp", "var", "argmin", "argmax"];

pub struct Pieces<'a, 'py> {
    py: Python<'py>,
    call: &'a Invocation<'a, 'py>,
    inputs: &'a Inputs<'a>,
    /// The node of the values, and for each node whether they need it, and whether they need only their window of it.
    root: Id,
    needed: Vec<bool>,
    windowed: Vec<bool>,
    whole: Vec<Range<usize>>,
    most_elements: u64,
}

fn elements<'a>(ranges: impl IntoIterator<Item = &'a Range<usize>>) -> usize {
    ranges.into_iter().map(Range::len).product()
}

impl<'a, 'py> Pieces<'a, 'py> {
    /// For the values of `root`, unless they are one piece or cannot be cut. It stores the short statistics that they use.
    pub fn of(
        py: Python<'py>,
        call: &'a Invocation<'a, 'py>,
        inputs: &'a mut Inputs<'_>,
        root: Id,
    ) -> PyResult<Option<Self>> {
        let (tape, device) = (inputs.tape, call.device());
        let layout =
            |inputs: &Inputs<'_>, id| Ok::<_, PyErr>(inputs.expr(id)?.result_of(device).or_raise()?.1);
        // A fraction of a second's elements times ops.
        let work: u64 = if let Home::Cuda(_) = call.home() { 1 << 38 } else { 1 << 32 };
        let ops = inputs.needed_by(&[root]).into_iter().filter(|&needed| needed).count();
        let (most_elements, whole) = (work / (DRAW_COST + ops) as u64, layout(inputs, root)?);
        if whole.len() as u64 <= most_elements {
            return Ok(None);
        }
        // The operand with which a node reads its tables, element by element.
        let key = |inputs: &Inputs<'_>, id: Id| {
            let Node::Rows(rows) = &tape.nodes[id] else { return None };
            let key = rows.operands[rows.each?]?;
            (layout(inputs, key).ok()? == layout(inputs, id).ok()?).then_some(key)
        };
        let windowed = tape.needed_by(&[root], |user, operand| {
            inputs.view(user).is_none()
                && (tape.nodes[user].is_elementwise() || key(inputs, user) == Some(operand))
        });
        let cut = || (0..tape.nodes.len()).filter(|&id| windowed[id]);
        let is_draw = |id: Id| matches!(tape.nodes[id], Node::Source(Source::Fill(_)));
        if !cut().any(is_draw) {
            return Ok(None);
        }
        let mut tables = Vec::new();
        for id in cut().filter(|&id| !tape.nodes[id].is_elementwise()) {
            match key(inputs, id) {
                _ if inputs.view(id).is_some() => {}
                Some(key) => tables.extend(tape.nodes[id].operands().filter(|&operand| operand != key)),
                None if layout(inputs, id)?.len() as u64 > most_elements => return Ok(None),
                None => {
                    let values = inputs.expr(id)?;
                    inputs.store(id, call.run(usize::MAX, |device| values.run(device))?)?;
                }
            }
        }
        let (tables, needed) = (inputs.needed_by(&tables), inputs.needed_by(&[root]));
        if cut().any(|id| tables[id] && (is_draw(id) || inputs.view(id).is_some())) {
            return Ok(None);
        }
        let whole = whole.shape().iter().map(|&extent| 0..extent).collect();
        Ok(Some(Self { py, call, inputs, root, needed, windowed, whole, most_elements }))
    }

    fn values(&self, window: &Window) -> PyResult<Expr<'static>> {
        let built = self.inputs.build(&self.needed, |id| if self.windowed[id] { window } else { &[] })?;
        Ok(built.expr(self.root).clone())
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
        self.call.run(usize::MAX, |device| work(device).and_then(|done| device.synchronize().map(|()| done)))
    }

    pub fn moments(&self) -> PyResult<Moments> {
        self.moments_in(&self.whole)
    }

    fn moments_in(&self, window: &Window) -> PyResult<Moments> {
        if let Some((_, [first, second])) = self.cut(window) {
            return Ok(self.moments_in(&first)?.merge(&self.moments_in(&second)?));
        }
        let values = self.values(window)?;
        self.run(|device| values.moments(device))
    }

    /// A valid reduction, which keeps its axes and gives the dtype `result`.
    pub fn reduce(&self, reduction: &Reduction, result: DType) -> PyResult<Tensor> {
        let (all, device) = (self.values(&[])?, self.call.device());
        let (values, _) = all.result_of(device).or_raise()?;
        let (_, kept) = all.reduce(reduction.op.clone().keepdims(true)).result_of(device).or_raise()?;
        let wide = |dtype| if matches!(dtype, DType::F16 | DType::BF16) { DType::F32 } else { dtype };
        // The gap between two means needs more digits than the values have.
        let widest = if let Home::Wgpu(_) = self.call.home() { DType::F32 } else { DType::F64 };
        let own = reduction.op.clone().ddof(0);
        let axes: Vec<_> =
            (0..).zip(kept.shape()).filter(|(_, extent)| **extent == 1).map(|(axis, _)| axis).collect();
        let fields = match &*reduction.name {
            "var" => vec![("var", own, widest), ("mean", Reduce::mean().axes(&axes), widest)],
            "argmin" => vec![("argmin", own, result), ("min", Reduce::min().axes(&axes), wide(values))],
            "argmax" => vec![("argmax", own, result), ("max", Reduce::max().axes(&axes), wide(values))],
            name => vec![(name, own, wide(result))],
        };
        let reduced = kept.shape().iter().map(|&extent| extent == 1).collect();
        let reducing = Reducing { pieces: self, reduction, fields, reduced };
        let mut tensor = reducing.tensor(&self.whole, result)?;
        reducing.fill(&self.whole, vec![tensor.view_mut()], true).map(|()| tensor)
    }
}

struct Reducing<'a, 'py> {
    pieces: &'a Pieces<'a, 'py>,
    reduction: &'a Reduction,
    /// The reductions of two parts from which that of both follows, with their names and dtypes.
    fields: Vec<(&'a str, Reduce, DType)>,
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
        let can_merge = self.count(window) >= 2 * LEAST_PER_RESULT && MERGED.contains(&&*self.reduction.name);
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
                let values = self.pieces.values(window)?;
                self.fields.iter().zip(outs).try_for_each(|((_, op, dtype), out)| {
                    let reduced = match *dtype {
                        _ if is_final => values.reduce(self.reduction.op.clone().keepdims(true)),
                        DType::F64 => {
                            values.cast(DType::F64).reduce(op.clone().keepdims(true).dtype(DType::F64))
                        }
                        _ => values.reduce(op.clone().keepdims(true).dtype(*dtype)),
                    };
                    self.pieces.run(|device| reduced.run_into(device, out))
                })
            }
        }
    }

    fn fields_of(&self, window: &Window) -> PyResult<Vec<Tensor>> {
        let tensors = self.fields.iter().map(|&(.., dtype)| self.tensor(window, dtype));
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
        let field = |(number, &(name, ..)): (usize, &(&str, Reduce, DType))| {
            let (a, b) = pair(number);
            match name {
                "sum" => a + b,
                "min" | "all" => a.minimum(b),
                "max" | "any" => a.maximum(b),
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
