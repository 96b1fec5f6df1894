//! The kinds of result that a program may have, where they may go, and how large it may be.

use rooflight::DType::{BF16, F32, I32, I64, U8};
use rooflight::{Expr, Fused, Reduce as Statistic, Tensor};

use crate::call::{Form, Input, tensor};
use crate::cases::{Cases, FORMS, Tier, Trial, nth};
use crate::data::Data;
use crate::failure::Verdict;
use crate::ops::program::{Quantity, program};
use crate::ops::random::Distribution::{Normal, Uniform};
use crate::ops::random::Random;
use crate::ops::reduce::Reduction::{self, ArgMax, LogSumExp, Mean, Var};
use crate::ops::reduce::{MAX, MIN, Reduce, SUM};
use crate::ops::softmax::{SOFTMAX, Softmax};
use crate::placement::Arrangement::{Dense, Misaligned, Ragged, Transposed};

type ProgramBody = for<'a> fn(&[Quantity<'a>]) -> Vec<Quantity<'a>>;

pub fn add(cases: &mut Cases) {
    kinds(cases);
    bands(cases);
    passes(cases);
    in_place(cases);
    sources(cases);
    largest(cases);
}

fn kept(reduction: Reduction, axes: &[isize]) -> Reduce {
    Reduce { keepdims: true, ..reduction.over(axes) }
}

fn kinds(cases: &mut Cases) {
    cases.group("rows", "results");
    let every_kind: ProgramBody = |x| {
        let (peak, leading) = (x[0].per_row(MAX), (0..x[0].shape.len() as isize - 1).collect::<Vec<_>>());
        let gap = &x[0] - &peak;
        let total = gap.reduce(&SUM.over(&[-1]));
        let of_rows = [gap.over_rows(SUM), gap.reduce(&kept(Mean, &leading)), peak.over_rows(Mean)];
        [gap.less(-1.0), gap, peak, total].into_iter().chain(of_rows).collect()
    };
    let counts: ProgramBody = |x| {
        let is_peak = x[0].equal(x[0].per_row(MAX));
        vec![is_peak.over_rows(SUM), is_peak.per_row(SUM), x[0].over_rows(SUM), is_peak.cast(U8)]
    };
    let loss: ProgramBody = |x| vec![(x[0].per_row(LogSumExp) - x[0].per_row(Mean)).reduce(&Mean.over_all())];
    let repeated: ProgramBody = |x| vec![x[0].clone(), x[0].per_row(SUM), x[0].per_row(SUM), x[0].clone()];
    let shapes: [&[usize]; 5] = [&[3, 50, 72], &[700, 5], &[5, 3001], &[3, 40_000], &[1000]];
    for (turn, shape) in shapes.into_iter().enumerate() {
        let (x, form) = (tensor(nth(&[F32, BF16], turn), shape), nth(&FORMS, turn + 2));
        cases.add(Tier::quick_if(turn == 0), program("every kind", [x.clone()], every_kind).in_form(form));
        let ties = tensor(nth(&[I32, F32, U8], turn), shape).holding(Data::Ties(20));
        cases.add(Tier::Full, program("counts", [ties], counts).in_form(form));
        cases.add(Tier::quick_if(turn == 1), program("a mean loss", [x.clone()], loss).in_form(form));
        if turn < 2 {
            cases.add(Tier::Full, program("an input and a statistic, twice", [x], repeated).in_form(form));
        }
    }
}

/// So many rows that a GPU's blocks each take several, and ask for one while they compute another.
fn bands(cases: &mut Cases) {
    cases.group("rows", "bands");
    let body: ProgramBody = |x| {
        let product = &x[0] * &x[1];
        let gap = &product - product.per_row(Mean);
        vec![gap.over_rows(SUM), x[1].over_rows(Mean), gap]
    };
    for (turn, len) in [3, 64, 384, 1001, 1280, 8192, 20_000].into_iter().enumerate() {
        let x = tensor(nth(&[BF16, BF16, F32], turn), &[2_500_000 / len, len]);
        let other = x.clone().arranged(nth(&[Dense, Dense, Dense, Dense, Misaligned], turn));
        cases.add(Tier::Full, program("two sums", [x, other], body));
    }
}

