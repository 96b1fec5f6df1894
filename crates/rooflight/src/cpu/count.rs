//! Counting elements into bins. Vectors find each element's bin, and each thread counts in a table of its own.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::helpers::on_threads;
use super::parallel::threads_for;
use super::simd::{Isa, prefetch, vectorize};
use super::tile::Flat;
use super::tuning::{CACHE_LINE, STRETCH};
use super::workspace::{Scratch, Workspace};
use super::{Cpu, map};
use crate::DType;
use crate::plan::{CountPlan, OutputLine, X};

/// The elements that are binned and then counted at a time. Their buffers leave most of L1 to the table.
const BATCH: usize = 512;
/// Increments of one count wait for each other, so neighbouring elements take turns with replicas of their bins: four
/// in a table of up to so many bins, and two in one of up to so many, beyond which the cache costs as much.
const REPLICATED_BINS: [usize; 2] = [1 << 11, 1 << 14];

pub unsafe fn run(cpu: &Cpu, plan: &CountPlan) {
    plan.out.zero(|zeros| map::run(cpu, zeros));
    let (isa, elements, totals) = (cpu.isa, plan.lines.count(), Mutex::new(plan.out));
    // A table must be zeroed and added up, which only as many elements repay.
    let tables = elements / Counters::table_length(plan.out.length);
    let next = AtomicUsize::new(0);
    let work = |scratch: Scratch| {
        let (x, mut counters) = (Flat { lines: &plan.lines, operand: X, origin: plan.x }, None);
        for start in
            std::iter::repeat_with(|| next.fetch_add(STRETCH, Relaxed)).take_while(|&start| start < elements)
        {
            let counters =
                counters.get_or_insert_with(|| Counters::new(&totals, plan.out.length, tables > 0));
            for start in (start..elements.min(start + STRETCH)).step_by(BATCH) {
                // If x is packed, the next batch but one arrives while this one is counted.
                let ahead = plan.x.offset((start + 2 * BATCH) as isize).address;
                let bins = bins_of(isa, plan, x, start..elements.min(start + BATCH), scratch);
                counters.add(isa, bins, ahead, plan.x.dtype.size());
            }
        }
        counters.inspect(|counters| counters.finish(isa));
    };
    let work = || Workspace::with(|workspace| work(workspace.scratch));
    // An increment takes about as long as moving 8 bytes.
    match threads_for(elements * size_of::<u64>()).min(tables) {
        ..=1 => work(),
        threads => on_threads(threads, &work),
    }
}

/// The bin of each of these elements. Any number past the last bin means none.
unsafe fn bins_of<'a>(
    isa: Isa,
    plan: &CountPlan,
    x: Flat<'_, 2>,
    batch: Range<usize>,
    scratch: Scratch,
) -> &'a [u32] {
    #[inline(always)]
    unsafe fn each<T: Copy>(
        isa: Isa,
        from: *const u8,
        to: *mut u32,
        count: usize,
        bin_of: impl Fn(T) -> u32,
    ) {
        let (from, to) =
            (std::slice::from_raw_parts(from.cast(), count), std::slice::from_raw_parts_mut(to, count));
        vectorize!(isa, |simd| for (bin, &x) in to.iter_mut().zip(from) {
            *bin = bin_of(x);
        })
    }
    let (count, dtype, to) = (batch.len(), plan.x.dtype, scratch.values().cast::<u32>());
    let packed = |dtype| x.packed(isa, batch, dtype, scratch.input());
    match (plan.edges, dtype.size()) {
        (Some(edges), _) => each(
            isa,
            packed(DType::F64),
            to,
            count,
            #[inline(always)]
            move |x| edges.bin_of(x),
        ),
        (None, 8) => each(
            isa,
            packed(dtype),
            to,
            count,
            #[inline(always)]
            |x: u64| x.min(u32::MAX.into()) as u32,
        ),
        (None, size) => {
            return std::slice::from_raw_parts(
                packed(if size == 4 { dtype } else { DType::I32 }).cast(),
                count,
            );
        }
    }
    std::slice::from_raw_parts(to, count)
}

/// One thread's counts, on their way to the totals that all share.
struct Counters<'a> {
    totals: &'a Mutex<OutputLine>,
    bins: usize,
    /// One replica after another, each with one more bin for what has none. If it is empty, counts go straight to the totals.
    table: Vec<u32>,
    /// How many more it can take before a count might overflow.
    room: usize,
}

impl<'a> Counters<'a> {
    fn replicas(bins: usize) -> usize {
        1 << REPLICATED_BINS.iter().filter(|&&most| bins <= most).count()
    }

    fn table_length(bins: usize) -> usize {
        (bins + 1) * Self::replicas(bins)
    }

    fn new(totals: &'a Mutex<OutputLine>, bins: usize, wants_table: bool) -> Self {
        let mut table = Vec::new();
        if wants_table && table.try_reserve_exact(Self::table_length(bins)).is_ok() {
            table.resize(Self::table_length(bins), 0);
        }
        Self { totals, bins, table, room: u32::MAX as usize }
    }

    /// Meanwhile it prefetches as many elements of this `size` from `ahead` on.
    unsafe fn add(&mut self, isa: Isa, bins: &[u32], ahead: *const u8, size: usize) {
        if self.table.is_empty() {
            let totals = self.locked_totals();
            let inside = bins.iter().map(|&bin| bin as usize).filter(|&bin| bin < self.bins);
            return inside.for_each(|bin| *totals.at(bin).address.cast::<i64>() += 1);
        }
        if self.room < bins.len() {
            self.finish(isa);
            self.table.fill(0);
            self.room = u32::MAX as usize;
        }
        self.room -= bins.len();
        let (mut slots, replicas) = ([0; BATCH], Self::replicas(self.bins) as u32);
        let (none, places) = (self.bins as u32, &mut slots[..bins.len()]);
        let is_mixed = vectorize!(isa, |simd| {
            let (first, mut differences) = (bins[0].min(none), 0);
            for (number, (slot, &bin)) in places.iter_mut().zip(bins).enumerate() {
                differences |= bin.min(none) ^ first;
                *slot = bin.min(none) + (number as u32 & (replicas - 1)) * (none + 1);
            }
            differences != 0
        });
        let (table, per_line) = (self.table.as_mut_ptr(), CACHE_LINE / size_of::<u64>());
        if !is_mixed {
            return *table.add(slots[0] as usize) += bins.len() as u32;
        }
        let groups = slots[..bins.len()].chunks_exact(per_line);
        groups.remainder().iter().for_each(|&slot| *table.add(slot as usize) += 1);
        for (number, group) in groups.enumerate() {
            prefetch(ahead.wrapping_add(number * per_line * size));
            group.iter().for_each(|&slot| *table.add(slot as usize) += 1);
        }
    }

    unsafe fn finish(&self, isa: Isa) {
        let totals = self.locked_totals();
        let (first, step) = (totals.origin.address.cast::<i64>(), totals.step);
        for replica in self.table.chunks_exact(self.bins + 1) {
            vectorize!(isa, |simd| for (bin, &count) in replica[..self.bins].iter().enumerate() {
                *first.offset(bin as isize * step) += i64::from(count);
            });
        }
    }

    fn locked_totals(&self) -> MutexGuard<'a, OutputLine> {
        self.totals.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
