//! What the tests share: a controller of their own, small workloads, and quick canaries.

use jiff::Timestamp;
use std::time::Duration;
use trimtab_e2e::{Controller, Install, Lock, Test, Value, Workload, condition, consistently, eventually, json};

/// Held shared by every test that needs the CRD, as the uninstall test deletes it.
pub const CRD: &str = "resourcecanaries.trimtab.dev";
pub const HOLD: &str = "trimtab.dev/resource-canary";

/// A controller that sees only the test's namespace.
pub struct Stage {
    pub controller: Controller,
    _crd: Lock,
}

impl Stage {
    pub fn new(t: &Test) -> Self {
        Self::with(t, |install| install.without_arg("--leader-elect"))
    }

    pub fn with(t: &Test, adjust: impl FnOnce(Install) -> Install) -> Self {
        let crd = Lock::shared(CRD);
        let install = t.controller("resource-canary").replicas(1).arg(format!("--watch-namespace={}", t.name()));
        // The webhook fails open, so a late answer from a starved host would pass for a wrong one.
        let install = install.edit(|object| {
            if let Some(timeout) = object.pointer_mut("/webhooks/0/timeoutSeconds") {
                *timeout = json!(25);
            }
        });
        Self { controller: adjust(install.arg("--analysis-interval=2s")).private(), _crd: crd }
    }

    /// Reads are let through: there is one whenever another test installs an optional CRD. Events may come late.
    #[track_caller]
    pub fn assert_settled(&self) {
        let since = Timestamp::now();
        let writes = || {
            let requests = self.controller.requests_since(since).into_iter();
            requests.filter(|it| it.is_write() && it.resource != "events").map(|it| it.uri).collect::<Vec<_>>()
        };
        consistently("nothing is written", Duration::from_secs(3), writes, Vec::is_empty);
    }

    pub fn metric(&self, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
        self.controller.metrics().sum(&format!("trimtab_resource_canary_{name}"), labels)
    }
}

pub fn sized(cpu: &str, memory: &str, cpu_limit: &str, memory_limit: &str) -> Value {
    json!({"requests": {"cpu": cpu, "memory": memory}, "limits": {"cpu": cpu_limit, "memory": memory_limit}})
}

pub fn baseline() -> Value {
    sized("10m", "16Mi", "1", "128Mi")
}

/// The kernel rounds this CPU limit up.
pub fn candidate() -> Value {
    sized("7m", "12Mi", "817m", "96Mi")
}

pub fn at_baseline(workload: Workload) -> Workload {
    workload.edit_container(|container| container["resources"] = baseline())
}

pub fn deployment(name: &str, replicas: u32) -> Workload {
    at_baseline(Workload::deployment(name).replicas(replicas))
}

/// A canary for the Deployment `name` that waits for nothing, with `more` merged into its spec.
pub fn canary(name: &str, resources: &Value, more: &Value) -> Value {
    let mut spec = json!({
        "targetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": name},
        "recommendation": {"source": "Manual", "manual": {"containers": [{"name": "app", "resources": resources}]}},
        "rollout": {"initialDelay": "0s", "steps": [{"percent": 100}]},
        "safety": {"minReadyPods": 1, "allowSingleReplicaWorkload": true, "unreadyTimeout": "5m"},
    });
    merge(&mut spec, more);
    json!({"apiVersion": "trimtab.dev/v1alpha1", "kind": "ResourceCanary", "metadata": {"name": name}, "spec": spec})
}

/// A first step of one pod that lasts until something ends it.
pub fn lingering() -> Value {
    json!({"steps": [{"percent": 1, "pause": "1h"}, {"percent": 100, "pause": "1h"}]})
}

fn merge(into: &mut Value, patch: &Value) {
    match patch.as_object() {
        Some(fields) => fields.iter().for_each(|(key, value)| merge(&mut into[key], value)),
        None => *into = patch.clone(),
    }
}

/// Waits until the canary's present spec has led to this phase and reason, and returns its status.
#[track_caller]
pub fn wait_for(t: &Test, name: &str, phase: &str, reason: &str) -> Value {
    let reached = |canary: &Value| {
        canary["status"]["observedGeneration"] == canary["metadata"]["generation"]
            && canary["status"]["phase"] == phase
            && condition(canary, "Ready")["reason"] == reason
    };
    t.wait(&format!("rcan/{name}"), reached)["status"].take()
}

/// Waits until exactly `count` pods of `app` are there, all with `resources` in their spec and in force.
#[track_caller]
pub fn wait_sized(t: &Test, app: &str, count: usize, resources: &Value) -> Vec<Value> {
    let is_sized = |pod: &Value| {
        let in_force = &pod["status"]["containerStatuses"][0]["resources"];
        pod["spec"]["containers"][0]["resources"] == *resources
            && in_force["requests"] == resources["requests"]
            && in_force["limits"]["memory"] == resources["limits"]["memory"]
    };
    let what = format!("{count} pods of {app} have {resources}");
    eventually(&what, || t.pods(&format!("app={app}")), |pods| pods.len() == count && pods.iter().all(is_sized))
}

/// Waits until the canary has let go of its target and of itself.
#[track_caller]
pub fn wait_released(t: &Test, target: &str, name: &str) {
    t.wait(target, |workload| workload["metadata"]["annotations"][HOLD].is_null());
    t.wait(&format!("rcan/{name}"), |canary| canary["metadata"]["finalizers"][0].is_null());
}

pub fn template_resources(workload: &Value) -> &Value {
    &workload["spec"]["template"]["spec"]["containers"][0]["resources"]
}

pub fn restarts(pod: &Value) -> u64 {
    pod["status"]["containerStatuses"][0]["restartCount"].as_u64().unwrap_or_default()
}

/// The same image under another name.
pub const NEXT_IMAGE: &str = "localhost/trimtab/busybox";

/// Waits until a dry run of an image change comes back with `resources`.
///
/// The webhook fails open, and a new Service, a new `caBundle` and a new status each take a moment to arrive.
#[track_caller]
pub fn wait_for_webhook(t: &Test, target: &str, resources: &Value) {
    let change = json!([{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "other"}]);
    let dry_run = || t.patch(&format!("{target}?dryRun=All"), change.clone());
    eventually("the webhook carries the values", dry_run, |workload| template_resources(workload) == resources);
}
