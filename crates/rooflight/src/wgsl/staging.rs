//! Prints the stages of a row program, for `rows.wgsl`.
//!
//! In the code, `tile3` has a thread's elements of node 3, `row3` its value for each of the thread's lines if it is
//! the same all along one, and `states3` the states of a statistic.

use std::fmt::Write;

use arrayvec::ArrayVec;

use super::listing::{Evaluation, INPUT_NAMES, Printer, fold_of, indented, unrolled};
use super::operand::ShaderOperand;
use super::prelude::{Prelude, capitals};
use super::space::Access;
use super::tuning::MOST_BAND_ROWS;
use crate::plan::{Life, MAX_OUTPUTS, Measure, Node, NodeId, Per, SourceKey, Stages, Step, needed};

pub const OUTPUT_NAMES: [&str; MAX_OUTPUTS] =
    ["out0", "out1", "out2", "out3", "out4", "out5", "out6", "out7"];

/// How much of a row program one dispatch runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Portion {
    /// Every stage, by teams that hold their rows.
    Whole,
    /// Stores the slices' states of the statistics that this stage feeds, as the entries of the first output.
    Measure(u16),
    /// Stores the outputs.
    Apply,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Staging {
    pub stages: Stages,
    pub outputs: ArrayVec<(NodeId, Per), MAX_OUTPUTS>,
    pub portion: Portion,
    /// A bit for each input that is loaded at the start, although only a later stage needs it.
    pub early: u32,
    /// The input that counts the queries, if rows are causal.
    pub query: Option<usize>,
}

/// The statistics that some output needs. Merged states have an entry for each.
pub fn statistics<'a>(nodes: &'a [Node], stages: &'a Stages) -> impl Iterator<Item = NodeId> {
    (0..nodes.len() as NodeId)
        .filter(|&id| nodes[usize::from(id)].step.is_statistic() && is_used(stages.life(id)))
}

fn is_used(life: Life) -> bool {
    life.first <= life.last
}

impl Staging {
    pub fn print(&self, mut printer: Printer<'_>, operands: &[ShaderOperand]) {
        let nodes = &printer.listing.nodes[..];
        let statistics: Vec<_> = statistics(nodes, &self.stages).collect();
        printer.pinned =
            needed(nodes, &statistics).filter(|&own| self.must_pin(own)).map(|(id, _)| id).collect();
        let mut writer =
            StageWriter { staging: self, printer, nodes, operands, statistics, code: String::new() };
        writer.write_stages();
        let StageWriter { printer: Printer { prelude, .. }, code, .. } = writer;
        prelude.line(format_args!("fn run_stages(early: Early) {{\n{}}}", indented(&code)));
        self.print_early_loads(prelude);

        let mut sums = String::new();
        for (&(_, per), name) in self.stored().iter().zip(OUTPUT_NAMES) {
            match per {
                Per::Element => prelude.instantiate("tile_store", name, &[]),
                Per::Row => {}
                Per::Column { .. } => {
                    prelude.instantiate("band", name, &[]);
                    let _ = writeln!(sums, "    {name}_store_sums(band);");
                }
            }
        }
        prelude.declare("MOST_BAND_ROWS", MOST_BAND_ROWS.into());
        prelude.line(format_args!("fn store_sums(band: u32) {{\n{sums}}}"));
    }

    fn print_early_loads(&self, prelude: &mut Prelude) {
        let (mut fields, mut loads) = (String::new(), String::new());
        for (_, [name, _]) in INPUT_NAMES.iter().enumerate().filter(|(input, _)| self.early >> input & 1 == 1)
        {
            let _ = write!(fields, "{name}: array<{name}_Raw, DEPTH>, ");
            loads += &unrolled("k", "DEPTH", &format!("early.{name}[k] = {name}_raw(index_of(k));"));
        }
        // A struct needs a field.
        prelude.line(format_args!("struct Early {{ {fields}unused: u32 }}"));
        let body = indented(&format!("var early: Early;\n{loads}return early;"));
        prelude.line(format_args!("fn load_early() -> Early {{\n{body}}}"));
    }

    /// The outputs that this portion stores.
    fn stored(&self) -> &[(NodeId, Per)] {
        if let Portion::Measure(_) = self.portion { &[] } else { &self.outputs }
    }

    /// What feeds a statistic must be the same value when a later stage or dispatch uses it, or the largest element
    /// would not be the row's maximum. Under fast maths only a pinned rounding is sure to be.
    fn must_pin(&self, (id, node): (NodeId, Node)) -> bool {
        let Life { first, last, held, .. } = self.stages.life(id);
        let rounds = matches!(
            node.step,
            Step::Unary(..) | Step::Binary(..) | Step::Powi(..) | Step::Variate(..) | Step::Normalise { .. }
        );
        rounds && node.dtype.is_float() && (first < last || held || self.portion != Portion::Whole)
    }
}

