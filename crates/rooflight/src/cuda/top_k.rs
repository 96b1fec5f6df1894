//! Top-k.

mod tuning;

use std::cmp::Reverse;

use arrayvec::ArrayVec;
use tuning::{BlockCut, Choice, Field, ListCut, RESIDENT_THREADS, ShortCut, k_class, most_listed};

use super::Cuda;
use super::access::{Access, strides};
use super::kernel::{Grid, kernel};
use super::params::{Param, fields};
use super::prelude::Constant;
use super::rows::MergeTrees;
use super::scratch::Zone;
use super::space::{Divisor, rank, space};
use super::tuning::{Scraps, THREADS, tree, vector_of};
use crate::plan::{Lines, OUT, TopKPlan, Walk, X, most_kept};
use crate::{DType, MAX_RANK, Result};

/// How a kernel reads and grades rows. See `grades.cuh`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Reading {
    dtype: DType,
    ascending: bool,
    access: Access,
    vector: usize,
    wide: bool,
    rank: usize,
}

impl Reading {
    /// With vectors of up to so many elements.
    fn of(cuda: &Cuda, plan: &TopKPlan, widest: usize) -> Self {
        let (Lines { outer, line }, dtype) = (&plan.lines, plan.x.dtype);
        let vector = vector_of([dtype]).min(widest).min(if line.strides[X] == 1 { usize::MAX } else { 4 });
        Self {
            dtype,
            ascending: plan.ascending,
            access: Access::of(plan.x, vector, line.strides[X], strides(outer, X)),
            vector,
            wide: cuda.chip.is_wide(outer.count().max(line.extent)),
            rank: rank(outer),
        }
    }
}

impl Constant for Reading {
    fn declare(&self, _: &str, prelude: &mut String) {
        self.dtype.declare("in", prelude);
        self.ascending.declare("ascending", prelude);
        self.access.declare("x_access", prelude);
        self.vector.declare("vector", prelude);
        self.wide.declare("wide", prelude);
        self.rank.declare("rank", prelude);
    }
}

kernel!(
    "top_k_short",
    struct ShortKey {
        reading: Reading,
        out: DType,
        k: usize,
        lanes: usize,
        held: usize,
        turns: usize,
        resident: usize,
        ragged: bool,
    },
    INDICES = TopKPlan::INDICES,
    BLOCK = ShortCut::THREADS
);

kernel!(
    "top_k_columns",
    struct ColumnsKey {
        reading: Reading,
        out: DType,
        kept: usize,
        resident: usize,
    },
    INDICES = TopKPlan::INDICES,
    BLOCK = ListCut::THREADS,
    LONGEST_PACKED = ListCut::LONGEST_PACKED
);

kernel!(
    "top_k",
    struct TopKKey {
        reading: Reading,
        out: DType,
        block: usize,
        resident: usize,
        measures: bool,
        sliced: bool,
        listed: bool,
        group: usize,
        loads: usize,
        rereads: usize,
        peak_room: usize,
        list_room: usize,
        room: usize,
        rounds: bool,
    },
    INDICES = TopKPlan::INDICES,
);

kernel!(
    "top_k_peaks",
    struct PeaksKey {
        reading: Reading,
        group: usize,
        loads: usize,
    },
    BLOCK = THREADS
);

pub unsafe fn run(cuda: &Cuda, plan: &TopKPlan) -> Result<()> {
    let reordered = in_results_order(plan);
    let plan = reordered.as_ref().unwrap_or(plan);
    let across =
        plan.lines.outer.last().filter(|_| reordered.is_some() || plan.lines.walk() == Walk::Columns);
    if let Some(cut) = across.and_then(|across| {
        ListCut::new(cuda.chip, choice(cuda, plan), across.extent, across.strides[OUT] != 1)
    }) {
        // SAFETY: the plan is valid.
        return unsafe { by_lists(cuda, plan, cut) };
    }
    let [counters, states] = scratch_bytes(cuda, plan);
    let needs = [(Zone::Counters, counters), (Zone::States, states)];
    // SAFETY: the plan is valid, and that is the scratch that it needs.
    cuda.with_scratch(needs, |scratch| unsafe { launch(cuda, plan, scratch) })
}

