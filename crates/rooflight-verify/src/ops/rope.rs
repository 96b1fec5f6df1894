//! Rotary embedding. The inputs are x, cos, sin and, if there is a fourth, the positions.

use std::fmt;

use rooflight::{Device, Result, Tensor};

use super::describe;
use super::parts::{Parts, Two, launch_two};
use crate::array::Array;
use crate::call::{Arg, Call, Input, Op, Target, launch};
use crate::judge::{Judge, Tolerance, Want};
use crate::placement::{axis_of, stride};

#[derive(Clone, Copy)]
pub struct Rope {
    pub interleaved: bool,
    pub seq_axis: isize,
    /// How x parts into queries and keys, for the op that rotates both.
    pub qk: Option<Parts>,
}

pub const ROPE: Rope = Rope { interleaved: false, seq_axis: -2, qk: None };

impl Rope {
    /// Takes the first `heads` heads of an x with four axes as queries, and the rest as keys.
    pub fn with_queries(self, heads: usize, apart: bool) -> Self {
        Self { qk: Some(Parts { axis: if self.seq_axis == -2 { 1 } else { 2 }, at: heads, apart }), ..self }
    }

    pub fn of(self, x: Input, [cos, sin]: [Input; 2], positions: Option<Input>) -> Call {
        Call::like_input(self, [x, cos, sin].into_iter().chain(positions).collect(), None)
    }

    /// The row of the tables for the features that start at this index of x, unless its position is out of range.
    fn table_row(&self, inputs: &[Array], start: usize) -> Option<usize> {
        let (shape, table) = (&inputs[0].shape, &inputs[1].shape);
        let tokens = axis_of(shape, self.seq_axis);
        let (batch, token) = (start / stride(shape, 0), start / stride(shape, tokens) % shape[tokens]);
        let entry = |leading: &[usize]| match leading {
            [batches, _] if *batches > 1 => batch * shape[tokens] + token,
            _ => token,
        };
        match inputs.get(3) {
            Some(ids) => usize::try_from(ids.integer(entry(&ids.shape))).ok().filter(|&row| row < table[0]),
            None => Some(entry(&table[..table.len() - 1])),
        }
    }
}

impl Op for Rope {
    fn launch(&self, device: &Device, args: &[Arg<'_>], target: Target<'_>) -> Result<Option<Tensor>> {
        let op = rooflight::Rope::new(args[1].view(), args[2].view());
        let op = op.interleaved(self.interleaved).seq_axis(self.seq_axis);
        let op = args.get(3).map_or(op, |positions| op.positions(positions.view()));
        let Some(parts) = self.qk else { return launch!(op, device, target, args[0].view()) };
        parts.launch(device, args[0], target, |two| {
            launch_two!(op, device, two, run_qk, run_qk_into, run_qk_in_place)
        })
    }

    fn reference(&self, inputs: &[Array], judge: &mut Judge<'_>) {
        let (x, tolerance) = (&inputs[0], Tolerance::of(inputs[0].dtype));
        let [features, pairs] = [x, &inputs[1]].map(|array| array.shape[array.shape.len() - 1]);
        for start in (0..x.len()).step_by(features.max(1)) {
            let row = self.table_row(inputs, start);
            for pair in 0..pairs {
                let [cos, sin] =
                    [1, 2].map(|table| row.map_or(f64::NAN, |row| inputs[table].float(row * pairs + pair)));
                let (first, second) =
                    if self.interleaved { (2 * pair, 2 * pair + 1) } else { (pair, pair + pairs) };
                let (a, b) = (x.float(start + first), x.float(start + second));
                for (feature, p, q) in [(first, a * cos, -b * sin), (second, a * sin, b * cos)] {
                    judge.expect(start + feature, tolerance.against(p + q, p.abs() + q.abs()));
                }
            }
            for index in start + 2 * pairs..start + features {
                judge.expect(index, Want::exact(x.dtype, x.float(index)));
            }
        }
    }
}

impl fmt::Display for Rope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let options = [
            (self.interleaved, format_args!("interleaved")),
            (self.seq_axis != -2, format_args!("seq_axis={}", self.seq_axis)),
            (self.qk.is_some(), format_args!("queries={}", self.qk.map_or(0, |parts| parts.at))),
            (self.qk.is_some_and(|parts| parts.apart), format_args!("apart")),
        ];
        describe(f, if self.qk.is_some() { "rope_qk" } else { "rope" }, &options)
    }
}
