//! The conformance suite, on the CPU and on CUDA. `rooflight check` runs the same cases.

mod required;

use rooflight::Device;
use rooflight_verify::check::{Depth, Suite};

fn conforms(name: &str, choose: fn(Suite) -> Suite) {
    let Some(device) = required::or_skip(name, name.parse::<Device>()) else { return };
    let summary =
        choose(Suite::new(&device, Depth::Full, "").unwrap()).run(|case, outcome| outcome.report(case));
    assert!(summary.failures().is_empty(), "{summary}");
}

#[test]
fn a_sample_on_the_cpu() {
    conforms("cpu", |suite| suite.sample(5_000));
}

#[test]
#[ignore = "scripts/thorough runs it"]
fn cpu() {
    conforms("cpu", |suite| suite);
}

#[test]
fn cuda() {
    conforms("cuda", |suite| suite);
}
