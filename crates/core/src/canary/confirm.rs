//! Says which pods the controller must confirm with the API server before it writes the canary's status.
//!
//! The pod cache can be older than that status, above all on a new leader, and no `resourceVersion` catches this. A pod
//! that wrongly looks deleted or restored would keep the candidate's values after the run. One that wrongly looks
//! resized by someone else would fail the run.

use super::api::{SelectedPod, Validation};
use super::{PodState, Status, pods};
use crate::object::Text;
use crate::pod::Pod;
use std::collections::BTreeSet;

/// Whether the cached pod and the API server's agree: neither is live, or both have the same uid and resources.
pub fn same_pod(seen: Option<&Pod>, present: Option<&Pod>) -> bool {
    let essence = |pod: Option<&Pod>| {
        pod.filter(|pod| pods::is_live(pod)).map(|pod| (pod.metadata.uid.clone(), pods::resources(&pod.spec)))
    };
    essence(seen) == essence(present)
}

/// The selected pods that the new status stops tracking, or all that are not restored if it ends or fails the run.
pub(super) fn pods_to_confirm(before: &Status, after: &Status) -> Vec<Text> {
    let Some(before) = before.run() else { return Vec::new() };
    let is_denied = |run: &Validation| run.rollback.is_some_and(|rollback| rollback.denied);
    let is_open = |entry: &&SelectedPod| entry.state != PodState::Restored;
    let going_on = after.run().filter(|after| is_denied(before) || !is_denied(after));
    let kept: BTreeSet<_> = going_on.iter().flat_map(|run| &run.pods).filter(is_open).map(|it| &it.uid).collect();
    before.pods.iter().filter(is_open).filter(|it| !kept.contains(&it.uid)).map(|it| it.name.clone()).collect()
}
