//! The VPA updater on a real cluster, under its shipped RBAC.
//!
//! Neither the VPA's recommender nor its admission controller runs here. Tests write the recommendation and the Lease
//! themselves, and every replacement pod comes back unchanged.

mod budgets;
mod faults;
mod gate;
mod install;
mod kinds;
mod pacing;
mod resize;
mod without_crd;

use std::time::Duration;

use jiff::Timestamp;
use trimtab_e2e::{
    Controller, Crd, Install, Namespace, Request, Test, Value, Workload, consistently, eventually, eventually_eq, json,
    name_of,
};

const NAME: &str = "vpa-updater-gate";
const ROUND: &str = "trimtab.dev/eviction-round";
/// A change is acted on within this.
const PROMPT: Duration = Duration::from_secs(2);
/// Long enough for a wrong action to show, given that groups rest for a second.
const A_WHILE: Duration = Duration::from_secs(4);

/// An updater for the test's namespace, whose admission controller is healthy.
fn updater(t: &Test) -> Install {
    t.use_crd(Crd::VerticalPodAutoscaler);
    renew_admission_lease(t);
    scoped(t).without_arg("--leader-elect")
}

fn scoped(t: &Test) -> Install {
    t.controller(NAME)
        .arg(format!("--vpa-object-namespace={}", t.name()))
        .arg(format!("--admission-controller-status-lease-name={}", t.name()))
        .arg("--admission-controller-status-lease-timeout=1h")
        .arg("--updater-interval=1s")
}

/// The Lease is named after the test's namespace, and goes with it.
fn renew_admission_lease(t: &Test) {
    let uid = &t.get(&format!("namespace/{}", t.name()))["metadata"]["uid"];
    let owner = json!({"apiVersion": "v1", "kind": "Namespace", "name": t.name(), "uid": uid});
    Namespace::named("kube-system").apply(json!({
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {"name": t.name(), "ownerReferences": [owner]},
        "spec": {"renewTime": format!("{:.6}", Timestamp::now())},
    }));
}

/// Starts Deployments, and waits until all their pods are Ready.
fn deploy(t: &Test, deployments: &[(&str, u32)]) {
    for (name, replicas) in deployments {
        t.apply(Workload::deployment(name).replicas(*replicas));
    }
    for (name, replicas) in deployments {
        t.wait_ready(&format!("app={name}"), *replicas as usize);
    }
}

/// Gives the Deployment `name` a VPA of the same name, for which its pods are out of bounds.
fn autoscale(t: &Test, name: &str, update_policy: &Value) {
    autoscale_target(t, name, &json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": name}), update_policy);
}

fn autoscale_target(t: &Test, name: &str, target: &Value, update_policy: &Value) {
    t.apply(json!({
        "apiVersion": "autoscaling.k8s.io/v1",
        "kind": "VerticalPodAutoscaler",
        "metadata": {"name": name},
        "spec": {"targetRef": target, "updatePolicy": update_policy},
    }));
    recommend(t, name, "20m", "24Mi");
}

fn recommend(t: &Test, vpa: &str, cpu: &str, memory: &str) {
    let amounts = json!({"cpu": cpu, "memory": memory});
    let container = json!({"containerName": "app", "target": amounts, "lowerBound": amounts, "upperBound": amounts});
    t.patch(
        &format!("vpa/{vpa}/status"),
        json!({"status": {"recommendation": {"containerRecommendations": [container]}}}),
    );
}

fn set_min_replicas(t: &Test, vpa: &str, min_replicas: u32) {
    t.patch(&format!("vpa/{vpa}"), json!({"spec": {"updatePolicy": {"minReplicas": min_replicas}}}));
}

/// Sets a quota, and waits until the API server, which reads it from a cache, refuses `excess` as a dry run.
fn set_quota(t: &Test, hard: &Value, excess: impl Fn() -> Result<String, String>) {
    t.apply(json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "all"}, "spec": {"hard": hard}}));
    t.wait("resourcequota/all", |quota| quota["status"]["hard"] == *hard);
    eventually(
        "the quota is enforced",
        || excess().err().unwrap_or_default(),
        |error| error.contains("exceeded quota"),
    );
}

/// Keeps evicted pods from being replaced, so that what is down stays down.
fn forbid_new_pods(t: &Test) {
    set_quota(t, &json!({"pods": "0"}), || t.try_kubectl(&["run", "excess", "--image=none", "--dry-run=server"]));
}

/// The one pod of a workload, as `pod/<name>`.
fn only_pod(t: &Test, app: &str) -> String {
    format!("pod/{}", name_of(&t.wait_ready(&format!("app={app}"), 1)[0]))
}

fn wait_evicted(t: &Test, pod: &str) {
    let is_going =
        |pod: &Option<Value>| pod.as_ref().is_none_or(|pod| pod["metadata"]["deletionTimestamp"].is_string());
    eventually(&format!("{pod} is evicted"), || t.find(pod), is_going);
}

/// The updater's calls to a subresource of the pods of `app`, whatever the answer.
fn calls(updater: &Controller, resource: &str, app: &str) -> Vec<Request> {
    let mut requests = updater.requests();
    requests.retain(|request| request.resource == resource && request.name.starts_with(app));
    requests
}

fn evictions(updater: &Controller, app: &str) -> Vec<Request> {
    calls(updater, "pods/eviction", app)
}

/// Waits until the last pass for `vpa` has skipped this many pods for `reason`.
fn wait_skipped(updater: &Controller, vpa: &str, reason: &str, pods: u32) {
    let skipped = || updater.metrics().sum("vpa_updater_skipped_pods", &[("vpa_name", vpa), ("reason", reason)]);
    eventually_eq(&format!("pods of {vpa} are skipped as {reason}"), skipped, Some(f64::from(pods)));
}
