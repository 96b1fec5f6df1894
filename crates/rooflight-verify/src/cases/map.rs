//! Elementwise ops.

use std::f64::consts::FRAC_PI_2;

use rooflight::DType::{self, BF16, Bool, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64};
use rooflight::testing;

use super::{Cases, FLOATS, FORMS, INF, NAN, RANK_8, Tier, layouts, nth};
use crate::accuracy::dense_sweep;
use crate::array::DTYPES;
use crate::call::{Form, Input, Recipe, given, scalar, tensor};
use crate::data::{Data, special_values};
use crate::ops::glu::GLUS;
use crate::ops::map::{
    ADD, DIVIDE, FLOOR_DIVIDE, LEFT_SHIFT, LESS, MAXIMUM, MULTIPLY, OPERATORS, POW, REMAINDER, RIGHT_SHIFT,
    SUBTRACT, TRUNC_DIVIDE, astype, clip, fill, select,
};
use crate::ops::unary::{FUNCTIONS, Function};
use crate::placement::Arrangement::{self, ColumnMajor, Misaligned, Permuted, Reversed, Stepped, Transposed};

pub fn add(cases: &mut Cases) {
    paths(cases);
    functions(cases);
    far_out(cases);
    dense_sweeps(cases);
    operators(cases);
    compared_scalars(cases);
    gates(cases);
    choices(cases);
    casts(cases);
    shapes(cases);
    lengths(cases);
}

fn sum_of(a: Input) -> Recipe {
    let b = tensor(a.dtype, &a.shape);
    ADD.of(a, b)
}

/// Every 16-bit value, and as many others.
fn sweep(dtype: DType) -> Input {
    tensor(dtype, &[if dtype.size() == 1 { 401 } else { 65_701 }]).holding(Data::Sweep)
}

fn paths(cases: &mut Cases) {
    cases.group("map", "paths");
    cases.add(Tier::Core, sum_of(tensor(F32, &[300_007])));
    cases.add(Tier::Core, sum_of(tensor(F16, &[9001]).arranged(Misaligned)));
    cases.add(Tier::Core, MULTIPLY.of(tensor(BF16, &[70, 520]), tensor(BF16, &[520])));
    cases.add(Tier::Core, sum_of(tensor(F32, &[2, 131, 77]).arranged(Transposed)));
    cases.add(Tier::Core, sum_of(tensor(F32, &[2, 124, 60]).arranged(Transposed)));
    cases.add(Tier::Core, sum_of(tensor(I16, &[5, 7, 33]).arranged(Stepped)).in_form(Form::Into(Reversed)));
    for (from, to) in [(F32, BF16), (F64, F16), (I64, BF16), (BF16, F64)] {
        cases.add(Tier::Core, astype(tensor(from, &[4001]).holding(Data::NearTies), to));
    }
}

fn functions(cases: &mut Cases) {
    cases.group("map", "functions");
    for (turn, function) in FUNCTIONS.into_iter().enumerate() {
        for (number, &dtype) in DTYPES.iter().enumerate().filter(|(_, dtype)| function.takes(**dtype)) {
            let tier = Tier::quick_if(matches!(dtype, F32 | Bool) || (turn + number) % 7 == 0);
            cases.add(tier, function.of(sweep(dtype)).in_form(nth(&FORMS[..3], turn + number)));
        }
    }
    for &dtype in &DTYPES[1..] {
        for exponent in [0, 1, 2, 3, 5, -1, -2, -7, 31, 64, 100, -130, 1001, i32::MAX, i32::MIN] {
            let tier = Tier::quick_if(matches!(dtype, F32 | I32));
            cases.add(tier, Function::powi(exponent).of(sweep(dtype).shaped(&[4001])));
        }
    }
}

