//! A row program, compiled for its tiling: two routines for each stage, and the operands that join them.

use std::ops::Range;

use super::statistic::Statistic;
use super::uses::{Uses, softmax_of};
use crate::DType;
use crate::cpu::map::{Destination, Routine, Supplied, TileForm, is_stored, overwritten_by};
use crate::cpu::simd::Isa;
use crate::cpu::tiling::Tiling;
use crate::cpu::tuning::{CACHE_LINE, CHAIN_VECTORS, HELD_BYTES, MAX_LANES, PACKED_ROW};
use crate::plan::{NodeId, Origin, Output, Per, ROW_OPERANDS, RowsPlan, Step, Walk, X};

/// Where an operand is. The plan's come first, then the kept, the held and the fed.
#[derive(Clone, Copy)]
pub enum Storage {
    Plan(Origin),
    /// In place of an output per column, the sums that it is being given, with their number among such.
    Sums(usize),
    /// A bundle's array of this number, with a value for each row.
    Kept(usize, DType),
    /// A bundle's tiles of this number, which one stage leaves for later ones.
    Held(usize),
    /// A tile on its way to a statistic.
    Fed,
}

pub struct StageScript {
    pub statistics: Vec<Statistic>,
    /// The operands of which it prefetches the next bundle's tile. Each is cut into a part for each byte of an element,
    /// and these are the stage's.
    pub prefetched: Vec<(usize, Range<usize>)>,
}

pub struct Script {
    /// Each stage's for its values per row, and then for its elements.
    pub routines: Vec<Routine>,
    pub stages: Vec<StageScript>,
    pub operands: Vec<Storage>,
    pub kept: usize,
    pub held: usize,
    /// Of one held tile.
    pub held_pitch: usize,
}

impl Script {
    /// `streamed` has a bit for each such output. Without `may_hold`, only values per row pass between stages.
    pub fn compile(
        isa: Isa,
        plan: &RowsPlan,
        tiling: &Tiling<ROW_OPERANDS>,
        may_hold: bool,
        streamed: u32,
    ) -> Self {
        let mut writer = ScriptWriter::new(isa, plan, tiling, may_hold);
        if tiling.runs() > 1 && writer.script.held_bytes(tiling) > HELD_BYTES {
            writer = ScriptWriter::new(isa, plan, tiling, false);
        }
        for stage in 0..writer.uses.stages.len() {
            writer.add_rows(stage);
            writer.add_elements(stage);
        }
        if tiling.bundles() > 1 {
            writer.share_prefetches(streamed);
        }
        writer.script
    }

    /// For one bundle.
    pub fn held_bytes(&self, tiling: &Tiling<ROW_OPERANDS>) -> usize {
        (self.held * self.held_pitch).saturating_mul(tiling.runs())
    }

    pub fn per_row(stage: usize) -> usize {
        2 * stage
    }

    pub fn per_element(stage: usize) -> usize {
        2 * stage + 1
    }

    /// Whether the routine of this number has anything to do.
    pub fn has_work(&self, routine: usize) -> bool {
        self.routines[routine].code.length() > 0
    }
}

struct ScriptWriter<'a> {
    isa: Isa,
    plan: &'a RowsPlan<'a>,
    tiling: &'a Tiling<'a, ROW_OPERANDS>,
    uses: Uses,
    /// The operand of each node that is kept or held.
    places: Vec<usize>,
    first_fed: usize,
    script: Script,
}

