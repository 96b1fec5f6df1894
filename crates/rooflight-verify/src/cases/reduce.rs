//! Reductions.

use rooflight::DType::{BF16, Bool, F16, F32, F64, I8, I16, I32, I64, U8, U32, U64};

use super::lines::Family;
use super::{Cases, FORMS, RANK_8, Tier, nth, repeatable};
use crate::array::DTYPES;
use crate::call::{Form, Input, Recipe, tensor};
use crate::data::Data;
use crate::ops::reduce::Reduction::{self, ArgMax, ArgMin, LogSumExp, Mean, Var};
use crate::ops::reduce::{MAX, MIN, PROD, Reduce, SUM};
use crate::placement::Arrangement::{
    ColumnMajor, Dense, Padded, Permuted, Ragged, Reversed, Stepped, Transposed,
};

pub const FAMILY: Family = Family {
    name: "reduce",
    dtypes: &[F32, BF16, I32, F64, U8, F16, I64],
    variant,
    plain: &[
        |x| along_rows(SUM, x),
        |x| along_rows(Var, x),
        |x| along_rows(Mean, x),
        |x| along_rows(LogSumExp, x),
    ],
    any_axis: true,
};

fn along_rows(reduction: Reduction, x: Input) -> Recipe {
    Reduce { keepdims: true, ..reduction.over(&[-1]) }.of(x)
}

/// The call on values that show a mistake in this reduction.
pub fn telling(op: Reduce, x: Input) -> Recipe {
    let len = reduced_len(&op, &x);
    let data = match op.reduction {
        Reduction::Fold(fold) => fold.telling_data(len),
        ArgMin | ArgMax => Data::Ties(len),
        Reduction::Any => Data::Mostly(-0.0, 2.0, len),
        Reduction::All => Data::Mostly(2.0, -0.0, len),
        _ => Data::Plain,
    };
    op.of(x.holding(data))
}

fn reduced_len(op: &Reduce, x: &Input) -> usize {
    (0..x.shape.len()).filter(|&axis| op.reduces(&x.shape, axis)).map(|axis| x.shape[axis]).product()
}

fn variant(turn: usize, x: Input, axis: isize) -> Recipe {
    let reduction = nth(Reduction::all_for(x.dtype), turn);
    let dtype = match reduction {
        ArgMin | ArgMax => (turn % 4 == 1).then_some(U32),
        // A rounding to half would hide a lost element.
        _ => (matches!(x.dtype, F16 | BF16) && turn % 4 != 3).then_some(F32),
    };
    let ddof = if reduction == Var { turn % 2 } else { 0 };
    telling(Reduce { keepdims: turn % 2 == 1, dtype, ddof, ..reduction.over(&[axis]) }, x)
}

pub fn add(cases: &mut Cases) {
    FAMILY.add(cases);
    dtypes(cases);
    axes(cases);
    special(cases);
}

fn dtypes(cases: &mut Cases) {
    cases.group("reduce", "dtypes");
    for (number, &dtype) in DTYPES.iter().enumerate() {
        for (turn, &reduction) in Reduction::all_for(dtype).iter().enumerate() {
            let (shape, axis) =
                nth(&[([7, 1003], 1), ([203, 40], 0), ([2, 70_001], 1), ([90, 24], 1)], turn + number);
            let tier = Tier::quick_if((turn + 2 * number) % 9 == 0);
            cases.add(
                tier,
                telling(reduction.over(&[axis]), tensor(dtype, &shape)).in_form(nth(&FORMS[..3], turn)),
            );
        }
    }
    let asked = [
        (SUM, U8, U8),
        (SUM, I32, I32),
        (SUM, I8, U64),
        (SUM, I64, I16),
        (SUM, Bool, U32),
        (PROD, U8, I32),
        (PROD, I64, I8),
    ];
    for (turn, (reduction, from, to)) in asked.into_iter().enumerate() {
        let call = telling(Reduce { dtype: Some(to), ..reduction.over(&[-1]) }, tensor(from, &[5, 3001]));
        cases.add(Tier::quick_if(turn < 2), call.in_form(nth(&FORMS[..3], turn)));
    }
    // Neighbours that differ only in bits that a float would lose.
    for (reduction, dtype) in [(ArgMax, U64), (ArgMin, I64), (MAX, U32), (MIN, I32)] {
        cases.add(Tier::Full, reduction.over(&[-1]).of(tensor(dtype, &[16, 19]).holding(Data::Special)));
    }
}

