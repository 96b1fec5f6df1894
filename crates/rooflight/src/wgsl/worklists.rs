//! The host's side of `worklists.wgsl`, which sorts segments by their length for scans and reductions.

use arrayvec::ArrayVec;

use super::job::Job;
use super::launch::Launch;
use super::lines::{SlicedLines, Worklist};
use super::map;
use super::operand::Edges;
use super::space::{Item, Space, Start, widened};
use super::tuning::{Slicing, THREADS, Workload, marches};
use crate::plan::{Axis, Segments, Walk};
use crate::{DType, Result};

const STATES_LIST: usize = 0;
const SLICES_LIST: usize = 1;
const FIRST_WHOLE_LIST: usize = 2;
const MOST_LISTS: usize = 8;
/// Bounds the scratch for the lists, however many segments are empty.
const MOST_SEGMENTS: usize = 1 << 22;

/// Lines, and what cuts them into segments.
pub struct PackedLines {
    space: Space,
    walk: Walk,
    offsets: Start,
}

/// A kernel's work on [`PackedLines`].
pub struct Worklists {
    /// The segments that one team takes whole.
    pub whole: Vec<SlicedLines>,
    /// If the line has room for longer ones: their slices, and the list of each one's states.
    pub long: Option<(SlicedLines, Worklist)>,
}

/// A list's bounds.
#[derive(Clone, Copy)]
struct Room {
    longest: usize,
    entries: usize,
}

impl PackedLines {
    /// In as many pieces as the bindings need. The operand in `slot` has an entry for each segment, `stride` apart.
    pub fn pieces(
        job: &Job<'_>,
        space: &Space,
        walk: Walk,
        segments: Segments,
        (slot, stride): (usize, isize),
    ) -> Result<Vec<Self>> {
        let (offsets, own) = (Start::from(segments.offsets), space.starts[slot]);
        let widest = (MOST_LISTS * Item::State.size())
            .max(segments.stride.unsigned_abs() * offsets.size())
            .max(stride.unsigned_abs() * own.size());
        let most = (job.abilities.binding_bytes / 2 / widest).clamp(1, MOST_SEGMENTS);
        let mut all = Vec::new();
        for first in (0..segments.count).step_by(most) {
            let (mut space, count) = (space.clone(), most.min(segments.count - first));
            let offsets =
                offsets.offset(first as isize * segments.stride).with_entries(count + 1, segments.stride);
            space.starts[slot] = own.offset(first as isize * stride).with_entries(count, stride);
            let outer = space.rank() - 1;
            all.extend(job.pieces(space, outer)?.into_iter().map(|space| Self { space, walk, offsets }));
        }
        Ok(all)
    }

    fn length(&self) -> usize {
        self.space.axes[self.space.rank() - 1].extent
    }

    fn segments(&self) -> usize {
        self.offsets.entries - 1
    }

    fn cut(&self, workload: Workload, length: usize) -> Slicing {
        SlicedLines::cut_of_length(&self.space, self.space.rank() - 1, self.walk, workload, length)
    }

    fn lines(&self, cut: Slicing, worklist: Worklist) -> SlicedLines {
        SlicedLines::with_cut(self.space.clone(), self.space.rank() - 1, self.walk, cut).listed(worklist)
    }

    /// The cut of each list of whole segments, shortest first, with its longest segment. Which cut a segment gets depends on
    /// its own length alone, wherever that could change a bit.
    fn cuts(&self, workload: Workload, widest: Slicing) -> Vec<(Slicing, usize)> {
        let slice = widest.slice_length(self.walk);
        let step = slice / widest.capacity();
        let tiles = self.space.elements() / (widest.capacity() * widest.vector * widest.across);
        let marched = if workload.folds() { 1 } else { marches::most_tiles(self.walk, tiles) };
        let mut cuts = vec![(Slicing { rounds: marched * widest.rounds, ..widest }, marched * slice)];
        // A kernel that can march along rows is slower on a single tile.
        cuts.extend((marched > 1 && self.walk == Walk::Rows).then_some((widest, slice)));
        let (ratio, rounds) = workload.list_ratio_and_rounds();
        let bounds = std::iter::successors(Some(slice / ratio), |longest| Some(longest / ratio));
        let bounds = bounds.take_while(|longest| longest / rounds >= 2 * step);
        cuts.extend(bounds.map(|longest| (self.cut(workload, longest / rounds), longest)));
        cuts.reverse();
        let needed = cuts.iter().take_while(|&&(_, longest)| longest < self.length()).count() + 1;
        cuts.truncate(needed);
        cuts
    }