/// Programs that no one pass over rows can run, and some that look as if one could.
fn passes(cases: &mut Cases) {
    cases.group("rows", "passes");
    let table: [(&str, &[&[usize]], ProgramBody); _] = [
        ("batch norm", &[&[300, 70]], |x| {
            let variance = x[0].reduce(&kept(Var, &[0]));
            vec![(&x[0] - x[0].over_rows(Mean)) * (&variance + 1e-5).rsqrt(), variance]
        }),
        // The sums broadcast along the other axis.
        ("row sums against columns", &[&[65, 65]], |x| vec![&x[0] - x[0].reduce(&SUM.over(&[-1]))]),
        ("unrelated shapes", &[&[37, 301], &[5, 3, 9], &[]], |x| {
            vec![&x[0] - x[0].per_row(Mean), x[1].softmax(SOFTMAX, None), &x[2] * 2.0, x[1].over_rows(SUM)]
        }),
        ("rows and columns by turns", &[&[90, 130]], |x| {
            let mut y = x[0].clone();
            for axis in [-1, 0, -1, 0] {
                y = &y - y.reduce(&kept(LogSumExp, &[axis]));
            }
            vec![y]
        }),
        ("a middle axis", &[&[5, 300, 24]], |x| {
            vec![
                x[0].softmax(Softmax { axis: 1, ..SOFTMAX }, None).per_row(SUM),
                x[0].reduce(&ArgMax.over(&[1])),
            ]
        }),
        ("group norm", &[&[6, 5, 130]], |x| {
            vec![(&x[0] - x[0].reduce(&kept(Mean, &[1, 2]))) * x[0].reduce(&kept(Var, &[-1, -2])).rsqrt()]
        }),
        ("over everything", &[&[150, 2001]], |x| vec![&x[0] / x[0].abs().reduce(&MAX.over_all())]),
        ("extremes over rows", &[&[300, 70]], |x| {
            let centred = &x[0] - x[0].per_row(Mean);
            vec![centred.over_rows(MAX), centred.over_rows(MIN), centred]
        }),
        ("sums over some of the rows", &[&[7, 30, 72]], |x| {
            let centred = &x[0] - x[0].per_row(Mean);
            vec![centred.reduce(&SUM.over(&[0])), centred.reduce(&SUM.over(&[1])), centred.over_rows(SUM)]
        }),
        ("steps after a sum over rows", &[&[300, 70], &[70]], |x| {
            let total = (&x[0] / x[0].per_row(MAX)).over_rows(SUM);
            vec![&x[1] * 0.9 + &total * 0.1, total.per_row(MAX)]
        }),
        ("rows of two lengths", &[&[37, 301], &[37, 20]], |x| {
            vec![&x[0] * x[1].per_row(SUM), &x[1] * x[0].per_row(Mean)]
        }),
        // None of these has as many elements as x's rows, or as many rows.
        ("statistics of what broadcasts", &[&[37, 301], &[301], &[37, 1]], |x| {
            let of_weights = &x[0] * &x[1] / x[1].abs().per_row(SUM) + x[2].per_row(SUM);
            vec![of_weights, x[1].per_row(Mean), x[2].over_rows(SUM), x[1].unsqueeze(0).over_rows(SUM)]
        }),
        ("a statistic of statistics", &[&[5, 40, 72]], |x| {
            let means = x[0].reduce(&Mean.over(&[-1]));
            vec![&x[0] * means.softmax(SOFTMAX, None).unsqueeze(-1), means.per_row(Var)]
        }),
        ("an outer product", &[&[90], &[130]], |x| {
            let product = x[0].unsqueeze(1) * &x[1];
            vec![product.per_row(LogSumExp).squeeze(1), product.over_rows(Mean)]
        }),
        ("no axes", &[&[37, 301]], |x| vec![x[0].reduce(&SUM.over(&[])) - x[0].per_row(MIN)]),
    ];
    for (turn, (name, shapes, body)) in table.into_iter().enumerate() {
        let inputs = |dtype| shapes.iter().map(|shape| tensor(dtype, shape)).collect::<Vec<_>>();
        cases.add(
            Tier::quick_if(turn < 3),
            program(name, inputs(F32), body).in_form(nth(&FORMS[..2], turn + 1)),
        );
        // What one pass hands to the next must not be rounded to a half.
        let tier = Tier::quick_if(cases.device.is_cpu());
        cases.add(tier, program(name, inputs(BF16), body).in_form(nth(&FORMS[1..3], turn + 1)));
    }
}

/// Each result overwrites an input that another result, or another row, still needs.
fn in_place(cases: &mut Cases) {
    cases.group("rows", "in-place");
    type Inputs = fn(Input) -> Vec<Input>;
    let table: [(&str, Inputs, ProgramBody); _] = [
        ("swapped", |x| vec![x.clone(), x], |x| vec![x[1].clone(), x[0].clone()]),
        (
            "swapped and centred",
            |x| vec![x.clone(), x],
            |x| vec![&x[1] - x[0].per_row(Mean), &x[0] - x[1].per_row(MAX)],
        ),
        (
            "a running maximum",
            |x| vec![x.without(&[-1]), x],
            |x| {
                let peak = x[0].maximum(x[1].per_row(MAX));
                vec![peak.clone(), (&x[1] - &peak).exp() + &x[0]]
            },
        ),
        (
            "a running mean",
            |x| vec![x.per_feature(), x],
            |x| {
                let gap = &x[1] - &x[0];
                vec![gap.over_rows(Mean), &gap / gap.abs().per_row(MAX)]
            },
        ),
        ("a weight", |x| vec![x.per_feature(), x], |x| vec![&x[0] * 0.5, &x[1] * &x[0]]),
    ];
    for (number, (name, inputs, body)) in table.into_iter().enumerate() {
        for (turn, shape) in [[300, 72], [5, 3001], [3, 150_001]].into_iter().enumerate() {
            let x = tensor(nth(&[F32, BF16], number + turn), &shape);
            let x = if (number + turn) % 3 == 2 { x.arranged(Ragged) } else { x };
            let tier = Tier::quick_if(matches!((number, turn), (1, 1) | (2, 2) | (3, 0)));
            cases.add(tier, program(name, inputs(x), body).in_form(Form::InPlace));
        }
    }
}

