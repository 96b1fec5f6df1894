//! Reductions.

use super::folds::FoldShader;
use super::job::Job;
use super::lines::SlicedLines;
use super::program;
use super::tuning::Workload;
use super::variant::Printout;
use crate::Result;
use crate::plan::{OUT, Program, ReducePlan};

pub fn run(job: &mut Job<'_>, plan: &ReducePlan) -> Result<()> {
    let fold = FoldShader::of_reduction(plan.reduction, plan.element(), plan.out.dtype);
    let divisor = plan.divisor / if fold.divides_by_share() { plan.reduced.count() as f64 } else { 1.0 };
    let axes = plan.kept.iter().chain(plan.reduced.axes_in_order());
    let space = program::space(job, Some(plan.out), plan.program, axes)?;
    let fused = plan.program.plain().is_none().then_some(plan.program);
    let workload = fused.map_or(Workload::Fold, |fused| Workload::Fused {
        bulk: fused.bulk(),
        widest: program::widest(fused),
    });
    let folder = LineFolder { divisor: divisor as f32, fused, ..LineFolder::of(fold) };
    job.pieces(space, plan.kept.len())?.into_iter().try_for_each(|piece| {
        folder.fold_lines(job, &SlicedLines::new(piece, plan.kept.len(), plan.walk(), workload))
    })
}

#[derive(Clone, Copy)]
pub struct LineFolder<'a> {
    pub fold: FoldShader,
    pub divisor: f32,
    /// Computes the elements. With none they are those of x.
    pub fused: Option<&'a Program>,
    /// Those that the fold reads, where there is no program.
    pub scalars: &'a [u64],
}

impl LineFolder<'_> {
    pub fn of(fold: FoldShader) -> Self {
        Self { fold, divisor: 1.0, fused: None, scalars: &[] }
    }

    /// Folds each line into one element of the output.
    pub fn fold_lines(self, job: &mut Job<'_>, lines: &SlicedLines) -> Result<()> {
        if lines.cut.slices == 1 {
            return self.fold_slices(job, lines);
        }
        let slices = lines.with_states(OUT, job.scratch(lines.count() * lines.cut.slices)?);
        self.fold_slices(job, &slices)?;
        let (space, outer) = slices.of_states(OUT, (lines, OUT));
        Self { fused: None, ..self }
            .fold_lines(job, &SlicedLines::new(space, outer, lines.walk, Workload::Fold))
    }

    /// Folds each slice into one element of the output.
    pub fn fold_slices(self, job: &mut Job<'_>, lines: &SlicedLines) -> Result<()> {
        let mut launch = lines.launch("reduce");
        launch.key.fold = Some(self.fold);
        lines.declare_per_line(&mut launch, "out");
        if let Some(program) = self.fused {
            launch.key.shaders.push("fused");
            launch.constant("X_TYPE", program.dtype().compute());
            lines.declare_program(&mut launch, program, Printout::Vectors);
        } else {
            lines.declare_input(&mut launch, "x");
            launch.scalars.extend_from_slice(self.scalars);
        }
        lines.declare_seats(&mut launch);
        launch.setting("divisor", self.divisor).setting("rounds", lines.cut.rounds as u32);
        lines.push(job, launch)
    }
}
