//! The names of annotations. Users store them, so none may change.

use crate::leader_worker_set::SIZE_ANNOTATION;
use crate::model::keys::{DO_NOT_EVICT, HOLD};

/// On a VPA: the [`Round`](super::Round) of the eviction back-off.
pub const ROUND: &str = "trimtab.dev/eviction-round";
/// On a pod: the time of its last resize.
pub const RESIZED_AT: &str = "trimtab.dev/resized-at";
/// On a pod: the containers that the admission controller saw.
pub(super) const OBSERVED: &str = "vpaObservedContainers";
/// On a pod: starts the keys that mark a CPU startup boost.
pub(super) const BOOST_PREFIX: &str = "vpaCpuStartupBoost/";

/// Whether a rule reads the annotation with this key, on any kind of object. A cache may drop the others.
pub fn is_read(key: &str) -> bool {
    [ROUND, RESIZED_AT, HOLD, DO_NOT_EVICT, OBSERVED, SIZE_ANNOTATION].contains(&key) || key.starts_with(BOOST_PREFIX)
}
