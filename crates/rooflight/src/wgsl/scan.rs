//! Scans.

use super::folds::FoldShader;
use super::job::Job;
use super::launch::Launch;
use super::lines::{SlicedLines, Worklist};
use super::map;
use super::operand::Edges;
use super::space::{Item, Space, widened};
use super::tuning::{PATIENCE, ScanMethod, Workload, marches};
use super::worklists::{PackedLines, Worklists};
use crate::Result;
use crate::plan::{Axis, Factor, OUT, Running, ScanPlan, Walk, X};

const STATES: usize = 2;
const POSTS: usize = 3;
/// After the factors.
const INITIAL: usize = 5;

/// What one dispatch of a scan does.
#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// The line is one slice, of one tile or of several through which its team marches.
    Whole,
    /// The slices meet in one pass.
    Chained,
    /// Leaves each slice's state. If it has an output, it also scans each slice by itself.
    Measure,
    /// Starts each slice from the state of all those before it.
    Apply,
    /// The last pass of scan-then-fan, which the benchmark sets beside the others.
    Fan,
}

#[derive(Clone, Copy)]
struct LineScan {
    fold: FoldShader,
    exclusive: bool,
    reverse: bool,
    /// That of a recurrence which has no array of them.
    factor: f32,
    walk: Walk,
    /// In the whole call, so that a piece is cut as the whole would be.
    lines: usize,
}

pub fn run(job: &mut Job<'_>, plan: &ScanPlan) -> Result<()> {
    let (factor, a, initial) = match plan.running {
        Running::Linear { a: Factor::Array(a), initial } => (0.0, Some(a), initial),
        Running::Linear { a: Factor::Number(factor), initial } => (factor as f32, None, initial),
        _ => (0.0, None, None),
    };
    let scan = LineScan {
        fold: FoldShader::of_scan(plan.running, plan.x.dtype, plan.out.dtype),
        exclusive: plan.exclusive,
        reverse: plan.reverse,
        factor,
        walk: plan.lines.walk(),
        lines: plan.lines.outer.count(),
    };
    let axes = plan.lines.axes_in_order().map(|&Axis { extent, strides }| {
        let [a, initial] = [(a.is_some(), ScanPlan::A), (initial.is_some(), ScanPlan::INITIAL)]
            .map(|(exists, operand)| if exists { strides[operand] } else { 0 });
        widened(&Axis { extent, strides: [strides[OUT], strides[X], 0, 0, a, initial] })
    });
    let origins = [Some(plan.out), Some(plan.x), None, None, a, initial.map(|initial| initial.origin)];
    let (mut space, outer) = (Space::new(origins, axes), plan.lines.outer.len());
    space.axes[outer].strides[INITIAL] = 0;
    let Some(segments) = plan.segments else {
        return job.pieces(space, outer)?.into_iter().try_for_each(|piece| scan.lines(job, piece));
    };
    let per_segment = (INITIAL, initial.map_or(0, |initial| initial.stride));
    let pieces = PackedLines::pieces(job, &space, scan.walk, segments, per_segment)?;
    pieces.iter().try_for_each(|packed| scan.segments(job, packed))
}

fn scans_states(space: &Space) -> bool {
    space.starts[X].item == Some(Item::State)
}

impl LineScan {
    fn workload(self, of_states: bool) -> Workload {
        match self.fold {
            // Down columns a batch of states is long enough as it is.
            FoldShader::Linear | FoldShader::RunningExponentials => {
                Workload::OrderedScan { costly: !of_states || self.walk == Walk::Rows }
            }
            fold if fold.is_exact() => Workload::Scan,
            _ => Workload::OrderedScan { costly: false },
        }
    }

    /// The look-back meets slices in any order, and may total one again, which must not have been overwritten.
    fn can_chain(self, space: &Space) -> bool {
        self.fold.is_exact() && space.starts[OUT].at != space.starts[X].at && self.walk == Walk::Rows
    }

    /// Along the last axis of `space`.
    fn lines(self, job: &mut Job<'_>, space: Space) -> Result<()> {
        let (outer, can_chain, method) =
            (space.rank() - 1, self.can_chain(&space), job.abilities.scan_method);
        let cut = SlicedLines::cut_of(&space, outer, self.walk, self.workload(scans_states(&space)));
        let is_best = matches!(method, ScanMethod::Best | ScanMethod::Stalling);
        if cut.slices == 1 || (is_best && !can_chain && cut.suits_a_march(self.walk, self.lines)) {
            let whole = SlicedLines::with_cut(space, outer, self.walk, cut.marching());
            return self.pass(job, &whole, Phase::Whole);
        }
        let lines = SlicedLines::with_cut(space, outer, self.walk, cut);
        let [out, x, ..] = *lines.space.starts;
        let count = lines.count() * cut.slices;
        if can_chain && is_best {
            let posts = job.scratch(1 + count)?;
            map::clear(job, posts, 1 + count)?;
            self.pass(job, &lines.with_states(POSTS, posts.offset(1)), Phase::Chained)
        } else if can_chain && method == ScanMethod::ScanThenFan && out.item == x.item && out.size() == 4 {
            let mut lines = lines.with_states(STATES, job.scratch(count)?);
            self.pass(job, &lines, Phase::Measure)?;
            self.states(job, &lines, None)?;
            lines.space.starts[X] = out;
            lines.space.axes.iter_mut().for_each(|axis| axis.strides[X] = axis.strides[OUT]);
            self.pass(job, &lines, Phase::Fan)
        } else {
            self.measure_and_apply(job, &lines, None)
        }
    }

