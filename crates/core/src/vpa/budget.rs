//! Recounts a PodDisruptionBudget from its pods, because its status lags behind them.

use crate::disruption::Budget;
use crate::pod::{PendingRestart, Pod};
use std::collections::BTreeMap;
use std::sync::Arc;

/// A budget recounted from its pods. The API server checks no budget on a resize, so the updater recounts each budget
/// that selects a pod which [may restart](Pod::may_restart_on_resize).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Recount {
    /// The budget, with no more room than its healthy pods leave.
    pub budget: Arc<Budget>,
    /// Whether there may be more room later without any change to the budget's status.
    pub is_unsettled: bool,
}

impl Recount {
    /// The budgets of one namespace, each of them recounted if it needs that. `pods` must be all of the namespace's.
    pub fn all(budgets: &[Arc<Budget>], pods: &[Arc<Pod>]) -> Vec<Arc<Budget>> {
        let index = Budget::index(budgets.iter().map(|budget| &**budget));
        let mut covered = BTreeMap::<&str, Vec<&Pod>>::new();
        for pod in pods {
            for budget in index.selecting(&pod.metadata.labels) {
                covered.entry(&budget.metadata.name).or_default().push(pod);
            }
        }
        let recount = |budget: &Arc<Budget>| match covered.get(&*budget.metadata.name) {
            Some(pods) if pods.iter().any(|pod| pod.may_restart_on_resize()) => {
                Self::of(budget, pods.iter().copied()).budget
            }
            _ => Arc::clone(budget),
        };
        budgets.iter().map(recount).collect()
    }

    /// `pods` must include all that `budget` covers.
    pub fn of<'a>(budget: &Budget, pods: impl IntoIterator<Item = &'a Pod>) -> Self {
        let healthy: Vec<_> =
            pods.into_iter().filter(|pod| budget.selects(&pod.metadata) && pod.is_healthy()).collect();
        let recounted = budget.with_healthy(healthy.len());
        let is_unsettled =
            recounted != *budget || healthy.iter().any(|pod| pod.pending_restart() == Some(PendingRestart::UnderWay));
        Self { budget: Arc::new(recounted), is_unsettled }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{from_value, json};

    #[test]
    fn only_a_budget_over_a_pod_that_may_restart_is_recounted() {
        let budget = |app: &str| {
            let status = json!({"disruptionsAllowed": 1, "desiredHealthy": 1});
            let spec = json!({"selector": {"matchLabels": {"app": app}}});
            Arc::new(from_value::<Budget>(json!({"metadata": {"name": app}, "spec": spec, "status": status})).unwrap())
        };
        let pod = |app: &str, policy: &str| {
            let container =
                json!({"name": "app", "resizePolicy": [{"resourceName": "memory", "restartPolicy": policy}]});
            let pod = json!({"metadata": {"labels": {"app": app}}, "spec": {"containers": [container]}});
            Arc::new(from_value::<Pod>(pod).unwrap())
        };
        let budgets = ["db", "web"].map(budget);
        let recounted = Recount::all(&budgets, &[pod("db", "RestartContainer"), pod("web", "NotRequired")]);
        assert_eq!(*recounted[0], budgets[0].with_healthy(0));
        assert_ne!(recounted[0], budgets[0]);
        assert_eq!(recounted[1], budgets[1]);
    }
}
