//! Runs routines over tiles, on one thread.
//!
//! Operands are used where they lie if their rows are dense, and pass through a buffer if not.

use arrayvec::ArrayVec;
use smallvec::SmallVec;

use super::code::{Port, PortUse};
use super::instruction::Cursor;
use super::machine::Machine;
use super::routine::{LOOKED_UP, Routine};
use super::take;
use crate::DType;
use crate::cpu::room::Room;
use crate::cpu::simd::{Isa, prefetch};
use crate::cpu::tile::Patch;
use crate::cpu::tuning::{BUFFER_GAP, CACHE_LINE, STREAMED_PIECE};
use crate::cpu::{random, streaming};
use crate::plan::{Program, ROW_OPERANDS, Source, X};

/// A job's operands, for one tile.
pub struct TileOperands<'a> {
    pub rows: usize,
    pub columns: usize,
    /// Of an operand, which has this dtype if it is not one of a plan's.
    pub patch: &'a dyn Fn(usize, DType) -> Patch,
    /// What to prefetch meanwhile, each with the operand that it is of.
    pub prefetches: &'a [(usize, Cursor)],
    /// A bit for each output that is better streamed.
    pub streamed: u32,
}

/// A routine, with this thread's registers for it.
#[derive(Clone, Copy)]
struct Running<'a> {
    routine: &'a Routine,
    machine: Machine<'a>,
    /// That of its lookups' indices, and two buffers for each lookup.
    lookups: Option<(Machine<'a>, *mut u8)>,
}

