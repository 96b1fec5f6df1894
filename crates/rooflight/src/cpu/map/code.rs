//! Turns nodes of a program into instructions.

use arrayvec::ArrayVec;
use smallvec::SmallVec;

use super::functions::exponentials;
use super::halves;
use super::instruction::{Action, Cursors, Holding, Instruction, Register, RowCursor};
use super::kernels;
use super::links::{self, Links};
use super::sigmoids::twin_of_silu;
use super::tables;
use super::take::TableAxis;
use crate::cpu::simd::Isa;
use crate::cpu::tile::TileBuffer;
use crate::cpu::tuning::{CACHE_LINE, CHAIN_VECTORS, MAX_LANES, STRIP_BYTES, TILE};
use crate::plan::{BinaryOp, Measure, Node, NodeId, Program, Slot, Source, Step, UnaryOp, X, needed_after};
use crate::{DType, Scalar};

/// A node's values, which an operand has already. The operands of a `Measure` follow one another: the four
/// [factors](crate::cpu::folds::factors) of moments, or the three [of exponentials](crate::cpu::folds::exponentials::normalisers).
#[derive(Clone, Copy)]
pub struct Supplied {
    pub operand: usize,
    pub dtype: DType,
    /// Whether it is bound as one element for each row.
    pub per_row: bool,
    /// Whether the node is a softmax of which it has only the exponentials, not yet divided by their total.
    pub lacks_factor: bool,
}

impl Supplied {
    pub fn new(operand: usize, dtype: DType) -> Self {
        Self { operand, dtype, per_row: false, lacks_factor: false }
    }
}

/// A node that is stored in an operand.
#[derive(Clone, Copy)]
pub struct Destination {
    pub node: NodeId,
    pub operand: usize,
    pub dtype: DType,
    /// A bit for each input whose very elements the operand is.
    pub overwrites: u32,
    /// Whether the values are added to the operand's.
    pub adds: bool,
}

