//! Compaction, in one pass. A thread turns a stretch into a bit for each element, takes the count so far in its turn,
//! and then writes what those bits keep.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use fearless_simd::prelude::*;

use super::helpers::on_threads;
use super::parallel::threads_for;
use super::simd::{Isa, each_vector, prefetch, read, vectorize, write};
use super::tile::{Flat, Patch};
use super::tuning::{PREFETCH_BYTES, STRETCH, TILE};
use super::workspace::{Scratch, Workspace};
use super::{Cpu, map};
use crate::plan::{CompactPlan, OutputLine};

/// The elements that one word marks.
const WORD: usize = u64::BITS as usize;

/// Runs `$kernel::<S, V>`, where `V` is a register of unsigned integers of this size.
macro_rules! by_size {
    ($isa:expr, $size:expr, $kernel:ident($($argument:ident: $type:ty),*)) => {{
        #[inline(always)]
        unsafe fn sized<S: Simd>(simd: S, size: usize, $($argument: $type),*) {
            match size {
                1 => $kernel::<S, S::u8s>(simd, $($argument),*),
                2 => $kernel::<S, S::u16s>(simd, $($argument),*),
                4 => $kernel::<S, S::u32s>(simd, $($argument),*),
                _ => $kernel::<S, S::u64s>(simd, $($argument),*),
            }
        }
        vectorize!($isa, |simd| sized(simd, $size, $($argument),*))
    }};
}

pub unsafe fn run(cpu: &Cpu, plan: &CompactPlan) {
    let (isa, elements) = (cpu.isa, plan.lines.count());
    let [next, turn, total] = [const { AtomicUsize::new(0) }; 3];
    let work = |scratch: Scratch| {
        for start in
            std::iter::repeat_with(|| next.fetch_add(STRETCH, Relaxed)).take_while(|&start| start < elements)
        {
            let stretch = start..elements.min(start + STRETCH);
            let marks = std::slice::from_raw_parts_mut(scratch.values().cast(), stretch.len().div_ceil(WORD));
            let kept = mark(isa, plan, stretch.clone(), marks, scratch);
            while plan.out.is_some() && turn.load(Acquire) != start {
                std::thread::yield_now();
            }
            let before = total.fetch_add(kept, Relaxed);
            turn.store(stretch.end, Release);
            if let Some(out) = plan.out.and_then(|out| out.after(before)) {
                unmark_last(marks, kept.saturating_sub(out.length));
                keep(isa, plan, stretch, marks, out, scratch);
            }
        }
    };
    let work = || Workspace::with(|workspace| work(workspace.scratch));
    let written = plan.out.map_or(0, |out| out.length * out.origin.dtype.size());
    let size = plan.tested.dtype.size() + plan.values.map_or(0, |values| values.dtype.size());
    match threads_for(elements * size + written).min(elements.div_ceil(STRETCH)) {
        1 => work(),
        threads => on_threads(threads, &work),
    }
    let total = total.into_inner();
    plan.count.inspect(|count| count.address.cast::<i64>().write(total as i64));
    if let Some(padding) = plan.out.and_then(|out| out.after(total)) {
        padding.zero(|zeros| map::run(cpu, zeros));
    }
}

fn tiles(stretch: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    stretch.clone().step_by(TILE).map(move |start| start..stretch.end.min(start + TILE))
}

/// Sets a bit for each element that is not zero, and returns how many there are.
unsafe fn mark(
    isa: Isa,
    plan: &CompactPlan,
    stretch: Range<usize>,
    marks: &mut [u64],
    scratch: Scratch,
) -> usize {
    #[inline(always)]
    unsafe fn kernel<S: Simd, V: SimdInt<S>>(
        simd: S,
        from: *const u8,
        count: usize,
        magnitudes: u64,
        marks: &mut [u64],
    ) {
        let size = size_of::<V>() / V::LEN;
        let [zeros, magnitudes] = [[0; 8], [magnitudes; 8]];
        let zeros: V = read(simd, zeros.as_ptr().cast(), size_of::<V>());
        let magnitudes: V = read(simd, magnitudes.as_ptr().cast(), size_of::<V>());
        for (word, start) in marks.iter_mut().zip((0..count).step_by(WORD)) {
            let mut bits = 0;
            each_vector(
                WORD.min(count - start),
                V::LEN,
                #[inline(always)]
                |at, count| {
                    let from = from.add((start + at) * size);
                    prefetch(from.wrapping_add(PREFETCH_BYTES));
                    bits |= (read::<S, V>(simd, from, count * size) & magnitudes).simd_ne(zeros).to_bitmask()
                        << at;
                },
            );
            *word = bits;
        }
    }
    let (tested, dtype) =
        (Flat { lines: &plan.lines, operand: CompactPlan::TESTED, origin: plan.tested }, plan.tested.dtype);
    let magnitudes = plan.magnitude * (u64::MAX / (u64::MAX >> (64 - 8 * dtype.size())));
    for (tile, marks) in tiles(stretch).zip(marks.chunks_mut(TILE / WORD)) {
        let (count, from) = (tile.len(), tested.packed(isa, tile, dtype, scratch.input()));
        by_size!(isa, dtype.size(), kernel(from: *const u8, count: usize, magnitudes: u64, marks: &mut [u64]));
    }
    count_marks(isa, marks)
}

