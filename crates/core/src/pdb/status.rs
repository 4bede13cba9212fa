//! Computes each PDBPolicy's status from the decisions of all namespaces.

use super::{Decision, Policy, PolicyStatus, Settings};
use crate::condition::{self, Condition, whole_seconds};
use crate::object::Key;
use jiff::Timestamp;
use std::collections::{BTreeSet, HashMap};

/// Keeps a status well below the size limit of an object.
const LISTED: usize = 1000;
const MESSAGE_CHARS: usize = 1000;

/// What each policy selects and governs. Add every namespace, then ask for statuses.
#[derive(Clone, Debug, Default)]
pub struct Tally(HashMap<Key, Entry>);

#[derive(Clone, Debug, Default)]
struct Entry {
    selects_any: bool,
    count: i64,
    workloads: BTreeSet<String>,
    pdbs: BTreeSet<String>,
}

impl Tally {
    /// Adds the decisions of one namespace.
    pub fn add<'a>(
        &mut self,
        decisions: &[Decision<'_>],
        policies: impl IntoIterator<Item = &'a Policy>,
        settings: &Settings,
    ) {
        for policy in policies {
            let entry = self.0.entry(policy.metadata.key()).or_default();
            entry.selects_any =
                entry.selects_any || decisions.iter().any(|decision| policy.selects(decision.workload, settings));
        }
        for decision in decisions {
            let (Some(policy), Some(target)) = (decision.policy, &decision.target) else { continue };
            let Key { namespace, name } = decision.workload.metadata.key();
            let entry = self.0.entry(policy.metadata.key()).or_default();
            entry.count += 1;
            list(&mut entry.workloads, format!("{namespace}/{}/{name}", decision.kind));
            list(&mut entry.pdbs, format!("{namespace}/{}", target.name));
        }
    }

    /// The status that `policy` should have. It equals the stored one if nothing has changed.
    pub fn status(&self, policy: &Policy, now: Timestamp) -> PolicyStatus {
        let nothing = Entry::default();
        let entry = self.0.get(&policy.metadata.key()).unwrap_or(&nothing);
        let (stored, generation) = (&policy.status, policy.metadata.generation);
        let mut status = PolicyStatus {
            applied_to_workloads: entry.workloads.iter().cloned().collect(),
            pdbs_managed: entry.pdbs.iter().cloned().collect(),
            workload_count: Some(entry.count),
            observed_generation: Some(generation),
            last_applied_time: Some(whole_seconds(now)),
            conditions: stored.conditions.clone(),
        };
        if (&status.applied_to_workloads, &status.pdbs_managed, status.observed_generation)
            == (&stored.applied_to_workloads, &stored.pdbs_managed, stored.observed_generation)
        {
            status.last_applied_time = stored.last_applied_time.or(status.last_applied_time);
        }

        let fault = policy.fault().map(|fault| fault.chars().take(MESSAGE_CHARS).collect::<String>());
        let validated = match &fault {
            Some(fault) => (false, "PolicyInvalid", fault.as_str()),
            None => (true, "PolicyValid", "the policy breaks no rule"),
        };
        let ready = match (policy.is_usable(), entry.selects_any) {
            (false, _) => validated,
            (true, true) => (true, "ComponentsMatched", "the selector matches at least one workload"),
            (true, false) => (false, "NoComponentsMatched", "the selector matches no workload within its reach"),
        };
        for (r#type, (holds, reason, message)) in [("Validated", validated), ("Ready", ready)] {
            condition::set(&mut status.conditions, Condition::new(r#type, holds, reason, message, generation), now);
        }
        status
    }
}

fn list(first: &mut BTreeSet<String>, entry: String) {
    first.insert(entry);
    if first.len() > LISTED {
        first.pop_last();
    }
}
