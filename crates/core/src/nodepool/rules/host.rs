//! A node as a place for pods: one that exists, or the one that a pool would add.

use super::Cluster;
use super::survey::Survey;
use crate::nodepool::objects::Port;
use crate::nodepool::objects::resources::PODS;
use crate::nodepool::{Node, NodeTemplate, Pod, ResourceList, Taint, TaintEffect, keys};
use crate::object::Labels;

/// The kubelet's default.
const DEFAULT_POD_SLOTS: i64 = 110;
/// So many hosts are passed over at once if none of them has room.
const BLOCK: usize = 64;

/// A node, real or to come, with the room that it has left.
#[derive(Clone)]
pub(super) struct Host {
    pub name: String,
    pub labels: Labels,
    taints: Vec<Taint>,
    /// Absent where it is not known, which counts as unlimited.
    pub free: Option<ResourceList>,
    taken_ports: Vec<Port>,
}

impl Host {
    pub fn of(cluster: &Cluster<'_>, node: &Node) -> Self {
        Self::holding(node, cluster.pods_on(node))
    }

    fn holding(node: &Node, pods: &[&Pod]) -> Self {
        let mut host = Self {
            name: node.name().to_owned(),
            labels: node.metadata.labels.clone(),
            taints: node.taints.clone(),
            free: Some(node.allocatable.clone()),
            taken_ports: Vec::new(),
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

    pub fn reaches_volumes_of<'a>(&self, cluster: &Cluster<'a>, pod: &'a Pod) -> bool {
        let mut affinities = cluster.claims_of(pod).filter_map(|claim| cluster.volume_of(claim?)?.affinity());
        affinities.all(|affinity| affinity.matches(&self.name, &self.labels))
    }

    pub fn has_ports_for(&self, pod: &Pod) -> bool {
        !self.taken_ports.iter().any(|taken| pod.needs.host_ports.iter().any(|wanted| wanted.collides_with(taken)))
    }

    pub fn take(&mut self, pod: &Pod) {
        if let Some(free) = &mut self.free {
            free.subtract(&pod.needs.requests);
        }
        self.taken_ports.extend_from_slice(&pod.needs.host_ports);
    }

    pub fn remembered(&self) -> NodeTemplate {
        let labels = self.labels.iter().filter(|(key, _)| *key != keys::HOSTNAME);
        NodeTemplate {
            labels: labels.map(|(key, value)| (key.into(), value.into())).collect(),
            allocatable: self.free.clone(),
        }
    }
}

/// Hosts in the order in which they are tried.
#[derive(Default)]
pub(super) struct Hosts {
    pub all: Vec<Host>,
    /// For each [`BLOCK`] of them, the most that one has free of each resource. Absent if one is unlimited.
    roomiest: Vec<Option<ResourceList>>,
}

impl FromIterator<Host> for Hosts {
    fn from_iter<I: IntoIterator<Item = Host>>(hosts: I) -> Self {
        let all: Vec<_> = hosts.into_iter().collect();
        let roomiest = |block: &[Host]| {
            block.iter().try_fold(ResourceList::default(), |mut most, host| {
                most.raise_to(host.free.as_ref()?);
                Some(most)
            })
        };
        Self { roomiest: all.chunks(BLOCK).map(roomiest).collect(), all }
    }
}

impl Hosts {
    /// The indexes from `first` on, less some of the hosts that have no room for the pod.
    pub fn worth_trying(&self, pod: &Pod, first: usize) -> impl Iterator<Item = usize> {
        let blocks = self.roomiest.iter().enumerate().skip(first / BLOCK);
        let roomy = blocks.filter(|(_, most)| most.as_ref().is_none_or(|most| most.covers(&pod.needs.requests)));
        roomy.flat_map(move |(block, _)| first.max(block * BLOCK)..self.all.len().min((block + 1) * BLOCK))
    }
}

impl<'a> Survey<'a> {
    /// The node that a new one will be like, if the pool has one to go by.
    pub fn model(&self) -> Option<&'a Node> {
        self.ready().find(super::survey::PoolNode::is_managed).map(|model| model.node)
    }

    /// What a new node will be.
    pub fn template(&self) -> Host {
        let infrastructure = &self.spec.infrastructure;
        let unseen = |labels: Labels, allocatable: Option<&ResourceList>| Host {
            name: String::new(),
            labels,
            taints: Vec::new(),
            free: allocatable.map(|allocatable| allocatable.clone().or(&ResourceList::of(PODS, DEFAULT_POD_SLOTS))),
            taken_ports: Vec::new(),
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
