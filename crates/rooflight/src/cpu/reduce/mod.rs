//! Reductions: one pass, in which each tile is summarised and the summaries are merged in a fixed order.

mod arg;
pub mod exponentials;
pub mod fold;
pub mod moments;
pub mod product;

use arrayvec::ArrayVec;

use arg::Searching;
use exponentials::Exponentiating;
use fold::{Folder, Folding};
use moments::Moments;

use super::map::{self, Code, Evaluator};
use super::simd::{Isa, Shape, vectorize};
use super::summary::{Scratch, Summarize, Summary, Workspace};
use super::tile::{Patch, Tile};
use super::tiling::{Bundle, Crew, Tiling};
use super::tuning::{SHORT_FOLDED_LINE, SHORT_LINE, TileLimits};
use crate::plan::{Axes, Axis, Fold, Lines, OPERANDS, OUT, Origin, ReducePlan, Reduction, X};
use crate::{DType, MAX_RANK};

/// The tiles of one bundle's input, by number. One that is computed uses all the buffers, and is left in the fourth.
pub type Tiles<'a> = &'a (dyn Fn(usize, Scratch) -> (Shape, Patch) + Sync);

struct Job<'a> {
    isa: Isa,
    plan: &'a ReducePlan<'a>,
    /// None where the elements are read as they lie.
    code: Option<Box<Code>>,
    /// Its lines lie along one reduced axis.
    tiling: Tiling<OPERANDS>,
    /// The other reduced axes, each point of which gives a bundle a tile for every run. The index takes the output's stride.
    repeats: Axes<OPERANDS>,
    /// The stride of the index along the lines.
    index_step: u64,
}

