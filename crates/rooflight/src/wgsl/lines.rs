//! The host's side of `lines.wgsl`, which reductions, scans and row programs share.

use super::job::Job;
use super::launch::Launch;
use super::program::Traversal;
use super::space::{SLOTS, Space, Start};
use super::tuning::{Slicing, Workload, vector_of};
use super::variant::Printout;
use crate::Result;
use crate::plan::{Axis, OUT, Program, Walk, X};

/// Lines that have been cut into slices.
#[derive(Clone)]
pub struct SlicedLines {
    /// Its axes are in the order that `lines.wgsl` states.
    pub space: Space,
    pub cut: Slicing,
    pub walk: Walk,
    /// The axes before the line's own.
    walked: usize,
}

impl SlicedLines {
    /// The axes of `space` from `outer` on are the line's. For columns, the one before them is the one across.
    pub fn new(mut space: Space, outer: usize, walk: Walk, workload: Workload) -> Self {
        let (cut, mut walked) = (Self::cut_of(&space, outer, walk, workload), outer);
        if cut.slices > 1 {
            let place = outer - usize::from(walk == Walk::Columns);
            space.axes.insert(place, Axis { extent: cut.slices, strides: [0; SLOTS] });
            space.uncounted = Some(place);
            walked += 1;
        }
        Self { space, cut, walk, walked }
    }

    pub fn cut_of(space: &Space, outer: usize, walk: Walk, workload: Workload) -> Slicing {
        let sizes = match workload {
            Workload::Fused { widest: size, .. }
            | Workload::Elementwise { widest: size }
            | Workload::Staged { size, .. } => [size, 1],
            Workload::Fold => [space.starts[X].size(), 1],
            Workload::Scan => [space.starts[X].size(), space.starts[OUT].size()],
        };
        let (length, line) = (space.axes[space.rank() - 1].extent, &space.axes[outer..]);
        let elements = line.iter().map(|axis| axis.extent).product::<usize>();
        match walk {
            Walk::Rows => {
                let vector = vector_of(sizes, length).min(workload.widest_vector());
                Slicing::rows(workload, elements / length * length.div_ceil(vector), vector)
            }
            Walk::Columns => {
                // Each column of a vector has a state of its own, and these must fit in registers.
                let width = space.axes[outer - 1].extent;
                Slicing::columns(workload, elements, width, vector_of(sizes, width).min(8))
            }
        }
    }

    /// For a kernel that computes no element.
    pub fn keep_first_slice(&mut self) {
        if let Some(axis) = self.slice_axis() {
            self.space.axes[axis].extent = 1;
        }
    }

    /// The axis that counts the slices, along which only their states move.
    fn slice_axis(&self) -> Option<usize> {
        (self.cut.slices > 1).then(|| self.walked - 1 - usize::from(self.walk == Walk::Columns))
    }

    /// The same lines, with a state for each slice in `slot`.
    pub fn with_states(&self, slot: usize, start: Start) -> Self {
        let mut lines = self.clone();
        lines.set_states(slot, start, true);
        lines
    }

    /// Makes `slot` the states that begin at `start`: one for each slice, or one that a line's slices share.
    pub fn set_states(&mut self, slot: usize, start: Start, per_slice: bool) {
        let shared = self.slice_axis().filter(|_| !per_slice);
        self.space.starts[slot] = start;
        let mut stride = 1;
        for (number, axis) in self.space.axes.iter_mut().enumerate().rev() {
            let moves = number < self.walked && Some(number) != shared;
            axis.strides[slot] = if moves { stride } else { 0 };
            stride *= if moves { axis.extent as isize } else { 1 };
        }
    }

    pub fn count(&self) -> usize {
        let axes = (0..self.walked).filter(|&axis| Some(axis) != self.slice_axis());
        axes.map(|axis| self.space.axes[axis].extent).product()
    }