/// Where a small slip in an argument is a large one in the result.
fn far_out(cases: &mut Cases) {
    cases.group("map", "tails");
    let tails = [
        ("gelu", F32, -14.5, -3.0),
        ("gelu_tanh", F32, -11.0, -3.0),
        ("ndtr", F32, -14.5, -3.0),
        ("erfc", F32, 2.0, 10.5),
        ("ndtri", F32, 0.0, 1.0),
        ("ndtri", F32, 0.9999, 1.0),
        ("expm1", F32, 88.0, 89.0),
        ("gelu", F64, -39.0, -3.0),
        ("gelu_tanh", F64, -22.0, -3.0),
        ("ndtr", F64, -39.0, -3.0),
        ("erfc", F64, 2.0, 28.0),
        ("ndtri", F64, 0.0, 1.0),
        ("expm1", F64, 709.0, 710.0),
    ];
    for (name, dtype, low, high) in tails {
        let x = tensor(dtype, &[100_003]).holding(Data::Between(low, high));
        cases.add(Tier::Quick, Function::named(name).of(x));
    }
    // The nearest f32 to each of these right angles.
    let poles: Vec<_> =
        (-3000..3000).chain((1..4000).map(|n| n * 5003)).map(|n| f64::from(n) * FRAC_PI_2).collect();
    cases.add(Tier::Quick, Function::named("tan").of(given(F32, &poles)));

    cases.group("map", "high-powers");
    for (dtype, reach) in [(F32, 85.0), (F64, 700.0)] {
        for size in [64, 65, 2048, 2049, 100_000, (1 << 24) + 1, (1 << 28) + 15, i32::MAX] {
            // Few bases have such a power in range.
            let [low, high] = [-reach, reach].map(|log: f64| (log / f64::from(size)).exp());
            for (exponent, bases) in [(size, Data::Between(low, high)), (-size, Data::Between(-high, -low))] {
                cases.add(Tier::Quick, Function::powi(exponent).of(tensor(dtype, &[4001]).holding(bases)));
            }
        }
    }
}

fn dense_sweeps(cases: &mut Cases) {
    cases.group("map", "dense-sweep");
    FUNCTIONS
        .into_iter()
        .filter(Function::rounds)
        .for_each(|function| cases.add(Tier::Full, dense_sweep(function, F32)));
}

fn operators(cases: &mut Cases) {
    cases.group("map", "operators");
    for (turn, operator) in OPERATORS.iter().enumerate() {
        for (number, &dtype) in DTYPES.iter().enumerate().filter(|(_, dtype)| operator.takes(**dtype)) {
            let tier = Tier::quick_if(dtype == F32 || (turn + number) % 13 == 0);
            let [a, b] = [Data::Crossed { slow: true }, Data::Crossed { slow: false }]
                .map(|data| tensor(dtype, &[special_values(dtype).len().pow(2) + 9001]).holding(data));
            cases.add(tier, operator.of(a, b).in_form(nth(&FORMS[..3], turn + number)));
        }
    }
    for dtype in FLOATS {
        for (bases, exponents) in
            [((0.0, 4.0), (-60.0, 60.0)), ((0.99, 1.01), (-8000.0, 8000.0)), ((0.0, 6e4), (-7.0, 7.0))]
        {
            let [a, b] = [bases, exponents]
                .map(|(low, high)| tensor(dtype, &[9001]).holding(Data::Between(low, high)));
            cases.add(Tier::quick_if(dtype == F32), POW.of(a, b));
        }
    }

    cases.group("map", "quotients");
    for operator in [DIVIDE, TRUNC_DIVIDE, FLOOR_DIVIDE, REMAINDER] {
        // Many of these quotients are whole, or a rounding away from it.
        let tenths: Vec<_> = (-150..=150).map(|count| f64::from(count) / 10.0).collect();
        for dtype in [F32, F64, I8] {
            cases.add(
                Tier::Quick,
                operator.of(given(dtype, &tenths).shaped(&[301, 1]), given(dtype, &tenths)),
            );
        }
        let [a, b] = [(); 2].map(|()| tensor(F32, &[1 << 22]).holding(Data::Sweep));
        cases.add(Tier::Full, operator.of(a, b));
    }

    cases.group("map", "shifts");
    let counts: Vec<_> =
        (-70..=70).chain([128, 256, 257, 65_536]).map(f64::from).chain([2f64.powi(32)]).collect();
    for &dtype in DTYPES.iter().filter(|dtype| dtype.is_integer()) {
        for operator in [LEFT_SHIFT, RIGHT_SHIFT] {
            let call = operator.of(tensor(dtype, &[67, 1]), given(dtype, &counts));
            cases.add(Tier::quick_if(matches!(dtype, I8 | U32 | I64)), call);
        }
    }

    cases.group("map", "scalars");
    for (turn, &dtype) in DTYPES.iter().enumerate() {
        let x = || sweep(dtype).shaped(&[3001]);
        let usable: Vec<_> = OPERATORS.iter().filter(|operator| operator.takes(dtype)).collect();
        // Halves cannot hold the first two, which must reach arithmetic unrounded.
        let values: &[f64] = if dtype.is_float() { &[0.1, 1e5, NAN, -INF] } else { &[7.0, 0.0, -INF, INF] };
        for &value in values {
            let tier = Tier::quick_if(matches!(dtype, BF16 | I64));
            cases.add(tier, nth(&usable, turn).of(x(), scalar(dtype, value)).in_form(Form::InPlace));
            cases.add(tier, nth(&usable, turn + 4).of(scalar(dtype, value), x()));
            cases.add(tier, fill(scalar(dtype, value), dtype, &[3, 67]).in_form(nth(&FORMS[..3], turn)));
        }
    }
}

