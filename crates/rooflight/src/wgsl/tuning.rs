//! How work is cut up: pure functions of shapes and of what the adapter offers.

pub mod marches;

use crate::plan::{LaunchBounds, Walk};

/// The largest workgroup that every adapter runs.
pub const THREADS: usize = 256;
/// The workgroups in one dimension of a grid.
pub const MAX_GRID: usize = 65_535;
/// The threads that shuffle among themselves before they use workgroup memory. It fixes the order of sums, so it
/// is the same whatever the width of a subgroup.
const RUN: usize = 32;
/// The most words that a thread of a row program holds, which is half of the registers that it can have.
pub const HELD_WORDS: usize = 128;
/// The most steps that it takes for all its elements. They are unrolled, so this bounds the time to compile it.
const UNROLLED_STEPS: usize = 4096;
/// The workgroup memory that WebGPU promises, and Metal's, which no shader goes past.
pub const USUAL_WORKGROUP_BYTES: usize = 16 << 10;
pub const MOST_WORKGROUP_BYTES: usize = 32 << 10;
/// Of `tally.wgsl`.
pub const BINS_PER_THREAD: usize = 2;
/// How often a scan polls a slice before it totals that slice itself.
pub const PATIENCE: u32 = 16;
/// Some 10 ms of a laptop's GPU. lavapipe ends a thread's loops after 65,535 turns in all, so the steps are few.
pub const LAUNCH_BOUNDS: LaunchBounds =
    LaunchBounds { work: 1 << 33, paths: 1 << 22, steps: 1 << 10, bytes: 32 << 20 };

/// How the slices of a long scan meet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(feature = "testing"), expect(dead_code, reason = "only tests and benchmarks force a method"))]
pub enum ScanMethod {
    /// In one pass where that gives the same bits every time, and otherwise as `ReduceThenScan`.
    Best,
    /// As `Best`, with slices that never post.
    Stalling,
    ReduceThenScan,
    /// Where one pass would do, and the dtype stays and has 32 bits.
    ScanThenFan,
}

/// What kernels may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Abilities {
    pub subgroups: bool,
    pub long_integers: bool,
    pub binding_bytes: usize,
    /// The most operands with memory that one dispatch can bind.
    pub bindings: usize,
    pub workgroup_bytes: usize,
    pub scan_method: ScanMethod,
}

impl Abilities {
    /// On a GPU that binds up to so many bytes.
    pub fn new(
        subgroups: bool,
        long_integers: bool,
        binding_limit: u64,
        bindings: usize,
        workgroup_limit: usize,
    ) -> Self {
        // Shaders count in 32 bits, and keep one for the sign.
        let binding_bytes = binding_limit.min(1 << 31) as usize / 16 * 16;
        let workgroup_bytes = workgroup_limit.min(MOST_WORKGROUP_BYTES);
        Self {
            subgroups,
            long_integers,
            binding_bytes,
            bindings,
            workgroup_bytes,
            scan_method: ScanMethod::Best,
        }
    }
}

/// The elements in 16 bytes of the widest of these sizes, or as many as a shorter line can fill.
pub fn vector_of(sizes: impl IntoIterator<Item = usize>, extent: usize) -> usize {
    (16 / sizes.into_iter().max().unwrap_or(1)).min(extent.next_power_of_two())
}

/// What a kernel does with its tiles, which decides how large they should be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Workload {
    /// Folds each away, so that a slice can be several.
    Fold,
    /// The same for the values of a program, of this [bulk](crate::plan::Program::bulk) and widest input.
    Fused { bulk: usize, widest: usize },
    /// Runs a row program, with vectors for elements of this `size`, and `room` for so many elements in a thread.
    /// A line of several slices is read again for each stage.
    Staged { size: usize, room: usize },
    /// Only stores what it computes of each element.
    Elementwise { widest: usize },
    /// Holds a state for each element, in an order that changes no bits.
    Scan,
    /// The same in the order of `scan_tree.wgsl`. If states are `costly` to combine, a thread takes longer batches.
    OrderedScan { costly: bool },
}

impl Workload {
    /// For a program that holds so many words of each element, and takes so many `steps` for one.
    pub fn staged(size: usize, held_words: usize, steps: usize) -> Self {
        Self::Staged { size, room: (HELD_WORDS / held_words.max(1)).min(UNROLLED_STEPS / steps.max(1)) }
    }

