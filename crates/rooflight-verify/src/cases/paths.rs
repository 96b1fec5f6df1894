//! Simulations.

use std::ops::ControlFlow;

use rayon::ThreadPoolBuilder;
use rooflight::DType::{F32, F64};
use rooflight::{ErrorKind, Expr, Moments};

use super::repeatable::REPEATS;
use super::{Cases, Tier, Trial, nth};
use crate::array::HostArray;
use crate::call::Form;
use crate::data::Noise;
use crate::failure::{Failure, Verdict};
use crate::judge::same_bits;
use crate::limits;
use crate::ops::moments;
use crate::ops::paths::{Model, Simulation};
use crate::placement::Arrangement::Misaligned;

const BROWNIAN: Model = Model {
    name: "brownian",
    init: &[0.0],
    normals: 1,
    uniforms: 0,
    build_step: |state, draw| vec![&state[0] + draw.normal() / 4],
    build_results: |state| vec![state[0].clone()],
    step: |state, _, normals, _| vec![state[0] + normals[0] / 4.0],
    results: |state| vec![state[0]],
};

/// Several draws of both kinds, the index, values that change places, and results that repeat or are constant.
const JUMPS: Model = Model {
    name: "jumps",
    init: &[1.0, -2.0, 0.5, 0.0],
    normals: 3,
    uniforms: 2,
    build_step: |state, draw| {
        let (first, jumps, second) = (draw.normal(), draw.uniform().less(0.3), draw.normal());
        let moved =
            0.5 * &state[1] + (first - second * 0.5) / 4 + jumps.select(draw.normal() / 8, draw.uniform());
        vec![moved, state[0].clone(), state[2].maximum(&state[0]), (draw.step() + 1).rsqrt().floor()]
    },
    build_results: |state| {
        vec![state[2].clone(), 0.5 * (&state[1] - &state[3]), state[2].clone(), Expr::from(3)]
    },
    step: |state, index, normals, uniforms| {
        let jump = if uniforms[0] < 0.3 { normals[2] / 8.0 } else { uniforms[1] };
        let moved = 0.5 * state[1] + (normals[0] - normals[1] * 0.5) / 4.0 + jump;
        vec![moved, state[0], state[2].max(state[0]), f64::from(index == 0.0)]
    },
    results: |state| vec![state[2], 0.5 * (state[1] - state[3]), state[2], 3.0],
};

/// Much state, which remembers the last steps' uniforms and the index.
const MEMORY: Model = Model {
    name: "memory",
    init: &[0.25; 16],
    normals: 0,
    uniforms: 1,
    build_step: |state, draw| {
        [draw.step() / 65_536, draw.uniform()].into_iter().chain(state[1..15].iter().cloned()).collect()
    },
    build_results: |state| state.iter().step_by(2).cloned().collect(),
    step: |state, index, _, uniforms| {
        [index / 65_536.0, uniforms[0]].into_iter().chain(state[1..15].iter().copied()).collect()
    },
    results: |state| state.iter().step_by(2).copied().collect(),
};

/// Some of its results are infinite on some paths.
const RUIN: Model = Model {
    name: "ruin",
    build_results: |state| {
        let inverse = 1 / state[0].maximum(0);
        vec![inverse.clone(), -&inverse, inverse - 1 / (-&state[0]).maximum(0), state[0].clone()]
    },
    results: |state| {
        let inverse = 1.0 / state[0].max(0.0);
        vec![inverse, -inverse, inverse - 1.0 / (-state[0]).max(0.0), state[0]]
    },
    ..BROWNIAN
};

pub const SMALL: Simulation = Simulation {
    model: BROWNIAN,
    dtype: F32,
    steps: 10,
    seed: 0x0123_4567_89ab_cdef,
    first: 0,
    count: 700,
    traced: false,
};
/// More than any back end takes in one launch.
pub const MANY_STEPS: usize = 17_001;

