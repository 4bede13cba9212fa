//! What is done with a pod, and why.

use super::{ContainerUpdate, Vpa, boost};
use crate::object::Text;
use crate::pod::Pod;
use jiff::Timestamp;
use std::fmt;
use std::sync::Arc;

/// What one pass decided for a VPA.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Pass {
    /// The VPA.
    pub vpa: Arc<Vpa>,
    /// What is wrong with the VPA itself, whether or not it has pods.
    pub fault: Option<Refusal>,
    /// One for each pod that it controls. Actions are listed in the order in which to take them.
    pub decisions: Vec<Decision>,
    /// The instant that it was decided for.
    pub at: Timestamp,
    /// The next instant at which time alone could change a decision, new tokens aside.
    pub recheck_at: Option<Timestamp>,
}

impl Pass {
    /// The decisions to evict or resize. Any of them may be left out without making another unsafe.
    pub fn actions(&self) -> impl Iterator<Item = &Decision> {
        self.decisions.iter().filter(|decision| decision.action != Action::Skip)
    }

    /// Whether no pod needs an update. Then no budget, and no pod's readiness, bears on the decisions.
    pub fn is_idle(&self) -> bool {
        use Reason::{BelowThreshold, ModeInitial, ModeOff, NoRecommendation, NotLive, TooYoung, UpToDate};
        self.decisions.iter().all(|Decision { reason, pod, .. }| {
            matches!(reason, UpToDate | BelowThreshold | TooYoung | NoRecommendation | NotLive | ModeOff | ModeInitial)
                && !boost::is_boosted(pod)
        })
    }
}

/// The decision for one pod.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Decision {
    /// The pod.
    pub pod: Arc<Pod>,
    /// What is done with it.
    pub action: Action,
    /// Why it is skipped, or why its update is due.
    pub reason: Reason,
    /// The reason for people: the numbers, and the remedy if there is one.
    pub message: String,
    /// The VPA that controls it.
    pub vpa: Option<Text>,
    /// The `minReplicas` that holds for it.
    pub min_replicas: u32,
    /// The live pods of its group at the start of the pass, if a VPA controls it.
    pub live_replicas: Option<u32>,
    /// Why a resize gives way to an eviction, also if the eviction is then refused.
    pub fallback: Option<Reason>,
    /// The action that was put to the gate, whether or not it got through. `Skip` if the pod did not get that far.
    pub candidate: Action,
    /// Every managed container, unless the pod is skipped.
    pub containers: Vec<ContainerUpdate>,
    /// For a pod that reached the gate, the lowest `disruptionsAllowed` among its PodDisruptionBudgets.
    pub(super) budget_room: Option<i32>,
    /// For an eviction, the pod that will take its place.
    pub(super) replacement: Option<Arc<Pod>>,
}

/// What is done with a pod.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
#[non_exhaustive]
pub enum Action {
    /// Its resources are changed in place.
    Resize,
    /// It is evicted, and the admission controller sets the resources of its replacement.
    Evict,
    /// It is left alone.
    Skip,
}

/// A reason not to act, with its message.
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct Refusal {
    /// The reason.
    pub reason: Reason,
    /// The numbers, and the remedy if there is one.
    pub message: String,
}

/// Why a pod is updated or skipped. It prints as the word that Events, metrics and `explain` use.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
#[non_exhaustive]
pub enum Reason {
    // An update is due
    /// A container ran out of memory in the last 12 hours and since the pod's last resize. The update raises its memory
    /// limit, or its request if it has no limit.
    QuickOOM,
    /// A request is missing, or is outside the recommendation's lower and upper bound.
    OutOfBounds,
    /// The pod has run for 12 hours, and the relative changes of its CPU and memory requests add up to 10% or more.
    Drift,

