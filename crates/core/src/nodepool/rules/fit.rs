//! Whether a pod fits a node, as the scheduler's filters would judge it.
//!
//! Required pod affinity, topology spread and volume limits are not judged.

use super::Cluster;
use super::survey::Survey;
use crate::nodepool::objects::resources::PODS;
use crate::nodepool::{Node, NodeTemplate, Pod, ResourceList, Taint, TaintEffect, keys};
use crate::object::Labels;
use std::collections::{BTreeMap, BTreeSet};

/// The kubelet's default.
const DEFAULT_POD_SLOTS: i64 = 110;

/// A node, real or to come, with the room that it has left.
#[derive(Clone)]
pub(super) struct Host<'a> {
    name: String,
    labels: Labels,
    taints: &'a [Taint],
    /// Absent where it is not known, which counts as unlimited.
    pub free: Option<ResourceList>,
    /// The pods that hold a host port.
    listeners: Vec<&'a Pod>,
}

impl<'a> Host<'a> {
    pub fn of(cluster: &Cluster<'a>, node: &'a Node) -> Self {
        Self::holding(node, cluster.pods_on(node))
    }

    fn holding(node: &'a Node, pods: &[&'a Pod]) -> Self {
        let mut host = Self {
            name: node.name().to_owned(),
            labels: node.metadata.labels.clone(),
            taints: &node.taints,
            free: Some(node.allocatable.clone()),
            listeners: Vec::new(),
        };
        for pod in pods {
            host.take(pod);
        }
        host
    }

    /// A copy under a name, and a hostname, that no real node can have.
    pub fn numbered(&self, number: usize) -> Self {
        let name = format!("new node {number}");
        Self { labels: self.labels.iter().chain([(keys::HOSTNAME, &*name)]).collect(), name, ..self.clone() }
    }

    /// Whether selector, node affinity and taints let the pod on.
    pub fn allows(&self, pod: &Pod) -> bool {
        let needs = &pod.needs;
        let mut hard_taints = self.taints.iter().filter(|taint| taint.effect != TaintEffect::PreferNoSchedule);
        needs.node_selector.iter().all(|(key, value)| self.labels.get(key) == Some(value))
            && needs.node_affinity.as_ref().is_none_or(|affinity| affinity.matches(&self.name, &self.labels))
            && hard_taints.all(|taint| needs.tolerations.iter().any(|toleration| toleration.tolerates(taint)))
    }

    pub fn has_room_for(&self, pod: &Pod) -> bool {
        self.free.as_ref().is_none_or(|free| free.covers(&pod.needs.requests))
    }

    pub fn reaches_volumes_of(&self, cluster: &Cluster<'a>, pod: &'a Pod) -> bool {
        let mut affinities = cluster.claims_of(pod).filter_map(|claim| cluster.volume_of(claim?)?.affinity());
        affinities.all(|affinity| affinity.matches(&self.name, &self.labels))
    }

    fn has_ports_for(&self, pod: &Pod) -> bool {
        let mut taken = self.listeners.iter().flat_map(|listener| &listener.needs.host_ports);
        !taken.any(|taken| pod.needs.host_ports.iter().any(|wanted| wanted.collides_with(taken)))
    }

    fn take(&mut self, pod: &'a Pod) {
        if let Some(free) = &mut self.free {
            free.subtract(&pod.needs.requests);
        }
        if !pod.needs.host_ports.is_empty() {
            self.listeners.push(pod);
        }
    }

    pub fn remembered(&self) -> NodeTemplate {
        let labels = self.labels.iter().filter(|(key, _)| *key != keys::HOSTNAME);
        NodeTemplate {
            labels: labels.map(|(key, value)| (key.into(), value.into())).collect(),
            allocatable: self.free.clone(),
        }
    }
}

