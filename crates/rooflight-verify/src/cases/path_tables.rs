//! Simulations that read tables, mix their normals, or start each path at a value of its own.

use rooflight::DType::{self, F32, F64, I8, I32, I64, U32, U64};
use rooflight::{Device, ErrorKind, Expr, Paths, Result, Tensor};

use super::paths::{MANY_STEPS, SMALL};
use super::rows::interpolated;
use super::{Cases, INF, NAN, Tier, Trial};
use crate::array::{HostArray, rounded};
use crate::data::Noise;
use crate::failure::{Failure, Verdict, refused};
use crate::judge::{Judge, Tolerance, Want};
use crate::limits;
use crate::ops::paths::{Model, Simulation};

const KNOTS: [f64; 5] = [-2.0, -0.25, 0.0, 0.125, 3.0];
const REGIMES: [i8; 4] = [2, -1, 0, -3];
const LARGE: [i64; 3] = [1 << 40, -(1 << 33), 3 << 35];

/// Three lines of heights at the knots. None is steeper than a half.
fn surface() -> Vec<f64> {
    (0..15).map(|at| KNOTS[at % 5].abs() / [2.0, -4.0, 8.0][at / 5] + (at / 5) as f64).collect()
}

fn matrix(values: &[f64], shape: &[usize]) -> Expr<'static> {
    Tensor::from_slice(&Device::cpu(), values, shape).expect("it has that shape").into()
}

/// Tables of each kind, with indices that are floats, negative, literal, or entries of another table.
pub const TABLES: Model = Model {
    name: "tables",
    init: &[0.0, 0.0, 0.0],
    normals: 1,
    uniforms: 1,
    build_step: |state, draw| {
        let (surface, regime) =
            (matrix(&surface(), &[3, 5]), Expr::from(&REGIMES).take((4 * draw.uniform()).floor(), 0));
        let level = state[0].interp(&KNOTS, surface.take(draw.step() % 3, 0));
        let entry = surface.take(-2, 1).take(&regime, 0) + (2 * &surface).take(&regime, 0).take(1, 0);
        let large = (Expr::from(&LARGE).take(&regime, 0) >> 33).cast(I32).equal(-1);
        vec![level + draw.normal() / 2, entry, large.select(&state[1], 0.5)]
    },
    build_results: |state| {
        vec![state[0].interp(vec![0.0f32, 4.0], vec![1.0, -1.0]), state[1].clone(), state[2].clone()]
    },
    step: |state, index, normals, uniforms| {
        let (surface, regime) = (surface(), REGIMES[(4.0 * uniforms[0]) as usize].rem_euclid(3) as usize);
        let level = interpolated(state[0], &KNOTS, &surface[index as usize % 3 * 5..][..5]).0;
        let entry = surface[5 * regime + 3] + 2.0 * surface[5 * regime + 1];
        vec![level + normals[0] / 2.0, entry, if LARGE[regime] == -(1 << 33) { state[1] } else { 0.5 }]
    },
    results: |state| vec![1.0 - state[0].clamp(0.0, 4.0) / 2.0, state[1], state[2]],
};

/// The sizes in a row add up to less than 1.
fn factor(rows: usize, columns: usize, is_triangular: bool) -> Vec<Vec<f64>> {
    let entry = |row: usize, column: usize| match (7 * row + 3 * column) % 9 {
        _ if is_triangular && column > row => 0.0,
        ninths => (ninths as f64 - 3.5) / 256.0,
    };
    (0..rows).map(|row| (0..columns).map(|column| entry(row, column)).collect()).collect()
}

fn times(factor: Vec<Vec<f64>>, normals: &[f64]) -> impl Iterator<Item = f64> {
    factor.into_iter().map(move |row| row.iter().zip(normals).map(|(entry, normal)| entry * normal).sum())
}

