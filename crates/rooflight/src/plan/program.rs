//! Elementwise expressions. A GPU prints one into a kernel; the CPU evaluates it over tiles.

use arrayvec::ArrayVec;

use super::{BinaryOp, CompareOp, Distribution, MAX_STATE, Origin, UnaryOp, Words};
use crate::DType;

pub const MAX_INPUTS: usize = 8;
/// The output, and then the inputs.
pub const OPERANDS: usize = 1 + MAX_INPUTS;
pub const MAX_SCALARS: usize = 64;
pub const MAX_NODES: usize = 128;
/// The 64-bit words that a kernel is given for the scalars and the draws.
pub const MAX_WORDS: usize = MAX_SCALARS + Draw::WORDS * MAX_INPUTS;
/// No op adds more than this to a program, so its limits can be checked after each.
const SPARE: usize = 3;

/// The index of an earlier node.
pub type NodeId = u8;
pub type Nodes = ArrayVec<Node, { MAX_NODES + SPARE }>;
pub type Results = ArrayVec<NodeId, MAX_STATE>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    /// Loads this input. Any non-zero byte is a true bool.
    Input(u8),
    /// This scalar, everywhere.
    Scalar(u8),
    Unary(UnaryOp, NodeId),
    Binary(BinaryOp, NodeId, NodeId),
    Compare(CompareOp, NodeId, NodeId),
    /// The condition, the value where it holds, the value where it does not.
    Select(NodeId, NodeId, NodeId),
    /// A base, and the scalar that holds its i32 exponent.
    Powi(NodeId, u8),
    /// Converts to the node's dtype with one rounding. This is the only step that rounds to a half.
    Cast(NodeId),
}

impl Step {
    pub fn arguments(self) -> ArrayVec<NodeId, 3> {
        match self {
            Self::Input(_) | Self::Scalar(_) => ArrayVec::new(),
            Self::Unary(_, x) | Self::Powi(x, _) | Self::Cast(x) => [x].into_iter().collect(),
            Self::Binary(_, a, b) | Self::Compare(_, a, b) => [a, b].into_iter().collect(),
            Self::Select(condition, a, b) => [condition, a, b].into(),
        }
    }
}

/// A value of type `dtype.compute()`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    pub step: Step,
    pub dtype: DType,
}

/// The nodes that `results` depend on, in order, with their ids.
pub fn needed<'a>(nodes: &'a [Node], results: &[NodeId]) -> impl Iterator<Item = (NodeId, Node)> + use<'a> {
    let bits = |ids: &[NodeId]| ids.iter().fold(0u128, |bits, id| bits | 1 << id);
    let mut wanted = bits(results);
    for (id, node) in nodes.iter().enumerate().rev() {
        wanted |= if wanted >> id & 1 == 1 { bits(&node.step.arguments()) } else { 0 };
    }
    (0..).zip(nodes.iter().copied()).filter(move |(id, _)| wanted >> id & 1 == 1)
}

/// An input that is a random fill, made as it is needed.
///
/// Its origin has no memory. The address counts bytes as if the stream were stored from element `first` on, so a
/// plan's strides and alignments mean for it what they do for any input.
#[derive(Clone, Copy, Debug)]
pub struct Draw {
    pub words: Words,
    pub distribution: Distribution,
    pub dtype: DType,
    /// In a program, a multiple of the widest vector.
    pub first: u64,
}

impl Draw {
    /// The generator's two, and the first block.
    const WORDS: usize = 3;
}

/// What a kernel must know of a draw.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Drawn {
    pub philox: bool,
    pub distribution: Distribution,
    /// Where its [words](Program::words) start.
    pub slot: usize,
}

/// Nodes in the order of evaluation. In a map the last is the result, and has the output's compute type.
#[derive(Clone, Debug, Default)]
pub struct Program {
    pub nodes: Nodes,
    pub inputs: ArrayVec<Origin, { MAX_INPUTS + SPARE }>,
    /// Each in the low bits. They are apart from the nodes so that a new value needs no new kernel.
    pub scalars: ArrayVec<u64, { MAX_SCALARS + SPARE }>,
    /// Each with the number of its input.
    pub draws: Vec<(usize, Draw)>,
}

impl Program {
    /// Adds a node, unless there is an equal one.
    #[inline]
    pub fn push(&mut self, step: Step, dtype: DType) -> NodeId {
        let node = Node { step, dtype };
        let known = self.nodes.iter().position(|known| *known == node);
        known.map_or_else(|| self.push_new(node), |id| id as NodeId)
    }

