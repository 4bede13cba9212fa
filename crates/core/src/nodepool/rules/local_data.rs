//! Finds the PersistentVolumes whose data would be lost with a node's VM. `removal` and `termination` keep such a node.
//!
//! A volume is local if its node affinity singles out a node by anything but a zone or a region. Drivers choose their
//! own keys and values for that, so the Nodes' labels decide.

use super::Cluster;
use crate::model::node_selector::Term;
use crate::nodepool::{Claim, Machine, Node, Pod, Volume};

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

    /// The first volume that would be lost, given the pods that the cluster's objects show on `node`.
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
