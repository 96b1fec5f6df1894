//! Norms of a sum with a residual.

use rooflight::DType::{self, BF16, F32};
use rooflight::testing;

use super::{Cases, FLOATS, FORMS, Tier, Trial, layouts, nth};
use crate::call::{Input, Recipe, tensor};
use crate::data::Data;
use crate::failure::Verdict;
use crate::judge::same_bits;
use crate::ops::norm::{Norm, RMS_NORM};
use crate::placement::Arrangement::{Dense, Misaligned, Transposed};

/// The norm whose turn it is, with its weight and bias.
fn affine(turn: usize, dtype: DType, len: usize) -> (Norm, Option<Input>, Option<Input>) {
    let norm = Norm { centred: turn % 2 == 1, weight_offset: nth(&[0.0, 0.0, 1.0], turn), ..RMS_NORM };
    (norm, (turn % 5 != 4).then(|| tensor(dtype, &[len])), (turn % 4 == 1).then(|| tensor(F32, &[len])))
}

/// x and the residual are now and then parts of one buffer.
pub fn added(turn: usize, x: Input) -> Recipe {
    let (norm, weight, bias) = affine(turn, x.dtype, x.shape[x.shape.len() - 1]);
    Recipe { joined: (turn % 3 == 2).then_some(0), ..norm.added(x, weight, bias) }
}

pub fn add(cases: &mut Cases) {
    cases.group("norm", "added-paths");
    let shapes = [(300, 5), (70, 128), (9, 576), (5, 3001), (3, 40_000), (2, 150_001), (1, 1_100_000)];
    for (turn, (rows, len)) in shapes.into_iter().enumerate() {
        let call = added(turn, tensor(nth(&[BF16, F32], turn), &[rows, len]));
        for (number, form) in FORMS.into_iter().take(3).enumerate() {
            cases.add(if number == turn % 2 { Tier::Core } else { Tier::Full }, call.clone().in_form(form));
        }
        let name = format!("{call} equals the separate ops");
        cases.script(Tier::quick_if(turn % 3 == 0), name, move |trial| equals_separate(trial, turn, &call));
    }
    for (turn, [rows, len]) in [[6, 30_001], [1000, 37]].into_iter().enumerate() {
        let call = added(2 - turn, tensor(F32, &[rows, len]).arranged(Transposed));
        cases.add(Tier::Quick, call.in_form(FORMS[1]));
    }

    for (turn, shape) in [[2101, 130], [96, 3001], [9, 70_001]].into_iter().enumerate() {
        let call = added(turn, tensor(nth(&[F32, BF16], turn), &shape).arranged(Transposed));
        cases.add(Tier::Full, call.in_form(nth(&FORMS, turn)));
    }

    cases.group("norm", "200-repeats");
    for (turn, [rows, len]) in [[5, 3001], [2, 150_001]].into_iter().enumerate() {
        cases.add_repeats(added(turn, tensor(F32, &[rows, len])), false);
    }

    cases.group("norm", "added-lengths");
    for (turn, threshold) in testing::thresholds(&cases.device, BF16).into_iter().enumerate() {
        let x = tensor(BF16, &[2, threshold + turn % 2]).arranged(nth(&[Dense, Dense, Misaligned], turn));
        cases.add(Tier::Full, added(turn, x).in_form(nth(&FORMS[..2], turn / 2)));
    }

    cases.group("norm", "added-layouts");
    let shapes: [&[usize]; 3] = [&[3, 5, 72], &[7, 1031], &[33, 8]];
    for (turn, (arrangement, form)) in layouts().enumerate() {
        let x = tensor(nth(&FLOATS, turn / 2), nth(&shapes, turn / 3)).arranged(arrangement);
        cases.add(Tier::quick_if(turn % 9 == 1), added(turn, x).in_form(form));
    }
    for shape in [&[1][..], &[0, 7], &[3, 0]] {
        cases.add(Tier::Quick, added(0, tensor(F32, shape)));
    }
    cases.add_as(Tier::Quick, "holes", added(0, tensor(BF16, &[70, 128]).holding(Data::Holes(128))));
    // Some of these sums are infinite, though only once they are rounded.
    cases.add_as(
        Tier::Full,
        "overflows",
        added(0, tensor(DType::F16, &[300, 5]).holding(Data::Between(0.0, 4e4))),
    );
}

/// The reference holds the sum to its bits, and this the norm to those of the plain op on that sum.
fn equals_separate(trial: &Trial<'_>, turn: usize, call: &Recipe) -> Verdict {
    let mut inputs = call.generate();
    let results = trial.results(call, &mut inputs)?;
    trial.judge(|| {
        let sum = &results[1];
        let (norm, weight, bias) = affine(turn, sum.dtype, sum.shape[sum.shape.len() - 1]);
        let plain = norm.affine(tensor(sum.dtype, &sum.shape), weight, bias);
        inputs[1] = sum.clone();
        same_bits(&results[..1], &trial.results(&plain, &mut inputs[1..])?)
    })
}
