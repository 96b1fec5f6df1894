//! The dispatches of one call. None is queued until all are ready, so that an error writes nothing.

use arrayvec::ArrayVec;

use super::Wgpu;
use super::kernel::{Constant, Key, MAX_SETTINGS, Params};
use super::memory::{Window, Windows, split_address};
use super::operand::{Access, Operand, Role};
use super::queue::Dispatch;
use super::space::{BINDING_ALIGNMENT, Element, MAX_AXES, Space, Start};
use super::tuning::{Chip, MAX_GRID, THREADS};
use crate::DType;
use crate::error::{Result, ensure};
use crate::plan::{OUT, reciprocal};

/// One kernel on one space.
pub struct Launch<'a> {
    space: &'a Space,
    key: Key,
    /// The steps along each axis.
    pub counts: ArrayVec<usize, MAX_AXES>,
    /// How many of the first axes `locate` goes through.
    walked: usize,
    settings: ArrayVec<u32, MAX_SETTINGS>,
    /// Whether its threads exchange anything.
    cooperates: bool,
}

impl<'a> Launch<'a> {
    pub fn new(shader: &'static str, space: &'a Space, walked: usize) -> Self {
        let key = Key { shaders: [shader].into_iter().collect(), ..Key::default() };
        let counts = space.axes.iter().map(|axis| axis.extent).collect();
        Self { space, key, counts, walked, settings: ArrayVec::new(), cooperates: false }
    }

    pub fn points(&self) -> usize {
        self.counts[..self.walked].iter().product()
    }

    pub fn constant(&mut self, name: &'static str, value: impl Into<Constant>) -> &mut Self {
        self.key.constants.push((name, value.into()));
        self
    }

    /// Adds the shader that says how a team combines its states.
    pub fn fold(&mut self, shader: &'static str) -> &mut Self {
        self.key.shaders.push(shader);
        self.cooperates = true;
        self
    }

    pub fn expression(&mut self, expression: &super::map::Expression) -> &mut Self {
        self.key.expression = Some(expression.clone());
        self
    }

    pub fn settings(&mut self, words: impl IntoIterator<Item = u32>) -> &mut Self {
        self.settings.extend(words);
        self
    }

    /// Declares the operand in the next slot, with vectors along `vector_axis`. It is read, unless the caller says
    /// otherwise.
    pub fn operand(&mut self, name: &'static str, vector: usize, vector_axis: usize) -> &mut Operand {
        let slot = self.key.operands.len();
        let access = Access::of(self.space, slot, vector, vector_axis);
        let ragged = !self.space.axes[vector_axis].extent.is_multiple_of(vector);
        let role = if slot == OUT { Role::Written } else { Role::Read };
        let has_edges = slot == OUT && (ragged || access == Access::Shifted);
        let element = self.space.starts[slot].element;
        self.key.operands.push(Operand { name, element, role, access, vector, vector_axis, has_edges });
        &mut self.key.operands[slot]
    }
}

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
        let wide = space.starts.iter().any(|start| start.element == Some(Element::Of(DType::F64)));
        ensure!(!wide, Unsupported, "wgpu has no f64; use f32, or the CPU or CUDA");
        space.pieces(free, self.chip.binding_bytes)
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
        params.extend(launch.settings.iter().copied());

        let (walked, operands) = (launch.walked, launch.key.operands.len());
        launch.constant("THREADS", THREADS).constant("RANK", space.rank());
        launch.constant("WALKED", walked).constant("OPERANDS", operands);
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
        let (space, operands) = (launch.space, &mut launch.key.operands);
        let (mut windows, out) = (Windows::new(), space.starts[OUT]);
        for slot in 0..operands.len() {
            let (start, mut operand) = (space.starts[slot], operands[slot]);
            let (mut origin, mut last_unit) = (start.at as u64, 0);
            if operand.access != Access::Absent {
                let window = self.window(space, slot)?;
                let end = split_address(space.reach(slot).end).1;
                // An application's buffer may end within a unit.
                if end.next_multiple_of(operand.unit_bytes() as u64) > window.offset + window.size {
                    operand.access = Access::Strided;
                }
                let alike =
                    space.axes.iter().all(|axis| axis.extent == 1 || axis.strides[slot] == axis.strides[OUT]);
                if slot != OUT
                    && (start.at, start.size(), operand.vector) == (out.at, out.size(), operands[OUT].vector)
                    && alike
                {
                    (operand.role, operand.access) = (Role::InPlace, operands[OUT].access);
                } else if operand.role == Role::Read
                    && out.element.is_some()
                    && window.buffer == split_address(out.at).0
                {
                    operand.role = Role::ReadBeside;
                }
                origin = (split_address(start.at).1 - window.offset) / start.size() as u64;
                last_unit = window.size / operand.unit_bytes() as u64 - 1;
                windows.extend(operand.bindings(slot).map(|_| window));
            }
            operands[slot] = operand;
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
}

impl Drop for Job<'_> {
    fn drop(&mut self) {
        self.scratch.iter().for_each(|&address| self.wgpu.gpu.free(address));
    }
}
