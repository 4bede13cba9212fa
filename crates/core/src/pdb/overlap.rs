//! Finds the PDBs whose selectors would share a pod. The API server refuses to evict a pod that two PDBs select.
//!
//! Everything is indexed by label, so that a namespace of thousands of workloads is not compared pair by pair.

use crate::object::Labels;
use crate::selector::{ByLabels, Selector};

/// The label sets that a namespace's pods carry, numbered.
pub(super) struct Pods<'a> {
    count: usize,
    sorts: ByLabels<'a, usize>,
}

impl<'a> Pods<'a> {
    pub fn new(sorts: &'a [Labels]) -> Self {
        Self { count: sorts.len(), sorts: sorts.iter().zip(0..).collect() }
    }

    fn selected_by(&self, selector: &Selector) -> impl Iterator<Item = usize> {
        self.sorts.selected_by(selector).into_iter().copied()
    }
}

/// PDBs that exist or are planned.
pub(super) struct PdbIndex<'a> {
    pods: &'a Pods<'a>,
    names: Vec<String>,
    by_label: ByLabels<'a, usize>,
    /// For each label set of `pods`, the PDB with the smallest name that selects it.
    by_sort: Vec<Option<usize>>,
}

impl<'a> PdbIndex<'a> {
    pub fn new(pods: &'a Pods<'a>) -> Self {
        Self { pods, names: Vec::new(), by_label: ByLabels::from_iter([]), by_sort: vec![None; pods.count] }
    }

    pub fn add(&mut self, name: &str, selector: &'a Selector) {
        let claim = self.names.len();
        self.names.push(name.to_owned());
        self.by_label.add(&selector.match_labels, claim);
        for sort in self.pods.selected_by(selector) {
            if self.by_sort[sort].is_none_or(|other| name < &*self.names[other]) {
                self.by_sort[sort] = Some(claim);
            }
        }
    }

    /// The smallest name among the PDBs that overlap `ours`.
    pub fn overlapping(&self, ours: &'a Selector) -> Option<String> {
        let on_known_pods = self.pods.selected_by(ours).filter_map(|sort| self.by_sort[sort]);
        // A narrower selector picks some of our pods by a label that they get at run time, such as `role: primary`.
        let narrower = if ours.match_expressions.is_empty() { self.by_label.selected_by(ours) } else { Vec::new() };
        on_known_pods.chain(narrower.into_iter().copied()).map(|claim| &self.names[claim]).min().cloned()
    }
}