/// Pods placed on paper, one after the other.
pub(super) struct Trial<'a, 'h> {
    cluster: &'a Cluster<'a>,
    hosts: &'h [Host<'a>],
    /// The hosts that have taken a pod, by index.
    changed: BTreeMap<usize, Host<'a>>,
    placed: Vec<(&'a Pod, &'h Labels)>,
    /// A node that is taken to be gone, with its pods.
    without: Option<&'a str>,
}

/// The topology domains that anti-affinity closes to one pod, as label and value.
type Closed<'l> = BTreeSet<(&'l str, &'l str)>;

impl<'a: 'h, 'h> Trial<'a, 'h> {
    pub fn new(cluster: &'a Cluster<'a>, hosts: &'h [Host<'a>], without: Option<&'a Node>) -> Self {
        Self { cluster, hosts, changed: BTreeMap::new(), placed: Vec::new(), without: without.map(Node::name) }
    }

    /// Puts the pod on the first host that it fits, if there is one.
    pub fn place(&mut self, pod: &'a Pod) -> bool {
        let closed = self.closed_to(pod);
        let found = self.hosts.iter().enumerate().find(|(index, host)| {
            self.without != Some(&host.name) && self.admits(self.changed.get(index).unwrap_or(host), pod, &closed)
        });
        let Some((index, host)) = found else { return false };
        self.changed.entry(index).or_insert_with(|| host.clone()).take(pod);
        self.placed.push((pod, &host.labels));
        true
    }

    /// Whether the pod would fit one more host, beside all that is placed.
    pub fn would_fit(&self, pod: &'a Pod, host: &Host<'a>) -> bool {
        self.admits(host, pod, &self.closed_to(pod))
    }

    fn admits(&self, host: &Host<'a>, pod: &'a Pod, closed: &Closed<'_>) -> bool {
        host.has_room_for(pod)
            && host.allows(pod)
            && host.has_ports_for(pod)
            && host.reaches_volumes_of(self.cluster, pod)
            && (closed.is_empty() || !host.labels.iter().any(|label| closed.contains(&label)))
    }

    fn closed_to(&self, pod: &'a Pod) -> Closed<'h> {
        let cluster = self.cluster;
        let mut closed = Closed::new();
        let mut consider = |other: &'a Pod, labels: &'h Labels| {
            let own = pod.needs.anti_affinity.iter().filter(|term| term.repels(pod, other));
            let theirs = other.needs.anti_affinity.iter().filter(|term| term.repels(other, pod));
            closed.extend(
                own.chain(theirs).filter_map(|term| Some((&*term.topology_key, labels.get(&term.topology_key)?))),
            );
        };
        let bound: Vec<&Pod> = if pod.needs.anti_affinity.is_empty() {
            cluster.repelling.clone()
        } else {
            cluster.nodes.by_name.values().flat_map(|node| cluster.pods_on(node)).copied().collect()
        };
        for other in bound {
            let name = other.node.as_deref().filter(|name| self.without != Some(name));
            if let Some(node) = name.and_then(|name| cluster.nodes.by_name.get(name)) {
                consider(other, &node.metadata.labels);
            }
        }
        for (other, labels) in &self.placed {
            consider(other, labels);
        }
        closed
    }
}

impl<'a> Survey<'a> {
    /// The node that a new one will be like, if the pool has one to go by.
    pub fn model(&self) -> Option<&'a Node> {
        self.ready().find(super::survey::PoolNode::is_managed).map(|model| model.node)
    }

    /// What a new node will be.
    pub fn template(&self) -> Host<'a> {
        let infrastructure = &self.spec.infrastructure;
        let unseen = |labels: Labels, allocatable: Option<&ResourceList>| Host {
            name: String::new(),
            labels,
            taints: &[],
            free: allocatable.map(|allocatable| allocatable.clone().or(&ResourceList::of(PODS, DEFAULT_POD_SLOTS))),
            listeners: Vec::new(),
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
        Host { labels, taints: &infrastructure.node_taints, ..host }.numbered(0)
    }
}
