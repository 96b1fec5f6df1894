//! Why a case or a cell did not pass.

use std::fmt;

/// Why a case or a cell did not pass.
#[derive(Clone, Debug)]
pub enum Failure {
    /// A result broke the contract.
    Mismatch(String),
    /// A valid call was refused, or the device failed.
    Error(rooflight::Error),
    /// The library or the suite panicked, with this message.
    Panic(String),
}

pub(crate) type Verdict<T = ()> = Result<T, Failure>;

impl From<rooflight::Error> for Failure {
    fn from(error: rooflight::Error) -> Self {
        Self::Error(error)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Mismatch(message) => f.write_str(message),
            Self::Error(error) => write!(f, "{error:?}"),
            Self::Panic(message) => write!(f, "panicked: {message}"),
        }
    }
}

impl std::error::Error for Failure {}

impl Failure {
    /// Says which of a case's several calls gave a mismatch.
    pub(crate) fn during(self, step: impl fmt::Display) -> Self {
        match self {
            Self::Mismatch(message) => Self::Mismatch(format!("{step}: {message}")),
            other => other,
        }
    }
}

/// Runs `work`, and turns a panic into a failure so that the run can go on.
pub(crate) fn contained<T>(work: impl FnOnce() -> Verdict<T>) -> Verdict<T> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).unwrap_or_else(|payload| {
        let message = payload.downcast_ref::<String>().map(String::as_str);
        Err(Failure::Panic(message.or(payload.downcast_ref().copied()).unwrap_or_default().to_owned()))
    })
}
