//! Compiles CUDA's kernels, which needs no GPU. In the sweep each generation of chips gets every kernel, and its share of
//! the quick suite's other variants.
#![cfg(feature = "cuda")]

mod required;

use rooflight::testing;
use rooflight_verify::check::{Depth, Suite};

fn compiles_for(capability: u32, choose: impl FnOnce(Suite) -> Suite) {
    let Some(device) = required::or_skip("nvrtc", testing::cuda_compile_only(capability)) else { return };
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let summary = choose(Suite::new(&device, Depth::Quick, "").unwrap()).run_unjudged(threads);
    for (case, failure) in summary.failures() {
        eprintln!("FAILED {case}: {failure}");
    }
    assert!(summary.failures().is_empty(), "{summary}");
}

#[test]
fn every_kernel_and_a_sample_of_the_variants() {
    compiles_for(90, |suite| suite.sample(60));
}

#[test]
#[ignore = "scripts/thorough runs it"]
fn sweep() {
    for (share, capability) in [75, 80, 90].into_iter().enumerate() {
        compiles_for(capability, |suite| suite.share(share, 3));
    }
}
