//! The `rooflight` command. Each subcommand is a module with a `run`, and the `Args` of that.

// These panic where they cannot write.
#![warn(clippy::print_stdout, clippy::print_stderr)]

mod bench;
mod check;
mod devices;
mod draft;
mod memory;
#[cfg(feature = "cuda")]
mod precompile;
mod print;
mod run;
mod signals;

use std::process::ExitCode;

use anyhow::{Context, Result, anyhow};
use clap::Parser;
use clap::error::ErrorKind;

/// Memory-bound tensor kernels, on CUDA, Metal, Vulkan, DX12 and SIMD CPUs.
#[derive(Parser)]
#[command(name = "rooflight", version)]
enum Command {
    /// List the devices that work, best first
    Devices,
    /// Run one op on tensors from files or literals
    Run(Box<run::Args>),
    /// Check every op on a device against f64 references
    Check(check::Args),
    /// Time a grid of workloads against a copy
    Bench(bench::Args),
    #[cfg(feature = "cuda")]
    #[command(hide = true)]
    Precompile(precompile::Args),
}

impl Command {
    fn run(self) -> Result<ExitCode> {
        // Left to start its threads at their first use, rayon would panic if it could not.
        rayon::ThreadPoolBuilder::new().build_global().map_err(|error| {
            anyhow!("cannot start a thread for each core: {error}; RAYON_NUM_THREADS asks for fewer")
        })?;
        match self {
            Self::Devices => devices::run(),
            Self::Run(args) => run::run(*args),
            Self::Check(args) => check::run(args),
            Self::Bench(args) => bench::run(args),
            #[cfg(feature = "cuda")]
            Self::Precompile(args) => precompile::run(args),
        }
    }
}

/// The status for a command line that does not parse, as in clap. Any other failure is 1.
const BAD_USAGE: u8 = 2;

fn main() -> ExitCode {
    signals::set_up();
    // Mesa's layer for choosing a display's GPU is of no use here, and prints errors where there is no display.
    // SAFETY: there is no other thread yet.
    unsafe { std::env::set_var("NODEVICE_SELECT", "1") };
    let outcome = Command::try_parse().map_or_else(|error| usage_error(&error), Command::run);
    outcome.unwrap_or_else(|error| {
        print::aside(format!("error: {}", one_line(&format!("{error:#}"))));
        ExitCode::FAILURE
    })
}

/// Prints clap's complaint and its tips, without the usage text after them. Help and version are printed whole.
fn usage_error(error: &clap::Error) -> Result<ExitCode> {
    if !error.use_stderr() {
        return error.print().context(print::FAILURE).map(|()| ExitCode::SUCCESS);
    }
    if error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
        error.exit();
    }
    let text = error.to_string();
    let is_boilerplate = |part: &&str| part.starts_with("Usage:") || part.starts_with("For more information");
    let parts: Vec<_> = text.split("\n\n").filter(|part| !is_boilerplate(part)).map(one_line).collect();
    print::aside(parts.join("; "));
    Ok(ExitCode::from(BAD_USAGE))
}

fn one_line(text: &str) -> String {
    text.lines().map(str::trim).collect::<Vec<_>>().join(" ")
}
