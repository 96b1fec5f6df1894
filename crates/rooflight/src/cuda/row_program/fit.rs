//! Fits a row program to a thread's registers.

use arrayvec::ArrayVec;

use super::key::{Loading, StagedProgram};
use crate::cuda::access::Access;
use crate::cuda::program::InputKey;
use crate::cuda::tuning::{
    BandCut, Chip, Demand, HELD_BYTES, MAX_THREADS, RowCut, THREADS, Team, VECTOR_BYTES, WARP,
};
use crate::plan::{MAX_INPUTS, NodeId, Per, RowsPlan, Source, Stages, Step, X};

/// The nodes of which a thread takes a full tile. Longer programs take less, to keep their code short.
const SHORT_PROGRAM: usize = 32;

pub struct Fit {
    pub cut: RowCut,
    /// In a block, which bounds the registers of each.
    pub most_threads: usize,
    /// With sums over rows, the teams of blocks that run at once.
    pub wave: Option<usize>,
    pub loadings: ArrayVec<Loading, MAX_INPUTS>,
}

/// Whether all rows read the same elements of it, which are then in cache.
pub fn is_shared(plan: &RowsPlan, input: usize) -> bool {
    input > 0 && plan.lines.outer.iter().all(|axis| axis.strides[X + input] == 0)
}

/// What a program asks of a thread, in bytes for each element.
#[derive(Clone, Copy)]
pub struct Load {
    /// Of the element that decides how many make a vector.
    pub size: usize,
    /// What stays in registers, and how much of that is sums over rows.
    held: usize,
    pub sums: usize,
    /// By which a thread should take fewer elements, to keep its code short.
    bulk: usize,
    has_one_fold: bool,
}

impl Load {
    pub fn of(plan: &RowsPlan, stages: &Stages, picks: usize) -> Self {
        let program = plan.program;
        let streamed = (0..program.inputs.len()).filter(|&input| {
            plan.per_row >> input & 1 == 0 && !matches!(program.source(input), Source::Counted)
        });
        let narrowest =
            streamed.map(|input| program.inputs[input].dtype.size()).min_by_key(|&size| (size == 1, size));
        let size_where = |is_it: fn(Per) -> bool, size: fn(crate::DType) -> usize| {
            plan.outputs
                .iter()
                .filter(move |output| is_it(output.per))
                .map(move |output| size(output.origin.dtype))
        };
        // No output's vector is wider than a store.
        let size =
            size_where(|per| per == Per::Element, |dtype| dtype.size()).chain(narrowest).max().unwrap_or(4);
        let sums: usize =
            size_where(|per| matches!(per, Per::Column { .. }), |dtype| dtype.compute().size()).sum();

        let lives = (0..program.nodes.len() as NodeId).map(|id| stages.life(id));
        let steps = lives.filter(|life| life.per_element && life.is_used()).count();
        let bulk = steps.div_ceil(SHORT_PROGRAM).next_power_of_two();
        Self {
            size,
            held: stages.held_bytes(plan) + sums,
            sums,
            bulk,
            has_one_fold: stages.statistics == 1 + picks,
        }
    }

    /// What an element counts as among a thread's [`HELD_BYTES`].
    pub fn weight(self) -> usize {
        self.held.max(self.size) * self.bulk
    }
}

impl Fit {
    pub fn of(chip: Chip, plan: &RowsPlan, stages: &Stages, load: Load) -> Self {
        let Load { size, held, sums, bulk, .. } = load;
        let (length, vector) = (plan.lines.line.extent, VECTOR_BYTES / size);
        if sums > 0 {
            let demand = Demand { kept: held, bulk, has_statistics: stages.count > 1 };
            return Self::banded(BandCut::new(chip, length, vector, demand), plan, stages, held);
        }
        let cut = match stages.count {
            // One vector a thread keeps memory busy.
            1 => RowCut::chained(length, vector, HELD_BYTES),
            _ => RowCut::held(chip, length, vector, load.weight()),
        };
        Self::of_cut(plan, stages, load, cut)
    }

