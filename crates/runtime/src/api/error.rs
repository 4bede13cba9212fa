//! How a request can fail.

use kube::core::Status;
use kube::runtime::watcher;
use std::time::Duration;
use tokio::time::error::Elapsed;

/// A proxy that asks for an hour must not stop the work for an hour.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(60);

#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    /// The API server answered with an error.
    #[error("{} (HTTP {})", .0.message, .0.code)]
    Status(Box<Status>),
    #[error("the API server did not answer in time")]
    Timeout,
    /// A cache cannot answer, because it is not synced or could not decode an object.
    #[error("{0}")]
    Unknown(String),
    #[error("cannot reach the API server: {}", root_cause(.0))]
    Transport(Box<kube::Error>),
    #[error("cannot read the API server's answer: {0}")]
    Decode(#[from] DecodeError),
}

/// A field that does not have the type or form that it should, named by its path.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct DecodeError(pub(crate) String);

impl ApiError {
    /// The HTTP status, if the API server answered.
    pub fn code(&self) -> Option<u16> {
        self.status().map(|status| status.code)
    }

    pub fn is_forbidden(&self) -> bool {
        self.code() == Some(403)
    }

    pub fn is_not_found(&self) -> bool {
        self.code() == Some(404)
    }

    /// The object changed since it was read or, for a create, exists already.
    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409)
    }

    /// The object has changed or gone since it was read.
    pub fn is_outdated(&self) -> bool {
        self.is_conflict() || self.is_not_found()
    }

    /// Whether the write certainly did not happen. After any other failure it may have.
    pub fn is_refusal(&self) -> bool {
        self.code().is_some_and(|code| (400..500).contains(&code) && code != 408)
    }

    /// Whether authorization, admission or validation has refused the request, and would again. An admission webhook
    /// that names no code denies with 400.
    pub fn is_denial(&self) -> bool {
        matches!(self.code(), Some(400 | 403 | 422))
    }

    /// Whether the answer lists this cause, such as `DisruptionBudget`.
    pub fn has_cause(&self, reason: &str) -> bool {
        let details = self.status().and_then(|status| status.details.as_ref());
        details.is_some_and(|details| details.causes.iter().any(|cause| cause.reason == reason))
    }

    /// The wait that the API server asked for, up to a minute.
    pub fn retry_after(&self) -> Option<Duration> {
        let seconds = self.status()?.details.as_ref()?.retry_after_seconds;
        (seconds > 0).then(|| Duration::from_secs(seconds.into()).min(LONGEST_RETRY_AFTER))
    }

    /// As [`Self::retry_after`], for an error that a request may have caused.
    pub(crate) fn retry_after_in(error: &anyhow::Error) -> Option<Duration> {
        error.chain().find_map(|cause| cause.downcast_ref::<Self>()?.retry_after())
    }

    pub fn status(&self) -> Option<&Status> {
        if let Self::Status(status) = self { Some(status) } else { None }
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::Status(status),
            kube::Error::SerdeError(error) => DecodeError(error.to_string()).into(),
            kube::Error::Service(error) if error.is::<Elapsed>() => Self::Timeout,
            other => Self::Transport(Box::new(other)),
        }
    }
}

impl From<watcher::Error> for ApiError {
    fn from(error: watcher::Error) -> Self {
        use watcher::Error::{InitialListFailed, NoResourceVersion, WatchError, WatchFailed, WatchStartFailed};
        match error {
            InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => error.into(),
            WatchError(status) => Self::Status(status),
            NoResourceVersion => DecodeError("a list or an event has no resourceVersion".into()).into(),
        }
    }
}

impl From<kube::core::request::Error> for ApiError {
    fn from(error: kube::core::request::Error) -> Self {
        kube::Error::BuildRequest(error).into()
    }
}

/// Returns the innermost error, because the outer ones only say that a connection failed.
fn root_cause(error: &kube::Error) -> String {
    let causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}
