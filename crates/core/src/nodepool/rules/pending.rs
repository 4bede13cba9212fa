//! Decides which Pending pods belong to a pool, and which of them a new node would help.

use super::Stuck;
use super::members::{Members, PoolNode};
use crate::nodepool::{MachineState, Pod, elapsed};
use crate::object::Key;
use crate::pod::Scheduling;
use crate::scheduling::Simulation;
use crate::scheduling::{Host, Hosts};
use std::collections::BTreeSet;

/// One of a pool's Pending pods.
#[derive(Clone, Copy)]
pub(super) struct Waiting<'a> {
    pub pod: &'a Pod,
    pub stuck: Option<Stuck>,
}

impl<'a> Members<'a> {
    /// The pool's Pending pods, oldest first.
    pub fn pending(&self) -> Vec<Waiting<'a>> {
        let template = self.template();
        let ready: BTreeSet<_> = self.ready().map(|ready| ready.node.name()).collect();
        let is_ours = |pod: &&Pod| match &pod.node {
            Some(node) => ready.contains(&**node),
            None => !pod.is_of_daemon_set() && template.allows(pod),
        };
        let mut pods: Vec<_> = self.cluster.pending.iter().copied().filter(is_ours).collect();
        pods.sort_by_key(|pod| (pod.metadata.creation_timestamp, &pod.metadata.namespace, &pod.metadata.name));
        if pods.is_empty() {
            return Vec::new();
        }
        // A restarted node still has our cordon during the check that sees it join.
        let open = |each: &PoolNode<'_>| !each.node.cordoned || each.node.is_cordoned_by(self.name());
        let joined = self.ready().filter(open).filter_map(|each| {
            let machine = each.machine.filter(|machine| machine.state == MachineState::Running)?;
            Some((machine.since?, Host::holding(each.node, self.cluster.pods_on(each.node))))
        });
        let joined: Vec<_> = joined.collect();
        let no_hosts = Hosts::default();
        let simulation = Simulation::new(&self.cluster.index, &no_hosts);
        let stuck = |pod: &'a Pod| {
            let created = pod.metadata.creation_timestamp.unwrap_or(self.cluster.now);
            let lacks_a_claim = || self.cluster.index.claims_of(pod).any(|claim| claim.is_none());
            match pod.scheduling() {
                _ if pod.node.is_some() => Some(Stuck::Scheduled),
                Scheduling::Gated => Some(Stuck::Gated),
                Scheduling::NotRejected => Some(Stuck::NotRejected),
                Scheduling::Preempting => Some(Stuck::Preempting),
                _ if lacks_a_claim() || !template.reaches_volumes_of(&self.cluster.index, pod) => Some(Stuck::Volume),
                _ if !template.has_room_for(pod) => Some(Stuck::TooBig),
                _ if joined.iter().any(|(since, host)| *since > created && simulation.would_fit(pod, host)) => {
                    Some(Stuck::NewNodeDidNotHelp)
                }
                Scheduling::Unschedulable => (!simulation.would_fit(pod, &template)).then_some(Stuck::Conflict),
            }
        };
        pods.into_iter().map(|pod| Waiting { pod, stuck: stuck(pod) }).collect()
    }

    /// The oldest overdue pod that this pool has to add a node for.
    ///
    /// Pods are first placed on the booting machines of all pools. For a pod that is left over, only the first pool by
    /// name that can grow adds a node, so that one pod never causes two scale-ups.
    pub fn pod_in_need(&self, pending: &[Waiting<'a>]) -> Option<&'a Pod> {
        let own = self.overdue(pending);
        if own.is_empty() {
            return None;
        }
        let neighbours = self.neighbours();
        let mut pools: Vec<_> = neighbours.iter().map(|other| (other, other.overdue(&other.pending()))).collect();
        pools.push((self, own.clone()));
        pools.sort_by_key(|(pool, _)| pool.name());

        let mut covered = BTreeSet::new();
        let left: Vec<_> = pools.iter().map(|(pool, overdue)| (*pool, pool.pack(overdue, &mut covered))).collect();
        own.into_iter().find(|pod| {
            let key = pod.metadata.key();
            let mut candidates = left.iter().filter(|(_, left)| left.contains(&key)).map(|(pool, _)| *pool);
            let is_self = |pool: &Members<'_>| pool.name() == self.name();
            !covered.contains(&key)
                && candidates.clone().any(is_self)
                && candidates.find(|pool| pool.can_grow()).is_none_or(is_self)
        })
    }

    fn overdue(&self, pending: &[Waiting<'a>]) -> Vec<&'a Pod> {
        let grace = self.spec.scaling.pending_pods_grace_period.0;
        let helpable = pending.iter().filter(|waiting| waiting.stuck.is_none()).map(|waiting| waiting.pod);
        helpable.filter(|pod| elapsed(pod.metadata.creation_timestamp, self.cluster.now) > grace).collect()
    }

    /// Places the pods that are not `covered` yet on the booting machines. Returns the others that fit a new node.
    fn pack(&self, overdue: &[&'a Pod], covered: &mut BTreeSet<Key>) -> BTreeSet<Key> {
        let template = self.template();
        let booting: Hosts = (1..=self.booting().count()).map(|number| template.numbered(number)).collect();
        let mut simulation = Simulation::new(&self.cluster.index, &booting);
        let mut left = BTreeSet::new();
        for pod in overdue {
            let key = pod.metadata.key();
            if covered.contains(&key) || simulation.place(pod) {
                covered.insert(key);
            } else if simulation.would_fit(pod, &template) {
                left.insert(key);
            }
        }
        left
    }
}
