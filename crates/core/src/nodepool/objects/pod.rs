//! A pod, as the scheduler sees it.

use super::resources::PODS;
use super::{NodeSelector, ResourceList, StoredCondition, Toleration};
use crate::object::{Labels, Meta, Text};
use crate::pod::{Phase, RestartPolicy, runs_to_completion};
use crate::selector::Selector;
use serde::Deserialize;
use serde::de::IgnoredAny;
use std::sync::Arc;

const MIRROR: &str = "kubernetes.io/config.mirror";
const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
const DO_NOT_EVICT: [(&str, &str); 3] =
    [("trimtab.dev/do-not-evict", "true"), ("karpenter.sh/do-not-disrupt", "true"), (SAFE_TO_EVICT, "false")];

/// A pod: where it is, and what it needs of a node.
#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(from = "Stored")]
#[non_exhaustive]
pub struct Pod {
    /// Its metadata, with only the annotations that these rules read.
    pub metadata: Meta,
    /// The node that it is bound to.
    pub node: Option<Text>,
    /// Its phase.
    pub phase: Phase,
    /// What it needs. Replicas have equal needs, so a cache can share them.
    pub needs: Arc<Needs>,
    pub(in crate::nodepool) ready: bool,
    pub(in crate::nodepool) queue: QueueState,
    restart_policy: RestartPolicy,
}

/// Where an unbound pod stands with the scheduler.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(in crate::nodepool) enum QueueState {
    Gated,
    NotRejected,
    Preempting,
    Unschedulable,
}

impl Pod {
    /// Whether it would have to move if its node went: it is unfinished, and no DaemonSet's or mirror pod.
    pub(crate) fn is_app(&self) -> bool {
        !self.is_finished() && !self.is_of_daemon_set() && !self.metadata.annotations.contains(MIRROR)
    }

    /// Whether it has Succeeded or Failed.
    pub(crate) fn is_finished(&self) -> bool {
        matches!(self.phase, Phase::Succeeded | Phase::Failed)
    }

    /// Whether the scheduler has tried it, and found no node.
    pub fn is_unschedulable(&self) -> bool {
        self.node.is_none() && self.queue == QueueState::Unschedulable
    }

    /// The names of the claims that it mounts.
    pub fn claims(&self) -> &[Text] {
        &self.needs.claims
    }

    pub(in crate::nodepool) fn is_of_daemon_set(&self) -> bool {
        self.metadata.controller.as_ref().is_some_and(|owner| &*owner.kind == "DaemonSet")
    }

    pub(in crate::nodepool) fn refuses_eviction(&self) -> bool {
        DO_NOT_EVICT.iter().any(|(key, value)| self.metadata.annotations.get(key) == Some(value))
    }

    /// Whether evicting it would lose it, and nobody has said that this is fine.
    pub(in crate::nodepool) fn is_bare(&self) -> bool {
        self.metadata.controller.is_none() && !self.is_safe_to_evict()
    }

    /// Whether evicting it would lose the work that it has done, and nobody has said that this is fine.
    pub(in crate::nodepool) fn has_unfinished_work(&self) -> bool {
        runs_to_completion(&self.metadata, self.restart_policy) && !self.is_safe_to_evict()
    }

    fn is_safe_to_evict(&self) -> bool {
        self.metadata.annotations.get(SAFE_TO_EVICT) == Some("true")
    }
}

/// What a pod needs of a node.
#[derive(Debug, Eq, Hash, PartialEq)]
pub struct Needs {
    /// As the scheduler sums them, and one `pods` slot.
    pub(in crate::nodepool) requests: ResourceList,
    pub(in crate::nodepool) node_selector: Labels,
    pub(in crate::nodepool) node_affinity: Option<NodeSelector>,
    pub(in crate::nodepool) tolerations: Vec<Toleration>,
    pub(in crate::nodepool) host_ports: Vec<Port>,
    pub(in crate::nodepool) anti_affinity: Vec<AntiAffinity>,
    claims: Vec<Text>,
}

#[derive(Clone, Debug, Default, Deserialize, Eq, Hash, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub(in crate::nodepool) struct Port {
    #[serde(rename = "hostPort")]
    on_host: i32,
    #[serde(rename = "containerPort")]
    in_container: i32,
    #[serde(rename = "hostIP")]
    address: Text,
    protocol: Option<Text>,
}

impl Port {
    pub fn collides_with(&self, other: &Self) -> bool {
        let any_address = |port: &Self| matches!(&*port.address, "" | "0.0.0.0");
        self.on_host == other.on_host
            && self.protocol.as_deref().unwrap_or("TCP") == other.protocol.as_deref().unwrap_or("TCP")
            && (any_address(self) || any_address(other) || self.address == other.address)
    }
}

/// One required term of pod anti-affinity.
#[derive(Debug, Default, Deserialize, Eq, Hash, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub(in crate::nodepool) struct AntiAffinity {
    pub topology_key: Text,
    pub label_selector: Option<Selector>,
    namespaces: Vec<Text>,
    namespace_selector: Option<Selector>,
}

impl AntiAffinity {
    /// Whether this term of `owner` keeps it apart from `other`.
    pub fn repels(&self, owner: &Pod, other: &Pod) -> bool {
        let namespace = &other.metadata.namespace;
        let in_scope = || match &self.namespace_selector {
            None if self.namespaces.is_empty() => *namespace == owner.metadata.namespace,
            None => self.namespaces.contains(namespace),
            Some(selector) => self.namespaces.contains(namespace) || may_select(selector, namespace),
        };
        self.label_selector.as_ref().is_some_and(|selector| selector.matches(&other.metadata.labels)) && in_scope()
    }
}

