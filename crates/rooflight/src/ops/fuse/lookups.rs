//! Takes the arrays out of a simulation's expressions.
//!
//! What depends on arrays but on no path is computed once, as any fused expression is. A take or an interp of it then
//! becomes arithmetic on offsets, and a lookup in the simulation's [`Tables`].

use std::sync::Arc;

use foldhash::{HashMap, HashMapExt};

use super::expr::Expr;
use super::shapes;
use super::survey::{check_ops, in_order};
use super::term::{Op, PathValue, Term};
use crate::backend::Place;
use crate::error::{Error, Result, ensure, error};
use crate::layout::{Shape, axis_of};
use crate::ops::check_floats;
use crate::plan::{Placed, Tables};
use crate::{Cast, DType, Device, Scalar, Tensor};

type Value = Expr<'static>;

/// What a term is to a simulation.
#[derive(Clone)]
enum Form {
    /// Numbers alone decide it.
    Number(Value),
    /// It has a value for each path.
    Varying(Value),
    Table(Table),
}

/// An array that no path changes, or the part of it that a path's indices pick.
#[derive(Clone)]
struct Table {
    whole: Value,
    /// For some axes of the whole.
    indices: Vec<(usize, Position)>,
}

#[derive(Clone)]
enum Position {
    Literal(usize),
    /// An i32 that is 0 unless the index is valid, and whether it is, if that is in doubt.
    Computed(Value, Option<Value>),
}

/// How a table is laid out. Curves run along this axis of the whole.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Role {
    Entries,
    Knots(usize),
    Heights(usize),
}

/// Expressions with no arrays left.
pub struct Resolved {
    pub values: Vec<Value>,
    /// For each computed index: itself if it is invalid and else 0, and the extent of its axis.
    pub faults: Vec<(Value, usize)>,
}

pub struct Lookups<'a> {
    device: &'a Device,
    dtype: DType,
    steps: usize,
    tables: &'a mut Tables,
    /// With the table's term, which keeps its address from being used again.
    placed: HashMap<(*const Term, Role), (Value, Placed)>,
    /// Equal ones are one term, so that equal indices are worked out once.
    sizes: HashMap<usize, Value>,
    not_a_number: Value,
    faults: Vec<(Value, usize)>,
}

impl<'a> Lookups<'a> {
    pub fn new(device: &'a Device, dtype: DType, steps: usize, tables: &'a mut Tables) -> Self {
        let (placed, sizes) = (HashMap::new(), HashMap::new());
        Self {
            device,
            dtype,
            steps,
            tables,
            placed,
            sizes,
            not_a_number: f64::NAN.into(),
            faults: Vec::new(),
        }
    }

    pub fn resolve(&mut self, values: &[Value]) -> Result<Resolved> {
        let (order, roots) = in_order(&values.iter().map(Expr::term).collect::<Vec<_>>());
        check_ops(&order)?;
        let mut forms = Vec::with_capacity(order.len());
        for (term, arguments) in order {
            let blame = |error: Error| term.op.name().map_or(error.clone(), |name| error.in_op(name));
            let form = self.form_of(term, &arguments, &forms).map_err(blame)?;
            forms.push(form);
        }
        let values = roots.iter().map(|&root| self.single(&forms[root])).collect::<Result<_>>()?;
        Ok(Resolved { values, faults: std::mem::take(&mut self.faults) })
    }

    fn form_of(&mut self, term: &Arc<Term>, arguments: &[usize], forms: &[Form]) -> Result<Form> {
        let own = Expr::of_term(term.clone());
        let all = |holds: fn(&Form) -> bool| arguments.iter().all(|&id| holds(&forms[id]));
        let is_elementwise = matches!(
            term.op,
            Op::Number(_)
                | Op::Unary(_)
                | Op::Binary(_)
                | Op::Select
                | Op::Variate(_)
                | Op::Cast(_)
                | Op::Detach
        );
        Ok(match (&term.op, arguments) {
            (Op::Refused(error), _) => return Err(error.clone()),
            (Op::Random(..) | Op::Target(_) | Op::Postponed(..), _) => {
                return Err(error!(
                    Argument,
                    "a simulation takes only numbers, tables and what it is given, not fills or targets"
                ));
            }
            // The cast changes nothing, but makes the dtype known.
            (Op::Argument(_), []) => Form::Varying(own.cast(self.dtype)),
            _ if is_elementwise && all(|form| matches!(form, Form::Number(_))) => Form::Number(own),
            _ if all(Form::is_fixed) => Form::Table(Table { whole: own, indices: Vec::new() }),
            (&Op::Take { axis, along: false, .. }, &[table, index]) => {
                let (table, index) = (forms[table].table("x")?, self.single(&forms[index])?);
                self.take(table, axis, &index)?
            }
            (Op::Interp { slope: false }, &[x, knots, heights]) => {
                let tables = [forms[knots].table("xp")?, forms[heights].table("fp")?];
                let x = self.single(&forms[x])?;
                Form::Varying(self.interp(&x, tables)?)
            }
            (op, _) if is_elementwise => {
                let singles = arguments.iter().map(|&id| self.single(&forms[id]));
                Form::Varying(Expr::of(op.clone(), singles.collect::<Result<Vec<_>>>()?))
            }
            _ => {
                return Err(error!(
                    Argument,
                    "a simulation takes only elementwise ops, take and interp of its values, and cannot reduce them"
                ));
            }
        })
    }

