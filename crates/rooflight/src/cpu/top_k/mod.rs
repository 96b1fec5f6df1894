//! Top-k. `plan/top_k.rs` gives the method. A thread takes whole lines or, where those are few, parts of one.

mod grading;
mod selector;
mod short;

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use grading::{Grade, Grading, graded_as};
use selector::{Candidate, Selector, ranked};

use super::host::Cpu;
use super::parallel;
use super::room::Room;
use super::simd::{Isa, with_format};
use super::tile::Patch;
use super::tuning::{CACHE_LINE, KEPT_ROOM, TILE};
use crate::DType;
use crate::plan::{Axis, Lines, OUT, Origin, TopKPlan, Walk, X};

/// A chosen element, and the start of a line, take about as long as moving this many bytes.
const CHOSEN_COST: usize = 256;
const LINE_COST: usize = 512;

/// The elements that are read twice while they are in cache. In a rising line each stretch brings k new candidates, so it
/// is far longer than that.
fn stretch_for(k: usize) -> usize {
    (128 * k).max(1 << 16)
}

pub unsafe fn run(&Cpu { isa, .. }: &Cpu, plan: &TopKPlan) {
    if plan.x.dtype.size() == 8 { choose::<i64>(isa, plan) } else { choose::<i32>(isa, plan) }
}

unsafe fn choose<G: Grade>(isa: Isa, plan: &TopKPlan) {
    if short::suits(&plan.lines) {
        return short::choose::<G>(isa, plan);
    }
    let Lines { outer, line } = &plan.lines;
    let (count, stretch) = (outer.count(), stretch_for(plan.k));
    let traffic = LINE_COST + plan.k * CHOSEN_COST + line.extent * size_of::<G>();
    let stretches = line.extent.div_ceil(stretch);
    if stretches <= count || count >= 4 * parallel::threads_for(traffic) {
        let work = |lines| Chooser::<G>::new(isa, plan).choose_lines(lines);
        return parallel::for_each(count, count.saturating_mul(traffic), &work);
    }
    for offsets in (0..count).map(|number| outer.offsets(number)) {
        let (x, step, found) = (plan.x.offset(offsets[X]), line.strides[X], Mutex::new(Vec::new()));
        parallel::for_each(stretches, traffic, &|part| {
            let mut chooser = Chooser::<G>::new(isa, plan);
            chooser.read(x, step, part.start * stretch..line.extent.min(part.end * stretch));
            found.lock().unwrap_or_else(PoisonError::into_inner).append(&mut chooser.selector.kept);
        });
        write(plan, offsets, x, step, &mut found.into_inner().unwrap_or_else(PoisonError::into_inner));
    }
}

/// One thread's working memory.
struct Chooser<'a, G> {
    isa: Isa,
    plan: &'a TopKPlan,
    selector: Selector<G>,
    /// For a stretch that cannot be graded where it lies.
    converted: Option<Room>,
}

impl<'a, G: Grade> Chooser<'a, G> {
    fn new(isa: Isa, plan: &'a TopKPlan) -> Self {
        let grading = Grading::new(graded_as(plan.x.dtype), plan.ascending);
        Self { isa, plan, selector: Selector::new(isa, grading, plan.k), converted: None }
    }

    /// Neighbouring columns are copied out together, so that each cache line is fetched once.
    unsafe fn choose_lines(&mut self, mut numbers: Range<usize>) {
        let TopKPlan { x, lines: Lines { outer, line }, .. } = self.plan;
        let (line_bytes, across) = (line.extent * x.dtype.size(), outer.last().unwrap_or(&Axis::UNIT));
        let together = match self.plan.lines.walk() {
            Walk::Columns => (2 * CACHE_LINE / x.dtype.size()).min(4 * KEPT_ROOM / line_bytes),
            Walk::Rows => 1,
        };
        if together < 2 {
            return numbers.for_each(|number| {
                let offsets = outer.offsets(number);
                self.choose_line(offsets, x.offset(offsets[X]), line.strides[X]);
            });
        }
        let copies = Room::new(together.min(numbers.len()) * line_bytes);
        while !numbers.is_empty() {
            let count = together.min(numbers.len()).min(across.extent - numbers.start % across.extent);
            let first = x.offset(outer.offsets(numbers.start)[X]);
            let columns = Patch::new(first, [count, line.extent], [across.strides[X], line.strides[X]]);
            columns.pack(self.isa, x.dtype, copies.address);
            for (place, number) in numbers.by_ref().take(count).enumerate() {
                let copy = Origin { address: copies.address.add(place * line_bytes), ..*x };
                self.choose_line(outer.offsets(number), copy, 1);
            }
        }
    }

    unsafe fn choose_line(&mut self, offsets: [isize; 3], x: Origin, step: isize) {
        self.selector.restart();
        self.read(x, step, 0..self.plan.lines.line.extent);
        write(self.plan, offsets, x, step, &mut self.selector.kept);
    }

    /// Shows the selector a part of the line that starts at `x`.
    unsafe fn read(&mut self, x: Origin, step: isize, part: Range<usize>) {
        let (dtype, stretch) =
            (graded_as(x.dtype), stretch_for(self.plan.k).min(self.plan.lines.line.extent));
        let mut first = part.start;
        while first < part.end {
            let (start, length) = (x.offset(first as isize * step), stretch.min(part.end - first));
            let mut elements = start.address;
            if step != 1 || x.dtype != dtype {
                elements = self.converted.get_or_insert_with(|| Room::new(stretch * size_of::<G>())).address;
                for at in (0..length).step_by(TILE) {
                    let tile = Patch::line(start.offset(at as isize * step), TILE.min(length - at), step);
                    tile.pack(self.isa, dtype, elements.add(at * size_of::<G>()));
                }
            }
            self.selector.take(std::slice::from_raw_parts(elements.cast(), length), first);
            first += length;
        }
    }
}

/// Writes the results of the line that starts at `x`. A grade has lost the sign of a zero and the payload of a NaN, so the
/// values are read again.
unsafe fn write(plan: &TopKPlan, offsets: [isize; 3], x: Origin, step: isize, candidates: &mut [Candidate]) {
    unsafe fn store<T>(to: Origin, step: isize, items: impl Iterator<Item = T>) {
        items.zip(0..).for_each(|(item, rank)| to.address.cast::<T>().offset(rank * step).write(item));
    }
    let (best, steps) = (ranked(candidates, plan.k), plan.lines.line.strides);
    let indices = || best.iter().map(|candidate| candidate.index());
    let to = plan.indices.offset(offsets[TopKPlan::INDICES]);
    with_format!(to.dtype, [I64: i64, U32: u32], |Index| {
        store(to, steps[TopKPlan::INDICES], indices().map(|index| index as Index))
    });
    let (to, chosen) =
        (plan.values.offset(offsets[OUT]), indices().map(|index| x.offset(index as isize * step).address));
    match x.dtype.size() {
        1 if x.dtype == DType::Bool => store(to, steps[OUT], chosen.map(|at| *at != 0)),
        1 => store(to, steps[OUT], chosen.map(|at| *at)),
        2 => store(to, steps[OUT], chosen.map(|at| *at.cast::<u16>())),
        4 => store(to, steps[OUT], chosen.map(|at| *at.cast::<u32>())),
        _ => store(to, steps[OUT], chosen.map(|at| *at.cast::<u64>())),
    }
}
