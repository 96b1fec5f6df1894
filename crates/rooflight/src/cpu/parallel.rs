//! Shares work among the threads of the current rayon pool.

use std::cell::Cell;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use super::helpers::on_threads;
use super::tuning::{BURST_BYTES, BURST_GAP, CLAIM_BYTES, MOMENT_PARTS, PARALLEL_BYTES};
use super::workspace::Workspace;

/// The threads that work of this much traffic deserves.
#[inline(always)]
pub fn threads_for(bytes: usize) -> usize {
    if bytes < PARALLEL_BYTES { 1 } else { rayon::current_num_threads().min(bytes / CLAIM_BYTES) }
}

/// Those that [`for_each`] may use for it.
#[inline(always)]
pub fn threads_in_burst(bytes: usize) -> usize {
    if bytes < BURST_BYTES { 1 } else { rayon::current_num_threads().min(bytes / CLAIM_BYTES) }
}

/// Runs `work` on ranges that together make `0..count`, which is `bytes` of traffic.
#[inline(always)]
pub fn for_each(count: usize, bytes: usize, work: &(dyn Fn(Range<usize>) + Sync)) {
    match threads_in_burst(bytes).min(count) {
        1 => work(0..count),
        threads => share(threads, count, bytes, work),
    }
}

fn share(threads: usize, count: usize, bytes: usize, work: &(dyn Fn(Range<usize>) + Sync)) {
    thread_local! {
        static LAST_END: Cell<Option<Instant>> = const { Cell::new(None) };
    }
    if bytes >= PARALLEL_BYTES || LAST_END.get().is_some_and(|end| end.elapsed() < BURST_GAP) {
        claim_in_turn(threads, count, bytes, work);
    } else {
        work(0..count);
    }
    LAST_END.set(Some(Instant::now()));
}

fn claim_in_turn(threads: usize, count: usize, bytes: usize, work: &(dyn Fn(Range<usize>) + Sync)) {
    // Claims shrink as the work runs out: long ones stream well, and short ones let all threads end together.
    let least = count.div_ceil((bytes / CLAIM_BYTES).max(2 * threads));
    let end = |start: usize| count.min(start + least.max((count - start) / (4 * threads)));
    let next = AtomicUsize::new(0);
    let claim = || {
        next.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |start| (start < count).then(|| end(start)))
    };
    on_threads(threads, &|| {
        while let Ok(start) = claim() {
            work(start..end(start));
        }
    });
}

/// Shares out ranges that together make `0..count` and depend on nothing else, and gives their results in order.
pub fn in_parts<T: Send + Sync>(
    count: usize,
    traffic: usize,
    work: impl Fn(Range<usize>, Workspace) -> T + Sync,
) -> impl Iterator<Item = T> {
    let size = count.div_ceil(MOMENT_PARTS);
    let results: Vec<_> = (0..count.div_ceil(size)).map(|_| OnceLock::new()).collect();
    for_each(results.len(), traffic, &|parts| {
        Workspace::with(|workspace| {
            parts.for_each(|part| {
                _ = results[part].set(work(part * size..count.min((part + 1) * size), workspace))
            })
        })
    });
    results.into_iter().filter_map(OnceLock::into_inner)
}
