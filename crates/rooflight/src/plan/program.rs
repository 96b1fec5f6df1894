//! Programs: steps over inputs and scalars. A GPU prints one into a kernel; the CPU evaluates it over tiles.

use arrayvec::ArrayVec;
use smallvec::SmallVec;

use super::folds::Reduction;
use super::functions::BinaryOp;
use super::origin::Origin;
use super::random::{Distribution, Words, per_block};
use super::step::{Node, NodeId, Nodes, Slot, Step};
use crate::{DType, Scalar};

pub const MAX_INPUTS: usize = 16;
/// The output, and then the inputs.
pub const OPERANDS: usize = 1 + MAX_INPUTS;
/// The 64-bit [words](Program::words) that a kernel is given. With all else that it is told, they fit in 4 KiB.
pub const MAX_WORDS: usize = 192;
pub const MAX_NODES: usize = 4096;
/// No op adds more inputs than this, so the limits can be checked after each.
pub const SPARE_INPUTS: usize = 3;

/// An input that is a random fill, made as it is needed.
#[derive(Clone, Copy, Debug)]
pub struct RandomInput {
    pub words: Words,
    pub distribution: Distribution,
    pub dtype: DType,
    /// In a program, a multiple of the widest vector.
    pub first: u64,
}

/// Where an input's values come from. A plan's strides and alignments mean the same for all.
#[derive(Clone, Copy, Debug)]
pub enum Source {
    Stored,
    /// It has no memory. Its address counts bytes as if the stream were stored from element `first` on.
    Drawn(RandomInput),
    /// It has no memory, and its address is 0. Each value is its own offset, as a u32, u64, i32 or i64 that holds it.
    Counted,
    /// Stored, with one more axis, which is not empty and which only [`Step::Take`] moves along.
    Table {
        extent: usize,
        stride: isize,
    },
}

impl Source {
    /// A generator's two and a draw's first block, or a table's extent and stride.
    fn words(self) -> ArrayVec<u64, 3> {
        match self {
            Self::Stored | Self::Counted => ArrayVec::new(),
            Self::Drawn(draw) => {
                let [first, second] = draw.words.key();
                [first, second, draw.first / per_block(draw.dtype) as u64].into()
            }
            Self::Table { extent, stride } => [extent as u64, stride as u64].into_iter().collect(),
        }
    }
}

