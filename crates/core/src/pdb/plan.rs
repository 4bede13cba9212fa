//! Decides the PDBs of a whole namespace at once, so that no two share a pod or a name.

use super::overlap::{PdbIndex, Pods};
use super::resolve::{self, Resolution, Winner};
use super::{Decision, Event, EventReason, Pdb, Policy, Reason, Settings, Workload, WorkloadKind, keys};
use crate::leader_worker_set::NAME_LABEL;
use crate::selector::Selector;
use jiff::Timestamp;
use std::collections::HashSet;

/// The objects that decide the PDBs of one namespace.
#[derive(Clone, Debug, Default)]
pub struct Snapshot<'a> {
    /// By name, then kind.
    workloads: Vec<(WorkloadKind, &'a Workload)>,
    /// The shortest name first.
    pdbs: Vec<&'a Pdb>,
    /// The highest priority first.
    policies: Vec<&'a Policy>,
}

impl<'a> Snapshot<'a> {
    /// Takes every workload and PDB of one namespace, and the policies of all namespaces, in any order.
    pub fn new(
        workloads: impl IntoIterator<Item = (WorkloadKind, &'a Workload)>,
        pdbs: impl IntoIterator<Item = &'a Pdb>,
        policies: impl IntoIterator<Item = &'a Policy>,
    ) -> Self {
        let mut snapshot = Self {
            workloads: workloads.into_iter().collect(),
            pdbs: pdbs.into_iter().collect(),
            policies: policies.into_iter().collect(),
        };
        snapshot.workloads.sort_by_key(|(kind, workload)| (&workload.metadata.name, *kind));
        snapshot.pdbs.sort_by_key(|pdb| (pdb.metadata.name.len(), &pdb.metadata.name));
        resolve::rank(&mut snapshot.policies);
        snapshot
    }

    /// The index of the workload that `pdb` belongs to. Any other PDB is a user's.
    fn owner_of(&self, pdb: &Pdb) -> Option<usize> {
        if !pdb.is_managed() {
            return None;
        }
        // Match by name and not by uid, so that a recreated workload takes over the PDB of the old one.
        if let Some(owner) = pdb.controller() {
            return self.named(&owner.name).find(|(_, kind, _)| owner.names(&kind.kind(), &owner.name)).map(|it| it.0);
        }
        let stem = pdb.metadata.name.strip_suffix("-pdb")?;
        let stems = stem.rsplit_once('-').map(|(without_kind, _)| without_kind).into_iter().chain([stem]);
        let adopter = stems.flat_map(|name| self.named(name)).find(|(_, kind, workload)| {
            workload.pdb_names(*kind).iter().any(|name| *name == *pdb.metadata.name)
                && pdb.spec.selector == Some(workload.pdb_selector(*kind))
        });
        adopter.map(|(index, ..)| index)
    }

    fn named(&self, name: &str) -> impl Iterator<Item = (usize, WorkloadKind, &'a Workload)> {
        let first = self.workloads.partition_point(|(_, workload)| &*workload.metadata.name < name);
        let rest =
            self.workloads[first..].iter().zip(first..).map(|(&(kind, workload), index)| (index, kind, workload));
        rest.take_while(move |(.., workload)| &*workload.metadata.name == name)
    }
}

/// One decision for each workload, by name and then kind.
pub fn plan<'a>(snapshot: &Snapshot<'a>, settings: &Settings, now: Timestamp) -> Vec<Decision<'a>> {
    let workloads = &snapshot.workloads;
    let selectors: Vec<_> = workloads.iter().map(|(kind, workload)| workload.pdb_selector(*kind)).collect();
    let pod_labels: Vec<_> = workloads.iter().flat_map(|(kind, workload)| workload.pod_labels(*kind)).collect();
    let pods = Pods::new(&pod_labels);
    let mut decisions: Vec<_> = workloads.iter().map(|(kind, workload)| Decision::open(*kind, workload)).collect();

    let (mut users, mut managed) = (PdbIndex::new(&pods), PdbIndex::new(&pods));
    let mut names = HashSet::new();
    for &pdb in &snapshot.pdbs {
        match snapshot.owner_of(pdb) {
            Some(owner) => decisions[owner].existing.push(pdb),
            None => keep(pdb, &mut users, &mut names),
        }
    }

    let mut contenders = Vec::new();
    for (decision, selector) in decisions.iter_mut().zip(&selectors) {
        let winner = resolve::winner(&snapshot.policies, decision.workload, settings);
        match decision.qualify(winner, &snapshot.policies, selector, &users, settings) {
            Ok(asked) => contenders.push((decision, selector, asked)),
            Err((reason, event)) => {
                decision.refuse(reason, event);
                if reason.freezes() {
                    for pdb in &decision.existing {
                        keep(pdb, &mut managed, &mut names);
                    }
                }
            }
        }
    }

    // Workloads that have a PDB go first, so that a new workload never takes one away.
    contenders.sort_by_key(|(decision, ..)| decision.existing.is_empty());
    for (decision, selector, asked) in contenders {
        if let Some(other) = managed.overlapping(selector) {
            let message = format!("PDB {other} of another workload selects the same pods; make the selectors distinct");
            decision.conflicts_with = Some(other);
            decision.refuse(Reason::SelectorOverlap, Some(EventReason::PdbConflict.with(message)));
            continue;
        }
        let choices = decision.workload.pdb_names(decision.kind);
        let free = || choices.iter().map(String::as_str).find(|name| !names.contains(*name));
        let Some(name) = decision.pdb_name().or_else(free).map(str::to_owned) else {
            let message = format!("other PDBs are named {}; rename one of them", choices.join(" and "));
            decision.refuse(Reason::NameConflict, Some(EventReason::NameConflict.with(message)));
            continue;
        };
        managed.add(&name, selector);
        names.insert(name.clone());
        decision.apply(name, asked, settings, now);
    }
    decisions
}

