//! The names of annotations and finalizers. Users store them, so none may change.

/// The finalizer that a canary carries during a run.
pub const FINALIZER: &str = "trimtab.dev/resource-canary";
/// On a canary's target during a run: the canary's name. The VPA updater leaves such a workload alone.
pub const HOLD: &str = "trimtab.dev/resource-canary";
