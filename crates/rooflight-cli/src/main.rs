//! The `rooflight` command. Each subcommand is a module with an `Args` and a `run`.

mod bench;
mod check;
mod devices;
#[cfg(feature = "cuda")]
mod precompile;
mod progress;
mod run;

use std::process::ExitCode;

use clap::Parser;
use clap::error::ErrorKind;

/// Memory-bound tensor kernels, on CUDA, Metal, Vulkan, DX12 and SIMD CPUs.
#[derive(Parser)]
#[command(name = "rooflight", version)]
enum Command {
    /// List the devices that work, best first
    Devices(devices::Args),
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

/// The status for a command line that does not parse, as in clap. Any other failure is 1.
const BAD_USAGE: u8 = 2;

fn main() -> ExitCode {
    // Rust ignores SIGPIPE, which would turn `rooflight ... | head` into a panic.
    sigpipe::reset();
    // Mesa's layer for choosing a display's GPU is of no use here, and prints errors where there is no display.
    // SAFETY: there is no other thread yet.
    unsafe { std::env::set_var("NODEVICE_SELECT", "1") };
    let outcome = match Command::try_parse() {
        Ok(Command::Devices(args)) => devices::run(args),
        Ok(Command::Run(args)) => run::run(*args),
        Ok(Command::Check(args)) => check::run(args),
        Ok(Command::Bench(args)) => bench::run(args),
        #[cfg(feature = "cuda")]
        Ok(Command::Precompile(args)) => precompile::run(args),
        Err(error) => return usage_error(&error),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {}", one_line(&format!("{error:#}")));
        ExitCode::FAILURE
    })
}

/// Prints clap's complaint and its tips, without the usage text after them. Help and version are printed whole.
fn usage_error(error: &clap::Error) -> ExitCode {
    if !error.use_stderr() || error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
        error.exit();
    }
    let text = error.to_string();
    let is_boilerplate = |part: &&str| part.starts_with("Usage:") || part.starts_with("For more information");
    let parts: Vec<_> = text.split("\n\n").filter(|part| !is_boilerplate(part)).map(one_line).collect();
    eprintln!("{}", parts.join("; "));
    ExitCode::from(BAD_USAGE)
}

fn one_line(text: &str) -> String {
    text.lines().map(str::trim).collect::<Vec<_>>().join(" ")
}
