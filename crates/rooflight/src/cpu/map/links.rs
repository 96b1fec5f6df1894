//! Turns instructions into the links of a [chain](super::chain).

use std::ops::Range;

use super::instruction::{Action, Holding, Instruction, Register};
use crate::DType::*;
use crate::cpu::simd::Isa;
use crate::plan::{BinaryOp, Step, UnaryOp};

/// The accumulator is the first operand, and the link's value the second.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum LinkOp {
    Load,
    Store,
    Add,
    Subtract,
    SubtractFrom,
    Multiply,
    /// From here on they take no halves.
    Divide,
    DivideInto,
    Minimum,
    Maximum,
    /// From here on they take no second operand.
    Negative,
    Abs,
    Sqrt,
    /// From here on they need registers to spare.
    Exp,
    ExpFalling,
    Log,
    Tanh,
    Sigmoid,
    Silu,
    Gelu,
    GeluTanh,
}

/// What a link's register holds.
#[derive(Clone, Copy)]
pub enum Form {
    Floats,
    /// An f32 that stands for all.
    Single,
    F16,
    Bf16,
    /// These two are only stored.
    E4M3,
    E5M2,
}

impl LinkOp {
    pub const fn code(self, form: Form) -> u8 {
        6 * self as u8 + form as u8
    }
}

#[derive(Clone, Copy)]
pub struct Link {
    /// See [`LinkOp::code`].
    pub code: u8,
    pub register: u16,
}

/// Instructions that cannot be linked, and then links. Each part goes through a whole strip before the next begins.
pub struct Passage {
    pub calls: Range<usize>,
    pub links: Range<usize>,
}

#[derive(Default)]
pub struct Links {
    pub all: Vec<Link>,
    pub passages: Vec<Passage>,
    /// The passage with the most links, among which the prefetches are spread.
    pub longest: usize,
    /// The instructions that spread a row's value into a slot, where that slot is read.
    pub spreads: Vec<Instruction>,
}

/// A link before pruning, or the number of an instruction that stays a call.
#[derive(Clone, Copy)]
enum Draft {
    Link(LinkOp, Register),
    Call(usize),
}

/// With only 16, a long function would push the accumulator out to memory for every link.
pub const fn has_registers_to_spare(vector_bytes: usize) -> bool {
    vector_bytes == 64 || cfg!(target_arch = "aarch64")
}

/// With the accumulator as the first operand, and as the second.
fn ways(instruction: &Instruction) -> Option<(LinkOp, Option<LinkOp>)> {
    let (Action::Apply(_, step, _), F32) = (instruction.action, instruction.result.dtype) else {
        return None;
    };
    match step {
        Step::Binary(BinaryOp::Add, ..) => Some((LinkOp::Add, Some(LinkOp::Add))),
        Step::Binary(BinaryOp::Subtract, ..) => Some((LinkOp::Subtract, Some(LinkOp::SubtractFrom))),
        Step::Binary(BinaryOp::Multiply, ..) => Some((LinkOp::Multiply, Some(LinkOp::Multiply))),
        Step::Binary(BinaryOp::Divide | BinaryOp::Rescale, ..) => {
            Some((LinkOp::Divide, Some(LinkOp::DivideInto)))
        }
        // The other order would pick the other of two zeros.
        Step::Binary(BinaryOp::Minimum, ..) => Some((LinkOp::Minimum, None)),
        Step::Binary(BinaryOp::Maximum, ..) => Some((LinkOp::Maximum, None)),
        Step::Unary(op, _) => Some((function(op)?, None)),
        Step::Normalise { .. } => Some((LinkOp::ExpFalling, None)),
        _ => None,
    }
}

/// The functions that models apply most. Each one costs code for the whole accumulator.
fn function(op: UnaryOp) -> Option<LinkOp> {
    macro_rules! among {
        ($($name:ident)*) => {
            match op {
                $(UnaryOp::$name => Some(LinkOp::$name),)*
                _ => None,
            }
        };
    }
    among!(Negative Abs Sqrt Exp Log Tanh Sigmoid Silu Gelu GeluTanh)
}

/// Whether only links that can take halves read this slot, until it gets another value.
fn needs_no_widening(slot: Register, later: &[Instruction]) -> bool {
    let meanwhile = later.iter().take_while(|own| own.result.number != slot.number);
    let mut readers = meanwhile.filter(|own| own.arguments.contains(&slot));
    slot.holding == Holding::Varying
        && readers.all(|own| ways(own).is_some_and(|(op, _)| op < LinkOp::Divide))
}

