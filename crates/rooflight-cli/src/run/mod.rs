//! `rooflight run`: one op on tensors from files or literals.

use std::process::ExitCode;

use anyhow::{Result, bail};

#[derive(clap::Args)]
pub struct Args {
    /// The op, named as in Python
    op: String,
}

pub fn run(args: Args) -> Result<ExitCode> {
    bail!("unknown op {:?}", args.op)
}
