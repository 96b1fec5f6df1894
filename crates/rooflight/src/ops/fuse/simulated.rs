//! From the expressions of a simulation to its program.

use super::expr::Expr;
use super::frame::{Extents, Frame};
use super::lowering::{InputOf, Lowering, Obstacle};
use super::survey::{Scope, Survey};
use crate::DType;
use crate::error::{Result, ensure};
use crate::plan::{NodeId, Program};

/// Adds the part of this name to the program of the others. It has no nodes if that grows too large for a kernel.
///
/// Sharing equal numbers makes it smaller, but then a new value may need another kernel.
pub fn lower_simulated(
    name: &str,
    program: &mut Program,
    values: &[&Expr<'static>],
    dtype: DType,
    arguments: InputOf<'_>,
    shares_numbers: bool,
) -> Result<Option<Vec<NodeId>>> {
    let roots: Vec<_> = values.iter().map(|value| value.term()).collect();
    let mut survey =
        Survey::of(&roots, Scope::Simulation(dtype), false).map_err(|error| error.in_op(name))?;
    survey.shares_numbers = shares_numbers;
    let (stored, extents) = (Default::default(), Extents::default());
    let mut lowering = Lowering::new(&survey, &stored, &extents, 1);
    lowering.simulation = Some((dtype, arguments));
    lowering.expression.program = std::mem::take(program);
    let mut nodes = Vec::with_capacity(roots.len());
    for &id in &survey.roots {
        let found = survey[id].typing.or(Some(dtype));
        match lowering.lower((id, found), Frame::default()) {
            Ok(node) => nodes.push(node),
            Err(Obstacle::Invalid(error)) => return Err(error.in_op(name)),
            Err(_) => return Ok(None),
        }
        ensure!(found == dtype, DType, "{name} gives {found}, expected {dtype}; cast it to {dtype} first");
    }
    *program = lowering.expression.program;
    Ok(Some(nodes))
}
