//! How large a brick is for a row program, a scan or a map, and who takes which of its rows.

use super::brickwork::{Brickwork, PerAxis};
use super::rooms::Rooms;
use super::{Chip, ColumnTiles, Footprint, HELD_BYTES, RowCut, SECTOR_BYTES, THREADS, Team, WARP};

/// The shared memory of a block of [`THREADS`], so that a multiprocessor holds four.
const BLOCK_BYTES: usize = 55 << 10;

/// Longer runs are no faster.
const AMPLE_RUN: usize = 8 * SECTOR_BYTES;

/// With shorter ones, a brick should have more lines than threads.
const FAIR_RUN: usize = 2 * SECTOR_BYTES;

/// So many `elements` for a brick, or fewer if each multiprocessor would not get two.
fn spread(chip: Chip, work: &Brickwork, elements: usize, fewest: usize) -> usize {
    (work.extents.iter().product::<usize>() / (2 * chip.multiprocessors as usize)).max(fewest).min(elements)
}

/// What a row program asks of its bricks.
#[derive(Clone, Copy, Debug)]
pub struct Holding {
    vector: usize,
    /// It is odd, which puts the layers of one warp in different banks.
    deepest: usize,
    /// Of the largest state of a statistic.
    pub state_bytes: usize,
}

impl Holding {
    /// For elements of this `size`, of each of which a thread keeps so many bytes.
    pub fn new(size: usize, held: usize, state_bytes: usize) -> Self {
        let vector = if size < 4 { 2 } else { 1 };
        Self { vector, deepest: (HELD_BYTES / (vector * held).max(4)) | 1, state_bytes }
    }
}

#[derive(Clone, Debug)]
pub struct BrickCut {
    pub work: Brickwork,
    pub rooms: Rooms,
    pub cut: RowCut,
    /// The runs of a line in a brick.
    pub layers: usize,
    /// Of the rooms, and of the board after them.
    pub shared_bytes: usize,
}

impl BrickCut {
    /// Of an operand in a brick. Each may need a room of its own.
    const SHORT_ROWS_BYTES: usize = 24 << 10;

    /// The bricks have been cut already. There is none if shared memory is too small.
    fn new(
        chip: Chip,
        work: &Brickwork,
        cut: RowCut,
        most_threads: usize,
        state_bytes: usize,
        overlays: bool,
    ) -> Option<Self> {
        let (lines, layers) = (work.lines(), work.piece().div_ceil(cut.run()));
        let wanted = lines * layers * cut.lanes;
        let threads = wanted.min(most_threads).next_multiple_of(WARP);
        let rooms = Rooms::new(work, layers * cut.run(), overlays && wanted <= threads);
        let states = match cut.team {
            Team::Lanes | Team::Revisit => 0,
            Team::Block | Team::Grid => threads,
            Team::Cluster => threads.max(2 * lines),
        };
        let shared_bytes = rooms.bytes + states * state_bytes;
        let cut = RowCut { warps: threads / WARP, slices: work.pieces(), ..cut };
        (shared_bytes <= (BLOCK_BYTES * most_threads.div_ceil(THREADS)).min(chip.shared_bytes()))
            .then(|| Self { work: work.clone(), rooms, cut, layers, shared_bytes })
    }

    /// With as many of up to so many `lines` as `make` has room for.
    fn widest(
        work: &Brickwork,
        piece: usize,
        mut lines: usize,
        make: impl Fn(&Brickwork) -> Option<Self>,
    ) -> Option<Self> {
        let mut work = work.clone();
        while lines > 0 {
            work.widen(piece, lines);
            if let Some(made) = make(&work) {
                return Some(made);
            }
            lines = work.lines() * 3 / 4;
        }
        None
    }

    /// For rows within a warp, which keep their `cut` and so their bits. A kernel that `overlays` can wait
    /// for all its threads to have read theirs.
    pub fn of_short_rows(chip: Chip, work: &Brickwork, cut: RowCut, overlays: bool) -> Option<Self> {
        let size = work.staged.iter().map(|staged| staged.size).max()?;
        let lines = spread(chip, work, Self::SHORT_ROWS_BYTES / size, 4 * THREADS).div_ceil(work.length());
        Self::widest(work, work.length(), lines, |work| Self::new(chip, work, cut, THREADS, 0, overlays))
    }

    fn run_cut(vector: usize, depth: usize, team: Team) -> RowCut {
        RowCut { vector, lanes: 1, depth, team, warps: 1, slices: 1, rounds: 1 }
    }

