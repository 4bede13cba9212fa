//! How a call to a provider fails, in terms that say what to do next.

use std::{fmt, time::Duration};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
#[error("{kind}: {message}")]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
    /// How long the provider asked us to wait.
    pub retry_after: Option<Duration>,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum ErrorKind {
    /// The provider has no such VM to give at present.
    Capacity,
    /// The account may not have more.
    Quota,
    /// The credentials are missing, wrong or not enough. They should be read again.
    Auth,
    /// The request will never be accepted as it is.
    Invalid,
    Throttled,
    /// The call may or may not have taken effect.
    Transient,
    NotFound,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), retry_after: None }
    }
}

impl ErrorKind {
    /// Whether the provider definitely did not do it, and would not if asked again at once.
    pub fn is_refusal(self) -> bool {
        matches!(self, Self::Capacity | Self::Quota | Self::Auth | Self::Invalid)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Capacity => "Capacity",
            Self::Quota => "Quota",
            Self::Auth => "Auth",
            Self::Invalid => "Invalid",
            Self::Throttled => "Throttled",
            Self::Transient => "Transient",
            Self::NotFound => "NotFound",
        }
    }

    /// An error of this kind.
    pub fn because(self, message: impl Into<String>) -> Error {
        Error::new(self, message)
    }
}

impl fmt::Display for ErrorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}
