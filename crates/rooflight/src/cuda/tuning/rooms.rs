//! Where a brick's elements lie in shared memory. See `rooms.cuh`. All that is here counts bytes.

use arrayvec::ArrayVec;

use super::brickwork::{Brickwork, MOST_STAGED, PerAxis, Staged};
use super::{SECTOR_BYTES, VECTOR_BYTES, WARP};

/// One operand's.
#[derive(Clone, Debug)]
pub struct Room {
    /// Where the brick's first element would lie if it were aligned.
    pub first: usize,
    /// Each differs from its axis's stride by whole vectors.
    pub pitches: PerAxis<isize>,
    /// The axes within a run, of which only the last can be ragged, and those from run to run.
    pub within: PerAxis<usize>,
    pub between: PerAxis<usize>,
    /// What it takes from `first` on.
    after: usize,
}

impl Room {
    /// From 0 on. So many `rows` of each line may be read, whether or not they exist.
    fn new(work: &Brickwork, staged: &Staged, rows: usize) -> Self {
        let mut pitches: PerAxis<_> = work.sides.iter().map(|_| 0).collect();
        let (mut within, mut between) = (PerAxis::new(), PerAxis::new());
        let (mut span, mut is_open) = (staged.size, true);
        for &axis in &staged.order {
            let (side, stride) = (work.sides[axis], staged.stride(axis));
            // Lanes take neighbouring lines, which such a stride would put in the same few banks.
            let crowds = axis < work.line()
                && stride.is_multiple_of(SECTOR_BYTES)
                && work.sides[axis + 1..work.line()].iter().product::<usize>() < WARP;
            let joins = is_open && staged.continues(span, axis) && !crowds;
            is_open = joins && side == work.extents[axis];
            if side == 1 {
                continue;
            }
            // No two runs may share a vector.
            let least = span + VECTOR_BYTES - staged.size;
            let apart = least + stride.wrapping_sub(least) % VECTOR_BYTES;
            let apart = if apart.is_multiple_of(SECTOR_BYTES) { apart + VECTOR_BYTES } else { apart };
            let pitch = if joins { stride } else { apart };
            if joins { &mut within } else { &mut between }.push(axis);
            pitches[axis] = pitch as isize * staged.strides[axis].signum();
            span += (side - 1) * pitch;
        }
        let (mut before, mut after) = (0, staged.size + VECTOR_BYTES - 1);
        for (axis, &pitch) in pitches.iter().enumerate() {
            let side = if axis == work.line() { rows } else { work.sides[axis] };
            *if pitch < 0 { &mut before } else { &mut after } += (side - 1) * pitch.unsigned_abs();
        }
        let [first, after] = [before, after].map(|bytes: usize| bytes.next_multiple_of(VECTOR_BYTES));
        Self { first, pitches, within, between, after }
    }

    /// A run's ends from its first element, in a usual brick or in the `last` along the run.
    pub fn run(&self, work: &Brickwork, staged: &Staged, last: bool) -> [isize; 2] {
        self.within.iter().fold([0, staged.size as isize], |[from, to], &axis| {
            let reach = (if last { work.last_side(axis) } else { work.sides[axis] } - 1) as isize
                * self.pitches[axis];
            [from + reach.min(0), to + reach.max(0)]
        })
    }

    /// Whether every run of every brick is whole vectors.
    pub fn is_aligned(&self, work: &Brickwork, staged: &Staged) -> bool {
        let ends = [false, true].into_iter().flat_map(|last| self.run(work, staged, last));
        let steps = (0..work.sides.len()).map(|axis| match self.within.contains(&axis) {
            true if work.count(axis) == 1 => 0,
            true => staged.strides[axis] * work.sides[axis] as isize,
            false => staged.strides[axis],
        });
        ends.map(|end| end + staged.lead as isize)
            .chain(steps)
            .all(|bytes| bytes % VECTOR_BYTES as isize == 0)
    }
}

/// Those of all the staged operands.
#[derive(Clone, Debug)]
pub struct Rooms {
    pub each: ArrayVec<Room, MOST_STAGED>,
    /// Whether the first output takes the place of the first input, and whether that of other elements of it.
    pub is_shared: bool,
    pub is_overlaid: bool,
    pub bytes: usize,
}

impl Rooms {
    /// The first output shares the first input's room if they lie alike, or if that is `read_first` as a whole.
    pub fn new(work: &Brickwork, rows: usize, read_first: bool) -> Self {
        let mut each: ArrayVec<_, MOST_STAGED> =
            work.staged.iter().map(|own| Room::new(work, own, rows)).collect();
        let first = |is_output| work.staged.iter().position(|staged| staged.is_output == is_output);
        let pair = first(false).zip(first(true));
        let is_alike = pair.is_some_and(|(input, output)| {
            let (a, b) = (&work.staged[input], &work.staged[output]);
            (a.size, a.lead, &each[input].pitches) == (b.size, b.lead, &each[output].pitches)
                && a.strides.iter().zip(&b.strides).all(|(a, b)| (a - b) % VECTOR_BYTES as isize == 0)
        });
        let pair = pair.filter(|_| is_alike || read_first);
        let shares = |number: usize| pair.is_some_and(|(input, output)| number == input || number == output);
        let shared = each.iter().enumerate().filter(|&(number, _)| shares(number));
        let mut bytes = shared.map(|(_, room)| room.first + room.after).max().unwrap_or(0);
        for (_, room) in each.iter_mut().enumerate().filter(|&(number, _)| !shares(number)) {
            room.first += bytes;
            bytes = room.first + room.after;
        }
        Self { each, is_shared: pair.is_some(), is_overlaid: pair.is_some() && !is_alike, bytes }
    }
}
