//! Turns a program into instructions.

use arrayvec::ArrayVec;
use smallvec::SmallVec;

use super::chain::{self, Link};
use super::halves;
use super::kernels;
use super::strip::Kernel;
use crate::DType;
use crate::cpu::simd::Isa;
use crate::cpu::tile::Buffer;
use crate::cpu::tuning::{CACHE_LINE, CHAIN_VECTORS, MAX_LANES, STRIP_BYTES, TILE};
use crate::plan::{BinaryOp, MAX_DRAWS, MAX_STATE, NodeId, Program, Step, needed};

/// The results and then the inputs are the first registers, and lie wherever they are bound. The rest are slots in a
/// buffer. A step of a simulation has the most.
pub const MAX_BOUND: usize = 2 * MAX_STATE + 1 + MAX_DRAWS;

/// The register that holds a strip of something, and its dtype there.
#[derive(Clone, Copy, PartialEq)]
pub struct Value {
    pub register: u16,
    pub dtype: DType,
    /// Whether only scalars decide it, so that it is computed once.
    uniform: bool,
}

impl Value {
    #[inline(always)]
    pub fn slot(self) -> Option<usize> {
        usize::from(self.register).checked_sub(MAX_BOUND)
    }
}

#[derive(Clone, Copy)]
pub enum Action {
    Fill(u64),
    Convert,
    /// With its exponent.
    Apply(Kernel, Step, i32),
}

#[derive(Clone, Copy)]
pub struct Instruction {
    pub action: Action,
    /// With the last repeated, if it takes fewer.
    pub arguments: [Value; 3],
    pub result: Value,
}

pub struct Code {
    /// The uniform ones come first. Those of any one op need no allocation.
    instructions: SmallVec<[Instruction; 8]>,
    uniform: usize,
    pub(super) links: Vec<Link>,
    pub(super) results: usize,
    registers: usize,
    /// The size of the widest value.
    widest: usize,
    /// The elements that an instruction takes at a time.
    strip: usize,
}

impl Code {
    /// For these nodes, stored as `dtype`. The inputs that are `overwritten` are the very elements of a result.
    pub fn compile(
        program: &Program,
        results: &[NodeId],
        dtype: DType,
        overwritten: impl Fn(usize) -> bool,
    ) -> Self {
        let mut code = Self {
            instructions: SmallVec::new(),
            uniform: 0,
            links: Vec::new(),
            results: results.len(),
            registers: MAX_BOUND,
            widest: dtype.size(),
            strip: 0,
        };
        let mut values =
            SmallVec::<[_; 8]>::from_elem(Value { register: 0, dtype, uniform: false }, program.nodes.len());
        let values = &mut values[..];
        for (id, node) in needed(&program.nodes, results) {
            if let Step::Binary(op, a, b) = node.step
                && let arguments = [a, b].map(|node| values[usize::from(node)])
                && results == [id]
                && arguments.iter().all(|argument| argument.dtype == dtype)
                && let Some(kernel) = halves::kernel(op, dtype)
            {
                values[usize::from(id)] = code.emit(Action::Apply(kernel, node.step, 0), &arguments, dtype);
                continue;
            }
            values[usize::from(id)] = match node.step {
                Step::Scalar(slot) => {
                    let value = code.slot(node.dtype.compute(), true);
                    code.push(Action::Fill(program.scalars[usize::from(slot)]), &[value], value)
                }
                Step::Input(input) => {
                    let value = Value {
                        register: (results.len() + usize::from(input)) as u16,
                        dtype: node.dtype,
                        uniform: false,
                    };
                    code.widest = code.widest.max(node.dtype.size());
                    // Converting a bool to a bool makes it 0 or 1.
                    if node.dtype == DType::Bool {
                        code.emit(Action::Convert, &[value], node.dtype)
                    } else {
                        value
                    }
                }
                Step::Cast(x) => code.converted(values[usize::from(x)], node.dtype),
                step => {
                    // A square is a product, which can be chained.
                    let step = match step {
                        Step::Powi(x, n) if program.scalars[usize::from(n)] as i32 == 2 => {
                            Step::Binary(BinaryOp::Multiply, x, x)
                        }
                        step => step,
                    };
                    let compute = |argument: NodeId| {
                        let value = &mut values[usize::from(argument)];
                        *value = code.converted(*value, value.dtype.compute());
                        *value
                    };
                    let arguments: ArrayVec<_, 3> = step.arguments().into_iter().map(compute).collect();
                    let exponent =
                        if let Step::Powi(_, n) = step { program.scalars[usize::from(n)] as i32 } else { 0 };
                    let kernel = kernels::of(step, arguments[arguments.len() - 1].dtype);
                    code.emit(Action::Apply(kernel, step, exponent), &arguments, node.dtype.compute())
                }
            };
        }
        let is_overwritten = |value: &Value| {
            (results.len()..MAX_BOUND).contains(&value.register.into())
                && overwritten(usize::from(value.register) - results.len())
        };
        for (register, &node) in (0..).zip(results) {
            let (value, target) = (values[usize::from(node)], Value { register, dtype, uniform: false });
            if let Some(stored) = code.store(value, target, is_overwritten) {
                values.iter_mut().filter(|own| **own == value).for_each(|own| *own = stored);
            }
        }
        code.share_slots();
        let slots = (code.registers - MAX_BOUND).max(1);
        code.strip = STRIP_BYTES.min(size_of::<Buffer>() / slots / CACHE_LINE * CACHE_LINE) / code.widest;
        code
    }

