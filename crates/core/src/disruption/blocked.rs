//! The reasons why a pod may not be evicted or restarted now, and their messages.

use crate::model::keys::DO_NOT_EVICT;
use crate::object::Text;
use std::fmt;

#[derive(Clone, Debug, Eq, PartialEq)]
pub(crate) enum Blocked {
    DoNotEvict,
    SeveralBudgets(Vec<Text>),
    NoRoom {
        budget: Text,
        restarting: Option<Text>,
    },
    /// The pod is not Ready, and the budget has too few healthy pods to let it go.
    Unhealthy {
        budget: Text,
    },
    GroupDown {
        set: Text,
        group: Text,
        down: Text,
    },
}

impl fmt::Display for Blocked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::DoNotEvict => write!(f, "the pod has the annotation {DO_NOT_EVICT}; remove it to allow the eviction"),
            Self::SeveralBudgets(names) => write!(
                f,
                "more than one PodDisruptionBudget selects the pod ({}), and the API server refuses to evict such a \
                 pod; it goes on when only one selects it",
                names.join(", ")
            ),
            Self::NoRoom { budget, restarting } => {
                let cause = restarting.as_ref().map(|pod| format!(" while pod {pod} restarts for a resize"));
                let cause = cause.unwrap_or_default();
                write!(
                    f,
                    "PodDisruptionBudget {budget} has 0 disruptions left{cause}; it goes on when the budget has room"
                )
            }
            Self::Unhealthy { budget } => write!(
                f,
                "PodDisruptionBudget {budget} has too few healthy pods; the pod is not Ready, so \
                 unhealthyPodEvictionPolicy: AlwaysAllow on the budget would let it go"
            ),
            Self::GroupDown { set, group, down } => {
                write!(
                    f,
                    "group {down} of LeaderWorkerSet {set} is down; group {group} goes when that one is Ready again"
                )
            }
        }
    }
}
