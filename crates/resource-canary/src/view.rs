//! One namespace at one moment, whether from the caches or from files.

use serde::Deserialize;
use trimtab_core::canary::{Canary, Snapshot, Workload, WorkloadKind, WorkloadRef};
use trimtab_core::disruption::Budget;
use trimtab_core::node::Node;
use trimtab_core::object::Meta;
use trimtab_core::pod::Pod;
use trimtab_core::vpa::Vpa;
use trimtab_runtime::Versioned;

pub const WORKLOAD_KINDS: [WorkloadKind; 3] =
    [WorkloadKind::Deployment, WorkloadKind::StatefulSet, WorkloadKind::Rollout];

/// A ReplicaSet only links pods to their workload.
#[derive(Deserialize, PartialEq)]
pub struct ReplicaSet {
    pub metadata: Meta,
}

#[derive(Default)]
pub struct View {
    pub canaries: Vec<Versioned<Canary>>,
    pub workloads: Vec<(WorkloadKind, Versioned<Workload>)>,
    pub replica_sets: Vec<Versioned<ReplicaSet>>,
    pub pods: Vec<Versioned<Pod>>,
    pub vpas: Vec<Versioned<Vpa>>,
    pub nodes: Vec<Versioned<Node>>,
    pub budgets: Vec<Versioned<Budget>>,
    pub has_unknown_budgets: bool,
}

impl View {
    pub fn snapshot(&self) -> Snapshot<'_> {
        let mut snapshot = Snapshot::default();
        snapshot.canaries = borrow(&self.canaries);
        snapshot.workloads = self.workloads.iter().map(|(kind, workload)| (*kind, &**workload)).collect();
        snapshot.replica_sets = self.replica_sets.iter().map(|set| &set.metadata).collect();
        snapshot.pods = borrow(&self.pods);
        snapshot.vpas = borrow(&self.vpas);
        snapshot.nodes = borrow(&self.nodes);
        snapshot.budgets = borrow(&self.budgets);
        snapshot.has_unknown_budgets = self.has_unknown_budgets;
        snapshot
    }

    pub fn canary(&self, name: &str) -> Option<&Versioned<Canary>> {
        self.canaries.iter().find(|canary| &*canary.metadata.name == name)
    }

    pub fn pod(&self, name: &str) -> Option<&Versioned<Pod>> {
        self.pods.iter().find(|pod| &*pod.metadata.name == name)
    }

    pub fn workload(&self, reference: &WorkloadRef) -> Option<&Versioned<Workload>> {
        let of_kind = self.workloads.iter().filter(|(kind, _)| *kind == reference.kind);
        of_kind.map(|(_, workload)| workload).find(|workload| workload.metadata.name == reference.name)
    }
}

fn borrow<T>(objects: &[Versioned<T>]) -> Vec<&T> {
    objects.iter().map(|object| &**object).collect()
}