/// Two matrices that are not square, about a plain normal. A step's draws start anywhere in a block.
pub const MIXED: Model = Model {
    name: "mixed",
    init: &[1.0; 9],
    normals: 17,
    uniforms: 2,
    build_step: |state, draw| {
        let moves =
            [draw.normals(factor(2, 13, false)), vec![draw.normal()], draw.normals(factor(5, 3, true))];
        let moves = moves.concat().into_iter().chain([draw.uniform() - draw.uniform()]);
        state.iter().zip(moves).map(|(value, moved)| value / 2 + moved).collect()
    },
    build_results: <[_]>::to_vec,
    step: |state, _, normals, uniforms| {
        let moves = times(factor(2, 13, false), normals).chain([normals[13]]);
        let moves = moves.chain(times(factor(5, 3, true), &normals[14..])).chain([uniforms[0] - uniforms[1]]);
        state.iter().zip(moves).map(|(value, moved)| value / 2.0 + moved).collect()
    },
    results: <[_]>::to_vec,
};

/// As much state, as many draws and as many results as there may be, with more numbers than other kernels take.
const WIDEST: Model = Model {
    name: "widest",
    init: &[1.0; 64],
    normals: 64,
    uniforms: 0,
    build_step: |state, draw| {
        let moves = draw.normals(factor(64, 64, true));
        (0..64).map(|i| &state[63 - i] * (i as f64 / 64.0) + &moves[i] + i as f64 / 128.0).collect()
    },
    build_results: |state| (0..64).map(|i| &state[i] - i as f64 / 256.0).collect(),
    step: |state, _, normals, _| {
        let moves = times(factor(64, 64, true), normals).enumerate();
        moves.map(|(i, moved)| state[63 - i] * i as f64 / 64.0 + moved + i as f64 / 128.0).collect()
    },
    results: |state| (0..64).map(|i| state[i] - i as f64 / 256.0).collect(),
};

pub fn add(cases: &mut Cases) {
    cases.group("paths", "tables");
    for dtype in [F32, F64] {
        for (model, tier) in [(TABLES, Tier::Core), (MIXED, Tier::Quick), (WIDEST, Tier::Full)] {
            let usual = Simulation { model, dtype, steps: 7, count: 300, first: 5, ..SMALL };
            let tier = if dtype == F32 { tier } else { tier.max(Tier::quick_if(cases.device.is_cpu())) };
            cases.add(tier, usual.call());
            if model.name != WIDEST.name {
                cases.add(
                    Tier::Full,
                    Simulation { steps: MANY_STEPS, count: 3, traced: true, ..usual }.call(),
                );
            }
        }
        if limits::within(&cases.device, dtype) == dtype {
            let tier = Tier::quick_if(dtype == F32 || cases.device.is_cpu());
            cases.script(tier, format!("hard knots in {dtype}"), move |trial| hard_knots(trial, dtype));
            cases.script(tier, format!("starts in {dtype}"), move |trial| starts(trial, dtype, 3, 1000));
        }
    }
    cases.script(Tier::Quick, "an entry for each step", |trial| by_step(trial, 300));
    cases.script(Tier::Full, "an entry for each of many steps", |trial| by_step(trial, MANY_STEPS));
    cases.script(Tier::Full, "starts of many steps", |trial| starts(trial, F32, MANY_STEPS, 70));
    cases.script(Tier::Full, "starts of many paths", |trial| starts(trial, F32, 1, 3_000_001));
    for dtype in [F32, I8, I32, U32, I64, U64] {
        let name = format!("indices of {dtype} out of range");
        cases.script(Tier::quick_if(dtype == F32 || cases.device.is_cpu()), name, move |trial| {
            out_of_range(trial, dtype)
        });
    }
    cases.script(Tier::Quick, "new numbers compile nothing", compiles_once).counts_kernels = true;
}