/// Of a namespace's labels only its name is known here. A requirement on any other is taken to hold.
fn may_select(selector: &Selector, namespace: &str) -> bool {
    const NAME: &str = "kubernetes.io/metadata.name";
    let mut on_name = selector.match_expressions.iter().filter(|requirement| &*requirement.key == NAME);
    selector.match_labels.get(NAME).is_none_or(|name| name == namespace)
        && on_name.all(|requirement| requirement.matches(&Labels::from_iter([(NAME, namespace)])))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Stored {
    metadata: Meta,
    spec: StoredSpec,
    status: StoredStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct StoredSpec {
    node_name: Option<Text>,
    containers: Vec<Container>,
    init_containers: Vec<Container>,
    resources: Resources,
    overhead: ResourceList,
    node_selector: Labels,
    affinity: Affinity,
    tolerations: Vec<Toleration>,
    host_network: bool,
    restart_policy: RestartPolicy,
    scheduling_gates: Vec<IgnoredAny>,
    volumes: Vec<Volume>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct StoredStatus {
    phase: Phase,
    nominated_node_name: Text,
    conditions: Vec<StoredCondition>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    resources: Resources,
    ports: Vec<Port>,
    restart_policy: Text,
}

impl Container {
    fn is_sidecar(&self) -> bool {
        &*self.restart_policy == "Always"
    }

    /// In a file that no API server has defaulted, a limit stands for a missing request.
    fn requests(&self) -> ResourceList {
        self.resources.requests.clone().or(&self.resources.limits)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Resources {
    requests: ResourceList,
    limits: ResourceList,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Affinity {
    node_affinity: Required<Option<NodeSelector>>,
    pod_anti_affinity: Required<Vec<AntiAffinity>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Required<T: Default> {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: T,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Volume {
    persistent_volume_claim: Option<ClaimSource>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClaimSource {
    claim_name: Text,
}

impl StoredSpec {
    /// An init container runs beside the sidecars listed before it; the main containers run beside them all.
    fn requests(&self) -> ResourceList {
        let (mut running, mut peak) = (ResourceList::default(), ResourceList::default());
        for container in &self.init_containers {
            let mut during = container.requests();
            during.add(&running);
            peak.raise_to(&during);
            if container.is_sidecar() {
                running = during;
            }
        }
        self.containers.iter().for_each(|container| running.add(&container.requests()));
        peak.raise_to(&running);
        let mut total = self.resources.requests.clone().or(&peak);
        total.add(&self.overhead);
        total.add(&ResourceList::of(PODS, 1));
        total
    }

    fn host_ports(&self) -> Vec<Port> {
        let lasting = self.containers.iter().chain(self.init_containers.iter().filter(|init| init.is_sidecar()));
        let ports = lasting.flat_map(|container| &container.ports).map(|port| Port {
            on_host: if self.host_network { port.in_container } else { port.on_host },
            ..port.clone()
        });
        ports.filter(|port| port.on_host > 0).collect()
    }
}

impl From<Stored> for Pod {
    fn from(Stored { mut metadata, spec, status }: Stored) -> Self {
        metadata.annotations.retain(|key| key == MIRROR || DO_NOT_EVICT.iter().any(|(known, _)| key == *known));
        let mut conditions = status.conditions.iter();
        let queue = if !spec.scheduling_gates.is_empty() {
            QueueState::Gated
        } else if !conditions.clone().any(|each| each.is("PodScheduled", "False") && each.reason == "Unschedulable") {
            QueueState::NotRejected
        } else if status.nominated_node_name.is_empty() {
            QueueState::Unschedulable
        } else {
            QueueState::Preempting
        };
        let needs = Needs {
            requests: spec.requests(),
            host_ports: spec.host_ports(),
            node_selector: spec.node_selector,
            node_affinity: spec.affinity.node_affinity.required,
            tolerations: spec.tolerations,
            anti_affinity: spec.affinity.pod_anti_affinity.required,
            claims: spec
                .volumes
                .into_iter()
                .filter_map(|each| Some(each.persistent_volume_claim?.claim_name))
                .collect(),
        };
        Self {
            metadata,
            node: spec.node_name.filter(|name| !name.is_empty()),
            phase: status.phase,
            needs: Arc::new(needs),
            ready: conditions.any(|condition| condition.is("Ready", "True")),
            queue,
            restart_policy: spec.restart_policy,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    fn cpu(spec: &Value) -> i64 {
        serde_json::from_value::<Pod>(json!({"spec": spec})).unwrap().needs.requests.get("cpu")
    }

    #[test]
    fn requests_are_summed_as_the_scheduler_sums_them() {
        let asks = |cpu: &str| json!({"resources": {"requests": {"cpu": cpu}}});
        let sidecar = json!({"restartPolicy": "Always", "resources": {"limits": {"cpu": "100m"}}});
        let containers = [asks("200m"), asks("300m")];
        assert_eq!(cpu(&json!({"containers": containers, "initContainers": [asks("400m")]})), 500);
        assert_eq!(cpu(&json!({"containers": containers, "initContainers": [sidecar]})), 600);
        assert_eq!(cpu(&json!({"containers": containers, "initContainers": [asks("1"), sidecar]})), 1000);
        assert_eq!(cpu(&json!({"containers": containers, "initContainers": [sidecar, asks("1")]})), 1100);
        let whole = json!({"containers": containers, "resources": {"requests": {"cpu": 2}}, "overhead": {"cpu": "5m"}});
        assert_eq!(cpu(&whole), 2005);
    }
}
