//! No memory bounds a reduction of draws, which can take hours. A long one is halved until its pieces take a fraction
//! of a second, so that it can be stopped. The cuts depend on the shape, the program and the device alone.

use std::ops::ControlFlow;

use crate::error::{Result, ensure};
use crate::ops::map::Expression;
use crate::ops::reduce::{Reduce, Reducing};
use crate::plan::BinaryOp::{Add, Maximum, Multiply, Subtract};
use crate::plan::CompareOp::{LessEqual, NotEqual};
use crate::plan::{Fold, MAX_INPUTS, Reduction, Source, Step, VARIATE_COST};
use crate::view::Region;
use crate::{DType, Device, Moments, Tensor, View};

/// A draw takes about as long as this many ops.
const DRAW_COST: usize = 20;
/// A piece keeps at least this many elements for each result, or merging would take longer than reducing.
const LEAST_PER_RESULT: usize = 64;

/// Is asked after each piece whether to go on.
pub type Watcher<'a> = &'a (dyn Fn() -> ControlFlow<()> + Sync);

#[derive(Clone, Copy)]
pub struct Pieces<'a> {
    pub device: &'a Device,
    pub watcher: Option<Watcher<'a>>,
}

/// Whether so many ops on a draw of this shape are more than one piece.
pub fn is_long(device: &Device, shape: &[usize], ops: usize) -> bool {
    shape.iter().product::<usize>() as u64 > device.backend().launch_bounds().work / (DRAW_COST + ops) as u64
}

