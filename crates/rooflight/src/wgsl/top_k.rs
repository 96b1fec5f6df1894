//! Top-k.

use super::job::Job;
use super::launch::Launch;
use super::space::{Item, SLOTS, Space, widened};
use super::tuning::{BINS_PER_THREAD, THREADS, USUAL_WORKGROUP_BYTES, vector_of};
use crate::plan::{OUT, TopKPlan, X, most_kept};
use crate::{DType, Result};

/// The slots after the plan's own: x again, and what lists the best groups.
const ELEMENT: usize = TopKPlan::INDICES + 1;
const GRADES: usize = ELEMENT + 1;
const NUMBERS: usize = GRADES + 1;

/// The vectors that a thread loads at once: for their peaks, and as candidates, or twice that for a large k.
const PEAK_LOADS: usize = 4;
const CANDIDATE_LOADS: usize = 2;
/// The elements in a group, where one thread takes a row.
const THREAD_GROUP: usize = 8;
/// What the bins and the notes take of a workgroup's memory.
const TALLY_BYTES: usize = 3 << 10;

/// Who chooses among a row. There is one right answer, so this may depend on the batch.
enum Method {
    Thread,
    Workgroup,
    /// A workgroup, among the best k groups of so many vectors.
    Listed(usize),
}

impl Method {
    fn new(rows: usize, length: usize, k: usize, vector: usize) -> Self {
        // A thread takes k steps for each element, which pays where there are rows for all threads.
        let most_steps = if rows >= 16 * THREADS { 128 * THREADS } else { 8 * THREADS };
        if k <= 32 && k.next_power_of_two() * length <= most_steps {
            return Self::Thread;
        }
        if length <= (16 * k).max(16 * THREADS) {
            return Self::Workgroup;
        }
        // A peak costs more than an element that is read again, but one workgroup does all the reading.
        let elements = (4 * length / k).isqrt().min(256 * THREADS / k).min(length / (2 * k));
        Self::Listed(1 << (elements / vector).clamp(1, 64).ilog2())
    }
}

pub fn run(job: &mut Job<'_>, plan: &TopKPlan) -> Result<()> {
    choose_all(job, plan, true)
}

/// Unless they are `ranked`, the results may be in any order that has the worst last.
fn choose_all(job: &mut Job<'_>, plan: &TopKPlan, ranked: bool) -> Result<()> {
    let space = space_of(plan);
    let (outer, length) = (plan.lines.outer.len(), plan.lines.line.extent);
    // A binding must hold the peaks, of which there are fewer than two for each vector.
    let most = job.abilities.binding_bytes / (2 * plan.grade_dtype().size()) * vector_for(plan);
    let pieces = job.pieces_of_at_most(most.max(length), space, outer)?;
    pieces.into_iter().try_for_each(|piece| choose(job, plan, piece, ranked))
}

fn vector_for(plan: &TopKPlan) -> usize {
    vector_of([plan.x.dtype.size()], plan.lines.line.extent).min(8)
}

/// A result has an entry for each rank, and does not move along the row.
fn space_of(plan: &TopKPlan) -> Space {
    let mut space = Space::new(
        [plan.values, plan.x, plan.indices, plan.x].map(Some),
        plan.lines.axes().iter().map(widened),
    );
    space.axes.iter_mut().for_each(|axis| axis.strides[ELEMENT] = axis.strides[X]);
    for result in [OUT, TopKPlan::INDICES] {
        let step = std::mem::take(&mut space.axes[plan.lines.outer.len()].strides[result]);
        space.starts[result] = space.starts[result].with_entries(plan.k, step);
        space.written.insert(result);
    }
    space
}

/// Returns its address.
fn add_scratch(
    job: &mut Job<'_>,
    space: &mut Space,
    slot: usize,
    dtype: DType,
    entries: usize,
) -> Result<*mut u8> {
    job.add_row_scratch(space, slot, Item::Of(dtype), entries)?;
    Ok(std::ptr::without_provenance_mut(space.starts[slot].at))
}