pub fn add(cases: &mut Cases) {
    cases.group("paths", "values");
    for (number, model) in [JUMPS, BROWNIAN, MEMORY].into_iter().enumerate() {
        for (dtype, traced) in [(F32, false), (F32, true), (F64, false), (F64, true)] {
            let usual = Simulation { model, dtype, traced, ..SMALL };
            let tier =
                if (number, dtype) == (0, F32) { Tier::Core } else { Tier::quick_if(number == 1 && traced) };
            cases.add(tier, usual.call());
            cases.add(tier.max(Tier::Quick), usual.call().in_form(Form::Into(Misaligned)));
            let sizes = [(0, 3, 0), (1, 1, 5), (4, 257, (1 << 32) - 100), (7, 33, u64::MAX - 32), (3, 0, 0)];
            for (steps, count, first) in sizes {
                cases.add(tier.max(Tier::Quick), Simulation { steps, count, first, ..usual }.call());
            }
            cases.add(Tier::Full, Simulation { steps: MANY_STEPS, count: 5, ..usual }.call());
        }
    }
    cases.add(Tier::Full, Simulation { steps: 2, count: 300_001, ..SMALL }.call());

    cases.group("paths", "property");
    for dice in &mut (0..if cases.device.is_cpu() { 200 } else { 12 }).map(Noise).collect::<Vec<_>>() {
        let run = Simulation {
            model: dice.pick(&[BROWNIAN, JUMPS, MEMORY]),
            dtype: dice.pick(&[F32, F64]),
            steps: dice.below(12),
            seed: dice.word(),
            first: dice.word() >> (1 + dice.below(63)),
            count: dice.below(2000),
            traced: dice.one_in(2),
        };
        cases.add(Tier::Full, run.call());
    }

    cases.group("paths", "200-repeats");
    cases.script(Tier::Full, "of moments", repeated_moments).on_every_path = true;

    cases.group("paths", "moments");
    let sizes = [(9, 5000), (1, 1), (3, 1_200_001), (MANY_STEPS, 300), (2, 5000)];
    for (turn, (steps, count)) in sizes.into_iter().enumerate() {
        for dtype in [F32, F64]
            .into_iter()
            .filter(|&dtype| limits::within(&cases.device, dtype) == dtype)
            .collect::<Vec<_>>()
        {
            let run = Simulation {
                model: nth(&[JUMPS, JUMPS, BROWNIAN, BROWNIAN, RUIN], turn),
                dtype,
                steps,
                count,
                first: 11,
                ..SMALL
            };
            let tier = if (turn, dtype) == (0, F32) { Tier::Core } else { Tier::quick_if(turn % 3 == 1) };
            cases.script(tier, run.call(), move |trial| in_any_split(trial, run));
        }
    }
    cases.group("paths", "progress");
    cases.script(Tier::Full, "of many steps, and an interruption", progress);
}

/// Parts of a range have the bits of the whole, and moments that merge to those of its values.
fn in_any_split(trial: &Trial<'_>, run: Simulation) -> Verdict {
    let (paths, cut) = (run.paths(), run.count / 3);
    let parts = [
        Simulation { count: cut, ..run },
        Simulation { first: run.first + cut as u64, count: run.count - cut, ..run },
    ];
    let values = |run: Simulation| trial.results(&run.call(), &mut []).map(|mut results| results.remove(0));
    let moments =
        |run: Simulation| paths.simulate(run.seed, run.count as u64).first(run.first).moments(trial.device);
    let (whole, joined) = (values(run)?, [values(parts[0])?.bytes, values(parts[1])?.bytes].concat());
    let merged: Vec<Moments> =
        moments(parts[0])?.iter().zip(&moments(parts[1])?).map(|(a, b)| a.merge(b)).collect();
    let on_threads =
        |threads| ThreadPoolBuilder::new().num_threads(threads).build().expect("threads can be started");
    let (at_once, again) = (moments(run)?, on_threads(3).install(|| moments(run))?);
    trial.judge(|| {
        same_bits(
            &[HostArray { bytes: joined, shape: whole.shape.clone(), ..whole }],
            std::slice::from_ref(&whole),
        )?;
        if format!("{at_once:?}") != format!("{again:?}") {
            return Err(Failure::Mismatch(format!("got {at_once:?}, and then {again:?}")));
        }
        for (result, got) in at_once.iter().enumerate().chain(merged.iter().enumerate()) {
            let column = (0..run.count).map(|path| whole.float(path * merged.len() + result));
            moments::judge(got, column.collect(), run.dtype)?;
        }
        Ok(())
    })
}

/// Those of a simulation and of an expression, which both merge across blocks.
fn repeated_moments(trial: &Trial<'_>) -> Verdict {
    const COUNT: usize = 30_001;
    let (paths, draws) = (SMALL.paths(), Expr::random(rooflight::Random::normal(1), F32, &[COUNT]));
    let run = || -> Verdict<_> {
        Ok((paths.simulate(0, COUNT as u64).moments(trial.device)?, draws.moments(trial.device)?))
    };
    let first = run()?;
    trial.judge(|| {
        (0..REPEATS).try_for_each(|_| match run()? {
            again if again == first => Ok(()),
            again => Err(Failure::Mismatch(format!("got {first:?}, and then {again:?}"))),
        })
    })
}

fn progress(trial: &Trial<'_>) -> Verdict {
    let (paths, mut shares) = (Simulation { steps: MANY_STEPS, ..SMALL }.paths(), Vec::new());
    let note = |share| {
        shares.push(share);
        ControlFlow::Continue(())
    };
    paths.simulate(0, 40).progress(note).moments(trial.device)?;
    let endless = paths.simulate(0, u64::MAX).progress(|_| ControlFlow::Break(())).moments(trial.device);
    let at_the_end = SMALL.paths().simulate(0, 40).progress(|_| ControlFlow::Break(())).moments(trial.device);
    if !at_the_end.as_ref().is_err_and(|error| error.to_string().ends_with("after 40 of 40 paths")) {
        return Err(Failure::Mismatch(format!("an interruption at the end gave {at_the_end:?}")));
    }
    let rising = shares.len() > 1 && shares.is_sorted_by(|a, b| a < b) && shares.last() == Some(&1.0);
    match endless {
        Err(error) if error.kind() == ErrorKind::Interrupted && rising => Ok(()),
        other => {
            Err(Failure::Mismatch(format!("the shares were {shares:?}, and the interruption gave {other:?}")))
        }
    }
}
