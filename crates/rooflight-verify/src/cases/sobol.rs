//! Sobol points.

use std::ops::Range;

use rooflight::DType::{self, BF16, F16, F32, F64};
use rooflight::{Draw, Expr, Paths, Reduce};

use super::{Cases, Tier, Trial};
use crate::array::HostArray;
use crate::call::Form;
use crate::failure::{Failure, Verdict};
use crate::judge::{Judge, Tolerance, Want};
use crate::limits;
use crate::ops::sobol::{Dimension, Sobol};
use crate::ops::unary::ndtri;
use crate::placement::Arrangement::{Dense, Misaligned, Ragged, Transposed};

const PLAIN: Sobol = Sobol { scramble: None, offset: 0, fused: false };
const SCRAMBLED: Sobol = Sobol { scramble: Some((0x0123_4567_89ab_cdef, 0xfedc_ba98_7654_3210)), ..PLAIN };
const END: u64 = 1 << 32;

pub fn add(cases: &mut Cases) {
    cases.group("random", "sobol");
    for op in [SCRAMBLED, PLAIN] {
        let is_scrambled = op.scramble.is_some();
        for dtype in [F32, F64, BF16, F16] {
            let tier =
                if is_scrambled && dtype == F32 { Tier::Core } else { Tier::quick_if(dtype.size() > 2) };
            cases.add(tier, op.of(dtype, [300, 8]).in_form(Form::Allocating));
            // Large enough for whole blocks, with points before them and after.
            cases.add(
                tier.max(Tier::Quick),
                Sobol { offset: 77, ..op }.of(dtype, [8500, 8]).in_form(Form::Allocating),
            );
        }
        // Carries across every digit, and the end of the sequence.
        for (offset, count) in
            [(1, 1), ((1 << 31) - 100, 300), (END - 300, 300), (END - 16_384, 16_384), (END, 0)]
        {
            let call = Sobol { offset, ..op }.of(F32, [count, 8]).in_form(Form::Allocating);
            cases.add(Tier::quick_if(is_scrambled), call);
        }
    }
    for shape in [[5, 0], [70_001, 1], [50_000, 3], [2000, 50], [67, 1001], [9, 21_201]] {
        cases.add(
            Tier::Full,
            Sobol { offset: 1_000_003, ..SCRAMBLED }.of(F32, shape).in_form(Form::Allocating),
        );
    }
    // Whole tiles with a part of a vector after them, and vectors that start before the first point.
    for (dtype, offset, arrangement) in
        [(F32, 0, Dense), (BF16, 8, Dense), (F64, 3, Misaligned), (F32, 3, Misaligned)]
    {
        cases.add(
            Tier::Full,
            Sobol { offset, ..SCRAMBLED }.of(dtype, [70_001, 3]).in_form(Form::Into(arrangement)),
        );
    }
    for arrangement in [Misaligned, Ragged, Transposed] {
        cases.add(Tier::Full, SCRAMBLED.of(F32, [16_384, 5]).in_form(Form::Into(arrangement)));
    }
    cases.add(
        Tier::Quick,
        Sobol { fused: true, offset: 5, ..SCRAMBLED }.of(F32, [300, 8]).in_form(Form::Allocating),
    );
    cases.script(Tier::Full, "in an integral", integral);

    cases.group("paths", "sobol");
    for dtype in [F32, F64]
        .into_iter()
        .filter(|&dtype| limits::within(&cases.device, dtype) == dtype)
        .collect::<Vec<_>>()
    {
        // Uneven replicates; fewer paths than replicates; several launches of steps; and every digit of a path's number.
        let sizes = [(3, 301, 3), (1, 2, 5), (4500, 4, 2), (1, 270_000, 1)];
        for (turn, (steps, count, replicates)) in sizes.into_iter().enumerate() {
            let tier = if (turn, dtype) == (0, F32) { Tier::Core } else { Tier::quick_if(turn < 2) };
            let name = format!("{dtype}, {count} paths of {steps} steps in {replicates} replicates");
            cases.script(tier, name, move |trial| in_paths(trial, dtype, steps, count, replicates));
        }
    }
}

/// A product of factors whose means are 1. Random points would miss that by about 3e-3.
fn integral(trial: &Trial<'_>) -> Verdict {
    let points = Expr::sobol(SCRAMBLED.in_library(), F32, &[1 << 16, 6]);
    let mean = (points + 0.5).log().reduce(Reduce::sum().axis(-1)).exp().moments(trial.device)?.mean();
    trial.judge(|| {
        if (mean - 1.0).abs() < 1e-4 {
            Ok(())
        } else {
            Err(Failure::Mismatch(format!("got {mean}, expected 1")))
        }
    })
}

/// The results are a mixed normal and a uniform of the last step, and the uniform of the first.
fn in_paths(trial: &Trial<'_>, dtype: DType, steps: usize, count: usize, replicates: usize) -> Verdict {
    const SEED: u64 = 0x0123_4567_89ab_cdef;
    const FIRST: u64 = 1 << 40;
    let step = |state: &[Expr<'static>], draw: &mut Draw| {
        let uniform = draw.uniform();
        [
            draw.normals([[0.6, 0.8]]).remove(0),
            uniform.clone(),
            draw.step().equal(0).select(uniform, &state[2]),
        ]
    };
    let paths = Paths::new([0.0; 3], steps, step, |state| state.to_vec()).dtype(dtype);
    let run = || paths.simulate(SEED, count as u64).first(FIRST).sobol(replicates as u64);
    let (got, moments) =
        ([HostArray::of_tensor(&run().values(trial.device)?)?], run().moments(trial.device)?);
    trial.judge(|| {
        let (parts, tolerance, mut wants) = (replicates.min(count), Tolerance::of(dtype), Vec::new());
        let ranges: Vec<_> =
            (0..parts).map(|part| part * count / parts..(part + 1) * count / parts).collect();
        for range in &ranges {
            let (scramble, last) = (Some((SEED, FIRST + range.start as u64)), 3 * (steps - 1));
            let dimensions = [last, last + 1, last + 2, 2].map(|number| Dimension::new(number, scramble));
            for point in 0..range.len() as u64 {
                let [a, b, late, early] = dimensions.each_ref().map(|own| own.coordinate(point, dtype));
                wants.extend([
                    tolerance.against(0.6 * ndtri(a) + 0.8 * ndtri(b), 4.0),
                    Want::equal(late),
                    Want::equal(early),
                ]);
            }
        }
        let mut judge = Judge::new(&got);
        judge.expect_all(wants.into_iter());
        judge.complete_verdict()?;

        let mean = |paths: Range<usize>| {
            paths.clone().map(|path| got[0].float(3 * path)).sum::<f64>() / paths.len() as f64
        };
        let squares =
            ranges.iter().map(|own| own.len() as f64 * (mean(own.clone()) - mean(0..count)).powi(2));
        let (wanted, found) =
            ((squares.sum::<f64>() / ((parts - 1) * count) as f64).sqrt(), moments[0].std_error());
        let agrees = if parts == 1 { found.is_nan() } else { (found - wanted).abs() <= tolerance.relative };
        if agrees && (moments[0].mean() - mean(0..count)).abs() <= tolerance.relative {
            return Ok(());
        }
        Err(Failure::Mismatch(format!("got {:?}, expected a standard error of {wanted}", moments[0])))
    })
}
