//! In a run: bring the record up to date, look for a reason to stop, and only then go on.

use super::api::{SelectedPod, Validation};
use super::pass::{End, Pass};
use super::{PodState, Reason, harm, pods, progress, rollback};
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
    fn new(mut record: Validation, all: &[&'a Pod]) -> Self {
        let uids: BTreeMap<&str, &str> = record.pods.iter().map(|entry| (&*entry.name, &*entry.uid)).collect();
        let named = all.iter().copied().filter(|pod| uids.get(&*pod.metadata.name) == Some(&&*pod.metadata.uid));
        let mut pods: BTreeMap<_, _> = named.map(|pod| (&*pod.metadata.name, pod)).collect();
        let evicted = pods.values().copied().find(|pod| pod.is_finished() && !pod.metadata.is_terminating());
        pods.retain(|_, pod| pods::is_live(pod));
        record.pods.retain(|entry| pods.contains_key(&*entry.name));
        Self { record, pods, evicted }
    }
}

pub fn pass(pass: &mut Pass<'_>, record: Validation) -> End {
    pass.show_candidate(&record.baseline_resources, &record.candidate_resources, &record.revision);
    let mut run = Run::new(record, &pass.snapshot.pods);
    let end = match run.record.rollback {
        Some(rollback) => rollback::resume(pass, &mut run, rollback),
        None => forward(pass, &mut run),
    };
    pass.details.step = Some(run.record.step);
    pass.status.validation = Some(run.record);
    end
}

fn forward<'a>(pass: &mut Pass<'a>, run: &mut Run<'a>) -> End {
    record_applied(pass, run);
    match harm::check(pass, run) {
        Ok(target) => progress::pass(pass, run, target),
        Err(stop) => rollback::begin(pass, run, stop),
    }
}

/// Observation starts when the values are seen in force, not when they were asked for.
fn record_applied(pass: &mut Pass<'_>, run: &mut Run<'_>) {
    let candidate = run.record.candidate_resources.clone();
    for (entry, pod) in run.selected_mut() {
        if entry.state == PodState::Resizing && pods::is_applied(pod, &candidate) {
            harm::forgive_policy_restarts(entry, pod, &candidate);
            entry.state = PodState::Applied;
            entry.applied_at = Some(pass.now);
            pass.note(Reason::PodResized, format!("pod {} runs with the candidate", entry.name));
        }
    }
}
