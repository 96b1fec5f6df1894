//! Fused expressions.

use rooflight::DType::{self, BF16, Bool, F16, F32, F64, I32, I64, U8, U32};
use rooflight::Generator::Xorshift32;
use rooflight::{Expr, Tensor};

use super::{Cases, FLOATS, FORMS, INF, NAN, RANK_8, Tier, Trial, layouts, nth, repeatable};
use crate::array::rounded;
use crate::call::{Arg, Form, Input, Recipe, scalar, tensor};
use crate::data::Data;
use crate::failure::{Failure, Verdict};
use crate::limits;
use crate::ops::fuse::{Chain, Chained};
use crate::ops::moments;
use crate::ops::random::Distribution::{Bits, Normal, OpenUniform, Uniform};
use crate::ops::random::Random;
use crate::ops::reduce::Reduction::{self, ArgMax, Mean};
use crate::ops::reduce::{MAX, PROD, SUM};
use crate::placement::Arrangement::{self, ColumnMajor, Dense, Misaligned, Permuted, Ragged, Transposed};

const SAME: Chain = Chain { name: "same", build: |x| x[0].clone(), value: |x| (x[0], 0.0) };
const ADDED: Chain =
    Chain { name: "added", build: |x| &x[0] + &x[1], value: |x| (x[0] + x[1], x[0].abs() + x[1].abs()) };
/// Its square has more digits than a half, and is exact in f32.
pub const DISTANCE: Chain = Chain {
    name: "distance",
    build: |x| (&x[0] - &x[1]) * (&x[0] - &x[1]) - 3,
    value: |x| ((x[0] - x[1]).powi(2) - 3.0, 0.0),
};
const GATED: Chain = Chain {
    name: "gated",
    build: |x| (&x[0] * &x[2]).tanh() * (0.5 * &x[1]).exp() + x[0].sigmoid(),
    value: |x| {
        let (gate, rest) = ((x[0] * x[2]).tanh() * (0.5 * x[1]).exp(), 1.0 / (1.0 + (-x[0]).exp()));
        (gate + rest, gate.abs() + rest)
    },
};
/// Of floats, integers and a bool, with a rounding on the way.
const MIXED: Chain = Chain {
    name: "mixed",
    build: |x| {
        let counted = (&x[1] & x[2].less(0)).select(&x[2] / 3, 7).cast(F32);
        (!x[0].greater(1) | &x[1]).select((&x[0] * &x[0] * &x[0]).cast(BF16).cast(F32), counted.clip(-20, 5))
    },
    value: |x| {
        let counted = if x[1] != 0.0 && x[2] < 0.0 { (x[2] / 3.0).trunc() } else { 7.0 };
        (
            if x[0] <= 1.0 || x[1] != 0.0 { rounded(BF16, x[0].powi(3)) } else { counted.clamp(-20.0, 5.0) },
            0.0,
        )
    },
};
/// As many inputs as there may be.
const EIGHT: Chain = Chain {
    name: "eight",
    build: |x| {
        x.chunks(2).map(|pair| &pair[0] * &pair[1]).reduce(|sum, term| sum - term).expect("there are some")
    },
    value: |x| (x[0] * x[1] - x[2] * x[3] - x[4] * x[5] - x[6] * x[7], 0.0),
};
/// As many ops as there may be, with many values alive at once.
const LONG: Chain = Chain {
    name: "long",
    build: |x| {
        let terms: Vec<_> = (0..42).map(|n| x[0].minimum(f64::from(n) / 8.0)).collect();
        -terms.into_iter().rev().reduce(|rest, term| term - rest).expect("there are some").abs()
    },
    value: |x| (-(0..42).rev().fold(0.0, |rest, n| x[0].min(f64::from(n) / 8.0) - rest).abs(), 0.0),
};
/// The scalars combine in the dtype of the tensor.
const LOOSE: Chain = Chain {
    name: "loose",
    build: |x| &x[0] * (&x[1] / 3).sqrt() + x[0].less(Expr::from(2) / 4).select(1, 0.1),
    value: |x| (x[0] * (x[1] / 3.0).sqrt() + if x[0] < 0.5 { 1.0 } else { 0.1 }, x[0].abs() + 1.0),
};
pub const COUNTED: Chain =
    Chain { name: "counted", build: |x| x[0].less(&x[1]), value: |x| (f64::from(x[0] < x[1]), 0.0) };

