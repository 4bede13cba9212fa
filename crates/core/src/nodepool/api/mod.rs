//! The `NodePool` resource. Doc comments on its fields become `kubectl explain`.

#[cfg(feature = "crd")]
mod crd;
mod infrastructure;
mod spec;
mod status;
mod validate;

#[cfg(feature = "crd")]
pub use crd::crd;
pub use infrastructure::{Aws, ClusterApi, DataDisk, Http, Infrastructure, Network, NodeType, Oci, Provider};
pub use spec::{Autogrow, Period, Pin, Power, ScaleDownAction, Scaling, Schedule, Spec, Stateful, StatefulNode};
pub use status::{
    Autoscaler, Backoff, DecisionRecord, Disk, Machine, MachineState, NodeStatus, NodeTemplate, PowerState,
    PowerStatus, RetainedDisk, Status, StoppedBy,
};
pub use validate::InvalidSpec;

use super::keys;
use crate::object::{Kind, Meta};
use serde::Deserialize;
use serde_json::Value;

/// A group of VMs of one type, and how it scales.
#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(from = "Stored")]
#[non_exhaustive]
pub struct NodePool {
    /// Its metadata.
    pub metadata: Meta,
    /// Its spec, with defaults filled in and every limit checked.
    pub spec: Result<Spec, InvalidSpec>,
    /// What the controller has stored.
    pub status: Status,
}

impl NodePool {
    /// Where the API serves it.
    pub const KIND: Kind = Kind::cluster_wide("trimtab.dev/v1alpha1", "NodePool", "nodepools");

    /// Whether deleting the pool leaves its VMs alone.
    pub fn orphans_its_machines(&self) -> bool {
        self.metadata.annotations.get(keys::DELETION_POLICY).is_some_and(|policy| policy.eq_ignore_ascii_case("Orphan"))
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Stored {
    metadata: Meta,
    spec: Value,
    status: Option<Status>,
}

impl From<Stored> for NodePool {
    fn from(Stored { metadata, spec, status }: Stored) -> Self {
        Self { spec: Spec::read(&metadata.name, spec), metadata, status: status.unwrap_or_default() }
    }
}

/// A default, for `#[serde(default = "int::<70>")]`.
const fn int<const N: i32>() -> i32 {
    N
}
