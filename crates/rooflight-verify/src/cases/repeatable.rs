//! The same bits from run to run, at any thread count, and for a row in any batch.

use rayon::ThreadPoolBuilder;
use rooflight::DType::{self, BF16, F32};
use rooflight::{Binary, Cast, Device, Reduce, Result, Tensor, testing};

use super::lines::{Family, PATHS};
use super::{Cases, Tier, Trial, nth};
use crate::array::Array;
use crate::call::{Arg, Call, Form, Input, Target, tensor};
use crate::data::Data;
use crate::failure::{Failure, Verdict};
use crate::judge::same_bits;
use crate::placement::Arrangement::{Dense, Flipped, Misaligned, Padded, Ragged, Transposed};
use crate::placement::Placement;
use crate::{limits, resident};

/// Spikes show the order of a sum, and plain values that of the exponentials which spikes would drown.
const TELLING: [Data; 2] = [Data::Plain, Data::Spikes];
pub const REPEATS: usize = 200;
const BATCHES: [usize; 14] = [1, 2, 3, 4, 7, 8, 17, 33, 64, 132, 133, 265, 600, 1000];

pub fn add(cases: &mut Cases, family: &Family) {
    cases.group(family.name, "batch-invariance");
    let beyond =
        testing::thresholds(&cases.device, F32).into_iter().step_by(3).map(|threshold| threshold + 8);
    for (turn, len) in
        [4104, 100, 50_257, 131, 17].into_iter().chain(beyond.filter(|&len| len > 16)).enumerate()
    {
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

    let rows = PATHS.map(|(rows, len)| ([rows, len], Ragged));
    for (turn, (shape, arrangement)) in rows.into_iter().chain([([6, 90_000], Transposed)]).enumerate() {
        let (op, dtype) = (nth(family.plain, turn), nth(&[F32, F32, BF16], turn));
        cases.group(family.name, "200-repeats");
        // One row in a block, and one that blocks share.
        let on_every_path = matches!(shape, [5, _] | [2, _]);
        cases.add_repeats(op(tensor(dtype, &shape).arranged(arrangement)), on_every_path);
        if arrangement == Ragged {
            cases.group(family.name, "1-to-1000-rows");
            cases
                .script(Tier::Full, op(tensor(dtype, &[1, shape[1]])), move |trial| {
                    let mut rows = TELLING.iter().map(|data| data.generate(dtype, &[1, shape[1]], 0));
                    rows.try_for_each(|row| in_any_batch(trial, op, row))
                })
                .on_every_path = on_every_path;
        }
    }
}

impl Cases {
    pub fn add_repeats(&mut self, call: Call, on_every_path: bool) {
        // A software adapter would take minutes over each of the larger ones.
        if limits::is_software(&self.device) && call.elements() > 1 << 15 {
            return;
        }
        self.script(Tier::Full, call.to_string(), move |trial| {
            TELLING.iter().try_for_each(|data| repeats(trial, &call, data))
        })
        .on_every_path = on_every_path;
    }
}

/// `values`, broadcast into a buffer that holds them as `placement` says.
fn placed(device: &Device, values: &Array, placement: &Placement) -> Result<Tensor> {
    let dense = Tensor::from_bytes(device, &values.bytes, values.dtype, &values.shape)?;
    let mut buffer = Tensor::zeros(device, values.dtype, &[placement.len])?;
    let (from, to) = (
        dense.view().broadcast_to(&placement.shape)?,
        buffer.view_strided_mut(placement.first, placement.layout()?)?,
    );
    Cast::to(values.dtype).run_into(device, from, to).map(|()| buffer)
}

fn launch(device: &Device, call: &Call, values: &[Array]) -> Result<impl Fn() -> Result<Tensor>> {
    let place = |(input, values): (&Input, _)| {
        let placement = input.arrangement.unwrap_or(Dense).place(&input.shape);
        Ok((placed(device, values, &placement)?, placement))
    };
    let inputs = call.inputs.iter().zip(values).map(place).collect::<Result<Vec<_>>>()?;
    Ok(move || {
        let args =
            inputs.iter().map(|input| resident::view(input).map(Arg::View)).collect::<Result<Vec<_>>>()?;
        Ok(call.op.launch(device, &args, Target::New(call.dtype, &call.shape))?.expect("it allocates"))
    })
}

/// Calls are queued back to back, so that their blocks meet in ever different orders.
fn repeats(trial: &Trial<'_>, call: &Call, data: &Data) -> Verdict {
    const QUEUED: usize = 20;
    let mut values = call.generate();
    if let Some(x) = values.first_mut() {
        *x = data.generate(x.dtype, &x.shape, 0);
    }
    let run = launch(trial.device, call, &values)?;
    let first = Array::of_tensor(&run()?)?;
    for _ in 0..if trial.judging { REPEATS / QUEUED } else { 0 } {
        for result in (0..QUEUED).map(|_| run()).collect::<Result<Vec<_>>>()? {
            let again = Array::of_tensor(&result)?;
            if again.bytes != first.bytes {
                return same_bits(&again, &first);
            }
        }
    }
    Ok(())
}

/// One row, repeated at every alignment. The batches are too large for the host, so the device compares them.
fn in_any_batch(trial: &Trial<'_>, op: fn(Input) -> Call, row: Array) -> Verdict {
    let (device, dtype, len, row) = (trial.device, row.dtype, row.len(), [row]);
    let alone = launch(device, &op(tensor(dtype, &[1, len])), &row)?()?;
    let most = if limits::runs_on_host(device) {
        1 << 22
    } else if limits::is_wgpu(device) {
        1 << 24
    } else {
        1 << 28
    };
    for count in BATCHES.into_iter().filter(|count| count * len <= most) {
        let call = op(tensor(dtype, &[count, len]).arranged(Ragged));
        let differs = Binary::not_equal().run(device, &launch(device, &call, &row)?()?, &alone)?;
        if Reduce::max().run(device, &differs)?.to_bytes()? != [0] && trial.judging {
            return Err(Failure::Mismatch(format!("a row of {count} differs from the same row alone")));
        }
    }
    Ok(())
}

pub fn run_to_run(trial: &Trial<'_>, call: &Call) -> Verdict {
    for data in TELLING {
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
