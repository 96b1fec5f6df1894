//! Top-k. How a row is cut follows from its length, k and the number of rows together, so the tables vary all three.

use rooflight::DType::{BF16, Bool, F16, F32, F64, I32, I64, U8, U32, U64};

use super::hard::ends_with;
use super::{Cases, INF, NAN, RANK_8, Tier, drawing, layouts, nth};
use crate::array::DTYPES;
use crate::call::{Form, Input, Recipe, given, tensor};
use crate::data::{Data, Noise};
use crate::limits;
use crate::ops::top_k::{TopK, top};
use crate::placement::Arrangement::{ColumnMajor, Dense, Misaligned, Ragged, Stepped};
use crate::placement::axis_of;
use crate::resident::Resident;

/// Rows, their length and k, which reach each way in which a device may share out the work.
const PATHS: [(usize, usize, usize); 10] = [
    (301, 5, 2),
    (70, 256, 8),
    (9, 61, 40),
    (3, 300, 300),
    (5, 3001, 2000),
    (7, 5000, 20),
    (2, 128_256, 50),
    (1, 131_072, 2048),
    (2, 70_001, 4096),
    (1, 1_300_003, 2500),
];

/// With the options whose turn it is.
fn variant(turn: usize, k: usize, x: Input, axis: isize) -> Recipe {
    TopK { axis, largest: turn % 3 != 2, indices: nth(&[I64, I64, I64, U32], turn), ..top(k) }.of(x)
}

/// For the tests of properties.
pub fn drawn(dice: &mut Noise) -> Recipe {
    let (dtype, shape) = (dice.pick(DTYPES), drawing::shape(dice, 1));
    let axis = dice.below(shape.len());
    let k = dice.between(0.0, (shape[axis].min(4096) as f64 + 1.0).log2()).exp2() as usize;
    let data = if dice.one_in(3) { Data::Ties(shape[axis]) } else { Data::Plain };
    variant(dice.below(12), k.min(shape[axis]), tensor(dtype, &shape).holding(data), axis as isize)
}

pub fn add(cases: &mut Cases) {
    add_paths(cases);
    add_values(cases);
    add_sizes(cases);
    add_many_rows(cases);
    add_layouts(cases);
    add_columns(cases);
    add_known(cases);
}

fn add_paths(cases: &mut Cases) {
    cases.group("top_k", "paths");
    for (turn, (rows, len, k)) in PATHS.into_iter().enumerate() {
        let x = tensor(nth(&[BF16, F32, F32], turn), &[rows, len]);
        cases.add(if matches!(turn, 1 | 6 | 9) { Tier::Core } else { Tier::Quick }, variant(turn, k, x, -1));
    }
    cases.add(Tier::Core, variant(2, 4000, tensor(I64, &[2, 9001]), -1));
    cases.add(Tier::Quick, TopK { routes: true, ..top(8) }.of(tensor(F32, &[70, 256])));

    cases.group("top_k", "dtypes");
    for (number, &dtype) in DTYPES.iter().enumerate() {
        for (step, (rows, len, k)) in PATHS.into_iter().enumerate() {
            let turn = number + step;
            // On a GPU the dtypes share the paths out among them.
            if turn % 3 != 0 && !cases.device.is_cpu() {
                continue;
            }
            let tier = Tier::quick_if(len < 100_000 && (turn % 9 == 0 || cases.device.is_cpu()));
            for data in [Data::Special, Data::Sweep] {
                let x = tensor(dtype, &[rows, len]).holding(data.clone());
                cases.add_as(tier, format_args!("{data:?}"), variant(turn / 3 + step, k, x, -1));
            }
        }
    }

    cases.group("top_k", "200-repeats");
    for (rows, len, k) in [PATHS[1], PATHS[5], PATHS[6]] {
        cases.add_repeats(top(k).of(tensor(F32, &[rows, len])), false);
    }
}

