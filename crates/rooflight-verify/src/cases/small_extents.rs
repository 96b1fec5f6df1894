//! What the CPU takes in bricks, or row by row where it lies: small extents, and operands in different orders.

use rooflight::DType::{BF16, Bool, F16, F32, F64, I32, I64, U8, U32};

use super::lines::Family;
use super::rows::take::Take;
use super::{Cases, FLOATS, FORMS, Tier, norm, nth, reduce, scan, softmax};
use crate::array::DTYPES;
use crate::call::{Form, tensor};
use crate::data::Data;
use crate::judge::same_bits;
use crate::ops::map::{ADD, DIVIDE, LESS, MULTIPLY, SUBTRACT, select};
use crate::ops::rope::{ROPE, Rope};
use crate::ops::top_k::{TopK, top};
use crate::placement::Arrangement::{
    self, ColumnMajor, Dense, Drawn, Permuted, Ragged, Reversed, Transposed,
};

/// Their runs have each size that is copied in its own way, and their last bricks are partial, down to one line.
const SHAPES: [&[usize]; 8] = [
    &[1025, 4, 2],
    &[301, 6, 3],
    &[37, 5, 9, 7],
    &[3, 700, 2, 5],
    &[70, 40, 13],
    &[5, 256, 3, 6],
    &[130, 3, 21],
    &[9, 11, 2, 50],
];

fn arrangement(turn: usize) -> Arrangement {
    nth(&[Dense, Ragged, ColumnMajor, Permuted, Reversed, Transposed, Drawn(turn as u16)], turn)
}

fn form(turn: usize) -> Form {
    nth(&[Form::Allocating, Form::InPlace, Form::Into(Drawn(100 + turn as u16))], turn)
}

pub fn add(cases: &mut Cases) {
    if !cases.device.is_cpu() {
        return;
    }
    for family in [&reduce::FAMILY, &scan::FAMILY, &softmax::FAMILY, &norm::FAMILY] {
        cases.group(family.name, "small-extents");
        lines(cases, family);
        dense_rows_keep_their_bits(cases, family);
    }
    maps(cases);
    lone_steps(cases);
    takes(cases);
    short_top_k(cases);
    few_pairs(cases);
}

fn lines(cases: &mut Cases, family: &Family) {
    for turn in 0..120 {
        let shape = nth(&SHAPES, turn);
        let axis = if family.any_axis { ((1 + turn / 8) % shape.len()) as isize } else { -1 };
        let x = tensor(nth(family.dtypes, turn + turn / 7), shape).arranged(arrangement(turn));
        let form = if family.name == "reduce" && turn % 3 == 1 { Form::Allocating } else { form(turn) };
        cases.add(Tier::quick_if(turn < 24), (family.variant)(turn / 2, x, axis).in_form(form));
    }
    // These are too long for bricks.
    for turn in 0..21 {
        let (shape, axis) = nth(&[([300, 20, 9], 0), ([2, 700, 3], 1), ([9, 3, 1030], 2)], turn);
        let x = tensor(nth(family.dtypes, turn / 2), &shape).arranged(arrangement(turn));
        let call = (family.variant)(turn, x, if family.any_axis { axis } else { -1 });
        cases.add(
            Tier::quick_if(turn < 16),
            call.in_form(nth(&[Form::Allocating, Form::Into(ColumnMajor)], turn / 9)),
        );
    }
    // The smaller is shared among threads only in a burst of calls.
    for shape in [[3001, 5, 6], [30_001, 5, 6]] {
        cases.add_repeats(family.plain[0](tensor(F32, &shape).arranged(Transposed)), true);
    }
}

/// Whatever the order of the other axes, and of the result's.
fn dense_rows_keep_their_bits(cases: &mut Cases, family: &Family) {
    let shapes = [[301, 3, 5], [7, 90, 21], [5, 40, 50], [19, 3, 200], [3, 3, 1500], [2, 5, 70_001]];
    for (turn, shape) in shapes.into_iter().enumerate() {
        for (number, op) in family.plain.iter().enumerate() {
            let x = tensor(nth(&[F32, BF16, F64], turn + number), &shape).holding(Data::Spikes);
            let (dense, turned) = (op(x.clone()), op(x.arranged(Permuted)).in_form(Form::Into(ColumnMajor)));
            cases.script(
                Tier::quick_if(number == 0 && turn < 5),
                format!("{turned} as if dense"),
                move |trial| {
                    let [got, wanted] =
                        [&turned, &dense].map(|call| trial.results(call, &mut dense.generate()));
                    let (got, wanted) = (got?, wanted?);
                    trial.judge(|| same_bits(&got, &wanted))
                },
            );
        }
    }
}