fn compared_scalars(cases: &mut Cases) {
    cases.group("map", "compared-scalars");
    for (turn, operator) in OPERATORS.iter().filter(|operator| operator.compares()).enumerate() {
        for dtype in [F16, BF16] {
            // Between two halves, and then past the last of f16 and of bf16.
            for (number, value) in [0.1, -1e5, 3.4e38].into_iter().enumerate() {
                let tier = Tier::quick_if(turn % 3 == number);
                cases.add(tier, operator.of(sweep(dtype), scalar(dtype, value)));
                cases.add(tier, operator.of(scalar(dtype, value), sweep(dtype)));
            }
        }
    }
}

fn gates(cases: &mut Cases) {
    cases.group("map", "glu");
    for (turn, glu) in GLUS.into_iter().enumerate() {
        for (number, dtype) in FLOATS.into_iter().enumerate() {
            let call = glu.of(sweep(dtype), sweep(dtype).holding(Data::Plain));
            cases.add(Tier::quick_if(turn == number), call.in_form(nth(&FORMS[..3], turn + number)));
        }
        let shape = nth(&[[9, 3072], [70, 262], [3, 2], [0, 6]], turn);
        cases.add(Tier::Quick, glu.of_halves(tensor(nth(&[BF16, F32], turn / 2), &shape)));
    }
}

fn choices(cases: &mut Cases) {
    cases.group("map", "choices");
    for (turn, &dtype) in DTYPES.iter().enumerate() {
        let tier = Tier::quick_if(matches!(dtype, F16 | U32));
        let x = |shape: &[usize]| sweep(dtype).shaped(shape);
        let (low, high) = match turn % 4 {
            0 => (Some(x(&[37, 1])), Some(x(&[101]))),
            1 => (Some(scalar(dtype, 0.3)), Some(scalar(dtype, 6.0))),
            2 => (Some(tensor(dtype, &[37, 101])), None),
            _ => (None, Some(scalar(dtype, 1.0))),
        };
        cases.add(tier, clip(x(&[37, 101]), low, high).in_form(nth(&FORMS, turn / 2)));
        let (a, b) = match turn % 3 {
            0 => (x(&[37, 101]), tensor(dtype, &[37, 101])),
            1 => (x(&[37, 101]), scalar(dtype, -INF)),
            _ => (scalar(dtype, 1.0), x(&[37, 1])),
        };
        let condition = tensor(Bool, nth(&[&[37, 101][..], &[101]], turn));
        cases.add(tier, select(condition, a, b, dtype).in_form(nth(&FORMS, turn)));
    }
    let [x, low, high] =
        [&[80, 1, 1][..], &[80, 1], &[80]].map(|shape| tensor(F32, shape).holding(Data::Special));
    cases.add(Tier::Full, clip(x, Some(low), Some(high)));
    cases.add(Tier::Full, clip(tensor(F32, &[9]), None, None));
    cases.add(Tier::Quick, select(tensor(Bool, &[333]), scalar(BF16, 0.1), scalar(BF16, -INF), BF16));
}

