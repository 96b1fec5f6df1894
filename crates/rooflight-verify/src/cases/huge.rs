//! More than 2^32 elements. The inputs are filled on the device, and results are read at a few places.

use rooflight::DType::{self, F16, F32, U8};
use rooflight::{
    Binary, Bincount, Cast, Compress, Dequantize, Device, Expr, Fill, Flatnonzero, Fused, Histogram, Layout,
    LinearScan, Quantize, Random, Reduce, RmsNorm, Rope, Sample, Scan, Softmax, Tensor, TopK, View,
};

use super::hard::ends_with;
use super::{Cases, INF, Tier, paths};
use crate::array::{HostArray, rounded};
use crate::failure::{Failure, Verdict};
use crate::limits;
use crate::ops::paths::Simulation;
use crate::ops::random::Distribution::Uniform;

const WRAP: usize = 1 << 32;
const WIDTH: usize = 2048;
/// With [`WIDTH`], one row more than 32 bits can index.
const ROWS: usize = WRAP / WIDTH + 1;
const LEN: usize = ROWS * WIDTH;

type Steps = fn(&Device) -> Verdict;

pub fn add(cases: &mut Cases) {
    // wgpu never counts that far in one dispatch. Its limit comes sooner, and has its own table.
    if limits::is_wgpu(&cases.device) {
        return;
    }
    cases.group("huge", "32-bit-offsets");
    let table: [(&str, usize, Steps); _] = [
        ("map, reduce and fuse u8", LEN, map_and_reduce),
        ("cumsum u8", LEN, scans),
        ("scans and sums of segments u8", LEN, segments),
        ("linear_scan and logcumsumexp f16", 2 * LEN, recurrences),
        ("flatnonzero, bincount and histogram u8", LEN, positions_and_counts),
        ("compress u8", 2 * LEN, compress),
        ("top_k u8", LEN + LEN / 16, best_elements),
        ("a row program, rms_norm, rope, softmax and uniform f16", 2 * LEN, rows_of_halves),
        ("quantize and dequantize f16", 3 * LEN + LEN / 32, quantised),
        ("sum, mean, moments and cumsum f32", WRAP, long_float_sums),
    ];
    for (name, bytes, body) in table {
        cases.script(Tier::Full, name, move |trial| body(trial.device)).alone = Some(bytes);
    }
    // These would keep a CPU for minutes.
    if !cases.device.is_cpu() {
        cases.script(Tier::Full, "sample f16", |trial| sampling(trial.device)).alone = Some(2 * LEN);
        cases.script(Tier::Full, "paths f32", |trial| trajectories(trial.device)).alone = Some(4 * LEN);
    }
}

/// Ones, with `last` in the last row.
fn rows(device: &Device, dtype: DType, last: i32) -> Verdict<Tensor> {
    let mut x = Fill::new(1).run(device, dtype, &[ROWS, WIDTH])?;
    Fill::new(last).run_into(device, x.view_mut().narrow(0, ROWS - 1, 1)?)?;
    Ok(x)
}

pub fn part(x: &Tensor, start: usize, len: usize) -> Verdict<HostArray> {
    Ok(HostArray::of_view(x.device(), x.view_strided(start, Layout::contiguous(&[len])?)?)?)
}

/// Demands these values at these row-major indices.
pub fn probe(step: &str, x: &Tensor, wanted: &[(usize, f64)]) -> Verdict {
    wanted.iter().try_for_each(|&(index, value)| {
        ends_with(&part(x, index, 1)?, &[value])
            .map_err(|failure| failure.during(format_args!("{step}, element {index}")))
    })
}

/// Demands one value at the ends of the first 2^32 elements, and another at the ends of the rest.
fn probe_ends(step: &str, x: &Tensor, before: f64, after: f64) -> Verdict {
    probe(step, x, &[(0, before), (WRAP / 2, before), (WRAP - 1, before), (WRAP, after), (LEN - 1, after)])
}

