//! How often tokens are drawn. These cases need no definition of the noise.

use rooflight::DType::{BF16, F32, F64};
use rooflight::{Cast, Device, Random, Tensor};

use super::{SEEDED, VOCABULARY};
use crate::array::HostArray;
use crate::call::{Arg, Target, TestedOp, tensor};
use crate::cases::{Cases, Tier, Trial};
use crate::data::Data;
use crate::failure::{Failure, Verdict};
use crate::limits;
use crate::ops::sample::Sample;
use crate::placement::Arrangement::Repeated;

/// How far a count may be from its mean, in deviations.
const DEVIATIONS: f64 = 4.0;

pub fn add(cases: &mut Cases) {
    frequencies(cases);
    cases.group("sample", "odds");
    cases.script(Tier::Full, "tokens of probability 1e-7", rare_tokens);
    cases.script(Tier::Quick, "speculative decoding under one seed", speculation);
    cases.script(Tier::Quick, "bf16 logits with a batch's noise", steadiness);
}

/// So many draws from one row.
fn drawn(trial: &Trial<'_>, op: Sample, row: &HostArray, draws: usize) -> Verdict<Tensor> {
    let logits = Tensor::from_bytes(trial.device, &row.bytes, row.dtype, &row.shape)?;
    let rows = Arg::View(logits.view().broadcast_to(&[draws, row.len()])?);
    Ok(op.launch(trial.device, &[rows], Target::New(&[]))?.remove(0))
}

/// For a count of independent events, whose variance is less than its mean.
fn is_about(count: usize, least: f64, most: f64) -> Verdict {
    match (least - DEVIATIONS * least.sqrt()..=most + DEVIATIONS * most.sqrt()).contains(&(count as f64)) {
        true => Ok(()),
        false => {
            Err(Failure::Mismatch(format!("a count is {count}, expected about {least:.0} to {most:.0}")))
        }
    }
}

fn frequencies(cases: &mut Cases) {
    cases.group("sample", "frequencies");
    let of_short_rows = if limits::is_software(&cases.device) { 1000 } else { 20_000 };
    for (length, draws, tier) in
        [(40, of_short_rows, Tier::Quick), (5000, 1500, Tier::Full), (VOCABULARY, 150, Tier::Full)]
    {
        let spread =
            |values: &[f64]| (0..).map(|n| (length - 1) - n * (length / 8)).zip(values.to_vec()).collect();
        let peaked = Data::Marked(-9.0, spread(&[4.0, 3.1, 3.6, 2.9, 3.3, 2.0, 2.5]));
        let tied = Data::Marked(-9.0, spread(&[3.0, 3.5, 3.0, 2.999_999, 3.0, 2.0]));
        let flat = Data::Marked(1.0, spread(&[1.000_001, 1.000_002, 1.000_003, 1.000_004, 1.000_005]));
        let rows = [
            ("peaked", peaked.clone(), Sample { temperature: 0.8, top_p: 0.9, ..SEEDED }),
            ("peaked", peaked, Sample { min_p: 0.3, ..SEEDED }),
            ("tied", tied.clone(), Sample { top_k: 2, ..SEEDED }),
            ("tied", tied, Sample { top_k: 6, top_p: 0.5, ..SEEDED }),
            ("flat", flat, Sample { top_k: if length > 40 { 4 } else { 0 }, ..SEEDED }),
        ];
        for (remark, data, op) in rows {
            let call = op.of(tensor(F32, &[draws, length]).arranged(Repeated));
            let row = data.generate(F32, &[length], 0);
            cases.script(tier, format!("{call} of a {remark} row"), move |trial| {
                as_often_as_they_weigh(trial, op, &row, draws)
            });
        }
    }
}

/// Every kept token is drawn and no other, and their counts pass a chi-square test.
fn as_often_as_they_weigh(trial: &Trial<'_>, op: Sample, row: &HostArray, draws: usize) -> Verdict {
    let tokens = drawn(trial, op, row, draws)?;
    trial.judge(|| {
        let mut counts = vec![0.0; row.len()];
        tokens.to_vec::<i64>()?.into_iter().for_each(|token| counts[token as usize] += 1.0);
        let weights = op.weights(&row.floats());
        if let Some(token) = (0..row.len()).find(|&token| (counts[token] > 0.0) != (weights[token] > 0.0)) {
            let (count, weight) = (counts[token], weights[token]);
            return Err(Failure::Mismatch(format!(
                "token {token} weighs {weight} and was drawn {count} times"
            )));
        }
        let per_weight = draws as f64 / weights.iter().sum::<f64>();
        let kept = || counts.iter().zip(&weights).filter(|(_, weight)| **weight > 0.0);
        let chi_square: f64 =
            kept().map(|(count, weight)| (count - weight * per_weight).powi(2) / (weight * per_weight)).sum();
        // By Wilson and Hilferty, its cube root is nearly normal. This is 3.7 deviations up, or 1 in 10,000.
        let freedom = kept().count() as f64 - 1.0;
        let variance = 2.0 / (9.0 * freedom);
        let limit = freedom * (1.0 - variance + 3.7 * variance.sqrt()).powi(3);
        match chi_square <= limit {
            true => Ok(()),
            false => Err(Failure::Mismatch(format!("chi-square is {chi_square:.1}, past {limit:.1}"))),
        }
    })
}

