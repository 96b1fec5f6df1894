//! From [`Paths`] to what a back end runs.

use std::ops::Range;

use super::Paths;
use super::draw::{Draw, Factor};
use super::starts::Starts;
use crate::error::{Result, ensure, error};
use crate::ops::fuse::{Lookups, PathValue, Resolved, lower_simulated};
use crate::plan::{
    IndexCheck, MAX_DRAWS, MAX_MIXED, MAX_MODEL_WORDS, MAX_NODES, MAX_RESULTS, MAX_STATE, MIXED_GROUP, Model,
    Program, Results, Tables,
};
use crate::{DType, Device, Tensor};

/// The index of each of so many steps is exact in f32.
const MAX_STEPS: usize = 1 << 24;
const PARTS: [&str; 3] = ["init", "step", "result"];

/// A model, with the memory that it reads.
pub struct Prepared {
    pub model: Model,
    pub starts: Starts,
    _tables: Tensor,
}

/// A program, with the nodes of each part's values and of its checks.
type Lowered = (Program, [Results; 3], [Vec<IndexCheck>; 3]);

impl Paths {
    /// For a run on `device` that stops before path `end`.
    pub(super) fn prepare(&self, device: &Device, end: u128) -> Result<Prepared> {
        self.check()?;
        let Self { dtype, draw: Draw { normals, uniforms, .. }, .. } = *self;
        let (mut init, mut tables) = (self.init.clone(), Tables::new(dtype));
        let starts = Starts::take_from(&mut init, device, end)?;
        let mixed = push_factors(&mut tables, &self.draw)?;
        let (mut lookups, mut parts) = (Lookups::new(device, dtype, self.steps, &mut tables), Vec::new());
        for (name, values) in PARTS.into_iter().zip([&init, &self.step, &self.results]) {
            let mut part = lookups.resolve(values).map_err(|error| error.in_op(name))?;
            // A GPU does not wait to find out about an index.
            part.faults.retain(|_| device.is_cpu());
            parts.push(part);
        }

        let lowered = self.lower(&parts, false).transpose().or_else(|| self.lower(&parts, true).transpose());
        let (mut program, [init, step, results], checks) = lowered.ok_or_else(|| {
            error!(
                Unsupported,
                "the simulation is past the limit of {MAX_MODEL_WORDS} different numbers, or of {MAX_NODES} \
                 instructions; put numbers in tables"
            )
        })??;
        let table_bytes = tables.bytes.len();
        let tables = Tensor::from_bytes(device, &tables.bytes, DType::U32, &[table_bytes / 4])?;
        program.inputs.extend((table_bytes > 0).then_some(tables.region().origin));
        let has_starts = !starts.is_empty();
        let model = Model {
            dtype,
            program,
            init,
            step,
            results,
            checks,
            normals,
            uniforms,
            mixed,
            has_starts,
            table_bytes,
        };
        Ok(Prepared { model, starts, _tables: tables })
    }

    pub(super) fn check(&self) -> Result<()> {
        let (dtype, state) = (self.dtype, self.init.len());
        ensure!(matches!(dtype, DType::F32 | DType::F64), DType, "the dtype is {dtype}, expected f32 or f64");
        for (count, limit, kind) in [
            (self.steps, MAX_STEPS, "steps"),
            (state, MAX_STATE, "values in the state"),
            (self.results.len(), MAX_RESULTS, "results"),
            (self.draw.normals + self.draw.uniforms, MAX_DRAWS, "draws in a step"),
            (self.draw.mixed(), MAX_MIXED, "rows in a step's factors"),
        ] {
            ensure!(count <= limit, Unsupported, "{count} {kind} are past the limit of {limit}");
        }
        ensure!(state > 0 && !self.results.is_empty(), Argument, "it needs a state and a result");
        let given = self.step.len();
        ensure!(given == state, Argument, "step gives {given} values, but init has {state}");
        Ok(())
    }

    /// None if it is too large.
    fn lower(&self, parts: &[Resolved], shares_numbers: bool) -> Result<Option<Lowered>> {
        let (state, Draw { normals, uniforms, .. }) = (self.init.len(), &self.draw);
        let (first_normal, mixed) = (state + 1, self.draw.mixed());
        let input = |argument| match argument {
            PathValue::State(number) => (number < state).then_some(number),
            PathValue::Index => Some(state),
            PathValue::Normal(number) => (number < *normals).then_some(first_normal + number),
            PathValue::Uniform(number) => (number < *uniforms).then_some(first_normal + normals + number),
            PathValue::Mixed(number) => {
                (number < mixed).then_some(first_normal + normals + uniforms + number)
            }
        };
        let (mut program, mut results, mut checks) = Lowered::default();
        for (number, (name, Resolved { values, faults })) in PARTS.into_iter().zip(parts).enumerate() {
            let arguments = |argument| input(argument).filter(|&input| name == "step" || input < state);
            let roots: Vec<_> = values.iter().chain(faults.iter().map(|(fault, _)| fault)).collect();
            let nodes = lower_simulated(name, &mut program, &roots, self.dtype, &arguments, shares_numbers)?;
            let Some(nodes) = nodes else { return Ok(None) };
            results[number].extend(nodes[..values.len()].iter().copied());
            for (&node, &(_, extent)) in nodes[values.len()..].iter().zip(faults) {
                let check = IndexCheck { node, extent };
                checks[number].retain(|known| *known != check);
                checks[number].push(check);
            }
        }
        Ok(Some((program, results, checks)))
    }
}

/// Starts the tables with the matrix of [`Model::mixed`], and returns that.
fn push_factors(tables: &mut Tables, draw: &Draw) -> Result<Vec<Range<usize>>> {
    let pitch = draw.mixed().next_multiple_of(MIXED_GROUP);
    let (mut matrix, mut spans) = (vec![0.0; draw.normals * pitch], Vec::new());
    for &Factor { first_normal, ref rows } in &draw.factors {
        let columns = rows.first().map_or(0, Vec::len);
        ensure!(
            columns > 0 && rows.iter().all(|row| row.len() == columns),
            Argument,
            "step: normals: the factor must be a matrix, with a row and a column at least"
        );
        let is_finite = rows.iter().flatten().all(|entry| entry.is_finite());
        ensure!(is_finite, Argument, "step: normals: the factor has an entry that is not finite");
        let is_triangular = (1..).zip(rows).all(|(end, row)| row.iter().skip(end).all(|&entry| entry == 0.0));
        for (end, row) in (1..).zip(rows) {
            for (normal, &entry) in (first_normal..).zip(row) {
                matrix[normal * pitch + spans.len()] = entry;
            }
            spans.push(first_normal..first_normal + if is_triangular { columns.min(end) } else { columns });
        }
    }
    tables.push_reals(matrix);
    Ok(spans)
}
