//! The pods that a decision must not judge from a cache, as no `resourceVersion` would catch the mistake.
//!
//! The cache of pods can be older than the canary's status, above all on a new leader. A pod that only seems gone or
//! restored would leave the run with the candidate's values, and one that only seems resized by another would fail it.

use super::api::{SelectedPod, Validation};
use super::{PodState, Status, pods};
use crate::object::Text;
use crate::pod::Pod;
use std::collections::BTreeSet;

/// Whether two readings under one name agree on which pod lives, if any, and on its values.
pub fn same_pod(seen: Option<&Pod>, present: Option<&Pod>) -> bool {
    let essence = |pod: Option<&Pod>| {
        pod.filter(|pod| pods::is_live(pod)).map(|pod| (pod.metadata.uid.clone(), pods::resources(&pod.spec)))
    };
    essence(seen) == essence(present)
}

/// The selected pods that a change of status lets go of, and all of them if it ends or fails the run.
pub(super) fn pods_to_confirm(before: &Status, after: &Status) -> Vec<Text> {
    let Some(before) = before.run() else { return Vec::new() };
    let is_denied = |run: &Validation| run.rollback.is_some_and(|rollback| rollback.denied);
    let is_open = |entry: &&SelectedPod| entry.state != PodState::Restored;
    let going_on = after.run().filter(|after| is_denied(before) || !is_denied(after));
    let kept: BTreeSet<_> = going_on.iter().flat_map(|run| &run.pods).filter(is_open).map(|it| &it.uid).collect();
    before.pods.iter().filter(is_open).filter(|it| !kept.contains(&it.uid)).map(|it| it.name.clone()).collect()
}
