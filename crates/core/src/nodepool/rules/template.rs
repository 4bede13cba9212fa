//! Predicts the labels, taints and free resources of a pool's next node.

use super::members::Members;
use crate::model::resource_list::PODS;
use crate::node::{Node, ResourceList};
use crate::nodepool::{NodeTemplate, keys};
use crate::object::Labels;
use crate::scheduling::Host;

/// The kubelet's default.
const DEFAULT_POD_SLOTS: i64 = 110;

impl Host {
    /// Converts it to `status.nodeTemplate`, which is used while the pool has no Ready node to copy.
    pub(super) fn remembered(&self) -> NodeTemplate {
        let labels = self.labels.iter().filter(|(key, _)| *key != keys::HOSTNAME);
        NodeTemplate {
            labels: labels.map(|(key, value)| (key.into(), value.into())).collect(),
            allocatable: self.free.clone(),
        }
    }
}

impl<'a> Members<'a> {
    /// The Ready, managed node that a new one is assumed to resemble, if the pool has one.
    pub fn model(&self) -> Option<&'a Node> {
        self.ready().find(super::members::PoolNode::is_managed).map(|model| model.node)
    }

    /// The predicted new node.
    pub fn template(&self) -> Host {
        let infrastructure = &self.spec.infrastructure;
        let unseen = |labels: Labels, allocatable: Option<&ResourceList>| Host {
            labels,
            free: allocatable.map(|allocatable| allocatable.clone().or(&ResourceList::of(PODS, DEFAULT_POD_SLOTS))),
            ..Host::default()
        };
        let host = if let Some(node) = self.model() {
            let on_every_node: Vec<_> =
                self.cluster.pods_on(node).iter().copied().filter(|pod| !pod.is_app()).collect();
            Host::holding(node, &on_every_node)
        } else if let Some(last) = &self.pool.status.node_template {
            unseen(last.labels.clone().into_iter().collect(), last.allocatable.as_ref())
        } else {
            let node_type = &infrastructure.node_type;
            let labels =
                [("kubernetes.io/os", "linux"), ("node.kubernetes.io/instance-type", &node_type.instance_type)];
            unseen(labels.into_iter().collect(), node_type.allocatable.as_ref())
        };
        let inherited = host.labels.iter().filter(|(key, _)| *key != keys::MACHINE_LABEL);
        let declared = infrastructure.node_labels.iter().map(|(key, value)| (&**key, &**value));
        let labels = inherited.chain(declared).chain([(keys::POOL_LABEL, self.name())]).collect();
        Host { labels, taints: infrastructure.node_taints.clone(), ..host }.numbered(0)
    }
}