    #[inline]
    fn push_new(&mut self, node: Node) -> NodeId {
        self.nodes.push(node);
        self.last()
    }

    #[inline]
    pub fn push_input(&mut self, input: Origin) -> NodeId {
        self.inputs.push(input);
        self.push_new(Node { step: Step::Input(self.inputs.len() as u8 - 1), dtype: input.dtype })
    }

    pub fn push_draw(&mut self, draw: Draw) -> NodeId {
        let lead = draw.first % 16;
        self.draws.push((self.inputs.len(), Draw { first: draw.first - lead, ..draw }));
        self.push_input(Origin { address: std::ptr::null_mut(), dtype: draw.dtype }.offset(lead as isize))
    }

    /// Returns the scalar's slot, not a node.
    pub fn push_scalar(&mut self, bits: u64) -> u8 {
        self.scalars.push(bits);
        self.scalars.len() as u8 - 1
    }

    /// Adds `x^n`. Repeated squaring errs by up to n ulp, so a float's high powers go by way of its logarithm.
    pub fn push_power(&mut self, x: NodeId, n: i32) -> NodeId {
        let dtype = self.dtype_of(x);
        let (exponent, rest) = match (dtype.compute(), n.unsigned_abs()) {
            (DType::F64, 2049..) => (f64::from(n).to_bits(), 0),
            // An f32 this large is even, and the sign of the result must not be lost.
            (DType::F32, 0x100_0000..) => (((n - n % 2) as f32).to_bits().into(), n % 2),
            (DType::F32, 65..) => ((n as f32).to_bits().into(), 0),
            _ => {
                let slot = self.push_scalar(n as u64);
                return self.push(Step::Powi(x, slot), dtype);
            }
        };
        let slot = self.push_scalar(exponent);
        let exponent = self.push(Step::Scalar(slot), dtype);
        let power = self.push(Step::Binary(BinaryOp::Pow, x, exponent), dtype);
        match rest {
            0 => power,
            1 => self.push(Step::Binary(BinaryOp::Multiply, power, x), dtype),
            _ => self.push(Step::Binary(BinaryOp::Divide, power, x), dtype),
        }
    }

    /// Makes this input the first, and the first this one.
    pub fn lead_with(&mut self, input: usize) {
        let swapped = |number: usize| {
            if number == 0 {
                input
            } else if number == input {
                0
            } else {
                number
            }
        };
        self.inputs.swap(0, input);
        self.draws.iter_mut().for_each(|(number, _)| *number = swapped(*number));
        for node in &mut self.nodes {
            if let Step::Input(number) = &mut node.step {
                *number = swapped((*number).into()) as u8;
            }
        }
    }

    pub fn last(&self) -> NodeId {
        self.nodes.len() as NodeId - 1
    }

    pub fn dtype_of(&self, node: NodeId) -> DType {
        self.nodes[usize::from(node)].dtype
    }

    /// The last node's.
    pub fn dtype(&self) -> DType {
        self.dtype_of(self.last())
    }

    /// The one tensor that it only loads, if that is all it does.
    pub fn plain(&self) -> Option<Origin> {
        (self.nodes.len() == 1 && self.draws.is_empty()).then(|| self.inputs[0])
    }

    pub fn draw(&self, input: usize) -> Option<Draw> {
        self.draws.iter().find(|(number, _)| *number == input).map(|&(_, draw)| draw)
    }

    pub fn drawn(&self, input: usize) -> Option<Drawn> {
        let number = self.draws.iter().position(|(number, _)| *number == input)?;
        let Draw { words, distribution, .. } = self.draws[number].1;
        let slot = self.scalars.len() + Draw::WORDS * number;
        Some(Drawn { philox: matches!(words, Words::Philox { .. }), distribution, slot })
    }

    /// The scalars, and then the words of each draw.
    pub fn words(&self) -> impl Iterator<Item = u64> {
        let of_draw = |(_, draw): &(usize, Draw)| {
            let [first, second] = draw.words.key();
            [first, second, draw.first / super::per_block(draw.dtype) as u64]
        };
        self.scalars.iter().copied().chain(self.draws.iter().flat_map(of_draw))
    }

    /// A power of two by which a kernel should take fewer vectors at once, to hold its inputs and keep its code short.
    pub fn bulk(&self) -> usize {
        self.inputs.len().max(self.nodes.len() / 8).next_power_of_two()
    }
}
