//! Compiles kernels of your own against rooflight's CUDA header, and runs them on rooflight's tensors.

use std::error::Error;

use cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg};
use cudarc::nvrtc::{CompileOptions, compile_ptx_with_opts};
use rooflight::{DType, Device, LinearScan, Random, Scan, Tensor, bf16};

const KERNELS: &str = r#"
// A random walk with a step for each thread. It leaves the places before each step, and four totals.
extern "C" __global__ void walk(unsigned long long seed, float* places, unsigned short* rounded, float* totals) {
  using namespace rooflight;
  const unsigned step = threadIdx.x;
  const uint4 words = philox(seed, 0, step / 4);
  const float2 pair = step % 4 < 2 ? normal_pair(words.x, words.y) : normal_pair(words.z, words.w);
  const float move = step % 2 ? pair.y : pair.x;

  const Scanned<float> place = block_scan(move);
  places[step] = place.before, rounded[step] = to_bf16(place.before);
  const float squares = block_sum(powi(move, 2)), first_warp = warp_sum(move);
  const float weak = uniform(xorshift32(xorshift32_key(seed, 0), 0).x);
  if (step == 0) totals[0] = squares, totals[1] = first_warp, totals[2] = weak, totals[3] = powi(1.0001f, 100000);
}

// h = a * h + b, by scans with an operator that does not commute: through the block, and backwards in eights.
extern "C" __global__ void recur(const float* a, const float* b, float* forwards, float* backwards, float* last) {
  using namespace rooflight;
  struct Step { float gain, value; short count; };
  const auto then = [](Step earlier, Step later) {
    return Step{earlier.gain * later.gain, later.gain * earlier.value + later.value, short(earlier.count + later.count)};
  };
  const Step own{a[threadIdx.x], b[threadIdx.x], 1};
  const Scanned<Step> block = block_scan(then, Step{1, 0, 0}, own);
  forwards[block.before.count] = then(block.before, own).value;
  backwards[threadIdx.x] = warp_inclusive_scan<8, true>(then, own).value;
  if (threadIdx.x == 0) *last = block.total.value;
}
"#;
const STEPS: usize = 256;
const SEED: u64 = 42;

fn compile() -> Result<cudarc::nvrtc::Ptx, Box<dyn Error>> {
    let options = CompileOptions { options: vec!["--std=c++17".into()], ..Default::default() };
    Ok(compile_ptx_with_opts(format!("{}{KERNELS}", rooflight::blocks::CUDA), options)?)
}

/// Runs one block of a kernel whose arguments are these words and then these tensors.
fn launch<const N: usize>(
    name: &str,
    threads: usize,
    words: &[u64],
    tensors: [&mut Tensor; N],
) -> Result<(), Box<dyn Error>> {
    // The default stream keeps in order with rooflight's own.
    let context = CudaContext::new(0)?;
    let (stream, kernel) = (context.default_stream(), context.load_module(compile()?)?.load_function(name)?);
    let addresses = tensors.map(|tensor| tensor.view_mut().as_mut_ptr().addr() as u64);
    let config = LaunchConfig { grid_dim: (1, 1, 1), block_dim: (threads as u32, 1, 1), shared_mem_bytes: 0 };
    let mut launch = stream.launch_builder(&kernel);
    for word in words.iter().chain(&addresses) {
        launch.arg(word);
    }
    // SAFETY: both callers give their kernel's arguments, and the tensors have room for what it writes.
    unsafe { launch.launch(config)? };
    Ok(stream.synchronize()?)
}

fn walk(device: &Device) -> Result<(), Box<dyn Error>> {
    let mut places = Tensor::zeros(device, DType::F32, &[STEPS])?;
    let (mut rounded, mut totals) =
        (Tensor::zeros(device, DType::BF16, &[STEPS])?, Tensor::zeros(device, DType::F32, &[4])?);
    launch("walk", STEPS, &[SEED], [&mut places, &mut rounded, &mut totals])?;

    let moves = Random::normal(SEED).run(device, DType::F32, &[STEPS])?;
    let expected = Scan::sum().exclusive(true).run(device, &moves)?.to_vec::<f32>()?;
    let weak =
        Random::uniform(SEED).generator(rooflight::Generator::Xorshift32).run(device, DType::F32, &[])?;
    let (places, totals) = (places.to_vec::<f32>()?, totals.to_vec::<f32>()?);
    let squares: f32 = moves.to_vec::<f32>()?.iter().map(|step| step * step).sum();
    assert!(places.iter().zip(&expected).all(|(place, expected)| (place - expected).abs() < 1e-4));
    assert!(places.iter().map(|&place| bf16::from_f32(place)).eq(rounded.to_vec::<bf16>()?));
    assert!((totals[0] - squares).abs() < 1e-2 && (totals[1] - expected[32]).abs() < 1e-4);
    assert_eq!([totals[2]], weak.to_vec::<f32>()?[..]);
    assert!((totals[3] - 22_052.0).abs() < 0.2);
    println!("the walk comes to {} before its last step, as rooflight's own ops say", places[STEPS - 1]);
    Ok(())
}

fn recur(device: &Device) -> Result<(), Box<dyn Error>> {
    const LENGTH: usize = 160;
    // Signs and whole numbers round nothing, so every order but the right one shows.
    let signs: Vec<f32> = (0..LENGTH).map(|at| if at % 7 < 3 { -1.0 } else { 1.0 }).collect();
    let terms: Vec<f32> = (0..LENGTH).map(|at| (at * at % 11) as f32).collect();
    let shaped = |values: &[f32], shape: &[usize]| Tensor::from_slice(device, values, shape);
    let (mut a, mut b) = (shaped(&signs, &[LENGTH])?, shaped(&terms, &[LENGTH])?);
    let zeros = |length| Tensor::zeros(device, DType::F32, &[length]);
    let (mut forwards, mut backwards, mut last) = (zeros(LENGTH)?, zeros(LENGTH)?, zeros(1)?);
    launch("recur", LENGTH, &[], [&mut a, &mut b, &mut forwards, &mut backwards, &mut last])?;

    let expected = LinearScan::new(&a).run(device, &b)?.to_vec::<f32>()?;
    assert_eq!(forwards.to_vec::<f32>()?, expected);
    assert_eq!(last.to_vec::<f32>()?, expected[LENGTH - 1..]);
    let (a, b) = (shaped(&signs, &[LENGTH / 8, 8])?, shaped(&terms, &[LENGTH / 8, 8])?);
    let expected = LinearScan::new(&a).reverse(true).run(device, &b)?;
    assert_eq!(backwards.to_vec::<f32>()?, expected.to_vec::<f32>()?);
    println!("the recurrence agrees with rooflight's linear_scan in both directions");
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let device = Device::cuda(0)?;
    walk(&device)?;
    recur(&device)
}

#[test]
fn it_compiles_and_agrees_with_the_ops() -> Result<(), Box<dyn Error>> {
    let required = |name| std::env::var("ROOFLIGHT_REQUIRE").is_ok_and(|names| names.contains(name));
    if required("nvrtc") {
        let ptx = compile()?.to_src();
        assert!(ptx.contains(".entry walk") && ptx.contains(".entry recur"));
    }
    if required("cuda") || Device::cuda(0).is_ok() { main() } else { Ok(()) }
}
