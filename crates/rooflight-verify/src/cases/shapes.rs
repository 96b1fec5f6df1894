//! Maps and reductions with small or ragged extents, and with operands that lie in different orders.

use rooflight::DType::{BF16, Bool, F16, F32, F64, I16, I64, U8};

use super::reduce::telling;
use super::{Cases, INF, Tier, nth};
use crate::call::{Form, tensor};
use crate::data::Data;
use crate::limits;
use crate::ops::map::{LESS, MULTIPLY, SUBTRACT, astype, select};
use crate::ops::reduce::Reduction::{self, ArgMax, LogSumExp, Var};
use crate::ops::reduce::{Reduce, SUM};
use crate::placement::Arrangement::{
    ColumnMajor, Dense, Drawn, Misaligned, Padded, Permuted, Ragged, Reversed, Stepped, Transposed,
};

pub fn add(cases: &mut Cases) {
    short_lines(cases);
    turned_inputs(cases);
    turned_narrow_inputs(cases);
    short_folds(cases);
    slabs(cases);
    costly_rows(cases);
    turned_results(cases);
}

/// Either side of a vector's length. The largest have more vectors than a GPU has threads.
fn short_lines(cases: &mut Cases) {
    cases.group("map", "short-lines");
    cases.add(Tier::Core, MULTIPLY.of(tensor(BF16, &[301, 5]), tensor(BF16, &[5])));
    for (turn, len) in [2, 3, 4, 7, 8, 9, 15, 17, 77, 255].into_iter().enumerate() {
        let dtype = nth(&[BF16, F32, U8, F64], turn);
        let x = || tensor(dtype, &[3, 211, len]);
        let other = tensor(dtype, nth(&[&[211, 1][..], &[3, 1, len], &[]], turn));
        cases.add(
            Tier::quick_if(len == 17),
            SUBTRACT.of(x().arranged(nth(&[Ragged, Reversed, Stepped], turn)), other),
        );
        let broadcast = SUBTRACT.of(x().arranged(nth(&[Dense, Misaligned], turn)), tensor(dtype, &[len]));
        cases.add(
            Tier::Full,
            broadcast.in_form(nth(&[Form::InPlace, Form::Allocating, Form::Allocating], turn)),
        );
    }
    for (dtype, len) in [(BF16, 3), (F32, 6), (U8, 5)] {
        let x = tensor(dtype, &[70_001, len]).arranged(Ragged);
        cases.add(Tier::Full, SUBTRACT.of(x, tensor(dtype, &[len])).in_form(Form::InPlace));
    }
}

fn turned_inputs(cases: &mut Cases) {
    cases.group("map", "orders");
    cases.add(Tier::Quick, astype(tensor(F16, &[5, 1001]).arranged(Transposed), F32));
    let shapes: [&[usize]; 8] = [
        &[1001, 3],
        &[67, 131, 3],
        &[9, 2, 301, 5],
        &[3, 129, 7, 2, 33],
        &[400_003, 3],
        &[2, 625, 1003],
        &[37, 41, 43, 19],
        &[17, 2, 40_001],
    ];
    for turn in 0..32 {
        let (shape, dtype) = (nth(&shapes, turn), nth(&[F32, BF16, U8, I64, I16], turn));
        let other = nth(&[ColumnMajor, Permuted, Drawn(turn as u16), Transposed], turn / 8);
        let (a, b) = (tensor(dtype, shape), tensor(dtype, shape).arranged(other));
        let call = match turn % 3 {
            0 => SUBTRACT.of(a, b).in_form(Form::InPlace),
            1 => LESS.of(b, a).in_form(Form::Into(Drawn(100 + turn as u16))),
            _ => select(tensor(Bool, &shape[1..]).arranged(ColumnMajor), b.clone(), b, dtype),
        };
        cases.add(Tier::Full, call);
    }
}

/// So many that CUDA takes them in bricks.
fn turned_narrow_inputs(cases: &mut Cases) {
    cases.group("map", "narrow-orders");
    cases.add(Tier::Core, astype(tensor(U8, &[1451, 1501]).arranged(Transposed), I16));
    let shapes: [&[usize]; 4] = [&[110_001, 21], &[21, 110_001], &[1001, 740, 3], &[37, 41, 43, 39]];
    for turn in 0..12 {
        let (shape, dtype) = (nth(&shapes, turn), nth(&[BF16, U8, F16, I16, BF16], turn));
        let (a, b) = (tensor(dtype, shape), tensor(dtype, shape).arranged(ColumnMajor));
        let call = match turn % 3 {
            0 => SUBTRACT.of(a, b).in_form(Form::InPlace),
            1 => LESS.of(b, a.arranged(Reversed)).in_form(Form::Into(Misaligned)),
            _ => select(tensor(Bool, &shape[1..]), a.arranged(Drawn(turn as u16)), b, dtype),
        };
        cases.add(Tier::Full, call);
    }
}

