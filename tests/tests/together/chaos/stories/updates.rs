//! The updater wants every pod gone, and the referee sees that it stops at a gate, a budget and a group.
//!
//! Replacements are kept from being scheduled for a while, so that each limit stays reached for long enough to break.

use fastrand::Rng;
use trimtab_e2e::fixtures::pdb::{CLASS, wait_min_available};
use trimtab_e2e::fixtures::vpa::autoscale_target;
use trimtab_e2e::{Test, Value, Workload, eventually, is_ready, json, name_of, text};

use super::{Stage, dawdle};
use crate::sets::{self, GROUPS};

/// Kind, name and `minReplicas`. The gate protects `api`, a budget `queue`, and the one-group rule `llm`.
const TARGETS: [(&str, &str, u32); 4] =
    [("Deployment", "api", 2), ("Deployment", "queue", 1), ("StatefulSet", "llm-0", 1), ("StatefulSet", "llm-1", 1)];
const SELECTOR: &str = "app in (api, queue, llm-0, llm-1)";

pub fn tell(Stage { t, tally, .. }: &Stage<'_>, mut rng: Rng) {
    sets::declare(t, "llm");
    let deployments = [Workload::deployment("api"), Workload::deployment("queue").annotation(CLASS, "standard")];
    for workload in deployments.into_iter().chain(GROUPS.map(|group| sets::group("llm", group))) {
        let gates = json!([{"name": "e2e.trimtab.dev/held"}]);
        t.apply(workload.replicas(2).edit_template(|template| template["spec"]["schedulingGates"] = gates));
    }
    for (kind, name, min_replicas) in TARGETS {
        let target = json!({"apiVersion": "apps/v1", "kind": kind, "name": name});
        autoscale_target(t, name, &target, &json!({"updateMode": "Off", "minReplicas": min_replicas}));
    }
    let budget = wait_min_available(t, "queue-pdb", "50%")["metadata"]["uid"].take();

    while tally.is_open() {
        let is_whole = |pods: &Vec<Value>| pods.len() == 2 * TARGETS.len() && pods.iter().all(is_ready);
        eventually("all pods are Ready", || admit_pods(t), is_whole);
        set_mode(t, "Recreate");
        for app in ["api", "queue", "llm"] {
            let is_replacement = |pod: &Value| is_held(pod) && text(&pod["metadata"]["labels"]["app"]).starts_with(app);
            eventually(&format!("{app} has lost a pod"), || t.pods(SELECTOR), |pods| pods.iter().any(is_replacement));
        }
        dawdle(&mut rng, 10);
        set_mode(t, "Off");
        assert_eq!(t.get("pdb/queue-pdb")["metadata"]["uid"], budget, "the budget was never away");
    }
}

fn set_mode(t: &Test, mode: &str) {
    for (_, name, _) in TARGETS {
        t.patch(&format!("vpa/{name}"), json!({"spec": {"updatePolicy": {"updateMode": mode}}}));
    }
}

fn admit_pods(t: &Test) -> Vec<Value> {
    let pods = t.pods(SELECTOR);
    for pod in pods.iter().filter(|pod| is_held(pod)) {
        t.patch(&format!("pod/{}", name_of(pod)), json!({"spec": {"schedulingGates": null}}));
    }
    pods
}

fn is_held(pod: &Value) -> bool {
    pod["spec"]["schedulingGates"].is_array()
}