    /// For operands of these sizes, along a row of this length.
    pub fn row_vector(self, sizes: [usize; 2], length: usize) -> usize {
        let widest = sizes[0].max(sizes[1]);
        match self {
            // Two loads or stores that fill a sector. Longer ones are slow where a row has ragged ends.
            _ if self.is_costly() && widest <= 4 => (32 / widest).min(length.next_power_of_two()),
            _ => vector_of(sizes, length).min(if self.folds() { 16 } else { 8 }),
        }
    }

    /// Each column of a vector has a state of its own, and these must fit in registers.
    pub fn column_vector(self, sizes: [usize; 2], width: usize) -> usize {
        let vector = vector_of(sizes, width).min(8);
        if self.is_costly() { vector.min(4usize.div_ceil(sizes[0].max(sizes[1]))) } else { vector }
    }

    /// How many times as long the segments of a worklist are as those of the next, and the tiles that a team takes of the
    /// longest. A fold takes no more than it needs, so its lists can be fewer.
    pub fn list_ratio_and_rounds(self) -> (usize, usize) {
        if self.folds() { (16, 8) } else { (8, 1) }
    }

    pub fn is_costly(self) -> bool {
        self == Self::OrderedScan { costly: true }
    }

    pub fn folds(self) -> bool {
        matches!(self, Self::Fold | Self::Fused { .. })
    }

    fn bulk(self) -> usize {
        if let Self::Fused { bulk, .. } = self { bulk } else { 1 }
    }

    /// The most vectors in a thread's tile, unless more would spare a row a second reading.
    fn deepest(self, vector: usize) -> usize {
        let elements = match self {
            Self::Staged { room, .. } => (room / 2).min(32),
            Self::Elementwise { .. } => vector,
            _ if self.is_costly() => return 2,
            _ => 32,
        };
        (elements / vector).clamp(1, 8).div_ceil(self.bulk())
    }
}

/// The geometry of `lines.wgsl`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slicing {
    pub vector: usize,
    pub across: usize,
    pub team: usize,
    pub depth: usize,
    /// The tiles in a slice.
    pub rounds: usize,
    pub slices: usize,
}

impl Slicing {
    /// For rows of `steps` vectors. Nothing else may enter, or a row's bits would depend on its batch.
    pub fn rows(workload: Workload, steps: usize, vector: usize) -> Self {
        let deepest = workload.deepest(vector);
        let (usual, rounds) =
            (deepest.min(4), if workload.folds() { (4 * workload.bulk()).min(8) } else { 1 });
        // Two threads cover a 32-byte sector. A fold stays within one run for as long as it can.
        let spread = steps.div_ceil(usual).next_power_of_two().max(steps.min(2));
        let team = spread.min((spread / rounds).max(RUN)).min(THREADS);
        match workload {
            Workload::Staged { room, .. } => {
                let deepest = (room / vector).clamp(1, 8);
                // Slices of one run need no barrier, and the last of them wastes little.
                if steps > deepest * THREADS {
                    return Self::of(steps, vector, 1, RUN, usual, rounds);
                }
                // A team twice as large would have three vectors in each thread, and up to a third of them empty.
                let half = (team / 2).max(2);
                if deepest >= 5 && steps.div_ceil(half) == 5 {
                    return Self { vector, across: 1, team: half, depth: 5, rounds, slices: 1 };
                }
                Self::of(steps, vector, 1, team, deepest, rounds)
            }
            Workload::Elementwise { .. } => Self::of(steps, vector, 1, team.min(RUN), deepest, rounds),
            // Runs are levels of a binary tree.
            Workload::OrderedScan { .. } if team > RUN => {
                let cut = Self::of(steps, vector, 1, team, deepest, rounds);
                Self { depth: cut.depth.next_power_of_two(), ..cut }
            }
            _ => Self::of(steps, vector, 1, team, deepest, rounds),
        }
    }

