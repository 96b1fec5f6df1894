//! The conformance suite, on the CPU and on CUDA. `rooflight check` runs the same cases.

mod required;

use rooflight::Device;
use rooflight_verify::check::{Depth, Suite};

fn conforms(name: &str) {
    let Some(device) = required::or_skip(name, name.parse::<Device>()) else { return };
    let summary = Suite::new(&device, Depth::Full, "").unwrap().run(|case, outcome| outcome.report(case));
    assert!(summary.failures().is_empty(), "{summary}");
}

#[test]
fn cpu() {
    conforms("cpu");
}

#[test]
fn cuda() {
    conforms("cuda");
}
