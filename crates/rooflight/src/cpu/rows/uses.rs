//! Which stage of a row program computes each node, and what must be kept for later ones.

use crate::cpu::map::overwritten_by;
use crate::plan::{
    BinaryOp, Measure, Node, NodeId, Output, Per, RowsPlan, Stages, Step, needed, needed_after,
};

/// A value that takes more instructions than this is held, since that takes a store and a load.
const CHEAP: u8 = 2;

#[derive(Clone, Copy, Default)]
pub struct NodeUse {
    /// Whether it differs from row to row, and only so.
    pub is_per_row: bool,
    /// Whether it is one of those, and is kept in memory.
    pub is_kept: bool,
    /// The first stage that can know it.
    pub ready: usize,
    /// The stage that computes its elements and the last that reads them, if they are held in between.
    pub held: Option<[usize; 2]>,
    /// Whether it is a softmax whose measure leaves the exponentials. They are then what is held.
    pub is_left: bool,
}

/// What one stage must give.
#[derive(Clone, Default)]
pub struct StageResults {
    /// The nodes of the statistics that it feeds.
    pub statistics: Vec<NodeId>,
    /// The numbers of the outputs that it writes.
    pub outputs: Vec<usize>,
}

pub struct Uses {
    pub nodes: Vec<NodeUse>,
    pub stages: Vec<StageResults>,
}

/// The measure of a node, if it is the softmax of the very value that was measured.
pub fn softmax_of(nodes: &[Node], id: NodeId) -> Option<NodeId> {
    let Node { step: Step::Normalise { measure, x, log: false }, dtype } = nodes[usize::from(id)] else {
        return None;
    };
    let own = nodes[usize::from(measure)];
    (matches!(own.step, Step::Measure(Measure::Exponentials(_), fed) if fed == x) && own.dtype == dtype)
        .then_some(measure)
}

impl Uses {
    /// Unless it `holds` values, each stage computes from the inputs all that it needs. Only in rows of
    /// `one_tile` does a measure know the maximum by the time that it takes exponentials.
    pub fn of(plan: &RowsPlan, holds: bool, one_tile: bool) -> Self {
        let (program, lives) = (plan.program, Stages::of(plan));
        let nodes = &program.nodes[..];
        let mut uses = Self {
            nodes: vec![NodeUse::default(); nodes.len()],
            stages: vec![StageResults::default(); lives.count],
        };
        let mut costs = vec![0u8; nodes.len()];
        let results: Vec<_> = plan.outputs.iter().map(|output| output.node).collect();
        for (id, node) in needed(nodes, &results) {
            let (life, arguments) = (lives.life(id), node.step.arguments().into_iter().map(usize::from));
            let own = match node.step {
                Step::Input(input) if program.draw(input.into()).is_none() => 1,
                Step::Binary(BinaryOp::Add | BinaryOp::Subtract | BinaryOp::Multiply, ..) | Step::Cast(_) => {
                    1
                }
                _ => CHEAP + 1,
            };
            let varies = matches!(node.step, Step::Input(_) | Step::Take(..))
                || node.step.is_statistic()
                || arguments.clone().any(|argument| uses.nodes[argument].is_per_row);
            if life.per_element {
                costs[usize::from(id)] =
                    arguments.fold(own, |cost: u8, argument| cost.saturating_add(costs[argument]));
            }
            let (is_per_row, is_kept, ready) =
                (varies && !life.per_element, node.step.is_statistic(), life.ready.into());
            let is_left = holds && one_tile && life.per_element && softmax_of(nodes, id).is_some();
            uses.nodes[usize::from(id)] = NodeUse { is_per_row, is_kept, ready, held: None, is_left };
            if is_kept {
                uses.stages[ready - 1].statistics.push(id);
            }
        }
        for (number, &Output { origin, node, per }) in plan.outputs.iter().enumerate() {
            // So every other stage leaves the inputs alone, and can be run again.
            let is_last = matches!(per, Per::Column { .. }) || overwritten_by(program, origin) != 0;
            let stage = if is_last { lives.count - 1 } else { uses.nodes[usize::from(node)].ready };
            uses.stages[stage].outputs.push(number);
        }
        uses.follow_elements(plan, |id| holds && costs[id] > CHEAP);
        uses.follow_rows(plan);
        uses
    }

    fn follow_elements(&mut self, plan: &RowsPlan, is_worth_holding: impl Fn(usize) -> bool) {
        let nodes = &plan.program.nodes[..];
        let mut firsts: Vec<_> = self.nodes.iter().map(|own| own.is_left.then(|| own.ready - 1)).collect();
        for (stage, results) in self.stages.iter().enumerate() {
            let fed = results.statistics.iter().map(|&id| nodes[usize::from(id)].step.arguments()[0]);
            let outputs = results.outputs.iter().map(|&number| plan.outputs[number]);
            let roots: Vec<_> =
                fed.chain(outputs.filter(|own| own.per != Per::Row).map(|own| own.node)).collect();
            let is_known =
                |id: NodeId| self.nodes[usize::from(id)].is_per_row || firsts[usize::from(id)].is_some();
            let reached: Vec<_> =
                needed_after(nodes, &roots, is_known).map(|(id, _)| usize::from(id)).collect();
            for id in reached {
                let own = &mut self.nodes[id];
                own.is_kept |= own.is_per_row;
                own.held = firsts[id].map(|first| [first, stage]);
                if is_worth_holding(id) {
                    firsts[id].get_or_insert(stage);
                }
            }
        }
    }

    /// From the last stage to the first, since each may want values of those before.
    fn follow_rows(&mut self, plan: &RowsPlan) {
        let nodes = &plan.program.nodes[..];
        for stage in (1..self.stages.len()).rev() {
            let outputs = self.stages[stage].outputs.iter().map(|&number| plan.outputs[number]);
            let stored = outputs.filter(|own| own.per == Per::Row).map(|own| own.node);
            let roots: Vec<_> = self.computed_per_row(plan, stage).chain(stored).collect();
            let is_known = |id| self.is_known_per_row(plan, id, stage);
            let wanted: Vec<_> =
                needed_after(nodes, &roots, is_known).filter(|&(id, _)| is_known(id)).collect();
            wanted.into_iter().for_each(|(id, _)| self.nodes[usize::from(id)].is_kept = true);
        }
    }

    /// Whether it is a value per row that exists before this stage computes its own.
    pub fn is_known_per_row(&self, plan: &RowsPlan, id: NodeId, stage: usize) -> bool {
        let own = self.nodes[usize::from(id)];
        own.is_per_row && (own.ready < stage || plan.program.nodes[usize::from(id)].step.is_statistic())
    }

    /// The values per row that this stage computes and keeps.
    pub fn computed_per_row(&self, plan: &RowsPlan, stage: usize) -> impl Iterator<Item = NodeId> {
        let own = (0..).zip(&self.nodes).filter(move |(_, own)| own.is_kept && own.ready == stage);
        own.map(|(id, _)| id).filter(move |&id| !self.is_known_per_row(plan, id, stage))
    }
}
