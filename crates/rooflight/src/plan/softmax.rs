//! Softmax: its plan, and its steps in a program.

use super::axes::Lines;
use super::functions::BinaryOp::{Add, Multiply, Subtract};
use super::functions::{CompareOp, UnaryOp};
use super::origin::{Origin, X};
use super::program::Program;
use super::rows::{Causal, Output, Per, RowsPlan, Visible};
use super::sinks::push_with_sinks;
use super::step::{Measure, Node, NodeId, Step};
use crate::DType;

/// Below this a log-probability's exponential is 0 in any dtype.
pub const VANISHED: f64 = -1000.0;

#[derive(Debug)]
pub struct SoftmaxPlan {
    /// Has x's dtype, or f32 for a half.
    pub out: Origin,
    pub x: Origin,
    /// Bool or any float.
    pub mask: Option<Origin>,
    pub log: bool,
    /// Finite, of any sign.
    pub scale: f64,
    /// Positive and finite.
    pub softcap: Option<f64>,
    pub causal: Option<Causal>,
    /// Only then must a dense line have the same bits in any call.
    pub is_last_axis: bool,
    /// Strides: out, x, mask, and the query's number as if it were an offset.
    pub lines: Lines<4>,
}

impl SoftmaxPlan {
    pub const MASK: usize = 2;
    pub const QUERY: usize = 3;

    pub fn logits(&self) -> Logits {
        Logits { log: self.log, scale: self.scale, softcap: self.softcap, causal: self.causal }
    }

    /// See [`Logits::gain`].
    pub fn gain(&self) -> f64 {
        self.logits().gain(self.x.dtype)
    }

    /// Gives `run` the same call as a row program.
    pub fn as_rows<T>(&self, run: impl FnOnce(&RowsPlan) -> T) -> T {
        self.as_rows_over(&self.lines, None, run)
    }

    /// As [`as_rows`](Self::as_rows), over other `lines`. With `sinks`, their strides are the last of five.
    pub fn as_rows_over<const N: usize, T>(
        &self,
        lines: &Lines<N>,
        sinks: Option<Origin>,
        run: impl FnOnce(&RowsPlan) -> T,
    ) -> T {
        let (mut program, line) = (Program::default(), lines.line);
        let x = program.push_input(self.x);
        let mask = self.mask.map(|mask| program.push_input(mask));
        let query = X + program.inputs.len();
        let counts = self.causal.map(|causal| {
            let dtype = causal.count_dtype(line.extent);
            [program.push_count(dtype), program.push_count(dtype)]
        });
        let (mut node, last) = (self.logits().push(&mut program, x, mask, counts), X + program.inputs.len());
        if let Some(sinks) = sinks {
            let sinks = program.push_input(sinks);
            node = push_with_sinks(&mut program, node, sinks);
        }
        let mut plan = RowsPlan {
            program: &program,
            outputs: [Output { origin: self.out, node, per: Per::Element }].into_iter().collect(),
            per_row: u32::from(counts.is_some()) << (query - X) | u32::from(sinks.is_some()) << (last - X),
            lines: Lines::default(),
            visible: self.causal.map(|causal| Visible { query, causal }),
        };
        plan.lines.lay_as(lines, |from, to| {
            to[..query].copy_from_slice(&from[..query]);
            to[query] = if counts.is_some() { from[Self::QUERY] } else { 0 };
            to[last] = if sinks.is_some() { from[N - 1] } else { 0 };
        });
        plan.lines.line.strides[query..][..2].copy_from_slice(&[0, counts.is_some().into()]);
        plan.lines.line.strides[last] = 0;
        run(&plan)
    }
}

/// Softmax's options, as [`SoftmaxPlan`] has them.
#[derive(Clone, Copy, Debug)]
pub struct Logits {
    pub log: bool,
    pub scale: f64,
    pub softcap: Option<f64>,
    pub causal: Option<Causal>,
}

impl Logits {
    /// The power of two in the scale that must wait until a line's maximum has been subtracted, or a logit could
    /// overflow. Until then the logits, and so a float mask, are divided by it.
    pub fn gain(&self, x: DType) -> f64 {
        if self.scale.abs() <= 1.0 || self.softcap.is_some() {
            return 1.0;
        }
        let highest = if x == DType::F64 { f64::MAX_EXP } else { f32::MAX_EXP } - 1;
        let below = f64::from_bits(self.scale.to_bits() & f64::INFINITY.to_bits());
        (2.0 * below).min(2f64.powi(highest))
    }

    /// Whether all of the scale can wait. The gap to the maximum may overflow, so the scaled one must too, or at least
    /// be far enough down for its exponential to be 0.
    fn can_defer_scale(&self) -> bool {
        self.softcap.is_none() && (if self.log { 1.0 } else { 1e-6 }..=1e6).contains(&self.scale)
    }