/// One likely token, and a million that have a tenth of the chance between them.
fn rare_tokens(trial: &Trial<'_>) -> Verdict {
    let (rare, chance) = (1_000_000, 1e-7_f64);
    let share = rare as f64 * chance;
    let draws = match (trial.device.is_cpu(), limits::is_software(trial.device)) {
        (true, _) => 4000,
        (_, true) => 200,
        _ => 50_000,
    };
    let row = Data::Marked(chance.ln(), vec![(0, (1.0 - share).ln())]).generate(F32, &[1 + rare], 0);
    let tokens = drawn(trial, SEEDED, &row, draws)?;
    trial.judge(|| {
        let expected = share * draws as f64;
        is_about(tokens.to_vec::<i64>()?.into_iter().filter(|&token| token > 0).count(), expected, expected)
    })
}

/// A draft model proposes a token at each step, which the same element of the same seed's uniforms accepts or not. The
/// target's token of probability 0.2 then comes out at that rate, if the two are independent.
fn speculation(trial: &Trial<'_>) -> Verdict {
    let (device, steps, seed) = (trial.device, 3000, 42u64);
    let (draft, target) = ([0.5f32, 0.5], [0.2, 0.8]);
    let logits = Tensor::from_slice(device, &draft.map(f32::ln), &[2])?;
    let seeds = Tensor::from_slice(device, &vec![seed; steps], &[steps])?;
    let offsets = Tensor::from_slice(device, &(0..steps as u64).collect::<Vec<_>>(), &[steps])?;
    let proposals =
        rooflight::Sample::new(&seeds, &offsets).run(device, logits.view().broadcast_to(&[steps, 2])?)?;
    trial.judge(|| {
        let (cpu, proposals) = (Device::cpu(), proposals.to_vec::<i64>()?);
        [F32, F64].into_iter().try_for_each(|dtype| {
            let uniforms = HostArray::of_tensor(&Random::uniform(seed).run(&cpu, dtype, &[steps])?)?.floats();
            // A refusal gives the other token, which alone is likelier in the target than in the draft.
            let accepted =
                |&(&token, uniform): &(&i64, f64)| token == 0 && uniform * f64::from(draft[0]) < target[0];
            let expected = target[0] * steps as f64;
            is_about(proposals.iter().zip(uniforms).filter(accepted).count(), expected, expected)
        })
    })
}

/// Two rows that are a total variation d apart give other tokens at least that often under any method, and under
/// Gumbel-max at most twice as often. Here d is about 1 in 100, and a search of the running sum changes 1 token in 5.
fn steadiness(trial: &Trial<'_>) -> Verdict {
    let (cpu, shape) = (Device::cpu(), [1000, 1000]);
    let normals = |stream| Random::normal(1).stream(stream).run(&cpu, F32, &shape)?.to_vec::<f32>();
    let (logits, noise) = (normals(0)?, normals(1)?);
    let draw = |deviation: f32| -> Verdict<(Vec<f64>, Tensor)> {
        let values: Vec<_> =
            logits.iter().zip(&noise).map(|(x, noise)| 2.0 * x + deviation * noise).collect();
        let rows =
            HostArray::of_tensor(&Cast::to(BF16).run(&cpu, &Tensor::from_slice(&cpu, &values, &shape)?)?)?;
        let x = Tensor::from_bytes(trial.device, &rows.bytes, BF16, &shape)?;
        Ok((rows.floats(), SEEDED.launch(trial.device, &[Arg::View(x.view())], Target::New(&[]))?.remove(0)))
    };
    let (alone, batched) = (draw(0.0)?, draw(0.025)?);
    trial.judge(|| {
        let chances = |row: &[f64]| {
            let weights = SEEDED.weights(row);
            let total: f64 = weights.iter().sum();
            weights.into_iter().map(move |weight| weight / total)
        };
        let pairs = alone.0.chunks(shape[1]).zip(batched.0.chunks(shape[1]));
        let distance: f64 =
            pairs.flat_map(|(a, b)| chances(a).zip(chances(b))).map(|(p, q)| (p - q).abs() / 2.0).sum();
        let tokens = alone.1.to_vec::<i64>()?.into_iter().zip(batched.1.to_vec::<i64>()?);
        is_about(tokens.filter(|(a, b)| a != b).count(), distance, 2.0 * distance)
    })
}