/// Sums and products of a few of these are exact.
pub fn coarse(dtype: DType, shape: &[usize]) -> Input {
    tensor(dtype, shape).holding(Data::Sixteenths)
}

pub fn add(cases: &mut Cases) {
    chains(cases);
    draws(cases);
    reductions(cases);
    moments(cases);
}

fn chains(cases: &mut Cases) {
    cases.group("fuse", "chains");
    let shape = [37, 301];
    for (turn, dtype) in FLOATS.into_iter().enumerate() {
        let (x, row, form) = (|| coarse(dtype, &shape), || coarse(dtype, &[301]), nth(&FORMS, turn + 1));
        let calls = [
            GATED.giving(dtype, &shape).of([tensor(dtype, &shape), row(), scalar(dtype, 0.75)]),
            DISTANCE.giving(dtype, &shape).of([x(), coarse(dtype, &[37, 1])]),
            LOOSE.giving(dtype, &shape).of([x(), scalar(dtype, 2.0)]),
            EIGHT.giving(dtype, &shape).of([
                x(),
                row(),
                x().arranged(Misaligned),
                x(),
                row(),
                x(),
                x().arranged(Ragged),
                x(),
            ]),
            LONG.giving(dtype, &shape).of([x()]),
        ];
        for (number, call) in calls.into_iter().enumerate() {
            let tier = if turn + number == 0 { Tier::Core } else { Tier::quick_if(number % 4 == turn) };
            cases.add(tier, call.in_form(form));
        }
    }
    let integers = tensor(I32, &shape).holding(Data::Between(-100.0, 100.0));
    cases.add(
        Tier::Quick,
        MIXED.giving(F32, &shape).of([coarse(F32, &shape), tensor(Bool, &[301]), integers]),
    );
    for dtype in [F32, F64] {
        let turned = || coarse(dtype, &[70, 90]).arranged(Transposed);
        cases.add(Tier::Full, EIGHT.giving(dtype, &[70, 90]).of([(); 8].map(|()| turned())));
    }
    cases.add(Tier::Full, SAME.giving(F16, &[9]).of([coarse(F16, &[9])]).in_form(Form::InPlace));
    cases.add(Tier::Full, DISTANCE.giving(F32, &[600_001]).of([(); 2].map(|()| coarse(F32, &[600_001]))));
    cases.add(Tier::Quick, DISTANCE.giving(F32, &[0, 3]).of([coarse(F32, &[0, 1]), coarse(F32, &[3])]));

    cases.group("fuse", "layouts");
    for (turn, (arrangement, form)) in layouts().enumerate().step_by(3) {
        let (dtype, shape) = (nth(&[F32, BF16], turn), [3, 20, 67]);
        let inputs = [coarse(dtype, &shape).arranged(arrangement), coarse(dtype, &shape[1..])];
        cases.add(Tier::Full, DISTANCE.giving(dtype, &shape).of(inputs).in_form(form));
    }
}

fn seeded(random: Random, offset: u64) -> Random {
    Random { seed: 0x0123_4567_89ab_cdef, stream: 0xfedc_ba98_7654_3210, offset, ..random }
}

/// Adds uniforms to its input.
pub fn noisy(shape: &[usize]) -> Chained {
    ADDED.giving(F32, shape).drawing(seeded(Uniform.seeded(0), 1), F32, shape)
}

fn draws(cases: &mut Cases) {
    cases.group("fuse", "draws");
    let weak = Random { generator: Xorshift32, ..Uniform.seeded(0) };
    let kinds = [
        (Normal.seeded(0), F32),
        (Uniform.seeded(0), BF16),
        (Normal.seeded(0), F64),
        (weak, F32),
        (OpenUniform.seeded(0), F16),
    ];
    let shape = [5, 20, 36];
    // The draw's own shape, its offset, and the output's arrangement.
    let placings: [(&[usize], u64, Arrangement); 9] = [
        (&shape, 0, Dense),
        (&shape, 7, Dense),
        (&shape, 0, Misaligned),
        (&shape, u64::MAX - 3599, Ragged),
        (&shape, (1 << 34) - 1002, Transposed),
        (&shape, 2, ColumnMajor),
        (&[36], 4, Dense),
        (&[20, 1], 1, Permuted),
        (&[], 3, Dense),
    ];
    for (turn, (own, offset, arrangement)) in placings.into_iter().enumerate() {
        for (kind, (random, dtype)) in kinds.into_iter().enumerate() {
            let fused = ADDED.giving(dtype, &shape).drawing(seeded(random, offset), dtype, own);
            let tier = if (turn, kind) == (1, 0) { Tier::Core } else { Tier::quick_if(turn == 2 * kind) };
            // A twin in f32 would keep its draw's f64.
            if limits::within(&cases.device, dtype) == dtype && (kind < 3 || turn % 2 == 0) {
                cases.add(tier, fused.of([coarse(dtype, &shape)]).in_form(Form::Into(arrangement)));
            }
        }
    }
    let words = |offset| COUNTED.giving(Bool, &[4001]).drawing(seeded(Bits.seeded(0), offset), U32, &[4001]);
    cases.add(Tier::Quick, words(5).drawing(Bits.seeded(9), U32, &[4001]).of([]));
    cases.add(Tier::Full, words(0).of([tensor(U32, &[4001])]));
    for length in [1, 2, 3] {
        let call = ADDED.giving(F32, &[50, length]).drawing(Uniform.seeded(1), F32, &[50, length]);
        cases.add(Tier::Full, call.of([coarse(F32, &[length])]));
    }
}

