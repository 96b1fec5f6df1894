//! Softmax's sinks, as steps that follow a plain softmax.
//!
//! A sink whose logit lies `d` above the line's logsumexp takes `sigmoid(d)` of the whole, and leaves the rest to be
//! shared as before. So the line's statistic knows nothing of it.

use super::functions::BinaryOp::{Divide, Multiply, Subtract};
use super::functions::CompareOp::Less;
use super::functions::UnaryOp::{self, Negative, Sigmoid, Softplus};
use super::program::Program;
use super::step::{Measure, NodeId, Step};
use crate::DType;

/// Adds what `sinks` leave of `plain`, which is a softmax or its logarithm.
pub fn push_with_sinks(program: &mut Program, plain: NodeId, sinks: NodeId) -> NodeId {
    let lead = push_lead(program, plain, sinks);
    if let Step::Normalise { log: true, .. } = program.nodes[usize::from(plain)].step {
        let lost = push_unary(program, Softplus, lead);
        return program.push_binary(Subtract, plain, lost);
    }
    let lag = push_unary(program, Negative, lead);
    let left = push_unary(program, Sigmoid, lag);
    program.push_binary(Multiply, plain, left)
}

/// Adds the share that they take.
pub fn push_sunk(program: &mut Program, plain: NodeId, sinks: NodeId) -> NodeId {
    let lead = push_lead(program, plain, sinks);
    push_unary(program, Sigmoid, lead)
}

/// Adds `d`, which is the log-softmax that an element as large as the sink would have.
fn push_lead(program: &mut Program, plain: NodeId, sinks: NodeId) -> NodeId {
    let (step_of, dtype) = (|id: NodeId| program.nodes[usize::from(id)].step, program.dtype_of(plain));
    let Step::Normalise { measure, .. } = step_of(plain) else { unreachable!("it is a softmax") };
    let Step::Measure(Measure::Exponentials(gain), _) = step_of(measure) else {
        unreachable!("it is a softmax")
    };
    let sinks = program.push_converted(sinks, dtype);
    let x = gain.map_or(sinks, |gain| {
        let gain = program.push(Step::Scalar(gain), dtype);
        program.push(Step::Binary(Divide, sinks, gain), dtype)
    });
    let lead = program.push(Step::Normalise { measure, x, log: true }, dtype);
    // Plus infinity spoils a line, as that of any other logit does.
    let [infinity, nan] = [f64::INFINITY, f64::NAN].map(|value| program.push_constant(value, dtype));
    let is_sound = program.push(Step::Compare(Less, sinks, infinity), DType::Bool);
    program.push_select(is_sound, lead, nan)
}

fn push_unary(program: &mut Program, op: UnaryOp, x: NodeId) -> NodeId {
    program.push(Step::Unary(op, x), program.dtype_of(x))
}