fn map_and_reduce(device: &Device) -> Verdict {
    let mut x = rows(device, U8, 3)?;
    Binary::add().run_in_place(device, &mut x, 1)?;
    probe_ends("add", &x, 2.0, 4.0)?;
    let row = Fill::new(1).run(device, U8, &[WIDTH])?;
    Binary::subtract().run_in_place(device, &mut x, &row)?;
    probe_ends("subtract a row", &x, 1.0, 3.0)?;
    let far_apart: View<'_> = x.view().step_by(0, -(ROWS as isize - 1))?;
    probe("copy far rows", &Cast::to(U8).run(device, far_apart.transpose(0, 1)?)?, &[(0, 3.0), (1, 1.0)])?;
    probe("sum", &Reduce::sum().run(device, &x)?, &[(0, (WRAP + 3 * WIDTH) as f64)])?;
    probe("argmax", &Reduce::argmax().run(device, &x)?, &[(0, WRAP as f64)])?;
    probe(
        "max of rows",
        &Reduce::max().axis(1).run(device, &x)?,
        &[(0, 1.0), (ROWS - 2, 1.0), (ROWS - 1, 3.0)],
    )?;
    let squares = (Expr::from(&x) * &x).reduce(Reduce::sum()).run(device)?;
    probe("fused sum", &squares, &[(0, (WRAP + 9 * WIDTH) as f64)])?;
    probe("sum of columns", &Reduce::sum().axis(0).run(device, &x)?, &[(WIDTH - 1, ROWS as f64 + 2.0)])
}

/// The sums wrap at 256, which divides 2^32, so the first element differs from the rest to show a lost carry.
fn scans(device: &Device) -> Verdict {
    let marked = || -> Verdict<Tensor> {
        let mut x = rows(device, U8, 3)?;
        Fill::new(8).run_into(device, x.view_strided_mut(0, Layout::contiguous(&[])?)?)?;
        Ok(x)
    };
    let mut x = marked()?;
    Scan::sum().run_in_place(device, x.view_mut().reshape(&[LEN])?)?;
    probe("one row", &x, &[(0, 8.0), (WRAP / 2 + 5, 13.0), (WRAP - 1, 7.0), (WRAP, 10.0), (LEN - 2, 4.0)])?;
    drop(x);
    let mut x = marked()?;
    Scan::sum().axis(0).run_in_place(device, &mut x)?;
    probe("columns", &x, &[(WIDTH, 9.0), (WRAP - 1, 0.0), (WRAP, 10.0), (LEN - 1, 3.0)])?;
    Scan::max().run_in_place(device, &mut x)?;
    probe("rows", &x, &[(WIDTH - 1, 8.0), (WRAP - 1, 7.0), (LEN - 1, 10.0)])
}

/// One segment has more than 2^32 elements, and others start past that.
fn segments(device: &Device) -> Verdict {
    let cuts = |entries: [usize; 5]| Tensor::from_slice(device, &entries.map(|entry| entry as i64), &[5]);
    let mut x = rows(device, U8, 3)?;
    let (along, down) = (cuts([0, 5, WRAP + 9, WRAP + 9, LEN])?, cuts([0, 5, ROWS - 2, ROWS - 2, ROWS])?);
    let sums = Reduce::sum().offsets(&along).run(device, x.view().reshape(&[LEN])?)?;
    probe("sums", &sums, &[(0, 5.0), (1, (WRAP + 22) as f64), (2, 0.0), (3, 3.0 * (WIDTH - 9) as f64)])?;
    let sums = Reduce::sum().axis(0).offsets(&down).run(device, &x)?;
    probe("sums of columns", &sums, &[(WIDTH, (ROWS - 7) as f64), (4 * WIDTH - 1, 4.0)])?;
    Scan::sum().offsets(&along).run_in_place(device, x.view_mut().reshape(&[LEN])?)?;
    probe("one row", &x, &[(4, 5.0), (5, 1.0), (WRAP - 1, 251.0), (WRAP + 8, 22.0), (WRAP + 10, 6.0)])?;
    drop(x);
    let mut x = rows(device, U8, 3)?;
    Scan::sum().axis(0).offsets(&down).run_in_place(device, &mut x)?;
    probe("columns", &x, &[(5 * WIDTH, 1.0), (WRAP - WIDTH - 1, 250.0), (WRAP - 1, 1.0), (LEN - 1, 4.0)])
}

/// A factor of -1 forgets nothing, so the last states depend on the initial one.
fn recurrences(device: &Device) -> Verdict {
    let seven = Fill::new(7).run(device, F32, &[])?;
    let turning = LinearScan::new(-1).initial(&seven);
    let mut x = rows(device, F16, 3)?;
    turning.run_in_place(device, x.view_mut().reshape(&[LEN])?)?;
    probe("one row", &x, &[(0, -6.0), (WRAP - 1, 7.0), (WRAP, -4.0), (LEN - 1, 7.0)])?;
    drop(x);
    let mut x = rows(device, F16, 3)?;
    turning.axis(0).run_in_place(device, &mut x)?;
    probe("columns", &x, &[(0, -6.0), (WRAP - 1, 7.0), (WRAP, -4.0), (LEN - 1, -4.0)])?;
    Fill::new(0).run_into(device, &mut x)?;
    Scan::logsumexp().run_in_place(device, x.view_mut().reshape(&[LEN])?)?;
    let nearest = |count: usize| (count - 1, rounded(F16, (count as f64).ln()));
    probe("logcumsumexp", &x, &[3, 1 << 25, LEN].map(nearest))
}

