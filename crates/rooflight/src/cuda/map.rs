//! Elementwise expressions.

use std::fmt::Write;

use arrayvec::ArrayVec;

use super::Cuda;
use super::kernel::{Constant, Grid, define, kernel};
use super::params::Params;
use super::tuning::{Access, THREADS, strides, vector_for_lines, vector_of};
use crate::plan::{Axis, MAX_INPUTS, MAX_NODES, MapPlan, Node, OUT, Origin, Step};
use crate::{DType, MAX_RANK, Result};

/// The shared memory that a block may use to turn tiles.
const TILE_BYTES: usize = 32 << 10;

kernel!(
    "map",
    struct MapKey {
        expression: Expression,
        wide: bool,
        rank: usize,
        vector: usize,
    }
);

kernel!(
    "map_tiles",
    struct TilesKey {
        expression: Expression,
        wide: bool,
        rank: usize,
        vector: usize,
        tile: usize,
        /// A bit for each operand that is loaded down the tile.
        transposed: usize,
    }
);

/// A program less its addresses and scalar values. It prints as what `program.cuh` needs.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Expression {
    nodes: ArrayVec<Node, MAX_NODES>,
    /// The output, then the inputs.
    operands: ArrayVec<(DType, Access), { 1 + MAX_INPUTS }>,
    scalars: usize,
}

impl Expression {
    fn new(plan: &MapPlan, access: impl Fn(Origin, usize) -> Access) -> Self {
        let operands =
            plan.operands().enumerate().map(|(operand, origin)| (origin.dtype, access(origin, operand)));
        Self {
            nodes: plan.program.nodes.clone(),
            operands: operands.collect(),
            scalars: plan.program.scalars.len(),
        }
    }
}

impl Constant for Expression {
    fn declare(&self, _: &str, prelude: &mut String) {
        let (out, out_access) = self.operands[OUT];
        out.declare("out", prelude);
        out_access.declare("out_access", prelude);
        (self.operands.len() - 1).declare("inputs", prelude);
        self.scalars.declare("scalars", prelude);

        let mut inputs = String::new();
        for (operand, (dtype, access)) in self.operands.iter().enumerate().skip(1) {
            let _ = write!(inputs, "VISIT({operand}, {dtype}, Access::{access:?}) ");
        }
        define("each_input(VISIT)", format_args!("{inputs}"), prelude);

        let mut body = String::new();
        for (id, Node { step, dtype }) in self.nodes.iter().enumerate() {
            let value = match step {
                Step::Input(input) => format!("unpack(inputs.input{})", input + 1),
                Step::Scalar(slot) => format!("scalar<{dtype}>({slot})"),
                Step::Unary(op, x) => format!("APPLY({op:?}, n{x})"),
                Step::Binary(op, a, b) => format!("APPLY({op:?}, n{a}, n{b})"),
                Step::Compare(op, a, b) => format!("APPLY({op:?}, n{a}, n{b})"),
                Step::Select(condition, a, b) => format!("APPLY(Select, n{condition}, n{a}, n{b})"),
                Step::Powi(x, slot) => format!("op::Powi(n{x}, i32(scalars[{slot}]))"),
                Step::Cast(x) => format!("APPLY(Cast<{dtype}>, n{x})"),
            };
            let _ = write!(body, "const auto n{id} = {value}; ");
        }
        define("program", format_args!("{body}return repack<Out>(n{});", self.nodes.len() - 1), prelude);
    }
}

/// Starts the parameters with the `Arguments` of `program.cuh`.
fn arguments(plan: &MapPlan, wide: bool) -> Params {
    let mut params = Params::new(wide);
    for origin in plan.operands() {
        params.address(origin);
    }
    params.all(&plan.program.scalars).word(0);
    params
}

