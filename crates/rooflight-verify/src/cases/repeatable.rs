//! The same bits from run to run, at any thread count, and for a row in any batch.

use rayon::ThreadPoolBuilder;
use rooflight::DType::{self, BF16, F32};
use rooflight::testing;

use super::lines::Family;
use super::{Cases, Tier, Trial, nth};
use crate::array::Array;
use crate::call::{Call, Form, Input, tensor};
use crate::data::Data;
use crate::failure::Verdict;
use crate::judge::same_bits;
use crate::limits;
use crate::placement::Arrangement::{Dense, Flipped, Misaligned, Padded, Ragged, Transposed};

pub fn add(cases: &mut Cases, family: &Family) {
    cases.group(family.name, "batch-invariance");
    let beyond =
        testing::thresholds(&cases.device, F32).into_iter().step_by(3).map(|threshold| threshold + 8);
    for (turn, len) in [4104, 100, 50_257].into_iter().chain(beyond.filter(|&len| len > 16)).enumerate() {
        let tier = if turn == 0 { Tier::Core } else { Tier::quick_if(turn == 2) };
        let dtype = limits::within(&cases.device, nth(&[F32, F32, F32, BF16, F32, DType::F64], turn));
        let op = nth(family.plain, turn);
        cases
            .script(tier, op(tensor(dtype, &[1, len])), move |trial| batch_invariance(trial, op, dtype, len));
    }

    cases.group(family.name, "run-to-run");
    let shapes =
        [([1, 1_500_000], Dense), ([37, 20_001], Dense), ([6, 90_000], Transposed), ([900, 700], Transposed)];
    for (turn, (shape, arrangement)) in shapes.into_iter().enumerate() {
        let call = nth(family.plain, turn / 3)(tensor(F32, &shape).arranged(arrangement));
        cases.script(Tier::quick_if(turn % 2 == 0), call.to_string(), move |trial| run_to_run(trial, &call));
    }
}

pub fn run_to_run(trial: &Trial<'_>, call: &Call) -> Verdict {
    for data in [Data::Plain, Data::Spikes] {
        let x = &call.inputs[0];
        let mut inputs = [data.generate(x.dtype, &x.shape, 1)];
        let first = trial.result(call, &mut inputs)?;
        for threads in [1, 2, 3, 16] {
            let pool = ThreadPoolBuilder::new().num_threads(threads).build().expect("threads can be started");
            let again = pool.install(|| trial.result(call, &mut inputs))?;
            trial
                .judge(|| same_bits(&again, &first))
                .map_err(|failure| failure.during(format_args!("{threads} threads")))?;
        }
    }
    Ok(())
}

/// Three rows, each alone and then repeated through batches that differ in all that must not matter.
pub fn batch_invariance(trial: &Trial<'_>, op: fn(Input) -> Call, dtype: DType, len: usize) -> Verdict {
    let rows: Vec<_> = (0..)
        .zip([Data::Spikes, Data::Plain, Data::Spikes])
        .map(|(seed, data)| data.generate(dtype, &[1, len], seed))
        .collect();
    let single = op(tensor(dtype, &[1, len]));
    let alone =
        rows.iter().map(|row| trial.result(&single, &mut [row.clone()])).collect::<Verdict<Vec<_>>>()?;
    let many = (if limits::runs_on_host(trial.device) { 1 << 19 } else { 1 << 22 } / len).clamp(3, 3000);
    let batches = [
        (many, Dense, Form::Into(Dense)),
        (1, Misaligned, Form::InPlace),
        (many.min(9), Ragged, Form::Into(Padded)),
        (many.min(4), Padded, Form::InPlace),
        (2, Flipped, Form::Into(Transposed)),
    ];
    for (count, arrangement, form) in batches {
        let call = op(tensor(dtype, &[count, len]).arranged(arrangement)).in_form(form);
        let got = trial.result(&call, &mut [stacked(&rows, count)])?;
        trial.judge(|| same_bits(&got, &stacked(&alone, count))).map_err(|failure| failure.during(&call))?;
    }
    Ok(())
}

/// `count` rows, taken from `rows` over and over.
fn stacked(rows: &[Array], count: usize) -> Array {
    let parts: Vec<_> = rows.iter().cycle().take(count).map(|row| &row.bytes[..]).collect();
    Array { dtype: rows[0].dtype, shape: vec![count, rows[0].len()], bytes: parts.concat() }
}