    /// Adds the softmax of `x`. If it is causal, `counts` are the query's and the key's.
    pub fn push(
        &self,
        program: &mut Program,
        x: NodeId,
        mask: Option<NodeId>,
        counts: Option<[NodeId; 2]>,
    ) -> NodeId {
        let (dtype, exact) = (program.dtype_of(x).compute(), program.nodes[usize::from(x)].exact_dtype());
        let defers = self.can_defer_scale() && mask.is_none_or(|mask| program.dtype_of(mask) == DType::Bool);
        let gain = if defers { self.scale } else { self.gain(dtype) };
        let mut z = if defers { x } else { self.push_scaled(program, x, gain) };
        if mask.is_some() || counts.is_some() {
            // These casts round nothing, and let a kernel hold halves.
            let narrowed = |program: &mut Program, z| match defers && exact != dtype {
                true => program.push(Step::Cast(z), exact),
                false => z,
            };
            let hidden = program.push_constant(f64::NEG_INFINITY, dtype);
            let hidden = narrowed(program, hidden);
            if let Some(mask) = mask {
                z = push_masked(program, z, mask, hidden, gain);
            }
            if let Some((causal, counts)) = self.causal.zip(counts) {
                let seen = push_seen(program, causal, counts);
                z = program.push_select(seen, z, hidden);
            }
            z = narrowed(program, z);
        }
        let gain = (gain != 1.0).then(|| program.push_number(gain, dtype));
        let measure = program.push(Step::Measure(Measure::Exponentials(gain), z), dtype);
        program.push(Step::Normalise { measure, x: z, log: self.log }, dtype)
    }

    fn push_scaled(&self, program: &mut Program, x: NodeId, gain: f64) -> NodeId {
        let Some(cap) = self.softcap else { return push_times(program, x, self.scale / gain) };
        let inner = if ((self.scale / cap) as f32).is_normal() {
            push_times(program, x, self.scale / cap)
        } else {
            let scaled = push_times(program, x, self.scale);
            push_times(program, scaled, 1.0 / cap)
        };
        let bounded = program.push(Step::Unary(UnaryOp::Tanh, inner), program.dtype_of(x));
        push_times(program, bounded, cap)
    }
}

/// The softmax, if this node is the exponential of its logarithm. That takes a third of the instructions.
pub fn push_unlogged(program: &mut Program, id: NodeId) -> Option<NodeId> {
    let Node { step: Step::Unary(UnaryOp::Exp, logs), dtype } = program.nodes[usize::from(id)] else {
        return None;
    };
    let Step::Normalise { measure, x, log: true } = program.nodes[usize::from(logs)].step else {
        return None;
    };
    Some(program.push(Step::Normalise { measure, x, log: false }, dtype))
}

fn push_times(program: &mut Program, x: NodeId, factor: f64) -> NodeId {
    if factor == 1.0 {
        return x;
    }
    let factor = program.push_constant(factor, program.dtype_of(x));
    program.push_binary(Multiply, x, factor)
}

fn push_masked(program: &mut Program, z: NodeId, mask: NodeId, hidden: NodeId, gain: f64) -> NodeId {
    let (dtype, own) = (program.dtype_of(z), program.dtype_of(mask));
    if own == DType::Bool {
        return program.push_select(mask, z, hidden);
    }
    let lowest = program.push_converted(hidden, own);
    let hides = program.push(Step::Compare(CompareOp::Equal, mask, lowest), DType::Bool);
    let addend = program.push_converted(mask, dtype);
    let addend = push_times(program, addend, 1.0 / gain);
    let sum = program.push_binary(Add, z, addend);
    program.push_select(hides, hidden, sum)
}

/// The counts wrap, so one comparison tells both ends of the window.
fn push_seen(
    program: &mut Program,
    Causal { first_end, window }: Causal,
    [query, key]: [NodeId; 2],
) -> NodeId {
    let dtype = program.dtype_of(query);
    let first = (first_end - window as isize) as u64 & (u64::MAX >> (64 - 8 * dtype.size()));
    let first = program.push_constant(first, dtype);
    let start = program.push_binary(Add, query, first);
    let (within, window) = (program.push_binary(Subtract, key, start), program.push_constant(window, dtype));
    program.push(Step::Compare(CompareOp::Less, within, window), DType::Bool)
}

impl Causal {
    /// Of the counts of the queries and of so many `keys`.
    pub fn count_dtype(self, keys: usize) -> DType {
        let queries = (keys as isize + 1 - self.first_end) as usize;
        if queries + 2 * keys <= u32::MAX as usize { DType::U32 } else { DType::U64 }
    }
}
