//! Seeded programs with one fault each, which must be refused with its cause named and the outputs untouched.

use rooflight::DType::{Bool, F32, I32};
use rooflight::ErrorKind::{self, Argument, DType, Unsupported};
use rooflight::{Expr, Random, Reduce, RmsNorm, Softmax};

use super::random::{Reach, SeededProgram};
use crate::call::{Form, Recipe, tensor};
use crate::cases::{Cases, Tier, Trial, nth};
use crate::data::Noise;
use crate::failure::{Verdict, refused};
use crate::ops::program::program;
use crate::ops::reduce::SUM;
use crate::placement::Arrangement::Dense;

type Spoil = for<'a> fn(&Expr<'a>) -> Expr<'a>;

fn floats<'a>(count: usize) -> Expr<'a> {
    Expr::arange(count).cast(F32)
}

fn draws<'a>(x: &Expr<'a>, count: u64) -> Expr<'a> {
    (0..count).fold(x.clone(), |x, seed| x + Expr::random(Random::uniform(seed), F32, &[]))
}

/// Words of the message, the kind of error, and what becomes of a value of f32.
const FAULTS: &[(&str, ErrorKind, Spoil)] = &[
    ("add: b is i64, expected f32", DType, |x| x + x.reduce(Reduce::argmax())),
    ("mean: x is i32, expected a float", DType, |x| x + x.cast(I32).reduce(Reduce::mean()).cast(F32)),
    ("softmax: x is bool", DType, |x| x.less(0).softmax(Softmax::new()).cast(F32)),
    ("softmax: mask is i32", DType, |x| x.softmax_with(Softmax::new(), x.cast(I32))),
    ("indices is f32", DType, |x| x + floats(3).take(x, 0)),
    ("interp: x is i32", DType, |x| x.cast(I32).interp(floats(2), floats(2)).cast(F32)),
    ("broadcast", Argument, |x| x + (floats(3) + floats(4)).reduce(Reduce::sum())),
    ("sum: axis 5 is out of range", Argument, |x| x + x.reduce(Reduce::sum().axis(5))),
    ("softmax: axis -6 is out of range", Argument, |x| x.softmax(Softmax::new().axis(-6))),
    ("axis 5 is out of range", Argument, |x| x.take(Expr::arange(1), 5)),
    ("axis 6 is out of range", Argument, |x| x.unsqueeze(6)),
    ("appears twice", Argument, |x| x + x.reduce(Reduce::sum().axes(&[-1, -1]))),
    ("max: x has shape [0], which is empty", Argument, |x| x + floats(0).reduce(Reduce::max())),
    ("argmax: it takes one axis", Argument, |x| {
        x + x.unsqueeze(0).reduce(Reduce::argmax().axes(&[0, 1])).cast(F32)
    }),
    ("has extent 3, expected 1", Argument, |x| x + floats(3).squeeze(0)),
    ("take_along_axis: indices has shape [1, 1]", Argument, |x| {
        x + floats(3).take_along_axis(Expr::arange(1).unsqueeze(0), 0)
    }),
    ("interp: fp has shape [4]", Argument, |x| x.interp(floats(3), floats(4))),
    ("interp: xp has shape [0]", Argument, |x| x.interp(floats(0), floats(0))),
    ("nothing to take", Argument, |x| x + floats(0).take(Expr::arange(1), 0)),
    ("softmax: window needs causal", Argument, |x| x.softmax(Softmax::new().window(2))),
    ("rms_norm: eps is -1", Argument, |x| x.rms_norm(RmsNorm::new(-1.0))),
    ("rms_norm: weight has shape [3]", Argument, |x| {
        x + floats(4).rms_norm_with(RmsNorm::new(0.0), Some(floats(3)), None).reduce(Reduce::sum())
    }),
    ("target", Argument, |x| x + Expr::target_at(8)),
    ("limit of 8", Unsupported, |x| (0..8).fold(x.clone(), |x, _| x.unsqueeze(0))),
    ("limit of 16", Unsupported, |x| draws(x, 17)),
    ("limit of 1024", Unsupported, |x| (0..1025).fold(x.clone(), |x, _| x.sin())),
];

type Misfit = fn(&mut Recipe);

/// As [`FAULTS`], for the last output.
const MISFITS: [(&str, ErrorKind, Misfit); 4] = [
    ("is bool, expected f32", DType, |call| call.outputs.last_mut().expect("it has results").dtype = Bool),
    ("has shape", Argument, |call| call.outputs.last_mut().expect("it has results").shape.insert(0, 2)),
    ("results", Argument, |call| drop(call.outputs.pop())),
    ("results", Argument, |call| call.outputs.push(call.outputs[0].clone())),
];

pub fn add(cases: &mut Cases) {
    cases.group("rows", "refusals");
    for round in 0..4 {
        let (tier, form) = (Tier::quick_if(round == 0), nth(&[Form::InPlace, Form::Into(Dense)], round));
        let drawn = move |number: usize| {
            SeededProgram::new(&mut Noise((round << 16 | number) as u64), F32, Reach::AcrossRows).0
        };
        for (number, &(words, kind, spoil)) in FAULTS.iter().enumerate() {
            cases.script(tier, format_args!("{words}, seed {round}"), move |trial| {
                let call = drawn(number).spoilt(move |value| value.spoilt(spoil)).in_form(form);
                refusal(trial, &call, kind, words)
            });
        }
        for (number, (words, kind, misfit)) in MISFITS.into_iter().enumerate() {
            cases.script(tier, format_args!("an output {words}, seed {round}"), move |trial| {
                let mut call = drawn(FAULTS.len() + number).call();
                misfit(&mut call);
                refusal(trial, &call, kind, words)
            });
        }
    }

    let x = || tensor(F32, &[3, 5]);
    let sum_of_all = program("20 arrays", vec![x(); 20], |x| {
        vec![x[1..].iter().fold(x[0].clone(), |sum, term| sum + term).per_row(SUM)]
    });
    let powers =
        program("11 results", [x()], |x| (0..11).map(|power| &x[0] * f64::from(1 << power)).collect());
    // The number counts once.
    let chain = program("1501 ops", [x()], |x| vec![(0..1500).fold(x[0].clone(), |y, _| y + 1.0)]);
    let limits = [
        (sum_of_all, "20 tensors and draws, past the limit of 16"),
        (powers, "11 results, past the limit of 8"),
        (chain, "1501 ops, past the limit of 1024"),
    ];
    for (call, words) in limits {
        cases.script(Tier::Quick, words, move |trial| refusal(trial, &call, Unsupported, words));
    }
}

fn refusal(trial: &Trial<'_>, call: &Recipe, kind: ErrorKind, words: &str) -> Verdict {
    trial.judge(|| refused(trial.results(call, &mut call.generate()), kind, words))
}
