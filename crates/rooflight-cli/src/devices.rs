//! `rooflight devices`: what ops can run on.

use std::process::ExitCode;

use anyhow::Result;
use rooflight::Device;

#[derive(clap::Args)]
pub struct Args {}

/// The option with which a command picks a device.
#[derive(clap::Args)]
pub struct Choice {
    /// cpu, cuda, cuda:N, wgpu or wgpu:N [default: the best that works]
    #[arg(long)]
    device: Option<String>,
}

impl Choice {
    pub fn open(&self) -> rooflight::Result<Device> {
        self.device.as_deref().map_or_else(|| Ok(Device::best()), str::parse)
    }
}

pub fn run(Args {}: Args) -> Result<ExitCode> {
    for device in Device::all() {
        println!("{device:<7} {}", device.description());
    }
    if let Err(error) = Device::cuda(0) {
        eprintln!("CUDA is unavailable: {error}");
    }
    if let Err(error) = Device::wgpu(0) {
        eprintln!("wgpu is unavailable: {error}");
    }
    Ok(ExitCode::SUCCESS)
}
