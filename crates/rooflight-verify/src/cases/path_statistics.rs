//! Joint statistics of simulations, beside the same of their values in f64, and moments along axes.

use std::fmt::Debug;

use rayon::ThreadPoolBuilder;
use rooflight::DType::{self, BF16, F32, F64};
use rooflight::{Covariance, Expr, Histogram, Paths, Result, Simulation, Tensor};

use super::{Cases, INF, Tier, Trial};
use crate::array::HostArray;
use crate::data::Data;
use crate::failure::{Failure, Verdict};
use crate::judge::Tolerance;
use crate::limits;
use crate::ops::count::histogram;
use crate::ops::fold::{centre, sum};
use crate::ops::moments;

const STEPS: usize = 2;
const SEED: u64 = 7;
const FIRST: u64 = 1 << 40;

/// More results than a kernel holds the moments of. Their squares leave f32 at both ends, and some are not finite.
fn paths(dtype: DType) -> Paths {
    let results = |state: &[Expr<'static>]| {
        let (x, y) = (&state[0], &state[1]);
        let ruin = 1 / x.maximum(0);
        [x.clone(), x + y, y.exp(), x + 1e5, x * 1e30, y * 1e-30, 3.into(), -&ruin, ruin * 0.0]
    };
    Paths::new(
        [0.25, 0.0],
        STEPS,
        |state, draw| [&state[0] + draw.normal(), &state[1] - draw.uniform()],
        results,
    )
    .dtype(dtype)
}

pub fn add(cases: &mut Cases) {
    let dtypes: Vec<_> =
        [F32, F64].into_iter().filter(|&own| limits::within(&cases.device, own) == own).collect();
    cases.group("paths", "joint");
    for &dtype in &dtypes {
        for count in [3001, 1, 0] {
            // Its many kernels take a software adapter long to compile.
            let is_usual = (dtype, count) == (F32, 3001) && !limits::is_software(&cases.device);
            let tier = Tier::quick_if(cases.device.is_cpu() || is_usual);
            cases.script(tier, format!("of {count} paths in {dtype}"), move |trial| {
                joint(trial, dtype, count)
            });
        }
    }
    // More than one batch, on any device.
    let many = if cases.device.is_cpu() {
        200_001
    } else if limits::is_wgpu(&cases.device) {
        600_001
    } else {
        2_100_001
    };
    cases.script(Tier::Full, "of many paths", move |trial| joint(trial, F32, many));

    cases.group("fuse", "moments");
    let samples = [
        ("a large mean", Data::Between(1e6, 1e6 + 8.0), &[3, 5001][..], &[-1][..]),
        ("an outlier first", Data::Marked(1.0, vec![(0, 5e4), (5077, -3.0)]), &[3, 5001], &[-1]),
        ("large values", Data::Between(-3e38, 3e38), &[3, 5001], &[-1]),
        ("equal values", Data::Given(vec![1e30]), &[3, 5001], &[-1]),
        ("infinities", Data::Marked(1.0, vec![(9, INF), (5001, INF), (9000, -INF)]), &[3, 5001], &[-1]),
        ("columns", Data::HeavyTails, &[2001, 70], &[0]),
        ("two axes", Data::Plain, &[30, 7, 11], &[2, 0]),
        ("nothing", Data::Plain, &[2, 0], &[1]),
    ];
    for (remark, data, shape, axes) in samples {
        for dtype in dtypes.iter().copied().chain([BF16]) {
            let tier = Tier::quick_if(cases.device.is_cpu() && dtype != BF16);
            let (name, data) = (format!("along {axes:?} of {dtype} {shape:?} of {remark}"), data.clone());
            cases.script(tier, name, move |trial| along(trial, &data.generate(dtype, shape, 1), axes));
        }
    }
}

/// A result that must not change with the number of threads.
fn repeated<T: Debug + Send>(trial: &Trial<'_>, run: impl Fn() -> Result<T> + Sync) -> Verdict<T> {
    let pool = ThreadPoolBuilder::new().num_threads(3).build().expect("threads can be started");
    let (first, again) = (run()?, pool.install(&run)?);
    trial.judge(|| match format!("{first:?}") == format!("{again:?}") {
        true => Ok(()),
        false => Err(Failure::Mismatch(format!("got {first:?}, and then {again:?}"))),
    })?;
    Ok(first)
}

