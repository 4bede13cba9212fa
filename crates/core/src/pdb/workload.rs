//! The workloads that get a PDB.

use super::keys;
use super::named::named;
use crate::leader_worker_set::NAME_LABEL;
use crate::object::{Kind, Labels};
use crate::selector::Selector;
pub use crate::workload::Workload;

const WORKER_INDEX_LABEL: &str = "leaderworkerset.sigs.k8s.io/worker-index";

named! {
    /// The kinds that get a PDB. Of workloads with one name, the earlier kind goes first.
    #[non_exhaustive]
    pub enum WorkloadKind {
        /// `apps/v1`.
        Deployment,
        /// `apps/v1`.
        StatefulSet,
        /// `leaderworkerset.x-k8s.io/v1`.
        LeaderWorkerSet,
    }
}

impl WorkloadKind {
    /// Where the API serves it.
    pub fn kind(self) -> Kind {
        match self {
            Self::Deployment => Kind::DEPLOYMENT,
            Self::StatefulSet => Kind::STATEFUL_SET,
            Self::LeaderWorkerSet => Kind::LEADER_WORKER_SET,
        }
    }
}

impl Workload {
    /// Pods per replica, which is 1 outside a LeaderWorkerSet.
    pub fn size(&self) -> u32 {
        let size = self.group.as_ref().and_then(|template| template.size);
        size.unwrap_or(1).max(1).unsigned_abs()
    }

    /// Forgets what no decision reads, so that a cache is smaller and sees fewer changes.
    pub fn slim(&mut self) {
        // A policy may demand any annotation, but reads only whether it is there.
        let annotations = self.metadata.annotations.iter().filter(|(_, value)| !value.is_empty());
        let read = |key: &str| key.starts_with(keys::PREFIX);
        self.metadata.annotations =
            annotations.map(|(key, value)| (key, if read(key) { value } else { "-" })).collect();
        self.metadata.generation = 0;
        self.status = None;
    }

    /// An empty value counts as absent.
    pub(super) fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata.annotations.get(key).filter(|value| !value.is_empty())
    }

    /// The name by which policies know it.
    pub(super) fn known_as(&self) -> &str {
        self.annotation(keys::WORKLOAD_NAME).unwrap_or(&self.metadata.name)
    }

    /// What its PDB selects.
    pub(super) fn pdb_selector(&self, kind: WorkloadKind) -> Selector {
        if kind == WorkloadKind::LeaderWorkerSet {
            return Labels::from_iter([(NAME_LABEL, self.metadata.name.clone())]).into();
        }
        // Only a manifest in a file can lack the selector. An empty one would select the whole namespace.
        self.selector.clone().unwrap_or_else(|| self.template.metadata.labels.clone().into())
    }

    /// The labels of each sort of pod that it makes.
    pub(super) fn pod_labels(&self, kind: WorkloadKind) -> Vec<Labels> {
        if kind != WorkloadKind::LeaderWorkerSet {
            return vec![self.template.metadata.labels.clone()];
        }
        let group = self.group.clone().unwrap_or_default();
        let name = (NAME_LABEL, &*self.metadata.name);
        let leader = &group.leader_template.as_ref().unwrap_or(&group.worker_template).metadata.labels;
        let mut sorts = vec![leader.iter().chain([name, (WORKER_INDEX_LABEL, "0")]).collect()];
        if self.size() > 1 {
            sorts.push(group.worker_template.metadata.labels.iter().chain([name]).collect());
        }
        sorts
    }

    /// The names that its PDB may take, the preferred one first.
    pub(super) fn pdb_names(&self, kind: WorkloadKind) -> [String; 2] {
        let name = &self.metadata.name;
        [format!("{name}-pdb"), format!("{name}-{}-pdb", kind.as_str().to_ascii_lowercase())]
    }
}
