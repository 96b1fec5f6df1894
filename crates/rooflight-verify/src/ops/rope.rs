//! Rotary embedding. The inputs are x, or queries and keys, and then cos, sin and perhaps the positions.

use std::fmt;

use rooflight::{Device, Result, Tensor};

use super::describe;
use crate::array::HostArray;
use crate::call::{Arg, Input, Recipe, Target, TestedOp, each, launch, written};
use crate::judge::{Judge, Tolerance, Want};
use crate::placement::{axis_of, stride};

#[derive(Clone, Copy)]
pub struct Rope {
    pub interleaved: bool,
    pub per_feature: bool,
    pub seq_axis: isize,
    /// How many inputs it rotates.
    pub rotated: usize,
}

pub const ROPE: Rope = Rope { interleaved: false, per_feature: false, seq_axis: -2, rotated: 1 };

impl Rope {
    pub fn of(self, x: Input, tables: [Input; 2], positions: Option<Input>) -> Recipe {
        self.of_each([x], tables, positions)
    }

    /// Of x, or of queries and keys.
    pub fn of_each<const N: usize>(
        self,
        rotated: [Input; N],
        tables: [Input; 2],
        positions: Option<Input>,
    ) -> Recipe {
        let inputs = rotated.into_iter().chain(tables).chain(positions).collect();
        Recipe::like_inputs(Self { rotated: N, ..self }, inputs, N)
    }

    /// The row of the tables for the features that start at this index of x, unless its position is out of range.
    fn table_row(&self, x: &HostArray, tables: &[HostArray], start: usize) -> Option<usize> {
        let (shape, table) = (&x.shape, &tables[0].shape);
        let tokens = axis_of(shape, self.seq_axis);
        let (batch, token) = (start / stride(shape, 0), start / stride(shape, tokens) % shape[tokens]);
        let entry = |leading: &[usize]| match leading {
            [batches, _] if *batches > 1 => batch * shape[tokens] + token,
            _ => token,
        };
        match tables.get(2) {
            Some(ids) => usize::try_from(ids.integer(entry(&ids.shape))).ok().filter(|&row| row < table[0]),
            None => Some(entry(&table[..table.len() - 1])),
        }
    }

    fn rotate(&self, x: &HostArray, tables: &[HostArray], judge: &mut Judge<'_>) {
        let tolerance = Tolerance::of(x.dtype);
        let [features, entries] = [x, &tables[0]].map(|array| array.shape[array.shape.len() - 1]);
        let pairs = if self.per_feature { entries / 2 } else { entries };
        for start in (0..x.len()).step_by(features.max(1)) {
            let row = self.table_row(x, tables, start);
            for pair in 0..pairs {
                let entry = |table: usize, feature: usize| {
                    let column = if self.per_feature { feature } else { pair };
                    row.map_or(f64::NAN, |row| tables[table].float(row * entries + column))
                };
                let (first, second) =
                    if self.interleaved { (2 * pair, 2 * pair + 1) } else { (pair, pair + pairs) };
                let (a, b) = (x.float(start + first), x.float(start + second));
                for (feature, own, other) in [(first, a, -b), (second, b, a)] {
                    let (p, q) = (own * entry(0, feature), other * entry(1, feature));
                    judge.expect(start + feature, tolerance.against(p + q, p.abs() + q.abs()));
                }
            }
            for index in start + 2 * pairs..start + features {
                judge.expect(index, Want::exact(x.dtype, x.float(index)));
            }
        }
    }
}

impl TestedOp for Rope {
    fn launch(&self, device: &Device, args: &[Arg<'_>], target: Target<'_>) -> Result<Vec<Tensor>> {
        let tables = &args[self.rotated..];
        let op = rooflight::Rope::new(tables[0].view(), tables[1].view());
        let op = op.interleaved(self.interleaved).per_feature(self.per_feature).seq_axis(self.seq_axis);
        let op = tables.get(2).map_or(op, |positions| op.positions(positions.view()));
        match target {
            target if self.rotated == 1 => launch!(op, device, target, args[0].view()),
            Target::New(_) => op.run_qk(device, args[0].view(), args[1].view()).map(|(q, k)| vec![q, k]),
            Target::Into(outs) => {
                let [q_out, k_out] = each(outs);
                op.run_qk_into(device, args[0].view(), args[1].view(), q_out, k_out).map(written)
            }
            Target::InPlace(outs) => {
                let [q, k] = each(outs);
                op.run_qk_in_place(device, q, k).map(written)
            }
        }
    }

    fn reference(&self, inputs: &[HostArray], judge: &mut Judge<'_>) {
        let (rotated, tables) = inputs.split_at(self.rotated);
        for (result, x) in rotated.iter().enumerate() {
            judge.turn_to(result);
            self.rotate(x, tables, judge);
        }
    }
}

impl fmt::Display for Rope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let options = [
            (self.interleaved, format_args!("interleaved")),
            (self.per_feature, format_args!("per_feature")),
            (self.seq_axis != -2, format_args!("seq_axis={}", self.seq_axis)),
        ];
        describe(f, if self.rotated == 2 { "rope_qk" } else { "rope" }, &options)
    }
}
