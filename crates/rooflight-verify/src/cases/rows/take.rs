//! `take` and `take_along_axis`: their reference, their step of a program, and their cases.

use std::fmt;

use rooflight::DType::{self, BF16, Bool, F16, F32, I8, I32, I64, U8, U64};
use rooflight::{Device, ErrorKind, Result, Tensor};

use crate::array::{DTYPES, HostArray, range};
use crate::call::{Arg, Form, Input, Recipe, Target, TestedOp, given, launch_apart, tensor};
use crate::cases::{Cases, FORMS, INF, Tier, layouts, nth};
use crate::data::Data;
use crate::failure::refused;
use crate::judge::{Judge, Want};
use crate::ops::program::{Bounds, Quantity, program};
use crate::ops::reduce::Reduction::{ArgMax, Mean};
use crate::ops::reduce::SUM;
use crate::ops::softmax::LOG_SOFTMAX;
use crate::placement::Arrangement::{ColumnMajor, Dense, Drawn, Reversed, Stepped, Transposed};
use crate::placement::{Offsets, axis_of, common_shape, stride};

#[derive(Clone, Copy)]
pub struct Take {
    pub along: bool,
    pub axis: isize,
}

pub const ALONG_ROWS: Take = Take { along: true, axis: -1 };
pub const FROM_TABLE: Take = Take { along: false, axis: 0 };

impl Take {
    /// The shapes of x without its axis and of the indices, as they broadcast to the result's.
    fn aligned(self, x: &[usize], indices: &[usize]) -> [Vec<usize>; 2] {
        let axis = axis_of(x, self.axis);
        let (taken, after) = if self.along { (1, 0) } else { (indices.len(), x.len() - axis - 1) };
        [[&x[..axis], &vec![1; taken], &x[axis + 1..]].concat(), [indices, &vec![1; after]].concat()]
    }

    pub fn of(self, x: Input, indices: Input) -> Recipe {
        let (dtype, shape) = (x.dtype, common_shape(self.aligned(&x.shape, &indices.shape).iter()));
        Recipe::new(self, vec![x, indices], dtype, shape)
    }

    /// Indices of this shape for x. Half of them count from the end, if their dtype can.
    pub fn indices(self, x: &Input, dtype: DType, shape: &[usize]) -> Input {
        let extent = x.shape[axis_of(&x.shape, self.axis)] as f64;
        let lowest = if dtype.is_signed() { -extent - 0.99 } else { 0.0 };
        tensor(dtype, shape).holding(Data::Between(lowest, extent - 0.01))
    }
}

impl TestedOp for Take {
    fn computes(&self) -> bool {
        false
    }

    fn runs_in_place(&self) -> bool {
        false
    }

    fn launch(&self, device: &Device, args: &[Arg<'_>], target: Target<'_>) -> Result<Vec<Tensor>> {
        let indices = args[1].view();
        let op = if self.along { rooflight::Take::along(indices) } else { rooflight::Take::new(indices) };
        launch_apart!(op.axis(self.axis), device, target, args[0].view())
    }

    fn reference(&self, inputs: &[HostArray], judge: &mut Judge<'_>) {
        let (x, indices, dtype) = (&inputs[0], &inputs[1], judge.dtype());
        let axis = axis_of(&x.shape, self.axis);
        let (extent, inner) = (x.shape[axis], stride(&x.shape, axis));
        let [lines, entries] =
            self.aligned(&x.shape, &indices.shape).map(|own| Offsets::broadcast(&own, judge.shape()));
        judge.expect_all(lines.zip(entries).map(|(line, entry)| {
            let index = indices.integer(entry);
            let index = usize::try_from(if index < 0 { index + extent as i128 } else { index });
            let at = index.ok().filter(|&index| index < extent);
            match at.map(|index| (line / inner * extent + index) * inner + line % inner) {
                Some(at) if dtype.is_float() => Want::exact(dtype, x.float(at)),
                Some(at) if dtype.is_fp8() => Want::equal(x.float(at)),
                Some(at) => Want::integer(dtype, x.integer(at)),
                None if dtype.is_float() || dtype.is_fp8() => Want::equal(f64::NAN),
                None => Want::integer(dtype, range(dtype).1),
            }
        }));
    }
}

impl fmt::Display for Take {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}(axis={})", if self.along { "take_along_axis" } else { "take" }, self.axis)
    }
}

impl Quantity<'_> {
    pub fn take(&self, op: Take, indices: &Self) -> Self {
        Self::step(
            op.of(self.input(), indices.input()),
            &[self, indices],
            |x| if op.along { x[0].take_along_axis(&x[1], op.axis) } else { x[0].take(&x[1], op.axis) },
            |call, x| {
                let mut bounds = Bounds::at_corners(call, x);
                let [_, shape] = op.aligned(&self.shape, &indices.shape);
                for (at, entry) in Offsets::broadcast(&shape, &call.outputs[0].shape).enumerate() {
                    // Between two neighbours there is no other index.
                    if x[1].ends(entry).1 - x[1].ends(entry).0 > 1.0 {
                        bounds.forget(at);
                    }
                }
                bounds
            },
        )
    }
}