fn count_marks(isa: Isa, marks: &[u64]) -> usize {
    vectorize!(isa, |simd| {
        let mut count = 0;
        for word in marks {
            count += word.count_ones() as usize;
        }
        count
    })
}

fn unmark_last(marks: &mut [u64], mut count: usize) {
    for word in marks.iter_mut().rev() {
        if count == 0 {
            return;
        }
        match count.checked_sub(word.count_ones() as usize) {
            Some(left) => (*word, count) = (0, left),
            None => return (0..count).for_each(|_| *word ^= 1 << word.ilog2()),
        }
    }
}

/// Writes the stretch's marked values or positions from the start of `out`.
unsafe fn keep(
    isa: Isa,
    plan: &CompactPlan,
    stretch: Range<usize>,
    marks: &[u64],
    out: OutputLine,
    scratch: Scratch,
) {
    let (dtype, mut done) = (out.origin.dtype, 0);
    for (tile, marks) in tiles(stretch).zip(marks.chunks(TILE / WORD)) {
        let kept @ 1.. = count_marks(isa, marks) else { continue };
        let patch = Patch::line(out.at(done), kept, out.step);
        let room = patch.room(dtype, scratch.output(), false);
        let (count, to) = (tile.len(), room.address);
        if let Some(origin) = plan.values {
            let values = Flat { lines: &plan.lines, operand: CompactPlan::VALUES, origin };
            let from = values.packed(isa, tile, dtype, scratch.input());
            by_size!(isa, dtype.size(), move_marked(from: *const u8, count: usize, marks: &[u64], to: *mut u8, kept: usize));
        } else if dtype.size() == 4 {
            number_marked(isa, tile.start, marks, to.cast(), |position| position as u32);
        } else {
            number_marked(isa, tile.start, marks, to.cast(), |position| position as u64);
        }
        patch.write(isa, room);
        done += kept;
    }
}

/// Of `count` elements, packs at `to` the `kept` that are marked.
#[inline(always)]
unsafe fn move_marked<S: Simd, V: SimdInt<S>>(
    simd: S,
    from: *const u8,
    count: usize,
    marks: &[u64],
    to: *mut u8,
    kept: usize,
) {
    let (size, mut done) = (size_of::<V>() / V::LEN, 0);
    for (&word, start) in marks.iter().zip((0..count).step_by(WORD)).filter(|&(&word, _)| word != 0) {
        each_vector(
            WORD.min(count - start),
            V::LEN,
            #[inline(always)]
            |at, count| {
                let (from, bits) = (from.add((start + at) * size), word >> at & u64::MAX >> (WORD - V::LEN));
                prefetch(from.wrapping_add(PREFETCH_BYTES));
                let packed =
                    read::<S, V>(simd, from, count * size).compress(V::Mask::from_bitmask(simd, bits));
                // Later stores replace the spare lanes, except at the end.
                match kept - done {
                    0 => {}
                    left => write(simd, to.add(done * size), left.min(V::LEN) * size, packed),
                }
                done += bits.count_ones() as usize;
            },
        );
    }
}

unsafe fn number_marked<T>(
    isa: Isa,
    first: usize,
    marks: &[u64],
    mut to: *mut T,
    narrow: impl Fn(usize) -> T,
) {
    vectorize!(isa, |simd| for (&(mut word), start) in marks.iter().zip((first..).step_by(WORD)) {
        while word != 0 {
            to.write(narrow(start + word.trailing_zeros() as usize));
            (to, word) = (to.add(1), word & (word - 1));
        }
    })
}
