//! What a call on CUDA costs the host: beside a bare launch, and the first time, from a cold and a warm kernel cache.

use std::error::Error;
use std::ffi::CString;
use std::process::Command;
use std::time::{Duration, Instant};

use cudarc::driver::{CudaContext, result};
use rooflight::{
    Binary, Device, LayerNorm, Random, Reduce, RmsNorm, Rope, Sample, Scan, Softmax, Tensor, bf16,
};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Few enough that the driver's queue never fills, which would time the GPU.
const CALLS: u32 = 200;
const SAMPLES: usize = 101;
const LENGTH: usize = 4096;
/// Odd, and long enough for a cluster: the kind of row whose kernels are the slowest to compile.
const VOCABULARY: usize = 50_257;

/// One row of a decode step. They are uploaded, so that no kernel has run before the one that is timed.
struct Tensors {
    x: Tensor,
    weight: Tensor,
    table: Tensor,
    out: Tensor,
    logits: Tensor,
    total: Tensor,
    index: Tensor,
    tokens: Tensor,
}

impl Tensors {
    fn new(device: &Device) -> Result<Self> {
        let values: Vec<_> = (0..2 * VOCABULARY).map(|i| bf16::from_f32((i as f32).sin())).collect();
        let halves = |shape: &[usize]| Tensor::from_slice(device, &values[..shape.iter().product()], shape);
        Ok(Self {
            x: halves(&[1, LENGTH])?,
            weight: halves(&[LENGTH])?,
            table: halves(&[1, LENGTH / 2])?,
            out: halves(&[1, LENGTH])?,
            logits: halves(&[2, VOCABULARY])?,
            total: halves(&[])?,
            index: Tensor::from_slice(device, &[0i64], &[])?,
            tokens: Tensor::from_slice(device, &[0i64; 2], &[2])?,
        })
    }
}

type Op = fn(&Device, &mut Tensors) -> rooflight::Result<()>;

const OPS: [(&str, Op); 12] = [
    ("add", |gpu, t| Binary::add().run_into(gpu, &t.x, &t.x, &mut t.out)),
    ("sum", |gpu, t| Reduce::sum().run_into(gpu, &t.x, &mut t.total)),
    ("argmax", |gpu, t| Reduce::argmax().run_into(gpu, &t.x, &mut t.index)),
    ("cumsum", |gpu, t| Scan::sum().run_into(gpu, &t.x, &mut t.out)),
    ("softmax", |gpu, t| Softmax::new().run_into(gpu, &t.x, &mut t.out)),
    ("rms_norm", |gpu, t| RmsNorm::new(1e-5).weight(&t.weight).run_into(gpu, &t.x, &mut t.out)),
    ("layer_norm", |gpu, t| {
        LayerNorm::new(1e-5).weight(&t.weight).bias(&t.weight).run_into(gpu, &t.x, &mut t.out)
    }),
    ("rope", |gpu, t| Rope::new(&t.table, &t.table).run_into(gpu, &t.x, &mut t.out)),
    ("normal", |gpu, t| Random::normal(1).run_into(gpu, &mut t.out)),
    ("argmax of logits", |gpu, t| Reduce::argmax().axis(-1).run_into(gpu, &t.logits, &mut t.tokens)),
    ("softmax of logits", |gpu, t| Softmax::new().run_in_place(gpu, &mut t.logits)),
    ("sample of logits", |gpu, t| Sample::new(1, 0).top_p(0.9).run_into(gpu, &t.logits, &mut t.tokens)),
];

fn time_per_call(device: &Device, mut call: impl FnMut() -> Result<()>) -> Result<Duration> {
    device.synchronize()?;
    let start = Instant::now();
    (0..CALLS).try_for_each(|_| call())?;
    Ok(start.elapsed() / CALLS)
}

fn median_microseconds(times: impl Iterator<Item = Duration>) -> f64 {
    let mut times: Vec<_> = times.collect();
    times.sort();
    times[times.len() / 2].as_secs_f64() * 1e6
}

/// The milliseconds to the end of an op's first call, in a new process.
fn first_call(name: &str, cache: &tempfile::TempDir) -> Result<f64> {
    let mut child = Command::new(std::env::current_exe()?);
    let output = child.args(["--first", name]).env("ROOFLIGHT_CACHE_DIR", cache.path()).output()?;
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into());
    }
    Ok(String::from_utf8(output.stdout)?.parse()?)
}

fn main() -> Result<()> {
    let gpu = Device::cuda(0)?;
    let mut tensors = Tensors::new(&gpu)?;
    if let [_, flag, wanted] = &std::env::args().collect::<Vec<_>>()[..]
        && flag == "--first"
    {
        let (_, op) = OPS.iter().find(|(name, _)| name == wanted).ok_or("no such op")?;
        let start = Instant::now();
        op(&gpu, &mut tensors).and_then(|()| gpu.synchronize())?;
        print!("{}", start.elapsed().as_secs_f64() * 1e3);
        return Ok(());
    }

    let stream = CudaContext::new(0)?.new_stream()?;
    // SAFETY: the stream outlives the device.
    let gpu = unsafe { gpu.on_cuda_stream(stream.cu_stream().cast())? };
    let empty =
        CString::new(cudarc::nvrtc::compile_ptx("extern \"C\" __global__ void empty() {}")?.to_src())?;
    // SAFETY: the text is PTX that has this kernel, and the module stays loaded.
    let empty = unsafe {
        result::module::get_function(result::module::load_data(empty.as_ptr().cast())?, c"empty".into())?
    };
    let bare = || {
        // SAFETY: the kernel has no parameters.
        unsafe { result::launch_kernel(empty, (1, 1, 1), (32, 1, 1), 0, stream.cu_stream(), &mut [])? };
        Ok(())
    };

    println!("| Op | A call, µs | Over a bare launch, µs | First call, cold, ms | Warm, ms |");
    println!("| --- | ---: | ---: | ---: | ---: |");
    for (name, op) in OPS {
        let turn = |_| Ok([time_per_call(&gpu, || Ok(op(&gpu, &mut tensors)?))?, time_per_call(&gpu, bare)?]);
        let turns = (0..SAMPLES).map(turn).collect::<Result<Vec<_>>>()?;
        let [call, launch] = [0, 1].map(|who| median_microseconds(turns.iter().map(|turn| turn[who])));
        let cache = tempfile::tempdir()?;
        let (cold, warm) = (first_call(name, &cache)?, first_call(name, &cache)?);
        println!("| {name} | {call:.2} | {:.2} | {cold:.0} | {warm:.1} |", call - launch);
    }
    Ok(())
}
