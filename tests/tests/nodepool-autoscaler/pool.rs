//! A test's own pool. Its nodes are tainted, so that no other test's pod lands there.

use crate::cloud::Cloud;
use std::time::Duration;
use trimtab_e2e::{Controller, Install, Lock, Test, Value, Workload, consistently, eventually, eventually_eq, json};

pub const CRD: &str = "nodepools.trimtab.dev";
pub const POOL_LABEL: &str = "trimtab.dev/node-pool";
const TAINT: &str = "e2e.trimtab.dev/node";
/// The pool label that says which controller is to act on it.
pub const OWNER: &str = "e2e.trimtab.dev/controller";
pub const TOKEN: &str = "token-that-must-not-leak";
pub const JOIN_SECRET: &str = "join-secret-that-must-not-leak";
/// Long enough for several checks.
pub const A_FEW_CHECKS: Duration = Duration::from_secs(8);

pub fn flags(owner: &str) -> [String; 4] {
    let selector = format!("--pool-selector={OWNER}={owner}");
    ["--check-interval=2s", "--metrics-max-age=90s", "--backoff-initial=5s", &selector].map(str::to_owned)
}

pub fn install(t: &Test, owner: &str) -> Install {
    flags(owner).into_iter().fold(t.controller("nodepool-autoscaler"), Install::arg)
}

/// The controller that most tests share.
pub fn shipped(t: &Test) -> Controller {
    install(t, "shipped").component("cluster-api").shipped()
}

pub struct Pool<'a> {
    pub name: String,
    /// As kubectl names it.
    pub object: String,
    pub cloud: &'static Cloud,
    t: &'a Test,
    _crd: Option<Lock>,
}

impl<'a> Pool<'a> {
    /// Picks a name, and keeps the CRD in place. `None` if this cluster can have no cloud.
    pub fn new(t: &'a Test) -> Option<Self> {
        Self::holding(t, Some(Lock::shared(CRD)))
    }

    pub fn holding(t: &'a Test, crd: Option<Lock>) -> Option<Self> {
        let name = format!("e2e-pool-{}", std::iter::repeat_with(fastrand::lowercase).take(5).collect::<String>());
        Some(Self { object: format!("nodepools.trimtab.dev/{name}"), name, cloud: Cloud::get(t)?, t, _crd: crd })
    }

    /// A pool of the stand-in's `kubelet`, `phantom` or `dud` machines, with the Secrets that it needs.
    pub fn manifest(&self, controller: &Controller, machines: &str, scaling: Value) -> Value {
        let user_data = format!("join {JOIN_SECRET} ${{MACHINE}} $HOME");
        let data = json!({"token": TOKEN, "ca.crt": self.cloud.ca, "userData": user_data});
        controller
            .namespace()
            .apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "cloud"}, "stringData": data}));
        let mut pool = json!({
            "apiVersion": "trimtab.dev/v1alpha1", "kind": "NodePool",
            "metadata": {"name": self.name, "labels": {OWNER: "shipped"}},
            "spec": {"infrastructure": {
                "nodeType": {"instanceType": "tiny"},
                "provider": {
                    "http": {"url": self.cloud.inside, "parameters": {"machines": machines}},
                    "credentialsSecret": "cloud",
                },
                "userDataSecret": "cloud",
                "nodeTaints": [{"key": TAINT, "value": self.name, "effect": "NoSchedule"}],
            }},
        });
        pool["spec"]["scaling"] = scaling;
        pool
    }

    pub fn edit(&self, spec: Value) {
        self.t.patch(&self.object, Value::from_iter([("spec", spec)]));
    }

    /// Confines a workload to this pool.
    pub fn hosting(&self, workload: Workload) -> Workload {
        workload.edit_template(|template| {
            template["spec"]["nodeSelector"] = json!({POOL_LABEL: self.name});
            template["spec"]["tolerations"] = json!([{"key": TAINT, "operator": "Exists"}]);
        })
    }

    pub fn status(&self) -> Value {
        self.t.get(&self.object)["status"].take()
    }

    /// Waits until the machines are in exactly these states, in alphabetical order. Returns their names, sorted.
    #[track_caller]
    pub fn wait_for_machines(&self, states: &[&str]) -> Vec<String> {
        let sorted = |status: &Value, field: &str| {
            let machines = status["machines"].as_array().into_iter().flatten();
            let mut values: Vec<_> =
                machines.filter_map(|machine| machine[field].as_str().map(str::to_owned)).collect();
            values.sort();
            values
        };
        let what = format!("the machines are {states:?}");
        sorted(&eventually(&what, || self.status(), |status| sorted(status, "state") == states), "name")
    }

    /// Returns the status.
    #[track_caller]
    pub fn wait_for_reason(&self, reason: &str) -> Value {
        let what = format!("the last decision is {reason}");
        eventually(&what, || self.status(), |status| status["autoscaler"]["lastDecision"]["reason"] == reason)
    }

    /// Every call that has changed the cloud so far.
    pub fn calls(&self) -> Vec<String> {
        self.cloud.changes(&self.name).into_iter().map(|change| change.call).collect()
    }

    #[track_caller]
    pub fn assert_calls_stay(&self, calls: &[&str]) {
        consistently(
            &format!("the cloud has seen only {calls:?}"),
            A_FEW_CHECKS,
            || self.calls(),
            |seen| seen == calls,
        );
    }

    pub fn nodes(&self) -> Vec<Value> {
        self.t.list("nodes", &format!("{POOL_LABEL}={}", self.name))
    }

    #[track_caller]
    pub fn wait_for_no_cordon(&self) {
        let marks = |node: &Value| {
            [&node["spec"]["unschedulable"], &node["metadata"]["annotations"]["trimtab.dev/cordoned-by"]]
                .map(Value::is_null)
        };
        eventually("no node is cordoned", || self.nodes(), |nodes| nodes.iter().flat_map(marks).all(|clear| clear));
    }

    /// Deletes the pool, and sees its VMs and Nodes go with it.
    #[track_caller]
    pub fn delete(&self) {
        self.t.delete(&self.object);
        self.t.wait_gone(&self.object);
        assert_eq!(self.cloud.vms(&self.name), Vec::<Value>::new());
        eventually_eq("its Nodes are gone", || self.nodes().len(), 0);
    }
}

impl Drop for Pool<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            println!("---- the cloud's changes ----\n{:?}", self.cloud.changes(&self.name));
            // A failed test's nodes must not go on taking CPU from the others.
            drop(self.t.try_kubectl(&["delete", &self.object, "--wait=false"]));
        }
    }
}
