//! Turns a program into instructions, and runs them over strips.

use arrayvec::ArrayVec;

use super::kernels::{self, Kernel, Strip};
use crate::DType;
use crate::cpu::simd::Isa;
use crate::cpu::tile::{Buffer, Patch, convert};
use crate::cpu::tuning::{CACHE_LINE, STRIP_BYTES};
use crate::plan::{MAX_INPUTS, MAX_NODES, NodeId, OUT, Origin, Program, Step};

/// The output and the inputs, which are the first registers. The rest are slots in a buffer.
pub const OPERANDS: usize = 1 + MAX_INPUTS;
/// Each node may need a slot as it is stored and another as it is computed, and the result one more.
const MAX_SLOTS: usize = 2 * MAX_NODES + 1;

/// The register that holds a strip of something, and its dtype there.
#[derive(Clone, Copy)]
struct Value {
    register: usize,
    dtype: DType,
}

enum Action {
    Convert(Value),
    /// A kernel, its arguments' registers and its exponent.
    Apply(Kernel, [usize; 3], i32),
}

pub struct Code {
    instructions: ArrayVec<(Action, Value), MAX_SLOTS>,
    constants: ArrayVec<(u64, Value), MAX_NODES>,
    slots: usize,
    /// The size of the widest value.
    widest: usize,
    /// The elements that an instruction takes at a time.
    strip: usize,
}

impl Code {
    pub fn compile(program: &Program, out: Origin) -> Self {
        let mut code =
            Self { instructions: ArrayVec::new(), constants: ArrayVec::new(), slots: 0, widest: 1, strip: 0 };
        let mut values = ArrayVec::<Value, MAX_NODES>::new();
        for node in &program.nodes {
            let dtype = node.dtype.compute();
            let mut apply = |arguments: &[NodeId], exponent| {
                let mut registers = [0; 3];
                let mut operand_dtype = dtype;
                for (register, &argument) in registers.iter_mut().zip(arguments) {
                    let value = &mut values[usize::from(argument)];
                    *value = code.converted(*value, value.dtype.compute());
                    (*register, operand_dtype) = (value.register, value.dtype);
                }
                code.emit(Action::Apply(kernels::of(node.step, operand_dtype), registers, exponent), dtype)
            };
            let value = match node.step {
                Step::Unary(_, x) => apply(&[x], 0),
                Step::Binary(_, a, b) | Step::Compare(_, a, b) => apply(&[a, b], 0),
                Step::Select(condition, a, b) => apply(&[condition, a, b], 0),
                Step::Powi(x, n) => apply(&[x], program.scalars[usize::from(n)] as i32),
                Step::Cast(x) => code.converted(values[usize::from(x)], node.dtype),
                Step::Scalar(slot) => code.constant(program.scalars[usize::from(slot)], dtype),
                Step::Input(input) => {
                    let value = Value { register: 1 + usize::from(input), dtype: node.dtype };
                    code.widest = code.widest.max(node.dtype.size());
                    // Converting a bool to a bool makes it 0 or 1.
                    if dtype == DType::Bool { code.emit(Action::Convert(value), dtype) } else { value }
                }
            };
            values.push(value);
        }
        code.store(values[values.len() - 1], program, out);
        let slot_bytes = STRIP_BYTES.min(size_of::<Buffer>() / code.slots.max(1) / CACHE_LINE * CACHE_LINE);
        code.strip = slot_bytes / code.widest;
        code
    }

    fn slot(&mut self, dtype: DType) -> Value {
        self.widest = self.widest.max(dtype.size());
        self.slots += 1;
        Value { register: OPERANDS + self.slots - 1, dtype }
    }

    fn constant(&mut self, bits: u64, dtype: DType) -> Value {
        let value = self.slot(dtype);
        self.constants.push((bits, value));
        value
    }

    fn emit(&mut self, action: Action, dtype: DType) -> Value {
        let value = self.slot(dtype);
        self.instructions.push((action, value));
        value
    }

    fn converted(&mut self, value: Value, dtype: DType) -> Value {
        if value.dtype == dtype { value } else { self.emit(Action::Convert(value), dtype) }
    }

    /// Has the last instruction write to the output, unless it also reads it: kernels take no overlap.
    fn store(&mut self, result: Value, program: &Program, out: Origin) {
        let is_out =
            |register: usize| (1..OPERANDS).contains(&register) && program.inputs[register - 1] == out;
        let target = Value { register: OUT, dtype: out.dtype };
        self.widest = self.widest.max(out.dtype.size());
        match self.instructions.last_mut() {
            Some((Action::Apply(_, arguments, _), _)) if arguments.iter().copied().any(is_out) => {}
            Some((Action::Convert(source), _)) if is_out(source.register) => {}
            Some((_, last)) if last.register == result.register && last.dtype == out.dtype => {
                return *last = target;
            }
            _ => {}
        }
        let result =
            if is_out(result.register) { self.emit(Action::Convert(result), result.dtype) } else { result };
        self.instructions.push((Action::Convert(result), target));
    }

    /// A machine whose slots are in `buffer`, for strips of no more than `longest` elements.
    pub unsafe fn start(&self, isa: Isa, buffer: *mut u8, longest: usize) -> Machine<'_> {
        let mut registers = [buffer; OPERANDS + MAX_SLOTS];
        for slot in 0..self.slots {
            registers[OPERANDS + slot] = buffer.add(slot * self.strip * self.widest);
        }
        for &(bits, Value { register, dtype }) in &self.constants {
            let mut bits = if cfg!(target_endian = "big") { bits << (64 - 8 * dtype.size()) } else { bits };
            let scalar = Origin { address: (&raw mut bits).cast(), dtype };
            Patch::line(scalar, self.strip.min(longest), 0).pack(isa, dtype, registers[register]);
        }
        Machine { isa, code: self, registers }
    }
}

/// One thread's registers.
pub struct Machine<'a> {
    isa: Isa,
    code: &'a Code,
    registers: [*mut u8; OPERANDS + MAX_SLOTS],
}

impl Machine<'_> {
    /// The most elements that it evaluates at a time.
    pub fn strip(&self) -> usize {
        self.code.strip
    }

    /// Says where an operand's next strip is.
    pub fn bind(&mut self, operand: usize, address: *mut u8) {
        self.registers[operand] = address;
    }

    #[inline]
    pub unsafe fn evaluate(&self, count: usize) {
        let origin = |value: &Value| Origin { address: self.registers[value.register], dtype: value.dtype };
        for (action, result) in &self.code.instructions {
            match action {
                Action::Convert(value) => convert(self.isa, origin(value), origin(result), count),
                &Action::Apply(kernel, arguments, exponent) => {
                    let [a, b, c] = arguments.map(|register| self.registers[register].cast_const());
                    kernel(
                        self.isa,
                        &Strip { to: self.registers[result.register], a, b, c, count, exponent },
                    );
                }
            }
        }
    }
}
