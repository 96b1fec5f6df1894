//! Rows that are made from their own noise, or settings from their rows, so that a small error changes the token.

use rooflight::DType::{self, BF16, F32, U64};

use super::{ALL_CUTS, OPTIONS, SEEDED};
use crate::array::{HostArray, bits_of_float};
use crate::call::{given, tensor};
use crate::cases::{Cases, Tier, Trial};
use crate::failure::Verdict;
use crate::judge::same_bits;
use crate::ops::sample::Sample;
use crate::placement::Arrangement::{Misaligned, Ragged};

/// A lead that no rounding takes away.
const NOSE: f64 = 1e-4;

pub fn add(cases: &mut Cases) {
    cases.group("sample", "close-calls");
    // The luckiest of millions has a probability of some 1e-7 or less.
    for (tier, rows, length) in [(Tier::Quick, 48, 1000), (Tier::Quick, 3, 50_257), (Tier::Full, 3, 1 << 22)]
    {
        cases.script(tier, format!("a photo finish of {length}"), move |trial| {
            photo_finish(trial, rows, length)
        });
    }
    // Each token beats all that are likelier, so the last one that a cut keeps wins.
    for op in [
        Sample { top_p: 0.3, ..SEEDED },
        Sample { top_p: 1e-4, ..SEEDED },
        Sample { top_k: 900, top_p: 0.5, ..SEEDED },
    ] {
        cases.script(
            Tier::quick_if(op.top_p == 0.3),
            format!("{op} with the odds against the noise"),
            move |trial| {
                let call = op.of(tensor(F32, &[3, 17_000]));
                let logits = (0..3).flat_map(|stream| op.noise(stream, 17_000)).map(|noise| -noise / 2.0);
                trial.check_on(&call, vec![array(F32, &[3, 17_000], logits)]).map(drop)
            },
        );
    }
    // The first token has a share of 1 / (1 + 1/e), and the second stays if top-p is more.
    // The nearer two are too close for an estimate of the row's weight.
    for side in [-NOSE, NOSE, -0.3 * NOSE, 0.3 * NOSE] {
        let op = Sample { top_p: (1.0 + side) / (1.0 + (-1f64).exp()), ..SEEDED };
        let row = [&[1.0, 0.0][..], &[-30.0; 998]].concat();
        cases.add(Tier::Quick, op.of(given(F32, &row).shaped(&[24, 1000])));
    }

    cases.group("sample", "batch-invariance");
    let batches = [
        (Tier::Quick, OPTIONS[1], F32, 300),
        (Tier::Full, OPTIONS[1], BF16, 20_003),
        (Tier::Full, SEEDED, F32, 20_003),
        (Tier::Full, Sample { temperature: 1.0, min_p: 0.0, ..ALL_CUTS }, F32, 20_003),
    ];
    for (tier, op, dtype, length) in batches {
        cases.script(tier, format!("{op} {dtype}[{length}]"), move |trial| {
            in_any_batch(trial, op, dtype, length)
        });
    }
}

fn array(dtype: DType, shape: &[usize], values: impl Iterator<Item = f64>) -> HostArray {
    HostArray::from_bits(dtype, shape, values.map(|value| bits_of_float(dtype, value)))
}

/// Every logit cancels its noise, and one is a nose ahead: in turn the luckiest token, the unluckiest and any other.
fn photo_finish(trial: &Trial<'_>, rows: usize, length: usize) -> Verdict {
    let logits = (0..rows).flat_map(|row| {
        let noise = SEEDED.noise(row as u64, length);
        let by_luck = |a: &usize, b: &usize| noise[*a].total_cmp(&noise[*b]);
        let ahead =
            [(0..length).max_by(by_luck), (0..length).min_by(by_luck), Some(row * 7919 % length)][row % 3];
        noise
            .into_iter()
            .enumerate()
            .map(move |(token, noise)| if Some(token) == ahead { NOSE - noise } else { -noise })
    });
    trial
        .check_on(&SEEDED.of(tensor(F32, &[rows, length])), vec![array(F32, &[rows, length], logits)])
        .map(drop)
}

/// Rows with seeds of their own get the same tokens in a large batch and in a small one, even where all scores tie but
/// for their rounding.
fn in_any_batch(trial: &Trial<'_>, op: Sample, dtype: DType, length: usize) -> Verdict {
    let (op, many) = (Sample { stored: &["seed"], ..op }, 300);
    let call = |rows, arrangement| {
        op.with(tensor(dtype, &[rows, length]).arranged(arrangement), [tensor(U64, &[rows])])
    };
    let (mut inputs, firsts) = (call(many, Ragged).generate(), (0..many - 1).step_by(37));
    for row in firsts.clone() {
        let noise = Sample { seed: inputs[1].bits(row), ..op }.noise(0, length);
        for (at, noise) in (row * length..).zip(noise) {
            inputs[0].set_bits(at, bits_of_float(dtype, -noise * op.temperature));
        }
    }
    let all = trial.results(&call(many, Ragged), &mut inputs)?;
    let pair = |array: &HostArray, first: usize| {
        let (mut shape, bytes) = (array.shape.clone(), array.bytes.len() / many);
        shape[0] = 2;
        HostArray { shape, bytes: array.bytes[first * bytes..][..2 * bytes].to_vec(), ..*array }
    };
    firsts.into_iter().try_for_each(|first| {
        let few =
            trial.results(&call(2, Misaligned), &mut [pair(&inputs[0], first), pair(&inputs[1], first)])?;
        trial.judge(|| same_bits(&few, &[pair(&all[0], first)]))
    })
}
