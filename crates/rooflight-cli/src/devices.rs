//! `rooflight devices`: what ops can run on.

use std::process::ExitCode;

use anyhow::Result;
use rooflight::Device;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(Args {}: Args) -> Result<ExitCode> {
    for device in Device::all() {
        println!("{device:<7} {}", device.description());
    }
    if let Err(error) = Device::cuda(0) {
        eprintln!("CUDA is unavailable: {error}");
    }
    Ok(ExitCode::SUCCESS)
}
