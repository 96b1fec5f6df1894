//! Scans.

use rooflight::DType::{BF16, Bool, F16, F32, F64, I8, I16, I32, I64, U8, U32, U64};

use super::hard::known;
use super::lines::{Family, PATHS};
use super::{Cases, FLOATS, FORMS, INF, Tier, nth};
use crate::array::DTYPES;
use crate::call::{Form, Input, Recipe, given, tensor};
use crate::data::{Data, Noise};
use crate::ops::Fold::{self, Max, Min, Prod, Sum};
use crate::ops::scan::Running::{self, LogSumExp};
use crate::ops::scan::Scan;
use crate::placement::Arrangement::Misaligned;
use crate::placement::axis_of;

pub const FAMILY: Family = Family {
    name: "scan",
    dtypes: &[F32, BF16, I32, F64, U8, F16, I64],
    variant,
    plain: &[
        |x| Scan::along(Sum, -1).of(x),
        |x| Scan { reverse: true, exclusive: true, ..Scan::along(Sum, -1) }.of(x),
        |x| Scan::along(LogSumExp, -1).of(x),
    ],
    any_axis: true,
};

/// The call on values that show a mistake in this fold.
fn telling(op: Scan, x: Input) -> Recipe {
    let data = match op.running {
        LogSumExp if op.exclusive => Data::Walk,
        Running::Fold(Sum) if op.exclusive != op.reverse && x.dtype.is_float() => Data::Chances,
        Running::Fold(fold) => fold.telling_data(x.shape[axis_of(&x.shape, op.axis)]),
        LogSumExp => Data::Plain,
    };
    op.of(x.holding(data))
}

fn variant(turn: usize, x: Input, axis: isize) -> Recipe {
    let (fold, mut dice) = (nth(&[Sum, Max, Sum, Prod, Sum, Min, Sum], turn), Noise(turn as u64));
    let running = if turn % 9 == 4 && x.dtype.is_float() { LogSumExp } else { fold.into() };
    let dtype = if matches!(x.dtype, F16 | BF16) { F32 } else { x.dtype };
    let dtype = (dice.one_in(2) && dtype != F64).then_some(dtype);
    telling(Scan { running, axis, exclusive: dice.one_in(2), reverse: dice.one_in(2), dtype }, x)
}

pub fn add(cases: &mut Cases) {
    FAMILY.add(cases);
    chains(cases);
    tall_columns(cases);
    widths(cases);
    rising_sums(cases);
    logarithms(cases);

    // On wgpu only these look back, and so depend on timing.
    cases.group("scan", "200-repeats");
    for len in [30_001, 1_100_000] {
        cases.add_repeats(Scan::along(Sum, -1).of(tensor(I32, &[1, len])), true);
        cases.add_repeats(Scan::along(Max, -1).of(tensor(F32, &[1, len])), false);
    }
    let walks = [([7, 1003], -1), ([2, 70_001], -1), ([3003, 40], 0), ([90, 24], -1)];

    cases.group("scan", "dtypes");
    for (number, &dtype) in DTYPES.iter().enumerate() {
        for (turn, fold) in Fold::ALL.into_iter().enumerate() {
            let (shape, axis) = nth(&walks, turn + number);
            // The first result of an exclusive scan is the identity, which depends on the dtype.
            let op = Scan {
                exclusive: turn >= 2 || number % 2 == 0,
                reverse: number % 3 == 0,
                ..Scan::along(fold, axis)
            };
            let call = telling(op, tensor(dtype, &shape)).in_form(nth(&FORMS, number));
            cases.add(Tier::quick_if((turn + number) % 7 == 0), call);
        }
    }
    let asked =
        [(Sum, U8, U8), (Sum, Bool, I32), (Sum, I8, U64), (Sum, I64, I16), (Prod, U8, I32), (Prod, U32, I8)];
    for (turn, (fold, from, to)) in asked.into_iter().enumerate() {
        let (shape, axis) = nth(&walks, turn + 1);
        cases.add(
            Tier::quick_if(turn < 2),
            telling(Scan { dtype: Some(to), ..Scan::along(fold, axis) }, tensor(from, &shape)),
        );
    }

    cases.group("scan", "options");
    for (turn, (shape, axis)) in walks.into_iter().enumerate() {
        for (exclusive, reverse) in [(false, false), (true, false), (false, true), (true, true)] {
            let op = Scan { exclusive, reverse, ..Scan::along(Sum, axis) };
            cases.add(Tier::quick_if(turn == 1), op.of(tensor(F32, &shape)).in_form(Form::InPlace));
        }
    }

    cases.group("scan", "special-values");
    for (turn, fold) in [Sum, Min, Max].into_iter().enumerate() {
        for (number, (shape, axis)) in walks.into_iter().enumerate() {
            // An exclusive scan made by subtracting each element again would turn an infinity into NaN.
            let op = Scan { exclusive: number % 2 == 0, ..Scan::along(fold, axis) };
            let x = tensor(nth(&[F32, F32, F64, BF16], turn + number), &shape);
            cases.add(
                Tier::quick_if(turn == number),
                op.of(x.holding(Data::Holes(shape[axis_of(&shape, axis)] / 3))),
            );
        }
    }
    for (shape, axis) in walks {
        let exclusive = |fold| Scan { exclusive: true, ..Scan::along(fold, axis) };
        let x = |data| tensor(F32, &shape).holding(data);
        cases.add_as(Tier::Full, "subnormals", exclusive(Sum).of(x(Data::Between(-1e-42, 3e-42))));
        cases.add_as(Tier::Full, "a spike", exclusive(Sum).of(x(Data::Marked(1.0, vec![(45, 1e30)]))));
        cases.add_as(Tier::Full, "a zero", exclusive(Prod).of(x(Data::Marked(-1.0, vec![(45, 0.0)]))));
    }
}