fn maps(cases: &mut Cases) {
    cases.group("map", "small-extents");
    for turn in 0..120 {
        let (shape, dtype) = (nth(&SHAPES, turn), nth(&[F32, BF16, U8, I64, F64], turn));
        let kept: Vec<_> = (0..)
            .zip(shape)
            .map(|(axis, &extent)| if (turn / 8) >> axis & 1 == 0 { extent } else { 1 })
            .collect();
        let (a, b) = (
            tensor(dtype, shape).arranged(arrangement(turn)),
            tensor(dtype, &kept).arranged(arrangement(turn / 3)),
        );
        let call = match turn / 3 % 3 {
            0 => SUBTRACT.of(a, b).in_form(form(turn)),
            1 => LESS.of(b, a),
            _ => select(tensor(Bool, &shape[1..]).arranged(ColumnMajor), b, a, dtype),
        };
        cases.add(Tier::quick_if(turn % 5 < 2), call);
    }
}

/// Either input may be the same along a row, or in every row.
fn lone_steps(cases: &mut Cases) {
    cases.group("map", "lone-steps");
    for (number, len) in [4, 8, 17, 29, 64, 301, 16_385].into_iter().enumerate() {
        for turn in 0..16 {
            let (op, dtype) =
                (nth(&[SUBTRACT, DIVIDE, ADD, MULTIPLY], turn + number), nth(&FLOATS, turn / 4));
            let rows = 20_000usize.div_ceil(len);
            let x = tensor(dtype, &[2, rows, len]).arranged(nth(&[Ragged, Dense, Permuted], turn));
            let other = tensor(dtype, nth(&[&[rows, 1][..], &[len], &[2, rows, len], &[2, 1, 1], &[]], turn));
            let other = other.holding(if turn % 2 == 0 { Data::Special } else { Data::Plain });
            let call = if turn % 3 == number % 3 {
                op.of(other, x)
            } else {
                op.of(x, other).in_form(nth(&FORMS[..3], turn / 2))
            };
            cases.add(Tier::quick_if(number % 3 == 0), call);
        }
    }
}

fn takes(cases: &mut Cases) {
    cases.group("rows", "take-slices");
    for turn in 0..90 {
        let shape = nth(&[&SHAPES[..], &[&[40_001, 2], &[3, 3, 3001]]].concat(), turn);
        let op = Take { along: false, axis: (turn / 10 % shape.len()) as isize };
        let x = tensor(nth(DTYPES, turn + turn / 10), shape).arranged(arrangement(turn));
        let count = shape[op.axis as usize] + turn % 3;
        let indices =
            op.indices(&x, nth(&[I64, I32], turn / 3), &[count]).arranged(nth(&[Dense, Reversed], turn / 4));
        let form = if turn % 3 == 1 { Form::Allocating } else { form(turn) };
        cases.add(Tier::quick_if(turn % 3 == 2), op.of(x, indices).in_form(form));
    }
}

fn short_top_k(cases: &mut Cases) {
    cases.group("top_k", "many-short-lines");
    for turn in 0..64 {
        let len = nth(&[1, 2, 3, 8, 17, 31, 32, 33], turn);
        let (shape, axis) = nth(&[([3, 101, len], 2), ([len, 70, 5], 0), ([301, len, 3], 1)], turn);
        let data = nth(&[Data::Ties(len), Data::Special].each_ref(), turn / 8).clone();
        let x = tensor(nth(DTYPES, turn + turn / 8), &shape).arranged(arrangement(turn)).holding(data);
        let op = TopK {
            axis,
            largest: turn % 5 < 3,
            indices: nth(&[I64, U32], turn / 3),
            ..top(len.min(1 + turn % 11))
        };
        cases.add(Tier::quick_if(turn < 24), op.of(x));
    }
}

fn few_pairs(cases: &mut Cases) {
    cases.group("rope", "few-pairs");
    for turn in 0..28 {
        let (pairs, op) = (nth(&[1, 3, 7, 8], turn), Rope { interleaved: turn / 4 % 2 == 1, ..ROPE });
        let x = tensor(nth(&[F32, F16, F64], turn), &[3, 401, 2 * pairs + turn / 8 % 2])
            .arranged(arrangement(turn));
        let tables = [(); 2]
            .map(|()| tensor(nth(&[F32, BF16], turn / 5), &[401, pairs]).holding(Data::Between(-1.0, 1.0)));
        cases.add(Tier::quick_if(turn < 8), op.of(x, tables, None).in_form(form(turn)));
    }
}
