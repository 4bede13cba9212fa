//! Claims, volumes and storage classes.

use super::{NodeSelector, StoredCondition};
use crate::object::{Kind, Meta, Text};
use crate::quantity::Bytes;
use serde::Deserialize;

/// A `PersistentVolumeClaim`.
#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
#[non_exhaustive]
pub struct Claim {
    /// Its metadata.
    pub metadata: Meta,
    pub(in crate::nodepool) spec: ClaimSpec,
    pub(in crate::nodepool) status: ClaimStatus,
}

impl Claim {
    /// Where the API serves it.
    pub const KIND: Kind = Kind::namespaced("v1", "PersistentVolumeClaim", "persistentvolumeclaims");
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub(in crate::nodepool) struct ClaimSpec {
    pub volume_name: Text,
    pub volume_mode: Option<Text>,
    pub storage_class_name: Option<Text>,
    pub resources: ClaimResources,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
pub(in crate::nodepool) struct ClaimResources {
    pub requests: Storage,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
pub(in crate::nodepool) struct Storage {
    pub storage: Bytes,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
pub(in crate::nodepool) struct ClaimStatus {
    pub phase: Text,
    pub capacity: Storage,
    pub conditions: Vec<StoredCondition>,
}

/// A `PersistentVolume`.
#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
#[non_exhaustive]
pub struct Volume {
    /// Its metadata.
    pub metadata: Meta,
    spec: VolumeSpec,
    status: VolumeStatus,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
struct VolumeSpec {
    node_affinity: VolumeAffinity,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
struct VolumeAffinity {
    required: Option<NodeSelector>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
struct VolumeStatus {
    phase: Text,
}

impl Volume {
    /// Where the API serves it.
    pub const KIND: Kind = Kind::cluster_wide("v1", "PersistentVolume", "persistentvolumes");

    pub(in crate::nodepool) fn affinity(&self) -> Option<&NodeSelector> {
        self.spec.node_affinity.required.as_ref()
    }

    /// The hostnames that its node affinity names.
    pub(in crate::nodepool) fn hostnames(&self) -> impl Iterator<Item = &str> {
        self.affinity().into_iter().flat_map(NodeSelector::hostnames)
    }

    pub(in crate::nodepool) fn is_bound(&self) -> bool {
        &*self.status.phase == "Bound"
    }
}

/// A `StorageClass`.
#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct StorageClass {
    /// Its metadata.
    pub metadata: Meta,
    pub(in crate::nodepool) allow_volume_expansion: Option<bool>,
}

impl StorageClass {
    /// Where the API serves it.
    pub const KIND: Kind = Kind::cluster_wide("storage.k8s.io/v1", "StorageClass", "storageclasses");
}