pub unsafe fn run(isa: Isa, plan: &ReducePlan) {
    let job = Job::new(isa, plan);
    let repeats = job.repeats.count();
    let traffic = job.tiling.traffic(map::cost(plan.program)).saturating_mul(repeats);
    job.tiling.for_each_bundle(job.tiling.runs() * repeats, traffic, &|bundles, crew| {
        Workspace::with(|workspace| {
            for bundle in bundles.map(|number| job.tiling.bundle(number)) {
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

/// How a reduction folds its input, if it does.
fn folder(plan: &ReducePlan) -> Option<Folder> {
    let fold = match plan.reduction {
        Reduction::Fold(fold) => fold,
        Reduction::Mean => Fold::Sum,
        Reduction::ArgMin => Fold::Min,
        Reduction::ArgMax => Fold::Max,
        Reduction::Var | Reduction::LogSumExp => return None,
    };
    Some(Folder::new(fold, plan.element(), plan.out.dtype))
}

impl<'a> Job<'a> {
    fn new(isa: Isa, plan: &'a ReducePlan) -> Self {
        let reduced = plan.reduced.axes();
        let extents: ArrayVec<_, MAX_RANK> = reduced.iter().map(|axis| axis.extent).collect();
        let step = |axis: usize| extents[axis + 1..].iter().product::<usize>();
        // The innermost axis, unless it is short and there are too few results to fill a tile with its lines.
        let innermost = extents.len() - 1;
        let fills = plan.kept.count() > SHORT_LINE;
        let longest = (0..extents.len()).max_by_key(|&axis| extents[axis].min(SHORT_LINE + 1));
        let along = longest.filter(|_| !fills).unwrap_or(innermost);

        let lines = Lines { outer: plan.kept.clone(), line: reduced[along] };
        let (program, element) = (plan.program, plan.element());
        let code = program.plain().is_none().then(|| {
            let mut code = Box::new(Code::compile(program, &[program.last()], element, |_| false));
            code.prepare_for(plan.kept.count() * plan.reduced.count());
            code
        });
        let unconverted = code.is_none() && folder(plan).is_none_or(|folder| folder.input == element);
        let limits = match (plan.reduction, lines.outer.last()) {
            (Reduction::LogSumExp, _) => TileLimits::EXPONENTIALS,
            (_, Some(across)) if unconverted && across.strides[X] == 1 => TileLimits::UNBUFFERED,
            _ => TileLimits::BUFFERED,
        };
        let is_fold = matches!(plan.reduction, Reduction::Fold(_) | Reduction::Mean);
        let limits = if is_fold { TileLimits { short: SHORT_FOLDED_LINE, ..limits } } else { limits };
        let indexed = |(number, mut axis): (usize, Axis<OPERANDS>)| {
            axis.strides[OUT] = step(number) as isize;
            (number != along).then_some(axis)
        };
        let repeats = reduced.iter().copied().enumerate().filter_map(indexed).collect();
        Self {
            isa,
            plan,
            code,
            tiling: Tiling::of_lines(&lines, limits),
            repeats,
            index_step: step(along) as u64,
        }
    }

    /// The run and the repeat's offsets that make a tile, with the finer of the two in memory changing faster.
    fn locate(&self, tile: usize) -> (usize, [isize; OPERANDS]) {
        let Some(repeat) = self.repeats.last() else { return (tile, [0; OPERANDS]) };
        let (runs, repeats) = (self.tiling.runs(), self.repeats.count());
        if repeat.strides[X].unsigned_abs() < self.tiling.along.strides[X].unsigned_abs() {
            (tile / repeats, self.repeats.offsets(tile % repeats))
        } else {
            (tile % runs, self.repeats.offsets(tile / runs))
        }
    }

    /// Returns a bundle's results, which are in the workspace.
    unsafe fn reduce(&self, bundle: Bundle<OPERANDS>, crew: Crew, workspace: Workspace) -> Origin {
        let Self { isa, plan, index_step, .. } = *self;
        let tiles = &|tile, scratch| {
            let (run, moves) = self.locate(tile);
            let offsets = std::array::from_fn(|operand| bundle.offsets[operand] + moves[operand]);
            let block = self.tiling.block(Bundle { offsets, ..bundle }, self.tiling.span(run));
            let patch = match &self.code {
                Some(code) => {
                    Evaluator::new(isa, plan.program, code, scratch, block.shape.rows * block.shape.columns)
                        .values(&block)
                }
                None => block.patch(plan.program.inputs[0], X),
            };
            (block.shape, patch)
        };
        let summarize = |how: &dyn Summarize| crew.summarize(how, bundle.lines, workspace);
        match (plan.reduction, folder(plan)) {
            (Reduction::ArgMin | Reduction::ArgMax, Some(folder)) => {
                let first_index = &|tile| {
                    let (run, [index, ..]) = self.locate(tile);
                    index as u64 + (run * self.tiling.run) as u64 * index_step
                };
                let largest = plan.reduction == Reduction::ArgMax;
                summarize(&Searching { isa, folder, largest, tiles, first_index, index_step })
                    .origin(arg::INDEX, DType::I64)
            }
            (Reduction::Mean, Some(folder)) => self.divided(summarize(&Folding { isa, folder, tiles })),
            (_, Some(folder)) => {
                let summary = summarize(&Folding { isa, folder, tiles });
                folder.finish(isa, summary);
                summary.origin(0, folder.lane)
            }
            (Reduction::Var, None) => {
                self.divided(summarize(&Moments { isa, tiles, centred: true, scales: None }))
            }
            (_, None) => {
                let summary = summarize(&Exponentiating { isa, tiles });
                exponentials::take_logarithm(isa, summary);
                summary.origin(exponentials::MAXIMUM, DType::F64)
            }
        }
    }

    /// Divides the first field, a sum or a sum of squares, by the plan's divisor.
    unsafe fn divided(&self, summary: Summary) -> Origin {
        let divisor = self.plan.divisor;
        vectorize!(self.isa, |simd| for line in 0..summary.lines() {
            *summary.field::<f64>(0).add(line) /= divisor;
        });
        summary.origin(0, DType::F64)
    }
}
