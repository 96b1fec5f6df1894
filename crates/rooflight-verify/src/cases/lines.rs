//! The shapes and layouts that every op along an axis must handle: reductions, scans, softmax and norms.

use rooflight::DType::{self, BF16, F32};
use rooflight::testing;

use super::repeatable::{batch_invariance, in_any_batch, run_to_run};
use super::{Cases, FORMS, RANK_8, Tier, layouts, nth};
use crate::call::{Form, Input, Recipe, tensor};
use crate::limits;
use crate::placement::Arrangement::{self, ColumnMajor, Dense, Misaligned, Ragged, Stepped, Transposed};
use crate::resident::Resident;

/// Rows and lengths that reach each way in which a device may split the work.
pub const PATHS: [(usize, usize); 6] =
    [(300, 5), (70, 128), (5, 3001), (3, 40_000), (2, 150_001), (1, 1_100_000)];

pub struct Family {
    pub name: &'static str,
    /// They start with f32 and bf16, which get the most cases.
    pub dtypes: &'static [DType],
    /// An op of the family along an axis of `x`, with the options and values whose turn it is.
    pub variant: fn(turn: usize, x: Input, axis: isize) -> Recipe,
    /// Its ops along the last axis whose bits could depend on the order of a sum, without options.
    pub plain: &'static [fn(x: Input) -> Recipe],
    /// False for ops that have only the last axis. They walk down columns when x is transposed.
    pub any_axis: bool,
}

impl Family {
    fn rows(&self, turn: usize, dtype: DType, rows: usize, len: usize) -> Recipe {
        (self.variant)(turn, tensor(dtype, &[rows, len]), -1)
    }

    fn columns(&self, turn: usize, dtype: DType, len: usize, columns: usize) -> Recipe {
        if self.any_axis {
            (self.variant)(turn, tensor(dtype, &[len, columns]), 0)
        } else {
            self.rows(turn, dtype, columns, len).arranged(Transposed).in_form(Form::Into(Transposed))
        }
    }

    pub fn add(&self, cases: &mut Cases) {
        self.add_paths(cases);
        self.add_lengths(cases);
        self.add_many_rows(cases);
        self.add_columns(cases);
        self.add_layouts(cases);
        self.add_repeatable(cases);
    }

    fn add_paths(&self, cases: &mut Cases) {
        cases.group(self.name, "paths");
        for (turn, (rows, len)) in PATHS.into_iter().enumerate() {
            cases.add(
                Tier::Core,
                self.rows(turn, nth(&[BF16, F32], turn), rows, len).in_form(nth(&FORMS[..2], turn / 2)),
            );
        }
        cases.add(Tier::Core, self.columns(0, F32, 30_001, 6));
        cases.add(Tier::Core, self.columns(1, BF16, 37, 1000));
        let general = (self.variant)(2, tensor(F32, &[3, 5, 700]), -1);
        cases.add(Tier::Core, general.arranged(Stepped).in_form(Form::Into(ColumnMajor)));
    }

    /// Either side of each threshold, with few rows and with many.
    fn add_lengths(&self, cases: &mut Cases) {
        cases.group(self.name, "lengths");
        for (number, &dtype) in self.dtypes.iter().enumerate() {
            for (step, threshold) in testing::thresholds(&cases.device, dtype).into_iter().enumerate() {
                let turn = step + 5 * number;
                // On a GPU the rarer dtypes share the thresholds out among them.
                if number >= 2 && turn % 4 != 0 && !cases.device.is_cpu() {
                    continue;
                }
                let sampled = number < 2 && (cases.device.is_cpu() || turn % 8 == 2);
                let tier = Tier::quick_if(sampled && threshold < 1 << 17);
                for len in threshold.max(2) - 1..=threshold + 1 {
                    let few = if len < 1 << 20 { 2 } else { 1 };
                    cases.add(tier, self.rows(turn, dtype, few, len).in_form(nth(&FORMS[..3], len)));
                    let many = ((1 << 18) / len).min(1500) | 1;
                    if many > 3 {
                        cases.add(Tier::Full, self.rows(turn, dtype, many, len));
                    }
                }
            }
        }
    }

    /// More rows than the device works on at once, at every length. The host checks a sample of them.
    fn add_many_rows(&self, cases: &mut Cases) {
        cases.group(self.name, "many-rows");
        let elements = if limits::runs_on_host(&cases.device) { 1 << 21 } else { 1 << 26 };
        for (number, dtype) in [F32, BF16].into_iter().enumerate() {
            for (step, threshold) in testing::thresholds(&cases.device, dtype).into_iter().enumerate() {
                let len = threshold + (step + number) % 2;
                let call = self.plain[0](tensor(dtype, &[elements / len + 3, len]));
                cases.script(Tier::Full, call.to_string(), move |trial| {
                    let mut resident = Resident::new(trial.device, &call, 0)?;
                    resident.run(trial.device)?;
                    trial.judge(|| resident.verify(trial.device, Some(0)))
                });
            }
        }
    }