    /// With whole rows in a block or a cluster, unless that would leave their runs too short.
    pub fn held(chip: Chip, work: &Brickwork, holding: Holding) -> Option<Self> {
        let Holding { vector, deepest, .. } = holding;
        let shallow = (spread(chip, work, deepest * vector * THREADS, 4 * THREADS) / (vector * THREADS)) | 1;
        // The largest clusters find too little room to be of use.
        let clusters =
            [1, 2, 4, Chip::PORTABLE_CLUSTER].into_iter().filter(|&slices| slices <= chip.max_cluster());
        let teams = [(THREADS, 1)].into_iter().chain(clusters.map(|slices| (2 * THREADS, slices)));
        teams.flat_map(|team| [(shallow, team), (deepest, team)]).find_map(|(deepest, (threads, slices))| {
            let own = Self::in_team(chip, work, Holding { deepest, ..holding }, threads, slices)?;
            // A larger block costs little, but a cluster more than longer runs gain.
            let shortest = if threads == THREADS { 3 * SECTOR_BYTES } else { 0 };
            (own.work.worst_run() >= 2 * SECTOR_BYTES && own.work.shortest_run() >= shortest).then_some(own)
        })
    }

    fn in_team(
        chip: Chip,
        work: &Brickwork,
        holding: Holding,
        threads: usize,
        slices: usize,
    ) -> Option<Self> {
        let (Holding { vector, deepest, state_bytes }, length) = (holding, work.length());
        let share = length.div_ceil(slices);
        let layers = share.div_ceil(vector * deepest);
        let depth = share.div_ceil(layers * vector);
        let (cut, lines) = match (layers, slices) {
            (1, 1) => (Self::run_cut(vector, depth, Team::Lanes), threads * (deepest / depth)),
            _ => {
                let team = if layers * (depth | 1) * vector < length { Team::Cluster } else { Team::Block };
                (Self::run_cut(vector, depth | 1, team), threads / layers)
            }
        };
        Self::widest(work, layers * cut.run(), lines, |work| {
            Self::new(chip, work, cut, threads, state_bytes, true)
        })
    }

    /// For a `team` that reads rows again in each stage.
    pub fn in_pieces(chip: Chip, work: &Brickwork, holding: Holding, team: Team) -> Self {
        let usual = Self::in_runs(chip, work, holding, team, THREADS);
        if team != Team::Revisit || usual.work.worst_run() >= FAIR_RUN {
            return usual;
        }
        // Where x, the results and the rows run along three axes, long runs take more lines than there are threads.
        let wider = Self::in_runs(chip, work, holding, team, 4 * THREADS);
        if wider.work.worst_run() > usual.work.worst_run() { wider } else { usual }
    }

    /// With at `most` so many runs in a brick.
    fn in_runs(chip: Chip, work: &Brickwork, holding: Holding, team: Team, most: usize) -> Self {
        let (mut work, Holding { vector, deepest, state_bytes }) = (work.clone(), holding);
        let mut elements = spread(chip, &work, deepest * vector * THREADS, 4 * THREADS);
        loop {
            let runs = most.min(elements / (vector * if most > THREADS { 4 } else { 1 })).max(1);
            let cut = Self::run_cut(vector, (elements / (vector * runs) - 1) | 1, team);
            work.narrow(runs, elements, AMPLE_RUN);
            work.set_piece(runs / work.lines() * cut.run());
            if let Some(made) = Self::new(chip, &work, cut, runs.min(THREADS), state_bytes, true) {
                return made;
            }
            elements = elements * 3 / 4;
        }
    }
}

#[derive(Clone, Debug)]
pub struct ScanCut {
    pub work: Brickwork,
    pub rooms: Rooms,
    pub tiles: ColumnTiles,
    /// Whether a block takes all the pieces of a strip in turn.
    pub marches: bool,
}

impl ScanCut {
    /// Of x in a brick, and of all the rooms, so that a multiprocessor holds three or four.
    const X_BYTES: usize = 32 << 10;
    const ROOM_BYTES: usize = 72 << 10;
    /// What the kernel keeps beside the rooms, at most.
    const OTHER_BYTES: usize = 24 << 10;
    const DEEPEST: usize = 144;

    /// In a brick that marches, each of which has a sum in shared memory.
    pub const MARCHING_LINES: usize = 2 * THREADS;

