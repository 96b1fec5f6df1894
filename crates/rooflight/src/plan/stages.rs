//! Cuts a row program into stages at its statistics.
//!
//! A stage goes through a row's elements once. It stores the outputs that it can, and feeds the statistics, which are
//! known from the next stage on. What is the same all along a row is computed once, as soon as it can be.

use smallvec::SmallVec;

use super::functions::{BinaryOp, UnaryOp};
use super::program::Source;
use super::rows::RowsPlan;
use super::step::{NodeId, Step};
use crate::DType;

/// When a node is computed, and for how long it is needed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Life {
    /// Whether it differs along a row.
    pub per_element: bool,
    /// The first stage that can know it. An output is stored in its node's, and a statistic is fed in the one before.
    pub ready: u16,
    /// The first and the last stage that use its elements.
    pub first: u16,
    pub last: u16,
    /// Whether a kernel that holds the row keeps it, in its [exact dtype](super::Node::exact_dtype), from the first to
    /// the last. If not, each stage that uses it computes it. What a `Measure` takes is held, for several looks.
    pub held: bool,
}

impl Life {
    pub fn is_used(self) -> bool {
        self.first != u16::MAX
    }
}

/// It follows from the nodes, the kinds of input and `per_row` alone.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Stages {
    lives: SmallVec<[Life; 16]>,
    /// Statistics are fed in all but the last.
    pub count: usize,
    /// Those that some output depends on.
    pub statistics: usize,
}

impl Stages {
    pub fn of(plan: &RowsPlan) -> Self {
        let nodes = &plan.program.nodes[..];
        let mut lives: SmallVec<[Life; 16]> = SmallVec::with_capacity(nodes.len());
        // The bytes of an element that must be held to have each node, and whether that is by computing it again.
        let mut keeping: SmallVec<[(usize, bool); 16]> = SmallVec::with_capacity(nodes.len());
        for node in nodes {
            let (mut life, mut bytes, mut sources) = (Life { first: u16::MAX, ..Life::default() }, 0, 0);
            for argument in node.step.arguments().into_iter().map(usize::from) {
                life.per_element |= lives[argument].per_element;
                life.ready = life.ready.max(lives[argument].ready);
                (bytes, sources) =
                    (bytes + keeping[argument].0, sources + usize::from(keeping[argument].0 > 0));
            }
            let own = node.exact_dtype().size();
            let mut again = is_cheap(node.step) && (bytes < own || (bytes == own && sources == 1));
            match node.step {
                Step::Input(input) | Step::Take(input, _) => {
                    life.per_element |= plan.per_row >> input & 1 == 0;
                    again = matches!(plan.program.source(input.into()), Source::Counted);
                }
                Step::Reduce(..) => (life.per_element, life.ready) = (false, life.ready + 1),
                Step::Measure(_, x) => {
                    (life.per_element, life.ready) = (false, life.ready + 1);
                    let x = usize::from(x);
                    (lives[x].held, keeping[x]) = (true, (nodes[x].exact_dtype().size(), false));
                }
                _ => {}
            }
            keeping.push(if !life.per_element {
                (0, true)
            } else {
                (if again { bytes } else { own }, again)
            });
            lives.push(life);
        }

        let used = |life: &mut Life, first: u16, last: u16| {
            (life.first, life.last) = (life.first.min(first), life.last.max(last));
        };
        let (mut count, mut statistics) = (1, 0);
        for output in &plan.outputs {
            let life = &mut lives[usize::from(output.node)];
            count = count.max(usize::from(life.ready) + 1);
            used(life, life.ready, life.ready);
        }
        for (id, node) in nodes.iter().enumerate().rev() {
            let life = &mut lives[id];
            life.held |= life.first < life.last && !keeping[id].1;
            let [first, last] = match *life {
                Life { first: u16::MAX, .. } => continue,
                Life { ready, .. } if node.step.is_statistic() => {
                    statistics += 1;
                    [ready - 1; 2]
                }
                Life { first, held: true, .. } => [first; 2],
                Life { first, last, .. } => [first, last],
            };
            node.step.arguments().into_iter().for_each(|id| used(&mut lives[usize::from(id)], first, last));
        }
        Self { lives, count, statistics }
    }

    pub fn life(&self, node: NodeId) -> Life {
        self.lives[usize::from(node)]
    }

    /// The most bytes of an element that are held at once.
    pub fn held_bytes(&self, plan: &RowsPlan) -> usize {
        self.most_held(plan, DType::size)
    }

    /// As [`held_bytes`](Self::held_bytes), where a value of each dtype takes this much `room`.
    pub fn most_held(&self, plan: &RowsPlan, room: impl Fn(DType) -> usize) -> usize {
        let held_after = |stage: u16| {
            let held = self.lives.iter().zip(&plan.program.nodes).filter(|(life, _)| {
                life.held && life.first <= stage && stage < life.last.max(life.first.saturating_add(1))
            });
            held.map(|(_, node)| room(node.exact_dtype())).sum()
        };
        (0..self.count as u16 - 1).map(held_after).max().unwrap_or(0)
    }
}

/// Whether it takes an instruction or two.
fn is_cheap(step: Step) -> bool {
    use BinaryOp::{Add, Maximum, Minimum, Multiply, Subtract};
    matches!(
        step,
        Step::Unary(UnaryOp::Negative | UnaryOp::Abs, _)
            | Step::Binary(Add | Subtract | Multiply | Minimum | Maximum, ..)
            | Step::Compare(..)
            | Step::Select(..)
            | Step::Cast(_)
            | Step::Normalise { .. }
    )
}
