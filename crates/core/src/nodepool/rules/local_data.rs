//! Which PersistentVolumes have their data on a node, and are lost with its VM.
//!
//! A volume is local if its node affinity singles out a node by anything but a zone or a region. Drivers choose their
//! own keys and values for that, so the Nodes' labels decide.

use super::Cluster;
use crate::model::node_selector::{NodeSelector, Term};
use crate::nodepool::{Claim, Machine, Node, Pod, Volume};
use std::collections::{BTreeMap, HashMap};

/// The local volumes of a cluster, each list sorted by name.
#[derive(Default)]
pub(super) struct LocalVolumes<'a> {
    by_node: BTreeMap<&'a str, Vec<&'a Volume>>,
    /// Those with a term that matches no Node. Their VMs may exist all the same.
    without_node: Vec<(&'a Volume, Term)>,
}

impl<'a> LocalVolumes<'a> {
    pub fn new(volumes: impl Iterator<Item = &'a Volume>, nodes: Vec<&'a Node>) -> Self {
        let (mut local, mut finder) = (Self::default(), NodeFinder { nodes, by_label: HashMap::new() });
        // Many volumes have the same term.
        let mut holders_by_term = HashMap::new();
        for volume in volumes.filter(|volume| volume.may_hold_data()) {
            for term in volume.affinity().into_iter().flat_map(NodeSelector::narrower_than_a_zone) {
                let holders = holders_by_term.entry(term.clone()).or_insert_with_key(|term| {
                    let matching = finder.matching(term);
                    (!matching.is_empty()).then(|| singled_out(term, matching))
                });
                if holders.is_none() {
                    local.without_node.push((volume, term));
                }
                for node in holders.iter().flatten() {
                    local.by_node.entry(node.name()).or_default().push(volume);
                }
            }
        }
        local
    }

    fn on(&self, node: &Node) -> &[&'a Volume] {
        self.by_node.get(node.name()).map_or(&[], Vec::as_slice)
    }
}

impl<'a> Cluster<'a> {
    /// The volumes that would be lost with the VM of `machine`, whose Node is `node` and runs the app pods `pods`.
    pub(in crate::nodepool) fn volumes_lost_with(
        &self,
        machine: &Machine,
        node: Option<&Node>,
        pods: &[&Pod],
    ) -> Vec<&'a Volume> {
        let pinned = node.into_iter().flat_map(|node| self.local_volumes.on(node)).copied();
        let mounted =
            pods.iter().flat_map(|pod| self.index.claims_of(pod)).filter_map(|claim| self.index.volume_of(claim?));
        let unplaced = self.local_volumes.without_node.iter().filter(|(volume, term)| {
            !machine.is_younger_than(&volume.metadata)
                && node.is_none_or(|node| may_have_lost_label(node, volume, term))
        });
        let all =
            pinned.chain(mounted.filter(|each| each.follows_its_pod())).chain(unplaced.map(|(volume, _)| *volume));
        all.filter(|volume| self.outlives_its_pod(volume)).collect()
    }

    /// The first of them, for a Node with the pods that this cluster has on it.
    pub(in crate::nodepool) fn volume_lost_with(&self, machine: &Machine, node: Option<&Node>) -> Option<&'a Volume> {
        let pods = node.map(|node| self.app_pods_on(node)).unwrap_or_default();
        self.volumes_lost_with(machine, node, &pods).first().copied()
    }

    /// Whether the data of `volume` is on `node`.
    pub(super) fn is_local_to(&self, volume: &Volume, node: &Node) -> bool {
        self.local_volumes.on(node).iter().any(|local| local.metadata.name == volume.metadata.name)
    }

    fn outlives_its_pod(&self, volume: &Volume) -> bool {
        !self.index.claim_of(volume).is_some_and(Claim::is_ephemeral)
    }
}

/// A Node that was deleted and has registered again lacks a driver's label until that driver runs there.
fn may_have_lost_label(node: &Node, volume: &Volume, term: &Term) -> bool {
    let created = volume.metadata.creation_timestamp.zip(node.metadata.creation_timestamp);
    created.is_some_and(|(volume, node)| volume < node)
        && term.listed_labels().any(|(key, _)| node.label(key).is_none())
}

/// Of the nodes that `term` matches, those that no other can stand in for. A term that lists several values, as for a
/// volume with replicas, singles out the only node with each.
fn singled_out<'a>(term: &Term, matching: Vec<&'a Node>) -> Vec<&'a Node> {
    if term.names_nodes() {
        return matching;
    }
    let mut alike = BTreeMap::<Vec<_>, Vec<_>>::new();
    for node in matching {
        alike.entry(term.listed_labels().map(|(key, _)| node.label(key)).collect()).or_default().push(node);
    }
    alike.into_values().filter(|nodes| nodes.len() == 1).flatten().collect()
}

/// Spares each volume a walk over all nodes.
struct NodeFinder<'a> {
    nodes: Vec<&'a Node>,
    /// The nodes by their value of each label that has been asked for.
    by_label: HashMap<String, HashMap<&'a str, Vec<&'a Node>>>,
}

impl<'a> NodeFinder<'a> {
    fn matching(&mut self, term: &Term) -> Vec<&'a Node> {
        let narrowest = term.listed_labels().map(|(key, values)| {
            let by_value = self.by_value(key);
            values.iter().filter_map(|value| by_value.get(&**value)).flatten().copied().collect::<Vec<_>>()
        });
        let mut nodes = narrowest.min_by_key(Vec::len).unwrap_or_else(|| self.nodes.clone());
        nodes.retain(|node| term.matches_node(node));
        nodes.dedup_by_key(|node| node.name());
        nodes
    }

    fn by_value(&mut self, key: &str) -> &HashMap<&'a str, Vec<&'a Node>> {
        self.by_label.entry(key.to_owned()).or_insert_with(|| {
            let mut by_value = HashMap::<_, Vec<_>>::new();
            for (value, node) in self.nodes.iter().filter_map(|node| Some((node.label(key)?, *node))) {
                by_value.entry(value).or_default().push(node);
            }
            by_value
        })
    }
}
