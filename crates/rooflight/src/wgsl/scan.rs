//! Scans.

use super::folds::FoldShader;
use super::job::Job;
use super::lines::SlicedLines;
use super::map;
use super::operand::Edges;
use super::reduce::LineFolder;
use super::space::{Space, widened};
use super::tuning::{PATIENCE, ScanMethod, Workload};
use crate::Result;
use crate::plan::{OUT, OldScanPlan, Walk, X};

const STATES: usize = 2;
const POSTS: usize = 3;

/// What one dispatch of a scan does.
#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// The line is one slice.
    Whole,
    /// The slices meet in one pass.
    Chained,
    /// Starts each slice from the state of all those before it.
    Apply,
    /// The first pass of scan-then-fan, which the benchmark sets beside the others. It leaves each slice's state.
    Measure,
    /// Its last pass.
    Fan,
}

#[derive(Clone, Copy)]
struct LineScan {
    fold: FoldShader,
    exclusive: bool,
    reverse: bool,
}

pub fn run(job: &mut Job<'_>, plan: &OldScanPlan) -> Result<()> {
    let fold = FoldShader::of(plan.fold, plan.x.dtype, plan.out.dtype);
    let scan = LineScan { fold, exclusive: plan.exclusive, reverse: plan.reverse };
    let space = Space::new([Some(plan.out), Some(plan.x)], plan.lines.axes().iter().map(widened));
    let outer = plan.lines.outer.len();
    job.pieces(space, outer)?.into_iter().try_for_each(|piece| {
        scan.lines(job, &SlicedLines::new(piece, outer, plan.lines.walk(), Workload::Scan))
    })
}

impl LineScan {
    fn lines(self, job: &mut Job<'_>, lines: &SlicedLines) -> Result<()> {
        if lines.cut.slices == 1 {
            return self.pass(job, lines, Phase::Whole);
        }
        // A slice that is totalled again must give the same bits, and must not have been overwritten.
        let exact = matches!(self.fold, FoldShader::Integer { .. } | FoldShader::Extreme { .. });
        let [out, x, ..] = *lines.space.starts;
        let can_chain = exact && out.at != x.at && lines.walk == Walk::Rows;
        let count = lines.count() * lines.cut.slices;
        match job.abilities.scan_method {
            ScanMethod::Best | ScanMethod::Stalling if can_chain => {
                let posts = job.scratch(1 + count)?;
                map::clear(job, posts, 1 + count)?;
                self.pass(job, &lines.with_states(POSTS, posts.offset(1)), Phase::Chained)
            }
            ScanMethod::ScanThenFan if can_chain && out.item == x.item && out.size() == 4 => {
                let mut lines = lines.with_states(STATES, job.scratch(count)?);
                self.pass(job, &lines, Phase::Measure)?;
                self.states(job, &lines)?;
                lines.space.starts[X] = out;
                lines.space.axes.iter_mut().for_each(|axis| axis.strides[X] = axis.strides[OUT]);
                self.pass(job, &lines, Phase::Fan)
            }
            _ => {
                let states = job.scratch(count)?;
                LineFolder::of(self.fold).fold_slices(job, &lines.with_states(OUT, states))?;
                let lines = lines.with_states(STATES, states);
                self.states(job, &lines)?;
                self.pass(job, &lines, Phase::Apply)
            }
        }
    }

    /// Turns each slice's state into that of all the slices before it.
    fn states(self, job: &mut Job<'_>, lines: &SlicedLines) -> Result<()> {
        let (space, outer) = lines.of_states(STATES, (lines, STATES));
        Self { exclusive: true, ..self }
            .lines(job, &SlicedLines::new(space, outer, lines.walk, Workload::Scan))
    }

    fn pass(self, job: &mut Job<'_>, lines: &SlicedLines, phase: Phase) -> Result<()> {
        let mut launch = lines.launch("scan");
        launch.key.fold = Some(self.fold);
        launch.constant("CHAINED", phase == Phase::Chained).constant("APPLY", phase == Phase::Apply);
        launch.constant("MEASURE", phase == Phase::Measure).constant("FAN", phase == Phase::Fan);
        lines.declare_output(&mut launch, "out");
        lines.declare_input(&mut launch, "x");
        lines.declare_per_line(&mut launch, "states");
        // Slices post their totals by atomics.
        launch.output("posts", 1, lines.vector_axis()).dense_edges = Edges::InWords;
        launch.constant("EXCLUSIVE", self.exclusive).constant("REVERSE", self.reverse);
        launch
            .constant("STALLS", phase == Phase::Chained && job.abilities.scan_method == ScanMethod::Stalling);
        launch.setting("patience", PATIENCE);
        lines.push(job, launch)
    }
}
