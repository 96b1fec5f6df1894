//! `rooflight bench`: the speed of each workload, beside that of a copy.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};
use rooflight_verify::bench::{Bench, CellProgress, Report, Workloads};

use crate::devices::DeviceChoice;
use crate::draft::Draft;
use crate::print;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    device: DeviceChoice,
    /// Use a quarter of the usual sizes
    #[arg(long)]
    quick: bool,
    /// Time the wide grid: fused functions, recurrences, packed sequences and selection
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
    print::line(format!("\n{:width$} {}", "cell", Report::HEADINGS))?;
    // The timings still go to their file if they cannot be printed.
    let unprinted = OnceLock::new();
    let show = |text: String| _ = print::line(text).map_err(|error| unprinted.set(error));
    let bar = print::progress_bar(2 * bench.names().len());
    let report = bench.run(|progress| {
        match progress {
            CellProgress::Checked(name) => bar.set_message(format!("checked {name}")),
            CellProgress::Finished(name, result) => {
                bar.set_message("timing");
                bar.suspend(|| show(format!("{name:width$} {}", Report::columns(result))));
            }
        }
        bar.inc(1);
    })?;
    bar.finish_and_clear();

    report.summary().into_iter().for_each(|summary| show(format!("\n{summary}")));
    if let Some(path) = &args.json {
        save(path, &report.to_json()).with_context(|| format!("cannot write {}", path.display()))?;
    }
    unprinted.into_inner().map_or(Ok(()), Err)?;
    let failed = report.rows().iter().filter(|(_, result)| result.is_err()).count();
    ensure!(failed == 0, "{failed} of {} cells failed, and were not timed", report.rows().len());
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