/// If the results are columns, and so many that to scatter their stores would cost more than to scatter the loads.
fn in_results_order(plan: &TopKPlan) -> Option<TopKPlan> {
    let Lines { outer, line } = &plan.lines;
    let is_scattered = Scraps::of(outer, OUT).is_some_and(|scraps| scraps.slow_stores(plan.x.dtype.size()));
    let lies_otherwise = is_scattered || (plan.lines.walk() == Walk::Rows && !outer.is_empty());
    (line.strides[OUT] != 1 && lies_otherwise && line.extent <= 4 * plan.k).then(|| {
        let mut axes: ArrayVec<_, MAX_RANK> = outer.iter().copied().collect();
        axes.sort_by_key(|axis| Reverse(axis.strides[OUT].unsigned_abs()));
        let mut lines = Lines { line: *line, ..Lines::default() };
        lines.outer.extend(axes);
        TopKPlan { lines, ..*plan }
    })
}

fn choice(cuda: &Cuda, plan: &TopKPlan) -> Choice {
    let (rows, length) = (plan.lines.outer.count(), plan.lines.line.extent);
    Choice {
        rows,
        length,
        k: plan.k,
        size: plan.x.dtype.size(),
        grade_size: plan.grade_dtype().size(),
        index_size: if cuda.chip.is_wide(rows.max(length)) { 8 } else { 4 },
    }
}

fn scratch_bytes(cuda: &Cuda, plan: &TopKPlan) -> [usize; 2] {
    match ShortCut::new(cuda.chip, choice(cuda, plan)) {
        Some(_) => [0; 2],
        None => ByBlocks::new(cuda, plan).scratch_bytes(),
    }
}

/// Only the last launch writes to the plan's outputs.
unsafe fn launch(cuda: &Cuda, plan: &TopKPlan, scratch: [u64; 2]) -> Result<()> {
    // SAFETY: the caller's conditions are the same.
    unsafe {
        match ShortCut::new(cuda.chip, choice(cuda, plan)) {
            Some(cut) => by_lanes(cuda, plan, cut),
            None => ByBlocks::new(cuda, plan).launch(scratch),
        }
    }
}

/// The `Operands` of `chosen.cuh`.
fn operands(plan: &TopKPlan) -> impl Param {
    let &TopKPlan { values, x, indices, lines: Lines { ref outer, ref line }, .. } = plan;
    fields! { values, x, indices, rows: space(outer, line.strides.len()), length: line.extent, steps: line.strides }
}

unsafe fn by_lanes(cuda: &Cuda, plan: &TopKPlan, cut: ShortCut) -> Result<()> {
    let ShortCut { lanes, held, turns, .. } = cut;
    let reading = Reading::of(cuda, plan, 1 << held.trailing_zeros());
    let ragged = plan.lines.line.extent != lanes * held;
    let key = ShortKey {
        reading,
        out: plan.indices.dtype,
        k: plan.k,
        lanes,
        held,
        turns,
        resident: cut.resident,
        ragged,
    };
    let blocks = plan.lines.outer.count().div_ceil(cut.rows_in_block());
    let grid = Grid { threads: [ShortCut::THREADS, 1], ..Grid::of(blocks) };
    // SAFETY: these are the kernel's grid and parameters.
    unsafe { cuda.launch(&key, grid, reading.wide, fields! { operands: operands(plan) }) }
}

unsafe fn by_lists(cuda: &Cuda, plan: &TopKPlan, cut: ListCut) -> Result<()> {
    let ListCut { kept, lines, layers, chunks, chunk_length, resident } = cut;
    let Choice { rows, grade_size, index_size, .. } = choice(cuda, plan);
    let key = ColumnsKey { reading: Reading::of(cuda, plan, 1), out: plan.indices.dtype, kept, resident };
    let (strips, nodes) = (rows.div_ceil(lines), if chunks > 1 { tree(chunks, cut.radix()).1 } else { 0 });
    let grid = Grid { threads: [lines, layers], ..Grid::of(strips * chunks) };
    let needs = [
        (Zone::States, strips * nodes * lines * kept * (grade_size + index_size)),
        (Zone::Counters, strips * nodes * size_of::<u32>()),
    ];
    cuda.with_scratch(needs, |[states, counters]| {
        let params = fields! {
            operands: operands(plan),
            k: plan.k,
            chunk_length,
            chunks,
            strips: Divisor(strips),
            radix: cut.radix(),
            trees: MergeTrees { states, counters, nodes },
        };
        // SAFETY: these are the kernel's grid and parameters.
        unsafe { cuda.launch(&key, grid, key.reading.wide, params) }
    })
}

struct ByBlocks<'a> {
    cuda: &'a Cuda,
    plan: &'a TopKPlan,
    reading: Reading,
    cut: BlockCut,
    rows: usize,
    /// In each row.
    groups: usize,
}