impl Destination {
    pub fn new(node: NodeId, operand: usize, dtype: DType) -> Self {
        Self { node, operand, dtype, overwrites: 0, adds: false }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum PortUse {
    Read,
    ReadPerRow,
    Written,
}

/// An operand, as the code uses it. Input `i` is operand `X + i`, and a table's holds addresses.
#[derive(Clone, Copy)]
pub struct Port {
    pub operand: u16,
    pub register: u16,
    pub dtype: DType,
    pub usage: PortUse,
}

#[derive(Default)]
pub struct Code {
    /// They run once.
    pub(super) uniform: SmallVec<[Instruction; 2]>,
    /// They run once for each row.
    pub(super) spreads: Vec<Instruction>,
    /// Those of any one op need no allocation.
    pub(super) varying: SmallVec<[Instruction; 8]>,
    pub(super) links: Links,
    pub ports: SmallVec<[Port; 8]>,
    pub(super) registers: usize,
    /// The size of the widest value in a slot, or of the results.
    widest: usize,
    /// The elements that an instruction takes at a time.
    strip: usize,
}

impl Code {
    /// Fills an empty one where it stays, since a move would slow a small call. `destinations` are in the order of
    /// their nodes.
    pub fn compile(
        &mut self,
        program: &Program,
        destinations: &[Destination],
        supplied: &dyn Fn(NodeId) -> Option<Supplied>,
    ) {
        self.widest = destinations.iter().map(|own| own.dtype.size()).fold(1, usize::max);
        let mut values = SmallVec::<[_; 8]>::from_elem(UNSET, program.nodes.len());
        let mut compiler = Compiler { program, supplied, code: self, values: &mut values };
        let results: &[NodeId] = match destinations {
            [only] => &[only.node],
            _ => &destinations.iter().map(|own| own.node).collect::<Vec<_>>(),
        };
        let mut pending = destinations.iter().peekable();
        for (id, node) in needed_after(&program.nodes, results, |id| supplied(id).is_some()) {
            let before = compiler.code.varying.len();
            let value = compiler.halves(id, node, destinations).unwrap_or_else(|| compiler.value(id, node));
            compiler.values[usize::from(id)] = value;
            while let Some(destination) = pending.next_if(|own| own.node == id) {
                let is_fresh = compiler.code.varying.len() > before;
                if destination.overwrites == 0 {
                    compiler.store(destination, is_fresh);
                } else if destinations.len() == 1 {
                    compiler.set_aside(id, destination.overwrites);
                    compiler.store(destination, is_fresh);
                }
            }
        }
        // No input is overwritten until nothing needs it.
        if destinations.len() > 1 {
            let in_place = || destinations.iter().filter(|own| own.overwrites != 0);
            let overwritten = in_place().fold(0, |all, own| all | own.overwrites);
            in_place().for_each(|own| compiler.set_aside(own.node, overwritten));
            in_place().for_each(|own| compiler.store(own, false));
        }
        self.share_slots();
        let slots = (self.registers - self.ports.len()).max(1);
        let fitting = size_of::<TileBuffer>() / CACHE_LINE / slots * CACHE_LINE;
        self.strip = fitting.clamp(STRIP_BYTES / 2, STRIP_BYTES) >> self.widest.ilog2();
    }

    fn register(&mut self, dtype: DType, holding: Holding) -> Register {
        if holding != Holding::Operand {
            self.widest = self.widest.max(dtype.size());
        }
        self.registers += 1;
        Register { number: self.registers as u16 - 1, dtype, holding }
    }

    fn port(&mut self, operand: usize, dtype: DType, usage: PortUse) -> Register {
        let register = self.register(dtype, Holding::Operand);
        self.ports.push(Port { operand: operand as u16, register: register.number, dtype, usage });
        register
    }

    fn push(&mut self, action: Action, arguments: &[Register], result: Register) -> Register {
        let arguments = std::array::from_fn(|number| arguments[number.min(arguments.len() - 1)]);
        let instruction = Instruction { action, arguments, result };
        match result.holding {
            Holding::Uniform => self.uniform.push(instruction),
            Holding::Spread(_) => self.spreads.push(instruction),
            Holding::Operand | Holding::Varying => self.varying.push(instruction),
        }
        result
    }

    fn emit(&mut self, action: Action, arguments: &[Register], dtype: DType) -> Register {
        let is_uniform = arguments.iter().all(|argument| argument.holding == Holding::Uniform);
        let result = self.register(dtype, if is_uniform { Holding::Uniform } else { Holding::Varying });
        self.push(action, arguments, result)
    }

    fn constant(&mut self, bits: u64, dtype: DType) -> Register {
        let result = self.register(dtype, Holding::Uniform);
        self.push(Action::Fill(bits), &[result], result)
    }

    fn converted(&mut self, value: Register, dtype: DType) -> Register {
        if value.dtype == dtype { value } else { self.emit(Action::Convert, &[value], dtype) }
    }

    /// Converting a bool to a bool makes it 0 or 1.
    fn loaded(&mut self, value: Register) -> Register {
        if value.dtype == DType::Bool { self.emit(Action::Convert, &[value], value.dtype) } else { value }
    }

    fn supplied(&mut self, Supplied { operand, dtype, per_row, .. }: Supplied) -> Register {
        if !per_row {
            let value = self.port(operand, dtype, PortUse::Read);
            return self.loaded(value);
        }
        let value = self.port(operand, dtype, PortUse::ReadPerRow);
        let spread = self.register(dtype, Holding::Spread(value.number));
        self.push(Action::Spread, &[value], spread)
    }

    fn apply(&mut self, step: Step, arguments: &[Register], exponent: i32, dtype: DType) -> Register {
        let kernel = kernels::of(step, arguments[arguments.len() - 1].dtype);
        self.emit(Action::Apply(kernel, step, exponent), arguments, dtype)
    }

    fn binary(&mut self, op: BinaryOp, a: Register, b: Register) -> Register {
        self.apply(Step::Binary(op, 0, 0), &[a, b], 0, a.dtype)
    }

    /// Gives a slot to a later value once its own has had its last use, so that a long program stays in L1.
    /// The two have one size, since a chain writes the start of a slot before it has read the end.
    fn share_slots(&mut self) {
        const FEW: usize = 8;
        if self.registers - self.ports.len() <= FEW {
            return;
        }
        let (mut last_uses, mut places) = (vec![None; self.registers], vec![0; self.registers]);
        for (number, instruction) in self.varying.iter().enumerate() {
            for argument in instruction.arguments.iter().filter(|own| own.holding == Holding::Varying) {
                last_uses[usize::from(argument.number)] = Some(number);
            }
        }
        let (mut free, mut next) = (<[Vec<_>; 4]>::default(), 0..);
        let size_of = |register: &Register| register.dtype.size().ilog2() as usize;
        let mut new_place = || next.next().expect("it has no end");
        for port in &mut self.ports {
            let place = new_place();
            places[usize::from(std::mem::replace(&mut port.register, place))] = place;
        }
        let once = self.uniform.iter_mut().chain(&mut self.spreads).map(|own| (None, own));
        let varying = self.varying.iter_mut().enumerate().map(|(number, own)| (Some(number), own));
        for (number, Instruction { arguments, result, .. }) in once.chain(varying) {
            if result.holding != Holding::Operand {
                places[usize::from(result.number)] =
                    free[size_of(result)].pop().unwrap_or_else(&mut new_place);
            }
            for register in arguments.iter_mut().chain([result]) {
                let own = usize::from(register.number);
                register.number = places[own];
                if let Holding::Spread(source) = &mut register.holding {
                    *source = places[usize::from(*source)];
                }
                if last_uses[own].take_if(|last| Some(*last) == number).is_some() {
                    free[size_of(register)].push(places[own]);
                }
            }
        }
        self.registers = new_place().into();
    }

    /// The most elements that it evaluates at a time.
    pub fn strip(&self) -> usize {
        self.strip
    }

    /// Roughly the work for an element.
    pub fn length(&self) -> usize {
        self.varying.len()
    }

    pub(super) fn slot_bytes(&self) -> usize {
        self.strip * self.widest
    }

    /// The bytes that a machine needs for it, in whole cache lines.
    pub fn room(&self) -> usize {
        (self.registers * (self.slot_bytes() + size_of::<RowCursor>())).next_multiple_of(CACHE_LINE)
    }

    /// Moves each operand's cursor.
    #[inline(always)]
    pub(super) unsafe fn move_to_row(&self, cursors: Cursors, row: usize) {
        for port in &self.ports {
            let cursor = cursors.of(port.register);
            cursor.row = cursor.tile.at(row, 0);
        }
    }

    /// Links it into a chain too, if that many elements repay the work.
    #[inline]
    pub fn prepare_for(&mut self, isa: Isa, elements: usize) {
        if elements >= TILE && self.strip >= CHAIN_VECTORS * MAX_LANES {
            self.links = links::link(isa, &self.varying, &self.spreads, self.registers);
        }
    }
}

/// Of an input that is a table.
pub fn table_axis(program: &Program, input: usize) -> TableAxis {
    let Source::Table { extent, stride } = program.source(input) else {
        unreachable!("only a table is indexed")
    };
    let dtype = program.inputs[input].dtype;
    TableAxis { extent, stride, missing: Scalar::ends_of(dtype)[1].bits(dtype).expect("the dtype holds it") }
}

/// The value of a node that has not been computed.
const UNSET: Register = Register { number: u16::MAX, dtype: DType::Bool, holding: Holding::Uniform };

struct Compiler<'a> {
    program: &'a Program,
    supplied: &'a dyn Fn(NodeId) -> Option<Supplied>,
    code: &'a mut Code,
    /// For each node so far.
    values: &'a mut [Register],
}

impl Compiler<'_> {
    /// A node's value in its compute type.
    fn computing(&mut self, node: NodeId) -> Register {
        let value = &mut self.values[usize::from(node)];
        *value = self.code.converted(*value, value.dtype.compute());
        *value
    }