    /// The one number that it is for a path.
    fn single(&mut self, form: &Form) -> Result<Value> {
        let table = match form {
            Form::Number(value) | Form::Varying(value) => return Ok(value.clone()),
            Form::Table(table) => table,
        };
        let (dtype, shape) = table.described()?;
        ensure!(
            shape.is_empty(),
            Argument,
            "a simulation takes only one number at a time from a table, by take or interp, but got shape {shape:?}"
        );
        let number = self.on_host(&table.whole)?.to_scalars()?[0];
        Ok(Expr::from(number).cast(if dtype.compute().is_float() { self.dtype } else { dtype }))
    }

    fn take(&mut self, mut table: Table, axis: isize, index: &Value) -> Result<Form> {
        let (dtype, shape) = table.described()?;
        let own = axis_of(&shape, axis)?;
        ensure!(shape[own] > 0, Argument, "x has shape {shape:?}, with nothing to take along axis {own}");
        let position = self.position(index, shape[own])?;
        table.indices.push((table.free_axis(own), position));
        if shape.len() > 1 {
            return Ok(Form::Table(table));
        }
        let (offset, is_valid) = self.offset(&table, Role::Entries)?;
        let entry = Expr::of(Op::Lookup(self.stored_as(dtype)), [offset]);
        let (entry, missing) = match dtype.compute().is_float() {
            true => (entry, self.not_a_number.clone()),
            false => (entry.cast(dtype), Scalar::highest(dtype).into()),
        };
        Ok(Form::Varying(is_valid.map_or(entry.clone(), |is_valid| is_valid.select(entry, missing))))
    }

    fn interp(&mut self, x: &Value, [knots, heights]: [Table; 2]) -> Result<Value> {
        let (dtype, xp, fp) = (x.dtype().unwrap_or(self.dtype), knots.described()?, heights.described()?);
        check_floats("x", dtype)?;
        shapes::of(&Op::Interp { slope: false }, &[(dtype, &[]), (xp.0, &xp.1), (fp.0, &fp.1)], None)?;
        let (knots, has_knots) = self.offset(&knots, Role::Knots(knots.free_axis(0)))?;
        let (heights, has_heights) = self.offset(&heights, Role::Heights(heights.free_axis(0)))?;
        // As in NumPy, a lone knot's value holds even at NaN.
        let x = if xp.1[0] == 1 { &self.size(0) } else { x };
        let height = Expr::of(Op::Lookup(self.dtype), [x.cast(self.dtype), knots, heights]);
        let checks = has_knots.into_iter().chain(has_heights);
        Ok(checks.fold(height, |height, is_valid| is_valid.select(height, &self.not_a_number)).cast(dtype))
    }

    /// As NumPy reads an index. A path has only floats, so a whole one counts as an integer.
    fn position(&mut self, index: &Value, extent: usize) -> Result<Position> {
        let dtype = index.term().typing.map_or(self.dtype, |typing| typing.or(None));
        ensure!(dtype != DType::Bool, DType, "indices is bool, expected an integer dtype or a whole float");
        if let Op::Number(Scalar::Integer(literal)) = index.term().op {
            let end = extent as i128;
            ensure!(
                (-end..end).contains(&literal),
                Argument,
                "index {literal} is out of range for {end} entries"
            );
            return Ok(Position::Literal(literal.rem_euclid(end) as usize));
        }
        if is_step(index.term()) && self.steps <= extent {
            return Ok(Position::Computed(index.cast(DType::I32), None));
        }
        let (zero, end) = (self.size(0), self.size(extent));
        // What is out of range stays so.
        let narrow = match dtype {
            DType::U32 | DType::U64 => index.minimum(&end),
            DType::I64 => index.clip(i32::MIN, &end),
            _ => index.clone(),
        };
        let narrow = narrow.cast(DType::I32);
        let wrapped = narrow.less(&zero).select(&narrow + &end, &narrow);
        let mut is_valid = wrapped.greater_equal(&zero) & wrapped.less(&end);
        if dtype.is_float() {
            is_valid &= index.floor().equal(index);
        }
        self.faults.push((is_valid.select(&zero, index.cast(self.dtype)), extent));
        Ok(Position::Computed(is_valid.select(wrapped, zero), Some(is_valid)))
    }

