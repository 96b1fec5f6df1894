//! From terms to the program of one pass.

mod inputs;

use foldhash::{HashMap, HashMapExt};

use super::frame::{Extents, Frame};
use super::shapes::new_axis;
use super::survey::{Survey, TermId, stray_argument};
use super::term::{Op, PathValue, Typing};
use crate::error::{Error, ensure};
use crate::layout::axis_of;
use crate::ops::check_floats;
use crate::ops::map::{Binary, Expression};
use crate::ops::softmax::{Softmax, axis_under_sinks};
use crate::ops::variates::check_parameter;
use crate::plan::{
    MAX_INPUTS, MAX_MODEL_WORDS, MAX_NODES, MAX_WORDS, NodeId, Program, Step, UnaryOp, push_interpolated,
    push_sunk, push_unlogged, push_with_sinks,
};
use crate::view::Region;
use crate::{DType, Scalar};

/// A term in one of the dtypes that it can take.
pub type Typed = (TermId, DType);

/// Why a pass cannot be made, or not yet.
pub enum Obstacle {
    /// An earlier pass must store this term.
    Unstored(Typed),
    /// It is too large for a kernel, and would be smaller if this term were stored.
    Crowded(Option<Typed>),
    Invalid(Error),
}

impl From<Error> for Obstacle {
    fn from(error: Error) -> Self {
        Self::Invalid(error)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Wanted {
    id: TermId,
    dtype: DType,
    frame: Frame,
}

/// Why a term has no node yet.
enum Pause {
    /// It is asked for again once this argument has one, since recursion could overflow the stack.
    For(Wanted),
    At(Obstacle),
}

impl From<Error> for Pause {
    fn from(error: Error) -> Self {
        Self::At(error.into())
    }
}

type Pushed = Result<NodeId, Pause>;

/// The input that stands for an argument of a simulation, if this part of it has that argument.
pub type InputOf<'c> = &'c dyn Fn(PathValue) -> Option<usize>;

pub struct Lowering<'s> {
    survey: &'s Survey<'s>,
    stored: &'s HashMap<Typed, Region>,
    extents: &'s Extents,
    most_inputs: usize,
    /// A simulation's dtype, and its arguments.
    pub simulation: Option<(DType, InputOf<'s>)>,
    pub expression: Box<Expression>,
    /// As in a [`RowsPlan`](crate::plan::RowsPlan).
    pub per_row: u32,
    /// Of each term in the first dtype and frame that were wanted, and of any others.
    nodes: Vec<Option<(Wanted, NodeId)>>,
    other_nodes: HashMap<Wanted, NodeId>,
    numbers: HashMap<(u64, u64, DType), NodeId>,
}

impl<'s> Lowering<'s> {
    pub fn new(
        survey: &'s Survey<'s>,
        stored: &'s HashMap<Typed, Region>,
        extents: &'s Extents,
        most_inputs: usize,
    ) -> Self {
        let mut lowering = Self {
            survey,
            stored,
            extents,
            most_inputs,
            simulation: None,
            expression: Box::default(),
            per_row: 0,
            nodes: vec![None; survey.terms.len()],
            other_nodes: HashMap::new(),
            numbers: HashMap::new(),
        };
        lowering.expression.set_shape(&extents.shape);
        lowering
    }

    pub fn lower(&mut self, (id, dtype): Typed, frame: Frame) -> Result<NodeId, Obstacle> {
        // Each with how large the program was when it was first asked for.
        let mut pending = Vec::with_capacity(16);
        pending.push((Wanted { id, dtype, frame }, 0));
        let mut costliest: Option<(usize, Typed)> = None;
        while let Some(&(wanted, before)) = pending.last() {
            let node = match self.known(wanted).map_or_else(|| self.push(wanted), Ok) {
                Ok(node) => node,
                Err(Pause::For(argument)) => {
                    pending.push((argument, self.bulk()));
                    continue;
                }
                Err(Pause::At(Obstacle::Invalid(error))) => {
                    return Err(self.survey.blame(self.survey[wanted.id].op, error).into());
                }
                Err(Pause::At(obstacle)) => return Err(obstacle),
            };
            if self.is_too_large() {
                let inner = pending[1..].iter().rev().map(|(own, _)| (own.id, own.dtype));
                let mut choices = costliest.map(|(_, typed)| typed).into_iter().chain(inner);
                return Err(Obstacle::Crowded(choices.find(|&typed| self.is_computed(typed))));
            }
            if self.nodes[wanted.id].get_or_insert((wanted, node)).0 != wanted {
                self.other_nodes.insert(wanted, node);
            }
            pending.pop();
            if pending.is_empty() {
                return Ok(node);
            }
            let cost = self.bulk() - before;
            if costliest.is_none_or(|(most, _)| cost >= most) && self.is_computed((wanted.id, wanted.dtype)) {
                costliest = Some((cost, (wanted.id, wanted.dtype)));
            }
        }
        unreachable!("the first is the last to be done")
    }

    fn is_too_large(&self) -> bool {
        let program = &self.expression.program;
        program.inputs.len() > self.most_inputs
            || program.word_count() > if self.simulation.is_some() { MAX_MODEL_WORDS } else { MAX_WORDS }
            || program.nodes.len() > MAX_NODES
    }

    /// The program's nodes, with its inputs and scalars weighed by how few of them it may have.
    fn bulk(&self) -> usize {
        let Program { nodes, inputs, scalars, .. } = &self.expression.program;
        nodes.len() + inputs.len() * (MAX_NODES / MAX_INPUTS) + scalars.len() * (MAX_NODES / MAX_WORDS)
    }

    fn is_computed(&self, typed: Typed) -> bool {
        !self.survey[typed.0].arguments.is_empty() && self.region(typed).is_none()
    }

    fn region(&self, typed: Typed) -> Option<&'s Region> {
        let stored = if self.stored.is_empty() { None } else { self.stored.get(&typed) };
        stored.or(self.survey[typed.0].region)
    }

    fn known(&self, wanted: Wanted) -> Option<NodeId> {
        let (first, node) = self.nodes[wanted.id]?;
        if first == wanted { Some(node) } else { self.other_nodes.get(&wanted).copied() }
    }

    fn program(&mut self) -> &mut Program {
        &mut self.expression.program
    }

    /// The node of a term that is in `frame`. If it is loose, it takes the dtype of its `context`.
    fn node(&self, id: TermId, context: Option<DType>, frame: Frame) -> Pushed {
        let wanted = Wanted { id, dtype: self.survey[id].typing.or(context), frame };
        self.known(wanted).ok_or(Pause::For(wanted))
    }

    /// As [`node`](Self::node), for the argument of this number, which broadcasts to the term.
    fn argument(&self, of: Wanted, number: usize, context: Option<DType>) -> Pushed {
        let term = &self.survey[of.id];
        let id = term.arguments[number];
        self.node(id, context, of.frame.broadcast_from(&self.survey[id].shape, term.shape.len()))
    }

    /// Adds the term's own steps, but only once its arguments all have nodes.
    fn push(&mut self, wanted: Wanted) -> Pushed {
        let Wanted { id, dtype, frame } = wanted;
        if let Some(region) = self.region((id, dtype)) {
            return Ok(self.load(region, frame));
        }
        let survey = self.survey;
        let (shape, arguments) = (&survey[id].shape, &survey[id].arguments);
        let unstored = || Pause::At(Obstacle::Unstored((id, dtype)));
        match *survey[id].op {
            Op::Tensor(_) | Op::Target(_) => unreachable!("it has a region"),
            Op::Detach | Op::Derived | Op::Refused(_) | Op::Postponed(..) => {
                unreachable!("the survey leaves it out")
            }
            Op::Apart(_) | Op::DigitRows(_) => Err(unstored()),
            Op::Broadcast(_) | Op::Narrowed(_) => self.argument(wanted, 0, Some(dtype)),
            Op::Slice(slice) => {
                let part = slice.of(self.table_of(arguments[0])?)?;
                Ok(self.load(&part, frame))
            }
            Op::Gain(numbers) => {
                let x = &survey[arguments[0]].shape;
                let row = self.extents.row_across(frame, x[x.len() - 1]).ok_or_else(unstored)?;
                let x = self.node(arguments[0], None, rows_in(frame, x, row))?;
                let measure = numbers.push_measure(self.program(), x);
                Ok(self.program().push(Step::Gain(measure), dtype))
            }
            Op::Number(value) => self.number(value, dtype),
            Op::Random(ref random, _, ref indices) => {
                let indices = (**indices).as_ref().map_err(Clone::clone)?;
                self.place(frame, indices.strides());
                Ok(self.program().push_draw(random.draw(dtype, indices)?))
            }
            Op::Positions(..) => Ok(self.count(frame.along(0), dtype)),
            Op::Argument(argument) => {
                let input =
                    self.simulation.and_then(|(_, input)| input(argument)).ok_or_else(stray_argument)?;
                Ok(self.program().push(Step::Input(input as u8), dtype))
            }
            Op::Lookup(_) => {
                let offset = |number| self.argument(wanted, number, Some(DType::I32));
                let step = match arguments.len() {
                    1 => Step::Entry(offset(0)?),
                    _ => Step::Curve(self.argument(wanted, 0, Some(dtype))?, offset(1)?, offset(2)?),
                };
                Ok(self.program().push(step, dtype))
            }
            Op::Unary(op) => {
                let context = if op.gives_bool() {
                    self.surroundings(survey[arguments[0]].typing)
                } else {
                    Some(dtype)
                };
                let x = self.argument(wanted, 0, context)?;
                let node = op.push(&mut self.expression, x)?;
                Ok(push_unlogged(self.program(), node).unwrap_or(node))
            }
            Op::Binary(ref op) => self.binary(op, wanted),
            Op::Select => {
                let condition = self.argument(wanted, 0, None)?;
                check_same("condition", survey[arguments[0]].typing.or(None), DType::Bool)?;
                let [a, b] = [self.argument(wanted, 1, Some(dtype))?, self.argument(wanted, 2, Some(dtype))?];
                self.check_agreement(&arguments[1..], dtype)?;
                Ok(self.program().push(Step::Select(condition, a, b), dtype))
            }
            Op::Variate(variate) => {
                if let Op::Number(value) = *survey[arguments[0]].op {
                    check_parameter(variate, value.to_f64(), dtype)?;
                }
                let found = survey[arguments[0]].typing.or(Some(dtype));
                check_same("the parameter", found, dtype)?;
                let [parameter, u, v] = [0, 1, 2].map(|number| self.argument(wanted, number, Some(dtype)));
                let step = Step::Variate(variate, [parameter?, u?, v?]);
                Ok(self.program().push(step, dtype))
            }
            Op::Cast(_) => {
                let typing = survey[arguments[0]].typing;
                // Floats take the target's precision, but integers must still divide as integers.
                let context = match typing {
                    Typing::Loose(DType::F32) if dtype.is_float() => Some(dtype),
                    _ => self.surroundings(typing),
                };
                let x = self.argument(wanted, 0, context)?;
                let from = self.program().dtype_of(x);
                // A step takes its argument's dtype, and none takes fp8.
                let exact = dtype == dtype.compute() && dtype == from.compute() && !from.is_fp8();
                Ok(if exact { x } else { self.program().push(Step::Cast(x), dtype) })
            }
            Op::Quantized(_) => {
                let mut x = self.argument(wanted, 0, Some(DType::F32))?;
                if dtype.is_integer() {
                    x = self.program().push(Step::Unary(UnaryOp::Round, x), DType::F32);
                }
                Ok(if dtype == DType::F32 { x } else { self.program().push(Step::Cast(x), dtype) })
            }
            Op::Grouped(_) => {
                let whole = frame.ungrouped(&survey[arguments[0]].shape).ok_or_else(unstored)?;
                self.node(arguments[0], None, whole)
            }
            Op::Ungrouped => {
                let groups = frame.grouped(&survey[arguments[0]].shape, &self.extents.shape);
                self.node(arguments[0], None, groups.ok_or_else(unstored)?)
            }
            Op::Reduce(ref op) => {
                let x = &survey[arguments[0]].shape;
                let length = *x
                    .last()
                    .filter(|_| {
                        !survey[arguments[0]].is_long
                            && op.checked(x).is_ok_and(|own| own.is_of_rows(x.len()))
                    })
                    .ok_or_else(unstored)?;
                let row = self.extents.row_across(frame, length).ok_or_else(unstored)?;
                let x = self.node(arguments[0], None, rows_in(frame, x, row))?;
                Ok(op.push(self.program(), x, length, dtype))
            }
            Op::Softmax(ref op) => self.softmax(op, wanted),
            Op::Norm { numbers, weighted } => {
                self.check_is_row(wanted, shape.len() - 1)?;
                let mut nodes = [None; 3];
                for number in 0..arguments.len() {
                    nodes[number + usize::from(number > 0 && !weighted)] =
                        Some(self.argument(wanted, number, None)?);
                }
                let [x, affine @ ..] = nodes;
                Ok(numbers.checked(dtype, shape)?.push(self.program(), x.expect("it has an x"), affine))
            }
            Op::Take { axis, along, .. } => {
                self.take(wanted, axis_of(&survey[arguments[0]].shape, axis)?, along)
            }
            Op::Interp { slope } => {
                check_floats("x", dtype)?;
                let regions = [self.table_of(arguments[1])?, self.table_of(arguments[2])?];
                let x = self.argument(wanted, 0, Some(dtype))?;
                let tables = regions.map(|region| self.table(region, Frame::default(), 0));
                Ok(push_interpolated(self.program(), x, tables, regions[0].shape()[0], slope))
            }
            Op::Unsqueeze(axis) => {
                let x = &survey[arguments[0]].shape;
                let added = new_axis(x, axis)?;
                self.node(
                    arguments[0],
                    Some(dtype),
                    Frame::of(x, |own| frame.along(own + usize::from(own >= added))),
                )
            }
            Op::Squeeze(axis) => {
                let x = &survey[arguments[0]].shape;
                let gone = axis_of(x, axis)?;
                self.node(
                    arguments[0],
                    Some(dtype),
                    Frame::of(x, |own| frame.along(own - usize::from(own > gone))),
                )
            }
        }
    }

    fn number(&mut self, value: Scalar, dtype: DType) -> Pushed {
        if !self.survey.shares_numbers {
            return Ok(self.expression.scalar(value, dtype)?);
        }
        let key = (value.to_f64().to_bits(), value.bits(dtype)?, dtype);
        let node =
            self.numbers.get(&key).map_or_else(|| self.expression.scalar(value, dtype), |&node| Ok(node))?;
        self.numbers.insert(key, node);
        Ok(node)
    }

    /// Where nothing else decides, a simulation computes in its own dtype.
    fn surroundings(&self, typing: Typing) -> Option<DType> {
        self.simulation.filter(|_| matches!(typing, Typing::Loose(DType::F32))).map(|(dtype, _)| dtype)
    }

    fn check_agreement(&self, both: &[TermId], context: DType) -> crate::Result<()> {
        let [a, b] = [both[0], both[1]].map(|id| self.survey[id].typing.or(Some(context)));
        check_same("b", b, a)
    }

    /// A comparison with a number sees both sides as they would be stored.
    fn binary(&mut self, op: &Binary, wanted: Wanted) -> Pushed {
        let survey = self.survey;
        let both = &survey[wanted.id].arguments;
        let typings = [survey[both[0]].typing, survey[both[1]].typing];
        let operands = typings[0].with(typings[1]);
        let dtype = if op.gives_bool() { operands.or(self.surroundings(operands)) } else { wanted.dtype };
        let side = |side: usize| {
            if let Op::Number(value) = *survey[both[side]].op
                && let Some(rounded) = op.comparand(value, side, dtype)
            {
                return Ok(Err(rounded));
            }
            self.argument(wanted, side, Some(dtype)).map(Ok)
        };
        let sides = [side(0)?, side(1)?];
        self.check_agreement(both, dtype)?;
        let rounds = op.compares()
            && dtype != dtype.compute()
            && !matches!(typings, [Typing::Fixed(_), Typing::Fixed(_)]);
        let mut operand = |side| match side {
            Err(rounded) => self.number(rounded, dtype),
            Ok(node) if rounds && self.program().nodes[usize::from(node)].exact_dtype() != dtype => {
                Ok(self.program().push(Step::Cast(node), dtype))
            }
            Ok(node) => Ok(node),
        };
        let [a, b] = [operand(sides[0])?, operand(sides[1])?];
        Ok(op.push(&mut self.expression, a, b)?)
    }

    /// A term that is normalised along another axis than the pass's rows needs a pass of its own.
    fn check_is_row(&self, Wanted { id, dtype, frame }: Wanted, axis: usize) -> Result<(), Pause> {
        let fits = match self.survey[id].shape[axis] {
            1 => self.extents.row_across(frame, 1).is_some(),
            _ => frame.along(axis) == self.extents.row,
        };
        if fits { Ok(()) } else { Err(Pause::At(Obstacle::Unstored((id, dtype)))) }
    }

    fn softmax(&mut self, op: &Softmax<'_>, wanted: Wanted) -> Pushed {
        let term = &self.survey[wanted.id];
        let (logits, axis) = op.checked(self.survey.described(term.arguments[0]), None)?;
        self.check_is_row(wanted, axis)?;
        let x = self.argument(wanted, 0, None)?;
        let (mask, sinks) = op.mask_and_sinks(&term.arguments[1..]);
        let mask = mask.map(|_| self.argument(wanted, 1, None)).transpose()?;
        let sinks = sinks.map(|id| {
            let shape = &self.survey[id].shape;
            let along = |own| wanted.frame.along(axis_under_sinks(own, shape.len(), term.shape.len(), axis));
            self.node(id, Some(wanted.dtype), Frame::of(shape, along))
        });
        let sinks = sinks.transpose()?;
        let counts = logits.causal.map(|causal| {
            [axis - 1, axis].map(|axis| {
                self.count(wanted.frame.along(axis), causal.count_dtype(term.shape[term.shape.len() - 1]))
            })
        });
        let plain = logits.push(self.program(), x, mask, counts);
        Ok(match sinks {
            Some(sinks) if op.gives_sunk() => push_sunk(self.program(), plain, sinks),
            Some(sinks) => push_with_sinks(self.program(), plain, sinks),
            None => plain,
        })
    }
}

/// The frame of `x`, whose last axis is the pass's `row`, from that of a value for each of its rows.
fn rows_in(frame: Frame, x: &[usize], row: usize) -> Frame {
    Frame::of(x, |axis| if axis + 1 == x.len() { Some(row) } else { frame.along(axis) })
}

fn check_same(name: &str, found: DType, dtype: DType) -> crate::Result<()> {
    ensure!(found == dtype, DType, "{name} is {found}, expected {dtype}; cast it to {dtype} first");
    Ok(())
}
