//! `Run`: the canary's `status.validation`, joined with the pods that it names.

use super::api::{SelectedPod, Validation};
use super::pass::Pass;
use super::pods;
use crate::pod::Pod;
use std::collections::BTreeMap;

/// The record of a run, with the pods that it names.
pub struct Run<'a> {
    pub record: Validation,
    /// By name. Every entry of the record has its pod here.
    pods: BTreeMap<&'a str, &'a Pod>,
    /// A selected pod that ended although nobody deleted it. Its entry is gone.
    pub evicted: Option<&'a Pod>,
}

impl<'a> Run<'a> {
    pub fn selected(&self) -> impl Iterator<Item = (&SelectedPod, &'a Pod)> {
        self.record.pods.iter().map(|entry| (entry, self.pods[&*entry.name]))
    }

    pub fn selected_mut(&mut self) -> impl Iterator<Item = (&mut SelectedPod, &'a Pod)> {
        self.record.pods.iter_mut().map(|entry| {
            let pod = self.pods[&*entry.name];
            (entry, pod)
        })
    }

    pub fn is_selected(&self, pod: &Pod) -> bool {
        self.pods.contains_key(&*pod.metadata.name)
    }

    pub fn select(&mut self, entry: SelectedPod, pod: &'a Pod) {
        self.record.pods.push(entry);
        self.pods.insert(&pod.metadata.name, pod);
    }

    /// Whether resizing restarts a container, so that pods must go one at a time.
    pub fn is_restarting(&self, pass: &Pass<'_>) -> bool {
        let Validation { baseline_resources: baseline, candidate_resources: candidate, .. } = &self.record;
        pass.target.is_ok_and(|target| pods::restarts_between(target.template(), baseline, candidate))
            || self.selected().any(|(entry, pod)| pods::restarts_between(&pod.spec, &entry.original, candidate))
    }

    /// Drops the entries whose pod is gone, terminating or finished.
    pub fn new(mut record: Validation, all: &[&'a Pod]) -> Self {
        let uids: BTreeMap<&str, &str> = record.pods.iter().map(|entry| (&*entry.name, &*entry.uid)).collect();
        let named = all.iter().copied().filter(|pod| uids.get(&*pod.metadata.name) == Some(&&*pod.metadata.uid));
        let mut pods: BTreeMap<_, _> = named.map(|pod| (&*pod.metadata.name, pod)).collect();
        let evicted = pods.values().copied().find(|pod| pod.is_finished() && !pod.metadata.is_terminating());
        pods.retain(|_, pod| pods::is_live(pod));
        record.pods.retain(|entry| pods.contains_key(&*entry.name));
        Self { record, pods, evicted }
    }
}