    // No VPA acts on the pod
    /// A flag excludes its namespace.
    ///
    /// Change `--vpa-object-namespace` or `--ignored-vpa-object-namespaces`.
    NamespaceIgnored,
    /// One of its owners does not exist, or the owners form a cycle.
    ///
    /// Correct the `ownerReferences`.
    OwnerNotFound,
    /// A VPA targets a lower owner, such as the ReplicaSet of a Deployment.
    ///
    /// Target the owner that the message names.
    TargetNotTopmost,
    /// No VPA targets its topmost owner, or that owner does not select it.
    ///
    /// Check the VPA's `spec.targetRef`.
    NoVpa,
    /// The VPA's target does not exist, or is a custom kind whose scale subresource is missing or has no selector.
    ///
    /// Check the VPA's `spec.targetRef`.
    TargetNotFound,
    /// Another VPA has the same target, and wins. The older one wins, but one that is `Off` comes last unless it has a
    /// `startupBoost`.
    ///
    /// Delete one of the two.
    VpaConflict,
    /// The pod is unscheduled, finished or being deleted.
    NotLive,
    /// The VPA's `minReplicas` is 0 or less, or a mode or a quantity in it cannot be read.
    ///
    /// Correct the field that the message names.
    InvalidVpa,
    /// The `updateMode` is `Off`.
    ///
    /// To update running pods, choose `InPlaceOrRecreate`, `InPlace` or `Recreate`.
    ModeOff,
    /// The `updateMode` is `Initial`, which sets the requests of new pods only.
    ///
    /// To update running pods, choose `InPlaceOrRecreate`, `InPlace` or `Recreate`.
    ModeInitial,
    /// The `updateMode` is `InPlace`, and `--feature-gates=InPlace=false` turns that off.
    ///
    /// Change the mode or the flag.
    FeatureDisabled,

    // No update is due
    /// A ResourceCanary is testing new values on the workload.
    ///
    /// Wait for its run to end. If resource-canary is no longer installed, remove the workload's annotation
    /// `trimtab.dev/resource-canary`, which `kubectl rollout undo` can bring back.
    CanaryInProgress,
    /// The pod's CPU startup boost is not over. With the action `resize`, the boost is being ended.
    StartupBoost,
    /// The VPA recommends nothing for any container that it controls and that the admission controller saw.
    ///
    /// Check that the recommender runs, and the VPA's `resourcePolicy`.
    NoRecommendation,
    /// The requests equal the recommendation, once the `resourcePolicy` and the LimitRanges are applied to it.
    UpToDate,
    /// The requests are inside the recommended bounds, and close to the target.
    ///
    /// To act on smaller changes, lower `--pod-update-threshold`.
    BelowThreshold,
    /// The requests are inside the recommended bounds, and the pod has run for less than 12 hours.
    ///
    /// Wait, or lower `--in-recommendation-bounds-eviction-lifetime-threshold`.
    TooYoung,

