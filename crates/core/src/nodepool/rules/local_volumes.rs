//! Indexes PersistentVolumes by the node that their node affinity ties them to, for `local_data`.

use crate::model::node_selector::{NodeSelector, Term};
use crate::nodepool::{Node, Volume};
use std::collections::{BTreeMap, HashMap};

/// The local volumes of a cluster, each list sorted by name.
#[derive(Default)]
pub(super) struct LocalVolumes<'a> {
    by_node: BTreeMap<&'a str, Vec<&'a Volume>>,
    /// The volumes with an affinity term that matches no Node. The VM with their data may still exist.
    pub without_node: Vec<(&'a Volume, Term)>,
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

    pub fn on(&self, node: &Node) -> &[&'a Volume] {
        self.by_node.get(node.name()).map_or(&[], Vec::as_slice)
    }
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

/// Finds the nodes that match a term through an index of their labels, without scanning all nodes.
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
        nodes.sort_by_key(|node| node.name());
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
