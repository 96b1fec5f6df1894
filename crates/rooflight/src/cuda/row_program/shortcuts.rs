//! Statistics that need less than their steps spell out. A loss reads two bytes of an element, and has no time for more.

use crate::Scalar;
use crate::plan::{
    BinaryOp, CompareOp, Fold, Node, NodeId, Program, Reduction, RowsPlan, Source, Stages, Step, UnaryOp,
    VANISHED, X,
};

/// A fold of a row that is the fold's identity at every position but one. So it is the value there.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Pick {
    pub statistic: NodeId,
    /// The operand that counts the positions, and the node that names one.
    pub positions: usize,
    pub wanted: NodeId,
    /// It is the same all along the row, or is measured in the same stage, and so has a tile.
    pub value: NodeId,
}

fn is_number(program: &Program, id: NodeId, value: impl Into<Scalar>) -> bool {
    let Node { step: Step::Scalar(slot), dtype } = program.nodes[usize::from(id)] else { return false };
    value.into().bits(dtype.compute()).is_ok_and(|bits| bits == program.scalars[usize::from(slot)])
}

/// If a node holds at one position of a row alone: the operand that counts those, and the node that names it.
pub fn one_position(
    nodes: &[Node],
    stages: &Stages,
    id: NodeId,
    is_counted: impl Fn(usize) -> bool,
) -> Option<(usize, NodeId)> {
    let Step::Compare(CompareOp::Equal, positions, wanted) = nodes[usize::from(id)].step else { return None };
    let Step::Input(input) = nodes[usize::from(positions)].step else { return None };
    let fits =
        is_counted(input.into()) && stages.life(positions).per_element && !stages.life(wanted).per_element;
    fits.then_some((X + usize::from(input), wanted))
}

pub fn picks(plan: &RowsPlan, stages: &Stages) -> Vec<Pick> {
    let (program, nodes) = (plan.program, &plan.program.nodes[..]);
    let counts =
        |input| matches!(program.source(input), Source::Counted) && plan.lines.line.strides[X + input] == 1;
    let pick = |(statistic, node): (NodeId, &Node)| {
        let Step::Reduce(Reduction::Fold(fold), x, _) = node.step else { return None };
        let Step::Select(condition, value, otherwise) = nodes[usize::from(x)].step else { return None };
        let (positions, wanted) = one_position(nodes, stages, condition, counts)?;
        let identity = match fold {
            Fold::Sum => 0.0,
            Fold::Max => f64::NEG_INFINITY,
            _ => return None,
        };
        let life = stages.life(statistic);
        let measures = |(id, own): (NodeId, &Node)| {
            matches!(own.step, Step::Measure(_, x) if x == value)
                && stages.life(id).is_used()
                && stages.life(id).ready == life.ready
        };
        let is_at_hand = !stages.life(value).per_element || (0..).zip(nodes).any(measures);
        let fits =
            life.is_used() && node.dtype.is_float() && is_number(program, otherwise, identity) && is_at_hand;
        fits.then_some(Pick { statistic, positions, wanted, value })
    };
    (0..).zip(nodes).filter_map(pick).collect()
}

/// The measure of the softmax whose entropy this node spells out, as the sum of `p * -max(log p, VANISHED)`.
fn entropy_of(program: &Program, node: Node) -> Option<NodeId> {
    let step = |id: NodeId| program.nodes[usize::from(id)].step;
    let Step::Reduce(Reduction::Fold(Fold::Sum), term, _) = node.step else { return None };
    let Step::Binary(BinaryOp::Multiply, share, surprise) = step(term) else { return None };
    let Step::Normalise { measure, x, log: false } = step(share) else { return None };
    let Step::Unary(UnaryOp::Negative, bounded) = step(surprise) else { return None };
    let Step::Binary(BinaryOp::Maximum, logs, bound) = step(bounded) else { return None };
    (step(logs) == Step::Normalise { measure, x, log: true } && is_number(program, bound, VANISHED))
        .then_some(measure)
}

/// The program with each entropy read from its softmax's measure, if it has any. That spares a stage.
pub fn with_entropies(program: &Program) -> Option<Program> {
    let mut folded = None;
    for (id, &node) in program.nodes.iter().enumerate() {
        if let Some(measure) = entropy_of(program, node) {
            folded.get_or_insert_with(|| program.clone()).nodes[id].step = Step::Entropy(measure);
        }
    }
    folded
}
