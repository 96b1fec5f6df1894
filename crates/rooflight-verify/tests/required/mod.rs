//! What a test does when its device is missing.

use rooflight::{ErrorKind, Result};

/// Skips the test for what is unavailable, unless the comma-separated `ROOFLIGHT_REQUIRE` has its `name`.
pub fn or_skip<T>(name: &str, opened: Result<T>) -> Option<T> {
    let required = std::env::var("ROOFLIGHT_REQUIRE").unwrap_or_default();
    let required = required.split(',').any(|entry| entry.trim().split(':').next() == Some(name));
    match opened {
        Ok(opened) => Some(opened),
        Err(error) if error.kind() == ErrorKind::Unavailable && !required => {
            eprintln!("skipped, since {name} is unavailable: {error}");
            None
        }
        Err(error) => panic!("cannot use {name}: {error}"),
    }
}