fn keep<'a>(pdb: &'a Pdb, index: &mut PdbIndex<'a>, names: &mut HashSet<String>) {
    names.insert(pdb.metadata.name.to_string());
    if let Some(selector) = &pdb.spec.selector {
        index.add(&pdb.metadata.name, selector);
    }
}

impl<'a> Decision<'a> {
    fn open(kind: WorkloadKind, workload: &'a Workload) -> Self {
        Self {
            kind,
            workload,
            reason: Reason::NotSelected,
            policy: None,
            existing: Vec::new(),
            target: None,
            conflicts_with: None,
            events: Vec::new(),
            recheck_at: None,
        }
    }

    /// The reasons to refuse a PDB that do not depend on what other workloads get.
    fn qualify<'s>(
        &mut self,
        winner: Option<Winner<'a>>,
        policies: &[&Policy],
        selector: &'s Selector,
        users: &PdbIndex<'s>,
        settings: &Settings,
    ) -> Result<Resolution<'a>, (Reason, Option<Event>)> {
        let (kind, workload) = (self.kind, self.workload);
        if workload.metadata.is_terminating() {
            return Err((Reason::Terminating, None));
        }
        if kind == WorkloadKind::StatefulSet && workload.metadata.labels.contains(NAME_LABEL) {
            return Err((Reason::PartOfLeaderWorkerSet, None));
        }
        let is_selected = winner.is_some() || workload.annotation(keys::CLASS).is_some();
        // A broken selector selects nothing, but a mistake in a policy must not take a budget away.
        let broken = policies
            .iter()
            .find(|policy| !is_selected && self.existing.iter().any(|pdb| policy.has_lost(pdb, settings)));
        if !is_selected && broken.is_none() {
            return Err((Reason::NotSelected, None));
        }
        self.policy = winner.map(|winner| winner.policy);

        let replicas = workload.replicas();
        if kind == WorkloadKind::LeaderWorkerSet && replicas == 1 {
            let message = "with a single group, any PDB would block node drains for good; run at least 2 replicas";
            return Err((Reason::SingleGroup, Some(EventReason::LeaderWorkerSetSkipped.with(message))));
        }
        let needed = if self.policy.is_none_or(|policy| policy.enforce_min_replicas) { 2 } else { 1 };
        if replicas < needed {
            let reason = match kind {
                WorkloadKind::Deployment => Some(EventReason::DeploymentSkipped),
                WorkloadKind::StatefulSet => Some(EventReason::StatefulSetSkipped),
                WorkloadKind::LeaderWorkerSet => None,
            };
            let message = format!("insufficient replicas: a PDB needs {needed}");
            return Err((Reason::InsufficientReplicas, reason.map(|reason| reason.with(message))));
        }
        if let Some(other) = users.overlapping(selector) {
            let message =
                format!("PDB {other} is not managed and selects the same pods; delete it to get a managed one");
            self.conflicts_with = Some(other);
            return Err((Reason::UserPdb, Some(EventReason::PdbConflict.with(message))));
        }
        if let Some(policy) = broken {
            let (name, fault) = (policy.metadata.key(), policy.fault().unwrap_or_default());
            let message = format!("its PDB stays as it is until PDBPolicy {name} is mended: {fault}");
            return Err((Reason::PolicyInvalid, Some(EventReason::PolicyInvalid.with(message))));
        }
        let reason = if winner.is_some() { Reason::PolicyInvalid } else { Reason::InvalidConfiguration };
        resolve::resolve(workload, winner, settings).map_err(|event| (reason, Some(event)))
    }

    fn refuse(&mut self, reason: Reason, event: Option<Event>) {
        self.reason = reason;
        self.events.extend(event);
    }
}
