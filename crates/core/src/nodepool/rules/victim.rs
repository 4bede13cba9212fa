//! Which node may go.

use super::fit::Trial;
use super::survey::{Member, PoolNode, Survey};
use super::{Averages, Blocker, Cluster};
use crate::nodepool::objects::resources::{CPU, MEMORY};
use crate::nodepool::{Node, Pod};
use std::cmp::Reverse;
use std::collections::BTreeMap;

impl<'a> Survey<'a> {
    /// The blockers of the managed Ready nodes. Those that need a rehearsal of the removal cost the most, and are
    /// looked for only if the pool's `averages` are given.
    pub fn blockers(&self, averages: Option<Averages>) -> BTreeMap<String, Blocker> {
        let mut rehearsal = averages.map(|averages| (Trial::new(self.cluster, self.cluster.open_hosts()), averages));
        let has_others = self.ready().count() > 1;
        let mut rehearse = |node: &'a Node| {
            let (trial, averages) = rehearsal.as_mut()?;
            if !fit_elsewhere(trial, self.cluster.app_pods_on(node), node) {
                return Some(Blocker::PodsWouldNotFit);
            }
            let too_full = has_others && self.above_target(averages.with_idle(&node.allocatable, -1)).is_some();
            too_full.then_some(Blocker::WouldExceedTarget)
        };
        let blocked = self.ready().filter(PoolNode::is_managed).filter_map(|PoolNode { node, machine }| {
            let blocker = self.plain_blocker(node, machine?).or_else(|| rehearse(node))?;
            Some((node.name().to_owned(), blocker))
        });
        blocked.collect()
    }

    /// The managed Ready node with the fewest app pods and no blocker.
    pub fn victim(&self, blocked: &BTreeMap<String, Blocker>) -> Option<(Member<'a>, usize)> {
        let free = self.ready().filter(|each| each.is_managed() && !blocked.contains_key(each.node.name()));
        free.filter_map(|each| Some((each.machine?, self.cluster.app_pods_on(each.node).len())))
            .min_by_key(|(_, pods)| *pods)
    }

    /// Whether draining this machine would leave the controller without a place to run.
    pub fn would_strand_controller(&self, machine: Member<'a>) -> bool {
        let Some(node) = machine.node.filter(|node| self.cluster.is_own(node)) else { return false };
        let mut own = self.cluster.app_pods_on(node);
        own.retain(|pod| pod.metadata.labels.get("app.kubernetes.io/name") == Some("nodepool-autoscaler"));
        !fit_elsewhere(&mut Trial::new(self.cluster, self.cluster.open_hosts()), own, node)
    }

    fn plain_blocker(&self, node: &Node, machine: Member<'_>) -> Option<Blocker> {
        let cluster = self.cluster;
        if node.cordoned {
            return Some(Blocker::Cordoned);
        }
        if node.has_scale_down_disabled() {
            return Some(Blocker::ScaleDownDisabled);
        }
        if machine.is_skipped(cluster.now) {
            return Some(Blocker::RecentDrainFailure);
        }
        let pods = cluster.app_pods_on(node);
        if !cluster.volumes_lost_with(machine.stored, Some(node), &pods).is_empty() {
            return Some(Blocker::LocalData);
        }
        let protected = pods.iter().filter_map(|pod| pod.eviction_blocker()).min();
        protected.or_else(|| cluster.budgets_refuse_any(&pods).then_some(Blocker::DisruptionBudget))
    }
}

impl Cluster<'_> {
    pub(super) fn budgets_refuse_any(&self, pods: &[&Pod]) -> bool {
        // The Eviction API refuses any pod that two budgets select.
        pods.iter().any(|pod| match self.budgets_of(pod)[..] {
            [] => false,
            [budget] => budget.disruptions_allowed() <= 0,
            _ => true,
        })
    }
}

impl Pod {
    /// Why it keeps its node. A drain asks again once no new pod can land there.
    pub(in crate::nodepool) fn eviction_blocker(&self) -> Option<Blocker> {
        if self.refuses_eviction() {
            Some(Blocker::DoNotEvict)
        } else if self.is_bare() {
            Some(Blocker::BarePod)
        } else {
            self.has_unfinished_work().then_some(Blocker::RunningJob)
        }
    }
}

pub(super) fn fit_elsewhere<'a>(trial: &mut Trial<'a>, mut pods: Vec<&'a Pod>, from: &'a Node) -> bool {
    pods.sort_by_key(|pod| {
        let requests = &pod.needs.requests;
        (Reverse((requests.get(CPU), requests.get(MEMORY))), &pod.metadata.name, &pod.metadata.namespace)
    });
    trial.restart_without(from);
    pods.into_iter().all(|pod| trial.place(pod))
}