/// Rows in which the best elements are neighbours, or tie, so that far more than k are within the first limit.
fn awkward(len: usize, k: usize) -> [(&'static str, Data); 11] {
    let each = |value: &dyn Fn(usize) -> f64| Data::Given((0..len).map(value).collect());
    [
        ("a constant", Data::Given(vec![1.0])),
        ("rising values", each(&|index| index as f64)),
        ("falling values", each(&|index| -(index as f64))),
        ("steps", each(&|index| (index / (k + k / 2)) as f64 * 1e3 - 5e3)),
        ("ties beside outliers", Data::Marked(1.0, vec![(len / 2, 1e30), (len / 3, -1e30)])),
        (
            "neighbours beside outliers",
            Data::Given(vec![1.0, 1.000_000_2, 1.000_000_1, 1e30, -1e30, 1.0, 1.0]),
        ),
        ("a short period", each(&|index| (index % 16) as f64 * 1e6 + (index / 16) as f64)),
        ("both zeros", Data::Mostly(0.0, -0.0, 2)),
        ("masked logits", Data::Mostly(-INF, 2.0, 2 * len / k)),
        ("nearly all nan", Data::Mostly(NAN, INF, 2 * len / k)),
        ("holes", Data::Holes(len / k + 1)),
    ]
}

fn add_values(cases: &mut Cases) {
    cases.group("top_k", "values");
    for (step, (rows, len, k)) in PATHS.into_iter().enumerate() {
        // The longest row would take its values long to list.
        let len = len.min(140_001);
        for (number, (name, data)) in awkward(len, k).into_iter().enumerate() {
            let x = tensor(F32, &[rows, len]).holding(data);
            let tier = Tier::quick_if(matches!(step, 1 | 5) || (step + number) % 5 == 0);
            cases.add_as(tier, name, top(k).of(x.clone()));
            let other = Input { dtype: nth(&[F32, F64, F16], step), ..x };
            cases.add_as(Tier::Full, name, TopK { largest: false, ..top(k) }.of(other));
        }
    }
    let (rows, len, k) = PATHS[9];
    for (name, data) in [
        ("a constant", Data::Given(vec![1.0])),
        ("ties", Data::Ties(len / 99)),
        ("rising bits", Data::Spread),
    ] {
        cases.add_as(Tier::Full, name, top(k).of(tensor(F32, &[rows, len]).holding(data)));
    }
    // Padding has the worst grade, which these elements have too.
    for (turn, (dtype, value, largest)) in
        [(U32, 0.0, true), (I32, INF, false), (U64, 0.0, true), (Bool, 0.0, true), (U8, INF, false)]
            .into_iter()
            .enumerate()
    {
        for (step, (len, k)) in [(21, 20), (9001, 70)].into_iter().enumerate() {
            let x = tensor(dtype, &[3, len]).holding(Data::Marked(value, vec![(len - 1, 1.0)]));
            cases.add_as(Tier::quick_if(turn == step), "the worst value", TopK { largest, ..top(k) }.of(x));
        }
    }
}

/// Either side of each power of two, in the length and in k.
fn add_sizes(cases: &mut Cases) {
    cases.group("top_k", "lengths");
    let sampled = |turn: usize| Tier::quick_if(turn % 8 == 3);
    for power in 1..=18 {
        for len in (1 << power) - 1..=(1 << power) + 1 {
            let k = nth(&[1, 6, 3, 17, 64, 100], power).min(len);
            cases
                .add(sampled(power), variant(power, k, tensor(nth(&[F32, F32, BF16], power), &[3, len]), -1));
        }
    }
    cases.add(Tier::Full, top(7).of(tensor(F32, &[(1 << 23) + 5])));
    cases.add(Tier::Full, top(4096).of(tensor(BF16, &[(1 << 24) + 5])));

    cases.group("top_k", "counts");
    for power in 3..=12 {
        for k in (1 << power) - 1..=((1 << power) + 1).min(4096) {
            cases.add(sampled(power), variant(power, k, tensor(F32, &[2, k]), -1));
            cases.add(
                Tier::Full,
                variant(power, k, tensor(nth(&[F32, F32, F64], power), &[2, nth(&[3, 40], power) * k]), -1),
            );
        }
    }
}

/// More rows than the device works on at once. The host checks a sample of them.
fn add_many_rows(cases: &mut Cases) {
    cases.group("top_k", "many-rows");
    let elements = if limits::runs_on_host(&cases.device) { 1 << 21 } else { 1 << 26 };
    let sizes = [
        (8, 2),
        (64, 64),
        (160, 6),
        (256, 8),
        (1000, 10),
        (2000, 100),
        (4096, 32),
        (50_257, 40),
        (131_072, 2048),
    ];
    for (turn, (len, k)) in sizes.into_iter().enumerate() {
        let call = variant(turn, k, tensor(nth(&[F32, F32, BF16], turn), &[elements / len + 3, len]), -1);
        cases.script(Tier::Full, call.to_string(), move |trial| {
            let mut resident = Resident::new(trial.device, &call, 0)?;
            resident.run(trial.device)?;
            trial.judge(|| resident.verify(trial.device, Some(0)))
        });
    }
}

/// Few best, of columns that one thread, a block and a tree of blocks share.
fn add_columns(cases: &mut Cases) {
    cases.group("top_k", "columns");
    let sizes = [(3, 700, 3), (300, 130, 8), (70_001, 5, 9), (9001, 70, 16), (40, 9001, 1)];
    for (turn, (len, columns, k)) in sizes.into_iter().enumerate() {
        for (step, dtype) in [F32, BF16, I64, U8].into_iter().enumerate() {
            let tier = if (turn, step) == (2, 0) { Tier::Core } else { Tier::Full };
            let data = nth(&[Data::Plain, Data::Special, Data::Ties(len)].each_ref(), turn + step).clone();
            cases.add(tier, variant(turn + step, k, tensor(dtype, &[len, columns]).holding(data), 0));
        }
    }
    for (name, data) in awkward(3001, 8) {
        cases.add_as(
            Tier::Full,
            name,
            top(8).of(tensor(F32, &[37, 3001]).holding(data).arranged(ColumnMajor)),
        );
    }
    // Halves share a word with their numbers, and results that outweigh x decide the order of the lines.
    for (turn, shape) in [[3, 20_001, 1], [301, 5, 67], [67, 30, 41]].into_iter().enumerate() {
        for (step, dtype) in [rooflight::DType::F16, BF16, F32].into_iter().enumerate() {
            let x = tensor(dtype, &shape).holding(Data::Special).arranged(ColumnMajor);
            cases.add(Tier::Full, variant(turn + step, shape[1].min(8), x, 1));
        }
    }
    // A list starts with the worst grade, which these elements have too.
    let zeros = tensor(U32, &[21, 3]).holding(Data::Marked(0.0, vec![(20, 1.0)]));
    cases.add_as(Tier::Full, "the worst value", variant(0, 16, zeros, 0));
    cases.add_repeats(top(8).of(tensor(F32, &[5, 70_001]).arranged(ColumnMajor)), true);
}

fn add_layouts(cases: &mut Cases) {
    cases.group("top_k", "layouts");
    let shapes: [&[usize]; 5] = [&[3, 5, 72], &[2, 7, 1031], &[4, 33, 8], &[2, 3, 20_488], &[3, 6001, 19]];
    for (turn, (arrangement, form)) in layouts().enumerate() {
        let (shape, axis) = (nth(&shapes, turn), nth(&[-1, -1, 1, 2, -2, 0, -1], turn));
        let k = nth(&[3, 70, 9], turn).min(shape[axis_of(shape, axis)]);
        let x = tensor(nth(&[F32, BF16, U8, I64], turn / 2), shape).arranged(arrangement);
        let form = if matches!(form, Form::InPlace | Form::Split) { Form::Into(arrangement) } else { form };
        cases.add(Tier::quick_if(turn % 6 == 1), variant(turn, k, x, axis).in_form(form));
    }
    for (turn, arrangement) in [Misaligned, Ragged, Stepped].into_iter().enumerate() {
        let x = tensor(nth(&[BF16, F32], turn), &[2, 1_100_001]).arranged(arrangement);
        cases.add(Tier::Full, variant(turn, 3000, x, -1).in_form(Form::Into(Stepped)));
    }
    cases.add(Tier::Quick, variant(0, 5, tensor(F32, &[30_001, 37]), 0));

    cases.group("top_k", "shapes");
    cases.add(Tier::Quick, variant(1, 2, tensor(F32, &RANK_8).arranged(ColumnMajor), 4));
    let odd: [(&[usize], usize); 6] =
        [(&[1], 1), (&[0, 7], 3), (&[3, 0], 0), (&[3, 9], 0), (&[70_000, 1], 1), (&[1, 9, 1, 2], 2)];
    for (turn, (shape, k)) in odd.into_iter().enumerate() {
        let form = nth(&[Form::Into(Dense), Form::Allocating], turn);
        cases.add(Tier::Quick, top(k).of(tensor(F32, shape)).in_form(form));
    }
}

/// Indices that follow from the contract alone.
fn add_known(cases: &mut Cases) {
    let table: [(_, _, &[f64]); _] = [
        (top(3), tensor(F32, &[200_000]).holding(Data::Given(vec![0.5])), &[0.0, 1.0, 2.0]),
        (top(2), given(F32, &[1.0, NAN, 3.0]), &[1.0, 2.0]),
        (top(3), given(F32, &[INF, -NAN, NAN]), &[1.0, 2.0, 0.0]),
        (TopK { largest: false, ..top(3) }, given(F32, &[NAN, INF, -INF]), &[2.0, 1.0, 0.0]),
        (top(3), given(F32, &[-0.0, 0.0, -0.0, -1e-45]), &[0.0, 1.0, 2.0]),
        (top(2), given(F32, &[0.0, 1e-45, 3e-45]), &[2.0, 1.0]),
    ];
    cases.group("hard", "top_k");
    for (op, x, indices) in table {
        let call = op.of(x);
        cases.script(Tier::Quick, format!("{call} gives {indices:?}"), move |trial| {
            trial.check_then(&call, |results| ends_with(&results[1], indices))
        });
    }
}
