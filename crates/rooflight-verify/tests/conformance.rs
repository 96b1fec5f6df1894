//! The conformance suite, on every device that is present. `rooflight check` runs the same cases.

mod required;

use rooflight::Device;
use rooflight_verify::check::{Depth, Outcome, Suite};

fn conforms(name: &str) {
    let Some(device) = required::or_skip(name, name.parse::<Device>()) else { return };
    let summary = Suite::new(&device, Depth::Full, "").unwrap().run(|case, outcome| match outcome {
        Outcome::Passed => {}
        Outcome::Failed(failure) => eprintln!("FAILED {case}: {failure}"),
        Outcome::Skipped(reason) => eprintln!("skipped {case}: {reason}"),
    });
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
