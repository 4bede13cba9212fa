//! What is decided for one workload.

use super::named::named;
use super::resolve::Resolution;
use super::selection::Selection;
use super::surge::{NoSurge, Surge};
use super::{
    Amount, Budget, Class, Event, EventReason, Function, Loss, Pdb, Policy, Ruling, Settings, UnhealthyPodEviction,
    Workload, WorkloadKind, ZeroDisruption,
};
use crate::object::Labels;
use crate::pause::Pause;
use crate::selector::Selector;
use jiff::Timestamp;

/// The PDB that a workload should have, or why it should have none.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Decision<'a> {
    /// The workload's kind.
    pub kind: WorkloadKind,
    /// The workload.
    pub workload: &'a Workload,
    /// Why it gets the PDB that it does, or none.
    pub reason: Reason,
    /// The policy that applies.
    pub policy: Option<&'a Policy>,
    /// The other policies that select it, and why each lost.
    pub losers: Vec<(&'a Policy, Loss)>,
    /// The managed PDBs that it has, the one with the shortest name first.
    pub existing: Vec<&'a Pdb>,
    /// The PDB that it should have. Present when the action is [`Action::Apply`], and perhaps during a pause.
    pub target: Option<Target>,
    /// The PDB that it yields to.
    pub conflicts_with: Option<String>,
    /// What its owner should know, with at most one Event for each reason.
    pub events: Vec<Event>,
    /// The next instant at which time alone could change this decision.
    pub recheck_at: Option<Timestamp>,
    /// How its pods are replaced before an eviction, or why they are not.
    pub surge: Result<Surge<'a>, NoSurge>,
    /// The pause in force for it.
    pub(super) pause: Option<Pause>,
    /// The budget that its class asks for at present, before clamping, whether or not it gets a PDB.
    pub(super) asked: Option<Budget>,
    /// The labels of the pods that its target selects.
    pub(super) pods: Vec<Labels>,
}

/// A PDB as it should be.
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct Target {
    /// Its name.
    pub name: String,
    /// Its budget.
    pub budget: Budget,
    /// Its selector.
    pub selector: Selector,
    /// Its `unhealthyPodEvictionPolicy`.
    pub unhealthy_pod_eviction: UnhealthyPodEviction,
    /// The class in force.
    pub class: Class,
    /// The function in force.
    pub function: Function,
    /// How the class was chosen.
    pub ruling: Ruling,
    /// The pods that it lets go when all are healthy.
    pub disruptions_allowed: u64,
    /// The groups that it keeps whole, if the reason is [`Reason::GroupBudget`].
    pub desired_groups: Option<u32>,
}

named! {
    /// What is done for a workload.
    pub enum Action {
        /// It gets a PDB.
        Apply = "apply",
        /// It gets none.
        None = "none",
        /// A person must mend something. Until then its PDB, if any, stays as it is.
        Error = "error",
    }
}

named! {
    /// What happens to the `spec` of a workload's PDB.
    pub enum Change {
        /// The PDB is made.
        Create = "create",
        /// Its `spec` differs.
        Update = "update",
        /// It goes.
        Delete = "delete",
        /// Nothing, whether or not there is a PDB.
        Keep = "keep",
    }
}

