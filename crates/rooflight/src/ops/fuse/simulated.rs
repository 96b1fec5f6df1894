//! From the expressions of a simulation to its program.

use super::expr::Expr;
use super::frame::{Extents, Frame};
use super::lowering::{InputOf, Lowering, Obstacle};
use super::survey::{Scope, Survey};
use crate::DType;
use crate::error::{Result, ensure, error};
use crate::plan::{MAX_WORDS, Program, Results};

/// Adds the part of this name to the program of the others.
pub fn lower_simulated(
    name: &str,
    program: &mut Program,
    values: &[Expr<'static>],
    dtype: DType,
    arguments: InputOf<'_>,
) -> Result<Results> {
    let roots: Vec<_> = values.iter().map(Expr::term).collect();
    let survey = Survey::of(&roots, Scope::Simulation(dtype), false).map_err(|error| error.in_op(name))?;
    let (stored, extents) = (Default::default(), Extents::default());
    let mut lowering = Lowering::new(&survey, &stored, &extents, 1);
    lowering.simulation = Some((dtype, arguments));
    lowering.expression.program = std::mem::take(program);
    let lower = |&id: &usize| {
        let found = survey[id].typing.or(Some(dtype));
        let node = lowering.lower((id, found), Frame::default()).map_err(|obstacle| match obstacle {
            Obstacle::Invalid(error) => error.in_op(name),
            _ => error!(
                Unsupported,
                "{name} takes the simulation past the limit of {MAX_WORDS} different numbers"
            ),
        })?;
        ensure!(found == dtype, DType, "{name} gives {found}, expected {dtype}; cast it to {dtype} first");
        Ok(node)
    };
    let nodes = survey.roots.iter().map(lower).collect();
    *program = lowering.expression.program;
    nodes
}
