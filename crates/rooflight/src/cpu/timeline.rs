//! What a simulation's step computes from its index alone. That is the same for every path, so it is evaluated ahead, with
//! a step to a lane.

use std::ops::Range;

use super::map::{Code, Cursor, Destination, Machine, Supplied};
use super::room::Room;
use super::simd::Isa;
use super::tuning::STRIP_BYTES;
use crate::DType;
use crate::plan::{Model, NodeId, Step, X, needed};

/// The steps whose values fill a strip, in the widest dtype.
const STEPS: usize = STRIP_BYTES / size_of::<u64>();

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Varies {
    Never,
    ByStep,
    ByPath,
}

pub struct Timeline<'a> {
    model: &'a Model,
    /// Those that the rest of the step reads or gives, in order. Each is an operand from `first_operand` on.
    nodes: Vec<NodeId>,
    first_operand: usize,
    code: Code,
}

impl<'a> Timeline<'a> {
    pub fn new(model: &'a Model, first_operand: usize) -> Self {
        let roots: Vec<_> =
            model.step.iter().copied().chain(model.checks[1].iter().map(|own| own.node)).collect();
        let (mut varies, mut nodes) = (vec![Varies::Never; model.program.nodes.len()], roots.clone());
        for (id, node) in needed(&model.program.nodes, &roots) {
            let arguments = node.step.arguments();
            let own = match node.step {
                Step::Input(input) if usize::from(input) == model.init.len() => Varies::ByStep,
                Step::Input(_) => Varies::ByPath,
                _ => arguments.iter().map(|&id| varies[usize::from(id)]).fold(Varies::Never, Varies::max),
            };
            varies[usize::from(id)] = own;
            nodes.extend(arguments.into_iter().filter(|_| own == Varies::ByPath));
        }
        nodes.retain(|&id| varies[usize::from(id)] == Varies::ByStep);
        nodes.sort_unstable();
        nodes.dedup();
        let stored =
            |(&node, operand)| Destination::new(node, operand, model.program.dtype_of(node).compute());
        let mut code = Code::default();
        code.compile(
            &model.program,
            &nodes.iter().zip(first_operand..).map(stored).collect::<Vec<_>>(),
            &|_| None,
        );
        Self { model, nodes, first_operand, code }
    }

    /// How the rest of the step gets a node, if it is one of these.
    pub fn supplied(&self, node: NodeId) -> Option<Supplied> {
        let operand = self.first_operand + self.nodes.binary_search(&node).ok()?;
        Some(Supplied {
            per_row: true,
            ..Supplied::new(operand, self.model.program.dtype_of(node).compute())
        })
    }
}

/// One thread's values for some steps: a strip for each node, and one for the indices.
pub struct Stretch<'a> {
    timeline: &'a Timeline<'a>,
    machine: Machine<'a>,
    room: Room,
    steps: Range<usize>,
    step: usize,
}

impl<'a> Stretch<'a> {
    pub unsafe fn new(isa: Isa, timeline: &'a Timeline<'a>) -> Self {
        let strips = (timeline.nodes.len() + 1) * STRIP_BYTES;
        let room = Room::new(strips + timeline.code.room());
        let machine = Machine::new(isa, &timeline.code, room.address.add(strips), STEPS);
        Self { timeline, machine, room, steps: 0..0, step: 0 }
    }

    /// Makes this the step at hand, of those before `end`.
    pub unsafe fn move_to(&mut self, step: usize, end: usize) {
        self.step = step;
        if self.steps.contains(&step) || self.timeline.nodes.is_empty() {
            return;
        }
        self.steps = step..end.min(step + STEPS);
        let indices = self.room.address.add(self.timeline.nodes.len() * STRIP_BYTES);
        for (lane, index) in self.steps.clone().enumerate() {
            match self.timeline.model.dtype {
                DType::F32 => indices.cast::<f32>().add(lane).write(index as f32),
                _ => indices.cast::<f64>().add(lane).write(index as f64),
            }
        }
        for &port in &self.machine.code.ports {
            let operand = usize::from(port.operand);
            let address =
                if operand == X + self.timeline.model.init.len() { indices } else { self.strip(operand) };
            self.machine.bind(port, Cursor { address, pitch: 0, step: port.dtype.size() });
        }
        self.machine.evaluate(0..1, 0..self.steps.len(), &[]);
    }

    /// Where every lane finds the value of an operand at the step at hand.
    pub unsafe fn cursor(&self, operand: usize, dtype: DType) -> Cursor {
        Cursor {
            address: self.strip(operand).add((self.step - self.steps.start) * dtype.size()),
            pitch: 0,
            step: 0,
        }
    }

    unsafe fn strip(&self, operand: usize) -> *mut u8 {
        self.room.address.add((operand - self.timeline.first_operand) * STRIP_BYTES)
    }
}
