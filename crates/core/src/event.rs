//! The Kubernetes Events that a decision asks its controller to publish.

/// An Event about the object that was decided on. Each controller has its own type of `Reason`.
#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
#[non_exhaustive]
pub struct Event<Reason> {
    /// What happened, in one stable word.
    pub reason: Reason,
    /// Whether its type is `Warning`, so that a person should look.
    pub is_warning: bool,
    /// What happened, for people. A warning also says what to do.
    pub message: String,
}
