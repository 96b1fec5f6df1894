//! Runs routines over tiles, on one thread.
//!
//! Operands are used where they lie if their rows are dense, and pass through a buffer if not.

use std::ptr::{slice_from_raw_parts, slice_from_raw_parts_mut};

use arrayvec::ArrayVec;

use super::code::{Port, PortUse};
use super::instruction::{Cursor, Prefetch};
use super::machine::Machine;
use super::routine::{LOOKED_UP, Routine};
use super::take;
use crate::cpu::room::Room;
use crate::cpu::simd::{Isa, prefetch};
use crate::cpu::tile::Patch;
use crate::cpu::tuning::{BUFFER_GAP, CACHE_LINE, STREAMED_PIECE};
use crate::cpu::{random, streaming};
use crate::plan::{MAX_OUTPUTS, Program, ROW_OPERANDS, Source, X};

/// A job's operands, for one tile.
pub struct TileOperands<'a> {
    pub rows: usize,
    pub columns: usize,
    /// One for each operand. The dtype of one that is always packed does not count.
    pub patches: &'a [Patch],
    pub prefetches: &'a [Prefetch],
    /// A bit for each output that is better streamed.
    pub streamed: u32,
}

/// A routine, with this thread's registers for it.
#[derive(Clone, Copy)]
struct LoadedRoutine<'a> {
    routine: &'a Routine,
    machine: Machine<'a>,
    /// That of its lookups' indices, and two buffers for each lookup.
    lookups: Option<(Machine<'a>, *mut u8)>,
}

pub struct Evaluator<'a> {
    isa: Isa,
    program: &'a Program,
    /// It starts with a buffer for each operand, and ends with the two lists that follow.
    room: Room,
    buffer_pitch: usize,
    routines: *const [LoadedRoutine<'a>],
    /// What each operand's buffer holds, so that one that does not move is copied once.
    buffered: *mut [Option<Patch>],
}

impl<'a> Evaluator<'a> {
    /// For tiles of up to `elements`, which take no more than `bytes` in any of so many `operands`.
    #[inline(always)]
    pub unsafe fn new(
        isa: Isa,
        program: &'a Program,
        routines: &'a [Routine],
        operands: usize,
        elements: usize,
        bytes: usize,
    ) -> Self {
        let buffer_pitch = bytes.next_multiple_of(CACHE_LINE) + BUFFER_GAP;
        let parts = |Routine { code, lookups, .. }: &Routine| match lookups {
            Some(lookups) => [code.room(), lookups.indices.room(), 2 * lookups.tables.len() * buffer_pitch],
            None => [code.room(), 0, 0],
        };
        let machines: usize = routines.iter().map(|routine| parts(routine).iter().sum::<usize>()).sum();
        let lists = routines.len() * size_of::<LoadedRoutine>() + operands * size_of::<Option<Patch>>();
        let room = Room::new(operands * buffer_pitch + machines + lists);
        let mut next = room.address.add(operands * buffer_pitch);
        let running = next.add(machines).cast::<LoadedRoutine>();
        for (number, routine) in routines.iter().enumerate() {
            let [own, indices, buffers] = parts(routine);
            let machine = Machine::new(isa, &routine.code, next, elements);
            let lookups = routine.lookups.as_ref().map(|lookups| {
                (Machine::new(isa, &lookups.indices, next.add(own), elements), next.add(own + indices))
            });
            running.add(number).write(LoadedRoutine { routine, machine, lookups });
            next = next.add(own + indices + buffers);
        }
        let buffered = running.add(routines.len()).cast::<Option<Patch>>();
        (0..operands).for_each(|operand| buffered.add(operand).write(None));
        let (routines, buffered) =
            (slice_from_raw_parts(running, routines.len()), slice_from_raw_parts_mut(buffered, operands));
        Self { isa, program, room, buffer_pitch, routines, buffered }
    }

    /// An operand that is always packed has no other use for it.
    #[inline(always)]
    pub fn buffer(&self, operand: usize) -> *mut u8 {
        self.room.address.wrapping_add(operand * self.buffer_pitch)
    }

    /// Says that the operands from this one on have new values in the same places.
    pub unsafe fn forget_from(&mut self, operand: usize) {
        (&mut *self.buffered)[operand..].fill(None);
    }

