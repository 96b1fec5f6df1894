//! The dispatches of one call. None is queued until all are ready, so that an error writes nothing.

use super::Wgpu;
use super::kernel::Params;
use super::launch::{Launch, halves};
use super::memory::{Window, Windows, split_address};
use super::operand::Access;
use super::queue::Dispatch;
use super::space::{BINDING_ALIGNMENT, Element, MAX_ELEMENTS, SLOTS, Space, Start};
use super::tuning::{Chip, MAX_GRID, THREADS};
use crate::DType;
use crate::error::{Result, ensure};
use crate::plan::reciprocal;

pub const NO_F64: &str = "wgpu has no f64; use f32, or the CPU or CUDA";

pub struct Job<'a> {
    wgpu: &'a Wgpu,
    pub chip: Chip,
    dispatches: Vec<Dispatch>,
    scratch: Vec<usize>,
}

impl<'a> Job<'a> {
    pub fn new(wgpu: &'a Wgpu) -> Self {
        Self { wgpu, chip: wgpu.chip, dispatches: Vec::new(), scratch: Vec::new() }
    }

    /// The pieces of `space`, cut along its first `free` axes, that the device can bind.
    pub fn pieces(&self, space: Space, free: usize) -> Result<Vec<Space>> {
        self.pieces_of_at_most(MAX_ELEMENTS, space, free)
    }

    pub fn pieces_of_at_most(&self, elements: usize, space: Space, free: usize) -> Result<Vec<Space>> {
        let wide = space.starts.iter().any(|start| start.element == Some(Element::Of(DType::F64)));
        ensure!(!wide, Unsupported, "{NO_F64}");
        space.pieces(free, self.chip.binding_bytes, elements)
    }

    /// Memory for `count` states, which lasts as long as the job.
    pub fn scratch(&mut self, count: usize) -> Result<Start> {
        let at = self.wgpu.gpu.allocate(count * Element::State.size())?;
        self.scratch.push(at);
        Ok(Start { element: Some(Element::State), at })
    }

    pub fn push(&mut self, mut launch: Launch<'_>, groups: usize) -> Result<()> {
        let (space, rows) = (launch.space, groups.div_ceil(MAX_GRID));
        let grid = [groups.div_ceil(rows), rows].map(|extent| extent as u32);
        let mut params = Params::from_iter([0, groups as u32, grid[0], launch.points() as u32]);
        for (axis, &count) in space.axes.iter().zip(&launch.counts) {
            let (multiplier, shift) = reciprocal(count as u64, 32);
            params.extend([axis.extent as u32, count as u32, multiplier as u32, shift]);
        }
        let windows = self.place_operands(&mut launch, &mut params)?;
        let pairs = launch.scalars.len().div_ceil(2).max(1);
        params.extend(launch.scalars.iter().copied().chain([0; 2]).take(2 * pairs).flat_map(halves));
        params.extend(launch.settings.iter().copied());

        let (walked, operands) = (launch.walked, launch.key.operands.len());
        launch.constant("THREADS", THREADS).constant("RANK", space.rank());
        launch.constant("WALKED", walked).constant("OPERANDS", operands).constant("SCALAR_PAIRS", pairs);
        launch.key.shaders.extend([
            if launch.cooperates && self.chip.subgroups { "entry_subgroups" } else { "entry_plain" },
            if self.chip.long_integers { "multiply_native" } else { "multiply_halves" },
        ]);
        let pipeline = self.wgpu.gpu.pipeline(&launch.key)?;
        let bind_group = self.wgpu.gpu.bind_group(&pipeline, windows)?;
        let traffic = (space.elements() * (space.starts[0].size() + space.starts[1].size())) as u64;
        self.dispatches.push(Dispatch { pipeline, bind_group, params, grid, traffic });
        Ok(())
    }

    /// Settles how each operand is bound, and writes its `Placement`.
    fn place_operands(&self, launch: &mut Launch<'_>, params: &mut Params) -> Result<Windows> {
        let (space, mut own_windows) = (launch.space, [None; SLOTS]);
        for (slot, operand) in
            launch.key.operands.iter_mut().enumerate().filter(|(_, own)| own.element.is_some())
        {
            let window = own_windows[slot].insert(self.window(space, slot)?);
            let end = split_address(space.reach(slot).end).1;
            // An application's buffer may end within a unit.
            if end.next_multiple_of(operand.unit_bytes() as u64) > window.offset + window.size {
                operand.access = Access::Strided;
            }
        }
        launch.settle_roles();

        let mut windows = Windows::new();
        for (slot, operand) in launch.key.operands.iter().enumerate() {
            let start = space.starts[slot];
            let count = (start.at - launch.counted_from[slot]) as u64;
            let (origin, last_unit) = own_windows[slot].map_or((count, 0), |window: Window| {
                windows.extend(operand.bindings(slot).map(|_| window));
                let origin = (split_address(start.at).1 - window.offset) / start.size() as u64;
                (origin, window.size / operand.unit_bytes() as u64 - 1)
            });
            params.extend([origin as u32, last_unit as u32, 0, 0]);
            params.extend(space.axes.iter().map(|axis| axis.strides[slot] as u32));
            params.extend((space.rank()..space.rank().next_multiple_of(4)).map(|_| 0));
        }
        Ok(windows)
    }

    /// All of the operand's buffer where that can be bound, so that other views of it share the bind group.
    fn window(&self, space: &Space, slot: usize) -> Result<Window> {
        let ((buffer, lowest), limit) = (split_address(space.reach(slot).start), self.chip.binding_bytes);
        let (size, bytes) = (self.wgpu.gpu.buffer_size(buffer)?, space.bound_bytes(slot));
        ensure!(
            bytes <= limit,
            Unsupported,
            "it needs {bytes} bytes of scratch, past this adapter's limit of {limit} for one binding; split it"
        );
        let offset = if size <= limit as u64 { 0 } else { lowest - lowest % BINDING_ALIGNMENT as u64 };
        Ok(Window { buffer, offset, size: (size - offset).min(limit as u64) / 4 * 4 })
    }

    pub fn commit(mut self) -> Result<()> {
        self.wgpu.gpu.enqueue(self.dispatches.drain(..))
    }

    /// Waits for the job, and returns `count` of its states.
    pub fn commit_and_read(mut self, states: Start, count: usize) -> Result<Vec<[u32; 4]>> {
        let (gpu, mut cells) = (&self.wgpu.gpu, vec![[0; 4]; count]);
        gpu.enqueue(self.dispatches.drain(..))?;
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut cells);
        gpu.download(states.at, bytes.len(), |at, part| bytes[at..][..part.len()].copy_from_slice(part))?;
        Ok(cells)
    }
}

impl Drop for Job<'_> {
    fn drop(&mut self) {
        self.scratch.iter().for_each(|&address| self.wgpu.gpu.free(address));
    }
}
