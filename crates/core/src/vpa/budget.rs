//! Foresight of what disruption budgets and the one-group rule allow, so that no call is made only to be refused.
//!
//! Only Ready pods are judged here. Whether an unready one may go is for the API server to say.

use super::method::has_restart_under_way;
use super::{Reason, Refusal};
use crate::leader_worker_set::{Groups, Member};
use crate::object::Meta;
use crate::pod::Pod;
use crate::selector::Selector;
use serde::Deserialize;
use std::sync::Arc;

/// A PodDisruptionBudget.
#[derive(Clone, Debug, Default, Deserialize, Eq, PartialEq)]
#[serde(default)]
#[non_exhaustive]
pub struct Budget {
    /// Its metadata.
    pub metadata: Meta,
    spec: BudgetSpec,
    status: BudgetStatus,
}

#[derive(Clone, Debug, Default, Deserialize, Eq, PartialEq)]
#[serde(default)]
struct BudgetSpec {
    selector: Option<Selector>,
}

#[derive(Clone, Debug, Default, Deserialize, Eq, PartialEq)]
#[serde(default, rename_all = "camelCase")]
struct BudgetStatus {
    disruptions_allowed: i32,
}

impl Budget {
    /// Whether it covers a pod of its namespace. An empty selector covers all, and an absent one none.
    pub fn selects(&self, pod: &Pod) -> bool {
        self.spec.selector.as_ref().is_some_and(|selector| selector.matches(&pod.metadata.labels))
    }
}

/// The disruptions that one namespace has left, as they are used up during a pass.
pub(super) struct Room<'a> {
    budgets: Vec<(&'a Budget, i32)>,
    groups: Groups<'a>,
}

impl<'a> Room<'a> {
    pub fn new(budgets: &'a [Arc<Budget>], pods: &'a [Arc<Pod>]) -> Self {
        let mut budgets: Vec<_> = budgets.iter().map(|budget| (&**budget, budget.status.disruptions_allowed)).collect();
        budgets.sort_by_key(|(budget, _)| &budget.metadata.name);
        let mut groups = Groups::count(pods.iter().map(|pod| &**pod));
        // Whichever VPA resized it, a pod that is about to restart takes its group down.
        let restarting = pods.iter().filter(|pod| has_restart_under_way(pod));
        restarting.filter_map(|pod| Member::of(&pod.metadata)).for_each(|member| groups.disrupt(member));
        Self { budgets, groups }
    }

    /// What the tightest budget over `pod` reports, whatever this pass has used of it.
    pub fn reported(&self, pod: &Pod) -> i32 {
        let covering = self.budgets.iter().filter(|(budget, _)| budget.selects(pod));
        covering.map(|(budget, _)| budget.status.disruptions_allowed).min().unwrap_or(i32::MAX)
    }

    pub fn admit(&self, pod: &Pod) -> Result<(), Refusal> {
        if !pod.is_ready() {
            return Ok(());
        }
        if let Some((budget, _)) = self.budgets.iter().find(|(budget, left)| *left <= 0 && budget.selects(pod)) {
            return Err(Reason::PdbBlocked.because(format!(
                "PodDisruptionBudget {} has 0 disruptions left; it goes on when the budget has room",
                budget.metadata.name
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
            for (_, left) in self.budgets.iter_mut().filter(|(budget, _)| budget.selects(pod)) {
                *left = left.saturating_sub(1);
            }
        }
        if let Some(member) = Member::of(&pod.metadata) {
            self.groups.disrupt(member);
        }
    }
}
