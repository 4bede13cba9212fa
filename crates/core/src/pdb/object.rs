//! A PodDisruptionBudget as it is stored.

use super::{Amount, Budget, Target, UnhealthyPodEviction, keys};
use crate::object::{IntOrString, Kind, Meta, Text};
use crate::selector::Selector;
use serde::{Deserialize, Serialize};

/// A `policy/v1` PodDisruptionBudget, managed or not.
#[derive(Clone, Debug, Default, Deserialize, Eq, PartialEq)]
#[serde(from = "Stored")]
pub struct Pdb {
    /// Its metadata, with no `controller`.
    pub metadata: Meta,
    /// All owner references, since a patch can only replace the whole list.
    pub(super) owners: Box<[OwnerReference]>,
    pub(super) spec: Spec,
}

#[derive(Clone, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct OwnerReference {
    pub api_version: Text,
    pub kind: Text,
    pub name: Text,
    pub uid: Text,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub controller: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub block_owner_deletion: Option<bool>,
}

#[derive(Clone, Debug, Default, Deserialize, Eq, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Spec {
    min_available: Option<IntOrString>,
    max_unavailable: Option<IntOrString>,
    /// An absent selector matches no pod, and an empty one every pod.
    pub selector: Option<Selector>,
    unhealthy_pod_eviction_policy: Option<Text>,
}

impl Pdb {
    /// Whether it carries the label of managed PDBs.
    pub(crate) fn is_managed(&self) -> bool {
        self.metadata.labels.get(keys::MANAGED_BY) == Some(keys::OPERATOR)
    }

    /// Its budget, if it has exactly one that can be read.
    pub fn budget(&self) -> Option<Budget> {
        match (&self.spec.min_available, &self.spec.max_unavailable) {
            (Some(amount), None) => Amount::parse(amount).map(Budget::MinAvailable),
            (None, Some(amount)) => Amount::parse(amount).map(Budget::MaxUnavailable),
            _ => None,
        }
    }

    pub(super) fn controller(&self) -> Option<&OwnerReference> {
        self.owners.iter().find(|owner| owner.controller == Some(true))
    }

    pub(super) fn has_spec_of(&self, target: &Target) -> bool {
        let unhealthy = self.spec.unhealthy_pod_eviction_policy.as_deref();
        self.budget() == Some(target.budget)
            && self.spec.selector.as_ref() == Some(&target.selector)
            && unhealthy.unwrap_or(UnhealthyPodEviction::default().as_str()) == target.unhealthy_pod_eviction.as_str()
    }
}

impl OwnerReference {
    pub fn names(&self, kind: &Kind, name: &str) -> bool {
        kind.matches(&self.api_version, &self.kind) && &*self.name == name
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Stored {
    metadata: StoredMeta,
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct StoredMeta {
    owner_references: Option<Box<[OwnerReference]>>,
    #[serde(flatten)]
    rest: Meta,
}

impl From<Stored> for Pdb {
    fn from(Stored { metadata, spec }: Stored) -> Self {
        Self { metadata: metadata.rest, owners: metadata.owner_references.unwrap_or_default(), spec }
    }
}
