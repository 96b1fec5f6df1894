//! Simulations.

use std::fmt::Write;
use std::ops::Range;

use super::Cuda;
use super::kernel::{Grid, kernel};
use super::moments::{MomentSink, Totals};
use super::params::fields;
use super::prelude::{Constant, declare_enum, define};
use super::program::{print, scalars};
use super::tuning::{THREADS, vector_of};
use crate::plan::{CURVE_HEADER, FIRST_UNIFORM, Nodes, POINT_BASE, POINT_DIGITS, PathsPlan, Results, Yield};
use crate::{DType, Moments, Result};

kernel!(
    "paths",
    struct PathsKey {
        model: ModelKey,
        real: DType,
        normals: usize,
        uniforms: usize,
        mix: MixKey,
        steps_at_once: usize,
        words: usize,
        carries: bool,
        has_starts: bool,
        sobol: bool,
    },
    FIRST_UNIFORM = FIRST_UNIFORM,
    CURVE_HEADER = CURVE_HEADER,
    POINT_DIGITS = POINT_DIGITS,
    POINT_BASE = POINT_BASE,
    ASSERT_MOMENTS = Totals::assertions().as_str()
);

/// A model's program, the results of its init, its step and its result, and what it yields.
#[derive(Clone, PartialEq, Eq, Hash)]
struct ModelKey(Nodes, [Results; 3], &'static str);

impl Constant for ModelKey {
    fn declare(&self, _: &str, prelude: &mut String) {
        let Self(nodes, parts, yields) = self;
        for (name, results) in ["init", "step", "result"].into_iter().zip(parts) {
            print(name, nodes, results, prelude);
        }
        for (name, value) in [("state", parts[0].len()), ("results", parts[2].len()), ("vector", 1)] {
            value.declare(name, prelude);
        }
        false.declare("wide", prelude);
        declare_enum("Yield", &Yield::NAMES, prelude);
        define("yield", format_args!("Yield::{yields}"), prelude);
    }
}

/// A model's mixed normals, with the pitch of their weights and how many of those one load takes.
#[derive(Clone, PartialEq, Eq, Hash)]
struct MixKey(Vec<Range<usize>>, usize, usize);

impl Constant for MixKey {
    fn declare(&self, name: &str, prelude: &mut String) {
        let (&Self(ref spans, pitch, vector), mut code) = (self, String::new());
        // Each sum is a variable of its own. In an array, they would take the compiler minutes.
        (0..spans.len()).for_each(|row| _ = write!(code, "Real sum{row} = 0; "));
        // From the last normal back, a triangular matrix frees a register for each one that it takes.
        for normal in (0..spans.last().map_or(0, |span| span.end)).rev() {
            let _ = write!(code, "const Real z{normal} = inputs[FIRST_NORMAL + {normal}]; ");
            for first in (0..spans.len()).step_by(vector) {
                let rows = (first..spans.len().min(first + vector)).zip("xyzw".chars());
                let terms: String = (rows.filter(|&(row, _)| spans[row].contains(&normal)))
                    .map(|(row, lane)| format!("sum{row} = fma(w.{lane}, z{normal}, sum{row}); "))
                    .collect();
                if !terms.is_empty() {
                    let _ = write!(code, "{{ const auto w = WEIGHTS({}); {terms}}} ", normal * pitch + first);
                }
            }
        }
        (0..spans.len()).for_each(|row| _ = write!(code, "inputs[FIRST_MIXED + {row}] = sum{row}; "));
        define(name, format_args!("{code}"), prelude);
        spans.len().declare("mixed", prelude);
        pitch.declare("mixed_pitch", prelude);
    }
}

pub unsafe fn run(cuda: &Cuda, plan: &PathsPlan) -> Result<Vec<Moments>> {
    let (model, (out, times)) = (plan.model, plan.yields.out());
    let results = [&model.init, &model.step, &model.results].map(Results::clone);
    let key = PathsKey {
        model: ModelKey(model.program.nodes.clone(), results, plan.yields.name()),
        real: model.dtype,
        normals: model.normals,
        uniforms: model.uniforms,
        mix: MixKey(model.mixed.clone(), model.mixed_pitch(), vector_of([model.dtype])),
        steps_at_once: plan.steps_at_once(),
        words: model.program.scalars.len(),
        carries: plan.carried.is_some(),
        has_starts: model.has_starts,
        sobol: plan.points.is_some(),
    };
    let params = fields! {
        model: fields! { ..scalars(&model.program), tables: model.tables() },
        seed: plan.seed,
        first: plan.first,
        count: plan.count,
        start: plan.steps.start,
        end: plan.steps.end,
        times,
        points: plan.points,
        carried: plan.carried,
        out,
    };

    let (blocks, sums) = (plan.count.div_ceil(THREADS), plan.yields == Yield::Moments);
    let grid = Grid::of(if sums { cuda.chip.summing_blocks(blocks) } else { blocks });
    // SAFETY: these are the kernel's grid and parameters.
    let launch = |sink| unsafe { cuda.launch(&key, grid, false, fields! { ..params, sink }) };
    if sums {
        cuda.with_sink(model.results.len(), grid, launch)
    } else {
        launch(MomentSink::default()).map(|()| Vec::new())
    }
}
