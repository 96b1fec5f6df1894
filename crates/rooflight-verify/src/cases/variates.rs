//! Exponential, gamma, Poisson, stable and integer draws.

use rooflight::DType::{self, BF16, F16, F32, F64, I8, I32, I64, U8, U64};
use rooflight::Generator::Xorshift32;
use rooflight::{Draw, Expr, Paths, Reduce};

use super::{Cases, Tier, Trial};
use crate::array::HostArray;
use crate::call::Form;
use crate::failure::Verdict;
use crate::judge::{Judge, Want, same_bits};
use crate::ops::random::{Distribution, Random};
use crate::ops::variates::Family::{self, Exponential, Gamma, Integers, Poisson, Stable};
use crate::ops::variates::{Variates, integer};
use crate::placement::Arrangement::{Misaligned, Transposed};
use crate::{fit, limits};

const SEED: u64 = 0x0123_4567_89ab_cdef;

/// The first of each family is a usual one, and the rest take the extremes and both sides of each change of method.
fn families() -> impl Iterator<Item = (bool, Family)> {
    let stables = [
        (1.5, 0.5),
        (2.0, 0.0),
        (1.999, 1.0),
        (1.2, -1.0),
        (1.001, 0.8),
        (1.0, 0.0),
        (1.0, 1.0),
        (1.0, -0.3),
        (0.999, -1.0),
        (0.5, 1.0),
        (0.7, -0.4),
        (0.05, 0.0),
        (0.01, 1.0),
    ];
    let ranges = [
        (-3, 4),
        (5, 6),
        (0, 1 << 32),
        (0, 3 << 30),
        (-1, 3 << 32),
        (-1 << 63, 1 << 63),
        (-1 << 62, 1 << 63),
    ];
    let lists: [Vec<_>; 5] = [
        vec![Exponential],
        [2.5, 1e-4, 0.03, 0.5, 0.999, 1.0, 30.0, 700.0, 1e5, 1e10].map(Gamma).into(),
        [3.7, 0.0, 1e-3, 0.3, 12.0, 31.99, 32.0, 37.1, 1000.5, 8e6, 1e12].map(Poisson).into(),
        stables.map(|(alpha, beta)| Stable(alpha, beta)).into(),
        ranges.map(|(low, high)| Integers(low, high)).into(),
    ];
    lists.into_iter().flat_map(|list| list.into_iter().enumerate().map(|(turn, family)| (turn == 0, family)))
}

fn fill(family: Family) -> Variates {
    Variates { family, words: Random { stream: !SEED, ..Distribution::Bits.seeded(SEED) } }
}

pub fn add(cases: &mut Cases) {
    let reals = if limits::is_wgpu(&cases.device) { &[F32][..] } else { &[F32, F64] };
    let count = if limits::runs_on_host(&cases.device) { 1 << 16 } else { 1 << 19 };
    let is_fast_to_compile = !limits::is_software(&cases.device);
    for (is_usual, family) in families() {
        let op = fill(family);
        for &dtype in if let Integers(..) = family { &[I64] } else { reals } {
            cases.group("random", "distributions");
            let tier = match family {
                Gamma(_) | Poisson(_) if is_usual && dtype == F32 => Tier::Core,
                Gamma(_) | Poisson(_) => Tier::Quick,
                _ => Tier::quick_if(is_usual || is_fast_to_compile),
            };
            cases.add(tier, op.of(dtype, &[2001]).in_form(Form::Allocating));

            cases.group("random", "fit");
            let call = op.of(dtype, &[count]).in_form(Form::Allocating);
            cases.script(Tier::quick_if(is_usual), call.to_string(), move |trial| {
                let drawn = trial.results(&call, &mut [])?;
                trial.judge(|| fit::judge(family, dtype, drawn[0].floats()))
            });
        }
    }

    cases.group("random", "distributions");
    let dtypes = [
        (Exponential, BF16),
        (Gamma(0.3), F16),
        (Poisson(50.5), I64),
        (Poisson(128.0), U8),
        (Integers(-128, 128), I8),
        (Integers(1, 1 << 64), U64),
        (Stable(1.7, 0.0), BF16),
    ];
    for (turn, (family, dtype)) in dtypes.into_iter().enumerate() {
        let words = Random { offset: (1 << 62) - 1005, ..fill(family).words };
        let call = Variates { family, words }.of(dtype, &[3, 5, 67]);
        cases.add(
            Tier::quick_if(turn == 2 && is_fast_to_compile),
            call.in_form(Form::Into([Misaligned, Transposed][turn % 2])),
        );
    }
    let words = Random { generator: Xorshift32, offset: 3, ..Distribution::Bits.seeded(1) };
    cases.add(Tier::Full, Variates { family: Gamma(1.5), words }.of(F32, &[1001]));
    for shape in [&[][..], &[4, 0], &[300_001]] {
        cases.add(Tier::Full, fill(Poisson(40.0)).of(I32, shape));
    }
    cases.add(Tier::Full, fill(Gamma(1e38)).of(F32, &[2001]).in_form(Form::Allocating));
    cases.script(Tier::Full, "in a row program", in_rows);
    cases.script(Tier::Full, "of a rare event", rare_event);
    cases.script(Tier::Full, "with new numbers", new_numbers).counts_kernels = true;

    cases.group("paths", "distributions");
    for &dtype in reals {
        cases.script(Tier::quick_if(is_fast_to_compile), dtype, move |trial| in_paths(trial, dtype));
    }
}