struct StageWriter<'a, 'p> {
    staging: &'a Staging,
    printer: Printer<'p>,
    nodes: &'a [Node],
    operands: &'a [ShaderOperand],
    statistics: Vec<NodeId>,
    code: String,
}

macro_rules! code {
    ($writer:ident, $($format:tt)*) => {{
        let line = format!($($format)*);
        let _ = writeln!($writer.code, "{}", line.trim_end());
    }};
}

impl StageWriter<'_, '_> {
    fn life(&self, id: NodeId) -> Life {
        self.staging.stages.life(id)
    }

    fn write_stages(&mut self) {
        let Staging { stages, portion, .. } = self.staging;
        let last = if let Portion::Measure(stage) = *portion { stage } else { stages.count as u16 - 1 };
        code!(self, "count_present();");
        if let Some(query) = self.staging.query {
            code!(self, "let query = {}_load(seat.index)[0].x;", INPUT_NAMES[query][0]);
        }
        let kept = self.kept_per_row();
        for stage in 0..=last {
            self.finish_statistics(stage);
            self.compute_per_row(stage, &kept);
            if *portion == Portion::Whole || stage == last {
                self.compute_tiles(stage);
                self.store_tiles(stage, last);
                self.fold_tiles(stage);
            }
        }
        for (&(id, per), name) in self.staging.stored().iter().zip(OUTPUT_NAMES) {
            if per == Per::Row {
                code!(
                    self,
                    "if is_leader() & (seat.slice == 0u) {{ {name}_store(seat.index, seat.lines, row{id}); }}"
                );
            }
        }
    }

    /// The statistics that a stage feeds, with their arguments.
    fn fed_in(&self, stage: u16) -> Vec<(NodeId, NodeId)> {
        let fed = self.statistics.iter().filter(|&&id| self.life(id).ready == stage + 1);
        fed.map(|&id| (id, self.nodes[usize::from(id)].step.arguments()[0])).collect()
    }

    /// Whether each node has a `row` variable: it is the same all along a row, and is needed beyond the steps that
    /// are computed with it.
    fn kept_per_row(&self) -> Vec<bool> {
        let mut kept = vec![false; self.nodes.len()];
        self.staging.outputs.iter().for_each(|&(id, _)| kept[usize::from(id)] = true);
        for (id, node) in (0..).zip(self.nodes).filter(|&(id, _)| is_used(self.life(id))) {
            let user = self.life(id);
            for argument in node.step.arguments() {
                kept[usize::from(argument)] |= user.per_element || user.ready > self.life(argument).ready;
            }
        }
        (0..).zip(kept).map(|(id, kept)| kept && !self.life(id).per_element).collect()
    }

    fn finish_statistics(&mut self, stage: u16) {
        for (entry, id) in self.statistics.clone().into_iter().enumerate() {
            if self.life(id).ready != stage {
                continue;
            }
            if self.staging.portion != Portion::Whole {
                code!(
                    self,
                    "let states{id} = merged_unpack(merged_raw_at(merged_entry(seat.index, {entry}u)));"
                );
            }
            let (fold, state, Node { step, dtype }) =
                (self.printer.fold(id), format!("states{id}[line]"), self.nodes[usize::from(id)]);
            let value = match step {
                Step::Measure(Measure::Moments { eps, .. }, _) => {
                    format!("{fold}_measure({state}, as_float(scalar({eps}u)))")
                }
                Step::Reduce(_, _, slot) if dtype.is_float() => {
                    let word = usize::from(fold_of(self.nodes, id).divides_by_share());
                    format!("{fold}_finish({state}, bitcast<f32>(scalar({slot}u)[{word}]))")
                }
                Step::Reduce(..) => {
                    format!("of_integer(wrapped({fold}_finish({state}, 1.0).xy, {}))", capitals(dtype))
                }
                _ => format!("{fold}_measure({state})"),
            };
            code!(
                self,
                "var row{id}: States;\n{}",
                unrolled("line", "LINES", &format!("row{id}[line] = {value};"))
            );
        }
    }

    fn compute_per_row(&mut self, stage: u16, kept: &[bool]) {
        let (stages, nodes) = (&self.staging.stages, self.nodes);
        let is_known =
            |id: NodeId| stages.life(id).ready < stage || nodes[usize::from(id)].step.is_statistic();
        let is_due = |&id: &NodeId| kept[usize::from(id)] && stages.life(id).ready == stage && !is_known(id);
        let results: Vec<_> =
            (0..nodes.len() as NodeId).filter(is_due).map(|id| (id, format!("row{id}"))).collect();
        if results.is_empty() {
            return;
        }
        results.iter().for_each(|(_, name)| code!(self, "var {name}: States;"));
        let code = self.printer.evaluate(Evaluation {
            results: &results,
            count: "LINES",
            known: &|id| is_known(id).then(|| format!("row{id}[i]")),
            load: &|input| format!("{}_load(seat.index)", INPUT_NAMES[input][0]),
        });
        code!(self, "{{\n{}}}", indented(&code));
    }

