//! The norms: their plan, and their steps in a program.

use super::axes::Lines;
use super::functions::BinaryOp::{Add, Multiply};
use super::origin::{Origin, X};
use super::program::Program;
use super::rows::{Output, Per, RowsPlan};
use super::step::{Measure, NodeId, Step};
use crate::Scalar;

#[derive(Debug)]
pub struct NormPlan {
    /// Has x's dtype.
    pub out: Origin,
    pub x: Origin,
    /// With one, it is the sum that is normalised.
    pub residual: Option<Residual>,
    /// Any float dtype. With none, the weight is 1.
    pub weight: Option<Vector>,
    pub bias: Option<Vector>,
    /// Layer norm, not RMS norm.
    pub centred: bool,
    /// Finite, and not negative.
    pub eps: f64,
    pub weight_offset: f64,
    /// Strides: out, x, the addend and the sum. With no residual, the last two are x's.
    pub lines: Lines<4>,
}

impl NormPlan {
    pub const ADDEND: usize = 2;
    pub const SUM: usize = 3;

    /// Gives `run` the same call as a row program.
    pub fn as_rows<T>(&self, run: impl FnOnce(&RowsPlan) -> T) -> T {
        let mut program = Program::default();
        let mut x = program.push_input(self.x);
        if let Some(Residual { addend, .. }) = self.residual {
            let addend = program.push_input(addend);
            let sum = program.push_binary(Add, x, addend);
            let dtype = self.x.dtype;
            x = if dtype == dtype.compute() { sum } else { program.push(Step::Cast(sum), dtype) };
        }
        let features = X + program.inputs.len();
        let affine = [self.weight, self.bias].map(|values| Some(program.push_input(values?.origin)));
        let Self { centred, eps, weight_offset, .. } = *self;
        let node = Normalising { centred, eps, weight_offset }.push(&mut program, x, affine);

        let outputs = [(self.out, node)].into_iter().chain(self.residual.map(|residual| (residual.sum, x)));
        let mut plan = RowsPlan {
            program: &program,
            outputs: outputs.map(|(origin, node)| Output { origin, node, per: Per::Element }).collect(),
            per_row: 0,
            lines: Lines::default(),
            visible: None,
        };
        let sum = plan.operand_of(1);
        plan.lines.lay_as(&self.lines, |from, to| {
            to[..features].copy_from_slice(&from[..features]);
            to[sum] = if self.residual.is_some() { from[Self::SUM] } else { 0 };
        });
        for (stride, values) in
            plan.lines.line.strides[features..].iter_mut().zip([self.weight, self.bias].iter().flatten())
        {
            *stride = values.stride;
        }
        run(&plan)
    }
}

/// `sum = x + addend`, in x's dtype. The sum is a second output, and either output may be either input.
#[derive(Clone, Copy, Debug)]
pub struct Residual {
    pub addend: Origin,
    pub sum: Origin,
}

/// A one-dimensional operand that every line shares.
#[derive(Clone, Copy, Debug)]
pub struct Vector {
    pub origin: Origin,
    pub stride: isize,
}

/// A norm's options, as [`NormPlan`] has them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Normalising {
    pub centred: bool,
    pub eps: f64,
    pub weight_offset: f64,
}

impl Normalising {
    /// Adds the moments of `x`.
    pub fn push_measure(&self, program: &mut Program, x: NodeId) -> NodeId {
        let dtype = program.dtype_of(x).compute();
        let bits = Scalar::from(self.eps).bits(dtype).expect("it has been checked");
        // A gradient measures the same row again, and must share the scalar to share the node.
        let known = program.nodes.iter().find_map(|node| match node.step {
            Step::Measure(Measure::Moments { eps, .. }, own) if own == x => Some(eps),
            _ => None,
        });
        let known = known.filter(|&eps| program.scalars[usize::from(eps)] == bits);
        let eps = known.unwrap_or_else(|| program.push_scalar(bits));
        program.push(Step::Measure(Measure::Moments { centred: self.centred, eps }, x), dtype)
    }

    /// Adds the norm of `x`.
    pub fn push(&self, program: &mut Program, x: NodeId, [weight, bias]: [Option<NodeId>; 2]) -> NodeId {
        let dtype = program.dtype_of(x).compute();
        let measure = self.push_measure(program, x);
        let normal = program.push(Step::Normalise { measure, x, log: false }, dtype);
        let mut weight = weight.map(|weight| program.push_converted(weight, dtype));
        if self.weight_offset != 0.0 {
            let plain = weight.unwrap_or_else(|| program.push_constant(1, dtype));
            let offset = program.push_constant(self.weight_offset, dtype);
            weight = Some(program.push_binary(Add, plain, offset));
        }
        let weighted = weight.map_or(normal, |weight| program.push_binary(Multiply, normal, weight));
        bias.map_or(weighted, |bias| {
            let bias = program.push_converted(bias, dtype);
            program.push_binary(Add, weighted, bias)
        })
    }
}
