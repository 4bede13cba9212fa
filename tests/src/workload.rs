//! Small busybox workloads that start and stop at once.

use serde_json::{Value, json};

use crate::{
    manifest::{Manifest, push},
    node::Node,
};

/// The image on every node. Left to itself it sleeps until SIGTERM.
pub const BUSYBOX: &str = "localhost/trimtab/busybox:latest";

/// A workload whose pods have the label `app=<name>` and one container, `app`.
#[derive(Debug, Clone)]
#[must_use]
pub struct Workload {
    object: Value,
    /// Points at the pod template inside `object`.
    template: &'static str,
}

impl Workload {
    pub fn deployment(name: &str) -> Self {
        Self::custom("apps/v1", "Deployment", name)
    }

    /// Its pods start in parallel.
    pub fn stateful_set(name: &str) -> Self {
        Self::custom("apps/v1", "StatefulSet", name).edit(|set| set["spec"]["podManagementPolicy"] = json!("Parallel"))
    }

    pub fn daemon_set(name: &str) -> Self {
        let spec = json!({"selector": {"matchLabels": {"app": name}}, "template": template(name, "Always")});
        Self::new("apps/v1", "DaemonSet", name, spec, "/spec/template")
    }

    /// It runs until it is stopped, unless it is given a [`script`](Self::script).
    pub fn job(name: &str) -> Self {
        Self::new("batch/v1", "Job", name, json!({"template": template(name, "Never")}), "/spec/template")
    }

    pub fn cron_job(name: &str, schedule: &str) -> Self {
        let spec = json!({"schedule": schedule, "jobTemplate": {"spec": {"template": template(name, "Never")}}});
        Self::new("batch/v1", "CronJob", name, spec, "/spec/jobTemplate/spec/template")
    }

    pub fn pod(name: &str) -> Self {
        Self::new("v1", "Pod", name, template(name, "Always")["spec"].take(), "")
    }

    /// Any kind with a Deployment's `replicas`, `selector` and `template`, such as a ReplicaSet or a Rollout.
    pub fn custom(api_version: &str, kind: &str, name: &str) -> Self {
        let spec =
            json!({"replicas": 1, "selector": {"matchLabels": {"app": name}}, "template": template(name, "Always")});
        Self::new(api_version, kind, name, spec, "/spec/template")
    }

    pub fn replicas(self, replicas: u32) -> Self {
        self.edit(|object| object["spec"]["replicas"] = json!(replicas))
    }

    pub fn label(self, key: &str, value: &str) -> Self {
        self.edit(|object| object["metadata"]["labels"][key] = json!(value))
    }

    pub fn annotation(self, key: &str, value: &str) -> Self {
        self.edit(|object| object["metadata"]["annotations"][key] = json!(value))
    }

    pub fn pod_label(self, key: &str, value: &str) -> Self {
        self.edit_template(|template| template["metadata"]["labels"][key] = json!(value))
    }

    pub fn pod_annotation(self, key: &str, value: &str) -> Self {
        self.edit_template(|template| template["metadata"]["annotations"][key] = json!(value))
    }

    pub fn requests(self, cpu: &str, memory: &str) -> Self {
        self.edit_container(|container| container["resources"]["requests"] = json!({"cpu": cpu, "memory": memory}))
    }

    /// A container needs about 16Mi to start.
    pub fn limits(self, cpu: &str, memory: &str) -> Self {
        self.edit_container(|container| container["resources"]["limits"] = json!({"cpu": cpu, "memory": memory}))
    }

    /// Runs a shell script in place of sleeping.
    pub fn script(self, script: &str) -> Self {
        self.edit_container(|container| container["command"] = json!(["sh", "-c", script]))
    }

    /// The pods stay Pending, which costs next to nothing.
    pub fn unschedulable(self) -> Self {
        self.edit_template(|template| template["spec"]["schedulerName"] = json!("none"))
    }

    /// The pods run on `node` and nowhere else.
    pub fn on(self, node: &Node) -> Self {
        self.tolerating(node).edit_template(|template| {
            template["spec"]["nodeSelector"]["kubernetes.io/hostname"] = json!(node.name());
        })
    }

    /// The pods run on `node` until it is cordoned, and then on the shared nodes.
    pub fn preferring(self, node: &Node) -> Self {
        let hostname = json!({"key": "kubernetes.io/hostname", "operator": "In", "values": [node.name()]});
        self.tolerating(node).edit_template(|template| {
            template["spec"]["affinity"]["nodeAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"] =
                json!([{"weight": 100, "preference": {"matchExpressions": [hostname]}}]);
            // Any constraint switches off the scheduler's default spreading, which could outweigh the preference.
            template["spec"]["topologySpreadConstraints"] =
                json!([{"maxSkew": 1, "topologyKey": "kubernetes.io/os", "whenUnsatisfiable": "ScheduleAnyway"}]);
        })
    }

    pub fn edit(mut self, edit: impl FnOnce(&mut Value)) -> Self {
        edit(&mut self.object);
        self
    }

    pub fn edit_template(mut self, edit: impl FnOnce(&mut Value)) -> Self {
        edit(self.object.pointer_mut(self.template).expect("the workload has a pod template"));
        self
    }

    pub fn edit_container(self, edit: impl FnOnce(&mut Value)) -> Self {
        self.edit_template(|template| edit(&mut template["spec"]["containers"][0]))
    }

    /// The pod template, to embed in another kind.
    pub fn template(&self) -> Value {
        self.object.pointer(self.template).cloned().unwrap_or_default()
    }

    fn new(api_version: &str, kind: &str, name: &str, spec: Value, template: &'static str) -> Self {
        let metadata = json!({"name": name, "labels": {"app": name}});
        let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata});
        object["spec"] = spec;
        Self { object, template }
    }

    fn tolerating(self, node: &Node) -> Self {
        self.edit_template(|template| push(&mut template["spec"]["tolerations"], node.toleration()))
    }
}

impl Manifest for Workload {
    fn objects(&self) -> Vec<Value> {
        vec![self.object.clone()]
    }
}

fn template(name: &str, restart_policy: &str) -> Value {
    json!({
        "metadata": {"labels": {"app": name}},
        "spec": {
            "restartPolicy": restart_policy,
            "terminationGracePeriodSeconds": 1,
            "automountServiceAccountToken": false,
            "containers": [{
                "name": "app",
                "image": BUSYBOX,
                "imagePullPolicy": "IfNotPresent",
                "resources": {"requests": {"cpu": "5m", "memory": "8Mi"}},
            }],
        },
    })
}
