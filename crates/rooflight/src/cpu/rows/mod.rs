//! Row programs.
//!
//! A bundle of rows goes through all the stages while it is in cache. A stage computes what is the same along a row
//! for the whole bundle at once, and then the elements tile by tile. The folds summarise each tile for the statistics.

mod columns;
mod job;
mod places;
mod script;
mod statistic;
mod uses;
mod worker;

use columns::{Adder, ColumnOutputs};
use job::{RowBundle, RowsJob};
use script::Script;
use worker::Worker;

use super::host::Cpu;
use super::room::Room;
use super::streaming::{self, Stores};
use super::tiling::{Crew, Tiling};
use super::tuning::{BAND_ROWS, BANDS, BANDS_BYTES, CLAIM_BYTES, PARALLEL_BYTES, TileLimits};
use super::{map, parallel};
use crate::DType;
use crate::plan::{Origin, Per, RowsPlan};

pub unsafe fn run(cpu: &Cpu, plan: &RowsPlan) {
    if plan.outputs.iter().any(columns::is_scaled) {
        return columns::with_scaled_terms(plan, |plan| run_as_it_is(cpu, plan));
    }
    run_as_it_is(cpu, plan)
}

unsafe fn run_as_it_is(cpu: &Cpu, plan: &RowsPlan) {
    let (isa, program) = (cpu.isa, plan.program);
    let per_element = || plan.outputs.iter().enumerate().filter(|(_, output)| output.per == Per::Element);
    if per_element().count() == plan.outputs.len()
        && !program.nodes.iter().any(|node| node.step.is_statistic())
    {
        return map::interpret(cpu, program, &plan.outputs, &plan.lines);
    }
    let limits = TileLimits::of_rows(program.nodes.len());
    let tiling = &Tiling::of_lines(&plan.lines.outer, &plan.lines.line, limits).of_operands(plan.operands());
    let written: usize = per_element().map(|(_, output)| output.origin.dtype.size()).sum();
    let fresh = per_element().filter(|(_, output)| map::overwritten_by(program, output.origin) == 0);
    let streamed = match cpu.streams(Stores::InBursts, tiling.traffic(written)) {
        true => fresh.map(|(number, _)| 1 << plan.operand_of(number)).sum(),
        false => 0,
    };
    let traffic = tiling.traffic(written + map::cost(program));

    let columns = ColumnOutputs::of(isa, plan, tiling);
    let most_bands =
        columns.as_ref().map_or(usize::MAX, |columns| BANDS_BYTES / columns.band_bytes(tiling.runs()));
    let is_flat = plan.lines.outer.count() < 2 * BAND_ROWS && traffic >= PARALLEL_BYTES && tiling.runs() > 1;
    let has_bands = columns.is_none() || (most_bands >= *BANDS.start() && !is_flat);
    let job = RowsJob {
        isa,
        plan,
        tiling,
        script: Script::compile(isa, plan, tiling, has_bands, streamed),
        streamed,
    };
    match &columns {
        None => tiling.for_each_bundle(tiling.runs(), traffic, &|numbers, crew| {
            Worker::with(&job, |worker| job.each_bundle(numbers, |rows| worker.complete(rows, crew)))
        }),
        Some(columns) if has_bands => by_bands(&job, columns, most_bands, traffic),
        Some(columns) => by_runs(&job, columns, traffic),
    }
    if streamed != 0 {
        streaming::fence();
    }
}

/// Memory that several threads share, each writing its own part.
fn shared(room: &Room) -> Origin {
    Origin { address: room.address, dtype: DType::U8 }
}

/// Threads share out bands of rows, each of which has its own sums.
unsafe fn by_bands(job: &RowsJob, columns: &ColumnOutputs, most_bands: usize, traffic: usize) {
    let (tiling, runs) = (job.tiling, job.tiling.runs());
    let (bundles, band_bytes) = (tiling.bundles(), columns.band_bytes(runs));
    let wanted = (job.plan.lines.outer.count() / BAND_ROWS).min(traffic / CLAIM_BYTES);
    let height = bundles.div_ceil(wanted.clamp(1, most_bands.min(*BANDS.end())));
    let bands = bundles.div_ceil(height);
    let room = Room::new(bands * band_bytes);
    let memory = shared(&room);
    let sums =
        move |band: usize, run| memory.offset((band * band_bytes + columns.band_bytes(run)) as isize).address;
    let crew = Crew { shared: false, ..tiling.crew(runs, traffic) };
    parallel::for_each(bands, traffic, &|bands| {
        Worker::with(job, |worker| {
            for band in bands {
                let mut adder = Adder::new(columns, 0..runs, sums(band, 0));
                job.each_bundle(band * height..bundles.min((band + 1) * height), |rows| {
                    worker.find_statistics(rows, crew);
                    adder.add_bundle(rows.bundle.lines, |adder, run| worker.finish(rows, run, Some(adder)));
                });
                adder.fold_all();
            }
        })
    });
    parallel::for_each(runs, bands * band_bytes, &|runs| {
        runs.for_each(|run| columns.finish(run, (0..bands).map(|band| sums(band, run))))
    });
}

/// For rows that are too long or too few for bands. Once all their statistics are known, threads share out the runs.
unsafe fn by_runs(job: &RowsJob, columns: &ColumnOutputs, traffic: usize) {
    let tiling = job.tiling;
    let room = Room::new(tiling.bundles() * job.kept_bytes());
    let memory = shared(&room);
    let with_bundle = move |number: usize, work: &mut dyn FnMut(&RowBundle)| {
        let kept = memory.offset((number * job.kept_bytes()) as isize).address;
        work(&RowBundle { bundle: &tiling.bundle(number), next: None, kept, held: std::ptr::null_mut() })
    };
    tiling.for_each_bundle(tiling.runs(), traffic, &|numbers, crew| {
        Worker::with(job, |worker| {
            numbers.for_each(|number| with_bundle(number, &mut |rows| worker.find_statistics(rows, crew)))
        })
    });
    parallel::for_each(tiling.runs(), traffic, &|runs| {
        Worker::with(job, |worker| {
            let sums = Room::new(columns.band_bytes(1));
            for run in runs {
                let mut adder = Adder::new(columns, run..run + 1, sums.address);
                for number in 0..tiling.bundles() {
                    with_bundle(number, &mut |rows| {
                        worker.move_to(rows);
                        adder
                            .add_bundle(rows.bundle.lines, |adder, run| worker.finish(rows, run, Some(adder)))
                    });
                }
                adder.fold_all();
                columns.finish(run, std::iter::once(sums.address));
            }
        })
    });
}