/// Shapes and axes that reach each way in which a device may split the work.
fn each_path() -> impl Iterator<Item = (usize, ([usize; 2], isize))> {
    let columns = [[100_003, 6], [37, 1000], [3003, 130]].map(|shape| (shape, 0));
    PATHS.into_iter().map(|(rows, len)| ([rows, len], -1)).chain(columns).enumerate()
}

/// The reference demands of these that they never fall.
fn rising_sums(cases: &mut Cases) {
    cases.group("scan", "rising");
    for (turn, (shape, axis)) in each_path() {
        for (number, dtype) in [F32, F32, BF16, F64].into_iter().enumerate() {
            let (reverse, exclusive) = (number == 1, (turn + number) % 3 == 2);
            let op =
                Scan { reverse, exclusive, dtype: (dtype == BF16).then_some(F32), ..Scan::along(Sum, axis) };
            cases.add(Tier::quick_if(number == 0), op.of(tensor(dtype, &shape).holding(Data::Chances)));
        }
    }
    cases.group("hard", "scan");
    known(
        cases,
        Tier::Quick,
        "a scan that falls",
        Scan::along(Sum, 0).of(given(F32, &[0.2, 0.7, 0.7, 0.0])),
        &[1.6; 2],
    );
}

fn logarithms(cases: &mut Cases) {
    cases.group("scan", "logcumsumexp");
    for (turn, (shape, axis)) in each_path() {
        let len = shape[axis_of(&shape, axis)];
        let table = [
            ("plain values", Data::Plain),
            ("a walk", Data::Walk),
            ("holes", Data::Holes(len / 2)),
            ("mostly -inf", Data::Mostly(-INF, -2000.0, len / 3)),
            ("both ends of the range", Data::Between(-3e38, 3e38)),
            ("a ramp", Data::Given((0..4099).map(|step| f64::from(step) * 0.37 - 1000.0).collect())),
        ];
        for (number, (remark, data)) in table.into_iter().enumerate() {
            let op =
                Scan { reverse: turn % 3 == 1, exclusive: turn % 4 == 3, ..Scan::along(LogSumExp, axis) };
            let tier =
                if (turn, number) == (3, 1) { Tier::Core } else { Tier::quick_if(matches!(turn, 2 | 3 | 8)) };
            let dtype = if number == 0 && turn % 2 == 1 { nth(&FLOATS, turn / 2 + 2) } else { F32 };
            cases.add_as(tier, remark, op.of(tensor(dtype, &shape).holding(data)));
        }
    }
    cases.group("hard", "scan");
    let logs = |values| Scan::along(LogSumExp, 0).of(given(F32, values));
    known(cases, Tier::Quick, "leading -inf", logs(&[-INF, -INF, 0.0]), &[-INF, -INF, 0.0]);
    known(
        cases,
        Tier::Quick,
        "a later peak",
        logs(&[-1000.0, 1000.0, INF, INF]),
        &[-1000.0, 1000.0, INF, INF],
    );
}

/// Long rows of the folds that every GPU scans in one pass. A forced path stalls some of their tiles.
fn chains(cases: &mut Cases) {
    cases.group("scan", "chains");
    let table = [
        (Scan { dtype: Some(I32), ..Scan::along(Sum, -1) }, I32, [1, 2_700_003]),
        (Scan { reverse: true, exclusive: true, ..Scan::along(Sum, -1) }, I64, [3, 50_001]),
        (Scan { reverse: true, ..Scan::along(Max, -1) }, BF16, [2, 100_003]),
    ];
    for (op, dtype, shape) in table {
        cases.add(Tier::Core, telling(op, tensor(dtype, &shape)));
    }
}

/// Rows of a few elements abut at any alignment, and wider ones are cut into strips.
fn widths(cases: &mut Cases) {
    cases.group("scan", "widths");
    for (turn, width) in [2, 3, 5, 6, 7, 12, 33, 63, 65, 301, 8200].into_iter().enumerate() {
        for (number, (dtype, reverse)) in
            [(F32, true), (BF16, false), (U8, turn % 2 == 0)].into_iter().enumerate()
        {
            let x = tensor(dtype, &[1 + turn % 2, 3_000_000 / width + 1, width]);
            let x = if turn % 3 == number { x.arranged(Misaligned) } else { x };
            let op = Scan { reverse, dtype: (turn % 4 != 3).then_some(dtype), ..Scan::along(Sum, 1) };
            let x = if dtype == U8 { x } else { x.holding(Data::Chances) };
            let form = if op.dtype.is_some() { nth(&FORMS, turn + number) } else { Form::Allocating };
            cases.add(Tier::quick_if(turn == 1 && number == 0), op.of(x).in_form(form));
        }
    }
}

/// Few columns of a dense matrix that fills a GPU, which prefetches it.
fn tall_columns(cases: &mut Cases) {
    cases.group("scan", "tall-columns");
    let table = [
        (Scan::along(Sum, 0), F32, [100_003, 32], Form::InPlace),
        (Scan { exclusive: true, ..Scan::along(Sum, 0) }, BF16, [50_001, 130], Form::Allocating),
        (Scan { reverse: true, ..Scan::along(Max, 0) }, F64, [200_000, 7], Form::Allocating),
        (Scan::along(Prod, 0), F32, [400_001, 4], Form::Allocating),
        (Scan::along(Sum, 0), U8, [30_000, 48], Form::Allocating),
    ];
    for (turn, (op, dtype, shape, form)) in table.into_iter().enumerate() {
        cases.add(Tier::quick_if(turn == 0), telling(op, tensor(dtype, &shape)).in_form(form));
    }
}