pub unsafe fn run(cuda: &Cuda, plan: &MapPlan) -> Result<()> {
    let vector = vector_of(plan.operands().map(|origin| origin.dtype));
    // A tile that is mostly empty gains nothing over the caches.
    let fills_tiles = |&axis: &usize| plan.lines.outer[axis].extent.min(plan.lines.line.extent) >= 16;
    // SAFETY: the plan is valid.
    unsafe {
        match plan.transposed_axis().filter(fills_tiles) {
            Some(axis) => tiles(cuda, plan, vector, axis),
            None => lines(cuda, plan, vector_for_lines(vector, plan.lines.line.extent)),
        }
    }
}

unsafe fn lines(cuda: &Cuda, plan: &MapPlan, vector: usize) -> Result<()> {
    let (outer, line) = (&plan.lines.outer, plan.lines.line);
    let access = |origin, operand| Access::of(origin, vector, line.strides[operand], strides(outer, operand));
    // Vectors are cut where the output is aligned, which is up to a vector before each line starts.
    let shifted = access(plan.out, OUT) == Access::Shifted;
    let expression = Expression::new(plan, |origin, operand| match access(origin, operand) {
        Access::Aligned if shifted => {
            access(Origin { address: origin.address.wrapping_add(1), ..origin }, operand)
        }
        access => access,
    });
    let per_line = (line.extent + if shifted { vector - 1 } else { 0 }).div_ceil(vector);
    let vectors = outer.count() * per_line;
    let wide = cuda.chip.is_wide(vectors);
    let mut params = arguments(plan, wide);
    params.vectors(outer, line, per_line, expression.operands.len());
    let key = MapKey { expression, wide, rank: outer.len() + 1, vector };
    // SAFETY: these are the kernel's grid and parameters.
    unsafe { cuda.launch(&key, Grid::of(vectors.div_ceil(THREADS)), &params) }
}

unsafe fn tiles(cuda: &Cuda, plan: &MapPlan, vector: usize, axis: usize) -> Result<()> {
    let (mut outer, along) = (plan.lines.outer.clone(), plan.lines.line);
    let down = outer.remove(axis);
    let turned =
        |operand: usize| operand != OUT && down.strides[operand] == 1 && along.strides[operand].abs() > 1;
    let expression = Expression::new(plan, |origin, operand| {
        let (line, between) = if turned(operand) { (down, along) } else { (along, down) };
        let access = Access::of(
            origin,
            vector,
            line.strides[operand],
            strides(&outer, operand).chain([between.strides[operand]]),
        );
        if operand == OUT { access.unshifted() } else { access }
    });
    let operands = expression.operands.len();
    let transposed = (0..operands).filter(|&operand| turned(operand));
    let turned_bytes: usize = transposed.clone().map(|operand| expression.operands[operand].0.size()).sum();
    let tile = if 64 * 64 * turned_bytes <= TILE_BYTES && vector > 2 { 64 } else { 32 };

    // Two more strides make the tile's first row and column come out as offsets.
    let widened = |axis: &Axis<{ 1 + MAX_INPUTS }>, step: usize, coordinate: Option<usize>| {
        let mut strides = [0; 3 + MAX_INPUTS];
        strides[..operands].copy_from_slice(&axis.strides[..operands]);
        coordinate.inspect(|coordinate| strides[operands + coordinate] = 1);
        Axis { extent: axis.extent.div_ceil(step), strides: strides.map(|stride| stride * step as isize) }
    };
    let squares = [widened(&down, tile, Some(0)), widened(&along, tile, Some(1))];
    let axes: ArrayVec<_, MAX_RANK> =
        outer.iter().map(|axis| widened(axis, 1, None)).chain(squares).collect();

    let wide = cuda.chip.always_wide;
    let mut params = arguments(plan, wide);
    params.space(&axes, operands + 2).count(down.extent).count(along.extent);
    params.signed(&down.strides[..operands]).signed(&along.strides[..operands]);
    let transposed = transposed.map(|operand| 1 << operand).sum();
    let key = TilesKey { expression, wide, rank: axes.len(), vector, tile, transposed };
    // SAFETY: these are the kernel's grid and parameters.
    unsafe { cuda.launch(&key, Grid::of(axes.iter().map(|axis| axis.extent).product()), &params) }
}
