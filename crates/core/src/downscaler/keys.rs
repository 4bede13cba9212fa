//! The names of the annotations that are not settings. Users store them, so none may change.

/// Starts the key of every annotation of ours.
pub(super) const PREFIX: &str = "downscaler/";
/// The value that waking restores. Its form depends on the kind.
pub(super) const ORIGINAL: &str = "downscaler/original-replicas";
/// A Service's load balancer fields, as a JSON object.
pub(super) const ORIGINAL_SERVICE: &str = "downscaler/original-service";
/// Where py-kube-downscaler looks for a ScaledObject's own pause.
pub(super) const ORIGINAL_PAUSE: &str = "downscaler/original-pause-replicas";
/// All that hold saved state.
pub(super) const STATE: [&str; 3] = [ORIGINAL, ORIGINAL_SERVICE, ORIGINAL_PAUSE];
/// On an autoscaler whose target the downscaler cannot read: the user confirms that scaling down deletes no claims.
pub(super) const TARGET_KEEPS_CLAIMS: &str = "downscaler/target-keeps-claims";