fn casts(cases: &mut Cases) {
    cases.group("map", "casts");
    for (row, &from) in DTYPES.iter().enumerate() {
        for (column, &to) in DTYPES.iter().enumerate() {
            let tier = Tier::quick_if((row * 5 + 3) % 13 == column || (from, to) == (F16, F16));
            cases.add(tier, astype(sweep(from), to));
            if to.is_float() && from.size() > 1 {
                cases.add(
                    tier,
                    astype(tensor(from, &[20_001]).holding(Data::NearTies), to).in_form(Form::Allocating),
                );
            }
        }
    }
}

fn shapes(cases: &mut Cases) {
    cases.group("map", "layouts");
    let dtypes = [F32, BF16, U8, F64, I16, F16, I32];
    let shapes: [&[usize]; 3] = [&[3, 5, 72], &[2, 67, 131], &[2, 3, 4104]];
    for (turn, (arrangement, form)) in layouts().enumerate() {
        let x = tensor(nth(&dtypes, turn), nth(&shapes, turn)).arranged(arrangement);
        let other = tensor(x.dtype, &x.shape).arranged(nth(&Arrangement::WRITABLE, turn / 2));
        cases.add(Tier::quick_if(turn % 3 == 0), SUBTRACT.of(x.clone(), other).in_form(form));
        let to = if matches!(form, Form::Into(_)) { nth(&[x.dtype, F32, I8, U64], turn) } else { continue };
        cases.add(Tier::Full, astype(x, to).in_form(form));
    }
    for (turn, dtype) in [U8, BF16, F32, I64].into_iter().enumerate() {
        for shape in [[1, 64, 128], [3, 129, 65], [1, 2, 9001], [1, 9001, 3]] {
            cases.add(Tier::quick_if(turn == 1), astype(tensor(dtype, &shape).arranged(Transposed), dtype));
        }
    }
    let [a, b] =
        [Transposed, Permuted].map(|arrangement| tensor(BF16, &[2, 5, 70, 40]).arranged(arrangement));
    cases.add(Tier::Quick, LESS.of(a.clone(), b.clone()));
    cases.add(Tier::Full, select(tensor(Bool, &a.shape).arranged(ColumnMajor), a, b, BF16));
    cases.add(Tier::Full, fill(scalar(U16, 9.0), U16, &[5, 7, 33]).in_form(Form::Into(Stepped)));

    cases.group("map", "broadcasts");
    let pairs: [[&[usize]; 2]; 11] = [
        [&[], &[]],
        [&[0, 5], &[5]],
        [&[33, 1], &[70]],
        [&[129, 1028], &[129, 1]],
        [&[4, 1, 6, 1], &[5, 1, 7]],
        [&[1000, 3], &[3]],
        [&[3001], &[]],
        [&[], &[7, 9]],
        [&[3, 1], &[1, 0]],
        [&[70_001, 2], &[70_001, 1]],
        [&[2, 1, 2, 1, 3, 1, 3, 1], &[3, 1, 2, 1, 2, 1, 6]],
    ];
    for (turn, shapes) in pairs.into_iter().enumerate() {
        let [a, b] = shapes.map(|shape| tensor(nth(&dtypes, turn), shape));
        cases.add(
            Tier::quick_if(turn < 5),
            nth(&[DIVIDE, MAXIMUM, SUBTRACT], turn).of(a, b).in_form(nth(&FORMS[..3], turn)),
        );
    }
    cases.add(Tier::Quick, sum_of(tensor(F32, &RANK_8).arranged(ColumnMajor)));
}

fn lengths(cases: &mut Cases) {
    cases.group("map", "lengths");
    for dtype in [F32, BF16, U8, F64] {
        let thresholds = testing::thresholds(&cases.device, dtype);
        for len in
            (1..20).chain(thresholds.into_iter().flat_map(|threshold| threshold.max(2) - 1..=threshold + 1))
        {
            let tier = Tier::quick_if(dtype == BF16 && len < 1 << 17);
            cases
                .add(tier, sum_of(tensor(dtype, &[len]).arranged(nth(&Arrangement::WRITABLE[..2], len / 2))));
            if len < 1 << 17 {
                cases.add(
                    tier,
                    MULTIPLY.of(tensor(dtype, &[3, len]), tensor(dtype, &[len])).in_form(Form::InPlace),
                );
            }
        }
    }
}
