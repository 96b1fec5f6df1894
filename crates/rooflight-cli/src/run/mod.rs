//! `rooflight run`: one op on tensors from files or literals.

mod arithmetic;
mod call;
mod files;
mod input;
mod literal;
mod names;
mod number;
mod ops;
mod options;
mod texts;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use rooflight::Tensor;

use crate::devices::DeviceChoice;
use crate::print;
use files::OutputFile;
use input::Precision;
use options::Options;
use texts::Texts;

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

    /// Write the result to y.npy, model.safetensors or model.safetensors:name instead of printing a preview
    #[arg(short, long, visible_alias = "out", value_name = "FILE")]
    output: Option<PathBuf>,

    #[command(flatten)]
    device: DeviceChoice,

    #[command(flatten)]
    options: Options,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let signature = ops::named(&args.op)?;
    let inputs = [args.first, args.second, args.third, args.fourth]
        .into_iter()
        .flatten()
        .chain(args.surplus)
        .collect();
    let texts = Texts::bind(&args.op, signature, inputs, args.options)?;
    let results = signature.results_with(|_, parameter| texts.of(parameter).is_some());
    let names: Vec<_> = results.iter().map(|result| result.name).collect();
    let output = args.output.map(|path| OutputFile::check(path, &names)).transpose()?;

    let precision = if args.device.names_wgpu() { Precision::Single } else { Precision::Double };
    let results = args.device.run(|device| call::run(&texts, device, precision))?;
    match output {
        Some(output) => output.write(results)?,
        None => show(&names, results)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn show(names: &[&str], results: Vec<Tensor>) -> Result<()> {
    let mut previews = Vec::new();
    for (name, result) in names.iter().zip(results) {
        let label = if names.len() > 1 { format!("{name}: ") } else { String::new() };
        previews.push(format!("{label}{} {:?}\n{}", result.dtype(), result.shape(), result.preview()?));
    }
    print::line(previews.join("\n"))
}
