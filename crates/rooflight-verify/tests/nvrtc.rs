//! Compiles every kernel for each generation of chips, which share out the quick suite's other variants. It needs no GPU.
#![cfg(feature = "cuda")]

mod required;

use rooflight::testing;
use rooflight_verify::check::{Depth, Suite};

fn compiles_for(capability: u32, share: usize) {
    let Some(device) = required::or_skip("nvrtc", testing::cuda_compile_only(capability)) else { return };
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let summary = Suite::new(&device, Depth::Quick, "").unwrap().share(share, 3).run_unjudged(threads);
    for (case, failure) in summary.failures() {
        eprintln!("FAILED {case}: {failure}");
    }
    assert!(summary.failures().is_empty(), "{summary}");
}

#[test]
fn sm_75() {
    compiles_for(75, 0);
}

#[test]
fn sm_80() {
    compiles_for(80, 1);
}

#[test]
fn sm_90() {
    compiles_for(90, 2);
}
