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

/// Demands an error of this kind whose message has `words` in it.
pub(crate) fn refused<T>(outcome: Verdict<T>, kind: rooflight::ErrorKind, words: &str) -> Verdict {
    let got = match outcome {
        Err(Failure::Error(error)) if error.kind() == kind && error.to_string().contains(words) => {
            return Ok(());
        }
        Err(Failure::Error(error)) => format!("got {error:?}"),
        Err(failure) => return Err(failure),
        Ok(_) => "it ran".to_owned(),
    };
    Err(Failure::Mismatch(format!("{got}, and should have been refused as {kind:?} with {words:?}")))
}

/// Runs `work`, and turns a panic into a failure so that the run can go on.
pub(crate) fn contained<T>(work: impl FnOnce() -> Verdict<T>) -> Verdict<T> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).unwrap_or_else(|payload| {
        let message = payload.downcast_ref::<String>().map(String::as_str);
        Err(Failure::Panic(message.or(payload.downcast_ref().copied()).unwrap_or_default().to_owned()))
    })
}