/// No links, unless at least half of the instructions can stay in registers, and gain by it.
pub fn link(isa: Isa, instructions: &[Instruction], spreads: &[Instruction], registers: usize) -> Links {
    let takes_functions = has_registers_to_spare(isa.vector_bytes());
    let (mut drafts, mut held) = (Vec::with_capacity(3 * instructions.len()), None);
    // The operand that is read in place of each slot that it was never widened into.
    let mut halves = vec![None; registers];
    for (number, instruction @ &Instruction { action, arguments, result }) in instructions.iter().enumerate()
    {
        let mut push = |op, register| drafts.push(Draft::Link(op, register));
        let [a, b, _] = arguments.map(|own| halves[usize::from(own.number)].unwrap_or(own));
        halves[usize::from(result.number)] = None;
        let ways = ways(instruction).filter(|&(op, _)| takes_functions || op < LinkOp::Exp);
        match (action, [a.dtype, result.dtype], ways) {
            (Action::Convert, [F16 | BF16, F32], _)
                if a.holding == Holding::Operand
                    && needs_no_widening(result, &instructions[number + 1..]) =>
            {
                halves[usize::from(result.number)] = Some(a);
            }
            (Action::Convert, [F16 | BF16 | F32, F32] | [F32, F16 | BF16 | F8E4M3 | F8E5M2], _) => {
                if held != Some(a) {
                    push(LinkOp::Load, a);
                }
                push(LinkOp::Store, result);
                held = Some(if result.dtype == F32 { result } else { a });
            }
            (.., Some((forward, reverse))) => {
                if let Some(reverse) = reverse.filter(|_| held == Some(b)) {
                    push(reverse, a);
                } else {
                    if held != Some(a) {
                        push(LinkOp::Load, a);
                    }
                    push(forward, b);
                }
                push(LinkOp::Store, result);
                held = Some(result);
            }
            _ => {
                drafts.push(Draft::Call(number));
                held = None;
            }
        }
    }
    let calls = drafts.iter().filter(|draft| matches!(draft, Draft::Call(_))).count();
    // Between calls, a lone step of f32 keeps nothing in registers.
    let is_lone = |links: &[Draft]| match *links {
        [Draft::Link(LinkOp::Load, a), Draft::Link(op, b), Draft::Link(LinkOp::Store, _)] => {
            op < LinkOp::Negative && [a, b].iter().all(|own| own.dtype == F32 && single(*own).is_none())
        }
        _ => links.is_empty(),
    };
    let gains_nothing = calls > 0 && drafts.split(|draft| matches!(draft, Draft::Call(_))).all(is_lone);
    if 2 * calls > instructions.len() || gains_nothing {
        return Links::default();
    }
    let is_read = prune(&mut drafts, instructions, registers);
    let spreads = spreads.iter().filter(|own| is_read[usize::from(own.result.number)]).copied().collect();
    Links { spreads, ..in_passages(&drafts) }
}

/// The register whose first element stands for all of this one's, if it is an f32.
fn single(register: Register) -> Option<u16> {
    match register.holding {
        _ if register.dtype != F32 => None,
        Holding::Uniform => Some(register.number),
        Holding::Spread(operand) => Some(operand),
        Holding::Operand | Holding::Varying => None,
    }
}

/// Drops the stores to slots that nothing reads. Returns whether each register is read before it is written.
fn prune(drafts: &mut Vec<Draft>, instructions: &[Instruction], registers: usize) -> Vec<bool> {
    let mut is_read = vec![false; registers];
    drafts.reverse();
    drafts.retain(|&draft| {
        match draft {
            Draft::Call(number) => {
                let Instruction { arguments, result, .. } = instructions[number];
                is_read[usize::from(result.number)] = false;
                arguments.iter().for_each(|own| is_read[usize::from(own.number)] = true);
            }
            Draft::Link(LinkOp::Store, to) => {
                return std::mem::take(&mut is_read[usize::from(to.number)])
                    || to.holding != Holding::Varying;
            }
            Draft::Link(op, from) => {
                is_read[usize::from(from.number)] |= op < LinkOp::Negative && single(from).is_none();
            }
        }
        true
    });
    drafts.reverse();
    is_read
}

fn in_passages(drafts: &[Draft]) -> Links {
    let mut links = Links { all: Vec::with_capacity(drafts.len()), ..Links::default() };
    for drafts in drafts.chunk_by(|a, b| !matches!((a, b), (Draft::Link(..), Draft::Call(_)))) {
        let (mut calls, first) = (0..0, links.all.len());
        for &draft in drafts {
            match draft {
                Draft::Call(number) => {
                    calls = if calls.is_empty() { number } else { calls.start }..number + 1
                }
                Draft::Link(op, register) => {
                    let (form, register) = match (single(register), register.dtype) {
                        (Some(single), _) if op < LinkOp::Negative => (Form::Single, single),
                        (_, F16) => (Form::F16, register.number),
                        (_, BF16) => (Form::Bf16, register.number),
                        (_, F8E4M3) => (Form::E4M3, register.number),
                        (_, F8E5M2) => (Form::E5M2, register.number),
                        _ => (Form::Floats, register.number),
                    };
                    links.all.push(Link { code: op.code(form), register });
                }
            }
        }
        links.passages.push(Passage { calls, links: first..links.all.len() });
    }
    let longest = (0..links.passages.len()).max_by_key(|&number| links.passages[number].links.len());
    Links { longest: longest.unwrap_or(0), ..links }
}