fn positions_and_counts(device: &Device) -> Verdict {
    let mut x = rows(device, U8, 3)?;
    // The last has too many bins for a GPU's shared memory.
    for counts in [
        Bincount::new(4).run(device, &x)?,
        Histogram::new(4, 0.0, 3.5).run(device, &x)?,
        Bincount::new(200_000).run(device, &x)?,
    ] {
        probe("counts", &counts, &[(0, 0.0), (1, WRAP as f64), (2, 0.0), (3, WIDTH as f64)])?;
    }
    let (first, count) = Flatnonzero::new().size(2).run_counted(device, &x)?;
    probe("the first of all", &first, &[(0, 0.0), (1, 1.0)])?;
    probe("their count", &count, &[(0, LEN as f64)])?;
    Binary::subtract().run_in_place(device, &mut x, 1)?;
    let last = Flatnonzero::new().run(device, &x)?;
    probe("the last row", &last, &[(0, WRAP as f64), (WIDTH - 1, LEN as f64 - 1.0)])
}

/// All are kept but the first three, and so the last row starts before element 2^32 of the result and ends after it.
fn compress(device: &Device) -> Verdict {
    let mut x = rows(device, U8, 3)?;
    x.reshape(&[LEN])?;
    Fill::new(0).run_into(device, x.view_mut().narrow(0, 0, 3)?)?;
    // SAFETY: any byte is a valid bool in a view, and `x` outlives it.
    let keep = unsafe { View::from_ptr(device, x.view().as_ptr(), DType::Bool, *x.view().layout())? };
    let (kept, count) = Compress::new(keep).size(LEN).run_counted(device, &x)?;
    probe(
        "kept",
        &kept,
        &[(0, 1.0), (WRAP - 4, 1.0), (WRAP - 3, 3.0), (LEN - 4, 3.0), (LEN - 3, 0.0), (LEN - 1, 0.0)],
    )?;
    probe("count", &count, &[(0, LEN as f64 - 3.0)])
}

fn best_elements(device: &Device) -> Verdict {
    let mut x = rows(device, U8, 3)?;
    for (index, value) in [(5, 7), (WRAP - 1, 7), (WRAP + 9, 7), (LEN - 1, 9), (WRAP / 2, 0), (WRAP + 1, 0)] {
        Fill::new(value).run_into(device, x.view_strided_mut(index, Layout::contiguous(&[])?)?)?;
    }
    let at = |ranks: &[(usize, usize)]| {
        ranks.iter().map(|&(rank, index)| (rank, index as f64)).collect::<Vec<_>>()
    };
    let line = x.view().reshape(&[LEN])?;
    let (values, indices) = TopK::new(3000).run(device, line)?;
    probe("values", &values, &[(0, 9.0), (3, 7.0), (4, 3.0), (WIDTH + 1, 1.0)])?;
    let ranks =
        [(0, LEN - 1), (1, 5), (2, WRAP - 1), (3, WRAP + 9), (5, WRAP + 2), (WIDTH, LEN - 2), (WIDTH + 1, 0)];
    probe("indices", &indices, &at(&ranks))?;
    let (_, indices) = TopK::new(3).largest(false).run(device, line)?;
    probe("the smallest", &indices, &at(&[(0, WRAP / 2), (1, WRAP + 1), (2, 0)]))?;
    let (_, indices) = TopK::new(1).run(device, &x)?;
    probe("rows", &indices, &at(&[(0, 5), (1, 0), (ROWS - 2, WIDTH - 1), (ROWS - 1, WIDTH - 1)]))?;
    let (_, indices) = TopK::new(1).run(device, x.view().reshape(&[4 * ROWS, WIDTH / 4])?)?;
    probe("short rows", &indices, &at(&[(0, 5), (4 * ROWS - 4, 9), (4 * ROWS - 1, WIDTH / 4 - 1)]))
}

