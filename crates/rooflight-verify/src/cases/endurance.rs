//! What a program meets only after a while: many threads, many calls, growing lengths and full memory.

use std::sync::Barrier;
use std::thread;

use rooflight::DType::{BF16, F32, I64, U8};
use rooflight::{
    Binary, Cast, Device, ErrorKind, Expr, Random, Reduce, Result, RmsNorm, Rope, Sample, Scan, Softmax,
    Tensor, testing,
};

use super::{Cases, Tier, Trial, queues};
use crate::failure::{Failure, Verdict};
use crate::{limits, workers};

const THREADS: usize = 16;
/// About 4 bytes for each of a million calls.
const GROWTH_BYTES: usize = 4 << 20;
const LONGEST: usize = 4096;
/// Five ops of a step work along a line of tokens. As its length doubles, each may take two new cuts, whole and ragged.
const MOST_KERNELS: usize = 5 * 4 * LONGEST.ilog2() as usize;

pub fn add(cases: &mut Cases) {
    cases.group("endurance", "threads");
    cases.script(Tier::Full, "16 on one device", many_threads);

    cases.group("endurance", "memory");
    // A software adapter would take minutes over a million.
    let calls = if limits::is_software(&cases.device) { 100_000 } else { 1_000_000 };
    let name = format!("stays flat over {calls} calls");
    cases.script(Tier::Full, name, move |trial| flat_memory(trial.device, calls)).alone = Some(0);
    if testing::free_memory(&cases.device).is_ok_and(|free| free.is_some()) {
        cases.script(Tier::Full, "runs out, and the device still works", exhaustion).alone = Some(0);
    }

    cases.group("endurance", "decoding");
    let name = format!("{LONGEST} tokens compiles at most {MOST_KERNELS} kernels");
    cases.script(Tier::Full, name, |trial| decoding(trial.device)).counts_kernels = true;
}

/// Each starts at another family, so that they compile, allocate and use scratch at once.
fn many_threads(trial: &Trial<'_>) -> Verdict {
    let (calls, start) = (queues::of_each_family(), Barrier::new(THREADS));
    let work = |first: usize| {
        start.wait();
        let mut own = calls.iter().cycle().skip(first).take(3);
        own.try_for_each(|call| trial.check(call).map(drop).map_err(|failure| failure.during(call)))
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..THREADS).map(|first| scope.spawn(move || work(first))).collect();
        threads.into_iter().try_for_each(|thread| thread.join().expect("a trial does not panic"))
    })
}

/// The calls of one step of decoding, each of which allocates its result.
const STEP_CALLS: usize = 10;

/// `scores` has a column for each token so far.
fn step(device: &Device, scores: &Tensor, features: &Tensor, table: &Tensor) -> Result<()> {
    let (tokens, offset) = (scores.shape()[2], scores.shape()[2] as u64);
    let normed = RmsNorm::new(1e-5).run(device, features)?;
    let row = table.view().narrow(0, tokens - 1, 1)?;
    Rope::new(row, row).run(device, &normed)?;
    let noise = Random::uniform(1).offset(offset).run(device, BF16, scores.shape())?;
    let biased = Binary::add().run(device, scores, &noise)?;
    let weights = Softmax::new().scale(0.125).causal(true).run(device, &biased)?;
    Scan::sum().run(device, &weights)?;
    Reduce::argmax().axis(-1).run(device, &weights)?;
    (Expr::from(&weights) * tokens as f64).reduce(Reduce::sum().axis(-1)).run(device)?;
    Sample::new(1, offset).top_p(0.9).run(device, &biased)?;
    Cast::to(F32).run(device, table.view().narrow(0, 0, tokens)?).map(drop)
}

fn decode(device: &Device, lengths: impl IntoIterator<Item = usize>) -> Result<()> {
    let features = Random::normal(2).run(device, BF16, &[2, 1, 16])?;
    let table = Random::uniform(3).run(device, BF16, &[LONGEST, 8])?;
    let mut scores = Tensor::zeros(device, BF16, &[2, 1, 1])?;
    for tokens in lengths {
        if tokens != scores.shape()[2] {
            scores = Tensor::zeros(device, BF16, &[2, 1, tokens])?;
        }
        step(device, &scores, &features, &table)?;
    }
    device.synchronize()
}

fn decoding(device: &Device) -> Verdict {
    let before = testing::kernels_compiled();
    decode(device, 1..=LONGEST)?;
    match testing::kernels_compiled() - before {
        ..=MOST_KERNELS => Ok(()),
        count => Err(Failure::Mismatch(format!("{count} kernels were compiled"))),
    }
}

fn flat_memory(device: &Device, calls: usize) -> Verdict {
    let long = Tensor::zeros(device, F32, &[70_000])?;
    let run = |calls: usize| -> Result<[usize; 2]> {
        // These take scratch.
        for _ in 0..calls / 100 {
            Reduce::sum().run(device, &Scan::sum().run(device, &long)?)?;
        }
        decode(device, std::iter::repeat_n(70, calls / STEP_CALLS))?;
        let not_free = usize::MAX - testing::free_memory(device)?.unwrap_or(0);
        Ok([workers::resident_memory(), testing::wgpu_allocated_memory(device).unwrap_or(not_free)])
    };
    // Pools and queues fill up first.
    let (before, after) = (run(calls / 10)?, run(calls)?);
    for (side, (before, after)) in ["host", "device"].into_iter().zip(before.into_iter().zip(after)) {
        if after.saturating_sub(before) > GROWTH_BYTES {
            return Err(Failure::Mismatch(format!("the {side}'s memory grew by {} bytes", after - before)));
        }
    }
    Ok(())
}

/// Only for a device that says what it has free. The host would promise more than it has.
fn exhaustion(trial: &Trial<'_>) -> Verdict {
    let (mut held, mut bytes) = (Vec::new(), workers::free_memory(trial.device)?);
    let x = Tensor::zeros(trial.device, U8, &[1 << 28])?;
    while bytes >= 1 << 26 {
        match Tensor::zeros(trial.device, U8, &[bytes]) {
            Ok(tensor) => held.push(tensor),
            Err(error) if error.kind() == ErrorKind::OutOfMemory => bytes /= 2,
            Err(error) => return Err(error.into()),
        }
    }
    match Scan::sum().dtype(I64).run(trial.device, &x) {
        Err(error) if error.kind() == ErrorKind::OutOfMemory => drop(held),
        other => return Err(Failure::Mismatch(format!("with no memory left, a scan gave {other:?}"))),
    }
    queues::of_each_family().iter().try_for_each(|call| trial.check(call).map(drop))
}