    fn segments(self, job: &mut Job<'_>, packed: &PackedLines) -> Result<()> {
        let Worklists { whole, long } = packed.sort(job, self.workload(false), INITIAL + 1)?;
        whole.iter().rev().try_for_each(|lines| self.pass(job, lines, Phase::Whole))?;
        long.map_or(Ok(()), |(slices, of_states)| self.measure_and_apply(job, &slices, Some(of_states)))
    }

    fn measure_and_apply(
        self,
        job: &mut Job<'_>,
        lines: &SlicedLines,
        of_states: Option<Worklist>,
    ) -> Result<()> {
        let lines = lines.with_states(STATES, job.scratch(lines.count() * lines.cut.slices)?);
        let mut measured = lines.clone();
        [OUT, INITIAL].into_iter().for_each(|slot| measured.space.remove(slot));
        Self { exclusive: false, ..self }.pass(job, &measured, Phase::Measure)?;
        self.states(job, &lines, of_states)?;
        self.pass(job, &lines, Phase::Apply)
    }

    /// Turns each slice's state into that of the line up to the slice's end.
    fn states(self, job: &mut Job<'_>, lines: &SlicedLines, worklist: Option<Worklist>) -> Result<()> {
        let (space, outer) = lines.of_states(STATES, (lines, STATES));
        let scan = Self { exclusive: false, ..self };
        let Some(worklist) = worklist else { return scan.lines(job, space) };
        let states = SlicedLines::of_listed_states(space, outer, self.walk, self.workload(true), worklist);
        scan.pass(job, &states, Phase::Whole)
    }

    fn pass(self, job: &mut Job<'_>, lines: &SlicedLines, phase: Phase) -> Result<()> {
        let (of_states, marches) = (scans_states(&lines.space), lines.cut.rounds > 1);
        let add_up = matches!(self.fold, FoldShader::RunningSum | FoldShader::RunningExponentials);
        let has_tree = marches && !self.fold.is_exact();
        let levels = if has_tree { marches::levels(self.walk, of_states, add_up) } else { 0 };
        let stalls = phase == Phase::Chained && job.abilities.scan_method == ScanMethod::Stalling;
        let settles = self.fold == FoldShader::RunningSum && (marches || phase == Phase::Apply);

        let mut launch = lines.launch("scan");
        launch.key.fold = Some(self.fold);
        launch.constant("COMMUTES", self.fold.commutes()).constant("SETTLES", settles);
        launch.constant("EXCLUSIVE", self.exclusive).constant("REVERSE", self.reverse);
        launch.constant("MARCHES", marches).constant("MARCH_LEVELS", levels);
        launch.constant("CHAINED", phase == Phase::Chained).constant("STALLS", stalls);
        launch.constant("MEASURE", phase == Phase::Measure).constant("FAN", phase == Phase::Fan);
        launch.constant("APPLY", matches!(phase, Phase::Apply | Phase::Fan));
        launch.constant("COMBINES_SLOWLY", self.fold == FoldShader::Linear);
        launch.setting("patience", PATIENCE).setting("factor", self.factor);
        // Marches are too few to hide each other's waits. But a segment's may be short, and a costly fold needs the registers.
        launch.constant("AHEAD", marches && !lines.is_listed() && !self.workload(false).is_costly());
        launch.backwards = phase == Phase::Apply;
        launch.key.shaders.push(match self.fold {
            fold if of_states || fold == FoldShader::RunningSum => "batches/nested",
            FoldShader::Linear => "batches/recurrence",
            _ => "batches/folded",
        });
        self.declare_operands(&mut launch, lines);
        lines.push(job, launch)
    }

    fn declare_operands(self, launch: &mut Launch<'_>, lines: &SlicedLines) {
        lines.declare_output(launch, "out");
        lines.declare_input(launch, "x");
        lines.declare_per_line(launch, "states");
        // Slices post their totals by atomics.
        launch.output("posts", 1, lines.vector_axis()).dense_edges = Edges::InWords;
        if self.fold == FoldShader::Linear || lines.is_listed() {
            lines.declare_input(launch, "a");
            launch.input("initial", lines.per_thread(), lines.vector_axis());
        }
        lines.declare_seats(launch);
    }
}
