//! Sampling.

use std::fmt::Write;

use super::Cuda;
use super::access::{Access, strides};
use super::kernel::{Grid, kernel};
use super::params::{Fields, fields};
use super::prelude::Constant;
use super::scratch::Zone;
use super::space::{Divisor, rank, space};
use super::tuning::{MAX_THREADS, SampleCut};
use crate::plan::{FIRST_HEAT_BLOCK, FULL_WEIGHT, HEAT, LEAST_TEMPERATURE, Lines, SamplePlan, Setting, X};
use crate::{DType, Result};

/// What a slice brings to a meeting, at most. The kernel asserts it.
const POST_BYTES: usize = 48;

kernel!(
    "sample",
    struct SampleKey {
        settings: Settings,
        r#in: DType,
        out: DType,
        x_access: Access,
        wide: bool,
        rank: usize,
        block: usize,
        resident: usize,
    },
    ASCENDING = false,
    VECTOR = HEAT,
    HEAT = HEAT,
    FIRST_HEAT_BLOCK = FIRST_HEAT_BLOCK,
    PEAKS_PER_THREAD = SampleCut::PEAKS_PER_THREAD,
    POST_BYTES = POST_BYTES,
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

/// Whether a row may have a cut, but no top-k to narrow the passes after the first.
fn revisits_widely(plan: &SamplePlan) -> bool {
    let [_, top_p, min_p, top_k, ..] = plan.settings;
    let selects = (1..plan.lines.line.extent as u64).contains(&top_k.given());
    !selects && [top_p, min_p] != [Setting::Given(1f32.to_bits().into()), Setting::Given(0)]
}

pub unsafe fn run(cuda: &Cuda, plan: &SamplePlan) -> Result<()> {
    let Lines { outer, line } = &plan.lines;
    let (rows, heats) = (outer.count(), line.extent.div_ceil(HEAT));
    let cut = SampleCut::new(cuda.chip, rows, heats, revisits_widely(plan));
    let key = SampleKey {
        settings: Settings(plan.settings.map(|setting| setting.origin().map(|origin| origin.dtype))),
        r#in: plan.x.dtype,
        out: plan.out.dtype,
        x_access: Access::of(plan.x, HEAT, line.strides[X], strides(outer, X)),
        wide: cuda.chip.is_wide(rows),
        rank: rank(outer),
        block: cut.threads,
        // A heat of f64 takes twice the registers.
        resident: MAX_THREADS / cut.threads / if plan.x.dtype == DType::F64 { 2 } else { 1 },
    };
    let settings = plan.settings.map(|setting| {
        fields! { word: setting.origin().map_or(setting.given(), |origin| origin.address.addr() as u64) }
    });
    let (sliced_rows, groups) = (if cut.slices > 1 { rows } else { 0 }, heats.div_ceil(cut.group));
    let post_bytes = 2 * sliced_rows * cut.slices * POST_BYTES;
    let needs = [
        (Zone::Counters, sliced_rows * size_of::<u32>()),
        (Zone::States, post_bytes + sliced_rows * groups * size_of::<u32>()),
    ];
    cuda.with_scratch(needs, |[counters, posts]| {
        let params = fields! {
            out: plan.out,
            x: plan.x,
            ..Fields(SamplePlan::SETTINGS.into_iter().zip(&settings)),
            rows: space(outer, SamplePlan::STREAM + 1),
            length: line.extent,
            step: line.strides[X],
            slices: Divisor(cut.slices),
            slice_length: cut.slice_length,
            group_bits: cut.group.ilog2() as usize,
            counters: if cut.clustered { 0 } else { counters },
            posts,
            peaks: posts + post_bytes as u64,
        };
        let cluster = cut.clustered.then_some(cut.slices);
        let grid = Grid { threads: [cut.threads, 1], cluster, ..Grid::of(rows * cut.slices) };
        // SAFETY: these are the kernel's grid and parameters, and that is the scratch that it needs.
        unsafe { cuda.launch(&key, grid, key.wide, params) }
    })
}
