//! The conformance suite on wgpu, and the translation of every shader that it compiles for Metal and DX12.
//!
//! lavapipe takes half an hour to compile the whole suite's shaders. So each of its four set-ups runs the quick
//! suite, and its own twelfth of the full one.
#![cfg(feature = "wgpu")]

mod required;
mod translation;

use std::process::Command;

use rooflight::{Device, testing};
use rooflight_verify::check::{Depth, Suite};

const WIDTH: &str = "LP_NATIVE_VECTOR_WIDTH";

fn conforms_and_translates(device: &Device, suites: impl IntoIterator<Item = Suite>) {
    for suite in suites {
        let summary = suite.run(|case, outcome| outcome.report(case));
        assert!(summary.failures().is_empty(), "{summary}");
        println!("{}: {summary}", device.description());
    }
    let mut count = 0;
    for shader in testing::wgpu_shaders(device) {
        let (variant, module) = shader.unwrap();
        assert_eq!(translation::check(&module), Ok(()), "{variant}");
        count += 1;
    }
    assert!(count > 100, "the suite compiled only {count} shaders");
    println!("{count} shaders translated");
}

fn adapters() -> impl Iterator<Item = Device> {
    required::or_skip("wgpu", Device::wgpu(0))
        .into_iter()
        .chain((1..).map_while(|ordinal| Device::wgpu(ordinal).ok()))
}

#[test]
fn hardware() {
    for device in adapters().filter(|device| !testing::wgpu_traits(device).unwrap().software) {
        conforms_and_translates(&device, [Suite::new(&device, Depth::Full, "").unwrap()]);
    }
}

/// The driver reads its width once, so the test runs again in a process that has it set.
fn lavapipe(test: &str, share: usize, lanes: usize, subgroups: bool) {
    let bits = (32 * lanes).to_string();
    if std::env::var(WIDTH).as_ref() != Ok(&bits) {
        let mut again = Command::new(std::env::current_exe().unwrap());
        // Its cache does not tell one width from another.
        again
            .args(["--exact", test, "--nocapture"])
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
        let mut paths = testing::forced_paths(&device).unwrap().into_iter();
        device = paths.find(|(path, _)| *path == "no-subgroups").unwrap().1;
    }
    let [quick, full] = [Depth::Quick, Depth::Full].map(|depth| Suite::new(&device, depth, "").unwrap());
    conforms_and_translates(&device, [quick, full.share(share, 12)]);
}

#[test]
fn lavapipe_4_lanes() {
    lavapipe("lavapipe_4_lanes", 0, 4, true);
}

#[test]
fn lavapipe_8_lanes() {
    lavapipe("lavapipe_8_lanes", 1, 8, true);
}

#[test]
fn lavapipe_16_lanes() {
    lavapipe("lavapipe_16_lanes", 2, 16, true);
}

#[test]
fn lavapipe_without_subgroups() {
    lavapipe("lavapipe_without_subgroups", 3, 8, false);
}

#[test]
fn the_traps_of_metal_are_caught() {
    let verdict = |result: &str| {
        let source = format!(
            "@group(0) @binding(0) var<storage, read_write> word: u32;
             @compute @workgroup_size(64) fn main() {{ let x = bitcast<f32>(word); word = u32({result}); }}"
        );
        translation::check(&naga::front::wgsl::parse_str(&source).unwrap())
    };
    assert_eq!(verdict("subgroupAdd(word) + u32(x < 1.0)"), Ok(()));
    assert_eq!(verdict("subgroupAdd(u64(word))").unwrap_err(), "main has a 64-bit subgroup operation");
    assert_eq!(
        verdict("subgroupShuffleXor(i64(word), 1u)").unwrap_err(),
        "main has a 64-bit subgroup operation"
    );
    assert_eq!(verdict("x != x").unwrap_err(), "main has a NaN test by comparison");
    assert_eq!(verdict("!(x <= x)").unwrap_err(), "main has a NaN test by comparison");
}
