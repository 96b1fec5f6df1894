//! `rooflight bench`: the speed of each workload, beside that of a copy.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};
use rooflight_verify::Failure;
use rooflight_verify::bench::{Bench, CellProgress, Measurement, Workloads};
use serde_json::{Value, json};

use crate::devices::DeviceChoice;
use crate::draft::Draft;
use crate::{print, progress};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    device: DeviceChoice,
    /// Use a quarter of the usual sizes
    #[arg(long)]
    quick: bool,
    /// Time the wide grid: steps of training and of recent models, as fused functions
    #[arg(long)]
    wide: bool,
    /// Also write the results to this file
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Force a path that the device would not take by itself, such as AVX2
    #[arg(long, value_name = "NAME")]
    path: Option<String>,
    /// Only the cells whose names contain this, such as softmax or bf16
    filter: Option<String>,
}

type Row<'a> = (&'a str, Result<Measurement, Failure>);

pub fn run(args: Args) -> Result<ExitCode> {
    let mut device = args.device.open()?;
    if let Some(wanted) = &args.path {
        let paths = rooflight::testing::forced_paths(&device)?;
        let names: Vec<_> = paths.iter().map(|path| path.0).collect();
        let found = paths.into_iter().find(|path| path.0.eq_ignore_ascii_case(wanted));
        device = found.with_context(|| format!("{device} has no other path {wanted:?}, only {names:?}"))?.1;
    }
    let filter = args.filter.unwrap_or_default();
    let bench =
        Bench::new(&device, if args.wide { Workloads::Wide } else { Workloads::Ops }, args.quick, &filter)?;
    let width =
        bench.names().map(str::len).max().with_context(|| format!("no cell's name contains {filter:?}"))?;
    if let Some(path) = args.json.as_ref().filter(|path| !is_stream(path)) {
        Draft::of(path).with_context(|| format!("cannot write {}", path.display()))?;
    }

    print::line(format!("{device}: {}", device.description()))?;
    if bench.shrink() > 1 {
        print::line(format!(
            "Large cells have their first extent divided by {}, down to 1.",
            bench.shrink()
        ))?;
    }
    if rooflight::testing::is_timed_by_host(&device) {
        print::line(
            "This GPU has no timestamps between passes, so each sample includes a submission and a wait.",
        )?;
    }
    print::line(format!("\n{:width$} {:>10} {:>8} {:>8}", "cell", "time, us", "GB/s", "of copy"))?;
    // The timings still go to their file if they cannot be printed.
    let unprinted = OnceLock::new();
    let show = |text: String| _ = print::line(text).map_err(|error| unprinted.set(error));
    let bar = progress::bar(2 * bench.names().len());
    let results = bench.run(|progress| {
        match progress {
            CellProgress::Checked(name) => bar.set_message(format!("checked {name}")),
            CellProgress::Finished(name, result) => {
                bar.set_message("timing");
                bar.suspend(|| show(format!("{name:width$} {}", columns(result))));
            }
        }
        bar.inc(1);
    })?;
    bar.finish_and_clear();

    let rows: Vec<Row<'_>> = bench.names().zip(results).collect();
    let shares = Shares::of(&rows);
    if let Some(Shares { cells, mean, least: (name, least), copy_rate }) = shares {
        show(format!("\ncopy: {copy_rate:.1} GB/s"));
        show(format!(
            "{cells} large cells: geometric mean {:.1}% of copy, minimum {:.1}% ({name})",
            100.0 * mean,
            100.0 * least
        ));
    }
    if let Some(path) = &args.json {
        let report = json!({
            "device": device.to_string(),
            "description": device.description(),
            "shrink": bench.shrink(),
            "copy_gigabytes_per_second": shares.map(|shares| shares.copy_rate),
            "geometric_mean_share_of_copy": shares.map(|shares| shares.mean),
            "minimum_share_of_copy": shares.map(|shares| shares.least.1),
            "cells": rows.iter().map(row_as_json).collect::<Vec<_>>(),
        });
        save(path, &format!("{report:#}\n")).with_context(|| format!("cannot write {}", path.display()))?;
    }
    unprinted.into_inner().map_or(Ok(()), Err)?;
    let failed = rows.iter().filter(|(_, result)| result.is_err()).count();
    ensure!(failed == 0, "{failed} of {} cells failed, and were not timed", rows.len());
    Ok(ExitCode::SUCCESS)
}

/// A pipe or a device, such as /dev/stdout, which is written to rather than replaced.
fn is_stream(path: &Path) -> bool {
    path.exists() && !path.is_file() && !path.is_dir()
}

fn save(path: &Path, text: &str) -> Result<()> {
    if is_stream(path) {
        return Ok(std::fs::write(path, text)?);
    }
    let mut draft = Draft::of(path)?;
    draft.write_all(text.as_bytes())?;
    draft.finish()
}

fn columns(result: &Result<Measurement, Failure>) -> String {
    match result {
        Ok(measured) => {
            let share = measured.share_of_copy().map_or("-".into(), |share| format!("{:.0}%", 100.0 * share));
            format!("{:>10.1} {:>8.1} {share:>8}", 1e6 * measured.seconds, measured.gigabytes_per_second())
        }
        Err(failure) => format!("FAILED: {failure}"),
    }
}

fn row_as_json((name, result): &Row<'_>) -> Value {
    match result {
        Ok(measured) => json!({
            "name": name,
            "microseconds": 1e6 * measured.seconds,
            "bytes": measured.bytes,
            "gigabytes_per_second": measured.gigabytes_per_second(),
            "share_of_copy": measured.share_of_copy(),
        }),
        Err(failure) => json!({ "name": name, "failure": failure.to_string() }),
    }
}

/// The shares of copy of the large cells that were timed.
#[derive(Clone, Copy)]
struct Shares<'a> {
    cells: usize,
    /// Geometric.
    mean: f64,
    least: (&'a str, f64),
    /// The median of the copies that they were compared with, in GB/s.
    copy_rate: f64,
}

impl<'a> Shares<'a> {
    fn of(rows: &[Row<'a>]) -> Option<Self> {
        let timed = || {
            let measured = rows.iter().filter_map(|(name, result)| Some((*name, result.as_ref().ok()?)));
            measured.filter(|(_, measured)| !measured.baseline)
        };
        let shares: Vec<_> =
            timed().filter_map(|(name, measured)| Some((name, measured.share_of_copy()?))).collect();
        let least = shares.iter().copied().min_by(|a, b| a.1.total_cmp(&b.1))?;
        let mean = (shares.iter().map(|(_, share)| share.ln()).sum::<f64>() / shares.len() as f64).exp();
        let mut rates: Vec<_> = timed()
            .filter_map(|(_, measured)| Some(measured.bytes as f64 / measured.copy_seconds? / 1e9))
            .collect();
        rates.sort_by(f64::total_cmp);
        Some(Self { cells: shares.len(), mean, least, copy_rate: rates[rates.len() / 2] })
    }
}
