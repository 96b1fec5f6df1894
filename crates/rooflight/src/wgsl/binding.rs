//! How a dispatch's operands reach their memory.
//!
//! Compilers take two bindings for different memory, and MSL forbids them to overlap if either is written. So
//! operands that overlap in a buffer which is written share one binding. It is an array of *cells*, which are as
//! wide as all its operands allow. On an H200, narrow ones cost ragged rows up to a tenth of their speed, and a
//! plain map a fifth.

use std::fmt::Write;

use arrayvec::ArrayVec;

use super::buffers::split_address;
use super::operand::{Edges, ShaderOperand};
use super::space::{SLOTS, Space};
use crate::error::{Result, ensure};

/// The part of a buffer that one binding shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BufferWindow {
    pub buffer: usize,
    pub offset: u64,
    pub size: u64,
}

pub type Windows = ArrayVec<BufferWindow, SLOTS>;

/// Where a window ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum End {
    /// After every unit that holds an element.
    Clear,
    /// Within such a unit, as an application's buffer may.
    InUnit,
    /// Within a word that holds an element, as a Metal buffer may. No shader can touch that word, so the driver
    /// stands a copy in for it, in a binding of its own after all the others: its *tail*.
    InWord,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StorageBinding {
    /// Whether the dispatch writes to its buffer. wgpu will then not bind any part of that as read-only.
    pub writable: bool,
    pub cell_words: usize,
    pub atomic: bool,
    pub end: End,
}

impl StorageBinding {
    /// For one operand alone.
    pub fn of(operand: &ShaderOperand) -> Self {
        let edges = operand.edges();
        Self {
            writable: operand.written,
            // A store to one word of a wider cell may rewrite the others.
            cell_words: if edges == Edges::None { operand.unit_bytes() / 4 } else { 1 },
            atomic: edges == Edges::InWords,
            end: End::Clear,
        }
    }

    /// Declares it as `name` at this number, and its tail at the other.
    pub fn declare(&self, name: &str, [number, tail]: [usize; 2], text: &mut String) {
        let mode = if self.writable { "read_write" } else { "read" };
        let cell = match self.cell_words {
            _ if self.atomic => "atomic<u32>",
            1 => "u32",
            2 => "vec2u",
            _ => "vec4u",
        };
        let tail = (self.end == End::InWord).then_some(("tail", tail));
        for (part, number) in [("cells", number)].into_iter().chain(tail) {
            let _ = writeln!(
                text,
                "@group(0) @binding({number}) var<storage, {mode}> {name}_{part}: array<{cell}>;"
            );
        }
    }

    /// Gives `operand` its ways to get, put and merge the cells of the binding `name`.
    pub fn declare_accesses(&self, name: &str, operand: &ShaderOperand, text: &mut String) {
        let own = operand.name.0;
        let cell = format!("{name}_cells[at]");
        let or_tail = |access: &dyn Fn(&str) -> String| match self.end {
            End::InWord => {
                let [tail, cell] = [&format!("{name}_tail[0]"), &cell].map(|place| access(place));
                format!("if at == {own}_last_cell() {{ {tail} }} else {{ {cell} }}")
            }
            _ => access(&cell),
        };
        let (spread, gathered) = match self.cell_words {
            1 => ("", ".x"),
            2 => (".xyxy", ".xy"),
            _ => ("", ""),
        };
        let get = or_tail(&|place| match self.atomic {
            true => format!("return vec4u(atomicLoad(&{place}));"),
            false => format!("return vec4u({place}{spread});"),
        });
        let _ = writeln!(text, "fn {own}_get(at: u32) -> vec4u {{ {get} }}");
        if !operand.written {
            return;
        }
        let (put, merge) = match self.atomic {
            true => (
                format!("atomicStore(&{cell}, cell.x);"),
                or_tail(&|place| {
                    format!("atomicAnd(&{place}, bits | ~mask); atomicOr(&{place}, bits & mask);")
                }),
            ),
            false => (format!("{cell} = cell{gathered};"), String::new()),
        };
        let _ = writeln!(text, "fn {own}_put(at: u32, cell: vec4u) {{ {put} }}");
        let _ = writeln!(text, "fn {own}_merge(at: u32, bits: u32, mask: u32) {{ {merge} }}");
    }
}

/// Gives each operand that has memory a binding of at most `limit` bytes, and returns those with their windows.
pub fn bind(
    space: &Space,
    operands: &mut [ShaderOperand],
    limit: usize,
    size_of: impl Fn(usize) -> Result<u64>,
) -> Result<(ArrayVec<StorageBinding, SLOTS>, Windows)> {
    let (mut bindings, mut windows) = (ArrayVec::new(), Windows::new());
    let written = (0..operands.len()).filter(|&slot| operands[slot].written).collect();
    for first in 0..operands.len() {
        if operands[first].item.is_none() || operands[first].binding.is_some() {
            continue;
        }
        let group = space.bound_with(first, written);
        let ((buffer, lowest), bytes) = (split_address(group.reach.start), group.reach.len());
        ensure!(
            bytes <= limit,
            Unsupported,
            "it needs {bytes} bytes of scratch, past this adapter's limit of {limit} for one binding; split it"
        );
        // All of the buffer where that can be bound, so that other views of it share the bind group.
        let whole = size_of(buffer)?;
        let (offset, most) = match group.has_neighbours {
            true => (lowest, bytes),
            false => (if whole <= limit as u64 { 0 } else { lowest }, limit),
        };
        let size = (whole - offset).min(most as u64);
        let mut window = BufferWindow { buffer, offset, size: size / 4 * 4 };

        let mut binding =
            StorageBinding { writable: group.is_written, ..StorageBinding::of(&operands[first]) };
        for (slot, operand) in operands.iter_mut().enumerate().filter(|&(slot, _)| group.slots.contains(slot))
        {
            let (own, end) = (StorageBinding::of(operand), split_address(space.reach(slot).end).1 - offset);
            binding.cell_words = binding.cell_words.min(own.cell_words);
            binding.atomic |= own.atomic;
            if end > size / 4 * 4 {
                (binding.end, binding.cell_words, window.size) = (End::InWord, 1, size);
            } else if end.next_multiple_of(operand.unit_bytes() as u64) > size && binding.end == End::Clear {
                (binding.end, binding.cell_words) = (End::InUnit, 1);
            }
            operand.binding = Some(bindings.len() as u8);
        }
        bindings.push(binding);
        windows.push(window);
    }
    Ok((bindings, windows))
}
