//! The description of one dispatch: its kernel's key, its operands and its settings.

use arrayvec::ArrayVec;

use super::kernel::{Constant, Key, MAX_SETTINGS};
use super::memory::split_address;
use super::operand::{Access, Operand, Role};
use super::space::{MAX_AXES, SLOTS, Space};
use crate::plan::MAX_WORDS;

/// One kernel on one space.
pub struct Launch<'a> {
    pub space: &'a Space,
    pub key: Key,
    /// The steps along each axis.
    pub counts: ArrayVec<usize, MAX_AXES>,
    /// How many of the first axes `locate` goes through.
    pub walked: usize,
    pub settings: ArrayVec<u32, MAX_SETTINGS>,
    pub scalars: ArrayVec<u64, MAX_WORDS>,
    /// Where each operand that is a count has its 0, since a shader counts in 32 bits.
    pub counted_from: [usize; SLOTS],
    /// Whether its threads exchange anything.
    pub cooperates: bool,
}

impl<'a> Launch<'a> {
    pub fn new(shader: &'static str, space: &'a Space, walked: usize) -> Self {
        let key = Key { shaders: [shader].into_iter().collect(), ..Key::default() };
        let counts = space.axes.iter().map(|axis| axis.extent).collect();
        Self {
            space,
            key,
            counts,
            walked,
            settings: ArrayVec::new(),
            scalars: ArrayVec::new(),
            counted_from: [0; SLOTS],
            cooperates: false,
        }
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

    pub fn settings(&mut self, words: impl IntoIterator<Item = u32>) -> &mut Self {
        self.settings.extend(words);
        self
    }

    /// Declares the operand in the next slot, with vectors along `vector_axis`.
    pub fn input(&mut self, name: &'static str, vector: usize, vector_axis: usize) -> &mut Operand {
        self.operand(Role::Read, name, vector, vector_axis)
    }

    /// As [`input`](Self::input), for one that is written.
    pub fn output(&mut self, name: &'static str, vector: usize, vector_axis: usize) -> &mut Operand {
        self.operand(Role::Written, name, vector, vector_axis)
    }

    fn operand(&mut self, role: Role, name: &'static str, vector: usize, vector_axis: usize) -> &mut Operand {
        let slot = self.key.operands.len();
        let access = Access::of(self.space, slot, vector, vector_axis);
        let ragged = !self.space.axes[vector_axis].extent.is_multiple_of(vector);
        let has_edges = role == Role::Written && (ragged || access == Access::Shifted);
        let element = self.space.starts[slot].element;
        self.key.operands.push(Operand { name, element, role, access, vector, vector_axis, has_edges });
        &mut self.key.operands[slot]
    }

    /// Gives each input that lies in a buffer which is written the role that wgpu and the compilers need.
    pub fn settle_roles(&mut self) {
        let (space, operands) = (self.space, &mut self.key.operands);
        for written in 0..operands.len() {
            let (output, out) = (operands[written], space.starts[written]);
            if output.role != Role::Written || output.access == Access::Absent {
                continue;
            }
            for (slot, (input, start)) in operands.iter_mut().zip(space.starts).enumerate() {
                let shares_buffer =
                    start.element.is_some() && split_address(start.at).0 == split_address(out.at).0;
                if !shares_buffer || !matches!(input.role, Role::Read | Role::ReadBeside) {
                    continue;
                }
                let alike = space
                    .axes
                    .iter()
                    .all(|axis| axis.extent == 1 || axis.strides[slot] == axis.strides[written]);
                if alike && (start.at, start.size(), input.vector) == (out.at, out.size(), output.vector) {
                    (input.role, input.access) = (Role::InPlace(output.name), output.access);
                } else {
                    input.role = Role::ReadBeside;
                }
            }
        }
    }
}

/// As shaders hold a 64-bit number.
pub fn halves(number: u64) -> [u32; 2] {
    [number as u32, (number >> 32) as u32]
}
