//! The ops by their names, and how each is written.

use anyhow::{Context, Result};
use rooflight_signatures::{Parameter, ParameterType, Signature};

use super::names::choices;
use super::options::flag;

pub fn named(name: &str) -> Result<&'static Signature> {
    rooflight_signatures::named(name).with_context(|| {
        let closest =
            choices(rooflight_signatures::all().iter().map(Signature::short_name).collect(), Some(name));
        format!("unknown op {name:?}; {closest}, and `rooflight run --help` lists them all")
    })
}

/// Its inputs, and its options with their defaults.
pub fn usage(signature: &Signature) -> String {
    let (inputs, options) = signature.parameters.split_at(signature.positional);
    let inputs = inputs.iter().map(|own| match own.default {
        Some(_) => format!("[{}]", own.name.to_uppercase()),
        None => own.name.to_uppercase(),
    });
    let option = |own: &Parameter| match own.default {
        None | Some("None" | "False") => flag(own.name),
        Some(default) => format!("{}={default}", flag(own.name)),
    };
    let options = options.iter().filter(|own| own.takes != ParameterType::Device).map(option);
    inputs.chain(options).collect::<Vec<_>>().join(" ")
}

/// The end of `run --help`: the ops, grouped by their usage.
pub fn help() -> String {
    const NAMES_PER_LINE: usize = 10;
    let mut text = String::from("Ops, with their inputs, options and defaults:\n");
    for group in rooflight_signatures::all().chunk_by(|a, b| usage(a) == usage(b)) {
        let names: Vec<_> = group.iter().map(Signature::short_name).collect();
        text.extend(names.chunks(NAMES_PER_LINE).map(|line| format!("  {}\n", line.join(" "))));
        text += &format!("      {}\n", usage(&group[0]));
    }
    text + "\nExample: rooflight run softmax '[[1,2],[3,4]]' --axis 0"
}
