//! Reductions of segments.

use super::folds::FoldShader;
use super::job::Job;
use super::lines::SlicedLines;
use super::reduce::LineFolder;
use super::space::{Space, widened};
use super::tuning::Workload;
use super::worklists::{PackedLines, Worklists};
use crate::Result;
use crate::plan::{OUT, SegmentsPlan, X};

pub fn run(job: &mut Job<'_>, plan: &SegmentsPlan) -> Result<()> {
    let folder = LineFolder::of(FoldShader::of_reduction(plan.reduction, plan.x.dtype, plan.out.dtype));
    let mut space = Space::new([Some(plan.out), Some(plan.x)], plan.lines.axes_in_order().map(widened));
    space.axes[plan.lines.outer.len()].strides[OUT] = 0;
    for packed in PackedLines::pieces(job, &space, plan.lines.walk(), plan.segments, (OUT, plan.out_stride))?
    {
        let Worklists { whole, long } = packed.sort(job, Workload::Fold, X + 1)?;
        whole.iter().try_for_each(|lines| folder.fold_slices(job, lines))?;
        if let Some((lines, of_states)) = long {
            let slices = lines.with_states(OUT, job.scratch(lines.count() * lines.cut.slices)?);
            folder.fold_slices(job, &slices)?;
            let (space, outer) = slices.of_states(OUT, (&lines, OUT));
            folder.fold_slices(
                job,
                &SlicedLines::of_listed_states(space, outer, lines.walk, Workload::Fold, of_states),
            )?;
        }
    }
    Ok(())
}
