//! Stores equal values once, because the replicas of a workload differ in little but their names.

use std::collections::HashSet;
use std::hash::Hash;
use std::sync::Arc;
use trimtab_core::object::{Meta, Owner, Text, TextMap};
use trimtab_core::pod::{ContainerStatus, Pod, PodSpec, PodStatus};

const FIRST_SWEEP: usize = 64;

/// A cheap handle on a value, which can tell whether another handle exists.
pub trait Handle: Clone + Eq + Hash {
    fn is_shared(&self) -> bool;
}

impl<T: Eq + Hash + ?Sized> Handle for Arc<T> {
    fn is_shared(&self) -> bool {
        Arc::strong_count(self) > 1
    }
}

impl Handle for TextMap {
    fn is_shared(&self) -> bool {
        TextMap::is_shared(self)
    }
}

/// Holds each distinct value once, and drops the unused ones whenever it has doubled in size.
pub struct InternSet<H> {
    values: HashSet<H>,
    sweep_at: usize,
}

impl<H> Default for InternSet<H> {
    fn default() -> Self {
        Self { values: HashSet::new(), sweep_at: FIRST_SWEEP }
    }
}

impl<H: Handle> InternSet<H> {
    /// Points `handle` at the set's copy of its value.
    pub fn share(&mut self, handle: &mut H) {
        if let Some(shared) = self.values.get(handle) {
            handle.clone_from(shared);
            return;
        }
        if self.values.len() >= self.sweep_at {
            self.values.retain(H::is_shared);
            self.sweep_at = (self.values.len() * 2).max(FIRST_SWEEP);
        }
        self.values.insert(handle.clone());
    }
}

/// Interns the parts that objects often have in common.
#[derive(Default)]
pub struct Interner {
    pub texts: InternSet<Text>,
    pub maps: InternSet<TextMap>,
    pub owners: InternSet<Arc<Owner>>,
    specs: InternSet<Arc<PodSpec>>,
    statuses: InternSet<Arc<PodStatus>>,
    container_statuses: InternSet<Arc<[ContainerStatus]>>,
}

impl Interner {
    /// Shares what objects of a kind tend to have in common. Drop the annotations that no rule reads first.
    pub fn share_meta(&mut self, meta: &mut Meta) {
        self.texts.share(&mut meta.namespace);
        self.maps.share(&mut meta.labels);
        self.maps.share(&mut meta.annotations);
        meta.controller.iter_mut().for_each(|owner| self.owners.share(owner));
        if meta.finalizers.is_empty() {
            meta.finalizers = Arc::default();
        }
    }

    /// As [`Self::share_meta`], for a whole pod.
    pub fn share_pod(&mut self, pod: &mut Pod) {
        self.share_meta(&mut pod.metadata);
        pod.node.iter_mut().for_each(|node| self.texts.share(node));
        self.specs.share(&mut pod.spec);
        let status = Arc::make_mut(&mut pod.status);
        self.container_statuses.share(&mut status.container_statuses);
        self.container_statuses.share(&mut status.init_container_statuses);
        self.statuses.share(&mut pod.status);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_values_are_stored_once_and_unused_ones_go() {
        let mut set = InternSet::default();
        let [mut first, mut second] = ["web", "web"].map(Text::from);
        set.share(&mut first);
        for number in 0..1000 {
            set.share(&mut number.to_string().into());
        }
        set.share(&mut second);
        assert!(Arc::ptr_eq(&first, &second));
        assert!(set.values.len() <= FIRST_SWEEP);
    }
}
