//! Prints the stages of a row program, for `row_program.cu` and `row_program_bricks.cu`.
//!
//! Node 7 is `n7` for a vector of elements and `r7` for a row. Its tile is `t7`, and its statistic `s7`. Operand 3 is
//! `line3` or `out3`.

use std::fmt::Write;

use super::key::{Loading, OutputKey, StagedProgram};
use super::shortcuts::{Pick, one_position};
use crate::cuda::prelude::{Constant, define};
use crate::cuda::program::value_of;
use crate::cuda::reduce::{reduction_name, value_type};
use crate::plan::{Measure, Node, NodeId, OUT, Per, SourceKey, Step, X, needed_after};

/// The statistics in one meeting, for whose states a block has shared memory.
const MOST_MET: usize = 6;

macro_rules! put {
    ($text:expr, $($line:tt)*) => {{
        let _ = write!($text, $($line)*);
        $text.push(' ');
    }};
}

struct Printer<'a> {
    program: &'a StagedProgram,
    /// The statistics, in the order of their stages.
    statistics: Vec<NodeId>,
    text: String,
    /// What asks for a later row's inputs.
    asks: String,
    /// For each node: whether its value for the row is declared, and whether its tile is filled.
    is_known: Vec<bool>,
    is_held: Vec<bool>,
    /// The looks at tiles so far. See `reread`.
    looks: usize,
    most_met: usize,
    meetings: usize,
}

impl Constant for StagedProgram {
    fn declare(&self, _: &str, prelude: &mut String) {
        let ids = 0..self.nodes.len() as NodeId;
        let is_fed =
            |&id: &NodeId| self.nodes[usize::from(id)].step.is_statistic() && self.stages.life(id).is_used();
        let mut statistics: Vec<_> = ids.filter(is_fed).collect();
        statistics.sort_by_key(|&id| self.stages.life(id).ready);
        let unset = vec![false; self.nodes.len()];
        let mut printer = Printer {
            program: self,
            statistics,
            text: String::new(),
            asks: String::new(),
            is_known: unset.clone(),
            is_held: unset,
            looks: 0,
            most_met: 1,
            meetings: 0,
        };
        printer.inputs();
        self.only
            .map_or(0..self.stages.count as u16, |stage| stage..stage + 1)
            .for_each(|stage| printer.stage(stage));

        let (mut before, mut after) = (String::new(), String::new());
        for (operand, output) in self.stored().filter(|(_, output)| matches!(output.per, Per::Column { .. }))
        {
            put!(before, "BandSums<{}> out{operand};", output.dtype.compute());
            put!(after, "out{operand}.store(p.origins[{operand}], p.pitch, run);");
        }
        let is_banded = !before.is_empty();
        is_banded.declare("banded", prelude);
        (self.inputs.len() + self.outputs.len()).declare("operands", prelude);
        self.words.declare("words", prelude);
        printer.most_met.declare("most_met", prelude);
        (1 + usize::from(is_banded || printer.meetings > 1)).declare("sides", prelude);
        for (name, text) in
            [("asks", printer.asks), ("before_rows", before), ("stages", printer.text), ("after_rows", after)]
        {
            define(name, format_args!("{text}"), prelude);
        }
    }
}

impl StagedProgram {
    /// Whether only values per row are left to do after this stage.
    fn ends_with_rows(&self, stage: u16) -> bool {
        let is_done = |output: &OutputKey| match output.per {
            Per::Row => true,
            Per::Element => self.stages.life(output.node).ready <= stage,
            Per::Column { .. } => false,
        };
        self.only.is_some()
            || (usize::from(stage) + 2 == self.stages.count && self.outputs.iter().all(is_done))
    }

    fn one_position(&self, id: NodeId) -> Option<(usize, NodeId)> {
        one_position(&self.nodes, &self.stages, id, |input| self.inputs[input].0.source == SourceKey::Counted)
    }

