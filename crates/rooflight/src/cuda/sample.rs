//! Sampling.

use std::fmt::Write;

use super::Cuda;
use super::access::{Access, strides};
use super::kernel::{Grid, kernel};
use super::params::{Fields, fields};
use super::prelude::Constant;
use super::space::{Divisor, rank, space};
use super::tuning::{SampleCut, vector_of};
use crate::plan::{FULL_WEIGHT, LEAST_TEMPERATURE, Lines, SamplePlan, X};
use crate::{DType, Result};

kernel!(
    "sample",
    struct SampleKey {
        settings: Settings,
        r#in: DType,
        out: DType,
        x_access: Access,
        wide: bool,
        rank: usize,
        vector: usize,
        block: usize,
        replicas: usize,
        clustered: bool,
    },
    STREAM = SamplePlan::STREAM,
    FULL_WEIGHT = FULL_WEIGHT,
    LEAST_TEMPERATURE = LEAST_TEMPERATURE
);

/// The dtype of each setting that is in memory.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Settings([Option<DType>; 6]);

impl Constant for Settings {
    fn declare(&self, _: &str, prelude: &mut String) {
        let types = self.0.map(|dtype| dtype.map_or("void".to_owned(), |dtype| dtype.to_string()));
        let fields = SamplePlan::SETTINGS.iter().zip(types).zip(SamplePlan::FIRST_SETTING..);
        prelude.push_str("#define SETTINGS");
        for ((name, stored), operand) in fields {
            let _ = write!(prelude, " Setting<{stored}, {operand}> {name};");
        }
        prelude.push('\n');
    }
}

pub unsafe fn run(cuda: &Cuda, plan: &SamplePlan) -> Result<()> {
    let (Lines { outer, line }, vector) = (&plan.lines, vector_of([plan.x.dtype]));
    let cut = SampleCut::new(cuda.chip, outer.count(), line.extent, vector);
    let key = SampleKey {
        settings: Settings(plan.settings.map(|setting| setting.origin().map(|origin| origin.dtype))),
        r#in: plan.x.dtype,
        out: plan.out.dtype,
        x_access: Access::of(plan.x, vector, line.strides[X], strides(outer, X)),
        wide: cuda.chip.is_wide(outer.count()),
        rank: rank(outer),
        vector,
        block: cut.threads,
        replicas: cut.replicas,
        clustered: cut.slices > 1,
    };
    let settings = plan.settings.map(|setting| {
        fields! { word: setting.origin().map_or(setting.given(), |origin| origin.address.addr() as u64) }
    });
    let params = fields! {
        out: plan.out,
        x: plan.x,
        ..Fields(SamplePlan::SETTINGS.into_iter().zip(&settings)),
        rows: space(outer, SamplePlan::STREAM + 1),
        length: line.extent,
        step: line.strides[X],
        slices: Divisor(cut.slices),
        slice_length: cut.slice_length,
    };
    let grid = Grid {
        blocks: outer.count() * cut.slices,
        threads: [cut.threads, 1],
        cluster: key.clustered.then_some(cut.slices),
    };
    // SAFETY: these are the kernel's grid and parameters.
    unsafe { cuda.launch(&key, grid, key.wide, params) }
}