    /// Packs an operand's values in its buffer, unless it is stored and `may_lie`, and says whether it did.
    #[inline(always)]
    pub unsafe fn stages(&mut self, operand: usize, patch: &Patch, may_lie: bool) -> bool {
        let stages = !may_lie || !is_stored(self.program, operand);
        if stages {
            self.stage(operand, patch);
        }
        stages
    }

    unsafe fn stage(&mut self, operand: usize, &patch: &Patch) {
        let (isa, buffer) = (self.isa, self.buffer(operand));
        if (*self.buffered)[operand] != Some(patch) {
            (*self.buffered)[operand] = Some(patch);
            match self.program.source(operand.wrapping_sub(X)) {
                Source::Stored => patch.pack(isa, patch.origin.dtype, buffer),
                Source::Drawn(draw) => random::draw_patch(isa, draw, patch, buffer),
                Source::Counted => take::count(isa, patch, buffer),
                Source::Table { .. } => take::addresses(isa, patch, buffer),
            }
        }
    }

    /// Runs the routine of this number.
    pub unsafe fn evaluate(&mut self, routine: usize, tile: &TileOperands) {
        let LoadedRoutine { routine, machine, lookups } = (*self.routines)[routine];
        if let Some((machine, buffers)) = lookups
            && self.look_up(routine, machine, buffers, tile)
        {
            return;
        }
        let (mut packed, mut staged, mut streamed) = (true, false, ArrayVec::<Port, MAX_OUTPUTS>::new());
        for &port in &routine.code.ports {
            let (operand, step) = (usize::from(port.operand), port.dtype.size());
            let in_buffer = |address| Cursor { address, pitch: (tile.columns * step) as isize, step };
            let Some(patch) = tile.patches.get(operand) else {
                let (_, buffers) = lookups.expect("the other operands are those of lookups");
                machine.bind(port, in_buffer(self.lookup_buffers(buffers, operand - LOOKED_UP)[1]));
                continue;
            };
            let lies = routine.takes_as_it_lies(patch);
            let own = Cursor { address: patch.origin.address, pitch: patch.row_stride * step as isize, step };
            let is_buffered = match port.usage {
                PortUse::Read => self.stages(operand, patch, lies),
                PortUse::ReadPerRow => {
                    machine.bind(port, Cursor { step: 0, ..own });
                    packed = false;
                    continue;
                }
                PortUse::Written => {
                    if lies && operand < ROW_OPERANDS && tile.streamed >> operand & 1 == 1 {
                        streamed.push(port);
                    }
                    staged |= !lies;
                    !lies
                }
            };
            packed &= is_buffered || patch.is_packed();
            machine.bind(port, if is_buffered { in_buffer(self.buffer(operand)) } else { own });
        }
        let (rows, columns) = if packed { (1, tile.rows * tile.columns) } else { (tile.rows, tile.columns) };
        if streamed.is_empty() {
            machine.evaluate(0..rows, 0..columns, tile.prefetches);
        } else {
            self.stream(machine, &streamed, [rows, columns], tile);
        }
        if staged {
            for port in routine.code.ports.iter().filter(|port| port.usage == PortUse::Written) {
                let (patch, buffer) =
                    (&tile.patches[usize::from(port.operand)], self.buffer(port.operand.into()));
                if !routine.takes_as_it_lies(patch) {
                    patch.assign(self.isa, patch.packed_at(buffer, port.dtype));
                }
            }
        }
    }

    /// For a lookup's indices, and for its entries.
    fn lookup_buffers(&self, first: *mut u8, number: usize) -> [*mut u8; 2] {
        [0, 1].map(|kind| first.wrapping_add((2 * number + kind) * self.buffer_pitch))
    }

