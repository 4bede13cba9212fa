//! A pod, as far as rules read it.

mod resources;
mod status;

pub(crate) use resources::QosClass;
pub use resources::{Amounts, Resource, Resources};
pub use status::{ConditionType, ContainerState, ContainerStatus, Phase, PodCondition, PodStatus, Terminated};

use crate::object::{Meta, Text};
use serde::Deserialize;
use std::sync::Arc;

/// A pod. A pod template decodes as one too, with an empty status.
#[derive(Clone, Debug, Default, Deserialize, Eq, Hash, PartialEq)]
#[serde(default)]
#[non_exhaustive]
pub struct Pod {
    /// Its metadata.
    pub metadata: Meta,
    /// What it asks for.
    pub spec: PodSpec,
    /// What its kubelet reports.
    pub status: PodStatus,
}

impl Pod {
    /// Whether the condition `Ready` is true. A terminating pod can still be Ready.
    pub fn is_ready(&self) -> bool {
        self.status.holding(ConditionType::Ready).is_some()
    }

    /// Whether it is Ready and not terminating, which is what a disruption budget counts.
    pub fn is_healthy(&self) -> bool {
        self.is_ready() && !self.metadata.is_terminating()
    }

    /// Whether what the kubelet said at this generation, if it names one, is about the present spec.
    pub(crate) fn is_current(&self, observed_generation: Option<i64>) -> bool {
        observed_generation.is_none_or(|observed| observed >= self.metadata.generation)
    }

    /// The condition, if it holds and is not about an earlier spec.
    pub(crate) fn condition(&self, r#type: ConditionType) -> Option<&PodCondition> {
        self.status.holding(r#type).filter(|condition| self.is_current(condition.observed_generation))
    }

    /// Whether it works until it is done, so that ending it early loses that work.
    pub(crate) fn runs_to_completion(&self) -> bool {
        runs_to_completion(&self.metadata, self.spec.restart_policy)
    }

    /// Whether all its containers have ended for good.
    pub fn is_finished(&self) -> bool {
        matches!(self.status.phase, Phase::Succeeded | Phase::Failed)
    }
}

/// A Job's pod does, and so does one of any other batch controller, which has its containers end for good.
pub(crate) fn runs_to_completion(pod: &Meta, restart_policy: RestartPolicy) -> bool {
    restart_policy != RestartPolicy::Always || pod.controller.as_ref().is_some_and(|owner| &*owner.kind == "Job")
}

/// A pod's `spec.restartPolicy`.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Hash, PartialEq)]
pub(crate) enum RestartPolicy {
    #[default]
    #[serde(alias = "")]
    Always,
    /// `OnFailure`, `Never`, or one that Kubernetes adds later.
    #[serde(other)]
    Other,
}

/// The parts of a pod's `spec` that rules read.
#[derive(Clone, Debug, Default, Deserialize, Eq, Hash, PartialEq)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct PodSpec {
    /// Set once the pod is scheduled.
    pub node_name: Option<Text>,
    /// The main containers.
    pub containers: Arc<[Container]>,
    /// Init containers, sidecars among them.
    pub init_containers: Arc<[Container]>,
    /// Resources of the pod as a whole.
    pub resources: Option<Box<Resources>>,
    pub(crate) restart_policy: RestartPolicy,
}

/// The parts of a container that rules read.
#[derive(Clone, Debug, Default, Deserialize, Eq, Hash, PartialEq)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Container {
    /// Its name.
    pub name: Text,
    /// Its CPU and memory.
    pub resources: Resources,
    resize_policy: Vec<ResizePolicy>,
    restart_policy: Option<Text>,
}

#[derive(Clone, Debug, Default, Deserialize, Eq, Hash, PartialEq)]
#[serde(default, rename_all = "camelCase")]
struct ResizePolicy {
    resource_name: Text,
    restart_policy: Text,
}

impl Container {
    /// Whether resizing `resource` in place restarts the container.
    pub fn restarts_on_resize(&self, resource: Resource) -> bool {
        let restarts = |policy: &ResizePolicy| &*policy.restart_policy == "RestartContainer";
        self.resize_policy.iter().any(|policy| &*policy.resource_name == resource.name() && restarts(policy))
    }

    /// Whether this init container keeps running beside the main ones.
    pub fn is_sidecar(&self) -> bool {
        self.restart_policy.as_deref() == Some("Always")
    }
}
