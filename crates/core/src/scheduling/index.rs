//! The cluster, indexed for the scheduler's filters.

use super::anti_affinity::AntiAffinityIndex;
use crate::model::node_selector::NodeSelector;
use crate::node::Node;
use crate::pod::Pod;
use crate::storage::{Claim, Volume};
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

pub struct Index<'a> {
    pub(super) nodes: HashMap<&'a str, &'a Node>,
    pub(super) anti_affinity: AntiAffinityIndex<'a>,
    /// Unfinished pods by node.
    bound: HashMap<&'a str, Vec<&'a Pod>>,
    claims: BTreeMap<(&'a str, &'a str), &'a Claim>,
    volumes: BTreeMap<&'a str, &'a Volume>,
}

impl<'a> Index<'a> {
    pub fn new(
        nodes: &'a [Arc<Node>],
        pods: &'a [Arc<Pod>],
        claims: &'a [Arc<Claim>],
        volumes: &'a [Arc<Volume>],
    ) -> Self {
        let pods = pods.iter().map(|pod| &**pod).filter(|pod| !pod.is_finished());
        let mut bound = HashMap::<_, Vec<_>>::new();
        for (node, pod) in pods.clone().filter_map(|pod| Some((pod.node.as_deref()?, pod))) {
            bound.entry(node).or_default().push(pod);
        }
        Self {
            nodes: nodes.iter().map(|node| (node.name(), &**node)).collect(),
            anti_affinity: AntiAffinityIndex::new(pods),
            bound,
            claims: claims.iter().map(|it| ((&*it.metadata.namespace, &*it.metadata.name), &**it)).collect(),
            volumes: volumes.iter().map(|volume| (&*volume.metadata.name, &**volume)).collect(),
        }
    }

    pub fn pods_on(&self, node: &Node) -> &[&'a Pod] {
        self.bound.get(node.name()).map_or(&[], Vec::as_slice)
    }

    /// All volumes, by name.
    pub fn volumes(&self) -> impl Iterator<Item = &'a Volume> {
        self.volumes.values().copied()
    }

    /// The claims that a pod names; `None` for one that does not exist.
    pub fn claims_of(&self, pod: &Pod) -> impl Iterator<Item = Option<&'a Claim>> {
        pod.claims().iter().map(|name| self.claims.get(&(&*pod.metadata.namespace, &**name)).copied())
    }

    pub fn claim_of(&self, volume: &Volume) -> Option<&'a Claim> {
        self.claims.get(&volume.claim()?).copied()
    }

    pub fn volume_of(&self, claim: &Claim) -> Option<&'a Volume> {
        self.volumes.get(&*claim.spec.volume_name).copied()
    }

    pub(super) fn volume_affinities_of(&self, pod: &Pod) -> impl Iterator<Item = &'a NodeSelector> {
        self.claims_of(pod).filter_map(|claim| self.volume_of(claim?)?.affinity())
    }
}