/// The log-probability of one class of each row, and the row's entropy.
pub fn log_prob(x: Input) -> Recipe {
    let ids = ALONG_ROWS.indices(&x, I64, &x.without(&[-1]).shape);
    log_prob_at(x, ids)
}

fn log_prob_at(x: Input, ids: Input) -> Recipe {
    program("log_prob", [x, ids], |x| {
        let logs = x[0].softmax(LOG_SOFTMAX, None);
        vec![logs.take(ALONG_ROWS, &x[1]), -&(logs.exp() * &logs).per_row(SUM)]
    })
}

/// The op as a step between two others, on an x that is stored or is computed.
fn inside(op: Take, computed: bool, x: Input, indices: Input) -> Recipe {
    program(
        format_args!("{op} of {}", if computed { "a step" } else { "an input" }),
        [x, indices],
        move |x| {
            let source = if computed { &x[0].maximum(1.0) } else { &x[0] };
            vec![source.take(op, &x[1]).minimum(100.0)]
        },
    )
}

pub fn add(cases: &mut Cases) {
    as_ops(cases);
    in_any_order(cases);
    in_programs(cases);
    out_of_range(cases);
}

/// x's shape, the op, and the shape of the indices.
const SHAPES: [(&[usize], Take, &[usize]); 13] = [
    (&[50, 72], FROM_TABLE, &[3, 19]),
    (&[37, 301], ALONG_ROWS, &[37, 5]),
    (&[1000], FROM_TABLE, &[7001]),
    (&[5, 33, 7], Take { along: false, axis: 1 }, &[2, 9]),
    (&[5, 33, 7], Take { along: true, axis: -2 }, &[5, 40, 7]),
    (&[9, 130], Take { along: false, axis: -1 }, &[200]),
    (&[300, 13], ALONG_ROWS, &[300, 1]),
    (&[6, 4, 9], FROM_TABLE, &[]),
    (&[1, 20, 8], Take { along: true, axis: 1 }, &[3, 11, 1]),
    (&[70_001, 3], Take { along: true, axis: 0 }, &[50, 3]),
    (&[1], FROM_TABLE, &[5]),
    (&[4, 9], FROM_TABLE, &[0]),
    (&[2, 3, 2, 5, 2, 3], Take { along: false, axis: 3 }, &[2, 2, 3]),
];

fn index_dtypes() -> Vec<DType> {
    DTYPES.iter().rev().copied().filter(|dtype| dtype.is_integer()).collect()
}

fn as_ops(cases: &mut Cases) {
    cases.group("rows", "take");
    let table = tensor(F32, &[100]);
    let scattered = FROM_TABLE.indices(&table, I32, &[37, 5]).arranged(Transposed);
    cases.add(Tier::Full, FROM_TABLE.of(table, scattered));
    for (turn, (shape, op, taken)) in SHAPES.into_iter().cycle().take(2 * SHAPES.len()).enumerate() {
        let x = tensor(if turn == 0 { BF16 } else { nth(DTYPES, turn / 2 + 6 * (turn % 2)) }, shape);
        let call = op.of(x.clone(), op.indices(&x, nth(&index_dtypes(), turn), taken));
        let tier = if turn == 0 { Tier::Core } else { Tier::quick_if(turn < 3) };
        cases.add(tier, call.in_form(nth(&FORMS[..3], turn)));
    }
    for (turn, (arrangement, form)) in layouts().enumerate().step_by(2) {
        let (shape, op, taken) = nth(&SHAPES[..6], turn / 2);
        let x = tensor(nth(&[F32, F16, U8], turn / 4), shape).arranged(arrangement);
        let indices =
            op.indices(&x, I32, taken).arranged(nth(&[Dense, Transposed, Stepped, Reversed, Dense], turn));
        cases.add(Tier::Full, op.of(x, indices).in_form(form));
    }
    // These dtypes cannot count to the extent, and the first must still count from the end.
    for dtype in [I8, U8] {
        let indices = given(dtype, &[-128.0, -1.0, 0.0, 127.0, 255.0]);
        cases.add(Tier::Full, FROM_TABLE.of(tensor(F32, &[300]), indices));
    }
    let (special, each) =
        (tensor(F32, &[128]).holding(Data::Special), (0..128).map(f64::from).collect::<Vec<_>>());
    cases.add_as(Tier::Full, "special values", FROM_TABLE.of(special, given(I32, &each)));
}

