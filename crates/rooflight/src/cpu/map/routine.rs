//! Code for tiles of one layout, with the rows of tables that are copied for it and not gathered.

use super::code::{Code, Destination, Supplied, table_axis};
use super::take::TableAxis;
use crate::DType;
use crate::cpu::simd::Isa;
use crate::cpu::tile::Patch;
use crate::cpu::tuning::LOOKED_UP_ROW;
use crate::plan::{NodeId, Program, Source, Step, X, needed_after};

/// What is known beforehand of the tiles that a routine will get.
pub struct TileForm<'a> {
    /// In a whole tile.
    pub columns: usize,
    /// Of each operand.
    pub column_stride: &'a dyn Fn(usize) -> isize,
    /// Dense rows that are shorter than this, and not packed, pass through a buffer.
    pub shortest_row: usize,
    /// In all the tiles.
    pub elements: usize,
}

/// The operands of a routine's lookups are numbered from here, past those of any job.
pub const LOOKED_UP: usize = 1 << 15;

/// The takes of dense rows whose index is the same all along a row.
pub struct Lookups {
    /// It gives each an i64 for every row, from the operands' first columns.
    pub indices: Code,
    /// Each one's operand, and its axis.
    pub tables: Vec<(usize, TableAxis)>,
    /// The output, if all that the routine does is to copy one to it.
    pub copied_to: Option<usize>,
}

#[derive(Default)]
pub struct Routine {
    pub code: Code,
    pub(super) lookups: Option<Box<Lookups>>,
    shortest_row: usize,
}

impl Routine {
    /// As [`Code::compile`].
    #[inline(always)]
    pub fn compile(
        &mut self,
        isa: Isa,
        program: &Program,
        destinations: &[Destination],
        supplied: &dyn Fn(NodeId) -> Option<Supplied>,
        form: TileForm,
    ) {
        let has_tables = program.sources.iter().any(|(_, source)| matches!(source, Source::Table { .. }));
        if has_tables && form.columns >= LOOKED_UP_ROW {
            self.lookups = compile_with_lookups(&mut self.code, program, destinations, supplied, &form);
        } else {
            self.code.compile(program, destinations, supplied);
        }
        self.code.prepare_for(isa, form.elements);
        self.shortest_row = form.shortest_row;
    }

    /// Whether it uses a stored operand where that lies.
    #[inline(always)]
    pub fn takes_as_it_lies(&self, patch: &Patch) -> bool {
        patch.is_packed() || (patch.column_stride == 1 && patch.columns >= self.shortest_row)
    }
}

#[inline(never)]
fn compile_with_lookups(
    code: &mut Code,
    program: &Program,
    destinations: &[Destination],
    supplied: &dyn Fn(NodeId) -> Option<Supplied>,
    &TileForm { column_stride, .. }: &TileForm,
) -> Option<Box<Lookups>> {
    let results: Vec<_> = destinations.iter().map(|own| own.node).collect();
    let (mut is_steady, mut takes) = (vec![false; program.nodes.len()], Vec::new());
    for (id, node) in needed_after(&program.nodes, &results, |id| supplied(id).is_some()) {
        let are_steady = node.step.arguments().iter().all(|&argument| is_steady[usize::from(argument)]);
        is_steady[usize::from(id)] = match (supplied(id), node.step) {
            (Some(own), _) => column_stride(own.operand) == 0,
            (_, Step::Input(input)) => column_stride(X + usize::from(input)) == 0,
            (_, Step::Take(input, index)) if are_steady => {
                let stride = column_stride(X + usize::from(input));
                takes.extend((stride == 1).then_some((index, id, usize::from(input))));
                stride == 0
            }
            _ => are_steady,
        };
    }
    takes.sort_unstable();
    code.compile(program, destinations, &|id| match takes.iter().position(|take| take.1 == id) {
        Some(number) => Some(Supplied::new(LOOKED_UP + number, program.dtype_of(id))),
        None => supplied(id),
    });
    (!takes.is_empty()).then(|| {
        let indices = takes
            .iter()
            .zip(LOOKED_UP..)
            .map(|(take, operand)| Destination::new(take.0, operand, DType::I64));
        let as_lines = |id| supplied(id).map(|own| Supplied { per_row: false, ..own });
        let mut code = Code::default();
        code.compile(program, &indices.collect::<Vec<_>>(), &as_lines);
        let is_copy = |own: &Destination| {
            own.node == takes[0].1
                && own.dtype == program.dtype_of(own.node)
                && own.dtype != DType::Bool
                && !own.adds
        };
        Box::new(Lookups {
            copied_to: if let [only] = destinations { is_copy(only).then_some(only.operand) } else { None },
            indices: code,
            tables: takes.iter().map(|&(.., input)| (X + input, table_axis(program, input))).collect(),
        })
    })
}