    /// The lines that run through the slices' states in `from`, with the operand in `to` as their output.
    /// Returns their space and the number of its outer axes.
    pub fn of_states(&self, from: usize, to: (&Self, usize)) -> (Space, usize) {
        let slices = self.slice_axis().expect("only slices have states");
        let (target, slot) = (&to.0.space, to.1);
        let order = (0..self.walked).filter(|&axis| axis != slices).chain([slices]);
        let mut space = Space::new([], []);
        (space.starts[OUT], space.starts[X]) = (target.starts[slot], self.space.starts[from]);
        space.axes.extend(order.map(|axis| {
            let Axis { extent, strides } = self.space.axes[axis];
            super::space::widened(&Axis { extent, strides: [target.axes[axis].strides[slot], strides[from]] })
        }));
        (space, self.walked - 1)
    }

    pub fn vector_axis(&self) -> usize {
        if self.walk == Walk::Columns { self.walked - 1 } else { self.space.rank() - 1 }
    }

    /// The lines that one thread works on.
    pub fn per_thread(&self) -> usize {
        if self.walk == Walk::Columns { self.cut.vector } else { 1 }
    }

    pub fn launch(&self, shader: &'static str) -> Launch<'_> {
        let (cut, columns, rank) = (self.cut, self.walk == Walk::Columns, self.space.rank());
        let mut launch = Launch::new(shader, &self.space, self.walked);
        let across = &mut launch.counts[self.vector_axis()];
        *across = across.div_ceil(cut.across * cut.vector);
        let steps: usize = launch.counts[self.walked..].iter().product();
        let whole_vectors = columns || self.space.axes[rank - 1].extent.is_multiple_of(cut.vector);
        let held = cut.depth * cut.vector / self.per_thread();
        let batch = if columns { cut.depth } else { cut.vector };
        let counts = [
            ("VECTOR", cut.vector),
            ("VECTOR_AXIS", self.vector_axis()),
            ("SLICE_AXIS", self.slice_axis().unwrap_or(0)),
            ("LINE_AXES", rank - self.walked),
            ("ACROSS", cut.across),
            ("TEAM", cut.team),
            ("LANES", cut.lanes()),
            ("LANE_BITS", cut.lanes().ilog2() as usize),
            ("RUNS", cut.team / cut.lanes()),
            ("DEPTH", cut.depth),
            ("LINES", self.per_thread()),
            ("HELD", held),
            ("BATCH", batch),
            ("BATCHES", held / batch),
        ];
        for (name, count) in counts {
            launch.constant(name, count);
        }
        launch.constant("COLUMNS", columns).constant("SLICED", cut.slices > 1);
        launch.constant("RAGGED", steps != cut.capacity() || !whole_vectors);
        launch.cooperates = true;
        launch
    }

    /// Declares the next operand, which has an element for each of the lines'.
    pub fn declare_input(&self, launch: &mut Launch<'_>, name: &'static str) {
        launch.input(name, self.cut.vector, self.vector_axis());
    }

    /// As [`declare_input`](Self::declare_input), for all those of a program.
    pub fn declare_program(&self, launch: &mut Launch<'_>, program: &Program, form: Printout) {
        let traversal = Traversal::along(self.vector_axis(), self.cut.vector);
        launch.program(program, Traversal { crosses_lines: self.walk == Walk::Columns, ..traversal }, form);
    }

    /// As [`declare_input`](Self::declare_input), for one that is written.
    pub fn declare_output(&self, launch: &mut Launch<'_>, name: &'static str) {
        let operand = launch.output(name, self.cut.vector, self.vector_axis());
        if self.walk == Walk::Columns {
            operand.access = operand.access.unshifted();
        }
    }

    /// Declares the next operand, which has an element for each line or each slice.
    pub fn declare_per_line(&self, launch: &mut Launch<'_>, name: &'static str) {
        let operand = launch.output(name, self.per_thread(), self.vector_axis());
        operand.access = operand.access.unshifted();
    }

    pub fn push(&self, job: &mut Job<'_>, launch: Launch<'_>) -> Result<()> {
        let groups = launch.points().div_ceil(self.cut.teams_per_group());
        job.push(launch, groups)
    }
}
