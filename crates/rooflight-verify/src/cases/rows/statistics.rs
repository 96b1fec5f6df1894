//! Each reduction, softmax and norm as a statistic that feeds later steps.

use rooflight::DType::{BF16, Bool, F16, F32, F64, I8, I32, I64, U8, U32, U64};

use crate::array::DTYPES;
use crate::call::{Input, Recipe, tensor};
use crate::cases::lines::PATHS;
use crate::cases::{Cases, FLOATS, FORMS, INF, NAN, RANK_8, Tier, norm, nth, reduce, softmax};
use crate::data::Data;
use crate::ops::norm::{LAYER_NORM, Norm, RMS_NORM};
use crate::ops::program::program;
use crate::ops::reduce::Reduction::{self, All, Any, ArgMax, ArgMin, LogSumExp, Mean, Var};
use crate::ops::reduce::{MAX, MIN, PROD, Reduce, SUM};
use crate::ops::softmax::{SOFTMAX, Softmax};
use crate::placement::Arrangement::{ColumnMajor, Dense, Ragged, Transposed};

pub fn add(cases: &mut Cases) {
    reductions(cases);
    special_reductions(cases);
    truths(cases);
    softmaxes(cases);
    norms(cases);
    special_rows(cases);
}

/// Each element less its row's statistic, and that statistic without its axis.
fn fed_back(op: Reduce, x: Input) -> Recipe {
    program(format!("{op} fed back"), [x], move |x| {
        let (x, statistic) = (&x[0], x[0].reduce(&op));
        let rest = match op.reduction {
            ArgMin | ArgMax => x.positions().cast(statistic.dtype).equal(&statistic).select(x, 0.0),
            _ if statistic.dtype == Bool => statistic.select(x, 1.0),
            _ => x.cast(statistic.dtype) - &statistic,
        };
        vec![rest, statistic.squeeze(-1)]
    })
}

fn along_rows(reduction: Reduction) -> Reduce {
    Reduce { keepdims: true, ..reduction.over(&[-1]) }
}

/// Eight statistics that need only x, and so share a stage.
fn all_at_once(reductions: [Reduction; 8], x: Input) -> Recipe {
    program("in one stage", [x], move |x| reductions.map(|reduction| x[0].per_row(reduction)).into())
}

const OF_FLOATS: [Reduction; 8] = [SUM, MIN, MAX, Mean, Var, LogSumExp, ArgMin, ArgMax];
const OF_INTEGERS: [Reduction; 8] = [SUM, PROD, MIN, MAX, ArgMin, ArgMax, Any, All];

fn reductions(cases: &mut Cases) {
    cases.group("rows", "reductions");
    for (number, dtype) in [F32, I32, BF16, U8, F64, I64, F16, U32, I8, U64, Bool].into_iter().enumerate() {
        for (kind, &reduction) in Reduction::all_for(dtype).iter().chain(&[Any, All]).enumerate() {
            // The first two dtypes go down three paths, and on a GPU the others share the reductions out.
            let paths =
                if number < 2 { 3 } else { usize::from(cases.device.is_cpu() || (number + kind) % 3 == 0) };
            for turn in (number + kind..).step_by(2).take(paths) {
                let (rows, len) = nth(&PATHS[..5], turn);
                let asked = match reduction {
                    ArgMin | ArgMax => (turn % 4 == 1).then_some(U32),
                    // A rounding to half would hide a lost element.
                    Any | All => None,
                    _ => matches!(dtype, F16 | BF16).then_some(F32),
                };
                let ddof = usize::from(reduction == Var) * (turn % 2);
                let op = Reduce { dtype: asked, ddof, ..along_rows(reduction) };
                let x = reduce::telling(op.clone(), tensor(dtype, &[rows, len])).inputs.remove(0);
                let tier =
                    Tier::quick_if(number == 0 && turn == kind && matches!(reduction, PROD | ArgMax | Any));
                cases.add(tier, fed_back(op, x).in_form(nth(&FORMS, turn)));
            }
        }
    }
    cases.group("rows", "several-statistics");
    for (turn, (rows, len)) in PATHS.into_iter().take(5).enumerate() {
        let x = |dtype| tensor(dtype, &[rows, len]).arranged(nth(&[Dense, Ragged], turn));
        cases.add(Tier::quick_if(turn == 3), all_at_once(OF_FLOATS, x(nth(&[BF16, F32], turn))));
        cases.add(Tier::quick_if(turn == 2), all_at_once(OF_INTEGERS, x(nth(&[I64, U8, I32], turn))));
    }
}