fn reductions(cases: &mut Cases) {
    cases.group("fuse", "reductions");
    let distance = |dtype, shape: &[usize], arrangement, reduce| {
        let inputs = [coarse(dtype, &shape[shape.len() - 1..]), coarse(dtype, shape).arranged(arrangement)];
        DISTANCE.giving(dtype, shape).reduced(reduce, inputs)
    };
    let shapes: [(&[usize], &[isize], Arrangement); 10] = [
        (&[9, 4100], &[1], Dense),
        (&[300, 70], &[0], Dense),
        (&[700, 5], &[1], Dense),
        (&[3, 70_001], &[1], Ragged),
        (&[40, 33], &[1], Transposed),
        (&[50_000, 3], &[0], Dense),
        (&[6, 5, 130], &[0, 2], Misaligned),
        (&[150, 2001], &[0, 1], Dense),
        (&RANK_8, &[1, 4, 7], ColumnMajor),
        (&[4, 0], &[1], Dense),
    ];
    for (turn, (shape, axes, arrangement)) in shapes.into_iter().enumerate() {
        for (number, &reduction) in Reduction::all_for(F32).iter().enumerate() {
            let possible = match reduction {
                PROD => shape[1] == 5 && axes == [1],
                SUM | Mean => true,
                ArgMax | Reduction::ArgMin => axes.len() == 1 && !shape.contains(&0),
                _ => !shape.contains(&0),
            };
            let tier = if turn < 2 && number == 0 { Tier::Core } else { Tier::quick_if(turn == number) };
            if possible && (number == 0 || (turn + number) % 2 == 0) {
                cases.add(
                    tier,
                    distance(nth(&FLOATS, turn + number), shape, arrangement, reduction.over(axes)),
                );
            }
        }
    }
    let (shape, x) = ([130, 2100], || coarse(F32, &[130, 2100]));
    for (turn, reduce) in [SUM.over(&[1]), SUM.over(&[0]), ArgMax.over_all()].into_iter().enumerate() {
        let uniforms =
            SAME.giving(F32, &shape).drawing(seeded(Uniform.seeded(0), 3 * turn as u64), F32, &shape);
        cases.add(Tier::quick_if(turn == 0), uniforms.reduced(reduce.clone(), []));
        cases.add(
            Tier::Full,
            COUNTED.giving(Bool, &shape).reduced(reduce.clone(), [tensor(U8, &shape), tensor(U8, &[2100])]),
        );
        cases.add(Tier::Full, EIGHT.giving(F32, &shape).reduced(reduce.clone(), [(); 8].map(|()| x())));
        cases.add(Tier::Full, LONG.giving(F32, &shape).reduced(reduce, [x()]));
    }
    cases.add(
        Tier::Full,
        DISTANCE
            .giving(I64, &shape)
            .reduced(MAX.over(&[1]), [&[130, 1][..], &[2100]].map(|own| coarse(I64, own))),
    );

    cases.group("fuse", "repeatable");
    let squares = |x: Input| {
        let (dtype, shape) = (x.dtype, x.shape.clone());
        let square =
            Chain { name: "square", build: |x| x[0].abs() * &x[0], value: |x| (x[0].abs() * x[0], 0.0) };
        square.giving(dtype, &shape).reduced(SUM.over(&[-1]), [x])
    };
    for (tier, dtype, length) in
        [(Tier::Quick, F32, 4104), (Tier::Full, BF16, 100), (Tier::Full, F32, 50_257)]
    {
        let name = format!("in any batch, {}", squares(tensor(dtype, &[1, length])));
        cases.script(tier, name, move |trial| repeatable::batch_invariance(trial, squares, dtype, length));
    }
    let long = squares(tensor(F32, &[1, 1_500_000]));
    cases
        .script(Tier::Full, format!("run to run, {long}"), move |trial| repeatable::run_to_run(trial, &long));
    cases.add_repeats(squares(tensor(F32, &[3, 150_001])), false);
    cases.script(Tier::Quick, "new scalars compile nothing", compiles_once).counts_kernels = true;
}