/// Draws have the bits of their fills beside a statistic too, and sixteen of them are within the limit.
fn in_rows(trial: &Trial<'_>) -> Verdict {
    const SHAPE: [usize; 2] = [7, 300];
    let ops: Vec<_> =
        (0..16).map(|stream| rooflight::Random::poisson(1, 20.0 + stream as f64).stream(stream)).collect();
    let fills = ops.iter().map(|op| op.run(trial.device, F32, &SHAPE)).collect::<Result<Vec<_>, _>>()?;
    let below_peak = |all: Expr<'_>| {
        HostArray::of_tensor(&(all.reduce(Reduce::max().axis(-1).keepdims(true)) - all).run(trial.device)?)
    };
    let fused = below_peak(ops.iter().map(|&op| Expr::random(op, F32, &SHAPE)).sum())?;
    let stored = below_peak(fills.iter().sum())?;
    trial.judge(|| same_bits(&[fused], &[stored]))
}

/// The least f32 uniform is 6e-8, and this element has it. Yet an event that is rarer must keep its rate.
fn rare_event(trial: &Trial<'_>) -> Verdict {
    let words = Random { offset: 22_469_883, ..Distribution::OpenUniform.seeded(0) };
    assert_eq!(words.value(F32, words.offset.into()), 0.5f64.powi(24));
    [1e-9, 3e-8, 9e-8, 2e-7, 1.0, 31.0]
        .into_iter()
        .try_for_each(|rate| trial.check(&Variates { family: Poisson(rate), words }.of(F32, &[1])).map(drop))
}

fn new_numbers(trial: &Trial<'_>) -> Verdict {
    let run = |families: [Family; 4]| {
        families.into_iter().try_for_each(|family| {
            let dtype = if let Integers(..) = family { I64 } else { F32 };
            fill(family).in_library().run(trial.device, dtype, &[2001]).map(drop)
        })
    };
    run([Gamma(2.0), Poisson(1.0), Stable(1.5, 0.0), Integers(0, 10)])?;
    trial.compiles_nothing(|| run([Gamma(0.1), Poisson(1e3), Stable(0.5, 1.0), Integers(-7, 1000)]))
}

/// Each draw takes the next uniforms, and a parameter may come from the state.
fn in_paths(trial: &Trial<'_>, dtype: DType) -> Verdict {
    const STEPS: usize = 5;
    const COUNT: usize = 300;
    const UNIFORMS: usize = 12;
    // The parameters are -2, which is invalid, and then both sides of each change of method.
    let parameter = |step: usize| [-2.0, 0.0, 2.0, 22.0, 78.0][step];
    let step = |_: &[Expr<'static>], draw: &mut Draw| {
        let parameter = 3 * draw.step().powi(3) - 9 * draw.step().powi(2) + 8 * draw.step() - 2;
        let integers = |draw: &mut Draw| draw.integers(-5, 1000).cast(dtype);
        [
            draw.exponential(),
            draw.gamma(&parameter / 4),
            draw.poisson(parameter),
            draw.stable(1.3, -0.5),
            integers(draw),
        ]
    };
    let paths = Paths::new([0.0; 5], STEPS, step, |state| state.to_vec()).dtype(dtype);
    let got = [HostArray::of_tensor(&paths.simulate(SEED, COUNT as u64).trajectories(trial.device)?)?];
    trial.judge(|| {
        let want = |index: usize| {
            let (path, time, result) = (index / 5 / (STEPS + 1), index / 5 % (STEPS + 1), index % 5);
            let Some(step) = time.checked_sub(1) else { return Want::equal(0.0) };
            let words = Random { stream: path as u64, ..Distribution::OpenUniform.seeded(SEED) };
            let first = (1 << 63) + (step * UNIFORMS + [0, 1, 3, 5, 7][result]) as u128;
            let uniform = |number: u128| words.value(dtype, first + number);
            let family = match (result, parameter(step)) {
                (0, _) => Exponential,
                (1, ..=0.0) | (2, ..0.0) => return Want::equal(f64::NAN),
                (1, value) => Gamma(value / 4.0),
                (2, value) => Poisson(value),
                (3, _) => Stable(1.3, -0.5),
                _ => {
                    let digits = (0..).map(|number| (uniform(number) * f64::from(1 << 23)) as u128);
                    return Want::equal(integer(-5, 1000, 23, digits) as f64);
                }
            };
            family.want(dtype, [uniform(0), uniform(1)])
        };
        let mut judge = Judge::new(&got);
        judge.expect_all((0..got[0].len()).map(want));
        judge.complete_verdict()
    })
}
