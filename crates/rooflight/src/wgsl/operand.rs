//! A kernel's operands, and the constants that describe each to its shader.

use super::prelude::{Constant, Name, Prelude};
use super::space::{Access, Item, Space};

/// Where the vectors of an output may be cut, so that they are stored in part.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Edges {
    None,
    BetweenWords,
    /// Another thread may store the rest of the word, so it takes atomics.
    InWords,
}

impl Edges {
    /// Of a dense output whose vectors lie along `axis`.
    pub fn of(space: &Space, slot: usize, vector: usize, axis: usize) -> Self {
        let (start, extent) = (space.starts[slot], space.axes[axis].extent);
        if extent.is_multiple_of(vector) && Access::of(space, slot, vector, axis) != Access::Shifted {
            return Self::None;
        }
        let mut ends = [start.at, extent * start.size()].into_iter().chain(space.line_offsets(slot, axis));
        if ends.all(|end| end.is_multiple_of(4)) { Self::BetweenWords } else { Self::InWords }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ShaderOperand {
    pub name: Name,
    pub item: Option<Item>,
    pub written: bool,
    pub access: Access,
    pub vector: usize,
    pub vector_axis: usize,
    /// What they are if it is stored as dense.
    pub dense_edges: Edges,
    /// Which of the dispatch's bindings shows it.
    pub binding: Option<u8>,
}

impl ShaderOperand {
    fn size(&self) -> usize {
        self.item.map_or(4, Item::size)
    }

    /// The bytes that it loads or stores at once.
    pub fn unit_bytes(&self) -> usize {
        match self.access {
            Access::Aligned | Access::Shifted => (self.vector * self.size()).min(16),
            _ => self.size().max(4),
        }
    }

    pub fn edges(&self) -> Edges {
        match self.access {
            Access::Strided if self.written && self.size() < 4 => Edges::InWords,
            Access::Strided | Access::Broadcast => Edges::None,
            _ => self.dense_edges,
        }
    }

    /// What `operand.wgsl` and `store.wgsl` expect of the host, beside the accesses of its binding.
    pub fn declare(&self, slot: usize, cell_words: usize, cut_short: bool, prelude: &mut Prelude) {
        let (words, unit_words) = ((self.vector * self.size()).div_ceil(4), self.unit_bytes() / 4);
        let constants: [(_, Constant); _] = [
            ("TYPE", self.item.unwrap_or(Item::Of(crate::DType::U32)).into()),
            ("ACCESS", self.access.into()),
            ("IS_DENSE", self.access.is_dense().into()),
            ("SLOT", slot.into()),
            ("VECTOR", self.vector.into()),
            ("VECTOR_AXIS", self.vector_axis.into()),
            ("HAS_EDGES", (self.edges() != Edges::None).into()),
            ("SPLITS_WORDS", (self.edges() == Edges::InWords).into()),
            ("WORDS", words.into()),
            ("UNITS", (words / unit_words).into()),
            ("UNIT_WORDS", unit_words.into()),
            ("UNIT_CELLS", (unit_words / cell_words).into()),
            ("CELL_WORDS", cell_words.into()),
            ("CUT_SHORT", cut_short.into()),
            ("ELEMENT_WORDS", self.size().div_ceil(4).into()),
        ];
        prelude.instantiate("operand", self.name.0, &constants);
        if self.written {
            prelude.instantiate("store", self.name.0, &[]);
        }
    }
}
