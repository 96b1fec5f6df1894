//! Printing that does not panic, as `println!` and `eprintln!` do on a full disk.

use std::fmt::Display;
use std::io::{Write, stderr, stdout};

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressStyle};

pub const FAILURE: &str = "cannot print";

/// A line on stdout.
pub fn line(text: impl Display) -> Result<()> {
    writeln!(stdout(), "{text}").context(FAILURE)
}

/// A line on stderr. If that fails, there is nowhere left to say so.
pub fn aside(text: impl Display) {
    _ = writeln!(stderr(), "{text}");
}

/// Draws on stderr, if that is a terminal.
pub fn progress_bar(steps: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {elapsed} {wide_msg}");
    ProgressBar::new(steps as u64).with_style(style.expect("the template is valid"))
}