pub struct Evaluator<'a> {
    isa: Isa,
    program: &'a Program,
    routines: SmallVec<[Running<'a>; 1]>,
    /// It starts with a buffer for each operand.
    room: Room,
    buffer_pitch: usize,
    /// What each one holds, so that an operand that does not move is copied once.
    buffered: SmallVec<[Option<Patch>; 4]>,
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
        let room = Room::new(operands * buffer_pitch + routines.iter().flat_map(parts).sum::<usize>());
        let mut next = room.address.add(operands * buffer_pitch);
        let (running, buffered) = (SmallVec::new(), SmallVec::from_elem(None, operands));
        let mut evaluator = Self { isa, program, routines: running, room, buffer_pitch, buffered };
        for routine in routines {
            let [own, indices, buffers] = parts(routine).map(|bytes| {
                next = next.add(bytes);
                next.sub(bytes)
            });
            evaluator.routines.push(Running {
                routine,
                machine: Machine::new(isa, &routine.code, own, elements),
                lookups: routine
                    .lookups
                    .as_ref()
                    .map(|lookups| (Machine::new(isa, &lookups.indices, indices, elements), buffers)),
            });
        }
        evaluator
    }

    /// Gives each operand's. One that is always packed has no other use for it.
    #[inline(always)]
    pub fn buffers(&self) -> impl Fn(usize) -> *mut u8 + use<> {
        let (first, pitch) = (self.room.address, self.buffer_pitch);
        move |operand| first.wrapping_add(operand * pitch)
    }

    #[inline(always)]
    fn buffer(&self, operand: usize) -> *mut u8 {
        self.buffers()(operand)
    }

    /// Says that the operands from this one on have new values in the same places.
    pub fn forget_from(&mut self, operand: usize) {
        self.buffered[operand..].fill(None);
    }

    /// An operand's values as dense rows. If it is stored and `may_lie`, those are its own.
    #[inline]
    pub unsafe fn read(&mut self, operand: usize, patch: Patch, may_lie: bool) -> Patch {
        let source = self.program.source(operand.wrapping_sub(X));
        if may_lie && matches!(source, Source::Stored) { patch } else { self.staged(operand, patch, source) }
    }

    unsafe fn staged(&mut self, operand: usize, patch: Patch, source: Source) -> Patch {
        let (isa, buffer) = (self.isa, self.buffer(operand));
        if self.buffered[operand].replace(patch) != Some(patch) {
            match source {
                Source::Stored => patch.pack(isa, patch.origin.dtype, buffer),
                Source::Drawn(draw) => random::draw_patch(isa, draw, patch, buffer),
                Source::Counted => take::count(isa, patch, buffer),
                Source::Table { .. } => take::addresses(isa, patch, buffer),
            }
        }
        patch.packed_at(
            buffer,
            if let Source::Table { .. } = source { DType::U64 } else { patch.origin.dtype },
        )
    }

    /// Runs the routine of this number.
    pub unsafe fn evaluate(&mut self, routine: usize, tile: &TileOperands) {
        let running @ Running { routine, machine, .. } = self.routines[routine];
        let looked_up = if running.lookups.is_some() { self.look_up(running, tile) } else { SmallVec::new() };
        let (mut packed, mut staged, mut streamed) =
            (true, SmallVec::<[_; 2]>::new(), SmallVec::<[_; 4]>::new());
        for &port in &routine.code.ports {
            let operand = usize::from(port.operand);
            let mut patch = match operand.checked_sub(LOOKED_UP) {
                Some(number) => looked_up[number],
                None => (tile.patch)(operand, port.dtype),
            };
            let lies = routine.takes_as_it_lies(patch);
            match port.usage {
                PortUse::Read => patch = self.read(operand, patch, lies),
                PortUse::ReadPerRow => {
                    let pitch = patch.row_stride * port.dtype.size() as isize;
                    machine.bind(port, Cursor { address: patch.origin.address, pitch, step: 0 });
                    packed = false;
                    continue;
                }
                PortUse::Written if !lies => {
                    staged.push((operand, patch));
                    patch = patch.packed_at(self.buffer(operand), port.dtype);
                }
                PortUse::Written if operand < ROW_OPERANDS && tile.streamed >> operand & 1 == 1 => {
                    streamed.push((port, patch));
                }
                PortUse::Written => {}
            }
            packed &= patch.is_packed();
            machine.bind(port, cursor(patch));
        }
        let (rows, columns) = if packed { (1, tile.rows * tile.columns) } else { (tile.rows, tile.columns) };
        if !streamed.is_empty() {
            streamed.retain(|&mut (port, patch)| {
                columns * port.dtype.size() >= STREAMED_PIECE || Patch { rows, columns, ..patch }.can_stream()
            });
        }
        let mut prefetches = ArrayVec::<_, ROW_OPERANDS>::new();
        for &(operand, wanted) in tile.prefetches {
            if streamed.iter().all(|(port, _)| usize::from(port.operand) != operand) {
                prefetches.push(wanted);
            }
        }
        if streamed.is_empty() {
            machine.evaluate(0..rows, 0..columns, &prefetches);
        } else {
            self.stream(machine, &streamed, [rows, columns], &prefetches);
        }
        for &(operand, patch) in &staged {
            patch.assign(self.isa, patch.packed_at(self.buffer(operand), patch.origin.dtype));
        }
    }

    /// The values of each of a routine's lookups.
    #[inline(never)]
    unsafe fn look_up(&mut self, running: Running, tile: &TileOperands) -> SmallVec<[Patch; 2]> {
        let (Some(lookups), Some((machine, buffers))) = (&running.routine.lookups, running.lookups) else {
            unreachable!("it has lookups")
        };
        let pitch = self.buffer_pitch;
        let [indices, entries] =
            [0, 1].map(|kind| move |number: usize| buffers.add((2 * number + kind) * pitch));
        for &port in &machine.code.ports {
            let operand = usize::from(port.operand);
            let line = match operand.checked_sub(LOOKED_UP) {
                Some(number) => Patch::buffered(indices(number), port.dtype, [1, tile.rows]),
                None => {
                    let patch = (tile.patch)(operand, port.dtype);
                    let line = Patch::line(patch.origin, patch.rows, patch.row_stride);
                    self.read(operand, line, line.is_packed())
                }
            };
            machine.bind(port, cursor(line));
        }
        machine.evaluate(0..1, 0..tile.rows, &[]);
        let rows = lookups.tables.iter().enumerate().map(|(number, &(operand, axis))| {
            let table = (tile.patch)(operand, DType::U64);
            table.packed_at(
                axis.rows(self.isa, table, indices(number).cast(), entries(number)),
                table.origin.dtype,
            )
        });
        rows.collect()
    }

    /// Computes a tile in pieces, each of a few packed rows or of part of one, and streams those to these outputs.
    unsafe fn stream(
        &self,
        machine: Machine,
        outputs: &[(Port, Patch)],
        [rows, columns]: [usize; 2],
        prefetches: &[Cursor],
    ) {
        let (lead, are_packed) = (cursor(outputs[0].1), outputs.iter().all(|(_, patch)| patch.is_packed()));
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
                for &(port, _) in outputs {
                    let step = port.dtype.size();
                    let address =
                        self.buffer(port.operand.into()).wrapping_sub((row * columns + start) * step);
                    machine.bind(port, Cursor { address, pitch: (columns * step) as isize, step });
                }
                machine.evaluate(group.clone(), start..end, prefetches);
                for &(port, patch) in outputs {
                    let bytes = group.len() * (end - start) * port.dtype.size();
                    streaming::copy(
                        self.isa,
                        self.buffer(port.operand.into()),
                        cursor(patch).at(row, start),
                        bytes,
                    );
                }
                start = end;
            }
        }
    }
}

/// Of a patch whose rows are dense.
#[inline(always)]
pub fn cursor(patch: Patch) -> Cursor {
    let step = patch.origin.dtype.size();
    Cursor { address: patch.origin.address, pitch: patch.row_stride * step as isize, step }
}
