//! For each family: how to call the library, and the reference that says what it must give.

pub mod compact;
pub mod count;
pub mod fold;
pub mod fuse;
pub mod glu;
pub mod gradient;
pub mod linear;
pub mod map;
pub mod moments;
pub mod norm;
pub mod paths;
pub mod program;
pub mod quantize;
pub mod random;
pub mod reduce;
pub mod rope;
pub mod sample;
pub mod scan;
mod segments;
pub mod sequences;
pub mod sobol;
pub mod softmax;
pub mod top_k;
pub mod unary;
pub mod variates;

use std::fmt;

pub use fold::Fold;

/// Writes an op's name, then those of its options that are set.
fn describe(f: &mut fmt::Formatter<'_>, name: &str, options: &[(bool, fmt::Arguments<'_>)]) -> fmt::Result {
    let set: Vec<_> = options.iter().filter(|(set, _)| *set).map(|(_, option)| option.to_string()).collect();
    if set.is_empty() { f.write_str(name) } else { write!(f, "{name}({})", set.join(",")) }
}