    /// For `width` columns of `height` elements.
    pub fn columns(workload: Workload, height: usize, width: usize, vector: usize) -> Self {
        let (widest, deepest, rounds) = match workload {
            // Each tile ends with a combination for each of a thread's columns.
            Workload::Fold => (16, 8, 8),
            Workload::Fused { .. } => (16, workload.deepest(vector), 8),
            // One lane in each run, since an exchange among lanes costs as much as one among runs.
            _ if workload.is_costly() => (RUN, 16, 1),
            _ => (8, workload.deepest(vector), 1),
        };
        let across = width.div_ceil(vector).next_power_of_two();
        let team = height.div_ceil(deepest).next_power_of_two().min(THREADS / across.min(widest));
        // Short columns leave threads over, which go across.
        Self::of(height, vector, across.min(RUN).min(THREADS / team), team, deepest, rounds)
    }

    fn of(
        steps: usize,
        vector: usize,
        across: usize,
        team: usize,
        deepest: usize,
        most_rounds: usize,
    ) -> Self {
        let needed = steps.div_ceil(team);
        let depth = if needed > 4 { needed.next_multiple_of(2) } else { needed }.min(deepest);
        let tiles = steps.div_ceil(team * depth);
        let slices = tiles.div_ceil(most_rounds);
        Self { vector, across, team, depth, rounds: tiles.div_ceil(slices), slices }
    }

    pub fn lanes(self) -> usize {
        self.team.min(RUN / self.across)
    }

    pub fn teams_per_group(self) -> usize {
        THREADS / (self.team * self.across)
    }

    /// The steps that the slices have room for.
    pub fn capacity(self) -> usize {
        self.slices * self.rounds * self.team * self.depth
    }

    /// The elements of one line in a slice.
    pub fn slice_length(self, walk: Walk) -> usize {
        self.rounds * self.team * self.depth * if walk == Walk::Rows { self.vector } else { 1 }
    }
}

/// A band's terms are divided by this, so that its sums cannot overflow.
pub const MOST_BAND_ROWS: usize = 128;

/// The rows whose values one team adds up, one after another. There are enough bands to keep a large GPU busy, and few
/// enough that their sums are little traffic. It depends on the shape alone, and so does the order of the sum.
pub fn rows_per_band(cut: Slicing, rows: usize) -> usize {
    ((rows * cut.slices).div_ceil(cut.teams_per_group()).div_ceil(256)).clamp(8, MOST_BAND_ROWS)
}

/// The lengths of a row at which its cut changes, up to those at which only the number of slices does.
#[cfg(feature = "testing")]
pub fn thresholds(dtype: crate::DType) -> Vec<usize> {
    let mut lengths = Vec::new();
    let costly = Workload::OrderedScan { costly: true };
    for workload in [Workload::Fold, Workload::staged(dtype.size(), 1, 1), Workload::Scan, costly] {
        let vector = workload.row_vector([dtype.size(); 2], THREADS);
        let shape = |steps| {
            let Slicing { team, depth, slices, .. } = Slicing::rows(workload, steps, vector);
            (team, depth, slices > 1)
        };
        let full_teams = (1..=8).flat_map(|depth| (0..=10).map(move |doublings| depth << doublings));
        let changes = full_teams.filter(|&steps| shape(steps) != shape(steps + 1));
        lengths.extend(changes.map(|steps| steps * vector).chain([1, 2, vector.div_ceil(2)]));
    }
    lengths
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_cut_covers_its_line_and_fills_a_workgroup() {
        let staged = [(1, 1), (3, 1), (1, 4096)].map(|(held, steps)| Workload::staged(4, held, steps));
        let others =
            [Workload::Fold, Workload::Fused { bulk: 8, widest: 4 }, Workload::Elementwise { widest: 4 }];
        let ordered = [false, true].map(|costly| Workload::OrderedScan { costly });
        for workload in staged.into_iter().chain(others).chain(ordered).chain([Workload::Scan]) {
            for (steps, vector) in
                (1..20_000).chain([1 << 27]).flat_map(|steps| [1, 4, 8].map(|vector| (steps, vector)))
            {
                let cuts = [1, 5, 4096].map(|width| Slicing::columns(workload, steps, width, vector));
                for cut in cuts.into_iter().chain([Slicing::rows(workload, steps, vector)]) {
                    let spare = cut.capacity() - steps;
                    assert!(spare < cut.capacity() / cut.slices, "{cut:?} has an empty slice");
                    assert_eq!(cut.teams_per_group() * cut.team * cut.across, THREADS, "{cut:?}");
                }
            }
        }
    }
}
