//! Times the benchmark's grid through this crate and through candle's own ops, and prints a Markdown table.
//!
//! A time includes the host's cost and the result's allocation. On the CPU, set `MALLOC_MMAP_MAX_=0` and a huge
//! `MALLOC_TRIM_THRESHOLD_`, or both sides pay for page faults.

mod cells;

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use candle_core::{DType, Device, Tensor};
use cells::{Cell, Op};
use clap::Parser;

const CPU_SHRINK: usize = 16;
/// Calls take turns with sets of inputs that together are past any cache, unless one set is under a MiB.
const UNCACHED_BYTES: usize = 256 << 20;
const SAMPLES: usize = 5;
const SAMPLE_TIME: Duration = Duration::from_millis(20);

/// Times rooflight-candle beside candle's own ops.
#[derive(Parser)]
struct Arguments {
    /// Only the cells whose names contain this
    #[arg(default_value = "")]
    filter: String,
    /// Use the CPU, even in a build with the feature `cuda`
    #[arg(long)]
    cpu: bool,
}

/// Against candle in f64. The error is measured against each result and the typical one.
fn verify(cell: &Cell, inputs: &[Tensor], candle: &Op) -> Result<()> {
    // Not all of candle's ops take f64.
    let dtype = if cell.name.contains("norm") { DType::F32 } else { DType::F64 };
    // On CUDA, candle's argmax need not take the first of a tie.
    let device = inputs[0].device();
    let home = if cell.name.starts_with("argmax") { &Device::Cpu } else { device };
    let widened = inputs.iter().map(|x| x.to_device(home)?.to_dtype(dtype));
    let want = candle(&widened.collect::<Result<Vec<_>, _>>()?)?.to_device(device)?.to_dtype(DType::F64)?;
    let got = (cell.rooflight)(inputs)?;
    let relative = match got.dtype() {
        DType::F32 => 1e-5,
        dtype => {
            if dtype.is_int() {
                0.0
            } else {
                2f64.powi(-7)
            }
        }
    };
    let allowed = (want.abs()?.broadcast_add(&want.abs()?.mean_all()?)? * relative)?;
    let right = (got.to_dtype(DType::F64)? - want)?.abs()?.le(&allowed)?;
    ensure!(right.min_all()?.to_scalar::<u8>()? == 1, "rooflight gave a wrong result for {}", cell.name);
    Ok(())
}

/// The microseconds of a call, the host's cost included, over whole turns through the sets.
fn sample(device: &Device, op: &Op, sets: &[Vec<Tensor>], turns: usize) -> Result<f64> {
    device.synchronize()?;
    let (start, mut results) = (Instant::now(), vec![None; sets.len()]);
    for set in (0..sets.len()).cycle().take(turns * sets.len()) {
        // Results take turns too, and each frees its memory just before its set comes round again.
        results[set] = None;
        results[set] = Some(op(&sets[set])?);
    }
    device.synchronize()?;
    Ok(start.elapsed().as_secs_f64() * 1e6 / (turns * sets.len()) as f64)
}

fn median(device: &Device, op: &Op, sets: &[Vec<Tensor>]) -> Result<f64> {
    sample(device, op, sets, 1)?;
    let turn = sample(device, op, sets, 1)? * sets.len() as f64;
    let turns = (SAMPLE_TIME.as_secs_f64() * 1e6 / turn).ceil() as usize;
    let mut times = (0..SAMPLES).map(|_| sample(device, op, sets, turns)).collect::<Result<Vec<_>>>()?;
    times.sort_by(f64::total_cmp);
    Ok(times[SAMPLES / 2])
}

fn main() -> Result<()> {
    let Arguments { filter, cpu } = Arguments::parse();
    let device = if cpu { Device::Cpu } else { Device::cuda_if_available(0)? };
    let mut cells = cells::grid(&device, if device.is_cpu() { CPU_SHRINK } else { 1 });
    cells.retain(|cell| cell.name.contains(&filter));
    ensure!(!cells.is_empty(), "no cell's name contains {filter:?}");

    println!("| Cell | rooflight, µs | candle, µs | Ratio |\n| --- | ---: | ---: | ---: |");
    let mut logarithms = Vec::new();
    for cell in &cells {
        let mut sets = vec![(cell.inputs)()?];
        if let Some(candle) = cell.candle.as_ref().filter(|_| cell.comparable) {
            verify(cell, &sets[0], candle)?;
        }
        let bytes: usize = sets[0].iter().map(|x| x.elem_count() * x.dtype().size_in_bytes()).sum();
        while bytes >= 1 << 20 && sets.len() * bytes < UNCACHED_BYTES {
            sets.push((cell.inputs)()?);
        }
        let ours = median(&device, &cell.rooflight, &sets)?;
        // candle refuses some dtypes on some devices.
        match cell
            .candle
            .as_ref()
            .filter(|candle| candle(&sets[0]).inspect_err(|error| eprintln!("{error}")).is_ok())
        {
            Some(candle) => {
                let theirs = median(&device, candle, &sets)?;
                logarithms.push((theirs / ours).ln());
                println!("| {} | {ours:.1} | {theirs:.1} | {:.1} |", cell.name, theirs / ours);
            }
            None => println!("| {} | {ours:.1} | | |", cell.name),
        }
    }
    let mean = (logarithms.iter().sum::<f64>() / logarithms.len().max(1) as f64).exp();
    println!(
        "\nOver the {} cells that candle runs, the geometric mean of the ratio is {mean:.1}.",
        logarithms.len()
    );
    Ok(())
}