/// Entries that do not lie side by side, from tables in any order. The largest have more than a GPU has threads.
fn in_any_order(cases: &mut Cases) {
    cases.group("rows", "take-orders");
    let shapes: [&[usize]; 4] = [&[67, 45], &[1031, 1100], &[301, 77, 3], &[37, 41, 43, 19]];
    for turn in 0..16 {
        let (shape, arrangement) =
            (nth(&shapes, turn), nth(&[ColumnMajor, Dense, Drawn(turn as u16), Transposed], turn / 4));
        let x = tensor(nth(&[F32, BF16, U8, I64, F16], turn), shape).arranged(arrangement);
        let op = Take { along: turn % 5 == 4, axis: (turn % 3 % shape.len()) as isize };
        let indices = op.indices(&x, nth(&[I64, I64, I32], turn), if op.along { shape } else { &[70] });
        cases.add(if turn == 0 || turn == 4 { Tier::Core } else { Tier::Full }, op.of(x, indices));
    }
    cases.add(
        Tier::Full,
        Take { along: false, axis: 1 }
            .of(tensor(BF16, &[20_001, 7]), given(I64, &[-7.0, 6.0, 0.0].repeat(9))),
    );
}

fn in_programs(cases: &mut Cases) {
    cases.group("rows", "take-inside");
    for (turn, (shape, op, taken)) in SHAPES.into_iter().enumerate() {
        for computed in [false, true] {
            let x = tensor(nth(&[F32, BF16, I32], turn + usize::from(computed)), shape);
            let call = inside(op, computed, x.clone(), op.indices(&x, nth(&index_dtypes(), turn), taken));
            cases.add(Tier::quick_if((turn, computed) == (1, true)), call);
        }
    }
    let x = tensor(F32, &[37, 301]);
    // Each element of the output may be read after another has been written.
    for op in [ALONG_ROWS, Take { along: true, axis: 0 }] {
        let call = inside(op, false, x.clone(), op.indices(&x, I64, &x.shape));
        cases.add(Tier::Full, call.in_form(Form::InPlace));
    }
    let table = tensor(BF16, &[50, 576]);
    let embedded =
        program("centred embedding", [table.clone(), FROM_TABLE.indices(&table, I64, &[3, 7])], |x| {
            let rows = x[0].take(FROM_TABLE, &x[1]);
            vec![&rows - rows.per_row(Mean)]
        });
    cases.add(Tier::Quick, embedded);
    let at_peak = program("at the peak", [x.clone(), x.clone()], |x| {
        let peak = x[0].per_row(ArgMax);
        vec![&x[1] - x[1].take(ALONG_ROWS, &peak), (&x[0] * &x[1]).take(ALONG_ROWS, &peak)]
    });
    cases.add(Tier::Full, at_peak.in_form(Form::InPlace));
    let looked_up = program("at computed indices", [x.clone(), tensor(F32, &[9])], |x| {
        let entries = x[1].take(FROM_TABLE, &x[0].cast(I32));
        vec![&entries - entries.per_row(Mean)]
    });
    cases.add(Tier::Full, looked_up);
    // A picked element need not be the largest of its row, or even a number.
    for dtype in [F32, I32] {
        let x = tensor(dtype, &[300, 13]).holding(Data::Special);
        let picked = program("picked", [x.clone(), ALONG_ROWS.indices(&x, I64, &[300, 1])], |x| {
            vec![(-&x[0]).take(ALONG_ROWS, &x[1])]
        });
        cases.add_as(Tier::Full, "special values", picked);
    }
}

/// The memory round x is NaN or an extreme, but a step out of one row lands in the next, where it shows.
fn out_of_range(cases: &mut Cases) {
    cases.group("rows", "take-out-of-range");
    // An index past 2^32 must not wrap into range, and the infinities stand for the dtype's ends.
    let strays = [13.0, -14.0, INF, -INF, 4_294_967_299.0, -4_294_967_295.0];
    let dtypes =
        [(F32, I64), (I32, I32), (Bool, U64), (BF16, I8), (U64, DType::U32), (I8, U8), (F16, DType::I16)];
    for (turn, (dtype, index_dtype)) in dtypes.into_iter().enumerate() {
        for (number, stray) in
            strays.into_iter().enumerate().filter(|(_, stray)| *stray > 0.0 || index_dtype.is_signed())
        {
            // It comes last, when a careless op has written the rest.
            let indices = |shape: &[usize]| {
                let last = shape.iter().product::<usize>() - 1;
                tensor(index_dtype, shape).holding(Data::Marked(3.0, vec![(last - 1, stray), (last, stray)]))
            };
            let x = tensor(dtype, &[3000, 13]);
            let mut calls = vec![
                Take { along: false, axis: 1 }.of(x.clone(), indices(&[5])),
                ALONG_ROWS.of(x.clone(), indices(&[3000, 1])),
            ];
            if dtype != Bool {
                calls.extend(
                    [false, true]
                        .map(|computed| inside(ALONG_ROWS, computed, x.clone(), indices(&[3000, 1]))),
                );
            }
            if dtype.is_float() {
                calls.push(log_prob_at(x, indices(&[3000, 1])));
            }
            for (kind, call) in calls.into_iter().enumerate() {
                let tier = Tier::quick_if(turn == 0 && matches!(kind, 0 | 4) && (number < 2 || number == 4));
                cases
                    .script(tier, format!("{call} at {stray}"), move |trial| match trial.device.is_cpu() {
                        true => refused(trial.check(&call), ErrorKind::Argument, "out of range"),
                        false => trial.check(&call).map(drop),
                    })
                    .cheap = true;
            }
        }
    }
}
