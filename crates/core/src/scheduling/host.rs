//! A node as a place for pods: one that exists, or the one that a pool would add.

use super::Index;
use crate::model::keys::HOSTNAME;
use crate::node::{Node, ResourceList, Taint, TaintEffect};
use crate::object::Labels;
use crate::pod::{Pod, Port};

/// Hosts are grouped in blocks of this size, and a search skips each block in which none has room.
const BLOCK: usize = 64;

/// An existing or planned node, with the resources that it has free.
#[derive(Clone, Default)]
pub struct Host {
    pub name: String,
    pub labels: Labels,
    pub taints: Vec<Taint>,
    /// Absent where it is not known, which counts as unlimited.
    pub free: Option<ResourceList>,
    pub taken_ports: Vec<Port>,
}

impl Host {
    pub fn holding(node: &Node, pods: &[&Pod]) -> Self {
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
        Self { labels: self.labels.iter().chain([(HOSTNAME, &*name)]).collect(), name, ..self.clone() }
    }

    /// Whether selector, node affinity and taints let the pod on.
    pub fn allows(&self, pod: &Pod) -> bool {
        let placement = pod.placement();
        let mut hard_taints = self.taints.iter().filter(|taint| taint.effect != TaintEffect::PreferNoSchedule);
        placement.node_selector.iter().all(|(key, value)| self.labels.get(key) == Some(value))
            && placement.node_affinity.as_ref().is_none_or(|affinity| affinity.matches(&self.name, &self.labels))
            && hard_taints.all(|taint| placement.tolerations.iter().any(|toleration| toleration.tolerates(taint)))
    }

    pub fn has_room_for(&self, pod: &Pod) -> bool {
        self.free.as_ref().is_none_or(|free| free.covers(&pod.placement().requests))
    }

    pub fn reaches_volumes_of(&self, index: &Index<'_>, pod: &Pod) -> bool {
        let mut affinities = index.volume_affinities_of(pod);
        affinities.all(|affinity| affinity.matches(&self.name, &self.labels))
    }

    pub fn has_ports_for(&self, pod: &Pod) -> bool {
        !self
            .taken_ports
            .iter()
            .any(|taken| pod.placement().host_ports.iter().any(|wanted| wanted.collides_with(taken)))
    }

    pub fn take(&mut self, pod: &Pod) {
        if let Some(free) = &mut self.free {
            free.subtract(&pod.placement().requests);
        }
        self.taken_ports.extend_from_slice(&pod.placement().host_ports);
    }
}

/// Hosts in the order in which they are tried.
#[derive(Default)]
pub struct Hosts {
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
        let roomy = blocks.filter(|(_, most)| most.as_ref().is_none_or(|most| most.covers(&pod.placement().requests)));
        roomy.flat_map(move |(block, _)| first.max(block * BLOCK)..self.all.len().min((block + 1) * BLOCK))
    }
}