impl Pieces<'_> {
    pub fn are_several(self, values: &Expression) -> bool {
        let has = |is_it: fn(&Source) -> bool| values.program.sources.iter().any(|(_, source)| is_it(source));
        // A count cannot start anywhere but at 0.
        has(|source| matches!(source, Source::Drawn(_)))
            && !has(|source| matches!(source, Source::Counted))
            && is_long(
                self.device,
                values.shape(),
                values.program.nodes.len() + VARIATE_COST * values.program.variates(),
            )
    }

    /// The axis along which they are cut and the two parts, unless they are short enough.
    fn cut(self, values: &Expression) -> Option<(usize, [Box<Expression>; 2])> {
        let axis =
            values.shape().iter().position(|&extent| extent > 1).filter(|_| self.are_several(values))?;
        let (extent, middle) = (values.shape()[axis], values.shape()[axis].next_power_of_two() / 2);
        Some((axis, [0..middle, middle..extent].map(|part| values.narrowed(axis, part))))
    }

    fn end_piece(self) -> Result<()> {
        let Some(watcher) = self.watcher else { return Ok(()) };
        self.device.synchronize()?;
        ensure!(watcher().is_continue(), Interrupted, "interrupted");
        Ok(())
    }

    pub fn moments(self, values: &mut Expression) -> Result<Moments> {
        let Some((_, [mut first, mut second])) = self.cut(values) else {
            return values.moments(self.device.backend());
        };
        let first = self.moments(&mut first)?;
        self.end_piece()?;
        Ok(first.merge(&self.moments(&mut second)?))
    }

    /// Reduces the last node of `values` into `out`, which is a temporary if they [are several](Self::are_several).
    pub fn reduce(self, op: &Reduce, values: &mut Expression, out: &Region) -> Result<()> {
        let (backend, mut reducing) = (self.device.backend(), op.checked(values.shape())?);
        let has_room = values.spacings.len() < MAX_INPUTS.min(backend.most_operands() - 1);
        if !self.are_several(values) || !has_room || op.divisor(reducing.count) == 0.0 {
            return op.store(backend, values, &reducing, out);
        }
        let kept = values.shape().iter().zip(reducing.reduced);
        reducing.shape = kept.map(|(&extent, is_reduced)| if is_reduced { 1 } else { extent }).collect();
        let (out, dtype) = (View::of(*out).reshape(&reducing.shape)?.0, values.program.dtype().compute());
        match op.reduction() {
            Reduction::Var => self.variance(op, values, reducing, out),
            index @ (Reduction::ArgMin | Reduction::ArgMax) => {
                let fold = if index == Reduction::ArgMin { Fold::Min } else { Fold::Max };
                let best = self.temporary(dtype, out.shape())?;
                let ops = [Reduction::Fold(fold), index].map(|reduction| op.keeping(reduction));
                self.fold(&ops, &reducing, values, &[*best.region(), out])
            }
            own => self.fold(&[op.keeping(own)], &reducing, values, &[out]),
        }
    }

    /// Draws repeat, so it takes their mean first, and then that of their squared deviations.
    fn variance(
        self,
        op: &Reduce,
        values: &mut Expression,
        mut reducing: Reducing,
        out: Region,
    ) -> Result<()> {
        let wide = if self.device.backend().has_f64() { DType::F64 } else { DType::F32 };
        let (mean, spread) = (self.temporary(wide, out.shape())?, self.temporary(wide, out.shape())?);
        let (x, averaging) =
            (values.program.push_converted(values.program.last(), wide), [op.keeping(Reduction::Mean)]);
        self.fold(&averaging, &reducing, values, &[*mean.region()])?;

        let centre = values.load("a mean", mean.region())?;
        let deviation = values.program.push_binary(Subtract, x, centre);
        values.program.push_binary(Multiply, deviation, deviation);
        reducing.count = op.divisor(reducing.count) as usize;
        self.fold(&averaging, &reducing, values, &[*spread.region()])?;

        let mut result = Expression::default();
        let spread = result.load("a variance", spread.region())?;
        result.program.push_converted(spread, out.dtype());
        result.store(self.device.backend(), &out)
    }

    fn temporary(self, dtype: DType, shape: &[usize]) -> Result<Tensor> {
        // SAFETY: a reduction fills it before anything reads it.
        unsafe { Tensor::uninit(self.device, dtype, shape) }
    }

    /// Stores each of `ops` of a part of the values that `whole` is about. A second one is the index of the first.
    fn fold(self, ops: &[Reduce], whole: &Reducing, values: &Expression, outs: &[Region]) -> Result<()> {
        let count = |values: &Expression| ops[0].checked(values.shape()).map(|own| own.count);
        // A part of a product may overflow where the whole does not.
        let can_merge =
            count(values)? >= 2 * LEAST_PER_RESULT && ops[0].reduction() != Reduction::Fold(Fold::Prod);
        let Some((axis, parts)) = self.cut(values).filter(|&(axis, _)| can_merge || !whole.reduced[axis])
        else {
            for (op, out) in ops.iter().zip(outs) {
                op.store(self.device.backend(), &mut values.clone(), whole, out)?;
            }
            return self.end_piece();
        };
        if !whole.reduced[axis] {
            let middle = parts[0].shape()[axis];
            self.fold(ops, whole, &parts[0], &narrowed(outs, axis, 0, middle)?)?;
            return self.fold(ops, whole, &parts[1], &narrowed(outs, axis, middle, parts[1].shape()[axis])?);
        }

        // The results of the two parts lie side by side, and are reduced again.
        let mut shape = outs[0].shape().to_vec();
        shape[axis] = 2;
        let memory =
            outs.iter().map(|out| self.temporary(out.dtype(), &shape)).collect::<Result<Vec<_>>>()?;
        let pairs: Vec<_> = memory.iter().map(|pair| *pair.region()).collect();
        let sides = [narrowed(&pairs, axis, 0, 1)?, narrowed(&pairs, axis, 1, 1)?];
        parts.iter().zip(&sides).try_for_each(|(part, side)| self.fold(ops, whole, part, side))?;

        // Each part of a mean has been divided by the whole count.
        let merging = ops[0].sums().map_or(ops[0].clone(), |_| ops[0].keeping(Reduction::Fold(Fold::Sum)));
        let mut pair = Expression::default();
        pair.load("a part", &pairs[0])?;
        merging.store(self.device.backend(), &mut pair, whole, &outs[0])?;
        outs.get(1).map_or(Ok(()), |out| {
            let is_least = ops[1].reduction() == Reduction::ArgMin;
            merged_index(&sides, is_least, count(&parts[0])?)?.store(self.device.backend(), out)
        })
    }
}

fn narrowed(regions: &[Region], axis: usize, start: usize, len: usize) -> Result<Vec<Region>> {
    regions.iter().map(|&region| Ok(View::of(region).narrow(axis as isize, start, len)?.0)).collect()
}

/// From the best value and its index on each side. The first side has so many elements `before` the second.
fn merged_index([first, second]: &[Vec<Region>; 2], is_least: bool, before: usize) -> Result<Expression> {
    let mut merged = Expression::default();
    let [best, rival, own, other] =
        [&first[0], &second[0], &first[1], &second[1]].map(|part| merged.load("a part", part));
    let (best, rival, own, other, program) = (best?, rival?, own?, other?, &mut merged.program);
    let [low, high] = if is_least { [best, rival] } else { [rival, best] };
    let tests = [Step::Compare(LessEqual, low, high), Step::Compare(NotEqual, best, best)];
    let [is_better, is_nan] = tests.map(|step| program.push(step, DType::Bool));
    let holds = program.push_binary(Maximum, is_better, is_nan);
    let before = program.push_constant(before, program.dtype_of(other));
    let other = program.push_binary(Add, other, before);
    program.push_select(holds, own, other);
    Ok(merged)
}
