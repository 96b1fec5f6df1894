//! The dispatches of one call. None is queued until all are ready, so that an error writes nothing.

use super::binding::{self, End, Windows};
use super::buffers::split_address;
use super::driver::{Driver, ShaderDispatch};
use super::launch::Launch;
use super::space::{Item, MAX_ELEMENTS, Space, Start};
use super::tuning::{Abilities, MAX_GRID, THREADS};
use crate::DType;
use crate::error::{Result, ensure};
use crate::plan::{Program, reciprocal};

/// The words of parameters that few dispatches exceed.
const USUAL_PARAMS: usize = 128;

pub struct Job<'a> {
    driver: &'a dyn Driver,
    pub abilities: Abilities,
    dispatches: Vec<ShaderDispatch>,
    scratch: Vec<usize>,
}

impl<'a> Job<'a> {
    pub fn new(driver: &'a dyn Driver, abilities: Abilities) -> Self {
        Self { driver, abilities, dispatches: Vec::new(), scratch: Vec::new() }
    }

    /// An empty one on the same device, for a call that waits for each of its pieces.
    pub fn another(&self) -> Self {
        Self::new(self.driver, self.abilities)
    }

    pub fn refuse_f64(&self, program: &Program) -> Result<()> {
        self.refuse_f64_among(program.nodes.iter().map(|node| Item::Of(node.dtype)))
    }

    fn refuse_f64_among(&self, mut items: impl Iterator<Item = Item>) -> Result<()> {
        let wide = items.any(|item| item == Item::Of(DType::F64));
        ensure!(!wide, Unsupported, "{} has no f64; use f32, or the CPU or CUDA", self.driver.api());
        Ok(())
    }

    /// The pieces of `space`, cut along its first `free` axes, that the device can bind.
    pub fn pieces(&self, space: Space, free: usize) -> Result<Vec<Space>> {
        self.pieces_of_at_most(MAX_ELEMENTS, space, free)
    }

    pub fn pieces_of_at_most(&self, elements: usize, space: Space, free: usize) -> Result<Vec<Space>> {
        self.refuse_f64_among(space.starts.iter().filter_map(|start| start.item))?;
        space.pieces(free, self.abilities.binding_bytes, elements)
    }

    /// Memory for `count` states, which lasts as long as the job.
    pub fn scratch(&mut self, count: usize) -> Result<Start> {
        self.scratch_of(Item::State, count)
    }

    pub fn scratch_of(&mut self, item: Item, count: usize) -> Result<Start> {
        let at = self.driver.allocate(count * item.size())?;
        self.scratch.push(at);
        Ok(Start::of(item, at))
    }

    pub fn scratch_holding(&mut self, item: Item, bytes: &[u8]) -> Result<Start> {
        let start = self.scratch_of(item, bytes.len() / item.size())?;
        self.driver.upload(bytes, start.at).map(|()| start)
    }

    /// With room for `count` items in each entry.
    pub fn scratch_with_entries(&mut self, item: Item, count: usize, entries: usize) -> Result<Start> {
        Ok(self.scratch_of(item, count * entries)?.with_entries(entries, count as isize))
    }

    /// Makes `slot` dense scratch, with so many entries for each line along the last axis.
    pub fn add_row_scratch(
        &mut self,
        space: &mut Space,
        slot: usize,
        item: Item,
        entries: usize,
    ) -> Result<()> {
        let mut count = entries;
        for axis in space.axes.iter_mut().rev().skip(1) {
            axis.strides[slot] = count as isize;
            count *= axis.extent;
        }
        space.starts[slot] = self.scratch_of(item, count)?.with_entries(entries, 1);
        Ok(())
    }

    pub fn push(&mut self, mut launch: Launch<'_>, groups: usize) -> Result<()> {
        let (space, rows) = (launch.space, groups.div_ceil(MAX_GRID));
        let grid = [groups.div_ceil(rows), rows].map(|extent| extent as u32);
        let mut params = Vec::with_capacity(USUAL_PARAMS);
        params.extend([0, groups as u32, grid[0], launch.points() as u32]);
        for (axis, &count) in space.axes.iter().zip(&launch.counts) {
            let (multiplier, shift) = reciprocal(count as u64, 32);
            params.extend([axis.extent as u32, count as u32, multiplier as u32, shift]);
        }
        let windows = self.place_operands(&mut launch, &mut params)?;
        let halves = |number: u64| [number as u32, (number >> 32) as u32];
        let pairs = launch.scalars.len().div_ceil(2).max(1);
        params.extend(launch.scalars.iter().copied().chain([0; 2]).take(2 * pairs).flat_map(halves));
        params.extend(launch.settings.iter().copied());

        let (walked, operands, backwards) = (launch.walked, launch.key.operands.len(), launch.backwards);
        launch.constant("THREADS", THREADS).constant("RANK", space.rank()).constant("BACKWARDS", backwards);
        launch.constant("WALKED", walked).constant("OPERANDS", operands).constant("SCALAR_PAIRS", pairs);
        launch.key.shaders.extend([
            if launch.cooperates && self.abilities.subgroups { "entry_subgroups" } else { "entry_plain" },
            if self.abilities.long_integers { "multiply_native" } else { "multiply_halves" },
        ]);
        let traffic = (space.elements() * (space.starts[0].size() + space.starts[1].size())) as u64;
        self.dispatches.push(ShaderDispatch { key: launch.key, params, windows, grid, traffic });
        Ok(())
    }

    /// Settles how each operand is bound, and writes its `Placement`.
    fn place_operands(&self, launch: &mut Launch<'_>, params: &mut Vec<u32>) -> Result<Windows> {
        let (space, key) = (launch.space, &mut launch.key);
        let size_of = |buffer| self.driver.buffer_size(buffer);
        let (bindings, windows) =
            binding::bind(space, &mut key.operands, self.abilities.binding_bytes, size_of)?;
        for (slot, operand) in key.operands.iter().enumerate() {
            let start = space.starts[slot];
            let zero = launch.counted_from.iter().find(|&&(own, _)| own == slot).map_or(0, |&(_, zero)| zero);
            let count = (start.at - zero) as u64;
            let placement = operand.binding.map(usize::from).map_or([count, count >> 32, 0], |own| {
                let (window, unit) = (windows[own], operand.unit_bytes() as u64);
                let origin = (split_address(start.at).1 - window.offset) / start.size() as u64;
                match bindings[own].end {
                    End::Clear => [origin, window.size / unit - 1, 0],
                    _ => [origin, window.size.div_ceil(unit) - 1, window.size.div_ceil(4) - 1],
                }
            });
            params.extend(placement.map(|word| word as u32));
            params.push(start.entry_stride as u32);
            params.extend(space.axes.iter().map(|axis| axis.strides[slot] as u32));
            params.extend((space.rank()..space.rank().next_multiple_of(4)).map(|_| 0));
        }
        key.bindings = bindings;
        Ok(windows)
    }

    pub fn commit(self) -> Result<()> {
        self.driver.run(&self.dispatches)
    }

    /// Waits for the job, and returns `count` of its states.
    pub fn commit_and_read(self, states: Start, count: usize) -> Result<Vec<[u32; 4]>> {
        self.driver.run(&self.dispatches)?;
        let mut cells = vec![[0; 4]; count];
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut cells);
        self.driver.download(states.at, bytes.len(), &mut |at, part| {
            bytes[at..][..part.len()].copy_from_slice(part)
        })?;
        Ok(cells)
    }
}

impl Drop for Job<'_> {
    fn drop(&mut self) {
        self.scratch.iter().for_each(|&address| self.driver.free(address));
    }
}
