//! PodDisruptionBudgets, as those who evict pods read them. [`pdb`](crate::pdb) decides which there should be.

use crate::object::Meta;
use crate::selector::{BySelector, Selector, query};
use serde::Deserialize;

/// A PodDisruptionBudget.
#[derive(Clone, Debug, Default, Deserialize, Eq, PartialEq)]
#[serde(default)]
#[non_exhaustive]
pub struct Budget {
    /// Its metadata.
    pub metadata: Meta,
    spec: Spec,
    status: Status,
}

#[derive(Clone, Debug, Default, Deserialize, Eq, PartialEq)]
#[serde(default)]
struct Spec {
    selector: Option<Selector>,
}

#[derive(Clone, Debug, Default, Deserialize, Eq, PartialEq)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    disruptions_allowed: i32,
    desired_healthy: i32,
}

impl Budget {
    /// Whether it covers the pod of its namespace with this metadata. An empty selector covers all, and an absent one none.
    pub fn selects(&self, pod: &Meta) -> bool {
        self.spec.selector.as_ref().is_some_and(|selector| selector.matches(&pod.labels))
    }

    /// The `labelSelector` of a request that lists at least the pods which it covers. `None` if it covers none.
    pub fn label_query(&self) -> Option<String> {
        self.spec.selector.as_ref().map(query::format)
    }

    pub(crate) fn disruptions_allowed(&self) -> i32 {
        self.status.disruptions_allowed
    }

    /// What its status will say at most, once its controller has seen that this many of its pods are healthy.
    pub(crate) fn with_healthy(&self, pods: usize) -> Self {
        let spare = i32::try_from(pods).unwrap_or(i32::MAX).saturating_sub(self.status.desired_healthy);
        let disruptions_allowed = self.status.disruptions_allowed.min(spare.max(0));
        Self { status: Status { disruptions_allowed, ..self.status }, ..self.clone() }
    }

    /// Indexes the budgets of one namespace.
    pub(crate) fn index<'a>(budgets: impl IntoIterator<Item = &'a Self>) -> BySelector<'a, &'a Self> {
        budgets.into_iter().filter_map(|budget| Some((budget.spec.selector.as_ref()?, budget))).collect()
    }
}
