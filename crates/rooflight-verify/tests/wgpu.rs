//! The conformance suite on wgpu.
//!
//! lavapipe takes an hour to compile even the quick suite's shaders. So each set-up runs the cases that reach every kernel,
//! and a sample of its own from the other quick cases and from the stalled scans.
#![cfg(feature = "wgpu")]

mod required;

use std::process::Command;

use rooflight::{Device, testing};
use rooflight_verify::bench::{Bench, Workloads};
use rooflight_verify::check::{Depth, Suite};

const WIDTH: &str = "LP_NATIVE_VECTOR_WIDTH";

fn conforms(device: &Device, suite: Suite) {
    let summary = suite.run(|case, outcome| outcome.report(case));
    assert!(summary.failures().is_empty(), "{summary}");
    println!("{}: {summary}", device.description());
}

fn adapters() -> impl Iterator<Item = Device> {
    required::or_skip("wgpu", Device::wgpu(0))
        .into_iter()
        .chain((1..).map_while(|ordinal| Device::wgpu(ordinal).ok()))
}

/// The adapter whose name starts so, with no subgroups, 64-bit integers or timestamps, as a virtual Mac's is.
fn without_features(name: &str) -> Device {
    let adapters = pollster::block_on(wgpu::Instance::default().enumerate_adapters(wgpu::Backends::PRIMARY));
    let adapter = adapters.iter().find(|adapter| adapter.get_info().name.starts_with(name)).unwrap();
    let request = wgpu::DeviceDescriptor { required_limits: adapter.limits(), ..Default::default() };
    let (device, queue) = pollster::block_on(adapter.request_device(&request)).unwrap();
    Device::from_wgpu_31(&device, &queue).unwrap()
}

#[test]
fn the_benchmark_times_an_adapter_that_has_no_timestamps() {
    let Some(device) = adapters().next().map(|_| without_features("")) else { return };
    assert!(testing::is_timed_by_host(&device));
    let bench = Bench::new(&device, Workloads::Ops, true, "rms_norm bf16 [1,4096]").unwrap();
    let report = bench.run(|_| {}).unwrap();
    assert!(matches!(report.rows(), [(_, Ok(measured))] if measured.seconds > 0.0), "{:?}", report.rows());
}

#[test]
fn hardware() {
    for device in adapters().filter(|device| !testing::wgpu_traits(device).unwrap().software) {
        conforms(&device, Suite::new(&device, Depth::Full, "").unwrap());
    }
}

/// Such as SwiftShader, or WARP on Windows.
#[test]
fn other_software() {
    let is_other = |device: &Device| {
        testing::wgpu_traits(device).unwrap().software && !device.description().starts_with("llvmpipe")
    };
    for device in adapters().filter(is_other) {
        conforms(&device, Suite::new(&device, Depth::Quick, "").unwrap().core());
    }
}

/// The driver reads its width once, so the test runs again in a process that has it set.
fn lavapipe(test: &str, lanes: usize, subgroups: bool, turn: usize, cases: usize) {
    let bits = (32 * lanes).to_string();
    if std::env::var(WIDTH).as_ref() != Ok(&bits) {
        let mut again = Command::new(std::env::current_exe().unwrap());
        // Its cache does not tell one width from another.
        again
            .args(["--exact", test, "--include-ignored", "--nocapture"])
            .env(WIDTH, bits)
            .env("MESA_SHADER_CACHE_DISABLE", "true");
        // Compiling takes far longer than running, and a fifth less without LLVM's passes.
        again.env("GALLIVM_PERF", "nopt");
        return assert!(again.status().unwrap().success());
    }
    let Some(mut device) = adapters().find(|device| device.description().starts_with("llvmpipe")) else {
        return println!("skipped, since no adapter is lavapipe");
    };
    assert!(device.description().contains(&format!("{bits} bits")), "{}", device.description());
    if !subgroups {
        device = without_features("llvmpipe");
    }
    for (filter, count) in [("", cases), ("@stalled", cases / 4)] {
        let suite = Suite::new(&device, Depth::Quick, filter).unwrap();
        let parts = suite.names().len().div_ceil(count).max(1);
        conforms(&device, suite.share(turn % parts, parts));
    }
}

#[test]
fn lavapipe_sample() {
    lavapipe("lavapipe_sample", 8, true, 0, 40);
}

#[test]
#[ignore = "scripts/thorough runs it"]
fn lavapipe_4_lanes() {
    lavapipe("lavapipe_4_lanes", 4, true, 1, 120);
}

#[test]
#[ignore = "scripts/thorough runs it"]
fn lavapipe_8_lanes() {
    lavapipe("lavapipe_8_lanes", 8, true, 2, 120);
}

#[test]
#[ignore = "scripts/thorough runs it"]
fn lavapipe_16_lanes() {
    lavapipe("lavapipe_16_lanes", 16, true, 3, 120);
}

#[test]
#[ignore = "scripts/thorough runs it"]
fn lavapipe_without_subgroups() {
    lavapipe("lavapipe_without_subgroups", 8, false, 4, 120);
}
