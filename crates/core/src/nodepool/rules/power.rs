//! Decides which machines stop when a pool is powered off, and which must stay up.

use super::members::{Member, Members};
use super::termination::Objection;
use crate::nodepool::{MachineState, Node};
use std::collections::BTreeSet;

impl<'a> Members<'a> {
    /// The machines that stopping the pool takes down. The controller's node and the last with cluster DNS stay, or
    /// nothing could start the pool again, and so do those that stopping would destroy.
    pub fn machines_to_stop(&self) -> Vec<Member<'a>> {
        // Pools that stop at the same minute must not each count on the other's DNS pod.
        let neighbours = self.neighbours();
        let leaving = neighbours.iter().chain([self]).flat_map(|pool| {
            let stays = |machine: &Member<'_>| pool.is_powered() && machine.state == MachineState::Running;
            pool.managed().filter(move |machine| !stays(machine)).filter_map(|machine| machine.node)
        });
        let leaving: BTreeSet<_> = leaving.filter(|node| !self.cluster.is_own(node)).map(Node::name).collect();
        let with_dns = &self.cluster.nodes_with_dns;
        let spared = with_dns.first().filter(|_| with_dns.is_subset(&leaving));

        let stays = |node: &Node| self.cluster.is_own(node) || spared == Some(&node.name());
        let up = self.managed().filter(|machine| machine.state.is_up() && !machine.node.is_some_and(stays));
        up.filter(|machine| self.objection_to_stopping(*machine).is_none()).collect()
    }

    pub fn objection_to_stopping(&self, machine: Member<'a>) -> Option<Objection<'a>> {
        self.spec.stops_by_deleting().then(|| self.objection_to_deleting(machine))?
    }

    /// The running pools that the pods of these machines are allowed onto, and that may grow for them.
    pub fn pools_taking_over(&self, machines: &[Member<'a>]) -> Vec<String> {
        let pods: Vec<_> = machines
            .iter()
            .filter_map(|machine| machine.node)
            .flat_map(|node| self.cluster.app_pods_on(node))
            .collect();
        let takes_over = |other: &Members<'_>| {
            let template = other.template();
            other.is_powered() && pods.iter().any(|pod| template.allows(pod))
        };
        self.neighbours().into_iter().filter(takes_over).map(|other| other.name().to_owned()).collect()
    }
}
