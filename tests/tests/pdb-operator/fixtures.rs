//! The operator, and the objects that its tests share.

use jiff::Timestamp;
use std::ops::Deref;
use std::time::Duration;
use trimtab_e2e::{Controller, Install, Lock, Namespace, Test, Value, Workload, consistently, eventually, json, timed};

/// Also the name of the lock on it.
pub const POLICY_CRD: &str = "pdbpolicies.availability.pdboperator.io";
pub const CLASS: &str = "pdboperator.io/availability-class";
pub const MANAGED: &str = "pdboperator.io/managed-by=pdb-operator";
pub const SET_LABEL: &str = "leaderworkerset.sigs.k8s.io/name";
pub const TWO_SECONDS: Duration = Duration::from_secs(2);

/// An operator that sees one test's namespace, and keeps the PDBPolicy CRD from being taken away.
pub struct Operator {
    controller: Controller,
    _crd: Lock,
}

impl Operator {
    pub fn install(t: &Test) -> Self {
        Self::with(t, |install| install)
    }

    pub fn with(t: &Test, configure: impl FnOnce(Install) -> Install) -> Self {
        let crd = Lock::shared(POLICY_CRD);
        let install = t.controller("pdb-operator").arg(format!("--watch-namespace={}", t.name()));
        Self { controller: configure(install).private(), _crd: crd }
    }
}

impl Deref for Operator {
    type Target = Controller;

    fn deref(&self) -> &Controller {
        &self.controller
    }
}

/// A policy for the workloads labelled `app=<name>`, unless `spec` has a selector.
pub fn policy(name: &str, class: &str, mut spec: Value) -> Value {
    spec["availabilityClass"] = json!(class);
    if spec["workloadSelector"].is_null() {
        spec["workloadSelector"] = json!({"matchLabels": {"app": name}});
    }
    json!({"apiVersion": "availability.pdboperator.io/v1alpha1", "kind": "PDBPolicy", "metadata": {"name": name}, "spec": spec})
}

/// A Deployment whose pods never start.
pub fn idle(name: &str, replicas: u32) -> Workload {
    Workload::deployment(name).replicas(replicas).unschedulable()
}

/// No controller runs it, so it has no pods.
pub fn leader_worker_set(name: &str, replicas: u32, size: u32) -> Value {
    json!({
        "apiVersion": "leaderworkerset.x-k8s.io/v1",
        "kind": "LeaderWorkerSet",
        "metadata": {"name": name, "labels": {"app": name}, "annotations": {CLASS: "mission-critical"}},
        "spec": {"replicas": replicas, "leaderWorkerTemplate": {"size": size, "workerTemplate": idle(name, 1).template()}},
    })
}

#[track_caller]
pub fn wait_min_available(namespace: &Namespace, pdb: &str, expected: impl Into<Value>) -> Value {
    let expected = expected.into();
    namespace.wait(&format!("pdb/{pdb}"), |pdb| pdb["spec"]["minAvailable"] == expected)
}

/// Times how long the PDB takes to follow `cause`.
#[track_caller]
pub fn follows<T>(what: &str, t: &Test, cause: impl FnOnce() -> T, pdb: &str, expected: impl Into<Value>) -> Value {
    cause();
    timed(what, Timestamp::now(), TWO_SECONDS, || wait_min_available(t, pdb, expected))
}

pub fn scale(t: &Test, object: &str, replicas: u32) {
    t.patch(&format!("{object}/scale"), json!({"spec": {"replicas": replicas}}));
}

pub fn uid(object: &Value) -> &Value {
    &object["metadata"]["uid"]
}

#[track_caller]
pub fn assert_never_restarted(operator: &Controller) {
    for pod in operator.namespace().pods("") {
        assert_eq!(pod["status"]["containerStatuses"][0]["restartCount"].as_u64().unwrap_or(0), 0);
    }
}

/// Waits for a lull, and then fails on any request about this test's namespace.
///
/// Other tests install the LeaderWorkerSet CRD when they like, and the operator then lists the sets.
#[track_caller]
pub fn assert_settled(t: &Test, operator: &Controller) {
    let requests = |since| {
        let mut requests = operator.requests_since(since);
        requests.retain(|request| request.namespace == t.name() && request.resource != "leaderworkersets");
        requests
    };
    eventually("the operator settles", || requests(Timestamp::now() - 2 * TWO_SECONDS), Vec::is_empty);
    let since = Timestamp::now();
    consistently("a settled operator sends no requests", TWO_SECONDS, || requests(since), Vec::is_empty);
}
