//! The one error type.

use std::fmt;

/// The result of any fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What kind of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A shape, axis, option or device does not fit the call.
    Argument,
    /// A dtype does not fit the call.
    DType,
    /// The call is valid, but past a limit of the library or the device.
    Unsupported,
    /// A device, its driver or its compiler is missing.
    Unavailable,
    /// The device could not allocate. It still works.
    OutOfMemory,
    /// The driver or the kernel compiler failed.
    Backend,
    /// The caller stopped a simulation.
    Interrupted,
}

/// A failed call. Its message names the op, the argument, what it got and what it needed.
#[derive(Clone)]
pub struct Error(Box<(ErrorKind, String)>);

impl Error {
    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: String) -> Self {
        Self(Box::new((kind, message)))
    }

    /// Puts the name of the failed op before the message.
    #[cold]
    pub(crate) fn in_op(self, op: &str) -> Self {
        Self::new(self.kind(), format!("{op}: {self}"))
    }

    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.0
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.1)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} error: {self}", self.kind())
    }
}

impl std::error::Error for Error {}

/// An [`Error`] of the named kind, with a formatted message.
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::Error::new($crate::ErrorKind::$kind, format!($($message)+))
    };
}

/// Returns an [`Error`] unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($error:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::error::error!($($error)+));
        }
    };
}

pub(crate) use {ensure, error};
