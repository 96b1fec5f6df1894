//! Reductions: one pass, in which each tile is summarised and the summaries are merged in a fixed order.

use super::bricks;
use super::folds::arg::{self, TileIndices};
use super::folds::fold::Folder;
use super::folds::narrow;
use super::folds::reducer::Reducer;
use super::host::Cpu;
use super::map::{self, Computation};
use super::simd::{Isa, TileShape};
use super::summary::{FIELDS, Summary};
use super::tile::{Patch, Tile, convert};
use super::tiling::{Block, Bundle, Crew, Tiling, is_lone_row};
use super::tuning::{FOLDED_ROW, SHORT_FOLDED_LINE, SHORT_LINE, TileLimits};
use super::workspace::{Scratch, Workspace};
use crate::DType;
use crate::plan::{Axes, Axis, Fold, Lines, OPERANDS, OUT, Origin, ReducePlan, Reduction, Walk, X, advance};

struct ReduceJob<'a> {
    isa: Isa,
    plan: &'a ReducePlan<'a>,
    reducer: Reducer,
    /// None where the elements are read as they lie.
    computation: Option<Box<Computation<'a>>>,
    /// Its lines lie along one reduced axis.
    tiling: Tiling<'a, OPERANDS>,
    /// The other reduced axes, each point of which gives a bundle a tile for every run. The index takes the output's stride.
    repeats: &'a Axes<OPERANDS>,
    /// The stride of the index along the lines.
    index_step: u64,
}

pub unsafe fn run(&Cpu { isa, .. }: &Cpu, plan: &ReducePlan) {
    let reducer = Reducer::new(plan.reduction, plan.element(), plan.out.dtype, plan.divisor);
    if let (Reduction::Fold(fold), Some(folder), Some(x), []) =
        (plan.reduction, reducer.folder, plan.program.plain(), &*plan.kept)
        && folder.input == x.dtype
        && is_lone_row(&plan.reduced, &[X], limits(plan, &plan.reduced.line, Some(folder)))
    {
        let length = plan.reduced.line.extent;
        if fold == Fold::Sum
            && let Some(mut sum) = narrow::lone_row(isa, x, length)
        {
            return match plan.out.dtype {
                DType::F32 => plan.out.address.cast::<f32>().write(sum as f32),
                _ => convert(isa, Origin { address: (&raw mut sum).cast(), dtype: DType::F64 }, plan.out, 1),
            };
        }
        let mut fields = [0; FIELDS];
        let (shape, summary) = (TileShape::new(Walk::Rows, 1, length), Summary::of_one(&mut fields));
        folder.fold(isa, shape, Tile::packed(x.address, x.dtype, 0), summary);
        folder.finish(isa, summary);
        return convert(isa, summary.origin(0, folder.lane), plan.out, 1);
    }
    let Lines { outer, line } = &plan.reduced;
    if outer.is_empty()
        && plan.program.sources.is_empty()
        && bricks::suit_lines(&plan.kept, line, plan.element(), 1)
    {
        return in_bricks(isa, plan, reducer);
    }
    tiled(isa, plan, reducer);
}

#[inline(never)]
unsafe fn in_bricks(isa: Isa, plan: &ReducePlan, reducer: Reducer) {
    let (lines, cost) = ((&*plan.kept, &plan.reduced.line), map::cost(plan.program));
    bricks::for_each_of_lines(
        isa,
        lines,
        (plan.out, 1),
        &plan.program.inputs,
        cost,
        &|Lines { outer, line }, origins| {
            let mut program = plan.program.clone();
            program.inputs.copy_from_slice(&origins[X..]);
            let reduced = Lines { line, ..Lines::default() };
            tiled(
                isa,
                &ReducePlan { out: origins[OUT], program: &program, kept: outer, reduced, ..*plan },
                reducer,
            );
        },
    );
}

#[inline(never)]
unsafe fn tiled(isa: Isa, plan: &ReducePlan, reducer: Reducer) {
    let (along, repeats) = (line_axis(plan), &mut Axes::default());
    let index_step =
        if plan.reduced.outer.is_empty() { 1 } else { lay_repeats(repeats, &plan.reduced, along) };
    let line = along.map_or(&plan.reduced.line, |axis| &plan.reduced.outer[axis]);
    let tiling = Tiling::of_lines(&plan.kept, line, limits(plan, line, reducer.folder));
    let compile =
        || Box::new(Computation::new(isa, plan.program, &tiling, plan.kept.count() * plan.reduced.count()));
    let job = ReduceJob {
        isa,
        plan,
        reducer,
        computation: plan.program.plain().is_none().then(compile),
        tiling: tiling.of_operands(X + plan.program.inputs.len()),
        repeats,
        index_step: index_step as u64,
    };
    let repeats = job.repeats.count();
    let traffic = job.tiling.traffic(map::cost(plan.program)).saturating_mul(repeats);
    job.tiling.for_each_bundle(job.tiling.runs() * repeats, traffic, &|bundles, crew| {
        Workspace::with(|workspace| {
            let bundle = &mut job.tiling.bundle(0);
            for number in bundles {
                if number > 0 {
                    job.tiling.move_bundle(bundle, number);
                }
                let Origin { address, dtype } = job.reduce(bundle, crew, workspace);
                let out = Patch::line(
                    plan.out.offset(bundle.offsets[OUT]),
                    bundle.lines,
                    job.tiling.across.strides[OUT],
                );
                out.write(isa, Tile::packed(address, dtype, bundle.lines));
            }
        });
    });
}