    fn scalar(&self, slot: Slot) -> u64 {
        self.program.scalars[usize::from(slot)]
    }

    /// The only result, if one kernel can make it from two halves.
    fn halves(&mut self, id: NodeId, node: Node, destinations: &[Destination]) -> Option<Register> {
        let (Step::Binary(op, a, b), &[Destination { node: result, dtype, .. }]) = (node.step, destinations)
        else {
            return None;
        };
        let arguments = [a, b].map(|node| self.values[usize::from(node)]);
        let fits = result == id && arguments.iter().all(|argument| argument.dtype == dtype);
        let kernel = halves::kernel(op, dtype).filter(|_| fits && (self.supplied)(id).is_none())?;
        Some(self.code.emit(Action::Apply(kernel, node.step, 0), &arguments, dtype))
    }

    fn value(&mut self, id: NodeId, Node { step, dtype }: Node) -> Register {
        match ((self.supplied)(id), step) {
            // Each of its factors is bound where it is used.
            (Some(_), Step::Measure(..)) => self.values[usize::from(id)],
            (Some(supplied @ Supplied { lacks_factor: true, .. }), Step::Normalise { measure, .. }) => {
                let exponentials = self.code.supplied(supplied);
                self.by_factor(exponentials, BinaryOp::Multiply, measure, 1)
            }
            (Some(supplied), _) => self.code.supplied(supplied),
            (_, Step::Scalar(slot)) => self.code.constant(self.scalar(slot), dtype.compute()),
            (_, Step::Input(input)) => self.code.supplied(Supplied::new(X + usize::from(input), dtype)),
            (_, Step::Cast(x)) => self.code.converted(self.values[usize::from(x)], dtype),
            (_, Step::Take(input, index)) => self.take(input.into(), index, dtype),
            (_, Step::Entry(_) | Step::Curve(..)) => {
                let arguments: ArrayVec<_, 3> =
                    step.arguments().into_iter().map(|id| self.computing(id)).collect();
                let tables = self.program.inputs[0].address.expose_provenance();
                self.code.emit(Action::LookUp(tables::kernel(step, dtype), tables), &arguments, dtype)
            }
            (_, Step::Normalise { measure, x, log }) => self.normalise(measure, x, log),
            (_, Step::Gain(measure)) => {
                let first = (self.supplied)(measure).expect("statistics are supplied");
                let [scale, factor] = [0, 2]
                    .map(|number| self.code.supplied(Supplied { operand: first.operand + number, ..first }));
                self.code.binary(BinaryOp::Multiply, scale, factor)
            }
            (_, Step::Unary(UnaryOp::Sigmoid, x)) => self.sigmoid(id, x),
            (_, Step::Unary(UnaryOp::Silu, x)) => self.silu(x),
            // A square is a product, which can be chained.
            (_, Step::Powi(x, n)) if self.scalar(n) as i32 == 2 => {
                let x = self.computing(x);
                self.code.binary(BinaryOp::Multiply, x, x)
            }
            _ => {
                let arguments: ArrayVec<_, 3> =
                    step.arguments().into_iter().map(|id| self.computing(id)).collect();
                let exponent = if let Step::Powi(_, n) = step { self.scalar(n) as i32 } else { 0 };
                self.code.apply(step, &arguments, exponent, dtype.compute())
            }
        }
    }