fn compiles_once(trial: &Trial<'_>) -> Verdict {
    let x = Tensor::from_slice(trial.device, &[1.0f32, 2.0, 3.0], &[3])?;
    let run = |a: f64, b: f64, n, seed| {
        let noise = Expr::random(rooflight::Random::normal(seed).offset(16 * seed), F32, &[3]);
        ((Expr::from(&x) * a + b).powi(n) + noise).run(trial.device)
    };
    run(2.0, 3.0, 2, 0)?;
    let again = [(1.0, 1.0, 3, 1), (0.0, -7.5, -1, 2)];
    trial.compiles_nothing(|| again.into_iter().try_for_each(|(a, b, n, seed)| run(a, b, n, seed).map(drop)))
}

fn moments(cases: &mut Cases) {
    cases.group("fuse", "moments");
    let samples = [
        ("plain", Data::Plain, &[1000, 333][..]),
        ("a large mean", Data::Between(1e6, 1e6 + 8.0), &[20_001]),
        ("an outlier first", Data::Marked(1.0, vec![(0, 5e4), (77, -3.0)]), &[20_001]),
        ("large values", Data::Between(-3e38, 3e38), &[5000]),
        ("small values", Data::Between(0.0, 1e-30), &[5000]),
        ("equal values", Data::Given(vec![1e30]), &[5000]),
        ("an infinity first", Data::Given(vec![INF, 1.0]), &[2]),
        ("a late infinity", Data::Marked(1.0, vec![(9999, -INF)]), &[20_001]),
        ("only infinities", Data::Given(vec![-INF]), &[20_001]),
        ("both infinities, near", Data::Given(vec![1.0, INF, -INF]), &[3]),
        ("both infinities, apart", Data::Marked(1.0, vec![(0, -INF), (20_000, INF)]), &[20_001]),
        ("a NaN", Data::Marked(1.0, vec![(0, INF), (5, -NAN)]), &[20_001]),
        ("one value", Data::Plain, &[]),
        ("nothing", Data::Plain, &[0]),
        ("short rows", Data::HeavyTails, &[7001, 3]),
    ];
    for (turn, (remark, data, shape)) in samples.into_iter().enumerate() {
        for dtype in [F32, limits::within(&cases.device, F64), BF16] {
            let call = SAME.giving(dtype, shape).of([tensor(dtype, shape).holding(data.clone())]);
            let tier = if (turn, dtype) == (1, F32) { Tier::Core } else { Tier::quick_if(dtype == F32) };
            let fused = SAME.giving(dtype, shape);
            cases
                .script(tier, format!("{call} of {remark}"), move |trial| agree(trial, &fused, &call, dtype));
        }
    }
    let shape = [900, 1001];
    for (fused, input) in
        [(noisy(&shape), coarse(F32, &[900, 1])), (LONG.giving(F32, &shape), coarse(F32, &shape))]
    {
        let call = fused.clone().of([input]);
        cases.script(Tier::Full, call.to_string(), move |trial| agree(trial, &fused, &call, F32));
    }
}

fn agree(trial: &Trial<'_>, fused: &Chained, call: &Recipe, dtype: DType) -> Verdict {
    let inputs = call.generate();
    let x = Tensor::from_bytes(trial.device, &inputs[0].bytes, inputs[0].dtype, &inputs[0].shape)?;
    let expr = fused.expression(&[Arg::View(x.view())]);
    let (got, again) = (expr.moments(trial.device)?, expr.moments(trial.device)?);
    trial.judge(|| match format!("{got:?}") == format!("{again:?}") {
        true => {
            moments::judge(&got, fused.values(&inputs).into_iter().map(|(value, _)| value).collect(), dtype)
        }
        false => Err(Failure::Mismatch(format!("got {got:?}, and then {again:?}"))),
    })
}