/// The reduced axis that lines lie along: the innermost, unless it is short and there are too few results to fill a
/// tile with its lines.
#[inline(always)]
fn line_axis(plan: &ReducePlan) -> Option<usize> {
    let length = |axis: &Axis<OPERANDS>| axis.extent.min(SHORT_LINE + 1);
    let Lines { outer, line } = &plan.reduced;
    let longest = (0..outer.len()).max_by_key(|&axis| length(&outer[axis]));
    longest.filter(|&axis| length(&outer[axis]) > length(line) && plan.kept.count() <= SHORT_LINE)
}

/// Adds the reduced axes other than the lines' own, and returns the stride of the index along that one.
fn lay_repeats(repeats: &mut Axes<OPERANDS>, reduced: &Lines<OPERANDS>, along: Option<usize>) -> usize {
    let (axes, along) = (reduced.axes(), along.unwrap_or(reduced.outer.len()));
    let step = |axis: usize| axes[axis + 1..].iter().map(|inner| inner.extent).product::<usize>();
    repeats.extend((0..axes.len()).filter(|&axis| axis != along).map(|axis| {
        let mut repeat = axes[axis];
        repeat.strides[OUT] = step(axis) as isize;
        repeat
    }));
    step(along)
}

/// `folder` is the plan's.
#[inline(always)]
fn limits(plan: &ReducePlan, line: &Axis<OPERANDS>, folder: Option<Folder>) -> TileLimits {
    let unconverted =
        plan.program.plain().is_some_and(|x| folder.is_none_or(|folder| folder.input == x.dtype));
    let limits = match (plan.reduction, plan.kept.last()) {
        (Reduction::LogSumExp, _) => TileLimits::EXPONENTIALS,
        (_, Some(across)) if unconverted && across.strides[X] == 1 => {
            TileLimits::unbuffered(plan.kept.count(), line.extent)
        }
        _ => TileLimits::BUFFERED,
    };
    let rows = if folder.is_some() && unconverted && line.strides[X] == 1 { FOLDED_ROW } else { limits.rows };
    let is_fold = matches!(plan.reduction, Reduction::Fold(_) | Reduction::Mean);
    TileLimits { short: if is_fold { SHORT_FOLDED_LINE } else { limits.short }, rows, ..limits }
}

#[inline(never)]
unsafe fn computed(computation: &Computation, block: &Block<OPERANDS>, scratch: Scratch) -> Patch {
    computation.values(&mut computation.evaluator(block.shape.rows * block.shape.columns), block, scratch)
}

impl ReduceJob<'_> {
    /// The run and the repeat that make a tile, with the finer of the two in memory changing faster.
    #[inline(always)]
    fn locate(&self, tile: usize) -> (usize, usize) {
        let Some(repeat) = self.repeats.last() else { return (tile, 0) };
        let (runs, repeats) = (self.tiling.runs(), self.repeats.count());
        if repeat.strides[X].unsigned_abs() < self.tiling.along.strides[X].unsigned_abs() {
            (tile / repeats, tile % repeats)
        } else {
            (tile % runs, tile / runs)
        }
    }

    /// Returns a bundle's results, which are in the workspace.
    unsafe fn reduce(&self, bundle: &Bundle<OPERANDS>, crew: Crew, workspace: Workspace) -> Origin {
        let Self { isa, plan, reducer, index_step, .. } = *self;
        let tiles = &|tile, scratch| {
            let ((run, repeat), mut moved) = (self.locate(tile), None);
            if repeat > 0 {
                advance(
                    &mut moved.insert(*bundle).offsets[..X + plan.program.inputs.len()],
                    self.repeats,
                    repeat,
                );
            }
            let block = self.tiling.block(moved.as_ref().unwrap_or(bundle), self.tiling.span(run));
            let patch = match &self.computation {
                Some(computation) => computed(computation, &block, scratch),
                None => block.patch(plan.program.inputs[0], X),
            };
            (block.shape, patch)
        };
        let first = &|tile| {
            let (run, repeat) = self.locate(tile);
            self.repeats.offsets(repeat)[OUT] as u64 + (run * self.tiling.run) as u64 * index_step
        };
        let defers = bundle.lines == 1 && self.repeats.is_empty() && crew.tiles > 1;
        let indices = TileIndices { first, step: index_step, defers };
        let summary =
            reducer.summarizing(isa, tiles, indices, |how| crew.summarize(how, bundle.lines, workspace));
        if defers
            && let Some(searching) = reducer.searching(isa, tiles, TileIndices { defers: false, ..indices })
        {
            let tile = *summary.field::<u64>(arg::INDEX) as usize / self.tiling.run;
            searching.search_again(tile, summary, workspace.scratch);
        }
        reducer.finish(isa, summary)
    }
}
