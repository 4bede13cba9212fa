//! Foresight of what disruption budgets and the one-group rule allow, so that no call is made only to be refused.
//!
//! Only Ready pods are judged here. Whether an unready one may go is for the API server to say.

use super::method::has_restart_under_way;
use super::{Reason, Refusal, Workloads};
use crate::disruption::Budget;
use crate::leader_worker_set::{Groups, Member};
use crate::pod::Pod;
use crate::selector::BySelector;
use std::collections::BTreeMap;
use std::sync::Arc;

/// The disruptions that one namespace has left, as they are used up during a pass.
pub(super) struct Room<'a> {
    budgets: BySelector<'a, &'a Budget>,
    /// By the budget's name.
    used: BTreeMap<&'a str, i32>,
    groups: Groups<'a>,
}

impl<'a> Room<'a> {
    pub fn new(budgets: &'a [Arc<Budget>], pods: &'a [Arc<Pod>], workloads: &Workloads) -> Self {
        let groups_of = |set: &str| workloads.get("StatefulSet", set)?.replicas;
        let mut groups = Groups::count(pods.iter().map(|pod| &**pod)).expecting(groups_of);
        // Whichever VPA resized it, a pod that is about to restart takes its group down.
        let restarting = pods.iter().filter(|pod| has_restart_under_way(pod));
        restarting.filter_map(|pod| Member::of(&pod.metadata)).for_each(|member| groups.disrupt(member));
        Self { budgets: Budget::index(budgets.iter().map(|budget| &**budget)), used: BTreeMap::new(), groups }
    }

    /// What the tightest budget over `pod` reports, whatever this pass has used of it.
    pub fn reported(&self, pod: &Pod) -> i32 {
        let covering = self.budgets.selecting(&pod.metadata.labels);
        covering.iter().map(|budget| budget.disruptions_allowed()).min().unwrap_or(i32::MAX)
    }

    pub fn admit(&self, pod: &Pod) -> Result<(), Refusal> {
        if !pod.is_ready() {
            return Ok(());
        }
        let used = |budget: &Budget| self.used.get(&*budget.metadata.name).copied().unwrap_or(0);
        let covering = self.budgets.selecting(&pod.metadata.labels).into_iter();
        let spent = covering.filter(|budget| used(budget) >= budget.disruptions_allowed());
        if let Some(name) = spent.map(|budget| &budget.metadata.name).min() {
            return Err(Reason::PdbBlocked.because(format!(
                "PodDisruptionBudget {name} has 0 disruptions left; it goes on when the budget has room"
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
                *self.used.entry(&budget.metadata.name).or_default() += 1;
            }
        }
        if let Some(member) = Member::of(&pod.metadata) {
            self.groups.disrupt(member);
        }
    }
}
