//! `rooflight check`: the conformance suite.

use std::process::ExitCode;

use anyhow::{Result, ensure};
use rooflight_verify::accuracy::Accuracy;
use rooflight_verify::check::{Depth, Outcome, Suite};

use crate::devices::DeviceChoice;
use crate::print;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    device: DeviceChoice,
    /// Run a sample of every kind of case, at small sizes
    #[arg(long)]
    quick: bool,
    /// Print the cases' names instead of running them
    #[arg(long)]
    list: bool,
    /// Instead, print each unary function's worst error, over every half and a dense sweep of f32
    #[arg(long, conflicts_with_all = ["quick", "list", "filter"])]
    accuracy: bool,
    /// Only the cases whose names contain this, such as softmax/ or bf16
    filter: Option<String>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let device = args.device.open()?;
    if args.accuracy {
        print::line(format!("{device}: {}\n\n{}", device.description(), Accuracy::HEADING))?;
        for row in Accuracy::of_each(&device) {
            print::line(row?)?;
        }
        return Ok(ExitCode::SUCCESS);
    }
    let filter = args.filter.unwrap_or_default();
    let suite = Suite::new(&device, if args.quick { Depth::Quick } else { Depth::Full }, &filter)?;
    let count = suite.names().len();
    ensure!(count > 0, "no case's name contains {filter:?}; `rooflight check --list` prints them");
    if args.list {
        suite.names().try_for_each(print::line)?;
        return Ok(ExitCode::SUCCESS);
    }

    print::line(format!("{count} cases on {device}: {}", device.description()))?;
    #[cfg(feature = "cuda")]
    crate::precompile::in_parallel(&device, args.quick, &filter)?;
    let bar = print::progress_bar(count);
    let summary = suite.run(|name, outcome| {
        if !matches!(outcome, Outcome::Passed) {
            bar.suspend(|| outcome.report(name));
        }
        bar.inc(1);
    });
    bar.finish_and_clear();
    print::line(&summary)?;
    Ok(if summary.failures().is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