    /// For a kernel whose operands end before `slot`. Only a fold has work for an empty segment.
    pub fn sort(&self, job: &mut Job<'_>, workload: Workload, slot: usize) -> Result<Worklists> {
        let widest = Slicing { slices: 1, ..self.cut(workload, 1 << 30) };
        let (cuts, slice, length) =
            (self.cuts(workload, widest), widest.slice_length(self.walk), self.length());
        let fitting = |least: usize| self.segments().min(length.checked_div(least).unwrap_or(usize::MAX));
        let shortest = usize::from(!workload.folds());

        let mut rooms =
            ArrayVec::<_, MOST_LISTS>::from_iter([Room { longest: 0, entries: 0 }; FIRST_WHOLE_LIST]);
        let mut least = shortest;
        for &(_, longest) in &cuts {
            rooms.push(Room { longest, entries: fitting(least) });
            least = longest + 1;
        }
        let long = fitting(least);
        let multiples = if long > 0 { length.div_ceil(slice) } else { 0 };
        rooms[STATES_LIST].entries = long;
        rooms[SLICES_LIST].entries = multiples + long;

        let entries = rooms.iter().map(|room| room.entries).sum();
        let parts = job.scratch(entries)?.with_entries(entries, 1);
        let listed = job.scratch_of(Item::Of(DType::U32), MOST_LISTS)?;
        map::clear(job, listed, MOST_LISTS / 4)?;
        self.push(job, [parts, listed.with_entries(MOST_LISTS, 1)], &rooms, [shortest, slice, multiples])?;

        let list = |number: usize| {
            let first: usize = rooms[..number].iter().map(|room| room.entries).sum();
            let parts = parts.offset(first as isize).with_entries(rooms[number].entries, 1);
            Worklist { parts, listed: listed.offset(number as isize), slot }
        };
        let whole = (FIRST_WHOLE_LIST..).zip(cuts).map(|(number, (cut, _))| self.lines(cut, list(number)));
        let slices = || self.lines(Slicing { slices: 2 * multiples, ..widest }, list(SLICES_LIST));
        Ok(Worklists { whole: whole.collect(), long: (long > 0).then(|| (slices(), list(STATES_LIST))) })
    }

    fn push(
        &self,
        job: &mut Job<'_>,
        [parts, listed]: [Start; 2],
        rooms: &[Room],
        [shortest, slice, multiples]: [usize; 3],
    ) -> Result<()> {
        let threads = self.segments() + 2 * multiples;
        let mut space = Space::new([], [widened(&Axis { extent: threads, strides: [0] })]);
        space.starts[..3].copy_from_slice(&[parts, listed, self.offsets]);
        let mut launch = Launch::new("worklists", &space, 1);
        launch.output("parts", 1, 0);
        launch.output("listed", 1, 0).dense_edges = Edges::InWords;
        launch.input("offsets", 1, 0);
        launch.constant("STATES_LIST", STATES_LIST).constant("SLICES_LIST", SLICES_LIST);
        launch.constant("FIRST_WHOLE_LIST", FIRST_WHOLE_LIST).constant("MOST_LISTS", MOST_LISTS);
        let mut end = 0;
        for room in rooms {
            end += room.entries as u64;
            launch.scalars.push(end << 32 | room.longest as u64);
        }
        launch.scalars.resize(MOST_LISTS, 0);
        let settings = [
            ("segments", self.segments()),
            ("length", self.length()),
            ("lists", rooms.len()),
            ("shortest", shortest),
            ("slice", slice),
        ];
        settings.into_iter().for_each(|(name, value)| _ = launch.setting(name, value as u32));
        job.push(launch, threads.div_ceil(THREADS))
    }
}
