//! The Kubernetes objects that these rules read, each with only the fields that they read.

mod metrics;
mod node;
mod node_selector;
mod pod;
pub(super) mod resources;
mod storage;

pub use metrics::Sample;
pub(super) use node::Toleration;
pub use node::{Node, Taint, TaintEffect};
pub(super) use node_selector::{NodeSelector, Term};
pub(super) use pod::{AntiAffinity, Port, QueueState};
pub use pod::{Needs, Pod};
pub use resources::ResourceList;
pub use storage::{Claim, StorageClass, Volume};

use jiff::Timestamp;
use serde::Deserialize;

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
