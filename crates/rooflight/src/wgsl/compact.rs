//! Compaction.

use super::folds::FoldShader;
use super::job::Job;
use super::lines::SlicedLines;
use super::map;
use super::operand::Edges;
use super::space::{Space, Start, widened};
use super::tuning::{PATIENCE, ScanMethod, Workload};
use crate::Result;
use crate::plan::{CompactPlan, OUT, Walk};

const POSTS: usize = 3;
const FOUND: usize = 4;

pub fn run(job: &mut Job<'_>, plan: &CompactPlan) -> Result<()> {
    let origins = [None, Some(plan.tested), plan.values, None, plan.count];
    let mut space = Space::new(origins, plan.lines.axes_in_order().map(widened));
    space.remove(OUT);
    space.starts[OUT] = plan.out.map(Start::from).unwrap_or_default();
    space.written.insert(FOUND);
    let whole = job.pieces(space, 0)?.remove(0);
    let mut lines = SlicedLines::new(whole, 0, Walk::Rows, Workload::Scan);
    let slices = lines.cut.slices;
    if slices > 1 {
        let posts = job.scratch(1 + slices)?;
        map::clear(job, posts, 1 + slices)?;
        lines.set_states(POSTS, posts.offset(1), true);
    }

    let (mut launch, along) = (lines.launch("compact"), lines.vector_axis());
    launch.key.fold = Some(FoldShader::Integer { product: false, long: false });
    launch.output("out", 1, along);
    lines.declare_input(&mut launch, "x");
    lines.declare_input(&mut launch, "values");
    launch.output("posts", 1, along).dense_edges = Edges::InWords;
    launch.output("found", 1, along);
    launch.constant("STALLS", slices > 1 && job.abilities.scan_method == ScanMethod::Stalling);
    launch.setting("magnitude", plan.magnitude).setting("patience", PATIENCE);
    launch.setting("elements", plan.lines.count() as u32);
    launch.setting("size", plan.out.map_or(0, |out| out.length) as u32);
    lines.push(job, launch)
}