/// The results of states that take no step.
fn at(starts: Vec<f64>, dtype: DType, result: impl FnOnce(&Expr<'static>) -> Expr<'static>) -> Paths {
    Paths::new([starts], 0, |state, _| state.to_vec(), |state| [result(&state[0])]).dtype(dtype)
}

fn agree(trial: &Trial<'_>, got: &Tensor, wants: impl Iterator<Item = Want>) -> Verdict {
    let got = [HostArray::of_tensor(got)?];
    trial.judge(|| {
        let mut judge = Judge::new(&got);
        judge.expect_all(wants);
        judge.complete_verdict()
    })
}

/// At each knot, just either side of it, between two, and beyond all.
fn hard_knots(trial: &Trial<'_>, dtype: DType) -> Verdict {
    let (mut dice, tolerance) = (Noise(1), Tolerance::of(dtype));
    let mut scattered: Vec<_> = (0..5000).map(|_| dice.between(-1.0, 1.0).powi(5)).collect();
    scattered.sort_by(f64::total_cmp);
    let lines = [
        ("one knot", vec![1.5]),
        ("even knots", (0..100).map(|i| f64::from(i) / 99.0).collect()),
        ("knots far from 0", (0..100).map(|i| 1e6 + f64::from(i) / 8.0).collect()),
        ("knots that double", (-60..60).map(|i| 2f64.powi(i)).collect()),
        ("knots that crowd", scattered),
        ("knots that repeat", vec![0.0, 0.0, 0.0, 1.0, 2.0, 2.0, 3.0, 3.0]),
        ("equal knots", vec![-1.0; 3]),
        ("close knots", vec![1e-30, 2e-30, 4e-30]),
        ("distant knots", vec![-1e37, 1.0, 1e37]),
        ("infinite heights", (0..9).map(f64::from).collect()),
    ];
    lines.into_iter().try_for_each(|(name, knots)| {
        let knots: Vec<_> = knots.into_iter().map(|knot| rounded(dtype, knot)).collect();
        let heights = match name {
            "infinite heights" => vec![-INF, 1.0, INF, INF, 2.0, NAN, 3.0, -INF, INF],
            _ => knots.iter().map(|_| rounded(dtype, dice.between(-4.0, 4.0))).collect(),
        };
        let near =
            knots.iter().flat_map(|knot| [-1.0, 0.0, 1.0].map(|side| knot * (1.0 + side * tolerance.ulp)));
        let between = knots.windows(2).map(|pair| 0.3 * pair[0] + 0.7 * pair[1]);
        let points = near.chain(between).chain([-INF, -3e38, -1e-9, -0.0, 3e38, INF, NAN]);
        let points: Vec<_> = points.map(|x| rounded(dtype, x)).collect();
        let paths = at(points.clone(), dtype, |x| x.interp(knots.clone(), heights.clone()));
        let wants = points.iter().map(|&x| match interpolated(x, &knots, &heights) {
            (value, terms) if terms.is_finite() => tolerance.against(value, terms),
            (value, _) => Want::equal(value),
        });
        let got = paths.simulate(0, points.len() as u64).values(trial.device)?;
        agree(trial, &got, wants).map_err(|failure| failure.during(name))
    })
}

/// From the host, from the device, computed there, and beside a number, for a range that starts late.
fn starts(trial: &Trial<'_>, dtype: DType, steps: usize, count: usize) -> Verdict {
    const FIRST: usize = 13;
    let numbers: Vec<i32> = (0..(FIRST + count + 2) as i32).collect();
    let on_device = || Tensor::from_slice(trial.device, &numbers, &[numbers.len()]).map(Expr::from);
    let init = [Expr::from(numbers.clone()), 0.5.into(), on_device()?, -on_device()?];
    let paths =
        Paths::new(init, steps, |state, _| state.iter().map(|x| x + 1).collect::<Vec<_>>(), <[_]>::to_vec);
    let got = paths.dtype(dtype).simulate(0, count as u64).first(FIRST as u64).values(trial.device)?;
    let wants = (FIRST..FIRST + count).flat_map(|path| [path as f64, 0.5, path as f64, -(path as f64)]);
    agree(trial, &got, wants.map(|start| Want::equal(start + steps as f64)))
}

/// The step's index picks entries of several dtypes, and is past the end of a table that is one too short.
fn by_step(trial: &Trial<'_>, steps: usize) -> Verdict {
    const COUNT: usize = 4500;
    let run = |length: usize| {
        let step = |state: &[Expr<'static>], draw: &mut rooflight::Draw| {
            let table = Expr::from((0..length).map(|step| (step % 7) as f64).collect::<Vec<_>>());
            let is_odd = Expr::from((0..steps).map(|step| step % 2 == 1).collect::<Vec<_>>());
            let entry = table.take(draw.step(), 0);
            let signed = is_odd.take(draw.step().cast(I64), 0).select(-&state[1], &state[1]);
            [(&state[0] + &entry) * 2 / 2 - 1, signed + 1, entry, draw.step()]
        };
        Paths::new([0; 4], steps, step, <[_]>::to_vec)
            .dtype(F32)
            .simulate(0, COUNT as u64)
            .values(trial.device)
    };
    let total = (0..steps).map(|step| (step % 7) as f64 - 1.0).sum();
    let signed = (0..steps).fold(0.0, |value, step| if step % 2 == 1 { -value } else { value } + 1.0);
    let wants = |values: [f64; 4]| values.into_iter().cycle().take(4 * COUNT).map(Want::equal);
    agree(trial, &run(steps)?, wants([total, signed, ((steps - 1) % 7) as f64, (steps - 1) as f64]))?;
    match trial.device.is_cpu() {
        true => {
            refused(run(steps - 1).map_err(Failure::from), ErrorKind::Argument, "of path 0 is not one of")
        }
        false => agree(trial, &run(steps - 1)?, wants([NAN, signed, NAN, (steps - 1) as f64])),
    }
}

fn out_of_range(trial: &Trial<'_>, dtype: DType) -> Verdict {
    let wrong: &[f64] = match dtype {
        F32 => &[3.0, -4.0, 0.5, -0.5, 4e9, -INF, NAN],
        I8 | I32 => &[3.0, -4.0, 127.0],
        U32 => &[3.0, 5e9],
        I64 => &[3.0, -4.0, 4_294_967_296.0, -4_294_967_296.0],
        _ => &[3.0, 4_294_967_296.0, 2e19],
    };
    wrong.iter().try_for_each(|&index| {
        let paths =
            at(vec![2.0, index, 0.0], F32, |x| Expr::from(vec![7.0, 8.0, 9.0]).take(x.cast(dtype), 0));
        let got = paths.simulate(0, 3).values(trial.device);
        if trial.device.is_cpu() {
            return refused(
                got.map_err(Failure::from),
                ErrorKind::Argument,
                "of path 1 is not one of 3 entries",
            );
        }
        agree(trial, &got?, [9.0, NAN, 7.0].into_iter().map(Want::equal))
    })
}

/// Nor does it matter which numbers are equal, or how the knots lie.
fn compiles_once(trial: &Trial<'_>) -> Verdict {
    let run = |rate: f64, knots: Vec<f64>, factor: [[f64; 2]; 2]| -> Result<()> {
        let heights: Vec<_> = knots.iter().map(|knot| knot * rate).collect();
        let step = |state: &[Expr<'static>], draw: &mut rooflight::Draw| {
            let moved = &state[0] + draw.normals(factor).into_iter().sum::<Expr>();
            [(0..70).fold(moved.interp(knots, heights), |x, i| x + rate * f64::from(i))]
        };
        Paths::new([rate], 2, step, <[_]>::to_vec).dtype(F32).simulate(0, 5).values(trial.device).map(drop)
    };
    run(0.0, vec![0.0, 1.0], [[1.0, 0.0], [0.0, 1.0]])?;
    trial.compiles_nothing(|| run(0.3, vec![-5.0, 0.0, 1e-9, 2e-9, 7.0], [[2.0, 0.0], [0.5, 0.1]]))
}
