//! Recounts a PodDisruptionBudget from its pods, because its status lags behind them.

use crate::disruption::Budget;
use crate::pod::{PendingRestart, Pod};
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