/// Draws and positions, which are made again wherever a stage needs them.
fn sources(cases: &mut Cases) {
    cases.group("rows", "draws-and-positions");
    let noisy: ProgramBody = |x| {
        let keep = x[0].draw(Random { offset: 7, ..Uniform.seeded(3) }).greater(0.25);
        let y = keep.select(&x[0], 0.0) + x[0].draw(Random { stream: 1, ..Normal.seeded(3) });
        let peak = y.per_row(MAX);
        vec![&y - &peak, &peak + peak.draw(Uniform.seeded(4)), y.over_rows(SUM)]
    };
    let padded: ProgramBody = |x| {
        let (positions, dtype) = (x[0].positions(), x[0].dtype);
        let weights = x[0].softmax(SOFTMAX, Some(&positions.less(&x[1])));
        vec![(&weights * positions.cast(dtype)).per_row(SUM), weights, positions * 3.0 - &x[1]]
    };
    for (turn, shape) in [[37, 301], [300, 5], [3, 40_000], [2, 150_001]].into_iter().enumerate() {
        let x = tensor(nth(&[F32, BF16, F32], turn), &shape);
        let form =
            nth(&[Form::InPlace, Form::Into(Misaligned), Form::Allocating, Form::Into(Transposed)], turn);
        cases.add(Tier::quick_if(turn == 0), program("noisy", [x.clone()], noisy).in_form(form));
        let lengths = tensor(I64, &[shape[0], 1]).holding(Data::Between(0.0, shape[1] as f64));
        cases.add(Tier::quick_if(turn == 0), program("padded", [x, lengths], padded).in_form(form));
    }
}

fn largest(cases: &mut Cases) {
    cases.group("rows", "limits");
    let widest: ProgramBody = |x| {
        let products: Vec<_> = x.chunks(2).map(|pair| &pair[0] * &pair[1]).collect();
        (0..8).map(|own| &products[own] - products[(own + 1) % 8].per_row(Mean)).collect()
    };
    // A number, 510 times two ops, and three more. No step is forgotten by the last.
    let longest: ProgramBody = |x| {
        let y = (0..510).fold(x[0].clone(), |y, _| (y + &x[0]) * 0.999);
        vec![&y - y.abs().per_row(MAX)]
    };
    let numbers: ProgramBody = |x| {
        let y = (0..300).fold(x[0].clone(), |y, step| x[0].minimum(f64::from(step) / 40.0 - 3.0) - y);
        vec![&y - y.per_row(Mean)]
    };
    // Every term is needed again after the statistic.
    let alive: ProgramBody = |x| {
        let terms: Vec<_> = (0..40).map(|step| x[0].maximum(f64::from(step) / 8.0)).collect();
        let total = terms.iter().fold(x[0].clone(), |total, term| total + term).per_row(Mean);
        vec![terms.iter().fold(total, |rest, term| term - rest)]
    };
    for (turn, shape) in [[9, 130], [2, 4100], [2, 20_001]].into_iter().enumerate() {
        let (x, form) = (tensor(nth(&[F32, BF16], turn), &shape), nth(&FORMS, turn));
        cases.add(
            Tier::quick_if(turn == 0),
            program("16 arrays, 8 results", vec![x.clone(); 16], widest).in_form(form),
        );
        cases.add(Tier::Full, program("40 values alive", [x.clone()], alive).in_form(form));
        if turn < 2 {
            let tier = Tier::quick_if(turn == 0 && cases.device.is_cpu());
            cases.add(tier, program("1024 ops", [x.clone()], longest).in_form(form));
            cases.add(tier, program("300 numbers", [x], numbers).in_form(form));
        }
    }
    cases.script(Tier::Full, "new numbers and more rows compile nothing", compiles_once).counts_kernels =
        true;
}

fn compiles_once(trial: &Trial<'_>) -> Verdict {
    let run = |rows, eps: f64, gain: f64| {
        let x = Tensor::zeros(trial.device, F32, &[rows, 128])?;
        let x = Expr::from(&x);
        let scale = ((&x * &x).reduce(Statistic::mean().axis(-1).keepdims(true)) + eps).rsqrt();
        Fused::new([x * &scale * gain, scale]).run(trial.device)
    };
    run(1000, 1e-6, 2.0)?;
    trial.compiles_nothing(|| {
        [(1001, 1e-5, 3.0), (1016, 0.5, -1.0)]
            .into_iter()
            .try_for_each(|(rows, eps, gain)| run(rows, eps, gain).map(drop))
    })
}
