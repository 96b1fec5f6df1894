//! A silu beside the sigmoid of the same value, as in its gradient, needs no exponential of its own.

use crate::DType;
use crate::plan::{BinaryOp, Node, NodeId, Program, Step, UnaryOp};

/// A sigmoid is exactly 0 below the first and exactly 1 above the second, in f64 too.
const FLAT: [f64; 2] = [-800.0, 40.0];

/// A node that has the bits of the sigmoid of `x`, if there is one.
pub fn twin_of_silu(program: &Program, x: NodeId) -> Option<NodeId> {
    let is_twin =
        |node: &Node| matches!(node.step, Step::Unary(UnaryOp::Sigmoid, own) if is_alike(program, own, x));
    program.nodes.iter().position(is_twin).map(|id| id as NodeId)
}

/// Whether `own` is `x`, or else a clip of it that no sigmoid notices.
fn is_alike(program: &Program, mut own: NodeId, x: NodeId) -> bool {
    let number = |id: NodeId| {
        let Node { step: Step::Scalar(slot), dtype } = program.nodes[usize::from(id)] else {
            return f64::NAN;
        };
        let bits = program.scalars[usize::from(slot)];
        if dtype == DType::F64 { f64::from_bits(bits) } else { f32::from_bits(bits as u32).into() }
    };
    while own != x {
        own = match program.nodes[usize::from(own)].step {
            Step::Binary(BinaryOp::Maximum, inner, bound) if number(bound) <= FLAT[0] => inner,
            Step::Binary(BinaryOp::Minimum, inner, bound) if number(bound) >= FLAT[1] => inner,
            _ => return false,
        };
    }
    true
}