named! {
    /// Why a workload gets the PDB that it does, or none. Of those that hold, the first listed is given.
    #[non_exhaustive]
    pub enum Reason {
        // The workload gets no new PDB
        // `pdb-operator explain` gives the first reason that applies. A PDB that the controller made earlier is
        // deleted, unless the row says otherwise.
        /// The workload is being deleted, and Kubernetes deletes its PDB with it.
        Terminating,
        /// Its PDB would be deleted or loosened, but the workload, its Namespace or the controller is paused. The PDB
        /// stays as it is.
        ///
        /// Wait, or end the pause with `kubectl trimtab resume`.
        Paused,
        /// It is a StatefulSet of a LeaderWorkerSet, which gets one PDB as a whole.
        PartOfLeaderWorkerSet,
        /// No policy selects it, and it has no class annotation.
        ///
        /// Annotate it, or check the policy. A policy matches the workload's own labels, and reaches other namespaces
        /// only from the controller's.
        NotSelected,
        /// It is a LeaderWorkerSet with one group, so any PDB would block drains for good.
        ///
        /// Run two groups or more.
        SingleGroup,
        /// It has fewer than two replicas. The only pod of a Deployment or Rollout is still replaced before it is
        /// evicted.
        ///
        /// Add a replica. To give one replica a PDB, set `enforceMinReplicas: false` in its policy.
        InsufficientReplicas,
        /// A PDB of your own selects some of its pods. Kubernetes refuses to evict a pod that two PDBs select.
        ///
        /// Keep yours, or delete it to get a managed one.
        UserPdb = "UserPDB",
        /// Its policy gives no budget, or has a broken selector. The PDB stays as it is.
        ///
        /// Correct the field that the policy's condition `Validated` names.
        PolicyInvalid,
        /// Its PDB comes from a policy in another namespace, which may no longer reach this one. The PDB stays as it
        /// is.
        ///
        /// Add the policy's namespace to `--global-policy-namespaces`.
        PolicyOutOfReach,
        /// It has no policy and its class annotation is invalid, or it has no selector. The PDB stays as it is.
        ///
        /// Correct what the message names.
        InvalidConfiguration,
        /// The PDB of another workload already selects its pods.
        ///
        /// Give the two workloads different pod labels.
        SelectorOverlap,
        /// Other PDBs have the names `<name>-pdb` and `<name>-<kind>-pdb`.
        ///
        /// Rename one of them.
        NameConflict,

        // The workload gets a PDB
        /// A maintenance window is open, so the PDB lets every pod go.
        MaintenanceWindow,
        /// It is a LeaderWorkerSet, so the PDB is sized in whole groups.
        GroupBudget,
        /// The percentage of its class would allow no eviction, so the PDB lets one pod go.
        Clamped,
        /// The PDB is as its class or its policy asks.
        Budget,
    }
}

impl Reason {
    /// What is done for this reason.
    pub fn action(self) -> Action {
        match self {
            Self::MaintenanceWindow | Self::GroupBudget | Self::Clamped | Self::Budget => Action::Apply,
            Self::PolicyInvalid | Self::PolicyOutOfReach | Self::InvalidConfiguration | Self::NameConflict => {
                Action::Error
            }
            Self::Terminating
            | Self::Paused
            | Self::PartOfLeaderWorkerSet
            | Self::NotSelected
            | Self::SingleGroup
            | Self::InsufficientReplicas
            | Self::UserPdb
            | Self::SelectorOverlap => Action::None,
        }
    }

    /// Whether a policy or an annotation asks for a PDB.
    pub fn is_selected(self) -> bool {
        !matches!(self, Self::Terminating | Self::PartOfLeaderWorkerSet | Self::NotSelected)
    }

    /// Whether existing PDBs stay as they are.
    pub(super) fn freezes(self) -> bool {
        matches!(self, Self::Terminating | Self::Paused) || self.action() == Action::Error
    }
}