impl<'a> ByBlocks<'a> {
    fn new(cuda: &'a Cuda, plan: &'a TopKPlan) -> Self {
        let (reading, choice) = (Reading::of(cuda, plan, usize::MAX), choice(cuda, plan));
        // A row is read from the aligned address before it.
        let lead = if reading.access == Access::Shifted { reading.vector - 1 } else { 0 };
        let vectors = (lead + choice.length).div_ceil(reading.vector);
        let cut = BlockCut::new(cuda.chip, choice, vectors, reading.vector);
        Self { cuda, plan, reading, cut, rows: choice.rows, groups: vectors.div_ceil(cut.group) }
    }

    /// The plan that lists the best groups, with its operands in scratch from `start` on, and where they end.
    fn listing(&self, start: usize) -> (TopKPlan, usize) {
        let (k, grade_size, mut end) = (self.plan.k, self.plan.grade_dtype().size(), start);
        let addresses = [k * grade_size, self.groups * grade_size, k * size_of::<u32>()].map(|bytes| {
            let address = std::ptr::without_provenance_mut(end);
            end += (self.rows * bytes).next_multiple_of(super::tuning::VECTOR_BYTES);
            address
        });
        (self.plan.of_peaks(self.rows, self.groups, addresses), end)
    }

    /// In the zones of counters and of states.
    fn scratch_bytes(&self) -> [usize; 2] {
        if self.cut.field == Field::Listed {
            let (listing, own) = self.listing(0);
            let [counters, states] = scratch_bytes(self.cuda, &listing);
            return [counters, own + states];
        }
        let rows = if self.cut.slices > 1 { self.rows } else { 0 };
        [rows * size_of::<u32>(), rows * self.groups * self.plan.grade_dtype().size()]
    }

    unsafe fn launch(&self, [counters, states]: [u64; 2]) -> Result<()> {
        // SAFETY: the listing is a valid plan once its peaks are there, and the rest of the scratch is its own.
        unsafe {
            if self.cut.field != Field::Listed {
                return self.choose(counters, [states, 0]);
            }
            let (listing, rest) = self.listing(states as usize);
            self.find_peaks(&listing)?;
            launch(self.cuda, &listing, [counters, rest as u64])?;
            self.choose(0, [listing.values, listing.indices].map(|origin| origin.address.addr() as u64))
        }
    }

    unsafe fn find_peaks(&self, listing: &TopKPlan) -> Result<()> {
        let Self { reading, cut: BlockCut { group, loads, .. }, .. } = *self;
        let Lines { outer, line } = &self.plan.lines;
        let slices = (self.groups * group).div_ceil(THREADS * loads);
        let params = fields! {
            x: self.plan.x,
            rows: space(outer, X + 1),
            length: line.extent,
            step: line.strides[X],
            slices: Divisor(slices),
            peaks: listing.x,
            groups: self.groups,
        };
        let key = PeaksKey { reading, group, loads };
        // SAFETY: these are the kernel's grid and parameters.
        unsafe { self.cuda.launch(&key, Grid::of(self.rows * slices), reading.wide, params) }
    }

    unsafe fn choose(&self, counters: u64, [peaks, numbers]: [u64; 2]) -> Result<()> {
        let Self { plan, reading, cut, .. } = *self;
        let (k, measures) = (plan.k, cut.field == Field::Measured);
        let key = TopKKey {
            reading,
            out: plan.indices.dtype,
            block: cut.threads,
            resident: RESIDENT_THREADS / cut.threads,
            measures,
            sliced: cut.slices > 1,
            listed: cut.field == Field::Listed,
            group: cut.group,
            loads: cut.loads,
            rereads: cut.rereads,
            peak_room: if measures { BlockCut::peak_room(cut.threads, plan.grade_dtype().size()) } else { 1 },
            list_room: most_listed(k_class(k)),
            room: cut.room,
            rounds: cut.round < k,
        };
        let params = fields! {
            operands: operands(plan),
            k,
            round: cut.round,
            most_kept: most_kept(k).min(cut.room),
            most_listed: most_listed(k),
            groups: self.groups,
            slices: Divisor(cut.slices),
            slice_length: cut.slice_length,
            counters,
            peaks,
            numbers,
        };
        let grid = Grid { threads: [cut.threads, 1], ..Grid::of(self.rows * cut.slices) };
        // SAFETY: these are the kernel's grid and parameters.
        unsafe { self.cuda.launch(&key, grid, reading.wide, params) }
    }
}