fn axes(cases: &mut Cases) {
    cases.group("reduce", "axes");
    let sets: [(&[usize], &[isize]); 9] = [
        (&[8, 24, 14, 14], &[0, 2, 3]),
        (&[6, 5, 40, 9], &[0, 2]),
        (&[7, 9, 11], &[]),
        (&RANK_8, &[1, 3, -3, 7]),
        (&[3, 2, 300, 301], &[3, 0, 2]),
        (&[6, 5, 40, 9], &[1, 3]),
        (&[5, 4, 130], &[-1, -2]),
        (&[300, 50, 8], &[0, 1]),
        (&[900, 3, 2], &[0, 2]),
    ];
    for (turn, (shape, axes)) in sets.into_iter().enumerate() {
        let tier = if turn < 2 { Tier::Core } else { Tier::quick_if(turn < 4) };
        cases.add(tier, SUM.over(axes).of(tensor(F32, shape)));
        let op = Reduce { keepdims: true, ..nth(&[Var, MAX, LogSumExp, PROD, Mean], turn).over(axes) };
        let x = tensor(nth(&[F32, BF16, F64], turn), shape)
            .arranged(nth(&[Ragged, Permuted, ColumnMajor, Reversed], turn));
        cases.add(Tier::Full, telling(op, x).in_form(Form::Into(nth(&[Stepped, Dense, ColumnMajor], turn))));
    }
    // Several lines to a result, each as long as what a warp loads at once, or just short of that.
    for (turn, len) in [1023, 1024, 1025, 2048, 2051, 5000].into_iter().enumerate() {
        let x = |dtype| tensor(dtype, &[nth(&[3, 37], turn), 2, len]);
        cases.add(Tier::quick_if(turn == 2), SUM.over(&[0, 2]).of(x(F32)));
        cases.add(Tier::Full, telling(Var.over(&[0, 2]), x(BF16).arranged(nth(&[Ragged, Reversed], turn))));
        cases.add(Tier::Full, telling(ArgMax.over_all(), x(nth(&[F32, BF16], turn)).arranged(Padded)));
    }
    // A flat index counts in row-major order, whatever the order in memory.
    for (turn, arrangement) in
        [Dense, Transposed, Reversed, Padded, ColumnMajor, Stepped].into_iter().enumerate()
    {
        for shape in [[3, 5, 7], [5, 301, 200]] {
            let x = tensor(nth(&[F32, BF16, I16], turn), &shape).arranged(arrangement);
            cases.add(Tier::quick_if(turn < 2), telling(nth(&[ArgMax, ArgMin], turn).over_all(), x.clone()));
            cases.add(Tier::Full, telling(Reduce { keepdims: true, ..nth(&[SUM, MIN], turn).over_all() }, x));
        }
    }
    for (turn, &reduction) in Reduction::all_for(F32).iter().enumerate() {
        cases.add(Tier::quick_if(turn < 2), reduction.over_all().of(tensor(F32, &[])));
        cases.add(Tier::Quick, reduction.over(&[1]).of(tensor(F32, &[0, 3])));
    }
    for reduction in [SUM, PROD, Mean, Var, LogSumExp] {
        cases.add(Tier::Quick, reduction.over(&[0]).of(tensor(F32, &[0, 3])));
    }
    for ddof in [2, 3, 4] {
        cases.add(Tier::Full, Reduce { ddof, ..Var.over(&[1]) }.of(tensor(F32, &[5, 3])));
    }

    cases.group("reduce", "run-to-run");
    let call = SUM.over(&[0, 2]).of(tensor(F32, &[50, 3, 4000]));
    cases.script(Tier::Full, call.to_string(), move |trial| repeatable::run_to_run(trial, &call));
}

fn special(cases: &mut Cases) {
    cases.group("reduce", "special-values");
    for (turn, &reduction) in
        Reduction::all_for(F32).iter().enumerate().filter(|(_, reduction)| **reduction != PROD)
    {
        for (number, (shape, axis)) in
            [([200, 13], 1), ([12, 70_001], 1), ([3001, 50], 0)].into_iter().enumerate()
        {
            let (op, x) =
                (reduction.over(&[axis]), tensor(nth(&[F32, F32, BF16, F64, F16], turn + number), &shape));
            let data = Data::Holes(reduced_len(&op, &x) / 2);
            cases.add(Tier::quick_if((turn + number) % 3 == 0), op.of(x.holding(data)));
        }
    }
    let extremes = [
        (SUM, F32, Data::Between(-1e-41, 3e-41)),
        (MAX, F32, Data::Between(-1e-41, -1e-42)),
        (ArgMax, F32, Data::Given(vec![-1.0, -0.0, 0.0])),
        (ArgMin, F32, Data::Given(vec![1.0, 0.0, -0.0])),
        (Mean, F32, Data::Between(2e38, 3e38)),
        (Var, F32, Data::Between(-1.5e19, 1.5e19)),
        (Var, F32, Data::Between(8000.0, 8001.0)),
        (Var, F32, Data::Marked(1e-3, vec![(0, 1e3)])),
        (Var, F32, Data::Given(vec![3e38])),
        (Var, F64, Data::Between(1e9, 1e9 + 1.0)),
        (LogSumExp, F32, Data::Between(9e3, 1e4)),
        (LogSumExp, F32, Data::Between(-3e38, -1e38)),
        (LogSumExp, F32, Data::Marked(-super::INF, vec![(12, 2.0)])),
    ];
    for (reduction, dtype, data) in extremes {
        for (number, (shape, axis)) in
            [([200, 13], 1), ([2, 70_001], 1), ([3001, 50], 0)].into_iter().enumerate()
        {
            let call = reduction.over(&[axis]).of(tensor(dtype, &shape).holding(data.clone()));
            cases.add_as(Tier::quick_if(number == 0), format_args!("{data:?}"), call);
        }
    }
}