    fn compute_tiles(&mut self, stage: u16) {
        let Staging { stages, portion, early, query, .. } = self.staging;
        let is_whole = *portion == Portion::Whole;
        let is_held = |life: Life| is_whole && life.per_element && life.held && is_used(life);
        let held = (0..self.nodes.len() as NodeId)
            .filter(|&id| is_held(stages.life(id)) && stages.life(id).first == stage);
        let outputs = self.staging.stored().iter().filter(|&&(_, per)| per != Per::Row).map(|&(id, _)| id);
        let outputs = outputs.filter(|&id| !is_whole || stages.life(id).ready == stage);
        let mut wanted: Vec<_> =
            held.chain(outputs).chain(self.fed_in(stage).iter().map(|&(_, x)| x)).collect();
        wanted.sort_unstable();
        wanted.dedup();
        if wanted.is_empty() {
            return;
        }
        wanted.iter().for_each(|id| code!(self, "var tile{id}: Tile;"));
        let inlets = &self.printer.listing.inlets;
        let code = self.printer.evaluate(Evaluation {
            results: &wanted.iter().map(|&id| (id, format!("tile{id}[k]"))).collect::<Vec<_>>(),
            count: "VECTOR",
            known: &|id| match stages.life(id) {
                Life { per_element: false, .. } => Some(format!("row{id}[i % LINES]")),
                life => (is_held(life) && life.first < stage).then(|| format!("tile{id}[k][i]")),
            },
            load: &|input| match (INPUT_NAMES[input][0], inlets[input].source) {
                (name, _) if early >> input & 1 == 1 => format!("{name}_unpack(early.{name}[k])"),
                (name, SourceKey::Stored) if query.is_some() => format!("{name}_load(index_seen(k, query))"),
                (name, _) => format!("{name}_load(index_of(k))"),
            },
        });
        code!(self, "{}", unrolled("k", "DEPTH", &code));
    }

    fn copy_tile(&mut self, to: &str, from: &str) {
        code!(self, "{}", unrolled("k", "DEPTH", &format!("{to}[k] = {from}[k];")));
    }

    fn operand(&self, name: &str) -> Option<&ShaderOperand> {
        self.operands.iter().find(|operand| operand.name.0 == name)
    }

    /// The last stage that loads an input which this output could overwrite.
    fn last_load_beneath(&self, output: &ShaderOperand) -> Option<u16> {
        let loads = (0..).zip(self.nodes).filter_map(|(id, node)| {
            let (Step::Input(input), life) = (node.step, self.life(id)) else { return None };
            let shares = self.operand(INPUT_NAMES[usize::from(input)][0])?.binding == output.binding;
            (shares && is_used(life)).then_some(if life.held { life.first } else { life.last })
        });
        loads.max()
    }

    fn store_tiles(&mut self, stage: u16, last: u16) {
        let outputs = self.staging.stored();
        for (&(id, per), name) in outputs.iter().zip(OUTPUT_NAMES).filter(|((_, per), _)| *per != Per::Row) {
            let output = *self.operand(name).expect("an output is an operand");
            let last_load = self.last_load_beneath(&output);
            let due = match self.staging.portion {
                Portion::Whole => self.life(id).ready.max(last_load.unwrap_or(0)),
                _ => last,
            };
            if due != stage {
                continue;
            }
            // A thread stores some of its neighbour's elements, which another output may not have waited to load.
            if last_load.is_some() && output.access == Access::Shifted && outputs.len() > 1 {
                code!(self, "storageBarrier();");
            }
            self.copy_tile("tile", &format!("tile{id}"));
            code!(self, "{name}_{}_tile();", if per == Per::Element { "store" } else { "add" });
        }
    }

    fn fold_tiles(&mut self, stage: u16) {
        for (entry, (id, x)) in self.fed_in(stage).into_iter().enumerate() {
            let (fold, own) = (self.printer.fold(id), format!("tile{x}"));
            self.copy_tile("tile", &own);
            let folded = format!("states{id}[line] = {fold}_team({fold}_lift(line));");
            code!(self, "var states{id}: States;\n{}", unrolled("line", "LINES", &folded));
            // A fold may fill the places past a row's end, and two versions of a tile would take twice the registers.
            self.copy_tile(&own, "tile");
            if self.staging.portion != Portion::Whole {
                let name = OUTPUT_NAMES[0];
                let arguments =
                    format!("{name}_entry(seat.index, {entry}u), seat.lines, {name}_pack(states{id})");
                code!(self, "if is_leader() {{ {name}_store_raw_at({arguments}); }}");
            }
        }
    }
}
