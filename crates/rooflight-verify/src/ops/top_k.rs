//! Top-k.

use std::cmp::Ordering;
use std::fmt;

use rooflight::DType::{self, Bool, I64};
use rooflight::{Device, Result, Softmax, Tensor, ViewMut};

use super::describe;
use crate::array::HostArray;
use crate::call::{Arg, Input, Output, Recipe, Target, TestedOp, each, written};
use crate::judge::{Judge, Tolerance, Want};
use crate::placement::{Offsets, axis_of, stride};

#[derive(Clone, Copy)]
pub struct TopK {
    pub k: usize,
    pub axis: isize,
    pub largest: bool,
    pub indices: DType,
    /// Whether softmax then overwrites the values, as a router of tokens has it do.
    pub routes: bool,
}

pub fn top(k: usize) -> TopK {
    TopK { k, axis: -1, largest: true, indices: I64, routes: false }
}

impl TopK {
    pub fn of(self, x: Input) -> Recipe {
        let mut shape = x.shape.clone();
        shape[axis_of(&x.shape, self.axis)] = self.k;
        let outputs =
            [x.dtype, self.indices].map(|dtype| Output { dtype, shape: shape.clone(), overwrites: None });
        Recipe::with_outputs(self, vec![x], outputs.into())
    }

    fn finish(&self, device: &Device, values: ViewMut<'_>) -> Result<()> {
        if self.routes { Softmax::new().axis(self.axis).run_in_place(device, values) } else { Ok(()) }
    }
}

/// Of two elements, with NaN above any number.
fn compare(x: &HostArray, a: usize, b: usize) -> Ordering {
    if !x.dtype.is_float() {
        return x.integer(a).cmp(&x.integer(b));
    }
    let (a, b) = (x.float(a), x.float(b));
    a.partial_cmp(&b).unwrap_or(a.is_nan().cmp(&b.is_nan()))
}

impl TestedOp for TopK {
    fn computes(&self) -> bool {
        self.routes
    }

    fn runs_in_place(&self) -> bool {
        false
    }

    fn launch(&self, device: &Device, args: &[Arg<'_>], target: Target<'_>) -> Result<Vec<Tensor>> {
        let op = rooflight::TopK::new(self.k).axis(self.axis).largest(self.largest);
        match target {
            Target::New(_) => {
                let op = if self.indices == I64 { op } else { op.index_dtype(self.indices) };
                let (mut values, indices) = op.run(device, args[0].view())?;
                self.finish(device, values.view_mut()).map(|()| vec![values, indices])
            }
            Target::Into(outs) | Target::InPlace(outs) => {
                let [mut values, indices] = each(outs);
                op.run_into(device, args[0].view(), values.view_mut(), indices)?;
                self.finish(device, values).map(written)
            }
        }
    }

    fn reference(&self, inputs: &[HostArray], judge: &mut Judge<'_>) {
        let (x, shape) = (&inputs[0], judge.shape());
        let axis = axis_of(&x.shape, self.axis);
        let (step, out_step) = (stride(&x.shape, axis), stride(shape, axis));
        let starts = |shape| Offsets::along(shape, |other| other != axis);
        for (start, out_start) in starts(&x.shape).zip(starts(shape)).filter(|_| self.k > 0) {
            let at = |index: usize| start + index * step;
            let better = |a: &usize, b: &usize| {
                let rising = compare(x, at(*a), at(*b));
                if self.largest { rising.reverse() } else { rising }.then(a.cmp(b))
            };
            let mut best: Vec<usize> = (0..x.shape[axis]).collect();
            best.select_nth_unstable_by(self.k - 1, better);
            best.truncate(self.k);
            best.sort_by(better);

            let weight = |index| (x.float(at(index)) - x.float(at(best[0]))).exp();
            let total: f64 = best.iter().map(|&index| weight(index)).sum();
            for (rank, &index) in best.iter().enumerate() {
                let value = match x.dtype {
                    dtype if self.routes => Tolerance::of(dtype).close_to(weight(index) / total),
                    Bool => Want::integer(Bool, x.integer(at(index))),
                    _ => Want::Bits(x.bits(at(index))),
                };
                for (result, want) in [value, Want::Bits(index as u64)].into_iter().enumerate() {
                    judge.turn_to(result);
                    judge.expect(out_start + rank * out_step, want);
                }
            }
        }
    }
}

impl fmt::Display for TopK {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let options = [
            (true, format_args!("{}", self.k)),
            (self.axis != -1, format_args!("axis={}", self.axis)),
            (!self.largest, format_args!("smallest")),
            (self.routes, format_args!("softmax")),
        ];
        describe(f, "top_k", &options)
    }
}
