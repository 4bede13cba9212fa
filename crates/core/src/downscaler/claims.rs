//! Whether putting an object to sleep would make Kubernetes delete PersistentVolumeClaims.
//!
//! An object sleeps only if whatever it scales down is known to keep its claims.

use super::cluster::Cluster;
use super::decision::{Action, Reason};
use super::kind::{POSTGRESQL, PROMETHEUS, WorkloadKind};
use super::manifest::Spec;
use super::setting::boolean;
use super::verdict::Verdict;
use super::workload::{Target, Workload};
use crate::object::Kind;
use serde_json::Value;

/// On an autoscaler whose target is of a kind that the downscaler cannot read: the user's word that it may sleep.
pub(super) const TARGET_KEEPS_CLAIMS: &str = "downscaler/target-keeps-claims";

/// What an object's own spec says about the claims of the pods that its sleep removes.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Retention {
    /// It has no claims, or keeps them.
    Kept,
    /// `whenScaled` is not `Retain`.
    DeletedWhenScaled,
    /// `whenDeleted` is not `Retain`. Each group of a LeaderWorkerSet has a StatefulSet, which is deleted with it.
    DeletedWithGroup,
    /// It is an autoscaler, and its target is of a kind that the downscaler does not know.
    Unknown,
}

impl Retention {
    pub fn of(kind: &WorkloadKind, spec: &Spec) -> Self {
        let own = &spec.persistent_volume_claim_retention_policy;
        let has_claims = spec.volume_claim_templates.as_ref().is_some_and(|templates| !templates.is_empty());
        if (kind.kind == PROMETHEUS || has_claims) && deletes(own, "whenScaled") {
            return Self::DeletedWhenScaled;
        }
        match spec.leader_worker_template.as_ref().map(|group| &group.persistent_volume_claim_retention_policy) {
            Some(policy) if deletes(policy, "whenScaled") => Self::DeletedWhenScaled,
            Some(policy) if deletes(policy, "whenDeleted") => Self::DeletedWithGroup,
            _ => Self::Kept,
        }
    }

    /// For an autoscaler whose target is of no [`WorkloadKind`].
    pub fn of_other_target(api_version: &str, kind: &str) -> Self {
        let claimless = [Kind::REPLICA_SET, Kind::REPLICATION_CONTROLLER];
        if claimless.iter().any(|known| known.matches(api_version, kind)) { Self::Kept } else { Self::Unknown }
    }
}

/// A policy in any form but those that are known to retain counts as one that deletes.
fn deletes(policy: &Value, field: &str) -> bool {
    let retains = policy[field].is_null() || matches!(policy[field].as_str(), Some("" | "Retain"));
    !(policy.is_null() || policy.is_object() && retains)
}

impl WorkloadKind {
    /// Whether its objects have a `persistentVolumeClaimRetentionPolicy`.
    pub(super) fn can_delete_claims(&self) -> bool {
        [Kind::STATEFUL_SET, Kind::LEADER_WORKER_SET, PROMETHEUS].contains(&self.kind)
    }
}

impl Workload {
    /// The other object whose retention policy applies when this one sleeps.
    pub(super) fn claim_owner(&self) -> Option<Target> {
        // The Postgres operator takes the policy from its own configuration, so only its StatefulSet shows it.
        if self.kind.kind == POSTGRESQL {
            return Some(Target { kind: WorkloadKind::of(&Kind::STATEFUL_SET), key: self.meta.key() });
        }
        self.target.clone().filter(|target| target.kind.can_delete_claims())
    }
}

/// Why `workload` may not sleep at any count, if its sleep could cost claims.
pub(super) fn objection(cluster: &dyn Cluster, workload: &Workload) -> Option<Verdict> {
    let Some(id) = workload.claim_owner() else { return by_retention(workload, "it") };
    let unknown = |why: String| Some(Action::Error.because(Reason::TargetUnreadable, why));
    match cluster.workload(&id) {
        Some(owner) => by_retention(&owner, &id.to_string()),
        None if cluster.may_hide(&id) => unknown(format!(
            "scaling {id} down may delete its claims, and it cannot be read; check that the downscaler may list and \
             watch {}",
            id.kind.kind.plural
        )),
        // A sleeping autoscaler would scale its target down as soon as that is created, perhaps over retained claims.
        None if workload.kind.is_autoscaler() => {
            unknown(format!("scaling {id} down may delete its claims, and it was not found; check spec.scaleTargetRef"))
        }
        None => None,
    }
}

fn by_retention(workload: &Workload, subject: &str) -> Option<Verdict> {
    let field = match workload.retention {
        Retention::Kept => return None,
        Retention::DeletedWhenScaled => "whenScaled",
        Retention::DeletedWithGroup => "whenDeleted",
        Retention::Unknown if workload.annotation(TARGET_KEEPS_CLAIMS).and_then(boolean) == Some(true) => return None,
        Retention::Unknown => {
            let message = format!(
                "the downscaler cannot read the kind that it scales; if scaling that down deletes no \
                 PersistentVolumeClaim, annotate this autoscaler with {TARGET_KEEPS_CLAIMS}: \"true\""
            );
            return Some(Action::Error.because(Reason::TargetUnreadable, message));
        }
    };
    let message = format!(
        "scaling {subject} down would delete its PersistentVolumeClaims; set \
         persistentVolumeClaimRetentionPolicy.{field} to Retain"
    );
    Some(Action::Ignore.because(Reason::ClaimsWouldBeDeleted, message))
}
