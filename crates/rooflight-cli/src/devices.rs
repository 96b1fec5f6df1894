//! `rooflight devices`: what ops can run on.

use std::process::ExitCode;

use anyhow::Result;
use rooflight::{Device, ErrorKind};

use crate::print;

/// The option with which a command picks a device.
#[derive(clap::Args)]
pub struct DeviceChoice {
    /// cpu, cuda, cuda:N, wgpu or wgpu:N [default: the best that works]
    #[arg(long)]
    device: Option<String>,
}

impl DeviceChoice {
    pub fn open(&self) -> rooflight::Result<Device> {
        self.device.as_deref().map_or_else(|| Ok(Device::best()), str::parse)
    }

    pub fn names_wgpu(&self) -> bool {
        self.device.as_ref().is_some_and(|name| name.starts_with("wgpu"))
    }

    /// Runs `work` on the device that was named, or else on the best that can do it.
    pub fn run<T>(&self, work: impl Fn(&Device) -> Result<T>) -> Result<T> {
        if self.device.is_some() { work(&self.open()?) } else { or_on_cpu(&self.open()?, work) }
    }
}

/// What is past a GPU's limits goes to the CPU, as f64 must on a Mac.
fn or_on_cpu<T>(device: &Device, work: impl Fn(&Device) -> Result<T>) -> Result<T> {
    let kind = |error: &anyhow::Error| error.downcast_ref().map(rooflight::Error::kind);
    match work(device) {
        Err(error) if !device.is_cpu() && kind(&error) == Some(ErrorKind::Unsupported) => {
            work(&Device::cpu())
        }
        result => result,
    }
}

pub fn run() -> Result<ExitCode> {
    for device in Device::all() {
        print::line(format!("{device:<7} {}", device.description()))?;
    }
    if let Err(error) = Device::cuda(0) {
        print::aside(format!("CUDA is unavailable: {error}"));
    }
    if let Err(error) = Device::wgpu(0) {
        print::aside(format!("wgpu is unavailable: {error}"));
    }
    Ok(ExitCode::SUCCESS)
}

#[cfg(test)]
mod tests {
    use rooflight::{DType, Tensor};

    use super::*;

    #[test]
    fn only_what_wgpu_cannot_do_goes_to_the_cpu() {
        let Ok(wgpu) = Device::wgpu(0) else { return };
        let home =
            |dtype| or_on_cpu(&wgpu, |device| Ok(Tensor::zeros(device, dtype, &[2])?.device().to_string()));
        assert_eq!([DType::F32, DType::F64].map(|dtype| home(dtype).unwrap()), ["wgpu:0", "cpu"]);
    }
}
