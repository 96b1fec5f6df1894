//! The benchmark: each cell of a grid of workloads is verified, then timed against a copy of as many bytes.

mod cell;
mod copy;
mod grid;
mod measurement;
mod report;
mod wide;

use std::sync::{Mutex, OnceLock};

use rooflight::testing::{self, Repeat};
use rooflight::{Device, Result};

use self::cell::Cell;
use self::copy::Yardstick;
pub use self::measurement::Measurement;
pub use self::report::Report;
use crate::failure::{Failure, Verdict, contained};
use crate::limits;
use crate::resident::Resident;
use crate::workers;

const SAMPLES: usize = 7;
/// Enough that the first call's launch and the timer's own cost do not show.
const CALLS_PER_SAMPLE: usize = 10;
const SMALL_CALLS_PER_SAMPLE: usize = 100;
/// The most that one cell allocates at full size, with its copies for verifying.
const FULL_SIZE_MEMORY: usize = 3 << 30;

/// A set of workloads. Each has a mean of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Workloads {
    /// One op in each cell.
    Ops,
    /// Users' whole jobs: fused functions, recurrences, packed sequences and selection.
    Wide,
}

/// A grid, sized to one device.
pub struct Bench {
    device: Device,
    cells: Vec<Cell>,
    shrink: usize,
    /// The most traffic of any cell of the grid, whatever the filter.
    largest: usize,
    /// Bytes that are well past the last cache.
    uncached: usize,
    /// The cells that the device has room for at once, and those that the host has.
    residents: usize,
    verifiers: usize,
}

/// A step of a run. There are two for each cell.
pub enum CellProgress<'a> {
    /// This cell has been checked against the references. All are, before any is timed.
    Checked(&'a str),
    /// This cell has been timed, or has failed.
    Finished(&'a str, &'a Result<Measurement, Failure>),
}

impl Bench {
    /// The cells whose names contain `filter`: at full size on a GPU with the memory, at 1/16 on the CPU, and at a
    /// quarter of that if `quick`.
    pub fn new(device: &Device, workloads: Workloads, quick: bool, filter: &str) -> Result<Self> {
        let free = workers::free_memory(device)?;
        let usual = if device.is_cpu() { 16 } else { 1 } * if quick { 4 } else { 1 };
        let shrink = FULL_SIZE_MEMORY.div_ceil(free.max(1)).next_power_of_two().max(usual);
        let mut cells = match workloads {
            Workloads::Ops => grid::cells(device, shrink),
            Workloads::Wide => wide::cells(shrink),
        };
        let largest = cells.iter().map(|cell| cell.bytes).max().unwrap_or(0);
        cells.retain(|cell| cell.name.contains(filter));
        let fitting = |free: usize| (free / (FULL_SIZE_MEMORY / shrink).max(1)).clamp(1, workers::cores());
        // A reference in f64 takes more than the cell.
        let (residents, verifiers) =
            (fitting(free), fitting(free.max(workers::free_memory(&Device::cpu())? / 3)));
        let uncached = if quick { 128 << 20 } else { 512 << 20 };
        Ok(Self { device: device.clone(), cells, shrink, largest, uncached, residents, verifiers })
    }

    /// The cells' names, which give their shapes at full size.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.cells.iter().map(|cell| cell.name.as_str())
    }

    /// What the first extent of each large cell is divided by.
    pub fn shrink(&self) -> usize {
        self.shrink
    }

    /// Nothing else may use the device meanwhile.
    pub fn run(&self, report: impl Fn(CellProgress<'_>) + Sync) -> Result<Report<'_>> {
        // Verifying also compiles the kernels, and both are slow enough to be worth spreading over the cores.
        let verdicts: Vec<_> = self.cells.iter().map(|_| OnceLock::new()).collect();
        let rooms: Vec<_> = (0..self.residents).map(|_| Mutex::new(())).collect();
        let work = self.cells.iter().zip(&verdicts).zip(rooms.iter().cycle());
        workers::for_each(self.verifiers, work, |((cell, verdict), room)| {
            verdict.get_or_init(|| contained(|| self.verify(cell, room)));
            report(CellProgress::Checked(&cell.name));
        });

        let mut yardstick = Yardstick::new(&self.device, self.largest, self.uncached)?;
        let measure = |(cell, verdict): (&Cell, OnceLock<Verdict>)| {
            let verdict = verdict.into_inner().expect("every cell has been checked");
            let result = verdict.and_then(|()| contained(|| Ok(self.time(cell, &mut yardstick)?)));
            report(CellProgress::Finished(&cell.name, &result));
            result
        };
        let rows = self.names().zip(self.cells.iter().zip(verdicts).map(measure)).collect();
        Ok(Report { device: &self.device, shrink: self.shrink, rows })
    }

    /// A cell that cannot be sampled takes the host seconds, so it gives up its `room` on the device first.
    fn verify(&self, cell: &Cell, room: &Mutex<()>) -> Verdict {
        let room = room.lock();
        let mut resident = Resident::new(&self.device, &cell.call, 0)?;
        if cell.sums_rows {
            return resident.run_thinned(&self.device);
        }
        resident.run(cell.baseline.as_ref().unwrap_or(&self.device))?;
        if cell.sampled.is_some() {
            return resident.verify(&self.device, cell.sampled);
        }
        let [inputs, results] = resident.fetch(&self.device, |view| Ok(view))?;
        drop((resident, room));
        cell.call.judge(&inputs, &results, 0)
    }

    fn time(&self, cell: &Cell, yardstick: &mut Yardstick) -> Result<Measurement> {
        let (device, bytes) = (cell.baseline.as_ref().unwrap_or(&self.device), cell.bytes);
        let sets = if cell.small { 1 } else { rotation(bytes, self.uncached) };
        let (repeat, calls) = match cell.small {
            true => (Repeat::Graph, SMALL_CALLS_PER_SAMPLE.min(rotation(bytes, self.uncached))),
            false if limits::runs_on_host(device) => (Repeat::Calls, sets),
            false => (Repeat::Calls, CALLS_PER_SAMPLE.next_multiple_of(sets)),
        };
        let mut residents = (0..sets as u64)
            .map(|seed| Resident::new(device, &cell.call, seed))
            .collect::<Result<Vec<_>>>()?;
        let seconds = seconds_per_call(device, repeat, calls, |turn| residents[turn % sets].run(device))?;
        let copy_seconds =
            (!cell.small).then(|| yardstick.seconds(device, bytes, self.uncached)).transpose()?;
        Ok(Measurement { seconds, bytes, copy_seconds, baseline: cell.baseline.is_some() })
    }
}

/// How many sets of memory a call must take turns with, so that it finds none of them in a cache.
fn rotation(bytes: usize, uncached: usize) -> usize {
    uncached.div_ceil(bytes)
}

/// The median over samples of `calls` calls each, after as many to warm up.
fn seconds_per_call(
    device: &Device,
    repeat: Repeat,
    calls: usize,
    mut call: impl FnMut(usize) -> Result<()>,
) -> Result<f64> {
    let mut sample = || (0..calls).try_for_each(&mut call);
    sample()?;
    let mut times = testing::time(device, repeat, SAMPLES, &mut sample)?;
    times.sort_unstable();
    Ok(times[SAMPLES / 2].as_secs_f64() / calls as f64)
}
