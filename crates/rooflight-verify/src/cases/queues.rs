//! Calls that follow one another with no wait between, and calls replayed from a graph.

use std::ops::Range;

use rooflight::DType::{BF16, Bool, F32, I32};
use rooflight::testing::{self, Repeat};
use rooflight::{Binary, Tensor};

use super::hard::ends_with;
use super::{Cases, Tier, Trial, fuse, linear, nth, paths, sample};
use crate::array::HostArray;
use crate::call::{Recipe, tensor};
use crate::data::Packing::Mixed;
use crate::failure::Verdict;
use crate::guarded::Queued;
use crate::ops::Fold::Sum;
use crate::ops::compact::{compress, keeping};
use crate::ops::count::histogram;
use crate::ops::map::ADD;
use crate::ops::norm::LAYER_NORM;
use crate::ops::program::models::norm_backward;
use crate::ops::random::Distribution::Normal;
use crate::ops::reduce::Reduction::ArgMax;
use crate::ops::reduce::SUM;
use crate::ops::rope::ROPE;
use crate::ops::scan::Scan;
use crate::ops::sequences::packed;
use crate::ops::softmax::{SOFTMAX, Softmax};
use crate::ops::top_k::top;
use crate::resident::Resident;

pub fn add(cases: &mut Cases) {
    cases.group("queue", "long");
    cases.script(Tier::Quick, "5000 additions in place", |trial| {
        let mut x = Tensor::zeros(trial.device, F32, &[3])?;
        (0..5000).try_for_each(|_| Binary::add().run_in_place(trial.device, &mut x, 1))?;
        trial.judge(|| ends_with(&HostArray::of_tensor(&x)?, &[5000.0; 3]))
    });
    cases.script(Tier::Quick, "scans and sums that share scratch", |trial| shared_scratch(trial, 0..24));
    cases.script(Tier::Full, "many scans and sums that share scratch", |trial| shared_scratch(trial, 0..300));

    #[cfg(feature = "cuda")]
    foreign_streams(cases);

    cases.group("queue", "200-repeats");
    of_each_family().into_iter().for_each(|call| cases.add_repeats(call, false));

    cases.group("queue", "graph");
    for (turn, call) in of_each_family().into_iter().enumerate() {
        cases.script(Tier::quick_if(turn < 7), call.to_string(), move |trial| replay(trial, &call)).alone =
            Some(0);
    }
}

/// Those that can use scratch are long enough to.
pub fn of_each_family() -> Vec<Recipe> {
    let (long, tall) = (|dtype| tensor(dtype, &[2, 600_000]), || tensor(F32, &[40_000, 8]));
    vec![
        Scan::along(Sum, -1).of(long(F32)),
        SUM.over_all().of(long(F32)),
        SOFTMAX.of(long(F32)),
        LAYER_NORM.of(long(F32)),
        ADD.of(tall(), tall()),
        ROPE.of(tensor(BF16, &[1, 4, 9, 128]), [(); 2].map(|()| tensor(F32, &[9, 64])), None),
        Normal.seeded(0).of(F32, &[9000]),
        Scan::along(Sum, 0).of(tall()),
        SUM.over(&[0]).of(tall()),
        ArgMax.over(&[1]).of(long(BF16)),
        SOFTMAX.of(tensor(F32, &[1, 128_256])),
        sample::OPTIONS[1].of(tensor(F32, &[2, 128_256])),
        fuse::COUNTED.giving(Bool, &[2, 600_000]).reduced(SUM.over(&[1]), [long(F32), long(F32)]),
        paths::SMALL.call(),
        top(50).of(long(F32)),
        top(2048).of(tensor(BF16, &[1, 1_300_000])),
        Softmax { axis: 0, ..SOFTMAX }.of(tall()),
        norm_backward::<false>(tensor(F32, &[3000, 72])),
        compress(0, 700_000).of(tensor(F32, &[1_200_000]), keeping(2)),
        compress(0, 30_000).of(tall(), keeping(2)),
        histogram(99, -2.0, 3.0).of(long(F32)),
        linear::FAMILY.plain[1](long(F32)),
        Scan::along(Sum, -1).of_segments(long(F32), packed(Mixed, 900, 600_000)),
        Scan::along(Sum, 0).of_segments(tall(), packed(Mixed, 90, 40_000)),
        SUM.over(&[1]).of_segments(long(F32), packed(Mixed, 900, 600_000)),
        SUM.over(&[0]).of_segments(tall(), packed(Mixed, 90, 40_000)),
    ]
}

