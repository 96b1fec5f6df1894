//! Simulations.

use super::Cuda;
use super::kernel::{Grid, kernel};
use super::moments::{MomentSink, Totals};
use super::params::fields;
use super::prelude::{Constant, declare_enum, define};
use super::program::{print, scalars};
use super::tuning::THREADS;
use crate::plan::{FIRST_UNIFORM, Nodes, PathsPlan, Results, Yield};
use crate::{DType, Moments, Result};

kernel!(
    "paths",
    struct PathsKey {
        model: ModelKey,
        real: DType,
        normals: usize,
        uniforms: usize,
        words: usize,
        carries: bool,
    },
    FIRST_UNIFORM = FIRST_UNIFORM,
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

pub unsafe fn run(cuda: &Cuda, plan: &PathsPlan) -> Result<Vec<Moments>> {
    let (model, (out, times)) = (plan.model, plan.yields.out());
    let results = [&model.init, &model.step, &model.results].map(Results::clone);
    let key = PathsKey {
        model: ModelKey(model.program.nodes.clone(), results, plan.yields.name()),
        real: model.dtype,
        normals: model.normals,
        uniforms: model.uniforms,
        words: model.program.scalars.len(),
        carries: plan.carried.is_some(),
    };
    let params = fields! {
        model: scalars(&model.program),
        seed: plan.seed,
        first: plan.first,
        count: plan.count,
        start: plan.steps.start,
        end: plan.steps.end,
        times,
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