/// For the plan's rows that are in `space`.
fn choose(job: &mut Job<'_>, plan: &TopKPlan, mut space: Space, ranked: bool) -> Result<()> {
    let (length, k, vector) = (plan.lines.line.extent, plan.k, vector_for(plan));
    let (rows, along) = (space.elements() / length, space.rank() - 1);
    let method = Method::new(rows, length, k, vector);
    if let Method::Listed(group) = method {
        let groups = length.div_ceil(group * vector);
        let peaks = find_peaks(job, plan, space.clone(), group)?;
        let grades = add_scratch(job, &mut space, GRADES, plan.grade_dtype(), k)?;
        let numbers = add_scratch(job, &mut space, NUMBERS, DType::U32, k)?;
        // A short sort is quicker than the search for exactly k.
        choose_all(job, &plan.of_peaks(rows, groups, [grades, peaks, numbers]), most_kept(k) <= THREADS)?;
    }

    let by_threads = matches!(method, Method::Thread);
    let mut launch = grading(if by_threads { "top_k_short" } else { "top_k" }, plan, &space, along, "values");
    launch.output("indices", 1, along);
    launch.input("element", 1, along);
    launch.setting("k", k as u32);
    if by_threads {
        let listed = k.next_power_of_two();
        // Peaks pay where the best groups are a quarter of the row or less.
        let group = if length >= 4 * listed * THREAD_GROUP { THREAD_GROUP / vector } else { 0 };
        launch.constant("LISTED", listed).constant("GROUP", group);
        return job.push(launch, rows.div_ceil(THREADS));
    }
    launch.input("grades", 1, along);
    launch.input("numbers", 1, along);
    let room_in = |bytes| (bytes - TALLY_BYTES) / (size_of::<u32>() + plan.grade_dtype().size());
    // Less memory lets more workgroups run at once.
    let most_room = room_in(job.abilities.workgroup_bytes);
    let enough = [THREADS, room_in(USUAL_WORKGROUP_BYTES)].into_iter().find(|&room| most_kept(k) <= room);
    let room = enough.unwrap_or(most_room).min(most_room);
    let rounds = k.div_ceil(room - room / 16);
    let group = if let Method::Listed(group) = method { Some(group) } else { None };
    launch.constant("LISTED", group.is_some()).constant("GROUP", group.unwrap_or(1)).constant("ROOM", room);
    launch.constant("RANKED", ranked).constant("SHARE", room.div_ceil(THREADS));
    launch
        .constant("LOADS", if room > THREADS { 2 * CANDIDATE_LOADS } else { CANDIDATE_LOADS })
        .constant("BINS_PER_THREAD", BINS_PER_THREAD);
    launch.setting("in_round", k.div_ceil(rounds) as u32).setting("most_kept", most_kept(k).min(room) as u32);
    job.push(launch, rows)
}

/// Returns their address.
fn find_peaks(job: &mut Job<'_>, plan: &TopKPlan, mut space: Space, group: usize) -> Result<*mut u8> {
    let (length, vector, along) = (plan.lines.line.extent, vector_for(plan), space.rank() - 1);
    (X + 1..SLOTS).for_each(|slot| space.remove(slot));
    let peaks = add_scratch(job, &mut space, OUT, plan.grade_dtype(), length.div_ceil(group * vector))?;
    let mut launch = grading("top_k_peaks", plan, &space, along + 1, "peaks");
    launch.counts[along] = length.div_ceil(THREADS * PEAK_LOADS * vector);
    launch.constant("GROUP", group).constant("LOADS", PEAK_LOADS);
    let groups = launch.points();
    job.push(launch, groups).map(|()| peaks)
}

/// With its first output, and what `grades.wgsl` needs.
fn grading<'a>(
    shader: &'static str,
    plan: &TopKPlan,
    space: &'a Space,
    walked: usize,
    out: &'static str,
) -> Launch<'a> {
    let (mut launch, along) = (Launch::new(shader, space, walked), space.rank() - 1);
    launch.output(out, 1, along);
    launch.input("x", vector_for(plan), along);
    launch
        .constant("ASCENDING", plan.ascending)
        .constant("GRADE_WORDS", plan.grade_dtype().size() / size_of::<u32>());
    launch
}