/// Threads share one device on a stream of the caller's. With the per-thread handle, their calls run at once.
#[cfg(feature = "cuda")]
fn foreign_streams(cases: &mut Cases) {
    let Some(spare) = testing::cuda_spare_stream(&cases.device) else { return };
    cases.group("queue", "foreign-stream");
    let spare = spare.expose_provenance();
    for (name, handle) in [("null", 0), ("legacy", 1), ("per-thread", 2), ("created", spare)] {
        // compute-sanitizer's racecheck loses track of launches from several threads, and must get through a quick run.
        for (tier, threads) in [(Tier::Quick, 1), (Tier::Full, 4)] {
            let body = move |trial: &Trial<'_>| on_streams(trial, &vec![handle; threads]);
            cases.script(tier, format_args!("{name}, on {threads} threads"), body).alone = Some(0);
        }
    }
    cases.script(Tier::Full, "two at once", move |trial| on_streams(trial, &[2, spare])).alone = Some(0);
}

/// A thread for each handle, with calls of its own, so that scratch that they shared would show.
#[cfg(feature = "cuda")]
fn on_streams(trial: &Trial<'_>, handles: &[usize]) -> Verdict {
    let open = |&handle: &usize| {
        // SAFETY: these streams never end, and each thread uses and frees only the tensors that it makes.
        Ok((handle, unsafe { trial.device.on_cuda_stream(std::ptr::with_exposed_provenance_mut(handle))? }))
    };
    let devices = handles.iter().map(open).collect::<Verdict<std::collections::HashMap<_, _>>>()?;
    let work = |thread: usize| {
        shared_scratch(
            &Trial { device: &devices[&handles[thread]], ..*trial },
            24 * thread..24 * (thread + 1),
        )
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..handles.len()).map(|thread| scope.spawn(move || work(thread))).collect();
        threads.into_iter().try_for_each(|thread| thread.join().expect("a trial does not panic"))
    })
}

/// Each call finds in the device's scratch memory whatever calls of other sizes left there.
fn shared_scratch(trial: &Trial<'_>, turns: Range<usize>) -> Verdict {
    let call = |turn: usize| {
        let len = 20_000 + turn * 7919 % 90_000;
        let (shape, axis) = nth(&[([1, len], 1), ([3, len / 2], 1), ([len / 4, 4], 0)], turn);
        let x = tensor(nth(&[I32, F32], turn), &shape);
        if turn % 5 == 4 { SUM.over(&[axis]).of(x) } else { Scan::along(Sum, axis).of(x) }
    };
    let calls: Vec<_> = turns.map(call).collect();
    let mut inputs: Vec<_> = calls.iter().map(Recipe::generate).collect();
    let queue = |(call, inputs): (_, &mut Vec<_>)| Queued::new(trial.device.into(), call, inputs);
    let queued = calls.iter().zip(&mut inputs).map(queue).collect::<Result<Vec<_>, _>>()?;
    calls.iter().zip(&inputs).zip(queued).try_for_each(|((call, inputs), queued)| {
        trial.judge(|| call.judge(inputs, &queued.results()?, 0)).map_err(|failure| failure.during(call))
    })
}

/// The input changes before each replay, so that anything left in scratch by the one before gives a wrong result.
fn replay(trial: &Trial<'_>, call: &Recipe) -> Verdict {
    let device = trial.device;
    let step = |resident: &mut Resident<'_>| {
        if let Some((x, _)) = resident.inputs.first_mut() {
            Binary::multiply().run_in_place(device, x, -1.25)?;
        }
        resident.run(device)
    };
    let mut resident = Resident::new(device, call, 0)?;
    step(&mut resident)?;
    resident.poison_outputs()?;
    testing::time(device, Repeat::Graph, 3, &mut || step(&mut resident))?;
    resident.verify(device, None).map_err(|failure| failure.during("replayed"))?;
    step(&mut resident)?;
    resident.verify(device, None).map_err(|failure| failure.during("after the replays"))
}