    /// Copies the rows of a routine's lookups. Returns true if that was straight to its only output.
    #[inline(never)]
    unsafe fn look_up(
        &mut self,
        routine: &Routine,
        machine: Machine,
        buffers: *mut u8,
        tile: &TileOperands,
    ) -> bool {
        let lookups = routine.lookups.as_ref().expect("it has their machine");
        for &port in &machine.code.ports {
            let operand = usize::from(port.operand);
            let address = match tile.patches.get(operand) {
                Some(patch) => {
                    let line = Patch::line(patch.origin, patch.rows, patch.row_stride);
                    if self.stages(operand, &line, line.is_packed()) {
                        self.buffer(operand)
                    } else {
                        line.origin.address
                    }
                }
                None => self.lookup_buffers(buffers, operand - LOOKED_UP)[0],
            };
            machine.bind(port, Cursor { address, pitch: 0, step: port.dtype.size() });
        }
        machine.evaluate(0..1, 0..tile.rows, &[]);
        let output = lookups.copied_to.filter(|&output| tile.patches[output].column_stride == 1);
        for (number, &(operand, axis)) in lookups.tables.iter().enumerate() {
            let ([indices, entries], table) = (self.lookup_buffers(buffers, number), tile.patches[operand]);
            let mut to =
                output.map_or(table.packed_at(entries, table.origin.dtype), |output| tile.patches[output]);
            to.origin.dtype = table.origin.dtype;
            let streams =
                output.is_some_and(|output| output < ROW_OPERANDS && tile.streamed >> output & 1 == 1);
            axis.copy_rows(self.isa, table, indices.cast(), to, streams && to.can_stream());
        }
        output.is_some()
    }

    /// Computes a tile in pieces, each of a few packed rows or of part of one, and streams those to such of these
    /// outputs as gain by it.
    #[inline(never)]
    unsafe fn stream(
        &self,
        machine: Machine,
        ports: &[Port],
        [rows, columns]: [usize; 2],
        tile: &TileOperands,
    ) {
        let (mut outputs, mut are_packed, mut streamed) = (ArrayVec::<_, MAX_OUTPUTS>::new(), true, 0);
        for &port in ports {
            let patch = &tile.patches[usize::from(port.operand)];
            if columns * port.dtype.size() >= STREAMED_PIECE
                || (Patch { rows, columns, ..*patch }).can_stream()
            {
                outputs.push((port, cursor(patch)));
                (are_packed, streamed) = (are_packed && patch.is_packed(), streamed | 1u32 << port.operand);
            }
        }
        let Some(&(_, lead)) = outputs.first() else {
            return machine.evaluate(0..rows, 0..columns, tile.prefetches);
        };
        let mut prefetches = ArrayVec::<_, ROW_OPERANDS>::new();
        prefetches.extend(tile.prefetches.iter().copied().filter(|own| streamed >> own.operand & 1 == 0));
        let height = if are_packed && rows > 1 { (STREAMED_PIECE / (columns * lead.step)).max(1) } else { 1 };
        for row in (0..rows).step_by(height) {
            let (group, mut start) = (row..rows.min(row + height), 0);
            if !lead.at(row, columns).addr().is_multiple_of(CACHE_LINE) {
                prefetch(lead.at(row, columns - 1));
            }
            while start < columns {
                // It ends where a cache line does.
                let piece = (STREAMED_PIECE - lead.at(row, start).addr() % CACHE_LINE) >> lead.step.ilog2();
                let end = if height > 1 { columns } else { columns.min(start + piece) };
                for &(port, _) in &outputs {
                    let step = port.dtype.size();
                    let address =
                        self.buffer(port.operand.into()).wrapping_sub((row * columns + start) * step);
                    machine.bind(port, Cursor { address, pitch: (columns * step) as isize, step });
                }
                machine.evaluate(group.clone(), start..end, &prefetches);
                for &(port, to) in &outputs {
                    let bytes = group.len() * (end - start) * port.dtype.size();
                    streaming::copy(self.isa, self.buffer(port.operand.into()), to.at(row, start), bytes);
                }
                start = end;
            }
        }
    }
}

/// Of a patch whose rows are dense.
#[inline(always)]
pub fn cursor(patch: &Patch) -> Cursor {
    let step = patch.origin.dtype.size();
    Cursor { address: patch.origin.address, pitch: patch.row_stride * step as isize, step }
}

/// Whether an operand's values are in memory as they are.
#[inline(always)]
pub fn is_stored(program: &Program, operand: usize) -> bool {
    program.sources.iter().all(|&(input, _)| X + input != operand)
}
