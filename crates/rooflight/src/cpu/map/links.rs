//! Turns instructions into the links of a [chain](super::chain).

use super::instruction::{Action, Holding, Instruction, Register};
use crate::DType::{self, *};
use crate::cpu::simd::Isa;
use crate::plan::{BinaryOp, Step, UnaryOp};

/// The accumulator is the first operand, and the link's value the second.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum LinkOp {
    Load,
    LoadF16,
    LoadBf16,
    Store,
    StoreF16,
    StoreBf16,
    Add,
    Subtract,
    SubtractFrom,
    Multiply,
    Divide,
    DivideInto,
    Minimum,
    Maximum,
    /// From here on they take no second operand.
    Negative,
    Abs,
    Sqrt,
    Exp,
    Log,
    Tanh,
    Sigmoid,
    Silu,
    Gelu,
    GeluTanh,
    /// Runs the instruction in memory, and loses the accumulator.
    Call,
}

#[derive(Clone, Copy)]
pub struct Link {
    pub op: LinkOp,
    /// Whether the register's first element stands for all.
    pub splats: bool,
    pub register: u16,
    /// The number of its instruction.
    pub source: u16,
}

#[derive(Default)]
pub struct Links {
    pub all: Vec<Link>,
    /// Whether any reads the slot into which a row's value is spread.
    pub read_spreads: bool,
}

fn load_and_store(dtype: DType) -> Option<[LinkOp; 2]> {
    match dtype {
        F32 => Some([LinkOp::Load, LinkOp::Store]),
        F16 => Some([LinkOp::LoadF16, LinkOp::StoreF16]),
        BF16 => Some([LinkOp::LoadBf16, LinkOp::StoreBf16]),
        _ => None,
    }
}

/// With the accumulator as the first operand, and as the second.
fn arithmetic(op: BinaryOp) -> Option<(LinkOp, Option<LinkOp>)> {
    match op {
        BinaryOp::Add => Some((LinkOp::Add, Some(LinkOp::Add))),
        BinaryOp::Subtract => Some((LinkOp::Subtract, Some(LinkOp::SubtractFrom))),
        BinaryOp::Multiply => Some((LinkOp::Multiply, Some(LinkOp::Multiply))),
        BinaryOp::Divide | BinaryOp::Rescale => Some((LinkOp::Divide, Some(LinkOp::DivideInto))),
        // The other order would pick the other of two zeros.
        BinaryOp::Minimum => Some((LinkOp::Minimum, None)),
        BinaryOp::Maximum => Some((LinkOp::Maximum, None)),
        _ => None,
    }
}

/// With only 16, a function would push the accumulator out to memory for every link.
pub const fn has_registers_to_spare(vector_bytes: usize) -> bool {
    vector_bytes == 64 || cfg!(target_arch = "aarch64")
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

/// No links, unless enough of the instructions can stay in registers to make up for the shorter strips of the rest.
pub fn link(isa: Isa, instructions: &[Instruction], registers: usize) -> Links {
    let takes_functions = has_registers_to_spare(isa.vector_bytes());
    let (mut links, mut held) = (Vec::with_capacity(3 * instructions.len()), None);
    for (source, &Instruction { action, arguments: [a, b, _], result }) in (0..).zip(instructions) {
        let mut push = |op, register: Register| links.push((op, register, source));
        let ways = match action {
            Action::Apply(_, Step::Binary(op, ..), _) if result.dtype == F32 => arithmetic(op),
            Action::Apply(_, Step::Unary(op, _), _) if result.dtype == F32 && takes_functions => {
                function(op).map(|op| (op, None))
            }
            _ => None,
        };
        match (action, load_and_store(a.dtype).zip(load_and_store(result.dtype)), ways) {
            (Action::Convert, Some(([load, _], [_, store])), _) if a.dtype == F32 || result.dtype == F32 => {
                if held != Some(a) {
                    push(load, a);
                }
                push(store, result);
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
                push(LinkOp::Call, result);
                held = None;
            }
        }
    }
    let calls = links.iter().filter(|link| link.0 == LinkOp::Call).count();
    if 2 * calls >= instructions.len() { Links::default() } else { pruned(&links, instructions, registers) }
}

/// Without the stores to slots that nothing reads.
fn pruned(links: &[(LinkOp, Register, u16)], instructions: &[Instruction], registers: usize) -> Links {
    let (mut kept, mut is_read) =
        (Links { all: Vec::with_capacity(links.len()), read_spreads: false }, vec![false; registers]);
    for &(op, register, source) in links.iter().rev() {
        let writes = matches!(op, LinkOp::Store | LinkOp::StoreF16 | LinkOp::StoreBf16 | LinkOp::Call);
        let is_wanted = !writes || std::mem::take(&mut is_read[usize::from(register.number)]);
        if !is_wanted && op == LinkOp::Store && register.holding == Holding::Varying {
            continue;
        }
        let single = match register.holding {
            _ if register.dtype != F32 => None,
            Holding::Uniform => Some(register.number),
            Holding::Spread(operand) => Some(operand),
            Holding::Operand | Holding::Varying => None,
        };
        let read = match op {
            LinkOp::Call => &instructions[usize::from(source)].arguments[..],
            _ if writes || op >= LinkOp::Negative || single.is_some() => &[],
            _ => &[register],
        };
        for register in read {
            is_read[usize::from(register.number)] = true;
            kept.read_spreads |= matches!(register.holding, Holding::Spread(_));
        }
        kept.all.push(Link {
            op,
            splats: single.is_some(),
            register: single.unwrap_or(register.number),
            source,
        });
    }
    kept.all.reverse();
    kept
}
