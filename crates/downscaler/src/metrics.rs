//! The metrics of GoKubeDownscaler, under its names.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use trimtab_core::downscaler::{Action, Target, Workload};
use trimtab_core::pod::{Amounts, Resource};
use trimtab_runtime::metrics::{Counter, Gauges};
use trimtab_runtime::{Metrics, lock};

/// The prefix of the metrics that count effects, which a dry run only would have.
pub fn effect_prefix(dry_run: bool) -> &'static str {
    if dry_run { "kubedownscaler_potential" } else { "kubedownscaler" }
}

/// The last decision on each workload, from which gauges are computed.
pub struct Report {
    rows: Mutex<BTreeMap<Target, Row>>,
    cycles: Counter<0>,
    last_cycle: Mutex<Duration>,
}

struct Row {
    action: Action,
    savings: Amounts,
    failure: Option<Failure>,
}

/// Why a workload is not as it should be.
#[derive(Clone, Copy, PartialEq)]
pub enum Failure {
    Invalid,
    Conflict,
    Write,
}

impl Report {
    pub fn register(metrics: &Metrics, dry_run: bool) -> Arc<Self> {
        let cycles = metrics.counter("kubedownscaler_cycle_executions_total", "Reconciles done.", []);
        let report = Arc::new(Self { rows: Mutex::default(), cycles, last_cycle: Mutex::default() });
        let measured = report.clone();
        metrics.gauges(move |gauges| measured.measure(gauges, effect_prefix(dry_run)));
        report
    }

    pub fn record(&self, id: Target, action: Action, workload: &Workload) {
        let failure = (action == Action::Error).then_some(Failure::Invalid);
        lock(&self.rows).insert(id, Row { action, savings: workload.savings(), failure });
    }

    pub fn fail(&self, id: &Target, failure: Failure) {
        if let Some(row) = lock(&self.rows).get_mut(id) {
            row.failure = Some(failure);
        }
    }

    pub fn forget(&self, id: &Target) {
        lock(&self.rows).remove(id);
    }

    pub fn count_cycle(&self, start: Instant) {
        self.cycles.inc([]);
        *lock(&self.last_cycle) = start.elapsed();
    }

    #[expect(clippy::cast_precision_loss, reason = "a gauge is a float")]
    fn measure(&self, gauges: &mut Gauges, prefix: &str) {
        let last_cycle = lock(&self.last_cycle).as_secs_f64();
        gauges.gauge("kubedownscaler_cycle_duration_seconds", "Time of the last reconcile.").add([], last_cycle);
        for (id, row) in &*lock(&self.rows) {
            let namespace = ("namespace", &*id.key.namespace);
            let is = |actions: &[Action]| f64::from(actions.contains(&row.action));
            let saved = |resource| row.savings.get(resource).unwrap_or(0) as f64;
            for (name, help, value) in [
                ("downscaled_workloads", "Workloads that should be asleep.", is(&[Action::Down])),
                ("upscaled_workloads", "Workloads that should be awake.", is(&[Action::Up])),
                ("excluded_workloads", "Workloads that are left alone.", is(&[Action::Excluded, Action::Ignore])),
                ("current_saved_cpu_cores", "CPU requests of the pods that are asleep.", saved(Resource::Cpu) / 1000.0),
                ("current_saved_memory_bytes", "Memory requests of the pods that are asleep.", saved(Resource::Memory)),
            ] {
                gauges.gauge(&format!("{prefix}_{name}"), help).add([namespace], value);
            }
            let errors = gauges.gauge("kubedownscaler_scaling_errors", "Workloads that are failing now.");
            for (failure, label) in [
                (Failure::Invalid, "invalid_scaling_value_errors"),
                (Failure::Conflict, "conflict_errors"),
                (Failure::Write, "generic_errors"),
            ] {
                errors.add([namespace, ("type", label)], row.failure == Some(failure));
            }
        }
    }
}
