//! The owners of pods: built-in workloads, and custom ones as their Scale shows them.

use crate::object::{Kind, Labels, Meta, Text};
use crate::selector::{Selector, query};
use serde::Deserialize;
use std::collections::BTreeMap;
use std::sync::Arc;

/// The kinds that own pods in every cluster. They are told by their name alone, as in the admission controller.
pub static WELL_KNOWN: [Kind; 7] = [
    Kind::DEPLOYMENT,
    Kind::REPLICA_SET,
    Kind::STATEFUL_SET,
    Kind::DAEMON_SET,
    Kind::REPLICATION_CONTROLLER,
    Kind::JOB,
    Kind::CRON_JOB,
];

/// An owner of pods. It deserializes from any of the [`WELL_KNOWN`] kinds; for others see [`Workload::from_scale`].
#[derive(Clone, Debug, Default, Deserialize, Eq, PartialEq)]
#[serde(from = "Stored")]
#[non_exhaustive]
pub struct Workload {
    /// Its metadata.
    pub metadata: Meta,
    /// The pods that it claims. Without one it claims none.
    pub selector: Option<Selector>,
    /// How many pods it wants, if it says.
    pub(super) replicas: Option<u32>,
}

impl Workload {
    /// An object of a custom kind, from the `spec.replicas` and `status.selector` of its Scale.
    pub fn from_scale(metadata: Meta, replicas: u32, selector: &str) -> Self {
        Self { metadata, selector: query::parse(selector), replicas: Some(replicas) }
    }

    /// Its selector as the `labelSelector` of a list request.
    pub fn label_query(&self) -> Option<String> {
        self.selector.as_ref().map(query::format)
    }

    /// Whether its selector matches these labels.
    pub fn selects(&self, labels: &Labels) -> bool {
        self.selector.as_ref().is_some_and(|selector| selector.matches(labels))
    }
}

/// The workloads of one namespace, by kind and name. An object of a custom kind belongs here only if it has a Scale.
#[derive(Clone, Debug, Default)]
pub struct Workloads(BTreeMap<Text, BTreeMap<Text, Arc<Workload>>>);

impl Workloads {
    /// Adds a workload of this kind, such as `Deployment`.
    pub fn insert(&mut self, kind: &str, workload: Arc<Workload>) {
        self.0.entry(kind.into()).or_default().insert(workload.metadata.name.clone(), workload);
    }

    /// The workload of this kind and name.
    pub fn get(&self, kind: &str, name: &str) -> Option<&Arc<Workload>> {
        self.0.get(kind)?.get(name)
    }
}

pub(super) fn is_well_known(kind: &str) -> bool {
    WELL_KNOWN.iter().any(|known| known.name == kind)
}

/// The fields of all well-known kinds together. No two kinds use one of them differently, so the kind is not needed,
/// and the items of a list do not carry it.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Stored {
    metadata: Meta,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    replicas: Option<u32>,
    selector: Option<AnySelector>,
    job_template: Option<JobTemplate>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a label selector")]
enum AnySelector {
    /// That of a ReplicationController.
    Plain(Labels),
    Full(Selector),
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct JobTemplate {
    spec: JobSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct JobSpec {
    template: PodTemplate,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PodTemplate {
    metadata: Meta,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    desired_number_scheduled: Option<u32>,
}

impl From<Stored> for Workload {
    fn from(Stored { metadata, spec, status }: Stored) -> Self {
        let selector = match (spec.selector, spec.job_template) {
            (Some(AnySelector::Full(selector)), _) => Some(selector),
            (Some(AnySelector::Plain(labels)), _) => Some(labels.into()),
            (None, job) => job.map(|job| job.spec.template.metadata.labels.into()),
        };
        Self { metadata, selector, replicas: spec.replicas.or(status.desired_number_scheduled) }
    }
}