impl<'a> ScriptWriter<'a> {
    fn new(isa: Isa, plan: &'a RowsPlan, tiling: &'a Tiling<ROW_OPERANDS>, holds: bool) -> Self {
        let (uses, nodes) = (Uses::of(plan, holds, tiling.runs() == 1), &plan.program.nodes);
        let mut sums = 0..;
        let mut outputs = plan.outputs.iter().map(|output| match output.per {
            Per::Column { .. } => Storage::Sums(sums.next().expect("it has no end")),
            _ => Storage::Plan(output.origin),
        });
        let mut operands = Vec::with_capacity(plan.operands() + 16);
        operands.extend(outputs.next());
        operands.extend(plan.program.inputs.iter().map(|&input| Storage::Plan(input)).chain(outputs));

        let (mut places, mut kept) = (vec![0; nodes.len()], 0);
        for id in (0..nodes.len()).filter(|&id| uses.nodes[id].is_kept) {
            let count = Statistic::values_of(nodes[id]);
            places[id] = operands.len();
            operands
                .extend((kept..kept + count).map(|number| Storage::Kept(number, nodes[id].dtype.compute())));
            kept += count;
        }
        // Tiles that no later stage reads are used again.
        let mut spans: Vec<_> = (0..nodes.len()).filter_map(|id| Some((uses.nodes[id].held?, id))).collect();
        spans.sort_unstable();
        let (mut lasts, mut widest) = (Vec::new(), 0);
        for ([first, last], id) in spans {
            let number = lasts.iter().position(|&last| last < first).unwrap_or(lasts.len());
            lasts.resize(lasts.len().max(number + 1), last);
            (lasts[number], places[id]) = (last, operands.len() + number);
            widest = nodes[id].exact_dtype().size().max(widest);
        }
        operands.extend((0..lasts.len()).map(Storage::Held));

        let held_pitch = (tiling.width * tiling.run * widest).next_multiple_of(CACHE_LINE);
        let (routines, stages) = (Vec::with_capacity(2 * uses.stages.len()), Vec::new());
        let (first_fed, held) = (operands.len(), lasts.len());
        let script = Script { routines, stages, operands, kept, held, held_pitch };
        Self { isa, plan, tiling, uses, places, first_fed, script }
    }

    /// Of a node that is kept or held.
    fn supplied(&self, id: NodeId, per_row: bool) -> Supplied {
        let (node, own) = (self.plan.program.nodes[usize::from(id)], self.uses.nodes[usize::from(id)]);
        let dtype = if own.is_kept { node.dtype.compute() } else { node.exact_dtype() };
        Supplied { operand: self.places[usize::from(id)], dtype, per_row, lacks_factor: own.is_left }
    }

    fn destination(&self, id: NodeId) -> Destination {
        let Supplied { operand, dtype, .. } = self.supplied(id, false);
        Destination::new(id, operand, dtype)
    }

    /// Those of a stage's outputs that are per row, or else the others.
    fn outputs(&self, stage: usize, per_row: bool) -> impl Iterator<Item = Destination> {
        let numbers = self.uses.stages[stage].outputs.iter().copied();
        numbers.filter(move |&number| (self.plan.outputs[number].per == Per::Row) == per_row).map(|number| {
            let Output { origin, node, per } = self.plan.outputs[number];
            let own = Destination::new(node, self.plan.operand_of(number), origin.dtype);
            match per {
                Per::Column { .. } => Destination { dtype: origin.dtype.compute(), adds: true, ..own },
                _ => Destination { overwrites: overwritten_by(self.plan.program, origin), ..own },
            }
        })
    }

    /// Its tile is one line, with an element for each of a bundle's rows.
    fn add_rows(&mut self, stage: usize) {
        let Self { isa, plan, tiling, .. } = *self;
        let kept = self.uses.computed_per_row(plan, stage).map(|id| self.destination(id));
        let mut destinations: Vec<_> = kept.chain(self.outputs(stage, true)).collect();
        destinations.sort_by_key(|own| own.node);
        let supplied = |id| self.uses.is_known_per_row(plan, id, stage).then(|| self.supplied(id, false));
        let column_stride =
            &|operand| if operand < plan.operands() { tiling.across.strides[operand] } else { 1 };
        let elements = if tiling.width < CHAIN_VECTORS * MAX_LANES { 0 } else { plan.lines.outer.count() };
        let form = TileForm { columns: tiling.width, column_stride, shortest_row: PACKED_ROW, elements };
        let mut routine = Routine::default();
        routine.compile(isa, plan.program, &destinations, &supplied, form);
        self.script.routines.push(routine);
    }