/// What a kernel must know of a [`Source`], with where its [words](Program::words) start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SourceKey {
    Stored,
    Drawn(Drawn),
    Counted,
    Table(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Drawn {
    pub philox: bool,
    pub distribution: Distribution,
    pub slot: usize,
}

/// Nodes in the order of evaluation. In a map the last is the result, and has the output's compute type.
#[derive(Clone, Debug, Default)]
pub struct Program {
    pub nodes: Nodes,
    pub inputs: ArrayVec<Origin, { MAX_INPUTS + SPARE_INPUTS }>,
    /// Each in the low bits. They are apart from the nodes so that a new value needs no new kernel.
    pub scalars: SmallVec<[u64; 8]>,
    /// Of the inputs that are not simply stored, each with its number.
    pub sources: Vec<(usize, Source)>,
}

impl Program {
    /// Adds a node, unless there is an equal one.
    #[inline(always)]
    pub fn push(&mut self, step: Step, dtype: DType) -> NodeId {
        let node = Node { step, dtype };
        let after = step.arguments().into_iter().max().map_or(0, |id| usize::from(id) + 1);
        let known = self.nodes[after..].iter().position(|known| *known == node);
        known.map_or_else(|| self.push_new(node), |id| (after + id) as NodeId)
    }

    #[inline(always)]
    fn push_new(&mut self, node: Node) -> NodeId {
        let id = self.nodes.len() as NodeId;
        self.nodes.push(node);
        id
    }

    #[inline(always)]
    pub fn push_input(&mut self, input: Origin) -> NodeId {
        self.inputs.push(input);
        self.push_new(Node { step: Step::Input(self.inputs.len() as u8 - 1), dtype: input.dtype })
    }

    pub fn push_draw(&mut self, draw: RandomInput) -> NodeId {
        let lead = draw.first % 16;
        self.sources
            .push((self.inputs.len(), Source::Drawn(RandomInput { first: draw.first - lead, ..draw })));
        self.push_input(Origin::nowhere(draw.dtype).offset(lead as isize))
    }

    pub fn push_count(&mut self, dtype: DType) -> NodeId {
        self.sources.push((self.inputs.len(), Source::Counted));
        self.push_input(Origin::nowhere(dtype))
    }

    /// Returns the input's number, not a node.
    pub fn push_table(&mut self, origin: Origin, extent: usize, stride: isize) -> u8 {
        self.sources.push((self.inputs.len(), Source::Table { extent, stride }));
        self.inputs.push(origin);
        self.inputs.len() as u8 - 1
    }

    /// Returns the scalar's slot, not a node.
    pub fn push_scalar(&mut self, bits: u64) -> Slot {
        self.scalars.push(bits);
        self.scalars.len() as Slot - 1
    }

    /// The slot of a number that `dtype` can hold, or round to.
    pub fn push_number(&mut self, value: impl Into<Scalar>, dtype: DType) -> Slot {
        self.push_scalar(value.into().bits(dtype).expect("the dtype holds it"))
    }

    /// As [`push_number`](Self::push_number), with a node.
    pub fn push_constant(&mut self, value: impl Into<Scalar>, dtype: DType) -> NodeId {
        let slot = self.push_number(value, dtype);
        self.push_new(Node { step: Step::Scalar(slot), dtype })
    }

    pub fn push_binary(&mut self, op: BinaryOp, a: NodeId, b: NodeId) -> NodeId {
        self.push(Step::Binary(op, a, b), self.dtype_of(a))
    }

    pub fn push_select(&mut self, condition: NodeId, a: NodeId, b: NodeId) -> NodeId {
        self.push(Step::Select(condition, a, b), self.dtype_of(a))
    }

    /// `x` in the type that `dtype` computes in, with no rounding to a half.
    pub fn push_converted(&mut self, x: NodeId, dtype: DType) -> NodeId {
        let dtype = dtype.compute();
        if self.dtype_of(x).compute() == dtype { x } else { self.push(Step::Cast(x), dtype) }
    }

    /// Adds `x^n`. Repeated squaring errs by up to n ulp, so a float's high powers go by way of its logarithm.
    pub fn push_power(&mut self, x: NodeId, n: i32) -> NodeId {
        let dtype = self.dtype_of(x);
        let (exponent, rest) = match (dtype.compute(), n.unsigned_abs()) {
            (DType::F64, 2049..) | (DType::F32, 65..0x100_0000) => (n, 0),
            // An f32 this large is even, and the sign of the result must not be lost.
            (DType::F32, 0x100_0000..) => (n - n % 2, n % 2),
            _ => {
                let slot = self.push_scalar(n as u64);
                return self.push(Step::Powi(x, slot), dtype);
            }
        };
        let exponent = self.push_constant(exponent, dtype);
        let power = self.push_binary(BinaryOp::Pow, x, exponent);
        match rest {
            0 => power,
            1 => self.push_binary(BinaryOp::Multiply, power, x),
            _ => self.push_binary(BinaryOp::Divide, power, x),
        }
    }

    /// Adds a statistic of `x` that has this dtype.
    pub fn push_reduction(&mut self, reduction: Reduction, x: NodeId, divisor: f64, dtype: DType) -> NodeId {
        let x = if let Reduction::Fold(_) = reduction { self.push_converted(x, dtype) } else { x };
        // Equal reductions must share their scalar to be one node.
        let known = self.nodes.iter().find_map(|node| match node.step {
            Step::Reduce(.., slot) if self.scalars[usize::from(slot)] == divisor.to_bits() => Some(slot),
            _ => None,
        });
        let slot = known.unwrap_or_else(|| self.push_scalar(divisor.to_bits()));
        self.push(Step::Reduce(reduction, x, slot), dtype)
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
        self.sources.iter_mut().for_each(|(number, _)| *number = swapped(*number));
        for node in &mut self.nodes {
            if let Step::Input(number) | Step::Take(number, _) = &mut node.step {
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
        (self.nodes.len() == 1 && self.sources.is_empty()).then(|| self.inputs[0])
    }

    pub fn source(&self, input: usize) -> Source {
        self.sources.iter().find(|(number, _)| *number == input).map_or(Source::Stored, |&(_, source)| source)
    }

    pub fn draw(&self, input: usize) -> Option<RandomInput> {
        if let Source::Drawn(draw) = self.source(input) { Some(draw) } else { None }
    }

    pub fn source_key(&self, input: usize) -> SourceKey {
        let earlier = self.sources.iter().take_while(|(number, _)| *number != input);
        let slot = self.scalars.len() + earlier.map(|(_, source)| source.words().len()).sum::<usize>();
        match self.source(input) {
            Source::Stored => SourceKey::Stored,
            Source::Drawn(RandomInput { words, distribution, .. }) => {
                SourceKey::Drawn(Drawn { philox: matches!(words, Words::Philox { .. }), distribution, slot })
            }
            Source::Counted => SourceKey::Counted,
            Source::Table { .. } => SourceKey::Table(slot),
        }
    }

    /// The scalars, and then the words of each source.
    pub fn words(&self) -> impl Iterator<Item = u64> + Clone {
        self.scalars.iter().copied().chain(self.sources.iter().flat_map(|(_, source)| source.words()))
    }

    pub fn word_count(&self) -> usize {
        self.scalars.len() + self.sources.iter().map(|(_, source)| source.words().len()).sum::<usize>()
    }

    pub fn variates(&self) -> usize {
        self.nodes.iter().filter(|node| matches!(node.step, Step::Variate(..))).count()
    }

    /// A power of two by which a kernel should take fewer vectors at once, to hold its inputs and keep its code short.
    pub fn bulk(&self) -> usize {
        self.inputs.len().max(self.nodes.len() / 8).next_power_of_two()
    }
}