    fn add_columns(&self, cases: &mut Cases) {
        cases.group(self.name, "columns");
        for (step, threshold) in testing::thresholds(&cases.device, F32).into_iter().enumerate() {
            let turn = step / 4;
            for len in [threshold, threshold + 1] {
                let across = ((1 << 19) / len).clamp(2, nth(&[3, 33, 8], step));
                cases.add(Tier::Full, self.columns(turn, F32, len, across));
                cases.add(Tier::Full, self.columns(turn, F32, across, len));
            }
        }
        let shapes = [(2, 70_001), (100_003, 2), (1031, 257), (20_000, 32), (64, 4096), (5000, 130), (1, 9)];
        for (turn, (len, columns)) in shapes.into_iter().enumerate() {
            let call = self.columns(turn, nth(self.dtypes, turn), len, columns);
            cases.add(
                Tier::quick_if(turn < 3),
                if turn % 2 == 0 { call } else { call.in_form(Form::InPlace) },
            );
        }
        if self.any_axis {
            let shapes = [[5, 300, 24], [3, 9001, 7], [700, 3, 5], [2, 2100, 264]];
            for (turn, shape) in shapes.into_iter().enumerate() {
                let x = tensor(nth(self.dtypes, turn), &shape).arranged(nth(&[Dense, Misaligned], turn));
                cases.add(Tier::quick_if(turn == 0), (self.variant)(turn, x, 1).in_form(nth(&FORMS, turn)));
            }
        }
    }

    fn add_layouts(&self, cases: &mut Cases) {
        cases.group(self.name, "layouts");
        let shapes: [&[usize]; 5] = [&[3, 5, 72], &[2, 7, 1031], &[4, 33, 8], &[2, 3, 20_488], &[3, 130, 19]];
        for (turn, (arrangement, form)) in layouts().enumerate() {
            let axis = if self.any_axis { nth(&[-1, -1, 1, 2, -3, -1, -2], turn) } else { -1 };
            let x = tensor(nth(self.dtypes, turn / 2), nth(&shapes, turn)).arranged(arrangement);
            cases.add(Tier::quick_if(turn % 6 == 1), (self.variant)(turn, x, axis).in_form(form));
        }
        cases.group(self.name, "shapes");
        let odd: [(&[usize], Arrangement); 7] = [
            (&RANK_8, ColumnMajor),
            (&[1], Dense),
            (&[0, 7], Dense),
            (&[3, 0], Dense),
            (&[70_000, 1], Dense),
            (&[1, 1, 9, 1], Stepped),
            (&[70_001], Stepped),
        ];
        for (turn, (shape, arrangement)) in odd.into_iter().enumerate() {
            cases.add(
                Tier::quick_if(turn < 4),
                (self.variant)(0, tensor(F32, shape).arranged(arrangement), -1),
            );
        }
        if self.any_axis {
            cases.add(Tier::Full, (self.variant)(1, tensor(BF16, &RANK_8).arranged(ColumnMajor), 4));
        }
    }

    fn add_repeatable(&self, cases: &mut Cases) {
        cases.group(self.name, "batch-invariance");
        let beyond =
            testing::thresholds(&cases.device, F32).into_iter().step_by(3).map(|threshold| threshold + 8);
        for (turn, len) in
            [4104, 100, 50_257, 131, 17].into_iter().chain(beyond.filter(|&len| len > 16)).enumerate()
        {
            let tier = if turn == 0 { Tier::Core } else { Tier::quick_if(turn == 2) };
            let dtype = limits::within(&cases.device, nth(&[F32, F32, F32, BF16, F32, DType::F64], turn));
            let op = nth(self.plain, turn);
            cases.script(tier, op(tensor(dtype, &[1, len])), move |trial| {
                batch_invariance(trial, op, dtype, len)
            });
        }

        cases.group(self.name, "run-to-run");
        let shapes = [
            ([1, 1_500_000], Dense),
            ([37, 20_001], Dense),
            ([6, 90_000], Transposed),
            ([900, 700], Transposed),
        ];
        for (turn, (shape, arrangement)) in shapes.into_iter().enumerate() {
            let call = nth(self.plain, turn / 3)(tensor(F32, &shape).arranged(arrangement));
            cases.script(Tier::quick_if(turn % 2 == 0), call.to_string(), move |trial| {
                run_to_run(trial, &call)
            });
        }

        let rows = PATHS.map(|(rows, len)| ([rows, len], Ragged));
        for (turn, (shape, arrangement)) in rows.into_iter().chain([([6, 90_000], Transposed)]).enumerate() {
            let (op, dtype) = (nth(self.plain, turn), nth(&[F32, F32, BF16], turn));
            cases.group(self.name, "200-repeats");
            // One row in a block, and one that blocks share.
            let on_every_path = matches!(shape, [5, _] | [2, _]);
            cases.add_repeats(op(tensor(dtype, &shape).arranged(arrangement)), on_every_path);
            if arrangement == Ragged {
                cases.group(self.name, "1-to-1000-rows");
                cases
                    .script(Tier::Full, op(tensor(dtype, &[1, shape[1]])), move |trial| {
                        in_any_batch(trial, op, dtype, shape[1])
                    })
                    .on_every_path = on_every_path;
            }
        }
    }
}
