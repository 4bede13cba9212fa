//! The metrics, under the names that PDB Operator's dashboards use. The label `deployment` holds a name of any kind.

use crate::watch::Cluster;
use jiff::Timestamp;
use std::time::Duration;
use trimtab_core::pdb::{Decision, Enforcement, Policy, Reason, Ruling, Write};
use trimtab_runtime::metrics::{Counter, Gauges, Histogram};
use trimtab_runtime::{ApiError, Metrics};

#[derive(Clone)]
pub struct Counters {
    created: Counter<3>,
    updated: Counter<2>,
    deleted: Counter<2>,
    enforcements: Counter<3>,
    overrides: Counter<3>,
    durations: Histogram<2>,
    errors: Counter<2>,
    pub evictions: Counter<2>,
}

impl Counters {
    pub fn new(metrics: &Metrics) -> Self {
        Self {
            created: metrics.counter(
                "pdb_operator_pdbs_created_total",
                "PDBs created.",
                ["namespace", "availability_class", "workload_function"],
            ),
            updated: metrics.counter(
                "pdb_operator_pdbs_updated_total",
                "PDBs updated.",
                ["namespace", "availability_class"],
            ),
            deleted: metrics.counter("pdb_operator_pdbs_deleted_total", "PDBs deleted.", ["namespace", "reason"]),
            enforcements: metrics.counter(
                "pdb_operator_enforcement_decisions_total",
                "Changes in how a policy decides a workload's class.",
                ["enforcement_mode", "decision", "namespace"],
            ),
            overrides: metrics.counter(
                "pdb_operator_override_attempts_total",
                "Changes in how a workload's class annotation fares against its policy.",
                ["result", "reason", "namespace"],
            ),
            durations: metrics.histogram(
                "pdb_operator_reconciliation_duration_seconds",
                "Time of a pass over one namespace, or over all policies.",
                ["controller", "result"],
            ),
            errors: metrics.counter(
                "pdb_operator_reconciliation_errors_total",
                "Passes in which a write failed.",
                ["controller", "error_type"],
            ),
            evictions: metrics.counter(
                "pdb_operator_eviction_guard_decisions_total",
                "Evictions from a guarded LeaderWorkerSet.",
                ["namespace", "result"],
            ),
        }
    }

    pub fn wrote(&self, decision: &Decision<'_>, write: &Write<'_>) {
        let namespace = &decision.workload.metadata.namespace;
        match (write, &decision.target) {
            (Write::Create(_), Some(to)) => self.created.inc([namespace, to.class.as_str(), to.function.as_str()]),
            (Write::Update(..), Some(to)) => self.updated.inc([namespace, to.class.as_str()]),
            (Write::Delete(_), Some(_)) => self.deleted.inc([namespace, "duplicate"]),
            (_, None) => self.deleted.inc([namespace, &snake_case(decision.reason)]),
        }
    }

    pub fn ruled(&self, namespace: &str, policy: &Policy, ruling: Ruling) {
        let (decision, attempt) = match ruling {
            Ruling::NoPolicy => return,
            Ruling::NoAnnotation => ("policy-no-annotation", None),
            Ruling::Strict => ("policy-wins", Some(("blocked", "strict-enforcement"))),
            Ruling::OverrideNotAllowed => ("policy-wins", Some(("blocked", "override-not-allowed"))),
            Ruling::MissingAnnotation => ("policy-wins", Some(("blocked", "missing-required-annotation"))),
            Ruling::MissingReason => ("policy-wins", Some(("blocked", "missing-reason"))),
            Ruling::Advisory => ("annotation-wins", Some(("accepted", "advisory-mode"))),
            Ruling::MeetsMinimum => ("annotation-accepted", Some(("accepted", "meets-minimum"))),
            Ruling::BelowMinimum => ("minimum-enforced", Some(("rejected", "below-minimum"))),
        };
        self.enforcements.inc([policy.enforcement().map_or("", Enforcement::as_str), decision, namespace]);
        if let Some((result, reason)) = attempt {
            self.overrides.inc([result, reason, namespace]);
        }
    }

    pub fn reconciled(&self, controller: &str, took: Duration, error: Option<&anyhow::Error>) {
        self.durations.observe([controller, if error.is_some() { "error" } else { "success" }], took);
        if let Some(error) = error {
            let kind = match error.downcast_ref().and_then(ApiError::code) {
                Some(401 | 403) => "forbidden",
                Some(400 | 422) => "invalid",
                Some(_) => "server",
                None => "connection",
            };
            self.errors.inc([controller, kind]);
        }
    }

    pub fn forget(&self, namespace: &str) {
        let label = [("namespace", namespace)];
        for counter in [&self.created, &self.enforcements, &self.overrides] {
            counter.forget(&label);
        }
        for counter in [&self.updated, &self.deleted, &self.evictions] {
            counter.forget(&label);
        }
    }
}

/// Plans every namespace anew, so that no series outlives its cause.
pub fn measure(cluster: &Cluster, gauges: &mut Gauges) {
    for policy in cluster.policies.list(None).iter().filter(|it| it.is_usable() && !it.metadata.is_terminating()) {
        let active = gauges.gauge("pdb_operator_policies_active", "Usable policies.");
        active.add([("namespace", &policy.metadata.namespace)], 1);
    }
    for namespace in cluster.namespaces() {
        let view = cluster.view(&namespace);
        for decision in view.plan(&cluster.options, Timestamp::now()).iter().filter(|it| it.reason.is_selected()) {
            measure_workload(decision, gauges);
        }
    }
}

fn measure_workload(decision: &Decision<'_>, gauges: &mut Gauges) {
    let meta = &decision.workload.metadata;
    let workload = [("namespace", &*meta.namespace), ("deployment", &*meta.name), ("kind", decision.kind.as_str())];
    let [namespace, name, kind] = workload;

    let reason = if decision.target.is_some() { "managed".to_owned() } else { snake_case(decision.reason) };
    let protected = decision.target.is_some() || decision.reason == Reason::UserPdb;
    let compliance = gauges.gauge("pdb_operator_compliance_status", "1 if a workload that should have a PDB has one.");
    compliance.add([namespace, name, kind, ("reason", &reason)], protected);

    let Some(target) = &decision.target else { return };
    let managed = format!("pdb_operator_{}_managed", decision.kind.kind().plural);
    let managed = gauges.gauge(&managed, "Workloads of this kind with a managed PDB.");
    managed.add([namespace, ("availability_class", target.class.as_str())], 1);
    if decision.reason == Reason::MaintenanceWindow {
        gauges.gauge("pdb_operator_maintenance_window_active", "1 while a window is open.").add(workload, 1);
    }
    if target.disruptions_allowed == 0 {
        gauges.gauge("pdb_operator_drain_blocked", "1 while the PDB would allow no eviction at all.").add(workload, 1);
    }
}

fn snake_case(reason: Reason) -> String {
    let mut text = String::new();
    let mut in_word = false;
    for letter in reason.as_str().chars() {
        if in_word && letter.is_ascii_uppercase() {
            text.push('_');
        }
        in_word = letter.is_ascii_lowercase();
        text.push(letter.to_ascii_lowercase());
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_acronym_is_one_word() {
        assert_eq!([Reason::UserPdb, Reason::SingleGroup].map(snake_case), ["user_pdb", "single_group"]);
    }
}
