//! Required pod anti-affinity: which bound pods keep a pod out of their part of the cluster.

use crate::pod::{AntiAffinity, Pod};
use crate::selector::{ByLabels, BySelector};

/// The bound pods, by what anti-affinity asks of them.
pub struct AntiAffinityIndex<'a> {
    by_labels: ByLabels<'a, &'a Pod>,
    by_term: BySelector<'a, (&'a Pod, &'a AntiAffinity)>,
}

impl<'a> AntiAffinityIndex<'a> {
    /// Takes every unfinished pod.
    pub fn new(pods: impl Iterator<Item = &'a Pod> + Clone) -> Self {
        let is_used = pods.clone().any(|pod| !pod.placement().anti_affinity.is_empty());
        let bound = pods.filter(|pod| is_used && pod.node.is_some());
        let terms = bound.clone().flat_map(|pod| pod.placement().anti_affinity.iter().map(move |term| (pod, term)));
        Self {
            by_labels: bound.map(|pod| (&pod.metadata.labels, pod)).collect(),
            by_term: terms.filter_map(|(pod, term)| Some((term.label_selector.as_ref()?, (pod, term)))).collect(),
        }
    }

    /// The bound pods that `pod` must stay apart from, each with the term, of either, that says so.
    pub fn against(&self, pod: &'a Pod) -> Vec<(&'a Pod, &'a AntiAffinity)> {
        let theirs = self.by_term.selecting(&pod.metadata.labels).into_iter().copied();
        let mut found: Vec<_> = theirs.filter(|(other, term)| term.separates(&other.metadata, &pod.metadata)).collect();
        for term in &pod.placement().anti_affinity {
            let selected = term.label_selector.iter().flat_map(|selector| self.by_labels.selected_by(selector));
            found.extend(
                selected.filter(|other| term.separates(&pod.metadata, &other.metadata)).map(|other| (*other, term)),
            );
        }
        found
    }
}