    fn slot(&mut self, dtype: DType, uniform: bool) -> Value {
        self.widest = self.widest.max(dtype.size());
        self.registers += 1;
        Value { register: self.registers as u16 - 1, dtype, uniform }
    }

    fn push(&mut self, action: Action, arguments: &[Value], result: Value) -> Value {
        let arguments = std::array::from_fn(|number| arguments[number.min(arguments.len() - 1)]);
        self.instructions.push(Instruction { action, arguments, result });
        if result.uniform {
            self.instructions[self.uniform..].rotate_right(1);
        }
        self.uniform += usize::from(result.uniform);
        result
    }

    fn emit(&mut self, action: Action, arguments: &[Value], dtype: DType) -> Value {
        let result = self.slot(dtype, arguments.iter().all(|argument| argument.uniform));
        self.push(action, arguments, result)
    }

    fn converted(&mut self, value: Value, dtype: DType) -> Value {
        if value.dtype == dtype { value } else { self.emit(Action::Convert, &[value], dtype) }
    }

    /// Has the instruction that computes `value` write straight to `target`, and returns that, unless it reads what
    /// it would overwrite: kernels take no overlap.
    fn store(
        &mut self,
        value: Value,
        target: Value,
        is_overwritten: impl Fn(&Value) -> bool,
    ) -> Option<Value> {
        let is_direct = |own: &Instruction| own.result == value && !own.arguments.iter().any(&is_overwritten);
        if value.slot().is_some() && value.dtype == target.dtype && self.varying().iter().any(is_direct) {
            let uses = self
                .instructions
                .iter_mut()
                .flat_map(|own| own.arguments.iter_mut().chain([&mut own.result]));
            uses.filter(|own| **own == value).for_each(|own| *own = target);
            return Some(target);
        }
        let value =
            if is_overwritten(&value) { self.emit(Action::Convert, &[value], value.dtype) } else { value };
        self.push(Action::Convert, &[value], target);
        None
    }

    /// Gives a slot to a later value once its own has had its last use, so that a long program stays in L1.
    fn share_slots(&mut self) {
        const FEW: usize = 8;
        if self.registers - MAX_BOUND <= FEW {
            return;
        }
        let (mut last_uses, mut places) = (vec![0; self.registers], Vec::from_iter(0..self.registers as u16));
        for (number, instruction) in self.instructions.iter().enumerate() {
            instruction
                .arguments
                .iter()
                .for_each(|argument| last_uses[usize::from(argument.register)] = number);
        }
        let (mut free, mut next) = (Vec::new(), MAX_BOUND as u16..);
        for (number, Instruction { arguments, result, .. }) in self.instructions.iter_mut().enumerate() {
            if usize::from(result.register) >= MAX_BOUND {
                places[usize::from(result.register)] =
                    free.pop().or_else(|| next.next()).expect("it has no end");
            }
            for value in arguments.iter_mut().chain([result]) {
                let own = usize::from(value.register);
                value.register = places[own];
                if own >= MAX_BOUND
                    && !value.uniform
                    && last_uses[own] == number
                    && !free.contains(&places[own])
                {
                    free.push(places[own]);
                }
            }
        }
        self.registers = next.start.into();
    }

    /// The most elements that it evaluates at a time.
    pub fn strip(&self) -> usize {
        self.strip
    }

    pub(super) fn slot_bytes(&self) -> usize {
        self.strip * self.widest
    }

    /// Those that run once.
    pub(super) fn uniform(&self) -> &[Instruction] {
        &self.instructions[..self.uniform]
    }

    pub(super) fn varying(&self) -> &[Instruction] {
        &self.instructions[self.uniform..]
    }

    /// Links it into a chain too, if that many elements repay the work.
    #[inline]
    pub fn prepare_for(&mut self, isa: Isa, elements: usize) {
        if elements >= TILE && self.strip >= CHAIN_VECTORS * MAX_LANES {
            self.links = chain::link(isa, self.varying());
        }
    }
}