    /// That of the node `id`, from any `x` that gives the same, unless it is known already.
    fn sigmoid(&mut self, id: NodeId, x: NodeId) -> Register {
        if self.values[usize::from(id)] == UNSET {
            let x = self.computing(x);
            self.values[usize::from(id)] =
                self.code.apply(Step::Unary(UnaryOp::Sigmoid, 0), &[x], 0, x.dtype);
        }
        self.values[usize::from(id)]
    }

    fn silu(&mut self, x: NodeId) -> Register {
        let value = self.computing(x);
        let Some(twin) = twin_of_silu(self.program, x) else {
            return self.code.apply(Step::Unary(UnaryOp::Silu, 0), &[value], 0, value.dtype);
        };
        let gate = self.sigmoid(twin, x);
        self.code.emit(Action::Finish(exponentials::gating(value.dtype)), &[value, gate], value.dtype)
    }

    fn take(&mut self, input: usize, index: NodeId, dtype: DType) -> Register {
        let TableAxis { extent, stride, missing } = table_axis(self.program, input);
        let code = &mut *self.code;
        let index = self.values[usize::from(index)];
        let addresses = match code.ports.iter().find(|port| usize::from(port.operand) == X + input) {
            Some(port) => Register { number: port.register, dtype: port.dtype, holding: Holding::Operand },
            None => code.port(X + input, DType::U64, PortUse::Read),
        };
        let missing = code.constant(missing, dtype);
        let entries = code.emit(Action::Take { extent, stride }, &[index, addresses, missing], dtype);
        code.loaded(entries)
    }

