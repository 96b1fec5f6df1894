//! The description of one dispatch: its kernel's key, its operands and its settings.

use arrayvec::ArrayVec;
use smallvec::SmallVec;

use super::operand::{Edges, ShaderOperand};
use super::prelude::{Constant, Name};
use super::space::{Access, MAX_AXES, Space};
use super::variant::{Key, MAX_SETTINGS};

/// A number that a shader can be given as a setting.
pub trait SettingValue: bytemuck::Pod {
    /// Its type in WGSL.
    const TYPE: Name;
}

impl SettingValue for u32 {
    const TYPE: Name = Name("u32");
}

impl SettingValue for f32 {
    const TYPE: Name = Name("f32");
}

/// Low word first.
impl SettingValue for u64 {
    const TYPE: Name = Name("vec2u");
}

/// One kernel on one space.
pub struct Launch<'a> {
    pub space: &'a Space,
    pub key: Key,
    /// The steps along each axis.
    pub counts: ArrayVec<usize, MAX_AXES>,
    /// How many of the first axes `locate` goes through.
    pub walked: usize,
    pub settings: ArrayVec<u32, { 2 * MAX_SETTINGS }>,
    pub scalars: SmallVec<[u64; 16]>,
    /// The slots of the counts that the shader takes from another number than 0, with that number.
    pub counted_from: SmallVec<[(usize, usize); 2]>,
    /// Whether its threads exchange anything.
    pub cooperates: bool,
    /// Whether its workgroups start from the last. A second reading then finds the end of the first in the cache.
    pub backwards: bool,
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
            scalars: SmallVec::new(),
            counted_from: SmallVec::new(),
            cooperates: false,
            backwards: false,
        }
    }

    pub fn points(&self) -> usize {
        self.counts[..self.walked].iter().product()
    }

    pub fn constant(&mut self, name: &'static str, value: impl Into<Constant>) -> &mut Self {
        self.key.constants.push((Name(name), value.into()));
        self
    }

    /// Adds a field to the shader's `Settings`. A new value needs no new variant.
    pub fn setting<T: SettingValue>(&mut self, name: &'static str, value: T) -> &mut Self {
        self.key.settings.push((Name(name), T::TYPE));
        let words: &[u32] = bytemuck::cast_slice(std::slice::from_ref(&value));
        self.settings.extend((!self.settings.len().is_multiple_of(words.len())).then_some(0));
        self.settings.extend(words.iter().copied());
        self
    }

    /// Declares the operand in the next slot, with vectors along `vector_axis`.
    pub fn input(&mut self, name: &'static str, vector: usize, vector_axis: usize) -> &mut ShaderOperand {
        let slot = self.key.operands.len();
        let (item, access) =
            (self.space.starts[slot].item, Access::of(self.space, slot, vector, vector_axis));
        let (written, dense_edges, binding) = (false, Edges::None, None);
        self.key.operands.push(ShaderOperand {
            name: Name(name),
            item,
            written,
            access,
            vector,
            vector_axis,
            dense_edges,
            binding,
        });
        &mut self.key.operands[slot]
    }

    /// As [`input`](Self::input), for one that is written.
    pub fn output(&mut self, name: &'static str, vector: usize, vector_axis: usize) -> &mut ShaderOperand {
        let edges = Edges::of(self.space, self.key.operands.len(), vector, vector_axis);
        let operand = self.input(name, vector, vector_axis);
        operand.written = true;
        if operand.item.is_some() {
            operand.dense_edges = edges;
        }
        operand
    }
}
