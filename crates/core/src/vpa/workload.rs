//! The owners of pods: built-in workloads, and custom ones as their Scale shows them.

use crate::object::{Kind, Text};
use crate::workload::Workload;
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