    // An update is due, but held back
    /// The Lease of the VPA's admission controller is missing or stale, so a new pod might not get the new values.
    ///
    /// Check that it runs, and that `--admission-controller-status-lease-namespace` names its namespace.
    AdmissionControllerUnavailable,
    /// The pod has not started, and is resized only once it has.
    ///
    /// Wait.
    PodPending,
    /// The node has no room for the resize at present.
    ///
    /// Wait. `InPlaceOrRecreate` evicts the pod after five minutes.
    ResizeDeferred,
    /// The node is too small for the resize.
    ///
    /// Use `InPlaceOrRecreate`, or set `maxAllowed`.
    ResizeInfeasible,
    /// The kubelet or the API server turned the resize down. After a refusal the updater tries only other values, at
    /// most every five minutes.
    ///
    /// Read the cause in the message.
    ResizeFailed,
    /// The kubelet is still applying a resize.
    ///
    /// Wait.
    ResizeInProgress,
    /// A resize has taken over an hour, so `InPlaceOrRecreate` falls back to an eviction.
    ///
    /// If this repeats, read the kubelet's log.
    ResizeTimeout,
    /// The new values would change the pod's QoS class, which a resize cannot do.
    ///
    /// Use `InPlaceOrRecreate`.
    QosChange,
    /// The change does not go in the direction that the VPA's `evictionRequirements` ask for.
    ///
    /// Loosen them, if you want the update.
    EvictionRequirementsNotMet,
    /// The pod replaced one that was just evicted, and needs an update again.
    ///
    /// Check that the VPA's admission webhook works. To end the wait, remove the VPA's annotation
    /// `trimtab.dev/eviction-round`.
    EvictionBackoff,
    /// Another pod of the workload was updated within the last `--updater-interval`.
    ///
    /// Wait.
    Settling,
    /// The workload has fewer live pods than `minReplicas`, which is 2 by default.
    ///
    /// Add replicas, or lower the VPA's `spec.updatePolicy.minReplicas`.
    BelowMinReplicas,
    /// The workload is scaled to 0, so the pod would not come back.
    ScaledToZero,
    /// As many of the workload's pods are down as `--eviction-tolerance` allows.
    ///
    /// If this lasts, see why they are not Ready.
    ToleranceExhausted,
    /// The pod has the annotation `trimtab.dev/do-not-evict: "true"`, which stops evictions but not resizes.
    ///
    /// Remove it, or use a mode that resizes.
    DoNotEvict,
    /// A PDB has no room, counting the pods that are about to restart for a resize, or two PDBs select the pod. A
    /// refused eviction is repeated when the PDB gains room, or after 10 s, doubling up to five minutes.
    ///
    /// Check the PDB. For pods that are never Ready, set its `unhealthyPodEvictionPolicy` to `AlwaysAllow`.
    PdbBlocked,
    /// pdb-operator is starting a replacement first. The eviction is repeated every 5 s.
    ///
    /// Wait.
    SurgeInProgress,
    /// Another group of the pod's LeaderWorkerSet is down.
    ///
    /// If this lasts, see why that group is not Ready.
    GroupDisrupted,
    /// The pod belongs to a Job, or its `restartPolicy` is not `Always`, so an eviction or a restart would lose its
    /// work.
    ///
    /// Later pods get the new values when they are created. Use `Initial`, or `InPlace` without `RestartContainer`.
    RunsToCompletion,
    /// The update would stop the pod, and the update window is closed.
    ///
    /// Wait, or change the annotation `trimtab.dev/update-window`.
    OutsideUpdateWindow,
    /// The update would stop the pod, and the annotation `trimtab.dev/update-window` cannot be read.
    ///
    /// Correct it.
    InvalidUpdateWindow,
    /// The pod's replacement would break a `min`, `max` or `maxLimitRequestRatio` of a LimitRange.
    ///
    /// Change the LimitRange, or the VPA's `minAllowed` or `maxAllowed`.
    ExceedsLimitRange,
    /// The containers of the replacement would need more than the pod's `spec.resources`.
    ///
    /// Raise those, or set `maxAllowed`.
    ExceedsPodResources,
    /// The replacement would need more CPU or memory than a ResourceQuota has left without the old pod. The
    /// replacements of recent evictions count too.
    ///
    /// Raise the quota, or set `maxAllowed`.
    ExceedsQuota,
    /// The replacement would be too large for every node that its selector, affinity and tolerations allow. A
    /// DaemonSet's pod must fit its own node.
    ///
    /// Add a larger node, or set `maxAllowed`. If an autoscaler adds larger nodes, pass `--check-node-size=false`.
    ExceedsNodeSize,
    /// The updater tries the new values on one pod first, and no pod is Ready with them yet.
    ///
    /// If this lasts, see why that pod fails.
    AwaitingFirstPod,
    /// The API server refused the eviction for another cause, such as an admission policy. It is repeated as for
    /// `PdbBlocked`.
    ///
    /// Read the cause in the message.
    EvictionFailed,
    /// `--eviction-rate-limit` is used up. The VPAs take turns.
    ///
    /// Wait, or raise the limit.
    RateLimited,
    /// The workload, its VPA, their Namespace or the updater is paused.
    ///
    /// Wait, or end the pause with `kubectl trimtab resume`.
    Paused,
}

impl Decision {
    pub(super) fn skip(pod: &Arc<Pod>, Refusal { reason, message }: Refusal, min_replicas: u32) -> Self {
        Self {
            pod: Arc::clone(pod),
            action: Action::Skip,
            reason,
            message,
            vpa: None,
            min_replicas,
            live_replicas: None,
            fallback: None,
            candidate: Action::Skip,
            containers: Vec::new(),
            budget_room: None,
            replacement: None,
        }
    }
}

impl Action {
    /// As `explain` prints it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Resize => "resize",
            Self::Evict => "evict",
            Self::Skip => "skip",
        }
    }
}

impl Reason {
    pub(super) fn because(self, message: impl Into<String>) -> Refusal {
        Refusal { reason: self, message: message.into() }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// Names a group within a VPA: the kind and name of its direct controller.
pub(super) type GroupId<'a> = (&'a str, &'a str);

pub(super) fn group_of(pod: &Pod) -> GroupId<'_> {
    pod.metadata.controller.as_deref().map_or(("", ""), |owner| (&owner.kind, &owner.name))
}
