//! How a decision looks up Namespaces, autoscalers and other workloads.

use super::workload::{Target, Workload};
use crate::object::{Kind, Text, TextMap};
use std::collections::BTreeMap;
use std::sync::Arc;

/// Looks up related objects: in a controller's caches, or in an [`Inventory`].
pub trait Cluster {
    /// The annotations of a Namespace.
    fn namespace(&self, name: &str) -> TextMap;
    /// One workload, if it is known.
    fn workload(&self, id: &Target) -> Option<Arc<Workload>>;
    /// Whether a workload that is not known could exist all the same, as when its kind may not be listed.
    fn may_hide(&self, _id: &Target) -> bool {
        false
    }
    /// The HPAs and ScaledObjects that scale `target`.
    fn autoscalers(&self, target: &Target) -> Vec<Arc<Workload>>;
}

/// A fixed set of objects. A Namespace that is not in it has no annotations.
#[derive(Clone, Debug, Default)]
pub struct Inventory {
    namespaces: BTreeMap<Text, TextMap>,
    workloads: BTreeMap<Target, Arc<Workload>>,
    autoscalers: BTreeMap<Target, Vec<Arc<Workload>>>,
    incomplete: Vec<Kind>,
}

impl Inventory {
    /// Of objects with the same name and kind, the last counts, as when they are applied in order.
    pub fn new(
        namespaces: impl IntoIterator<Item = (Text, TextMap)>,
        workloads: impl IntoIterator<Item = Workload>,
    ) -> Self {
        let workloads: BTreeMap<_, _> =
            workloads.into_iter().map(|workload| (workload.id(), Arc::new(workload))).collect();
        let mut autoscalers = BTreeMap::<_, Vec<_>>::new();
        for workload in workloads.values() {
            if let Some(target) = &workload.target {
                autoscalers.entry(target.clone()).or_default().push(workload.clone());
            }
        }
        Self { namespaces: namespaces.into_iter().collect(), workloads, autoscalers, incomplete: Vec::new() }
    }

    /// Says that objects of these kinds may be missing from it.
    #[must_use]
    pub fn incomplete_for(self, kinds: impl IntoIterator<Item = Kind>) -> Self {
        Self { incomplete: kinds.into_iter().collect(), ..self }
    }

    /// All its workloads.
    pub fn workloads(&self) -> impl Iterator<Item = &Workload> {
        self.workloads.values().map(|workload| &**workload)
    }
}

impl Cluster for Inventory {
    fn namespace(&self, name: &str) -> TextMap {
        self.namespaces.get(name).cloned().unwrap_or_default()
    }

    fn workload(&self, id: &Target) -> Option<Arc<Workload>> {
        self.workloads.get(id).cloned()
    }

    fn may_hide(&self, id: &Target) -> bool {
        self.incomplete.contains(&id.kind.kind)
    }

    fn autoscalers(&self, target: &Target) -> Vec<Arc<Workload>> {
        self.autoscalers.get(target).cloned().unwrap_or_default()
    }
}