    /// Where the entry or the line lies that a table's indices pick, and whether those are valid.
    fn offset(&mut self, table: &Table, role: Role) -> Result<(Value, Option<Value>)> {
        let (Placed { mut first, mut pitch }, shape) =
            (self.place(&table.whole, role)?, table.whole.described()?.1);
        let (mut offsets, mut checks) = (Vec::new(), Vec::new());
        let mut indices: Vec<_> = table.indices.iter().collect();
        indices.sort_by_key(|(axis, _)| *axis);
        for (axis, position) in indices.into_iter().rev() {
            match position {
                Position::Literal(index) => first += index * pitch,
                Position::Computed(index, is_valid) => {
                    offsets.push(if pitch == 1 { index.clone() } else { index * self.size(pitch) });
                    checks.extend(is_valid.clone());
                }
            }
            pitch *= shape[*axis];
        }
        let offset = offsets.into_iter().fold(Expr::from(first), |sum, own| own + sum);
        Ok((offset, checks.into_iter().reduce(|all, own| all & own)))
    }

    fn place(&mut self, whole: &Value, role: Role) -> Result<Placed> {
        let key = (Arc::as_ptr(whole.term()), role);
        if let Some(&(_, placed)) = self.placed.get(&key) {
            return Ok(placed);
        }
        let ((dtype, shape), cpu) = (whole.described()?, Device::cpu());
        let dtype = self.stored_as(dtype);
        self.tables.check_room(shape.iter().product::<usize>().saturating_mul(dtype.size()))?;
        let stored = Cast::to(dtype).run(&cpu, &self.on_host(whole)?)?;
        let lines = |axis: usize| {
            let axes = (0..shape.len()).filter(|&own| own != axis).chain([axis]);
            let lines = stored.view().permute(&axes.map(usize::cast_signed).collect::<Vec<_>>())?;
            Cast::to(DType::F64).run(&cpu, lines)
        };
        let placed = match role {
            Role::Entries => {
                Placed { first: self.tables.push_entries(&stored.to_bytes()?, dtype.size())?, pitch: 1 }
            }
            Role::Knots(axis) => self.tables.push_knots(lines(axis)?.as_slice()?, shape[axis])?,
            Role::Heights(axis) => self.tables.push_heights(lines(axis)?.as_slice()?, shape[axis])?,
        };
        self.placed.insert(key, (whole.clone(), placed));
        Ok(placed)
    }

    /// Integers wrap on their way there, and back again.
    fn stored_as(&self, dtype: DType) -> DType {
        match dtype.size() {
            _ if dtype.compute().is_float() => self.dtype,
            8 => DType::I64,
            _ => DType::U32,
        }
    }

    fn size(&mut self, size: usize) -> Value {
        self.sizes.entry(size).or_insert_with(|| size.into()).clone()
    }

    fn on_host(&self, array: &Value) -> Result<Tensor> {
        let values = array.run(&array.home(self.device))?;
        if values.device().is_cpu() { Ok(values) } else { values.to_device(&Device::cpu()) }
    }
}

/// Whether it is the index of the step, in any dtype that holds all of those.
fn is_step(mut term: &Term) -> bool {
    while matches!(term.op, Op::Cast(dtype) if dtype.size() >= 4) {
        term = &term.arguments[0];
    }
    matches!(term.op, Op::Argument(PathValue::Index))
}

impl Form {
    fn is_fixed(&self) -> bool {
        match self {
            Self::Number(_) => true,
            Self::Varying(_) => false,
            Self::Table(table) => table.indices.is_empty(),
        }
    }

    fn table(&self, name: &str) -> Result<Table> {
        let Self::Table(table) = self else {
            return Err(error!(Argument, "a simulation takes only a table for {name}, not a single value"));
        };
        Ok(table.clone())
    }
}

impl Table {
    /// The axis of the whole that is this one of those that are left.
    fn free_axis(&self, number: usize) -> usize {
        let mut free = (0..).filter(|axis| self.indices.iter().all(|(own, _)| own != axis));
        free.nth(number).expect("it has no end")
    }

    fn described(&self) -> Result<(DType, Shape)> {
        let (dtype, shape) = self.whole.described()?;
        Ok((dtype, (0..shape.len() - self.indices.len()).map(|axis| shape[self.free_axis(axis)]).collect()))
    }
}

impl Expr<'static> {
    /// Where a simulation on `device` computes it: on the host if all its tensors are there.
    pub(in crate::ops) fn home(&self, device: &Device) -> Device {
        let is_away = |op: &Op| matches!(op, Op::Tensor(region) if region.place != Place::Host);
        let any_is_away = in_order(&[self.term()]).0.iter().any(|(term, _)| is_away(&term.op));
        if any_is_away { device.clone() } else { Device::cpu() }
    }

    /// The same values in memory at its [`home`](Self::home), where they may be already.
    pub(in crate::ops) fn stored(&self, device: &Device) -> Result<Self> {
        let home = self.home(device);
        match self.term().op {
            Op::Tensor(_) => self.result_of(&home).map(|_| self.clone()),
            _ => self.run(&home).map(Self::from),
        }
    }
}
