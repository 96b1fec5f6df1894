//! The host's side of `lines.wgsl`, which reductions, scans and row programs share.

use super::job::Job;
use super::launch::Launch;
use super::operand::{Edges, ShaderOperand};
use super::program::Traversal;
use super::space::{Access, SLOTS, Space, Start};
use super::tuning::{Slicing, Workload};
use super::variant::Printout;
use crate::Result;
use crate::plan::{Axis, OUT, Program, Walk, X};

/// The parts of each line that a kernel takes for its lines. Only the device knows how many there are.
#[derive(Clone, Copy)]
pub struct Worklist {
    /// Its entries are the room that it has.
    pub parts: Start,
    pub listed: Start,
    /// Of the parts, after the kernel's other operands. The count has the next.
    pub slot: usize,
}

/// Lines that have been cut into slices.
#[derive(Clone)]
pub struct SlicedLines {
    /// Its axes are in the order that `lines.wgsl` states.
    pub space: Space,
    pub cut: Slicing,
    pub walk: Walk,
    /// The axes before the line's own.
    walked: usize,
    worklist: Option<Worklist>,
}

impl SlicedLines {
    /// The axes of `space` from `outer` on are the line's. For columns, the one before them is the one across.
    pub fn new(space: Space, outer: usize, walk: Walk, workload: Workload) -> Self {
        let cut = Self::cut_of(&space, outer, walk, workload);
        Self::with_cut(space, outer, walk, cut)
    }

    pub fn with_cut(mut space: Space, outer: usize, walk: Walk, cut: Slicing) -> Self {
        let mut walked = outer;
        if cut.slices > 1 {
            let place = outer - usize::from(walk == Walk::Columns);
            space.axes.insert(place, Axis { extent: cut.slices, strides: [0; SLOTS] });
            space.uncounted = Some(place);
            walked += 1;
        }
        Self { space, cut, walk, walked, worklist: None }
    }

    /// Only the parts on a list. If they are slices, the cut counts the places for their states.
    pub fn listed(mut self, worklist: Worklist) -> Self {
        self.space.starts[worklist.slot..][..2].copy_from_slice(&[worklist.parts, worklist.listed]);
        Self { worklist: Some(worklist), ..self }
    }

    /// For the states of long segments, from [`of_states`](Self::of_states). One team takes all those of a segment.
    pub fn of_listed_states(
        space: Space,
        outer: usize,
        walk: Walk,
        workload: Workload,
        worklist: Worklist,
    ) -> Self {
        let width = if walk == Walk::Columns { space.axes[outer - 1].extent } else { 1 };
        Self::with_cut(space, outer, walk, Slicing::marching_states(workload, width)).listed(worklist)
    }

    pub fn is_listed(&self) -> bool {
        self.worklist.is_some()
    }

    pub fn cut_of(space: &Space, outer: usize, walk: Walk, workload: Workload) -> Slicing {
        Self::cut_of_length(space, outer, walk, workload, space.axes[space.rank() - 1].extent)
    }

    /// As if the last axis had this `length`.
    pub fn cut_of_length(
        space: &Space,
        outer: usize,
        walk: Walk,
        workload: Workload,
        length: usize,
    ) -> Slicing {
        let sizes = match workload {
            Workload::Fused { widest: size, .. }
            | Workload::Elementwise { widest: size }
            | Workload::Staged { size, .. } => [size, 1],
            Workload::Fold => [space.starts[X].size(), 1],
            Workload::Scan | Workload::OrderedScan { .. } => {
                [space.starts[X].size(), space.starts[OUT].size()]
            }
        };
        let runs = space.axes[outer..space.rank() - 1].iter().map(|axis| axis.extent).product::<usize>();
        match walk {
            Walk::Rows => {
                let vector = workload.row_vector(sizes, length);
                Slicing::rows(workload, runs * length.div_ceil(vector), vector)
            }
            Walk::Columns => {
                let width = space.axes[outer - 1].extent;
                Slicing::columns(workload, runs * length, width, workload.column_vector(sizes, width))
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
            ("RUN_BITS", (cut.team / cut.lanes()).ilog2() as usize),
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
        launch.constant("RAGGED", steps != cut.capacity() || !whole_vectors || self.is_listed());
        launch.constant("LISTED", self.is_listed());
        if let Some(axis) = self.slice_axis().filter(|_| self.is_listed()) {
            launch.counts[axis] = 1;
        }
        launch.cooperates = true;
        launch
    }

    /// Declares the next operand, which has an element for each of the lines'.
    pub fn declare_input(&self, launch: &mut Launch<'_>, name: &'static str) {
        self.allow_any_start(launch.input(name, self.cut.vector, self.vector_axis()));
    }

    /// A part of a row may start and end anywhere.
    fn allow_any_start(&self, operand: &mut ShaderOperand) {
        if self.is_listed() && self.walk == Walk::Rows && self.cut.vector > 1 && operand.access.is_dense() {
            operand.access = Access::Shifted;
            if operand.written {
                let splits_words = operand.item.is_some_and(|item| item.size() < 4);
                operand.dense_edges = if splits_words { Edges::InWords } else { Edges::BetweenWords };
            }
        }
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
        self.allow_any_start(operand);
    }

    /// Declares the next operand, which has an element for each line or each slice.
    pub fn declare_per_line(&self, launch: &mut Launch<'_>, name: &'static str) {
        let operand = launch.output(name, self.per_thread(), self.vector_axis());
        operand.access = operand.access.unshifted();
    }

    /// Gives the shader `find_seat`, after all its other operands.
    pub fn declare_seats(&self, launch: &mut Launch<'_>) {
        let Some(worklist) = self.worklist else { return launch.key.shaders.push("seat_plain") };
        debug_assert_eq!(launch.key.operands.len(), worklist.slot);
        launch.key.shaders.push("seat_listed");
        launch.input("parts", 1, self.vector_axis());
        launch.input("listed", 1, self.vector_axis());
        launch.setting("capacity", worklist.parts.entries as u32);
    }

    pub fn push(&self, job: &mut Job<'_>, launch: Launch<'_>) -> Result<()> {
        let teams = launch.points() * self.worklist.map_or(1, |worklist| worklist.parts.entries);
        let groups = teams.div_ceil(self.cut.teams_per_group());
        job.push(launch, groups)
    }
}
