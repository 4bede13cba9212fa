//! The course of a drain. Pods are only ever evicted, never deleted.

use super::Ledger;
use crate::nodepool::MachineState::{Stopping, Terminating};
use crate::nodepool::{Cluster, Node, Pod, ScaleDownAction, StoppedBy, elapsed};
use jiff::SignedDuration;

const DETACH_LIMIT: SignedDuration = SignedDuration::from_secs(60);

/// What a drain needs next.
#[derive(Clone, Debug, PartialEq)]
pub enum Drain<'a> {
    /// These pods are to be evicted. It is empty while those that were evicted shut down.
    Evict(Vec<&'a Pod>),
    /// The pods are gone: call [`Ledger::finish_drain`].
    Empty,
    /// It was given up, or cut short.
    Over,
}

impl Ledger {
    /// Judges a drain by the `pods` of its node, read from the API server after the cordon.
    pub fn drain<'a>(&mut self, name: &str, node: &Node, pods: &'a [Pod], cluster: &Cluster<'_>) -> Drain<'a> {
        let Some(machine) = self.machine(name).cloned() else { return Drain::Over };
        // No kubelet confirms the end of a pod on a dead node. The deletion timestamp includes the grace period.
        let is_over = |pod: &Pod| !node.ready && pod.metadata.deletion_timestamp.is_some_and(|end| end <= self.now);
        let left: Vec<_> = pods.iter().filter(|pod| pod.is_app() && !is_over(pod)).collect();
        let to_evict: Vec<_> = left.iter().copied().filter(|pod| !pod.metadata.is_terminating()).collect();

        let is_optional = !self.is_deleted() && machine.stopped_by.is_none_or(|by| by == StoppedBy::ScaleDown);
        if let Some(blocker) = cluster.protection(node, &to_evict).filter(|_| is_optional) {
            self.give_up_removal(name, format!("Keeping {}: {blocker} applies now", node.name()));
            return Drain::Over;
        }
        let Some(first) = left.first() else { return Drain::Empty };
        let limit = self.spec.scaling.drain_timeout;
        if !self.is_powered() && !self.is_deleted() && elapsed(machine.since, self.now) > limit.0 {
            let (node, count, pod) = (node.name(), left.len(), first.metadata.key());
            self.warn("StoppedWithPods", format!("Stopping {node} after {limit}; pods left: {count}, such as {pod}"));
            self.finish_drain(name, false);
            return Drain::Over;
        }
        self.edit(name, |machine| machine.empty_since = None);
        Drain::Evict(to_evict)
    }

    /// Moves a machine without pods on to being stopped or terminated, once its volumes have had time to detach.
    pub fn finish_drain(&mut self, name: &str, has_attachments: bool) {
        let Some(machine) = self.machine(name).cloned() else { return };
        if has_attachments && elapsed(machine.empty_since, self.now) < DETACH_LIMIT {
            let now = self.now;
            return self.edit(name, |machine| _ = machine.empty_since.get_or_insert(now));
        }
        let by = machine.stopped_by.unwrap_or(StoppedBy::ScaleDown);
        let for_good = by == StoppedBy::ScaleDown && self.spec.scaling.scale_down_action == ScaleDownAction::Terminate;
        self.enter(name, if for_good || self.is_deleted() { Terminating } else { Stopping }, Some(by));
    }
}
