//! `rooflight run`: one op on tensors from files or literals.

mod arguments;
mod array;
mod files;
mod input;
mod literal;
mod names;
mod ops;
mod options;
mod preview;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use rooflight::Tensor;

use crate::devices::Choice;
use arguments::Arguments;
use array::Array;
use files::Output;
use ops::Op;
use options::Options;

#[derive(clap::Args)]
#[command(override_usage = "rooflight run <OP> [INPUT]... [OPTIONS]", after_help = ops::help())]
pub struct Args {
    /// One of the ops listed below
    op: String,

    // A list that allows hyphens, as -inf needs, would swallow the options after it. So each input has a slot.
    /// x.npy, arrays.npz:name, model.safetensors:name, or a literal such as '[[1,2],[3,4]]' or -2.5
    #[arg(value_name = "INPUT", allow_hyphen_values = true)]
    first: Option<String>,
    #[arg(hide = true, allow_hyphen_values = true)]
    second: Option<String>,
    #[arg(hide = true, allow_hyphen_values = true)]
    third: Option<String>,
    #[arg(hide = true, allow_hyphen_values = true)]
    fourth: Option<String>,
    #[arg(hide = true, allow_negative_numbers = true)]
    surplus: Vec<String>,

    /// Write the result to this .npy or .safetensors file instead of printing a preview
    #[arg(short, long, visible_alias = "out", value_name = "FILE")]
    output: Option<PathBuf>,

    #[command(flatten)]
    device: Choice,

    #[command(flatten)]
    options: Options,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let op = Op::named(&args.op)?;
    let inputs = [args.first, args.second, args.third, args.fourth]
        .into_iter()
        .flatten()
        .chain(args.surplus)
        .collect();
    let arguments = Arguments::bind(&args.op, &op.signature(), inputs, args.options)?;
    let output = args.output.map(|path| Output::check(path, op.results())).transpose()?;

    let results = args.device.run(|device| op.clone().run(device, &arguments))?;
    match output {
        Some(output) => output.write(results)?,
        None => print(op.results(), results)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn print(names: &[&str], results: Vec<Tensor>) -> Result<()> {
    let mut text = String::new();
    for (name, result) in names.iter().zip(results) {
        let label = if names.len() > 1 { format!("{name}: ") } else { String::new() };
        text += &format!("{label}{}\n", preview::preview(&Array::download(result)?));
    }
    std::io::stdout().write_all(text.as_bytes()).context("cannot print the result")
}