fn rows_of_halves(device: &Device) -> Verdict {
    let mut x = rows(device, F16, -1)?;
    let (mut means, mean) = (Tensor::zeros(device, F16, &[ROWS, 1])?, Reduce::mean().axis(-1).keepdims(true));
    let mean = Expr::target().reduce(mean);
    Fused::new([Expr::target() + &mean, mean]).run_into(device, [x.view_mut(), means.view_mut()])?;
    probe_ends("plus the row's mean", &x, 2.0, -2.0)?;
    probe("means", &means, &[(ROWS - 2, 1.0), (ROWS - 1, -1.0)])?;
    let two = Fill::new(2).run(device, F16, &[WIDTH])?;
    RmsNorm::new(1e-5).run_in_place(device, &mut x)?;
    probe_ends("rms_norm", &x, 1.0, -1.0)?;
    RmsNorm::new(1e-5).weight(&two).run_in_place(device, &mut x)?;
    probe_ends("rms_norm with a weight", &x, 2.0, -2.0)?;

    let [cos, sin] = [-0.5, 0.0].map(|entry| Fill::new(entry).run(device, F32, &[1, WIDTH / 2]));
    Rope::new(&cos?, &sin?).run_in_place(device, x.view_mut().reshape(&[ROWS, 1, WIDTH])?)?;
    probe_ends("rope", &x, -1.0, 1.0)?;

    Fill::new(-INF).run_into(device, x.view_mut().narrow(0, ROWS - 1, 1)?)?;
    Softmax::new().run_in_place(device, &mut x)?;
    probe_ends("softmax", &x, 1.0 / WIDTH as f64, 0.0)?;

    Random::uniform(5).run_into(device, &mut x)?;
    let reference = Uniform.seeded(5).of(F16, &[LEN]);
    [0, WRAP - WIDTH]
        .into_iter()
        .try_for_each(|start| reference.judge(&[], &[part(&x, start, 2 * WIDTH)?], start))
}

fn quantised(device: &Device) -> Verdict {
    let mut x = rows(device, F16, -7)?;
    let (q, scale) = Quantize::to(DType::F8E4M3).group(128).power_of_two(true).run(device, &x)?;
    probe_ends("quantize", &q, 256.0, -448.0)?;
    Fill::new(0).run_into(device, &mut x)?;
    Dequantize::new(&scale).run_into(device, &q, &mut x)?;
    probe_ends("dequantize", &x, 1.0, -7.0)
}

fn sampling(device: &Device) -> Verdict {
    let mut x = rows(device, F16, 1)?;
    let peaks = [(0, 5), (ROWS - 2, 700), (ROWS - 1, WIDTH - 1)];
    for (row, token) in peaks {
        Fill::new(100)
            .run_into(device, x.view_strided_mut(row * WIDTH + token, Layout::contiguous(&[])?)?)?;
    }
    probe("sample", &Sample::new(1, 0).run(device, &x)?, &peaks.map(|(row, token)| (row, token as f64)))
}

fn trajectories(device: &Device) -> Verdict {
    let all = Simulation { steps: WIDTH - 1, count: ROWS, traced: true, ..paths::SMALL };
    let got = all.paths().simulate(all.seed, ROWS as u64).trajectories(device)?;
    [0, ROWS - 2].into_iter().try_for_each(|first| {
        let pair = Simulation { first: first as u64, count: 2, ..all };
        pair.call().judge(&[], &[part(&got, first * WIDTH, 2 * WIDTH)?], 0)
    })
}

/// An f32 that counts stops at 2^24, and one that counts tiles at 2^24 tiles or long before it is accurate.
fn long_float_sums(device: &Device) -> Verdict {
    let tenth = f64::from(0.1f32);
    let mut x = Fill::new(tenth).run(device, F32, &[WRAP / 4])?;
    let repeated = x.view().narrow(0, 0, 1 << 20)?.broadcast_to(&[4097, 1 << 20])?;
    probe("sum", &Reduce::sum().run(device, repeated)?, &[(0, tenth * (WRAP + (1 << 20)) as f64)])?;
    probe("mean", &Reduce::mean().run(device, repeated)?, &[(0, tenth)])?;
    let moments = Expr::from(repeated).moments(device)?;
    if (moments.count(), moments.mean()) != ((WRAP + (1 << 20)) as u64, tenth) {
        return Err(Failure::Mismatch(format!("the moments are {moments:?}")));
    }
    Scan::sum().run_in_place(device, &mut x)?;
    probe("cumsum", &x, &[1 << 24, 700_000_001, WRAP / 4].map(|count| (count - 1, tenth * count as f64)))
}