fn joint(trial: &Trial<'_>, dtype: DType, count: u64) -> Verdict {
    const BINS: (usize, f64, f64) = (37, -2.0, 3.0);
    let (paths, device, cut) = (paths(dtype), trial.device, count / 3);
    let part = |first: u64, count| -> Simulation<'_> { paths.simulate(SEED, count).first(FIRST + first) };
    let trajectories = HostArray::of_tensor(&part(0, count).trajectories(device)?)?;
    let at_once = repeated(trial, || part(0, count).covariance(device))?;
    let merged = part(0, cut).covariance(device)?.merge(&part(cut, count - cut).covariance(device)?)?;
    let ends = repeated(trial, || part(0, count).moments(device))?;
    let in_time = part(0, count).trajectory_moments(device)?;
    let counts = part(0, count).histograms(device, &[Histogram::new(BINS.0, BINS.1, BINS.2)])?;
    trial.judge(|| {
        let results = ends.len();
        let series = |time: usize, result: usize| -> Vec<f64> {
            let first = time * results + result;
            (0..count as usize).map(|path| trajectories.float(path * (STEPS + 1) * results + first)).collect()
        };
        for (time, all) in in_time.iter().enumerate().chain([(STEPS, &ends)]) {
            for (result, got) in all.iter().enumerate() {
                moments::judge(got, series(time, result), dtype)
                    .map_err(|failure| failure.during(format_args!("result {result} at time {time}")))?;
            }
        }
        let values: Vec<_> = (0..results).map(|result| series(STEPS, result)).collect();
        [at_once, merged].iter().try_for_each(|got| judge_covariance(got, &values, dtype))?;
        let edges = histogram(BINS.0, BINS.1, BINS.2).edges(dtype);
        let binned = |series: &Vec<f64>| {
            let mut counts = vec![0; BINS.0];
            for &value in series.iter().filter(|value| (BINS.1..=BINS.2).contains(value)) {
                counts[edges[..BINS.0].partition_point(|&edge| edge <= value) - 1] += 1;
            }
            counts
        };
        match values.iter().map(binned).collect::<Vec<Vec<i64>>>() {
            wanted if wanted == counts && in_time.len() == STEPS + 1 => Ok(()),
            wanted => Err(Failure::Mismatch(format!("the counts are {counts:?}, expected {wanted:?}"))),
        }
    })
}

/// Each entry is measured against the two standard deviations.
fn judge_covariance(got: &Covariance, values: &[Vec<f64>], dtype: DType) -> Verdict {
    let (count, relative, mut deviations) =
        (values[0].len() as f64, Tolerance::of(dtype).relative, values.to_vec());
    let means: Vec<_> = deviations.iter_mut().map(|series| centre(series)).collect();
    let entry = |i: usize, j: usize| {
        sum(deviations[i].iter().zip(&deviations[j]).map(|(a, b)| a * b)) / (count - 1.0)
    };
    let check = |name: String, got: f64, want: f64, terms: f64| {
        let is_right =
            (got - want).abs() <= relative * terms || got == want || (got.is_nan() && want.is_nan());
        if is_right {
            Ok(())
        } else {
            Err(Failure::Mismatch(format!("{name} is {got:?}, expected {want:?}")))
        }
    };
    check("the count".into(), got.count() as f64, count, 0.0)?;
    let (matrix, variances): (_, Vec<_>) =
        (got.covariance(), (0..values.len()).map(|i| entry(i, i)).collect());
    for (i, series) in values.iter().enumerate() {
        let unbounded: f64 = series.iter().filter(|value| !value.is_finite()).sum();
        let (mean, size) = match unbounded == 0.0 {
            true => (means[i], sum(series.iter().map(|value| value.abs())) / count),
            false => (unbounded, 0.0),
        };
        check(format!("mean {i}"), got.mean()[i], mean, size)?;
        for j in 0..values.len() {
            let want = if count > 1.0 { entry(i, j) } else { f64::NAN };
            check(format!("entry {i}, {j}"), matrix[i][j], want, variances[i].sqrt() * variances[j].sqrt())?;
            check(format!("its mirror at {j}, {i}"), matrix[j][i], matrix[i][j], 0.0)?;
        }
    }
    Ok(())
}

fn along(trial: &Trial<'_>, x: &HostArray, axes: &[isize]) -> Verdict {
    let tensor = Tensor::from_bytes(trial.device, &x.bytes, x.dtype, &x.shape)?;
    let got = repeated(trial, || Expr::from(&tensor).moments_along(trial.device, axes))?;
    trial.judge(|| {
        let rank = x.shape.len();
        let kept: Vec<_> = (0..rank)
            .filter(|&own| !axes.iter().any(|axis| axis.rem_euclid(rank as isize) == own as isize))
            .collect();
        let mut lines = vec![Vec::new(); kept.iter().map(|&axis| x.shape[axis]).product()];
        for element in 0..x.len() {
            let index = |axis: usize| element / x.shape[axis + 1..].iter().product::<usize>() % x.shape[axis];
            lines[kept.iter().fold(0, |line, &axis| line * x.shape[axis] + index(axis))]
                .push(x.float(element));
        }
        if got.len() != lines.len() {
            return Err(Failure::Mismatch(format!("got {} moments, expected {}", got.len(), lines.len())));
        }
        got.iter().zip(lines).try_for_each(|(got, line)| moments::judge(got, line, x.dtype))
    })
}