/// What the reductions promise by themselves, they keep in a program.
fn special_reductions(cases: &mut Cases) {
    cases.group("rows", "reductions-special-values");
    for (turn, shape) in [[40, 13], [6, 4096], [3, 140_001]].into_iter().enumerate() {
        let values = [
            Data::Holes(shape[1]),
            Data::Ties(shape[1]),
            Data::Given(vec![-INF]),
            Data::Given(vec![0.1]),
            Data::Between(-3e38, 3e38),
            Data::Between(-1e-30, 1e-30),
            Data::Between(1e6, 1e6 + 8.0),
            Data::Marked(1.0, vec![(0, 5e4), (shape[1] + 7, NAN), (shape[1] + 9, NAN)]),
        ];
        for data in values {
            let call = all_at_once(OF_FLOATS, tensor(F32, &shape).holding(data.clone()));
            cases.add_as(Tier::quick_if(turn == 0), format_args!("{data:?}"), call);
        }
        // On the way, the product leaves the range of f32 at both ends.
        let far = [1e30, 1e30, 1e-30, 1e-30, 1e-30, 1e-30, 1e30, 1e30];
        let marks =
            (0..shape[0]).flat_map(|row| (0..).zip(far).map(move |(at, value)| (row * shape[1] + at, value)));
        let x = tensor(F32, &shape).holding(Data::Marked(1.0, marks.collect()));
        cases.add_as(Tier::Full, "far factors", fed_back(along_rows(PROD), x));
    }
}

/// `any` and `all` as ops.
fn truths(cases: &mut Cases) {
    cases.group("rows", "any-and-all");
    let shapes: [(&[usize], Option<&[isize]>); _] = [
        (&[70, 128], Some(&[-1])),
        (&[203, 40], Some(&[0])),
        (&[300_001], None),
        (&[9, 40_000], Some(&[1])),
        (&[6, 5, 130], Some(&[0, 2])),
        (&RANK_8, Some(&[1, 4, 7])),
        (&[4, 0], Some(&[1])),
        (&[9, 3], Some(&[])),
    ];
    for (turn, &dtype) in DTYPES.iter().enumerate() {
        for (kind, reduction) in [Any, All].into_iter().enumerate() {
            let (shape, axes) = nth(&shapes, turn + 3 * kind);
            let op = Reduce { keepdims: turn % 2 == 1, axes: axes.map(Vec::from), ..reduction.over_all() };
            let x =
                tensor(dtype, shape).arranged(nth(&[Dense, Ragged, Transposed, Dense, ColumnMajor], turn));
            cases.add(Tier::quick_if(turn == 0), reduce::telling(op, x));
        }
    }
    // Only a zero is false, even where subnormals are flushed, and even if a sum would come to 0 or wrap round to it.
    let rows = [0.0, -0.0, NAN, 0.0, 1e-40, 1e-40, 1.0, -1.0, 0.0, INF, NAN, 0.5, 4_294_967_296.0, 256.0];
    for (dtype, reduction) in [F32, I64, BF16].into_iter().flat_map(|dtype| [(dtype, Any), (dtype, All)]) {
        let x = tensor(dtype, &[7, 2]).holding(Data::Given(rows.to_vec()));
        cases.add_as(
            Tier::quick_if((dtype, reduction) == (F32, All)),
            "special values",
            reduction.over(&[1]).of(x),
        );
    }
}

/// The steps on either side are exact, so the op is held to its own tolerance. They keep it from running by itself.
fn softmax_inside(op: Softmax, x: Input, mask: Option<Input>) -> Recipe {
    program(format!("{op} inside"), [x].into_iter().chain(mask).collect::<Vec<_>>(), move |x| {
        let y = x[0].maximum(-INF).softmax(op, x.get(1));
        vec![-&y, y.reduce(&MAX.over(&[op.axis]))]
    })
}

