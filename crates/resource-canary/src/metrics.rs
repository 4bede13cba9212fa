//! The controller's own metrics.

use crate::watch::Cluster;
use std::sync::Arc;
use trimtab_core::canary::{Outcome, PodState, Purpose, Reason};
use trimtab_runtime::Metrics;
use trimtab_runtime::metrics::Counter;
use trimtab_runtime::webhook::Webhook;

fn named(suffix: &str) -> String {
    format!("trimtab_resource_canary_{suffix}")
}

pub struct Counters {
    pub queries: Counter<1>,
    pub admissions: Counter<1>,
    validations: Counter<2>,
    resizes: Counter<2>,
}

impl Counters {
    pub fn new(metrics: &Metrics) -> Self {
        Self {
            queries: metrics.counter(&named("prometheus_queries_total"), "Queries sent to Prometheus.", ["result"]),
            admissions: metrics.counter(
                &named("admissions_total"),
                "Template changes that the webhook saw.",
                ["result"],
            ),
            validations: metrics.counter(&named("validations_total"), "Runs, by how they ended.", ["result", "reason"]),
            resizes: metrics.counter(&named("resizes_total"), "Patches of pods' resources.", ["purpose", "result"]),
        }
    }

    pub fn judged(&self, outcome: Outcome, reason: Reason) {
        let result = match outcome {
            Outcome::Passed => "passed",
            Outcome::Failed => "failed",
            Outcome::Interrupted => "interrupted",
        };
        self.validations.inc([result, &reason.to_string()]);
    }

    pub fn resized(&self, purpose: Purpose, result: &str) {
        let purpose = match purpose {
            Purpose::Trial => return,
            Purpose::Step => "step",
            Purpose::Rollback => "rollback",
            Purpose::Converge => "converge",
        };
        self.resizes.inc([purpose, result]);
    }
}

pub fn publish_gauges(metrics: &Metrics, cluster: &Arc<Cluster>, hook: Option<Webhook>) {
    let cluster = cluster.clone();
    metrics.gauges(move |gauges| {
        let number = |count: usize| u32::try_from(count).unwrap_or(u32::MAX);
        for canary in cluster.canaries.list(None) {
            let (namespace, name) = (("namespace", &*canary.metadata.namespace), ("name", &*canary.metadata.name));
            let status = &canary.status;
            let phase = status.phase.to_string();
            gauges.gauge(&named("phase"), "1 for the canary's phase.").add([namespace, name, ("phase", &phase)], 1);
            if let Some(step) = status.step() {
                gauges
                    .gauge(&named("step"), "The step of the run in progress, from 0.")
                    .add([namespace, name], number(step));
            }
            let pods = gauges.gauge(&named("pods"), "The selected pods of the run in progress.");
            for state in [PodState::Resizing, PodState::Applied, PodState::Restored] {
                pods.add([namespace, name, ("state", &format!("{state:?}"))], number(status.pods(state)));
            }
            if let Some(fraction) = status.most_throttled() {
                let help = "The highest share of throttled CPU periods in the last measurement.";
                gauges.gauge(&named("throttled_fraction_max"), help).add([namespace, name], fraction);
            }
        }
        if let Some(expiry) = hook.as_ref().and_then(Webhook::certificate_expiry) {
            let gauge = gauges.gauge(&named("webhook_cert_expiry_timestamp_seconds"), "When the certificate expires.");
            gauge.add([], expiry.as_duration().as_secs_f64());
        }
    });
}