/// A few elements to each result, along rows and down columns.
fn short_folds(cases: &mut Cases) {
    cases.group("reduce", "short");
    cases.add(Tier::Core, SUM.over(&[1]).of(tensor(F32, &[301, 3, 5])));
    for turn in 0..18 {
        let (len, dtype) = (2 + turn % 8, nth(&[BF16, F32, F64, U8, F16], turn));
        let shape = nth(&[[47_001, len, 3], [150_001, len, 1], [1, len, 1_200_000], [33, len, 40]], turn);
        let x = tensor(dtype, &shape).arranged(nth(&[Dense, Ragged, Dense, Padded, Reversed], turn));
        cases.add(Tier::Full, telling(nth(Reduction::all_for(dtype), turn).over(&[1]), x));
    }

    cases.group("reduce", "special-values");
    // Some of its squares are subnormal, unless the device may take those for 0.
    let least = if limits::is_wgpu(&cases.device) { 1e-15 } else { 3e-19 };
    let extremes = [
        (Var, F32, Data::Given(vec![3.4e38, -3.4e38, 1.0])),
        (Var, F32, Data::Given(vec![3.4e38])),
        (Var, F32, Data::Between(-1.8e19, 1.8e19)),
        (Var, F32, Data::Between(-least, least)),
        (Var, F32, Data::Between(8000.0, 8000.002)),
        (Var, F32, Data::Holes(50)),
        (Var, F32, Data::Marked(1e-3, vec![(0, 1e3), (19, -1e3)])),
        (Var, F32, Data::Mostly(1.0, 2e19, 300)),
        (Var, F32, Data::Walk),
        (Var, F64, Data::Given(vec![1e300])),
        (Var, F64, Data::Between(1e9, 1e9 + 1e-6)),
        (LogSumExp, F64, Data::Between(-800.0, 800.0)),
        (LogSumExp, F64, Data::Given(vec![-INF, -1e308, 1e308, -INF, -INF])),
        (LogSumExp, F64, Data::Holes(50)),
    ];
    for (reduction, dtype, data) in extremes {
        let shapes = [([7, 500], 0), ([50, 20], 0), ([40, 333], 1), ([30_001, 6], 0), ([2, 70_001], 1)];
        for (shape, axis) in shapes {
            let call = reduction.over(&[axis]).of(tensor(dtype, &shape).holding(data.clone()));
            cases.add_as(Tier::Full, format_args!("{data:?}"), call);
        }
    }
}

/// Columns in slabs that are narrower than a block or wider, and so few that blocks share one, or so many that they wait.
fn slabs(cases: &mut Cases) {
    cases.group("reduce", "slabs");
    let shapes = [
        [900, 17, 3],
        [301, 77, 21],
        [41, 1000, 8],
        [7, 5001, 127],
        [1, 300_001, 7],
        [3, 2000, 130],
        [600, 700, 24],
        [1, 130, 80_000],
        [1, 2500, 4001],
        [1, 41, 300_001],
    ];
    for (turn, shape) in shapes.into_iter().enumerate() {
        for (number, dtype) in [F32, nth(&[BF16, F64, F16], turn)].into_iter().enumerate() {
            let reduction = nth(&[SUM, Var, ArgMax, Var, LogSumExp], turn + number);
            let op = Reduce {
                dtype: (dtype.size() == 2 && reduction != ArgMax).then_some(F32),
                ..reduction.over(&[1])
            };
            let x = tensor(dtype, &shape).arranged(nth(&[Dense, Dense, Ragged], turn + 2 * number));
            cases.add(Tier::quick_if(turn + number == 0), telling(op, x));
        }
    }
}

/// Rows of which a thread takes more where a fold costs much: alone, in a warp, and in several rounds.
fn costly_rows(cases: &mut Cases) {
    cases.group("reduce", "costly");
    for (turn, len) in [16, 32, 40, 56, 333, 2048, 2049, 4097, 8193, 9001, 70_001].into_iter().enumerate() {
        for (reduction, dtype) in [(Var, nth(&[BF16, F16], turn)), (LogSumExp, nth(&[F64, BF16], turn))] {
            let op = Reduce { dtype: (dtype != F64).then_some(F32), ..reduction.over(&[1]) };
            cases.add(Tier::Full, telling(op, tensor(dtype, &[37, len])));
        }
    }
}

/// Enough results that their order matters.
fn turned_results(cases: &mut Cases) {
    cases.group("reduce", "orders");
    cases.add(Tier::Core, SUM.over(&[0]).of(tensor(F32, &[2, 301, 230])).in_form(Form::Into(Transposed)));
    let calls: [(&[usize], isize); 9] = [
        (&[3, 1031, 1100], 0),
        (&[257, 301, 8], 2),
        (&[5, 40_001, 2], 2),
        (&[30_001, 7, 3], 1),
        (&[131, 21, 9, 67], 1),
        (&[50, 3, 150, 160], 0),
        (&[331, 229, 12], 2),
        (&[3, 700, 41, 37], 3),
        (&[11, 13, 2, 600, 4], 2),
    ];
    for turn in 0..2 * calls.len() {
        let ((shape, axis), dtype) = (nth(&calls, turn), nth(&[F32, BF16, F64, U8], turn));
        let x = tensor(dtype, shape).arranged(nth(&[Dense, Ragged], turn / calls.len()));
        let call = telling(nth(Reduction::all_for(dtype), turn + turn / calls.len()).over(&[axis]), x);
        cases.add(Tier::Full, call.in_form(Form::Into(nth(&[ColumnMajor, Transposed], turn))));
    }
}
