//! The same bits from run to run, at any thread count, and for a row in any batch.

use rayon::ThreadPoolBuilder;
use rooflight::{Binary, Cast, DType, Device, Reduce, Result, Tensor};

use super::{Cases, Tier, Trial};
use crate::array::HostArray;
use crate::call::{Arg, Form, Input, Recipe, Target, tensor};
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

impl Cases {
    pub fn add_repeats(&mut self, call: Recipe, on_every_path: bool) {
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
fn placed(device: &Device, values: &HostArray, placement: &Placement) -> Result<Tensor> {
    let dense = Tensor::from_bytes(device, &values.bytes, values.dtype, &values.shape)?;
    let mut buffer = Tensor::zeros(device, values.dtype, &[placement.len])?;
    let (from, to) = (
        dense.view().broadcast_to(&placement.shape)?,
        buffer.view_strided_mut(placement.first, placement.layout()?)?,
    );
    Cast::to(values.dtype).run_into(device, from, to).map(|()| buffer)
}

fn launch(device: &Device, call: &Recipe, values: &[HostArray]) -> Result<impl Fn() -> Result<Vec<Tensor>>> {
    let place = |(input, values): (&Input, _)| {
        let placement = input.arrangement.unwrap_or(Dense).place(&input.shape);
        Ok((placed(device, values, &placement)?, placement))
    };
    let inputs = call.inputs.iter().zip(values).map(place).collect::<Result<Vec<_>>>()?;
    Ok(move || {
        let args =
            inputs.iter().map(|input| resident::view(input).map(Arg::View)).collect::<Result<Vec<_>>>()?;
        call.op.launch(device, &args, Target::New(&call.outputs))
    })
}

/// Calls are queued back to back, so that their blocks meet in ever different orders.
fn repeats(trial: &Trial<'_>, call: &Recipe, data: &Data) -> Verdict {
    const QUEUED: usize = 20;
    let values = starting_with(call, data, 0);
    let run = launch(trial.device, call, &values)?;
    let fetch = |results: Vec<Tensor>| results.iter().map(HostArray::of_tensor).collect::<Result<Vec<_>>>();
    let first = fetch(run()?)?;
    for _ in 0..if trial.judging { REPEATS / QUEUED } else { 0 } {
        for results in (0..QUEUED).map(|_| run()).collect::<Result<Vec<_>>>()? {
            let again = fetch(results)?;
            if again.iter().zip(&first).any(|(again, first)| again.bytes != first.bytes) {
                return same_bits(&again, &first);
            }
        }
    }
    Ok(())
}

/// The call's inputs, with `data` in the first.
fn starting_with(call: &Recipe, data: &Data, seed: u64) -> Vec<HostArray> {
    let generate = |(number, input): (u64, &Input)| {
        (if number == 0 { data } else { &input.data }).generate(
            input.dtype,
            &input.shape,
            number << 32 | seed,
        )
    };
    (0..).zip(&call.inputs).map(generate).collect()
}

/// One row, repeated at every alignment. The batches are too large for the host, so the device compares them.
pub fn in_any_batch(trial: &Trial<'_>, op: fn(Input) -> Recipe, dtype: DType, len: usize) -> Verdict {
    let (device, single) = (trial.device, op(tensor(dtype, &[1, len])));
    let most = if limits::runs_on_host(device) {
        1 << 22
    } else if limits::is_wgpu(device) {
        1 << 24
    } else {
        1 << 28
    };
    for data in TELLING {
        let row = starting_with(&single, &data, 0);
        let alone = launch(device, &single, &row)?()?;
        for count in BATCHES.into_iter().filter(|count| count * len <= most) {
            let call = op(tensor(dtype, &[count, len]).arranged(Ragged));
            for (batch, alone) in launch(device, &call, &row)?()?.iter().zip(&alone) {
                let differs = Binary::not_equal().run(device, batch, alone)?;
                if Reduce::max().run(device, &differs)?.to_bytes()? != [0] && trial.judging {
                    return Err(Failure::Mismatch(format!(
                        "a row of {count} differs from the same row alone"
                    )));
                }
            }
        }
    }
    Ok(())
}

pub fn run_to_run(trial: &Trial<'_>, call: &Recipe) -> Verdict {
    for data in TELLING {
        let mut inputs = starting_with(call, &data, 1);
        let first = trial.results(call, &mut inputs)?;
        for threads in [1, 2, 3, 16] {
            let pool = ThreadPoolBuilder::new().num_threads(threads).build().expect("threads can be started");
            let again = pool.install(|| trial.results(call, &mut inputs))?;
            trial
                .judge(|| same_bits(&again, &first))
                .map_err(|failure| failure.during(format_args!("{threads} threads")))?;
        }
    }
    Ok(())
}

/// Three rows, each alone and then repeated through batches that differ in all that must not matter.
pub fn batch_invariance(trial: &Trial<'_>, op: fn(Input) -> Recipe, dtype: DType, len: usize) -> Verdict {
    rows_in_batches(trial, |rows| op(tensor(dtype, &[rows, len])), &[Data::Spikes, Data::Plain, Data::Spikes])
}

/// As [`batch_invariance`], for a call on any number of rows, with a row for each of `data`. An input whose shape does
/// not follow that number is the same for all rows, and such a result is a sum over them, which is left out.
pub fn rows_in_batches(trial: &Trial<'_>, of_rows: impl Fn(usize) -> Recipe, data: &[Data]) -> Verdict {
    let (single, pair) = (of_rows(1), of_rows(2));
    let is_own = |input: usize| single.inputs[input].shape != pair.inputs[input].shape;
    let per_row = |mut results: Vec<HostArray>| {
        let mut shapes = single.outputs.iter().zip(&pair.outputs);
        results.retain(|_| shapes.next().is_some_and(|(single, pair)| single.shape != pair.shape));
        results
    };
    let mut rows: Vec<_> = (0..).zip(data).map(|(seed, data)| starting_with(&single, data, seed)).collect();
    for input in (0..single.inputs.len()).filter(|&input| !is_own(input)) {
        let shared = rows[0][input].clone();
        rows.iter_mut().for_each(|row| row[input] = shared.clone());
    }
    let alone =
        rows.iter_mut().map(|row| trial.results(&single, row).map(per_row)).collect::<Verdict<Vec<_>>>()?;
    let elements = if limits::runs_on_host(trial.device) { 1 << 19 } else { 1 << 22 };
    let many = (elements / single.elements()).clamp(3, 3000);
    let batches = [
        (many, Dense, Form::Into(Dense)),
        (1, Misaligned, Form::InPlace),
        (many.min(9), Ragged, Form::Into(Padded)),
        (many.min(4), Padded, Form::InPlace),
        (2, Flipped, Form::Into(Transposed)),
    ];
    for (count, arrangement, form) in batches {
        let (mut call, mut inputs) = (of_rows(count), rows[0].clone());
        for input in (0..inputs.len()).filter(|&input| is_own(input)) {
            call.inputs[input].arrangement = Some(arrangement);
            inputs[input] = stacked(&rows, input, count);
        }
        let call = call.in_form(form);
        let got = per_row(trial.results(&call, &mut inputs)?);
        let wanted: Vec<_> = (0..got.len()).map(|result| stacked(&alone, result, count)).collect();
        trial.judge(|| same_bits(&got, &wanted)).map_err(|failure| failure.during(&call))?;
    }
    Ok(())
}

/// Array `number` of `count` rows, which are taken from `rows` over and over.
fn stacked(rows: &[Vec<HostArray>], number: usize, count: usize) -> HostArray {
    let parts: Vec<_> = rows.iter().cycle().take(count).map(|row| &row[number].bytes[..]).collect();
    let mut shape = rows[0][number].shape.clone();
    shape[0] = count;
    HostArray { dtype: rows[0][number].dtype, shape, bytes: parts.concat() }
}
