//! The progress bar of the long commands.

use indicatif::{ProgressBar, ProgressStyle};

/// Draws on stderr, if that is a terminal.
pub fn bar(steps: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {elapsed} {wide_msg}");
    ProgressBar::new(steps as u64).with_style(style.expect("the template is valid"))
}
