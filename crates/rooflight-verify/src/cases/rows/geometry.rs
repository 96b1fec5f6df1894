//! Programs from real models, at every length, count of rows and layout, and with the same bits in all.

use rooflight::DType::{BF16, F16, F32, F64};
use rooflight::testing;

use super::take::log_prob;
use crate::call::{Form, Input, Recipe, tensor};
use crate::cases::lines::PATHS;
use crate::cases::repeatable::{batch_invariance, run_to_run};
use crate::cases::{Cases, FLOATS, FORMS, RANK_8, Tier, layouts, nth};
use crate::data::Data;
use crate::limits;
use crate::ops::program::models::{adamw, delta_step, gated_rms_norm, norm_backward, normalise};
use crate::ops::program::program;
use crate::ops::reduce::Reduction::{All, Any, LogSumExp, Mean, Var};
use crate::ops::reduce::{MAX, MIN, PROD, SUM};
use crate::placement::Arrangement::{ColumnMajor, Dense, Misaligned, Permuted, Ragged, Stepped, Transposed};

/// Each statistic needs the one before.
fn stages<const COUNT: usize>(x: Input) -> Recipe {
    program(format_args!("{COUNT} stages"), [x], |x| {
        let mut y = x[0].clone();
        for number in 0..COUNT {
            let statistic = y.per_row(nth(&[MAX, Var, Mean, LogSumExp, MIN], number));
            y = (y - statistic * 0.25) * 0.5 + &x[0];
        }
        vec![y]
    })
}

/// An odd count, so that each meets every dtype and form in its turn.
const PROGRAMS: [fn(Input) -> Recipe; 7] = [
    normalise,
    norm_backward::<false>,
    gated_rms_norm,
    delta_step,
    log_prob,
    norm_backward::<true>,
    stages::<3>,
];

pub fn add(cases: &mut Cases) {
    paths(cases);
    lengths(cases);
    many_rows(cases);
    strides(cases);
    permuted(cases);
    repeatable(cases);
}

fn paths(cases: &mut Cases) {
    cases.group("rows", "paths");
    for (number, program) in PROGRAMS.into_iter().enumerate() {
        for (turn, (rows, len)) in PATHS.into_iter().enumerate() {
            let call = program(tensor(nth(&[F32, BF16], number / 2 + turn), &[rows, len]));
            let tier = match (number, turn) {
                // Between them they have every kind of result, for rows in lanes, in a block and in many.
                (0, 0 | 4) | (1, 1 | 3) | (3, 2) => Tier::Core,
                (0, 5) | (2, 1) | (4, 3) | (5, 2 | 4) | (6, 3) => Tier::Quick,
                (2.., 5) => continue,
                _ => Tier::Full,
            };
            cases.add(tier, call.in_form(nth(&FORMS[..3], number + turn)));
        }
        for dtype in [F16, F64] {
            cases.add(Tier::Full, program(tensor(dtype, &[9, nth(&[576, 4100], number)])));
        }
    }
    cases.add(Tier::Quick, delta_step(tensor(F32, &[2, 3, 16, 128])).in_form(Form::InPlace));
    for (turn, (rows, len)) in PATHS.into_iter().take(5).enumerate() {
        let x = tensor(nth(&FLOATS, turn), &[rows, len]);
        cases.add(
            if turn == 1 { Tier::Core } else { Tier::Full },
            adamw(x.clone()).in_form(nth(&FORMS, turn)),
        );
        cases.add(Tier::quick_if(turn == 2), stages::<7>(x).in_form(nth(&FORMS, turn + 1)));
    }
    cases.add(Tier::Full, normalise(tensor(BF16, &[2, 2_100_001]).arranged(Ragged)).in_form(Form::InPlace));
    cases.add(Tier::Full, log_prob(tensor(F32, &[1, 4_200_000])));
}

/// Either side of each threshold, where the programs take turns.
fn lengths(cases: &mut Cases) {
    cases.group("rows", "lengths");
    for (number, dtype) in [F32, BF16].into_iter().enumerate() {
        for (step, threshold) in testing::thresholds(&cases.device, dtype).into_iter().enumerate() {
            let turn = step + 3 * number;
            // The CPU compiles nothing, so it can afford every program on the shorter rows.
            let count = if cases.device.is_cpu() && threshold < 1 << 13 { PROGRAMS.len() } else { 1 };
            for (own, len) in (turn..turn + count).flat_map(|own| [(own, threshold), (own, threshold + 1)]) {
                let program = if len < 1 << 19 { nth(&PROGRAMS, own) } else { normalise };
                let x = tensor(dtype, &[if len < 1 << 17 { ((1 << 15) / len).min(150) | 3 } else { 1 }, len]);
                let tier = Tier::quick_if(cases.device.is_cpu() && own == turn && len < 1 << 15);
                cases.add(tier, program(x).in_form(nth(&FORMS[..3], own + len)));
            }
        }
    }
}

