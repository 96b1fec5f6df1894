//! Compiles the kernels that the quick suite launches, for each generation of chips. It needs no GPU.
#![cfg(feature = "cuda")]

mod required;

use rooflight::testing;
use rooflight_verify::check::{Depth, Suite};

fn compiles_for(capability: u32) {
    let Some(device) = required::or_skip("nvrtc", testing::cuda_compile_only(capability)) else { return };
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let summary = Suite::new(&device, Depth::Quick, "").unwrap().run_unjudged(threads);
    for (case, failure) in summary.failures() {
        eprintln!("FAILED {case}: {failure}");
    }
    assert!(summary.failures().is_empty(), "{summary}");
}

#[test]
fn sm_75() {
    compiles_for(75);
}

#[test]
fn sm_80() {
    compiles_for(80);
}

#[test]
fn sm_90() {
    compiles_for(90);
}
