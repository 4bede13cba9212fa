//! The Kubernetes objects that these rules read, each with only the fields that they read.

mod metrics;
mod node;
mod pod;
pub(super) mod resources;
mod storage;

pub use metrics::Sample;
pub use node::{Node, Taint, TaintEffect};
pub(super) use node::{NodeSelector, Toleration};
pub(super) use pod::QueueState;
pub use pod::{Needs, Pod};
pub use resources::ResourceList;
pub use storage::{Claim, StorageClass, Volume};

use crate::object::Meta;
use crate::selector::Selector;
use jiff::Timestamp;
use serde::Deserialize;

/// A PodDisruptionBudget.
#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
#[non_exhaustive]
pub struct Budget {
    /// Its metadata.
    pub metadata: Meta,
    spec: BudgetSpec,
    status: BudgetStatus,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
struct BudgetSpec {
    selector: Option<Selector>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
struct BudgetStatus {
    disruptions_allowed: i32,
}

impl Budget {
    /// Whether it selects this pod of its own namespace.
    pub(super) fn selects(&self, pod: &Pod) -> bool {
        self.spec.selector.as_ref().is_some_and(|selector| selector.matches(&pod.metadata.labels))
    }

    pub(super) fn allows_a_disruption(&self) -> bool {
        self.status.disruptions_allowed > 0
    }
}

/// A condition of a node, a pod or a claim.
#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct StoredCondition {
    r#type: String,
    status: String,
    reason: String,
    last_heartbeat_time: Option<Timestamp>,
}

impl StoredCondition {
    pub fn is(&self, r#type: &str, status: &str) -> bool {
        self.r#type == r#type && self.status == status
    }
}
