//! Runs instructions on a few vectors that stay in registers from one to the next, as an accumulator does.
//!
//! That spares arithmetic in f32 a call, a load and a store for each instruction. It computes the same bits.

use fearless_simd::prelude::*;
use half::{bf16, f16};

use super::code::{Action, Instruction, Value};
use super::functions::{exponentials, normal};
use super::machine::{Machine, Prefetch};
use crate::DType::{self, *};
use crate::cpu::reduce::fold::{Combine, Max, Min};
use crate::cpu::simd::{Format, Isa, math, unrolled};
use crate::cpu::tile::prefetch_span;
use crate::cpu::tuning::CHAIN_VECTORS;
use crate::plan::{BinaryOp, Step, UnaryOp};

/// The accumulator is the first operand, and the link's value the second.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Op {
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
    op: Op,
    value: Value,
    /// The number of its instruction.
    source: u16,
}

fn load_and_store(dtype: DType) -> Option<[Op; 2]> {
    match dtype {
        F32 => Some([Op::Load, Op::Store]),
        F16 => Some([Op::LoadF16, Op::StoreF16]),
        BF16 => Some([Op::LoadBf16, Op::StoreBf16]),
        _ => None,
    }
}

/// With the accumulator as the first operand, and as the second.
fn arithmetic(op: BinaryOp) -> Option<(Op, Option<Op>)> {
    match op {
        BinaryOp::Add => Some((Op::Add, Some(Op::Add))),
        BinaryOp::Subtract => Some((Op::Subtract, Some(Op::SubtractFrom))),
        BinaryOp::Multiply => Some((Op::Multiply, Some(Op::Multiply))),
        BinaryOp::Divide => Some((Op::Divide, Some(Op::DivideInto))),
        // The other order would pick the other of two zeros.
        BinaryOp::Minimum => Some((Op::Minimum, None)),
        BinaryOp::Maximum => Some((Op::Maximum, None)),
        _ => None,
    }
}

/// With only 16, a function would push the accumulator out to memory for every link.
const fn has_registers_to_spare(vector_bytes: usize) -> bool {
    vector_bytes == 64 || cfg!(target_arch = "aarch64")
}

/// The functions that models apply most. Each one costs code for the whole accumulator.
fn function(op: UnaryOp) -> Option<Op> {
    macro_rules! among {
        ($($name:ident)*) => {
            match op {
                $(UnaryOp::$name => Some(Op::$name),)*
                _ => None,
            }
        };
    }
    among!(Negative Abs Sqrt Exp Log Tanh Sigmoid Silu Gelu GeluTanh)
}

/// No links, unless enough of the instructions can stay in registers to make up for the shorter strips of the rest.
pub fn link(isa: Isa, instructions: &[Instruction]) -> Vec<Link> {
    let takes_functions = has_registers_to_spare(isa.vector_bytes());
    let (mut links, mut held) = (Vec::<Link>::new(), None);
    for (source, &Instruction { action, arguments: [a, b, _], result }) in (0..).zip(instructions) {
        let mut push = |op, value| links.push(Link { op, value, source });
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
                        push(Op::Load, a);
                    }
                    push(forward, b);
                }
                push(Op::Store, result);
                held = Some(result);
            }
            _ => {
                push(Op::Call, result);
                held = None;
            }
        }
    }
    let calls = links.iter().filter(|link| link.op == Op::Call).count();
    if 2 * calls >= instructions.len() {
        return Vec::new();
    }
    let is_wanted = |&(number, link): &(usize, &Link)| {
        link.op != Op::Store
            || link.value.slot().is_none()
            || is_read(link.value, &links[number + 1..], instructions)
    };
    links.iter().enumerate().filter(is_wanted).map(|(_, &link)| link).collect()
}