fn softmaxes(cases: &mut Cases) {
    cases.group("rows", "softmax");
    let shapes: [&[usize]; 5] = [&[2, 9, 136], &[300, 13], &[2, 3, 3001], &[3, 40_000], &[2, 72, 72]];
    for turn in 0..24 {
        let x = tensor(nth(&FLOATS, turn), nth(&shapes, turn));
        let (op, mask) = softmax::options_of(turn, &x, nth(&[-1, -1, -1, -1, -1, 0, -2], turn));
        cases.add(Tier::Full, softmax_inside(op, x, mask).in_form(nth(&FORMS, turn / 2)));
    }
    let everything = Softmax {
        scale: 9.0,
        softcap: Some(30.0),
        causal: true,
        window: Some(50),
        dtype: Some(F32),
        ..SOFTMAX
    };
    let mask = tensor(F32, &[2, 1, 1, 200]).holding(Data::Mask);
    cases.add(Tier::Core, softmax_inside(everything, tensor(BF16, &[2, 3, 70, 200]), Some(mask)));
    for (turn, shape) in [[2, 40, 9], [1, 3, 70_001]].into_iter().enumerate() {
        // Hidden elements may be anything.
        let x = tensor(F32, &shape).holding(Data::Holes(shape[2]));
        cases.add(Tier::Full, softmax_inside(Softmax { causal: true, log: turn == 1, ..SOFTMAX }, x, None));
    }
    let x = tensor(F32, &[9, 1000]);
    let twice = program("softmax with a computed mask, twice", [x.clone(), x], |x| {
        let first = (&x[0] * &x[1]).softmax(SOFTMAX, Some(&x[1].greater(0.0)));
        vec![(first * 50.0).softmax(Softmax { log: true, ..SOFTMAX }, Some(&(&x[1] * 0.5)))]
    });
    cases.add(Tier::Full, twice);
}

/// As [`softmax_inside`].
fn norm_inside(op: Norm, x: Input, [weight, bias]: [Option<Input>; 2]) -> Recipe {
    let name = format!("{} inside", op.affine(x.clone(), weight.clone(), bias.clone()).op);
    let (weighted, biased) = (weight.is_some(), bias.is_some());
    program(name, [x].into_iter().chain(weight).chain(bias).collect::<Vec<_>>(), move |x| {
        let y = x[0].maximum(-INF).norm(op, x.get(1).filter(|_| weighted), x.last().filter(|_| biased));
        vec![-&y, y.per_row(MAX)]
    })
}

fn norms(cases: &mut Cases) {
    cases.group("rows", "norm");
    for turn in 0..16 {
        let (rows, len) = nth(&PATHS[..5], turn);
        let x = tensor(nth(&FLOATS, turn / 2), &[rows, len]);
        let (op, affine) = norm::options_of(turn, &x);
        cases.add(Tier::quick_if(turn == 3), norm_inside(op, x, affine).in_form(nth(&FORMS, turn / 3)));
    }
    let x = tensor(BF16, &[9, 576]);
    let chained = program("norms of computed values", [x.clone(), x.clone(), x.per_feature()], |x| {
        let sum = (&x[0] + &x[1]).cast(BF16);
        let first = sum.norm(RMS_NORM, Some(&x[2].sigmoid()), None);
        vec![(first + &x[1]).norm(LAYER_NORM, Some(&x[2]), Some(&(&x[2] * 2.0))), sum]
    });
    cases.add(Tier::Full, chained.in_form(FORMS[1]));
}

/// The hard inputs of softmax and the norms.
fn special_rows(cases: &mut Cases) {
    let first = cases.list.len();
    cases.group("rows", "softmax-special-values");
    softmax::special(cases, softmax_inside);
    norm::special(cases, "rows", "norm-", |op, x| norm_inside(op, x, [None, None]));
    // On a GPU those ops are programs anyway, so their own quick cases reach the same code.
    if !cases.device.is_cpu() {
        cases.list[first..].iter_mut().for_each(|case| case.tier = Tier::Full);
    }
}