impl Decision<'_> {
    /// What happens to the `spec` of the workload's PDB.
    pub fn change(&self) -> Change {
        match (&self.target, self.existing.first()) {
            _ if self.reason.freezes() => Change::Keep,
            (Some(_), None) => Change::Create,
            (Some(target), Some(pdb)) if !pdb.has_spec_of(target) => Change::Update,
            (None, Some(_)) => Change::Delete,
            _ => Change::Keep,
        }
    }

    /// The name of the PDB that the workload should have or, failing that, has.
    pub fn pdb_name(&self) -> Option<&str> {
        let existing = || self.existing.first().map(|pdb| &*pdb.metadata.name);
        self.target.as_ref().map(|target| &*target.name).or_else(existing)
    }

    /// The decision in a sentence.
    pub fn message(&self) -> String {
        if let Some(pause) = self.pause.as_ref().filter(|_| self.reason == Reason::Paused) {
            return format!("its PDB is not loosened while {pause}");
        }
        let Some(target) = &self.target else {
            let why = match self.reason {
                Reason::Terminating => "it is being deleted",
                Reason::PartOfLeaderWorkerSet => "it is part of a LeaderWorkerSet, which gets one PDB as a whole",
                Reason::NotSelected => "no policy selects it, and it has no class annotation",
                _ => self.events.first().map_or("insufficient replicas", |event| &event.message),
            };
            let is_single = self.reason == Reason::InsufficientReplicas && self.workload.replicas() == 1;
            return match &self.surge {
                _ if !is_single => why.to_owned(),
                Ok(_) => format!("{why}; the eviction guard has its pod replaced before an eviction instead"),
                Err(obstacle) => format!("{why}; its pod is not replaced before an eviction either, as {obstacle}"),
            };
        };
        let Target { budget, class, disruptions_allowed, .. } = target;
        let replicas = self.workload.replicas();
        match (self.reason, target.desired_groups) {
            (Reason::MaintenanceWindow, _) => "a maintenance window is open, so any pod may be evicted".to_owned(),
            (_, Some(groups)) => {
                format!("{class}: {budget} keeps {groups} of {replicas} groups of {} pods", self.workload.size())
            }
            _ => format!("{class}: {budget} lets {disruptions_allowed} of {replicas} pods go"),
        }
    }

    /// Computes the PDB from the resolved class, the workload's replicas and group size, and the maintenance windows.
    pub(super) fn apply(&mut self, name: String, selection: &Selection, asked: Resolution, settings: &Settings) {
        let (replicas, size) = (self.workload.replicas(), self.workload.size());
        let pods = u64::from(replicas) * u64::from(size);
        let at_least = |pods| Budget::MinAvailable(Amount::Pods(pods));
        let Resolution { class, function, ruling, mut budget, mut unhealthy_pod_eviction, maintenance, mut events } =
            asked;
        let may_clamp = class != Class::Custom && settings.zero_disruption == ZeroDisruption::Clamp;
        let mut desired_groups = None;

        self.reason = if maintenance.is_open {
            // Even `minAvailable: 0` blocks the eviction of unready pods while none is Ready.
            (budget, unhealthy_pod_eviction) = (at_least(0), UnhealthyPodEviction::AlwaysAllow);
            events.push(EventReason::MaintenanceWindowActive.with("any pod may be evicted until the window closes"));
            Reason::MaintenanceWindow
        } else if size > 1 {
            // Always an integer: the count that a percentage refers to falls while a group is rebuilt.
            let groups = *desired_groups.insert(budget.desired_groups(replicas, size));
            budget = at_least(u64::from(groups) * u64::from(size));
            Reason::GroupBudget
        } else if budget.disruptions_allowed(pods) > 0 {
            Reason::Budget
        } else if may_clamp {
            let unclamped = std::mem::replace(&mut budget, at_least(pods - 1));
            let message = format!("{unclamped} of {pods} replicas would allow no eviction, so the PDB has {budget}");
            events.push(EventReason::BudgetClamped.with(message));
            Reason::Clamped
        } else {
            let message = format!("{budget} of {pods} replicas allows no eviction; add replicas or lower the budget");
            events.push(EventReason::DrainBlocked.with(message));
            Reason::Budget
        };

        if selection.needs_count && !matches!(budget, Budget::MinAvailable(Amount::Pods(_))) {
            budget = at_least(pods - budget.disruptions_allowed(pods));
        }

        self.events = merged(events);
        self.recheck_at = maintenance.next_edge;
        self.target = Some(Target {
            name,
            budget,
            selector: selection.selector.clone(),
            unhealthy_pod_eviction,
            class,
            function,
            ruling,
            disruptions_allowed: budget.disruptions_allowed(pods),
            desired_groups,
        });
    }
}

/// Sorts events by the name of their reason, and joins those that share one.
fn merged(mut events: Vec<Event>) -> Vec<Event> {
    events.sort_by_key(|event| event.reason.as_str());
    events.dedup_by(|later, earlier| {
        let same = later.reason == earlier.reason;
        if same {
            earlier.message = format!("{}; {}", earlier.message, later.message);
        }
        same
    });
    events
}