    /// Combines a value with a measure's factor of this number.
    fn by_factor(&mut self, value: Register, op: BinaryOp, measure: NodeId, number: usize) -> Register {
        let first = (self.supplied)(measure).expect("statistics are supplied");
        let factor = self.code.supplied(Supplied { operand: first.operand + number, ..first });
        self.code.binary(op, value, factor)
    }

    fn normalise(&mut self, measure: NodeId, x: NodeId, log: bool) -> Register {
        use BinaryOp::{Add, Multiply, Subtract};
        let (step, x) = (Step::Normalise { measure, x, log }, self.computing(x));
        match self.program.nodes[usize::from(measure)].step {
            Step::Measure(Measure::Moments { centred, .. }, _) => {
                let ops = [Multiply, Add, Multiply, Add].into_iter().enumerate();
                ops.filter(|&(_, op)| centred || op == Multiply)
                    .fold(x, |value, (number, op)| self.by_factor(value, op, measure, number))
            }
            Step::Measure(Measure::Exponentials(gain), _) => {
                let mut gap = self.by_factor(x, Subtract, measure, 0);
                if let Some(gain) = gain {
                    let gain = self.code.constant(self.scalar(gain), x.dtype);
                    gap = self.code.binary(Multiply, gap, gain);
                }
                if log {
                    return self.by_factor(gap, Subtract, measure, 2);
                }
                let exponential = self.code.apply(step, &[gap], 0, x.dtype);
                self.by_factor(exponential, Multiply, measure, 1)
            }
            step => unreachable!("{step:?} is no measure"),
        }
    }

    /// Whether it is one of these inputs.
    fn is_among(&self, register: &Register, inputs: u32) -> bool {
        let is_input = |port: &Port| {
            let input = u32::from(port.operand).checked_sub(X as u32);
            input.and_then(|input| inputs.checked_shr(input)).is_some_and(|bits| bits & 1 == 1)
        };
        inputs != 0 && self.code.ports.iter().any(|port| port.register == register.number && is_input(port))
    }

    /// Copies a node that is one of the `overwritten` inputs to a slot.
    fn set_aside(&mut self, node: NodeId, overwritten: u32) {
        let value = self.values[usize::from(node)];
        if self.is_among(&value, overwritten) {
            self.values[usize::from(node)] = self.code.emit(Action::Convert, &[value], value.dtype);
        }
    }

    /// The instruction that has just computed a `fresh` value writes straight to the operand, unless it reads what it
    /// would overwrite: kernels take no overlap.
    fn store(
        &mut self,
        &Destination { node, operand, dtype, overwrites, adds }: &Destination,
        is_fresh: bool,
    ) {
        let (mut value, target) =
            (self.values[usize::from(node)], self.code.port(operand, dtype, PortUse::Written));
        let is_direct = |last: &Instruction| {
            let overlaps = last.arguments.iter().any(|argument| self.is_among(argument, overwrites));
            last.result == value && value.holding == Holding::Varying && value.dtype == dtype && !overlaps
        };
        if adds {
            let addend = self.computing(node);
            value = self.code.binary(BinaryOp::Add, addend, target);
        } else if is_fresh && self.code.varying.last().is_some_and(is_direct) {
            let last = self.code.varying.len() - 1;
            self.code.varying[last].result = target;
            self.values[usize::from(node)] = target;
            return;
        }
        self.code.push(Action::Convert, &[value], target);
    }
}