    /// With no sums over rows.
    pub fn of_cut(
        plan: &RowsPlan,
        stages: &Stages,
        Load { held, bulk, has_one_fold, .. }: Load,
        cut: RowCut,
    ) -> Self {
        // A brick's odd depth takes one more register.
        let is_plain =
            has_one_fold && bulk == 1 && held * cut.vector * cut.depth <= HELD_BYTES + size_of::<f64>();
        let most_threads =
            if is_plain || cut.warps * WARP > MAX_THREADS / 2 { MAX_THREADS } else { MAX_THREADS / 2 };
        let room = HELD_BYTES * (MAX_THREADS / most_threads) / (cut.vector * cut.depth);
        Self { cut, most_threads, wave: None, loadings: loadings(plan, stages, room, held) }
    }

    fn banded(bands: BandCut, plan: &RowsPlan, stages: &Stages, held: usize) -> Self {
        let (cut, program) = (bands.cut, plan.program);
        let is_streamed = |input: usize| {
            plan.per_row >> input & 1 == 0
                && !is_shared(plan, input)
                && matches!(program.source(input), Source::Stored)
        };
        let streams = (0..program.inputs.len()).filter(|&input| is_streamed(input)).count();
        let (wave, threads) = bands.wave(plan.lines.line.extent, streams);
        let most_threads = threads.next_multiple_of(4 * WARP).max(THREADS);
        let room = (HELD_BYTES * MAX_THREADS / most_threads).div_ceil(cut.vector * cut.depth);
        let mut loadings = loadings(plan, stages, room, held);
        for (input, loading) in loadings.iter_mut().enumerate() {
            if is_streamed(input) && *loading == Loading::Early {
                *loading = Loading::Announced;
            }
        }
        Self { cut, most_threads, wave: Some(wave), loadings }
    }
}

/// There is `room` for so many bytes of an element, of which `held` are taken after the first stage.
fn loadings(plan: &RowsPlan, stages: &Stages, room: usize, held: usize) -> ArrayVec<Loading, MAX_INPUTS> {
    let program = plan.program;
    let mut loadings: ArrayVec<_, MAX_INPUTS> = program.inputs.iter().map(|_| Loading::Late).collect();
    let (mut at_first, mut afterwards) = (0, held);
    // What comes from memory goes before what comes from cache.
    for shared in [false, true] {
        for (id, node) in program.nodes.iter().enumerate() {
            let Step::Input(input) = node.step else { continue };
            let (input, life, size) = (usize::from(input), stages.life(id as NodeId), node.dtype.size());
            if !life.per_element
                || is_shared(plan, input) != shared
                || !matches!(program.source(input), Source::Stored)
            {
                continue;
            }
            let waits = if life.first > 0 { size } else { 0 };
            let is_overwritten =
                plan.outputs.iter().any(|out| out.origin.address == program.inputs[input].address);
            // A late load comes before the same vector's stores, but after those of an earlier stage.
            let fits = at_first + size <= room && afterwards + waits <= room;
            if fits || at_first == 0 || (is_overwritten && life.first > 0) {
                (loadings[input], at_first, afterwards) =
                    (Loading::Early, at_first + size, afterwards + waits);
            } else if !shared {
                loadings[input] = Loading::Prefetched;
            }
        }
    }
    loadings
}

/// Copies inputs to shared memory in place of announcing them, as far as they suit and there is room.
pub fn use_inboxes(chip: Chip, cut: RowCut, program: &mut StagedProgram) {
    let inputs = program.inputs.iter().map(|(input, _)| input.access);
    // Those pass through shared memory too, as do the sums of rows that lie abreast.
    let abut =
        inputs.chain(program.outputs.iter().map(|output| output.access)).any(|own| own == Access::Abutting);
    let room: usize = if cut.team == Team::Lanes { 16 << 10 } else { 40 << 10 };
    let suits = |(input, loading): &&mut (InputKey, Loading)| {
        *loading == Loading::Announced
            && input.access == Access::Aligned
            && input.dtype.size() * cut.vector == VECTOR_BYTES
    };
    if chip.arch >= 80 && !abut {
        let count = room / (cut.warps * WARP * cut.depth * VECTOR_BYTES);
        program
            .inputs
            .iter_mut()
            .filter(suits)
            .take(count)
            .for_each(|(_, loading)| *loading = Loading::Ordered);
    }
}