    pub fn new(chip: Chip, work: Brickwork, bytes: Footprint) -> Self {
        let usual = Self::fitted(chip, work.clone(), bytes, Self::cut);
        // Where x, the results and the lines run along three axes, long runs take more lines than can look back.
        let lines =
            work.extents[..work.line()].iter().product::<usize>() / (2 * chip.multiprocessors as usize);
        if usual.work.worst_run() >= FAIR_RUN || lines < THREADS {
            return usual;
        }
        let lines = lines.min(Self::MARCHING_LINES);
        let marching =
            Self::fitted(chip, work, bytes, |work, elements, _| Self::cut_to_march(work, elements, lines));
        let gains = marching.work.worst_run() > usual.work.worst_run() && !marching.rooms.is_shared;
        if gains { Self { marches: true, ..marching } } else { usual }
    }

    /// With as many elements as `cut` leaves room for.
    fn fitted(
        chip: Chip,
        mut work: Brickwork,
        bytes: Footprint,
        cut: impl Fn(&mut Brickwork, usize, Footprint) -> ColumnTiles,
    ) -> Self {
        let most_bytes = Self::ROOM_BYTES.min(chip.shared_bytes() - Self::OTHER_BYTES);
        let mut elements =
            spread(chip, &work, (Self::X_BYTES / bytes.element).min(Self::DEEPEST * THREADS), 4 * THREADS);
        loop {
            let tiles = cut(&mut work, elements, bytes);
            let rooms = Rooms::new(&work, work.piece(), false);
            if rooms.bytes <= most_bytes {
                return Self { work, rooms, tiles, marches: false };
            }
            elements = (elements * most_bytes / rooms.bytes).min(elements * 7 / 8);
        }
    }

    fn cut_to_march(work: &mut Brickwork, elements: usize, lines: usize) -> ColumnTiles {
        work.narrow(lines.min(elements / 8).max(1), elements, usize::MAX);
        let depth = (elements / work.lines()).clamp(4, Self::DEEPEST) / 4 * 4;
        work.set_piece(depth);
        ColumnTiles::of_bricks(THREADS, depth, work.strips())
    }

    fn cut(work: &mut Brickwork, elements: usize, bytes: Footprint) -> ColumnTiles {
        let length = work.length();
        let mut whole = work.clone();
        whole.widen(length, elements / length);
        // Each line of a strip looks back, and has sums in shared memory for that.
        work.narrow(THREADS / if bytes.sum > 16 { 4 } else { 2 }, elements, AMPLE_RUN);
        let is_whole = length <= elements && whole.shortest_run() >= work.shortest_run().min(AMPLE_RUN / 2);
        if is_whole {
            *work = whole;
        }
        let layers = (THREADS / work.lines()).max(1);
        let columns = THREADS / layers;
        // An odd depth puts the layers of one warp in different banks. Otherwise whole chunks take least work.
        let (step, odd) = if columns < WARP { (2, 1) } else { (4, 0) };
        let needed = (length.div_ceil(layers) - odd).next_multiple_of(step) + odd;
        let most =
            ((elements / (layers * work.lines())).clamp(step, Self::DEEPEST) - odd) / step * step + odd;
        let depth = if is_whole { needed } else { needed.min(most) };
        work.set_piece(layers * depth);
        // A thread that has whole lines walks them whatever their length.
        let depth = if layers == 1 && work.pieces() == 1 { 1 } else { depth };
        ColumnTiles::of_bricks(columns, depth, work.strips())
    }
}

#[derive(Clone, Debug)]
pub struct MapCut {
    /// The axes, with the one last along which a brick is longest.
    pub order: PerAxis<usize>,
    pub rooms: Rooms,
    /// The vectors of a line in a brick, and the elements of each.
    pub layers: usize,
    pub vector: usize,
}

impl MapCut {
    /// In a brick, if their rooms fit.
    const ELEMENTS: usize = 64 * THREADS;

    /// Cuts the `work` of a program of this `bulk`, and puts its axes in order.
    pub fn new(chip: Chip, work: &mut Brickwork, bulk: usize) -> Self {
        let mut elements = spread(chip, work, Self::ELEMENTS, 4 * THREADS);
        loop {
            work.narrow(usize::MAX, elements, usize::MAX);
            let line = (0..work.sides.len()).max_by_key(|&axis| work.sides[axis]).expect("it has an axis");
            let order: PerAxis<_> =
                (0..work.sides.len()).filter(|&axis| axis != line).chain([line]).collect();
            let ordered = work.reordered(&order);
            let layers = ordered.piece().div_ceil((32 / bulk).clamp(4, 16));
            let vector = ordered.piece().div_ceil(layers).next_multiple_of(4);
            let rooms = Rooms::new(&ordered, layers * vector, false);
            if rooms.bytes <= BLOCK_BYTES {
                *work = ordered;
                return Self { order, rooms, layers, vector };
            }
            elements = (elements * BLOCK_BYTES / rooms.bytes).min(elements * 7 / 8);
        }
    }
}
