//! Which selectors would share a pod. The API server refuses to evict a pod that two PDBs select.
//!
//! Everything is indexed by label, so that a namespace of thousands of workloads is not compared pair by pair.

use crate::object::Labels;
use crate::selector::Selector;
use std::collections::HashMap;

/// The label sets that a namespace's pods carry.
pub(super) struct Pods<'a> {
    sorts: &'a [Labels],
    by_label: Index<'a>,
}

impl<'a> Pods<'a> {
    pub fn new(sorts: &'a [Labels]) -> Self {
        let mut by_label = Index::default();
        for (sort, labels) in sorts.iter().enumerate() {
            by_label.add(sort, labels);
        }
        Self { sorts, by_label }
    }

    fn selected_by(&self, selector: &'a Selector) -> impl Iterator<Item = usize> {
        self.by_label.candidates(&selector.match_labels).filter(|sort| selector.matches(&self.sorts[*sort]))
    }
}

/// PDBs that exist or are planned.
pub(super) struct Claims<'a> {
    pods: &'a Pods<'a>,
    entries: Vec<(String, &'a Selector)>,
    by_label: Index<'a>,
    /// For each sort of pod, the claim on it with the smallest name.
    by_sort: Vec<Option<usize>>,
}

impl<'a> Claims<'a> {
    pub fn new(pods: &'a Pods<'a>) -> Self {
        Self { pods, entries: Vec::new(), by_label: Index::default(), by_sort: vec![None; pods.sorts.len()] }
    }

    pub fn add(&mut self, name: &str, selector: &'a Selector) {
        let claim = self.entries.len();
        self.entries.push((name.to_owned(), selector));
        self.by_label.add(claim, &selector.match_labels);
        for sort in self.pods.selected_by(selector) {
            if self.by_sort[sort].is_none_or(|other| name < &*self.entries[other].0) {
                self.by_sort[sort] = Some(claim);
            }
        }
    }

    /// The smallest name among the claims that overlap `ours`.
    pub fn overlapping(&self, ours: &'a Selector) -> Option<String> {
        let on_known_pods = self.pods.selected_by(ours).filter_map(|sort| self.by_sort[sort]);
        // A narrower selector picks some of our pods by a label that they get at run time, such as `role: primary`.
        let narrower = self
            .by_label
            .candidates(&ours.match_labels)
            .filter(|claim| ours.match_expressions.is_empty() && ours.matches(&self.entries[*claim].1.match_labels));
        on_known_pods.chain(narrower).map(|claim| &self.entries[claim].0).min().cloned()
    }
}

/// Numbered label sets, by each of their labels.
#[derive(Default)]
struct Index<'a> {
    all: Vec<usize>,
    by_label: HashMap<(&'a str, &'a str), Vec<usize>>,
}

impl<'a> Index<'a> {
    fn add(&mut self, number: usize, labels: &'a Labels) {
        self.all.push(number);
        for label in labels.iter() {
            self.by_label.entry(label).or_default().push(number);
        }
    }

    /// At least the sets that have all of `labels`: those with the rarest one.
    fn candidates(&self, labels: &'a Labels) -> impl Iterator<Item = usize> {
        let lists = labels.iter().map(|label| self.by_label.get(&label).map_or(&[][..], Vec::as_slice));
        lists.min_by_key(|list| list.len()).unwrap_or(&self.all).iter().copied()
    }
}
