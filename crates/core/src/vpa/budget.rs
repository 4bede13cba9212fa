//! Foresight of what disruption budgets and the one-group rule allow, so that no call is made only to be refused.
//!
//! Only Ready pods are judged here. Whether an unready one may go is for the API server to say.

use super::method::has_restart_under_way;
use super::{Reason, Refusal, Workloads};
use crate::disruption::Budget;
use crate::leader_worker_set::{Groups, Member};
use crate::pod::{Pod, Resource};
use crate::selector::BySelector;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// Whether some resize would restart a container of `pod`. The API server holds no resize to a budget, so each budget
/// over such a pod needs a [`Recount`].
pub fn may_restart(pod: &Pod) -> bool {
    pod.spec.containers.iter().any(|spec| Resource::ALL.into_iter().any(|resource| spec.restarts_on_resize(resource)))
}

/// A budget as its pods show it, which is ahead of its status.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Recount {
    /// The budget, with no more room than its healthy pods leave.
    pub budget: Arc<Budget>,
    /// Whether there may be more room later without any change to the budget's status.
    pub is_unsettled: bool,
}

impl Recount {
    /// `pods` must include all that `budget` covers.
    pub fn of<'a>(budget: &Budget, pods: impl IntoIterator<Item = &'a Pod>) -> Self {
        let healthy: Vec<_> =
            pods.into_iter().filter(|pod| budget.selects(&pod.metadata) && pod.is_healthy()).collect();
        let recounted = budget.with_healthy(healthy.len());
        let is_unsettled = recounted != *budget || healthy.into_iter().any(has_restart_under_way);
        Self { budget: Arc::new(recounted), is_unsettled }
    }
}

/// The disruptions that one namespace has left, as they are used up during a pass.
pub(super) struct Room<'a> {
    budgets: BySelector<'a, &'a Budget>,
    /// By the budget's name.
    used: BTreeMap<&'a str, Used<'a>>,
    groups: Groups<'a>,
}

/// What a budget's status does not show yet.
#[derive(Default)]
struct Used<'a> {
    /// Pods that are Ready until the kubelet gets to their restart.
    restarting: BTreeSet<&'a str>,
    by_pass: usize,
}

impl Used<'_> {
    /// Restarts that hang must not keep each other from being evicted.
    fn before(&self, pod: &Pod) -> i32 {
        let restarts = if self.restarting.contains(&*pod.metadata.name) { 0 } else { self.restarting.len() };
        i32::try_from(self.by_pass + restarts).unwrap_or(i32::MAX)
    }
}

impl<'a> Room<'a> {
    pub fn new(budgets: &'a [Arc<Budget>], pods: &'a [Arc<Pod>], workloads: &Workloads) -> Self {
        let groups_of = |set: &str| workloads.get("StatefulSet", set)?.replicas;
        let mut groups = Groups::count(pods.iter().map(|pod| &**pod)).expecting(groups_of);
        let (budgets, mut used) = (Budget::index(budgets.iter().map(|budget| &**budget)), BTreeMap::<_, Used>::new());
        // Whoever resized it, a pod that is about to restart takes its group down and uses its budgets.
        for pod in pods.iter().filter(|pod| has_restart_under_way(pod)) {
            if let Some(member) = Member::of(&pod.metadata) {
                groups.disrupt(member);
            }
            for budget in budgets.selecting(&pod.metadata.labels).into_iter().filter(|_| pod.is_healthy()) {
                used.entry(&*budget.metadata.name).or_default().restarting.insert(&pod.metadata.name);
            }
        }
        Self { budgets, used, groups }
    }

    /// What the tightest budget over `pod` allows, whatever this pass has used of it.
    pub fn reported(&self, pod: &Pod) -> i32 {
        let covering = self.budgets.selecting(&pod.metadata.labels);
        covering.iter().map(|budget| budget.disruptions_allowed()).min().unwrap_or(i32::MAX)
    }

    pub fn admit(&self, pod: &Pod) -> Result<(), Refusal> {
        if !pod.is_ready() {
            return Ok(());
        }
        let used = |budget: &Budget| self.used.get(&*budget.metadata.name).map_or(0, |used| used.before(pod));
        let covering = self.budgets.selecting(&pod.metadata.labels).into_iter();
        let spent = covering.filter(|budget| used(budget) >= budget.disruptions_allowed());
        if let Some(name) = spent.map(|budget| &budget.metadata.name).min() {
            let restarting = self.used.get(&**name).and_then(|used| used.restarting.first());
            let cause = restarting.map(|pod| format!(" while pod {pod} restarts for a resize")).unwrap_or_default();
            return Err(Reason::PdbBlocked.because(format!(
                "PodDisruptionBudget {name} has 0 disruptions left{cause}; it goes on when the budget has room"
            )));
        }
        if let Some(member) = Member::of(&pod.metadata)
            && let Some(down) = self.groups.blocking(member)
        {
            return Err(Reason::GroupDisrupted.because(format!(
                "group {down} of LeaderWorkerSet {} is down; group {} goes when that one is Ready again",
                member.set, member.group
            )));
        }
        Ok(())
    }

    pub fn take(&mut self, pod: &'a Pod) {
        if pod.is_ready() {
            for budget in self.budgets.selecting(&pod.metadata.labels) {
                let used = self.used.entry(&budget.metadata.name).or_default();
                used.restarting.remove(&*pod.metadata.name);
                used.by_pass += 1;
            }
        }
        if let Some(member) = Member::of(&pod.metadata) {
            self.groups.disrupt(member);
        }
    }
}