/// A sum over rows is cut into bands.
fn many_rows(cases: &mut Cases) {
    cases.group("rows", "sums-over-rows");
    let shapes: [&[usize]; _] = [
        &[3001, 72],
        &[1, 300],
        &[2, 4096],
        &[127, 1000],
        &[129, 768],
        &[257, 576],
        &[1025, 128],
        &[300, 4100],
        &[33, 20_001],
        &[70_001, 5],
        &[300_000, 1],
        &[7, 90, 130],
    ];
    for (turn, shape) in shapes.into_iter().enumerate() {
        let program = nth::<fn(Input) -> Recipe>(&[norm_backward::<true>, norm_backward::<false>], turn);
        let call = program(tensor(nth(&[F32, F32, BF16], turn), shape));
        cases.add(Tier::quick_if(turn == 0), call.in_form(nth(&FORMS, turn / 2)));
    }
    let beside_a_map = |x, reduction| {
        program(format!("{reduction:?} over rows"), [x], move |x| vec![-&x[0], x[0].over_rows(reduction)])
    };
    let huge = tensor(F32, &[3001, 72]).holding(Data::Between(2e38, 3e38));
    cases.add_as(Tier::Quick, "terms whose sum overflows", beside_a_map(huge, Mean));
    let cancelling = tensor(F32, &[6, 1]).holding(Data::Given(vec![3e38, 3e38, 3e38, -3e38, -3e38, -2e38]));
    cases.add_as(Tier::Full, "a sum that overflows on the way", beside_a_map(cancelling, SUM));
}

/// Large enough for CUDA to take in bricks: with rows in lanes, a block, a cluster and many blocks.
fn permuted(cases: &mut Cases) {
    cases.group("rows", "permuted");
    let layouts: [(&[usize], _); 4] = [
        (&[151, 91, 21], Permuted),
        (&[2101, 130], Transposed),
        (&[96, 3001], Transposed),
        (&[9, 70_001], Transposed),
    ];
    let programs = [normalise, gated_rms_norm, delta_step, log_prob, stages::<3>];
    for (number, program) in programs.into_iter().enumerate() {
        for (turn, (shape, arrangement)) in layouts.into_iter().enumerate() {
            let x = tensor(nth(&[F32, BF16], number + turn), shape).arranged(arrangement);
            cases.add(Tier::Full, program(x).in_form(nth(&FORMS[..3], number + turn)));
        }
    }
}

fn strides(cases: &mut Cases) {
    cases.group("rows", "layouts");
    let shapes: [&[usize]; 5] = [&[3, 5, 72], &[2, 7, 1031], &[4, 33, 8], &[2, 2, 20_488], &[3, 130, 19]];
    for (turn, (arrangement, form)) in layouts().enumerate() {
        let x = tensor(nth(&[F32, BF16], turn / 2), nth(&shapes, turn));
        let mut call = nth(&PROGRAMS, turn)(x.arranged(arrangement));
        // The weights and the other small inputs.
        let last = call.inputs.len() - 1;
        if last > 0 {
            call.inputs[last].arrangement = Some(nth(&[Dense, Misaligned, Stepped], turn));
        }
        cases.add(Tier::quick_if(turn % 8 == 1), call.in_form(form));
    }
    let odd = [
        tensor(F32, &RANK_8).arranged(ColumnMajor),
        tensor(F32, &[1, 1]),
        tensor(F32, &[1, 1, 9, 1]).arranged(Stepped),
        tensor(F32, &[6, 30_001]).arranged(Transposed),
        tensor(BF16, &[1000, 37]).arranged(Transposed),
        tensor(BF16, &[2, 70_001]).arranged(Stepped),
    ];
    for x in odd {
        cases.add(Tier::Full, norm_backward::<false>(x.clone()).in_form(Form::InPlace));
        cases.add(Tier::Full, delta_step(x));
    }

    cases.group("rows", "empty");
    for (turn, shape) in [&[0, 7][..], &[3, 0], &[0, 0], &[2, 0, 5]].into_iter().enumerate() {
        let x = || tensor(F32, shape);
        cases.add(Tier::quick_if(turn < 2), norm_backward::<true>(x()));
        cases.add(Tier::quick_if(turn < 2), normalise(x()).in_form(Form::Allocating));
        cases.add(Tier::Full, delta_step(x()).in_form(Form::InPlace));
        cases.add(Tier::Full, gated_rms_norm(x()));
        let identities = program("identities", [x()], |x| {
            let of_rows = [SUM, PROD, Var, LogSumExp, Any, All].map(|own| x[0].per_row(own));
            of_rows.into_iter().chain([x[0].over_rows(Mean)]).collect()
        });
        cases.add(Tier::quick_if(turn == 1), identities);
    }
}

fn repeatable(cases: &mut Cases) {
    cases.group("rows", "batch-invariance");
    let beyond =
        testing::thresholds(&cases.device, F32).into_iter().step_by(6).map(|threshold| threshold + 8);
    let lengths =
        [4104, 100, 50_257, 131, 17, 1000, 20_001].into_iter().chain(beyond.filter(|&len| len < 1 << 19));
    for (turn, len) in lengths.enumerate() {
        let dtype = limits::within(&cases.device, nth(&[F32, F32, F32, BF16, F32, F64], turn));
        let program = nth(&PROGRAMS, turn);
        cases
            .script(Tier::quick_if(turn == 0), program(tensor(dtype, &[1, len])), move |trial| {
                batch_invariance(trial, program, dtype, len)
            })
            .on_every_path = turn == 0;
    }

    let shapes =
        [([3001, 72], Dense), ([37, 20_001], Ragged), ([1, 1_500_000], Dense), ([900, 700], Transposed)];
    for (turn, (shape, arrangement)) in shapes.into_iter().enumerate() {
        cases.group("rows", "run-to-run");
        let call = norm_backward::<true>(tensor(F32, &shape).arranged(arrangement));
        cases.script(Tier::quick_if(turn == 0), call.to_string(), move |trial| run_to_run(trial, &call));
    }
    cases.group("rows", "200-repeats");
    for (turn, shape) in [[300, 100], [5, 3001], [3, 40_000], [2, 150_001]].into_iter().enumerate() {
        cases.add_repeats(nth(&PROGRAMS[5..], turn)(tensor(F32, &shape).arranged(Ragged)), false);
    }
}