    /// The outputs that this launch stores, each with its number among the operands.
    fn stored(&self) -> impl Iterator<Item = (usize, OutputKey)> {
        let stores = self.only.is_none_or(|stage| usize::from(stage) + 1 == self.stages.count);
        let operands = [OUT].into_iter().chain(X + self.inputs.len()..);
        operands.zip(self.outputs.iter().copied()).filter(move |_| stores)
    }
}

impl Printer<'_> {
    fn node(&self, id: NodeId) -> Node {
        self.program.nodes[usize::from(id)]
    }

    fn is_per_element(&self, id: NodeId) -> bool {
        self.program.stages.life(id).per_element
    }

    /// Declares the lines, and starts the early loads. The compiler drops what this launch does not use.
    fn inputs(&mut self) {
        let program = self.program;
        for (operand, (input, _)) in (X..).zip(&program.inputs) {
            put!(self.text, "const auto line{operand} = LINE({operand}, VECTOR, {input});");
        }
        let mut roots: Vec<_> = program.stored().map(|(_, output)| output.node).collect();
        roots.extend(
            self.statistics.iter().filter(|&&id| program.only.is_none_or(|stage| self.is_fed_in(id, stage))),
        );
        let is_recalled = |id: NodeId| {
            program.nodes[usize::from(id)].step.is_statistic()
                && program.only.is_some_and(|stage| program.stages.life(id).ready <= stage)
        };
        if program.inputs.iter().any(|&(_, loading)| loading == Loading::Ordered) {
            put!(self.text, "await_orders();");
        }
        for (id, node) in needed_after(&program.nodes, &roots, is_recalled) {
            let Step::Input(input) = node.step else { continue };
            let (operand, (key, loading)) = (X + usize::from(input), program.inputs[usize::from(input)]);
            if !self.is_per_element(id) {
                let key = key.of_one_element();
                put!(self.text, "const auto r{id} = unpack(LINE({operand}, 1, {key}).raw(0, run.all()));");
                self.is_known[usize::from(id)] = true;
            } else if loading == Loading::Ordered {
                put!(self.text, "auto t{id} = Inbox<{operand}, {}>::collect();", key.dtype);
                put!(
                    self.asks,
                    "Inbox<{operand}, {}>::order(LINE({operand}, VECTOR, {key}), run);",
                    key.dtype
                );
                self.is_held[usize::from(id)] = true;
            } else if matches!(loading, Loading::Early | Loading::Announced) {
                put!(self.text, "auto t{id} = load_run(line{operand}, run, seen);");
                if loading == Loading::Announced {
                    put!(self.asks, "announce(LINE({operand}, VECTOR, {key}), run);");
                }
                self.is_held[usize::from(id)] = true;
            } else if loading == Loading::Prefetched {
                put!(self.text, "prefetch_run(line{operand}, run);");
            }
        }
        put!(self.text, "AFTER_LOADS");
    }

    fn is_fed_in(&self, statistic: NodeId, stage: u16) -> bool {
        self.program.stages.life(statistic).ready == stage + 1
    }

    fn stage(&mut self, stage: u16) {
        let program = self.program;
        let fed: Vec<_> = self.statistics.iter().copied().filter(|&id| self.is_fed_in(id, stage)).collect();
        let is_due =
            |output: &OutputKey| program.only.is_some() || program.stages.life(output.node).ready == stage;
        let (for_rows, outputs): (Vec<_>, Vec<_>) = program
            .stored()
            .filter(|(_, output)| is_due(output))
            .partition(|(_, output)| output.per == Per::Row);

        let picks: Vec<_> = program.picks.iter().filter(|pick| fed.contains(&pick.statistic)).collect();
        let folded: Vec<_> =
            fed.iter().copied().filter(|&id| picks.iter().all(|pick| pick.statistic != id)).collect();
        let mut roots: Vec<_> = folded.iter().map(|&id| self.node(id).step.arguments()[0]).collect();
        roots.extend(picks.iter().flat_map(|pick| [pick.wanted, pick.value]));
        roots.extend(outputs.iter().map(|(_, output)| output.node));
        let is_at_hand = |id: NodeId| !self.is_per_element(id) || self.is_held[usize::from(id)];
        let elements: Vec<_> = needed_after(&program.nodes, &roots, is_at_hand).collect();
        let of_rows = elements.iter().map(|&(id, _)| id).filter(|&id| !self.is_per_element(id));
        self.for_row(&of_rows.chain(for_rows.iter().map(|(_, output)| output.node)).collect::<Vec<_>>());
        fed.iter().for_each(|&id| self.declare_statistic(id));
        self.for_elements(stage, &elements, &folded, &outputs);
        for &&Pick { statistic, positions, wanted, value } in &picks {
            let from = if self.is_per_element(value) { 't' } else { 'r' };
            put!(self.text, "s{statistic}.pick(run, line{positions}.place(r{wanted}[0]), {from}{value});");
        }
        for (operand, OutputKey { node, dtype, .. }) in for_rows {
            put!(
                self.text,
                "store_for_row<{dtype}>(origins[{operand}], run.offsets[{operand}], run, r{node});"
            );
        }
        self.meet(stage, &fed);
    }

    /// Computes these values, which are the same all along a row.
    fn for_row(&mut self, wanted: &[NodeId]) {
        let program = self.program;
        let is_leaf = |id: NodeId| self.is_known[usize::from(id)] || self.node(id).step.is_statistic();
        for (id, node) in needed_after(&program.nodes, wanted, is_leaf).collect::<Vec<_>>() {
            if std::mem::replace(&mut self.is_known[usize::from(id)], true) {
                continue;
            }
            if node.step.is_statistic() && program.only.is_some() {
                self.declare_statistic(id);
                put!(self.text, "meetings.recall(run, {}, s{id});", self.number_of(id));
            }
            let value = match node.step {
                Step::Reduce(.., divisor) => {
                    format!("s{id}.finish<{}>(words[{divisor}])", node.dtype.compute())
                }
                Step::Measure(..) => format!("s{id}.finish(p.inverse_length)"),
                Step::Take(input, index) => {
                    let key = program.inputs[usize::from(input)].0.of_one_element();
                    format!("LINE({}, 1, {key}).raw(0, run.all()).taken(r{index})", X + usize::from(input))
                }
                _ => value_of(node, 'r', "1"),
            };
            put!(self.text, "const auto r{id} = {value};");
        }
    }

    fn number_of(&self, statistic: NodeId) -> usize {
        self.statistics.iter().position(|&id| id == statistic).expect("it is one")
    }

    fn declare_statistic(&mut self, id: NodeId) {
        let Node { step, dtype } = self.node(id);
        let scalar = |slot| format!("bit_cast<{dtype}>(words[{slot}])");
        match step {
            Step::Reduce(reduction, x, _) => {
                let value = value_type(reduction, self.node(x).dtype, dtype);
                put!(self.text, "Reducing<{}, {value}> s{id};", reduction_name(reduction));
            }
            Step::Measure(Measure::Exponentials(gain), _) => {
                let has_entropy = self.program.nodes.iter().any(|node| node.step == Step::Entropy(id));
                let gain = gain.map_or("1".into(), scalar);
                put!(self.text, "Exponentials<{dtype}, {has_entropy}> s{id}({gain});");
            }
            Step::Measure(Measure::Moments { centred, eps }, _) => {
                put!(self.text, "RowMoments<{dtype}, {centred}> s{id}({});", scalar(eps));
            }
            _ => unreachable!("it is a statistic"),
        }
    }

    /// Goes through the run once, computing `elements` from the tiles and the inputs.
    fn for_elements(
        &mut self,
        stage: u16,
        elements: &[(NodeId, Node)],
        fed: &[NodeId],
        outputs: &[(usize, OutputKey)],
    ) {
        let (program, look) = (self.program, self.look(1));
        let mut body = String::new();
        for &(id, node) in elements.iter().filter(|(_, node)| !matches!(node.step, Step::Measure(..))) {
            let (life, exact) = (program.stages.life(id), node.exact_dtype());
            let is_measured =
                fed.iter().any(|&own| matches!(self.node(own).step, Step::Measure(_, x) if x == id));
            let is_kept =
                is_measured || (program.only.is_none() && life.per_element && life.held && life.last > stage);
            let mut has_tile = self.is_held[usize::from(id)];
            let value = match node.step {
                _ if has_tile && program.only.is_none() && life.first < life.last => {
                    format!("reread<{look}>(t{id}[k])")
                }
                _ if has_tile => format!("unpack(t{id}[k])"),
                _ if !life.per_element => format!("splat<VECTOR>(r{id}[0])"),
                Step::Input(input) if program.inputs[usize::from(input)].0.source == SourceKey::Stored => {
                    put!(self.text, "Tile<{exact}> t{id};");
                    put!(body, "load_ahead(t{id}, line{}, run, seen, k);", X + usize::from(input));
                    has_tile = true;
                    format!("unpack(t{id}[k])")
                }
                Step::Input(input) => {
                    format!("unpack(load_vector(line{}, run, seen, k))", X + usize::from(input))
                }
                Step::Take(input, index) => {
                    format!("load_vector(line{}, run, seen, k).taken(n{index})", X + usize::from(input))
                }
                _ => match program.one_position(id) {
                    Some((positions, wanted)) => format!("line{positions}.equal(vector_at(k), r{wanted}[0])"),
                    None => value_of(node, 'n', "VECTOR"),
                },
            };
            put!(body, "const auto n{id} = {value};");
            if is_kept && !has_tile {
                put!(self.text, "Tile<{exact}> t{id};");
                put!(body, "t{id}[k] = repack<{exact}>(n{id});");
            }
            self.is_held[usize::from(id)] = has_tile || is_kept;
        }
        for &id in fed {
            if let Step::Reduce(_, x, _) = self.node(id).step {
                put!(body, "s{id}.add(run, k, n{x});");
            }
        }
        let mut after = String::new();
        for &(operand, OutputKey { node, per, dtype, access }) in outputs {
            if per == Per::Element {
                put!(
                    self.text,
                    "Writer<{dtype}, Access::{access:?}> out{operand}{{LINE({operand}, VECTOR, {dtype}, Access::{access:?}, Stored)}};"
                );
                put!(after, "out{operand}.finish(run);");
            }
            put!(body, "out{operand}.{}(run, k, n{node});", if per == Per::Element { "put" } else { "add" });
        }
        put!(self.text, "UNROLLED for (int k = 0; k < DEPTH; k++) {{ {body}}} {after}");
    }

    /// The number of the first of so many more looks at tiles.
    fn look(&mut self, count: usize) -> usize {
        self.looks += count;
        self.looks - count
    }

    fn meet(&mut self, stage: u16, fed: &[NodeId]) {
        for &id in fed {
            if let Step::Measure(_, x) = self.node(id).step {
                let look = self.look(2);
                put!(self.text, "s{id}.measure<{look}>(t{x}, run);");
            }
        }
        for met in fed.chunks(MOST_MET) {
            let names: Vec<_> = met.iter().map(|id| format!("s{id}")).collect();
            let is_last = self.program.ends_with_rows(stage) && met.last() == fed.last();
            let (first, names) = (self.number_of(met[0]), names.join(", "));
            put!(self.text, "meetings.meet<{is_last}>(run, {first}, {names});");
            (self.most_met, self.meetings) = (self.most_met.max(met.len()), self.meetings + 1);
        }
    }
}
