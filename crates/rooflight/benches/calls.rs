//! The nanoseconds that a call on 64 elements takes on the CPU, into an output.

use std::time::Instant;

use rooflight::{Binary, DType, Device, LayerNorm, Random, Reduce, Result, RmsNorm, Scan, Softmax, Tensor};

const CALLS: u32 = 20_000;
const SAMPLES: usize = 31;

fn report(name: &str, mut call: impl FnMut() -> Result<()>) -> Result<()> {
    let sample = |_| {
        let start = Instant::now();
        (0..CALLS).try_for_each(|_| call()).map(|()| start.elapsed() / CALLS)
    };
    let mut times = (0..SAMPLES).map(sample).collect::<Result<Vec<_>>>()?;
    times.sort();
    println!("{name:10} {:5} ns", times[SAMPLES / 2].as_nanos());
    Ok(())
}

fn main() -> Result<()> {
    let cpu = &Device::cpu();
    let x = Random::normal(1).run(cpu, DType::F32, &[64])?;
    let (mut out, mut total) = (Tensor::zeros(cpu, DType::F32, &[64])?, Tensor::zeros(cpu, DType::F32, &[])?);
    report("add", || Binary::add().run_into(cpu, &x, &x, &mut out))?;
    report("sum", || Reduce::sum().run_into(cpu, &x, &mut total))?;
    report("cumsum", || Scan::sum().run_into(cpu, &x, &mut out))?;
    report("softmax", || Softmax::new().run_into(cpu, &x, &mut out))?;
    report("rms_norm", || RmsNorm::new(1e-5).weight(&x).run_into(cpu, &x, &mut out))?;
    report("layer_norm", || LayerNorm::new(1e-5).weight(&x).bias(&x).run_into(cpu, &x, &mut out))
}