/// Whether one of the links reads the value's slot before another writes to it.
fn is_read(value: Value, links: &[Link], instructions: &[Instruction]) -> bool {
    let is_same = |own: &Value| own.register == value.register;
    let first = links.iter().find_map(|link| match link.op {
        Op::Call if instructions[usize::from(link.source)].arguments.iter().any(is_same) => Some(true),
        Op::Call | Op::Store | Op::StoreF16 | Op::StoreBf16 => is_same(&link.value).then_some(false),
        op => (op < Op::Negative && is_same(&link.value)).then_some(true),
    });
    first == Some(true)
}

/// Evaluates as many of `count` elements as fill the accumulator, and returns their number.
#[inline(always)]
pub unsafe fn run<S: Simd>(simd: S, machine: &Machine, count: usize, prefetches: &[Prefetch]) -> usize {
    let (step, zeros) = (CHAIN_VECTORS * S::f32s::LEN, [S::f32s::splat(simd, 0.0); CHAIN_VECTORS]);
    let (links, instructions) = (&machine.code.links[..], machine.code.varying());
    for at in (0..count / step).map(|turn| turn * step) {
        for &Prefetch { ahead, size } in prefetches {
            // Constant lengths unroll.
            match size {
                2 => prefetch_span(ahead.wrapping_add(2 * at), 2 * step),
                4 => prefetch_span(ahead.wrapping_add(4 * at), 4 * step),
                _ => prefetch_span(ahead.wrapping_add(size * at), size * step),
            }
        }
        let mut held = zeros;
        for link in links {
            let address = machine.address(link.value, at);
            macro_rules! each {
                ($format:ty, |$own:ident, $other:ident| $body:expr) => {
                    for (vector, own) in held.iter_mut().enumerate() {
                        let from = address.add(vector * S::f32s::LEN * <$format>::SIZE);
                        let ($own, $other): (_, S::f32s) = (*own, <$format>::load(simd, from, S::f32s::LEN));
                        *own = $body;
                    }
                };
                ($function:path) => {
                    if const { has_registers_to_spare(S::u8s::LEN) } {
                        unrolled!(vector < CHAIN_VECTORS, {
                            let own = &mut held[vector % CHAIN_VECTORS];
                            *own = $function(*own);
                        });
                    }
                };
                (store $format:ty) => {
                    for (number, &pair) in held.as_chunks().0.iter().enumerate() {
                        <$format>::store_pair::<S>(
                            address.add(2 * number * S::f32s::LEN * <$format>::SIZE),
                            pair,
                        );
                    }
                };
            }
            match link.op {
                Op::Load => each!(f32, |_a, b| b),
                Op::LoadF16 => each!(f16, |_a, b| b),
                Op::LoadBf16 => each!(bf16, |_a, b| b),
                Op::Store => each!(store f32),
                Op::StoreF16 => each!(store f16),
                Op::StoreBf16 => each!(store bf16),
                Op::Add => each!(f32, |a, b| a + b),
                Op::Subtract => each!(f32, |a, b| a - b),
                Op::SubtractFrom => each!(f32, |a, b| b - a),
                Op::Multiply => each!(f32, |a, b| a * b),
                Op::Divide => each!(f32, |a, b| a / b),
                Op::DivideInto => each!(f32, |a, b| b / a),
                Op::Minimum => each!(f32, |a, b| Min::combine(b, a)),
                Op::Maximum => each!(f32, |a, b| Max::combine(b, a)),
                Op::Negative => each!(std::ops::Neg::neg),
                Op::Abs => each!(SimdBase::abs),
                Op::Sqrt => each!(SimdFloat::sqrt),
                Op::Exp => each!(math::exp),
                Op::Log => each!(math::log),
                Op::Tanh => each!(math::tanh),
                Op::Sigmoid => each!(exponentials::sigmoid),
                Op::Silu => each!(exponentials::silu),
                Op::Gelu => each!(normal::gelu),
                Op::GeluTanh => each!(exponentials::gelu_tanh),
                Op::Call => {
                    machine.execute(&instructions[usize::from(link.source)..][..1], at, step);
                    held = zeros;
                }
            }
        }
    }
    count / step * step
}
