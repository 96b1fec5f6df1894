//! A kernel's operands: how each lies along its vectors, and the WGSL that binds it.

use std::fmt::Write;

use super::kernel::{Constant, Prelude};
use super::space::{Element, Space};

/// As in `types.wgsl`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    Aligned,
    Shifted,
    Strided,
    Broadcast,
    Absent,
}

impl Access {
    /// For vectors of `vector` elements along `axis`, which start at the multiples of `vector`.
    pub fn of(space: &Space, slot: usize, vector: usize, axis: usize) -> Self {
        let start = space.starts[slot];
        let (step, bytes) = (space.axes[axis].strides[slot], vector * start.size());
        let unit = bytes.min(16);
        let others = space.axes.iter().enumerate().filter(|&(other, own)| other != axis && own.extent > 1);
        let mut offsets = others.map(|(_, other)| other.strides[slot].unsigned_abs() * start.size());
        match step {
            _ if start.element.is_none() => Self::Absent,
            0 if vector > 1 => Self::Broadcast,
            _ if bytes < 4 || (vector > 1 && step != 1) => Self::Strided,
            _ if start.at.is_multiple_of(unit) && offsets.all(|offset| offset.is_multiple_of(unit)) => {
                Self::Aligned
            }
            _ => Self::Shifted,
        }
    }

    /// For a kernel that does not cut its vectors where this operand is aligned, and so cannot store them whole.
    pub fn unshifted(self) -> Self {
        if self == Self::Shifted { Self::Strided } else { self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    Read,
    /// Read from a buffer that the dispatch also writes, which wgpu will not bind read-only.
    ReadBeside,
    /// The very elements of the output of this name. They are read through its binding, so that no compiler
    /// reorders the two.
    InPlace(&'static str),
    Written,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Operand {
    pub name: &'static str,
    pub element: Option<Element>,
    pub role: Role,
    pub access: Access,
    pub vector: usize,
    pub vector_axis: usize,
    /// Whether some of its vectors may be stored in part.
    pub has_edges: bool,
}

impl Operand {
    fn size(&self) -> usize {
        self.element.map_or(4, Element::size)
    }

    /// The size of one item of its binding.
    pub fn unit_bytes(&self) -> usize {
        match self.access {
            Access::Aligned | Access::Shifted => (self.vector * self.size()).min(16),
            _ => self.size().max(4),
        }
    }

    /// The numbers of its bindings: of its units, and then of its words.
    pub fn bindings(&self, slot: usize) -> impl Iterator<Item = u32> + use<> {
        let count = match self.role {
            _ if self.access == Access::Absent => 0,
            Role::InPlace(_) => 0,
            Role::Read | Role::ReadBeside => 1,
            Role::Written => 2,
        };
        (2 * slot as u32 + 1..).take(count)
    }

    /// What `operand.wgsl` and `store.wgsl` expect of the host.
    pub fn declare(&self, slot: usize, prelude: &mut Prelude) {
        let (words, unit_words) = ((self.vector * self.size()).div_ceil(4), self.unit_bytes() / 4);
        let constants: [(_, Constant); _] = [
            ("TYPE", self.element.unwrap_or(Element::Of(crate::DType::U32)).into()),
            ("ACCESS", Constant::Access(self.access)),
            ("SLOT", slot.into()),
            ("VECTOR", self.vector.into()),
            ("VECTOR_AXIS", self.vector_axis.into()),
            ("HAS_EDGES", self.has_edges.into()),
            ("WORDS", words.into()),
            ("UNITS", (words / unit_words).into()),
            ("UNIT_WORDS", unit_words.into()),
            ("ELEMENT_WORDS", self.size().div_ceil(4).into()),
        ];
        let (name, capitals) = (self.name, self.name.to_uppercase());
        for (suffix, value) in constants {
            prelude.declare(&format!("{capitals}_{suffix}"), value);
        }

        let (unit, spread, gathered) = match unit_words {
            1 => ("u32", "", ".x"),
            2 => ("vec2u", ".xyxy", ".xy"),
            _ => ("vec4u", "", ""),
        };
        let (binding, text) = (2 * slot + 1, &mut prelude.text);
        let mode = if self.role == Role::Read { "read" } else { "read_write" };
        let source = if let Role::InPlace(output) = self.role { output } else { name };
        let _ = writeln!(
            text,
            "@group(0) @binding({binding}) var<storage, {mode}> {name}_units: array<{unit}>;\n\
             fn {name}_fetch(at: u32) -> vec4u {{ return vec4u({source}_units[at]{spread}); }}\n\
             #include \"operand.wgsl\" as {name}"
        );
        if self.role == Role::Written {
            let _ = writeln!(
                text,
                "@group(0) @binding({}) var<storage, read_write> {name}_words: array<atomic<u32>>;\n\
                 fn {name}_put(at: u32, unit: vec4u) {{ {name}_units[at] = unit{gathered}; }}\n\
                 #include \"store.wgsl\" as {name}",
                binding + 1
            );
        }
    }
}
