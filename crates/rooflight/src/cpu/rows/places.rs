//! Where a row program's operands are for the tile at hand, and what to prefetch meanwhile.

use arrayvec::ArrayVec;

use super::columns::Adder;
use super::job::{RowBundle, RowsJob};
use super::script::{Script, Storage};
use crate::DType;
use crate::cpu::map::{Cursor, Evaluator, Prefetch, cursor, is_stored};
use crate::cpu::simd::TileShape;
use crate::cpu::tile::Patch;
use crate::cpu::tuning::{PREFETCH_BYTES, STRETCH};
use crate::plan::{ROW_OPERANDS, Walk};

/// A patch for each operand. From one tile to the next, as a rule only their addresses change.
pub struct Places {
    pub shape: TileShape,
    pub elements: Vec<Patch>,
    /// Each as one line, with an element for each row.
    pub per_row: Vec<Patch>,
    /// The tile that `elements` are of, unless they are of another bundle.
    run: Option<usize>,
}

impl Places {
    pub fn new() -> Self {
        Self { shape: TileShape::new(Walk::Rows, 0, 0), elements: Vec::new(), per_row: Vec::new(), run: None }
    }

    pub fn move_to_bundle(&mut self, RowsJob { tiling, script, .. }: &RowsJob, rows: &RowBundle) {
        let lines = rows.bundle.lines;
        if self.per_row.first().is_none_or(|patch| patch.columns != lines) {
            self.per_row.clear();
            self.per_row.extend(script.operands.iter().enumerate().map(
                |(operand, &storage)| match storage {
                    Storage::Plan(origin) => Patch::line(origin, lines, tiling.across.strides[operand]),
                    Storage::Kept(_, dtype) => Patch::buffered(std::ptr::null_mut(), dtype, [1, lines]),
                    _ => Patch::buffered(std::ptr::null_mut(), DType::U8, [1, lines]),
                },
            ));
        }
        for (operand, (patch, &storage)) in self.per_row.iter_mut().zip(&script.operands).enumerate() {
            patch.origin.address = match storage {
                Storage::Plan(origin) => origin.offset(rows.bundle.offsets[operand]).address,
                Storage::Kept(number, _) => rows.kept(number).field(0),
                _ => continue,
            };
        }
        self.run = None;
    }

    /// Within the latest bundle. Only with an `adder` are the sums placed.
    #[inline(always)]
    pub fn move_to_tile(
        &mut self,
        job: &RowsJob,
        rows: &RowBundle,
        run: usize,
        evaluator: &Evaluator,
        adder: Option<&Adder>,
    ) {
        if self.run.replace(run) != Some(run) {
            self.place_elements(job, rows, run, evaluator);
        }
        if let Some(adder) = adder {
            for (patch, &storage) in self.elements.iter_mut().zip(&job.script.operands[..job.plan.operands()])
            {
                if let Storage::Sums(number) = storage {
                    patch.origin.address = adder.tile(number, run);
                }
            }
        }
    }

    fn place_elements(&mut self, job: &RowsJob, rows: &RowBundle, run: usize, evaluator: &Evaluator) {
        let (RowsJob { tiling, script, .. }, span) = (job, job.tiling.span(run));
        let shape = TileShape::new(tiling.walk, rows.bundle.lines, span.len());
        if (shape.rows, shape.columns) != (self.shape.rows, self.shape.columns) {
            let (block, size) = (tiling.block(rows.bundle, span.clone()), [shape.rows, shape.columns]);
            let spread = if tiling.walk == Walk::Rows { [1, 0] } else { [0, 1] };
            self.shape = shape;
            self.elements.clear();
            self.elements.extend(script.operands.iter().enumerate().map(
                |(operand, &storage)| match storage {
                    Storage::Plan(origin) => block.patch(origin, operand),
                    Storage::Kept(..) => Patch::new(self.per_row[operand].origin, size, spread),
                    _ => Patch::buffered(evaluator.buffer(operand), DType::U8, size),
                },
            ));
        }
        for (operand, (patch, &storage)) in self.elements.iter_mut().zip(&script.operands).enumerate() {
            let first = &self.per_row[operand].origin;
            patch.origin.address = match storage {
                Storage::Plan(_) => first.offset(span.start as isize * tiling.along.strides[operand]).address,
                Storage::Kept(..) => first.address,
                Storage::Held(number) => {
                    rows.held.wrapping_add((run * script.held + number) * script.held_pitch)
                }
                Storage::Sums(_) | Storage::Fed => continue,
            };
        }
    }

    /// The stage's share of the next bundle, or what lies ahead in rows that do not stay in cache.
    #[inline(always)]
    pub fn add_prefetches(
        &self,
        job: &RowsJob,
        stage: usize,
        rows: &RowBundle,
        all: &mut ArrayVec<Prefetch, ROW_OPERANDS>,
    ) {
        let RowsJob { plan, tiling, script, .. } = job;
        let routine = &script.routines[Script::per_element(stage)];
        if tiling.width * tiling.along.extent > STRETCH {
            for operand in routine.code.ports.iter().map(|port| usize::from(port.operand)) {
                if let Some(Storage::Plan(_)) = script.operands.get(operand)
                    && let patch = &self.elements[operand]
                    && is_stored(plan.program, operand)
                    && routine.takes_as_it_lies(patch)
                {
                    let own = cursor(patch);
                    let address = match tiling.walk {
                        Walk::Rows => own.address.wrapping_add(PREFETCH_BYTES),
                        Walk::Columns => own.at(patch.rows, 0),
                    };
                    all.push(Prefetch { operand, wanted: Cursor { address, ..own }, is_far: false });
                }
            }
        } else if let Some(next) = rows.next {
            for &(operand, ref share) in &script.stages[stage].prefetched {
                let (patch, step) = (&self.elements[operand], share.len());
                let start = patch.origin.offset(next.offsets[operand] - rows.bundle.offsets[operand]).address;
                let (part, pitch) = match patch.is_packed() || patch.transposed().is_packed() {
                    true => (patch.rows * patch.columns, (patch.columns * step) as isize),
                    false if routine.takes_as_it_lies(patch) => (patch.columns, cursor(patch).pitch),
                    false => continue,
                };
                all.push(Prefetch {
                    operand,
                    wanted: Cursor { address: start.wrapping_add(share.start * part), pitch, step },
                    is_far: true,
                });
            }
        }
    }
}