    fn add_elements(&mut self, stage: usize) {
        let Self { isa, plan, tiling, .. } = *self;
        let nodes = &plan.program.nodes;
        let begins_here =
            |&id: &NodeId| self.uses.nodes[usize::from(id)].held.is_some_and(|[first, _]| first == stage);
        let (left, held): (Vec<_>, Vec<_>) = (0..nodes.len() as NodeId)
            .filter(begins_here)
            .partition(|&id| self.uses.nodes[usize::from(id)].is_left);
        let held = held.into_iter().map(|id| self.destination(id));
        let mut destinations: Vec<_> = held.chain(self.outputs(stage, false)).collect();

        let (mut statistics, mut next_fed) = (Vec::new(), self.first_fed);
        for &id in &self.uses.stages[stage].statistics {
            let node = nodes[usize::from(id)];
            let x = node.step.arguments()[0];
            let (own, usage) = (nodes[usize::from(x)], self.uses.nodes[usize::from(x)]);
            let stored = destinations.iter().find(|own| own.node == x && own.operand >= self.first_fed);
            let fed = match (own.step, stored) {
                _ if usage.held.is_some() && !usage.is_left => {
                    (self.places[usize::from(x)], own.exact_dtype())
                }
                (Step::Input(input), _) if !usage.is_per_row => (X + usize::from(input), own.dtype),
                (_, Some(stored)) => (stored.operand, stored.dtype),
                _ => {
                    destinations.push(Destination::new(x, next_fed, own.dtype.compute()));
                    next_fed += 1;
                    (next_fed - 1, own.dtype.compute())
                }
            };
            let mut statistic =
                Statistic::new(plan.program, node, fed, self.places[usize::from(id)] - plan.operands());
            let softmax = left.iter().find(|&&own| softmax_of(nodes, own) == Some(id));
            statistic.leaves = softmax.map(|&own| self.places[usize::from(own)]);
            statistics.push(statistic);
        }
        self.script.operands.resize(self.script.operands.len().max(next_fed), Storage::Fed);
        self.script.stages.push(StageScript { statistics, prefetched: Vec::new() });
        destinations.sort_by_key(|own| own.node);

        // Rows that a chain would leave ragged are packed into one, for which each row's values are spread over a tile.
        let along_rows = tiling.walk == Walk::Rows;
        let (axis, columns) =
            if along_rows { (tiling.along, tiling.run) } else { (tiling.across, tiling.width) };
        let goes_by_rows =
            columns.is_multiple_of(CHAIN_VECTORS * MAX_LANES) || (along_rows && tiling.width == 1);
        let supplied = |id: NodeId| {
            let own = self.uses.nodes[usize::from(id)];
            let is_known = own.is_per_row || own.held.is_some_and(|[first, _]| first < stage);
            is_known.then(|| self.supplied(id, own.is_per_row && along_rows && goes_by_rows))
        };
        let column_stride = &|operand: usize| match self.script.operands[operand] {
            Storage::Plan(_) => axis.strides[operand],
            Storage::Kept(..) if along_rows => 0,
            _ => 1,
        };
        let shortest_row = if goes_by_rows { PACKED_ROW } else { usize::MAX };
        let form = TileForm { columns, column_stride, shortest_row, elements: plan.lines.count() };
        let mut routine = Routine::default();
        routine.compile(isa, plan.program, &destinations, &supplied, form);
        self.script.routines.push(routine);
    }

    /// Memory is busy all the time if each stage prefetches in proportion to its work.
    fn share_prefetches(&mut self, streamed: u32) {
        let (plan, tiling, script) = (self.plan, self.tiling, &mut self.script);
        let wanted =
            script.operands[..plan.operands()].iter().enumerate().filter_map(|(operand, &storage)| {
                let Storage::Plan(origin) = storage else { return None };
                let is_input = (X..X + plan.program.inputs.len()).contains(&operand);
                let is_fresh =
                    is_input || (overwritten_by(plan.program, origin) == 0 && streamed >> operand & 1 == 0);
                let moves = tiling.along.strides[operand] != 0 && tiling.across.strides[operand] != 0;
                (is_stored(plan.program, operand) && is_fresh && moves)
                    .then_some((operand, origin.dtype.size()))
            });
        let work = |stage| script.routines[Script::per_element(stage)].code.length();
        let (parts, all_work): (usize, usize) =
            (wanted.clone().map(|(_, size)| size).sum(), (0..script.stages.len()).map(work).sum());
        let mut done = 0;
        for (stage, own) in script.stages.iter_mut().enumerate().filter(|&(stage, _)| work(stage) > 0) {
            let [start, end] =
                [done, done + work(stage)].map(|done| (done * parts + all_work / 2) / all_work);
            let mut first = 0;
            for (operand, size) in wanted.clone() {
                let share = start.saturating_sub(first)..end.saturating_sub(first).min(size);
                own.prefetched.extend((!share.is_empty()).then_some((operand, share)));
                first += size;
            }
            done += work(stage);
        }
    }
}
